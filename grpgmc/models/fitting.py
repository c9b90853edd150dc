"""A fit is a function of a specification and a design, so it can be repeated on other rows.

1. A family's unknown option, such as a shape, is settled by a pilot fit.
2. Each combination of tuned options gets its whole path on all rows.
3. A rule chooses a point, after cross-validation if it needs that.
4. Any cut-points or exact intercepts are worked out along each path.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from grpgmc.arrays import Indices, Matrix
from grpgmc.design import Design, Partitions
from grpgmc.families import Family
from grpgmc.models.intercepts import check_intercept, with_intercepts
from grpgmc.models.options import LASSO, SURFACE_GRID
from grpgmc.models.specification import Specification
from grpgmc.options import (
    Rule,
)
from grpgmc.parallel import one_blas_thread
from grpgmc.path.driver import unpenalised
from grpgmc.path.solutions import Control
from grpgmc.record import Path, Record
from grpgmc.selection import navigation
from grpgmc.selection.folds import folds_on
from grpgmc.selection.rules import CV_RULES
from grpgmc.selection.search import Search
from grpgmc.selection.tracing import Grid

PILOT_ROUNDS = 100  # At λ = 0 a family's own option and the fit alternate; some ten settle it.
PILOT_GRID = Grid(None, 50, (1e-3, 0.05))  # Half the usual λ: a pilot need only be near the best.
FEWEST_FOR_A_PILOT = 10  # With fewer rows, cross-validation says nothing.


@dataclass(frozen=True)
class Fitted:
    """A finished fit, with what it was made from. A fit to partitions has no ``design``."""

    asked: Specification  # As the user gave it, so that a repeat estimates its own shape.
    specification: Specification  # With its family settled.
    design: Design | None
    search: Search
    among: tuple[int, ...] = ()  # The paths among which the record's rule chose.
    has_dispersion: bool = False  # Whether the record has it, and the likelihood's constant.

    def __getstate__(self) -> dict[str, object]:
        """A pickle has only the columns that the fit used. The rest are for naming folds."""
        return vars(self) | {"design": self.design and replace(self.design, data=None)}

    @property
    def record(self) -> Record:
        """The fit without its rows."""
        return self.search.record

    def repeated(self, rows: Indices, specification: Specification | None = None) -> Fitted:
        """Return the whole analysis, or another one, on some of the rows."""
        assert self.design is not None
        specification = specification or self.asked
        part = self.design.take(rows)
        structure = specification.structure.carried(self.design.layout, part.layout)
        folds = folds_on(specification.folds, self.search.validation.make_folds, rows)
        return fitted(replace(specification, structure=structure, folds=folds), part)

    def at(self, to: float | Rule | None, tuning: Mapping[str, float]) -> Self:
        """Return the fit at a λ or a rule's choice, with some tuned options held fixed."""
        record = self.record
        to = navigation.target(record, to, tuning)
        given = {k: v for k, v in record.path.tuning.items() if k not in self.specification.derived}
        penalty = self.specification.penalty(given | dict(tuning))
        among = navigation.paths_with(record, tuning if isinstance(to, str) else penalty.tuning)
        with self.search.running() as control:
            fit = self
            if not among:
                fit = replace(self, search=self.search.with_paths([penalty], control))
                among = [len(record.paths)]
            if isinstance(to, str):
                fit = fit._chosen_by(to, among, control)
            else:
                fit = replace(fit, search=fit.search.at_lambda(among[0], to, control))
            return fit._with_intercepts(record.paths)

    def with_dispersion(self) -> Self:
        """Return the fit with its dispersion and its likelihood's constant, for the criteria."""
        if self.has_dispersion:
            return self
        record = self.record
        if record.family.has_dispersion(record.layout.trials):
            eta, df = self._ample()
            residual_df = max(record.nobs - df, 1.0)
            estimate = self.search.loss.pearson(eta) / residual_df
            working = self.search.loss.working_dispersion(estimate, residual_df) or 1.0
            record = replace(record, dispersion=estimate, working_dispersion=working)
        constant = self.search.tracer.setup.source.likelihood_constant(record.working_dispersion)
        record = replace(record, likelihood_constant=constant)
        return replace(self, search=replace(self.search, record=record), has_dispersion=True)

    def _with_intercepts(self, finished: Sequence[Path] = ()) -> Self:
        """Return the fit with what its family reports in place of the solver's intercepts."""
        family = self.record.family
        if not (family.has_cutpoints or family.has_exact_intercept):
            return self
        assert self.design is not None
        record = with_intercepts(self.record, self.design, self.search.loss, finished)
        return replace(self, search=replace(self.search, record=record))

    def _chosen_by(self, rule: Rule, among: list[int], control: Control) -> Self:
        fit = self if rule in CV_RULES else self.with_dispersion()
        return replace(fit, search=fit.search.chosen_by(rule, among, control), among=tuple(among))

    def _ample(self, is_unpenalised: bool = False) -> tuple[Matrix, float]:
        """Return the predictor and df of a fit with enough terms in it to leave only noise.

        That is the unpenalised fit where there is room, and otherwise the one with the least
        cross-validation error (Reid, Tibshirani and Friedman, 2016): a lasso, if this fit has none.
        """
        search = self.search
        problem = search.tracer.setup.problem
        penalty = LASSO.penalty(self.specification.family)
        rows = problem.sample.count
        has_room = 2 * len(problem.variances) <= rows or rows < FEWEST_FOR_A_PILOT
        with one_blas_thread():
            if is_unpenalised or (has_room and search.tracer.limit(penalty) is not None):
                point = unpenalised(problem, 1.0)
            else:
                if not (search.traces and search.traces[0].folds):
                    search = self._lasso()
                errors = search.validation.errors(search.traces[0].folds)
                row = errors.rows[errors.excess(errors.capped)[0]]
                penalty = search.traces[0].penalty
                point = search.traces[0].found[row : row + 1]
            return search.predictor(point), float(search.tracer.df(penalty, point)[0])

    def _lasso(self) -> Search:
        assert self.design is not None
        rows = np.arange(self.record.nobs)
        lasso = replace(
            self.specification,
            kind=LASSO,
            tunings=[{}],
            grid=SURFACE_GRID if self.record.layout.surfaces else PILOT_GRID,
            rule="cv_robust",
            folds=folds_on(self.specification.folds, self.search.validation.make_folds, rows),
            settings=replace(self.specification.settings, metric="deviance"),
        )
        design = replace(
            self.design, kept=np.ones(len(rows), dtype=bool)
        )  # As the folds count them.
        return _finished(_begun(lasso, design)).search


