"""The degrees of freedom of a group penalty's fit: the divergence Σ ∂μ̂_i/∂y_i.

Differentiate the two conditions on the coordinates that are free to move. With J their Jacobian,
the penalty's curvature included, and R the response's influence on them, df is the trace of the
part of J⁻¹R that belongs to β.
"""

from itertools import groupby
from typing import NamedTuple

import numpy as np
from scipy import linalg

from grpgmc.arrays import Matrix, Vector
from grpgmc.linalg import solve_semidefinite
from grpgmc.norms.curvature import PenaltyHessian
from grpgmc.norms.group import GroupNorm
from grpgmc.path.solutions import Solutions
from grpgmc.path.working_set import WorkingSet
from grpgmc.problem.base import Derivatives, Problem
from grpgmc.solvers.newton.krylov import head_of
from grpgmc.solvers.newton.system import NO_HEAD, Head, Preconditioner, newton_product, solution

# An exact trace costs the cube of its size at each λ. Where that is more than CHEAP, and more than
# an estimate costs, it is estimated by random probes (Hutchinson, 1990).
CHEAP = 2.5e8  # Multiplications, as for 400 coefficients: a second or so over a whole path.
EXACT_RANK = 2_000  # Coordinates up to which df at λ = 0 is exact. That fit costs their cube too.
PROBES = 8
SOLVED = 1e-4  # The share of the probes' residual that is left: far less than their own noise.
RESTART = 30  # Steps of GMRES, each of which keeps two vectors for every probe.
ROUNDS = 10
ESTIMATE_COST = 1_500  # In gradients: some 30 steps for each probe, with products that are slower.


def divergences(problem: Problem, norm: GroupNorm, theta: float, found: Solutions) -> Vector:
    """Return each solution's df. It depends on that solution alone, and not on the others."""
    df = np.zeros(len(found))
    owners = norm.owners(found.coordinates)
    # At λ = 0 nothing holds a group at zero, and v is β.
    selected = [
        (lam > 0, tuple(np.unique(owners[used]).tolist() if lam else range(len(norm.weights))))
        for lam, used in zip(found.lambdas, found.z.any(axis=1), strict=True)
    ]
    for (is_penalised, groups), run in groupby(range(len(found)), selected.__getitem__):
        rows = np.array(list(run))
        working = WorkingSet.holding(norm, norm.bounds[list(groups)])
        if len(working.coordinates):
            part = found[rows].without_zeros(norm.width).on(working.coordinates)
            df[rows] = _on_working_set(problem, working, theta * is_penalised, part)
    return df


def _on_working_set(
    problem: Problem, working: WorkingSet, theta: float, found: Solutions
) -> list[float]:
    """Return the df of solutions that all have the same groups."""
    at = working.coordinates
    norm = working.norm.restrict(working.groups)
    ridges = np.repeat(norm.ridges, norm.sizes())
    unit = problem.unit_gradient(at)
    is_shared = problem.is_least_squares and norm.width > 1 and not len(norm.signs)
    exact_cost = 4.0 * (2 * len(at) / norm.width if is_shared else len(at)) ** 3
    if not problem.is_least_squares:  # Its Hessians must be formed at each λ.
        exact_cost += len(at) * problem.evaluation_cost(len(at))
    probes = None
    is_rank = found.lambdas[0] == 0 and len(at) <= EXACT_RANK
    if not is_rank and exact_cost > max(CHEAP, ESTIMATE_COST * problem.evaluation_cost(len(at))):
        # A coordinate keeps its probes along the path, so that the error changes smoothly.
        signs = np.random.default_rng(0).integers(2, size=(at.max() + 1, PROBES), dtype=np.int8)
        probes = 2.0 * signs[at].T - 1.0
    df = []
    derivatives = None
    for lam, z in zip(found.lambdas, found.z if theta else found.z[:, [0, 0]], strict=True):
        if derivatives is None or not problem.is_least_squares:
            derivatives = problem.derivatives(at, z)
        in_beta = PenaltyHessian.at(norm, lam, z[0].copy(), is_beta=True)
        in_v = PenaltyHessian.at(norm, lam, z[1].copy(), is_beta=False)
        in_v.moving[:] &= theta > 0
        system = _System(derivatives, theta, in_beta, in_v, lam * ridges * z[0], unit)
        if probes is None:
            df.append(_shared_trace(system) if is_shared else _exact_trace(system))
            continue
        head = NO_HEAD
        if problem.has_surfaces:
            loss = problem.restricted(at, theta, 0)
            head = head_of(loss, norm, lam, z[: 2 if theta else 1], np.arange(len(norm.weights)))
        df.append(_estimated_trace(system, probes, head))
    return df


class _System(NamedTuple):
    """What makes J and R. The ridge's unit may depend on y, which adds ridge_pull·unitᵀ to R."""

    derivatives: Derivatives
    theta: float
    in_beta: PenaltyHessian
    in_v: PenaltyHessian
    ridge_pull: Vector
    unit: Vector


