import operator

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from grpgmc.formula import encoder_to_dict, formula_design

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


def test_roughness_is_the_integral_of_the_squared_second_derivative(frame, reload):
    design = formula_design("y ~ s(z)", frame)
    smooth, encoder = design.layout.curves["s(z)"], reload(design)
    u = encoder.encode_term("s(z)", {"z": np.linspace(frame.z.min(), frame.z.max(), 20_001)})
    bends = np.diff(u, 2, axis=0)
    integrals = bends.T @ bends
    assert_allclose(integrals / integrals[0, 0], np.diag(smooth.roughness), atol=1e-3)
    assert (smooth.line, smooth.roughness[0], len(smooth.roughness)) == ("z", 1, 6)
    assert_allclose(encoder.encode_term("s(z)", {"z": [-50, 50]}), u[[0, -1]])
    natural = np.c_[np.ones(120), formula_design("y ~ ns(z, 7)", frame).X]
    assert_allclose(natural @ np.linalg.lstsq(natural, design.X)[0], design.X, atol=1e-9)


@pytest.mark.parametrize(
    ("right", "terms"),
    [
        ("s(.)", "x s(x) z s(z) k f g b"),
        ("s(.) - x - f + s(k)", "z s(z) k s(k) g b"),
        ("s(.) - s(x) + x:b", "x z s(z) k f g b x:b"),
        ("x + s(x) + s(log(z)) + s(b)", "x s(x) log(z) s(log(z)) b"),
    ],
)
def test_which_terms(frame, right, terms):
    layout = formula_design(f"y ~ {right}", frame).layout
    assert list(dict.fromkeys(layout.terms)) == terms.split()
    assert list(layout.curves) == [term for term in terms.split() if term.startswith("s(")]


@pytest.mark.parametrize(
    ("right", "message"),
    [("s(x)*f", "part of an interaction"), ("s(f)", "must be numeric"), ("log(s(z))", "its own")],
)
def test_errors(frame, right, message):
    with pytest.raises(ValueError, match=message):
        formula_design(f"y ~ {right}", frame)


def test_the_users_own_function_keeps_its_name(frame):
    assert_array_equal(formula_design("y ~ s(z)", frame, env={"s": np.sqrt}).X[:, 0], frame.z**0.5)


def test_dask_agrees_with_memory(frame):
    data = frame.assign(x=frame.x.mask(frame.index < 50), v=frame.z.where(frame.k == 0, 0))
    data["f"] = data.f.mask(data.index > 70)
    formula = "y ~ s(.) + poly(x, 2):g"
    design = formula_design(formula, data, missing="fill")
    parts = formula_design(formula, dd.from_pandas(data, npartitions=3), missing="fill")
    assert parts.layout.columns == design.layout.columns
    assert_allclose(np.vstack(parts.reduce(lambda d, _: [d.X], operator.add)), design.X, atol=1e-9)


def test_dask_takes_ties_among_more_values_than_it_can_list():
    x = np.r_[np.zeros(100_000), np.random.default_rng(0).uniform(1, 2, 70_000)]
    parts = formula_design("y ~ s(x)", dd.from_pandas(pd.DataFrame({"y": 0.0, "x": x}), 20))
    (constants,) = encoder_to_dict(parts.layout.encoder)["constants"].values()
    assert_allclose(constants["knots"], [0, *(1 + np.arange(1, 8) / 7)], atol=0.02)
