"""Newton's method for the sorted norm: exact solves on a pattern of zeros, signs and clusters.

With z = prox(u) for a step t, a solution is a root of R(u) = Az − b + (u − z)/t. R is affine
wherever z keeps its pattern, so a full step from the right pattern lands on the solution.
"""

from typing import NamedTuple

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.compiling import inner, kernel
from grpgmc.norms.pooling import Clusters, new_clusters, sorted_prox
from grpgmc.solvers.base import Stopping
from grpgmc.solvers.dense import add_multiple, assign, clear, dot
from grpgmc.solvers.saddle import (
    WORK_PER_CALL,
    Saddle,
    add_product,
    extrapolate,
    gradients,
    residual,
)

# The least t, times the mean of G's diagonal. Longer steps suit correlated columns.
STEP = 3.0
# Each step is charged this share of G's diagonal for moving z, so that every pattern has a solve.
DAMPING = 1e-9
# Most λ take no more steps than this. Later ones are charged ‖R‖/max|c| more, as by Levenberg and
# Marquardt, which keeps them short where a pattern has more clusters than G has rank.
BOLD = 2


class Point(NamedTuple):
    """A value of u with what follows from it. Each array has a row for β and a row for v.

    ``pattern`` is 0 at a zero, and otherwise the coordinate's sign times its cluster's number.
    The clusters are numbered from 1, those of v after those of β.
    """

    u: Matrix
    z: Matrix
    gradient: Matrix
    root: Matrix
    pattern: Indices


class Setting(NamedTuple):
    """What stays fixed during one of Newton's steps: λ, t, and the charge for moving z."""

    lam: float
    step: float
    damping: float


@kernel
def advance(
    problem: Saddle,
    lambdas: Vector,
    stopping: Stopping,
    lifted: Matrix,
    path: Matrix,
    iterations: Indices,
    first: int,
) -> tuple[int, bool]:
    """Work on the path from λ number ``first`` for a while. ``lifted`` keeps u in between.

    Return where to resume, and whether this method has given up at that λ.
    """
    size = len(problem.c)
    clusters = (new_clusters(np.arange(size)), new_clusters(np.arange(size)))
    point = _new_point(size)
    trial = _new_point(size)
    direction = np.zeros((2, size))
    work = 0.0
    top = 0.0
    for value in problem.c:
        top = max(top, abs(value))
    top = top or 1.0
    for index in range(first, len(lambdas)):
        lam = lambdas[index]
        # Far from the solution, patterns are huge and short-lived, and not worth a solve.
        largest = 100 + 1.5 * _support(path[index - 1])
        step = _step(problem, path, index, trial)
        if iterations[index] == 0:
            extrapolate(path, lambdas, index, np.bool_(False))
            _lift(problem, path[index], step, lifted)
        _copy(point.u, lifted)
        _evaluate(problem, Setting(lam, step, 0.0), clusters, point)
        while True:
            _copy(lifted, point.u)
            _copy(path[index], point.z)
            worst = 0.0
            for line in range(_lines(problem)):
                z = point.z[line]
                gradient = point.gradient[line]
                worst = max(worst, residual(problem, z, gradient, lam, clusters[line], trial.z[0]))
            if worst <= stopping.tol * max(lam, stopping.floor):
                break
            if iterations[index] >= stopping.max_iter or _support(point.z) > largest:
                return index, True
            if work > WORK_PER_CALL and iterations[index] > 0:
                return index, False
            caution = _merit(problem, 0.0, point, point) / top if iterations[index] >= BOLD else 0.0
            setting = Setting(lam, step, DAMPING + caution)
            unknowns = _find_direction(problem, setting, point, trial.z, direction)
            trials = _search(problem, setting, clusters, point, direction, trial)
            work += unknowns**3 / 6 + 10 * unknowns**2 + trials * (unknowns + 100.0) * size
            point, trial = trial, point
            iterations[index] += 1
    return len(lambdas), False


@inner
def _step(problem: Saddle, path: Matrix, index: int, room: Point) -> float:
    """Return t, from the geometric mean of G's typical curvature and that along the path.

    The path runs where G is flattest, which is very flat once the clusters near G's rank. A short
    t then leaves the zeros no margin, and a long one elsewhere makes the pattern oscillate.
    """
    typical = problem.metric[0]
    move = room.z[0]
    product = room.gradient[0]
    assign(move, 1.0, path[index - 1, 0])
    add_multiple(move, -1.0, path[max(index - 2, 0), 0])
    clear(product)
    add_product(product, move, problem.gram)
    length = dot(move, move)
    curvature = max(dot(move, product) / length, DAMPING * typical) if length > 0 else typical
    return max(STEP / typical, 2 / np.sqrt(typical * curvature))


@inner
def _lift(problem: Saddle, z: Matrix, step: float, u: Matrix) -> None:
    """Write z − t(Az − b), the u whose proximal map is z if z is a solution."""
    gradients(problem, z, 1.0, u)
    for line in range(2):
        for i in range(z.shape[1]):
            u[line, i] = z[line, i] - step * u[line, i]


@kernel
def _new_point(size: int) -> Point:
    room = np.zeros((4, 2, size))
    return Point(room[0], room[1], room[2], room[3], np.zeros((2, size), np.int64))


