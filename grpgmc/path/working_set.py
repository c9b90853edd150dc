"""The groups that a solver sees, and how more are admitted."""

from dataclasses import dataclass

import numpy as np

from grpgmc.arrays import Indices, Vector, runs
from grpgmc.norms.group import GroupNorm

LARGE_GROUP = 300  # Groups of more coordinates come last, so that a factor can leave them out.


@dataclass(frozen=True)
class WorkingSet:
    """Some of a norm's groups, and their coordinates in the same order, the unpenalised first."""

    norm: GroupNorm
    groups: Indices
    coordinates: Indices

    @classmethod
    def of(cls, norm: GroupNorm, groups: Indices) -> WorkingSet:
        """Return the working set of some groups."""
        sizes = norm.sizes()
        is_late = (sizes[groups] > LARGE_GROUP) & (norm.weights[groups] > 0)
        groups = groups[np.argsort(is_late, kind="stable")]
        return cls(norm, groups, runs(norm.bounds[groups], sizes[groups]))

    @classmethod
    def holding(cls, norm: GroupNorm, coordinates: Indices) -> WorkingSet:
        """Return the least working set with some coordinates and the unpenalised group."""
        held = norm.weights == 0
        held[norm.owners(coordinates)] = True
        return cls.of(norm, held.nonzero()[0])

    @property
    def is_complete(self) -> bool:
        """Whether it holds every group."""
        return len(self.groups) == len(self.norm.weights)

    def admitting(self, scores: Vector, threshold: float) -> WorkingSet:
        """Return this set with the outside groups that score highest above a threshold.

        Their number is capped: on equicorrelated data, thousands can violate their condition
        at once, of which a few will enter. The result is never empty.
        """
        above = scores > threshold
        above[scores.argmax()] |= not len(self.groups)
        above[self.groups] = False
        if not above.any():
            return self
        wanted = above.nonzero()[0]
        wanted = wanted[np.argsort(-scores[wanted])[: 16 + len(self.groups) // 3]]
        return self.of(self.norm, np.append(self.groups, wanted))
