import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, stats
from statsmodels.stats.multitest import multipletests

import grpgmc
from grpgmc.families import Cox, Gaussian
from grpgmc.inference import submodel
from grpgmc.matrix.dense import DenseColumns

SURVIVAL = "Surv(lwt, normal) ~ age + race + smoke + ht + ui"
MODELS = {
    "gaussian": ("bwt ~ poly(age, 3) + lwt + race + smoke + ht + ui", "gaussian"),
    "binary": ("low ~ lwt + race + smoke + ht", "binomial"),
    "cox": (SURVIVAL, "cox"),
    "breslow": (SURVIVAL, Cox(ties="breslow")),
    "late entry": ("Surv(entry, lwt, normal) ~ age + race + ht + strata(smoke)", "cox"),
    "responses": ("cbind(bwt, lwt, age) ~ race + smoke + ht", "gaussian"),
    "classes": ("race ~ smoke + ui", "multinomial"),
    "even counts": ("trials ~ age + race + smoke", "poisson"),
    "rare binary": ("low ~ age + build + smoke", "binomial"),
    "rare cox": ("Surv(bwt, low) ~ age + build + smoke", "cox"),
}


def normal(n, names, seed=0):
    values = np.random.default_rng(seed).normal(size=(n, len(names)))
    return pd.DataFrame(values, columns=list(names))


def f_test(y, X, dropped):
    """Return the p-value and df by two fits of least norm, which allow for aliases."""
    full, reduced = (np.c_[np.ones(len(y)), part] for part in (X, np.delete(X, dropped, axis=1)))
    ranks = [np.linalg.matrix_rank(part, 1e-8) for part in (full, reduced)]
    sums = [np.sum((y - A @ np.linalg.lstsq(A, y, 1e-10)[0]) ** 2) for A in (full, reduced)]
    df, rest = ranks[0] - ranks[1], len(y) - ranks[0]
    return (stats.f.sf((sums[1] / sums[0] - 1) * rest / df, df, rest), df) if df else (np.nan,) * 2


@pytest.mark.parametrize("case", MODELS)
def test_the_p_values_are_those_of_drop1(case, births, from_r):
    formula, family = MODELS[case]
    # At λ = 0 separated data have no fit, and a small λ has the same tests if the events suffice.
    table = grpgmc.fit(formula, births, family=family, lam=0.01 * ("rare" in case)).test()
    assert_allclose(table.p, from_r[case], rtol=1e-5)
    assert_allclose(table.q, multipletests(table.p, method="fdr_bh")[1])
    assert "all other terms" in table.attrs["method"]


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 10_000))
def test_aliases_and_overlaps_agree_with_least_squares(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(40, 7))
    for j in rng.choice(7, 2):
        X[:, j] = np.delete(X, j, axis=1)[:, rng.choice(6, 2, replace=False)] @ [1, -2] + 3
    X = pd.DataFrame(X, columns=list("abcdefg"))
    y = X.a + rng.normal(size=40)
    groups = {"one": ["a", "b", "c"], "two": ["c", "d"], "three": ["e", "f", "g"]}
    table = grpgmc.GroupLasso(y, X, groups).fit(lam=0.1).test()
    expected = [f_test(y, X.to_numpy(), X.columns.get_indexer(it)) for it in groups.values()]
    assert_allclose(table.loc[list(groups), ["p", "df"]], expected, rtol=1e-6)
    assert set(table.attrs["reasons"]) == set(table.index[table.p.isna()])


def test_columns_far_from_zero_keep_their_digits():
    d = normal(210, "ez").assign(year=np.tile(np.arange(2000, 2021), 10))
    d["y"] = ((d.year - 2010) / 15) ** 3 + d.e
    table = grpgmc.fit("y ~ poly(year, 3, raw=TRUE) + z", d, lam=0.1).test()
    X = np.c_[np.vander((d.year - 2010) / 10, 4)[:, :3], d.z]
    assert_allclose(table.p, [f_test(d.y, X, [0, 1, 2])[0], f_test(d.y, X, [3])[0]], rtol=1e-5)


def test_a_term_is_tested_without_its_interactions(births):
    table = grpgmc.fit("bwt ~ race * smoke + age * ui", births, lam=0.05).test()
    expected = sm.stats.anova_lm(smf.ols("bwt ~ race * smoke + age * ui", births).fit(), typ=2)
    full = smf.ols("bwt ~ race + smoke + age * ui", births).fit()
    assert table.p["smoke"] == pytest.approx(full.pvalues["smoke"])
    assert table.p["race:smoke"] == pytest.approx(expected.loc["race:smoke", "PR(>F)"])


