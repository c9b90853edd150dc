"""Follow a path on a working set of groups, and certify every point against all groups.

Several λ are solved on the working set and then checked together, because one product of X
with many vectors costs little more than with one. Where a group outside violates its
condition, the worst few are admitted and the path resumes from there.

A path ends early where its fit runs to infinity, or where the solver keeps failing.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.path.grid import FLOOR, with_stepping_stones
from grpgmc.path.separation import finite_part
from grpgmc.path.solutions import Control, Solutions, joined
from grpgmc.path.working_set import WorkingSet
from grpgmc.problem.base import Problem
from grpgmc.solvers.base import Stopping

RECENT = 6  # Solutions that a new solver is given to extrapolate from.
# A λ that is unsolved after more steps than these is a stall, which a small max_iter rules out.
MANY_STEPS = 1_000
MOST_STALLS = 3  # A path ends at this one. After a single stall, as at a jump, most paths recover.
# Groups that stay at zero cost an inexact step little, and a second solve at one λ costs much.
SURFACE_FORESIGHT = 0.7
LARGE = 500  # Coordinates, from which a working set's Hessian costs more than a check does.

Solve = Callable[[Vector], tuple[Matrix, Indices]]


class Conditions(Protocol):
    """A penalty's optimality conditions on one problem, and its solvers."""

    theta: float
    lambda_max: float
    may_diverge: bool  # Whether the fit can be infinite at a positive λ.

    @property
    def problem(self) -> Problem:
        """The problem."""

    def entries(self, smooth: Matrix, lam: float) -> Vector:
        """Return, for each group, about the λ below which one fit's smooth parts bring it in."""

    def residuals(self, working: WorkingSet, z: Matrix, smooth: Matrix, lambdas: Vector) -> Matrix:
        """Return how far each group is from its conditions, with a row per λ."""

    def solver(
        self, working: WorkingSet, past: Solutions, stopping: Stopping, control: Control
    ) -> Solve:
        """Return a function that carries the path on from ``past`` over further λ.

        It may stop after a λ that it finds hard.
        """


def follow(
    conditions: Conditions, lambdas: Vector, control: Control, start: Solutions | None = None
) -> Solutions:
    """Solve at decreasing λ, from λ₀ or from solutions at larger λ."""
    problem = conditions.problem
    top = conditions.lambda_max
    positive = lambdas[lambdas > 0]
    if top == 0:
        return null(problem, lambdas)
    start = null(problem, np.array([top])) if start is None else start[-RECENT:]
    start = start.without_zeros(problem.width)
    pieces = []
    if len(positive):
        with np.errstate(over="ignore", invalid="ignore"):  # A trial step may overflow.
            pieces.append(_Walk(conditions, control, start).over(positive))
    if len(positive) < len(lambdas) and sum(map(len, pieces)) == len(positive):
        pieces.append(unpenalised(problem, top))
        control.progress.advance(1)
    return joined(pieces)


@np.errstate(over="ignore")
def unpenalised(problem: Problem, lambda_max: float) -> Solutions:
    """Return the solution at λ = 0, where v = β. One that is not finite has no limit to miss."""
    beta, deviance, _, is_finite, gradient = problem.unpenalised
    z = np.stack([beta, beta])[None]
    every = np.arange(len(beta))
    zero = np.zeros(1)
    smooth = problem.smooth_parts(every, z, 0.0)[0] if gradient is None else gradient[None, None]
    worst = problem.norm.residuals(zero, every, z, smooth).max(axis=1)
    kkt = np.maximum(worst - problem.rounding(every, z), 0.0) * is_finite / (FLOOR * lambda_max)
    return Solutions(zero, every, z, kkt, np.ones(1, np.int64), np.array([deviance]))


def null(problem: Problem, lambdas: Vector) -> Solutions:
    """Return the fit without penalised groups, which is the solution from λ₀ upwards."""
    count = len(lambdas)
    size = len(problem.start)
    z = np.full((count, 2, size), problem.start)
    deviance = np.full(count, problem.null_deviance)
    steps = np.zeros(count, np.int64)
    return Solutions(lambdas, np.arange(size), z, np.zeros(count), steps, deviance)


