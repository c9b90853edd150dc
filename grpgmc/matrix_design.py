"""A design from a response and a matrix, which is used as given."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from types import NoneType

import numpy as np
import pandas as pd
from scipy import sparse

from grpgmc import checks, families
from grpgmc.arrays import Indices, Mask, Vector
from grpgmc.design import Design, Layout, NewRows, RawRows, UnseenRule, checksum, new_offset
from grpgmc.errors import listed
from grpgmc.families.base import Family, ResponseColumns
from grpgmc.inputs.columns import RowValues, clean
from grpgmc.inputs.filling import (
    ROWS_FOR_AN_INDICATOR,
    AnyMatrix,
    fill,
    indicator_name,
    observed_means,
)
from grpgmc.inputs.rows import MissingRule, RowOptions, refuse_infinite
from grpgmc.inputs.state import State, expect, label_to_json, labels_from_json, numbers_from_json
from grpgmc.inputs.table import Frame, RowIndex, Table, is_list_of_rows, is_table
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
    offset: str | bool  # A column's name, or else whether the fit was given an offset.
    weights: str | None
    responses: tuple[Hashable, ...]  # The names of the response's columns.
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
        new: Frame,
        needed: Mask,
        offset: RowValues = None,
        unseen: UnseenRule = "error",
        strata: bool = False,
    ) -> NewRows:
        """Return the ``needed`` columns and the offset of new rows."""
        check_request(needed, len(self.columns) + len(self.filled), unseen)
        own, marks = np.split(np.asarray(needed, dtype=bool), [len(self.columns)])
        marked = np.array(self.filled, dtype=int)[marks]
        positions = np.union1d(np.flatnonzero(own), marked)
        X, rows = self._read(new, offset, positions)
        _refuse_infinite(X, [self.columns[position] for position in positions])
        if self.means is not None:
            X = fill(
                X, np.array(self.means)[positions], np.searchsorted(positions, marked).tolist()
            )
            X = X[:, np.flatnonzero(np.r_[own[positions], marks[marks]])]
        return NewRows(X, new_offset(rows, offset, self.offset), rows.index)

    def response(self, new: Frame) -> ResponseColumns:
        """Return the columns of new data that have the response's names."""
        if isinstance(new, RawRows):
            return new.response
        if not self._has_names(new):
            raise ValueError(
                "the new data must hold the response too. Pass a DataFrame with the predictors "
                f"and {listed(self.responses)}."
            )
        table = Table.of_new(new)
        table.require_response(self.responses)
        return {name: table.column(name) for name in self.responses}

    def to_dict(self) -> State:
        """Return plain JSON values from which the encoder can be rebuilt."""
        columns = [label_to_json(name) for name in self.columns]
        state = {"kind": "matrix", "columns": columns, "named": self.named, "offset": self.offset}
        state |= {"weights": self.weights, "responses": list(map(label_to_json, self.responses))}
        if self.means is not None:
            state |= {"means": list(self.means), "filled": list(self.filled)}
        return state

    @classmethod
    def from_dict(cls, state: State, response: str) -> MatrixEncoder:
        """Undo `to_dict`. Before format 3, only the layout's ``response`` named its columns."""
        columns = labels_from_json(state["columns"])
        encoder = cls(
            columns,
            expect(state["named"], bool),
            expect(state["offset"], str, bool),
            expect(state.get("weights"), str, NoneType),
            labels_from_json(state.get("responses", response.split(", "))),
        )
        if "means" not in state:
            return encoder
        filled = tuple(expect(place, int) for place in expect(state["filled"], list))
        if not set(filled) <= set(range(len(columns))):
            raise ValueError("an indicator has no column")
        return replace(
            encoder, means=numbers_from_json(state["means"], len(columns)), filled=filled
        )

    def _has_names(self, new: Frame) -> bool:
        if isinstance(new, pd.Series):  # One row, or else one column.
            return self.named and not set(self.columns).isdisjoint(new.index)
        return is_table(new) or is_list_of_rows(new)

    def _read(
        self, new: Frame, offset: RowValues, positions: Indices
    ) -> tuple[AnyMatrix, RowIndex | RawRows]:
        """Return some columns of new rows, with their gaps."""
        if isinstance(new, RawRows):
            given: AnyMatrix = new.predictors
            return given[:, positions], new
        if self._has_names(new):
            table = Table.of_new(new)
            names = self.columns
            if not self.named and not all(name in table.names for name in names):
                names = _predictors(table, offset)
                if len(names) > len(self.columns):
                    names = _predictors(table, offset, *self.responses)
                self._check_width(len(names))
            return _from_table(table, [names[position] for position in positions]), table
        X = _from_array(new, one_row=len(self.columns) > 1)
        self._check_width(X.shape[1])
        index = _index_of(new) if len(self.columns) == 1 else None
        return X[:, positions], RowIndex(X.shape[0], index)

    def _check_width(self, width: int) -> None:
        if width != len(self.columns):
            raise ValueError(
                f"the new data has {width:,} columns, but the model was fitted on "
                f"{len(self.columns):,}. Give the same columns in the same order."
            )


def _as_given(design: Design) -> Design:
    assert design.raw is not None
    X: AnyMatrix = design.raw.predictors
    return replace(design, X=X)


