import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import grpgmc
from grpgmc.families import Cox, Family, Gamma, NegativeBinomial, Poisson, Tweedie

DATA = grpgmc.datasets.birthwt().assign(low=lambda data: (data["bwt"] < 2.5).astype(int))


@pytest.mark.parametrize(("response", "family"), [("bwt", "gaussian"), ("low", "binomial")])
def test_aliased_columns_are_left_out(response, family):
    data = DATA.assign(both=DATA["smoke"] + DATA["ui"] + 3)
    groups = {"all": ["smoke", "ui", "both", "lwt"]}
    formula = f"{response} ~ smoke + ui + both + lwt"
    fit = grpgmc.fit(formula, data, groups=groups, family=family, lam=0.001)
    with pytest.warns(grpgmc.DataWarning, match="earlier ones: 'both'"):
        refit = fit.refit()
    model = (smf.ols if family == "gaussian" else smf.logit)(f"{response} ~ smoke + ui + lwt", data)
    assert_allclose([refit.params, refit.bse], [model.fit().params, model.fit().bse], rtol=1e-4)


@pytest.mark.filterwarnings("ignore:.*rank-deficient")
def test_the_estimates_follow_the_units():
    data = DATA.assign(lwt=DATA["lwt"] * 1e9, smoke=DATA["smoke"] * 1e-9)
    refit = grpgmc.fit("bwt ~ lwt + smoke", data, lam=0.001).refit()
    expected = smf.ols("bwt ~ lwt + smoke", DATA).fit()
    assert_allclose(refit.params * [1, 1e9, 1e-9], expected.params)
    assert_allclose(refit.pvalues, expected.pvalues)


def test_a_saturated_selection_is_refused():
    X = np.random.default_rng(0).normal(size=(10, 15))
    with pytest.raises(ValueError, match="reproduce all 10 rows"):
        grpgmc.GroupLasso(X[:, 0], X, [0] * 15).fit(lam=0.01).refit()


def test_weights_are_relative(births):
    a, b = (
        grpgmc.fit("low ~ smoke", births, family="binomial", weights=births.w * k, lam=0).refit()
        for k in (1, 0.001)
    )
    assert_allclose(a.bse, b.bse)


@pytest.mark.parametrize(
    ("case", "formula", "options"),
    [
        ("counts se", "ftv ~ age + race + smoke + offset(log(lwt))", {"family": "poisson"}),
        ("trials se", "cbind(ftv, trials - ftv) ~ age + race", {"family": "binomial"}),
        ("cox se", "Surv(lwt, normal) ~ age + race + smoke + ht + ui", {}),
        ("late entry se", "Surv(entry, lwt, normal) ~ age + race + ht + strata(smoke)", {}),
        (
            "cox clustered",
            "Surv(lwt, normal) ~ age + race + smoke + ht + ui",
            {"row_groups": "family"},
        ),
        (
            "weighted clustered",
            "low ~ lwt + race + smoke + ht",
            {"family": "binomial", "weights": "w", "row_groups": "family"},
        ),
    ],
)
def test_the_standard_errors_are_rs(case, formula, options, births, from_r):
    refit = grpgmc.fit(formula, births, lam=0, **options).refit()
    assert_allclose(np.asarray(refit.bse)[-len(from_r[case]) :], from_r[case], rtol=1e-5)


@pytest.mark.parametrize("family", ["gaussian", "gamma", Tweedie(1.5), NegativeBinomial(3.0)])
def test_the_fitted_values_are_those_at_lambda_0(family, births):
    fit = grpgmc.fit("lwt ~ age + race + offset(bwt / 5000)", births, family=family, lam=0)
    assert_allclose(fit.refit().fittedvalues, fit.fittedvalues, rtol=1e-5)


@pytest.mark.parametrize("row_groups", [None, "family"])
def test_classes_and_several_responses(row_groups, births):
    fit = grpgmc.fit(
        "race ~ smoke + lwt", births, family="multinomial", lam=0, row_groups=row_groups
    )
    assert_allclose(fit.refit().predict(), fit.fittedvalues, atol=1e-6)
    assert fit.refit().cov_type == ("cluster" if row_groups else "nonrobust")
    fits = grpgmc.fit("cbind(bwt, lwt) ~ smoke", births, lam=0, row_groups=row_groups).refit()
    assert_allclose(fits["lwt"].params, smf.ols("lwt ~ smoke", births).fit().params)


