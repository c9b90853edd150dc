"""Paths of the group penalties: GMC, and the lasso, MCP and SCAD as the cases with θ = 0."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.path.driver import Solve, follow
from grpgmc.path.freedom import divergence
from grpgmc.path.solutions import Control, Solutions
from grpgmc.path.working_set import LARGE_GROUP, WorkingSet
from grpgmc.penalties.concave import Concavity
from grpgmc.penalties.group import GroupNorm, Strength
from grpgmc.problem.base import Problem
from grpgmc.solvers.base import Stopping
from grpgmc.solvers.newton import Newton

FACTOR_LIMIT = 4_000  # The most coordinates in the Newton matrix, whose factor then takes 250 MB.
# Steps without a factor are cheap but many. They are tried first where a factor costs more steps
# than this, and for as long as it would have cost.
FACTOR_STEPS = 300
NEWTON_STEPS = 1_000  # At one λ, before PDHG is tried.
LONE_NEWTON_STEPS = 10_000  # Where there is no other method, before the λ is given up.


@dataclass(frozen=True)
class GroupPenalty:
    """A group penalty with its options fixed. ``concavity`` is for a loss of curvature 1."""

    tuning: dict[str, float] = field(default_factory=dict)
    concavity: Concavity = field(default_factory=Concavity)

    @property
    def theta(self) -> float:
        """The share of the penalty's pull that is given back."""
        return self.tuning.get("theta", 0.0)

    def strength(self, problem: Problem) -> Strength:
        """Return the ridge and the concavity on a problem's own scale."""
        concavity = self.concavity._replace(rate=self.concavity.rate * problem.null_curvature)
        return problem.norm.strength(self.tuning.get("ridge", 0.0) / problem.ridge_unit, concavity)

    def lambda_max(self, problem: Problem) -> float:
        """Return λ₀."""
        return problem.norm.lambda_max(problem.null_gradient)

    def ends_unpenalised(self, problem: Problem) -> bool:
        """Tell whether its fit at λ = 0 is the problem's own."""
        return True

    def tolerance(self, control: Control) -> float:
        """Return the largest ``kkt`` of a converged fit."""
        return control.tol

    def solve(
        self, problem: Problem, lambdas: Vector, control: Control, start: Solutions | None = None
    ) -> Solutions:
        """Return the solutions at decreasing λ."""
        return follow(_GroupConditions(self, problem), lambdas, control, start)

    def df(self, problem: Problem, point: Solutions) -> float:
        """Return the divergence of one solution, less the rank that the problem projects out."""
        lam, point = float(point.lambdas[0]), point.without_zeros(problem.width)
        is_free = lam == 0 and not len(problem.norm.signs)
        if is_free and self.lambda_max(problem) > 0 and problem.unpenalised.is_unique:
            return float(len(problem.variances))
        held = point.coordinates if lam else problem.norm.bounds[:-1]
        working = WorkingSet.holding(problem.norm, held)
        if not len(at := working.coordinates):
            return 0.0
        theta, z = self.theta if lam > 0 else 0.0, point.on(at).z[0]
        z = z if theta else z[[0, 0]]
        norm, strength = problem.norm.restrict(working.groups), self.strength(problem)
        derivatives, unit = problem.derivatives(at, z), problem.unit_gradient(at)
        return divergence(derivatives, theta, norm, strength._replace(lam=lam), z, unit)

    def by_column(self, beta: Matrix) -> None:
        """Results show groups, and no working coefficients."""

    def ties(self, problem: Problem) -> list[list[int]]:
        """Nothing is tied."""
        return []


