"""Designs from a Dask DataFrame, whose partitions are summarised one by one and merged."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from grpgmc.arrays import Indices
from grpgmc.design import Design, Layout, Summary
from grpgmc.formula.blueprint import Blueprint, Source, draw_up
from grpgmc.formula.chunks import Sample, Variable, read_sample
from grpgmc.formula.encoder import refuse_row_dependence
from grpgmc.formula.summaries import Query
from grpgmc.formula.syntax import Formula
from grpgmc.inputs.rows import Census, offset_source
from grpgmc.inputs.table import Table

_SLICE_ROWS = 100_000
_SLICE_CELLS = 10_000_000
_FAN_IN = 4
_SCATTERED_ROWS = 64


def is_dask(data: Any) -> bool:
    return hasattr(data, "__dask_graph__") and hasattr(data, "columns")


def refuse_what_needs_rows(family: str, weights: Any, offset: Any) -> None:
    if family != "gaussian":
        raise ValueError(
            f"a Dask DataFrame can be fitted only with family='gaussian', not {family!r}, which "
            "needs the rows at every step. Pass data.compute(), or a sample of the rows."
        )
    for name, given in (("weights", weights), ("offset", offset)):
        if given is not None and not isinstance(given, str):
            raise TypeError(
                f"with a Dask DataFrame, {name} must be the name of one of its columns."
            )


@dataclass(frozen=True)
class _Reader:
    """Reads a partition in slices, with each variable in the type that it has overall."""

    names: Sequence[Hashable]
    weights: str | None
    offset: str | None
    variables: Mapping[Hashable, Variable]
    slice_rows: int = _SLICE_ROWS

    def read(self, frame: pd.DataFrame) -> Sample:
        sample = read_sample(Table(frame), self.names, {}, self.weights, self.offset)
        columns = dict(sample.chunk.columns)
        for name, variable in self.variables.items():
            columns[name] = variable.conform(columns[name], f"column {name!r}")
        return replace(sample, chunk=replace(sample.chunk, columns=columns))

    def slices(self, frame: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, Sample]]:
        for start in range(0, len(frame), self.slice_rows):
            piece = frame.iloc[start : start + self.slice_rows]
            yield piece, self.read(piece)


@dataclass(frozen=True)
class _Survey:
    """The first pass: row counts, the variables' types, and a few rows from all over."""

    census: Census
    sizes: list[int]  # The rows kept in each partition.
    variables: Mapping[Hashable, Variable]
    scattered: pd.DataFrame | None = None

    def merge(self, other: "_Survey") -> "_Survey":
        variables = dict(self.variables)
        for name, variable in other.variables.items():
            first = variables.get(name, variable)
            if first.kind != variable.kind:
                raise ValueError(
                    f"column {name!r} is {first.kind} in some rows and {variable.kind} in others. "
                    "Give it one dtype, with astype or when reading the files."
                )
            levels = tuple(dict.fromkeys(first.levels + variable.levels))
            variables[name] = replace(first, levels=levels)
        frames = [frame for frame in (self.scattered, other.scattered) if frame is not None]
        rows = pd.concat(frames) if frames else None
        if rows is not None and len(rows) > _SCATTERED_ROWS:
            rows = rows.iloc[::2].copy()
        return _Survey(self.census + other.census, self.sizes + other.sizes, variables, rows)


def _survey(reader: _Reader, frame: pd.DataFrame, place: int) -> _Survey:
    survey = _Survey(reader.read(frame.iloc[:0]).census, [], {})
    for piece, sample in reader.slices(frame):
        part = _Survey(sample.census, [], {})
        if sample.census.kept:
            variables = {name: Variable.of(column) for name, column in sample.chunk.columns.items()}
            row = piece.iloc[[int(sample.kept.argmax())]].copy()
            part = replace(part, variables=variables, scattered=row)
        survey = survey.merge(part)
    return replace(survey, sizes=[survey.census.kept])


def _answer(reader: _Reader, query: Query, frame: pd.DataFrame, place: int) -> Any:
    chunks = (sample.chunk for _, sample in reader.slices(frame) if sample.census.kept)
    return reduce(query.merge, map(query.summarise, chunks))


def _fold(merge: Callable[[Any, Any], Any], *boxes: "_Box") -> "_Box":
    return _Box(reduce(merge, (box.content for box in boxes)))


def _apply(function: Callable[..., Any], frame: pd.DataFrame, place: int) -> "_Box":
    return _Box(function(frame, place))


