"""How a held-out fold is scored. Lower is better for every metric."""

from collections.abc import Callable

import numpy as np

from grpgmc.arrays import Matrix, Vector
from grpgmc.old_families import BINOMIAL, Family
from grpgmc.problem.moments import Moments
from grpgmc.problem.rows import Sample
from grpgmc.problem.setup import Coefficients

# Each row's loss. A proportion y stands for a share y of ones and the rest zeros.
_LOSSES: dict[str, Callable[[Family, Vector, Matrix], Matrix]] = {
    "deviance": Family.deviance,
    "mae": lambda family, y, eta: np.abs(y - family.mean(eta)),
    "error": lambda family, y, eta: np.where(eta > 0, 1 - y, y),
    "brier": lambda family, y, eta: (y - family.mean(eta)) ** 2 + y * (1 - y),
}


def metrics_of(family: Family) -> tuple[str, ...]:
    """Return the metrics that apply to a family."""
    return ("deviance", "mae", *(("auc", "error", "brier") if family is BINOMIAL else ()))


def score(metric: str, family: Family, test: Sample, fits: Coefficients) -> Matrix:
    """Return two rows: each fit's mean loss, and its mean squared loss or NaN."""
    scores = np.full((2, len(fits.intercept)), np.nan)
    if isinstance(test, Moments):
        scores[0] = test.squared_error(fits.columns, fits.values, fits.intercept)
        return scores
    runs = fits.linear_predictors(test)
    if metric == "auc":
        ones, zeros = test.y * test.shares, (1 - test.y) * test.shares
        if ones.any() and zeros.any():
            scores[0] = [_misranked(eta, ones, zeros) for eta in np.hstack([e for _, e in runs])]
        return scores
    scores[:] = 0.0
    for run, eta in runs:
        # The cap keeps a wild Poisson prediction finite, so that curves hold no NaN.
        loss = np.minimum(_LOSSES[metric](family, test.y[run], eta), 1e150)
        scores += loss @ test.shares[run], loss**2 @ test.shares[run]
    return scores


def _misranked(eta: Vector, ones: Vector, zeros: Vector) -> float:
    """Return 1 − AUC: the chance that a one scores below a zero, with ties counting half."""
    ranks = np.unique(eta, return_inverse=True)[1]
    up, down = np.bincount(ranks, ones), np.bincount(ranks, zeros)
    return float(down @ (np.cumsum(up) - up / 2) / (ones.sum() * zeros.sum()))
