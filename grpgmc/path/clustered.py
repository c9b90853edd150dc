"""The penalties that find their own groups: OSCAR, its Moreau enhancement, and LME-OSCAR."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.norms.sorted_l1 import SortedNorm, cluster_labels, oscar_weights
from grpgmc.path.driver import Solve, follow, unpenalised
from grpgmc.path.methods import resuming
from grpgmc.path.solutions import Control, Solutions, joined
from grpgmc.path.tied import Tied, tied
from grpgmc.path.working_set import WorkingSet
from grpgmc.problem.base import Problem
from grpgmc.problem.least_squares import LeastSquares
from grpgmc.solvers import lme
from grpgmc.solvers.base import Stopping
from grpgmc.solvers.oscar import oscar_path
from grpgmc.solvers.pdhg import pdhg_path

FEWEST_IN_BATCH = 5  # LME-OSCAR's λ that share one set-up, between two reports of progress.


@dataclass(frozen=True)
class SortedPenalty:
    """OSCAR with its options fixed: ``tuning`` holds rho, theta and tie."""

    tuning: dict[str, float]

    def lambda_max(self, problem: Problem) -> float:
        """Return λ₀."""
        c = self._tied(problem).problem.c
        return self._norm(len(c)).lambda_max(c)

    def ends_unpenalised(self, problem: Problem) -> bool:
        """Tell whether its fit at λ = 0 is the problem's own, as it is without ties."""
        return self._tied(problem).averaging is None

    def by_column(self, beta: Matrix) -> Matrix:
        """Return the working coefficients, whose equal magnitudes are the clusters."""
        return beta

    def ties(self, problem: Problem) -> list[list[int]]:
        """Return the sets of coordinates that are tied in advance."""
        return self._tied(problem).clusters

    def tolerance(self, control: Control) -> float:
        """Return the largest ``kkt`` of a converged fit."""
        return control.tol

    def solve(
        self, problem: Problem, lambdas: Vector, control: Control, start: Solutions | None = None
    ) -> Solutions:
        """Return the solutions at decreasing λ. Ties that give the same clusters share them."""
        variant = self._tied(problem)
        key = self.tuning["rho"], self.tuning.get("theta"), control.tol, lambdas.tobytes()
        if key in variant.solved:
            control.progress.advance(len(lambdas))
        else:
            found = self._solve(variant.problem, lambdas, control, start)
            variant.solved[key] = _shared(found, variant.averaging)
        return variant.solved[key]

    def degrees_of_freedom(self, problem: Problem, found: Solutions) -> Vector:
        """Return each solution's number of clusters."""
        return np.array([cluster_labels(beta).max(initial=-1) + 1.0 for beta in found.z[:, 0]])

    def _solve(
        self, problem: LeastSquares, lambdas: Vector, control: Control, start: Solutions | None
    ) -> Solutions:
        conditions = _SortedConditions(problem, self._norm(len(problem.c)), self.tuning["theta"])
        return follow(conditions, lambdas, control, start)

    def _norm(self, size: int) -> SortedNorm:
        return SortedNorm(oscar_weights(size, self.tuning["rho"]))

    def _tied(self, problem: Problem) -> Tied:
        assert isinstance(problem, LeastSquares)
        return tied(problem, self.tuning["tie"])


class DiscretePenalty(SortedPenalty):
    """LME-OSCAR: ``tuning`` holds rho and tie. Every λ starts from zero, by definition."""

    def lambda_max(self, problem: Problem) -> float:
        """Return the smallest λ at which zero is a fixed point."""
        problem = self._tied(problem).problem
        if not problem.c.any():
            return 0.0
        return lme.lme_lambda_max(problem.c, self._norm(len(problem.c)).weights, _step(problem))

    def tolerance(self, control: Control) -> float:
        """Return the largest relative change at a fixed point."""
        return lme.TOLERANCE

    def _solve(
        self, problem: LeastSquares, lambdas: Vector, control: Control, start: Solutions | None
    ) -> Solutions:
        norm = self._norm(len(problem.c))
        coordinates = np.arange(len(problem.c))
        if not problem.c.any():
            return follow(_SortedConditions(problem, norm, 0.0), lambdas, control)
        pieces = []
        positive = lambdas[lambdas > 0]
        root = problem.gram.root
        batch = max(FEWEST_IN_BATCH, 100_000 // root.size)
        for part in (positive[k : k + batch] for k in range(0, len(positive), batch)):
            beta, iterations, change = lme.lme_path(
                root, problem.c, norm.weights, part, _step(problem), control.max_iter
            )
            z = np.stack([beta, beta], axis=1)
            deviance = problem.gradients(coordinates, z[:, :1])[1]
            pieces.append(Solutions(part, coordinates, z, change, iterations, deviance))
            control.progress.advance(len(part))
        if len(positive) < len(lambdas):
            last = unpenalised(problem, norm.lambda_max(problem.c))
            pieces.append(replace(last, kkt=last.kkt * lme.TOLERANCE / control.tol))
        return joined(pieces)


def _step(problem: LeastSquares) -> float:
    return problem.remembered("step", lambda: lme.lme_step(problem.gram.root))


def _shared(found: Solutions, averaging: sparse.csr_array | None) -> Solutions:
    """Give tied columns one magnitude, which leaves the fit and the optimality as they are."""
    if averaging is None:
        return found
    everything = np.arange(averaging.shape[0])
    z = found.on(everything).z
    flat = z.reshape(-1, len(everything))
    means = (averaging @ flat.T).T
    # Members that are equal already keep their exact value, and so stay in their cluster.
    exact = np.where(np.abs(means - flat) <= 1e-13 * np.abs(flat), flat, means)
    return replace(found, coordinates=everything, z=exact.reshape(z.shape))


class _SortedConditions:
    may_diverge = False

    def __init__(self, problem: LeastSquares, norm: SortedNorm, theta: float) -> None:
        self.problem = problem
        self.theta = theta
        self._norm = norm
        self.lambda_max = norm.lambda_max(problem.c)
        self._step = 1.0

    def entries(self, smooth: Matrix, lam: float) -> Vector:
        sizes = np.abs(smooth).max(axis=0)
        sizes[np.argsort(-sizes)] /= np.maximum(self._norm.weights, 1e-9)
        return sizes

    def residuals(self, working: WorkingSet, z: Matrix, smooth: Matrix, lambdas: Vector) -> Matrix:
        sides = smooth.shape[1]
        full = np.zeros(smooth.shape)
        full[:, :, working.coordinates] = z[:, :sides]
        each = [
            self._norm.residuals(full[:, s], smooth[:, s], lambdas, self._step)
            for s in range(sides)
        ]
        return np.maximum.reduce(each)

    def solver(
        self, working: WorkingSet, past: Solutions, stopping: Stopping, control: Control
    ) -> Solve:
        restricted = self.problem.quadratic(working.coordinates, self.theta)
        self._step = 1 / np.mean(np.diagonal(restricted.gram))
        norm = self._norm.restrict(working.groups)
        earlier = (past.lambdas[-2:], past.z[-2:])
        if control.solver == "pdhg":
            return resuming(partial(pdhg_path, restricted, norm, stopping=stopping), past.z[-1])

        def resume(lambdas: Vector) -> tuple[Matrix, Indices]:
            nonlocal earlier
            known, points = earlier
            z, iterations = oscar_path(restricted, norm, lambdas, points[-1], stopping, earlier)
            earlier = (
                np.append(known, lambdas[: len(z)])[-2:],
                np.concatenate([points, z[-2:]])[-2:],
            )
            return z, iterations

        return resume
