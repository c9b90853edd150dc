"""Partial residuals: an effect, plus what the fit leaves on the scale of the linear predictor."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from grpgmc.arrays import Indices, Vector
from grpgmc.design import Design
from grpgmc.record import Record
from grpgmc.report.effects import MOST_CURVES, Effect

MOST_POINTS = 2_000
BINS = 30


class Points(NamedTuple):
    """Partial residuals to draw, each with the curve that it belongs to."""

    x: Any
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
            cells = " over a level, a value, or a thirtieth of the rows" * (not briefly)
            return f"Mean partial residual{cells}"
        is_sample = len(self._weights) > MOST_POINTS and not briefly
        return "Partial residuals" + f" of {MOST_POINTS:,} random rows" * is_sample

    def around(self, effect: Effect) -> Points:
        """Return the partial residuals of an effect."""
        weighted = self._weighted[effect.rows]
        weights = self._weights[effect.rows]
        count = len(effect.x)
        curves = np.zeros(count, int) if effect.curve_of_row is None else effect.curve_of_row
        if self.are_binned:
            return _binned(effect, curves, weights * effect.fitted + weighted, weights)
        random = np.random.default_rng(0)
        rows = np.sort(random.choice(count, min(count, MOST_POINTS), replace=False))
        return Points(effect.x[rows], (effect.fitted + weighted)[rows], curves[rows])


def _binned(effect: Effect, curves: Indices, weighted: Vector, weights: Vector) -> Points:
    """Average over neighbours: singly, a rare event's residual would dwarf the effect."""
    distinct, codes, counts = np.unique(effect.x, return_inverse=True, return_counts=True)
    bins = codes
    if not effect.levels and len(distinct) > BINS:
        bins = ((np.cumsum(counts) - counts) * BINS // len(codes))[codes]
    _, first, cell = np.unique(
        bins * (MOST_CURVES + 1) + curves + 1, return_index=True, return_inverse=True
    )
    total = np.bincount(cell, weights)
    kept = total > 0  # A row censored before the first event has no weight.
    x = effect.x[first][kept]
    if not effect.levels and x.dtype.kind not in "mM":
        x = np.bincount(cell, weights * effect.x)[kept] / total[kept]
    return Points(x, np.bincount(cell, weighted)[kept] / total[kept], curves[first][kept])
