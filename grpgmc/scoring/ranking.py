"""How well predictions put rows in order."""

import numpy as np

from grpgmc.arrays import Indices, Vector

# Two rows with the same predictors can differ by about this share of a typical prediction,
# because a matrix product rounds some of its rows differently.
_ROUNDING = 1e-13


def ranks(values: Vector) -> Indices:
    """Return each value's place among the distinct ones. Those that only rounding parts tie."""
    distinct, places = np.unique(values, return_inverse=True)
    sizes = np.maximum(np.abs(distinct[1:]), np.median(np.abs(values)))
    return np.append(0, np.cumsum(np.diff(distinct) > _ROUNDING * sizes))[places]


def auc(predictions: Vector, cases: Vector, controls: Vector, folds: Indices) -> float:
    """Return the chance that a case is ranked above a control of its fold, with ties as a half.

    Each row has a weight as a case and one as a control. It is NaN if there is no such pair.
    """
    count = len(predictions)
    cells, cell = np.unique(folds * count + ranks(predictions), return_inverse=True)
    cases = np.bincount(cell, cases)
    controls = np.bincount(cell, controls)
    fold = cells // count
    pairs = np.bincount(fold, cases) @ np.bincount(fold, controls)
    if not pairs:
        return np.nan
    before = np.cumsum(controls) - controls
    below = before - before[np.searchsorted(fold, fold)]
    return float(cases @ (below + controls / 2) / pairs)
