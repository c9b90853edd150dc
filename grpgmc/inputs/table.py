"""Named columns from a frame of any library, a dict or a structured array."""

import copy
import difflib
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from itertools import takewhile
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from grpgmc.errors import listed, warn
from grpgmc.inputs.columns import Column, RowValues, clean
from grpgmc.inputs.frames import arrow_index, foreign_column, foreign_frame

type Frame = Any  # Named columns: a frame of any library, a dict or a structured array.

# What pandas, polars, Arrow, Dask and R call a column that has no name, and the first such column.
_NAMELESS = re.compile(r"\s*|Unnamed: \d.*|_duplicated_\d+|__UNNAMED__\d+|\.\.\.\d+")
_INDEX = re.compile(r"Unnamed: 0.*|\.\.\.1|__index_level_\d+__|__null_dask_index__|")


def is_nameless(name: Hashable) -> bool:
    return isinstance(name, str) and _NAMELESS.fullmatch(name) is not None


def warn_of_nameless(predictors: Iterable[Hashable]) -> None:
    for name in filter(is_nameless, predictors):
        warn(
            f"column {name!r} had no name in its file, and is used as a predictor. "
            "If it holds row numbers or remarks, drop it."
        )


def is_table(data: object) -> bool:
    """Say whether ``data`` has named columns in memory."""
    if sparse.issparse(data):  # One of its formats is a dict.
        return False
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    return isinstance(data, pd.DataFrame | Mapping) or foreign_frame(data) is not None


def is_list_of_rows(data: object) -> bool:
    """Recognise a list of dicts, as JSON records are."""
    return (
        isinstance(data, list | tuple)
        and bool(data)
        and all(isinstance(row, Mapping) for row in data)
    )


class RowIndex:
    """The number and index of the data's rows, against which other inputs are checked."""

    def __init__(self, count: int, index: pd.Index | None = None) -> None:
        self.count = count
        self.index = index

    def aligned(self, values: RowValues, what: str) -> Column:
        """Clean one value per row. The first index seen becomes the rows' index."""
        column = clean(values, what)
        if len(column.values) != self.count:
            raise ValueError(
                f"{what} has {len(column.values):,} values, but the data has {self.count:,} rows. "
                "Give one value per row."
            )
        if isinstance(values, pd.Series | pd.DataFrame):
            if self.index is None:
                self.index = values.index
            check_index(values.index, self.index, what)
        return column

    def column(self, name: Hashable) -> Column:
        raise ValueError(
            f"{name!r} cannot name a column, because the data has no column names. "
            "Pass the values themselves."
        )

    def lookup(self, values: RowValues, what: str) -> Column:
        """Read an argument that is a column's name or one value per row."""
        return self.column(values) if isinstance(values, str) else self.aligned(values, what)


class Table(RowIndex):
    """A frame whose columns are cleaned only when asked for."""

    def __init__(self, data: Frame, what: str = "the data") -> None:
        if not is_table(data):
            raise TypeError(
                f"{what} must be a DataFrame in memory, an Arrow Table or a dict of columns, "
                f"but is of type {type(data).__name__}."
            )
        self.what = what
        if not isinstance(data, pd.DataFrame | Mapping | np.ndarray):
            data = foreign_frame(data)
        if isinstance(data, Mapping):
            data = _with_rows(data)
            names = list(data)
            count = len(next(iter(data.values()), ()))
            index = next((v.index for v in data.values() if isinstance(v, pd.Series)), None)
        else:
            names = list(data.dtype.names or () if isinstance(data, np.ndarray) else data.columns)
            count = len(data)
            index = data.index if isinstance(data, pd.DataFrame) else None
        super().__init__(count, index)
        self.data = data
        self.names = Counter(names)

    @classmethod
    def of_new(cls, new: Frame) -> Table:
        """Read new data, which may also be one row as a Series, or a list of dicts."""
        if isinstance(new, pd.Series):
            new = new.to_dict()
        elif is_list_of_rows(new):
            names = dict.fromkeys(name for row in new for name in row)
            new = {name: [row.get(name) for row in new] for name in names}
        return cls(new, "the new data")

    def snapshot(self) -> Frame:
        """Return the data as it is now. Frames share their memory until one of them is edited."""
        if isinstance(self.data, nw.DataFrame):
            return self.data.clone().to_native()
        if isinstance(self.data, Mapping):
            return {name: copy.copy(values) for name, values in self.data.items()}
        return (
            self.data.copy(deep=False) if isinstance(self.data, pd.DataFrame) else self.data.copy()
        )

    @property
    def is_polars(self) -> bool:
        return isinstance(self.data, nw.DataFrame) and self.data.implementation.is_polars()

    def index_columns(self) -> list[Hashable]:
        """Return the columns that hold the index, or row names, of the frame that was saved."""
        found = {*takewhile(is_nameless, self.names), *arrow_index(self.data)}
        return [k for k in self.names if k in found or (isinstance(k, str) and _INDEX.fullmatch(k))]

    def require(self, name: Hashable) -> None:
        if name not in self.names:
            raise ValueError(f"{self.what} has no column {name!r}. {self.suggest(name)}")

    def require_response(self, names: Iterable[Hashable]) -> None:
        if lacking := [name for name in names if name not in self.names]:
            raise ValueError(
                f"{self.what} must hold the response too, but has no column {listed(lacking)}. "
                f"{self.suggest(lacking[0])}"
            )

    def column(self, name: Hashable) -> Column:
        self.require(name)
        if self.names[name] > 1:
            raise ValueError(
                f"{self.what} has {self.names[name]} columns named {name!r}. "
                "Rename or drop all but one."
            )
        is_foreign = isinstance(self.data, nw.DataFrame)
        values = foreign_column(self.data, str(name)) if is_foreign else self.data[name]
        return self.aligned(values, f"column {name!r}")

    def suggest(self, name: Hashable) -> str:
        """Say which names are near a missing one, or why the header may have been misread."""
        names = [str(known) for known in self.names]
        if str(name) in [known.strip() for known in names if known != known.strip()]:
            return "Its name has spaces around it: use data.rename(columns=str.strip)."
        for mark in ";\t|,":
            if any(mark in known and str(name) in known for known in names) and len(names) < 3:
                return f"The header is {listed(names)}: read the file with sep={mark!r}."
        folded = {known.casefold(): known for known in names}
        near = difflib.get_close_matches(str(name).casefold(), folded)
        if near:
            return f"The nearest names are {listed(folded[known] for known in near)}."
        advice = f"Its columns are {listed(names, 10) or 'none'}."
        if len(names) == 1 or any(map(is_nameless, names)):
            advice += " If the file has lines above its header, read it with skiprows=."
        return advice


def check_index(given: pd.Index, wanted: pd.Index, what: str) -> None:
    """Refuse to guess whether rows should be matched by label or by position."""
    if not given.equals(wanted):
        raise ValueError(
            f"the index of {what} ({listed(given[:3])}, …) differs from the data's "
            f"({listed(wanted[:3])}, …). Reindex it to match rows by label, or pass "
            ".to_numpy() to match them by position."
        )


def _with_rows(data: Mapping[Hashable, RowValues]) -> dict[Hashable, RowValues]:
    """Repeat a dict's single values, so that ``{"age": 30}`` is one row."""
    single = {name for name, values in data.items() if not pd.api.types.is_list_like(values)}
    sized = (values for name, values in data.items() if name not in single)
    count = next((len(values) for values in sized), 1)
    return {name: [values] * count if name in single else values for name, values in data.items()}
