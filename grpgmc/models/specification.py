"""All that decides a fit but for the rows, and the search that it starts on some rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from grpgmc.arrays import Vector
from grpgmc.design import Design, Partitions
from grpgmc.families import Family
from grpgmc.families.likelihood import maximise
from grpgmc.matrix.dense import DenseColumns
from grpgmc.models.options import Kind
from grpgmc.models.remarks import check_setup, notes_on
from grpgmc.models.structure import Structure
from grpgmc.options import (
    FoldsOption,
    Rule,
)
from grpgmc.path.penalty import Penalty
from grpgmc.problem.setup import Setup
from grpgmc.problem.sources import InMemory, Source, Stream
from grpgmc.record import Options, Record
from grpgmc.selection.folds import Folds, stream_labels, table_folds
from grpgmc.selection.rules import NEEDS_ROW_LOSSES
from grpgmc.selection.search import Search, Settings
from grpgmc.selection.tracing import Grid, Tracer
from grpgmc.selection.validation import Validation
from grpgmc.standardize.blocks import Blocks


@dataclass(frozen=True)
class Specification:
    """The options of a model and of its `fit`, checked."""

    kind: Kind
    family: Family
    structure: Structure
    tunings: Sequence[Mapping[str, float]]
    derived: frozenset[str]  # The options that follow from the others, unless they are given.
    grid: Grid
    rule: Rule | None
    is_point: bool  # Whether ``lam`` is one number.
    folds: FoldsOption
    seed: int
    settings: Settings

    def penalty(self, tuning: Mapping[str, float]) -> Penalty:
        """Return the penalty for one value of each tuned option, which it checks."""
        return self.kind.penalty(self.family, **tuning)

    def search(self, design: Design | Partitions) -> Search:
        """Standardise a design, and return the search on it with nothing solved."""
        structure = self.structure
        grouping = structure.grouping
        blocks = structure.blocks(design.layout)
        source, make_folds = self._source(design, blocks)
        setup = Setup(source, blocks, structure.B)
        check_setup(setup, grouping)
        if isinstance(source, Stream):
            source.release()
        record = self._record(design, setup, notes_on(setup, grouping))
        tracer = Tracer(
            setup, grouping, structure.owners, self.grid, self.kind.entry.finds_clusters
        )
        validation = Validation(setup, make_folds, self.settings.metric)
        return Search(tracer, validation, self.settings, record)

    def _source(
        self, design: Design | Partitions, blocks: Blocks
    ) -> tuple[Source, Callable[[], Folds]]:
        """Return where the samples come from, and what gives the folds."""
        if isinstance(design, Design):
            loss = design.loss(self.family, self.structure.standardize)
            if loss.is_quadratic != self.family.is_quadratic:
                raise ValueError(
                    f"The family {type(self.family).__name__} and its loss disagree on "
                    "is_quadratic, which says whether the fit is least squares."
                )
            return InMemory(design, loss, blocks), table_folds(design, loss, self.folds, self.seed)
        if self.rule == "cv_grouped":
            raise ValueError(NEEDS_ROW_LOSSES)
        if self.settings.metric != "deviance":
            raise ValueError(
                f"metric={self.settings.metric!r} needs the rows, and a fit to a Dask DataFrame "
                'keeps only their moments. Use metric="deviance".'
            )
        stream = Stream(design, stream_labels(self.folds, self.seed), self.structure.standardize)
        return stream, stream.numbers

    def _record(self, design: Design | Partitions, setup: Setup, notes: tuple[str, ...]) -> Record:
        structure = self.structure
        options = Options(
            B=structure.B if isinstance(structure.B, str) else "matrix",
            standardize=structure.standardize,
            interactions=structure.interactions,
            within=structure.within,
            signs=tuple(
                (i, int(structure.signs[i])) for i in structure.signs.nonzero()[0].tolist()
            ),
            metric=self.settings.metric,
            solver=self.settings.solver,
            tol=self.settings.tol,
        )
        record = Record(
            layout=design.layout,
            grouping=structure.grouping,
            penalty=self.kind.entry.name,
            family=self.family,
            options=options,
            nobs=setup.problem.sample.count,
            rank=min(int(setup.problem.whitening.ranks.sum()), len(design.layout.columns)),
            spread=setup.spread,
            notes=notes,
            paths=(),
            null_intercept=_null_intercept(setup, design.layout.intercept),
        )
        if not (isinstance(design, Design) and isinstance(setup.source, InMemory)):
            return record
        loss = setup.source.loss
        counts_rows = loss.sample_size == record.nobs and self.family.size_unit == "row"
        return replace(
            record,
            sample_size=None if counts_rows else loss.sample_size,
            means=loss.shares @ design.X if self.family.is_relative else None,
        )


def _null_intercept(setup: Setup, has_intercept: bool) -> Vector:
    """Return the fit of the intercept and the offset alone, which scores are measured against."""
    source = setup.source
    if not has_intercept:
        return np.zeros(source.outputs.shape[1])
    if isinstance(source, Stream):
        return source.whole.response()[0] @ source.outputs
    loss = source.loss
    if not loss.offset.any():
        return loss.null_intercept() @ loss.outputs
    return maximise(loss, DenseColumns(np.ones((1, len(loss.shares))))).coef[0] @ loss.outputs
