import json
import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg
from scipy.interpolate import RegularGridInterpolator

from grpgmc import DataWarning
from grpgmc.formula import formula_design
from grpgmc.formula.coding import surfaces
from grpgmc.storage.layouts import layout_state, read_layout


def columns_of(design, term):
    return design.X[:, np.array(design.layout.terms) == term].toarray()


def kernel(design, term):
    """The surface's prior covariance of the rows, which is all of it that a fit depends on."""
    X = columns_of(design, term)
    return X / design.layout.surfaces[term].roughness @ X.T


def number_kernel(x):
    """That of a random walk over the distinct values, centred, with a largest eigenvalue of n."""
    knots, codes, counts = np.unique(x, return_inverse=True, return_counts=True)
    ranks = np.cumsum(counts) - counts / 2
    time = ((knots - knots[0]) / np.ptp(knots) + (ranks - ranks[0]) / np.ptp(ranks))[codes]
    return normalised(np.minimum.outer(time, time))


def normalised(covariance):
    centring = np.eye(len(covariance)) - 1 / len(covariance)
    covariance = centring @ covariance @ centring
    return covariance * len(covariance) / linalg.eigvalsh(covariance)[-1]


def saved_and_read(layout):
    return read_layout(json.loads(json.dumps(layout_state(layout))), layout.family, None)


def test_a_whole_surface_is_the_product_of_its_margins_covariances(frame):
    data = frame.assign(x=frame.x.round(), t=frame.b * 7.0)
    design = formula_design("y ~ s(x):s(k) + s(x):f + s(k):t", data)
    x, k, f = number_kernel(data.x), number_kernel(data.k), data.f.to_numpy()
    assert_allclose(kernel(design, "s(x):s(k)"), x * k, atol=1e-9)
    assert_allclose(kernel(design, "s(x):f"), x * normalised(1.0 * (f[:, None] == f)), atol=1e-9)
    t = (data.t - data.t.mean()) / data.t.std(ddof=0)
    assert_allclose(kernel(design, "s(k):t"), k * np.outer(t, t), atol=1e-9)


def test_a_surface_keeps_its_smoothest_products(frame, monkeypatch):
    design = formula_design("y ~ s(x):s(z)", frame)
    monkeypatch.setattr(surfaces, "product_count", lambda pairs: 10_000)
    whole = formula_design("y ~ s(x):s(z)", frame)
    roughness = whole.layout.surfaces["s(x):s(z)"].roughness
    assert len(roughness) == 31**2 and roughness[0] == 1 and np.diff(roughness).min() >= 0
    assert_array_equal(design.X.toarray(), whole.X.toarray()[:, : design.X.shape[1]])
    assert design.X.shape[1] < 31**2


@pytest.mark.parametrize(
    ("right", "terms"),
    [
        ("s(x):s(z)", "s(x):s(z)"),
        ("s(x) * f", "x s(x) f s(x):f"),
        ("f / s(x)", "f f:s(x)"),
        ("(s(x) + f + g)^2", "x s(x) f g s(x):f s(x):g f:g"),
        ("s(.)^2", "x s(x) f g s(x):f s(x):g f:g"),
        ("s(.)^2 - x:f", "x s(x) f g s(x):g f:g"),
        ("s(.)^2 - g:s(x) - s(x)", "x f g s(x):f f:g"),
        ("s(.)^2 - s(.):x", "x s(x) f g f:g"),
        ("s(.)^2 - x", "f g f:g"),
        ("(s(.) - g)^2", "x s(x) f s(x):f"),
        ("s(.)^2 - x + f:g", "f g f:g"),
        ("s(x) * f + x:f", "x s(x) f s(x):f x:f"),
        ("s(.)^2 - g + s(x, period=2)", "s(x,period=2) f s(x,period=2):f"),
    ],
)
def test_which_terms(frame, right, terms):
    data = frame if "z" in right else frame[["y", "x", "f", "g"]]
    layout = formula_design(f"y ~ {right}", data).layout
    assert [term.replace(" ", "") for term in dict.fromkeys(layout.terms)] == terms.split()
    assert ("f:g" in layout.surfaces) == ("s(.)" in right and "f:g" in terms and "f:g" not in right)
    assert not layout.surfaces.keys() & layout.parents.keys()


