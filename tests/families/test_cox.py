"""The partial likelihood against R's survival package, and against sums over all pairs."""

import numpy as np
import pytest
from family_cases import case, from_r
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from grpgmc.families import Cox
from grpgmc.families.likelihood import maximise
from grpgmc.families.risk_sets import network_of, spans_of
from grpgmc.matrix.dense import DenseColumns

DATA, R = from_r()


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("kind", ["plain", "full", "late"])
def test_coxph_and_survfit(ties, kind):
    y = DATA[["start", "stop", "event"][kind != "late" :]].to_numpy(float)
    weights, offset, strata = (
        None if kind == "plain" else DATA[name].to_numpy() for name in ("w", "o", "site")
    )
    loss, name = Cox(ties).loss(y, weights, offset, strata=strata), f"cox {ties} {kind}"
    columns = DenseColumns(DATA[list("abcd")].to_numpy().T)
    best = maximise(loss, columns)
    eta, rows = columns.times(best.coef.T), np.arange(len(y))
    assert best.is_finite and best.is_unique
    assert_allclose(best.coef[:, 0], R[f"{name} coef"], atol=1e-9)
    covariance = np.linalg.inv(loss.total * loss.hessian(eta).gram(columns))
    assert_allclose(np.sqrt(np.diag(covariance)), R[f"{name} se"])
    assert_allclose(-loss.total * best.loss - loss.likelihood_constant(1) / 2, R[f"{name} loglik"])
    scores = loss.scores(eta, columns.values[:1, None])
    assert_allclose(-loss.total * scores[0, :10], R[f"{name} scores"], atol=1e-8)
    discordance = loss.held_out(rows, rows, "concordance")(eta[None])[0]
    assert_allclose(1 - discordance, R[f"{name} concordance"])
    link, times = (eta[0] + loss.offset)[:3], [0.5, 1, 2, 5.5, 12, 30, 1000]
    curves = loss.nuisance(eta).survival(link, None if strata is None else np.arange(3), times)
    assert_allclose(curves[:, :-1], R[f"{name} survival"].reshape(3, -1)[:, :-1], atol=1e-9)
    assert np.isnan(curves[:, -1]).all()  # R was asked to extend its curves.


def by_definition(y, weights, strata, link, ties):
    """Return −log L and its gradient, one denominator at a time and in logs."""
    start = y[:, 0] if y.shape[1] == 3 else -np.inf
    stop, event = y[:, -2], y[:, -1] > 0
    value, gradient = -(weights * event) @ link, -weights * event
    for stratum, time in set(zip(strata[event], stop[event], strict=True)):
        at_risk = (strata == stratum) & (start < time) & (stop >= time)
        tied = at_risk & event & (stop == time)
        for gone in np.arange(tied.sum()) / tied.sum() * (ties == "efron"):
            logs = (link + np.log(weights * (1 - gone * tied)))[at_risk]
            value += weights[tied].mean() * logsumexp(logs)
            gradient[at_risk] += weights[tied].mean() * np.exp(logs - logsumexp(logs))
    return value, gradient


