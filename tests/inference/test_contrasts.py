import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import grpgmc


def test_the_effect_in_each_subgroup(births):
    formula = "low ~ smoke * race + age"
    fit = grpgmc.fit(formula, births, family="binomial", lam=0)
    smokers = pd.DataFrame({"smoke": 1, "race": [1, 2, 3], "age": 30}, index=list("xyz"))
    table = fit.contrast(smokers, smokers.assign(smoke=0), level=0.9)
    wanted = "smoke, smoke + smoke:race[T.2], smoke + smoke:race[T.3]"
    expected = smf.logit(formula, births).fit(disp=0).t_test(wanted)
    assert list(table.index) == list("xyz")
    assert_allclose(
        table[["estimate", "se", "p"]].T, [expected.effect, expected.sd, expected.pvalue], 1e-6
    )
    assert_allclose(table[["ratio_lower", "ratio_upper"]], np.exp(expected.conf_int(0.1)), 1e-6)


def test_one_reference_serves_a_curve_and_the_level_is_not_raised(births):
    fit = grpgmc.fit("bwt ~ poly(age, 2) + ui + lwt", births, lam=150)
    assert fit.selected == ["ui"]
    new = pd.DataFrame({"age": [20, 30, 40, np.nan], "ui": 0, "lwt": 120})
    table = fit.contrast(new, new[:1])
    full = smf.ols("bwt ~ age + I(age**2) + ui + lwt", births).fit()
    expected = full.t_test([[0, 10, 500, 0, 0], [0, 20, 1200, 0, 0]])
    assert_allclose(table[["lower", "upper"]][1:3], expected.conf_int())
    assert table.iloc[0].tolist() == [0, 0, 0, 0, 1]
    assert table.iloc[3].isna().all() and table.attrs["reasons"] == {3: "a value is missing"}
    with pytest.raises(ValueError, match="reference has 2 rows and new has 4"):
        fit.contrast(new, new[:2])


@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("low", {"family": "binomial"}),  # Firth's.
        ("ftv", {"family": "poisson", "offset": np.linspace(0, 1, 189)}),
        ("Surv(lwt, normal)", {"row_groups": "family"}),
        ("build", {"family": "multinomial", "weights": "w"}),
        ("cbind(bwt, lwt)", {}),
    ],
)
def test_one_unit_of_a_column_is_its_row_of_conf_int(response, options, births):
    formula = f"{response} ~ age + poly(w, 3) + ptl + smoke"
    fit = grpgmc.fit(formula, births, unpenalized="age", lam=0.05, **options)
    table = fit.contrast(births[:1].assign(age=31), births[:1].assign(age=30))
    assert table.notna().all(axis=None)
    assert_allclose(table, fit.conf_int().loc[["age"]], rtol=1e-4)


def test_under_double_selection_the_controls_are_for_the_terms_that_differ():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 300))
    X[:, 1] = X[:, 0] + 0.5 * X[:, 1]
    y = X[:, 1] + X[:, 2] + rng.normal(size=100)
    fit = grpgmc.GroupLasso(y, X, group_weights={"x0": 50, "x1": 50}).fit(lam=0.5)
    table = fit.contrast(2 * np.eye(300)[:1], np.zeros((1, 300)))
    controls = [int(name[1:]) for name in table.attrs["controls"]["x0"]]
    assert fit.selected == ["x2"] and {1, 2} <= set(controls)
    expected = sm.OLS(y, sm.add_constant(X[:, [0, *controls]])).fit()
    assert_allclose(table[["lower", "upper"]], 2 * expected.conf_int()[1:2])
    assert fit.contrast(X[:1], X[:1]).estimate.tolist() == [0]


def test_what_the_data_cannot_tell_is_nan(births):
    fit = grpgmc.fit("Surv(bwt, low) ~ age + build + strata(smoke)", births, lam=0.01)
    new = pd.DataFrame({"age": 30, "build": list("bcb"), "smoke": [0, 0, 1]})
    table = fit.contrast(new, {"age": [30], "build": ["a"], "smoke": [0]})
    assert table.estimate.isna().tolist() == [False, True, True]
    assert "infinite" in table.attrs["reasons"][1] and "stratum" in table.attrs["reasons"][2]
    fit = grpgmc.fit("bwt ~ lwt + kg", births.assign(kg=births.lwt / 2), lam=1)
    table = fit.contrast({"lwt": [2, 2], "kg": [1, 0]}, {"lwt": [0], "kg": [0]})
    slope = smf.ols("bwt ~ lwt", births).fit().params["lwt"]
    assert_allclose(table.estimate, [2 * slope, np.nan])
