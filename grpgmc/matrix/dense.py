"""Columns that are held as numbers."""

from dataclasses import dataclass
from functools import reduce
from operator import iadd

import numpy as np

from grpgmc.arrays import Matrix, Vector

CHUNK = 2**18  # Entries in a temporary array: more leave the cache, fewer cost calls.


def run_length(columns: int) -> int:
    """Return the rows to take at a time for a Gram matrix. Fewer than 1,024 would slow BLAS."""
    return max(1024, CHUNK // max(2 * columns, 1))


@dataclass(frozen=True)
class DenseColumns:
    """Columns, one in each row of ``values``."""

    values: Matrix

    @property
    def count(self) -> int:
        """Their number."""
        return len(self.values)

    def times(self, coef: Matrix) -> Matrix:
        """Return Xb for each row b of coefficients, in rows."""
        return coef @ self.values

    def transposed_times(self, values: Matrix) -> Matrix:
        """Return Xᵀr for each row r of values, in rows."""
        return values @ self.values.T

    def gram(self, weights: Vector) -> Matrix:
        """Return Σ w·xxᵀ by symmetric products, which cost half of general ones."""
        length = run_length(self.count)
        runs = (slice(start, start + length) for start in range(0, len(weights), length))
        return reduce(iadd, (_gram(self.values[:, run], weights[run]) for run in runs))

    def dense(self) -> Matrix:
        """Return the columns, one in each row."""
        return self.values

    def diagonals(self, weights: Matrix, variances: Vector) -> Matrix:
        """Return the diagonal of the Gram matrix for each row of weights."""
        return weights @ (self.values * self.values).T


def _gram(values: Matrix, weights: Vector) -> Matrix:
    if weights.min() < 0:
        return (values * weights) @ values.T
    scaled = values * np.sqrt(weights)
    return scaled @ scaled.T
