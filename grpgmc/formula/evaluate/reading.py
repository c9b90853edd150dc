"""Reading a frame for a fit: its variables, the rows to keep, and their response."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from grpgmc.arrays import Mask
from grpgmc.families.base import Family, Response, ResponseColumns
from grpgmc.formula.evaluate.chunks import Chunk, Variable, read_column
from grpgmc.formula.evaluate.comparisons import LabelTest, label_tests
from grpgmc.formula.evaluate.evaluator import Evaluator
from grpgmc.formula.parse.expressions import Expression
from grpgmc.formula.parse.syntax import Formula
from grpgmc.inputs.columns import Column, RowValues
from grpgmc.inputs.rows import KeptRows, RowOptions
from grpgmc.inputs.table import Table
from grpgmc.response import read_response


@dataclass(frozen=True)
class Reader:
    """Reads the training data, or one slice of it."""

    formula: Formula
    evaluator: Evaluator
    options: RowOptions
    family: Family
    vectors: Mapping[Hashable, RowValues]  # The caller's own, which count as columns.
    variables: Mapping[Hashable, Variable] = field(default_factory=dict)  # Over all slices.

    def read(self, table: Table) -> tuple[Chunk, KeptRows]:
        """Return the variables in the rows that are kept, and those rows."""
        columns = {name: self._column(table, name).copy() for name in self.formula.variables()}
        chunk = Chunk(table.count, columns)
        formula = self.formula
        gaps = self._gaps(formula.response.columns, chunk)
        unanswered = np.any([np.zeros(table.count, dtype=bool), *gaps.values()], axis=0)
        required = [*formula.response.columns, *formula.offsets, *formula.strata]
        gaps = self._gaps(
            required if self.options.missing == "fill" else formula.expressions(), chunk
        )
        sample = self.options.sample(table, gaps, unanswered)
        if not sample.kept.all():
            chunk = chunk.take(np.flatnonzero(sample.kept))
        chunk = replace(chunk, weights=sample.weights)
        chunk.refuse_infinite([*formula.predictors(), *formula.offsets, *formula.strata])
        return chunk, sample

    def label_tests(self) -> list[LabelTest]:
        return label_tests(self.formula.expressions(), self.evaluator.objects)

    def response(self, chunk: Chunk) -> ResponseColumns:
        """Evaluate the response's columns."""
        written = self.formula.response
        columns = [self.evaluator.column(y, chunk) for y in written.columns]
        if any(column.values.ndim > 1 for column in columns):
            raise ValueError(
                f"the response {written.label!r} has several columns. List them in cbind()."
            )
        return {y.label: column for y, column in zip(written.columns, columns, strict=True)}

    def coded(self, chunk: Chunk) -> Reader:
        """Let the family settle what the response's codes mean, on all the rows as given."""
        try:
            columns = self.response(chunk.whole or chunk)
        except ValueError:  # The code may fail on rows that are dropped, such as log(0) does.
            columns = self.response(chunk)
        return replace(self, family=self.family.coded(columns))

    def respond(self, chunk: Chunk, sample: KeptRows) -> tuple[Response, Chunk, KeptRows]:
        """Return the response as the family reads it, and the rows that then have weight."""
        columns = self.response(chunk)
        response, weighed = read_response(self.family, columns, self.formula.response.label, sample)
        if len(response.y) < chunk.count:
            chunk = chunk.take(np.flatnonzero(weighed.kept[sample.kept]))
        return response, replace(chunk, weights=weighed.weights), weighed

    def _gaps(self, expressions: Iterable[Expression], chunk: Chunk) -> dict[str, Mask]:
        gaps: dict[str, Mask] = {}
        for expression in expressions:
            for name, gap in self.evaluator.gaps(expression, chunk).items():
                if gap.any():
                    gaps[name] = gap | gaps.get(name, False)
        return gaps

    def _column(self, table: Table, name: Hashable) -> Column:
        if name in self.vectors:
            return table.aligned(self.vectors[name], repr(name))
        return read_column(table, name, self.variables.get(name))
