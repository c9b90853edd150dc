"""What each family takes as a response, what it says of the rest, and its held-out metrics."""

import numpy as np
import pandas as pd
import pytest
from family_cases import case
from numpy.testing import assert_allclose
from sklearn import metrics

from grpgmc import families
from grpgmc.inputs.columns import clean


def read(family, *columns, weights=None):
    named = {name: clean(values, name) for name, values in zip("abcd", columns, strict=False)}
    return families.named(family).coded(named).read(named, "y", weights)


@pytest.mark.parametrize(
    ("family", "columns", "message"),
    [
        ("gaussian", [["u", "v"]], "holds text.*'binomial'.*'multinomial'"),
        ("gaussian", [[1, 2], [1, np.inf]], "'b' is infinite"),
        ("binomial", [[0, 1, 2]], r"3 classes \(0, 1, 2\).*'multinomial'"),
        ("binomial", [["u", "u"]], "only one class"),
        ("binomial", [[0, 0.5]], "such as 0.5.*trials as weights"),
        ("binomial", [[3, 4], [1, -1]], "'b' includes -1"),
        ("binomial", [[0, 0], [1, 3]], "'a' is 0 in every row"),
        ("poisson", [[1, -2]], "includes -2.*'gaussian'"),
        ("poisson", [[1, 2], [1, 2]], "has 2 columns.*takes one"),
        ("negative_binomial", [[1, -2]], "includes -2"),
        ("gamma", [[1, 0]], "includes 0.*Tweedie"),
        ("gamma", [[1, -3]], "includes -3.*'gaussian'"),
        (families.Tweedie(2), [[1, 0]], "includes 0.*below 2"),
        ("multinomial", [list("uuvvw")], "one row of the class 'w'"),
        ("multinomial", [[0.1, 0.2, 0.3]], "'gaussian'"),
        ("multinomial", [list("uu")], "only one class"),
        ("cox", [[1, 2]], r"1 column,.*Surv\(time, event\)"),
        ("cox", [[1, -2], [1, 1]], "'a' includes -2"),
        ("cox", [[0, 5], [1, 3], [1, 1]], "stops at 3 but starts at 5"),
        ("cox", [[0, 3], [1, 3], [1, 1]], "stops at 3 but starts at 3"),
        ("cox", [[1, np.inf], [1, 0]], "censored: give them the time"),
        ("cox", [[1, 2], [0, 0]], "no events"),
        ("cox", [[1, 2, 3], [0, 1, 2]], "holds 0, 1, 2.*status == 2"),
        ("cox", [[1, 2], ["dead", "alive"]], "which value is the event"),
        ("cox", [pd.to_datetime(["2020", "2021"]), [0, 1]], "dates.*common origin"),
    ],
)
def test_an_invalid_response_is_named(family, columns, message):
    with pytest.raises(ValueError, match=message):
        read(family, *columns)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: families.Tweedie(2.5), "power must lie in"),
        (lambda: families.NegativeBinomial(0), "shape must lie in"),
        (lambda: families.Cox("exact"), "ties must be one of"),
        (lambda: families.named("logit"), "family must be one of"),
        (lambda: families.named(families.Cox), r"Call it: Cox\(\)"),
        (lambda: families.Multinomial().loss(np.eye(2), None, np.ones(2)), "takes no offset"),
    ],
)
def test_an_invalid_option_is_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


@pytest.mark.parametrize("event", [[0, 1, 1], [False, True, True], [1, 2, 2], [1.0, 2.0, 2.0]])
def test_codings_of_an_event(event):
    assert read("cox", [0, 4, 5], event).y.tolist() == [[0, 0], [4, 1], [5, 1]]


def test_weights_are_trials_only_with_proportions_or_counts():
    weights = np.array([4.0, 2, 5])
    counts = read("binomial", [1, 2, 0], [3, 0, 5])
    shares = read("binomial", [0.25, 1, 0], weights=weights)
    assert counts.trials and shares.trials
    assert_allclose([counts.y, counts.weights], [shares.y, shares.weights])
    assert not read("binomial", [0, 1, 0], weights=weights).trials
    assert not read("binomial", [0, 1], [1, 0]).trials


def test_classes_keep_their_order_and_lose_unused_levels():
    found = read("multinomial", pd.Categorical(list("uwwu"), list("wvu")))
    assert found.classes == found.outputs == ("w", "u")
    assert found.y[:, 0].tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize("kind", ["binomial", "multinomial", "poisson", "tweedie"])
def test_metrics_agree_with_scikit_learn(kind):
    data, rows = case(kind), np.arange(60)
    loss, y, weighted = data.loss(), data.y, {"sample_weight": data.weights}
    eta = np.random.default_rng(0).normal(size=(loss.width, 60)) + loss.null_intercept()[:, None]
    link = (eta.T @ loss.outputs).squeeze() + (0 if data.offset is None else data.offset)
    mean = data.family.mean(link)
    expected = {"mae": y.size / 60 * metrics.mean_absolute_error(y, mean, **weighted)}
    if kind in ("poisson", "tweedie"):
        power = getattr(data.family, "power", 1)
        expected["deviance"] = metrics.mean_tweedie_deviance(y, mean, power=power, **weighted)
    else:
        truth, guess = (y, mean > 0.5) if y.ndim == 1 else (y.argmax(1), mean.argmax(1))
        expected["deviance"] = 2 * metrics.log_loss(truth, mean, **weighted)
        expected["error"] = metrics.zero_one_loss(truth, guess, **weighted)
        expected["brier"] = metrics.brier_score_loss(truth, mean, **weighted)
    if kind == "binomial":
        expected["auc"] = 1 - metrics.roc_auc_score(y, mean, **weighted)
    assert expected.keys() == set(data.family.metrics)
    for metric, value in expected.items():
        held_out = loss.held_out(rows, rows, metric)
        assert held_out(eta[None])[0][0] == pytest.approx(value), metric
        assert held_out.is_bounded == (metric not in ("deviance", "mae"))
