"""Firth's (1993) penalty: minus half the log determinant of the information.

It removes the leading bias of maximum likelihood, and keeps every coefficient finite. Its gradient
needs the loss's third derivatives, summed over directions that whiten the information. Those are
second differences of the loss's own gradient, so a family supplies nothing for them.
"""

import numpy as np
from scipy.linalg import lapack

from grpgmc.arrays import Matrix
from grpgmc.families.base import Columns, Loss
from grpgmc.families.orthonormal import predictors
from grpgmc.linalg import cholesky
from grpgmc.matrix.dense import CHUNK

_DIFFERENCE = 1e-3  # The most that a difference moves η. It leaves about seven right digits.


def with_firths_penalty(loss: Loss, columns: Columns, eta: Matrix) -> tuple[Matrix, float]:
    """Return the penalised loss's gradient in η, and its value, on some independent columns."""
    (gradient,), (value,) = loss.gradients(eta[None])
    root = cholesky(loss.hessian(eta).gram(columns), 0.0)
    if root is None:
        return gradient, np.inf
    whitening = lapack.dtrtri(root)[0].T
    slope = np.zeros(eta.shape)  # Of the log determinant.
    batch = max(1, CHUNK // eta.size)
    for start in range(0, len(whitening), batch):
        moves = predictors(columns, whitening[start : start + batch])
        lengths = _DIFFERENCE / np.abs(moves).max(axis=(1, 2))
        moves *= lengths[:, None, None]
        differences = loss.gradients(eta + moves, valued=0)[0]
        differences += loss.gradients(eta - moves, valued=0)[0]
        differences -= 2 * gradient
        slope += np.tensordot(lengths**-2, differences, 1)
    penalty = -np.log(np.diagonal(root)).sum() / loss.total
    return gradient - slope / (2 * loss.total), float(value + penalty)
