"""Cross-validation: each training fold is standardised alone, and solved on the full grid."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from grpgmc.arrays import Mask, Matrix
from grpgmc.matrix.dense import CHUNK
from grpgmc.matrix.moments import Moments
from grpgmc.matrix.rows import Rows
from grpgmc.parallel import spread
from grpgmc.path.driver import RECENT, null
from grpgmc.path.penalty import Penalty
from grpgmc.path.solutions import Control, Solutions, joined
from grpgmc.problem.base import Problem
from grpgmc.problem.setup import Coefficients, Setup
from grpgmc.problem.sources import InMemory, Stream

KEPT_ENTRIES = 2**21  # The folds' problems may hold this much between rounds, or half of X.


@dataclass(frozen=True)
class FoldScores:
    """One fold along the first part of a grid."""

    weight: float
    count: int
    null: float  # The score of the fold's fit without penalised terms.
    cap_scale: float | None  # See `HeldOut`. It is inf for a metric that needs no cap.
    # A column for each λ: the mean loss, its mean square, and the row with the largest.
    scores: Matrix
    converged: Mask
    end: Solutions  # The last solutions, from which the fold carries on.
    is_ended: bool = False  # Whether its fit has run to infinity, so that the last score stands.

    def first(self, count: int) -> FoldScores:
        """Return the scores without those at λ = 0, which never serves as a start."""
        return replace(self, scores=self.scores[:, :count], converged=self.converged[:count])


Task = tuple[Penalty, np.ndarray, FoldScores | None]  # The λ to add to a fold's scores so far.


@dataclass(frozen=True)
class Validation:
    """Scores paths on the folds, a stretch of λ at a time."""

    setup: Setup
    make_folds: Callable[[], Sequence[Any]]
    metric: str
    _kept: dict[int, tuple[Problem, _Scorer]] = field(default_factory=dict)

    @cached_property
    def folds(self) -> Sequence[Any]:
        """The folds."""
        return self.make_folds()

    @cached_property
    def repeats(self) -> float:
        """How often a row that is held out is held out, on average."""
        if isinstance(self.setup.source, Stream):
            return 1.0
        held = np.concatenate([np.unique(fold.test) for fold in self.folds])
        return len(held) / np.count_nonzero(np.bincount(held))

    @cached_property
    def keeps_problems(self) -> bool:
        """Whether the folds' problems are small enough to be kept from one round to the next."""
        problem = self.setup.problem
        n, p = (problem.sample.count, problem.whitening.map.shape[1])
        sample = problem.sample
        # A fold holds its moments and G, or some vectors of rows and of columns.
        own, size = (
            (2 * p * p, n * p) if isinstance(sample, Moments) else (12 * n + 8 * p, sample.X.size)
        )
        entries = (problem.whitening.map.main.size + own) * len(self.folds)
        return entries <= max(KEPT_ENTRIES, size / 2)

    @property
    def is_quick_to_resume(self) -> bool:
        """Whether a fold's problem is kept, or costs no more to make than a few passes over X."""
        sample = self.setup.problem.sample
        transform = self.setup.problem.whitening.map
        return self.keeps_problems or (
            isinstance(sample, Rows) and transform.main.size < sample.X.size
        )

    def advance(
        self,
        tasks: Sequence[tuple[Penalty, np.ndarray, Sequence[FoldScores]]],
        control: Control,
        n_jobs: int,
    ) -> list[tuple[FoldScores, ...]]:
        """Return each path's scores in every fold, carried on over some more λ."""
        by_fold = [
            (
                k,
                [
                    (penalty, lambdas, before[k] if before else None)
                    for penalty, lambdas, before in tasks
                ],
            )
            for k in range(len(self.folds))
        ]
        control.progress.expect(len(by_fold) * sum(len(task[1]) for task in tasks))
        return list(zip(*spread(partial(self._run, control), by_fold, n_jobs), strict=True))

    def release(self) -> None:
        """Free the folds' problems."""
        self._kept.clear()

    def _run(self, control: Control, work: tuple[int, list[Task]]) -> list[FoldScores]:
        k, tasks = work
        if (kept := self._kept.get(k)) is None:
            kept = (
                self.setup.training(self.folds[k]),
                _Scorer(self.setup, self.folds[k], self.metric),
            )
        results = [self._carry_on(kept[0], kept[1], control, *task) for task in tasks]
        kept[0].forget()
        if self.keeps_problems:
            self._kept[k] = kept
        return results

    def _carry_on(
        self,
        problem: Problem,
        scorer: _Scorer,
        control: Control,
        penalty: Penalty,
        lambdas: np.ndarray,
        before: FoldScores | None,
    ) -> FoldScores:
        if before is None:
            first = null(problem, np.array([np.inf]))
            base = scorer(problem, first)[0, 0]
            nothing = np.empty((3, 0))
            before = FoldScores(
                *scorer.size, base, scorer.cap_scale, nothing, nothing[0] > 0, first
            )
        start = before.end if before.end.lambdas[-1] < np.inf else None
        found = (
            before.end[:0] if before.is_ended else penalty.solve(problem, lambdas, control, start)
        )
        end = found[found.lambdas > 0][-RECENT:]
        if len(end) < RECENT and (start is not None or not len(end)):
            end = joined([before.end, end])[-RECENT:]
        scores = [before.scores, scorer(problem, found)]
        converged = [before.converged, found.kkt <= penalty.tolerance(control)]
        if lacking := len(lambdas) - len(found):
            scores.append(np.repeat(scorer(problem, end[-1:]), lacking, axis=1))
            converged.append(np.ones(lacking, dtype=bool))
        end = replace(end, z=end.z.copy())  # A view would keep the whole stretch alive.
        changes: Any = {"scores": np.hstack(scores), "converged": np.concatenate(converged)}
        return replace(before, end=end, is_ended=lacking > 0, **changes)


class _Scorer:
    """Scores a training fold's solutions on its held-out rows, or on their moments."""

    def __init__(self, setup: Setup, fold: Any, metric: str) -> None:
        self._setup = setup
        source = setup.source
        self.cap_scale: float | None = None
        if isinstance(source, InMemory):
            self._held, self._rows = source.held_out(fold, metric)
            self.size = self._held.weight, self._held.count
            self.cap_scale = np.inf if self._held.is_bounded else self._held.cap_scale
        else:
            self._moments = source.folds[fold]
            self.size = self._moments.weight, self._moments.count

    def __call__(self, problem: Problem, found: Solutions) -> Matrix:
        scores = np.full((3, len(found)), np.nan)
        if not len(found):
            return scores
        fits = self._setup.coefficients(problem, found.coordinates, found.z[:, 0])
        if isinstance(self._setup.source, Stream):
            scores[0] = self._moments.squared_error(fits.columns, fits.values, fits.intercept)
            return scores
        room = max(CHUNK, self._rows.X.size // 30)  # Each batch reads the held-out rows again.
        batch = max(1, room // (self._rows.count * problem.width))
        rows = self._rows
        if batch < len(found) and 4 * rows.count <= rows.X.shape[1]:  # Gather them only once.
            rows = rows.only(fits.columns)
            fits = fits._replace(columns=np.arange(len(fits.columns)))
        for run in (slice(k, k + batch) for k in range(0, len(found), batch)):
            part = Coefficients(fits.intercept[run], fits.columns, fits.values[run])
            scores[0, run], losses = self._held(part.predictors(rows))
            if losses is not None:
                scores[1, run] = losses**2 @ self._rows.shares
                scores[2, run] = self._held.rows[losses.argmax(axis=1)]
        return scores
