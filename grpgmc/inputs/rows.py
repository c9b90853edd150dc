"""Weights, offsets, and which rows a fit keeps."""

import numbers
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from grpgmc.arrays import Mask, Vector
from grpgmc.design import Design
from grpgmc.errors import listed, warn
from grpgmc.inputs.table import Rows, Table, check_index, is_table
from grpgmc.inputs.text import as_numbers

_MANY_DROPPED = 0.25
_KEEPING_ROWS = (
    "Leave out the emptiest columns, as in 'y ~ . - a - b', or fill them in: "
    "in text, data.fillna({'a': 'none'}) makes missing a level."
)


@dataclass(frozen=True)
class Census:
    """How many rows were given, kept, and dropped for missing values. Partitions' add up."""

    given: int
    kept: int
    dropped: int
    by_column: Counter[str]

    def __add__(self, other: "Census") -> "Census":
        return Census(
            self.given + other.given,
            self.kept + other.kept,
            self.dropped + other.dropped,
            self.by_column + other.by_column,
        )

    def report(self, missing: str) -> None:
        """Warn of dropped rows, or raise if that is asked for or none are left."""
        if missing not in ("drop", "raise"):
            raise ValueError(f"missing must be 'drop' or 'raise', but is {missing!r}.")
        if self.given == 0:
            raise ValueError("the data has no rows.")
        if self.dropped == 0:
            if self.kept == 0:
                raise ValueError("all weights are zero. At least one must be positive.")
            return
        counts = [f"{name}: {count:,}" for name, count in self.by_column.most_common()]
        where = ", ".join(counts[:10]) + (", …" if len(counts) > 10 else "")
        found = f"{self.dropped:,} of {self.given:,} rows have missing values ({where})"
        if self.kept == 0:
            raise ValueError(f"{found}, so none is left to fit. {_KEEPING_ROWS}")
        if missing == "raise":
            raise ValueError(f"{found}. Fill them in, or pass missing='drop' to drop those rows.")
        many = self.dropped > _MANY_DROPPED * self.given
        warn(f"{found} and were dropped." + f" {_KEEPING_ROWS}" * many)


def select_rows(
    count: int, gaps: Mapping[str, Mask], weights: Vector | None
) -> tuple[Mask, Census]:
    """Keep the rows that have no gap and a positive weight."""
    wanted = np.ones(count, dtype=bool) if weights is None else weights != 0
    kept, by_column = wanted.copy(), Counter[str]()
    for name, gap in gaps.items():
        if gap.any() and (lost := int(np.count_nonzero(gap & wanted))):
            by_column[name] = lost
            kept &= ~gap
    n_kept = int(np.count_nonzero(kept))
    return kept, Census(count, n_kept, int(np.count_nonzero(wanted)) - n_kept, by_column)


def read_weights(rows: Rows, weights: Any) -> Vector | None:
    """Return the weights, with NaN where missing."""
    if weights is None:
        return None
    values = as_numbers(rows.lookup(weights, "weights"), "weights")
    bad = (values < 0) | np.isinf(values)
    if bad.any():
        raise ValueError(f"weights must be finite and not negative, but include {values[bad][0]}.")
    return values


def read_offset(rows: Rows, offset: Any) -> Vector | None:
    """Return the offset, with NaN where missing. One number serves for every row."""
    if offset is None:
        return None
    if isinstance(offset, numbers.Real):
        return np.full(rows.count, float(offset))
    return as_numbers(rows.lookup(offset, "offset"), "offset")


def gaps_in(**vectors: Vector | None) -> dict[str, Mask]:
    """Mark the missing entries of those vectors that were given."""
    return {name: np.isnan(values) for name, values in vectors.items() if values is not None}


def refuse_infinite(values: np.ndarray | None, what: str) -> None:
    if values is not None and (infinite := np.isinf(values)).any():
        raise ValueError(
            f"{what} is infinite ({values[infinite][0]}) in {np.count_nonzero(infinite):,} of its "
            "values. Correct them, or set them to NaN to treat them as missing."
        )


def kept_index(rows: Rows, kept: Mask) -> pd.Index:
    index = pd.RangeIndex(rows.count) if rows.index is None else rows.index
    return index if kept.all() else index[kept]


def offset_source(offset: Any) -> str | bool:
    """Record a fit's ``offset`` argument: its column's name, or whether there was one."""
    return offset if isinstance(offset, str) else offset is not None


def new_offset(rows: Rows, offset: Any, source: str | bool) -> Vector | None:
    """Return the offset of new rows: the one passed, or else the column that the fit used."""
    if offset is None and source is not False:
        if not (isinstance(source, str) and isinstance(rows, Table)):
            raise ValueError(
                "the model was fitted with an offset, so new rows need one too. "
                "Pass offset= with one value per row, or offset=0 for none."
            )
        offset = source
    values = read_offset(rows, offset)
    refuse_infinite(values, "offset")
    return values


def row_values(design: Design, values: Any, name: str) -> np.ndarray:
    """Return one label per kept row, from one label per given row or from a column's name."""
    named = isinstance(values, str) and is_table(design.data)
    rows = Table(design.data) if named else Rows(len(design.kept))
    column = rows.lookup(values, name).take(design.kept)
    if isinstance(values, pd.Series) and design.indexed:
        check_index(values.index[design.kept], design.index, name)
    if (gaps := column.missing()).any():
        raise ValueError(
            f"{name} is missing in {np.count_nonzero(gaps):,} rows (index "
            f"{listed(design.index[gaps], 3)}). Give every row a label."
        )
    return column.values.copy() if column.kind == "number" else np.asarray(column.array())
