"""Solve along a grid on all rows, and report the solutions as a path in the user's units."""

import time
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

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
from grpgmc.record import Ending, Path
from grpgmc.selection.curves import FoldScores

# A likelihood's unpenalised fit takes a dozen factorisations, so with more coordinates than these
# an automatic grid leaves it out.
MOST_UNPENALISED = 1_000
NEGLIGIBLE = 0.5  # A gain in deviance, in units of the noise, that λ = 0 stands in for.
CHANCE = 2.5  # In standard errors. A curve's pull by chance, over its weight, is seldom larger.
SIGNAL = 0.05  # The p-value under which the terms still left out count as more than noise.


@dataclass(frozen=True)
class Grid:
    """The user's λ, or how to make the automatic grid. ``ratios`` are for n > p and otherwise."""

    given: Vector | None
    count: int
    ratios: tuple[float, float]
    is_ratio_given: bool = False
    extension: float = 0.25  # A grid that is too short goes on to this share of its last λ.


@dataclass(frozen=True)
class Trace:
    """One penalty's whole path on all rows, and its scores in the folds if it has any."""

    penalty: Penalty
    found: Solutions
    ending: Ending | None  # Why it ends before its grid does.
    seconds: float  # What it took, which tells whether the folds should run side by side.
    folds: tuple[FoldScores, ...] = ()
    exact: int = 0  # So many of the first λ are solved exactly in the folds.

    @property
    def lambdas(self) -> Vector:
        """The grid."""
        return self.found.lambdas

    def used(self, row: int) -> int:
        """Return the number of working coefficients that are not zero at one λ."""
        return int(np.count_nonzero(self.found.z[row, 0]))


class Unexplained(NamedTuple):
    """What smaller λ can still gain in deviance, in units of the noise."""

    gain: float
    is_signal: bool  # Whether that is more than the terms left out would gain by chance.


@dataclass(frozen=True)
class Tracer:
    """Makes paths on all rows. ``owners`` is the reported group of each of the setup's groups."""

    setup: Setup
    grouping: Grouping
    owners: Indices
    grid: Grid
    finds_clusters: bool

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
        if (
            self.is_tall
            and is_cheap
            and not problem.has_surfaces
            and penalty.ends_unpenalised(problem)
        ):
            return problem.unpenalised if problem.unpenalised.is_finite else None
        return None

    def traced(self, penalty: Penalty, control: Control) -> Trace:
        """Return a penalty's path along the user's grid, or along an automatic one."""
        if (lambdas := self.grid.given) is None:
            top = penalty.lambda_max(self.setup.problem)
            zero = top > 0 and (limit := self.limit(penalty)) is not None and limit.is_unique
            lambdas = grid.geometric(top, self.grid.count, self.grid.ratios[not self.is_tall], zero)
        return self._traced(penalty, lambdas, control, None)

    def can_extend(self, trace: Trace) -> bool:
        """Tell whether a trace is on an automatic grid that could go further."""
        is_fixed = self.grid.given is not None or (self.grid.is_ratio_given and self.is_tall)
        has_room = len(grid.extended(trace.lambdas, self.grid.extension)) > len(trace.lambdas)
        return has_room and not is_fixed and trace.ending is None

    def is_above_noise(self, trace: Trace) -> bool:
        """Tell whether a grid for surfaces ends at a λ that no group reaches by chance.

        That grid is short, so a score that is level there says little: one large effect can hide
        all the others.
        """
        problem = self.setup.problem
        noise = np.sqrt(problem.null_curvature * trace.found.deviance[-1] / problem.sample.count)
        return problem.has_surfaces and bool(trace.lambdas[-1] > CHANCE * noise)

    def extended(self, trace: Trace, control: Control) -> Trace:
        """Return a trace on a longer grid. The folds have yet to score the new λ."""
        kept = int(np.count_nonzero(trace.lambdas))
        more = grid.extended(trace.lambdas, self.grid.extension)[kept:]
        longer = self._traced(trace.penalty, more, control, trace.found[:kept])
        folds = tuple(fold.on_longer_grid(kept, len(longer.lambdas)) for fold in trace.folds)
        seconds = trace.seconds + longer.seconds
        return replace(longer, seconds=seconds, folds=folds, exact=min(trace.exact, kept))

    def unexplained(self, trace: Trace, row: int) -> Unexplained | None:
        """Return what a fit leaves to smaller λ, or None if the path's limit is not known."""
        if (limit := self.limit(trace.penalty)) is None:
            return None
        problem = self.setup.problem
        found = trace.found
        size = len(problem.variances)
        used = trace.used(row)
        residual_df = max(problem.sample.count * problem.width - size - problem.projected_df, 1)
        noise = max(limit.deviance, 1e-14 * problem.null_deviance) / residual_df
        gain = max(found.deviance[row] - limit.deviance, 0.0) / noise
        left = max(size - used, 1)
        return Unexplained(gain, bool(fdtrc(left, residual_df, gain / left) < SIGNAL))

    def point(self, trace: Trace, lam: float, control: Control) -> Solutions:
        """Return the solution at a λ off a trace's grid."""
        found = trace.found
        start = found[found.lambdas > lam] if found.lambdas[0] > lam else None
        point = self._solve(trace.penalty, np.array([lam]), control, start)
        if not len(point):
            raise _infinite(lam)
        return point

    def df(self, penalty: Penalty, found: Solutions) -> Vector:
        """Return each solution's degrees of freedom."""
        problem = self.setup.problem
        df = penalty.degrees_of_freedom(problem, found)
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

    def _traced(
        self, penalty: Penalty, lambdas: Vector, control: Control, start: Solutions | None
    ) -> Trace:
        started = time.perf_counter()
        saturates = self.grid.given is None and self.limit(penalty) is None
        found = self._solve(penalty, lambdas, replace(control, saturates=saturates), start)
        ending: Ending | None = None
        if len(found) < len(lambdas):
            ending = "stall" if len(found) and found.has_stalled else "separation"
        found = found if start is None else joined([start, found])
        return Trace(penalty, found, ending, time.perf_counter() - started)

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
