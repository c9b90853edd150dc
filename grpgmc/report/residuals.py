"""Partial residuals: an effect, plus what the fit leaves on the scale of the linear predictor."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from grpgmc.arrays import Indices, Vector
from grpgmc.design import Design
from grpgmc.record import Record

MOST_POINTS = 2_000
BINS = 30


class Points(NamedTuple):
    """Some points to draw, each with the curve that it belongs to, or −1."""

    x: Vector
    y: Vector
    curves: Indices


class Residuals:
    """The residuals of a fit with one linear predictor."""

    def __init__(self, record: Record, design: Design, link: Vector) -> None:
        self.are_binned = record.family.bins_residuals
        if not self.are_binned:
            self._weighted = design.y - link
            self._weights = np.ones(len(link))
            return
        # A working residual is the loss's slope over its curvature. The link holds the offset.
        loss = replace(design, offset=None).loss(record.family, standardize=False)
        self._weighted = -loss.gradients(link[None, None])[0].ravel()
        self._weights = loss.hessian(link[None]).diagonal.ravel()

    def meaning(self, briefly: bool) -> str:
        """Say what a point is, for the plot's key."""
        if self.are_binned:
            return "Mean partial residual" + " of similar rows" * (not briefly)
        is_sample = len(self._weights) > MOST_POINTS and not briefly
        return "Partial residuals" + f" of {MOST_POINTS:,} random rows" * is_sample

    def around(self, effect: Points, has_levels: bool) -> Points:
        """Return the partial residuals of an effect at every row. One without an x has none."""
        rows = np.flatnonzero(~np.isnan(effect.x))
        if not self.are_binned:
            rows = np.sort(np.random.default_rng(0).permutation(rows)[:MOST_POINTS])
        weights = self._weights[rows]
        points = Points(
            effect.x[rows], weights * effect.y[rows] + self._weighted[rows], effect.curves[rows]
        )
        return _binned(points, weights, has_levels) if self.are_binned else points


def _binned(weighted: Points, weights: Vector, has_levels: bool) -> Points:
    """Average over neighbours: singly, a rare event's residual would dwarf the effect."""
    x, y, curves = weighted
    distinct, bins, counts = np.unique(x, return_inverse=True, return_counts=True)
    if not has_levels and len(distinct) > BINS:
        bins = ((np.cumsum(counts) - counts) * BINS // len(x))[bins]
    cells = bins * (curves.max(initial=0) + 2) + curves
    _, first, cell = np.unique(cells, return_index=True, return_inverse=True)
    total = np.bincount(cell, weights)
    kept = total > 0  # A row censored before the first event has no weight.
    mean_x, mean_y = (np.bincount(cell, values)[kept] / total[kept] for values in (weights * x, y))
    return Points(mean_x, mean_y, curves[first][kept])
