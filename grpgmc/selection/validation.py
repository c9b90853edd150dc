"""The folds: each is standardised alone, solved on the grid of all rows, and scored."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.matrix.dense import CHUNK
from grpgmc.matrix.moments import Moments
from grpgmc.parallel import spread
from grpgmc.path.driver import RECENT, null
from grpgmc.path.penalty import Penalty
from grpgmc.path.solutions import Control, Solutions, joined
from grpgmc.problem.base import Problem
from grpgmc.problem.setup import Coefficients, Setup
from grpgmc.problem.sources import Fold, InMemory, Stream
from grpgmc.selection.curves import Errors, FoldScores
from grpgmc.selection.folds import Folds

KEPT_ENTRIES = 2**21  # The folds' problems may hold this much between two stretches, or half of X.
SCOUT_TOL = 1e-2  # It moves a fold's error by far less than one long step of λ does.


class Stretch(NamedTuple):
    """Some ``rows`` of a grid to score. Exact ones carry on where the folds' last ones ended."""

    penalty: Penalty
    lambdas: Vector
    rows: Indices
    is_scouted: bool
    before: Sequence[FoldScores]


@dataclass(frozen=True)
class Validation:
    """Scores paths on the folds, a stretch of λ at a time."""

    setup: Setup
    make_folds: Callable[[], Folds]
    metric: str
    _kept: dict[int, tuple[Problem, _Scorer]] = field(default_factory=dict)

    @cached_property
    def folds(self) -> Folds:
        """The folds."""
        return self.make_folds()

    @cached_property
    def repeats(self) -> float:
        """How often a row that is held out is held out, on average."""
        tests = [np.unique(fold.test) for fold in self.folds if isinstance(fold, Fold)]
        if not tests:
            return 1.0
        held = np.concatenate(tests)
        return len(held) / np.count_nonzero(np.bincount(held))

    @cached_property
    def keeps_problems(self) -> bool:
        """Whether the folds' problems are small enough to be kept from one stretch to the next."""
        sample = self.setup.problem.sample
        transform = self.setup.problem.whitening.map
        n = sample.count
        p = transform.shape[1]
        # A fold holds its moments and G, or some vectors of rows and of columns.
        own = 2 * p * p if isinstance(sample, Moments) else 12 * n + 8 * p
        size = n * p if isinstance(sample, Moments) else sample.X.size
        return (transform.main.size + own) * len(self.folds) <= max(KEPT_ENTRIES, size / 2)

    def errors(self, folds: Sequence[FoldScores], count: int | None = None) -> Errors:
        """Return the folds' errors along a grid, or along its first so many λ."""
        return Errors(folds, self.repeats, count)

    def advance(
        self, stretches: Sequence[Stretch], control: Control, n_jobs: int
    ) -> list[tuple[FoldScores, ...]]:
        """Return each stretch's scores in every fold, added to those before."""
        control.progress.expect(len(self.folds) * sum(len(each.rows) for each in stretches))
        by_fold = spread(partial(self._run, stretches, control), range(len(self.folds)), n_jobs)
        return list(zip(*by_fold, strict=True))

    def release(self) -> None:
        """Free the folds' problems."""
        self._kept.clear()

    def _run(self, stretches: Sequence[Stretch], control: Control, k: int) -> list[FoldScores]:
        fold = self.folds[k]
        problem, scorer = self._kept.get(k) or (
            self.setup.training(fold),
            _Scorer(self.setup, fold, self.metric),
        )
        results = []
        for stretch in stretches:
            before = stretch.before[k] if stretch.before else scorer.blank(problem, stretch.lambdas)
            results.append(self._added(before, stretch, problem, scorer, control))
        problem.forget()
        if self.keeps_problems:
            self._kept[k] = problem, scorer
        return results

    def _added(
        self,
        before: FoldScores,
        stretch: Stretch,
        problem: Problem,
        scorer: _Scorer,
        control: Control,
    ) -> FoldScores:
        penalty, lambdas, rows, is_scouted, _ = stretch
        if is_scouted:
            control = replace(control, tol=max(control.tol, SCOUT_TOL), scouts=True)
        start = before.end if before.end.lambdas[-1] < np.inf else None
        found = before.end[:0]
        if before.ending is None:
            found = penalty.solve(problem, lambdas[rows], control, start)
        has_stalled = before.ending == "stall" or (len(found) > 0 and found.has_stalled)
        end = found[found.lambdas > 0][-RECENT:]
        if len(end) < RECENT and (start is not None or not len(end)):
            end = joined([before.end, end])[-RECENT:]

        solved, lacking = np.split(rows, [len(found)])
        scores = before.scores.copy()
        converged = before.converged.copy()
        converged[rows] = not has_stalled
        converged[solved] = found.kkt <= penalty.tolerance(control)
        kept = []
        if len(found):
            kept.append((solved, scorer.coefficients(problem, found)))
        if len(lacking) and not has_stalled:  # It has run to infinity, and its last fit stands.
            kept.append((lacking, scorer.coefficients(problem, end[-1:])))
        scores[:, rows] = np.nan
        for places, fits in kept:
            scores[:, places] = scorer(fits)
        if is_scouted:
            return replace(before, scores=scores)
        # Prediction intervals need the held-out residuals at whichever λ is chosen.
        keeps_fits = isinstance(self.setup.source, InMemory) and problem.is_least_squares
        return replace(
            before,
            scores=scores,
            converged=converged,
            end=replace(end, z=end.z.copy()),  # A view would keep the whole stretch alive.
            ending="stall" if has_stalled else "separation" if len(lacking) else None,
            fits=before.fits + tuple(kept) * keeps_fits,
        )


