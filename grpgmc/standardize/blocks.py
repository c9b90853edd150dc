"""Which columns are standardised together, and whether by rotation or only by scaling."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from grpgmc.arrays import Indices, Vector
from grpgmc.design import Layout
from grpgmc.grouping import Grouping, Shrinkage

# The blocks of the unpenalised columns, which come first. The signed ones cannot be rotated.
FREE = -2
SIGNED = -1
NULL = 1e-10  # A direction whose eigenvalue in a block's correlation matrix is smaller has none.
BATCHED = 32  # Smaller blocks of one size share each numpy call. Larger ones gain nothing by it.


class Batch(NamedTuple):
    """Blocks of one size that are treated alike."""

    columns: Indices  # A row for each block.
    is_rotated: bool
    is_smooth: bool  # Whether they are curves or surfaces alone, which need no covariances.


@dataclass(frozen=True)
class Blocks:
    """A block for each penalised group, and one for all that is unpenalised, in batches.

    A column that is in several groups is in each one's block, as a latent copy. An excluded
    column is in none.
    """

    layout: Layout  # Its ``parents`` are those that interactions are made orthogonal to.
    shrinkage: Shrinkage
    groups: Indices  # Each block's group, FREE or SIGNED.
    batches: tuple[Batch, ...]
    indicators: Indices  # For each column, the one that marks where it was filled, or −1.

    @classmethod
    def of(cls, layout: Layout, shrinkage: Shrinkage) -> Blocks:
        """Arrange the groups' columns."""
        columns, groups = _members(shrinkage.grouping, shrinkage.signs)
        starts = np.diff(groups, prepend=FREE - 1).nonzero()[0]
        groups = groups[starts]
        sizes = np.diff(starts, append=len(columns))
        is_fixed = (shrinkage.signs != 0) | ~np.isnan(shrinkage.scales)
        rotated = np.add.reduceat(is_fixed[columns], starts) == 0
        rotated &= _of_blocks(shrinkage.within, groups) == 0
        rotated |= groups == FREE
        is_smooth = np.logical_and.reduceat(shrinkage.is_smooth[columns], starts) & ~rotated
        kinds = 4 * sizes + 2 * is_smooth + rotated
        order = np.lexsort((kinds, np.minimum(groups, 0)))
        groups, sizes, starts, kinds = (each[order] for each in (groups, sizes, starts, kinds))
        is_alone = (groups < 0) | ((sizes >= BATCHED) & ~is_smooth[order])
        kinds = np.where(is_alone, -1 - order, kinds)
        batches = tuple(
            Batch(
                columns[starts[run, None] + np.arange(sizes[run[0]])],
                bool(rotated[order[run[0]]]),
                bool(is_smooth[order[run[0]]]),
            )
            for run in np.split(np.arange(len(kinds)), np.diff(kinds).nonzero()[0] + 1)
            if len(run)
        )
        return cls(layout, shrinkage, groups, batches, _indicators(layout))

    def each(self, by_group: Vector) -> Vector:
        """Return a value of each group as one of each block, and 0 for the unpenalised."""
        return _of_blocks(by_group, self.groups)

    @property
    def size(self) -> int:
        """The number of columns, with each latent copy counted."""
        return sum(batch.columns.size for batch in self.batches)


def _of_blocks(by_group: Vector, groups: Indices) -> Vector:
    return np.where(groups < 0, 0.0, by_group[np.maximum(groups, 0)])


def _members(grouping: Grouping, signs: Vector) -> tuple[Indices, Indices]:
    """Return the columns in order of their blocks, and each one's block."""
    columns, groups = grouping.memberships()
    used = ~grouping.excluded[groups]
    free = grouping.unpenalized[groups]
    groups = np.where(free, np.where(signs[columns] != 0, SIGNED, FREE), groups)
    pairs = np.sort((groups[used] - FREE) * len(signs) + columns[used])
    groups, columns = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], len(signs))
    return columns, groups + FREE


def _indicators(layout: Layout) -> Indices:
    if not layout.indicators:
        return np.full(len(layout.columns), -1)
    by_term = {layout.terms[i]: i for i in layout.indicators}
    found = np.array([by_term.get(term, -1) for term in layout.terms])
    found[list(layout.indicators)] = -1
    return found
