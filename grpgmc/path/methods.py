"""The methods that solve a group penalty on a working set, from the cheapest to the surest.

1. Newton with most groups left out of its factor, where a whole factor would be costly.
2. Newton with all that fit.
3. PDHG, which converges on every convex problem of least squares.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.norms.group import GroupNorm
from grpgmc.path.driver import Solve
from grpgmc.path.solutions import Solutions
from grpgmc.path.working_set import LARGE_GROUP
from grpgmc.problem.base import Problem
from grpgmc.progress import Progress
from grpgmc.solvers.base import Stopping
from grpgmc.solvers.newton import Newton

FACTOR_LIMIT = 4_000  # The most coordinates in the Newton matrix, whose factor then takes 250 MB.
FACTOR_STEPS = 40  # About the steps that one λ takes without a factor. A costlier one is put off.
SMALL_GROUP = 16  # In coordinates, on average.
UNFACTORED_STEPS = 120  # The least that a λ may take without it, before the factor is made.
NEWTON_STEPS = 1_000  # At one λ, before PDHG is tried.
LONE_NEWTON_STEPS = 10_000  # Where there is no other method, before the λ is given up.


class WorkingProblem(NamedTuple):
    """A penalty on a working set: the coordinates ``at``, on which it has this ``norm``."""

    problem: Problem
    at: Indices
    norm: GroupNorm
    theta: float
    stopping: Stopping
    progress: Progress

    def newton(self, factored: int, lambdas: Vector, z: Matrix) -> Newton:
        """Return the iteration that carries on from some solutions."""
        loss = self.problem.restricted(self.at, self.theta, factored)
        return Newton(loss, self.norm, lambdas, z, self.progress.advance)

    def pdhg(self, lambdas: Vector, start: Matrix, spent: int = 0) -> tuple[Matrix, Indices]:
        """Solve by PDHG, with the steps that are not ``spent``."""
        from grpgmc.solvers.pdhg import pdhg_path

        quadratic = self.problem.quadratic(self.at, self.theta)
        assert quadratic is not None
        stopping = self.stopping._replace(max_iter=self.stopping.max_iter - spent)
        return pdhg_path(quadratic, self.norm, lambdas, start, stopping)

    def factor_cost(self, count: int, share: float = 1.0) -> float:
        """Return what a factor of so many coordinates costs at each λ, in steps without one.
        For a likelihood, ``share`` is that of the coordinates that are in."""
        sides = 2 if self.theta else 1
        size = len(self.at)
        step = sides * (self.problem.evaluation_cost(size) + 200 * size) + 100_000
        work = (sides * count) ** 3 / 6
        if not self.problem.is_least_squares:  # It has two triangles, and two Gram matrices.
            work = sides * (share**3 * work + count**2 * self.problem.sample.count / 8)
        # Only the groups that are in are factored, and a factor serves several λ. It serves many
        # where the Hessian is constant, and small groups without it take very many steps.
        has_small_groups = size < SMALL_GROUP * len(self.norm.weights)
        served = (300 if has_small_groups else 8) if self.problem.is_least_squares else 4
        return work / step / served


class Chain:
    """Each method takes over the λ that the one before it leaves unsettled."""

    def __init__(self, task: WorkingProblem, past: Solutions, needs_factor: bool) -> None:
        self._task = task
        self.needs_factor = needs_factor
        norm = task.norm
        self._most = self._factored = int(norm.bounds[norm.bounds <= FACTOR_LIMIT][-1])
        if not needs_factor and task.factor_cost(self._most) > FACTOR_STEPS / 10:
            leading = np.logical_and.accumulate(norm.sizes() <= LARGE_GROUP)
            small, free = norm.bounds[[leading.sum(), np.sum(leading & (norm.weights == 0))]]
            is_cheap = small <= self._most and task.factor_cost(small) <= FACTOR_STEPS
            self._factored = int(min(small if is_cheap else free, self._most))
        self._newton = task.newton(self._factored, past.lambdas, past.z)
        self._share = min(1.0, 1.25 * float(np.mean(past.z[-1, 0] != 0)))  # More will enter.

    def solve(self, lambdas: Vector) -> tuple[Matrix, Indices]:
        """Return (β, v) and the steps taken at each λ, as far as the first that Newton fails."""
        if self._factored == self._most:
            return self._with_factor(lambdas)
        task = self._task
        cost = task.factor_cost(self._most, self._share)
        steps = int(min(max(UNFACTORED_STEPS, 2 * cost), task.stopping.max_iter))
        brief = task.stopping._replace(max_iter=steps)
        z, iterations = self._newton.solve(lambdas, brief)
        if self._newton.has_converged and len(z) == len(lambdas):
            return z, iterations
        rest = lambdas[len(z) - 1 :]
        self.needs_factor = True
        self._factored = self._most
        self._newton = task.newton(self._most, rest[:1], z[-1:])
        more, taken = self._with_factor(rest)
        return np.concatenate([z[:-1], more]), np.append(iterations[:-1], taken)

    def _with_factor(self, lambdas: Vector) -> tuple[Matrix, Indices]:
        task = self._task
        is_convex_quadratic = task.problem.is_least_squares and not task.norm.concavity.rate
        has_pdhg = is_convex_quadratic and task.norm.is_plain and self._most == len(task.at)
        steps = min(task.stopping.max_iter, NEWTON_STEPS if has_pdhg else LONE_NEWTON_STEPS)
        z, iterations = self._newton.solve(lambdas, task.stopping._replace(max_iter=steps))
        if has_pdhg and steps <= iterations[-1] < task.stopping.max_iter:
            z[-1:], taken = task.pdhg(lambdas[[len(z) - 1]], z[-1], steps)
            iterations[-1] += taken[0]
        return z, iterations


class Inexact:
    """Newton's method without a factor, which is how surfaces are solved, one λ at a time.

    Their grid is too coarse to extrapolate along, so each λ starts from the last solution.
    """

    def __init__(self) -> None:
        self._last: Solutions | None = None

    def solver(self, task: WorkingProblem, past: Solutions) -> Solve:
        """Return the function that carries the path on from ``past``, on a working set.

        A λ at which more groups had to be admitted starts from its solution without them.
        """
        loss = task.problem.restricted(task.at, task.theta, 0)
        stopping = task.stopping._replace(max_iter=min(task.stopping.max_iter, NEWTON_STEPS))

        def solve(lambdas: Vector) -> tuple[Matrix, Indices]:
            start = past[-1:] if self._last is None else self._last.on(task.at)
            newton = Newton(loss, task.norm, start.lambdas, start.z, task.progress.advance, True)
            z, iterations = newton.solve(lambdas[:1], stopping)
            unknown = np.full(1, np.nan)
            self._last = Solutions(lambdas[:1], task.at, z, unknown, iterations, unknown)
            return z, iterations

        return solve


def resuming(solve: Callable[[Vector, Matrix], tuple[Matrix, Indices]], start: Matrix) -> Solve:
    """Return a solver that starts each call from where the last one ended."""
    start = start.copy()

    def resume(lambdas: Vector) -> tuple[Matrix, Indices]:
        z, iterations = solve(lambdas, start.copy())
        start[:] = z[-1]
        return z, iterations

    return resume
