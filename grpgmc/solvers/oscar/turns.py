"""OSCAR and its Moreau enhancement: solves on the cluster pattern, with PDHG as the guarantee."""

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.penalties.sorted_l1 import SortedNorm
from grpgmc.solvers.base import Quadratic, Stopping
from grpgmc.solvers.oscar import newton
from grpgmc.solvers.pdhg import pdhg_path
from grpgmc.solvers.saddle import Saddle, new_path, saddle

# The pattern solves that one λ may take before PDHG is asked for a better start.
PATIENCE = 60


def oscar_path(
    problem: Quadratic, norm: SortedNorm, lambdas: Vector, start: Matrix, stopping: Stopping
) -> tuple[Matrix, Indices]:
    """Return (β, v) at each of the decreasing λ, shaped (L, 2, m), and the steps that each took."""
    assert problem.ridge == 0, "OSCAR has no ridge part"
    path, iterations = new_path(problem, lambdas, start)
    if not path.size:
        return path, iterations
    joined, start, index = saddle(problem, norm), path[0].copy(), 0
    # PDHG keeps at least half of the steps.
    brief = stopping._replace(max_iter=min(PATIENCE, stopping.max_iter // 2))
    while index < len(lambdas):
        index += _newton(joined, lambdas[index:], start, brief, path[index:], iterations[index:])
        if index < len(lambdas):
            start = path[index - 1] if index else start
            here = slice(index, index + 1)
            _take_turns(problem, norm, lambdas[here], start, stopping, path[here], iterations[here])
            start, index = path[index], index + 1
    return path, iterations


def _newton(
    problem: Saddle,
    lambdas: Vector,
    start: Matrix,
    stopping: Stopping,
    path: Matrix,
    iterations: Indices,
) -> int:
    """Fill in the path by pattern solves alone until one λ fails, and return how many did not."""
    lifted = np.zeros(path.shape)
    lifted[0] = newton.lift(problem, start)
    index, failed = 0, False
    while index < len(lambdas) and not failed:
        index, failed = newton.advance(
            problem, lambdas, start, stopping, lifted, path, iterations, index
        )
    return index


def _take_turns(
    problem: Quadratic,
    norm: SortedNorm,
    lam: Vector,
    start: Matrix,
    stopping: Stopping,
    path: Matrix,
    iterations: Indices,
) -> None:
    """Solve at one λ by ever longer turns of each method. PDHG never starts from a failed turn."""
    joined, turn = saddle(problem, norm), PATIENCE // 2
    while iterations[0] < stopping.max_iter:
        allowed = min(turn, stopping.max_iter - int(iterations[0]))
        path[:], taken = pdhg_path(problem, norm, lam, start, stopping._replace(max_iter=allowed))
        iterations += taken
        if taken[0] < allowed:
            return
        start, turn = path[0].copy(), 2 * turn
        allowed = min(4 * turn, (stopping.max_iter - int(iterations[0])) // 2)
        trial, taken = new_path(problem, lam, start)
        solved = _newton(joined, lam, start, stopping._replace(max_iter=allowed), trial, taken)
        iterations += taken
        if solved:
            path[:] = trial
            return