def test_parents_are_the_main_effects_as_written(frame):
    layout = formula_design("y ~ C(f) + s(log(z)):f + s(k, period=4):x", frame).layout
    parents = [surface.parents for surface in layout.surfaces.values()]
    assert parents == [("log(z)", "C(f)"), ("s(k, period=4)", "x")]


@pytest.mark.parametrize(("signs", "name"), [({"x": 1}, "x"), ({"f[T.b]": -1}, "f")])
def test_a_signed_variable_is_in_no_pair(frame, signs, name):
    layout = formula_design("y ~ s(.)^2", frame, signs=signs).layout
    assert len(layout.surfaces) == 10
    assert all(name not in surface.parents for surface in layout.surfaces.values())
    assert f"In no pair, so as to keep the sign: {name}." in layout.notes


def test_refusals(frame):
    for right in ("s(x):f:g", "s(.)^3", "s(x) * z * f"):
        with pytest.raises(ValueError, match="surface of two"):
            formula_design(f"y ~ {right}", frame)
    with pytest.raises(ValueError, match="one column for each variable"):
        formula_design("y ~ s(x):poly(z, 2)", frame)
    with pytest.raises(ValueError, match="cannot be fitted with surfaces"):
        formula_design("y ~ s(x) * f", dd.from_pandas(frame, 2))
    unreadable = pd.DataFrame(np.inf, range(2), ["y", *map(str, range(225))])
    with pytest.raises(ValueError, match="more than 25,000 pairs"):
        formula_design("y ~ s(.)^2", unreadable)


def test_pairs_that_cannot_vary_are_left_out(frame):
    layout = formula_design(
        "y ~ s(x) * c + s(z):e", frame.assign(c=1, e=np.nan), missing="fill"
    ).layout
    assert not layout.surfaces and "only one value: s(x):c, s(z):e." in layout.notes[0]
    data = frame.assign(t=frame.z, k=frame.k * 1.0)
    layout = formula_design("Surv(t, b) ~ s(k) * f + s(k):x + strata(k, f)", data).layout
    assert set(layout.terms) == {"s(k):x"}
    assert "without a coefficient: k, s(k), f, s(k):f." in layout.notes[0]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.sampled_from([3, 12, 70]), st.booleans(), st.integers(0, 999))
def test_units_origins_and_level_names_do_not_matter(levels, is_balanced, seed):
    rng = np.random.default_rng(seed)
    codes = np.resize(np.arange(levels), 420) if is_balanced else rng.integers(0, levels, 420)
    data = pd.DataFrame({"y": 0.0, "x": rng.gamma(2, size=420), "f": pd.Categorical(codes)})
    other = data.assign(x=1e4 * data.x - 77, f=pd.Categorical(rng.permutation(levels)[codes]))
    first = formula_design("y ~ s(x):f", data)
    second = formula_design("y ~ f:s(x)", other)
    assert_allclose(kernel(second, "f:s(x)"), kernel(first, "s(x):f"), atol=1e-6)
    assert first.X.margins.nodes.max() <= 64


def test_gaps_and_new_levels(frame, encode):
    data = frame.assign(x=frame.x.mask(frame.index < 15), f=frame.f.mask(frame.index > 104))
    filled = formula_design("y ~ s(x) * f", data, missing="fill")
    is_zero = ~columns_of(filled, "s(x):f").any(axis=1)
    assert_array_equal(is_zero, data.x.isna() | data.f.isna())
    design = formula_design("y ~ s(x) * f", frame)
    new = {"x": [0.1, np.nan, 0.1, 0.1], "f": ["a", "a", None, "new"]}
    with pytest.raises(ValueError, match="has not seen: 'new'"):
        encode(design, new, ["s(x):f"])
    X = encode(design, new, ["s(x):f"], unseen="mean").X
    link = X @ np.ones(X.shape[1])
    assert link[0] == pytest.approx(X.toarray()[0].sum())
    assert_array_equal(link[1:], [np.nan, np.nan, 0])
    with pytest.warns(DataWarning, match="x in 1 of them"):
        encode(design, {"x": [99], "f": ["a"]}, ["s(x):f"])


