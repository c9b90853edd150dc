"""Cross-validation, criteria, rules and `at`."""

import math

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from cases import FORMULA, problem
from sklearn import metrics
from sklearn.model_selection import KFold, TimeSeriesSplit

import grpgmc
from grpgmc import GroupGMC, datasets
from grpgmc.matrix_design import matrix_design
from grpgmc.selection.folds import table_folds

BIRTHS = datasets.birthwt()
LOSSES = {
    ("gaussian", "deviance"): metrics.mean_squared_error,
    ("gaussian", "mae"): metrics.mean_absolute_error,
    ("poisson", "deviance"): metrics.mean_poisson_deviance,
    ("binomial", "deviance"): lambda *a, **k: 2 * metrics.log_loss(*a, **k),
    ("binomial", "brier"): metrics.brier_score_loss,
    ("binomial", "auc"): lambda *a, **k: 1 - metrics.roc_auc_score(*a, **k),
    ("binomial", "error"): lambda y, p, **k: metrics.zero_one_loss(y, p > 0.5, **k),
}


@pytest.mark.parametrize(
    ("kind", "family", "metric"),
    [("wide", "gaussian", "deviance")] + [("weighted", *key) for key in LOSSES],
)
def test_cv_equals_refitting_each_fold(kind, family, metric):
    y, X, groups, weights = problem(kind, family=family)
    weights = np.ones(len(y)) if weights is None else weights
    labels, offset, grid = np.arange(len(y)) % 3, X[:, 8] / 10, [0.3, 0.1, 0.04]

    def model(rows):
        options = {"weights": weights[rows], "offset": offset[rows], "unpenalized": [4]}
        return GroupGMC(y[rows], X[rows], groups, family=family, **options)

    fit = model(slice(None)).fit(grid, folds=labels, metric=metric, tol=1e-9)
    errors, sizes = [], np.bincount(labels, weights)
    for test in (labels == k for k in range(3)):
        path = model(~test).fit(grid, select=None, tol=1e-9)
        means = [path.at(lam).predict(X[test], offset=offset[test]) for lam in grid]
        errors.append(
            [LOSSES[family, metric](y[test], m, sample_weight=weights[test]) for m in means]
        )
    error = np.average(errors, axis=0, weights=sizes)
    se = np.sqrt(np.average((errors - error) ** 2, axis=0, weights=sizes) / 2)
    np.testing.assert_allclose(fit.cv[["error", "se"]], np.c_[error, se], rtol=1e-6)


@pytest.mark.parametrize("levels", ["abc", "cab", "bca"])
def test_a_level_that_a_training_fold_lacks_gets_the_training_mean(levels):
    data = pd.DataFrame({"f": list("aabbbabc"), "y": [1, 2, 5, 6, 7, 0, 4, 9.0]})
    data["f"] = pd.Categorical(data["f"], list(levels))
    fit = grpgmc.fit("y ~ f", data, lam=[0], folds=[0, 0, 0, 0, 0, 1, 1, 1])
    predictions = np.array([0, 0, 4, 4, 4, 1.5, 6, 4.2])
    assert fit.cv["error"].item() == pytest.approx(np.mean((data["y"] - predictions) ** 2))


def test_an_outlier_in_one_fold_does_not_blur_the_others():
    y, X, groups, _ = problem()
    X[0, 3], labels = 1e9, np.arange(60) % 3
    fit = GroupGMC(y, X, groups).fit([0], folds=labels)
    parts = [(sm.add_constant(X), labels == k) for k in range(3)]
    errors = [y[t] - A[t] @ np.linalg.lstsq(A[~t], y[~t], rcond=1e-15)[0] for A, t in parts]
    assert fit.cv["error"].item() == pytest.approx(np.mean(np.square(errors)), rel=1e-5)


def test_ways_to_give_folds():
    labels = np.concatenate([[k] * len(test) for k, (_, test) in enumerate(KFold(4).split(BIRTHS))])
    expected = grpgmc.fit("bwt ~ .", BIRTHS, folds=labels).cv
    pd.testing.assert_frame_equal(grpgmc.fit("bwt ~ .", BIRTHS, folds=KFold(4)).cv, expected)
    named = grpgmc.fit("bwt ~ .", BIRTHS.assign(part=labels), folds="part")
    pd.testing.assert_frame_equal(named.cv, expected)


def test_a_splitter_chooses_its_own_training_rows():
    y, X, groups, _ = problem(n=120)
    fit, A = GroupGMC(y, X, groups).fit([0], folds=TimeSeriesSplit(3)), sm.add_constant(X)
    splits = TimeSeriesSplit(3).split(X)
    errors = [y[b] - sm.OLS(y[a], A[a]).fit().predict(A[b]) for a, b in splits]
    assert fit.cv["error"].item() == pytest.approx(np.mean(np.square(errors)))