def fitted(specification: Specification, design: Design | Partitions) -> Fitted:
    """Return the fit at the specification's chosen point, or with its path alone."""
    check_intercept(specification.family, design.layout)
    with one_blas_thread():
        fit = _begun(replace(specification, family=_settled(specification, design)), design)
        return _finished(replace(fit, asked=specification))


def _finished(fit: Fitted) -> Fitted:
    specification = fit.specification
    penalties = [specification.penalty(tuning) for tuning in specification.tunings]
    with fit.search.running() as control:
        fit = replace(fit, search=fit.search.with_paths(penalties, control))
        if specification.rule is not None:
            fit = fit._chosen_by(specification.rule, [*range(len(penalties))], control)
        elif specification.is_point:
            fit = replace(fit, search=fit.search.at_row(0, 0))
        return fit._with_intercepts()


def _begun(specification: Specification, design: Design | Partitions) -> Fitted:
    search = specification.search(design)
    rows = design if isinstance(design, Design) else None
    return Fitted(specification, specification, rows, search)


def _settled(specification: Specification, design: Design | Partitions) -> Family:
    """Estimate a family's unknown option from a pilot fit; at λ = 0, by maximum likelihood."""
    family = specification.family
    if (pilot := family.pilot()) is None:
        return family
    assert isinstance(design, Design)
    is_unpenalised = specification.grid.given is not None and not specification.grid.given.any()
    # A pilot that lacks an option of its own is refined in each round, and otherwise the family.
    refined = pilot if pilot.pilot() else family
    for _ in range(PILOT_ROUNDS):
        fit = _begun(replace(specification, family=pilot), design)
        eta, df = fit._ample(is_unpenalised)
        link = (fit.search.loss.outputs.T @ eta)[0]
        mean = pilot.mean(link if design.offset is None else link + design.offset)
        evidence = design.y, mean, design.weights, 0.0 if is_unpenalised else df
        following = refined.settled(*evidence)
        if _agree(pilot, following) if is_unpenalised else following.stands(pilot):
            break
        pilot = following
    settled = following if refined == family else family.settled(*evidence)
    return settled if is_unpenalised else settled.for_path(design.y, design.weights, design.offset)


def _agree(first: Family, second: Family) -> bool:
    before, after = (np.array([*each.options.values()], dtype=float) for each in (first, second))
    return type(first) is type(second) and np.allclose(before, after, rtol=1e-8, atol=0)
