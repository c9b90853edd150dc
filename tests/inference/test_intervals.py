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
        ("counts", "ftv ~ age + race + smoke + offset(log(lwt))", "poisson"),
        ("even counts", "trials ~ age + race + smoke", "poisson"),
        ("amounts", "bwt ~ age + race + smoke", "gamma"),
    ],
)
def test_the_standard_errors_are_rs(case, formula, family, births, from_r):
    fit = grpgmc.fit(formula, births, family=family, lam=0)
    table = fit.conf_int()
    assert_allclose(table.se, from_r[f"{case} se"], rtol=1e-6)
    assert_allclose(table.estimate, fit.params[table.index], rtol=1e-4)


def test_counts_take_the_larger_standard_error(births, from_r):
    formula = "ftv ~ age + race + smoke + offset(log(lwt))"
    table = grpgmc.fit(formula, births, family="poisson", lam=1e-4).conf_int()
    assert_allclose(table.se, np.maximum(from_r["counts se"], from_r["counts HC3"]), rtol=1e-5)
    assert_allclose(table.iloc[:, 4:7], np.exp(table[["estimate", "lower", "upper"]]))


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
    assert fit.conf_int().shape == (0, 8)
    with pytest.raises(ValueError, match="level must lie in"):
        fit.conf_int(95)


def test_an_interaction_and_its_parents_come_from_one_model(births):
    formula = "bwt ~ smoke * lwt + race"
    table = grpgmc.fit(formula, births, lam=0.01).conf_int()
    expected = smf.ols(formula, births).fit()
    assert len(table) == 5
    assert_allclose(table.estimate, expected.params[table.index])
    assert_allclose(table.p, expected.pvalues[table.index])


def test_they_do_under_double_selection_too():
    rng = np.random.default_rng(0)
    d = pd.DataFrame(rng.normal(size=(80, 60)) + 1).add_prefix("x")
    d["y"] = d.x0 + d.x1 + d.x0 * d.x1 + 2 * d.x2 + 0.5 * rng.normal(size=80)
    table = grpgmc.fit("y ~ . + x0:x1", d, lam=0.3).conf_int()
    assert "double selection" in table.attrs["method"]
    expected = smf.ols("y ~ " + " + ".join(["x0", *table.attrs["controls"]["x0"]]), d).fit()
    joined = ["x0", "x1", "x0:x1"]
    assert_allclose(table.estimate[joined], expected.params[joined])


@pytest.mark.parametrize(("response", "family"), [("bwt", "gaussian"), ("low", "binomial")])
def test_p_inverts_the_interval(response, family, births):
    formula = f"{response} ~ age + lwt + race + smoke + ht + ui + ftv"
    fit = grpgmc.fit(formula, births, family=family, unpenalized="age")
    fit = fit.at(0.7 * fit.lambda_max)
    table = fit.conf_int()
    assert table.attrs["adjusted_level"] > 0.96 and (table.p < 1).sum() > 1
    for name, p in table.p[table.p < 1].items():
        ends = fit.conf_int(1 - p).loc[name, ["lower", "upper"]]
        assert ends.abs().min() < 1e-3 * table.se[name]


def test_the_table_for_a_paper(births):
    births = births.rename(columns={"smoke": "smoke_"})
    formula = "low ~ smoke_ + poly(age, 2) + build"
    table = grpgmc.fit(formula, births, family="binomial", weights="w", lam=1e-4).conf_int(0.9)
    ratio, lower, upper = (f"{value:#.3g}" for value in table.loc["smoke_"].iloc[4:7])
    markdown = table.as_markdown()
    assert markdown.startswith("| Term | Odds ratio | 90% interval | p |")
    assert rf"| smoke\_ | {ratio} | {lower} to {upper} | {table.p['smoke_']:.2f} |" in markdown
    assert r"| build\[T.c\] |  |  |  |" in markdown and "infinite" in markdown
    assert "| poly" not in markdown and "curves have no single ratio" in markdown
    assert rf"smoke\_ & {ratio} & {lower} to {upper}" in table.as_latex()
    assert r"90\% interval" in table.as_latex() and "params" not in table.as_latex()


def test_a_label_states_the_level_that_is_drawn(births):
    formula = "bwt ~ age + lwt + race + smoke + ui"
    fit = grpgmc.fit(formula, births, unpenalized="age", lam=160)
    label = fit.plot_intervals(0.9).get_xlabel()
    assert "97.5% interval" in label and "90% for unpenalised terms" in label
    assert "| 97.5% interval |" in fit.conf_int(0.9).as_markdown()
    assert "| 90% interval |" in fit.conf_int(0.9).loc[["age"]].as_markdown()
