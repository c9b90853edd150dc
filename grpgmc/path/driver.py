"""Follow a path on a working set of groups, and certify every point against all groups.

Several λ are solved on the working set and then checked together, because one product of X
with many vectors costs little more than with one. Where a group outside violates its
condition, the worst few are admitted and the path resumes from there. The strong rule would
admit thousands of groups on equicorrelated data.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from grpgmc.arrays import Indices, Mask, Matrix, Vector
from grpgmc.norms.group import GroupNorm
from grpgmc.path.grid import FLOOR, with_stepping_stones
from grpgmc.path.solutions import Control, Solutions, joined
from grpgmc.problem.setup import Problem
from grpgmc.solvers.base import Stopping

FEW_COORDINATES = 64  # With no more than these, all groups are in the working set.
LARGE_GROUP = 300  # Groups of more coordinates come last in a working set.

Solve = Callable[[Vector], tuple[Matrix, Indices]]


@dataclass(frozen=True)
class WorkingSet:
    """Some groups, and their coordinates in the same order."""

    groups: Indices
    coordinates: Indices

    @classmethod
    def of(cls, norm: GroupNorm, groups: Indices) -> "WorkingSet":
        """Return the working set of some of a norm's groups."""
        sizes = norm.sizes()
        groups = groups[np.argsort(sizes[groups] > LARGE_GROUP, kind="stable")]
        sizes = sizes[groups]
        shifts = np.repeat(norm.bounds[groups] - (np.cumsum(sizes) - sizes), sizes)
        return cls(groups, shifts + np.arange(len(shifts)))


class Conditions(Protocol):
    """A penalty's optimality conditions on one problem, and its solvers."""

    problem: Problem
    theta: float
    lambda_max: float

    def pressure(self, gradients: Matrix) -> Vector:
        """Return, for each group, about the λ below which these gradients bring it in."""

    def residuals(
        self, working: WorkingSet, z: Matrix, gradients: Matrix, lambdas: Vector
    ) -> Matrix:
        """Return how far each group is from its conditions, with a row per λ."""

    def solver(
        self, working: WorkingSet, past: Solutions, stopping: Stopping, control: Control
    ) -> Solve:
        """Return a function that carries the path on from ``past`` over any further λ."""


