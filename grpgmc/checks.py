"""Checks on arguments, with messages that say what was given and what was wanted."""

import difflib
import math
import numbers
from collections.abc import Collection, Hashable
from typing import TypeGuard, cast

import numpy as np

MOST_ENTRIES = 250_000_000  # In a table that is returned: 2 GB.


def require(condition: object, otherwise: str) -> None:
    """Raise a ValueError unless the condition holds."""
    if not condition:
        raise ValueError(otherwise)


def table_size(rows: int, columns: int, row_name: str, column_name: str, advice: str) -> None:
    """Refuse a table that is too large to hold."""
    if rows * columns > MOST_ENTRIES:
        raise ValueError(
            f"A table of {rows:,} {row_name} by {columns:,} {column_name} would take "
            f"{8e-9 * rows * columns:,.1f} GB, and the limit is {8e-9 * MOST_ENTRIES:g} GB. "
            f"{advice}"
        )


def choice[Value](name: str, value: object, allowed: Collection[Value]) -> Value:
    """Return the value if it is one of those allowed."""
    if not (isinstance(value, Hashable) and value in allowed):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}; got {value!r}.")
    return cast(Value, value)


def flag(name: str, value: object) -> bool:
    """Return the value if it is True or False."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False; got {value!r}.")
    return bool(value)


def count(name: str, value: object, least: int = 1, most: float = math.inf) -> int:
    """Return the value if it is a whole number from ``least`` to ``most``."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number; got {value!r}.")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}; got {value}.")
    if int(value) > most:
        raise ValueError(f"{name} must be at most {most:,}; got {int(value):,}.")
    return int(value)


def number(name: str, value: object, low: float, high: float = math.inf, ends: str = "[)") -> float:
    """Return the value if it lies between low and high, with ends as in "[)"."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number; got {value!r}.")
    x = float(value)
    if not (low < x < high or (x == low and ends[0] == "[") or (x == high and ends[1] == "]")):
        raise ValueError(f"{name} must lie in {ends[0]}{low:g}, {high:g}{ends[1]}; got {x:g}.")
    return x


def is_sequence(value: object) -> TypeGuard[Collection]:
    """Tell a list, tuple, array or range from a single value."""
    return (
        isinstance(value, Collection)
        and not isinstance(value, str)
        and getattr(value, "ndim", 1) > 0
    )


def several(
    name: str, value: object, low: float, high: float = math.inf, ends: str = "[)"
) -> tuple[float, ...]:
    """Return a number, or a sequence's distinct numbers, after checking each one's range."""
    if not is_sequence(value):
        return (number(name, value, low, high, ends),)
    if len(value) == 0:
        raise ValueError(f"{name} is empty; give a number or a sequence of numbers.")
    return tuple(dict.fromkeys(number(name, item, low, high, ends) for item in value))


def unknown_label(name: str, label: object, known: Collection[object]) -> ValueError:
    """Return the error for a label that does not exist, with the nearest that do."""
    shown = {str(item): item for item in known}
    nearest = difflib.get_close_matches(str(label), shown, n=3, cutoff=0.4) or list(shown)[:8]
    listed = ", ".join(repr(shown[item]) for item in nearest)
    return ValueError(f"{name} names {label!r}, which is not in the model. It has {listed}.")


def lambdas(value: object) -> np.ndarray:
    """Return the distinct values of ``lam`` as a decreasing array."""
    if isinstance(value, np.ndarray) and value.dtype == float and value.ndim == 1 and len(value):
        several("lam", (value.min(), value.max()), 0)
    else:
        value = several("lam", value, 0)
    return np.unique(value)[::-1].copy()
