"""Every loss against finite differences, and against its own promises."""

import dataclasses
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from family_cases import FAMILIES, Hidden, case
from numpy.testing import assert_allclose

from grpgmc import families
from grpgmc.families.likelihood import maximise

each_family = pytest.mark.parametrize("kind", FAMILIES)


def near_null(loss, count=1, seed=1):
    noise = np.random.default_rng(seed).normal(size=(count, loss.width, len(loss.shares)))
    return noise + loss.null_intercept()[:, None]


@each_family
def test_derivatives_agree_with_finite_differences(kind):
    loss = case(kind).loss()
    eta, directions = near_null(loss), np.random.default_rng(2).normal(size=(11, loss.width, 60))
    (above, high), (below, low) = (loss.gradients(eta + h * directions) for h in (1e-5, -1e-5))
    slopes = (directions * loss.gradients(eta)[0]).sum(axis=(1, 2))
    assert_allclose(slopes, (high - low) / 2e-5, atol=1e-8)
    assert_allclose(loss.scores(eta[0], directions).sum(axis=1), slopes, atol=1e-13)
    assert_allclose(loss.hessian(eta[0]).times(directions), (above - below) / 2e-5, atol=1e-8)


@each_family
def test_gram_and_diagonal_agree_with_the_products(kind):
    data = case(kind, p=9)
    loss, columns = data.loss(), data.columns
    hessian, size = loss.hessian(near_null(loss)[0]), loss.width * 60
    full = hessian.times(np.eye(size).reshape(size, loss.width, 60)).reshape(size, size)
    wide = np.einsum("kn,ab->kabn", columns.values, np.eye(loss.width)).reshape(-1, size)
    for held in (columns, Hidden(columns.values)):
        assert_allclose(hessian.gram(held), wide @ full @ wide.T, atol=1e-12)
    assert hessian.gram(Hidden(columns.values[:0])).shape == (0, 0)
    assert np.all(hessian.diagonal.ravel() >= np.diag(full) - 1e-15)
    if data.family.has_hazards:  # Its bound is each row's expected events.
        assert hessian.diagonal.sum() == pytest.approx(loss.shares @ (data.y[:, -1] > 0))
    elif not data.family.has_cutpoints:
        assert_allclose(hessian.diagonal.ravel(), np.diag(full))


@each_family
def test_the_gradient_does_not_depend_on_asking_for_the_value(kind):
    loss = case(kind).loss()
    eta = near_null(loss)
    out = np.empty_like(eta[0])
    loss.kernel(eta[0], loss.data, out, False)
    assert_allclose(out, loss.gradients(eta)[0][0], atol=1e-16)


@pytest.mark.parametrize(
    "kind", [k for k, family in FAMILIES.items() if family.has_intercept and k != "quantile"]
)
def test_held_out_deviance_is_twice_the_loss_in_the_responses_unit(kind):
    loss, test = case(kind).loss(), np.arange(0, 60, 3)
    eta, part = near_null(loss, 4)[..., test], loss.take(test)
    held_out = loss.held_out(np.setdiff1d(np.arange(60), test), test, "deviance")
    assert_allclose(held_out(eta)[0], 2 * part.scale * part.gradients(eta)[1])
    assert held_out.weight == pytest.approx(loss.shares[test].sum())


@pytest.mark.parametrize("kind", sorted(FAMILIES.keys() - {"responses"}))
def test_taking_rows_is_starting_from_them(kind):
    data, rows = case(kind), np.r_[:4, np.random.default_rng(0).integers(0, 60, 50)]
    taken, fresh = data.loss().take(np.arange(59)[::-1]).take(58 - rows % 59), data.loss(rows % 59)
    eta = near_null(fresh)
    ratio = fresh.outputs[0, 0] / taken.outputs[0, 0]  # Each has its own unit.
    ours, theirs = taken.gradients(eta * ratio), fresh.gradients(eta)
    assert_allclose(taken.total * ours[0] * ratio, fresh.total * theirs[0], atol=1e-10)
    assert_allclose(taken.total * ours[1], fresh.total * theirs[1], atol=1e-10)


@each_family
@pytest.mark.parametrize("size", [1e3, 1e8, 1e30])
def test_wild_predictors_give_no_nan(kind, size):
    loss = case(kind).loss()
    eta = size * near_null(loss, 3)
    gradients, values = loss.gradients(eta)
    assert np.isfinite(gradients).all()
    assert np.all(values > 10)
    assert np.isfinite(loss.hessian(eta[0]).times(near_null(loss))).all()
    for metric in FAMILIES[kind].metrics:
        held_out = loss.held_out(np.arange(30), np.arange(30, 60), metric)
        assert np.isfinite(held_out(eta[..., held_out.rows])[0]).all()


def test_residuals_keep_their_digits_in_the_tails():
    loss = families.Binomial().loss(np.array([1.0, 0.0]))
    gradient, value = loss.gradients(np.array([[[50.0, -50.0]]]))
    assert_allclose([*gradient[0, 0], *value], np.exp(-50) * np.array([-0.5, 0.5, 1]))
    classes = families.Multinomial().loss(np.eye(2))
    gradient, value = classes.gradients(np.array([[[50.0, -50.0]]]) / np.sqrt(2))
    assert_allclose([*gradient[0, 0], *value], np.exp(-50) * np.array([-(0.5**0.5), 0.5**0.5, 1]))


@pytest.mark.parametrize("kind", ["multinomial", "late_entry", "ordinal", "causes"])
def test_threads_can_share_a_loss_with_scratch_space(kind):
    loss = case(kind, n=3000).loss()
    etas = [near_null(loss, 20, seed) for seed in range(8)]
    alone = [loss.gradients(eta)[0] for eta in etas]
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal([found[0] for found in pool.map(loss.gradients, etas)], alone)


@each_family
def test_families_and_losses_can_be_copied(kind):
    data = case(kind)
    options = json.loads(json.dumps(dataclasses.asdict(data.family)))
    assert dataclasses.replace(families.named(data.family.name), **options) == data.family
    loss = data.loss()
    eta = near_null(loss)
    before = loss.gradients(eta)[0]
    assert np.array_equal(pickle.loads(pickle.dumps(loss)).gradients(eta)[0], before)


@pytest.mark.parametrize("kind", ["gamma", "tweedie", "tweedie_1"])
@pytest.mark.parametrize("unit", [1e-12, 1e9])
def test_the_loss_does_not_depend_on_the_responses_unit(kind, unit):
    data = case(kind)
    loss, scaled = data.loss(), dataclasses.replace(data, y=unit * data.y).loss()
    eta = near_null(loss)
    assert_allclose(scaled.gradients(eta + np.log(unit))[0], loss.gradients(eta)[0], atol=1e-12)


@pytest.mark.parametrize("kind", ["poisson", "gamma", "tweedie", "negative_binomial"])
def test_influence_gives_the_fitted_means_derivatives(kind):
    data = case(kind, n=25)
    loss, columns = data.loss(), data.columns
    eta = columns.times(maximise(loss, columns).coef.T)
    own = []
    for i, step in enumerate(1e-6 * np.maximum(data.y, 1)):
        moved = dataclasses.replace(data, y=data.y + step * np.eye(25)[i]).loss()
        link = columns.times(maximise(moved, columns).coef.T)
        own.append((np.exp(link + data.offset) - np.exp(eta + data.offset))[0, i] / step)
    ratio = np.linalg.solve(loss.hessian(eta).gram(columns), loss.influence(eta, eta).gram(columns))
    assert np.trace(ratio) == pytest.approx(sum(own), rel=1e-4)
