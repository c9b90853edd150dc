"""A sample whose rows are in memory, and the products that it supplies."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.matrix.moments import Moments

GRAM_LIMIT = 5_000  # The most columns for which a whole XᵀX is formed unasked: 200 MB.

type Held = Any  # A Matrix or a csr_array, as the subclass of `Rows` has it.


def check_size(rows: int, columns: int) -> None:
    """Refuse a dense matrix beyond the stated limit."""
    if rows * columns > 4 * GRAM_LIMIT**2:
        raise ValueError(
            f"This fit needs a dense {rows:,} × {columns:,} matrix, and the limit is "
            f"{4 * GRAM_LIMIT**2:,} entries. With so many columns use a positive lam, "
            'B="gram" and tie=1.'
        )


def dense(matrix: Matrix | sparse.sparray) -> Matrix:
    """Return a matrix as an ndarray."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


class Rows(ABC):
    """Some rows of a table. ``X`` has a row per column, and is shared between samples.

    Products are with the columns as centred on these rows, without forming them. A row that is
    twice in ``keep`` counts twice. ``target`` is for least squares, with a row per response.
    """

    is_dense: ClassVar[bool]

    def __init__(
        self,
        X: Held,
        weights: Vector,
        is_centred: bool,
        keep: Indices | None = None,
        target: Matrix | None = None,
    ) -> None:
        self.X = X
        self.is_centred = is_centred
        self.keep = keep
        self._target = target
        self._keep = slice(None) if keep is None else keep
        self.weight = float(weights[self._keep].sum())
        self.shares = weights[self._keep] / self.weight
        self.count = len(self.shares)
        self._repeats = keep is not None and bool(np.any(keep[1:] <= keep[:-1]))

    @cached_property
    def mean(self) -> Vector:
        """The centre of the columns: zero if they are not centred."""
        return self.X @ self._spread(self.shares) if self.is_centred else np.zeros(self.X.shape[0])

    def rows(self) -> Rows:
        """Return the rows behind this sample."""
        return self

    @abstractmethod
    def only(self, columns: Indices) -> Rows:
        """Return a copy of these rows of some columns, for many products."""

    def columns(self, columns: Indices | slice) -> Matrix:
        """Return some centred columns, one in each row."""
        values = dense(self.X[columns])
        if self.keep is not None:
            values = values.take(self.keep, axis=1)
        return values - self.mean[columns, None]

    def runs_of(self, columns: Indices) -> Iterator[tuple[slice, Matrix]]:
        """Yield runs of rows, with some centred columns on them."""
        yield slice(None), self.columns(columns)

    @abstractmethod
    def predictor(self, columns: Indices | None, coef: Matrix) -> Matrix:
        """Return the uncentred Xb for each row b of coefficients on some columns, or on all."""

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
        return self._project(columns, self._spread(values))

    def covariance_with(self, columns: Indices) -> Callable[[Matrix], Matrix]:
        """Return the function from rows of coefficients on some columns to Cov(X, Xb)."""
        return lambda coef: self.transposed_times(self.times(columns, coef) * self.shares)

    @abstractmethod
    def cross(self, left: Indices, right: Indices, weights: Vector) -> Matrix:
        """Return Σ w·x·xᵀ between two sets of centred columns."""

    def gram(self, columns: Indices, weights: Vector) -> Matrix:
        """Return Σ w·x·xᵀ among some centred columns."""
        return self.cross(columns, columns, weights)

    @abstractmethod
    def blocks(self, columns: Indices) -> Matrix:
        """Return the covariance matrix of the columns in each row of ``columns``."""

    def mean_weights(self, columns: Indices, weights: Matrix) -> Matrix:
        """Return, for each row w of weights, Σ w·x² over Σ shares·x² of some columns."""
        sums = self._squares(columns, self._spread(np.vstack([self.shares, weights])))
        return sums[1:] / np.maximum(sums[:1], 1e-300)

    def is_factor(self, columns: Indices) -> bool:
        """Tell whether the columns are known to be the indicators of one factor."""
        return False

    def response(self) -> tuple[Vector, Vector, Matrix]:
        """Return each response's mean, its variance, and in a column its covariances with X."""
        mean, deviation = self.centred_response()
        weighted = deviation * self.shares
        return mean, np.sum(weighted * deviation, axis=1), self.transposed_times(weighted)

    def moments(self) -> Moments:
        """Return the moments of all columns and the responses."""
        mean, deviation = self.centred_response()
        centre = np.append(self.mean, mean)
        covariance = self._covariance(deviation)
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

    @abstractmethod
    def _project(self, columns: Indices | None, values: Matrix) -> Matrix:
        """Return X[columns] @ values.T, for values on all rows of the table."""

    @abstractmethod
    def _squares(self, columns: Indices, weights: Matrix) -> Matrix:
        """Return Σ w·x² of some columns, for each row w of weights on all rows of the table."""

    @abstractmethod
    def _covariance(self, responses: Matrix) -> Matrix:
        """Return the covariance matrix of all columns, followed by the centred responses."""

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


Sample = Rows | Moments
