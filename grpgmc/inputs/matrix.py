"""A design from a response and a matrix, which is used as given."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from grpgmc.arrays import Mask
from grpgmc.design import Design, Layout, NewRows
from grpgmc.inputs.columns import clean
from grpgmc.inputs.response import code_response
from grpgmc.inputs.rows import (
    gaps_in,
    kept_index,
    new_offset,
    offset_source,
    read_offset,
    read_weights,
    refuse_infinite,
    select_rows,
)
from grpgmc.inputs.state import expect, label_to_json, labels_from_json
from grpgmc.inputs.table import Rows, Table, is_table
from grpgmc.inputs.text import as_numbers

_ADVICE = "A matrix is used as given; to have factors coded for you, use a formula."


@dataclass(frozen=True)
class MatrixEncoder:
    """Picks a fit's columns from new rows: by name where both have names, else by position."""

    columns: tuple[Hashable, ...]
    named: bool
    offset: str | bool

    def encode(self, new: Any, needed: Mask, offset: Any = None) -> NewRows:
        """Return the ``needed`` columns and the offset of new rows."""
        check_needed(needed, len(self.columns))
        positions = np.flatnonzero(needed)
        names = [self.columns[position] for position in positions]
        if isinstance(new, pd.Series) and self.named and set(self.columns) <= set(new.index):
            new = new.to_dict()
        rows: Rows
        if is_table(new):
            rows = table = Table(new, "the new data")
            X = _from_table(table, self._names_in(table, offset, positions))
        else:
            X = _from_array(new, one_row=len(self.columns) > 1)
            self._check_width(X.shape[1])
            rows = Rows(X.shape[0], _index_of(new) if len(self.columns) == 1 else None)
            X = X[:, positions]
        _find_gaps(X, names)
        return NewRows(X, new_offset(rows, offset, self.offset), rows.index)

    def to_dict(self) -> dict[str, Any]:
        """Return plain JSON values from which the encoder can be rebuilt."""
        columns = [label_to_json(name) for name in self.columns]
        return {"kind": "matrix", "columns": columns, "named": self.named, "offset": self.offset}

    @classmethod
    def from_dict(cls, state: dict[str, Any]) -> "MatrixEncoder":
        columns = labels_from_json(state["columns"])
        return cls(columns, expect(state["named"], bool), expect(state["offset"], str, bool))

    def _names_in(self, table: Table, offset: Any, positions: np.ndarray) -> list[Hashable]:
        names: Sequence[Hashable] = self.columns
        if not self.named and not all(name in table.names for name in names):
            names = _predictors(table, offset)
            self._check_width(len(names))
        for name in names:
            table.require(name)
        return [names[position] for position in positions]

    def _check_width(self, width: int) -> None:
        if width != len(self.columns):
            raise ValueError(
                f"the new data has {width:,} columns, but the model was fitted on "
                f"{len(self.columns):,}. Give the same columns in the same order."
            )


def matrix_design(
    y: Any,
    X: Any,
    *,
    family: str = "gaussian",
    weights: Any = None,
    offset: Any = None,
    intercept: bool = True,
    missing: str = "drop",
) -> Design:
    """Check a response and a matrix, and keep their complete rows of positive weight."""
    data = X
    if isinstance(X, pd.Series) and X.name is not None:
        X = X.to_frame()
    rows: Rows
    if named := is_table(X):
        rows = table = Table(X, "X")
        names = _predictors(table, y, weights, offset)
        X = _from_table(table, names)
    else:
        X = _from_array(X, one_row=False)
        rows, names = Rows(X.shape[0], _index_of(data)), _default_names(X.shape[1])
    if not names:
        raise ValueError("X has no columns. Give at least one predictor.")
    if named:
        refuse_intercept_name(names, intercept)
    response, name = rows.lookup(y, "y"), _response_name(y)
    row_weights, row_offset = read_weights(rows, weights), read_offset(rows, offset)
    gaps = {name: response.missing()} | gaps_in(weights=row_weights, offset=row_offset)
    for column, gap in _find_gaps(X, names, row_weights).items():
        gaps[column] = gap | gaps.get(column, False)
    kept, census = select_rows(rows.count, gaps, row_weights)
    census.report(missing)
    if census.kept < census.given:
        X, response = X[kept], response.take(kept)
        row_weights, row_offset = (v if v is None else v[kept] for v in (row_weights, row_offset))
    refuse_infinite(row_offset, "offset")
    values, classes = code_response(response, name, family, weights is not None)
    encoder = MatrixEncoder(names, named, offset_source(offset))
    layout = Layout(
        name, names, names, intercept, encoder, classes=classes, n_dropped=census.dropped
    )
    index, indexed = kept_index(rows, kept), rows.index is not None
    return Design(layout, X, values, row_weights, row_offset, index, kept, data, indexed=indexed)


