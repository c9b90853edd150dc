"""The group norm Ω(β) = Σ K_j‖β_j‖."""

from typing import NamedTuple

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector


class Concavity(NamedTuple):
    """How MCP and SCAD ease the group norm: not at all by default.

    The penalty's slope in ‖β_j‖ is λK_j up to onset·λK_j, and then falls to 0 at ``rate``.
    """

    rate: float = 0.0
    onset: float = 0.0

    def slope(self, radius: Matrix, level: Matrix) -> Matrix:
        """Return the penalty's slope at ‖β_j‖ = radius, where level is λK_j."""
        if self.rate == 0:
            return level
        return level - np.clip(self.rate * (radius - self.onset * level), 0.0, level)


class GroupNorm(NamedTuple):
    """Group j is the coordinates ``bounds[j]:bounds[j + 1]``, and K_j is ``weights[j]``."""

    bounds: Indices
    weights: Vector

    def sizes(self) -> Indices:
        """Return each group's number of coordinates."""
        return self.bounds[1:] - self.bounds[:-1]

    def owners(self, coordinates: Indices) -> Indices:
        """Return each coordinate's group."""
        return np.searchsorted(self.bounds, coordinates, side="right") - 1

    def norms(self, x: Matrix) -> Matrix:
        """Return each group's Euclidean norm, along the last axis."""
        if len(self.weights) == x.shape[-1]:
            return np.abs(x)
        return np.sqrt(np.add.reduceat(x * x, self.bounds[:-1], axis=-1))

    def lambda_max(self, correlation: Vector) -> float:
        """Return the smallest λ at which every penalised group is zero."""
        penalised = np.where(self.weights > 0, self.weights, np.inf)
        return float(np.max(self.norms(correlation) / penalised, initial=0.0))

    def scales(self) -> Vector:
        """Return what divides each group's residual in the certificate: K_j, or 1 if it is 0."""
        return np.where(self.weights > 0, self.weights, 1.0)

    def steps(self, curvature: Vector) -> Vector:
        """Return the reciprocal of each group's mean curvature."""
        means = np.add.reduceat(curvature, self.bounds[:-1]) / self.sizes()
        return 1.0 / np.maximum(means, 1e-300)

    def restrict(self, groups: Indices) -> "GroupNorm":
        """Return the norm on some of the groups, in the order given."""
        return GroupNorm(np.append(0, np.cumsum(self.sizes()[groups])), self.weights[groups])
