import numpy as np
import oracles
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from grpgmc.norms.pooling import candidates
from grpgmc.norms.sorted_l1 import SortedNorm, cluster_labels, oscar_weights

quick = settings(derandomize=True, deadline=None, max_examples=100)
rhos = st.sampled_from([0, 0.5, 1])


@quick
@given(st.integers(1, 400), rhos, st.integers(0, 4))
def test_residuals_agree_with_isotonic_regression(p, rho, places):
    rng = np.random.default_rng(p)
    z = rng.standard_normal((4, p)).round(places) * (rng.random((4, p)) < 0.2)
    gradient, lambdas = rng.standard_normal((4, p)).round(places), np.array([5, 2, 0.5, 0])
    norm = SortedNorm(oscar_weights(p, rho))
    moved = zip(z - 0.7 * gradient, lambdas, strict=True)
    mapped = [oracles.sorted_prox(x, 0.7 * lam * norm.weights) for x, lam in moved]
    assert_allclose(norm.residuals(z, gradient, lambdas, 0.7), np.abs(z - mapped) / 0.7, atol=1e-10)


@quick
@given(st.integers(1, 100), rhos)
def test_lambda_max_is_where_the_first_coordinate_enters(p, rho):
    c, norm = np.random.default_rng(p).standard_normal(p), SortedNorm(oscar_weights(p, rho))
    assert not norm.prox(c, norm.lambda_max(c)).any()
    assert norm.prox(c, norm.lambda_max(c) * (1 - 1e-9)).any()


@pytest.mark.parametrize("rho", [0, 0.5, 1])
def test_a_sparse_map_sorts_few_coordinates(rho):
    x = np.random.default_rng(0).uniform(-0.3, 0.3, 50_000)
    x[::5000] = 3
    assert_array_equal(candidates(x, oscar_weights(len(x), rho), 1.0), np.arange(0, 50_000, 5000))


def test_weights_fall_linearly_and_a_restriction_keeps_the_largest():
    assert_allclose(oscar_weights(5, 0.8), [1, 0.8, 0.6, 0.4, 0.2])
    assert_array_equal(oscar_weights(1, 1), [1])
    assert_allclose(SortedNorm(oscar_weights(5, 1)).restrict(np.array([4, 2])).weights, [1, 0.75])


def test_clusters_are_numbered_from_the_largest():
    assert_array_equal(cluster_labels(np.array([1, 0, -3, 3, -1, 2.0])), [2, -1, 0, 0, 2, 1])
