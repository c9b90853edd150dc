"""Where a smooth variable's knots go, and how the training rows lie among them."""

import operator
from dataclasses import dataclass
from functools import partial

import numpy as np

from grpgmc.arrays import Matrix, Vector
from grpgmc.formula.builtin.summaries import (
    Histogram,
    Learner,
    Query,
    histogram,
    numbers_of,
    quantiles,
)

_KNOTS = 32  # Enough for a step or a kink. The penalty, not their number, keeps a curve smooth.
_ROUNDING = 1e-14  # Values that differ by this share of their size are one value,
_SLIGHT = 1e-10  # if that is also no more than this share of their range.
_PHASE_DIGITS = 10  # Wrapping a large value loses its last digits, so only these count.


@dataclass(frozen=True)
class Hats:
    """The piecewise-linear functions that are 1 at one knot and 0 at the others."""

    knots: Vector  # With a period, the last is the first plus the period.
    gaps: Vector  # Between neighbours: the share of the range plus the share of the rows.
    gram: Matrix  # The weighted means of the functions' products.


def places_among(x: Vector, knots: Vector, period: float | None) -> Vector:
    """Return 2.25 for a quarter of the way from knot 2 to knot 3. The ends hold what is beyond."""
    if period:
        x = _wrapped(x, period)
        x = np.where(x < knots[0], x + period, x)
    return np.interp(x, knots, np.arange(len(knots)))


def learn_hats(period: float | None) -> Learner[Hats | None]:
    """Place the knots and measure the rows. There are none for a variable without values."""
    try:
        counted = yield Query(partial(_histogram, period), Histogram.merge)
    except ValueError:
        return None
    if period and counted.dropped_bits:  # Finer passes would have to wrap too, and gain nothing.
        knots = _by_cells(counted)
    else:
        knots = yield from _at_quantiles(counted)
    if period:
        knots = np.append(knots, knots[0] + period)
    if len(knots) == 1:
        return Hats(knots, np.empty(0), np.ones((1, 1)))
    sums = yield Query(partial(_sums, knots, period), operator.add, weighted=True)
    ranks, squares, products = sums
    if period:
        ranks[-1] = ranks[0] + counted.counts.sum()
    gaps = np.diff(knots) / np.ptp(knots) + np.diff(ranks) / np.ptp(ranks)
    gram = np.diag(squares) + np.diag(products[:-1], 1) + np.diag(products[:-1], -1)
    return Hats(knots, gaps, gram / gram.sum())


def _wrapped(x: Vector, period: float) -> Vector:
    decimals = _PHASE_DIGITS - int(np.floor(np.log10(period)))
    phase = np.round(x % period, decimals)
    return np.where(phase >= np.round(period, decimals), 0.0, phase)


def _histogram(period: float | None, x: Vector) -> Histogram:
    return histogram(-np.inf, np.inf).summarise(_wrapped(x, period) if period else x)


def _at_quantiles(counted: Histogram) -> Learner[Vector]:
    """Take observed quantiles and, where those tie, quantiles of the distinct values too."""
    is_exact = not counted.dropped_bits
    distinct = _untied(numbers_of(counted.cells)) if is_exact else np.empty(0)
    if is_exact and len(distinct) <= _KNOTS:
        return distinct
    total = counted.counts.sum()
    shares = _evenly(total, _KNOTS) / (total - 1)
    knots = _untied((yield from quantiles(shares, -np.inf, np.inf, counted)))
    if 2 * len(knots) >= _KNOTS:
        return knots
    count = _KNOTS - len(knots)
    if is_exact:
        return _untied(np.append(knots, distinct[_evenly(len(distinct), count)]))
    # The partitions have too many values to list, so only the heaviest cells count as ties.
    counts = np.minimum(counted.counts, np.quantile(counted.counts, 0.99, method="lower"))
    others = _by_cells(Histogram(counted.cells, counts, counted.dropped_bits), count)[1:-1]
    return _untied(np.append(knots, others.clip(knots[0], knots[-1])))


def _by_cells(counted: Histogram, count: int = _KNOTS) -> Vector:
    """Return quantiles, as nearly as a coarse histogram tells them."""
    ranks = _evenly(counted.counts.sum(), count)
    return _untied(np.array([counted.locate(int(rank))[0] for rank in ranks]))


def _evenly(total: int, count: int) -> np.ndarray:
    """Return ``count`` ranks among ``total``, from the first to the last."""
    return np.round(np.linspace(0, 1, count) * (total - 1)).astype(np.int64)


def _rounding(values: Vector) -> Vector:
    """Return the error that arithmetic may have left in each value. Near 0 it is the others'."""
    sizes = np.maximum(abs(values), np.quantile(abs(values), 0.75))
    return np.minimum(_ROUNDING * sizes, _SLIGHT * np.ptp(values))


def _untied(values: Vector) -> Vector:
    values = np.sort(values)
    return values[np.diff(values, prepend=-np.inf) > _rounding(values)]


def _sums(knots: Vector, period: float | None, x: Vector, weights: Vector) -> Matrix:
    """Return each knot's mid-rank, and its function's sums of products with itself and the next."""
    ordered = np.sort(_wrapped(x, period) if period else x)
    slack = _rounding(knots) / 2
    ranks = (ordered.searchsorted(knots - slack) + ordered.searchsorted(knots + slack, "right")) / 2
    places = places_among(x, knots, period)
    below = np.minimum(places.astype(np.intp), len(knots) - 2)
    share = places - below
    add = partial(np.bincount, minlength=len(knots))
    squares = add(below, weights * (1 - share) ** 2) + add(below + 1, weights * share**2)
    return np.array([ranks, squares, add(below, weights * share * (1 - share))])
