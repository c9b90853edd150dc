"""A variable's slopes in many levels stay sparse, and fit as their filled columns do."""

import numpy as np
import pandas as pd
import pytest

import grpgmc
from grpgmc.formula.coding import assembly
from grpgmc.problem import setup

LEVELS = 210


@pytest.fixture(autouse=True)
def exact_df(monkeypatch):
    """An estimate's random probes depend on the working columns, which differ here."""
    monkeypatch.setattr("grpgmc.path.freedom.CHEAP", np.inf)


@pytest.fixture(autouse=True)
def small_designs_are_sparse(monkeypatch):
    monkeypatch.setattr(assembly, "_SPARSE_CELLS", 0)


def frame(rows_each=10):
    rng, n = np.random.default_rng(0), rows_each * LEVELS
    codes, (x, z, noise) = np.arange(n) % LEVELS, rng.standard_normal((3, n))
    data = pd.DataFrame({"f": pd.Categorical(codes), "x": x, "z": z, "w": rng.uniform(1, 3, n)})
    data["treated"] = np.array(["no", "yes"])[np.arange(n) // LEVELS // 2 % 2]
    data["arm"] = np.array([*"abc"])[np.arange(n) // LEVELS // 2 % 3]
    effects = rng.standard_normal((3, LEVELS))[:, codes]
    eta = effects[0] + (1 + effects[1]) * x + (data["treated"] == "yes") * effects[2] + z / 2
    data["y"], data["count"] = eta + noise, rng.poisson(np.exp(eta / 4 + 1))
    data["time"] = rng.exponential(np.exp(-eta / 3))
    return data.assign(year=2000 + 5 * x, event=True, fold=np.arange(n) // LEVELS % 2)


def both_ways(monkeypatch, formula, data, **options):
    """Return the fit, which must take the sparse way, and the fit to dense columns."""
    with monkeypatch.context() as patch:
        patch.setattr(setup, "FILL_LIMIT", 0)
        fit = grpgmc.fit(formula, data, tol=1e-9, **options)
    monkeypatch.setattr(assembly, "_SPARSE_CELLS", np.inf)
    return fit, grpgmc.fit(formula, data, tol=1e-9, **options)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ f*x + z", {}),
        ("y ~ f*x + z", {"weights": "w", "penalty": "lasso"}),
        ("y ~ f*year", {"unpenalized": ["f"]}),
        ("y ~ f*year + I(year^2)", {"unpenalized": ["year", "I(year^2)"]}),
        ("y ~ f*(x + treated)", {}),
        ("y ~ f*poly(x, 2)", {}),
        ("y ~ f*arm", {}),
        ("y ~ f + f:x", {}),
        ("y ~ x + f:x", {}),
        ("y ~ 0 + f*x", {}),
        ("cbind(y, count) ~ f*x", {}),
        ("count ~ f*x", {"family": "poisson"}),
        ("Surv(time, event) ~ f*x", {"family": "cox", "penalty": "lasso"}),
    ],
)
def test_sparse_slopes_equal_filled_ones(formula, options, monkeypatch):
    data = frame()
    top = grpgmc.fit(formula, data, lam=1e9, **options).lambda_max
    grid = {"lam": top * np.geomspace(1, 0.02, 5), "folds": data.pop("fold")}
    fit, filled = both_ways(monkeypatch, formula, data, **grid, **options)
    assert fit.path.filter(like=":").to_numpy().any()
    assert fit.lambda_max == pytest.approx(filled.lambda_max, rel=1e-9)
    np.testing.assert_allclose(fit.path, filled.path, rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(fit.cv["error"], filled.cv["error"], rtol=1e-6)
    np.testing.assert_allclose(fit.criteria["df"], filled.criteria["df"], rtol=1e-5)


@pytest.mark.parametrize("lone", [0, 7])
def test_a_level_of_one_row_has_no_slope_of_its_own(lone, monkeypatch):
    """Level 0 is the reference. Without its slope, only the fitted values are unique."""
    data = frame()
    data = data[(data["f"] != lone) | (data.index == lone)]
    fit, filled = both_ways(monkeypatch, "y ~ f*x", data, lam=[0.05, 0.02], select="bic")
    np.testing.assert_allclose(fit.fittedvalues, filled.fittedvalues, atol=1e-7)
    np.testing.assert_allclose(fit.criteria["df"], filled.criteria["df"], rtol=1e-5)


def test_slopes_in_a_timestamp_equal_those_in_its_standard_units():
    """The reference level's column cannot be centred while it is sparse."""
    data = frame().assign(stamp=lambda data: 1.7e9 + 1e5 * data["x"])
    fits = [grpgmc.fit(f"y ~ f + f:{x}", data, lam=0.02, tol=1e-8) for x in ("stamp", "x")]
    np.testing.assert_allclose(fits[0].fittedvalues, fits[1].fittedvalues, atol=1e-6)


def test_empty_cells_and_rare_levels(monkeypatch):
    data = frame().sample(frac=0.4, random_state=0)
    data = pd.concat([frame().query("f == 0"), data])
    fit, filled = both_ways(monkeypatch, "y ~ f*arm", data, lam=[0.05, 0.01], select="bic")
    assert fit.path.filter(like=":").to_numpy().any()
    np.testing.assert_allclose(fit.criteria, filled.criteria, rtol=1e-6)
    assert np.isfinite(grpgmc.fit("y ~ f*arm", data, n_lambdas=5, folds=3).cv["error"]).all()


def test_without_a_penalty_each_level_has_its_own_line():
    data = frame()
    lines = data.groupby("f", observed=True)[["x", "y"]].apply(lambda d: np.polyfit(d.x, d.y, 1))
    slope, intercept = np.stack(lines)[data["f"].cat.codes].T
    fit = grpgmc.fit("y ~ f*x", data, lam=0)
    np.testing.assert_allclose(fit.fittedvalues, intercept + slope * data["x"], atol=1e-8)
