import operator
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg

import grpgmc
from grpgmc import DataWarning
from grpgmc.formula import formula_design

SHAPES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "skewed": lambda rng, n: np.exp(2 * rng.normal(size=n)),
    "mostly zero": lambda rng, n: np.r_[np.zeros(n - 12), rng.gamma(2, size=12)],
    "few values": lambda rng, n: np.resize(rng.normal(size=rng.integers(3, 11)), n),
}


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.sampled_from(list(SHAPES)), st.integers(15, 200), st.integers(0, 999))
def test_curves_are_orthonormal_and_free_of_units(shape, n, seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"y": 0.0, "x": SHAPES[shape](rng, n), "w": rng.uniform(1, 3, n)})
    design = formula_design("y ~ s(x)", data, weights="w")
    u, shares = design.X[:, 1:], data.w.to_numpy() / data.w.sum()
    assert_allclose(u.T * shares @ u, np.eye(u.shape[1]), atol=1e-7)
    assert_allclose(u.T * shares @ np.c_[np.ones(n), data.x / data.x.std()], 0, atol=1e-7)
    moved = formula_design("y ~ s(x)", data.assign(x=1e-3 * data.x + 7), weights="w")
    assert_allclose(moved.X[:, 1:], u, atol=1e-5)


def knots_of(design, term="s(x)"):
    (knots,) = design.layout.encoder.nodes(term).values()
    return np.array(knots)


def roughness_matrix(x, knots, period=None):
    """Σ (Δf)²/gap, as a quadratic form in the values at the knots."""
    ranks = np.array([(x < knot).mean() + (x == knot).mean() / 2 for knot in knots])
    if period:
        ranks[-1] = ranks[0] + 1
    gaps = np.diff(knots) / (knots[-1] - knots[0]) + np.diff(ranks) / (ranks[-1] - ranks[0])
    differences = np.diff(np.eye(len(knots)), axis=0)
    return differences.T / gaps @ differences


@pytest.mark.parametrize("shape", SHAPES)
def test_the_curve_solves_the_eigenproblem_of_roughness_against_variance(shape):
    x = SHAPES[shape](np.random.default_rng(1), 150)
    design = formula_design("y ~ s(x)", {"y": x * 0, "x": x})
    knots = knots_of(design)
    if len(set(x)) > 32:
        assert_array_equal(knots, np.quantile(x, np.linspace(0, 1, 32), method="nearest"))
    else:
        assert_array_equal(knots, np.unique(x))
    hats = np.column_stack([np.interp(x, knots, row) for row in np.eye(len(knots))])[:, 1:]
    line = np.c_[np.ones(150), x]
    bends = hats - line @ np.linalg.lstsq(line, hats)[0]
    spread, vectors = linalg.eigh(bends.T @ bends / 150, roughness_matrix(x, knots)[1:, 1:])
    spread, vectors = spread[:0:-1], vectors[:, :0:-1]
    assert_allclose(design.layout.curves["s(x)"].roughness, spread[0] / spread, rtol=1e-6)
    assert_allclose(abs(design.X[:, 1:]), abs(bends @ vectors / np.sqrt(spread)), atol=1e-6)


def test_tied_quantiles_give_way_to_those_of_the_distinct_values():
    x = np.r_[np.zeros(900), np.arange(1.0, 101)]
    knots = knots_of(formula_design("y ~ s(x)", {"y": x * 0, "x": x}))
    assert 28 <= len(knots) <= 32 and np.diff(knots).max() <= 4 and set(knots) <= set(x)


@pytest.mark.parametrize(
    ("values", "count"),
    [
        ([0.3, 0.1 + 0.2, 0, 0.1 + 0.2 - 0.3, 1], 3),
        ([*range(9), 1e13], 10),
        (1e15 + np.arange(4), 4),
    ],
)
def test_only_rounding_ties_values(values, count):
    x = np.resize(values, 40)
    assert len(knots_of(formula_design("y ~ s(x)", {"y": x * 0, "x": x}))) == count


