"""Coordinate the search for one fit: paths, their scores, and the rule's choice."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from grpgmc.errors import ConvergenceWarning, warn
from grpgmc.old_families import GAUSSIAN
from grpgmc.parallel import one_blas_thread
from grpgmc.path.penalty import Penalty
from grpgmc.path.solutions import Control
from grpgmc.progress import Progress
from grpgmc.record import Path, Record
from grpgmc.selection.rules import CV_RULES, best, choose, ends_at_best
from grpgmc.selection.tracing import Tracer
from grpgmc.selection.validation import cross_validate

SLOW_PATH = 0.012  # Seconds for all rows, from which folds gain by running side by side.
SMALL_GLM = 100_000  # Entries of X up to which a likelihood is mostly Python, which threads slow.


@dataclass(frozen=True)
class Settings:
    """The options of `fit` on scoring and solving."""

    metric: str
    solver: str
    tol: float
    max_iter: int
    n_jobs: int | None
    progress: bool | None


@dataclass
class Search:
    """Does all that needs the rows. A fit loaded from a file has none."""

    tracer: Tracer
    penalty: Callable[..., Penalty]  # From the tuned options, which it checks.
    folds: Callable[[], Sequence[Any]]
    settings: Settings
    seconds: float = 0.0  # What the latest paths took.

    @contextmanager
    def running(self) -> Iterator[Control]:
        """Give the control for one piece of work, with its progress bar."""
        settings = self.settings
        with Progress(settings.progress) as progress, one_blas_thread():
            yield Control(settings.solver, settings.tol, settings.max_iter, progress)

    def trace(self, tunings: Sequence[Mapping[str, float]], control: Control) -> tuple[Path, ...]:
        """Return a path for each combination of options."""
        started = time.perf_counter()
        paths = tuple(self.tracer.trace(self.penalty(**tuning), control) for tuning in tunings)
        self.seconds = time.perf_counter() - started
        return paths

    def workers(self) -> int:
        """Return how many folds or resamples to run side by side."""
        setup = self.tracer.setup
        entries = setup.problem.sample.count * len(setup.spread)
        gains = self.seconds > SLOW_PATH and (setup.family is GAUSSIAN or entries > SMALL_GLM)
        return self.settings.n_jobs or (-1 if gains else 1)

    def scored(self, record: Record, rule: str, among: Sequence[int], control: Control) -> Record:
        """Return the record with what a rule needs, on a grid that holds the rule's best λ."""
        while True:
            if rule in CV_RULES:
                record = self._with_cv(record, among, control)
            else:
                record = _replaced(record, {k: self.with_df(record.paths[k]) for k in among})
            k = best(record, rule, among)[0]
            path = record.paths[k]
            if not ends_at_best(record, rule, k) or (path.cv and rule not in CV_RULES):
                return record
            longer = self.tracer.extend(self.penalty(**path.tuning), path, control)
            if longer is None:
                return record
            record = _replaced(record, {k: longer})

    def with_df(self, path: Path) -> Path:
        """Return a path with its degrees of freedom."""
        if path.df is not None:
            return path
        with one_blas_thread():
            return self.tracer.with_df(self.penalty(**path.tuning), path)

    def _with_cv(self, record: Record, among: Sequence[int], control: Control) -> Record:
        paths = {k: record.paths[k] for k in among}
        paths = {k: p for k, p in paths.items() if not p.cv or len(p.cv.error) < len(p.lambdas)}
        if not paths:
            return record
        pairs = [(self.penalty(**path.tuning), path) for path in paths.values()]
        setup, folds = self.tracer.setup, self.folds()
        curves = cross_validate(setup, folds, self.settings.metric, pairs, control, self.workers())
        scored = {k: replace(paths[k], cv=cv) for k, cv in zip(paths, curves, strict=True)}
        return _replaced(record, scored)


def chosen_by(record: Record, rule: str, among: Sequence[int]) -> Record:
    """Return the record at a rule's choice."""
    k, i = choose(record, rule, among)
    return replace(record, current=k, point=record.paths[k].point(i), rule=rule)


def warn_unconverged(paths: Sequence[Path]) -> None:
    """Give one warning for all the λ at which a fit or a fold missed its certificate."""
    own = [path.lambdas[~path.converged] for path in paths]
    folds = [path.lambdas[~path.cv.converged] for path in paths if path.cv]
    parts = []
    for place, lambdas in (("", own), ("in cross-validation folds ", folds)):
        if missed := sorted({lam for part in lambdas for lam in part.tolist()}, reverse=True):
            shown = ", ".join(f"{lam:.4g}" for lam in missed[:8])
            more = f" and {len(missed) - 8} more" if len(missed) > 8 else ""
            parts.append(f"{place}at λ = {shown}{more}")
    if parts:
        advice = "Raise max_iter. fit.diagnostics has the certificate of the fit to all rows."
        warn(f"The fit did not converge {'; nor '.join(parts)}. {advice}", ConvergenceWarning)


def _replaced(record: Record, paths: Mapping[int, Path]) -> Record:
    return replace(record, paths=tuple(paths.get(k, path) for k, path in enumerate(record.paths)))
