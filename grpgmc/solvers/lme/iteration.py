"""LME-OSCAR: proximal gradient from zero at each λ, with jumps to least squares on a pattern.

The estimator is this algorithm. The global minimiser of the loss plus Υ is a poorer estimate,
so there are no warm starts, and to converge means to reach a fixed point.

A step looks only at the coordinates that were largest in the last full step, for as long as a bound
proves that the others stay zero. That changes its cost, and not its result.
"""

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.compiling import inner, kernel
from grpgmc.norms.pooling import Clusters, new_clusters, pool_sorted, sort_magnitudes
from grpgmc.norms.sorted_l1 import SortedNorm
from grpgmc.solvers.dense import add_multiple, assign
from grpgmc.solvers.lme.descent import GradientStep, descend, drift, prepare
from grpgmc.solvers.lme.minimum_norm import minimum_norm
from grpgmc.solvers.saddle import WORK_PER_CALL

TOLERANCE = 1e-8  # A fit has converged when a step changes β by at most this share of its norm.
STEPS_BEFORE_JUMP = 10
# A step watches this multiple of the support, and this many more. Fewer need more full steps.
WATCHED = 1.2
SPARE = 40


def lme_step(root: Matrix) -> float:
    """Return the step 1/eigmax(G), where G = root·rootᵀ; or 1 if G is zero."""
    return 1 / (float(np.linalg.eigvalsh(root.T @ root).max(initial=0.0)) or 1.0)


def lme_lambda_max(c: Vector, weights: Vector, step: float) -> float:
    """Return the smallest λ at which zero is a fixed point."""
    return float(np.sqrt(step / 2)) * SortedNorm(weights).lambda_max(c)


def lme_path(
    root: Matrix, c: Vector, weights: Vector, lambdas: Vector, step: float, max_iter: int = 3000
) -> tuple[Matrix, Indices, Vector]:
    """Return β at each λ, the steps that it took, and the relative change in the last of them."""
    descent, sources, signs = prepare(root, c, step)
    size = len(descent.c)
    cumulative = np.append(0.0, np.cumsum(weights))
    path = np.zeros((len(lambdas), size))
    changes = np.zeros(len(lambdas))
    iterations = np.zeros(len(lambdas), np.int64)
    steady = np.zeros(1, np.int64)
    pattern = np.zeros(size, np.int64)
    scales = np.sqrt(2 * step) * lambdas
    index = 0
    while index < len(lambdas):
        index = _advance(
            descent, cumulative, scales, max_iter, path, iterations, changes, pattern, steady, index
        )
    return path[:, sources] * signs + 0.0, iterations, changes  # Adding 0 turns −0 into 0.


@kernel
def _advance(
    descent: GradientStep,
    cumulative: Vector,
    scales: Vector,
    max_iter: int,
    path: Matrix,
    iterations: Indices,
    changes: Vector,
    pattern: Indices,
    steady: Indices,
    first: int,
) -> int:
    """Work on the path from λ number ``first`` for a while, and return where to resume.

    ``cumulative`` has the running sums of the weights, from 0.
    """
    size = len(descent.c)
    rank = descent.rows.shape[1]
    order, edges, magnitudes, sums, starts = new_clusters(np.arange(size))
    weights = np.zeros(size)
    moved = np.zeros(size)
    anchor = np.zeros(len(descent.fitted))
    work = 0.0
    for index in range(first, len(scales)):
        beta = path[index]
        scale = scales[index]
        watched = size
        margin = 0.0
        while iterations[index] < max_iter:
            descend(descent, beta, order[:watched], moved)
            if watched < size and drift(descent, anchor) >= margin:
                watched = size
                descend(descent, beta, order, moved)
            clusters = Clusters(order[:watched], edges, magnitudes[:watched], sums, starts)
            sort_magnitudes(moved, clusters)
            _weigh(descent.copies, cumulative, clusters, weights)
            count = pool_sorted(moved, weights, scale, np.bool_(False), clusters, moved)
            work += watched * (rank + 100.0)
            wanted = int(WATCHED * edges[count]) + SPARE
            if watched == size:
                watched, margin = _narrow(beta, weights, scale, clusters, wanted)
                assign(anchor, 1.0, descent.fitted)
            elif watched > 1.5 * wanted:
                margin = 0.0  # A full step will narrow the watch to the smaller support.
            changes[index] = _replace(beta, moved, descent.copies)
            same = _record_pattern(beta, clusters, count, pattern)
            steady[0] = steady[0] + 1 if same and iterations[index] > 0 else 0
            iterations[index] += 1
            if changes[index] <= TOLERANCE:
                break
            if steady[0] == STEPS_BEFORE_JUMP and iterations[index] < max_iter:
                _jump(descent, pattern, count, beta)
                steady[0] = 0
                work += 2.0 * count * min(count, rank) * rank
            if work > WORK_PER_CALL:
                return index
    return len(scales)


