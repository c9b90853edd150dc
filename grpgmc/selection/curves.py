"""From the folds' scores to a curve, the default rule's choice on it, and where it may end.

GMC's curve is nearly flat once the true terms are in, so its minimum is an accident of the
folds. And one held-out row far outside the rest can make every fit look worse than the empty
model. "cv_robust" therefore caps each fold's error, and takes the largest λ whose error cannot
be told from the least.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from grpgmc.arrays import Matrix, Vector
from grpgmc.errors import listed
from grpgmc.record import Curve, fold_mean
from grpgmc.selection.rules import TIED
from grpgmc.selection.validation import FoldScores

# A fold's error may exceed its null fit's by this share of the null fits' mean, or in a small fold
# by so many rows' worth. A tighter cap rewards overfitting, most of all with leave-one-out.
CAP_SHARE = 0.3
CAP_ROWS = 5.0
NOISE = 0.5  # In standard errors of the differences. A whole one costs 20% at a weak signal.
CLEARLY = 2.0  # Standard errors of the differences by which a curve is clearly past its minimum.
FALLING = 0.05  # The share of its excess that a curve loses in a stretch if it is coming down.


class Errors:
    """The folds' errors along the first part of a grid. ``repeats`` says how they overlap."""

    def __init__(self, folds: Sequence[FoldScores], repeats: float) -> None:
        self._all = folds
        self._repeats = repeats
        self._folds = [fold for fold in folds if fold.weight > 0 and not np.isnan(fold.null)]
        if len(self._folds) < min(2, len(folds)):
            raise ValueError(
                "This metric needs both classes, or events, in at least two held-out folds. Use "
                'fewer folds, or metric="deviance".'
            )
        self._rows = sum(fold.count for fold in self._folds) / repeats
        weights = np.array([fold.weight for fold in self._folds])
        self._shares = weights / weights.sum()
        self.plain, self._squares, self._worst = np.stack([f.scores for f in self._folds], axis=1)

    @cached_property
    def capped(self) -> Matrix:
        """Each fold's errors, held below a little more than its null fit's."""
        nulls, counts = np.array([(fold.null, fold.count) for fold in self._folds]).T
        scale = self._folds[0].cap_scale or float(self._shares @ nulls) or np.inf
        caps = nulls + np.maximum(CAP_SHARE, CAP_ROWS / counts) * scale
        return np.minimum(self.plain, caps[:, None])

    def seen_by(self, rule: str) -> Matrix:
        """Return each fold's errors as a rule takes them."""
        return self.capped if rule == "cv_robust" else self.plain

    def mean_and_se(self, errors: Matrix) -> tuple[Vector, Vector]:
        """Return the mean over the folds, and its standard error."""
        return fold_mean(errors, self._shares, self._repeats)

    def excess(self, errors: Matrix) -> tuple[int, Vector, Vector]:
        """Return the row of the least error, each λ's excess over it beyond a tie, and the
        standard error of that. One split alone has none, which counts as 0."""
        mean = self._shares @ errors
        tie = TIED * abs(mean.min())
        best = int(np.argmax(mean <= mean.min() + tie))
        excess, se = self.mean_and_se(errors - errors[:, best, None])
        return best, excess - tie, np.nan_to_num(se)

    def is_past_minimum(
        self, rule: str, stretch: int, least_rise: float, falling: float = FALLING
    ) -> bool:
        """Tell whether the error has been clearly above its least over the last stretch of λ,
        by a share ``least_rise`` of it or more, and has not lost a share ``falling`` of that."""
        best, excess, se = self.excess(self.seen_by(rule))
        if best + 2 * stretch >= len(excess):
            return False
        bound = np.maximum(CLEARLY * se, least_rise * self.scale(best))
        if rule == "cv_grouped":  # It looks at every fit within the rows' standard error.
            bound = np.maximum(bound, 2 * self._row_se[best])
        is_falling = excess[-1] < (1 - falling) * excess[-1 - stretch]
        return not is_falling and bool(np.all((excess > bound)[-stretch:]))

    def least_rise(self, rule: str, stretch: int) -> float:
        """Return the least excess of the error over the last stretch of λ, in rows' worth of it."""
        best, excess, _ = self.excess(self.seen_by(rule))
        excess = excess[-stretch:].min() - (2 * self._row_se[best] if rule == "cv_grouped" else 0)
        return float(excess * self._rows / (self.scale(best) or np.inf))

    def scale(self, row: int) -> float:
        """Return the size of the error at a row, where that has a meaning, or else its cap's."""
        scale = self._folds[0].cap_scale
        return scale if scale and scale < np.inf else abs(float(self._shares @ self.plain[:, row]))

    def curve(self, index: pd.Index | None) -> Curve:
        """Return what the record keeps. ``index`` names the rows."""
        error, se = self.mean_and_se(self.plain)
        robust = self._robust(self.capped)
        return Curve(
            error,
            se,
            self._row_se,
            np.logical_and.reduce([fold.converged for fold in self._all]),
            len(self._all),
            robust,
            float(np.min(self._shares @ self.capped)),
            None if robust == self._robust(self.plain) else self._remark(index),
            self.plain,
            self._shares,
            self._repeats,
        )

    @cached_property
    def _row_se(self) -> Vector:
        variance = np.maximum(self._shares @ self._squares - (self._shares @ self.plain) ** 2, 0.0)
        return np.sqrt(variance / max(self._rows - 1, 1.0))

    def _robust(self, errors: Matrix) -> int:
        _, excess, se = self.excess(errors)
        return int(np.argmax(excess <= NOISE * se))

    def _remark(self, index: pd.Index | None) -> str:
        over = self.plain - self.capped
        if not over[:, row := self._robust(self.capped)].any():
            row = int(np.argmax(over.any(axis=0) * (np.arange(over.shape[1]) >= row)))
        worst = self._worst[over[:, row].argmax(), row]
        remark = "The choice differs because a fold far worse than its null fit was capped."
        if index is None or np.isnan(worst):
            return remark
        return f"{remark} Look at row {listed([index[int(worst)]])}, which it predicts worst."
