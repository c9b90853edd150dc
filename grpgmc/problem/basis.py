"""Products with the working columns Q of rows in memory, without forming Q."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.problem.rows import CHUNK, Rows
from grpgmc.problem.whitening import Map


@dataclass(frozen=True)
class Basis:
    """Q = (X − mean)Tᵀ on a sample's rows."""

    rows: Rows
    map: Map

    @cached_property
    def _formed(self) -> Matrix | None:
        """All of Qᵀ, where it is so small that forming it saves more time than it takes."""
        if not self.rows.is_dense or self.rows.X.size > CHUNK:
            return None
        return np.ascontiguousarray(self.map.forward(self.rows.columns(slice(None))))

    def columns(self, coordinates: Indices) -> Matrix:
        """Return some columns of Q, one in each row."""
        if self._formed is not None:
            return self._formed[coordinates]
        used, part = self.map.restrict(coordinates)
        return np.ascontiguousarray(part.forward(self.rows.columns(used)))

    def times(self, coordinates: Indices, z: Matrix) -> Matrix:
        """Return Qz for each row z of coefficients on some coordinates."""
        used, part = self.map.restrict(coordinates)
        return self.rows.times(used, part.backward(z))

    def transposed_times(self, values: Matrix) -> Matrix:
        """Return Qᵀr for each row r of values."""
        if self._formed is not None:
            return values @ self._formed.T
        return np.ascontiguousarray(self.map.forward(self.rows.transposed_times(values)).T)

    def gram_with(self, coordinates: Indices) -> Callable[[Matrix], Matrix]:
        """Return the function from rows of coefficients on some coordinates to rows of Gz."""
        used, part = self.map.restrict(coordinates)
        covariance = self.rows.covariance_with(used)
        return lambda z: np.ascontiguousarray(self.map.forward(covariance(part.backward(z))).T)

    def mean_weights(self, coordinates: Indices, weights: Matrix) -> Matrix:
        """Return roughly how much each row of weights scales the coordinates' variances."""
        used, part = self.map.restrict(coordinates)
        squares = part.main * part.main
        return (squares @ self.rows.mean_weights(used, weights).T).T / squares.sum(axis=1)

    def cross(self, left: Indices, right: Indices, weights: Vector) -> Matrix:
        """Return Qᵀ·diag(weights)·Q between two sets of coordinates."""
        (a, left_map), (b, right_map) = self.map.restrict(left), self.map.restrict(right)
        return left_map.forward(right_map.forward(self.rows.cross(b, a, weights)).T)
