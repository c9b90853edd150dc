"""A word for the shape of an effect."""

from typing import Literal

import numpy as np

from grpgmc.effect_tables import Effect

type EffectShape = Literal["straight", "rising", "falling", "curved", "factor", "pair", "other"]

_ROUNDING = 1e-7  # Of an effect's range.
_WIGGLE = 0.05  # A curve still counts as rising if its falls are this share of its rises.


def shape_of(effect: Effect) -> EffectShape:
    """Return the word that holds for every output."""
    nodes = effect.nodes[0]
    if len(effect.nodes) == 2:
        return "pair"
    if nodes.kind in ("levels", "quantiles"):
        return "factor" if nodes.kind == "levels" else "other"
    x = nodes.positions
    values = effect.values[: len(x)]
    line = values[0] + np.outer((x - x[0]) / (np.ptp(x) or 1.0), values[-1] - values[0])
    if np.all(np.abs(values - line) <= _ROUNDING * np.ptp(values, axis=0)):
        return "straight"
    steps = np.diff(values, axis=0)
    rises = steps.clip(min=0).sum(axis=0)
    falls = -steps.clip(max=0).sum(axis=0)
    if np.all(falls <= _WIGGLE * rises):
        return "rising"
    return "falling" if np.all(rises <= _WIGGLE * falls) else "curved"