def test_options_reach_statsmodels(births):
    fit = grpgmc.fit("bwt ~ smoke + lwt", births, row_groups="family", lam=0)
    model = smf.ols("bwt ~ smoke + lwt", births)
    assert_allclose(fit.refit(cov_type="HC3").bse, model.fit(cov_type="HC3").bse)
    clustered = model.fit(cov_type="cluster", cov_kwds={"groups": births.family}, use_t=True)
    assert_allclose(fit.refit().pvalues, clustered.pvalues)
    assert fit.refit().condition_number == pytest.approx(clustered.condition_number)


def test_what_cannot_be_trusted_or_done_is_told(births):
    with pytest.warns(grpgmc.DataWarning, match="separate the data"):
        grpgmc.fit("low ~ bwt", births, family="binomial", lam=0.1).refit()
    with pytest.warns(grpgmc.DataWarning, match="5 row groups"):
        grpgmc.fit("bwt ~ lwt", births, row_groups=births.family % 5, lam=0).refit()
    with pytest.warns(grpgmc.DataWarning, match="separate the data"):
        banded = births.assign(band=np.digitize(births["bwt"], [2500, 3300]))
        grpgmc.fit("band ~ bwt", banded, family="multinomial", weights="w", lam=0.1).refit()


@pytest.mark.parametrize(
    ("formula", "family"),
    [("race ~ age + lwt", "multinomial"), ("Surv(lwt, low) ~ age + smoke", Cox(ties="breslow"))],
)
def test_weights_that_statsmodels_lacks_equal_repeated_rows(formula, family):
    data = DATA.assign(w=1 + np.arange(len(DATA)) % 3, id=np.arange(len(DATA)))
    fit = grpgmc.fit(formula, data, family=family, weights="w", lam=0)
    repeated = grpgmc.fit(formula, data.loc[data.index.repeat(data["w"])], family=family, lam=0)
    ours, theirs, scale = fit.refit(), repeated.refit(), np.sqrt(data["w"].mean())
    assert_allclose(ours.params, np.ravel(theirs.params, "F"), rtol=1e-7)
    assert_allclose(ours.bse, scale * np.ravel(theirs.bse, "F"), rtol=1e-6)
    by_row = {"groups": data["id"].repeat(data["w"]).to_numpy(), "use_correction": False}
    robust = repeated.refit(cov_type="cluster", cov_kwds=by_row).bse
    assert_allclose(fit.refit(cov_type="HC0").bse, np.ravel(robust, "F"), rtol=1e-6)
    assert ours.aic == pytest.approx(2 * len(ours.params) - 2 * ours.llf)
    assert "age" in str(ours.summary())


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0", "cluster"])
@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("bwt", {}),
        ("bwt", {"weights": "w"}),
        ("ftv", {"family": "poisson"}),
        ("race", {"family": "multinomial"}),
        ("race", {"family": "multinomial", "weights": "w"}),
        ("Surv(lwt, normal)", {}),
    ],
)
def test_raw_powers_of_a_year_keep_their_digits(response, options, cov_type, births):
    """The highest power's coefficient does not depend on the origin."""
    fits = [
        grpgmc.fit(
            f"{response} ~ t + I(t^2) + I(t^3)",
            births.assign(t=births.age + origin),
            row_groups="family",
            lam=0,
            **options,
        ).refit(cov_type=cov_type)
        for origin in (-25, 1980)
    ]
    near, far = ([np.asarray(it)[-1] for it in (fit.params, fit.bse, fit.pvalues)] for fit in fits)
    assert_allclose(far, near, rtol=1e-5)
    assert fits[1].llf == pytest.approx(fits[0].llf, rel=1e-7)
    assert fits[1].df_resid == fits[0].df_resid and "I(t^3)" in str(fits[1].summary())
    if response == "bwt":
        assert fits[1].HC3_se.iloc[-1] == pytest.approx(fits[0].HC3_se.iloc[-1], rel=1e-5)
        assert fits[1].fvalue == pytest.approx(fits[0].fvalue, rel=1e-5)