def follow(
    conditions: Conditions, lambdas: Vector, control: Control, start: Solutions | None = None
) -> Solutions:
    """Solve at decreasing λ, from λ₀ or from a solution at a larger λ."""
    problem, positive = conditions.problem, lambdas[lambdas > 0]
    if start is None:
        null = np.stack([problem.start] * 2)[None]
        zero = np.zeros(1, np.int64)
        start = Solutions(
            zero + conditions.lambda_max, np.arange(null.size // 2), null, *[zero] * 3
        )
    pieces = []
    if conditions.lambda_max == 0:
        at_null = start.z[[0] * len(lambdas)]
        deviance = problem.gradients(start.coordinates, at_null, 0.0)[1]
        none = np.zeros(len(lambdas), np.int64)
        return Solutions(lambdas, start.coordinates, at_null, none * 0.0, none, deviance)
    if len(positive):
        stones = with_stepping_stones(min(start.lambdas[-1], conditions.lambda_max), positive)
        path = _Walk(conditions, control, start, len(positive) / len(stones)).over(stones)
        pieces.append(path if stones is positive else path[np.isin(path.lambdas, positive)])
    if len(positive) < len(lambdas) and (not pieces or len(pieces[0]) == len(positive)):
        pieces.append(unpenalised(problem, conditions.lambda_max))
        control.progress.advance(1)
    return joined(pieces)


def unpenalised(problem: Problem, lambda_max: float) -> Solutions:
    """Return the solution at λ = 0, where v = β."""
    beta = problem.unpenalised[0]
    z, coordinates = np.stack([beta, beta])[None], np.arange(len(beta))
    gradients, deviance = problem.gradients(coordinates, z, 0.0)
    worst = np.max(problem.norm.norms(gradients[0, 0]) / problem.norm.scales())
    kkt = np.array([worst / (FLOOR * lambda_max)])
    return Solutions(np.zeros(1), coordinates, z, kkt, np.ones(1, np.int64), deviance)


class _Walk:
    """The state of one descent along a grid."""

    def __init__(
        self, conditions: Conditions, control: Control, start: Solutions, worth: float
    ) -> None:
        self._conditions, self._control, self._worth = conditions, control, worth
        self._norm, self._past = conditions.problem.norm, start
        self._floor = FLOOR * conditions.lambda_max
        self._inside: Mask = np.full(
            len(self._norm.weights), self._norm.bounds[-1] <= FEW_COORDINATES
        )
        self._inside[np.searchsorted(self._norm.bounds, start.coordinates, side="right") - 1] = True
        self._working = WorkingSet.of(self._norm, self._inside.nonzero()[0])
        self._solve: Solve | None = None
        self._pressure = self._slope = np.zeros(0)
        if not self._inside.all():
            gradients = conditions.problem.gradients(
                start.coordinates, start.z[-1:], conditions.theta
            )
            self._pressure = conditions.pressure(gradients[0][0])
            self._slope = np.zeros(len(self._inside))

    def over(self, lambdas: Vector) -> Solutions:
        """Return the certified path."""
        pieces, done, reach = [], 0, 6
        while done < len(lambdas):
            whole = self._inside.all() and self._norm.bounds[-1] <= 4 * FEW_COORDINATES
            ahead = (
                lambdas[done:]
                if whole and self._control.saturation < 0
                else lambdas[done : done + reach]
            )
            piece = self._advance(ahead)
            reach = min(reach + 4, 14) if len(piece) == len(ahead) else max(reach - 2, 3)
            self._control.progress.advance(round(len(piece) * self._worth))
            saturated = (piece.deviance < self._control.saturation).nonzero()[0]
            if len(saturated):
                return joined([*pieces, piece[: saturated[0] + 1]])
            pieces.append(piece)
            done += len(piece)
        return joined(pieces)

    def _advance(self, lambdas: Vector) -> Solutions:
        """Solve at some λ, and return those before the first that an outside group violates."""
        conditions, control = self._conditions, self._control
        if not self._inside.all():
            expected = self._pressure + self._slope * (lambdas[-1] - self._past.lambdas[-1])
            self._admit(expected / lambdas[-1], 0.92)
        working = self._working
        if self._solve is None:
            past = replace(
                self._past, coordinates=working.coordinates, z=self._past.on(working.coordinates)
            )
            stopping = Stopping(0.9 * control.tol, self._floor, control.max_iter)
            self._solve = conditions.solver(working, past, stopping, control)
        z, iterations = self._solve(lambdas)
        gradients, deviance = conditions.problem.gradients(working.coordinates, z, conditions.theta)
        residuals = conditions.residuals(working, z, gradients, lambdas)
        residuals /= np.maximum(lambdas, self._floor)[:, None]
        piece = Solutions(
            lambdas, working.coordinates, z, residuals.max(axis=1), iterations, deviance
        )
        if not self._inside.all():
            violated = (residuals[:, ~self._inside].max(axis=1) > control.tol).nonzero()[0]
            if len(violated):
                piece = piece[: violated[0]]
                self._admit(residuals[violated[0]], control.tol)
                self._admit(residuals[violated].max(axis=0), control.tol)
            if len(piece):
                pressure = conditions.pressure(gradients[len(piece) - 1])
                descent = min(piece.lambdas[-1] - self._past.lambdas[-1], -1e-9 * piece.lambdas[-1])
                self._pressure, self._slope = pressure, (pressure - self._pressure) / descent
        self._past = joined([self._past[-6:], piece[-6:]])
        return piece

    def _admit(self, scores: Vector, threshold: float) -> None:
        """Admit a capped number of the outside groups whose scores exceed the threshold."""
        wanted = ((scores > threshold) & ~self._inside).nonzero()[0]
        if len(wanted) or not len(self._working.groups):
            cap = 16 + len(self._working.groups) // 3
            wanted = (
                wanted[np.argsort(-scores[wanted])[:cap]] if len(wanted) else scores.argmax()[None]
            )
            self._inside[wanted] = True
            self._working = WorkingSet.of(self._norm, np.append(self._working.groups, wanted))
            self._solve = None
