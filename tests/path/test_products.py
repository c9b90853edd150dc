"""The matrix of curves and surfaces, against the columns that it stands for."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from grpgmc.matrix.products import Margin, Product, ProductMatrix


def matrices(rng, n=23, is_sparse=False, has_gaps=False):
    margins, values = [], []
    for is_between in rng.random(4) < 0.5:
        nodes = rng.integers(2, 7)
        places = rng.uniform(0, nodes - 1, n) if is_between else rng.integers(0, nodes, n) * 1.0
        places[0] = nodes - 1
        places[rng.integers(1, n, int(has_gaps))] = np.nan
        table = rng.normal(size=(rng.integers(1, 5), nodes))
        margins.append(Margin(places, table))
        values.append([np.interp(places, range(nodes), row) for row in table])
    plain = rng.normal(size=(n, 3))
    columns, products = [plain[:, 0]], []
    for a, b in (0, 1), (2, None), (1, 3), (3, 2), (0, 2):
        other = [1.0] if b is None else values[b]
        pairs = rng.permutation([(i, j) for i in range(len(values[a])) for j in range(len(other))])
        products.append(Product(len(columns) + np.arange(len(pairs)), a, b, pairs))
        columns += [values[a][i] * other[j] for i, j in pairs]
    held = sparse.csc_array(plain) if is_sparse else plain
    return ProductMatrix.of(held, margins, products), np.column_stack([*columns, plain[:, 1:]])


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 10_000), st.integers(1, 5), st.booleans())
def test_products_and_selections_are_those_of_the_columns(seed, count, is_sparse):
    rng = np.random.default_rng(seed)
    whole, dense = matrices(rng, is_sparse=is_sparse)
    rows, columns = rng.integers(0, len(dense), 9), rng.permutation(dense.shape[1])[:11]
    for X, wanted in (whole, dense), (whole[rows, columns], dense[rows][:, columns]):
        coef = rng.normal(size=(X.shape[1], count)) * (rng.random((X.shape[1], 1)) < 0.6)
        values = rng.normal(size=(count, X.shape[0]))
        assert_allclose(X.toarray(), wanted, atol=1e-12)
        assert_allclose(X @ coef, wanted @ coef, atol=1e-12)
        assert_allclose(X @ coef[:, 0], wanted @ coef[:, 0], atol=1e-12)
        assert_allclose(values @ X, values @ wanted, atol=1e-12)
        assert np.all(X.squared().toarray() >= wanted**2 - 1e-12)


def test_a_gap_spoils_its_own_row_alone():
    X, dense = matrices(np.random.default_rng(0), has_gaps=True)
    assert 0 < np.isnan(dense).any(axis=1).sum() <= 4
    assert_allclose(X.toarray(), dense, atol=1e-12)
    assert_allclose(X @ np.ones(X.shape[1]), dense.sum(axis=1), atol=1e-12)
