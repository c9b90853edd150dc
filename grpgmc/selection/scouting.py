"""Cross-validate a whole grid, and solve the folds exactly only where a rule could choose.

The small λ cost the most and are seldom chosen, but an error that has risen can fall again: two
terms may matter only together. So:

1. The folds *scout* the grid to its end, in long steps and at a loose tolerance.
2. They are solved exactly from λ₀ down to the last stretch in which the error could be the least.
3. If a better λ may lie beyond an automatic grid, that is filled in to its end, and extended.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from grpgmc.arrays import Indices
from grpgmc.options import (
    Rule,
)
from grpgmc.path.solutions import Control
from grpgmc.selection.tracing import NEGLIGIBLE, Trace, Tracer
from grpgmc.selection.validation import Stretch, Validation

SCOUTS = 20  # On an automatic grid. With fewer, a dip of the error can hide between two.
CHEAP_GRADIENT = 100_000  # With fewer multiplications, setting out twice costs more than it saves.
SLOW_PATH = 0.03  # Seconds for all rows, from which the folds gain by running side by side.
LEVEL = 0.03  # An error within this share of the least has not yet turned up for good.


@dataclass(frozen=True)
class CrossValidation:
    """Scores paths that are solved on all rows."""

    tracer: Tracer
    validation: Validation
    n_jobs: int | None
    control: Control

    def scored(self, traces: Sequence[Trace], rule: Rule) -> list[Trace]:
        """Return the traces scored for any rule, on grids that hold this rule's choice."""
        traces = list(traces)
        while True:
            if stretches := {k: s for k, t in enumerate(traces) if (s := self._next(t))}:
                traces = self._advanced(traces, stretches)
                continue
            least = [self.validation.errors(trace.folds).least(rule) for trace in traces]
            trace = traces[k := int(np.argmin(least))]
            if not self.tracer.can_extend(trace) or not self._may_improve(trace, rule):
                return traces
            if trace.exact < len(trace.lambdas):
                traces[k] = self.filled(trace, len(trace.lambdas))
            else:
                longer = self.tracer.extended(trace, self.control)
                traces[k] = self.filled(longer, len(longer.lambdas))

    def filled(self, trace: Trace, count: int) -> Trace:
        """Return a trace with its first so many λ solved exactly in the folds."""
        if count <= trace.exact:
            return trace
        return self._advanced([trace], {0: _stretch(trace, np.arange(trace.exact, count))})[0]

    def _next(self, trace: Trace) -> Stretch | None:
        """Return the λ that the folds should solve next, if there are any."""
        count = len(trace.lambdas)
        if trace.exact == count:
            return None
        if trace.folds:
            errors = self.validation.errors(trace.folds)
            count = errors.contested(by_rows=self.tracer.finds_clusters)
        elif (scouts := self._scouts(trace)) is not None:
            return _stretch(trace, scouts, is_scouted=True)
        return _stretch(trace, np.arange(trace.exact, count)) if count > trace.exact else None

    def _scouts(self, trace: Trace) -> Indices | None:
        """Return the rows to scout, or None if all are to be exact, as a user's own λ are."""
        problem = self.tracer.setup.problem
        stride = self.tracer.grid.count // SCOUTS
        is_cheap = problem.evaluation_cost(len(problem.variances)) < CHEAP_GRADIENT
        if is_cheap or stride < 2 or self.tracer.grid.given is not None:
            return None
        ends = np.array([np.count_nonzero(trace.lambdas), len(trace.lambdas)]) - 1
        return np.union1d(np.arange(0, len(trace.lambdas), stride), np.maximum(ends, 0))

    def _advanced(self, traces: Sequence[Trace], stretches: dict[int, Stretch]) -> list[Trace]:
        is_slow = sum(trace.seconds for trace in traces) > SLOW_PATH
        n_jobs = self.n_jobs or (-1 if is_slow or not self.validation.keeps_problems else 1)
        scores = self.validation.advance(list(stretches.values()), self.control, n_jobs)
        traces = list(traces)
        for (k, stretch), folds in zip(stretches.items(), scores, strict=True):
            exact = traces[k].exact if stretch.is_scouted else int(stretch.rows[-1]) + 1
            traces[k] = replace(traces[k], folds=folds, exact=exact)
        return traces

    def _may_improve(self, trace: Trace, rule: Rule) -> bool:
        """Tell whether a λ below the grid's least positive one could score better."""
        last = int(np.count_nonzero(trace.lambdas)) - 1
        errors = self.validation.errors(trace.folds, last + 1)
        if errors.rows[-1] < last:  # A fold has stalled.
            return False
        best, excess, se = errors.excess(errors.seen_by(rule))
        if (left := self.tracer.unexplained(trace, last)) is not None:
            return left.is_signal or (excess[-1] <= 0 and left.gain > NEGLIGIBLE)
        earlier = max(last - 2 * max(1, self.tracer.grid.count // SCOUTS), 0)
        before = int(errors.rows.searchsorted(earlier))
        is_falling = excess[-1] <= 0 and excess[before] > se[before]
        # Fits near interpolation are slow and seldom chosen. But while no group enters, the curve
        # is flat because one large effect hides the rest.
        is_full = trace.used(last) == len(self.tracer.setup.problem.variances)
        is_resting = trace.used(earlier) == trace.used(last) and not is_full
        is_level = excess[-1] <= max(se[-1], LEVEL * errors.scale(best))
        return bool(is_falling or (is_resting and is_level) or self.tracer.is_above_noise(trace))


def _stretch(trace: Trace, rows: Indices, is_scouted: bool = False) -> Stretch:
    return Stretch(trace.penalty, trace.lambdas, rows, is_scouted, trace.folds)
