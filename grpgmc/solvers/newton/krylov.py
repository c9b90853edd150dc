"""Inexact Newton steps (Dembo, Eisenstat and Steihaug, 1982), for working sets of surfaces."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from grpgmc.arrays import Indices, Mask, Matrix, Vector, runs
from grpgmc.norms.concave import Concavity
from grpgmc.norms.curvature import PenaltyHessian
from grpgmc.norms.group import GroupNorm
from grpgmc.solvers.newton import state
from grpgmc.solvers.newton.factor import SEED
from grpgmc.solvers.newton.radial import Radial
from grpgmc.solvers.newton.system import Head, LossHessian, Preconditioner, newton_product, solution

# The heads' factor may cost as much as so many products. On real tables a larger one saved fewer
# products than it cost.
FACTOR_PRODUCTS = 4
GRAM_PRODUCTS = 12  # Their Hessian, which serves every step at one λ, may cost so many.
MOST_HEAD = 3_000  # Coordinates of β and v. Their factor then takes 36 MB.
WEAK = 0.03  # A coordinate whose loss has less of the penalty's curvature gains nothing as a head.
SMALL_GROUP = (
    3.0  # A group that is still small is taken to have so many times the loss's curvature.
)
LOOSEST = 0.3  # The share of the residual that a step may leave, far from the solution.
FEW_PRODUCTS = 12  # A step that needs more is a sign of groups that are nearly copies.
MOST_PRODUCTS = 150  # In one step. GMRES keeps two vectors for each.
MOST_RADIAL = 25_000_000  # Entries in the predictors of all groups, which take 200 MB.
LARGEST_SHIFT = 0.01  # Of the loss's curvature. More would hold back the rough coordinates.


class Linearisable(Protocol):
    """A loss on a working set, whose Hessian can be had on some of its coordinates."""

    theta: float
    curvature: Vector
    entries: int  # Of a linear predictor.

    def hessian(self, z: Matrix, places: Indices) -> LossHessian:
        """Return the derivative at z on some whole groups, outside which z is zero."""

    def head(self, z: Matrix, places: Indices) -> Head:
        """Return the Hessian near z among some whole columns, as a matrix."""


def head_of(loss: Linearisable, norm: GroupNorm, lam: float, z: Matrix, moving: Indices) -> Head:
    """Return the Hessian among the first coordinates of each group: those where the loss's
    curvature is largest against the penalty's. A product is to be on the ``moving`` groups."""
    sizes = norm.sizes()
    # A product's time, in the multiplications of a factor: the rows, the vectors and Python.
    product = 340 * len(moving) * (loss.entries + 1_000) + 3_000 * sizes[moving].sum() + 6_000_000
    factored = min(np.cbrt(3 * FACTOR_PRODUCTS * product), MOST_HEAD) / len(z)
    room = int(min(factored, np.sqrt(2 * GRAM_PRODUCTS * product / loss.entries)))
    weights = norm.weights * (norm.relief if len(z) > 1 else 1.0)
    across = lam * weights / np.maximum(norm.norms(z).max(axis=0), 1e-300)
    largest = np.maximum.reduceat(loss.curvature, norm.bounds[:-1])
    share = loss.curvature / np.repeat(np.minimum(across, SMALL_GROUP * largest) + 1e-300, sizes)
    least = max(WEAK, np.sort(share)[::-1][room:][:1].sum())
    counts = np.add.reduceat(share > least, norm.bounds[:-1])
    whole_columns = np.minimum(-(-counts // norm.width) * norm.width, sizes)
    return loss.head(z, runs(norm.bounds[:-1], whole_columns))


class _Point(NamedTuple):
    """The iteration's point on the groups that are in on either side, with a row for each side."""

    groups: Indices
    at: Indices  # Their coordinates in the working set.
    norm: GroupNorm
    moving: Mask
    axes: Matrix  # Each group's direction, as a unit vector.
    radii: Matrix
    thresholds: Matrix  # By how much each group's u is longer than its z.
    residual: Matrix


class KrylovSteps:
    """Writes the step in u, each time that the iteration asks for one at one λ."""

    def __init__(self, loss: Linearisable, norm: GroupNorm) -> None:
        self._loss = loss
        self._norm = norm
        self._head: Head | None = None
        self._has_near_copies = False
        self._radial: tuple[float, Indices, Radial] | None = None  # With its merit and groups.

    def __call__(self, s: state.Scalars, blocks: state.Block, vectors: Matrix) -> None:
        sides = int(s["sides"])
        blocks = blocks.reshape(sides, -1)
        whole = vectors[:, : sides * s["n_beta"]].reshape(len(vectors), sides, -1)
        point = self._point(s, blocks, whole)
        if self._head is None:
            self._head = head_of(self._loss, self._norm, s["lam"], whole[state.Z], point.groups)

        # A shift that falls with the residual keeps the steps short where the problem is flat.
        shift = min(np.sqrt(s["merit"] / (s["extent"] + 1e-300)), LARGEST_SHIFT)
        damping = (s["damping"] + shift) / blocks["step"][0, point.groups]
        loss = self._loss.hessian(whole[state.Z], point.at)
        step = self._step(s, loss, point, _penalties(point, s["lam"], damping, is_convex=False))
        if point.norm.concavity.rate and not np.sum(step * point.residual) < 0:
            step = self._step(s, loss, point, _penalties(point, s["lam"], damping, is_convex=True))

        # Δu = Δz + (threshold/‖z‖)(I − ẑẑᵀ)Δz.
        sizes = point.norm.sizes()
        along = np.add.reduceat(step * point.axes, point.norm.bounds[:-1], axis=1)
        across = step - np.repeat(along, sizes, axis=1) * point.axes
        turn = point.thresholds / np.maximum(point.radii, 1e-300) * (sizes > 1)
        step += np.repeat(turn, sizes, axis=1) * point.moving * across
        whole[state.STEP] = 0.0
        whole[state.STEP][:, point.at] = np.where(point.moving, step, 0.0)
        whole[state.FREE][:, point.at] = point.moving

    def _point(self, s: state.Scalars, blocks: state.Block, whole: Matrix) -> _Point:
        groups = (blocks["radius"] != state.OUT).any(axis=0).nonzero()[0]
        blocks = blocks[:, groups]
        is_in = blocks["radius"] != state.OUT
        norm = self._norm.restrict(groups)
        sizes = norm.sizes()
        at = runs(self._norm.bounds[groups], sizes)
        z, u, residual = (whole[row][:, at] for row in (state.Z, state.U, state.RESIDUAL))
        moving = np.repeat(is_in, sizes, axis=1)
        if s["by_column"]:
            moving &= (z != 0) | (residual != 0)
        axes = u / np.repeat(np.maximum(norm.norms(u), 1e-300), sizes, axis=1)
        thresholds = blocks["step"] * s["lam"] * blocks["weight"] * (1 - norm.within)
        # A group that is entering is taken at a small radius, as in the factor.
        radii = np.maximum(blocks["radius"], SEED * thresholds) * is_in
        return _Point(groups, at, norm, moving, axes, radii, thresholds, residual)

    def _step(
        self, s: state.Scalars, loss: LossHessian, point: _Point, penalties: list[PenaltyHessian]
    ) -> Matrix:
        """Return the step in z."""
        assert self._head is not None
        theta = self._loss.theta
        head = self._head.on(point.at)
        preconditioner: Callable[[Matrix], Matrix]
        preconditioner = Preconditioner(theta, loss.diagonal, penalties, head)
        # A step need be no more exact than its own error will be, nor than the last one must be.
        tolerance = min(LOOSEST, max(np.sqrt(s["kkt"]), 0.3 * s["tol"] / s["kkt"]))
        times = newton_product(theta, loss.times, penalties)
        solve = partial(solution, times, -(point.residual * point.moving)[None], tolerance)
        if point.radii.size * self._loss.entries > MOST_RADIAL:
            return solve(preconditioner, MOST_PRODUCTS)[0][0]
        if not self._has_near_copies:
            steps, is_solved = solve(preconditioner, FEW_PRODUCTS)
            if is_solved:
                return steps[0]
            self._has_near_copies = True
        radial = self._radial_at(s["merit"], loss, point)
        corrected = radial.correcting(preconditioner, theta, loss, penalties, head, point.axes)
        return solve(corrected, MOST_PRODUCTS)[0][0]

    def _radial_at(self, merit: float, loss: LossHessian, point: _Point) -> Radial:
        """The same point comes back with fewer groups, once some have been turned away."""
        kept = self._radial
        if kept is None or kept[0] != merit or not np.isin(point.groups, kept[1]).all():
            radial = Radial.along(loss, point.norm.bounds, point.axes * point.moving)
            self._radial = kept = merit, point.groups, radial
        return kept[2].among(np.isin(kept[1], point.groups))


def _penalties(point: _Point, lam: float, damping: Vector, is_convex: bool) -> list[PenaltyHessian]:
    """Return the penalty's Hessian on each side. MCP and SCAD can make a step climb, and then
    the group lasso's Hessian stands in for theirs."""
    norm = point.norm._replace(concavity=Concavity()) if is_convex else point.norm
    sizes = norm.sizes()
    penalties = []
    for side, z in enumerate(point.axes * np.repeat(point.radii, sizes, axis=1)):
        found = PenaltyHessian.at(norm, lam, z, is_beta=side == 0)
        diagonal = found.diagonal + np.repeat(damping, sizes)
        penalties.append(found._replace(moving=point.moving[side], diagonal=diagonal))
    return penalties