class _Walk:
    """The state of one descent along a grid."""

    def __init__(self, conditions: Conditions, control: Control, start: Solutions) -> None:
        self._conditions = conditions
        self._control = control
        self._past = start
        norm = conditions.problem.norm
        few = norm.bounds[-1] <= conditions.problem.few_coordinates
        held = norm.bounds[:-1] if few else start.coordinates
        self._working = WorkingSet.holding(norm, held)
        self._solver: tuple[WorkingSet, Solve] | None = None
        # Each group's entry over λ at the last λ, and how that changes with log λ.
        self._nearness = self._slope = np.zeros(len(norm.weights))
        if not self._working.is_complete:
            problem = conditions.problem
            last = start.lambdas[-1]
            smooth = problem.null_gradient[None]
            if last < conditions.lambda_max:
                parts, _ = problem.smooth_parts(start.coordinates, start.z[-1:], conditions.theta)
                smooth = parts[0]
            self._nearness = conditions.entries(smooth, last) / last
            self._slope = -self._nearness  # Until more is known, the gradients stay as they are.

    def over(self, asked: Vector) -> Solutions:
        """Return the certified solutions at some λ, as far as the path goes."""
        conditions = self._conditions
        control = self._control
        top = min(self._past.lambdas[-1], conditions.lambda_max)
        has_surfaces = conditions.problem.has_surfaces
        left = asked if control.scouts or has_surfaces else with_stepping_stones(top, asked)
        has_stones = len(left) > len(asked)
        pieces: list[Solutions] = []
        # The λ that are solved between two checks. Without v, a check costs half as much for each
        # λ, and so does a wasted λ.
        batch, growth, largest = (6, 4, 14) if conditions.theta else (10, 6, 22)
        stalls = 0
        while len(left):
            is_small = self._working.is_complete and len(self._working.coordinates) <= 256
            ahead = left if is_small and not conditions.may_diverge else left[:batch]
            # In long steps, looking further ahead would admit many groups that never enter.
            is_large = len(self._working.coordinates) > LARGE and not self._working.is_complete
            is_coarse = has_surfaces or (control.scouts and is_large)
            ahead = ahead[:1] if is_coarse else ahead
            piece, smooth = self._advance(ahead)
            batch = min(batch + growth, largest) if len(piece) == len(ahead) else max(batch - 2, 3)
            kept = finite_part(conditions.problem, piece, smooth, conditions.may_diverge, control)
            del smooth  # It is large, and the next piece has its own.
            left = left[len(piece) :]
            is_stall = (piece.iterations > MANY_STEPS) & ~(piece.kkt <= control.tol)
            stalls += int(is_stall.sum())
            found = piece if kept is None else piece[:kept]
            pieces.append(found[np.isin(found.lambdas, asked)] if has_stones else found)
            control.progress.advance(len(pieces[-1]))
            if kept is not None:
                break
            if stalls >= MOST_STALLS and is_stall[-1:].any() and len(left):
                if piece.lambdas[-1] in asked:
                    return replace(joined(pieces), has_stalled=True)
                left = left[np.isin(left, asked)]  # Go straight to a λ that can be reported.
        return joined(pieces)

    def _advance(self, lambdas: Vector) -> tuple[Solutions, Matrix]:
        """Solve at some λ. Return those before the first that an outside group violates, and
        the smooth parts of their conditions."""
        conditions = self._conditions
        problem = self._conditions.problem
        last = self._past.lambdas[-1]
        if not self._working.is_complete:
            expected = self._nearness + self._slope * np.log(lambdas[-1] / last)
            self._working = self._working.admitting(expected, problem.foresight)
            for _ in range(2 * problem.has_surfaces):
                likely = np.maximum(expected, self._nearness)
                self._working = self._working.admitting(likely, SURFACE_FORESIGHT)
        working = self._working
        at = self._working.coordinates
        tol = self._control.tol
        z, iterations = self._solve(lambdas)
        lambdas = lambdas[: len(z)]
        smooth, deviance = problem.smooth_parts(at, z, conditions.theta)
        residuals = conditions.residuals(working, z, smooth, lambdas)
        residuals -= problem.rounding(at, z)[:, None]
        residuals /= np.maximum(lambdas, FLOOR * conditions.lambda_max)[:, None]
        piece = Solutions(lambdas, at, z, residuals.max(axis=1, initial=0.0), iterations, deviance)
        if not working.is_complete:
            residuals[:, working.groups] = 0.0
            if len(violated := (residuals.max(axis=1) > tol).nonzero()[0]):
                piece = piece[: violated[0]]
                working = working.admitting(residuals[violated[0]], tol)
                self._working = working.admitting(residuals.max(axis=0), tol)
            if len(piece):
                lam = piece.lambdas[-1]
                nearness = conditions.entries(smooth[len(piece) - 1], lam) / lam
                self._slope = (nearness - self._nearness) / min(np.log(lam / last), -1e-9)
                self._nearness = nearness
        self._past = joined([self._past[-RECENT:], piece[-RECENT:]])
        return piece, smooth

    def _solve(self, lambdas: Vector) -> tuple[Matrix, Indices]:
        working = self._working
        control = self._control
        top = self._conditions.lambda_max
        if self._solver is None or self._solver[0] is not working:
            self._solver = None  # Its memory is free before the next one is made.
            # Solvers stop a little inside tol, and never chase what rounding hides.
            floor = max(FLOOR, 2e-15 / control.tol) * top
            stopping = Stopping(0.9 * control.tol, floor, control.max_iter, gives_up=True)
            past = self._past.on(working.coordinates)
            self._solver = working, self._conditions.solver(working, past, stopping, control)
        return self._solver[1](lambdas)