def check_needed(needed: Mask, width: int) -> None:
    if len(needed) != width:
        raise ValueError(
            f"the fit has {len(needed):,} coefficients for {width:,} columns. "
            "If it was loaded, its file is damaged."
        )


def refuse_intercept_name(names: Sequence[Hashable], intercept: bool) -> None:
    if intercept and "Intercept" in names:
        raise ValueError(
            "a predictor is named 'Intercept', but the model adds an intercept of its own. "
            "Drop that column, or rename it if it is not a column of ones."
        )


@lru_cache(maxsize=4)
def _default_names(count: int) -> tuple[Hashable, ...]:
    return tuple(f"x{position}" for position in range(count))


def _response_name(y: Any) -> str:
    name = y if isinstance(y, str) else getattr(y, "name", None)
    return name if isinstance(name, str) and name else "y"


def _index_of(values: Any) -> pd.Index | None:
    return values.index if isinstance(values, pd.Series) else None


def _predictors(table: Table, *arguments: Any) -> tuple[Hashable, ...]:
    """Return the columns that no argument names."""
    taken = {argument for argument in arguments if isinstance(argument, str)}
    return tuple(name for name in table.names if name not in taken)


def _from_table(table: Table, names: Sequence[Hashable]) -> np.ndarray:
    frame = table.data
    if isinstance(frame, pd.DataFrame) and frame.columns.is_unique:
        numeric = all(isinstance(d, np.dtype) and d.kind in "fiub" for d in set(frame.dtypes))
        if numeric:
            chosen = frame if list(names) == list(table.names) else frame[list(names)]
            return chosen.to_numpy(dtype=np.float64)
    X = np.empty((table.count, len(names)), order="F")
    for position, name in enumerate(names):
        X[:, position] = as_numbers(table.column(name), f"column {name!r}", _ADVICE)
    return X


def _from_array(X: Any, one_row: bool) -> Any:
    """Return float64 in two dimensions. A vector is one row or one column."""
    if not sparse.issparse(X) and not isinstance(X, np.ndarray):
        if not hasattr(X, "__len__") or isinstance(X, str) or hasattr(X, "__dask_graph__"):
            raise TypeError(
                "X must be an array, a DataFrame or a sparse matrix in memory, but is of type "
                f"{type(X).__name__}. Formulas and Dask data go through from_formula."
            )
        X = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
    if X.ndim == 1:
        X = X.reshape((1, -1) if one_row else (-1, 1))
    if X.ndim != 2:
        raise ValueError(f"X must have rows and columns, but has shape {X.shape}.")
    if X.dtype.kind == "c":
        raise TypeError("X holds complex numbers. Use their real part or their modulus.")
    if sparse.issparse(X):
        X = sparse.csc_array(X, dtype=np.float64, copy=True)
        X.sum_duplicates()
        return X
    if X.dtype.kind in "fiub":
        masked = isinstance(X, np.ma.MaskedArray)
        return np.asarray(X.astype(np.float64).filled(np.nan) if masked else X, dtype=np.float64)
    numbers = np.empty(X.shape, order="F")
    for position in range(X.shape[1]):
        what = f"column {position} of X"
        numbers[:, position] = as_numbers(clean(X[:, position], what), what, _ADVICE)
    return numbers


def _find_gaps(X: Any, names: Sequence[Hashable], weights: Any = None) -> dict[str, Mask]:
    """Mark each column's missing rows, and refuse infinities in rows that have weight."""
    is_sparse = sparse.issparse(X)
    # A finite sum shows that every entry is finite, with no temporary of X's size.
    with np.errstate(over="ignore", invalid="ignore"):
        if np.isfinite((X.data if is_sparse else X).sum()):
            return {}
        suspects = np.flatnonzero(~np.isfinite(X.sum(axis=0)))
    gaps = {}
    for position in suspects.tolist():
        values = X[:, [position]].toarray()[:, 0] if is_sparse else X[:, position]
        used = values if weights is None else values[weights > 0]
        refuse_infinite(used, f"column {names[position]!r}")
        gaps[str(names[position])] = np.isnan(values)
    return gaps
