"""Orthonormal columns for what a loss can tell apart, in which every unpenalised fit is made.

In them neither the units nor the correlations of the given columns cost digits.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from grpgmc.arrays import Matrix, Vector
from grpgmc.families.base import Columns, Loss
from grpgmc.linalg import SINGULAR, cholesky
from grpgmc.matrix.dense import CHUNK, DenseColumns

DEPENDENT = 1e-12  # A singular value of columns of unit length that is zero but for rounding.
_WELL_CONDITIONED = 1e-6  # Above this eigenvalue, correlations hold enough digits for a basis.
_UNSEEN = 1e-10  # A column of which the loss sees less than this share gets exactly 0.


class Orthonormal(NamedTuple):
    """Orthonormal columns, and maps from and to the coefficients of columns of unit length."""

    columns: Columns
    lengths: Vector
    into: Matrix
    back: Matrix  # Where the coefficients are not unique, to the least.


def orthonormal(loss: Loss, columns: Columns, dependent: float = DEPENDENT) -> Orthonormal:
    """Return a basis of some columns, without singular values below ``dependent``."""
    if not columns.count:
        return Orthonormal(columns, np.ones(0), np.eye(0), np.eye(0))
    values = columns.dense() if loss.ignores_constants else None
    if values is not None and np.any(np.abs(values @ loss.shares) > 1e-9 * np.ptp(values, axis=1)):
        values = values - values[:, :1]  # A constant column becomes exactly 0.
        values -= (values @ loss.shares)[:, None]
        columns = DenseColumns(values)
    gram = columns.gram(loss.shares)
    lengths = np.sqrt(np.where(np.diagonal(gram) > 0, np.diagonal(gram), 1.0))
    gram = gram / lengths / lengths[:, None]
    into = cholesky(gram, _WELL_CONDITIONED)
    is_conditioned = into is not None
    if into is not None:
        back = lapack.dtrtri(into)[0]
    else:
        if (values := columns.dense()) is None:
            squares, vectors = np.linalg.eigh(gram)
            roots = np.sqrt(squares[squares > SINGULAR])
            right = vectors.T[squares > SINGULAR]
        else:
            triangle = np.linalg.qr((values * np.sqrt(loss.shares)).T, mode="r")
            _, roots, right = np.linalg.svd(triangle / lengths, full_matrices=False)
            kept = roots > dependent * roots[0]
            roots = roots[kept]
            right = right[kept]
        into = roots[:, None] * right
        back = right.T / roots
    weights = back / lengths[:, None]
    is_large = is_conditioned and columns.count * len(loss.shares) > CHUNK  # Spare it a copy.
    columns = _Combined(columns, weights) if is_large else _combined(columns, weights)
    if loss.ignores_constants and columns.count:
        hessian = loss.hessian(np.tile(-loss.offset, (loss.width, 1)))
        blocks = hessian.gram(columns).reshape(columns.count, loss.width, columns.count, -1)
        gram = np.trace(blocks, axis1=1, axis2=3)  # A column counts if any output sees it.
        least = SINGULAR * hessian.diagonal.sum()
        if cholesky(gram, least) is None:
            curvatures, vectors = np.linalg.eigh(gram)
            seen = vectors[:, curvatures > least]
            into = seen.T @ into
            columns = _combined(columns, seen)
            back = np.linalg.pinv(into, DEPENDENT)
            back[np.linalg.norm(into, axis=0) < _UNSEEN] = 0.0
    return Orthonormal(columns, lengths, into, back)


def predictors(columns: Columns, flat: Matrix) -> Matrix:
    """Return η for each row of coefficients, which run through a column's outputs first."""
    coef = flat.reshape(len(flat), columns.count, -1).mT
    return columns.times(coef.reshape(-1, columns.count)).reshape(*coef.shape[:2], -1)


@dataclass(frozen=True)
class _Combined:
    """Combinations of columns that are too large to form."""

    columns: Columns
    weights: Matrix  # A column for each combination.

    @property
    def count(self) -> int:
        return self.weights.shape[1]

    def times(self, coef: Matrix) -> Matrix:
        return self.columns.times(coef @ self.weights.T)

    def transposed_times(self, values: Matrix) -> Matrix:
        return self.columns.transposed_times(values) @ self.weights

    def gram(self, weights: Vector) -> Matrix:
        return self.weights.T @ self.columns.gram(weights) @ self.weights

    def dense(self) -> None:
        return None


def _combined(columns: Columns, weights: Matrix) -> Columns:
    values = columns.dense()
    return _Combined(columns, weights) if values is None else DenseColumns(weights.T @ values)
