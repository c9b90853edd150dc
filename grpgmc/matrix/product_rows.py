"""Rows of a table with surfaces. Its columns are formed only for Gram matrices, in runs of rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.matrix.dense import CHUNK, DenseColumns
from grpgmc.matrix.products import ProductMatrix
from grpgmc.matrix.rows import Rows

FORMED = 16 * CHUNK  # Entries at a time. Shorter runs would evaluate the margins too often.


@dataclass(frozen=True)
class ProductColumns:
    """A `ProductMatrix` with a row per column, as a sample holds its table."""

    matrix: ProductMatrix

    @property
    def shape(self) -> tuple[int, int]:
        """The columns and rows."""
        return self.matrix.shape[::-1]

    @property
    def size(self) -> int:
        """About the entries that a product with a vector reads."""
        return self.matrix.size

    def __matmul__(self, values: Vector) -> Vector:
        return values @ self.matrix

    def __getitem__(self, columns: Indices | slice) -> Matrix:
        return self.matrix[:, columns].toarray().T

    def with_values(self, columns: Indices, values: Matrix) -> ProductColumns:
        """Return the table with other values in some of its plain columns."""
        plain = (
            self.matrix.plain.copy()
            if isinstance(self.matrix.plain, np.ndarray)
            else self.matrix.plain.tolil()
        )
        plain[:, self.matrix.functions[columns, 1]] = values.T
        return ProductColumns(
            replace(self.matrix, plain=plain if isinstance(plain, np.ndarray) else plain.tocsc())
        )


class ProductRows(Rows):
    """Some rows of a table with surfaces."""

    X: ProductColumns
    is_dense = False

    @cached_property
    def _own(self) -> ProductMatrix:
        return self.X.matrix[self._keep]

    def only(self, columns: Indices) -> Rows:
        rows = ProductRows(ProductColumns(self._own[:, columns]), self.shares, self.is_centred)
        rows.mean = self.mean[columns]
        return rows

    def runs_of(self, columns: Indices) -> Iterator[tuple[slice, Matrix]]:
        part = self._own[:, columns]
        length = max(256, FORMED // max(len(columns), 1))
        for start in range(0, self.count, length):
            run = slice(start, start + length)
            values = part[run].toarray().T
            values -= self.mean[columns, None]
            yield run, values

    def predictor(self, columns: Indices | None, coef: Matrix) -> Matrix:
        return self._part(columns).times(coef)

    def covariance_with(self, columns: Indices) -> Callable[[Matrix], Matrix]:
        part = self._part(columns)

        def covariance(coef: Matrix) -> Matrix:
            fitted = part.times(coef) - (coef @ self.mean[columns])[:, None]
            return self.transposed_times(fitted * self.shares)

        return covariance

    def cross(self, left: Indices, right: Indices, weights: Vector) -> Matrix:
        product = np.zeros((len(left), len(right)))
        if np.array_equal(left, right):
            for run, values in self.runs_of(left):
                product += DenseColumns(values).gram(weights[run])
            return product
        for run, values in self.runs_of(np.append(left, right)):
            product += (values[: len(left)] * weights[run]) @ values[len(left) :].T
        return product

    def blocks(self, columns: Indices) -> Matrix:
        """The variance of a single product is a little too large, as `squared` is."""
        if columns.shape[1] == 1 and not self._own.is_plain[columns].all():
            own = columns[:, 0]
            squares = self.shares @ self._own[:, own].squared()
            variances = squares - self.mean[own] ** 2
            return (variances * (variances > 1e-13 * squares))[:, None, None]
        return np.array([self.gram(block, self.shares) for block in columns])

    def is_factor(self, columns: Indices) -> bool:
        if not self._own.is_plain[columns].all() or isinstance(self._own.plain, np.ndarray):
            return False
        part = self._own[:, columns].plain
        return bool(np.all(part.data == 1) and part.sum(axis=1).max() <= 1)

    def _project(self, columns: Indices | None, values: Matrix) -> Matrix:
        matrix = self.X.matrix if columns is None else self.X.matrix[:, columns]
        return matrix.transposed_times(values).T

    def _squares(self, columns: Indices, weights: Matrix) -> Matrix:
        return weights @ self.X.matrix[:, columns].squared()

    def _covariance(self, responses: Matrix) -> Matrix:
        weighted = responses * self.shares
        between = self.transposed_times(weighted)
        among = self.gram(np.arange(len(self.mean)), self.shares)
        return np.block([[among, between], [between.T, weighted @ responses.T]])

    def _part(self, columns: Indices | None) -> ProductMatrix:
        if columns is None or np.array_equal(columns, np.arange(len(self.mean))):
            return self._own
        return self._own[:, columns]
