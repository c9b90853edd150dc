"""Clusters of columns so correlated that they are to share one magnitude."""

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector

ROUNDING = 1e-12  # A correlation this far short of ``tie`` reaches it.
# Unrelated columns, such as two dummies, often reach a lower correlation than this, and one that
# matters would leave with the other. So a looser cluster needs more evidence of being a group:
STRONG = 0.7
FEWEST = 3  # this many columns,
APART = 1.5  # and this many times the mean correlation that any outside column has with them.


class Linkage:
    """The columns' tree of average linkage by absolute correlation, to be cut at any ``tie``."""

    def __init__(self, correlation: Matrix) -> None:
        # These are slow to import, and few fits need them.
        from scipy.cluster.hierarchy import linkage
        from scipy.spatial.distance import squareform

        signed = np.nan_to_num(correlation)  # A constant column is correlated with nothing.
        distances = np.maximum(1 - np.abs(squareform(signed, checks=False)), 0.0)
        self._tree = linkage(distances, "average") if len(distances) else np.empty((0, 4))
        self._signs = _aligning_signs(signed, self._tree)
        self._closeness = np.abs(signed, out=signed)

    def cut(self, tie: float) -> tuple[Indices, Vector]:
        """Return each column's cluster and sign.

        Clusters are joined while their mean absolute correlation is at least ``tie``, and
        ``tie=1`` joins nothing. They are numbered by their first members, whose sign is 1.
        """
        leaders = self._leaders(tie)
        if tie < STRONG:
            strong = self._leaders(STRONG)
            for leader in np.unique(leaders[leaders != strong]):
                members = leaders == leader
                if not self._stands_apart(members):
                    leaders[members] = strong[members]
        return np.unique(leaders, return_inverse=True)[1], self._signs * self._signs[leaders]

    def _leaders(self, tie: float) -> Indices:
        """Return the first member of each column's cluster."""
        from scipy.cluster.hierarchy import fcluster

        if tie == 1 or not len(self._tree):
            return np.arange(len(self._signs))
        labels = fcluster(self._tree, 1 - tie + ROUNDING, "distance")
        _, firsts, places = np.unique(labels, return_index=True, return_inverse=True)
        return firsts[places]

    def _stands_apart(self, members: np.ndarray) -> bool:
        size = np.count_nonzero(members)
        if size < FEWEST:
            return False
        totals = self._closeness[members].sum(axis=0)
        inside = (totals - self._closeness.diagonal())[members].mean() / (size - 1)
        return inside >= APART * totals[~members].max(initial=0.0) / size


def _aligning_signs(correlation: Matrix, tree: Matrix) -> Vector:
    """At each join, negate one side if the two sides' aligned sums are negatively correlated."""
    signs = np.ones(len(correlation))
    clusters = dict(enumerate(np.arange(len(signs))[:, None]))
    for number, (left, right) in enumerate(tree[:, :2].astype(int).tolist(), len(signs)):
        one = clusters.pop(left)
        other = clusters.pop(right)
        if signs[one] @ correlation[one[:, None], other] @ signs[other] < 0:
            signs[other] *= -1
        clusters[number] = np.concatenate([one, other])
    return signs
