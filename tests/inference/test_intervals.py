import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import grpgmc


@pytest.mark.parametrize(
    ("case", "formula", "family"),
    [
        ("gaussian", "bwt ~ poly(age, 3) + lwt + race + smoke + ht + ui", "gaussian"),
        ("binary", "low ~ lwt + race + smoke + ht", "binomial"),
        ("cox", "Surv(lwt, normal) ~ age + race + smoke + ht + ui", "cox"),
        ("late entry", "Surv(entry, lwt, normal) ~ age + race + ht + strata(smoke)", "cox"),
    ],
)
def test_the_standard_errors_are_rs(case, formula, family, births, from_r):
    fit = grpgmc.fit(formula, births, family=family, lam=0)
    table = fit.conf_int()
    assert_allclose(table.se, from_r[f"{case} se"], rtol=1e-6)
    assert_allclose(table.estimate, fit.params[table.index], rtol=1e-4)


def test_counts_take_the_larger_standard_error(births, from_r):
    formula = "ftv ~ age + race + smoke + offset(log(lwt))"
    table = grpgmc.fit(formula, births, family="poisson", lam=0).conf_int()
    assert_allclose(table.se, np.maximum(from_r["counts se"], from_r["counts HC3"]), rtol=1e-5)
    assert_allclose(table.iloc[:, 4:], np.exp(table[["estimate", "lower", "upper"]]))


def test_the_level_rises_with_the_share_left_out(births):
    formula = "bwt ~ age + lwt + race + smoke + ui"
    fit = grpgmc.fit(formula, births, unpenalized="age", lam=160)
    table, full = fit.conf_int(0.9), smf.ols(formula, births).fit()
    assert list(table.index) == ["age", "ui"] and table.attrs["adjusted_level"] == 0.975
    assert_allclose(table.loc["ui", ["lower", "upper"]], full.conf_int(0.025).loc["ui"])
    assert_allclose(table.loc["age", ["lower", "upper"]], full.conf_int(0.1).loc["age"])
    assert "not params" in table.attrs["method"] and "97.5%" in table.attrs["method"]


def test_several_responses_are_separate_regressions(births):
    table = grpgmc.fit("cbind(bwt, lwt) ~ race + smoke", births, lam=0.001).conf_int()
    for response in "bwt", "lwt":
        expected = smf.ols(f"{response} ~ race + smoke", births).fit().conf_int().iloc[1:]
        assert_allclose(table.xs(response, level="output")[["lower", "upper"]], expected)


def test_classes_are_measured_against_their_mean(births):
    table = grpgmc.fit("race ~ smoke + ui", births, family="multinomial", lam=0).conf_int()
    logit = smf.mnlogit("code ~ smoke + ui", births.assign(code=births.race.cat.codes)).fit(disp=0)
    centring = (np.eye(3) - 1 / 3)[:, 1:]
    covariance = logit.cov_params().to_numpy()[1::3, 1::3]
    assert_allclose(table.estimate["smoke"], centring @ logit.params.loc["smoke"], rtol=1e-6)
    assert_allclose(table.se["smoke"], np.sqrt(np.diag(centring @ covariance @ centring.T)), 1e-6)


def test_only_columns_that_the_data_tell_apart_have_intervals(births):
    X = pd.get_dummies(births.race, prefix="race", dtype=float)
    X = X.assign(lwt=births.lwt, kg=births.lwt / 2.2)
    table = (
        grpgmc.GroupLasso(births.bwt, X, [0, 0, 0, 1, 2], unpenalized=[0, 1, 2]).fit(1).conf_int()
    )
    expected = smf.ols("bwt ~ C(race, Treatment(3)) + lwt", births).fit().bse.iloc[1:3]
    assert_allclose(table.se, [*expected, np.nan, np.nan, np.nan])
    assert list(table.attrs["reasons"]) == ["race_3", "lwt", "kg"]


def test_a_polynomial_has_no_ratio(births):
    table = grpgmc.fit("low ~ poly(lwt, 2) + smoke", births, family="binomial", lam=0).conf_int()
    assert table.ratio.isna().tolist() == [True, True, False]


def test_an_empty_model_and_a_bad_level(births):
    fit = grpgmc.fit("low ~ lwt + smoke", births, family="binomial", lam=10)
    assert fit.conf_int().shape == (0, 7)
    with pytest.raises(ValueError, match="level must lie in"):
        fit.conf_int(95)
