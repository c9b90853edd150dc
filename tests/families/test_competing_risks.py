"""Competing risks, against R's coxph and survfit and against a Cox model for each cause."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from family_cases import from_r
from numpy.testing import assert_allclose

import grpgmc
from grpgmc.families import CompetingRisks, Cox
from grpgmc.scoring.censoring import aalen_johansen

DATA, R = from_r()
DATA["code"] = DATA.event * (1 + DATA.binary)
DATA["cause"] = np.array(["none", "death", "relapse"])[DATA.code]
FORMULA = "Surv(stop, cause, censored='none') ~ a + b"
NEW = pd.DataFrame({"a": [0, 1], "b": [0.5, -1]})


def test_the_unpenalised_fit_is_rs():
    fit = grpgmc.fit(FORMULA, DATA, lam=0)
    assert fit.params.columns.tolist() == ["death", "relapse"]
    assert_allclose(fit.params.T.to_numpy().ravel(), R["causes"], atol=1e-7)
    assert_allclose([fit.refit()[cause].params for cause in fit.params], fit.params.T, atol=1e-7)
    found = fit.incidence(NEW, [3, 12]).to_numpy().reshape(2, 2, 2)
    assert_allclose(found.transpose(1, 0, 2).ravel(), R["causes incidence"], atol=1e-7)
    assert_allclose(fit.test_hazards()["statistic"], R["zph cause 1"] + R["zph cause 2"])
    scores = fit.score(DATA)[["concordance[death]", "concordance[relapse]"]]
    assert_allclose(scores, np.r_[R["concordance cause 1"], R["concordance cause 2"]])


def test_late_entry_strata_weights_and_an_offset():
    formula = "Surv(start, stop, code, censored=0) ~ a + b + strata(site) + offset(o)"
    fit = grpgmc.fit(formula, DATA, family=Cox("efron"), weights="w", lam=0)
    assert_allclose(fit.params.T, [R["late cause 1"], R["late cause 2"]], atol=1e-7)
    survival = np.ones((len(DATA), 3))
    for k in 1, 2:
        own = formula.replace("code, censored=0", f"code == {k}")
        alone = grpgmc.fit(own, DATA, weights="w", lam=0)
        survival *= alone.survival(DATA, [0, 4, 20]).to_numpy()
        assert_allclose(fit.resid[k], alone.resid, atol=1e-6)
    assert_allclose(fit.survival(DATA, [0, 4, 20]), survival, atol=1e-6)


def test_incidences_rise_and_add_up_with_survival():
    fit = grpgmc.fit(f"{FORMULA} + strata(site)", DATA.assign(a=DATA.a + 5000), lam=0.01)
    new = pd.DataFrame({"a": [5000, 5009, 4900, 7000, np.nan], "b": 0, "site": [0, 1, 2, 0, 0]})
    times = [0, 1, 5, 20, 1e4]
    table = fit.incidence(new, times)
    total = table["death"] + table["relapse"] + fit.survival(new, times)
    assert_allclose(total.iloc[:4, :4], 1)
    assert table.iloc[4].isna().all() and table["death"][1e4].isna().all()
    assert (np.diff(table["relapse"].iloc[:4, :4], prepend=0) >= 0).all()
    for rows in new[:1], new, DATA:
        assert len(fit.plot_incidence(rows).lines) >= 2
    plt.close("all")


def test_one_cause_is_a_cox_model():
    options = {"data": DATA, "family": Cox(), "folds": 3, "n_lambdas": 10}
    one = grpgmc.fit("Surv(stop, event, censored=0) ~ a + b + c", **options)
    cox = grpgmc.fit("Surv(stop, event) ~ a + b + c", **options)
    assert_allclose(one.cv["error"], cox.cv["error"])
    assert_allclose(one.incidence(DATA, [5]), 1 - cox.survival(DATA, [5]), atol=1e-7)


def test_aalen_and_johansens_estimate_is_rs():
    y = DATA[["stop", "code"]].to_numpy(float)
    risks, variances = np.transpose([aalen_johansen(y, np.ones(120), 12, k) for k in (1, 2)])
    assert_allclose([*risks, *np.sqrt(variances)], R["aalen johansen"])


def test_a_competing_event_is_not_censoring_in_a_score():
    fit = grpgmc.fit(FORMULA, DATA, lam=0)
    complete = DATA[DATA.code > 0]
    scores = fit.score(complete, times=6)
    for cause in fit.params:
        risks = fit.incidence(complete, 6)[cause, 6].to_numpy()
        is_case = ((complete.cause == cause) & (complete.stop <= 6)).to_numpy()
        assert scores[f"brier(6)[{cause}]"] == pytest.approx(np.mean((is_case - risks) ** 2))
        pairs = np.sign(risks[is_case, None] - risks[~is_case])
        assert scores[f"auc(6)[{cause}]"] == pytest.approx((1 + pairs.mean()) / 2)
    lacking = fit.score(DATA[DATA.cause != "death"], times=6)
    assert np.isnan(lacking["concordance[death]"]) and lacking["concordance[relapse]"] > 0.6


def test_labels_as_people_save_them():
    expected = grpgmc.fit(FORMULA, DATA, lam=0.01).params
    for cause in DATA.cause + " ", pd.Categorical(DATA.cause, ["none", "death", "x", "relapse"]):
        assert_allclose(grpgmc.fit(FORMULA, DATA.assign(cause=cause), lam=0.01).params, expected)
    for code in DATA.code.astype(float), DATA.code.astype(str), DATA.code.astype("Int64"):
        fit = grpgmc.fit("Surv(stop, code, censored=0) ~ a + b", DATA.assign(code=code), lam=0.01)
        assert_allclose(fit.params, expected)


@pytest.mark.parametrize(
    ("left", "options", "message"),
    [
        ("Surv(stop, cause, censored='alive')", {}, "'alive' does not occur.*'none'"),
        ("Surv(stop, code)", {}, r"competing risks.*censored=0"),
        ("Surv(stop, cause)", {}, r"competing risks.*censored="),
        ("Surv(stop, cause)", {"family": "competing_risks"}, "which value of 'cause'"),
        ("Surv(stop, cause, censored=none)", {}, "Write out the one label"),
        ("Surv(stop, code, censored=0)", {"family": CompetingRisks(1)}, "the family has 1"),
        ("Surv(code, amount, censored=0)", {}, r"The order is Surv\(time, cause\)"),
        ("Surv(stop, rare, censored=0)", {}, "fewer than two events of 7"),
    ],
)
def test_bad_input(left, options, message):
    with pytest.raises(ValueError, match=message):
        grpgmc.fit(f"{left} ~ a", DATA.assign(rare=np.r_[7, DATA.code[1:]]), **options)


def test_a_new_cause_cannot_be_scored():
    with pytest.raises(ValueError, match="includes 'moved'"):
        grpgmc.fit(FORMULA, DATA, lam=0.01).score(DATA.assign(cause="moved"))
