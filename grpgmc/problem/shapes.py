"""The choices of B: each gives the largest matrix of its shape that keeps the problem convex."""

import numpy as np

from grpgmc.arrays import Matrix
from grpgmc.problem.gram import SINGULAR
from grpgmc.problem.least_squares import LeastSquares


def diagonal_shape(problem: LeastSquares) -> Matrix | None:
    """Return eigmin(G)·I, or None if G is singular."""
    if len(problem.c) > problem.sample.count or not problem.unpenalised[1]:
        return None
    return np.eye(len(problem.c)) * np.linalg.eigvalsh(problem.gram.matrix)[0]


def matrix_shape(problem: LeastSquares, B: Matrix) -> Matrix | None:
    """Return s·BᵀB for the largest s with G ⪰ sBᵀB, or None if that is 0.

    B has a column per working coordinate. The unpenalised coordinates are free in v, which
    takes their columns out of the others.
    """
    free, B = np.hsplit(B, [problem.whitening.n_free])
    if free.size:
        B = B - free @ np.linalg.lstsq(free, B)[0]
    scale = 1 / np.sqrt(problem.variances)
    values, vectors = np.linalg.eigh(problem.gram.matrix * scale * scale[:, None])
    rotated, null = (B * scale) @ vectors, values <= SINGULAR
    if np.linalg.norm(rotated[:, null]) >= 1e-6 * np.linalg.norm(rotated):
        return None
    return B.T @ B / np.linalg.norm(rotated[:, ~null] / np.sqrt(values[~null]), 2) ** 2
