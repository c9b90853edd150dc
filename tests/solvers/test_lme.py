import numpy as np
import oracles
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from grpgmc import datasets
from grpgmc.norms.sorted_l1 import oscar_weights
from grpgmc.solvers.lme import TOLERANCE, lme_lambda_max, lme_path, lme_step
from grpgmc.solvers.lme.minimum_norm import minimum_norm

quick = settings(derandomize=True, deadline=None, max_examples=30)
designs = st.sampled_from(["tall", "wide", "tied"])
rhos = st.sampled_from([0, 0.5, 1])


def moments(design, seed=0):
    data = datasets.feature_groups(0.3, n=12 if design == "wide" else 80, seed=seed)
    X = data.X
    if design == "tied":
        X = np.hstack([X[:, [0, 0, 0, 5, 5, 10, 10]] * [1, -1, 1, 1, 1, -1, 1], X[:, 7:]])
    return np.ascontiguousarray(X.T) / np.sqrt(len(X)), X.T @ data.y / len(X)


def fit(root, c, rho, count=6, **options):
    weights, step = oscar_weights(len(c), rho), lme_step(root)
    lambdas = lme_lambda_max(c, weights, step) * np.geomspace(0.9, 0.01, count)
    return lambdas, *lme_path(root, c, weights, lambdas, step, **options)


@pytest.mark.parametrize("design", ["tall", "wide", "tied"])
@pytest.mark.parametrize("rho", [0, 0.5, 1])
def test_it_is_the_plain_algorithm_step_for_step(design, rho):
    root, c = moments(design)
    lambdas, path, iterations, changes = fit(root, c, rho)
    assert (changes <= TOLERANCE).all()
    for lam, beta, steps in zip(lambdas, path, iterations, strict=True):
        expected = oracles.lme_estimate(root @ root.T, c, lam * oscar_weights(30, rho))
        assert_allclose(beta, expected[0], atol=1e-8)
        assert steps == expected[1]


@quick
@given(designs, rhos, st.integers(0, 1000))
def test_no_point_does_better_in_the_proximal_problem_of_an_estimate(design, rho, seed):
    root, c = moments(design, seed)
    lambdas, path, _, changes = fit(root, c, rho, max_iter=50_000)
    assert (changes <= TOLERANCE).all()
    for lam, beta in zip(lambdas, path, strict=True):
        weights = lam * oscar_weights(30, rho)
        assert oracles.lme_fixed_point_gap(beta, root @ root.T, c, weights) < 1e-12
        assert oracles.lme_fixed_point_gap(1.01 * beta, root @ root.T, c, weights) > 1e-9


@pytest.mark.parametrize("rho", [0, 0.5, 1])
def test_an_estimate_is_a_fixed_point_among_all_patterns(rho):
    root, c = moments("tall")
    columns = [0, 1, 5, 6, 10, 20]
    root = root[columns]
    c = c[columns]
    lambdas, path, _, _ = fit(root, c, rho, count=4)
    assert path.any(axis=1).all()
    for lam, beta in zip(lambdas, path, strict=True):
        problem = root @ root.T, c, lam * oscar_weights(6, rho)
        assert oracles.lme_fixed_point_gap(beta, *problem, oracles.lme_prox_brute_force) < 1e-12


@pytest.mark.parametrize("rho", [0, 0.5, 1])
@pytest.mark.parametrize("n", [50, 100])
def test_steps_that_watch_few_columns_are_the_plain_ones(n, rho):
    data = datasets.correlated(n, 150, rho=0.7)
    X = data.X * np.linspace(0.7, 1.4, 150)
    X[:, 120:] = -X[:, :60:4].repeat(2, axis=1)
    root, c = np.ascontiguousarray(X.T) / np.sqrt(n), X.T @ data.y / n
    weights, step = oscar_weights(150, rho), lme_step(root)
    lambdas = lme_lambda_max(c, weights, step) * np.array([0.5, 0.25, 0.15])
    path, iterations, _ = lme_path(root, c, weights, lambdas, step)
    for lam, beta, steps in zip(lambdas, path, iterations, strict=True):
        expected = oracles.lme_estimate(root @ root.T, c, lam * weights)
        assert_allclose(beta, expected[0], atol=1e-8)
        assert steps == expected[1]


@quick
@given(designs, rhos, st.integers(0, 1000), st.sampled_from([1e-9, 1, 1e9]))
def test_order_signs_and_units_pass_through(design, rho, seed, unit):
    (root, c), rng = moments(design, seed), np.random.default_rng(seed)
    order, signs = rng.permutation(30), rng.choice([-1.0, 1.0], 30)
    found = fit(root[order] * signs[:, None], unit * c[order] * signs, rho)[1]
    assert_allclose(found / unit, fit(root, c, rho)[1][:, order] * signs, atol=1e-7)


@quick
@given(designs, rhos, st.integers(0, 1000))
def test_zero_is_a_fixed_point_from_lambda_max(design, rho, seed):
    (root, c), weights = moments(design, seed), oscar_weights(30, rho)
    lambdas = lme_lambda_max(c, weights, lme_step(root)) * np.array([1, 1 - 1e-9])
    path, _, _ = lme_path(root, c, weights, lambdas, lme_step(root))
    assert_array_equal(path.any(axis=1), [False, True])


def test_a_fit_cut_short_says_so():
    _, _, iterations, changes = fit(*moments("tall"), 0.5, max_iter=3)
    assert_array_equal(iterations, 3)
    assert (changes > TOLERANCE).all()


def test_returning_to_python_changes_nothing():
    data = datasets.correlated(100, 600, rho=0.9)
    root, c = np.ascontiguousarray(data.X.T) / 10, data.X.T @ data.y / 100
    lambdas, path, iterations, _ = fit(root, c, 0.5, count=12)
    assert iterations.sum() > 5000  # Enough for the kernel to pause.
    for lam, beta in zip(lambdas[:, None], path, strict=True):
        alone = lme_path(root, c, oscar_weights(600, 0.5), lam, lme_step(root))[0]
        assert_allclose(alone[0], beta, atol=1e-10)


@quick
@given(st.integers(1, 30), st.integers(1, 30), st.integers(1, 30))
def test_minimum_norm_is_the_pseudo_inverse(size, length, rank):
    rng = np.random.default_rng(size)
    rows = rng.standard_normal((size, rank)) @ rng.standard_normal((rank, length))
    y = rng.standard_normal(length)
    expected = np.linalg.pinv(rows.T, 1e-10) @ y
    assert_allclose(minimum_norm(rows, rows @ y), expected, atol=1e-7 * np.abs(expected).max())
