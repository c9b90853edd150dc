"""The proximal maps of OSCAR and of LME-OSCAR: one sort, then pooling of adjacent violators."""

from typing import NamedTuple

import numpy as np

from grpgmc.arrays import Indices, Vector
from grpgmc.compiling import inner, kernel

# Magnitudes this close are one cluster, so that rounding does not part identical columns.
ROUNDING = 1e-12


class Clusters(NamedTuple):
    """What a proximal map found: cluster k is the coordinates ``order[edges[k]:edges[k + 1]]``.

    The next map starts from this order, so a slowly changing point is sorted in linear time.
    A coordinate may stand for several equal ones: ``starts`` counts those before each rank.
    """

    order: Indices
    edges: Indices
    magnitudes: Vector
    sums: Vector
    starts: Vector


@kernel
def new_clusters(order: Indices) -> Clusters:
    """Return room for proximal maps on the coordinates in ``order``; the others are left alone."""
    size = len(order)
    edges = np.zeros(size + 1, np.int64)
    starts = np.arange(size + 1).astype(np.float64)
    return Clusters(order, edges, np.empty(size), np.empty(size), starts)


@inner
def sorted_prox(
    x: Vector,
    weights: Vector,
    scale: float,
    shrink: bool | np.bool_,
    clusters: Clusters,
    out: Vector,
) -> int:
    """Write the proximal map of scale·Ω at x to ``out``, and return its number of clusters.

    Without ``shrink`` each cluster keeps the mean of its magnitudes, which is the proximal map
    of (scale²/2)·Υ. Kernels pass it as a NumPy bool, since each literal would be compiled anew.
    """
    sort_magnitudes(x, clusters)
    return pool_sorted(x, weights, scale, shrink, clusters, out)


@inner
def sort_magnitudes(x: Vector, clusters: Clusters) -> None:
    """Put the clusters' order and magnitudes in the decreasing order of |x|."""
    for rank in range(len(clusters.order)):
        clusters.magnitudes[rank] = abs(x[clusters.order[rank]])
    _sort_downwards(clusters.magnitudes, clusters.order)


@inner
def pool_sorted(
    x: Vector,
    weights: Vector,
    scale: float,
    shrink: bool | np.bool_,
    clusters: Clusters,
    out: Vector,
) -> int:
    """Finish `sorted_prox` after the sort. A rank with copies has the sum of their weights."""
    order, edges, magnitudes, sums, starts = clusters
    count = _pool(weights, scale, clusters)
    for k in range(count):
        total = sums[k]
        if not shrink:
            total = 0.0
            for rank in range(edges[k], edges[k + 1]):
                total += (starts[rank + 1] - starts[rank]) * magnitudes[rank]
        level = total / (starts[edges[k + 1]] - starts[edges[k]])
        for rank in range(edges[k], edges[k + 1]):
            out[order[rank]] = np.copysign(level, x[order[rank]])
    for rank in range(edges[count], len(order)):
        out[order[rank]] = 0.0
    return count


@inner
def _pool(weights: Vector, scale: float, clusters: Clusters) -> int:
    """Pool magnitudes − scale·weights into blocks of decreasing positive mean, and count them."""
    _, edges, magnitudes, sums, starts = clusters
    # The positive blocks end where the running sum peaks. Summing from the last peak keeps a
    # small entry from being lost beside a large one.
    support = 0
    excess = 0.0
    for rank in range(len(magnitudes)):
        mass = (starts[rank + 1] - starts[rank]) * magnitudes[rank]
        excess += mass - scale * weights[rank]
        if excess > ROUNDING * mass:
            support = rank + 1
            excess = 0.0
    count = 0
    for rank in range(support):
        size = starts[rank + 1] - starts[rank]
        total = size * magnitudes[rank] - scale * weights[rank]
        while count > 0:
            above = starts[edges[count]] - starts[edges[count - 1]]
            if sums[count - 1] * size > (total + ROUNDING * magnitudes[rank] * size) * above:
                break
            count -= 1
            total = total + sums[count]
            size = size + above
        sums[count] = total
        count += 1
        edges[count] = rank + 1
    return count


@inner
def _sort_downwards(keys: Vector, order: Indices) -> None:
    """Sort by insertion, and start again with Shell's wide gaps if the order proves poor."""
    size = len(keys)
    gap = 1
    moves_left = 12 * size
    while gap > 0:
        for source in range(gap, size):
            key = keys[source]
            if keys[source - gap] < key:
                index = order[source]
                hole = source
                while hole >= gap and keys[hole - gap] < key:
                    keys[hole] = keys[hole - gap]
                    order[hole] = order[hole - gap]
                    hole -= gap
                keys[hole] = key
                order[hole] = index
                moves_left -= source - hole
                if moves_left < 0:
                    gap = size
                    moves_left = 2**62
                    break
        gap = 1 if gap == 2 else gap * 5 // 11


@kernel
def candidates(x: Vector, weights: Vector, scale: float) -> Indices:
    """Return, without sorting, coordinates that include the support of the proximal map.

    The support ends where the running sum of sorted |x| − scale·weights peaks. A histogram gives
    that sum at the edge of each bin, and a bound on it within.
    """
    bins = 64
    width = scale * weights[0] / bins
    counts = np.zeros(bins + 1, np.int64)
    totals = np.zeros(bins + 1)
    for value in x:
        place = int(abs(value) / width) if abs(value) < bins * width else bins
        counts[place] += 1
        totals[place] += abs(value)
    lowest = bins
    rank = counts[bins]
    excess = 0.0
    for place in range(bins - 1, -1, -1):
        rise = 0.0
        for weight in weights[rank : rank + counts[place]]:
            rise += max((place + 1) * width - scale * weight, 0.0)
            totals[place] -= scale * weight
        if excess + rise > 0:
            lowest = place
        rank += counts[place]
        excess = min(excess + totals[place], 0.0)
    kept = np.empty(len(x), np.int64)
    size = 0
    for i in range(len(x)):
        if not abs(x[i]) < lowest * width * (1 - ROUNDING):
            kept[size] = i
            size += 1
    return kept[:size]
