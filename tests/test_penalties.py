import doctest
import itertools
import subprocess
import sys

import cvxpy as cp
import numpy as np
import oracles
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from grpgmc import penalties
from grpgmc.norms.group import GroupNorm
from grpgmc.norms.sorted_l1 import SortedNorm

quick = settings(derandomize=True, deadline=None, max_examples=60)
# Halves make ties, zeros and both signs common.
entries = st.integers(-12, 12).map(lambda k: k / 2) | st.floats(-10, 10)
levels = st.sampled_from([0, 0.05, 0.5, 1, 2])


def vectors(longest):
    return st.lists(entries, min_size=1, max_size=longest).map(np.array)


def weights(p, lam1, lam2):
    return lam1 + lam2 * (p - np.arange(1.0, p + 1))


def reached(x, lam1, lam2, step):
    z = penalties.lme_oscar_prox(x, lam1, lam2, step)
    return np.sum((z - x) ** 2) / 2 + step * penalties.lme_oscar(z, lam1, lam2)


def test_examples_run():
    outcome = doctest.testmod(penalties)
    assert outcome.attempted and not outcome.failed


@quick
@given(vectors(7), levels, levels, levels)
def test_lme_prox_is_as_good_as_brute_force(x, lam1, lam2, step):
    best = oracles.lme_prox_brute_force(x, weights(len(x), lam1, lam2), step)
    assert reached(x, lam1, lam2, step) == pytest.approx(best, abs=1e-9)


@quick
@given(st.integers(1, 300), st.integers(0, 3), levels, levels, levels)
def test_lme_prox_is_as_good_as_the_dynamic_programme(p, places, lam1, lam2, step):
    x = np.random.default_rng(p).normal(0, 3, p).round(places)
    best = oracles.lme_prox_programme(x, weights(p, lam1, lam2 / p), step)
    assert reached(x, lam1, lam2 / p, step) == pytest.approx(best, abs=1e-8)


@pytest.mark.parametrize(
    ("x", "minimum"), [([5, 4, 2], 13.75), ([6, 3, 1, 0], 21), ([7, 5, 0, 0], 25)]
)
def test_lme_prox_where_the_printed_algorithm_fails(x, minimum):
    assert reached(np.array(x), 1, 1, 1) == pytest.approx(minimum)


@quick
@given(st.lists(st.integers(-4, 4), min_size=1, max_size=10), levels, levels)
def test_lme_oscar_is_the_limit_of_the_enhanced_penalty(x, lam1, lam2):
    limit = 2e12 * penalties.moreau_oscar(x, lam1, lam2, gamma=1e-12)
    assert penalties.lme_oscar(x, lam1, lam2) == pytest.approx(limit, rel=1e-9)


def test_the_limit_holds_for_tied_entries_whose_mean_rounds():
    x = [0.1, -0.1, 0.1, 0.7, 0.7, 0.7, 0]
    limit = 2e14 * penalties.moreau_oscar(x, 1, 0.5, gamma=1e-14)
    assert limit == pytest.approx(oracles.upsilon(x, weights(7, 1, 0.5)), rel=1e-9)


@quick
@given(vectors(12), levels, levels)
def test_oscar_is_the_sum_over_pairs(x, lam1, lam2):
    pairs = sum(max(pair) for pair in itertools.combinations(np.abs(x), 2))
    assert penalties.oscar(x, lam1, lam2) == pytest.approx(lam1 * np.abs(x).sum() + lam2 * pairs)


