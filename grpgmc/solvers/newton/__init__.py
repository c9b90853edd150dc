"""Semismooth Newton for the group penalties, for any smooth loss."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.compiling import kernel
from grpgmc.norms.group import Concavity, GroupNorm
from grpgmc.problem.curvature import Curvature
from grpgmc.solvers.base import Quadratic, Stopping
from grpgmc.solvers.dense import BAND, add_band, assign, clear
from grpgmc.solvers.newton.iteration import BUDGET, NOWHERE, respond
from grpgmc.solvers.newton.point import remember
from grpgmc.solvers.newton.state import (
    CURVATURE,
    DONE,
    EVALUATE,
    GRADIENT,
    MEMORY,
    N_VECTORS,
    ORDERS,
    SCALARS,
    SPARE,
    State,
    Z,
)

_NO_MATRIX, _NO_VECTOR = np.empty((0, 0)), np.empty(0)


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
        self._pause = pause
        self.loss, self._sides = loss, 2 if loss.theta > 0 else 1
        self._width = int(norm.bounds[-1])
        if isinstance(loss, Quadratic):
            steps, refresh_cost = norm.steps(np.diagonal(loss.gram)), 0.0
            curvature = Curvature.constant(loss.gram, loss.shape, loss.theta)
        else:
            steps, refresh_cost = loss.steps, loss.refresh_cost
            curvature = loss.curvature(solutions[-1, : self._sides])
        self._state = _allocate(norm, steps, self._sides, curvature)
        self._scalars = s = self._state.scalars[0]
        s["width"], s["sides"], s["refresh_cost"] = self._width, self._sides, refresh_cost
        s["first"], s["cross"], s["second"] = curvature.share, loss.theta, loss.theta
        s["base"] = np.inf
        s["concavity"], s["onset"] = concavity
        # At θ = 1 the block of β has no curvature of its own, and a pivot needs some.
        s["ridge"] = 1e-7 if loss.theta > 0.999 else 1e-12
        self._past = lambdas[-ORDERS:], solutions[-ORDERS:, : self._sides]

    def solve(self, lambdas: Vector, stopping: Stopping) -> tuple[Matrix, Indices]:
        """Return (β, v) and the steps taken at each λ."""
        past_lambdas, past = self._past
        self._past = past_lambdas[:0], past[:0]
        solutions = np.empty((len(past) + len(lambdas), self._sides, self._width))
        solutions[: len(past)] = past
        iterations = np.zeros(len(solutions), dtype=np.int64)
        state = self._state._replace(
            lambdas=np.concatenate([past_lambdas, lambdas]),
            solutions=solutions.reshape(len(solutions), -1),
            iterations=iterations,
        )
        s = self._scalars
        s["tol"], s["floor"], s["max_iter"] = stopping
        s["index"], s["request"] = -1 - len(past), EVALUATE
        if isinstance(self.loss, Quadratic):
            while _advance(tuple(state), self.loss.gram, self.loss.shape, self.loss.c) != DONE:
                self._pause()
        else:
            self._serve(self.loss, state)
        z = np.zeros((len(lambdas), 2, self._width))
        z[:, : self._sides] = solutions[len(past) :]
        return z, iterations[len(past) :]

    def _serve(self, loss: Smooth, state: State) -> None:
        z, gradient = (state.vectors[row].reshape(self._sides, -1) for row in (Z, GRADIENT))
        fields = tuple(state)
        with np.errstate(over="ignore", invalid="ignore"):  # A trial step may overflow.
            while (request := _advance(fields, _NO_MATRIX, _NO_MATRIX, _NO_VECTOR)) != DONE:
                self._pause()
                if request == EVALUATE:
                    self._scalars["loss"] = loss.evaluate(z, gradient)
                elif request == CURVATURE:
                    fresh = loss.curvature(z)
                    state.first[:], state.cross[:], state.second[:] = fresh[:3]
                    state.diagonal[:, len(fresh.first) :] = fresh.rest


def _allocate(norm: GroupNorm, steps: Vector, sides: int, curvature: Curvature) -> State:
    width, n_slots = int(norm.bounds[-1]), sides * len(steps)
    size, capacity = sides * width, sides * len(curvature.first)
    diagonal = np.ones((2, width))
    diagonal[:, len(curvature.first) :] = curvature.rest
    return State(
        scalars=np.zeros(1, SCALARS),
        lambdas=_NO_VECTOR,
        solutions=_NO_MATRIX,
        iterations=np.empty(0, np.int64),
        differences=np.zeros((ORDERS, size)),
        nodes=np.zeros(ORDERS),
        bounds=np.concatenate([norm.bounds, norm.bounds[1:] + width][:sides]),
        weights=np.concatenate([norm.weights] * sides),
        steps=np.concatenate([steps] * sides),
        radius=np.zeros(n_slots),
        position=np.full(n_slots, -2),
        order=np.empty(n_slots, np.int64),
        bends=np.zeros((n_slots, 3)),
        vectors=np.zeros((N_VECTORS, size)),
        history=np.empty((2 * MEMORY, size)),
        first=curvature.first,
        cross=curvature.cross,
        second=curvature.second,
        diagonal=diagonal,
        packed=np.empty(capacity * (capacity + 1) // 2),
        signs=np.empty(capacity),
        rows=np.empty((3, capacity), np.int64),
        block=np.zeros((4, capacity)),
    )


@kernel
def _advance(fields: Any, gram: Matrix, shape: Matrix, c: Vector) -> int:
    """Iterate until Python is needed. A quadratic loss, if given, is evaluated here."""
    state = State(*fields)  # numba reads a plain tuple much faster than a named one.
    s, vectors = state.scalars[0], state.vectors
    z, gradient, gap = vectors[Z], vectors[GRADIENT], vectors[SPARE]
    width, s.work = len(c), 0.0
    if s.index < 0:
        for k in range(-1 - s.index):
            assign(z, 1.0, state.solutions[k])
            remember(state, state.lambdas[k])
        s.index, s.trusted = -2 - s.index, NOWHERE
    while True:
        respond(state)
        if s.request != EVALUATE or width == 0:
            return s.request
        clear(gradient)
        for i in range(len(z) - width):
            gap[i] = s.cross * (z[width + i] - z[i])
        for start in range(0, width, BAND):
            add_band(gradient[:width], z, gram, start)
            if s.sides == 2:
                add_band(gradient[width:], gap, shape, start)
        s.loss = 0.0
        for i in range(width):
            s.loss += z[i] * (0.5 * gradient[i] - c[i])
            gradient[i] += (gradient[width + i] if s.sides == 2 else 0.0) - c[i]
        s.work += len(z) * width
        if s.work > BUDGET:
            return s.request
