from itertools import combinations

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from grpgmc import datasets
from grpgmc.norms.ties import Linkage

quick = settings(derandomize=True, deadline=None, max_examples=50)
TIES = (0.7, 1, 0.9, 0.3, 0.5, 0.1, 0)


def correlation(p):
    return np.corrcoef(datasets.correlated(15, p, rho=-0.8, seed=p).X.T)


def tie_columns(matrix, ties):
    return list(map(Linkage(matrix).cut, ties))


def joined_by_hand(size, tie):
    clusters = [[j] for j in range(len(size))]
    while len(clusters) > 1 and tie < 1:
        best, a, b = max((size[np.ix_(a, b)].mean(), a, b) for a, b in combinations(clusters, 2))
        if best < tie:
            break
        clusters = [c for c in clusters if c not in (a, b)] + [sorted(a + b)]
    return clusters


def tied_by_hand(size, tie):
    for cluster in joined_by_hand(size, tie):
        inside = [size[pair] for pair in combinations(cluster, 2)]
        outside = [size[j, cluster].mean() for j in range(len(size)) if j not in cluster]
        if tie >= 0.7 or (len(cluster) >= 3 and np.mean(inside) >= 1.5 * max(outside, default=0)):
            yield cluster
        else:
            yield from (part for part in joined_by_hand(size, 0.7) if part[0] in cluster)


def relations(labels, signs):
    return np.outer(signs, signs) * (labels[:, None] == labels)


@quick
@given(st.integers(2, 16))
def test_clusters_follow_the_rule_and_are_numbered_by_first_member(p):
    matrix = correlation(p)
    for tie, (labels, signs) in zip(TIES, tie_columns(matrix, TIES), strict=True):
        found = [np.flatnonzero(labels == k).tolist() for k in range(labels.max() + 1)]
        assert found == sorted(tied_by_hand(np.abs(matrix), tie))
        numbers, firsts = np.unique(labels, return_index=True)
        assert_array_equal(numbers, np.argsort(firsts))
        assert_array_equal(signs[firsts], 1)
    assert_array_equal(matrix, correlation(p))


@quick
@given(st.integers(2, 60))
def test_order_and_negation_pass_through(p):
    matrix, rng = correlation(p), np.random.default_rng(p)
    order, flips = np.ix_(*2 * [rng.permutation(p)]), rng.choice([-1.0, 1.0], p)
    flip = np.outer(flips, flips)
    changed = tie_columns(matrix[order] * flip, TIES)
    for before, after in zip(tie_columns(matrix, TIES), changed, strict=True):
        assert_array_equal(relations(*after), relations(*before)[order] * flip)


def test_a_loose_pair_is_not_tied_but_a_loose_group_that_stands_apart_is():
    blocks = np.array([0, 0, 1, 1, 1])
    matrix = np.where(blocks[:, None] == blocks, 0.5, 0.1) + 0.5 * np.eye(5)
    assert_array_equal(Linkage(matrix).cut(0.4)[0], [0, 1, 2, 2, 2])
    matrix[0, 2:] = matrix[2:, 0] = 0.35
    assert_array_equal(Linkage(matrix).cut(0.4)[0], np.arange(5))


def test_copies_are_aligned_and_a_constant_stays_alone():
    x = np.arange(5.0)
    with np.errstate(invalid="ignore"):
        matrix = np.corrcoef([x, x * 0, -x, 2 * x])
    (labels, signs), untied = tie_columns(matrix, [0.9, 1])
    assert_array_equal(labels, [0, 1, 0, 0])
    assert_array_equal(signs, [1, 1, -1, 1])
    assert_array_equal(untied, [np.arange(4), np.ones(4)])
    assert_array_equal(tie_columns(np.ones((1, 1)), [0.5]), [([0], [1])])
