"""Solve along a grid on all rows, and report the solutions as a path in the user's units."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import fdtrc

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.grouping import Grouping
from grpgmc.matrix.rows import GRAM_LIMIT
from grpgmc.path import grid
from grpgmc.path.penalty import Penalty
from grpgmc.path.solutions import Control, Solutions, joined
from grpgmc.problem.base import Unpenalised
from grpgmc.problem.setup import Setup
from grpgmc.record import Path
from grpgmc.selection.validation import FoldScores

# A likelihood's unpenalised fit takes a dozen factorisations, so with more coordinates than these
# an automatic grid leaves it out.
MOST_UNPENALISED = 1_000
SIGNAL = 0.05  # The p-value under which the terms still left out count as more than noise.


@dataclass(frozen=True)
class Grid:
    """The user's λ, or how to make the automatic grid. ``ratios`` are for n > p and otherwise."""

    given: Vector | None
    count: int
    ratios: tuple[float, float]
    is_ratio_given: bool = False


@dataclass(frozen=True)
class Trace:
    """One penalty's way down its grid. The folds may lag behind, and neither need be at the end."""

    penalty: Penalty
    lambdas: Vector
    found: Solutions | None = None
    folds: tuple[FoldScores, ...] = ()
    df: Vector | None = None
    is_cut: bool = False  # Whether the grid was cut short, because the fit runs to infinity.

    @property
    def solved(self) -> int:
        """The number of λ solved on all rows."""
        return 0 if self.found is None else len(self.found)

    @property
    def scored(self) -> int:
        """The number of λ solved in the folds."""
        return len(self.folds[0].converged) if self.folds else 0

    def used(self, row: int) -> int:
        """Return the number of working coefficients that are not zero at a solved λ."""
        assert self.found is not None
        return int(np.count_nonzero(self.found.z[row, 0]))

    def is_resting(self, first: int, last: int) -> bool:
        """Tell whether the fit has as many coefficients at one solved λ as at another."""
        return self.used(first) == self.used(last)


