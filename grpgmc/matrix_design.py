"""A design from a response and a matrix, which is used as given."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from grpgmc import checks, families
from grpgmc.arrays import Mask, Vector
from grpgmc.design import Design, Layout, NewRows, checksum
from grpgmc.families.base import Family
from grpgmc.inputs.columns import clean
from grpgmc.inputs.filling import fill, indicator_name, observed_means
from grpgmc.inputs.rows import RowOptions, new_offset, offset_source, refuse_infinite
from grpgmc.inputs.state import expect, label_to_json, labels_from_json, numbers_from_json
from grpgmc.inputs.table import Rows, Table, is_table
from grpgmc.inputs.text import as_numbers
from grpgmc.response import is_list_of_names, read_response, response_columns, with_response

# A matrix of up to 4 MB is copied, so that the user may edit it. A larger one is only watched.
_COPIED_CELLS = 500_000
_ADVICE = "A matrix is used as given; to have factors coded for you, use a formula."


@dataclass(frozen=True)
class MatrixEncoder:
    """Picks a fit's columns from new rows: by name where both have names, else by position."""

    columns: tuple[Hashable, ...]
    named: bool
    offset: str | bool
    means: tuple[float, ...] | None = None  # Of the columns, if they fill gaps.
    filled: tuple[int, ...] = ()  # The columns that have an indicator. Those follow all the rest.

    def described(self) -> tuple[tuple[Hashable, ...], tuple[Hashable, ...]]:
        """Return the names of the design's columns, and their terms."""
        if not self.filled:
            return self.columns, self.columns
        marked = tuple(self.columns[position] for position in self.filled)
        return self.columns + tuple(map(indicator_name, marked)), self.columns + marked

    def encode(
        self,
        new: Any,
        needed: Mask,
        offset: Any = None,
        unseen: str = "error",
        strata: bool = False,
    ) -> NewRows:
        """Return the ``needed`` columns and the offset of new rows."""
        check_request(needed, len(self.columns) + len(self.filled), unseen)
        own, marks = np.split(np.asarray(needed, dtype=bool), [len(self.columns)])
        marked = np.array(self.filled, dtype=int)[marks]
        positions = np.union1d(np.flatnonzero(own), marked)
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
        _refuse_infinite(X, names)
        if self.means is not None:
            X = fill(
                X, np.array(self.means)[positions], np.searchsorted(positions, marked).tolist()
            )
            X = X[:, np.flatnonzero(np.r_[own[positions], marks[marks]])]
        return NewRows(X, new_offset(rows, offset, self.offset), rows.index)

    def to_dict(self) -> dict[str, Any]:
        """Return plain JSON values from which the encoder can be rebuilt."""
        columns = [label_to_json(name) for name in self.columns]
        state = {"kind": "matrix", "columns": columns, "named": self.named, "offset": self.offset}
        if self.means is not None:
            state |= {"means": list(self.means), "filled": list(self.filled)}
        return state

    @classmethod
    def from_dict(cls, state: dict[str, Any]) -> MatrixEncoder:
        columns = labels_from_json(state["columns"])
        encoder = cls(columns, expect(state["named"], bool), expect(state["offset"], str, bool))
        if "means" not in state:
            return encoder
        filled = tuple(expect(place, int) for place in expect(state["filled"], list))
        if not set(filled) <= set(range(len(columns))):
            raise ValueError("an indicator has no column")
        return replace(
            encoder, means=numbers_from_json(state["means"], len(columns)), filled=filled
        )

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
    family: str | Family = "gaussian",
    weights: Any = None,
    offset: Any = None,
    row_groups: Any = None,
    intercept: bool = True,
    missing: str | None = None,
) -> Design:
    """Check a response and a matrix, and keep their complete rows of positive weight."""
    family = families.named(family)
    options = RowOptions(weights, offset, row_groups, missing)
    intercept = intercept and family.has_intercept
    data = X
    if isinstance(X, pd.Series) and X.name is not None:
        X = X.to_frame()
    rows: Rows
    if named := is_table(X):
        rows = table = Table(X, "X")
        columns = response_columns(table, y)
        names = _predictors(table, *options.columns(), *(y if is_list_of_names(y, table) else [y]))
        X = _from_table(table, names)
        refuse_intercept_name(names, intercept)
    else:
        X = _from_array(X, one_row=False)
        rows = Rows(X.shape[0], _index_of(data))
        names = _default_names(X.shape[1])
        columns = response_columns(rows, y)
    if not names:
        raise ValueError("X has no columns. Give at least one predictor.")
    name = ", ".join(map(str, columns))
    unanswered = np.any([column.missing() for column in columns.values()], axis=0)
    gaps = {str(names[place]): np.isnan(values) for place, values in _not_finite(X)}
    is_finite = not gaps
    gaps = {} if missing == "fill" else gaps
    gaps[name] = unanswered | gaps.get(name, False)
    sample = options.sample(rows, gaps, unanswered)
    sample.census.report(missing)
    columns = {key: column.take(sample.kept) for key, column in columns.items()}
    response, sample = read_response(family, columns, name, sample)
    if not sample.kept.all():
        X = X[sample.kept]
    if not is_finite:
        _refuse_infinite(X, names)
    encoder = MatrixEncoder(names, named, offset_source(offset))
    if missing == "fill":
        means, lacking = observed_means(X, sample.weights)
        filled = tuple(np.flatnonzero(lacking).tolist())
        encoder = replace(encoder, means=tuple(means.tolist()), filled=filled)
        X = fill(X, means, filled) if filled else X
        if clash := set(names) & set(encoder.described()[0][len(names) :]):
            raise ValueError(f"X has a column {clash.pop()!r}, an indicator's name. Rename it.")
    layout = Layout(
        name,
        *encoder.described(),
        intercept,
        encoder,
        indicators=tuple(range(len(names), X.shape[1])),
        n_dropped=sample.census.dropped,
    )
    is_shared = not sparse.issparse(X) and (X is data or not X.flags.owndata)
    if is_shared and X.size <= _COPIED_CELLS:
        X = X.copy(order="K")
        is_shared = False
    return Design(
        with_response(layout, family, response),
        X,
        response.y,
        sample.weights,
        sample.offset,
        sample.index,
        sample.kept,
        data,
        indexed=rows.index is not None,
        row_groups=sample.group_numbers(),
        checksum=checksum(X) if is_shared else None,
    )


def check_request(needed: Mask, width: int, unseen: str) -> None:
    """Refuse an unknown option, and coefficients that are not those of an encoder's columns."""
    checks.choice("unseen", unseen, ("error", "mean"))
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


def _not_finite(X: Any) -> Iterator[tuple[int, Vector]]:
    """Yield the position and values of each column that may have a gap or an infinity."""
    is_sparse = sparse.issparse(X)
    # A finite sum shows that every entry is finite, with no temporary of X's size.
    with np.errstate(over="ignore", invalid="ignore"):
        if np.isfinite((X.data if is_sparse else X).sum()):
            return
        suspects = np.flatnonzero(~np.isfinite(X.sum(axis=0)))
    for position in suspects.tolist():
        yield position, X[:, [position]].toarray()[:, 0] if is_sparse else X[:, position]


def _refuse_infinite(X: Any, names: Sequence[Hashable]) -> None:
    for position, values in _not_finite(X):
        refuse_infinite(values, f"column {names[position]!r}")
