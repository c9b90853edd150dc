"""A fit is a function of a specification and a design, so it can be repeated on other rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from grpgmc.design import Design, Partitions
from grpgmc.families import Family
from grpgmc.models.options import Kind
from grpgmc.models.remarks import check_setup, notes_on
from grpgmc.models.structure import Structure
from grpgmc.parallel import one_blas_thread
from grpgmc.problem.setup import Setup
from grpgmc.problem.sources import InMemory, Source, Stream
from grpgmc.record import Record
from grpgmc.selection.estimates import ample_fit, with_scale
from grpgmc.selection.folds import stream_labels, table_folds
from grpgmc.selection.rules import CV_RULES, NEEDS_ROW_LOSSES
from grpgmc.selection.search import Search, Settings
from grpgmc.selection.tracing import Grid, Tracer
from grpgmc.selection.validation import Validation
from grpgmc.standardize.blocks import Blocks

SHAPE_ROUNDS = 50  # At λ = 0 a family's own option and the fit alternate; a few rounds settle it.


@dataclass(frozen=True)
class Specification:
    """All that decides a fit, but for the rows."""

    kind: Kind
    family: Family
    structure: Structure
    tunings: Sequence[Mapping[str, float]]
    derived: frozenset[str]
    grid: Grid
    rule: str | None
    is_point: bool  # Whether ``lam`` is one number.
    folds: Any
    seed: int
    settings: Settings


def fitted(specification: Specification, design: Design | Partitions) -> Search:
    """Return the search at the specification's chosen point, or with its whole path."""
    if specification.family.pilot() is not None:
        assert isinstance(design, Design)
        specification = replace(specification, family=_settled(specification, design))
    search = _search(specification, design)
    rule = specification.rule
    with one_blas_thread():  # Each step would otherwise set the limit and lift it again.
        search = search.begun(specification.tunings)
        if rule is None:
            search = search.whole()
            return search.at_row(0, 0) if specification.is_point else search
        search = search if rule in CV_RULES else with_scale(search)
        return search.chosen_by(rule, range(len(specification.tunings)))


def _settled(specification: Specification, design: Design) -> Family:
    """Estimate a family's unknown option from a pilot fit; at λ = 0, by maximum likelihood."""
    family = specification.family
    given = specification.grid.given
    is_unpenalised = given is not None and not given.any()
    pilot = family.pilot()
    for _ in range(SHAPE_ROUNDS if is_unpenalised else 1):
        assert pilot is not None
        search = _search(replace(specification, family=pilot), design)
        eta, df = ample_fit(search, is_unpenalised)
        mean = pilot.mean(eta[0] + search.loss.offset)
        settled = family.settled(design.y, mean, design.weights, 0.0 if is_unpenalised else df)
        if type(pilot) is type(settled) and np.allclose(
            [*vars(pilot).values()], [*vars(settled).values()], 1e-8
        ):
            break
        pilot = settled
    return settled


def _search(specification: Specification, design: Design | Partitions) -> Search:
    structure = specification.structure
    kind = specification.kind
    settings = specification.settings
    grouping = structure.grouping
    layout = design.layout
    if structure.interactions == "as_coded" and layout.parents:
        layout = replace(layout, parents={})
    units = grouping.by_column() if kind.entry.finds_clusters else grouping
    owners = grouping.codes if kind.entry.finds_clusters else np.arange(len(grouping.labels))
    blocks = Blocks.of(layout, units, structure.standardize, structure.within, structure.signs)
    source, make_folds = _source(specification, design, blocks)
    setup = Setup(source, layout, units, blocks, structure.B)
    check_setup(setup, grouping)
    if isinstance(source, Stream):
        source.release()
    signed = structure.signs.nonzero()[0].tolist()
    options = {
        "B": structure.B if isinstance(structure.B, str) else "matrix",
        "standardize": structure.standardize,
        "interactions": structure.interactions,
        "within": structure.within,
        "signs": [[i, int(structure.signs[i])] for i in signed],
        "metric": settings.metric,
        "solver": settings.solver,
        "tol": settings.tol,
        "folds": None,
    }
    count = setup.problem.sample.count
    size = source.loss.sample_size if isinstance(source, InMemory) else count
    record = Record(
        design.layout,
        grouping,
        kind.entry.name,
        specification.family,
        options,
        count,
        min(int(setup.problem.whitening.ranks.sum()), len(layout.columns)),
        setup.spread,
        notes_on(setup, grouping, units),
        paths=(),
        sample_size=None if size == count and specification.family.has_intercept else size,
    )
    tracer = Tracer(setup, grouping, owners, specification.grid)
    validation = Validation(setup, make_folds, settings.metric)
    penalty = partial(kind.penalty, specification.family)
    return Search(tracer, validation, penalty, specification.derived, settings, record)


def _source(
    specification: Specification, design: Design | Partitions, blocks: Blocks
) -> tuple[Source, Callable[[], Sequence[Any]]]:
    """Return where the samples come from, and what gives the folds."""
    folds = specification.folds
    seed = specification.seed
    metric = specification.settings.metric
    if isinstance(design, Design):
        loss = design.loss(specification.family, blocks.standardize)
        make_folds = table_folds(design, loss, folds, seed)
        return InMemory(design, loss, blocks), make_folds
    if specification.rule == "cv_grouped":
        raise ValueError(NEEDS_ROW_LOSSES)
    if metric != "deviance":
        raise ValueError(
            f"metric={metric!r} needs the rows, and a fit to a Dask DataFrame "
            'keeps only their moments. Use metric="deviance".'
        )
    stream = Stream(design, stream_labels(folds, seed), blocks.standardize)
    return stream, stream.numbers