class _Box:
    """Hides its content from Dask, which would search lists and dataclasses for tasks."""

    def __init__(self, content: Any) -> None:
        self.content = content

    def __call__(self, *arguments: Any) -> Any:
        return self.content(*arguments)


def _tree_reduce(
    partitions: Mapping[int, Any], function: Callable[..., Any], merge: Callable[[Any, Any], Any]
) -> Any:
    """Apply a function to each partition and its place, and merge in a fixed order."""
    import dask

    apply = dask.delayed(_Box(partial(_apply, function)))
    fold = dask.delayed(_Box(partial(_fold, merge)))
    level = [apply(partition, place) for place, partition in partitions.items()]
    while len(level) > 1:
        level = [fold(*level[start : start + _FAN_IN]) for start in range(0, len(level), _FAN_IN)]
    return level[0].compute().content


@dataclass
class DaskPartitions:
    """A design whose rows are never in memory together."""

    layout: Layout
    blueprint: Blueprint
    reader: _Reader
    partitions: Mapping[int, Any]  # Those that have rows, by place.
    sizes: list[int]

    def reduce(
        self,
        summarise: Callable[[Design, Indices], Summary],
        merge: Callable[[Summary, Summary], Summary],
    ) -> Summary:
        """Summarise each slice that has rows, and merge the summaries, in one pass."""
        starts = np.cumsum([0, *self.sizes])
        function = partial(_summarise, self.blueprint, self.reader, starts, summarise, merge)
        return _tree_reduce(self.partitions, function, merge)


def _summarise(
    blueprint: Blueprint,
    reader: _Reader,
    starts: Indices,
    summarise: Callable[[Design, Indices], Summary],
    merge: Callable[[Summary, Summary], Summary],
    frame: pd.DataFrame,
    place: int,
) -> Summary:
    summaries: list[Summary] = []
    start = starts[place]
    for piece, sample in reader.slices(frame):
        if sample.census.kept:
            positions = np.arange(start, start := start + sample.census.kept)
            summary = summarise(blueprint.design(sample, piece, "gaussian"), positions)
            summaries = [reduce(merge, [*summaries, summary])]
    if start != starts[place + 1]:
        raise ValueError(
            "the Dask DataFrame gave other rows when it was read again. Call .persist() on it, "
            "or fix the seed of anything random in it."
        )
    return summaries[0]


def partitioned_design(
    formula: Formula,
    objects: dict[str, Any],
    data: Any,
    weights: str | None,
    offset: str | None,
    missing: str,
    reserved: Sequence[str],
) -> DaskPartitions:
    """Learn a formula from all partitions, reading only the columns that it uses."""
    reader = _Reader(formula.variables(), weights, offset, {})
    reader.read(data._meta)
    partitions = dict(enumerate(data[list(dict.fromkeys([*reader.names, *reserved]))].to_delayed()))
    survey = _tree_reduce(partitions, partial(_survey, reader), _Survey.merge)
    survey.census.report(missing)
    partitions = {place: part for place, part in partitions.items() if survey.sizes[place]}
    reader = replace(reader, variables=survey.variables)

    def ask(query: Query) -> Any:
        return _tree_reduce(partitions, partial(_answer, reader, query), query.merge)

    source = Source(ask, survey.variables, survey.census.dropped, rows_in_memory=1000)
    blueprint = draw_up(formula, objects, source, offset_source(offset))
    _refuse_row_dependence(blueprint, reader.read(survey.scattered))
    per_row = len(blueprint.layout.columns)
    if blueprint.is_sparse:
        per_row = 4 * sum(term.entries_per_row() for term in blueprint.encoder.terms)
    sliced = replace(reader, slice_rows=max(1, min(_SLICE_ROWS, _SLICE_CELLS // per_row)))
    return DaskPartitions(blueprint.layout, blueprint, sliced, partitions, survey.sizes)


def _refuse_row_dependence(blueprint: Blueprint, scattered: Sample) -> None:
    """Try rows from different partitions too, because a variable may be constant within each."""
    encoder = blueprint.encoder
    factors = [*(factor for term in encoder.terms for factor in term.factors), *encoder.offsets]
    for factor in [*factors, blueprint.response]:
        depends = blueprint.evaluator.depends_on_rows(factor.expression, scattered.chunk)
        probed = replace(factor, depends_on_rows=factor.depends_on_rows or depends)
        refuse_row_dependence([probed], "partition by partition")
