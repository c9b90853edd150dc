"""Grids of λ."""

import numpy as np

from grpgmc.arrays import Vector

FLOOR = 1e-4  # Below this share of λ₀ the certificate's scale is fixed.
DEEPEST = 1e-8  # No grid is extended below this share of λ₀, where tol is still a hundredth of λ.


def geometric(lambda_max: float, count: int, ratio: float, zero: bool) -> Vector:
    """Return ``count`` values from λ₀ down to ratio·λ₀, the last of them 0 if ``zero``."""
    if lambda_max == 0:
        return np.zeros(1)
    zero = zero and count > 2
    return np.append(lambda_max * ratio ** np.linspace(0, 1, count - zero), [0.0] * zero)


def extended(lambdas: Vector, share: float) -> Vector:
    """Return a geometric grid carried on to a share of its least positive value, or to DEEPEST.

    A last value of 0 stays last.
    """
    positive = lambdas[lambdas > 0]
    if len(positive) < 2:
        return lambdas
    ratio = positive[-1] / positive[-2]
    count = min(np.ceil(np.log(share) / np.log(ratio)), len(lambdas))
    more = positive[-1] * ratio ** np.arange(1, count + 1)
    return np.concatenate([positive, more[more >= DEEPEST * lambdas[0]], lambdas[len(positive) :]])


def with_stepping_stones(top: float, lambdas: Vector) -> Vector:
    """Return positive λ with values added where a step down from ``top`` would be long.

    They keep warm starts close, and keep a problem that is not convex on one branch.
    """
    ends = np.minimum(np.append(top, np.maximum(lambdas, DEEPEST * top)), top)
    long_steps = (ends[1:] < 0.8 * ends[:-1]).nonzero()[0]
    if not len(long_steps):
        return lambdas
    stones = [
        np.geomspace(a, b, int(np.log(b / a) / np.log(0.9)) + 1)[1:-1]
        for a, b in zip(ends[long_steps], ends[long_steps + 1], strict=True)
    ]
    return np.sort(np.concatenate([lambdas, *stones]))[::-1].copy()
