"""The choices of B: each gives the largest matrix of its shape that keeps the problem convex."""

import numpy as np

from grpgmc.arrays import Matrix
from grpgmc.linalg import SINGULAR
from grpgmc.problem.least_squares import LeastSquares


def largest_shape(problem: LeastSquares, B: Matrix | None) -> tuple[Matrix, bool]:
    """Return s·BᵀB for the largest s with G ⪰ sBᵀB, and whether B could be kept whole.

    B has a column per working coordinate, and None is the identity on the penalised ones.
    No s > 0 will do unless B is zero wherever G is, so the part of B that is not is cut off.
    """
    if B is None:
        B = np.eye(len(problem.gram.matrix))
    else:  # The unpenalised coordinates are free in v.
        free, B = np.hsplit(B, [problem.whitening.n_free])
        B = _without(B, free, 1e-12 * np.linalg.norm(free))
    scale = 1 / np.sqrt(problem.whitening.variances)
    values, vectors = np.linalg.eigh(problem.gram.matrix * scale * scale[:, None])
    vectors = vectors * scale[:, None]
    null = values <= SINGULAR
    size = np.linalg.norm(B * scale)
    kept = _without(B, B @ vectors[:, null], 1e-6 * size)
    if np.linalg.norm(kept * scale) <= 1e-6 * size:
        return np.zeros((len(scale),) * 2), False
    most = np.linalg.norm(kept @ vectors[:, ~null] / np.sqrt(values[~null]), 2)
    return kept.T @ kept / most**2, kept is B


def _without(B: Matrix, columns: Matrix, negligible: float) -> Matrix:
    """Return B with the span of some columns projected out: B itself if they are negligible."""
    basis, values, _ = np.linalg.svd(columns, full_matrices=False)
    basis = basis[:, values > negligible]
    return B - basis @ (basis.T @ B) if basis.size else B