@pytest.mark.parametrize("gamma", [0.1, 0.5, 3])
def test_oscar_prox_and_the_enhanced_penalty_agree_with_cvxpy(gamma):
    x, z = np.array([3, -3, 0, 1.2, -0.3, 2.9, 5]), cp.Variable(7)
    norm = SortedNorm(weights(7, 0.5, 0.3))
    envelope = oracles.norm_expression(norm, z) + cp.sum_squares(z - x) / (2 * gamma)
    value = cp.Problem(cp.Minimize(envelope)).solve(solver=cp.CLARABEL)
    assert_allclose(penalties.oscar_prox(x, 0.5, 0.3, gamma), z.value, atol=1e-5)
    expected = oracles.norm_value(norm, x) - value
    assert penalties.moreau_oscar(x, 0.5, 0.3, gamma) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("rows", [2, 6, 20])
def test_group_gmc_agrees_with_cvxpy_on_scattered_groups(rows):
    rng = np.random.default_rng(rows)
    beta, B = rng.normal(0, 2, 6), rng.standard_normal((rows, 6))
    norm = GroupNorm.plain(np.array([0, 3, 5, 6]), np.sqrt([3, 2, 1]))
    expected = oracles.enhanced_penalty(beta, B.T @ B / 4, norm)
    order, labels = rng.permutation(6), np.array(list("aaabbc"))
    found = penalties.group_gmc(beta[order], labels[order], B[:, order], n=4)
    assert found == pytest.approx(expected, abs=1e-6)


def test_group_gmc_runs_from_the_group_lasso_to_a_plateau():
    assert penalties.group_gmc([3, 4], [0, 0], np.zeros((1, 2))) == pytest.approx(5 * 2**0.5)
    assert penalties.group_gmc([3e6, 0.5], None, np.eye(2)) == pytest.approx(0.875)


@pytest.mark.parametrize("prox", [penalties.oscar_prox, penalties.lme_oscar_prox])
def test_a_prox_takes_any_array_and_leaves_it_alone(prox):
    x = np.array([5.0, 9, -4.5, 9, 0.5])
    x.flags.writeable = False
    assert_array_equal(prox(x[::2], 1, 1), prox([5, -4.5, 0.5], 1, 1))
    assert_array_equal(x, [5, 9, -4.5, 9, 0.5])
    assert prox([], 1, 1).shape == (0,)
    assert prox([1e17, 3], 1, 0)[1] > 0


def test_sorting_works_from_a_warm_cache_in_a_new_process():
    script = """
import numpy as np
from grpgmc.norms.sorted_l1 import SortedNorm, oscar_weights
x, norm = np.sin(np.arange(500.0) ** 2), SortedNorm(oscar_weights(500, 0.5))
mapped = norm.prox(x, 0.5) + norm.residuals(0 * x[None], -x[None], np.array([0.5]), 1.0)[0]
"""
    exec(script, {})
    command = [sys.executable, "-c", script + "print(*mapped)"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    expected = oracles.sorted_prox(np.sin(np.arange(500.0) ** 2), np.linspace(0.5, 0.25, 500))
    assert_allclose(np.array(done.stdout.split(), float), expected + np.abs(expected), atol=1e-12)
    assert "compiling" not in done.stderr


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (penalties.oscar, ([1, np.nan], 1, 1), "x must be finite"),
        (penalties.oscar, ([[1]], 1, 1), "x must be a vector"),
        (penalties.oscar, (["1"], 1, 1), "x must hold real numbers"),
        (penalties.lme_oscar, ([1], -1, 1), "lam1"),
        (penalties.oscar_prox, ([1], 1, "1"), "lam2"),
        (penalties.lme_oscar_prox, ([1], 1, 1, -1), "step"),
        (penalties.moreau_oscar, ([1], 1, 1, 0), "gamma"),
        (penalties.group_gmc, ([1, 2], [0], np.eye(2)), "groups has 1"),
        (penalties.group_gmc, ([1, 2], [0, None], np.eye(2)), "groups has 1"),
        (penalties.group_gmc, ([1, 2], [0, 0], np.eye(3)), "B has 3"),
        (penalties.group_gmc, ([1], [0], [[1]], 0), "n must"),
    ],
)
def test_a_wrong_argument_is_named(function, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        function(*arguments)
