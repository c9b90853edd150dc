"""Harrell's concordance, in O(n log n).

A pair is a row with an event and another of its stratum that is at risk then and outlives it. A
row censored at the event's time outlives it. A pair weighs the product of its rows' weights.
"""

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.compiling import inner, kernel
from grpgmc.families.base import HeldOut
from grpgmc.families.risk_sets import Spans

_LEAVES, _ENTERS, _DIES = range(3)


class Discordance(HeldOut):
    """One minus the concordance of the held-out rows, with equal risks counting half."""

    is_bounded = True

    def __init__(self, rows: Indices, spans: Spans, weights: Vector, offset: Vector) -> None:
        self.rows = rows
        self.count = int(spans.event.sum())
        self._weights = weights
        self._offset = offset
        # In order of time. At one time, the rows with events leave, those events are compared
        # with the rows still there, and then censored rows leave and late ones enter.
        own = np.arange(len(rows))
        events = np.flatnonzero(spans.event)
        moments = 3 * spans.stop + 2 * ~spans.event, 3 * spans.start + 2, 3 * spans.stop[events] + 1
        order = np.argsort(np.concatenate(moments), kind="stable")
        self._steps = np.repeat([_LEAVES, _ENTERS, _DIES], [len(own), len(own), len(events)])[order]
        self._whose = np.concatenate([own, own, events])[order]
        at_risk = np.cumsum((self._steps == _ENTERS).astype(np.int64) - (self._steps == _LEAVES))
        self.weight = float(weights[events].sum()) * bool(at_risk[self._steps == _DIES].any())

    def __call__(self, eta: Matrix) -> tuple[Vector, None]:
        scores = np.full(len(eta), np.nan)
        for fit, link in enumerate(eta[:, 0] + self._offset if self.weight else ()):
            ranks = np.unique(link, return_inverse=True)[1] + 1
            tree = np.zeros(len(link) + 1)
            scores[fit] = _discordance(self._steps, self._whose, ranks, self._weights, tree)
        return scores, None


@kernel
def _discordance(
    steps: Indices, whose: Indices, ranks: Indices, weights: Vector, tree: Vector
) -> float:
    """Keep the weights of the rows at risk in a Fenwick tree, by the ranks of their risks."""
    concordant = pairs = at_risk = 0.0
    for k in range(len(steps)):
        rank = ranks[whose[k]]
        weight = weights[whose[k]]
        if steps[k] == _DIES:
            concordant += weight * (_up_to(tree, rank - 1) + _up_to(tree, rank)) / 2
            pairs += weight * at_risk
            continue
        change = weight if steps[k] == _ENTERS else -weight
        at_risk += change
        while rank < len(tree):
            tree[rank] += change
            rank += rank & -rank
    return 1.0 - concordant / pairs


@inner
def _up_to(tree: Vector, rank: int) -> float:
    total = 0.0
    while rank > 0:
        total += tree[rank]
        rank -= rank & -rank
    return total