@pytest.mark.parametrize("effect", [0.2, 2.0])
def test_counts_take_the_larger_of_f_and_the_sandwich_score_test(effect):
    rng, d = np.random.default_rng(0), normal(3000, "xz", 1)
    d["y"] = rng.negative_binomial(2, 2 / (2 + np.exp(effect * d.x)))
    table = grpgmc.fit("y ~ x + z", d, family="poisson", lam=0.01).test()
    full = smf.glm("y ~ x + z", d, family=sm.families.Poisson()).fit(scale="X2")
    for term, other in "xz", "zx":
        reduced = smf.glm(f"y ~ {other}", d, family=sm.families.Poisson()).fit()
        f = (reduced.deviance - full.deviance) / full.scale
        parts = smf.wls(f"{term} ~ {other}", d, weights=full.mu).fit().resid * (d.y - reduced.mu)
        controls = np.linalg.qr(reduced.model.exog * np.sqrt(np.asarray(full.mu))[:, None])[0]
        score = parts.sum() ** 2 / (parts**2 / (1 - np.sum(controls**2, axis=1))).sum()
        assert table.statistic[term] == pytest.approx(f, rel=1e-6)
        larger = max(stats.f.sf(f, 1, 2997), stats.chi2.sf(score, 1))
        assert table.p[term] == pytest.approx(larger, rel=1e-3)


def test_row_groups_give_the_jackknife(births):
    formula = "bwt ~ race + smoke + lwt"
    fit = grpgmc.fit(formula, births, row_groups="family", weights="w", lam=0.01)
    parts = [births[births.family != g] for g in range(-1, 40)]
    whole, *rest = (smf.wls(formula, part, weights=part.w).fit().params for part in parts)
    changes = (pd.DataFrame(rest) - whole).to_numpy()
    covariance, race = changes.T @ changes * 39 / 40, whole.to_numpy()[1:3]
    wald = race @ np.linalg.solve(covariance[1:3, 1:3], race)
    assert fit.test().p["race"] == pytest.approx(stats.f.sf(wald * 38 / (2 * 39), 2, 38))
    assert_allclose(fit.conf_int().se, np.sqrt(np.diag(covariance))[1:])


@pytest.mark.parametrize(
    ("response", "family"), [("y", "binomial"), ("Surv(t, y)", "cox"), ("k", "multinomial")]
)
def test_one_step_is_close_to_leaving_each_row_group_out(response, family):
    """One step needs no row to dominate the fit, so these columns have no rare values."""
    d = normal(200, "abuv") + normal(20, "abuv", 1).iloc[np.arange(200) // 10].to_numpy()
    d = d.assign(y=d.u + d.a / 3 > 0, t=np.exp(d.v), k=pd.qcut(d.v, 3, False), g=d.index // 10)
    formula = f"{response} ~ a + b"
    whole, *rest = (
        grpgmc.fit(formula, d[d.g != g], family=family, lam=0).params for g in range(-1, 20)
    )
    exact = np.sqrt(sum((part - whole) ** 2 for part in rest) * 19 / 20)
    found = grpgmc.fit(formula, d, family=family, row_groups="g", lam=0).conf_int()
    assert_allclose(found.se, exact.drop("Intercept", errors="ignore").values.ravel(), rtol=0.15)


def test_sampling_weights_do_not_make_noise_significant():
    rng, rejected = np.random.default_rng(0), []
    for _ in range(40):
        X, weights = rng.normal(size=(400, 20)), rng.lognormal(size=400)
        fit = grpgmc.GroupLasso(rng.normal(size=400), X, weights=weights).fit(lam=0.1)
        rejected += list(fit.test().p < 0.05)
    assert np.mean(rejected) < 0.07  # The weighted F test alone rejects about 0.18.


def test_the_weights_scale_does_not_matter(births):
    a, b = (
        grpgmc.fit(MODELS["binary"][0], births, family="binomial", weights=births.w * k, lam=0.01)
        for k in (1, 1000)
    )
    assert_allclose(a.test().p, b.test().p, rtol=1e-6)


def test_double_selection_controls_for_a_confounder_that_was_not_selected():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 300))
    X[:, 1] = X[:, 0] + 0.5 * X[:, 1]
    y = X[:, 1] + X[:, 2] + rng.normal(size=100)
    fit = grpgmc.GroupLasso(y, X, range(300), group_weights={1: 50}).fit(lam=0.5)
    table = fit.test()
    assert fit.selected == [0, 2] and fit.refit().pvalues.iloc[1] < 1e-6
    assert table.p[0] > 0.1 and table.p[2] < 1e-6
    assert {1, 2} <= set(table.attrs["controls"][0])
    assert table.q[2] == pytest.approx(300 * table.p[2])
    assert table.p.count() == 2 and (table.q[~table.selected] == 1).all()
    assert "double selection" in repr(table) and "Not shown: 298 groups" in repr(table)


