"""Least squares without a penalty, for columns that may be collinear or nearly so."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import linalg

from grpgmc.arrays import Matrix, Vector
from grpgmc.linalg import SINGULAR, cholesky
from grpgmc.matrix.rows import GRAM_LIMIT
from grpgmc.standardize.basis import Basis

if TYPE_CHECKING:
    from grpgmc.problem.least_squares import LeastSquares

WEAK = 1e-8  # G has lost half of its digits along a direction with a smaller eigenvalue.
SHORTEST = 3e-10  # A weak direction that is shorter on the rows is the others' rounding.


class Solution(NamedTuple):
    """A row of coefficients for each response. The rest is known if the rows were needed."""

    beta: Matrix
    is_unique: bool
    deviance: float | None = None
    gradient: Matrix | None = None


def least_squares(problem: LeastSquares, c: Matrix) -> Solution:
    """Return the least solution for each row c.

    G squares the columns' condition number, so raw powers of a year look collinear in it. The
    directions in which it is weak are therefore solved on the rows, where there are any.
    """
    scale = 1 / np.sqrt(problem.whitening.variances)
    sample = problem.sample
    if not len(scale):
        return Solution(c, True)
    if len(scale) > sample.count:
        vectors, roots, _ = np.linalg.svd(problem.gram.root * scale[:, None], full_matrices=False)
        return Solution(_along(vectors * scale[:, None], roots**2, c, SINGULAR), False)
    scaled = problem.gram.matrix * scale * scale[:, None]
    if (factor := cholesky(scaled, WEAK)) is not None:
        return Solution(scale * linalg.cho_solve((factor, False), (c * scale).T).T, True)
    values, vectors = np.linalg.eigh(scaled)
    vectors = vectors * scale[:, None]
    rows = sample.rows()
    weak = vectors[:, values <= WEAK].T
    if rows is None or problem.resolution > 1 or len(weak) * sample.count > GRAM_LIMIT**2:
        return Solution(_along(vectors, values, c, SINGULAR), bool(values[0] > SINGULAR))
    basis = Basis(rows, problem.whitening.map)
    root = np.sqrt(rows.shares)

    def fitted(free: Matrix | float, beta: Matrix) -> Matrix:
        free = free - problem.gram.absorbed(np.arange(len(scale)), beta)
        return basis.times(np.hstack([free, beta])) * root

    mixes, lengths, units = np.linalg.svd(fitted(0.0, weak), full_matrices=False)
    kept = lengths > max(SHORTEST, problem.resolution)
    beta = np.zeros(c.shape)
    pull = c
    for _ in range(2):  # The second round takes out what G's rounding left in the other directions.
        beta += _along(vectors, values, pull, WEAK)
        residual = rows.centred_response()[1] * root - fitted(problem.free_fit, beta)
        gains = residual @ units[kept].T
        beta += (gains / lengths[kept]) @ mixes[:, kept].T @ weak
        residual -= gains @ units[kept]
        pull = basis.transposed_times(residual * root)[:, problem.whitening.n_free :]
    return Solution(beta, bool(kept.all()), float(np.sum(residual**2)), -pull)


def signed_least_squares(gram: Matrix, c: Matrix, signs: Vector) -> Matrix:
    """Minimise ½βᵀGβ − cᵀβ for each row c, where β has the signs that are not 0."""
    from scipy.optimize import lsq_linear

    scale = 1 / np.sqrt(np.maximum(np.diagonal(gram), 1e-300))
    values, vectors = np.linalg.eigh(gram * scale * scale[:, None])
    roots = np.sqrt(values[values > SINGULAR])
    vectors = vectors[:, values > SINGULAR]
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
