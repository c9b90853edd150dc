"""The proportional-odds loss, with its cut-points profiled out.

A row of the class between the cut-points a < b has the loss

    log(1 + exp(η − b)) + log(1 + exp(a − η)) − log(1 − exp(a − b)).

So each cut-point is a logistic intercept for the two classes beside it, and the last term pushes
neighbours apart. Their Hessian is tridiagonal, and Newton's method finds them in about four passes
that take no exponential. It starts from the predictor's mean and variance and not from the last
answer, so that the loss is a function of η alone, to the last digit.
"""

import math

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.compiling import gradient_kernel, inner, kernel
from grpgmc.families.kernels import exp, log1p_of_share
from grpgmc.families.rowwise import OFFSET, SHARES, Y

# Rows of the data. These have an entry for each row, in the order of the classes.
ORDER, _WEIGHT, _LINK, _ODDS, _PULL = range(Y + 1, Y + 6)
# These have one for each class. A cut-point is in the place of the class below it.
_END, _SHARE, _NULL, CUTS, _STEP, _SLOPE, _OWN, _PUSH, _PIVOT = range(Y + 6, Y + 15)
SIZE = _PIVOT + 1

_PROBIT = 0.346  # Normal noise of variance v flattens a logistic curve by about √(1 + 0.346·v).
_WIDE = 100.0  # Further from their mean, the rows' odds are taken afresh at each cut-point.
_SETTLED = 1e-8  # A step this short is the last: the next would be its square.
_FLAT = 1e-30  # A slope this small is between classes that are separated.
_MOST_PASSES = 300
_OVERSHOOT = (
    0.5  # A step is halved if it ends on a rise of this share of the fall that it began on.
)


def lay_out(data: Matrix, codes: Indices) -> None:
    """Fill in the data for classes 0, 1, …, each of which has rows."""
    order = np.argsort(codes, kind="stable")
    shares = np.bincount(codes, data[SHARES])
    count = len(shares)
    data[ORDER:] = 0.0
    data[ORDER] = order
    data[_WEIGHT] = data[SHARES, order]
    data[_END, :count] = np.cumsum(np.bincount(codes))
    data[_SHARE, :count] = shares
    data[_NULL, : count - 1] = np.log(np.cumsum(shares)[:-1] / np.cumsum(shares[::-1])[-2::-1])


@inner
def _rows_of(data: Matrix, k: int) -> tuple[np.uint64, np.uint64]:
    return np.uint64(data[_END, k - 1] if k else 0.0), np.uint64(data[_END, k])


@inner
def _gap(data: Matrix, k: int) -> float:
    """Return a class's width, which rounding could close at a wild trial point."""
    return max(data[CUTS, k] - data[CUTS, k - 1], _FLAT)


@inner
def _factor(data: Matrix, k: int, is_wide: bool) -> float:
    """Return what turns the odds of the two classes beside a cut-point into exp(η − cut)."""
    cut = data[CUTS, k]
    if not is_wide:
        return exp(-cut)
    for i in range(_rows_of(data, k)[0], _rows_of(data, k + 1)[1]):
        data[_ODDS, i] = exp(data[_LINK, i] - cut)
    return 1.0


@inner
def _differentiate(data: Matrix, count: int, is_wide: bool) -> None:
    """Write the slope and the curvature in the cut-points, and each row's slope in its η."""
    start, stop = _rows_of(data, 0)
    for i in range(start, stop):
        data[_PULL, i] = 0.0
    for k in range(count):
        factor = _factor(data, k, is_wide)
        slope = 0.0
        own = 0.0
        start, stop = _rows_of(data, k)
        for i in range(start, stop):
            odds = data[_ODDS, i] * factor
            below = 1.0 / (1.0 + odds)
            pull = data[_WEIGHT, i] * odds * below
            data[_PULL, i] += pull
            slope -= pull
            own += pull * below
        start, stop = _rows_of(data, k + 1)
        for i in range(start, stop):
            odds = data[_ODDS, i] * factor
            below = 1.0 / (1.0 + odds)
            pull = data[_WEIGHT, i] * below
            data[_PULL, i] = -pull
            slope += pull
            own += pull * odds * below
        data[_SLOPE, k] = slope
        data[_OWN, k] = own
        data[_PUSH, k] = 0.0
    for k in range(1, count):
        ratio = 1.0 / math.expm1(_gap(data, k))
        data[_SLOPE, k] -= data[_SHARE, k] * ratio
        data[_SLOPE, k - 1] += data[_SHARE, k] * ratio
        data[_PUSH, k - 1] = data[_SHARE, k] * ratio * (1.0 + ratio)


