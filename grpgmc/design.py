"""What every kind of input becomes: numeric columns, and a description of them."""

import zlib
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol, Self

import numpy as np
import pandas as pd
from scipy import sparse

from grpgmc.arrays import Indices, Mask, Matrix, Vector
from grpgmc.families.base import Family, Loss, ResponseColumns
from grpgmc.inputs.columns import Label, RowValues, refuse_rounded
from grpgmc.inputs.rows import read_offset, refuse_infinite, refuse_unlabelled
from grpgmc.inputs.table import Frame, RowIndex, Table, check_index, is_table
from grpgmc.matrix.products import ProductMatrix

type UnseenRule = Literal["error", "mean"]
type DesignColumns = Matrix | sparse.csc_array | ProductMatrix  # The last with a surface.

MISSING_LABEL = "(missing)"  # The level that a factor's missing values become.
_CHECKED_CELLS = 1 << 20  # At a time: a strided matrix is copied in blocks of this size.


@dataclass(frozen=True)
class NewRows:
    """Rows to predict. ``X`` has NaN where a needed value is missing."""

    X: DesignColumns
    offset: Vector | None
    index: pd.Index | None
    strata: Indices | None = None  # Positions in the layout's strata, or −1 where missing.


class Predictors(Protocol):
    """A formula's variables, or a matrix with its gaps: what a design's columns are made from."""

    def __getitem__(self, rows: Indices, /) -> Self: ...


@dataclass(frozen=True)
class RawRows:
    """A design's rows before anything was learnt from them. Encoders take them as new data."""

    predictors: Predictors
    response: ResponseColumns
    offset: Vector | None  # The fit's ``offset`` argument, without a formula's own offsets.
    index: pd.Index

    def take(self, rows: Indices) -> RawRows:
        response = {name: column.take(rows) for name, column in self.response.items()}
        return RawRows(self.predictors[rows], response, _at(self.offset, rows), self.index[rows])


class Encoder(Protocol):
    """Turns new data into the columns of a design. It holds constants, never rows."""

    @property
    def offset(self) -> str | bool:
        """The fit's ``offset`` argument: a column's name, or else whether it was given."""

    @property
    def weights(self) -> str | None:
        """The name of the column of weights, if the fit was given one."""

    def encode(
        self,
        new: Frame,
        needed: Mask,
        offset: RowValues = None,
        unseen: UnseenRule = "error",
        strata: bool = False,
    ) -> NewRows:
        """Build the ``needed`` columns, in order, the total offset and, if asked, the strata."""

    def response(self, new: Frame) -> ResponseColumns:
        """Return the response's columns, gaps included, as they were evaluated in training."""


@dataclass(frozen=True)
class Smooth:
    """The curve of a smooth term. Its norm is √(Σ roughness·β²), and each column has variance 1.

    Without a sign, the columns are uncorrelated with each other and with the line. With one, they
    are the rises between neighbouring knots, whose coefficients take that sign, as the line's does.
    """

    line: str | None  # The term that is its straight part. A curve with a period has none.
    roughness: tuple[float, ...]  # Of each column. Without a sign it rises from 1.
    sign: int = 0
    # With a sign: the columns times this are those that it would have without, the smoothest first.
    unsigned: Matrix | None = field(default=None, compare=False)


@dataclass(frozen=True, eq=False)
class Surface:
    """A pair of variables. Each column is a product of two functions with variance 1."""

    # Its main effects, which the formula need not have: a line, a factor or a curve with a period.
    parents: tuple[str, str]
    roughness: Vector  # Of each column, rising from 1. Its norm is √(Σ roughness·β²).


@dataclass(frozen=True)
class Layout:
    """What a design's columns and response mean. It holds no rows."""

    response: str
    columns: tuple[Hashable, ...]  # Without the intercept, in the user's order.
    terms: tuple[Hashable, ...]  # Each column's term; for a matrix, the column's own name.
    intercept: bool
    encoder: Encoder
    formula: str | None = None
    parents: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # Of each interaction.
    references: Mapping[str, str] = field(default_factory=dict)  # Each factor's reference level.
    classes: tuple[Label, ...] | None = None  # The labels of a response's classes 0, 1, ….
    # Where the linear predictor has several columns: the classes, or the responses' names.
    outputs: tuple[Hashable, ...] = ()
    trials: bool = False  # Whether the weights are a binomial response's numbers of trials.
    strata: tuple[Label, ...] = ()  # The labels of a Cox model's strata.
    curves: Mapping[str, Smooth] = field(default_factory=dict)  # By the curve's term, "s(x)".
    surfaces: Mapping[str, Surface] = field(default_factory=dict)  # By their terms.
    indicators: tuple[int, ...] = ()  # The columns that mark the rows where a term was filled.
    n_dropped: int = 0  # Rows dropped for missing values.
    notes: tuple[str, ...] = ()  # Remarks for the summary, such as unused levels.
    family: Family | None = None  # The one that read the response. Not saved.

    def given_columns(self) -> Indices:
        """Return the columns that are no indicators of ours."""
        return np.delete(np.arange(len(self.columns)), list(self.indicators))


