"""Designs from a Dask DataFrame, whose partitions are summarised one by one and merged."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from grpgmc.arrays import Indices
from grpgmc.design import Design, Layout
from grpgmc.families.base import Family
from grpgmc.formula.builtin.summaries import Answer, Query
from grpgmc.formula.coding.blueprint import Blueprint, TrainingRows, draw_up
from grpgmc.formula.coding.encoder import row_dependence_error
from grpgmc.formula.evaluate.chunks import Chunk, Variable
from grpgmc.formula.evaluate.comparisons import Occurring, occurring, refuse_absent
from grpgmc.formula.evaluate.probing import depends_on_rows
from grpgmc.formula.evaluate.reading import Reader
from grpgmc.formula.parse.syntax import Formula
from grpgmc.inputs.columns import Label, in_order
from grpgmc.inputs.rows import Census, KeptRows, RowOptions
from grpgmc.inputs.table import Frame, Table
from grpgmc.options import Signs
from grpgmc.response import with_response

type Partition = Any  # A delayed DataFrame.

# A slice's design then takes at most 80 MB, whatever the size of its partition.
_SLICE_ROWS = 100_000
_SLICE_CELLS = 10_000_000
_FAN_IN = 4  # Summaries merged by one task, and so held at once.
_SCATTERED_ROWS = 64  # Kept from all over, to find code that depends on other partitions.


def is_dask(data: Frame) -> bool:
    return hasattr(data, "__dask_graph__") and hasattr(data, "columns")


def header(data: Frame) -> Table:
    """Return a Dask DataFrame's columns, without rows."""
    from dask.dataframe.utils import make_meta

    return Table(make_meta(data))


def refuse_what_needs_rows(formula: Formula, family: Family, options: RowOptions) -> None:
    if any(len(term) > 1 for term in formula.smooth_terms()):
        raise ValueError(
            "a Dask DataFrame cannot be fitted with surfaces, such as s(a):s(b) or s(.)^2, which "
            "need the rows at every step. Pass data.compute(), or a sample of the rows."
        )
    if not family.is_quadratic:
        raise ValueError(
            f"a Dask DataFrame can be fitted only with family='gaussian', not {family.name!r}, "
            "which needs the rows at every step. Pass data.compute(), or a sample of the rows."
        )
    for name in ("weights", "offset", "row_groups"):
        if not isinstance(getattr(options, name), str | None):
            raise TypeError(
                f"with a Dask DataFrame, {name} must be the name of one of its columns."
            )


def _slices(
    reader: Reader, frame: pd.DataFrame, size: int = _SLICE_ROWS
) -> Iterator[tuple[pd.DataFrame, Chunk, KeptRows]]:
    for start in range(0, len(frame), size):
        piece = frame.iloc[start : start + size]
        yield piece, *reader.read(Table(piece))


@dataclass(frozen=True)
class _Survey:
    """The first pass: row counts, the variables' types, and a few rows from all over."""

    census: Census
    sizes: list[int]  # The rows kept in each partition.
    variables: Mapping[Hashable, Variable]
    labels: Occurring
    scattered: pd.DataFrame | None = None

    def merge(self, other: _Survey) -> _Survey:
        variables = dict(self.variables)
        for name, variable in other.variables.items():
            first = variables.get(name, variable)
            if first.kind != variable.kind:
                raise ValueError(
                    f"column {name!r} is {first.kind} in some rows and {variable.kind} in others. "
                    "Give it one dtype, with astype or when reading the files."
                )
            levels = _merged(first.levels, variable.levels)
            integers = first.integers and variable.integers
            variables[name] = replace(first, levels=levels, integers=integers)
        frames = [frame for frame in (self.scattered, other.scattered) if frame is not None]
        rows = pd.concat(frames) if frames else None
        if rows is not None and len(rows) > _SCATTERED_ROWS:
            rows = rows.iloc[::2].copy()
        census = self.census + other.census
        labels = self.labels | other.labels
        return _Survey(census, self.sizes + other.sizes, variables, labels, rows)


def _merged(left: tuple[Label, ...], right: tuple[Label, ...]) -> tuple[Label, ...]:
    """Join two partitions' categories. Each sorts those that it finds, unless they are declared."""
    if left == right:
        return left
    if all(list(own) == in_order(own) for own in (left, right)):
        return tuple(in_order({*left, *right}))
    return tuple(dict.fromkeys(left + right if len(left) >= len(right) else right + left))


def _survey(reader: Reader, frame: pd.DataFrame, place: int) -> _Survey:
    survey = _Survey(Census(), [], {}, set())
    tests = reader.label_tests()
    for piece, chunk, sample in _slices(reader, frame):
        labels = occurring(tests, reader.evaluator, chunk.whole or chunk)
        part = _Survey(sample.census, [], {}, labels)
        if chunk.count:
            variables = {
                name: Variable.of(column)
                for name, column in chunk.columns.items()
                if not column.missing().all()
            }
            row = piece.iloc[[int(sample.kept.argmax())]].copy()
            part = replace(part, variables=variables, scattered=row)
        survey = survey.merge(part)
    return replace(survey, sizes=[survey.census.kept])


