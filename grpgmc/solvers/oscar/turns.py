"""OSCAR and its Moreau enhancement: solves on the cluster pattern, with PDHG as the guarantee."""

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.norms.sorted_l1 import SortedNorm
from grpgmc.solvers.base import Quadratic, Stopping
from grpgmc.solvers.oscar import newton
from grpgmc.solvers.pdhg import pdhg_path
from grpgmc.solvers.saddle import Saddle, saddle

# The pattern solves that one λ may take before PDHG is asked for a better start.
PATIENCE = 60


def oscar_path(
    problem: Quadratic,
    norm: SortedNorm,
    lambdas: Vector,
    start: Matrix,
    stopping: Stopping,
    earlier: tuple[Vector, Matrix] | None = None,
) -> tuple[Matrix, Indices]:
    """Return (β, v) at each of the decreasing λ, shaped (L, 2, m), and the steps that each took.

    ``earlier`` is the path that led to ``start``, if it is known: its λ and its points.
    """
    known, points = earlier or (lambdas[:1], start[None])
    first = len(known)
    lambdas = np.append(known, lambdas)
    path = np.zeros((len(lambdas), *start.shape))
    iterations = np.zeros(len(lambdas), np.int64)
    lines = 2 if problem.theta > 0 else 1
    path[:first, :lines] = points[:, :lines]
    if path.size:
        joined = saddle(problem, norm)
        index = first
        # PDHG keeps at least half of the steps.
        brief = stopping._replace(max_iter=min(PATIENCE, stopping.max_iter // 2))
        while (index := _newton(joined, lambdas, brief, path, iterations, index)) < len(lambdas):
            _take_turns(problem, norm, lambdas, stopping, path, iterations, index)
            index += 1
            if stopping.gives_up and iterations[index - 1] >= stopping.max_iter:
                return path[first:index], iterations[first:index]
    return path[first:], iterations[first:]


def _newton(
    problem: Saddle,
    lambdas: Vector,
    stopping: Stopping,
    path: Matrix,
    iterations: Indices,
    index: int,
) -> int:
    """Carry the path on from λ number ``index`` by pattern solves, and return where they fail."""
    lifted = np.zeros(path.shape[1:])
    failed = False
    while index < len(lambdas) and not failed:
        index, failed = newton.advance(problem, lambdas, stopping, lifted, path, iterations, index)
    return index


def _take_turns(
    problem: Quadratic,
    norm: SortedNorm,
    lambdas: Vector,
    stopping: Stopping,
    path: Matrix,
    iterations: Indices,
    index: int,
) -> None:
    """Solve at one λ by ever longer turns of each method. PDHG never starts from a failed turn."""
    joined = saddle(problem, norm)
    turn = PATIENCE // 2
    lam = lambdas[[index]]
    path[index] = path[index - 1]
    while (left := stopping.max_iter - int(iterations[index])) > 0:
        brief = stopping._replace(max_iter=min(turn, left))
        (path[index],), (taken,) = pdhg_path(problem, norm, lam, path[index], brief)
        iterations[index] += taken
        if taken < brief.max_iter:
            return
        turn *= 2
        brief = stopping._replace(max_iter=min(4 * turn, int(left - taken) // 2))
        trial = path[[index, index]]
        counts = np.zeros(2, np.int64)
        solved = _newton(joined, lam.repeat(2), brief, trial, counts, 1) == 2
        iterations[index] += counts[1]
        if solved:
            path[index] = trial[1]
            return