@inner
def _lines(problem: Saddle) -> int:
    return 2 if problem.theta > 0 else 1


@inner
def _support(z: Matrix) -> int:
    count = 0
    for line in range(2):
        for value in z[line]:
            count += value != 0
    return count


@inner
def _copy(out: Matrix, source: Matrix) -> None:
    for line in range(2):
        assign(out[line], 1.0, source[line])


@inner
def _evaluate(
    problem: Saddle, setting: Setting, clusters: tuple[Clusters, Clusters], point: Point
) -> None:
    u, z, gradient, root, pattern = point
    lam = setting.lam
    step = setting.step
    number = 0
    for line in range(_lines(problem)):
        found = clusters[line]
        count = sorted_prox(u[line], problem.weights, step * lam, np.bool_(True), found, z[line])
        for rank in range(found.edges[count], len(found.order)):
            pattern[line, found.order[rank]] = 0
        for k in range(count):
            number += 1
            for i in found.order[found.edges[k] : found.edges[k + 1]]:
                pattern[line, i] = number if z[line, i] > 0 else -number
    gradients(problem, z, 1.0, gradient)
    for line in range(2):
        for i in range(z.shape[1]):
            root[line, i] = gradient[line, i] + (u[line, i] - z[line, i]) / step


@kernel
def _find_direction(
    problem: Saddle, setting: Setting, point: Point, change: Matrix, out: Matrix
) -> int:
    """Write Newton's step for u to ``out``, and return the number of clusters solved for."""
    size = len(problem.c)
    members = np.zeros((2 * size, 4), np.int64)
    total = 0
    unknowns = 0
    for line in range(2):
        for i in range(size):
            change[line, i] = 0.0
            number = point.pattern[line, i]
            if number != 0:
                members[total, 0] = line
                members[total, 1] = i
                members[total, 2] = abs(number) - 1
                members[total, 3] = 1 if number > 0 else -1
                total = total + 1
                unknowns = max(unknowns, abs(number))
    system = np.zeros((unknowns, unknowns))
    right = np.zeros(unknowns)
    _project(problem, setting.damping, point.root, members[:total], system, right)
    magnitudes = np.linalg.solve(system, right) if unknowns else right
    for a in range(total):
        change[members[a, 0], members[a, 1]] = members[a, 3] * magnitudes[members[a, 2]]
    gradients(problem, change, 0.0, out)
    for line in range(2):
        for i in range(size):
            charge = setting.damping * _diagonal(problem, i) * change[line, i]
            left = point.root[line, i] + out[line, i] + charge
            out[line, i] = change[line, i] - setting.step * left
    return unknowns


@inner
def _project(
    problem: Saddle, damping: float, root: Matrix, members: Indices, system: Matrix, right: Vector
) -> None:
    """Add up PᵀAP and −PᵀR, where P has a column of signs for each cluster.

    A row of ``members`` is a non-zero's line, coordinate, cluster and sign.
    """
    for a in range(len(members)):
        line = members[a, 0]
        i = members[a, 1]
        cluster = members[a, 2]
        sign = members[a, 3]
        right[cluster] -= sign * root[line, i]
        system[cluster, cluster] += damping * _diagonal(problem, i)
        for b in range(len(members)):
            entry = problem.theta * problem.shape[i, members[b, 1]]
            if members[b, 0] == 0:
                entry = problem.gram[i, members[b, 1]] - entry if line == 0 else -entry
            system[cluster, members[b, 2]] += sign * members[b, 3] * entry


@inner
def _diagonal(problem: Saddle, i: int) -> float:
    return problem.gram[i, i] if problem.gram[i, i] > 0 else problem.metric[i]


@inner
def _search(
    problem: Saddle,
    setting: Setting,
    clusters: tuple[Clusters, Clusters],
    point: Point,
    direction: Matrix,
    trial: Point,
) -> int:
    """Bisect for a step that cuts ‖R‖, leave it in ``trial``, and return the number of trials.

    A short step must also reach a new pattern, or the next would point the same way.
    """
    before = _merit(problem, 0.0, point, point)
    low = 0.0
    high = 1.0
    length = 1.0
    trials = 0
    while trials < 60:
        trials += 1
        _copy(trial.u, point.u)
        for line in range(2):
            add_multiple(trial.u[line], length, direction[line])
        _evaluate(problem, setting, clusters, trial)
        if _merit(problem, setting.damping, trial, point) > (1 - 1e-4 * length) * before:
            high = length
        elif length == 1 or _differ(trial.pattern, point.pattern):
            break
        else:
            low = length
        length = (low + high) / 2
    return trials


@inner
def _merit(problem: Saddle, damping: float, point: Point, origin: Point) -> float:
    squares = 0.0
    for line in range(2):
        for i in range(len(problem.c)):
            moved = point.z[line, i] - origin.z[line, i]
            charge = damping * _diagonal(problem, i) * moved if moved else 0.0
            squares += (point.root[line, i] + charge) ** 2
    return np.sqrt(squares)


@inner
def _differ(first: Indices, second: Indices) -> bool:
    differ = False
    for line in range(2):
        for i in range(first.shape[1]):
            differ |= first[line, i] != second[line, i]
    return differ
