"""The Jacobian of the optimality conditions, and the degrees of freedom that it gives."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from grpgmc.arrays import Matrix, Vector
from grpgmc.penalties.group import Concavity, GroupNorm


class Curvature(NamedTuple):
    """The Jacobian in (β, v) is [[share·first, θ·cross], [−θ·cross, θ·second]]."""

    first: Matrix
    cross: Matrix
    second: Matrix
    share: float
    hessian: Matrix  # Of the loss at β.
    # Beyond the matrices' coordinates: the rough curvature at β and v, over the null model's.
    rest: Matrix | float = 1.0

    @classmethod
    def constant(cls, gram: Matrix, shape: Matrix, theta: float) -> "Curvature":
        """Return the curvature of least squares with M = θ·shape."""
        if shape is gram:
            return cls(gram, gram, gram, 1 - theta, gram)
        return cls(gram - theta * shape, shape, shape, 1.0, gram)


def divergence(
    curvature: Curvature, theta: float, norm: GroupNorm, concavity: Concavity, z: Matrix, lam: float
) -> float:
    """Return tr(S⁻¹H), where S is the Newton matrix of β with v eliminated."""
    in_beta, bend = _penalty_curvature(norm, concavity, z[0], lam)
    schur = curvature.share * curvature.first[np.ix_(in_beta, in_beta)] + bend
    if theta > 0:
        in_v, bend = _penalty_curvature(norm, concavity, z[1], lam)
        link = theta * curvature.cross[np.ix_(in_v, in_beta)]
        schur += link.T @ _divide(theta * curvature.second[np.ix_(in_v, in_v)] + bend, link)
    return float(np.trace(_divide(schur, curvature.hessian[np.ix_(in_beta, in_beta)])))


def _penalty_curvature(
    norm: GroupNorm, concavity: Concavity, x: Vector, lam: float
) -> tuple[np.ndarray, Matrix]:
    """Return the coordinates that are free to move, and the penalty's Hessian on them."""
    radius, level = norm.norms(x), lam * norm.weights
    slope = concavity.slope(radius, level)
    along = -concavity.rate * ((slope > 0) & (slope < level))
    group = np.repeat(np.arange(len(radius)), norm.sizes())
    moving = ((radius > 0) | (level == 0))[group].nonzero()[0]
    group, radius = group[moving], np.where(radius > 0, radius, 1.0)
    across, axis = (slope / radius)[group], x[moving] / radius[group]
    within = (group[:, None] == group) * np.outer((along[group] - across) * axis, axis)
    return moving, within + np.diag(across)


def _divide(matrix: Matrix, rhs: Matrix) -> Matrix:
    """Solve a symmetric system that may be singular, as it is for copies of a column."""
    if rhs.size == 0:
        return rhs
    scale = 1 / np.sqrt(np.maximum(np.abs(np.diagonal(matrix)), 1e-300))[:, None]
    scaled = matrix * scale * scale.T
    factor, failed = linalg.lapack.dpotrf(scaled)
    if not failed and np.diagonal(factor).min() > 1e-6:
        return scale * linalg.lapack.dpotrs(factor, scale * rhs)[0]
    return scale * (np.linalg.pinv(scaled, rcond=1e-12, hermitian=True) @ (scale * rhs))