def _exact_trace(system: _System) -> float:
    derivatives, theta, in_beta, in_v, ridge_pull, unit = system
    hessian, at_beta, at_v, own, other = (each.matrix() for each in derivatives)
    a = in_beta.moving
    b = in_v.moving
    shift = theta * (other - own)
    schur = in_beta.added_to(hessian - theta * at_beta)[a][:, a]
    influence = (own + shift + ridge_pull[:, None] * unit)[a][:, a]
    if b.any():  # Eliminate v.
        block = in_v.added_to(theta * at_v)[b][:, b]
        link = solve_semidefinite(block, theta * at_v[b][:, a])[0].T
        schur += link @ (theta * at_beta[b][:, a])
        if other is not own:
            influence -= link @ shift[b][:, a]
    return float(np.trace(_divide(schur, influence)))


def _shared_trace(system: _System) -> float:
    """Several responses share G, so J is K ⊗ I plus UCUᵀ, with a column of U for each of the
    penalty's terms of rank one. Woodbury's identity leaves only matrices of K's size."""
    derivatives, theta, in_beta, in_v, ridge_pull, unit = system
    gram = derivatives.hessian.shared()
    M = theta * derivatives.gap_at_v.shared()
    count = len(gram)
    width = len(unit) // count
    moving = np.append(in_beta.moving, in_v.moving)[::width]
    K = np.block([[gram - M, M], [-M, M]])
    K += np.diag(np.append(in_beta.diagonal, in_v.diagonal)[::width])
    inverse = np.zeros(K.shape)
    inverse[np.ix_(moving, moving)] = _divide(K[np.ix_(moving, moving)], np.eye(moving.sum()))
    response = inverse[:, :count] @ gram
    # A column of U is z on one block's rows. ``members`` marks those, and is scaled by √|C|.
    members = linalg.block_diag(*(_members(side, width) for side in (in_beta, in_v)))
    z = np.append(in_beta.z, in_v.z).reshape(-1, width)
    products = z @ z.T
    pull = inverse[:, :count] @ ridge_pull.reshape(count, width)
    readout = inverse[:count].T @ unit.reshape(count, width)
    seen = response @ inverse[:count] * products
    seen += np.outer(np.sum(pull * z, axis=1), np.sum(readout * z, axis=1))
    capacitance = np.eye(members.shape[1]) - members.T @ (inverse * products) @ members
    correction = np.trace(
        _divide(capacitance, members.T @ seen @ members, np.ones(len(capacitance)))
    )
    return float(width * np.trace(response) + unit @ pull[:count].ravel() + correction)


def _members(hessian: PenaltyHessian, width: int) -> Matrix:
    """Return the root of each rank-one term's negated factor, on the columns of its block."""
    blocks = []
    for bounds, factors in hessian.terms:
        owners = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds) // width)
        blocks.append(np.eye(len(bounds) - 1)[owners] * np.sqrt(-factors[::width, None]))
    return np.hstack(blocks)


def _divide(matrix: Matrix, rhs: Matrix, sizes: Vector | None = None) -> Matrix:
    """Solve a system that need not be symmetric, and is singular for copies of a column.

    ``sizes`` are those of its rows and columns: by default the diagonal's.
    """
    if rhs.size == 0:
        return rhs
    sizes = np.abs(np.diagonal(matrix)) if sizes is None else sizes
    scale = 1 / np.sqrt(np.maximum(sizes, 1e-300))[:, None]
    scaled = matrix * scale * scale.T
    factor, pivots, failed = linalg.lapack.dgetrf(scaled)
    if not failed and np.abs(np.diagonal(factor)).min() > 1e-11:
        return scale * linalg.lapack.dgetrs(factor, pivots, scale * rhs)[0]
    return scale * (linalg.pinv(scaled, atol=1e-12, rtol=1e-12) @ (scale * rhs))


def _estimated_trace(system: _System, probes: Matrix, head: Head) -> float:
    """Return the mean of xᵀJ⁻¹Rx over rows x of random signs, by GMRES on all of them at once."""
    derivatives, theta, in_beta, in_v, ridge_pull, unit = system
    hessian, at_beta, at_v, own, other = derivatives
    penalties = [in_beta, in_v] if theta else [in_beta]
    probes = probes * in_beta.moving

    def loss_times(x: Matrix) -> Matrix:
        product = hessian.times(x[:, 0])
        if not theta:
            return product[:, None]
        at_start = product if at_beta is hessian else at_beta.times(x[:, 0])
        return np.stack([product, at_v.times(x[:, 1]) - at_start], axis=1)

    influence = own.times(probes)
    shift = 0 * influence if other is own else theta * (other.times(probes) - influence)
    influence += np.outer(probes @ unit, ridge_pull)
    left = np.stack([influence + shift, shift][: len(penalties)], axis=1)
    left *= [side.moving for side in penalties]
    enough = SOLVED * np.linalg.norm(left)
    times = newton_product(theta, loss_times, penalties)
    preconditioner = Preconditioner(theta, at_beta.diagonal(), penalties, head)
    trace = 0.0
    for _ in range(ROUNDS):
        tolerance = enough / max(np.linalg.norm(left), 1e-300)
        x, is_solved = solution(times, left, tolerance, preconditioner, RESTART)
        trace += np.sum(probes * x[:, 0]) / PROBES
        if is_solved:
            break
        left -= times(x)
    return float(trace)
