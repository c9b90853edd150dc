"""Least squares without a penalty, from the moments G and c, which may be singular."""

import numpy as np
from scipy import linalg

from grpgmc.arrays import Matrix, Vector
from grpgmc.families.gaussian import SquaredError
from grpgmc.families.likelihood import maximise
from grpgmc.linalg import SINGULAR, cholesky
from grpgmc.matrix.dense import DenseColumns
from grpgmc.problem.gram import Gram

WEAK = 1e-8  # G has lost half of its digits along a direction with a smaller eigenvalue.


def well_conditioned_solution(gram: Gram, variances: Vector, c: Matrix) -> Matrix | None:
    """Return the solution for each row c, or None if G is weak in some direction."""
    scale = 1 / np.sqrt(variances)
    if (factor := cholesky(gram.matrix * scale * scale[:, None], WEAK)) is None:
        return None
    return scale * linalg.cho_solve((factor, False), (c * scale).T).T


def directions(gram: Gram, variances: Vector, is_wide: bool) -> tuple[Vector, Matrix]:
    """Return the eigenvalues of the columns' correlations, and the coefficients of each in a row.

    With more columns than rows, most of the zero ones are left out.
    """
    scale = 1 / np.sqrt(variances)
    if is_wide:
        vectors, roots, _ = np.linalg.svd(gram.root * scale[:, None], full_matrices=False)
        return roots**2, vectors.T * scale
    values, vectors = np.linalg.eigh(gram.matrix * scale * scale[:, None])
    return values, vectors.T * scale


def signed_solution(gram: Matrix, c: Matrix, signs: Vector) -> Matrix:
    """Minimise ½βᵀGβ − cᵀβ for each row c, where β has the signs that are not 0.

    It is the fit to a few made-up rows that have these moments.
    """
    scale = np.sqrt(np.maximum(np.diagonal(gram), 1e-300))
    values, vectors = np.linalg.eigh(gram / scale / scale[:, None])
    roots = np.sqrt(values[values > SINGULAR])
    vectors = vectors[:, values > SINGULAR]
    if not len(roots):
        return np.zeros(c.shape)
    columns = DenseColumns(vectors * roots * scale[:, None])
    losses = (SquaredError(y, None, None, False) for y in (c / scale) @ vectors / roots)
    return np.array([maximise(loss, columns, signs=signs).coef[:, 0] for loss in losses])
