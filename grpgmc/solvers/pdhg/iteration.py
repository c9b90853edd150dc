"""The primal-dual hybrid gradient method for the saddle point of a Moreau-enhanced problem.

With f(β) = ½βᵀ(G − M)β − cᵀβ + λΩ(β) + λΣ ridge_i·β_i²/2 and g(v) = ½vᵀMv + λΩ(v), it solves
min_β max_v f(β) + βᵀMv − g(v) by repeating

    β⁺ = argmin f(x) + xᵀMv + ‖x − β‖²/2τ        v⁺ = argmin g(x) − xᵀM(2β⁺ − β) + ‖x − v‖²/2σ

Each line is a penalised least-squares problem, which FASTA solves. The coupling is an inner
product of Bβ and Bv, so distance is measured between those: ‖x‖² = xᵀMx. The method then
converges for τσ = 1, in a number of steps that hardly depends on the conditioning of G. τ adapts
to balance the two lines' residuals, as in Goldstein, Li and Yuan (2015).
"""

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.compiling import inner, kernel
from grpgmc.norms.group import GroupNorm
from grpgmc.norms.pooling import new_clusters
from grpgmc.norms.sorted_l1 import SortedNorm
from grpgmc.solvers.base import Quadratic, Stopping
from grpgmc.solvers.dense import add_multiple, assign, dot
from grpgmc.solvers.pdhg.fasta import Subproblem, fasta
from grpgmc.solvers.saddle import (
    WORK_PER_CALL,
    Saddle,
    add_product,
    extrapolate,
    gradients,
    new_path,
    residual,
    saddle,
)


def pdhg_path(
    problem: Quadratic,
    norm: GroupNorm | SortedNorm,
    lambdas: Vector,
    start: Matrix,
    stopping: Stopping,
) -> tuple[Matrix, Indices]:
    """Return (β, v) at each of the decreasing λ, shaped (L, 2, m), and the steps that each took."""
    axes = _principal_axes(problem.gram, norm)
    if axes:
        problem = _rotate_problem(problem, axes)
        start = _rotate(start, axes)
    path, iterations = new_path(problem, lambdas, start)
    if path.size:
        joined = saddle(problem, norm)
        steps = np.ones(4)
        index = 0
        while index < len(lambdas):
            index = _advance(joined, lambdas, stopping, path, iterations, steps, index)
        if stopping.gives_up and (failed := iterations >= stopping.max_iter).any():
            path = path[: failed.argmax() + 1]
    if axes:
        path = _rotate(path, [(group, basis.T) for group, basis in axes])
    return path, iterations[: len(path)]


def _principal_axes(gram: Matrix, norm: GroupNorm | SortedNorm) -> list[tuple[slice, Matrix]]:
    """Return the eigenvectors of each group whose columns are far from orthogonal.

    Rotating a group leaves its norm alone, and lets FASTA's diagonal metric match its block of G.
    """
    if isinstance(norm, SortedNorm):
        return []
    skewed = np.flatnonzero(_skewed_groups(gram, norm.bounds))
    groups = [slice(norm.bounds[j], norm.bounds[j + 1]) for j in skewed]
    return [(group, np.linalg.eigh(gram[group, group])[1]) for group in groups]


@kernel
def _skewed_groups(gram: Matrix, bounds: Indices) -> Indices:
    skewed = np.zeros(len(bounds) - 1, np.int64)
    for j in range(len(skewed)):
        for a in range(bounds[j], bounds[j + 1]):
            for b in range(bounds[j], a):
                skewed[j] += gram[a, b] ** 2 > 0.01 * gram[a, a] * gram[b, b]
    return skewed


def _rotate(x: Matrix, axes: list[tuple[slice, Matrix]]) -> Matrix:
    rotated = np.array(x, order="C")
    for group, basis in axes:
        rotated[..., group] = x[..., group] @ basis
    return rotated


