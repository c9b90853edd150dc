"""Cross-validate in rounds along the grid, for as long as a smaller λ could be chosen.

The small λ cost the most, and are seldom chosen. So the folds advance together, and stop once
the error is clearly past its minimum; the rest is solved if someone asks for it. At the other
end, an automatic grid is extended while its end is still the place to be.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from grpgmc.path.solutions import Control
from grpgmc.selection.curves import FALLING, Errors
from grpgmc.selection.tracing import Trace, Tracer
from grpgmc.selection.validation import Validation

SLOW_ROUND = 0.012  # Seconds for all rows, from which folds gain by running side by side.
FEWEST_LAMBDAS = 20  # A shorter grid is too coarse to tell that its minimum is past.
# Where a gradient takes fewer multiplications, a round's overhead costs more than its λ do.
CHEAP_GRADIENT = 100_000
LEAST_RISE = 0.03  # Of the error, before a path with no known end counts as past its minimum.
SAFETY = 4.0  # In units of the noise: GMC's curve dips by about this as a group settles in.
NEGLIGIBLE = 0.5  # A gain in deviance, in units of the noise, that λ = 0 stands in for.


@dataclass(frozen=True)
class Rounds:
    """Advances traces on all rows and in the folds."""

    tracer: Tracer
    validation: Validation
    n_jobs: int | None

    def scored(
        self, traces: Sequence[Trace], counts: Sequence[int], control: Control
    ) -> list[Trace]:
        """Return traces with their first so many λ solved and scored."""
        started = time.perf_counter()
        traces = [self.tracer.solve(t, n, control) for t, n in zip(traces, counts, strict=True)]
        is_slow = time.perf_counter() - started > SLOW_ROUND
        wanted = {k: t.lambdas[t.scored : counts[k]] for k, t in enumerate(traces)}
        tasks = {
            k: (traces[k].penalty, rest, traces[k].folds) for k, rest in wanted.items() if len(rest)
        }
        if tasks:
            n_jobs = self.n_jobs or (-1 if is_slow or not self.validation.keeps_problems else 1)
            results = self.validation.advance(list(tasks.values()), control, n_jobs)
            for k, folds in zip(tasks, results, strict=True):
                traces[k] = replace(traces[k], folds=folds)
        return traces

    def searched(self, traces: Sequence[Trace], rule: str, control: Control) -> list[Trace]:
        """Return traces that are scored as far as a rule needs."""
        traces = list(traces)
        while True:
            going = [k for k, trace in enumerate(traces) if not self._is_done(trace, rule)]
            if not going:
                if not (longer := self._extended(traces, rule)):
                    return traces
                traces = [longer.get(k, trace) for k, trace in enumerate(traces)]
                going = list(longer)
            moving, counts = zip(
                *(self._next_round(traces[k], control) for k in going), strict=True
            )
            for k, trace in zip(going, self.scored(moving, counts, control), strict=True):
                traces[k] = trace

    def errors(self, trace: Trace) -> Errors:
        """Return a trace's errors in the folds."""
        return Errors(trace.folds, self.validation.repeats)

    def _stretch(self, trace: Trace) -> int:
        """Return the number of λ over which a trend is judged: a twentieth of the grid."""
        grid = self.tracer.grid
        return max(1, (grid.count if grid.given is None else len(grid.given)) // 20)

    def _next_round(self, trace: Trace, control: Control) -> tuple[Trace, int]:
        """Return a trace, perhaps solved further on all rows, and where its next round ends."""
        problem = self.tracer.setup.problem
        stretch = self._stretch(trace)
        end = len(trace.lambdas)
        if end < FEWEST_LAMBDAS:
            return trace, end
        if problem.evaluation_cost(len(problem.variances)) < CHEAP_GRADIENT:
            return trace, 11 * stretch if stretch > 1 and not trace.scored else end
        stop = max(trace.scored, stretch) + 2 * stretch
        if not self.validation.is_quick_to_resume:
            # Each round sets every fold up again. So the first goes on until the fit to all rows
            # has twice as many coefficients as rows, or is near its limit, and a little further.
            while not trace.scored and stop < len(trace.lambdas):
                trace = self.tracer.solve(trace, stop, control)
                if self._is_spent(trace):
                    break
                stop += stretch
            stop += 2 * stretch
        # The curve does not turn while no term enters, and setting the folds up again has a cost.
        while trace.scored and not self.validation.keeps_problems and stop < len(trace.lambdas):
            trace = self.tracer.solve(trace, stop, control)
            if not trace.is_resting(stop - 2 * stretch - 1, min(stop, trace.solved) - 1):
                break
            stop += 2 * stretch
        end = len(trace.lambdas)
        return trace, end if stop + stretch > end else stop

    def _is_spent(self, trace: Trace) -> bool:
        if (remainder := self.tracer.remainder(trace, trace.solved - 1)) is not None:
            return remainder[0] < SAFETY
        problem = self.tracer.setup.problem
        return trace.used(-1) > 2 * problem.sample.count * problem.width

    def _is_done(self, trace: Trace, rule: str) -> bool:
        return trace.scored == len(trace.lambdas) or self._is_past(trace, rule)

    def _is_past(self, trace: Trace, rule: str) -> bool:
        """Tell whether the error is clearly past its minimum, and no signal is known to be left."""
        if not trace.scored or not all(fold.converged.all() for fold in trace.folds):
            return False
        errors = self.errors(trace)
        stretch = self._stretch(trace)
        if (remainder := self.tracer.remainder(trace, trace.scored - 1)) is None:
            # A costly round needs a fall that would reach the least error by the grid's end.
            pace = stretch / (len(trace.lambdas) - trace.scored)
            falling = FALLING if self.validation.is_quick_to_resume else max(FALLING, pace)
            return errors.is_past_minimum(rule, stretch, LEAST_RISE, falling)
        gain, is_signal = remainder
        # Held-out deviance cannot fall by much more than the training deviance has left to give.
        is_beyond_reach = errors.least_rise(rule, stretch) > gain + 2 * np.sqrt(gain) + SAFETY
        if is_beyond_reach and self.validation.metric == "deviance":
            return True
        return not is_signal and errors.is_past_minimum(rule, stretch, 0.0)

    def _extended(self, traces: Sequence[Trace], rule: str) -> dict[int, Trace]:
        """Return, on a longer grid, the best trace if a better λ may lie beyond its end."""
        errors = [self.errors(trace) for trace in traces]
        tables = [each.seen_by(rule) for each in errors]
        k = int(np.argmin([e.mean_and_se(t)[0].min() for e, t in zip(errors, tables, strict=True)]))
        trace = traces[k]
        count = int(np.count_nonzero(traces[k].lambdas))
        if trace.scored < len(trace.lambdas) or count < 2:
            return {}
        table = tables[k][:, :count]
        before = max(count - 1 - 2 * self._stretch(trace), 0)
        best, excess, se = errors[k].excess(table)
        if (remainder := self.tracer.remainder(trace, count - 1)) is not None:
            goes_on = remainder[1] or (excess[-1] <= 0 and remainder[0] > NEGLIGIBLE)
        else:
            # Fits near interpolation are slow and seldom chosen. But while no group enters, the
            # curve is flat because one large effect hides the rest.
            is_full = trace.used(count - 1) == len(self.tracer.setup.problem.variances)
            is_resting = trace.is_resting(before, count - 1) and not is_full
            is_level = excess[-1] <= max(se[-1], LEAST_RISE * errors[k].scale(best))
            goes_on = (excess[-1] <= 0 and excess[before] > se[before]) or (is_resting and is_level)
        longer = self.tracer.extended(trace) if goes_on else None
        return {} if longer is None else {k: longer}
