"""Reading a survival response: its times, and which code is the event."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from grpgmc.arrays import Mask, Matrix, Vector
from grpgmc.errors import listed
from grpgmc.families.base import ResponseColumns
from grpgmc.families.reading import described, numbers
from grpgmc.inputs.columns import Column
from grpgmc.inputs.text import as_numbers

DAY = pd.Timedelta(days=1)  # The unit of times that are given as durations.
_ROUNDING = np.sqrt(np.finfo(float).eps)  # The tolerance of R's timefix.
_NARROWED = 1e-4  # Of the times' range. Calendar years in single precision are off by less.
_LAST_PLACES = 2  # Units in the last place: rounding at any size, yet below a microsecond of today.
_FEW_CODES = 5  # A column with more values is hardly a status.
_WHICH = "Say which value is the event, as in status == "
_CAUSES = " For competing risks, say which is no event, as in Surv(time, status, censored="


def split(columns: ResponseColumns, name: str) -> tuple[ResponseColumns, Hashable, Column]:
    """Return the columns of times, and the name and column of the status."""
    if len(columns) not in (2, 3):
        raise ValueError(
            f"{described(name)} has {len(columns):,} column{'s' * (len(columns) != 1)}, but "
            "family='cox' needs Surv(time, event) or Surv(start, stop, event); with a matrix, "
            "a y with those two or three columns."
        )
    *timed, (label, status) = columns.items()
    return dict(timed), label, status


def event_code(columns: ResponseColumns) -> int:
    """Return the status of an event: 2 where the codes are 1 and 2, as in R, and otherwise 1."""
    timed, label, status = split(columns, ", ".join(map(str, columns)))
    for name, column in timed.items():
        if column.kind == "number" and np.isposinf(column.values).any():
            raise ValueError(
                f"the time {name!r} is infinite in some rows. If those had no event, they are "
                "censored: give them the time at which their follow-up ended."
            )
    if _is_status(status):
        return 2 if np.any(status.floats() == 2) else 1
    if early := [name for name, column in timed.items() if _is_status(column)]:
        is_time = status.kind == "time" or len(_values(status)) > _FEW_CODES
        if is_time and status.kind in ("number", "time"):
            raise ValueError(
                f"{early[0]!r} looks like the event and {label!r} like the time, but the order is "
                "Surv(time, event). Swap them."
            )
    as_numbers(status, f"the event {label!r}", f"{_WHICH}'dead'.{_CAUSES}'alive').")
    found = _values(status)
    advice = f" {_WHICH}{found[-1]:g}.{_CAUSES}{found[0]:g})." * (len(found) <= _FEW_CODES)
    raise ValueError(
        f"the event {label!r} holds {listed(found, write='{:g}'.format)}, but family='cox' needs 0 "
        f"and 1, False and True, or 1 and 2.{advice} The times come before the event."
    )


def read_events(column: Column, label: Hashable, code: int) -> Vector:
    """Return 1 where the status is the event's code, and 0 where it is the one below."""
    values = numbers(column, f"the event {label!r}", f"{_WHICH}'dead'.")
    if (odd := np.setdiff1d(values, (code - 1, code))).size:
        raise ValueError(
            f"the event {label!r} holds {listed(odd, write='{:g}'.format)}, but the model was "
            f"fitted with {code - 1} for a censored time and {code} for an event."
        )
    return (values == code).astype(np.float64)


def of_cause(y: Matrix, k: int) -> Matrix:
    """Return competing risks as the times to the k-th cause, which the other causes censor."""
    return np.column_stack([y[:, :-1], y[:, -1] == k + 1])


def read_times(columns: ResponseColumns, name: str) -> Matrix:
    """Return a column of stops, after one of starts if there is late entry."""
    times = np.column_stack([_time(column, label) for label, column in columns.items()])
    if times[:, -1].min() < 0:
        raise ValueError(
            f"the time {[*columns][-1]!r} includes {times[:, -1].min():g}, but family='cox' needs "
            "times that are not negative. family='gaussian' takes any number."
        )
    times = tied_by_rounding(times)
    if (wrong := np.flatnonzero(np.diff(times, axis=1) <= 0)).size:
        start, stop = times[wrong[0]]
        raise ValueError(
            f"{described(name)} has a row that stops at {stop:g} but starts at {start:g} "
            f"({len(wrong):,} in all). family='cox' needs each stop to be after its start."
        )
    return times


def tied_by_rounding(times: Matrix) -> Matrix:
    """Give times that differ only by rounding the least of their values."""
    distinct, places = np.unique(times, return_inverse=True)
    is_first = np.append(True, ~_are_tied(distinct[:-1], distinct[1:], distinct))
    return distinct[is_first][np.cumsum(is_first) - 1][places]


def as_observed(times: Vector, observed: Vector) -> Vector:
    """Replace each time by the nearest of some sorted ones, if only rounding parts them."""
    nearest = observed[np.searchsorted((observed[:-1] + observed[1:]) / 2, times)]
    is_tied = _are_tied(np.minimum(times, nearest), np.maximum(times, nearest), observed)
    return np.where(is_tied, nearest, times)


def _are_tied(earlier: Vector, later: Vector, observed: Vector) -> Mask:
    """Tell whether times are as near as R's timefix asks, or one is the other in single precision.

    Times far from their origin, such as seconds since 1970, are judged by their range, and whole
    numbers are exact. Otherwise neighbours that are really apart would all run into one.
    """
    size = np.maximum(np.abs(later), np.median(np.abs(observed)))  # A 0 may be a difference.
    with np.errstate(over="ignore", invalid="ignore"):
        gap = later - earlier
        is_narrowed = (earlier.astype(np.float32) == later) | (later.astype(np.float32) == earlier)
        is_narrowed &= gap <= _NARROWED * np.ptp(observed)
        is_near = is_narrowed | (gap <= _ROUNDING * np.minimum(size, np.ptp(observed)))
        return (is_near & (gap < 1)) | (gap <= _LAST_PLACES * np.spacing(size))


def _time(column: Column, label: Hashable) -> Vector:
    if column.kind == "time" and all(isinstance(level, pd.Timedelta) for level in column.levels):
        return np.asarray(pd.TimedeltaIndex(column.levels) / DAY)[column.values]
    advice = "Give the time from a common origin, such as end - origin."
    return numbers(column, f"the time {label!r}", advice)


def _values(column: Column) -> list[float]:
    """Return the distinct values of a column of numbers."""
    values = column.floats()
    return np.unique(values[~np.isnan(values)]).tolist()


def _is_status(column: Column) -> bool:
    if column.kind not in ("number", "boolean"):
        return False
    found = set(_values(column))
    return found <= {0, 1} or found <= {1, 2}
