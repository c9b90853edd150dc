"""The degrees of freedom of a group penalty's fit: the divergence Σ ∂μ̂_i/∂y_i.

Differentiate the two conditions on the coordinates that are free to move. With J their Jacobian,
the penalty's curvature included, and R the response's influence on them, df is the trace of the
part of J⁻¹R that belongs to β.
"""

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, gmres

from grpgmc.arrays import Mask, Matrix, Vector
from grpgmc.linalg import solve_semidefinite
from grpgmc.norms.group import GroupNorm, Strength
from grpgmc.problem.base import Derivatives

# An exact trace costs the cube of its size at each λ. Beyond these it is estimated by random
# probes (Hutchinson, 1990), which are nearly exact within one orthonormal group.
EXACT_COORDINATES = 2_000
EXACT_GROUP = 500
PROBES = 8


class PenaltyCurvature:
    """The penalty's Hessian at β or at v, on the coordinates that are ``moving``."""

    def __init__(self, norm: GroupNorm, strength: Strength, x: Vector, ridge: float) -> None:
        sizes = norm.sizes()
        radius = norm.norms(x)
        level = strength.lam * norm.weights
        column_level = np.repeat(level * norm.within / np.sqrt(sizes / norm.width), sizes)
        self.moving: Mask = np.repeat((radius > 0) | (level == 0), sizes)
        if len(norm.signs):
            self.moving &= (x != 0) | (norm.signs == 0)
        level = level * (1 - norm.within)
        eased = np.clip(strength.rate * (radius - strength.onset * level), 0.0, level)
        along = np.where((eased > 0) & (eased < level), -strength.rate, 0.0)
        self._parts = [_radial(x, norm.bounds, radius, level - eased, along)]
        if norm.within:
            bounds = np.arange(0, len(x) + 1, norm.width)
            radius = np.linalg.norm(x.reshape(-1, norm.width), axis=1)
            self.moving &= np.repeat(radius > 0, norm.width) | (column_level == 0)
            self._parts.append(
                _radial(x, bounds, radius, column_level[:: norm.width], np.zeros(len(radius)))
            )
        self.diagonal = sum(part[0] for part in self._parts) + ridge * np.repeat(
            norm.weights > 0, sizes
        )

    def times(self, vectors: Matrix) -> Matrix:
        """Return its product with each row."""
        products = vectors * self.diagonal
        for _, bounds, axis, change in self._parts:
            along = np.add.reduceat(vectors * axis, bounds[:-1], axis=1) * change
            products += np.repeat(along, np.diff(bounds), axis=1) * axis
        return products


def _radial(
    x: Vector, bounds: np.ndarray, radius: Vector, slope: Vector, along: Vector
) -> tuple[Vector, np.ndarray, Vector, Vector]:
    """Return the Hessian of a function of each block's norm: its curvature across the blocks,
    their bounds and directions, and how much the curvature along each differs."""
    radius = np.where(radius > 0, radius, np.inf)
    sizes = np.diff(bounds)
    across = np.where(sizes > 1, slope / radius, along)
    return np.repeat(across, sizes), bounds, x / np.repeat(radius, sizes), along - across


def divergence(
    derivatives: Derivatives,
    theta: float,
    norm: GroupNorm,
    strength: Strength,
    z: Matrix,
    unit_gradient: Vector,
) -> float:
    """Return df at z = (β, v). The ridge's unit may depend on y, by ``unit_gradient``."""
    ridge = strength.lam * strength.ridge
    in_beta = PenaltyCurvature(norm, strength, z[0], ridge)
    in_v = PenaltyCurvature(norm, strength, z[1], 0.0)
    in_v.moving &= theta > 0
    is_small = z.shape[1] <= EXACT_COORDINATES and norm.sizes().max() <= EXACT_GROUP
    if not is_small:
        return _estimate(derivatives, theta, in_beta, in_v)
    formed = {id(each): each for each in derivatives}
    matrices = {key: each.matrix() for key, each in formed.items()}
    hessian, at_beta, at_v, own, other = (matrices[id(each)] for each in derivatives)
    a = in_beta.moving
    b = in_v.moving
    identity = np.eye(z.shape[1])
    shift = theta * (other - own)
    unit = np.outer(z[0] * ridge * np.repeat(norm.weights > 0, norm.sizes()), unit_gradient)
    schur = (hessian - theta * at_beta + in_beta.times(identity))[np.ix_(a, a)]
    influence = (own + shift + unit)[np.ix_(a, a)]
    if b.any():  # Eliminate v.
        block = (theta * at_v + in_v.times(identity))[np.ix_(b, b)]
        link = solve_semidefinite(block, theta * at_v[np.ix_(b, a)])[0].T
        schur += link @ (theta * at_beta[np.ix_(b, a)])
        influence -= link @ shift[np.ix_(b, a)]
    return float(np.trace(_divide(schur, influence)))


def _divide(matrix: Matrix, rhs: Matrix) -> Matrix:
    """Solve a system that need not be symmetric, and is singular for copies of a column."""
    if rhs.size == 0:
        return rhs
    scale = 1 / np.sqrt(np.maximum(np.abs(np.diagonal(matrix)), 1e-300))[:, None]
    scaled = matrix * scale * scale.T
    factor, pivots, failed = linalg.lapack.dgetrf(scaled)
    if not failed and np.abs(np.diagonal(factor)).min() > 1e-11:
        return scale * linalg.lapack.dgetrs(factor, pivots, scale * rhs)[0]
    return scale * (np.linalg.pinv(scaled, rcond=1e-12) @ (scale * rhs))


def _estimate(
    derivatives: Derivatives, theta: float, in_beta: PenaltyCurvature, in_v: PenaltyCurvature
) -> float:
    """Return the mean of xᵀJ⁻¹Rx over random signs x, by GMRES on all of them at once."""
    hessian, at_beta, at_v, own, other = derivatives
    moving = np.stack([in_beta.moving, in_v.moving])[:, None]
    shape = 2, PROBES, moving.shape[2]
    probes = np.random.default_rng(0).choice([-1.0, 1.0], shape[1:]) * in_beta.moving
    first = at_beta.diagonal()
    second = at_v.diagonal()
    # The preconditioner solves each coordinate's 2 × 2 system.
    a = np.maximum(hessian.diagonal() - theta * first + in_beta.diagonal, 0.01 * first) + 1e-12
    d = theta * second + in_v.diagonal + 1e-12
    b = theta * second * moving.all(axis=0)
    c = -theta * first * moving.all(axis=0)

    def precondition(flat: Vector) -> Matrix:
        x, y = flat.reshape(shape)
        return np.stack([d * x - b * y, a * y - c * x]) * moving / (a * d - b * c)

    def jacobian(flat: Vector) -> Vector:
        x, y = precondition(flat)
        product = hessian.times(x)
        gap = theta and theta * (
            at_v.times(y) - (product if at_beta is hessian else at_beta.times(x))
        )
        return (np.stack([product + gap + in_beta.times(x), gap + in_v.times(y)]) * moving).ravel()

    influence = own.times(probes)
    shift = 0 * influence if other is own else theta * (other.times(probes) - influence)
    rhs = (np.stack([influence + shift, shift]) * moving).ravel()
    operator = LinearOperator((len(rhs),) * 2, jacobian, dtype=float)
    solution = gmres(operator, rhs, rtol=1e-4, restart=30, maxiter=10)[0]
    return float(np.sum(probes * precondition(solution)[0]) / PROBES)
