"""Each family through `grpgmc.fit`: against R, statsmodels and scikit-learn, and invariances."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from family_cases import from_r
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import MultiTaskLasso

import grpgmc
from grpgmc.families import Cox, NegativeBinomial, Tweedie

DATA, R = from_r()
DATA = DATA.rename(columns={"class": "kind"})
X = DATA[list("abcd")]
TERMS = " ~ a + b + c + d"
LOG = sm.families.links.Log()


def fit(response, family=None, more="", data=DATA, **options):
    return grpgmc.fit(response + TERMS + more, data, family=family, **options)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("kind", ["plain", "full", "late"])
def test_coxph_and_survfit(ties, kind):
    response = "Surv(start, stop, event)" if kind == "late" else "Surv(stop, event)"
    more, weights = ("", None) if kind == "plain" else (" + strata(site) + offset(o)", "w")
    found, name = fit(response, Cox(ties), more, weights=weights, lam=0), f"cox {ties} {kind}"
    assert_allclose(found.params, R[f"{name} coef"], atol=1e-7)
    curves = found.survival(DATA.head(3).assign(site=range(3)), [0.5, 1, 2, 5.5, 12, 30])
    assert_allclose(curves, R[f"{name} survival"].reshape(3, -1)[:, :-1], atol=1e-7)
    assert_allclose(found.criteria["aic"], 8 - 2 * R[f"{name} loglik"])
    assert_allclose(found.criteria["bic"], 4 * np.log(DATA.event.sum()) - 2 * R[f"{name} loglik"])


def test_glm_nb():
    found = fit("count", NegativeBinomial(R["nb shape"][0]), " + offset(o)", weights="w", lam=0)
    assert_allclose(found.params, R["nb coef"], atol=1e-7)


def test_the_estimated_shape_is_glm_nbs_at_zero_and_near_it_elsewhere():
    found = fit("count", "negative_binomial", " + offset(o)", weights="w", lam=0)
    assert found.family.shape == pytest.approx(R["nb shape"][0], rel=1e-6)
    assert_allclose(found.params, R["nb coef"], atol=1e-7)
    penalised = fit("count", "negative_binomial", " + offset(o)", weights="w", lam=0.1)
    assert penalised.family.shape == pytest.approx(R["nb shape"][0], rel=0.2)


def test_rs_quasi_families():
    counts = fit("cbind(wins, trials - wins)", "binomial", lam=0)
    shares = fit("I(wins / trials)", "binomial", weights="trials", lam=0)
    for found in (counts, shares):
        assert_allclose(found.params, R["trials coef"], atol=1e-7)
        assert_allclose(found.dispersion, R["trials dispersion"], rtol=1e-6)
    assert_allclose(counts.criteria, shares.criteria)
    found = fit("count", "poisson", " + offset(o)", lam=0)
    assert_allclose(found.dispersion, R["poisson dispersion"], rtol=1e-6)


@pytest.mark.parametrize(
    ("response", "ours", "theirs"),
    [
        ("amount", "gamma", sm.families.Gamma(LOG)),
        ("count", Tweedie(1.4), sm.families.Tweedie(LOG, 1.4)),
    ],
)
def test_statsmodels_glm(response, ours, theirs):
    expected = sm.GLM(DATA[response], sm.add_constant(X), theirs).fit(tol=1e-13)
    found = fit(response, ours, lam=0)
    assert_allclose(found.params, expected.params, atol=1e-6)
    assert_allclose(found.predict(DATA), expected.predict(), rtol=1e-6)
    assert found.dispersion == pytest.approx(expected.scale)


def test_statsmodels_multinomial():
    expected = sm.MNLogit(DATA.kind, sm.add_constant(X)).fit(disp=0, tol=1e-12)
    found = fit("kind", "multinomial", lam=0)
    assert_allclose(found.predict(DATA), expected.predict(), atol=1e-7)
    assert_allclose(found.params.sum(axis=1), 0, atol=1e-12)
    assert_allclose(found.criteria[["aic", "bic"]], [[expected.aic, expected.bic]])


GLMNET = {
    "gaussian": ("y1", "gaussian"),
    "binomial": ("binary", "binomial"),
    "trials": ("cbind(wins, trials - wins)", "binomial"),
    "poisson": ("count", "poisson"),
    "gamma": ("amount", "gamma"),
    "negative_binomial": ("count", NegativeBinomial(2)),
    "multinomial": ("kind", "multinomial"),
    "cox": ("Surv(stop, event)", Cox("breslow")),
    "late": ("Surv(start, stop, event)", Cox("breslow"), " + strata(site)"),
}


@pytest.mark.parametrize("name", GLMNET)
@pytest.mark.parametrize("alpha", [1, 0.5])
def test_glmnets_lasso_and_elastic_net(name, alpha):
    options = {"lam": 0.06 * alpha, "ridge": (1 - alpha) / alpha, "weights": "w", "tol": 1e-9}
    for penalty in ({"penalty": "lasso"}, {"theta": 0}):
        found = fit(*GLMNET[name], **options, **penalty).params
        assert_allclose(np.ravel(found, order="F"), R[f"glmnet {name} {alpha:g}"], atol=1e-6)


@pytest.mark.parametrize("standardize", [False, True])
def test_multi_task_lasso(standardize):
    Y, scales = DATA[["y1", "y2"]], (1.0, 1.0)
    if standardize:
        scales = X.std(ddof=0).to_numpy(), Y.std(ddof=0).to_numpy()
    expected = MultiTaskLasso(0.15, tol=1e-14).fit(X / scales[0], Y / scales[1]).coef_
    found = fit("cbind(y1, y2)", penalty="lasso", lam=0.15, standardize=standardize, tol=1e-10)
    assert_allclose(found.params.iloc[1:], (expected / scales[0]).T * scales[1], atol=1e-8)
    assert found.params.columns.tolist() == ["y1", "y2"]


def assert_same_choice(first, second):
    assert first.selected == second.selected
    assert first.lam == pytest.approx(second.lam)


@pytest.mark.parametrize("penalty", ["gmc", "mcp"])
def test_renaming_and_reordering_classes_changes_nothing(penalty):
    names = {1: "z", 2: "x", 3: "y"}
    plain = fit("kind", "multinomial", penalty=penalty)
    renamed = fit(
        "kind", "multinomial", data=DATA.assign(kind=DATA.kind.map(names)), penalty=penalty
    )
    assert_same_choice(plain, renamed)
    assert_allclose(renamed.params[list(names.values())], plain.params, atol=1e-5)
    assert_allclose(renamed.cv["error"], plain.cv["error"], rtol=1e-5)


def test_an_increasing_change_of_time_changes_nothing():
    plain = fit("Surv(start, stop, event)")
    changed = fit("Surv(sqrt(start) / 7, sqrt(stop) / 7, event)")
    pd.testing.assert_series_equal(changed.params, plain.params)
    pd.testing.assert_frame_equal(changed.cv, plain.cv)


@pytest.mark.parametrize("family", ["gamma", Tweedie(1.2)])
def test_the_responses_unit_changes_only_the_intercept(family):
    plain, scaled = fit("amount", family), fit("I(1e9 * amount)", family)
    assert_same_choice(plain, scaled)
    assert_allclose(scaled.params - plain.params, [np.log(1e9), 0, 0, 0, 0], atol=1e-5)
    assert_same_choice(plain.at("bic"), scaled.at("bic"))


MATRICES = {
    "cox": (["start", "stop", "event"], "Surv(start, stop, event)"),
    "multinomial": ("kind", "kind"),
    "gaussian": (["y1", "y2"], "cbind(y1, y2)"),
    "gamma": ("amount", "amount"),
    "tweedie": ("count", "count"),
    "negative_binomial": ("count", "count"),
}


@pytest.mark.parametrize("family", MATRICES)
def test_formulas_arrays_and_sparse_matrices_agree(family):
    columns, response = MATRICES[family]
    data = DATA.assign(**X.where(X > 0, 0))
    expected = fit(response, family, data=data, folds=3)
    for held in (np.asarray, sparse.csr_array):
        model = grpgmc.GroupGMC(data[columns].to_numpy(), held(data[list("abcd")]), family=family)
        assert_allclose(model.fit(folds=3).params, expected.params, atol=1e-5)