@settings(max_examples=50, deadline=None, derandomize=True)
@given(
    st.integers(0, 10**6),
    st.integers(1, 70),
    st.sampled_from([2, 10, 1000]),
    st.sampled_from([1, 40, 200, 3000]),
    st.booleans(),
    st.sampled_from(["efron", "breslow"]),
)
def test_any_risk_sets_and_any_size_of_predictor(seed, n, times, size, late, ties):
    rng = np.random.default_rng(seed)
    stop = rng.integers(1, times, n, endpoint=True)
    y = np.c_[rng.integers(0, stop), stop, rng.random(n) < 0.7][:, 1 - late :].astype(float)
    weights, strata = rng.uniform(0.1, 3, n), rng.integers(0, 1 + seed % 3, n)
    weights /= weights.mean()
    loss, link = Cox(ties).loss(y, weights, strata=strata), size * rng.normal(size=n)
    value, gradient = by_definition(y, weights, strata, link, ties)
    gradients, values = loss.gradients(link[None, None])
    assert_allclose(n * gradients[0, 0], gradient, atol=1e-9)
    assert 2 * n * values[0] + loss.likelihood_constant(1) == pytest.approx(2 * value, abs=1e-7)
    direction = rng.normal(size=n)
    above, below = (
        by_definition(y, weights, strata, link + h * direction, ties)[1] for h in (1e-4, -1e-4)
    )
    product = loss.hessian(link[None]).times(direction[None, None])[0, 0]
    assert_allclose(n * product, (above - below) / 2e-4, atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_long_and_short_spans_among_many_times(seed):
    rng, n = np.random.default_rng(seed), 900
    stop = rng.random(n)
    y = np.c_[stop * (1 - rng.random(n) ** 2), stop, rng.random(n) < 0.9]
    strata, link = rng.integers(0, 1 + seed, n), 100.0**seed * rng.normal(size=n)
    gradient = Cox().loss(y, strata=strata).gradients(link[None, None])[0][0, 0]
    assert_allclose(n * gradient, by_definition(y, np.ones(n), strata, link, "efron")[1], atol=1e-9)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_the_loss_is_zero_at_the_saturated_fit(ties):
    data = case("cox")
    loss = Cox(ties).loss(data.y, data.weights, strata=data.strata)
    link = -100 * data.y[:, 0] - 50 * (1 - data.y[:, 1])
    assert loss.gradients(link[None, None])[1][0] == pytest.approx(0, abs=1e-11)
    assert loss.gradients(0.001 * link[None, None])[1][0] > 0.1


@pytest.mark.parametrize("train", [np.r_[20:60], np.r_[30:50, 30:40]])
def test_a_folds_score_is_what_it_adds_to_the_likelihood(train):
    data, test = case("late_entry"), np.arange(20)
    weights, link = data.weights / data.weights.mean(), data.X[:, 0]
    both, alone = (
        by_definition(data.y[r], weights[r], data.strata[r], (link + data.offset)[r], "efron")[0]
        for r in (np.r_[train, test], train)
    )
    held_out, events = data.loss().held_out(train, test, "deviance"), data.y[test, -1]
    score = held_out(link[None, None, held_out.rows])[0]
    assert_allclose(score, 2 * (both - alone) / (weights[test] @ events))
    assert held_out.count == events.sum()


@pytest.mark.parametrize("metric", ["deviance", "concordance"])
def test_a_fold_without_events_has_no_weight(metric):
    data = case("cox")
    events, censored = np.flatnonzero(data.y[:, -1]), np.flatnonzero(data.y[:, -1] == 0)
    assert data.loss().held_out(events, censored, metric).weight == 0
    with pytest.raises(ValueError, match="training fold has no events"):
        data.loss().take(censored).null_intercept()


def test_survival_far_from_zero_and_where_something_is_missing():
    data = case("cox")
    data.y[data.strata == 1, -1] = 0
    loss, link, strata = data.loss(), np.array([0.3, 0.3, np.nan, 0.3]), np.array([2, 1, 0, -1])
    near, far = (
        loss.nuisance(data.X[None, :, 0] + shift).survival(link + shift, strata, [0, 5])
        for shift in (0, 5000)
    )
    assert_allclose(far, near)
    assert near[0, 0] == 1 > near[0, 1] > 0
    assert_allclose(near[1:], [[1, 1], [np.nan] * 2, [np.nan] * 2])


def test_the_network_grows_with_the_rows():
    rng, n = np.random.default_rng(0), 20_000
    stop = rng.random(n)
    y = np.c_[stop * rng.random(n), stop, rng.random(n) < 0.5]
    censored, late = (network_of(spans_of(z, None), np.ones(n), True) for z in (y[:, 1:], y))
    assert len(censored.source) < 2 * n
    assert len(late.source) < 8 * n