def _answer(reader: Reader, query: Query, frame: pd.DataFrame, place: int) -> Answer:
    chunks = (chunk for _, chunk, _ in _slices(reader, frame) if chunk.count)
    return reduce(query.merge, map(query.summarise, chunks))


def _fold(merge: Callable[[Answer, Answer], Answer], *summaries: Answer) -> Answer:
    return reduce(merge, summaries)


def _tree_reduce(
    partitions: Mapping[int, Partition],
    function: Callable[..., Answer],
    merge: Callable[[Answer, Answer], Answer],
) -> Answer:
    """Apply a function to each partition and its place, and merge in a fixed order."""
    import dask

    apply = dask.delayed(function, traverse=False)
    fold = dask.delayed(partial(_fold, merge), traverse=False)
    level = [apply(partition, place) for place, partition in partitions.items()]
    while len(level) > 1:
        level = [fold(*level[start : start + _FAN_IN]) for start in range(0, len(level), _FAN_IN)]
    return level[0].compute()


@dataclass
class DaskPartitions:
    """A design whose rows are never in memory together."""

    layout: Layout
    designs: _Designs
    partitions: Mapping[int, Partition]  # Those that have rows, by place. They hold the graph.

    def reduce[Summary](
        self,
        summarise: Callable[[Design, Indices], Summary],
        merge: Callable[[Summary, Summary], Summary],
    ) -> Summary:
        """Summarise each slice that has rows, and merge the summaries, in one pass."""
        return _tree_reduce(self.partitions, partial(self.designs.reduce, summarise, merge), merge)


@dataclass(frozen=True)
class _Designs:
    """Turns a partition into designs, slice by slice."""

    blueprint: Blueprint
    reader: Reader
    slice_rows: int
    starts: Indices  # The position of each partition's first row among all rows kept.

    def reduce[Summary](
        self,
        summarise: Callable[[Design, Indices], Summary],
        merge: Callable[[Summary, Summary], Summary],
        frame: pd.DataFrame,
        place: int,
    ) -> Summary:
        summaries: list[Summary] = []
        start = int(self.starts[place])
        for piece, chunk, sample in _slices(self.reader, frame, self.slice_rows):
            if chunk.count:
                positions = np.arange(start, start + chunk.count)
                start += chunk.count
                response, chunk, sample = self.reader.respond(chunk, sample)
                design = self.blueprint.design(chunk, sample, response.y, piece)
                summary = summarise(replace(design, row_groups=sample.group_hashes()), positions)
                summaries = [reduce(merge, [*summaries, summary])]
        if start != self.starts[place + 1]:
            raise ValueError(
                "the Dask DataFrame gave other rows when it was read again. Call .persist() on it, "
                "or fix the seed of anything random in it."
            )
        return summaries[0]


def partitioned_design(
    reader: Reader, data: Frame, reserved: Sequence[str], signs: Signs | None
) -> DaskPartitions:
    """Learn a formula from all partitions, reading only the columns that it uses."""
    names = reader.formula.variables()
    columns = header(data)
    for name in names:
        columns.column(name)
    partitions = dict(enumerate(data[list(dict.fromkeys([*names, *reserved]))].to_delayed()))
    survey = _tree_reduce(partitions, partial(_survey, reader), _Survey.merge)
    survey.census.report(reader.options.missing)
    refuse_absent(reader.label_tests(), survey.labels)
    partitions = {place: part for place, part in partitions.items() if survey.sizes[place]}
    variables = {name: survey.variables.get(name, Variable("number")) for name in names}
    reader = replace(reader, variables=variables)

    def ask(query: Query) -> Answer:
        return _tree_reduce(partitions, partial(_answer, reader, query), query.merge)

    source = TrainingRows(ask, variables, survey.census.dropped)
    blueprint = draw_up(reader.formula, reader.evaluator, source, reader.options.rules(), signs)
    chunk, sample = reader.read(Table(survey.scattered))
    # Rows from different partitions are tried too, because a variable may be constant within each.
    depends_across = partial(depends_on_rows, reader.evaluator, chunk=chunk.whole or chunk)
    for factor in blueprint.encoder.factors():
        if factor.depends_on_rows or depends_across(factor.expression):
            raise row_dependence_error(factor, "partition by partition")
    layout = with_response(blueprint.layout, reader.family, reader.respond(chunk, sample)[0])
    per_row = len(layout.columns)
    if blueprint.is_sparse:
        per_row = 4 * sum(term.entries_per_row() for term in blueprint.encoder.terms)
    slice_rows = max(1, min(_SLICE_ROWS, _SLICE_CELLS // per_row))
    starts = np.cumsum([0, *survey.sizes])
    designs = _Designs(replace(blueprint, layout=layout), reader, slice_rows, starts)
    return DaskPartitions(layout, designs, partitions)
