"""Columns that are held as numbers."""

from dataclasses import dataclass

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
        gram, length = np.zeros((self.count,) * 2), run_length(self.count)
        for start in range(0, len(weights), length):
            run, part = weights[start : start + length], self.values[:, start : start + length]
            if run.min() < 0:
                gram += (part * run) @ part.T
            else:
                part = part * np.sqrt(run)
                gram += part @ part.T
        return gram

    def dense(self) -> Matrix:
        """Return the columns, one in each row."""
        return self.values

    def diagonals(self, weights: Matrix, variances: Vector) -> Matrix:
        """Return the diagonal of the Gram matrix for each row of weights."""
        return weights @ (self.values * self.values).T
