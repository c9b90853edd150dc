"""Keep group GMC for binary and count responses on its best branch of stationary pairs.

The problem in v need not be convex. With a rare class the pair that starts at λ₀ can stay at
a poor local minimum in v, while β grows without bound. Every stationary pair's saddle value
is a lower bound on the least objective, so of two pairs the one with the larger is kept.
"""

from collections.abc import Callable

import numpy as np

from grpgmc.arrays import Indices, Mask, Matrix, Vector
from grpgmc.path.solutions import Solutions
from grpgmc.penalties.group import GroupNorm
from grpgmc.problem.likelihood import Likelihood
from grpgmc.solvers.base import Stopping
from grpgmc.solvers.newton import Newton

STRIDE = 8  # Values of λ between two looks for a better branch.
BENT = 0.02  # The share of negative curvature in v from which another branch is sought.
QUICK_STEPS, PATIENT_STEPS = 60, 1_000


class BestBranch:
    """Follows a path, and looks for another pair wherever this one is in doubt.

    ``start`` makes the Newton iteration for a θ, from some λ and their solutions.
    """

    def __init__(
        self,
        problem: Likelihood,
        norm: GroupNorm,
        theta: float,
        start: Callable[[float, Vector, Matrix], Newton],
        past: Solutions,
        stopping: Stopping,
    ) -> None:
        self._problem, self._norm, self._theta, self._start = problem, norm, theta, start
        self._coordinates, self._stopping, self._sound = past.coordinates, stopping, past.z[-1]
        self._newton = start(theta, past.lambdas, past.z)

    def __call__(self, lambdas: Vector) -> tuple[Matrix, Indices]:
        """Return (β, v) and the steps taken at each λ."""
        parts = [self._stride(lambdas[k : k + STRIDE]) for k in range(0, len(lambdas), STRIDE)]
        z, iterations = map(np.concatenate, zip(*parts, strict=True))
        return z, iterations

    def _stride(self, lambdas: Vector) -> tuple[Matrix, Indices]:
        z, iterations, solved = self._run(self._newton, lambdas, QUICK_STEPS)
        if not solved.all() or self._saddle(z[-1], lambdas[-1])[1] > BENT:
            other = None
            for k in reversed(range(len(lambdas))):
                if other is None and solved[k] and k + 1 < len(lambdas):
                    continue
                other = other or self._from_the_lasso(lambdas[k])
                found, steps, done = self._run(other, lambdas[k : k + 1], PATIENT_STEPS)
                iterations[k] = min(iterations[k] + steps[0], self._stopping.max_iter)
                if solved[k] and not (done[0] and self._is_better(found[0], z[k], lambdas[k])):
                    other = None
                    continue
                z[k], solved[k] = found[0], done[0]
                if k + 1 == len(lambdas):
                    self._newton = self._start(self._theta, lambdas[k:], z[k:].copy())
        if solved.any():
            self._sound = z[solved][-1]
        return z, iterations

    def _from_the_lasso(self, lam: float) -> Newton:
        """Return the iteration that starts with both β and v at the group lasso's solution."""
        at = np.array([lam])
        z = self._run(self._start(0.0, at, self._sound[None, ::-1]), at, PATIENT_STEPS)[0]
        z[:, 1] = z[:, 0]
        return self._start(self._theta, at, z)

    def _run(self, newton: Newton, lambdas: Vector, most: int) -> tuple[Matrix, Indices, Mask]:
        stopping = self._stopping._replace(max_iter=min(most, self._stopping.max_iter))
        z, iterations = newton.solve(lambdas, stopping)
        return z, iterations, iterations < stopping.max_iter

    def _is_better(self, z: Matrix, than: Matrix, lam: float) -> bool:
        value, rival = self._saddle(z, lam)[0], self._saddle(than, lam)[0]
        return value > rival + 1e-7 * lam * float(self._norm.norms(z[0]) @ self._norm.weights)

    def _saddle(self, z: Matrix, lam: float) -> tuple[float, float]:
        smooth, bent = self._problem.saddle(self._coordinates, z, self._theta)
        in_beta, in_v = self._norm.norms(z) @ self._norm.weights
        return smooth + lam * (in_beta - in_v), bent