def _rotate_problem(problem: Quadratic, axes: list[tuple[slice, Matrix]]) -> Quadratic:
    gram = shape = _rotate(_rotate(problem.gram, axes).T, axes)
    if problem.shape is not problem.gram:
        shape = _rotate(_rotate(problem.shape, axes).T, axes)
    return problem._replace(gram=gram, shape=shape, c=_rotate(problem.c, axes))


@kernel
def _advance(
    problem: Saddle,
    lambdas: Vector,
    stopping: Stopping,
    path: Matrix,
    iterations: Indices,
    steps: Vector,
    first: int,
) -> int:
    """Work on the path from λ number ``first`` for a while, and return where to resume.

    ``steps`` carries τ, how freely τ may still change, and FASTA's step for each line.
    """
    size = len(problem.c)
    theta = problem.theta
    of_beta = new_clusters(np.arange(size))
    of_v = new_clusters(np.arange(size))
    gradient = np.zeros((2, size))
    room = np.zeros(size)
    products_left = int(WORK_PER_CALL / (size * (size + 100) + 1000))
    most = max(100, min(products_left // 2, 20_000))
    fineness = _fineness(problem)
    for index in range(first, len(lambdas)):
        lam = lambdas[index]
        z = path[index]
        goal = stopping.tol * max(lam, stopping.floor)
        if iterations[index] == 0:
            extrapolate(path, lambdas, index, np.bool_(True))
            steps[1] = 0.5
        while iterations[index] < stopping.max_iter:
            gradients(problem, z, 1.0, gradient)
            for i in range(size):
                gradient[0, i] += lam * problem.ridges[i] * z[0, i]
            primal = residual(problem, z[0], gradient[0], lam, of_beta, room)
            dual = residual(problem, z[1], gradient[1], lam, of_v, room) if theta > 0 else 0.0
            # Only a proximal map makes zeros and clusters exact, so a guess takes one step.
            exact = iterations[index] > 0 or dot(z[0], z[0]) + dot(z[1], z[1]) == 0
            if exact and max(primal, dual) <= goal:
                break
            if iterations[index] > 0 and theta > 0:
                _balance(steps, primal, dual)
            # Rough inner solutions are cheapest, and ever finer ones ensure convergence.
            tau = steps[0]
            reduction = 0.3 / (1 + (iterations[index] / 50) ** 2)
            enough = reduction * fineness * goal
            assign(room, 2 * theta, z[0])
            task = Subproblem(1.0, theta / tau - theta, lam, lam, reduction, enough, most)
            steps[2], taken = fasta(problem, task, z[0], gradient[0], of_beta, steps[2])
            products_left -= taken + 2
            if theta > 0:
                # v answers to 2β⁺ − β, which moves its gradient by −2M(β⁺ − β).
                add_multiple(room, -2 * theta, z[0])
                add_product(gradient[1], room, problem.shape)
                task = Subproblem(0.0, theta + theta * tau, 0.0, lam, reduction, enough, most)
                steps[3], taken = fasta(problem, task, z[1], gradient[1], of_v, steps[3])
                products_left -= taken + 2
            iterations[index] += 1
            if products_left < 0:
                return index
        if stopping.gives_up and iterations[index] >= stopping.max_iter:
            break
    return len(lambdas)


@inner
def _fineness(problem: Saddle) -> float:
    """Return a residual, in FASTA's metric, that is well within a certificate of 1."""
    curvature = 0.0
    weight = problem.weights[0]
    for value in problem.metric:
        curvature = max(curvature, value)
    for j in range(len(problem.bounds) - 1):
        weight = min(weight, problem.weights[j])
    return 0.1 * weight / np.sqrt(curvature)


@inner
def _balance(steps: Vector, primal: float, dual: float) -> None:
    """Lengthen the step of a line that lags, by less each time so that τ settles."""
    if max(primal, dual) > 2 * min(primal, dual):
        factor = 1 / (1 - steps[1]) if primal > dual else 1 - steps[1]
        steps[0] = min(max(steps[0] * factor, 1e-2), 1e3)
        steps[1] *= 0.95