def test_tables_at_the_nodes_are_the_terms(frame):
    design = formula_design("y ~ s(log(z)) * s(x) + s(x):g", frame)
    encoder = saved_and_read(design.layout).encoder
    nodes = encoder.nodes("s(log(z)):s(x)")
    grid = [axis.ravel() for axis in np.meshgrid(*nodes.values(), indexing="ij")]
    table = encoder.encode_nodes("s(log(z)):s(x)", grid).reshape(32, 32, -1)
    between = RegularGridInterpolator([nodes["log(z)"], nodes["x"]], table)
    expected = columns_of(design, "s(log(z)):s(x)")
    assert_allclose(between(np.c_[np.log(frame.z), frame.x]), expected, atol=1e-9)
    assert encoder.nodes("s(x):g") == {"x": nodes["x"], "g": ("lo", "hi")}
    found = encoder.encode_nodes("s(x):g", [frame.x, list(frame.g)])
    assert_allclose(found, columns_of(design, "s(x):g"), atol=1e-12)
    assert encoder.nodes("x") == {}


def test_a_layout_is_read_back(frame):
    data = frame.assign(f=frame.f.mask(frame.index < 12))
    options = {"missing": "fill", "signs": {"k": -1}}
    design = formula_design("y ~ s(.)^2 + s(z, period=2)", data, **options)
    old, new = design.layout, saved_and_read(design.layout)
    assert (new.columns, new.terms, new.curves) == (old.columns, old.terms, old.curves)
    assert_array_equal(new.curves["s(k)"].unsigned, old.curves["s(k)"].unsigned)
    assert layout_state(new) == layout_state(old)
    for term, surface in old.surfaces.items():
        assert new.surfaces[term].parents == surface.parents
        assert_array_equal(new.surfaces[term].roughness, surface.roughness)
    for share in (0, 0.3, 1):
        needed = np.random.default_rng(0).random(len(old.columns)) < share
        assert_array_equal(
            new.encoder.encode(data, needed).X.toarray(), design.X.toarray()[:, needed]
        )


@pytest.mark.parametrize(
    ("part", "place", "key", "value"),
    [
        ("bases", 0, "knots", [0.0] * 4),
        ("bases", 0, "period", -1),
        ("bases", 0, "table", [[1.0]]),
        ("bases", 1, "level_nodes", [0, 1, 3]),
        ("bases", 1, "roughness", [1, 0]),
        ("bases", 1, "factor", 2),
        ("terms", 0, "width", 7),
        ("terms", 0, "bases", [0, -1]),
        ("factors", 0, "limits", [3, 0]),
    ],
)
def test_a_damaged_surface_is_refused(frame, part, place, key, value):
    layout = formula_design("y ~ s(k):f", frame).layout
    state = layout_state(layout)
    state["encoder"][part][place][key] = value
    with pytest.raises(ValueError, match="damaged"):
        read_layout(state, layout.family, None)


def test_some_rows_are_learnt_from_alone(frame):
    rows = np.arange(10, 90)
    taken = formula_design("y ~ s(.)^2", frame, signs={"z": 1}).take(rows)
    direct = formula_design("y ~ s(.)^2", frame.iloc[rows], signs={"z": 1})
    assert_array_equal(taken.X.toarray(), direct.X.toarray())


def test_columns_are_never_formed_and_a_prediction_reads_only_what_it_needs(encode):
    rows = np.random.default_rng(0).normal(size=(20_000, 9))
    data = pd.DataFrame(rows, columns=list("yabcdefgh"))
    tracemalloc.start()
    design = formula_design("y ~ s(.)^2", data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * 8 * 30 * 8 / 2  # Half of the curves' columns alone.
    found = encode(design, data[["b", "e"]].head(1), ["s(b):s(e)"]).X
    chosen = np.array(design.layout.terms) == "s(b):s(e)"
    assert_array_equal(found.toarray(), design.X[:1, chosen].toarray())


@pytest.mark.parametrize(("levels", "width"), [(5, 16), (6, 25), (10, 15)])
def test_equally_rough_products_stay_together_within_reason(monkeypatch, levels, width):
    monkeypatch.setattr(surfaces, "product_count", lambda pairs: 15)
    f, g = np.divmod(np.arange(levels**2), levels)
    data = pd.DataFrame({"y": 0.0, "f": pd.Categorical(f), "g": pd.Categorical(g)})
    assert formula_design("y ~ s(.)^2", data).layout.terms.count("f:g") == width
