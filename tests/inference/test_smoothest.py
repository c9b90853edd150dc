"""Curves and surfaces are tested by their smoothest columns, and are whole as controls."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import grpgmc
from grpgmc.matrix.products import ProductMatrix


def table(n, p, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.uniform(-2, 2, (n, p))).add_prefix("x")
    return data.assign(y=np.tanh(2 * data.x0) + data.x1 * data.x2 / 2 + rng.normal(size=n) / 2)


def test_a_curve_has_the_f_test_of_its_six_smoothest_columns():
    data = table(400, 3)
    fit = grpgmc.fit("y ~ s(x0) + x1", data, lam=0.01)
    whole = grpgmc.fit("y ~ s(x0) + x1", data, lam=0).refit()
    assert len(whole.params) > 25
    names = [f"s(x0)[{k}]" for k in range(6)]
    X = pd.DataFrame(whole.model.exog, columns=whole.params.index)
    f, p, df = sm.OLS(data.y, X).fit().compare_f_test(sm.OLS(data.y, X.drop(columns=names)).fit())
    assert_allclose(fit.test().loc["s(x0)", ["df", "statistic", "p"]].astype(float), [df, f, p])
    assert_allclose(fit.conf_int().loc[names, "estimate"], whole.params[names])


@pytest.mark.parametrize("formula", ["y ~ s(.)", "y ~ s(.) + s(x1):s(x2)"])
def test_a_sign_changes_no_test_and_no_contrast(formula):
    data = table(400, 3)
    free, signed = (grpgmc.fit(formula, data, lam=0.03, signs=it) for it in (None, {"x0": 1}))
    assert_allclose(signed.test()["statistic"], free.test()["statistic"], rtol=1e-6)
    rows = data[:2].assign(x0=1.0), data[:2].assign(x0=-1.0)
    assert_allclose(signed.contrast(*rows), free.contrast(*rows), rtol=1e-6, atol=1e-12)
    assert {"x0", "s(x0)[0] unsigned"} <= {*signed.conf_int().index} & {
        *signed.refit().params.index
    }


def test_a_step_in_a_control_does_not_make_a_treatment_significant():
    p = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        age = rng.uniform(30, 90, 500)
        treated = rng.random(500) < np.where(age > 65, 0.8, 0.2)
        data = pd.DataFrame(
            {"age": age, "t": 1.0 * treated, "y": 4 * (age > 65) + rng.normal(size=500)}
        )
        p.append(grpgmc.fit("y ~ t + s(age)", data, lam=0.05).test().loc["t", "p"])
    assert np.mean(np.array(p) < 0.05) <= 0.15


def test_pairs_that_stay_out_are_not_built(monkeypatch):
    data = table(300, 12)
    fit = grpgmc.fit("y ~ s(.)^2", data, folds=3)
    widths = []
    toarray = ProductMatrix.toarray
    monkeypatch.setattr(
        ProductMatrix,
        "toarray",
        lambda X: widths.append(X.shape[1] * (X.shape[0] > 1)) or toarray(X),
    )
    tests = fit.test()
    assert tests.loc["s(x1):s(x2)", "df"] == 9 and tests.loc["s(x1):s(x2)", "q"] < 1e-6
    assert {"x1", "x2"} <= {*tests.attrs["controls"]["s(x1):s(x2)"]}
    assert fit.conf_int().index.str.startswith("s(x1):s(x2)").sum() == 9
    row = data[:1].assign(x2=1.5)
    contrast = fit.contrast(row.assign(x1=1.0), row.assign(x1=-1.0)).iloc[0]
    assert 0 < contrast["lower"] < 1.5 < contrast["upper"]
    assert fit.refit().rsquared > 0.75 and fit.score(data)["explained"] > 0.75
    assert 0 < max(widths) < 150  # The 66 pairs have thousands of columns.


def test_a_cox_model_with_surfaces_and_strata():
    data = table(250, 8).assign(event=1, site=np.arange(250) % 2)
    data["y"] = np.random.default_rng(1).exponential(np.exp(-2 * data.y))
    fit = grpgmc.fit("Surv(y, event) ~ s(.)^2 + strata(site)", data, folds=3)
    assert fit.test().loc["s(x1):s(x2)", "p"] < 1e-4
    assert fit.test_hazards().loc["s(x1):s(x2)", "df"] == 9
    assert grpgmc.validate(fit, 2).scores.loc["concordance", "estimate"] > 0.7
