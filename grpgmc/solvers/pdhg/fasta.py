"""FASTA: forward-backward splitting with spectral steps, then with momentum if those are slow.

Goldstein, Studer and Baraniuk (2014), A field guide to forward-backward splitting.
"""

from typing import NamedTuple

import numpy as np

from grpgmc.arrays import Matrix, Vector
from grpgmc.compiling import inner, kernel
from grpgmc.norms.pooling import Clusters
from grpgmc.solvers.dense import add_multiple, assign
from grpgmc.solvers.saddle import Saddle, add_product, prox

WINDOW = 10  # A spectral step must improve on the worst of this many objective values before it.
SPECTRAL_STEPS = 100


class Subproblem(NamedTuple):
    """A quadratic with the Hessian H = of_gram·G + of_shape·shape + of_ridge·ridges, plus λΩ.

    It counts as solved once its residual has fallen by the factor ``reduction``, or to ``enough``.
    """

    of_gram: float
    of_shape: float
    of_ridge: float
    lam: float
    reduction: float
    enough: float
    max_steps: int


@kernel
def fasta(
    problem: Saddle, task: Subproblem, x: Vector, gradient: Vector, clusters: Clusters, step: float
) -> tuple[float, int]:
    """Move x, and the quadratic's gradient with it, towards the subproblem's minimum.

    Return the step size to start from next time, and the number of steps taken.
    """
    room = np.zeros((6, len(x)))
    recent = np.zeros(WINDOW)
    level = 0.0
    target = task.enough**2
    accepted = 0
    taken = 0
    while taken < SPECTRAL_STEPS:
        taken += 1
        moved, curved, bent, left = _try_step(problem, task, x, gradient, clusters, step, room)
        # This bounds the objective's change, and unlike the change itself does not cancel.
        change = curved / 2 - moved / step
        worst = level
        for value in recent:
            worst = max(worst, value)
        if level + change > worst - 1e-4 * moved / step:
            step = min(step / 2, moved / curved)
            continue
        assign(x, 1.0, room[0])
        add_multiple(gradient, 1.0, room[2])
        level += change
        recent[accepted % WINDOW] = level
        if accepted == 0:
            target = max(target, task.reduction**2 * moved / step**2)
        accepted += 1
        if curved > 0 and bent > 0:
            steepest = moved / curved
            shortest = curved / bent
            # The cap is for flat directions, along which both estimates are rounding error.
            step = min(shortest if 2 * shortest > steepest else steepest - shortest / 2, 1e8)
        if left <= target:
            return step, taken
    return 1.0, taken + _accelerate(problem, task, x, gradient, clusters, target, room)


@inner
def _accelerate(
    problem: Saddle,
    task: Subproblem,
    x: Vector,
    gradient: Vector,
    clusters: Clusters,
    target: float,
    room: Matrix,
) -> int:
    """Take Nesterov's steps, dropping the momentum whenever it points uphill."""
    trial = room[0]
    move = room[1]
    bend = room[2]
    ahead = room[4]
    slope = room[5]
    assign(ahead, 1.0, x)
    assign(slope, 1.0, gradient)
    step = 1.0
    run = 0
    for taken in range(task.max_steps):
        moved, curved, _, left = _try_step(problem, task, ahead, slope, clusters, step, room)
        if step * curved > moved:
            step = 0.8 * moved / curved
            continue
        downhill = 0.0
        for i in range(len(x)):
            downhill += problem.metric[i] * move[i] * (trial[i] - x[i])
        run = run + 1 if downhill > 0 else 0
        momentum = run / (run + 3)
        for i in range(len(x)):
            reached = slope[i] + bend[i]
            ahead[i] = trial[i] + momentum * (trial[i] - x[i])
            slope[i] = reached + momentum * (reached - gradient[i])
            x[i] = trial[i]
            gradient[i] = reached
        if left <= target:
            return taken + 1
    return task.max_steps


@inner
def _try_step(
    problem: Saddle,
    task: Subproblem,
    x: Vector,
    gradient: Vector,
    clusters: Clusters,
    step: float,
    room: Matrix,
) -> tuple[float, float, float, float]:
    """Write the end of a forward-backward step, the move Δ and HΔ to the first rows of ``room``.

    Return ‖Δ‖², ΔᵀHΔ, ‖HΔ‖² and the squared residual, in the problem's metric and its dual.
    """
    trial = room[0]
    move = room[1]
    bend = room[2]
    scaled = room[3]
    metric = problem.metric
    for i in range(len(x)):
        move[i] = x[i] - step * gradient[i] / metric[i]
    prox(problem, move, step * task.lam, clusters, trial)
    for i in range(len(x)):
        move[i] = trial[i] - x[i]
        bend[i] = task.of_ridge * problem.ridges[i] * move[i]
    assign(scaled, task.of_gram + problem.shape_is_gram * task.of_shape, move)
    add_product(bend, scaled, problem.gram)
    if not problem.shape_is_gram:
        assign(scaled, task.of_shape, move)
        add_product(bend, scaled, problem.shape)
    moved = 0.0
    curved = 0.0
    bent = 0.0
    left = 0.0
    for i in range(len(x)):
        moved += metric[i] * move[i] ** 2
        curved += move[i] * bend[i]
        if trial[i] != 0:
            bent += bend[i] ** 2 / metric[i]
            left += (bend[i] - metric[i] * move[i] / step) ** 2 / metric[i]
    return moved, curved, bent, left
