"""Checks that the families share when they read a response."""

from typing import Any

import numpy as np

from grpgmc.arrays import Indices, Vector
from grpgmc.errors import listed
from grpgmc.families.base import Classes, ResponseColumns
from grpgmc.inputs.columns import Column, plain
from grpgmc.inputs.rows import refuse_infinite
from grpgmc.inputs.text import as_numbers

_FOR_LABELS = "For two classes, pass family='binomial'; for more, family='multinomial'."


def described(name: Any) -> str:
    """Name a response in a message."""
    return f"the response {name!r}"


def only_column(columns: ResponseColumns, name: str, family: str) -> Column:
    """Return the response of a family that takes one column."""
    if len(columns) != 1:
        raise ValueError(
            f"{described(name)} has {len(columns):,} columns, but family={family!r} takes one. "
            "Several responses need family='gaussian', successes and failures "
            "family='binomial', and survival times family='cox'."
        )
    return next(iter(columns.values()))


def numbers(column: Column, what: str, advice: str = _FOR_LABELS) -> Vector:
    """Return a copy of a column as finite floats, or say what it holds instead."""
    values = np.array(as_numbers(column, what, advice))
    refuse_infinite(values, what)
    return values


def not_negative(columns: ResponseColumns, name: str, family: str, kind: str) -> Vector:
    """Return a response of counts or amounts."""
    y = numbers(only_column(columns, name, family), described(name))
    if y.min() < 0:
        raise ValueError(
            f"{described(name)} includes {y.min():g}, but family={family!r} needs {kind} that are "
            "not negative. family='gaussian' takes any number."
        )
    return y


def classes_of(column: Column, what: str) -> tuple[Indices, Classes]:
    """Return each row's class, and the labels of the classes that have rows."""
    if column.kind == "number":
        numbers(column, what)
    coded = column.coded()
    present = np.bincount(coded.values, minlength=len(coded.levels)) > 0
    labels = [label for label, found in zip(coded.levels, present, strict=True) if found]
    if column.values.dtype.kind == "f":
        labels = [float(label) for label in labels]
    return (np.cumsum(present) - 1)[coded.values], tuple(labels)


def codes_among(column: Column, classes: Classes, what: str) -> Indices:
    """Return each row's position among the classes of a fit."""
    coded = column.coded()
    codes = coded.codes_among({plain(label): code for code, label in enumerate(classes)})
    if codes.min() < 0:
        new = [coded.levels[level] for level in np.unique(coded.values[codes < 0])]
        raise ValueError(f"{what} includes {listed(new)}, but the fit has {counted(classes)}.")
    return codes


def counted(classes: Classes) -> str:
    """Write how many classes there are, and the first few."""
    found = "only one class" if len(classes) == 1 else f"{len(classes):,} classes"
    return f"{found} ({listed(classes)})"
