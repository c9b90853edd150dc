"""Paths with surfaces, against the definition on columns that are written out."""

from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from cases import divergence
from scipy.special import expit

import grpgmc
from grpgmc.formula import formula_design
from grpgmc.path import freedom

PAIRS = "y ~ s(.)^2"


def table(n=120, seed=0, family="gaussian", values=5):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.integers(values, size=(n, 3)) / (values - 1), columns=[*"abc"])
    data["f"] = rng.choice([*"uvw"], n)
    eta = 6 * (data.a - 0.5) * (data.b - 0.5) + np.sin(5 * data.c) + (data.f == "u") * data.a
    draws = {
        "gaussian": lambda: eta + 0.3 * rng.normal(size=n),
        "binomial": lambda: 1.0 * (rng.random(n) < expit(2 * eta)),
        "poisson": lambda: rng.poisson(np.exp(eta)),
    }
    return data.assign(y=draws[family]())


def written_out(data, formula=PAIRS):
    """Return centred columns, and each group's columns, norm matrix, weight and relief."""
    design = formula_design(formula, data)
    layout = design.layout
    X = design.X.toarray()
    X = X - X.mean(axis=0)
    groups = []
    for term in dict.fromkeys(layout.terms):
        own = np.flatnonzero([each == term for each in layout.terms])
        smooth = layout.curves.get(term) or layout.surfaces.get(term)
        if smooth is None:
            root = np.linalg.cholesky(X[:, own].T @ X[:, own] / len(X)).T
            weight = np.sqrt(len(own))
        else:
            root = np.diag(np.sqrt(smooth.roughness))
            weight = np.sqrt(max(np.sum(1 / np.array(smooth.roughness)), 1))
        is_surface = term in layout.surfaces
        share = 0.5 if is_surface else 1.0
        weight *= 1.75 if is_surface else 1.0
        groups.append(SimpleNamespace(own=own, root=root, weight=weight, share=share))
    return X, groups


def slopes(fit):
    return fit.params.drop("Intercept").to_numpy()


@pytest.mark.parametrize("theta", [0, 0.8])
@pytest.mark.parametrize("lam", [0.05, 0.004])
def test_against_cvxpy(theta, lam):
    data = table()
    X, groups = written_out(data)
    Q = X / np.sqrt(len(X))
    y = (data.y - data.y.mean()).to_numpy() / np.sqrt(len(X))
    # The envelope's dual: the penalty is λΩ(β) plus the least θ/2·(‖Qβ − w‖² − ‖Qβ‖²) in a ball.
    beta = cp.Variable(X.shape[1])
    w = cp.Variable(len(X))
    ball = [
        cp.norm(np.linalg.inv(g.root).T @ Q[:, g.own].T @ w) * theta <= lam * g.weight * g.share
        for g in groups
    ]
    norm = sum(g.weight * cp.norm(g.root @ beta[g.own]) for g in groups)
    loss = (1 - theta) * cp.sum_squares(Q @ beta) + theta * cp.sum_squares(Q @ beta - w)
    cp.Problem(cp.Minimize(loss / 2 - y @ Q @ beta + lam * norm), ball).solve(cp.CLARABEL)

    fit = grpgmc.fit(PAIRS, data, theta=theta, lam=lam, tol=1e-9)
    assert "s(a):s(b)" in fit.selected
    np.testing.assert_allclose(X @ slopes(fit), X @ beta.value, atol=2e-4)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.parametrize("penalty", ["lasso", "mcp"])