def test_folds_are_stratified():
    y = np.arange(100) < 20
    design = matrix_design(y, np.arange(100.0)[:, None], family="binomial")
    loss = design.layout.family.loss(design.y)
    assert [y[fold.test].sum() for fold in table_folds(design, loss, 10, 3)()] == [2] * 10


def test_the_seed_decides_and_the_workers_do_not():
    one, two, other = (
        grpgmc.fit(FORMULA, BIRTHS, **o).cv for o in ({"n_jobs": 1}, {"n_jobs": 2}, {"seed": 1})
    )
    assert one.equals(two) and not one.equals(other)


def test_cv_rules_with_several_thetas():
    data = datasets.anova()
    fit = GroupGMC(data.y, data.X, data.groups, theta=[0, 0.5, 0.9]).fit(select="cv")
    best = fit.cv.loc[fit.cv["error"].idxmin()]
    assert (fit.lam, fit.tuning) == (best["lam"], {"theta": best["theta"]})
    near = fit.cv[
        (fit.cv["theta"] == best["theta"]) & (fit.cv["error"] <= best["error"] + best["se"])
    ]
    assert (fit.at("cv_1se").lam, fit.at("cv_1se").tuning) == (near["lam"].max(), fit.tuning)
    for theta in (0, 0.3):
        alone = GroupGMC(data.y, data.X, data.groups, theta=theta).fit(select="cv")
        np.testing.assert_allclose(fit.at(theta=theta).params, alone.params, atol=1e-5)


def test_tied_scores_take_the_largest_lambda():
    y, X, _, _ = problem()
    fit = GroupGMC(y + 5 * X[:, 0], X[:, :1]).fit(select="cv")
    flat = fit.cv[np.isclose(fit.cv["error"], fit.cv["error"].min(), rtol=1e-7)]
    assert len(flat) > 20 and fit.lam == flat["lam"].max()


@pytest.mark.parametrize("rule", ["aic", "bic", "ebic", "gcv"])
def test_criteria(rule):
    fit = grpgmc.fit(FORMULA, BIRTHS, select=rule)
    rss, df, n = (fit.resid**2).sum(), fit.glance()["df"].item(), 189
    misfit = n * np.log(2 * np.pi * rss / n) + n
    bic = misfit + np.log(n) * df
    expected = {
        "aic": misfit + 2 * df,
        "bic": bic,
        "ebic": bic + 2 * np.log(math.comb(8, len(fit.selected))),
        "gcv": rss / n / (1 - df / n) ** 2,
    }
    assert fit.cv is None and fit.criteria[rule].min() == pytest.approx(expected[rule])
    assert grpgmc.fit(FORMULA, BIRTHS).at(rule).lam == fit.lam


def test_criteria_on_wide_data_keep_df_below_half_of_n():
    data = datasets.correlated(40, 200, 2, n_active=2)
    fit = GroupGMC(data.y, data.X, data.groups).fit(select="aic")
    assert fit.glance()["df"].item() <= 20 < fit.criteria["df"].max()


def test_the_grid_is_extended_when_its_end_is_best():
    data = datasets.correlated(60, 100, 2, 0.2, n_active=2, snr=200)
    model = grpgmc.GroupLasso(data.y, data.X, data.groups)
    fit = model.fit(n_lambdas=30)
    assert fit.lambdas[-1] < fit.lam < 0.01 * fit.lambda_max
    np.testing.assert_allclose(model.fit(fit.lambdas).cv, fit.cv, rtol=1e-4)
    assert model.fit(n_lambdas=30, select=None).at("cv_robust").lam == fit.lam


def test_at_solves_off_the_grid_and_leaves_the_fit_alone():
    fit = grpgmc.fit(FORMULA, BIRTHS, select=None)
    for lam in (0.5, 0.0712, 1e-5):
        direct = grpgmc.fit(FORMULA, BIRTHS, lam=lam)
        np.testing.assert_allclose(fit.at(lam).params, direct.params, atol=1e-5)
        assert fit.at(lam).path.equals(fit.path)
    for use in (lambda: fit.params, fit.summary, fit.predict, lambda: fit.selected):
        with pytest.raises(ValueError, match=r"fit\.at"):
            use()
    with pytest.raises(TypeError, match="gamma does not apply"):
        fit.at(0.1, gamma=3)


@pytest.mark.parametrize("solver", ["auto", "pdhg"])
def test_the_iteration_cap_warns_once(solver):
    with pytest.warns(grpgmc.ConvergenceWarning, match="λ = .*folds") as caught:
        fit = grpgmc.fit(FORMULA, BIRTHS, max_iter=1, solver=solver)
    assert len(caught) == 1 and caught[0].filename == __file__
    table = fit.diagnostics
    assert (table["converged"] == (table["kkt"] <= 1e-6)).all() and not table["converged"].all()