def test_beyond_the_range_a_variable_is_level_in_every_term(frame, encode, reload):
    design = formula_design("y ~ s(z) + z:f + z:x", frame)
    low, high = frame.z.min(), frame.z.max()
    rows = frame.head(2).assign(x=[-40, 40])
    ends = encode(design, rows.assign(z=[low, high])).X
    assert_array_equal(encode(design, rows.assign(z=[low - 0.19, high + 0.19])).X, ends)
    with pytest.warns(DataWarning, match=r"z in 2 of them.*ns\(x, 4\)"):
        far = encode(design, rows.assign(z=[low - 0.21, 1e9]), encoder=reload(design)).X
    assert_array_equal(far, ends)
    assert_allclose(ends[:, -1], [-40 * low, 40 * high])


def test_no_warning_of_held_out_rows_or_of_terms_that_are_not_needed(frame, encode):
    design = formula_design("y ~ s(z) + x", frame)
    inner = design.take(np.flatnonzero(frame.z < 3))
    assert encode(inner, design.as_new(np.arange(120))).X[:, 0].max() < 3
    assert_array_equal(encode(design, frame.assign(z=99), ["x"]).X[:, 0], frame.x)


def test_a_curve_of_format_2_keeps_its_line_when_saved_again(tmp_path):
    old = grpgmc.load(Path(__file__).parents[1] / "saved" / "v2" / "smooth.grpgmc")
    old.save(tmp_path / "fit")
    new = {"age": [60.0, 90.0, 20.5], "lwt": [300.0, 400.0, 111.0], "smoke": [0, 0, 1]}
    found = grpgmc.load(tmp_path / "fit").predict(new)
    assert_array_equal(found, old.predict(new))
    rise = 30 * old.params["age"] + 100 * old.params["lwt"]
    assert rise != 0 and found[1] - found[0] == pytest.approx(rise)


def test_a_period_joins_the_ends(encode, reload):
    hours = np.random.default_rng(0).integers(3, 23, 300)
    design = formula_design("y ~ s(x, period=24)", {"y": hours * 0, "x": hours + 24 * (hours % 3)})
    term = "s(x, period=24)"
    curve, knots = design.layout.curves[term], knots_of(design, term)
    assert set(design.layout.terms) == {term} and curve.line is None
    assert_array_equal(knots, [*range(3, 23), 27])
    assert_allclose(design.X.T @ design.X / 300, np.eye(19), atol=1e-9)
    table = encode(design, {"x": knots}, encoder=reload(design)).X
    form = table.T @ roughness_matrix(hours, knots, 24) @ table
    assert_allclose(form / form[0, 0], np.diag(curve.roughness), atol=1e-7)
    between = encode(design, {"x": [0.5, 24.5, -23.5]}).X
    assert_allclose(between, [(table[-2] + table[0]) / 2] * 3, atol=1e-9)


@pytest.mark.parametrize("signs", [{"x": -1}, {"s( x )": -1}, pd.Series({"x": -1}), -1])
def test_a_signed_curve_is_made_of_steps_with_the_same_roughness(frame, signs):
    free = formula_design("y ~ s(x)", frame, weights="z")
    design = formula_design("y ~ s(x)", frame, weights="z", signs=signs)
    curve, steps = design.layout.curves["s(x)"], design.X[:, 1:]
    assert (curve.sign, free.layout.curves["s(x)"].sign, steps.shape[1]) == (-1, 0, 31)
    assert np.diff(steps[np.argsort(frame.x)], axis=0).min() > -1e-12
    assert_allclose(np.average(steps**2, 0, frame.z), 1)
    assert_allclose(steps @ curve.unsigned, free.X[:, 1:], atol=1e-9)
    # Any curve costs the same in both, if the line takes up as much of it as it can.
    line = np.linalg.lstsq(np.c_[steps, np.ones(120)], frame.x)[0][:-1]
    root = np.sqrt(curve.roughness)
    scaled = root[:, None] * curve.unsigned
    scaled -= (root * line)[:, None] @ np.linalg.lstsq((root * line)[:, None], scaled)[0]
    assert_allclose(scaled.T @ scaled, np.diag(free.layout.curves["s(x)"].roughness), atol=1e-6)
    assert design.take(np.arange(60)).layout.curves["s(x)"].sign == -1