@dataclass(frozen=True)
class Tracer:
    """Makes paths on all rows. ``owners`` is the reported group of each of the setup's groups."""

    setup: Setup
    grouping: Grouping
    owners: Indices
    grid: Grid

    @cached_property
    def is_tall(self) -> bool:
        """Whether there are more rows than columns, and not very many columns."""
        problem = self.setup.problem
        rank = int(problem.whitening.ranks.sum())
        return rank < problem.sample.count and rank <= GRAM_LIMIT

    def limit(self, penalty: Penalty) -> Unpenalised | None:
        """Return the fit that a path tends to as λ falls, if it is finite and cheap to know."""
        problem = self.setup.problem
        is_cheap = not problem.can_separate or len(problem.variances) <= MOST_UNPENALISED
        if self.is_tall and is_cheap and penalty.ends_unpenalised(problem):
            return problem.unpenalised if problem.unpenalised.is_finite else None
        return None

    def begin(self, penalty: Penalty) -> Trace:
        """Return a penalty's grid, with nothing solved."""
        if self.grid.given is not None:
            return Trace(penalty, self.grid.given)
        top = penalty.lambda_max(self.setup.problem)
        zero = top > 0 and (limit := self.limit(penalty)) is not None and limit.is_unique
        ratio = self.grid.ratios[not self.is_tall]
        return Trace(penalty, grid.geometric(top, self.grid.count, ratio, zero))

    def solve(self, trace: Trace, count: int, control: Control) -> Trace:
        """Return the trace with its first ``count`` λ solved."""
        if not len(asked := trace.lambdas[trace.solved : count]):
            return trace
        saturates = self.grid.given is None and self.limit(trace.penalty) is None
        more = self._solve(trace.penalty, asked, replace(control, saturates=saturates), trace.found)
        found = more if trace.found is None else joined([trace.found, more])
        if len(more) < len(asked):
            return replace(trace, lambdas=found.lambdas, found=found, df=None, is_cut=True)
        return replace(trace, found=found, df=None)

    def extended(self, trace: Trace) -> Trace | None:
        """Return a trace on a longer automatic grid, or None if it cannot be longer."""
        is_fixed = self.grid.given is not None or (self.grid.is_ratio_given and self.is_tall)
        lambdas = grid.extended(trace.lambdas)
        kept = int(np.count_nonzero(trace.lambdas))
        if is_fixed or trace.is_cut or len(lambdas) == len(trace.lambdas):
            return None
        assert trace.found is not None
        folds = tuple(fold.first(kept) for fold in trace.folds)
        return Trace(trace.penalty, lambdas, trace.found[:kept], folds)

    def remainder(self, trace: Trace, row: int) -> tuple[float, bool] | None:
        """Return what smaller λ can still gain in deviance, in units of the noise, and whether
        that is more than the terms left out would gain by chance. None if it is not known."""
        if (limit := self.limit(trace.penalty)) is None:
            return None
        assert trace.found is not None
        problem = self.setup.problem
        found = trace.found
        size = len(problem.variances)
        used = trace.used(row)
        residual_df = max(problem.sample.count * problem.width - size - problem.projected_df, 1)
        noise = max(limit.deviance, 1e-14 * problem.null_deviance) / residual_df
        gain = max(found.deviance[row] - limit.deviance, 0.0) / noise
        left = max(size - used, 1)
        return gain, bool(fdtrc(left, residual_df, gain / left) < SIGNAL)

    def point(self, trace: Trace, lam: float, control: Control) -> Solutions:
        """Return the solution at a λ off a trace's grid."""
        found = trace.found
        start = found[found.lambdas > lam] if found and found.lambdas[0] > lam else None
        point = self._solve(trace.penalty, np.array([lam]), control, start)
        if not len(point):
            raise _infinite(lam)
        return point

    def df(self, penalty: Penalty, found: Solutions) -> Vector:
        """Return each solution's degrees of freedom."""
        problem = self.setup.problem
        df = np.array([penalty.df(problem, found[i : i + 1]) for i in range(len(found))])
        problem.forget()
        return df + problem.projected_df

    def report(self, penalty: Penalty, found: Solutions, control: Control) -> Path:
        """Return solutions in the user's units."""
        setup = self.setup
        problem = self.setup.problem
        fits = setup.coefficients(problem, found.coordinates, found.z[:, 0])
        intercept, columns, coef = setup.in_users_units(fits)
        _, rows, beta = problem.whitened(found.coordinates, found.z[:, 0])
        owners = problem.whitening.owners(rows)
        beta = beta[:, :, owners >= 0]
        owners = owners[owners >= 0]
        if (working := penalty.by_column(beta[:, 0])) is not None:  # Each owner is then a column.
            spread_out = np.zeros((len(found), len(setup.spread)))
            spread_out[:, owners] = working
            working = spread_out[:, columns]
        free, free_norms = self._free_norms(columns, coef)
        squares = np.hstack([np.einsum("lwc,lwc->lc", beta, beta), free_norms**2])
        groups, norms = _group_norms(np.append(self.owners[owners], free), squares)
        intercept = intercept * setup.layout.intercept
        coef = coef.swapaxes(1, 2)
        outputs = slice(None) if setup.layout.outputs else 0
        return Path(
            penalty.tuning,
            penalty.lambda_max(problem),
            found.lambdas,
            intercept[:, outputs],
            columns,
            coef[:, :, outputs],
            groups,
            norms,
            working,
            found.deviance * setup.source.total,
            found.kkt,
            found.iterations,
            found.kkt <= penalty.tolerance(control),
            tied=tuple(tuple(problem.whitening.groups[c].tolist()) for c in penalty.ties(problem)),
        )

    def _free_norms(self, columns: Indices, coef: Matrix) -> tuple[Indices, Matrix]:
        """Return the unpenalised groups, and the spread of each one's part of the predictor."""
        free = self.grouping.unpenalized.nonzero()[0]
        norms = np.zeros((len(coef), len(free)))
        for k, group in enumerate(free.tolist()):
            own = np.isin(columns, self.grouping.columns(group))
            norms[:, k] = self.setup.spread_of(columns[own], coef[:, :, own])
        return free, norms

    def _solve(
        self, penalty: Penalty, lambdas: Vector, control: Control, start: Solutions | None
    ) -> Solutions:
        problem = self.setup.problem
        if lambdas[-1] == 0 and problem.can_separate and not problem.unpenalised.is_finite:
            raise _infinite(0.0)
        control.progress.expect(len(lambdas))
        found = penalty.solve(problem, lambdas, control, start)
        problem.forget()
        if not len(found) and start is None:
            raise _infinite(lambdas[0])
        return found


def _infinite(lam: float) -> ValueError:
    return ValueError(
        f"At lam={lam:g} the coefficients are infinite, because the predictors separate the "
        "response (or a level has only zero counts, or no events). "
        + ("Use a larger lam, or a positive ridge." if lam else "Use a positive lam.")
    )


def _group_norms(owners: Indices, squares: Matrix) -> tuple[Indices, Matrix]:
    """Return the distinct owners of the columns of squares, and each one's norm in every row."""
    order = np.argsort(owners, kind="stable")
    starts = np.diff(owners[order], prepend=-1).nonzero()[0]
    return owners[order[starts]], np.sqrt(np.add.reduceat(squares[:, order], starts, axis=1))
