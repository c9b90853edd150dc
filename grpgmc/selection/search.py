"""The search for one fit: its paths, their scores, and a rule's choice among them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from grpgmc.arrays import Matrix
from grpgmc.families.base import Loss
from grpgmc.options import (
    Rule,
    Solver,
)
from grpgmc.parallel import one_blas_thread, spread
from grpgmc.path.penalty import Penalty
from grpgmc.path.solutions import Control, Solutions
from grpgmc.problem.sources import InMemory
from grpgmc.progress import Progress
from grpgmc.record import Path, Record
from grpgmc.selection import folds
from grpgmc.selection.rules import CV_RULES, best, choose, ends_at_best
from grpgmc.selection.scouting import CHEAP_GRADIENT, CrossValidation
from grpgmc.selection.tracing import NEGLIGIBLE, Trace, Tracer
from grpgmc.selection.validation import Validation


@dataclass(frozen=True)
class Settings:
    """The options of `fit` on scoring and solving."""

    metric: str
    solver: Solver
    tol: float
    max_iter: int
    n_jobs: int | None
    progress: bool | None


@dataclass(frozen=True)
class Search:
    """A record, with the working solutions behind it. Each step returns a new search."""

    tracer: Tracer
    validation: Validation
    settings: Settings
    record: Record
    traces: tuple[Trace, ...] = ()  # One for each of the record's paths.
    point: Solutions | None = None  # The record's chosen fit.

    @contextmanager
    def running(self) -> Iterator[Control]:
        """Give the control for one piece of work, with its progress bar."""
        settings = self.settings
        with Progress(settings.progress) as progress, one_blas_thread():
            try:
                yield Control(settings.solver, settings.tol, settings.max_iter, progress)
            finally:
                self.validation.release()

    def with_paths(self, penalties: Sequence[Penalty], control: Control) -> Self:
        """Return the search with the whole path of each of some more penalties."""
        added = enumerate(penalties, len(self.traces))
        return self._with({k: self.tracer.traced(each, control) for k, each in added}, control)

    def chosen_by(self, rule: Rule, among: Sequence[int], control: Control) -> Self:
        """Return the search at a rule's choice. A criterion needs the record's dispersion."""
        search = self
        if rule not in CV_RULES:
            search = self._for_criterion(rule, among, control)
        elif not all(self.traces[k].folds for k in among):
            traces = self._cross_validation(control).scored([self.traces[k] for k in among], rule)
            search = self._with(dict(zip(among, traces, strict=True)), control)
        return search.at_row(*choose(search.record, rule, among), rule)

    def at_row(self, k: int, row: int, rule: Rule | None = None) -> Self:
        """Return the search at a λ of one path's grid."""
        point = self.record.paths[k].point(row)
        return self._at(k, point, self.traces[k].found[row : row + 1], rule)

    def at_lambda(self, k: int, lam: float, control: Control) -> Self:
        """Return the search at any λ of one path. Any folds are solved exactly as far as that."""
        trace = self.traces[k]
        if (row := self.record.paths[k].row_of(lam)) is None:
            found = self.tracer.point(trace, lam, control)
            return self._at(k, self.tracer.report(trace.penalty, found, control), found, None)
        if trace.folds:
            trace = self._cross_validation(control).filled(trace, row + 1)
        return self._with({k: trace}, control).at_row(k, row)

    def with_df(self, among: Sequence[int] = ()) -> Self:
        """Return the search with the df of the chosen fit, and of some whole paths."""
        paths = list(self.record.paths)
        point = self.record.point
        with one_blas_thread():
            for k in among:
                if paths[k].df is None:
                    df = self.tracer.df(self.traces[k].penalty, self.traces[k].found)
                    paths[k] = replace(paths[k], df=df)
            if point is not None and self.point is not None and point.df is None:
                penalty = self.traces[self.record.current].penalty
                point = replace(point, df=self.tracer.df(penalty, self.point))
        return replace(self, record=replace(self.record, paths=tuple(paths), point=point))

    @property
    def loss(self) -> Loss:
        """The loss on all rows, which must be in memory."""
        return self.in_memory.loss

    @property
    def in_memory(self) -> InMemory:
        """The rows, which must be in memory."""
        assert isinstance(self.tracer.setup.source, InMemory)
        return self.tracer.setup.source

    def predictor(self, point: Solutions) -> Matrix:
        """Return one fit's working predictor, without the offset, shaped (width, rows)."""
        setup = self.tracer.setup
        fits = setup.coefficients(setup.problem, point.coordinates, point.z[:, 0])
        eta = fits.predictors(self.in_memory.rows())[0]
        if self.loss.ignores_constants:  # It is then Xβ as the user has X.
            eta -= setup.in_users_units(fits).intercept[0, :, None]
        return eta

    def spread[Item, Result](
        self, task: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        """Return a task's result for each item, side by side unless the problem is small."""
        problem = self.tracer.setup.problem
        is_large = problem.evaluation_cost(len(problem.variances)) > CHEAP_GRADIENT
        return spread(task, items, self.settings.n_jobs or (-1 if is_large else 1))

    def _at(self, k: int, point: Path, found: Solutions, rule: Rule | None) -> Self:
        record = self.record.at_point(k, point, rule)
        if record.family.nuisance is not None:
            record = replace(record, nuisance=self.loss.nuisance(self.predictor(found)))
        return replace(self, record=record, point=found)

    def _cross_validation(self, control: Control) -> CrossValidation:
        return CrossValidation(self.tracer, self.validation, self.settings.n_jobs, control)

    def _for_criterion(self, rule: Rule, among: Sequence[int], control: Control) -> Self:
        """Extend an automatic grid while a smaller λ may have a lower criterion."""
        search = self.with_df(among)
        while True:
            k = best(search.record, rule, among)[0]
            if not self.tracer.can_extend(trace := search.traces[k]):
                return search
            goes_on = ends_at_best(search.record, rule, k) or self.tracer.is_above_noise(trace)
            last = int(np.count_nonzero(trace.lambdas)) - 1
            if (left := self.tracer.unexplained(trace, last)) is not None:
                goes_on = left.is_signal or (goes_on and left.gain > NEGLIGIBLE)
            if not goes_on:
                return search
            trace = self.tracer.extended(trace, control)
            if trace.folds:
                trace = self._cross_validation(control).filled(trace, len(trace.lambdas))
            search = search._with({k: trace}, control).with_df([k])

    def _with(self, changed: Mapping[int, Trace], control: Control) -> Self:
        """Return the search with some traces replaced or added, and its record up to date."""
        traces = dict(enumerate(self.traces))
        paths = dict(enumerate(self.record.paths))
        options = self.record.options
        for k, trace in changed.items():
            if k not in traces or traces[k].found is not trace.found:
                path = self.tracer.report(trace.penalty, trace.found, control)
                paths[k] = replace(path, ending=trace.ending)
            if trace.folds:
                source = self.tracer.setup.source
                index = source.index if isinstance(source, InMemory) else None
                curve = self.validation.errors(trace.folds).curve(trace.exact, index)
                paths[k] = replace(paths[k], cv=curve)
                if options.folds is None:
                    options = replace(options, folds=folds.checksum(self.validation.folds))
            traces[k] = trace
        record = replace(self.record, options=options, paths=tuple(paths.values()))
        return replace(self, traces=tuple(traces.values()), record=record)