def test_selected_noise_is_no_control():
    rng, rejected = np.random.default_rng(0), []
    for _ in range(20):
        fit = grpgmc.GroupLasso(rng.normal(size=100), rng.normal(size=(100, 200))).fit(lam=0.06)
        assert len(fit.selected) > 40
        rejected.append((fit.test().q <= 0.1).any())
    assert np.mean(rejected) <= 0.25  # It should be 0.1, give or take 0.07.


@pytest.mark.parametrize("p", [12, 150])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_sparse_matrix_gives_what_a_dense_one_does(family, p, monkeypatch):
    monkeypatch.setattr(submodel, "_MOST_DENSE", 0)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, p)) * (rng.random((200, p)) < 0.3)
    X[:, 4], X[:, 3] = X[:, 0] + X[:, 4] / 2, X[:, 2]
    y = rng.poisson(np.exp(X[:, 0] + X[:, 2] / 2))
    a, b = (
        grpgmc.GroupLasso(y, it, np.arange(p) // 2, family=family).fit(lam=0.2)
        for it in (X, sparse.csr_array(X))
    )
    assert a.test().p.count() >= 2
    pd.testing.assert_frame_equal(a.test(), b.test(), rtol=1e-5)
    pd.testing.assert_frame_equal(a.conf_int(), b.conf_int(), rtol=1e-5)


def test_dropping_a_group_forms_no_hessian_and_few_gradients(monkeypatch):
    rng, calls = np.random.default_rng(0), []
    X = rng.normal(size=(5000, 50))
    fit = grpgmc.GroupLasso(rng.logistic(size=5000) < X[:, :3].sum(1), X, family="binomial").fit(
        0.1
    )
    for name in "gram", "transposed_times":
        method = getattr(DenseColumns, name)
        monkeypatch.setattr(DenseColumns, name, lambda *a, m=method: calls.append(m) or m(*a))
    assert fit.test().p.count() == 50
    assert sum(call.__name__ == "gram" for call in calls) < 15 and len(calls) < 4 * 50


def test_no_number_where_none_is_valid(births):
    d = normal(200, "ab")
    cases = {
        "exactly": grpgmc.fit("c ~ a + b", d.assign(c=2 * d.a), lam=0.1),
        "10 row groups": grpgmc.fit("bwt ~ ui", births, row_groups=births.family % 10, lam=0.01),
        "single row group": grpgmc.fit("bwt ~ I(family == 3)", births, row_groups="family", lam=0),
        "too few": grpgmc.GroupLasso(d.a[:10], normal(10, range(15), 1), [0] * 15).fit(lam=0.01),
    }
    for reason, fit in cases.items():
        tests, intervals = fit.test(), fit.conf_int()
        assert tests[["statistic", "p", "q"]][tests.selected].isna().all(axis=None)
        assert len(intervals) and intervals.isna().all(axis=None)
        assert reason in repr(tests) and reason in repr(intervals)


def test_unpenalised_and_excluded_groups_stand_apart(births):
    options = {"unpenalized": "age", "group_weights": {"ui": np.inf}, "lam": 0.1}
    table = grpgmc.fit("bwt ~ age + smoke + ht + ui", births, **options).test()
    expected = smf.ols("bwt ~ age + smoke + ht", births).fit().pvalues.iloc[1:]
    assert_allclose(table.p, [*expected, np.nan])
    assert_allclose(table.q[:3], [expected["age"], *stats.false_discovery_control(expected[1:])])
    assert list(table.attrs["reasons"]) == ["ui"]


def test_oscar_is_refused(births):
    fit = grpgmc.fit("bwt ~ age + lwt", births, penalty="oscar", lam=0.01)
    for method in fit.test, fit.conf_int:
        with pytest.raises(ValueError, match="no valid answer for OSCAR"):
            method()


def test_the_notes_follow_the_table_and_stay_text(births):
    X = births[["smoke", "lwt"]].assign(**{"<b>": births.smoke})
    table = grpgmc.GroupLasso(births.bwt, X).fit(lam=0.01).test()
    assert "F tests" in repr(table.round(3).sort_values("p"))
    assert "<b>" in repr(table) and "<b>" not in table._repr_html_()
    assert "NaN for" not in repr(table.dropna())


class MeanOnly(Gaussian):
    name = "mean only"

    def trusted(self, trials):
        return "sandwich"


def test_a_family_can_ask_for_the_sandwich(births):
    fit = grpgmc.fit("bwt ~ lwt + smoke", births, family=MeanOnly(), lam=0.1)
    expected = smf.ols("bwt ~ lwt + smoke", births).fit(cov_type="HC3")
    assert_allclose(fit.conf_int().se, expected.bse[1:] * np.sqrt(188 / 189))
    assert_allclose(fit.test().p, fit.conf_int().p)
