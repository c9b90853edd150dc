"""A fit is finished when it returns, and its choice is that of the whole exact curve."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import grpgmc
from grpgmc import OSCAR, GroupGMC
from grpgmc.families import FAMILIES, CompetingRisks
from grpgmc.path.grouped import GroupPenalty
from grpgmc.selection import scouting

RULES = "cv_robust", "cv", "cv_1se"


def predictors(kind, n, p, rng):
    """Return columns and a linear predictor of about unit spread."""
    X = rng.normal(size=(n, p))
    if kind == "cancelling":
        hidden = rng.normal(size=n)
        X[:, 2] = X[:, 1] + rng.uniform(0.2, 0.5) * hidden
        return X, 0.7 * (X[:, 0] + hidden)
    if kind == "correlated":
        X = X @ np.linalg.cholesky(0.8 ** np.abs(np.subtract.outer(range(p), range(p)))).T
        eta = X[:, :6] @ rng.normal(size=6)
        return X, eta / eta.std()
    return X, X[:, : p // 2] @ rng.normal(size=p // 2) / np.sqrt(p)


def response(family, eta, rng):
    n = len(eta)
    mean = np.exp(0.7 * eta)
    return {
        "gaussian": lambda: eta + 0.4 * rng.normal(size=n),
        "binomial": lambda: 2 * eta + rng.logistic(size=n) > 0,
        "poisson": lambda: rng.poisson(mean),
        "negative_binomial": lambda: rng.poisson(mean * rng.gamma(4, 1 / 4, n)),
        "gamma": lambda: rng.gamma(3, mean),
        "tweedie": lambda: rng.gamma(2 * rng.poisson(mean), 1),
        "multinomial": lambda: (np.outer(eta, [-1, 0, 1]) + rng.gumbel(size=(n, 3))).argmax(1),
        "cox": lambda: np.c_[rng.exponential(np.exp(-eta)), rng.random(n) < 0.8],
        "ordinal": lambda: np.digitize(2 * eta + rng.logistic(size=n), [-1, 0, 1.5]),
        "huber": lambda: eta + 0.4 * rng.standard_t(2, n),
        "quantile": lambda: eta + 0.4 * rng.standard_t(2, n),
        "competing_risks": lambda: np.c_[rng.exponential(np.exp(-eta)), rng.integers(0, 3, n)],
    }[family]()


@pytest.fixture(scope="module", autouse=True)
def scouts_on_small_problems():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scouting, "CHEAP_GRADIENT", 0)
        yield


@pytest.mark.parametrize("kind", ["correlated", "cancelling", "weak and dense"])
@pytest.mark.parametrize("family", FAMILIES)
@settings(derandomize=True, deadline=None, max_examples=2, phases=[Phase.generate])
@given(seed=st.integers(0, 10_000), shape=st.sampled_from([(70, 90), (120, 24)]))
def test_the_choice_is_that_of_the_whole_exact_curve(family, kind, seed, shape):
    rng = np.random.default_rng(seed)
    X, eta = predictors(kind, *shape, rng)
    y = response(family, eta, rng)
    family = CompetingRisks(censored=0) if family == "competing_risks" else family
    fit = GroupGMC(y, X, family=family).fit(folds=4)
    exact = GroupGMC(y, X, family=fit.family).fit(fit.lambdas, folds=4)
    assert exact.cv["lam"].tolist() == fit.lambdas.tolist() and not exact.cv.attrs["scouted"]
    assert fit.cv["lam"].iloc[-1] == fit.lambdas[-1]
    certified = fit.cv.drop(fit.cv.attrs["scouted"])
    assert_allclose(certified, exact.cv[: len(certified)], rtol=1e-3, atol=1e-6)
    for rule in RULES:
        assert fit.at(rule).lam == exact.at(rule).lam >= certified["lam"].min()


def hidden_pair(seed):
    rng = np.random.default_rng(seed)
    X, eta = predictors("cancelling", 150, 300, rng)
    return eta + 0.3 * rng.normal(size=150), X


def test_a_fall_after_a_clear_minimum_is_found():
    late = 0
    for seed in range(8):
        fit = GroupGMC(*hidden_pair(seed)).fit()
        error = GroupGMC(*hidden_pair(seed)).fit(fit.lambdas).cv["error"]
        assert fit.cv["error"].min() == pytest.approx(error.min(), rel=1e-4)
        late += np.any((error - error.cummin())[: error.argmin()] > 0.05 * error.min())
    assert late >= 3


def test_scouts_are_few_and_close_to_the_exact_errors():
    data = grpgmc.datasets.correlated(150, 300, n_active=2, snr=1)
    model = GroupGMC(data.y, data.X)
    fit = model.fit()
    scouted = fit.cv.loc[fit.cv.attrs["scouted"]].set_index("lam")["error"]
    assert len(scouted) > 3 and len(fit.cv) < 0.8 * len(fit.lambdas)
    exact = model.fit(fit.lambdas).cv.set_index("lam")["error"]
    assert_allclose(scouted, exact[scouted.index], rtol=0.02)
    deep = fit.at(fit.lambdas[-3])
    assert deep.glance()["cv_error"].item() == pytest.approx(exact.iloc[-3], rel=1e-4)
    assert "Scouted" in [text.get_text() for text in fit.plot_cv().get_legend().get_texts()]


def test_the_grouped_rule_chooses_among_certified_fits():
    data = grpgmc.datasets.correlated(60, 40, n_active=2)
    model = OSCAR(data.y, data.X, rho=0.5)
    fit = model.fit(folds=4)
    assert fit.cv.attrs["scouted"] and fit.lam == model.fit(fit.lambdas, folds=4).lam


@pytest.mark.parametrize("family", ["gaussian", "poisson", "cox"])
@pytest.mark.parametrize("shape", [(60, 90), (150, 20)])
def test_reading_solves_nothing_and_changes_nothing(family, shape, monkeypatch, tmp_path):
    rng = np.random.default_rng(0)
    X, eta = predictors("cancelling", *shape, rng)
    fit = GroupGMC(response(family, eta, rng), X, family=family).fit(folds=4)
    before = fit.cv, fit.path, str(fit.at("cv_1se").summary())

    def refuse(*_):
        raise AssertionError("a path was solved")

    monkeypatch.setattr(GroupPenalty, "solve", refuse)
    fit.criteria, fit.diagnostics, fit.glance(), fit.dispersion, fit.resid
    fit.plot_cv(), fit.plot_path()
    fit.save(tmp_path / "fit")
    loaded = grpgmc.load(tmp_path / "fit")
    for each in fit, loaded:
        assert_frame_equal(each.cv, before[0])
        assert_frame_equal(each.path, before[1])
        assert each.cv.attrs == before[0].attrs
        assert str(each.at("cv_1se").summary()) == before[2]
    if family == "gaussian":
        assert_frame_equal(fit.predict(X, interval=0.8), loaded.predict(X, interval=0.8))
