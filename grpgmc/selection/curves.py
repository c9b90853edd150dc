"""From the folds' scores to a curve, and the default rule's choice on it.

GMC's curve is nearly flat once the true terms are in, so its minimum is an accident of the
folds. And one held-out row far outside the rest can make every fit look worse than the empty
model. "cv_robust" therefore caps each fold's error, and takes the largest λ whose error cannot
be told from the least.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from grpgmc.arrays import Indices, Mask, Matrix, Vector
from grpgmc.errors import listed
from grpgmc.options import (
    Rule,
)
from grpgmc.path.solutions import Solutions
from grpgmc.problem.setup import Coefficients
from grpgmc.record import Curve, Ending, fold_mean
from grpgmc.selection.rules import TIED

# A fold's error may exceed its null fit's by this share of the null fits' mean, or in a small fold
# by so many rows' worth. A tighter cap rewards overfitting, most of all with leave-one-out.
CAP_SHARE = 0.3
CAP_ROWS = 5.0
NOISE = 0.5  # In standard errors of the differences. A whole one costs 20% at a weak signal.
# Between two scored λ, the error may dip by so many standard errors of the change between them.
# That, or the trend alone, found nearly every minimum of 330 simulated curves; both found all.
DIP = 1.0


@dataclass(frozen=True)
class FoldScores:
    """One fold along a grid."""

    weight: float
    count: int
    null: float  # The score of the fold's fit without penalised terms.
    cap_scale: float | None  # See `HeldOut`. It is inf for a metric that needs no cap.
    # A column for each λ, NaN if it is not scored: the mean loss, its mean square, and the row
    # with the largest.
    scores: Matrix
    converged: Mask  # False only where an exact fit missed its certificate.
    end: Solutions  # The last exact solutions, from which the fold carries on.
    ending: Ending | None = None
    fits: tuple[tuple[Indices, Coefficients], ...] = ()  # Some rows of the grid, and their fits.

    def on_longer_grid(self, kept: int, count: int) -> FoldScores:
        """Return the scores on a grid of ``count`` λ, whose first ``kept`` are these."""
        scores = np.full((3, count), np.nan)
        scores[:, :kept] = self.scores[:, :kept]
        converged = np.append(self.converged[:kept], np.ones(count - kept, dtype=bool))
        return replace(self, scores=scores, converged=converged)

    def fit_at(self, row: int) -> Coefficients | None:
        """Return the fit at a row of the grid, if it was kept."""
        for rows, (intercept, columns, values) in reversed(self.fits):
            if row in rows:
                own = slice(k := int(rows.searchsorted(row)), k + 1)
                return Coefficients(intercept[own], columns, values[own])
        return None


class Errors:
    """The folds' errors at the ``rows`` of a grid that all have scored, among its first ``count``.

    ``repeats`` says how often a row of data is held out.
    """

    def __init__(self, folds: Sequence[FoldScores], repeats: float, count: int | None) -> None:
        self._all = folds
        self._repeats = repeats
        self._folds = [fold for fold in folds if fold.weight > 0 and not np.isnan(fold.null)]
        if len(self._folds) < min(2, len(folds)):
            raise ValueError(
                "This metric needs both classes, or events, in at least two held-out folds. Use "
                'fewer folds, or metric="deviance".'
            )
        self._held_out = sum(fold.count for fold in self._folds) / repeats
        weights = np.array([fold.weight for fold in self._folds])
        self._shares = weights / weights.sum()
        scores = np.stack([fold.scores[:, :count] for fold in self._folds], axis=1)
        self._count = scores.shape[2]
        self.rows = np.flatnonzero(~np.isnan(scores[0]).any(axis=0))
        self.plain, self._squares, self._worst = scores[:, :, self.rows]

    @cached_property
    def capped(self) -> Matrix:
        """Each fold's errors, held below a little more than its null fit's."""
        nulls, counts = np.array([(fold.null, fold.count) for fold in self._folds]).T
        scale = self._folds[0].cap_scale or float(self._shares @ nulls) or np.inf
        caps = nulls + np.maximum(CAP_SHARE, CAP_ROWS / counts) * scale
        return np.minimum(self.plain, caps[:, None])

    def seen_by(self, rule: Rule) -> Matrix:
        """Return each fold's errors as a rule takes them."""
        return self.capped if rule == "cv_robust" else self.plain

    def least(self, rule: Rule) -> float:
        """Return the least mean error that a rule sees."""
        return float(np.min(self._shares @ self.seen_by(rule)))

    def mean_and_se(self, errors: Matrix) -> tuple[Vector, Vector]:
        """Return the mean over the folds, and its standard error."""
        return fold_mean(errors, self._shares, self._repeats)

    def excess(self, errors: Matrix) -> tuple[int, Vector, Vector]:
        """Return the place of the least error, each λ's excess over it beyond a tie, and the
        standard error of that. One split alone has none, which counts as 0."""
        mean = self._shares @ errors
        tie = TIED * abs(mean.min())
        best = int(np.argmax(mean <= mean.min() + tie))
        excess, se = self.mean_and_se(errors - errors[:, best, None])
        return best, excess - tie, np.nan_to_num(se)

    def contested(self, by_rows: bool) -> int:
        """Return how many of the grid's λ to solve exactly, so that no rule would choose another.

        Between two scored λ the error may lie below both: by as much as it rose over the step
        before or falls over this one, and by the folds' noise. With ``by_rows`` a rule looks at
        every fit within the rows' standard error of the best.
        """
        if self.rows[-1] < self._count - 1:  # The scouts stalled, and so tell nothing of the rest.
            return self._count
        last = 0
        for errors in self.plain, self.capped:
            best, excess, _ = self.excess(errors)
            change, se = self.mean_and_se(np.diff(errors))
            trend = np.maximum(np.append(0.0, change[:-1]), -change).clip(min=0.0)
            dip = (trend + DIP * np.nan_to_num(se)) * (np.diff(self.rows) > 1)
            margin = 2 * np.nan_to_num(self._row_se[best]) * by_rows
            is_close = np.minimum(excess[:-1], excess[1:]) - dip <= margin
            last = max(last, best, *np.flatnonzero(is_close) + 1)
        return int(self.rows[last]) + 1

    def scale(self, place: int) -> float:
        """Return the size of an error, where that has a meaning, or else its cap's."""
        scale = self._folds[0].cap_scale
        return scale if scale and scale < np.inf else abs(self._shares @ self.plain[:, place])

    def curve(self, exact: int, index: pd.Index | None) -> Curve:
        """Return what the record keeps. ``index`` names the rows of data."""
        error, se = self.mean_and_se(self.plain)
        robust = self._robust(self.capped)
        is_capped = robust != self._robust(self.plain)
        return Curve(
            error=self._on_grid(error),
            se=self._on_grid(se),
            row_se=self._on_grid(self._row_se),
            converged=np.logical_and.reduce([fold.converged for fold in self._all]),
            n_folds=len(self._all),
            exact=exact,
            robust=int(self.rows[robust]),
            robust_score=self.least("cv_robust"),
            is_capped=is_capped,
            worst_row=self._worst_row(index) if is_capped else None,
            fold_errors=self._on_grid(self.plain),
            fold_weights=self._shares,
            repeats=self._repeats,
        )

    def _on_grid(self, values: Matrix) -> Matrix:
        table = np.full((*values.shape[:-1], self._count), np.nan)
        table[..., self.rows] = values
        return table

    @cached_property
    def _row_se(self) -> Vector:
        variance = np.maximum(self._shares @ self._squares - (self._shares @ self.plain) ** 2, 0.0)
        return np.sqrt(variance / max(self._held_out - 1, 1.0))

    def _robust(self, errors: Matrix) -> int:
        _, excess, se = self.excess(errors)
        return int(np.argmax(excess <= NOISE * se))

    def _worst_row(self, index: pd.Index | None) -> str | None:
        """Name the row that the most capped fold predicts worst."""
        over = self.plain - self.capped
        if not over[:, place := self._robust(self.capped)].any():
            place = int(np.argmax(over.any(axis=0) * (np.arange(over.shape[1]) >= place)))
        worst = self._worst[over[:, place].argmax(), place]
        return None if index is None or np.isnan(worst) else listed([index[int(worst)]])