class _GroupConditions:
    def __init__(self, penalty: GroupPenalty, problem: Problem) -> None:
        self.problem, self.theta = problem, penalty.theta
        self.lambda_max, self._strength = penalty.lambda_max(problem), penalty.strength(problem)
        self.lets_go = not self._strength.ridge and bool(self.theta or self._strength.rate)
        self._needs_factor = False

    def entries(self, smooth: Matrix, lam: float) -> Vector:
        return lam + self.problem.norm.excess(smooth, lam)

    def residuals(self, working: WorkingSet, z: Matrix, smooth: Matrix, lambdas: Vector) -> Matrix:
        return self.problem.norm.residuals(self._strength, lambdas, working.coordinates, z, smooth)

    def solver(
        self, working: WorkingSet, past: Solutions, stopping: Stopping, control: Control
    ) -> Solve:
        """Return the methods in a chain, each taking over the λ that the one before leaves."""
        norm, at = self.problem.norm.restrict(working.groups), working.coordinates
        if control.solver == "pdhg":
            return resuming(partial(self._pdhg, at, norm, stopping), past.z[-1])

        def newton(factored: int, lambdas: Vector, z: Matrix) -> Newton:
            loss = self.problem.restricted(at, self.theta, factored)
            return Newton(loss, norm, self._strength, lambdas, z, control.progress.advance)

        most = int(norm.bounds[norm.bounds <= FACTOR_LIMIT][-1])
        cheap, budget = self._cheap_factor(norm, most)
        is_convex_quadratic = not self.problem.can_separate and not self._strength.rate
        has_pdhg = is_convex_quadratic and norm.is_plain and most == len(at)
        steps = min(stopping.max_iter, NEWTON_STEPS if has_pdhg else LONE_NEWTON_STEPS)
        current = newton(cheap, past.lambdas, past.z)

        def solve(lambdas: Vector) -> tuple[Matrix, Indices]:
            nonlocal current, cheap
            z, iterations = np.empty((0, 2, len(at))), np.empty(0, np.int64)
            if cheap < most:
                brief = stopping._replace(max_iter=min(budget, steps))
                z, iterations = current.solve(lambdas, brief, gives_up=True)
                if iterations[-1] < brief.max_iter:
                    return z, iterations
                self._needs_factor, cheap, last = True, most, lambdas[len(z) - 1 : len(z)]
                current = newton(most, last * (1 + 1e-9), z[-1:])
                z, iterations = z[:-1], iterations[:-1]
            more = current.solve(lambdas[len(z) :], stopping._replace(max_iter=steps))
            z, iterations = np.concatenate([z, more[0]]), np.append(iterations, more[1])
            rest = stopping._replace(max_iter=stopping.max_iter - steps)
            for k in (iterations >= steps).nonzero()[0] if has_pdhg and rest.max_iter else ():
                z[k : k + 1], taken = self._pdhg(at, norm, rest, lambdas[k : k + 1], z[k])
                iterations[k] += taken[0]
            return z, iterations

        return solve

    def _cheap_factor(self, norm: GroupNorm, most: int) -> tuple[int, int]:
        """Return how many coordinates to factor at first, and the steps that one λ may take."""
        sides = 2 if self.theta else 1
        step = sides * (self.problem.evaluation_cost(norm.bounds[-1]) + 100 * norm.bounds[-1])
        # With single coordinates and a constant Hessian, one factor serves many λ.
        renewals = 1.0 if self.problem.can_separate or norm.sizes().max() > 1 else 0.1
        costs = renewals * (sides * norm.bounds.astype(float)) ** 3 / 6 / step
        if self._needs_factor or costs[norm.bounds == most][0] < FACTOR_STEPS / 10:
            return most, 0
        small = int(norm.bounds[np.sum(norm.sizes() <= LARGE_GROUP)])
        if costs[norm.bounds == small][0] > FACTOR_STEPS or small > most:
            small = int(norm.sizes()[(norm.weights == 0) & (norm.sizes() <= LARGE_GROUP)].sum())
        return min(small, most), int(max(FACTOR_STEPS, costs[norm.bounds == most][0]))

    def _pdhg(
        self, at: Indices, norm: GroupNorm, stopping: Stopping, lambdas: Vector, start: Matrix
    ) -> tuple[Matrix, Indices]:
        """PDHG converges on every convex problem of least squares."""
        from grpgmc.solvers.pdhg import pdhg_path

        quadratic = self.problem.quadratic(at, self.theta, self._strength.ridge)
        assert quadratic is not None
        return pdhg_path(quadratic, norm, lambdas, start, stopping)


def resuming(solve: Callable[[Vector, Matrix], tuple[Matrix, Indices]], start: Matrix) -> Solve:
    """Return a solver that starts each call from where the last one ended."""
    start = start.copy()

    def resume(lambdas: Vector) -> tuple[Matrix, Indices]:
        z, iterations = solve(lambdas, start.copy())
        start[:] = z[-1]
        return z, iterations

    return resume
