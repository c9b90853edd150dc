"""Labels as strict JSON, and checks on JSON that is read back."""

import datetime
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from grpgmc.inputs.columns import Label

type JsonValue = Any
type State = dict[str, JsonValue]  # A JSON object.

_READERS: dict[str, Callable[[JsonValue], Label]] = {
    "float": float,
    "timestamp": lambda text: pd.Timestamp(expect(text, str)),
    "timedelta": lambda text: pd.Timedelta(expect(text, str)),
    "time": datetime.time.fromisoformat,
    "period": lambda parts: pd.Period(expect(parts[0], str), expect(parts[1], str)),
    "interval": lambda parts: pd.Interval(*map(label_from_json, parts)),
    "tuple": lambda parts: tuple(map(label_from_json, expect(parts, list))),
}


def label_to_json(label: Label) -> JsonValue:
    """Return a level, class or column name as a strict JSON value."""
    if isinstance(label, np.number | np.bool_):
        label = label.item()
    if isinstance(label, float) and not math.isfinite(label):
        return {"float": str(label)}
    if isinstance(label, str | int | float):
        return label
    if isinstance(label, datetime.date):
        return {"timestamp": label.isoformat()}
    if isinstance(label, pd.Timedelta):
        return {"timedelta": str(label)}
    if isinstance(label, datetime.time):
        return {"time": label.isoformat()}
    if isinstance(label, pd.Period):
        return {"period": [str(label), label.freqstr]}
    if isinstance(label, pd.Interval):
        return {"interval": [label_to_json(label.left), label_to_json(label.right), label.closed]}
    if isinstance(label, tuple):
        return {"tuple": [label_to_json(part) for part in label]}
    raise ValueError(
        f"the label {label!r} of type {type(label).__name__} cannot be saved. Use text or numbers."
    )


def label_from_json(value: JsonValue) -> Label:
    """Undo :func:`label_to_json`."""
    if not isinstance(value, dict):
        return expect(value, str, int, float, bool)
    ((tag, content),) = value.items()
    return _READERS[tag](content)


def labels_from_json(values: JsonValue) -> tuple[Label, ...]:
    """Read a list of labels that must all differ."""
    labels = tuple(map(label_from_json, expect(values, list)))
    if len(set(labels)) != len(labels):
        raise ValueError("a label is repeated")
    return labels


def numbers_from_json(values: JsonValue, count: int) -> tuple[float, ...]:
    """Read a list of so many finite numbers."""
    numbers = tuple(float(expect(value, float, int)) for value in expect(values, list))
    if len(numbers) != count or not all(map(math.isfinite, numbers)):
        raise ValueError(f"expected {count} finite numbers")
    return numbers


def expect(value: JsonValue, *types: type) -> JsonValue:
    """Return a JSON value if it has one of the types."""
    if not isinstance(value, types) or (isinstance(value, bool) and bool not in types):
        raise ValueError(f"expected {types[0].__name__}, found {type(value).__name__}")
    return value


def require(condition: object, otherwise: str) -> None:
    """Refuse saved values that do not fit together."""
    if not condition:
        raise ValueError(otherwise)