@pytest.mark.parametrize(
    "right", ["s(x) + x:f", "s(x) + I(x^2)", "s(x) * f", "s(z) * x", "(s(x) + s(z))^2"]
)
def test_a_term_that_would_undo_a_sign_is_refused(frame, right):
    with pytest.raises(ValueError, match="effect of x monotone"):
        formula_design(f"y ~ {right}", frame, signs={"x": 1})


def test_signs_on_other_terms(frame):
    with pytest.raises(ValueError, match="cannot take a sign"):
        formula_design("y ~ s(x, period=1)", frame, signs={"x": 1})
    layout = formula_design("y ~ s(.) + f:g", frame, signs={"f": 1, "z": 1}).layout
    assert {term: c.sign for term, c in layout.curves.items()} == {"s(x)": 0, "s(z)": 1, "s(k)": 0}


@pytest.mark.parametrize(
    ("right", "terms"),
    [
        ("s(.)", "x s(x) z s(z) k s(k) f g b"),
        ("s(.) - x - f + s(k)", "z s(z) k s(k) g b"),
        ("s(.) - s(x) + x:b", "x z s(z) k s(k) f g b x:b"),
        ("x + s(x) + s(log(z)) + s(b)", "x s(x) log(z) s(log(z)) b"),
    ],
)
def test_which_terms(frame, right, terms):
    layout = formula_design(f"y ~ {right}", frame).layout
    assert list(dict.fromkeys(layout.terms)) == terms.split()
    assert list(layout.curves) == [term for term in terms.split() if term.startswith("s(")]


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("s(f)", "must be numeric"),
        ("log(s(z))", "its own"),
        ("s(poly(x, 2))", "one column"),
        ("s(x, k=3)", "no other options"),
        ("s(., period=2)", "no other options"),
        ("s(x, period=0)", "positive number"),
        ("s(x, period=z)", "positive number"),
        ("s(I(0 * x), period=2 * pi)", "no term"),
    ],
)
def test_errors(frame, right, message):
    with pytest.raises(ValueError, match=message):
        formula_design(f"y ~ {right}", frame)


def test_the_users_own_function_keeps_its_name(frame):
    assert_array_equal(formula_design("y ~ s(z)", frame, env={"s": np.sqrt}).X[:, 0], frame.z**0.5)


def test_dask_agrees_with_memory(frame):
    data = frame.assign(x=frame.x.mask(frame.index < 50), v=frame.z.where(frame.k == 0, 0))
    data["f"] = data.f.mask(data.index > 70)
    formula = "y ~ s(.) + poly(x, 2):g + s(z, period=1.5)"
    design = formula_design(formula, data, missing="fill", signs={"k": 1})
    parts = formula_design(
        formula, dd.from_pandas(data, npartitions=3), missing="fill", signs={"k": 1}
    )
    assert parts.layout.columns == design.layout.columns
    assert_allclose(np.vstack(parts.reduce(lambda d, _: [d.X], operator.add)), design.X, atol=1e-9)


def test_dask_takes_ties_among_more_values_than_it_can_list():
    x = np.r_[np.zeros(100_000), np.random.default_rng(0).uniform(1, 2, 70_000)]
    parts = formula_design("y ~ s(x)", dd.from_pandas(pd.DataFrame({"y": 0.0, "x": x}), 20))
    knots = knots_of(parts)
    assert (knots[0], knots[-1]) == (0, x.max()) and 24 <= len(knots) <= 32
    assert np.diff(knots[1:]).max() < 0.07 and knots[1] < 1.07
