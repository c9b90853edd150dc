"""The rows of a formula's variables: read from a frame, and matched to the training types."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from grpgmc.arrays import Indices, Vector
from grpgmc.errors import listed
from grpgmc.formula.parse.expressions import Expression
from grpgmc.inputs.columns import Column, ColumnKind, Label, RowValues, numbers_from_codes, show
from grpgmc.inputs.rows import refuse_infinite
from grpgmc.inputs.table import Table
from grpgmc.inputs.text import as_numbers


@dataclass(frozen=True)
class Chunk:
    """Some rows of the variables, and the expressions evaluated on them so far."""

    count: int
    columns: Mapping[Hashable, Column]
    weights: Vector | None = None
    # All the rows as given, on which the code runs, and these rows' positions there.
    whole: Chunk | None = None
    rows: Indices | None = None
    is_drawn: bool = False  # If so, ``whole`` is a fit's rows, whose values these rows keep.
    results: dict[str, Column] = field(default_factory=dict)  # As the code gave them.
    evaluated: dict[str, Column] = field(default_factory=dict)  # Checked, and with their gaps.

    def alone(self, rows: Indices, names: Iterable[Hashable]) -> Chunk:
        """Return some rows as if there were no others."""
        return Chunk(len(rows), {name: self.columns[name].take(rows) for name in names})

    def take(self, rows: Indices) -> Chunk:
        """Return some rows, which stay part of the whole."""
        among = rows if self.rows is None else self.rows[rows]
        return replace(self.alone(rows, self.columns), whole=self.whole or self, rows=among)

    def __getitem__(self, rows: Indices) -> Chunk:
        """Draw some of a fit's rows, on which it is to be repeated."""
        return replace(self.alone(rows, self.columns), whole=self, rows=rows, is_drawn=True)

    def afresh(self) -> Chunk:
        """Return the same rows with nothing evaluated, because other constants may be learnt."""
        return replace(self, whole=self.whole and self.whole.afresh(), results={}, evaluated={})

    def refuse_infinite(self, expressions: Iterable[Expression]) -> None:
        for name in dict.fromkeys(name for part in expressions for name in part.variables):
            refuse_infinite(self.columns[name].values, f"column {name!r}")

    def row_weights(self) -> Vector:
        return np.ones(self.count) if self.weights is None else self.weights

    def frame(self, index: pd.Index) -> pd.DataFrame:
        arrays = {name: _for_frame(column) for name, column in self.columns.items()}
        return pd.DataFrame(arrays, copy=False).set_axis(index)


def _for_frame(column: Column) -> RowValues:
    if column.kind == "number":
        return column.values
    if column.kind == "time" or (column.kind == "boolean" and not column.missing().any()):
        return column.array()
    used = [level for level, count in column.tally().items() if count]
    return (column if len(used) == len(column.levels) else _recoded(column, used)).categorical()


def _recoded(column: Column, levels: Iterable[Label]) -> Column:
    position = {level: code for code, level in enumerate(levels)}
    return replace(column, values=column.codes_among(position), levels=tuple(position))


@dataclass(frozen=True)
class Variable:
    """A column's type in the training data. Only a categorical has ``levels``."""

    kind: ColumnKind
    levels: tuple[Label, ...] = ()
    ordered: bool = False
    integers: bool = False
    utc_in_polars: bool = False  # Whether times from polars lose their zone, as in format 1.

    @classmethod
    def of(cls, column: Column) -> Variable:
        levels = column.levels if column.kind == "category" else ()
        return cls(column.kind, levels, column.ordered, column.integers)

    def conform(self, column: Column, what: str) -> Column:
        """Give other rows this type, so that an expression means the same on them."""
        if self.kind == "number":
            column = _as_number(column, what)
            whole = self.integers and (column.integers or not (column.values % 1 > 0).any())
            return replace(column, integers=whole)
        if self.kind == column.kind != "category":
            return column
        column = column.coded()
        if self.kind == "boolean":
            if odd := [key for key, count in column.tally().items() if count and key not in (0, 1)]:
                raise ValueError(f"{what} must be True or False, but includes {listed(odd)}.")
            return Column("boolean", column.codes_among({0: 0, 1: 1}), (False, True))
        if self.kind == "text":
            return Column(
                "text", column.values, tuple(map(show, column.levels)), given=column.given
            )
        if self.kind == "time":
            return column
        known = {show(level): level for level in self.levels} | {key: key for key in self.levels}
        labels = tuple(known.get(key, known.get(show(key), key)) for key in column.levels)
        relabelled = Column("category", column.values, labels, self.ordered, given=column.given)
        return _recoded(relabelled, dict.fromkeys((*self.levels, *labels)))


def read_column(table: Table, name: Hashable, variable: Variable | None) -> Column:
    """Read a column with the type that it had in training, if that is known."""
    column = table.column(name)
    if variable is None:
        return column
    if variable.utc_in_polars and table.is_polars:
        times = (t.tz_convert(None) if getattr(t, "tz", None) else t for t in column.levels)
        column = replace(column, levels=tuple(times))
    return variable.conform(column, f"column {name!r}")


def _as_number(column: Column, what: str) -> Column:
    if column.kind == "category" and all(isinstance(key, int | float) for key in column.levels):
        column = numbers_from_codes(column.values, list(column.levels))
    if column.kind != "number":
        column = Column("number", as_numbers(column, what, "The model was fitted on numbers."))
    return column
