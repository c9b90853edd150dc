"""Binary and count responses."""

import cvxpy as cp
import numpy as np
import oracles
import pandas as pd
import pytest
import statsmodels.api as sm
from cases import problem, working

import grpgmc
from grpgmc import GroupGMC, GroupLasso, GroupMCP, GroupSCAD, datasets

FAMILIES = {"binomial": sm.families.Binomial(), "poisson": sm.families.Poisson()}
each_family = pytest.mark.parametrize("family", FAMILIES)


@each_family
@pytest.mark.parametrize("kind", ["weighted", "wide"])
def test_lasso_against_cvxpy(family, kind):
    y, X, groups, weights = problem(kind, family=family)
    w, offset = working(y, X, groups, weights), np.cos(np.arange(len(y))) / 3
    beta, intercept = cp.Variable(16), cp.Variable()
    eta = w.Q @ beta + intercept + offset
    loss = (cp.logistic if family == "binomial" else cp.exp)(eta) - cp.multiply(y, eta)
    objective = w.shares @ loss + 0.04 * oracles.norm_expression(w.norm, beta)
    tight = {"tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10}
    cp.Problem(cp.Minimize(objective)).solve(solver=cp.CLARABEL, **tight)
    fit = GroupGMC(y, X, groups, theta=0, family=family, weights=weights, offset=offset).fit(0.04)
    np.testing.assert_allclose(fit.predict(kind="link"), eta.value, atol=2e-4)


@each_family
@pytest.mark.parametrize("model", [GroupGMC, GroupLasso, GroupMCP, GroupSCAD])
def test_the_path_ends_at_statsmodels_glm(family, model):
    y, X, groups, weights = problem("weighted", family=family, n=200)
    offset = np.cos(np.arange(200)) / 3
    options = {"family": family, "weights": weights, "offset": offset, "unpenalized": [3]}
    fit = model(y, X, groups, **options).fit(select=None).at(0)
    glm = sm.GLM(y, sm.add_constant(X), FAMILIES[family], offset, var_weights=weights).fit()
    np.testing.assert_allclose(fit.params, glm.params, atol=1e-7)
    np.testing.assert_allclose(fit.refit().params, glm.params, atol=1e-7)
    assert fit.glance()["deviance"].item() == pytest.approx(glm.deviance / weights.mean())
    assert fit.glance()["df"].item() == pytest.approx(17)


@pytest.mark.parametrize("model", [GroupGMC, GroupLasso, GroupMCP, GroupSCAD])
def test_separation_stops_early_and_says_why(model):
    _, X, groups, _ = problem()
    X[:, 3] += 2 * np.sign(X[:, 3] - np.median(X[:, 3]))
    y = X[:, 3] > np.median(X[:, 3])
    fit = model(y, X, groups, family="binomial").fit()
    deviance = fit.diagnostics["deviance"].to_numpy()
    assert deviance[-1] < 0.01 * deviance[0] <= deviance[-2]
    assert np.isfinite(fit.cv.to_numpy()).all() and "separate" in str(
        fit.at(fit.lambdas[-1]).summary()
    )
    assert np.array_equal(fit.predict(kind="class"), y)
    with pytest.raises(ValueError, match="separate"):
        fit.at(0)
    with pytest.raises(ValueError, match="unpenalised terms"):
        model(y, X, groups, family="binomial", unpenalized=[1]).fit()


def test_a_level_with_only_zero_counts_keeps_zero_off_the_grid():
    data = pd.DataFrame({"f": list("abc") * 20, "y": [0, 2, 5, 0, 1, 3] * 10})
    fit = grpgmc.fit("y ~ f", data, family="poisson")
    assert fit.lambdas[-1] > 0
    np.testing.assert_allclose(fit.fittedvalues[:3], [0, 1.5, 4], atol=0.1)


def test_rare_classes_and_degenerate_counts():
    _, X, groups, _ = problem()
    fit = GroupGMC(np.arange(60) < 2, X, groups, family="binomial").fit()
    assert np.isfinite(fit.cv.to_numpy()).all()
    with pytest.raises(ValueError, match="training fold"):
        GroupGMC(np.arange(60) < 1, X, groups, family="binomial").fit()
    with pytest.raises(ValueError, match="Every response is 0"):
        GroupGMC(np.zeros(60), X, groups, family="poisson").fit()
    with pytest.warns(grpgmc.DataWarning, match="constant"):
        fit = GroupGMC(np.full(60, 3), X, groups, family="poisson").fit()
    np.testing.assert_allclose(fit.fittedvalues, 3)


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_class_stays_on_a_finite_branch(seed):
    data = datasets.correlated(1000, 24, 3, 0.3, n_active=2, seed=seed)
    y = data.y >= np.sort(data.y)[-10]
    fit = GroupGMC(y, data.X, data.groups, family="binomial").fit(select=None)
    lasso = GroupLasso(y, data.X, data.groups, family="binomial").fit(fit.lambdas, select=None)
    assert fit.lambdas[-1] < 0.02 * fit.lambda_max
    assert np.all(fit.path["Intercept"] > 2 * lasso.path["Intercept"])


def test_a_separated_training_fold_is_no_failure_to_converge():
    rng = np.random.default_rng(2)
    X, y = rng.normal(size=(15, 4)), rng.integers(0, 2, 15)
    fit = GroupGMC(y, X, family="binomial").fit(folds=3)
    assert fit.lambdas[-1] == 0 < fit.lam


def test_huge_counts_are_fitted_down_to_their_noise():
    _, X, groups, _ = problem(n=200)
    y = np.random.default_rng(0).poisson(np.exp(20 + X[:, 3] / 4))
    fit = GroupGMC(y, X, groups, family="poisson").fit()
    assert fit.params.iloc[4] == pytest.approx(0.25, abs=1e-5)


def test_an_exposure_in_the_formula_and_labelled_classes():
    y, X, _, _ = problem(family="poisson")
    data = pd.DataFrame({"y": y, "x": X[:, 0], "years": np.linspace(1, 3, 60)})
    fit = grpgmc.fit("y ~ x + offset(log(years))", data, family="poisson")
    doubled = fit.predict(data.assign(years=2 * data["years"]))
    np.testing.assert_allclose(doubled, 2 * fit.fittedvalues)
    data["ill"] = np.where(y > 1, "yes", "no")
    fit = grpgmc.fit("ill ~ x", data, family="binomial", lam=0)
    labels = fit.predict(data.assign(x=data["x"].mask(data.index == 0)), kind="class")
    assert pd.isna(labels[0])
    assert labels[1:].tolist() == np.where(fit.fittedvalues[1:] > 0.5, "yes", "no").tolist()


@each_family
def test_gmc_beats_the_lasso(family):
    totals = {GroupGMC: np.zeros(2), GroupLasso: np.zeros(2)}
    for seed in range(4):
        data = datasets.correlated(400, 60, 3, 0.3, n_active=3, family=family, seed=seed)
        for model, total in totals.items():
            fit = model(data.y, data.X, data.groups, family=family).fit(n_lambdas=25, folds=5)
            false = set(fit.selected) - set(data.groups[data.coef != 0])
            total += np.sum((fit.params.to_numpy()[1:] - data.coef) ** 2), len(false)
    assert np.all(totals[GroupGMC] < totals[GroupLasso])
