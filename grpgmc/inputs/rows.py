"""Weights, offsets, and which rows a fit keeps."""

import numbers
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from grpgmc.arrays import Indices, Mask, Vector
from grpgmc.errors import listed, warn
from grpgmc.inputs.columns import Column, RowValues, show
from grpgmc.inputs.table import RowIndex
from grpgmc.inputs.text import as_numbers

type MissingRule = Literal["drop", "raise", "fill"]

_MANY_DROPPED = 0.25  # Beyond this share of the rows, the warning comes with advice.
_KEEPING_ROWS = (
    "Pass missing='fill' to keep every row that has a response, or leave out the emptiest "
    "columns, as in 'y ~ . - a - b'."
)


@dataclass(frozen=True)
class Census:
    """How many rows were given, kept, and dropped for missing values. Partitions' add up."""

    given: int = 0
    kept: int = 0
    dropped: int = 0
    by_column: Counter[str] = field(default_factory=Counter)
    answered: int = 0  # The rows of positive weight that have a response.

    def __add__(self, other: Census) -> Census:
        return Census(
            self.given + other.given,
            self.kept + other.kept,
            self.dropped + other.dropped,
            self.by_column + other.by_column,
            self.answered + other.answered,
        )

    def report(self, missing: MissingRule | None) -> None:
        """Warn of dropped rows, or raise if that is asked for or too few are left."""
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
        if missing is None and 2 * self.kept < self.answered:
            raise ValueError(
                f"{found}, so only {self.kept:,} would be fitted. {_KEEPING_ROWS} "
                "To fit the complete rows alone, pass missing='drop'."
            )
        many = self.answered - self.kept > _MANY_DROPPED * self.given and missing != "fill"
        warn(f"{found} and were dropped." + f" {_KEEPING_ROWS}" * many)


@dataclass(frozen=True)
class KeptRows:
    """The rows that a fit keeps, with copies of their weights, offsets and groups."""

    weights: Vector | None
    offset: Vector | None
    row_groups: Column | None
    index: pd.Index
    kept: Mask
    census: Census

    def take(self, rows: Mask) -> KeptRows:
        """Keep only some of the rows."""
        kept = self.kept.copy()
        kept[self.kept] = rows
        weights = None if self.weights is None else self.weights[rows]
        offset = None if self.offset is None else self.offset[rows]
        groups = self.row_groups and self.row_groups.take(rows)
        index = self.index if rows.all() else self.index[rows]
        return KeptRows(weights, offset, groups, index, kept, self.census)

    def group_numbers(self) -> Indices | None:
        """Number the groups of rows in the order of their first rows."""
        return None if self.row_groups is None else pd.factorize(self.row_groups.coded().values)[0]

    def group_hashes(self) -> Indices | None:
        """Give each group of rows a number that is the same in every partition."""
        if self.row_groups is None:
            return None
        coded = self.row_groups.coded()
        labels = np.array(list(map(show, coded.levels)), dtype=object)
        return pd.util.hash_array(labels).view(np.int64)[coded.values]


class RowRules(NamedTuple):
    """What an encoder keeps of `RowOptions`: all but the values."""

    offset: str | bool  # A column's name, or else whether the fit was given an offset.
    weights: str | None  # A column's name, if the fit was given one.
    fills: bool


@dataclass(frozen=True)
class RowOptions:
    """The options that concern rows. The first three are a column's name or a value per row."""

    weights: RowValues = None
    offset: RowValues = None
    row_groups: RowValues = None
    missing: MissingRule | None = None

    def __post_init__(self) -> None:
        if self.missing not in (None, "drop", "raise", "fill"):
            raise ValueError(f"missing must be 'drop', 'raise' or 'fill', but is {self.missing!r}.")

    def columns(self) -> list[str]:
        """Return the columns that these options name, which are then no predictors."""
        return [v for v in (self.weights, self.offset, self.row_groups) if isinstance(v, str)]

    def rules(self) -> RowRules:
        offset = self.offset if isinstance(self.offset, str) else self.offset is not None
        weights = self.weights if isinstance(self.weights, str) else None
        return RowRules(offset, weights, self.missing == "fill")

    def sample(self, rows: RowIndex, gaps: Mapping[str, Mask], unanswered: Mask) -> KeptRows:
        """Keep the rows that have a positive weight and no gap, by whichever column's name."""
        weights = _read_weights(rows, self.weights)
        offset = read_offset(rows, self.offset)
        groups = None if self.row_groups is None else rows.lookup(self.row_groups, "row_groups")
        given = {"weights": weights, "offset": offset}
        own = [(name, np.isnan(values)) for name, values in given.items() if values is not None]
        wanted = np.ones(rows.count, dtype=bool) if weights is None else weights != 0
        kept = wanted.copy()
        by_column = Counter[str]()
        for name, gap in [*gaps.items(), *own]:
            if gap.any() and (lost := int(np.count_nonzero(gap & wanted))):
                by_column[name] = max(lost, by_column[name])
                kept &= ~gap
        census = Census(
            given=rows.count,
            kept=int(kept.sum()),
            dropped=int((wanted & ~kept).sum()),
            by_column=by_column,
            answered=int((wanted & ~unanswered).sum()),
        )
        index = pd.RangeIndex(rows.count) if rows.index is None else rows.index
        sample = KeptRows(weights, offset, groups, index, np.ones_like(kept), census).take(kept)
        refuse_infinite(sample.offset, "offset")
        if sample.row_groups is not None:
            refuse_unlabelled(sample.row_groups, sample.index, "row_groups")
        return sample


def _read_weights(rows: RowIndex, weights: RowValues) -> Vector | None:
    """Return the weights, with NaN where missing."""
    if weights is None:
        return None
    values = as_numbers(rows.lookup(weights, "weights"), "weights")
    bad = (values < 0) | np.isinf(values)
    if bad.any():
        raise ValueError(f"weights must be finite and not negative, but include {values[bad][0]}.")
    return values


def read_offset(rows: RowIndex, offset: RowValues) -> Vector | None:
    """Return the offset, with NaN where missing. One number serves for every row."""
    if offset is None:
        return None
    if isinstance(offset, numbers.Real):
        return np.full(rows.count, float(offset))
    return as_numbers(rows.lookup(offset, "offset"), "offset")


def refuse_infinite(values: np.ndarray | None, what: str) -> None:
    if values is not None and (infinite := np.isinf(values)).any():
        raise ValueError(
            f"{what} is infinite ({values[infinite][0]}) in {np.count_nonzero(infinite):,} of its "
            "values. Correct them, or set them to NaN to treat them as missing."
        )


def refuse_unlabelled(column: Column, index: pd.Index, name: str) -> None:
    if (gaps := column.missing()).any():
        raise ValueError(
            f"{name} is missing in {np.count_nonzero(gaps):,} rows (index "
            f"{listed(index[gaps], 3)}). Give every row a label."
        )
