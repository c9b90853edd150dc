"""A sample whose rows are in memory, dense or sparse, and the products that it supplies."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from scipy import sparse

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.problem.moments import Moments
from grpgmc.problem.thin import times_few

CHUNK = 2**18  # Entries in a temporary array.


def centred(
    X: Matrix | sparse.sparray, weights: Vector, intercept: bool
) -> tuple[Matrix | sparse.csr_array, Vector]:
    """Return a copy of Xᵀ with a shift taken from each column, and the shift.

    It keeps a column near 1e9 from cancelling later. A sparse column is shifted only if
    it needs that, and it then has few zeros to lose.
    """
    shift = weights @ X / weights.sum() if intercept else np.zeros(X.shape[1])
    if sparse.issparse(X):
        columns = sparse.csr_array(X.T)
        shift *= shift**2 > 0.99 * (columns.power(2) @ weights) / weights.sum()
        ones = sparse.csr_array(np.ones((1, X.shape[0])))
        return columns - sparse.csr_array(shift[:, None]) @ ones, shift
    columns = np.empty(X.shape[::-1])
    for start in range(0, len(X), 512):  # In pieces, a transposition stays in the cache.
        np.subtract(X[start : start + 512].T, shift[:, None], out=columns[:, start : start + 512])
    return columns, shift


def dense(matrix: Matrix | sparse.sparray) -> Matrix:
    """Return a matrix as an ndarray."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


class Rows:
    """Some rows of a table. ``X`` has a row per column, and is shared between samples.

    Products are with the columns as centred on these rows, without forming them.
    """

    def __init__(
        self,
        X: Matrix | sparse.csr_array,
        y: Vector,
        weights: Vector,
        offset: Vector | None,
        intercept: bool,
        keep: Indices | None = None,
    ) -> None:
        self.X, self.intercept, self.is_subset = X, intercept, keep is not None
        self.is_dense = isinstance(X, np.ndarray)
        self._keep = slice(None) if keep is None else keep
        self.y, self.weight = y[self._keep], float(weights[self._keep].sum())
        self.offset = None if offset is None else offset[self._keep]
        self.shares = weights[self._keep] / self.weight
        self.count = len(self.y)

    @cached_property
    def mean(self) -> Vector:
        """The centre of the columns: zero without an intercept."""
        return self.X @ self._spread(self.shares) if self.intercept else np.zeros(self.X.shape[0])

    def columns(self, columns: Indices | slice) -> Matrix:
        """Return some centred columns, one in each row."""
        return dense(self.X[columns])[:, self._keep] - self.mean[columns, None]

    def predict(self, columns: Indices, coef: Matrix) -> Iterator[tuple[slice, Matrix]]:
        """Yield runs of rows, with Xb on them (uncentred) for each row b of coefficients."""
        X = self.X if isinstance(self.X, np.ndarray) else self.X[columns].tocsc()
        width = len(coef) + (len(columns) if X is self.X else 0)
        for run, rows in self._runs(width):
            part = X[:, rows] if X is not self.X else _gather(X, columns, rows)
            yield run, coef @ part

    def times(self, columns: Indices, coef: Matrix) -> Matrix:
        """Return the centred Xb for each row b of coefficients on some columns."""
        return (coef @ self.X[columns])[:, self._keep] - (coef @ self.mean[columns])[:, None]

    def transposed_times(self, values: Matrix) -> Matrix:
        """Return the centred Xᵀr for each row r of values, as the columns of the result."""
        if self.intercept:  # Centring r has the effect of centring X, and costs far less.
            values = values - values.sum(axis=1, keepdims=True) * self.shares
        values = self._spread(values)
        return times_few(self.X, values) if self.is_dense else self.X @ values.T

    def covariance_with(self, columns: Indices) -> Callable[[Matrix], Matrix]:
        """Return the function from rows of coefficients on some columns to Cov(X, Xb)."""
        if not isinstance(self.X, np.ndarray):
            part = self.X[columns]
            in_all, in_part = (np.bincount(M.indices, minlength=M.shape[1]) for M in (self.X, part))
            if in_all @ in_part <= 4 * self.X.nnz:  # The cross-products stay sparse.
                products = self.X @ (part * self._spread(self.shares)).T
                mean = self.mean[:, None]
                return lambda coef: products @ coef.T - mean @ (coef @ mean[columns]).T
        return lambda coef: self.transposed_times(self.times(columns, coef) * self.shares)

    def cross(self, left: Indices, right: Indices, weights: Vector) -> Matrix:
        """Return Σ w·x·xᵀ between two sets of centred columns."""
        if self.is_dense:
            return (self.columns(left) * weights) @ self.columns(right).T
        spread, a, b = self._spread(weights), self.X[left], self.X[right]
        product = dense(a @ sparse.diags_array(spread) @ b.T)
        product -= np.outer(self.mean[left], b @ spread - weights.sum() * self.mean[right])
        return product - np.outer(a @ spread, self.mean[right])

    def blocks(self, columns: Indices) -> Matrix:
        """Return the covariance matrix of the columns in each row of ``columns``."""
        (n_blocks, size), shares = columns.shape, self._spread(self.shares)
        result = np.empty((n_blocks, size, size))
        if self.is_dense:
            root, batch = np.sqrt(shares), max(1, CHUNK // (8 * size * len(shares)))
            for start in range(0, n_blocks, batch):
                part = self.X[columns[start : start + batch]]
                part -= self.mean[columns[start : start + batch], None]
                part *= root
                result[start : start + batch] = part @ part.transpose(0, 2, 1)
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
        part = self.X[columns]
        sums = (part * part) @ self._spread(np.vstack([self.shares, weights])).T
        return (sums[:, 1:] / np.maximum(sums[:, :1], 1e-300)).T

    def is_factor(self, columns: Indices) -> bool:
        """Tell whether the columns are known to be the indicators of one factor."""
        if self.is_dense:
            return False
        part = self.X[columns]
        return bool(np.all(part.data == 1) and part.sum(axis=0).max() <= 1)

    def response(self) -> tuple[float, float, Vector]:
        """Return the response's mean, its variance and its covariance with each column."""
        mean, deviation = self._centred_response()
        weighted = deviation * self.shares
        return mean, float(weighted @ deviation), self.transposed_times(weighted[None])[:, 0]

    def moments(self) -> Moments:
        """Return the moments of all columns and the response."""
        p, (mean, deviation) = self.X.shape[0], self._centred_response()
        covariance = np.zeros((p + 1, p + 1))
        if self.is_dense:
            for run, rows in self._runs(min(p, 256)):
                part = np.vstack([self.X[:, rows], deviation[run]])
                part[:p] -= self.mean[:, None]
                part *= np.sqrt(self.shares[run])
                covariance += part @ part.T
        else:
            covariance[:p, :p] = self.blocks(np.arange(p)[None])[0]
            _, covariance[p, p], covariance[p, :p] = self.response()
            covariance[:p, p] = covariance[p, :p]
        return Moments(self.count, self.weight, np.append(self.mean, mean), covariance)

    def _centred_response(self) -> tuple[float, Vector]:
        target = self.y if self.offset is None else self.y - self.offset
        if not self.intercept:
            return 0.0, target
        mean = float(self.shares @ target)
        mean += float(self.shares @ (target - mean))  # Twice, so that a constant leaves zeros.
        return mean, target - mean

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
        spread[..., self._keep] = values
        return spread


def _gather(X: Matrix, columns: Indices, rows: slice | Indices) -> Matrix:
    return X[columns, rows] if isinstance(rows, slice) else X[columns[:, None], rows]


Sample = Rows | Moments