@inner
def _solve(own: Vector, push: Vector, pivots: Vector, values: Vector) -> None:
    """Multiply values by the cut-points' inverse Hessian, in a form in which nothing cancels."""
    carried = 0.0
    for k in range(len(values)):
        rest = own[k] + carried + _FLAT
        pivots[k] = rest + push[k]
        carried = push[k] * rest / pivots[k]
        if k:
            values[k] += values[k - 1] * push[k - 1] / pivots[k - 1]
    above = 0.0
    for k in range(len(values) - 1, -1, -1):
        above = values[k] = (values[k] + push[k] * above) / pivots[k]


@inner
def _newton_step(data: Matrix, count: int, longest: float) -> float:
    """Write a step that leaves each gap at least a tenth of its width, and return its length."""
    step = data[_STEP, :count]
    steepest = 0.0
    for k in range(count):
        step[k] = -data[_SLOPE, k]
        steepest = max(steepest, abs(step[k]))
    _solve(data[_OWN], data[_PUSH], data[_PIVOT], step)
    length = 0.0
    share = 1.0 if steepest > _FLAT else 0.0
    for k in range(count):
        length = max(length, abs(step[k]))
        if k and step[k - 1] > step[k]:
            share = min(share, 0.9 * _gap(data, k) / (step[k - 1] - step[k]))
    if length * share > longest:
        share = longest / length
    for k in range(count):
        step[k] *= share
    return length * share


@inner
def _slope_along_step(data: Matrix, count: int) -> float:
    slope = 0.0
    for k in range(count):
        slope += data[_SLOPE, k] * data[_STEP, k]
    return slope


@inner
def _profile(data: Matrix, count: int, reach: float) -> None:
    """Move the cut-points from their start to the minimum. No η is further out than ``reach``."""
    is_wide = reach > _WIDE
    fall = math.inf
    length = math.inf
    for _ in range(_MOST_PASSES):
        _differentiate(data, count, is_wide)
        if length < _SETTLED:
            return
        if _slope_along_step(data, count) > _OVERSHOOT * fall:
            length /= 2
            for k in range(count):
                data[_STEP, k] /= 2
                data[CUTS, k] -= data[_STEP, k]
            fall /= 2
            continue
        length = _newton_step(data, count, reach + 10.0)
        fall = -_slope_along_step(data, count)
        for k in range(count):
            data[CUTS, k] += data[_STEP, k]


@inner
def _value(data: Matrix, count: int) -> float:
    value = 0.0
    for k in range(count):
        cut = data[CUTS, k]
        for side in range(2):
            start, stop = _rows_of(data, k + side)
            for i in range(start, stop):
                excess = (1.0 - 2.0 * side) * (data[_LINK, i] - cut)
                softplus = log1p_of_share(exp(-abs(excess))) + (excess if excess > 0 else 0.0)
                value += data[_WEIGHT, i] * softplus
        if k:
            gap = _gap(data, k)
            inside = math.log1p(-math.exp(-gap)) if gap > 1 else math.log(-math.expm1(-gap))
            value -= data[_SHARE, k] * inside
    return value


@gradient_kernel
def gradient(eta: Matrix, data: Matrix, out: Matrix, with_value: bool) -> float:
    """Write each row's slope at the best cut-points, which are left in the data."""
    rows = eta.shape[1]
    count = 0
    while data[_END, count] < rows:
        count += 1
    centre = 0.0
    for i in range(rows):
        centre += data[SHARES, i] * (eta[0, i] + data[OFFSET, i])
    for i in range(rows):
        row = np.uint64(data[ORDER, i])
        data[_LINK, i] = eta[0, row] + data[OFFSET, row] - centre
    variance = 0.0
    outside = 0.0
    for i in range(rows):
        link = data[_LINK, i]
        variance += data[_WEIGHT, i] * link * link
        outside += 1.0 if abs(link) > _WIDE else 0.0
        data[_ODDS, i] = exp(link)
    reach = min(_WIDE, 4 * math.sqrt(variance))
    for i in range(rows if outside else 0):
        reach = max(reach, abs(data[_LINK, i]))
    stretch = math.sqrt(1.0 + _PROBIT * variance)
    for k in range(count):
        data[CUTS, k] = stretch * data[_NULL, k]
    _profile(data, count, reach)
    value = _value(data, count) if with_value else 0.0
    for i in range(rows):
        out[0, np.uint64(data[ORDER, i])] = data[_PULL, i]
    for k in range(count):
        data[CUTS, k] += centre
    return value


def curvature_of_cuts(data: Matrix, count: int) -> Matrix:
    """Return the cut-points' Hessian for `solve`, at the predictor that `gradient` last saw."""
    return data[_OWN : _PIVOT + 1, :count].copy()


@kernel
def solve(curvature: Matrix, values: Matrix) -> None:
    """Multiply each row of values by the cut-points' inverse Hessian."""
    for k in range(len(values)):
        _solve(curvature[0], curvature[1], curvature[2], values[k])
