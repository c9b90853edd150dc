"""Spline bases: R's ``bs`` and ``ns``, and patsy's ``cr``, ``cc`` and ``te``."""

import numbers
from collections.abc import Callable
from functools import partial

import numpy as np
import patsy

from grpgmc.arrays import Matrix, Vector
from grpgmc.formula.builtin.functions import Option
from grpgmc.formula.builtin.summaries import (
    RANGE,
    Learner,
    Query,
    Spread,
    histogram,
    numbers_of,
    quantiles,
)
from grpgmc.inputs.state import State

# Both are far beyond any useful spline, and stop a mistyped number before it fills the memory.
_MAX_DF = 1000
_MAX_DEGREE = 10


def whole_number(value: Option, name: str, least: int, most: int) -> int:
    if isinstance(value, numbers.Real) and value in range(least, most + 1):
        return int(float(value))
    shown = repr(value) if np.ndim(value) == 0 else "a column or a list"
    raise ValueError(f"{name} must be a whole number from {least} to {most}, but is {shown}")


def learn_bs(
    df: Option = None,
    knots: Option = None,
    degree: Option = 3,
    intercept: bool = False,
    boundary_knots: Option = (None, None),
    *,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    warn_outside: bool = False,
) -> Learner[State]:
    """Take both R's and patsy's names for the options."""
    degree = whole_number(degree, "degree", 0, _MAX_DEGREE)
    intercept = bool(intercept or include_intercept)
    if lower_bound is not None or upper_bound is not None:
        boundary_knots = (lower_bound, upper_bound)
    placed = yield from _place_knots(df, knots, degree + intercept, boundary_knots)
    return {"knots": placed, "degree": degree, "intercept": intercept}


def bs(x: Vector, knots: list[float], degree: int, intercept: bool) -> Matrix:
    """Evaluate B-splines. Beyond the boundary the outer polynomial pieces continue."""
    return _b_splines(knots, degree, intercept)(x)


def learn_ns(
    df: Option = None,
    knots: Option = None,
    intercept: bool = False,
    boundary_knots: Option = (None, None),
) -> Learner[State]:
    placed = yield from _place_knots(df, knots, 1 + bool(intercept), boundary_knots)
    return {"knots": placed, "intercept": bool(intercept)}


def ns(x: Vector, knots: list[float], intercept: bool) -> Matrix:
    """Evaluate the cubic splines that have no curvature at the boundary and are linear beyond."""
    basis = _b_splines(knots, 3, intercept)
    inside = np.clip(x, knots[0], knots[-1])
    values = basis(inside)
    beyond = x != inside
    values[beyond] += (x - inside)[beyond, None] * basis(inside[beyond], 1)
    curvature = basis([knots[0], knots[-1]], 2)
    return values @ np.linalg.qr(curvature.T, mode="complete")[0][:, 2:]


def _b_splines(knots: list[float], degree: int, intercept: bool) -> Callable[..., Matrix]:
    from scipy.interpolate import BSpline

    padded = np.pad(knots, whole_number(degree, "degree", 0, _MAX_DEGREE), mode="edge")
    return BSpline(padded, np.eye(len(knots) + degree - 1)[:, 0 if intercept else 1 :], degree)


def _boundary(lower: float | None, upper: float | None) -> Learner[tuple[float, float]]:
    least, most = yield RANGE
    lower = float(least if lower is None else lower)
    upper = float(most if upper is None else upper)
    if not lower < upper:
        raise ValueError(f"a spline needs a range of values, but got {lower:g} to {upper:g}")
    return lower, upper


def _given_knots(knots: Option, lower: float, upper: float) -> Vector:
    inner = np.sort(np.asarray(knots, dtype=float).ravel())
    if not np.all((lower < inner) & (inner < upper)):
        raise ValueError(f"knots must lie strictly between {lower:g} and {upper:g}, not at {inner}")
    return inner


def _place_knots(
    df: Option, knots: Option, least_df: int, boundary: Option
) -> Learner[list[float]]:
    """Return the lower boundary, the inner knots and the upper boundary."""
    if len(boundary) != 2:
        raise ValueError("Boundary.knots must be two numbers")
    if all(bound is not None for bound in boundary):
        boundary = sorted(boundary)
    count = (
        0
        if df is None or knots is not None
        else whole_number(df, "df", max(least_df, 1), _MAX_DF) - least_df
    )
    lower, upper = yield from _boundary(*boundary)
    if count == 0:
        return [lower, *_given_knots(() if knots is None else knots, lower, upper).tolist(), upper]
    inner = yield from quantiles(np.arange(1, count + 1) / (count + 1), lower, upper)
    # Ties can put a quantile on the boundary. As in R, it moves an eighth of the way inwards.
    inner[inner == lower] += (inner[inner > lower].min(initial=upper) - lower) / 8
    inner[inner == upper] -= (upper - inner[inner < upper].max(initial=lower)) / 8
    return [lower, *inner.tolist(), upper]


def learn_cubic(
    cyclic: bool,
    df: Option = None,
    knots: Option = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    constraints: Option = None,
) -> Learner[State]:
    lower, upper = yield from _boundary(lower_bound, upper_bound)
    if df is None and (knots is None or not np.size(knots)):
        raise ValueError("it needs df=, such as df=4, or at least one inner knot in knots=")
    lost = cyclic + (0 if constraints is None else len(np.atleast_2d(constraints)))
    if df is not None:
        count = whole_number(df, "df", max(3 - lost, 1), _MAX_DF) - 2 + lost
        if knots is not None and np.size(knots) != count:
            raise ValueError(
                f"df={df} needs {count} inner knots, but knots= has {np.size(knots)}; give only one"
            )
    if knots is None:
        counted = yield histogram(lower, upper)
        if counted.dropped_bits or not counted.cells.size:
            raise ValueError(
                "its knots are quantiles of the different values, which are too many or too few "
                "to place them; pass knots=, or use ns()"
            )
        knots = np.quantile(numbers_of(counted.cells), np.arange(1, count + 1) / (count + 1))
    placed = [lower, *np.unique(_given_knots(knots, lower, upper)).tolist(), upper]
    free = partial(cubic, cyclic, knots=placed, constraints=None)
    return {"knots": placed, "constraints": (yield from _constraints(constraints, free))}


def cubic(cyclic: bool, x: Vector, knots: list[float], constraints: Option) -> Matrix:
    basis = patsy.cc if cyclic else patsy.cr
    bounds = {"lower_bound": knots[0], "upper_bound": knots[-1]}
    return basis(x, knots=knots[1:-1], constraints=constraints, **bounds)


def learn_te(*, constraints: Option = None) -> Learner[State]:
    return {"constraints": (yield from _constraints(constraints, patsy.te))}


def te(*bases: np.ndarray, constraints: Option) -> Matrix:
    return patsy.te(*bases, constraints=constraints)


def _constraints(given: Option, basis: Callable[..., Matrix]) -> Learner[list[list[float]] | None]:
    if isinstance(given, str) and given == "center":
        moments = yield Query(lambda *x: Spread.of(basis(*x)), Spread.merge)
        given = moments.mean
    return None if given is None else np.atleast_2d(np.asarray(given, dtype=float)).tolist()


def saved_curve(x: Vector, knots: list[float], values: Matrix) -> Matrix:
    """Evaluate the curve of ``s(x)`` in a file of format 2: natural splines that level off."""
    from scipy.interpolate import CubicSpline

    span = knots[-1] - knots[0]
    spline = CubicSpline((np.asarray(knots) - knots[0]) / span, values, bc_type="natural")
    return spline(np.clip((x - knots[0]) / span, 0.0, 1.0))
