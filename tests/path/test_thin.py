"""The compiled products agree with numpy's."""

import numpy as np
import pytest

from grpgmc.matrix.thin import CACHED, combine, project


@pytest.mark.parametrize("columns", [[3], [6, 0, 2], [1, 2, 3, 4], [8, 7, 0, 1, 5, 3]])
@pytest.mark.parametrize("count", [1, 2, 3, 9])
@pytest.mark.parametrize("rows", [21, CACHED + 5])
def test_products_with_some_columns(columns, count, rows):
    rng, columns = np.random.default_rng(0), np.array(columns)
    X, vectors = rng.standard_normal((9, rows)), rng.standard_normal((count, rows))
    coef = rng.standard_normal((count, len(columns))) * (columns != 2)
    np.testing.assert_allclose(project(X, None, vectors), X @ vectors.T, atol=1e-11)
    np.testing.assert_allclose(project(X, columns, vectors), X[columns] @ vectors.T, atol=1e-11)
    np.testing.assert_allclose(combine(X, columns, coef), coef @ X[columns], atol=1e-13)