def _filled(design: Design) -> Design:
    """Fill the gaps of a design's raw matrix with its means, and mark them where they are many."""
    X = _as_given(design).X
    means, gaps = observed_means(X, design.weights)
    marked = tuple(np.flatnonzero(gaps >= ROWS_FOR_AN_INDICATOR).tolist())
    assert isinstance(design.layout.encoder, MatrixEncoder)
    encoder = replace(design.layout.encoder, means=tuple(means.tolist()), filled=marked)
    columns, terms = encoder.described()
    if clash := set(encoder.columns) & set(columns[len(means) :]):
        raise ValueError(f"X has a column {clash.pop()!r}, an indicator's name. Rename it.")
    indicators = tuple(range(len(means), len(columns)))
    layout = replace(
        design.layout, columns=columns, terms=terms, encoder=encoder, indicators=indicators
    )
    return replace(design, layout=layout, X=fill(X, means, marked) if gaps.any() else X)


def matrix_design(
    y: RowValues,
    X: AnyMatrix,
    *,
    family: str | Family = "gaussian",
    weights: RowValues = None,
    offset: RowValues = None,
    row_groups: RowValues = None,
    intercept: bool = True,
    missing: MissingRule | None = None,
) -> Design:
    """Check a response and a matrix, and keep their complete rows of positive weight."""
    family = families.named(family)
    options = RowOptions(weights, offset, row_groups, missing)
    intercept = intercept and family.has_intercept
    data = X
    if isinstance(X, pd.Series) and X.name is not None:
        X = X.to_frame()
    rows: RowIndex
    if named := is_table(X):
        rows = table = Table(X, "X")
        columns = response_columns(table, y, family)
        names = _predictors(table, *options.columns(), *(y if is_list_of_names(y, table) else [y]))
        if index := [name for name in table.index_columns() if name in names]:
            raise ValueError(
                f"X has the column {listed(index)}, which is its saved index: row numbers or "
                "labels, and no predictor. Drop it, or rename it if it is one."
            )
        X = _from_table(table, names)
        refuse_intercept_name(names, intercept)
    else:
        X = _from_array(X, one_row=False)
        rows = RowIndex(X.shape[0], _index_of(data))
        names = _default_names(X.shape[1])
        columns = response_columns(rows, y, family)
    if not names:
        raise ValueError("X has no columns. Give at least one predictor.")
    family = family.coded(columns)
    name = ", ".join(map(str, columns))
    unanswered = np.any([column.missing() for column in columns.values()], axis=0)
    gaps = {str(names[place]): np.isnan(values) for place, values in _not_finite(X)}
    is_finite = not gaps
    gaps = {} if missing == "fill" else gaps
    gaps[name] = unanswered | gaps.get(name, False)
    sample = options.sample(rows, gaps, unanswered)
    sample.census.report(missing)
    response, sample = read_response(family, _on_rows(columns, sample.kept), name, sample)
    if not sample.kept.all():
        X = X[sample.kept]
    if not is_finite:
        _refuse_infinite(X, names)
    rules = options.rules()
    encoder = MatrixEncoder(names, named, rules.offset, rules.weights, tuple(columns))
    layout = Layout(name, names, names, intercept, encoder, n_dropped=sample.census.dropped)
    is_shared = not sparse.issparse(X) and (X is data or not X.flags.owndata)
    if is_shared and (X.size <= _COPIED_CELLS or not is_finite):  # Only the filled X is watched.
        X = X.copy(order="K")
        is_shared = False
    relearn = _filled if rules.fills else _as_given
    design = Design(
        with_response(layout, family, response),
        X,
        response.y,
        sample.weights,
        sample.offset,
        sample.index,
        sample.kept,
        rows.snapshot() if isinstance(rows, Table) else None,
        indexed=rows.index is not None,
        row_groups=sample.group_numbers(),
        checksum=checksum(X) if is_shared else None,
        raw=RawRows(X, _on_rows(columns, sample.kept), sample.offset, sample.index),
        relearn=relearn,
    )
    return relearn(design)


def _on_rows(columns: ResponseColumns, rows: Mask) -> ResponseColumns:
    return {name: column.take(rows) for name, column in columns.items()}


def check_request(needed: Mask, width: int, unseen: UnseenRule) -> None:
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


def _index_of(values: RowValues) -> pd.Index | None:
    return values.index if isinstance(values, pd.Series) else None


def _predictors(table: Table, *arguments: RowValues) -> tuple[Hashable, ...]:
    """Return the columns that no argument names."""
    taken = {argument for argument in arguments if isinstance(argument, str)}
    return tuple(name for name in table.names if name not in taken)


def _from_table(table: Table, names: Sequence[Hashable]) -> np.ndarray:
    for name in names:
        table.require(name)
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


def _from_array(X: AnyMatrix, one_row: bool) -> AnyMatrix:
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


def _not_finite(X: AnyMatrix) -> Iterator[tuple[int, Vector]]:
    """Yield the position and values of each column that may have a gap or an infinity."""
    is_sparse = sparse.issparse(X)
    # A finite sum shows that every entry is finite, with no temporary of X's size.
    with np.errstate(over="ignore", invalid="ignore"):
        if np.isfinite((X.data if is_sparse else X).sum()):
            return
        suspects = np.flatnonzero(~np.isfinite(X.sum(axis=0)))
    for position in suspects.tolist():
        yield position, X[:, [position]].toarray()[:, 0] if is_sparse else X[:, position]


def _refuse_infinite(X: AnyMatrix, names: Sequence[Hashable]) -> None:
    for position, values in _not_finite(X):
        refuse_infinite(values, f"column {names[position]!r}")
