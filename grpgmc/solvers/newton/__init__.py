"""Semismooth Newton for the group penalties, for any smooth loss. `iteration` has the method."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.norms.gmc import Jacobian
from grpgmc.norms.group import GroupNorm
from grpgmc.solvers.base import ROUNDING, Stopping
from grpgmc.solvers.newton import state
from grpgmc.solvers.newton.evaluation import NONE, Compiled
from grpgmc.solvers.newton.iteration import iterate
from grpgmc.solvers.newton.krylov import KrylovSteps, Linearisable

FIRST_ROWS = 800  # The factor's room at the start. It grows by half whenever it is full.


class WorkingLoss(Linearisable, Protocol):
    """A loss on a working set."""

    theta: float
    curvature: Vector  # The rough size of the Hessian's diagonal.
    compiled: Compiled
    jacobian_cost: float  # In evaluations; 0 if the Jacobian is constant.

    def gradients(self, z: Matrix) -> tuple[Matrix, float]:
        """Return g(β) and any gap at z = (β, v), and the loss. Not called if it is compiled."""

    def jacobian(self, z: Matrix, is_exact: bool) -> tuple[Jacobian, Matrix | float]:
        """Return the Jacobian at z, on all coordinates or on the leading ones.

        Unless it ``is_exact``, it may be an approximation that costs less.

        Groups beyond them are treated as orthogonal to all others, which costs steps. For those,
        also return the diagonals of the Hessians at β and v, over ``curvature``.
        """


class Newton:
    """Follows a path on one working set, keeping its factor from call to call.

    ``lambdas`` and ``solutions`` are the latest points of the path: one at least. ``pause``
    is called several times a second, and may raise. One that ``is_inexact`` has no factor.
    """

    def __init__(
        self,
        loss: WorkingLoss,
        norm: GroupNorm,
        lambdas: Vector,
        solutions: Matrix,
        pause: Callable[[], None],
        is_inexact: bool = False,
    ) -> None:
        self._steps = KrylovSteps(loss, norm)
        self._loss = loss
        self._pause = pause
        sides, size = self._shape = 2 if loss.theta > 0 else 1, int(norm.bounds[-1])
        self._past = lambdas[-state.ORDERS :], solutions[-state.ORDERS :, :sides]
        scalars = np.zeros(1, state.SCALARS)
        blocks = np.zeros((sides, len(norm.weights)), state.BLOCK)
        blocks["weight"] = norm.weights
        blocks["weight"][1:] *= norm.relief
        blocks["relief"] = norm.relief
        blocks["within"] = norm.within
        blocks["ridge"][0] = norm.ridges
        # Where a group's coordinates differ in curvature, as a curve's do, the largest carry it.
        blocks["step"] = norm.steps(loss.curvature**2) / norm.steps(loss.curvature)
        bounds = norm.bounds + size * np.arange(sides)[:, None]
        blocks["start"] = bounds[:, :-1]
        blocks["stop"] = bounds[:, 1:]
        blocks["position"] = -1
        columns = -(-max(sides * size, state.ORDERS) // norm.width) * norm.width
        self._vectors = np.zeros((state.N_VECTORS, columns))
        self._vectors[state.SIGNS, : sides * len(norm.signs)] = np.tile(norm.signs, sides)
        self._vectors[state.CURVATURE, : sides * size] = np.tile(loss.curvature, sides)
        self._s = s = scalars[0]
        self._arrays = scalars, blocks.ravel(), self._vectors
        self._jacobian = Jacobian.of(loss.theta, NONE, NONE)
        if not is_inexact:
            self._renew(solutions[-1, :sides])
        factored = len(self._jacobian.own)
        is_symmetric = self._jacobian.at_beta is self._jacobian.at_v
        room = min(sides * factored + 1, FIRST_ROWS) ** 2 // 2 + FIRST_ROWS
        self._packed = np.empty((1 if is_symmetric else 2, room))
        self._rows = np.empty((4, 2 * sides * factored), np.int64)
        s["rate"], s["onset"], _ = norm.concavity
        s["width"] = norm.width
        s["has_within"] = norm.within.any()
        s["n_beta"] = size
        s["is_inexact"] = is_inexact
        s["factored"] = size if is_inexact else factored  # Its steps are as good as a whole one's.
        s["sides"] = sides
        s["base_objective"] = np.inf
        s["theta"] = loss.theta
        s["share"] = self._jacobian.share
        s["rounding"] = ROUNDING / 2
        s["by_column"] = not norm.is_plain
        s["signed"] = len(norm.signs) > 0
        s["jacobian_cost"] = 0.0 if is_inexact else loss.jacobian_cost
        # At θ = 1 without a ridge the block of β has no curvature of its own, and the path jumps.
        # Nor have collinear groups any once MCP or SCAD is flat, and rounding must not send a step
        # far along them.
        s["jumps"] = loss.theta > 0.999 and norm.lacks_ridge
        s["least_pivot"] = 1e-7 if loss.theta > 0.999 else 1e-9 if s["rate"] else 1e-13

    def solve(self, lambdas: Vector, stopping: Stopping) -> tuple[Matrix, Indices]:
        """Return (β, v) and the steps taken at each λ, as far as the first that fails."""
        past_lambdas, past = self._past
        sides, size = self._shape
        s = self._s
        given = len(past)
        solutions = np.zeros((given + len(lambdas), self._vectors.shape[1]))
        solutions[:given, : sides * size] = past.reshape(given, -1)
        iterations = np.zeros(len(solutions), np.int64)
        iterations[:given] = s["index"] = -1
        s["tol"], s["floor"], s["max_iter"], _ = stopping
        self._run((np.concatenate([past_lambdas, lambdas]), solutions, iterations))
        done = slice(given, s["index"])
        z = np.zeros((done.stop - given, 2, size))
        z[:, :sides] = solutions[done, : sides * size].reshape(-1, sides, size)
        self._past = lambdas[len(z) - 1 : len(z)], z[-1:, :sides].copy()
        return z, iterations[done]

    @property
    def has_converged(self) -> bool:
        """Whether the last λ that it returned met the tolerance."""
        return bool(self._s["kkt"] <= self._s["tol"])

    def _run(self, course: tuple[Vector, Matrix, Indices]) -> None:
        """Iterate, and supply what compiled code cannot: BLAS products, memory and Ctrl-C."""
        sides, size = self._shape
        s = self._s
        *arrays, kernel = self._loss.compiled
        used = self._vectors[:, : sides * size]
        loss = tuple(arrays)
        z = used[state.Z].reshape(sides, -1)
        smooth = used[state.SMOOTH].reshape(sides, -1)
        while True:
            factor = (*self._jacobian[1:], self._packed, self._rows)
            wanted = iterate(self._arrays, factor, course, loss, kernel)
            if wanted == state.GRADIENT_WANTED:
                smooth[:], s["loss"] = self._loss.gradients(z)
            elif wanted == state.JACOBIAN_WANTED:
                self._renew(z)
            elif wanted == state.STEP_WANTED:
                self._steps(s, *self._arrays[1:])
            elif wanted == state.ROOM_WANTED:
                old = self._packed
                self._packed = np.empty((len(old), old.shape[1] * 3 // 2))
                self._packed[:, : old.shape[1]] = old
            elif s["step"] == state.DONE:
                return
            self._pause()

    def _renew(self, z: Matrix) -> None:
        self._jacobian, diagonals = self._loss.jacobian(z, bool(self._s["has_stalled"]))
        outside = slice(len(self._jacobian.own), self._shape[1])
        self._vectors[state.AT_BETA : state.AT_V + 1, outside] = diagonals
