"""Semismooth Newton for the group penalties, for any smooth loss."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.penalties.group import Concavity, GroupNorm
from grpgmc.problem.curvature import Curvature
from grpgmc.solvers.base import Quadratic, Stopping
from grpgmc.solvers.newton import state
from grpgmc.solvers.newton.iteration import ADVANCE, iterate

_NOT_QUADRATIC = np.empty((0, 0)), np.empty((0, 0)), np.empty(0)


class Smooth(Protocol):
    """A loss that is evaluated in Python."""

    theta: float
    steps: Vector  # Per group, the reciprocal of its mean curvature.
    refresh_cost: float  # Of `curvature`, in evaluations; 0 if it is constant.

    def evaluate(self, z: Matrix, gradient: Matrix) -> float:
        """Fill in the two conditions' smooth parts at z = (β, v), and return the loss."""

    def curvature(self, z: Matrix) -> Curvature:
        """Return the Jacobian at z, on all coordinates or on the leading ones.

        Groups beyond them are treated as orthogonal to all others, which costs steps.
        """


class Newton:
    """Follows a path on one working set, keeping its factor from call to call.

    ``lambdas`` and ``solutions`` are the latest points of the path: one at least. ``pause``
    is called several times a second, and may raise.
    """

    def __init__(
        self,
        loss: Quadratic | Smooth,
        norm: GroupNorm,
        concavity: Concavity,
        lambdas: Vector,
        solutions: Matrix,
        pause: Callable[[], None],
    ) -> None:
        self.loss, self._pause = loss, pause
        sides, width = self._shape = 2 if loss.theta > 0 else 1, int(norm.bounds[-1])
        self._past = lambdas[-state.ORDERS :], solutions[-state.ORDERS :, :sides]
        if isinstance(loss, Quadratic):
            steps, refresh_cost = norm.steps(np.diagonal(loss.gram)), 0.0
            self._curvature = Curvature.constant(loss.gram, loss.shape, loss.theta)
        else:
            steps, refresh_cost = loss.steps, loss.refresh_cost
            self._curvature = loss.curvature(solutions[-1, :sides])
        factored = len(self._curvature.first)
        scalars, slots = np.zeros(1, state.SCALARS), np.zeros((sides, len(steps)), state.SLOT)
        slots["weight"], slots["step"], slots["position"] = norm.weights, steps, -1
        bounds = norm.bounds + width * np.arange(sides)[:, None]
        slots["start"], slots["stop"] = bounds[:, :-1], bounds[:, 1:]
        self._vectors = np.zeros((state.N_VECTORS, max(sides * width, state.ORDERS)))
        self._arrays = scalars, slots.ravel(), self._vectors
        self._packed = np.empty(min(sides * factored + 1, 1_000) ** 2 // 2 + 1)
        self._rows = np.empty((4, 2 * sides * factored), np.int64)
        self._s = s = scalars[0]
        s["width"], s["factored"], s["sides"], s["base"] = width, factored, sides, np.inf
        s["first"], s["cross"], s["second"] = self._curvature.share, loss.theta, loss.theta
        s["concavity"], s["onset"], s["refresh_cost"] = *concavity, refresh_cost
        # At θ = 1 the block of β has no curvature of its own. Nor have collinear groups once
        # MCP or SCAD is flat, and rounding must not send a step far along them.
        s["ridge"] = 1e-7 if loss.theta > 0.999 else 1e-9 if concavity.rate else 1e-12

    def solve(self, lambdas: Vector, stopping: Stopping) -> tuple[Matrix, Indices]:
        """Return (β, v) and the steps taken at each λ."""
        (past_lambdas, past), (sides, width), s = self._past, self._shape, self._s
        given = len(past)
        solutions = np.zeros((given + len(lambdas), self._vectors.shape[1]))
        solutions[:given, : sides * width] = past.reshape(given, -1)
        iterations = np.zeros(len(solutions), np.int64)
        s["tol"], s["floor"], s["max_iter"] = stopping
        s["index"], s["given"], s["request"] = 0, given, ADVANCE
        self._serve((np.concatenate([past_lambdas, lambdas]), solutions, iterations))
        z = np.zeros((len(lambdas), 2, width))
        z[:, :sides] = solutions[given:, : sides * width].reshape(-1, sides, width)
        self._past = lambdas[-1:], z[-1:, :sides].copy()
        return z, iterations[given:]

    def _serve(self, course: tuple[Vector, Matrix, Indices]) -> None:
        """Answer the iteration's requests until it is done."""
        loss, (sides, width) = self.loss, self._shape
        rows = self._vectors[:, : sides * width]
        z, gradient = rows[state.Z].reshape(sides, -1), rows[state.GRADIENT].reshape(sides, -1)
        matrices = (
            (loss.gram, loss.shape, loss.c) if isinstance(loss, Quadratic) else _NOT_QUADRATIC
        )
        factor = self._factor()
        while (request := iterate(self._arrays, factor, course, matrices)) != state.DONE:
            self._pause()
            if request == state.ROOM:
                self._packed = np.append(self._packed, np.empty(len(self._packed) // 2))
                factor = self._factor()
            elif request == state.EVALUATE and not isinstance(loss, Quadratic):
                self._s["loss"] = loss.evaluate(z, gradient)
            elif request == state.CURVATURE and not isinstance(loss, Quadratic):
                self._curvature = loss.curvature(z)
                factor = self._factor()

    def _factor(self) -> tuple[Matrix, Matrix, Matrix, Vector, Indices]:
        first, cross, second = self._curvature[:3]
        self._vectors[state.AT_BETA : state.AT_V + 1, len(first) : self._shape[1]] = (
            self._curvature.rest
        )
        return first, cross, second, self._packed, self._rows
