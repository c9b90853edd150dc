import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from grpgmc import datasets
from grpgmc.penalties.ties import tie_columns

quick = settings(derandomize=True, deadline=None, max_examples=50)
TIES = (0.7, 1, 0.9, 0.3, 0.5, 0.1, 0)


def correlation(p):
    return np.corrcoef(datasets.correlated(15, p, rho=-0.8, seed=p).X.T)


def relations(labels, signs):
    return np.outer(signs, signs) * (labels[:, None] == labels)


@quick
@given(st.integers(2, 60))
def test_clusters_are_those_of_scipy_numbered_by_first_member(p):
    matrix = correlation(p)
    tree = hierarchy.linkage(squareform(1 - np.abs(matrix), checks=False), "average")
    for tie, (labels, signs) in zip(TIES, tie_columns(matrix, TIES), strict=True):
        expected = hierarchy.fcluster(tree, 1 - tie, "distance")
        assert_array_equal(labels[:, None] == labels, expected[:, None] == expected)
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


def test_copies_are_aligned_and_a_constant_stays_alone():
    x = np.arange(5.0)
    with np.errstate(invalid="ignore"):
        matrix = np.corrcoef([x, x * 0, -x, 2 * x])
    (labels, signs), untied = tie_columns(matrix, [0.9, 1])
    assert_array_equal(labels, [0, 1, 0, 0])
    assert_array_equal(signs, [1, 1, -1, 1])
    assert_array_equal(untied, [np.arange(4), np.ones(4)])
    assert_array_equal(tie_columns(np.ones((1, 1)), [0.5]), [([0], [1])])
