"""Proportional odds, against R's polr and against direct minimisation."""

import numpy as np
import pandas as pd
import pytest
from family_cases import case, from_r
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.special import expit

import grpgmc
from grpgmc.families import Ordinal

DATA, R = from_r()
DATA["grade"] = DATA["count"].clip(upper=3)
FORMULA = "grade ~ a + b + c"


def test_the_unpenalised_fit_is_polrs():
    fit = grpgmc.fit(FORMULA, DATA, family="ordinal", lam=0)
    assert_allclose([*fit.params, *fit.cutpoints], R["polr"], atol=1e-6)
    assert fit.cutpoints.index.tolist() == ["0|1", "1|2", "2|3"]
    assert_allclose(fit.predict(DATA[:3]).to_numpy().ravel(), R["polr chances"], atol=1e-6)
    assert_allclose(fit.conf_int()["se"], R["polr se"], rtol=1e-4)
    assert_allclose(fit.refit().bse, R["polr se"], rtol=1e-4)
    assert_allclose(fit.test().loc["c", "statistic"], R["polr ratio"], atol=1e-6)
    assert_allclose(fit.criteria["aic"], R["polr aic"])
    clustered = fit.refit(groups=np.arange(1, 121) % 40, cov_kwds={"use_correction": False})
    assert_allclose(clustered.bse * np.sqrt(40 / 39), R["polr clustered"], rtol=1e-4)
    fit = grpgmc.fit(f"{FORMULA} + offset(o)", DATA, family="ordinal", weights="w", lam=0)
    assert_allclose([*fit.params, *fit.cutpoints], R["polr weighted"], atol=1e-6)


def test_two_classes_are_logistic_regression():
    options = {"formula": "binary ~ a + b + c + d", "data": DATA, "folds": 3}
    ordinal, binary = (grpgmc.fit(family=name, **options) for name in ("ordinal", "binomial"))
    assert_allclose([-ordinal.cutpoints.iloc[0], *ordinal.params], binary.params, atol=1e-5)
    assert_allclose(ordinal.cv["error"][:20], binary.cv["error"][:20], rtol=1e-5)


@pytest.mark.parametrize("size", [0, 1, 8, 60, 400])
def test_the_cut_points_minimise_the_loss(size):
    data = case("ordinal")
    loss, codes = data.loss(), data.y.astype(int)
    eta = size * np.random.default_rng(0).normal(size=60) + 1e3

    def value(cuts):
        edges = np.r_[-np.inf, np.sort(cuts), np.inf]
        below, above = edges[codes] - eta - data.offset, edges[codes + 1] - eta - data.offset
        inside = np.log1p(-np.exp(below - above))
        return loss.shares @ (np.logaddexp(0, below) + np.logaddexp(0, -above) - inside)

    cuts = loss.cutpoints(eta[None, None], 4)[0]
    assert loss.gradients(eta[None, None])[1][0] == pytest.approx(value(cuts), rel=1e-11)
    best = optimize.minimize(value, cuts + np.array([-0.3, 0.1, 0.4]), method="Nelder-Mead")
    assert value(cuts) <= best.fun + 1e-11


def test_the_order_is_the_categories_and_unused_ones_are_left_out():
    names = np.array(["none", "mild", "bad", "awful"])
    grades = pd.Categorical(names[DATA.grade], ["none", "mild", "so-so", "bad", "awful"], True)
    fit = grpgmc.fit(FORMULA, DATA.assign(grade=grades), family="ordinal", lam=0)
    assert_allclose(fit.params, R["polr"][:3], atol=1e-6)
    chances = fit.predict(DATA)
    assert chances.columns.tolist() == names.tolist()
    assert (fit.predict(DATA, kind="class") == chances.idxmax(axis=1)).all()
    link = fit.predict(DATA, kind="link").to_numpy()[:, None]
    assert_allclose(chances.cumsum(axis=1).iloc[:, :3], expit(fit.cutpoints.to_numpy() - link))
    as_text = DATA.assign(grade=names[DATA.grade])  # New rows need no order of their own.
    own = chances.to_numpy()[np.arange(120), DATA.grade]
    assert fit.score(as_text)["deviance"] == pytest.approx(-2 * np.log(own).mean())


@pytest.mark.parametrize("lone", [-1, 1.5, 9])
def test_a_class_that_a_fold_lacks_has_a_finite_score(lone):
    data = DATA.assign(grade=np.r_[lone, DATA.grade[1:]])
    fit = grpgmc.fit(FORMULA, data, family="ordinal", folds=4, n_lambdas=10)
    assert np.isfinite(fit.cv["error"]).all() and "a" in fit.selected
    nested = grpgmc.validate(fit, 3)
    assert np.isfinite(nested.scores.to_numpy()).all()
    assert nested.predictions.loc[0, lone] == 0
    assert_allclose(nested.predictions.sum(axis=1), 1)


def test_the_level_holds_with_three_rows_for_each_column():
    p = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(90, 30))
        y = np.digitize(X[:, :6].sum(axis=1) + rng.logistic(size=90), [-2, -0.6, 0.6, 2])
        fit = grpgmc.GroupGMC(y, X, np.arange(30) // 3, family="ordinal").fit(0.05)
        p += fit.test()["p"].tolist()[2:]
    assert np.mean(np.array(p) < 0.05) < 0.1


def test_separated_classes():
    data = DATA.assign(grade=np.digitize(DATA.a, [-0.5, 0.5]))
    fit = grpgmc.fit(FORMULA, data, family="ordinal", folds=4)
    assert fit.diagnostics["converged"].all() and fit.score(data)["error"] < 0.05
    with pytest.raises(ValueError, match="infinite"):
        grpgmc.fit(FORMULA, data, family="ordinal", lam=0)


@pytest.mark.parametrize(
    ("grade", "message"),
    [
        (np.array(["low", "high"])[DATA.binary], r"no order.*pd\.Categorical.*ordered=True"),
        (pd.Categorical(DATA.grade), "no order"),
        (1, "only one class"),
    ],
)
def test_bad_responses(grade, message):
    with pytest.raises(ValueError, match=message):
        grpgmc.fit(FORMULA, DATA.assign(grade=grade), family=Ordinal())
