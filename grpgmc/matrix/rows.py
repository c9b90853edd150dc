"""A sample whose rows are in memory, dense or sparse, and the products that it supplies."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from scipy import sparse

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.matrix.dense import CHUNK, DenseColumns, run_length
from grpgmc.matrix.moments import Moments
from grpgmc.matrix.sparse import SparseColumns
from grpgmc.matrix.thin import FEW, combine, project

GRAM_LIMIT = 5_000  # The most columns for which a whole XᵀX is formed unasked: 200 MB.
LONG = 500  # Rows from which gathering a column takes longer than a call from Python does.


def check_size(rows: int, columns: int) -> None:
    """Refuse a dense matrix beyond the stated limit."""
    if rows * columns > 4 * GRAM_LIMIT**2:
        raise ValueError(
            f"This fit needs a dense {rows:,} × {columns:,} matrix, and the limit is "
            f"{4 * GRAM_LIMIT**2:,} entries. With so many columns use a positive lam, "
            'B="gram" and tie=1.'
        )


def centred(
    X: Matrix | sparse.sparray, weights: Vector, intercept: bool, order: Indices | None = None
) -> tuple[Matrix | sparse.csr_array, Vector]:
    """Return a copy of Xᵀ with a shift taken from each column and its rows in order, and the shift.

    It keeps a column near 1e9 from cancelling later. A sparse column is shifted only if
    it needs that, and it then has few zeros to lose.
    """
    shift = weights @ X / weights.sum() if intercept else np.zeros(X.shape[1])
    if sparse.issparse(X):
        columns = sparse.csr_array(X.T)
        shift *= shift**2 > 0.99 * (columns.power(2) @ weights) / weights.sum()
        ones = sparse.csr_array(np.ones((1, X.shape[0])))
        columns = columns - sparse.csr_array(shift[:, None]) @ ones
        return columns if order is None else columns[:, order], shift
    columns = np.empty(X.shape[::-1])
    for start in range(0, len(X), 512):  # In pieces, a transposition stays in the cache.
        run = slice(start, start + 512)
        np.subtract(X[run if order is None else order[run]].T, shift[:, None], out=columns[:, run])
    return columns, shift


def held(X: Matrix | sparse.csr_array) -> Matrix | SparseColumns:
    """Return columns in the form that `Rows` takes."""
    return X if isinstance(X, np.ndarray) else SparseColumns(X)


def dense(matrix: Matrix | sparse.sparray) -> Matrix:
    """Return a matrix as an ndarray."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


