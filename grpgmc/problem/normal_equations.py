"""Least squares without a penalty, for columns that may be collinear or nearly so."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import linalg

from grpgmc.arrays import Matrix, Vector
from grpgmc.linalg import SINGULAR
from grpgmc.matrix.rows import GRAM_LIMIT
from grpgmc.standardize.basis import Basis

if TYPE_CHECKING:
    from grpgmc.problem.least_squares import LeastSquares

WEAK = 1e-8  # G has lost half of its digits along a direction with a smaller eigenvalue.
SHORTEST = 3e-10  # A weak direction that is shorter on the rows is the others' rounding.


def least_squares(problem: "LeastSquares", c: Matrix) -> tuple[Matrix, bool, float | None]:
    """Return the least solution for each row c, whether it is unique, and its deviance if the
    rows gave that.

    G squares the columns' condition number, so raw powers of a year look collinear in it. The
    directions in which it is weak are therefore solved on the rows, where there are any.
    """
    scale, sample = 1 / np.sqrt(problem.whitening.variances), problem.sample
    if len(scale) > sample.count:
        vectors, roots, _ = np.linalg.svd(problem.gram.root * scale[:, None], full_matrices=False)
        return _along(vectors * scale[:, None], roots**2, c, SINGULAR), False, None
    scaled = problem.gram.matrix * scale * scale[:, None]
    factor, failed = linalg.lapack.dpotrf(scaled)
    if not len(scale) or (not failed and linalg.lapack.dpocon(factor, 1.0)[0] > WEAK):
        return (
            (scale * linalg.cho_solve((factor, False), (c * scale).T).T if c.size else c),
            True,
            None,
        )
    values, vectors = np.linalg.eigh(scaled)
    vectors, rows = vectors * scale[:, None], sample.rows()
    weak = vectors[:, values <= WEAK].T
    if rows is None or problem.resolution > 1 or len(weak) * sample.count > GRAM_LIMIT**2:
        return _along(vectors, values, c, SINGULAR), bool(values[0] > SINGULAR), None
    basis, root = Basis(rows, problem.whitening.map), np.sqrt(rows.shares)

    def fitted(free: Matrix | float, beta: Matrix) -> Matrix:
        free = free - problem.gram.absorbed(np.arange(len(scale)), beta)
        return basis.times(np.hstack([free, beta])) * root

    beta = _along(vectors, values, c, WEAK)
    residual = rows.centred_response()[1] * root - fitted(problem.free_fit, beta)
    mixes, lengths, units = np.linalg.svd(fitted(0.0, weak), full_matrices=False)
    kept = lengths > max(SHORTEST, problem.resolution)
    gains = residual @ units[kept].T
    beta += (gains / lengths[kept]) @ mixes[:, kept].T @ weak
    return beta, bool(kept.all()), float(np.sum((residual - gains @ units[kept]) ** 2))


def signed_least_squares(gram: Matrix, c: Matrix, signs: Vector) -> Matrix:
    """Minimise ½βᵀGβ − cᵀβ for each row c, where β has the signs that are not 0."""
    from scipy.optimize import lsq_linear

    scale = 1 / np.sqrt(np.maximum(np.diagonal(gram), 1e-300))
    values, vectors = np.linalg.eigh(gram * scale * scale[:, None])
    roots, vectors = np.sqrt(values[values > SINGULAR]), vectors[:, values > SINGULAR]
    bounds = np.where(signs > 0, 0.0, -np.inf), np.where(signs < 0, 0.0, np.inf)
    beta = np.zeros(c.shape)
    for row, target in zip(beta, (c * scale) @ vectors / roots, strict=True):
        if size := np.linalg.norm(target):  # The solver's tolerance is absolute.
            best = lsq_linear((vectors * roots).T, target / size, bounds, "bvls", 1e-14)
            row[:] = best.x * (best.active_mask == 0) * size * scale
    return beta


def _along(vectors: Matrix, values: Vector, c: Matrix, least: float) -> Matrix:
    """Return the solution along the eigenvectors whose values are above the least."""
    return (c @ vectors / np.where(values > least, values, np.inf)) @ vectors.T
