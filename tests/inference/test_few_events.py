"""Few events, and infinite coefficients."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import grpgmc
from grpgmc.inference import study


def few(seed=0, n=60):
    """Nine events or so, none of them among the rows with ``rare``."""
    rng = np.random.default_rng(seed)
    d = pd.DataFrame({"a": rng.normal(size=n), "b": rng.normal(size=n), "rare": np.arange(n) < 8})
    d["y"] = (d.a + rng.logistic(size=n) > 1.7) & ~d.rare
    d["k"] = np.where(d.y, 2, rng.integers(0, 2, n))
    return d.assign(time=rng.exponential(np.exp(-d.a))).astype({"rare": float, "y": float})


def binary(d, coef):
    """Return the log likelihood and the information, by their definitions."""
    X = np.c_[d[["a", "b", "rare"]], np.ones(len(d))]
    chance = special.expit(X @ coef)
    return stats.bernoulli.logpmf(d.y, chance).sum(), (X.T * chance * (1 - chance)) @ X


def survival(d, coef):
    model = sm.PHReg(d.time, d[["a", "b", "rare"]], d.y)
    return model.loglike(coef), -model.hessian(coef)


def classes(d, coef):
    model = sm.MNLogit(d.k.to_numpy(), np.c_[d[["a", "b", "rare"]], np.ones(len(d))])
    return model.loglike(coef), -model.hessian(coef)


def firth(model, d, size, fixed):
    """Maximise the penalised likelihood by a general optimiser, with some coefficients fixed."""
    free = np.setdiff1d(range(size), list(fixed))

    def misfit(values):
        coef = np.zeros(size)
        coef[free] = values
        coef[list(fixed)] = list(fixed.values())
        likelihood, information = model(d, coef)
        return -2 * likelihood - np.linalg.slogdet(information)[1]

    return optimize.minimize(misfit, np.zeros(len(free)), method="SLSQP", tol=1e-12)


@pytest.mark.parametrize(
    ("response", "family", "model", "size"),
    [("y", "binomial", binary, 4), ("Surv(time, y)", "cox", survival, 3)],
)
def test_firths_estimates_tests_and_profile_intervals(response, family, model, size):
    d = few()
    fit = grpgmc.fit(f"{response} ~ a + b + rare", d, family=family, lam=1e-3)
    tests = fit.test()
    table = fit.conf_int()
    best = firth(model, d, size, {})
    factor = (1 - 3 / 60) ** -1.5 if family == "cox" else 1
    assert "Firth" in tests.attrs["method"] and "Profile" in table.attrs["method"]
    assert_allclose(table.estimate, best.x[:3], atol=1e-4)
    assert_allclose(table.p, tests.p, rtol=1e-6)
    for j, name in [(0, "a"), (2, "rare")]:
        at = [0.0, table.lower[name], table.upper[name]]
        chi2 = [firth(model, d, size, {j: value}).fun - best.fun for value in at]
        assert chi2[0] == pytest.approx(factor * tests.statistic[name], abs=1e-5)
        assert_allclose(chi2[1:], factor * stats.chi2.isf(0.05, 1), atol=1e-3)


def test_firths_test_for_classes():
    d = few()
    tests = grpgmc.fit("k ~ a + b + rare", d, family="multinomial", lam=0.01).test()
    chi2 = firth(classes, d, 8, {2: 0.0, 6: 0.0}).fun - firth(classes, d, 8, {}).fun
    assert tests.statistic["rare"] == pytest.approx(chi2, abs=1e-5) and tests.df["rare"] == 2


def test_firths_odds_ratio_adds_a_half_to_each_cell():
    d = pd.DataFrame({"x": [0, 1], "ill": [6, 0], "well": [14, 11]})
    rows = pd.DataFrame({"x": np.repeat([0, 0, 1], [6, 14, 11]), "y": np.arange(31) < 6})
    for formula, data in [("y ~ x", rows), ("cbind(ill, well) ~ x", d)]:
        table = grpgmc.fit(formula, data, family="binomial", lam=0.01, folds=2).conf_int()
        assert table.ratio["x"] == pytest.approx((0.5 / 11.5) / (6.5 / 14.5), rel=1e-4)


@pytest.mark.parametrize("option", [{"weights": "w"}, {"row_groups": "family"}, {"lam": 0}])
def test_where_firths_likelihood_is_not_used(option, births):
    formula = "low ~ age + lwt + race + smoke + ht + ui"
    plain = grpgmc.fit(formula, births, family="binomial", lam=0.01).test()
    other = grpgmc.fit(formula, births, family="binomial", **{"lam": 0.01} | option).test()
    assert "Firth" in plain.attrs["method"] and "Firth" not in other.attrs["method"]
    assert other.p.notna().all()


@pytest.mark.parametrize(
    ("case", "response", "family"),
    [("binary", "low", "binomial"), ("cox", "Surv(bwt, low)", "cox")],
)
def test_an_infinite_coefficient_spoils_only_its_own_row(case, response, family, births, from_r):
    table = grpgmc.fit(
        f"{response} ~ age + build + smoke", births, family=family, lam=1e-3
    ).conf_int()
    assert list(table.attrs["reasons"]) == ["build[T.c]"] and table.loc["build[T.c]"].isna().all()
    assert_allclose(
        table.se[["age", "build[T.b]", "smoke"]], from_r[f"rare {case} se"][[0, 1, 3]], 1e-6
    )


@pytest.mark.parametrize("option", [{}, {"weights": "w"}, {"row_groups": "family"}])
def test_nor_does_it_spoil_a_sandwich(option, births):
    """Rows that an infinite coefficient fits exactly say nothing of the other coefficients."""
    births["y"] = births.ftv**2 * (births.build != "c")
    whole, rest = (
        grpgmc.fit("y ~ age + build + smoke", d, family="poisson", lam=1e-3, **option)
        for d in (births, births[births.build != "c"].astype({"build": str}))
    )
    assert whole.test().p.notna().all() and whole.conf_int().se.isna().sum() == 1
    others = ["age", "smoke"]
    # They do add to the residual degrees of freedom, as in R, which the jackknife does not use.
    more = 1 if "row_groups" in option else (189 - 5) / (rest.nobs - 4)
    assert_allclose(whole.test().statistic[others], more * rest.test().statistic[others], 1e-5)
    shrinkage = (whole.conf_int().se / rest.conf_int().se)[others] ** 2
    assert np.all(np.isclose(shrinkage, 1) | np.isclose(shrinkage, 1 / more))


def test_a_reference_level_without_events_spoils_its_own_factor(births):
    births["build"] = births.build.cat.reorder_categories(list("cab"))
    fit = grpgmc.fit("low ~ age + build + smoke", births, family="binomial", lam=1e-3)
    assert list(fit.conf_int().attrs["reasons"]) == ["build[T.a]", "build[T.b]"]


def test_complete_separation_still_has_tests():
    d = few(n=200).assign(y=lambda d: (d.a > 0) * 1.0)
    fit = grpgmc.fit("y ~ a + b", d, family="binomial", lam=0.1)
    without = smf.logit("y ~ b", d).fit(disp=0)
    assert_allclose(fit.test().statistic, [-2 * without.llf, 0], atol=1e-5)
    assert fit.conf_int().lower.isna().all() and "infinite" in repr(fit.conf_int())


def test_all_terms_are_controls_while_the_events_reach_the_rank():
    X = np.random.default_rng(0).normal(size=(100, 10))
    for counts, is_all in [([1] * 10, True), ([1] * 9, False), ([5, 5], True)]:
        y = np.pad(counts, (0, 100 - len(counts)))
        fit = grpgmc.GroupLasso(y, X, family="poisson", unpenalized="x0").fit(lam=0.1)
        assert ("all other terms" in fit.test().attrs["method"]) == is_all


def test_without_a_penalty_all_terms_are_always_controls():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20, 15))
    y = rng.normal(size=20)
    expected = sm.OLS(y, sm.add_constant(X)).fit().pvalues[1:]
    assert_allclose(grpgmc.GroupLasso(y, X).fit(lam=0).test().p, expected)


@pytest.mark.parametrize(("family", "rows", "columns"), [("binomial", 120, 30), ("cox", 40, 20)])
def test_a_confounded_treatment_is_seldom_significant(family, rows, columns):
    """The plain likelihood ratio rejects several times too often in both."""
    rng = np.random.default_rng(0)
    p = []
    for _ in range(100):
        X = rng.normal(size=(rows, columns))
        risk = X[:, 1:5].sum(axis=1) / 2
        X[:, 0] = risk + rng.logistic(size=rows) > 0
        y = stats.rankdata(-risk - rng.logistic(size=rows)) <= columns
        if family == "cox":
            y = np.c_[rng.exponential(np.exp(-risk)), np.ones(rows)]
        groups = np.minimum(np.arange(columns), 1)
        p.append(grpgmc.GroupLasso(y, X, groups, family=family).fit(lam=10).test().p[0])
    assert np.isfinite(p).all() and np.mean(np.less(p, 0.05)) <= 0.075


def test_a_planned_group_finds_weak_confounders_in_wide_data():
    """With the search that a selected group gets, about half of these runs reject."""
    rng = np.random.default_rng(0)
    rejected = []
    for _ in range(40):
        X = rng.normal(size=(150, 300))
        risk = X[:, 1:9].sum(axis=1) / np.sqrt(8)
        X[:, 0] = 1.8 * risk + rng.logistic(size=150) > 0
        fit = grpgmc.GroupLasso(0.6 * risk + rng.normal(size=150), X, unpenalized="x0").fit(lam=1)
        rejected.append(fit.test().p["x0"] < 0.05)
    assert np.mean(rejected) <= 0.15


def test_a_large_fit_gets_walds_test_of_firths_estimates(monkeypatch):
    monkeypatch.setattr(study, "_MOST_TO_PROFILE", 0)
    d = few()
    fit = grpgmc.fit("y ~ a + b + rare", d, family="binomial", lam=1e-3)
    coef = firth(binary, d, 4, {}).x
    variances = np.diagonal(np.linalg.inv(binary(d, coef)[1]))
    assert_allclose(fit.test().statistic, (coef**2 / variances)[:3], rtol=1e-3)
    assert_allclose(fit.conf_int().p, fit.test().p)
    assert "Wald tests of Firth's" in fit.test().attrs["method"]