GLMS = {
    "counts": ("ftv ~ age + race + smoke + offset(log(lwt))", {"family": "poisson"}),
    "amounts": ("bwt ~ age + race + smoke", {"family": "gamma", "weights": "w"}),
    "trials": ("cbind(ftv, trials - ftv) ~ age + race", {"family": "binomial"}),
}


@pytest.mark.parametrize(
    "case",
    ["counts HC1", "counts HC2", "counts HC3", "trials HC3", *(f"amounts HC{k}" for k in range(4))],
)
def test_a_glms_sandwich_is_rs(case, births, from_r):
    model, kind = case.split()
    formula, options = GLMS[model]
    refit = grpgmc.fit(formula, births, lam=0, **options).refit(cov_type=kind)
    assert_allclose(refit.bse[1:], from_r[case], rtol=1e-6)


def test_classes_have_hc1_and_no_leverage(births):
    fit = grpgmc.fit("race ~ age", births, family="multinomial", lam=0)
    assert_allclose(
        fit.refit(cov_type="HC1").bse, fit.refit(cov_type="HC0").bse * (189 / 185) ** 0.5
    )
    with pytest.raises(ValueError, match="'HC3' needs each row's leverage"):
        fit.refit(cov_type="HC3")


def test_the_likelihood_counts_the_trials(births, from_r):
    refit = grpgmc.fit(GLMS["trials"][0], births, family="binomial", lam=0).refit()
    assert_allclose([refit.aic, 2 - 2 * refit.llnull], from_r["trials aic"])


@pytest.mark.filterwarnings("ignore:.*were dropped")
@pytest.mark.parametrize("response", ["bwt", "Surv(lwt, normal)"])
def test_clusters_follow_their_rows(response, births):
    given = births.sample(frac=1, random_state=0).assign(age=lambda d: d.age.mask(d.index < 5))
    formula = f"{response} ~ age + smoke"
    expected = grpgmc.fit(formula, given, row_groups="family", lam=0).refit().bse
    fit = grpgmc.fit(formula, given, lam=0)
    used = given.dropna().family
    text = births.family.map("family {}".format)
    for groups in births.family, text, given.family.to_numpy(), list(used), used:
        assert_allclose(fit.refit(cov_type="cluster", cov_kwds={"groups": groups}).bse, expected)
    for groups, message in [(births.family[9:], "index"), (np.arange(100), "100")]:
        with pytest.raises(ValueError, match=message):
            fit.refit(cov_type="cluster", cov_kwds={"groups": groups})


def test_clusters_in_two_ways(births):
    ways = births[["family", "age"]]
    refit = grpgmc.fit("bwt ~ lwt", births[::-1], lam=0).refit(
        cov_type="cluster", cov_kwds={"groups": ways}
    )
    expected = smf.ols("bwt ~ lwt", births).fit(
        cov_type="cluster", cov_kwds={"groups": ways.values}
    )
    pd.testing.assert_series_equal(refit.bse, expected.bse)


class Visits(Poisson):
    name = "visits"


class OnlyALoss(Poisson):
    name = "only a loss"
    refit = Family.refit


class AnotherLoss(Poisson):
    name = "another loss"
    _loss = Gamma._loss


def test_a_subclass_inherits_its_refit_and_a_new_loss_gets_a_generic_one(births):
    formula = "lwt ~ age + smoke"
    expected = smf.poisson(formula, births).fit(disp=0)
    inherited = grpgmc.fit(formula, births, family=Visits(), lam=0).refit(scale=1.0)
    generic = grpgmc.fit(formula, births, family=OnlyALoss(), lam=0).refit()
    for refit in inherited, generic:
        assert_allclose([refit.params, refit.bse], [expected.params, expected.bse], rtol=1e-6)
        assert refit.llf == pytest.approx(expected.llf)
    with pytest.raises(ValueError, match="loss of family 'another loss'"):
        grpgmc.fit("I(ftv^3 + 1) ~ age + smoke", births, family=AnotherLoss(), lam=0).refit()
