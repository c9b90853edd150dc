"""Options and awkward data, through whole fits."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from cases import FORMULA, problem
from hypothesis import given, settings
from hypothesis import strategies as st

import grpgmc
from grpgmc import GroupGMC
from grpgmc.api import MODELS

BIRTHS = grpgmc.datasets.birthwt()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"theta": 1.1}, r"theta must lie in \[0, 1\]"),
        ({"theta": "0.5"}, "theta must be a number"),
        ({"theta": []}, "empty"),
        ({"theta": [0.2, 0.8], "lam": 0.1}, "tunes nothing"),
        ({"theta": [0.2, 0.8], "select": None}, "tunes nothing"),
        ({"lam": -1}, "lam must lie"),
        ({"lam": np.array([0.1, np.nan])}, "lam must lie"),
        ({"lam": 0.1, "select": "bic"}, "single lam"),
        ({"lam": [0.1], "n_lambdas": 5}, "automatic grid"),
        ({"gamma": 3}, "gamma does not apply"),
        ({"penalty": "lasso", "theta": 0.5}, "theta does not apply"),
        ({"penalty": "oscar", "groups": {"a": ["ht"]}}, "groups does not apply"),
        ({"penalty": "oscar", "family": "poisson"}, "family for OSCAR"),
        ({"penalty": "scad", "gamma": 2}, "gamma must lie"),
        ({"penalty": "mcp", "solver": "pdhg"}, "solver"),
        ({"penalty": "lme_oscar", "tol": 1e-3}, "tol does not apply"),
        ({"penalty": "ridge"}, "penalty must be one of"),
        ({"select": "cv_grouped"}, "select must be one of"),
        ({"metric": "auc"}, "metric"),
        ({"unpenalized": "race"}, r"C\(race\)"),
        ({"unpenalized": ["ht"], "group_weights": {"ht": 2}}, "unpenalized, but"),
        ({"group_weights": {"ht": -1}}, "must lie"),
        ({"group_weights": [1, 2]}, "must be a dict"),
        ({"groups": [1, 2]}, "2 labels, but there are 16"),
        ({"groups": {"ui": ["ht"]}}, "has that name"),
        ({"B": np.eye(3)}, "one column per column"),
        ({"B": "diagonal", "family": "poisson"}, "gram"),
        ({"folds": 1}, "at least 2"),
        ({"folds": [0] * 189}, "two different labels"),
        ({"seed": None}, "whole number"),
        ({"standardize": "no"}, "True or False"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        grpgmc.fit(FORMULA, BIRTHS, **options)


def test_joined_terms_and_labels_without_spaces():
    groups = {"history": ["ht", "ui", "C(ptl)"]}
    fit = grpgmc.fit(FORMULA, BIRTHS, groups=groups, unpenalized="poly(age,3)", lam=0.11)
    assert fit.selected[0] == "poly(age, 3)" and "history" in fit.selected
    assert (fit.groups == "history").sum() == 4


def test_labels_in_a_series_follow_their_columns():
    y, X, groups, _ = problem()
    X = pd.DataFrame(X).add_prefix("c")
    assert GroupGMC(y, X, pd.Series(groups, X.columns)[::-1]).fit(1).groups.tolist() == list(groups)


@pytest.mark.parametrize(
    "formula",
    [
        "bwt ~ age * race + smoke",
        "bwt ~ age * lwt * C(smoke)",
        "bwt ~ race / age + ftv * ptl",
        "bwt ~ 0 + race + race:lwt",
        "bwt ~ bs(age, df=5) + np.log(lwt) + I(lwt ** 2)",
        "bwt ~ race:ftv",
    ],
)
def test_least_squares_at_zero(formula):
    fit = grpgmc.fit(formula, BIRTHS, lam=0)
    X = smf.ols(formula, BIRTHS).exog
    expected = X @ np.linalg.lstsq(X, BIRTHS["bwt"], rcond=1e-12)[0]
    np.testing.assert_allclose(fit.fittedvalues, expected, atol=1e-7)
    np.testing.assert_allclose(fit.predict(BIRTHS), expected, atol=1e-7)


@pytest.mark.parametrize("shift", [100, 1e9])
@pytest.mark.parametrize("response", ["bwt", "low"])
def test_relevelling_and_shifting_change_nothing(response, shift):
    data = grpgmc.datasets.birthwt(response)
    options = {"family": "gaussian" if response == "bwt" else "binomial", "n_lambdas": 20}
    formula = f"{response} ~ age * race * C(smoke) + ftv * ui + ht"
    moved = data.assign(age=data["age"] + shift, ui=data["ui"] - 3)
    moved["race"] = moved["race"].cat.reorder_categories(["other", "white", "black"])
    moved["ftv"] = moved["ftv"].cat.reorder_categories(["3+", "0", "1", "2"])
    a, b = (grpgmc.fit(formula, frame, **options) for frame in (data, moved))
    np.testing.assert_allclose(a.cv["error"][:10], b.cv["error"][:10], rtol=1e-5)
    np.testing.assert_allclose(a.at(0.02).predict(data), b.at(0.02).predict(moved), atol=1e-5)


def test_as_coded_is_the_matrix_fit():
    data = grpgmc.datasets.anova()
    fit = grpgmc.fit(data.formula, data.frame, interactions="as_coded", lam=0.2)
    arrays = GroupGMC(data.y, data.X, data.groups).fit(0.2)
    np.testing.assert_allclose(fit.fittedvalues, arrays.fittedvalues, atol=1e-5)


@pytest.mark.parametrize("penalty", ["gmc", "oscar"])
def test_degenerate_columns_leave_the_fit_alone(penalty):
    data = BIRTHS.assign(one=0.1, site="a", race=BIRTHS["race"].cat.add_categories("unused"))
    plain = grpgmc.fit("bwt ~ race + smoke + ui", BIRTHS, penalty=penalty)
    fit = grpgmc.fit("bwt ~ one + race + site + smoke + ui", data, penalty=penalty)
    np.testing.assert_allclose(fit.fittedvalues, plain.fittedvalues, atol=1e-6)
    assert fit.params["one"] == 0 and "one" in str(fit.summary()).split("Constant")[1]


def test_copies_of_a_column():
    y, X, groups, _ = problem()
    plain = GroupGMC(y, X, groups).fit(0.1, tol=1e-9)
    inside = GroupGMC(y, np.c_[X, X[:, 0]], [*groups, 0]).fit(0.1, tol=1e-9)
    np.testing.assert_allclose(inside.params.iloc[[1, -1]], plain.params.iloc[1] / 2, atol=1e-7)
    for options in ({}, {"unpenalized": [7]}):
        outside = GroupGMC(y, np.c_[X, X[:, 3]], [*groups, 7], **options).fit()
        assert outside.path.abs().max().max() < 10


@pytest.mark.parametrize("penalty", MODELS)
def test_a_constant_response(penalty):
    with pytest.warns(grpgmc.DataWarning, match="constant"):
        fit = grpgmc.fit(FORMULA, BIRTHS.assign(bwt=0.1), penalty=penalty)
    assert fit.selected == [] and fit.params["Intercept"] == pytest.approx(0.1)
    assert np.isfinite(fit.criteria.to_numpy()).all() and str(fit.summary())


@pytest.mark.parametrize("penalty", MODELS)
def test_nothing_left_to_penalise(penalty):
    fit = grpgmc.fit("bwt ~ age + ui", BIRTHS, penalty=penalty, unpenalized=["age", "ui"])
    np.testing.assert_allclose(fit.params, smf.ols("bwt ~ age + ui", BIRTHS).fit().params)


@pytest.mark.filterwarnings("ignore::grpgmc.DataWarning")
@settings(max_examples=80, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 1000),
    n=st.sampled_from([3, 4, 8, 30]),
    terms=st.lists(
        st.sampled_from(["x", "z", "f", "g", "x:f", "f:g", "x:z", "k"]), min_size=1, unique=True
    ),
    penalty=st.sampled_from(list(MODELS)),
    select=st.sampled_from(["cv", "cv_1se", "bic"]),
    intercept=st.booleans(),
)
def test_small_awkward_frames(seed, n, terms, penalty, select, intercept):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.standard_normal((n, 2)), columns=["y", "x"])
    data = data.assign(z=rng.integers(0, 2, n), k=7, g=rng.choice(["p", "q"], n))
    data["f"] = pd.Categorical(rng.choice(list("abc"), n, p=[0.6, 0.35, 0.05]), list("abcd"))
    options = {"penalty": penalty, "select": select, "intercept": intercept, "n_lambdas": 8}
    try:
        fit = grpgmc.fit("y ~ " + " + ".join(terms), data, folds=4, **options)
    except ValueError as error:
        assert "no predictors" in str(error).lower() or "no columns" in str(error)
        return
    np.testing.assert_allclose(fit.predict(data), fit.fittedvalues, atol=1e-8)
    assert (fit.resid**2).sum() == pytest.approx(fit.glance()["deviance"].item(), abs=1e-8)
    assert str(fit.summary())


def test_inputs_are_not_changed_and_not_kept_live():
    y, X, groups, weights = problem("weighted")
    copies, state = [a.copy() for a in (y, X, groups, weights)], np.random.get_state()[1].copy()  # noqa: NPY002
    fit = GroupGMC(y, X, groups, weights=weights).fit()
    assert all(map(np.array_equal, copies, (y, X, groups, weights), strict=False))
    assert np.array_equal(state, np.random.get_state()[1])  # noqa: NPY002
    expected = fit.predict(X)
    X[:], y[:] = 0, 0
    np.testing.assert_allclose(fit.fittedvalues, expected)
    np.testing.assert_allclose(fit.resid, copies[0] - expected)
