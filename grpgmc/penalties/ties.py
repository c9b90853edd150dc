"""Clusters of columns so correlated that they are to share one magnitude."""

from collections.abc import Sequence

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.compiling import inner, kernel

ROUNDING = 1e-12  # A correlation this far short of ``tie`` reaches it.


def tie_columns(correlation: Matrix, ties: Sequence[float]) -> list[tuple[Indices, Vector]]:
    """Return the columns' clusters and signs for each value of ``tie``.

    Average linkage joins clusters while their mean absolute correlation is at least ``tie``, and
    ``tie=1`` joins nothing. Clusters are numbered by their first members, whose sign is 1. At
    each join, one side changes sign if the two sides' aligned sums are negatively correlated.
    """
    size = len(correlation)
    levels = np.array([tie if tie < 1 else np.inf for tie in ties], dtype=np.float64)
    labels, signs = np.zeros((len(levels), size), np.int64), np.ones((len(levels), size))
    signed = np.array(correlation, dtype=np.float64, order="C")
    signed[np.isnan(signed)] = 0.0  # A constant column is correlated with nothing.
    _link(signed, np.abs(signed), levels - ROUNDING, np.argsort(-levels), labels, signs)
    return list(zip(labels, signs, strict=True))


@kernel
def _link(
    signed: Matrix, mean: Matrix, levels: Vector, order: Indices, labels: Indices, signs: Matrix
) -> None:
    """Join clusters, closest first, and record them at each level in the given order.

    A cluster goes by its first member. Between two clusters, ``signed`` is the sum of the aligned
    correlations and ``mean`` the mean absolute one.
    """
    size = len(signed)
    leaders, nearest = np.arange(size), np.zeros(size, np.int64)
    sizes, aligned = np.ones(size), np.ones(size)
    for i in range(size):
        mean[i, i] = -1.0
        nearest[i] = _largest(mean[i])
    for level in order:
        while size > 1:
            best = 0
            for i in range(size):
                if mean[i, nearest[i]] > mean[best, nearest[best]] and sizes[i] > 0:
                    best = i
            if mean[best, nearest[best]] < max(levels[level], 0.0):
                break
            kept, gone = min(best, nearest[best]), max(best, nearest[best])
            sign = -1.0 if signed[kept, gone] < 0 else 1.0
            _join(signed, mean, sizes, kept, gone, sign)
            for i in range(size):
                if leaders[i] == gone:
                    leaders[i], aligned[i] = kept, sign * aligned[i]
                # A mean is never above both its parts, so other neighbours stay nearest.
                if sizes[i] > 0 and (i == kept or nearest[i] == kept or nearest[i] == gone):
                    nearest[i] = _largest(mean[i])
        found = 0
        for i in range(size):
            labels[level, i] = found if leaders[i] == i else labels[level, leaders[i]]
            signs[level, i] = aligned[i]
            found += leaders[i] == i


@inner
def _join(signed: Matrix, mean: Matrix, sizes: Vector, kept: int, gone: int, sign: float) -> None:
    share = sizes[gone] / (sizes[kept] + sizes[gone])
    sizes[kept], sizes[gone] = sizes[kept] + sizes[gone], 0.0
    for i in range(len(sizes)):
        if sizes[i] > 0 and i != kept:
            signed[kept, i] = signed[i, kept] = signed[kept, i] + sign * signed[gone, i]
            mean[kept, i] = mean[i, kept] = mean[kept, i] + share * (mean[gone, i] - mean[kept, i])
        mean[i, gone] = -1.0


@inner
def _largest(row: Vector) -> int:
    best, largest = 0, row[0]
    for i in range(len(row)):
        if row[i] > largest:
            best, largest = i, row[i]
    return best
