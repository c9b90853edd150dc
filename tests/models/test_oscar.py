"""OSCAR and LME-OSCAR as whole models."""

from types import SimpleNamespace

import numpy as np
import oracles
import pytest
from cases import problem

import grpgmc
from grpgmc import LMEOSCAR, OSCAR, GroupGMC, datasets

AS_IN_THE_PAPER = {"standardize": False, "intercept": False}


def standardised(y, X):
    Q = (X - X.mean(axis=0)) / X.std(axis=0)
    return Q, Q.T @ Q / len(y), Q.T @ y / len(y)


@pytest.mark.parametrize("theta", [0, 0.8])
@pytest.mark.parametrize("kind", ["correlated", "wide"])
def test_cvxpy(kind, theta):
    y, X, _, _ = problem(kind)
    Q, G, c = standardised(y, X)
    norm = SimpleNamespace(weights=np.linspace(1, 0.3, 16))
    beta = oracles.cone_programme(G, theta * G, c, norm, 0.2)[0]
    for solver in ("auto", "pdhg"):
        fit = OSCAR(y, X, rho=0.7, theta=theta).fit(0.2, solver=solver)
        np.testing.assert_allclose(fit.fittedvalues, y.mean() + Q @ beta, atol=1e-3)


@pytest.mark.parametrize("rho", [0.5, 1])
def test_sortedl1_on_a_working_set(rho):
    from sortedl1 import Slope

    data = datasets.correlated(60, 300, 1, 0.5)
    fit = OSCAR(data.y, data.X, rho=rho, standardize=False).fit(select=None)
    weights = np.linspace(1, 1 - rho, 300)
    peer = Slope(lam=weights, alpha=fit.lambdas[60], tol=1e-11).fit(data.X, data.y)
    np.testing.assert_allclose(fit.path.iloc[60, 1:], np.ravel(peer.coef_), atol=1e-4)


def test_rho_zero_is_gmc_on_single_columns():
    y, X, _, weights = problem("weighted")
    options = {"weights": weights, "offset": X[:, 0], "unpenalized": ["x5"], "theta": 0.8}
    a, b = OSCAR(y, X, rho=0, **options), GroupGMC(y, X, **options)
    np.testing.assert_allclose(*(m.fit(select=None, tol=1e-9).path for m in (a, b)), atol=1e-6)


def test_lme_is_its_algorithm():
    y, X, _, _ = problem()
    _, G, c = standardised(y, X)
    fit = LMEOSCAR(y, X).fit(select=None)
    assert fit.tuning == {"rho": 0.5, "tie": 1} and len(fit.lambdas) == 20
    beta = oracles.lme_estimate(G, c, fit.lambdas[9] * np.linspace(1, 0.5, 16))[0]
    np.testing.assert_allclose(fit.path.iloc[9, 1:] * X.std(axis=0), beta, atol=1e-7)
    assert fit.diagnostics["n_groups"].iloc[0] == 0 < fit.diagnostics["n_groups"].iloc[1]
    assert fit.criteria["df"].iloc[9] == 1 + fit.at(fit.lambdas[9]).clusters["cluster"].nunique()


@pytest.mark.parametrize("model", [OSCAR, LMEOSCAR])
@pytest.mark.parametrize("rho", [0, 0.5])
def test_tied_columns_share_one_magnitude(model, rho):
    data = datasets.feature_groups(0.2)
    X = data.X * np.where(np.arange(30) % 2, -1, 1)
    clusters = model(data.y, X, rho=rho, tie=0.7).fit(0.05).clusters
    for members in (range(5), range(5, 10), range(10, 15)):
        rows = clusters.loc[[f"x{i}" for i in members]]
        assert rows["cluster"].nunique() == 1
        assert rows["sign"].tolist() == [-1 if i % 2 else 1 for i in members]


@pytest.mark.parametrize("sigma", [0.1, 0.7])
def test_the_default_recovers_the_groups(sigma):
    mismatch = []
    for seed in range(5):
        data = datasets.feature_groups(sigma, "B", seed=seed)
        fit = LMEOSCAR(data.y, data.X, **AS_IN_THE_PAPER).fit()
        mismatch.append(np.sum((fit.params - data.coef) ** 2) / np.sum(data.coef**2))
    assert 10 * np.log10(np.median(mismatch)) < -31


@pytest.mark.parametrize("model", [OSCAR, LMEOSCAR])
def test_reordering_and_negating_columns(model):
    data, rng = datasets.feature_groups(0.4), np.random.default_rng(0)
    order, signs = rng.permutation(30), rng.choice([-1, 1], 30)
    a = model(data.y, data.X, **AS_IN_THE_PAPER).fit(folds=5)
    b = model(data.y, data.X[:, order] * signs, **AS_IN_THE_PAPER).fit(folds=5)
    assert a.tuning == b.tuning
    np.testing.assert_allclose(a.params.to_numpy()[order] * signs, b.params, atol=1e-4)


@pytest.mark.parametrize("penalty", ["oscar", "lme_oscar"])
def test_from_a_formula(penalty):
    data = datasets.birthwt()
    fit = grpgmc.fit("bwt ~ .", data, penalty=penalty, unpenalized=["race"], weights=data["age"])
    assert "race" in fit.selected and not fit.clusters.index.str.startswith("race").any()
    np.testing.assert_allclose(fit.predict(data), fit.fittedvalues)
    assert list(fit.cv)[:2] == ["lam", "rho"]
