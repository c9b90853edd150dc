"""Rows of a dense table. Products go through them in runs, and so need little memory."""

from collections.abc import Iterator

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.matrix.dense import CHUNK, DenseColumns, run_length
from grpgmc.matrix.rows import Rows
from grpgmc.matrix.thin import FEW, combine, project

LONG = 500  # Rows from which gathering a column takes longer than a call from Python does.


class DenseRows(Rows):
    """Some rows of a dense table."""

    is_dense = True

    def only(self, columns: Indices) -> Rows:
        return DenseRows(self._gather(columns, self._keep), self.shares, self.is_centred)

    def runs_of(self, columns: Indices) -> Iterator[tuple[slice, Matrix]]:
        if len(columns) * self.count <= CHUNK:
            yield from super().runs_of(columns)
            return
        for run, rows in self._runs(2 * len(columns)):
            yield run, self._centred(columns, rows)

    def predictor(self, columns: Indices | None, coef: Matrix) -> Matrix:
        if columns is None:
            return (coef @ self.X)[:, self._keep]
        if len(columns) * self.count <= CHUNK:
            return coef @ self._gather(columns, self._keep)
        if self.keep is None and len(coef) > 4 and np.array_equal(columns, np.arange(len(self.X))):
            return coef @ self.X  # With nothing to copy, BLAS is faster for more than a few.
        if len(coef) <= FEW and 2 * self.count > self.X.shape[1]:  # Skipping rows would not pay.
            product = combine(self.X, columns, coef)
            return product if self.keep is None else product.take(self.keep, axis=1)
        product = np.empty((len(coef), self.count))
        for run, rows in self._runs(len(columns)):
            np.matmul(coef, self._gather(columns, rows), out=product[:, run])
        return product

    def cross(self, left: Indices, right: Indices, weights: Vector) -> Matrix:
        return (self.columns(left) * weights) @ self.columns(right).T

    def gram(self, columns: Indices, weights: Vector) -> Matrix:
        gram = np.zeros((len(columns),) * 2)
        spread = self._spread(weights)
        for run in self._table_runs(len(columns)):
            gram += DenseColumns(self._centred(columns, run)).gram(spread[run])
        return gram

    def blocks(self, columns: Indices) -> Matrix:
        n_blocks, size = columns.shape
        root = np.sqrt(self._spread(self.shares))
        result = np.empty((n_blocks, size, size))
        batch = max(1, CHUNK // (8 * size * len(root)))
        for start in range(0, n_blocks, batch):
            part = self.X[columns[start : start + batch]]
            part -= self.mean[columns[start : start + batch], None]
            part *= root
            if len(part) == 1:  # A symmetric product, at half the cost.
                result[start] = part[0] @ part[0].T
            else:
                result[start : start + batch] = part @ part.transpose(0, 2, 1)
        return result

    def _project(self, columns: Indices | None, values: Matrix) -> Matrix:
        return project(self.X, columns, values)

    def _squares(self, columns: Indices, weights: Matrix) -> Matrix:
        runs = self._table_runs(len(columns))
        return np.sum([weights[:, run] @ self._centred(columns, run).T ** 2 for run in runs], 0)

    def _covariance(self, responses: Matrix) -> Matrix:
        p = len(self.X)
        covariance = np.zeros((p + len(responses),) * 2)
        for run, rows in self._runs(min(p, 256)):
            part = np.vstack([self.X[:, rows], responses[:, run]])
            part[:p] -= self.mean[:, None]
            part *= np.sqrt(self.shares[run])
            covariance += part @ part.T
        return covariance

    def _runs(self, width: int) -> Iterator[tuple[slice, slice | Indices]]:
        """Yield runs of the sample's rows, with their places in the table."""
        length = max(64, CHUNK // max(width, 1))
        for start in range(0, self.count, length):
            run = slice(start, start + length)
            yield run, run if isinstance(self._keep, slice) else self._keep[run]

    def _table_runs(self, width: int) -> Iterator[slice]:
        """Yield runs of all the table's rows, which need no picking out."""
        length = run_length(width)
        return (slice(start, start + length) for start in range(0, self.X.shape[1], length))

    def _centred(self, columns: Indices, rows: slice | Indices) -> Matrix:
        part = self._gather(columns, rows)
        return np.subtract(part, self.mean[columns, None], out=part)

    def _gather(self, columns: Indices, rows: slice | Indices) -> Matrix:
        """Return a copy of some of the table's entries. Two indices are slow for many rows."""
        if isinstance(rows, slice):
            return self.X[columns, rows]
        if len(rows) < LONG:
            return self.X[columns[:, None], rows]
        part = np.empty((len(columns), len(rows)))
        for column, out in zip(columns, part, strict=True):
            self.X[column].take(rows, out=out, mode="clip")
        return part
