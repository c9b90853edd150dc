"""Inexact Newton steps (Dembo, Eisenstat and Steihaug, 1982), for working sets of surfaces."""

import os
from typing import Protocol

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector, runs
from grpgmc.norms.curvature import PenaltyHessian
from grpgmc.norms.group import GroupNorm
from grpgmc.solvers.newton import state
from grpgmc.solvers.newton.factor import SEED
from grpgmc.solvers.newton.system import Head, LossHessian, Preconditioner, solution

ROOM = int(os.environ.get("ROOM", 400))
MOST_ROOM = 2_000  # The factor of β and v then takes 130 MB.
WEAK = float(os.environ.get("WEAK", 0.1))
CAP = float(os.environ.get("CAP", 3))
PRODUCTS = 40
LOOSEST = float(os.environ.get("ETA", 0.1))


class Linearisable(Protocol):
    """A loss on a working set, whose Hessian can be had on some of its coordinates."""

    theta: float
    curvature: Vector

    def hessian(self, z: Matrix, places: Indices) -> LossHessian:
        """Return the derivative at z on some whole groups, outside which z is zero."""

    def head(self, z: Matrix, places: Indices) -> Head:
        """Return the Hessian near z among some whole columns, as a matrix."""


def head_places(
    norm: GroupNorm, lam: float, z: Matrix, curvature: Vector, room: int = ROOM
) -> Indices:
    """Return the first coordinates of each group: those where the loss's curvature matters most."""
    sizes = norm.sizes()
    largest = np.maximum.reduceat(curvature, norm.bounds[:-1])
    across = lam * norm.weights / np.maximum(norm.norms(z).max(axis=0), 1e-300)
    # A small group may grow, and along itself it has no curvature but the loss's.
    share = curvature / np.repeat(np.minimum(across, CAP * largest) + 1e-300, sizes)
    least = max(WEAK * ROOM / room, np.sort(share)[::-1][room:][:1].sum())
    counts = np.add.reduceat(share > least, norm.bounds[:-1])
    return runs(norm.bounds[:-1], np.minimum(-(-counts // norm.width) * norm.width, sizes))


class KrylovSteps:
    """Writes the step in u, each time that the iteration asks for one."""

    def __init__(self, loss: Linearisable, norm: GroupNorm) -> None:
        self._loss = loss
        self._norm = norm
        self._room = ROOM
        self._lam = np.inf  # At which the head was chosen.
        self._is_in = np.empty(0, dtype=bool)  # For the preconditioner, as is the next.
        self._kkt = np.inf

    def __call__(self, s: state.Scalars, blocks: state.Block, vectors: Matrix) -> None:
        sides = int(s["sides"])
        blocks = blocks.reshape(sides, -1)
        whole = vectors[:, : sides * s["n_beta"]].reshape(len(vectors), sides, -1)
        if s["lam"] != self._lam:
            self._lam = s["lam"]
            places = head_places(
                self._norm, self._lam, whole[state.Z], self._loss.curvature, self._room
            )
            self._head = self._loss.head(whole[state.Z], places)
            self._is_in = self._is_in[:0]

        is_in = blocks["radius"] != state.OUT
        groups = is_in.any(axis=0).nonzero()[0]
        norm = self._norm.restrict(groups)
        sizes = norm.sizes()
        at = runs(self._norm.bounds[groups], sizes)
        z, u, residual = (whole[row][:, at] for row in (state.Z, state.U, state.RESIDUAL))
        blocks = blocks[:, groups]

        # A group that is entering is taken at a small radius, as in the factor.
        threshold = blocks["step"] * self._lam * norm.weights * (1 - norm.within)
        radius = np.maximum(blocks["radius"], SEED * threshold) * is_in[:, groups]
        axis = u / np.repeat(np.maximum(norm.norms(u), 1e-300), sizes, axis=1)
        moving = np.repeat(is_in[:, groups], sizes, axis=1)
        if s["by_column"]:
            moving &= (z != 0) | (residual != 0)
        damping = np.repeat((s["damping"] + s["shift"]) / blocks["step"][0], sizes)
        penalties = []
        for side, point in enumerate(axis * np.repeat(radius, sizes, axis=1)):
            found = PenaltyHessian.at(norm, self._lam, point, has_ridge=side == 0)
            penalties.append(found._replace(moving=moving[side], diagonal=found.diagonal + damping))

        theta = self._loss.theta
        loss = self._loss.hessian(whole[state.Z], at)
        if (
            s["by_column"]
            or self._kkt > float(os.environ.get("FRESH", 0.03))
            or not np.array_equal(is_in, self._is_in)
        ):
            head = self._head.on(at)
            self._preconditioner = Preconditioner(theta, loss.diagonal, penalties, head)
            self._is_in = is_in
            self._kkt = s["kkt"]
        # A step need be no more exact than its own error will be, nor than the last one must be.
        tolerance = min(
            LOOSEST, max(s["kkt"] ** float(os.environ.get("POW", 0.5)), 0.3 * s["tol"] / s["kkt"])
        )
        (step,), count = solution(
            theta, loss, penalties, self._preconditioner, -residual[None], tolerance, PRODUCTS
        )
        if count == PRODUCTS and self._room < MOST_ROOM:
            self._room = min(2 * self._room, MOST_ROOM)
            self._lam = np.inf

        along = np.repeat(np.add.reduceat(step * axis, norm.bounds[:-1], axis=1), sizes, axis=1)
        turn = np.repeat(threshold / np.maximum(radius, 1e-300) * (sizes > 1), sizes, axis=1)
        whole[state.STEP] = 0.0
        whole[state.STEP][:, at] = np.where(
            moving, step + turn * moving * (step - along * axis), 0.0
        )
        whole[state.FREE][:, at] = moving
