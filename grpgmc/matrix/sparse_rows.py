"""Rows of a sparse table. Centring would fill the columns, so products take their means out."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.matrix.rows import Rows, dense
from grpgmc.matrix.sparse import SparseColumns


class SparseRows(Rows):
    """Some rows of a sparse table."""

    is_dense = False

    def __init__(
        self,
        table: SparseColumns,
        weights: Vector,
        is_centred: bool,
        keep: Indices | None = None,
        target: Matrix | None = None,
    ) -> None:
        super().__init__(table.values, weights, is_centred, keep, target)
        self._table = table

    def only(self, columns: Indices) -> Rows:
        return SparseRows(SparseColumns(self._part(columns)), self.shares, self.is_centred)

    def predictor(self, columns: Indices | None, coef: Matrix) -> Matrix:
        if columns is None:
            return self._table.times(coef)[:, self._keep]
        return coef @ self._part(columns)

    def covariance_with(self, columns: Indices) -> Callable[[Matrix], Matrix]:
        products = self._table.cross_products(columns, self._spread(self.shares))
        mean = self.mean
        if products is None:
            return super().covariance_with(columns)
        return lambda coef: (coef @ products).T - np.outer(mean, coef @ mean[columns])

    def cross(self, left: Indices, right: Indices, weights: Vector) -> Matrix:
        spread = self._spread(weights)
        a = self.X[left]
        b = self.X[right]
        if 4 * a.size > a.shape[0] * a.shape[1]:  # Filled columns, which sparse products crawl on.
            a = dense(a)
            b = a if right is left else b
        product = dense((a * spread) @ b.T)
        product -= np.outer(self.mean[left], b @ spread - weights.sum() * self.mean[right])
        return product - np.outer(a @ spread, self.mean[right])

    def blocks(self, columns: Indices) -> Matrix:
        n_blocks, size = columns.shape
        shares = self._spread(self.shares)
        result = np.empty((n_blocks, size, size))
        if size == 1 and 2 * n_blocks > len(self.mean):  # Picking them out would cost more.
            result[:, 0] = (self._table.squares(shares[None])[0] - self.mean**2)[columns]
        elif n_blocks < size * size:
            for k, block in enumerate(columns):
                result[k] = self.gram(block, self.shares)
        else:
            parts = [self.X[members] for members in columns.T]
            for a, b in zip(*np.triu_indices(size), strict=True):
                result[:, a, b] = result[:, b, a] = (parts[a] * parts[b]) @ shares
            result -= self.mean[columns][:, :, None] * self.mean[columns][:, None, :]
        # A variance is a difference here, which leaves rounding for a constant column.
        variances = np.einsum("bii->bi", result)
        variances *= variances > 1e-13 * self.mean[columns] ** 2
        return result

    def is_factor(self, columns: Indices) -> bool:
        part = self.X[columns]
        return bool(np.all(part.data == 1) and part.sum(axis=0).max() <= 1)

    def _project(self, columns: Indices | None, values: Matrix) -> Matrix:
        products = self._table.transposed_times(values).T
        return products if columns is None else products[columns]

    def _squares(self, columns: Indices, weights: Matrix) -> Matrix:
        return self._table.squares(weights)[:, columns]

    def _covariance(self, responses: Matrix) -> Matrix:
        among = self.blocks(np.arange(len(self.mean))[None])[0]
        weighted = responses * self.shares
        between = self.transposed_times(weighted)
        return np.block([[among, between], [between.T, weighted @ responses.T]])

    def _part(self, columns: Indices) -> sparse.csr_array:
        return self.X[columns] if self.keep is None else self.X[columns][:, self.keep]