@inner
def _weigh(copies: Vector, cumulative: Vector, clusters: Clusters, weights: Vector) -> None:
    """Count the copies before each rank, and add up the weights that its own copies take."""
    before = 0
    for rank in range(len(clusters.order)):
        after = before + int(copies[clusters.order[rank]])
        clusters.starts[rank + 1] = after
        weights[rank] = cumulative[after] - cumulative[before]
        before = after


@inner
def _narrow(
    beta: Vector, weights: Vector, scale: float, clusters: Clusters, wanted: int
) -> tuple[int, float]:
    """After a full step from β, return how many coordinates to watch, and the others' margin.

    The others stay zero while no running sum of their sorted magnitudes exceeds that of the last
    weights. The margin is how far they may all grow until then.
    """
    size = len(beta)
    starts = clusters.starts
    room = 0.0
    margin = np.inf
    for rank in range(wanted, size):
        room += (
            scale * weights[rank] - (starts[rank + 1] - starts[rank]) * clusters.magnitudes[rank]
        )
        if room <= 0 or beta[clusters.order[rank]] != 0:
            return size, 0.0
        margin = min(margin, room / (starts[rank + 1] - starts[wanted]))
    return min(wanted, size), margin


@inner
def _replace(beta: Vector, new: Vector, copies: Vector) -> float:
    """Overwrite β, and return its relative change."""
    change = 0.0
    before = 0.0
    after = 0.0
    for i in range(len(beta)):
        change += copies[i] * (new[i] - beta[i]) ** 2
        before += copies[i] * beta[i] ** 2
        after += copies[i] * new[i] ** 2
        beta[i] = new[i]
    return np.sqrt(change / max(before, after)) if change != 0 else 0.0


@inner
def _record_pattern(beta: Vector, clusters: Clusters, count: int, pattern: Indices) -> bool:
    """Overwrite the pattern, and return whether it was the same.

    It is 0 at a zero, and otherwise the sign times one more than the cluster's first coordinate.
    """
    order = clusters.order
    edges = clusters.edges
    same = True
    for k in range(count):
        leader = len(beta)
        for rank in range(edges[k], edges[k + 1]):
            leader = min(leader, order[rank] + 1)
        for rank in range(edges[k], edges[k + 1]):
            label = leader if beta[order[rank]] > 0 else -leader
            same &= pattern[order[rank]] == label
            pattern[order[rank]] = label
    for rank in range(edges[count], len(order)):
        same &= pattern[order[rank]] == 0
        pattern[order[rank]] = 0
    return same


@kernel
def _jump(descent: GradientStep, pattern: Indices, count: int, beta: Vector) -> None:
    """Overwrite β with the least-squares fit of minimum norm that has the pattern."""
    size = len(descent.c)
    rank = descent.rows.shape[1]
    places = np.zeros(size, np.int64)
    found = 0
    rows = np.zeros((count, rank))
    right = np.zeros(count)
    scales = np.zeros(count)
    for i in range(size):
        if pattern[i] != 0:
            leader = abs(pattern[i]) - 1
            sign = 1.0 if pattern[i] > 0 else -1.0
            if leader == i:
                places[i] = found
                found = found + 1
            k = places[i] = places[leader]
            add_multiple(rows[k], sign * descent.copies[i], descent.rows[i])
            right[k] += sign * descent.copies[i] * descent.c[i]
            scales[k] += descent.copies[i]
    # With each cluster's vector of signs scaled to length 1, the norm minimised is that of β.
    for k in range(count):
        scales[k] = 1 / np.sqrt(scales[k])
        assign(rows[k], scales[k], rows[k])
        right[k] *= scales[k]
    magnitudes = minimum_norm(rows, right)
    for i in range(size):
        if pattern[i] != 0:
            magnitude = magnitudes[places[i]] * scales[places[i]]
            beta[i] = magnitude if pattern[i] > 0 else -magnitude
