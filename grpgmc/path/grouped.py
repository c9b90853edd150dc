"""The group penalties: GMC, and the lasso, MCP and SCAD as the cases with θ = 0."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.path.branches import BestBranch
from grpgmc.path.driver import Solve, follow
from grpgmc.path.losses import quadratic, restricted_loss
from grpgmc.path.solutions import Control, Solutions
from grpgmc.path.working_set import LARGE_GROUP, WorkingSet
from grpgmc.penalties.group import Concavity, GroupNorm
from grpgmc.problem.curvature import divergence
from grpgmc.problem.least_squares import LeastSquares
from grpgmc.problem.likelihood import Likelihood
from grpgmc.problem.rows import Rows
from grpgmc.problem.setup import Problem
from grpgmc.solvers.base import Quadratic, Stopping
from grpgmc.solvers.newton import Newton

FACTOR_LIMIT = 4_000  # Coordinates beyond this many stay out of the Newton matrix.
SPARSE_FACTOR_LIMIT = 1_000
NEWTON_STEPS = 400  # At one λ, before another method is tried.
LONE_NEWTON_STEPS = 10_000  # Where there is no other, before the λ is given up.
DF_LIMIT = 2_000  # The most non-zero coordinates for which degrees of freedom are worked out.


@dataclass(frozen=True)
class GroupPenalty:
    """A group penalty with its options fixed. ``concavity`` is for a loss of curvature 1."""

    tuning: dict[str, float] = field(default_factory=dict)
    theta: float = 0.0
    concavity: Concavity = field(default_factory=Concavity)

    def lambda_max(self, problem: Problem) -> float:
        """Return λ₀."""
        return problem.norm.lambda_max(problem.null_gradient)

    def is_unique_at_zero(self, problem: Problem) -> bool:
        """Tell whether the unpenalised fit is unique and finite."""
        return problem.unpenalised[1]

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
        lam, point = float(point.lambdas[0]), point.without_zeros()
        working = WorkingSet.holding(
            problem.norm, point.coordinates if lam else problem.norm.bounds[:-1]
        )
        if len(working.coordinates) > DF_LIMIT:
            return np.nan
        z, norm = point.on(working.coordinates).z[0], problem.norm.restrict(working.groups)
        theta = self.theta if lam > 0 else 0.0
        curvature = problem.curvature(working.coordinates, z, theta, z.shape[1])
        return divergence(curvature, theta, norm, self.eased(problem), z, lam)

    def eased(self, problem: Problem) -> Concavity:
        """Return the concavity relative to the null model's curvature."""
        return self.concavity._replace(rate=self.concavity.rate * problem.null_curvature)


class _GroupConditions:
    def __init__(self, penalty: GroupPenalty, problem: Problem) -> None:
        self.problem, self.theta = problem, penalty.theta
        self.lambda_max, self._scales = penalty.lambda_max(problem), problem.norm.scales()
        self._concavity, self._norm = penalty.eased(problem), problem.norm

    def pressure(self, gradients: Matrix) -> Matrix:
        sizes = self._norm.norms(gradients)
        return (sizes.max(axis=-2) if self.theta else sizes[..., 0, :]) / self._scales

    def residuals(
        self, working: WorkingSet, z: Matrix, gradients: Matrix, lambdas: Vector
    ) -> Matrix:
        if not working.is_complete:
            residuals = self.pressure(gradients)  # A group with room to spare is below zero.
            residuals -= lambdas[:, None]
        else:
            residuals = np.empty((len(z), len(working.groups)))
        norm, z = self._norm.restrict(working.groups), z[:, : gradients.shape[1]]
        radius, level = norm.norms(z), lambdas[:, None, None] * norm.weights
        pull = self._concavity.slope(radius, level) / np.where(radius > 0, radius, np.inf)
        gaps = norm.norms(
            gradients[:, :, working.coordinates] + np.repeat(pull, norm.sizes(), 2) * z
        )
        gaps = np.maximum(gaps - level * (radius == 0), 0.0)
        residuals[:, working.groups] = gaps.max(axis=1) / norm.scales()
        return residuals

    def solver(
        self, working: WorkingSet, past: Solutions, stopping: Stopping, control: Control
    ) -> Solve:
        norm = self._norm.restrict(working.groups)
        if control.solver == "pdhg":
            return resuming(partial(self._pdhg, working, norm, stopping), past.z[-1])
        problem, coordinates = self.problem, working.coordinates
        small = norm.bounds[1:] <= FACTOR_LIMIT
        if isinstance(problem.sample, Rows) and not problem.sample.is_dense:
            # More sparse products cost less than a large factor.
            small &= (norm.sizes() <= LARGE_GROUP) & (norm.bounds[1:] <= SPARSE_FACTOR_LIMIT)

        def start(theta: float, lambdas: Vector, z: Matrix) -> Newton:
            loss = restricted_loss(problem, coordinates, norm, int(norm.bounds[small.sum()]), theta)
            return Newton(loss, norm, self._concavity, lambdas, z, control.progress.advance)

        if isinstance(problem, Likelihood) and self.theta > 0:
            return BestBranch(problem, norm, self.theta, start, past, stopping)
        newton = start(self.theta, past.lambdas, past.z)
        if isinstance(newton.loss, Quadratic) and self._concavity.rate == 0:
            return partial(self._newton_then_pdhg, newton, working, norm, stopping)
        most = min(stopping.max_iter, LONE_NEWTON_STEPS)
        return partial(newton.solve, stopping=stopping._replace(max_iter=most))

    def _newton_then_pdhg(
        self,
        newton: Newton,
        working: WorkingSet,
        norm: GroupNorm,
        stopping: Stopping,
        lambdas: Vector,
    ) -> tuple[Matrix, Indices]:
        """PDHG converges on every convex problem, so it finishes whatever Newton leaves."""
        first = stopping._replace(max_iter=min(stopping.max_iter, NEWTON_STEPS))
        rest = stopping._replace(max_iter=stopping.max_iter - first.max_iter)
        z, iterations = newton.solve(lambdas, first)
        for k in (iterations >= NEWTON_STEPS).nonzero()[0] if rest.max_iter else ():
            z[k : k + 1], more = self._pdhg(working, norm, rest, lambdas[k : k + 1], z[k])
            iterations[k] += more[0]
        return z, iterations

    def _pdhg(
        self,
        working: WorkingSet,
        norm: GroupNorm,
        stopping: Stopping,
        lambdas: Vector,
        start: Matrix,
    ) -> tuple[Matrix, Indices]:
        from grpgmc.solvers.pdhg import pdhg_path

        assert isinstance(self.problem, LeastSquares)
        return pdhg_path(
            quadratic(self.problem, working.coordinates, self.theta), norm, lambdas, start, stopping
        )


def resuming(solve: Callable[[Vector, Matrix], tuple[Matrix, Indices]], start: Matrix) -> Solve:
    """Return a solver that starts each call from where the last one ended."""
    start = start.copy()

    def resume(lambdas: Vector) -> tuple[Matrix, Indices]:
        z, iterations = solve(lambdas, start.copy())
        start[:] = z[-1]
        return z, iterations

    return resume
