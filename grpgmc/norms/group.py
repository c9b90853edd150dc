"""The group norm Ω(β) = Σ K_j‖β_j‖."""

from typing import NamedTuple

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector


class GroupNorm(NamedTuple):
    """Group j is the coordinates ``bounds[j]:bounds[j + 1]``, and K_j is ``weights[j]``."""

    bounds: Indices
    weights: Vector

    def sizes(self) -> Indices:
        """Return each group's number of coordinates."""
        return self.bounds[1:] - self.bounds[:-1]

    def norms(self, x: Matrix) -> Matrix:
        """Return each group's Euclidean norm, along the last axis."""
        if len(self.weights) == x.shape[-1]:
            return np.abs(x)
        return np.sqrt(np.add.reduceat(x * x, self.bounds[:-1], axis=-1))

    def lambda_max(self, correlation: Vector) -> float:
        """Return the smallest λ at which every penalised group is zero."""
        return float(np.max(self.norms(correlation) / self.weights, initial=0.0))

    def restrict(self, groups: Indices) -> "GroupNorm":
        """Return the norm on some of the groups, in the order given."""
        return GroupNorm(np.append(0, np.cumsum(self.sizes()[groups])), self.weights[groups])