def test_the_conditions_hold_for_every_pair(family, penalty):
    data = table(300, family=family, values=12)
    X, groups = written_out(data)
    lam = 0.06 if family == "poisson" else 0.02  # At which some groups are in, and some out.
    fit = grpgmc.fit(PAIRS, data, family=family, penalty=penalty, lam=lam, ridge=0)
    pull = X.T @ (data.y - fit.predict(data)).to_numpy() / len(X)
    mean = data.y.mean()
    curvature = {"gaussian": 1, "binomial": mean * (1 - mean), "poisson": mean}[family]
    rate = curvature / fit.tuning["gamma"] if penalty == "mcp" else 0
    radii = []
    for g in groups:
        z = g.root @ slopes(fit)[g.own]
        own = np.linalg.solve(g.root.T, pull[g.own])
        level = lam * g.weight
        radii.append(radius := np.linalg.norm(z))
        if radius:
            slope = level - min(rate * radius, g.share * level)
            assert np.linalg.norm(own - slope * z / radius) <= 2e-6 * level
        else:
            assert np.linalg.norm(own) <= level * (1 + 2e-6)
    assert 3 < np.count_nonzero(radii) < len(groups)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_df_is_the_divergence(family):
    data = table(20, family=family, values=3)
    data["y"] += 0.5

    def fitted(y):
        return grpgmc.fit(PAIRS, data.assign(y=y), family=family, lam=0.03, tol=1e-11)

    fit = fitted(data.y)
    assert any(":" in term for term in fit.selected)
    expected = divergence(lambda y: fitted(y).predict(data).to_numpy(), data.y.to_numpy())
    assert fit.criteria["df"].item() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("noise", [0, 1e-4])
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_a_near_copy_of_a_variable_is_solved(family, noise):
    data = table(400, family=family, values=40)
    data["copy"] = 0.17 * data.a + noise * np.random.default_rng(1).normal(size=len(data))
    fit = grpgmc.fit(PAIRS, data, family=family, select=None)
    assert fit.diagnostics.converged.all()
    assert fit.diagnostics.iterations.max() < 100


def test_the_default_finds_the_pair_and_no_other():
    data = table(1_000, values=50)
    fit = grpgmc.fit(PAIRS, data)
    assert {term for term in fit.selected if ":" in term} == {"s(a):s(b)", "s(a):f"}
    new = table(1_000, seed=1, values=50)
    assert np.mean((new.y - fit.predict(new)) ** 2) < 1.15 * 0.3**2


@pytest.mark.parametrize("formula", ["y ~ s(.)", PAIRS])
@pytest.mark.parametrize("name", ["c", "s(c)"])
def test_a_sign_makes_the_whole_effect_monotone(formula, name):
    data = table(300, values=20)
    grid = pd.DataFrame({"a": 0.2, "b": 0.9, "c": np.linspace(0, 1, 60), "f": "u"})
    free = np.diff(grpgmc.fit(formula, data, lam=0.01).predict(grid))
    signed = np.diff(grpgmc.fit(formula, data, lam=0.01, signs={name: -1}).predict(grid))
    assert free.max() > 0.03
    assert signed.max() <= 1e-12
    assert signed.sum() < -1


def test_a_sign_that_would_leave_a_curve_free_is_refused():
    with pytest.raises(ValueError, match="Name the variable itself"):
        grpgmc.fit("y ~ s(.)", table(), groups={"g": ["a", "b"]}, signs={"g": 1}, lam=0.1)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_an_estimate_of_df_is_near_the_exact_one(family, monkeypatch):
    data = table(400, family=family, values=40)
    estimated = grpgmc.fit(PAIRS, data, family=family, lam=0.005).criteria["df"].item()
    monkeypatch.setattr(freedom, "CHEAP", np.inf)
    exact = grpgmc.fit(PAIRS, data, family=family, lam=0.005).criteria["df"].item()
    assert estimated != exact
    assert abs(estimated - exact) < 3 * np.sqrt(2 * exact / freedom.PROBES)


@pytest.mark.parametrize("select", ["bic", "cv_robust"])
@pytest.mark.parametrize("slope", [30, 3_000])
def test_one_large_effect_does_not_hide_the_pair(select, slope):
    data = table(300, values=12)
    fit = grpgmc.fit(PAIRS, data.assign(y=data.y + slope * data.a), select=select, folds=3)
    assert {"s(a):s(b)", "s(c)"} <= set(fit.selected)


@pytest.mark.filterwarnings("error")
def test_a_flag_of_one_row_leaves_no_singular_matrix():
    data = table(240, values=40)
    fit = grpgmc.fit(PAIRS, data.assign(flag=1.0 * (data.index == 3)), select=None)
    assert np.isfinite(fit.criteria["df"]).all()


def test_an_interpolating_fit_has_as_many_df_as_rows():
    fit = grpgmc.fit(PAIRS, table(150, values=40), lam=0)
    assert fit.criteria["df"].item() == pytest.approx(150, abs=0.01)
