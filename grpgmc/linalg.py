"""Symmetric systems that may be singular, as they are for copies of a column."""

import numpy as np
from scipy import linalg

from grpgmc.arrays import Matrix, Vector

SINGULAR = 1e-11  # An eigenvalue of a correlation matrix that is zero but for rounding.


def cholesky(matrix: Matrix, least: float) -> Matrix | None:
    """Return R with RᵀR the matrix, or None if an eigenvalue is below about ``least``."""
    factor, failed = linalg.lapack.dpotrf(matrix)
    return None if failed or not linalg.lapack.dpocon(factor, 1.0)[0] > least else factor


def solve_semidefinite(
    matrix: Matrix, rhs: Matrix, variances: Vector | None = None
) -> tuple[Matrix, int]:
    """Return the solution of least norm on the scale of the variances, and the rank.

    ``rhs`` is a vector or has several columns. The variances are by default the diagonal.
    """
    if not rhs.size:
        return rhs, 0
    variances = np.abs(np.diagonal(matrix)) if variances is None else variances
    scale = 1 / np.sqrt(np.maximum(variances, 1e-300))[:, None]
    scaled = matrix * scale * scale.T
    right = scale * rhs.reshape(len(rhs), -1)
    if (factor := cholesky(scaled, SINGULAR)) is not None:
        return (scale * linalg.lapack.dpotrs(factor, right)[0]).reshape(rhs.shape), len(rhs)
    values, vectors = np.linalg.eigh(scaled)
    inverse = 1 / np.where(np.abs(values) > SINGULAR, values, np.inf)
    solution = scale * (vectors @ (inverse[:, None] * (vectors.T @ right)))
    return solution.reshape(rhs.shape), int(np.count_nonzero(inverse))