class Rows:
    """Some rows of a table. ``X`` has a row per column, and is shared between samples.

    Products are with the columns as centred on these rows, without forming them. A row that is
    twice in ``keep`` counts twice. ``target`` is for least squares, with a row per response.
    """

    def __init__(
        self,
        X: Matrix | SparseColumns,
        weights: Vector,
        is_centred: bool,
        keep: Indices | None = None,
        target: Matrix | None = None,
    ) -> None:
        self.is_centred, self.keep, self._target = is_centred, keep, target
        self._sparse = X if isinstance(X, SparseColumns) else None
        self.X = X.values if isinstance(X, SparseColumns) else X
        self.is_dense = self._sparse is None
        self._keep = slice(None) if keep is None else keep
        self.weight = float(weights[self._keep].sum())
        self.shares = weights[self._keep] / self.weight
        self.count = len(self.shares)
        self._repeats = keep is not None and bool(np.any(keep[1:] <= keep[:-1]))

    @cached_property
    def mean(self) -> Vector:
        """The centre of the columns: zero if they are not centred."""
        return self.X @ self._spread(self.shares) if self.is_centred else np.zeros(self.X.shape[0])

    def rows(self) -> "Rows":
        """Return the rows behind this sample."""
        return self

    def only(self, columns: Indices) -> "Rows":
        """Return a copy of these rows of some columns, for many products."""
        return Rows(held(self._part(columns)), self.shares, self.is_centred)

    def columns(self, columns: Indices | slice) -> Matrix:
        """Return some centred columns, one in each row."""
        values = dense(self.X[columns])
        if self.keep is not None:
            values = values.take(self.keep, axis=1)
        return values - self.mean[columns, None]

    def runs_of(self, columns: Indices) -> Iterator[tuple[slice, Matrix]]:
        """Yield runs of rows, with some centred columns on them, in little memory."""
        if not self.is_dense or len(columns) * self.count <= CHUNK:
            yield slice(None), self.columns(columns)
            return
        for run, rows in self._runs(2 * len(columns)):
            part = _gather(self.X, columns, rows)
            yield run, np.subtract(part, self.mean[columns, None], out=part)

    def predictor(self, columns: Indices | None, coef: Matrix) -> Matrix:
        """Return the uncentred Xb for each row b of coefficients on some columns, or on all."""
        if columns is None:
            return (self._sparse.times(coef) if self._sparse else coef @ self.X)[:, self._keep]
        if not self.is_dense or len(columns) * self.count <= CHUNK:
            return coef @ self._part(columns)
        if len(coef) <= FEW and 2 * self.count > self.X.shape[1]:  # Skipping rows would not pay.
            product = combine(self.X, columns, coef)
            return product if self.keep is None else product.take(self.keep, axis=1)
        product = np.empty((len(coef), self.count))
        for run, rows in self._runs(len(columns)):
            np.matmul(coef, _gather(self.X, columns, rows), out=product[:, run])
        return product

    def times(self, columns: Indices | None, coef: Matrix) -> Matrix:
        """Return the centred Xb for each row b of coefficients on some columns, or on all."""
        product = self.predictor(columns, coef)
        product -= (coef @ (self.mean if columns is None else self.mean[columns]))[:, None]
        return product

    def transposed_times(self, values: Matrix, columns: Indices | None = None) -> Matrix:
        """Return the centred Xᵀr for each row r of values, as the columns of the result.

        It is on some columns, or on all.
        """
        if self.is_centred:  # Centring r has the effect of centring X, and costs far less.
            values = values - values.sum(axis=1, keepdims=True) * self.shares
        values = self._spread(values)
        if self._sparse:
            return self._sparse.transposed_times(values).T[
                slice(None) if columns is None else columns
            ]
        return project(self.X, columns, values)

    def covariance_with(self, columns: Indices) -> Callable[[Matrix], Matrix]:
        """Return the function from rows of coefficients on some columns to Cov(X, Xb)."""
        shares, mean = self._spread(self.shares), self.mean[:, None]
        if self._sparse and (products := self._sparse.cross_products(columns, shares)) is not None:
            return lambda coef: (coef @ products).T - mean @ (coef @ mean[columns]).T
        return lambda coef: self.transposed_times(self.times(columns, coef) * self.shares)

    def cross(self, left: Indices, right: Indices, weights: Vector) -> Matrix:
        """Return Σ w·x·xᵀ between two sets of centred columns."""
        if self.is_dense:
            return (self.columns(left) * weights) @ self.columns(right).T
        spread, a, b = self._spread(weights), self.X[left], self.X[right]
        if 4 * a.size > a.shape[0] * a.shape[1]:  # Filled columns, which sparse products crawl on.
            a = dense(a)
            b = a if right is left else b
        product = dense((a * spread) @ b.T)
        product -= np.outer(self.mean[left], b @ spread - weights.sum() * self.mean[right])
        return product - np.outer(a @ spread, self.mean[right])

    def gram(self, columns: Indices, weights: Vector) -> Matrix:
        """Return Σ w·x·xᵀ among some centred columns."""
        if not self.is_dense:
            return self.cross(columns, columns, weights)
        gram, spread = np.zeros((len(columns),) * 2), self._spread(weights)
        for part, run in self._centred_runs(columns):
            gram += DenseColumns(part).gram(spread[run])
        return gram

    def blocks(self, columns: Indices) -> Matrix:
        """Return the covariance matrix of the columns in each row of ``columns``."""
        (n_blocks, size), shares = columns.shape, self._spread(self.shares)
        result = np.empty((n_blocks, size, size))
        if self._sparse is None:
            root, batch = np.sqrt(shares), max(1, CHUNK // (8 * size * len(shares)))
            for start in range(0, n_blocks, batch):
                part = self.X[columns[start : start + batch]]
                part -= self.mean[columns[start : start + batch], None]
                part *= root
                if len(part) == 1:  # A symmetric product, at half the cost.
                    result[start] = part[0] @ part[0].T
                else:
                    result[start : start + batch] = part @ part.transpose(0, 2, 1)
        elif size == 1 and 2 * n_blocks > len(self.mean):  # Picking them out would cost more.
            result[:, 0] = (self._sparse.squares(shares[None])[0] - self.mean**2)[columns]
        elif n_blocks < size * size:
            for k, block in enumerate(columns):
                result[k] = self.cross(block, block, self.shares)
        else:
            parts = [self.X[members] for members in columns.T]
            for a, b in zip(*np.triu_indices(size), strict=True):
                result[:, a, b] = result[:, b, a] = (parts[a] * parts[b]) @ shares
            result -= self.mean[columns][:, :, None] * self.mean[columns][:, None, :]
        # A sparse variance is a difference, which leaves rounding for a constant column.
        variances = np.einsum("bii->bi", result)
        variances *= self.is_dense or variances > 1e-13 * self.mean[columns] ** 2
        return result

    def mean_weights(self, columns: Indices, weights: Matrix) -> Matrix:
        """Return, for each row w of weights, Σ w·x² over Σ shares·x² of some columns."""
        weights = self._spread(np.vstack([self.shares, weights]))
        if self._sparse:
            sums = self._sparse.squares(weights)[:, columns]
        else:
            runs = self._centred_runs(columns)
            sums = np.sum([weights[:, run] @ (part * part).T for part, run in runs], axis=0)
        return sums[1:] / np.maximum(sums[:1], 1e-300)

    def is_factor(self, columns: Indices) -> bool:
        """Tell whether the columns are known to be the indicators of one factor."""
        if self.is_dense:
            return False
        part = self.X[columns]
        return bool(np.all(part.data == 1) and part.sum(axis=0).max() <= 1)

    def response(self) -> tuple[Vector, Vector, Matrix]:
        """Return each response's mean, its variance, and in a column its covariances with X."""
        mean, deviation = self.centred_response()
        weighted = deviation * self.shares
        return mean, np.sum(weighted * deviation, axis=1), self.transposed_times(weighted)

    def moments(self) -> Moments:
        """Return the moments of all columns and the responses."""
        p, (mean, deviation) = self.X.shape[0], self.centred_response()
        covariance = np.zeros((p + len(mean),) * 2)
        if self.is_dense:
            for run, rows in self._runs(min(p, 256)):
                part = np.vstack([self.X[:, rows], deviation[:, run]])
                part[:p] -= self.mean[:, None]
                part *= np.sqrt(self.shares[run])
                covariance += part @ part.T
        else:
            covariance[:p, :p] = self.blocks(np.arange(p)[None])[0]
            covariance[p:, p:] = (deviation * self.shares) @ deviation.T
            covariance[:p, p:] = self.response()[2]
            covariance[p:, :p] = covariance[:p, p:].T
        centre = np.append(self.mean, mean)
        return Moments(self.count, self.weight, centre, covariance, len(mean), self.rows)

    def centred_response(self) -> tuple[Vector, Matrix]:
        """Return each response's mean, and its deviations from that."""
        assert self._target is not None
        target = self._target[:, self._keep]
        if not self.is_centred:
            return np.zeros(len(target)), target
        mean = target @ self.shares
        mean += (target - mean[:, None]) @ self.shares  # Twice, so that a constant leaves zeros.
        return mean, target - mean[:, None]

    def _part(self, columns: Indices) -> Matrix | sparse.csr_array:
        """Return a copy of some columns on these rows."""
        if self.is_dense:
            return _gather(self.X, columns, self._keep)
        return self.X[columns] if self.keep is None else self.X[columns][:, self.keep]

    def _centred_runs(self, columns: Indices) -> Iterator[tuple[Matrix, slice]]:
        """Yield some centred columns on runs of all the table's rows, which need no picking out."""
        length = run_length(len(columns))
        for start in range(0, self.X.shape[1], length):
            part = self.X[columns, start : start + length]
            yield (
                np.subtract(part, self.mean[columns, None], out=part),
                slice(start, start + length),
            )

    def _runs(self, width: int) -> Iterator[tuple[slice, slice | Indices]]:
        """Yield runs of the sample's rows, with their places in the table."""
        length = max(64, CHUNK // max(width, 1))
        for start in range(0, self.count, length):
            run = slice(start, start + length)
            yield run, run if isinstance(self._keep, slice) else self._keep[run]

    def _spread(self, values: Matrix) -> Matrix:
        """Return values for all rows of the table, with zeros outside the sample."""
        if isinstance(self._keep, slice):
            return values
        spread = np.zeros((*values.shape[:-1], self.X.shape[1]))
        for out, row in zip(np.atleast_2d(spread), np.atleast_2d(values), strict=True):
            if self._repeats:
                np.add.at(out, self._keep, row)
            else:  # Row by row is twice as fast as all at once.
                out[self._keep] = row
        return spread


def _gather(X: Matrix, columns: Indices, rows: slice | Indices) -> Matrix:
    """Return a copy of some rows of some columns. Two indices at once are slow for many rows."""
    if isinstance(rows, slice):
        return X[columns, rows]
    if len(rows) < LONG:
        return X[columns[:, None], rows]
    part = np.empty((len(columns), len(rows)))
    for column, out in zip(columns, part, strict=True):
        X[column].take(rows, out=out, mode="clip")
    return part


Sample = Rows | Moments
