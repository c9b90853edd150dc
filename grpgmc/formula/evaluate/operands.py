"""Columns as a formula's code gets them, and its results as columns."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd

from grpgmc.formula.builtin.functions import Operand
from grpgmc.formula.evaluate.needs import Needs
from grpgmc.inputs.columns import Column, clean, plain, relabel
from grpgmc.inputs.text import as_numbers


def series(column: Column, name: Hashable, needs: Needs, integers: bool) -> pd.Series:
    """Return a copy, in which a level is spelt as the code spells it."""
    if needs.reads_characters and column.given and column.kind != "number":
        labels = [None if plain(label) is None else label for label in column.given.levels]
        column = relabel(column.given.kind, column.given.values, labels, column.given.ordered)
    elif needs.spellings and not needs.reads_characters:
        levels = (needs.spellings.get(level, level) for level in column.levels)
        column = replace(column, levels=tuple(levels))
    return pd.Series(column.array(integers), name=name, copy=False)


def is_short(column: Column) -> bool:
    """Say whether float64 holds these integers exactly."""
    return not (np.abs(column.floats()) >= 2**53).any()


def numeric(integers: bool, value: Operand, operator: str) -> Operand:
    """Make arithmetic numeric: numpy adds booleans as 'or', and Python multiplies text."""
    if isinstance(value, pd.Series | np.ndarray):
        if operator in ("Mod", "FloorDiv") and value.dtype.kind in "iuO":
            column = as_column(value)
            if column.integers and not is_short(column):  # Floats would lose their last digits.
                return value
        if value.dtype.kind in "biu":
            # Two factors below 2³¹ cannot wrap round.
            may_wrap = operator == "Pow" or (operator == "Mult" and (abs(value) >= 2**31).any())
            is_safe = integers and value.dtype == np.int64 and not may_wrap
            return value if is_safe else value.astype(np.float64)
        if operator == "Add" or value.dtype.kind in "fmM":
            return value
        return as_numbers(as_column(value), "an operand")
    if isinstance(value, str | bytes | list | tuple) and operator != "Add":
        raise ValueError("text and lists cannot be used in arithmetic")
    return float(value) if operator == "Pow" and isinstance(value, int) else value


def in_row_order(value: Operand) -> Operand:
    """Undo the sorting that an operation by groups leaves in a result's index."""
    if not isinstance(value, pd.Series) or isinstance(value.index, pd.RangeIndex):
        return value
    rows = value.index.get_level_values(-1)
    is_shuffle = rows.dtype.kind == "i" and np.array_equal(np.sort(rows), np.arange(len(rows)))
    return value.iloc[np.argsort(rows)] if is_shuffle else value


def as_column(value: Operand) -> Column:
    if np.ndim(value) == 2 and np.shape(value)[1] > 1:
        return Column(
            "number", np.asarray(value).astype(np.float64, casting="same_kind", copy=False)
        )
    return clean(value, "its result")