@dataclass(frozen=True)
class Design:
    """The complete rows of positive weight, as finite float64 numbers."""

    layout: Layout
    X: DesignColumns
    y: Matrix  # As its family reads it: a vector, or a row per row.
    weights: Vector | None
    offset: Vector | None
    index: pd.Index  # The data's own index, for the rows kept.
    kept: Mask  # One entry per row of the data as given.
    data: Frame = None  # A snapshot of the data, where fold labels are looked up by name.
    variables: pd.DataFrame | None = None  # The formula's cleaned variables, for the rows kept.
    indexed: bool = True  # False where the data had no index, so that ``index`` holds positions.
    strata: Indices | None = None  # Each row's position in the layout's strata.
    row_groups: Indices | None = None  # Each row's person, clinic or firm, numbered from 0.
    checksum: int | None = None  # Of X, where it is the user's own memory. All else is a copy.
    # A partition has neither of these. The second makes the columns afresh from the first.
    raw: RawRows | None = None
    relearn: Callable[[Design], Design] | None = None

    def loss(self, family: Family, standardize: bool) -> Loss:
        """Return a family's loss on all rows. ``standardize`` is for several responses."""
        rows = (self.y, self.weights, self.offset)
        trials = self.layout.trials
        return family.loss(*rows, strata=self.strata, trials=trials, standardize=standardize)

    def take(self, rows: Indices) -> Design:
        """Return the design on some of its rows, by position, as if there had been no others.

        Knots, levels and fills are learnt again. The response keeps its meaning, and a term that
        depends on other rows its values. So does a term that these rows cannot settle, as when its
        reference level is not among them. Columns can no longer be looked up by name.
        """
        raw = self.as_new(rows)
        groups = _at(self.row_groups, rows)
        taken = replace(
            self,
            y=self.y[rows],
            weights=_at(self.weights, rows),
            offset=raw.offset,
            index=raw.index,
            kept=np.ones(len(raw.index), dtype=bool),
            data=None,
            row_groups=None if groups is None else pd.factorize(groups)[0],
            checksum=None,
            raw=raw,
        )
        assert self.relearn is not None
        return self.relearn(taken)

    def as_new(self, rows: Indices) -> RawRows:
        """Return some rows as new data, for the encoder of this design or of any `take` of it."""
        raw = self.checked().raw
        assert raw is not None
        return raw.take(np.arange(len(self.y))[rows])

    def checked(self) -> Design:
        """Return the design, unless the user has since written to the memory that it shares."""
        is_shared = self.checksum is not None
        if is_shared and isinstance(self.X, np.ndarray) and checksum(self.X) != self.checksum:
            raise ValueError(
                "X has changed since the fit was set up, and was too large to be copied. "
                "Fit again, or pass a copy of X that you leave as it is."
            )
        return self


def _at(values: np.ndarray | None, rows: Indices) -> np.ndarray | None:
    return None if values is None else values[rows]


def new_offset(rows: RowIndex | RawRows, offset: RowValues, source: str | bool) -> Vector | None:
    """Return the offset of new rows: the one passed, or else the one that the fit used."""
    if isinstance(rows, RawRows):
        return rows.offset if offset is None else read_offset(RowIndex(len(rows.index)), offset)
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


def row_values(design: Design, values: RowValues, name: str) -> np.ndarray:
    """Return one label per kept row, from one label per given row or from a column's name."""
    named = isinstance(values, str) and is_table(design.data)
    rows = Table(design.data) if named else RowIndex(len(design.kept))
    column = rows.lookup(values, name).take(design.kept)
    if isinstance(values, pd.Series) and design.indexed:
        check_index(values.index[design.kept], design.index, name)
    refuse_unlabelled(column, design.index, name)
    if column.kind == "number" and column.given is None:
        refuse_rounded(column.values)
        return column.values.copy()
    return np.asarray(column.coded().array())


def checksum(X: Matrix) -> int:
    """Return the CRC of a matrix's entries, in little memory."""
    lines = X.T if X.flags.f_contiguous else X
    total = 0
    step = max(1, _CHECKED_CELLS // lines.shape[1])
    for start in range(0, len(lines), step):
        total = zlib.crc32(np.ascontiguousarray(lines[start : start + step]).data, total)
    return total


class Partitions(Protocol):
    """A design whose rows are never in memory together."""

    layout: Layout

    def reduce[Summary](
        self,
        summarise: Callable[[Design, Indices], Summary],
        merge: Callable[[Summary, Summary], Summary],
    ) -> Summary:
        """Summarise each partition that has rows, and merge the summaries, in one pass.

        ``summarise`` gets a partition's design and its rows' positions among all rows kept.
        """
