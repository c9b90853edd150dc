"""The search for one fit: its paths, their scores, and a rule's choice among them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from grpgmc.arrays import Indices, Mask, Matrix, Vector
from grpgmc.errors import ConvergenceWarning, warn
from grpgmc.families.base import Loss
from grpgmc.parallel import one_blas_thread, spread
from grpgmc.path.penalty import Penalty
from grpgmc.path.solutions import Control, Solutions
from grpgmc.problem.sources import Fold, InMemory
from grpgmc.progress import Progress
from grpgmc.record import Path, Record
from grpgmc.selection import folds
from grpgmc.selection.rounds import CHEAP_GRADIENT, NEGLIGIBLE, Rounds
from grpgmc.selection.rules import CV_RULES, best, choose, ends_at_best
from grpgmc.selection.tracing import Trace, Tracer
from grpgmc.selection.validation import Validation


@dataclass(frozen=True)
class Settings:
    """The options of `fit` on scoring and solving."""

    metric: str
    solver: str
    tol: float
    max_iter: int
    n_jobs: int | None
    progress: bool | None


@dataclass(frozen=True)
class Search:
    """Does all that needs the rows, and holds the record of what it has done.

    Each step returns a new search, so that results never change one another. A fit loaded from
    a file has none.
    """

    tracer: Tracer
    validation: Validation
    penalty: Callable[..., Penalty]  # From the tuned options, which it checks.
    derived: frozenset[str]  # The options that follow from the others, unless they are given.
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

    def begun(self, tunings: Sequence[Mapping[str, Any]]) -> Self:
        """Return the search with a grid for each of some more combinations of options."""
        with one_blas_thread():
            added = tuple(self.tracer.begin(self.penalty(**tuning)) for tuning in tunings)
        return replace(self, traces=self.traces + added)

    def whole(self, with_folds: bool = False) -> Self:
        """Return the search with every λ solved, and if asked every curve carried to the end."""
        scoring = [k for k, t in enumerate(self.traces) if with_folds and t.folds]
        done = (t.scored if k in scoring else t.solved for k, t in enumerate(self.traces))
        if all(count == len(t.lambdas) for count, t in zip(done, self.traces, strict=True)):
            return self
        with self.running() as control:
            traces = dict(enumerate(self.traces))
            traces |= self._scored({k: len(traces[k].lambdas) for k in scoring}, control)
            solved = {k: self.tracer.solve(t, len(t.lambdas), control) for k, t in traces.items()}
            return self._with(solved, control)

    def chosen_by(self, rule: str, among: Sequence[int]) -> Self:
        """Return the search at a rule's choice, on a grid that holds the rule's best λ."""
        with self.running() as control:
            if rule in CV_RULES:
                traces = self._rounds.searched([self.traces[k] for k in among], rule, control)
                search = self._with(dict(zip(among, traces, strict=True)), control)
            else:
                search = self._for_criterion(rule, among, control)
        return search.at_row(*choose(search.record, rule, among), rule)

    def at_row(self, k: int, row: int, rule: str | None = None) -> Self:
        """Return the search at a λ that is solved."""
        found = self.traces[k].found
        assert found is not None
        return replace(self, record=at_row(self.record, k, row, rule), point=found[row : row + 1])

    def at_lambda(self, k: int, lam: float) -> Self:
        """Return the search at any λ of one path. Off the grid it solves."""
        trace = self.traces[k]
        count = max(int(np.count_nonzero(trace.lambdas >= lam * (1 - 1e-12))), 1)
        with self.running() as control:
            scored = self._scored({k: count} if trace.folds else {}, control)
            search = self._with(
                {k: self.tracer.solve(scored.get(k, trace), count, control)}, control
            )
            if (row := row_of(search.record.paths[k], lam)) is not None:
                return search.at_row(k, row)
            point = self.tracer.point(search.traces[k], lam, control)
            path = self.tracer.report(trace.penalty, point, control)
        warn_unconverged([(path, 0, 0)])
        return replace(search, record=moved(search.record, k, path, None), point=point)

    def with_df(self, paths: Sequence[int] = ()) -> Self:
        """Return the search with the df of the chosen fit, and of some paths."""
        with self.running() as control:
            search = self._with({k: self._trace_with_df(self.traces[k]) for k in paths}, control)
            record = search.record
            point = search.record.point
            if point is not None and point.df is None and self.point is not None:
                df = self.tracer.df(self.traces[record.current].penalty, self.point)
                search = replace(search, record=replace(record, point=replace(point, df=df)))
        return search

    @property
    def loss(self) -> Loss:
        """The loss on all rows, which must be in memory."""
        return self.table.loss

    @property
    def table(self) -> InMemory:
        """The rows, which must be in memory."""
        assert isinstance(self.tracer.setup.source, InMemory)
        return self.tracer.setup.source

    def predictor(self, point: Solutions) -> Matrix:
        """Return one fit's working predictor, without the offset, shaped (width, rows)."""
        setup = self.tracer.setup
        fits = setup.coefficients(setup.problem, point.coordinates, point.z[:, 0])
        eta = fits.predictors(self.table.rows())[0]
        if self.loss.ignores_constants:  # It is then Xβ as the user has X.
            eta -= setup.in_users_units(fits).intercept[0, :1, None]
        return eta

    def selections(
        self, rows: Indices, tuning: Mapping[str, float], lambdas: Vector
    ) -> tuple[Mask, Mask]:
        """Repeat the fit on some rows. Return what each λ selects, and whether it converged."""
        penalty = self.penalty(**tuning)
        settings = self.settings
        control = Control(settings.solver, settings.tol, settings.max_iter, Progress(False))
        problem = self.tracer.setup.training(Fold(rows[:0], np.sort(rows)))
        found = penalty.solve(problem, lambdas, control)
        _, used, beta = problem.whitened(found.coordinates, found.z[:, 0])
        at, which = np.any(beta != 0, axis=1).nonzero()
        owners = problem.whitening.owners(used)[which]
        selected = np.tile(self.tracer.grouping.unpenalized, (len(lambdas), 1))
        selected[at[owners >= 0], self.tracer.owners[owners[owners >= 0]]] = True
        selected[len(found) :] = selected[max(len(found) - 1, 0)]  # It ran to infinity.
        converged = np.ones(len(lambdas), dtype=bool)
        converged[: len(found)] = found.kkt <= penalty.tolerance(control)
        return selected, converged

    def spread(self, task: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """Return a task's result for each item, side by side unless the problem is small."""
        problem = self.tracer.setup.problem
        is_large = problem.evaluation_cost(len(problem.variances)) > CHEAP_GRADIENT
        return spread(task, items, self.settings.n_jobs or (-1 if is_large else 1))

    @property
    def _rounds(self) -> Rounds:
        return Rounds(self.tracer, self.validation, self.settings.n_jobs)

    def _scored(self, counts: Mapping[int, int], control: Control) -> dict[int, Trace]:
        traces = self._rounds.scored([self.traces[k] for k in counts], [*counts.values()], control)
        return dict(zip(counts, traces, strict=True))

    def _trace_with_df(self, trace: Trace) -> Trace:
        if trace.df is not None or trace.found is None:
            return trace
        return replace(trace, df=self.tracer.df(trace.penalty, trace.found))

    def _for_criterion(self, rule: str, among: Sequence[int], control: Control) -> Self:
        search = self
        traces = {k: self.traces[k] for k in among}
        while traces:
            solved = {k: self.tracer.solve(t, len(t.lambdas), control) for k, t in traces.items()}
            search = search._with({k: self._trace_with_df(t) for k, t in solved.items()}, control)
            trace = search.traces[k := best(search.record, rule, among)[0]]
            goes_on = ends_at_best(search.record, rule, k)
            last = int(np.count_nonzero(trace.lambdas)) - 1
            if last > 0 and (remainder := self.tracer.remainder(trace, last)) is not None:
                goes_on = remainder[1] or (goes_on and remainder[0] > NEGLIGIBLE)
            longer = self.tracer.extended(trace) if goes_on else None
            traces = {} if longer is None else {k: longer}
        return search

    def _with(self, changed: Mapping[int, Trace], control: Control) -> Self:
        """Return the search with some traces replaced, and their paths brought up to date."""
        traces = list(self.traces)
        paths = dict(enumerate(self.record.paths))
        news = []
        options = self.record.options
        for k, trace in changed.items():
            if (old := traces[k]) is trace and k in paths:
                continue
            assert trace.found is not None
            is_same = k in paths and old.found is trace.found
            path = paths[k] if is_same else self.tracer.report(trace.penalty, trace.found, control)
            curve = paths[k].cv if k in paths and old.folds is trace.folds else None
            if trace.folds and curve is None:
                index = getattr(self.tracer.setup.source, "index", None)
                curve = self._rounds.errors(trace).curve(index)
                if index is not None and options["folds"] is None:
                    options = options | {"folds": folds.checksum(self.validation.folds)}
            paths[k] = replace(path, df=trace.df, cv=curve, saturated=trace.is_cut)
            traces[k] = trace
            news.append((paths[k], old.solved, old.scored))
        warn_unconverged(news)
        record = replace(self.record, options=options, paths=tuple(paths[k] for k in sorted(paths)))
        return replace(self, traces=tuple(traces), record=record)


def moved(record: Record, k: int, point: Path, rule: str | None) -> Record:
    """Return the record at another point, without what belonged to the last."""
    if record.point and (record.point.lambdas[0], record.current) == (point.lambdas[0], k):
        return replace(record, point=point, rule=rule)
    return replace(
        record, current=k, point=point, rule=rule, nuisance=None, residual_quantiles=None
    )


def at_row(record: Record, k: int, row: int, rule: str | None = None) -> Record:
    """Return the record at a point of its grid."""
    return moved(record, k, record.paths[k].point(row), rule)


def row_of(path: Path, lam: float) -> int | None:
    """Return the place of a λ on a path's grid, if it has one."""
    rows = np.isclose(path.lambdas, lam, rtol=1e-12, atol=0).nonzero()[0]
    return int(rows[0]) if len(rows) else None


def warn_unconverged(news: Sequence[tuple[Path, int, int]]) -> None:
    """Give one warning for all the λ at which a fit or a fold missed its certificate.

    Each path comes with the number of λ, on all rows and in the folds, that were known before.
    """
    own = [path.lambdas[k:][~path.converged[k:]] for path, k, _ in news]
    held = [p.lambdas[k : len(p.cv.error)][~p.cv.converged[k:]] for p, _, k in news if p.cv]
    parts = []
    for place, lambdas in (("", own), ("in cross-validation folds ", held)):
        if missed := sorted({lam for part in lambdas for lam in part.tolist()}, reverse=True):
            shown = ", ".join(f"{lam:.4g}" for lam in missed[:8])
            more = f" and {len(missed) - 8} more" if len(missed) > 8 else ""
            parts.append(f"{place}at λ = {shown}{more}")
    if parts:
        advice = "Raise max_iter. fit.diagnostics has the certificate of the fit to all rows."
        warn(f"The fit did not converge {'; nor '.join(parts)}. {advice}", ConvergenceWarning)
