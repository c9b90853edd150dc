"""Sparse columns, with what makes their repeated products cheap."""

from functools import cached_property

import numpy as np
from scipy import sparse

from grpgmc.arrays import Indices, Matrix, Vector

FEW = 2  # Up to so many vectors are multiplied one by one, which spares transposing them.


class SparseColumns:
    """Columns, one in each row of ``values``. All samples of a table share one of these."""

    def __init__(self, values: sparse.csr_array) -> None:
        short = np.int32 if max(values.nnz, *values.shape) < 2**31 else np.int64  # Less to read.
        places = (each.astype(short, copy=False) for each in (values.indices, values.indptr))
        self.values = sparse.csr_array((values.data, *places), values.shape)

    def times(self, coef: Matrix) -> Matrix:
        """Return Xb for each row b of coefficients, in rows."""
        return _each(self._transposed, coef)

    def transposed_times(self, values: Matrix) -> Matrix:
        """Return Xᵀr for each row r of values, in rows."""
        return _each(self.values, values)

    def squares(self, weights: Matrix) -> Matrix:
        """Return Σ w·x² of each column, for each row w of weights."""
        X = self.values
        return _each(sparse.csr_array((X.data * X.data, X.indices, X.indptr), X.shape), weights)

    def cross_products(self, columns: Indices, weights: Vector) -> sparse.csr_array | None:
        """Return Σ w·x·xᵀ between some columns and all, or None if it would not be sparse."""
        part = self.values[columns]
        if np.diff(self._by_row.indptr)[part.indices].sum() > 4 * self.values.nnz:
            return None
        part.data = part.data * weights[part.indices]
        return part @ self._by_row

    @cached_property
    def _transposed(self) -> sparse.csc_array:
        """A view. SciPy would make it anew for each product, at more than a small one's cost."""
        return self.values.T

    @cached_property
    def _by_row(self) -> sparse.csr_array:
        """A copy, in which a product with a few columns reads only the rows that they fill."""
        return self._transposed.tocsr()


def _each(matrix: sparse.sparray, vectors: Matrix) -> Matrix:
    if not 0 < len(vectors) <= FEW:
        return (matrix @ vectors.T).T
    return np.array([matrix @ vector for vector in vectors])