class _Scorer:
    """Scores a training fold's solutions on its held-out rows, or on their moments."""

    def __init__(self, setup: Setup, fold: Fold | int, metric: str) -> None:
        self._setup = setup
        self._cap_scale: float | None = None
        if isinstance(source := setup.source, InMemory):
            assert isinstance(fold, Fold)
            self._held, self._rows = source.held_out(fold, metric)
            self._size = self._held.weight, self._held.count
            self._cap_scale = np.inf if self._held.is_bounded else self._held.cap_scale
        else:
            assert isinstance(fold, int)
            self._moments = source.folds[fold]
            self._size = self._moments.weight, self._moments.count

    def blank(self, problem: Problem, lambdas: Vector) -> FoldScores:
        """Return the fold's scores with nothing on the grid solved."""
        first = null(problem, np.array([np.inf]))
        score = self(self.coefficients(problem, first))[0, 0]
        unscored = np.full((3, len(lambdas)), np.nan)
        converged = np.ones(len(lambdas), dtype=bool)
        return FoldScores(*self._size, score, self._cap_scale, unscored, converged, first)

    def coefficients(self, problem: Problem, found: Solutions) -> Coefficients:
        return self._setup.coefficients(problem, found.coordinates, found.z[:, 0])

    def __call__(self, fits: Coefficients) -> Matrix:
        count, width = fits.intercept.shape
        scores = np.full((3, count), np.nan)
        if isinstance(self._setup.source, Stream):
            scores[0] = self._moments.squared_error(fits.columns, fits.values, fits.intercept)
            return scores
        rows = self._rows
        room = max(CHUNK, rows.X.size // 30)  # Each batch reads the held-out rows again.
        batch = max(1, room // (rows.count * width))
        if batch < count and 4 * rows.count <= rows.X.shape[1]:  # Gather them only once.
            rows = rows.only(fits.columns)
            fits = fits._replace(columns=np.arange(len(fits.columns)))
        for run in (slice(k, k + batch) for k in range(0, count, batch)):
            part = Coefficients(fits.intercept[run], fits.columns, fits.values[run])
            scores[0, run], losses = self._held(part.predictors(rows))
            if losses is not None:
                scores[1, run] = losses**2 @ self._rows.shares
                scores[2, run] = self._held.rows[losses.argmax(axis=1)]
        return scores
