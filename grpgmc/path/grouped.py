"""Paths of the group penalties: GMC, and the lasso, MCP and SCAD as the cases with θ = 0."""

from dataclasses import dataclass, field

import numpy as np

from grpgmc.arrays import Matrix, Vector
from grpgmc.norms.concave import Concavity
from grpgmc.norms.group import GroupNorm
from grpgmc.path.driver import Solve, follow
from grpgmc.path.freedom import divergences
from grpgmc.path.methods import Chain, Inexact, WorkingProblem, resuming
from grpgmc.path.solutions import Control, Solutions
from grpgmc.path.working_set import WorkingSet
from grpgmc.problem.base import Problem
from grpgmc.solvers.base import Stopping


@dataclass(frozen=True)
class GroupPenalty:
    """A group penalty with its options fixed. ``concavity`` is for a loss of curvature 1."""

    tuning: dict[str, float] = field(default_factory=dict)
    concavity: Concavity = field(default_factory=Concavity)

    @property
    def theta(self) -> float:
        """The share of the penalty's pull that is given back."""
        return self.tuning.get("theta", 0.0)

    def norm(self, problem: Problem) -> GroupNorm:
        """Return a problem's norm with the ridge and the concavity, on the problem's own scale."""
        concavity = self.concavity._replace(rate=self.concavity.rate * problem.null_curvature)
        return problem.norm.completed(self.tuning.get("ridge", 0.0), problem.ridge_unit, concavity)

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

    def degrees_of_freedom(self, problem: Problem, found: Solutions) -> Vector:
        """Return each solution's divergence, less the rank that the problem projects out."""
        df = np.full(len(found), float(len(problem.variances)))
        is_free = found.lambdas[-1] == 0 and not len(problem.norm.signs)
        is_full = is_free and self.lambda_max(problem) > 0 and problem.unpenalised.is_unique
        rest = slice(len(found) - int(is_full))
        df[rest] = divergences(problem, self.norm(problem), self.theta, found[rest])
        if is_free:  # It is then a rank, which an estimate can overshoot.
            df[-1] = min(df[-1], problem.sample.count * problem.width - problem.projected_df)
        return df

    def by_column(self, beta: Matrix) -> None:
        """Results show groups, and no working coefficients."""

    def ties(self, problem: Problem) -> list[list[int]]:
        """Nothing is tied."""
        return []


class _GroupConditions:
    def __init__(self, penalty: GroupPenalty, problem: Problem) -> None:
        self.problem = problem
        self.theta = penalty.theta
        self.lambda_max = penalty.lambda_max(problem)
        self._norm = penalty.norm(problem)
        levels_off = self._norm.lacks_ridge and bool(self.theta or self._norm.concavity.rate)
        self.may_diverge = problem.can_separate and levels_off
        self._chain: Chain | None = None
        self._inexact = Inexact()

    def entries(self, smooth: Matrix, lam: float) -> Vector:
        return lam + self.problem.norm.excess(smooth, lam)

    def residuals(self, working: WorkingSet, z: Matrix, smooth: Matrix, lambdas: Vector) -> Matrix:
        return self._norm.residuals(lambdas, working.coordinates, z, smooth)

    def solver(
        self, working: WorkingSet, past: Solutions, stopping: Stopping, control: Control
    ) -> Solve:
        at = working.coordinates
        norm = self._norm.restrict(working.groups)
        task = WorkingProblem(self.problem, at, norm, self.theta, stopping, control.progress)
        if control.solver == "pdhg":
            return resuming(task.pdhg, past.z[-1])
        if self.problem.has_surfaces:
            return self._inexact.solver(task, past)
        needs_factor = self._chain is not None and self._chain.needs_factor
        self._chain = None
        self._chain = Chain(task, past, needs_factor)  # Once the last one's memory is free.
        return self._chain.solve
