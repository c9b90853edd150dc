"""Learning from rows in pieces, so that one frame and many partitions share their logic.

A learner is a generator. It yields a query, is sent the answer for all the rows, and in the
end returns what it has learnt. Learners advance together, so that each round is one pass.
"""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from grpgmc.arrays import Matrix, Vector

type Answer = Any  # A summary of some rows. Each query has its own kind.

_MAX_CELLS = 1 << 16  # Of a histogram: 1 MB, and 16 more bits of a quantile in each pass.
_SIGN = np.uint64(1 << 63)


@dataclass(frozen=True)
class Query:
    """How to summarise one piece of the rows, and how to merge two summaries."""

    summarise: Callable[..., Answer]
    merge: Callable[[Answer, Answer], Answer]
    weighted: bool = False  # Whether a transform's query gets the weights after the values.


type Learner[Result] = Generator[Query, Answer, Result]


def together(queries: Sequence[Query]) -> Query:
    """Return one query whose answer lists the answers to several."""
    return Query(partial(_summarise_each, queries), partial(_merge_each, queries))


def _summarise_each(queries: Sequence[Query], *piece: object) -> list[Answer]:
    return [query.summarise(*piece) for query in queries]


def _merge_each(queries: Sequence[Query], left: list[Answer], right: list[Answer]) -> list[Answer]:
    return [query.merge(a, b) for query, a, b in zip(queries, left, right, strict=True)]


def unless_empty(merge: Callable[[Answer, Answer], Answer], left: Answer, right: Answer) -> Answer:
    """Merge summaries of which either may be None, for a piece that has nothing to summarise."""
    return right if left is None else left if right is None else merge(left, right)


def learn(learners: Sequence[Learner[Answer]], ask: Callable[[Query], Answer]) -> list[Answer]:
    """Run learners to their ends, with one call of ``ask`` per round."""
    results: list[Answer] = [None] * len(learners)
    answers: dict[int, Answer] = dict.fromkeys(range(len(learners)))
    while answers:
        queries = {}
        for position, answer in answers.items():
            try:
                queries[position] = learners[position].send(answer)
            except StopIteration as finished:
                results[position] = finished.value
        replies = ask(together(list(queries.values()))) if queries else []
        answers = dict(zip(queries, replies, strict=True))
    return results


def triangular(*pieces: Matrix) -> Matrix:
    """Return R of the stacked pieces' QR, which both summarises rows and merges summaries."""
    return np.linalg.qr(np.vstack(pieces), mode="r")


@dataclass(frozen=True)
class Spread:
    """Count, mean and centred sum of squares, which stay accurate far from zero."""

    count: int
    mean: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray) -> Spread:
        # Shifting by the first row makes a constant column's spread exactly zero.
        shifted = x - x[0]
        mean = shifted.mean(axis=0)
        return cls(len(x), x[0] + mean, ((shifted - mean) ** 2).sum(axis=0))

    def merge(self, other: Spread) -> Spread:
        count = self.count + other.count
        gap = other.mean - self.mean
        between = gap**2 * (self.count * other.count / count)
        mean = self.mean + gap * (other.count / count)
        return Spread(count, mean, self.squares + other.squares + between)


SPREAD = Query(Spread.of, Spread.merge)
RANGE = Query(
    lambda x: (float(x.min()), float(x.max())), lambda a, b: (min(a[0], b[0]), max(a[1], b[1]))
)


@dataclass(frozen=True)
class Histogram:
    """Counts of numbers by their leading bits. It is exact until a merge has to coarsen it."""

    cells: np.ndarray
    counts: np.ndarray
    dropped_bits: int = 0

    @classmethod
    def of(cls, lower: float, upper: float, x: Vector) -> Histogram:
        return cls(*np.unique(_keys(x[(x >= lower) & (x <= upper)]), return_counts=True))

    def merge(self, other: Histogram) -> Histogram:
        bits = max(self.dropped_bits, other.dropped_bits)
        cells = np.concatenate([h.cells >> np.uint64(bits - h.dropped_bits) for h in (self, other)])
        order = np.argsort(cells, kind="stable")
        cells = cells[order]
        counts = np.concatenate([self.counts, other.counts])[order]
        while np.count_nonzero(np.diff(cells)) >= _MAX_CELLS:
            cells = cells >> np.uint64(1)
            bits = bits + 1
        cells, starts = np.unique(cells, return_index=True)
        return Histogram(cells, np.add.reduceat(counts, starts), bits)

    def locate(self, rank: int) -> tuple[float, float, int]:
        """Return the ends of the cell that holds an order statistic, and its rank in there."""
        totals = np.cumsum(self.counts)
        cell = int(np.searchsorted(totals, rank, side="right"))
        first = int(self.cells[cell]) << self.dropped_bits
        ends = numbers_of(np.array([first, first + (1 << self.dropped_bits) - 1], dtype=np.uint64))
        return ends[0], ends[1], rank - int(totals[cell] - self.counts[cell])


def histogram(lower: float, upper: float) -> Query:
    return Query(partial(Histogram.of, lower, upper), Histogram.merge)


def quantiles(
    shares: Vector, lower: float, upper: float, counted: Histogram | None = None
) -> Learner[Vector]:
    """Find exact quantiles (R's type 7) of the values in a range.

    Each pass fixes at least 16 more of an order statistic's 64 bits, so four are enough.
    """
    if counted is None:
        counted = yield histogram(lower, upper)
    if not counted.counts.size:
        raise ValueError(f"no value lies between the boundary knots {lower:g} and {upper:g}")
    positions = shares * (counted.counts.sum() - 1)
    # Rounding must not move a quantile off a value, or it would no longer tie with its neighbour.
    positions = np.where(abs(positions - positions.round()) < 1e-7, positions.round(), positions)
    ranks = np.concatenate([np.floor(positions), np.ceil(positions)])
    found = [counted.locate(int(rank)) for rank in ranks]
    while open_cells := sorted({(low, high) for low, high, _ in found if low < high}):
        queries = [histogram(max(low, lower), min(high, upper)) for low, high in open_cells]
        finer = dict(zip(open_cells, (yield together(queries)), strict=True))
        found = [finer[a, b].locate(rank) if a < b else (a, b, rank) for a, b, rank in found]
    below, above = np.array([low for low, _, _ in found]).reshape(2, -1)
    return below + (positions - np.floor(positions)) * (above - below)


def _keys(x: Vector) -> np.ndarray:
    """Map floats to unsigned integers in the same order. Adding 0 turns -0 into 0."""
    bits = (x + 0.0).view(np.uint64)
    return np.where(bits >= _SIGN, ~bits, bits | _SIGN)


def numbers_of(keys: np.ndarray) -> Vector:
    """Return the floats that exact histogram cells stand for."""
    return np.where(keys >= _SIGN, keys ^ _SIGN, ~keys).view(np.float64)
