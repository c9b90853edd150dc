"""Products with the working columns Q of rows in memory, without forming all of Q."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector, begins_with
from grpgmc.matrix.dense import CHUNK
from grpgmc.matrix.rows import Rows
from grpgmc.standardize.map import Map


@dataclass(frozen=True)
class Basis:
    """Q = (X − mean)Tᵀ on a sample's rows. X is all their columns, or those that are ``used``."""

    rows: Rows
    map: Map
    used: Indices | None = None

    @cached_property
    def _formed(self) -> Matrix | None:
        """All of Qᵀ, where it is so small that forming it saves more time than it takes."""
        if (
            not self.rows.is_dense
            or self.used is not None
            or max(self.map.shape) * self.rows.count > CHUNK
        ):
            return None
        return np.ascontiguousarray(self.map.forward(self.rows.columns(slice(None))))

    def columns(self, which: Indices, out: Matrix | None = None) -> Matrix:
        """Return some columns of Q, one in each row."""
        out = np.empty((len(which), self.rows.count)) if out is None else out
        if self._formed is not None:
            return self._formed.take(which, axis=0, out=out, mode="clip")
        used, part = self._restrict(which)
        for run, values in self.rows.runs_of(used):
            out[:, run] = part.forward(values)
        return out

    def only(self, which: Indices) -> Basis:
        """Return the basis of some columns, for many products. Only sparse columns are copied."""
        used, part = self._restrict(which)
        return (
            Basis(self.rows, part, used)
            if self.rows.is_dense
            else Basis(self.rows.only(used), part)
        )

    def times(self, z: Matrix) -> Matrix:
        """Return Qz for each row z of coefficients."""
        return self.rows.times(self.used, self.map.backward(z))

    def transposed_times(self, values: Matrix) -> Matrix:
        """Return Qᵀr for each row r of values."""
        if self._formed is not None:
            return values @ self._formed.T
        products = self.rows.transposed_times(values, self.used)
        return np.ascontiguousarray(self.map.forward(products).T)

    def gram_with(self, which: Indices) -> Callable[[Matrix], Matrix]:
        """Return the function from rows of coefficients on some columns to rows of Gz."""
        used, part = self._restrict(which)
        covariance = self.rows.covariance_with(used)
        return lambda z: np.ascontiguousarray(self.map.forward(covariance(part.backward(z))).T)

    def mean_weights(self, weights: Matrix) -> Matrix:
        """Return roughly how much each row of weights scales the columns' variances."""
        squares = self.map.main * self.map.main
        return (squares @ self.rows.mean_weights(self._columns, weights).T).T / squares.sum(axis=1)

    def cross(self, left: Indices, right: Indices, weights: Vector) -> Matrix:
        """Return Qᵀ·diag(weights)·Q between two sets of columns."""
        a, left_map = self._restrict(left)
        b, right_map = self._restrict(right)
        return left_map.forward(right_map.forward(self.rows.cross(b, a, weights)).T)

    def gram(self, weights: Vector) -> Matrix:
        """Return Qᵀ·diag(weights)·Q."""
        return self.map.forward(self.map.forward(self.rows.gram(self._columns, weights)).T)

    @property
    def _columns(self) -> Indices:
        return np.arange(self.map.shape[1]) if self.used is None else self.used

    def _restrict(self, which: Indices) -> tuple[Indices, Map]:
        used, part = self.map.restrict(which)
        return used if self.used is None else self.used[used], part


@dataclass(frozen=True)
class BasisColumns:
    """A basis as `families.base.Columns`, after ``lead`` columns of ones: 1 or 0."""

    basis: Basis
    lead: int

    @property
    def count(self) -> int:
        """Their number."""
        return self.lead + self.basis.map.shape[0]

    def times(self, coef: Matrix) -> Matrix:
        """Return Xb for each row b of coefficients, in rows."""
        return self.basis.times(coef[:, self.lead :]) + coef[:, : self.lead].sum(1, keepdims=True)

    def transposed_times(self, values: Matrix) -> Matrix:
        """Return Xᵀr for each row r of values, in rows."""
        products = self.basis.transposed_times(values)
        return np.hstack([values.sum(axis=1, keepdims=True), products]) if self.lead else products

    def gram(self, weights: Vector) -> Matrix:
        """Return Xᵀ·diag(weights)·X."""
        gram = np.pad(self.basis.gram(weights), (self.lead, 0))
        if self.lead:
            gram[0] = gram[:, 0] = self.transposed_times(weights[None])[0]
        return gram

    def diagonals(self, weights: Matrix, variances: Vector) -> Matrix:
        """Return about the diagonal of the Gram matrix for each row of weights."""
        sums = weights.sum(axis=1, keepdims=True)[:, : self.lead]
        return np.hstack([sums, self.basis.mean_weights(weights)]) * variances

    def dense(self) -> None:
        """They are not held as numbers."""


class Kept:
    """The columns of a working set, which are kept while it only grows."""

    def __init__(self) -> None:
        self.which = np.empty(0, np.int64)
        self.values = np.empty((0, 0))
        self._room = self.values

    def grow(self, which: Indices, rows: int, make: Callable[[Indices, Matrix], object]) -> int:
        """Hold these columns, and return how many were there. ``make`` writes the new ones."""
        known = len(self.which) if begins_with(which, self.which) else 0
        if len(which) > len(self._room) or not known:
            if known * rows > CHUNK:  # Making them again costs less memory than a copy does.
                self.values = self._room = np.empty((0, rows))
            kept = self.values[:known].reshape(-1, rows)
            self._room = np.empty((len(which) + known // 8, rows))  # With some room to spare.
            self._room[: len(kept)] = kept
        else:
            kept = self.values
        if len(kept) < len(which):
            make(which[len(kept) :], self._room[len(kept) : len(which)])
        self.which = which
        self.values = self._room[: len(which)]
        return known
