"""What the families' compiled loops share."""

import math
from typing import Any

import numpy as np

from grpgmc.arrays import Matrix, Vector
from grpgmc.compiling import inner, kernel

# exp stops rising here, far beyond any fit, so that a wild trial point's gradient and its square
# stay finite.
LARGEST_EXPONENT = 300.0


_SMALLEST_EXPONENT = -708.0  # Below it eˣ is subnormal, and is taken as 0.
_LOG_2, _LOG_2_REST = math.log(2), 2.3190468138462996e-17  # The second is the first's rounding.
# Taylor's coefficients, highest first: enough of them for full precision on the ranges below.
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(13, -1, -1))
_ATANH_SERIES = tuple(1 / (2 * k + 1) for k in range(15, -1, -1))


@inner
def exp(x: float) -> float:
    """Return eˣ, which never overflows. Unlike the C library's it vectorises, and so is several
    times faster: it is 2ᵏ times a series in x − k·log 2."""
    held = (
        LARGEST_EXPONENT
        if x > LARGEST_EXPONENT
        else _SMALLEST_EXPONENT
        if x < _SMALLEST_EXPONENT
        else x
    )
    k = np.floor(held * (1 / _LOG_2) + 0.5)
    rest, total = held - k * _LOG_2 - k * _LOG_2_REST, 0.0
    for coefficient in _EXP_SERIES:
        total = total * rest + coefficient
    power = np.int64((np.int64(np.int32(k if k == k else 0.0)) + 1023) << 52).view(np.float64)
    return 0.0 if x < _SMALLEST_EXPONENT else total * power


@inner
def log1p_of_share(x: float) -> float:
    """Return log(1 + x) for x from 0 to 1, as 2·atanh(x/(2 + x)). It vectorises, as `exp` does."""
    ratio, total = x / (2.0 + x), 0.0
    for coefficient in _ATANH_SERIES:
        total = total * (ratio * ratio) + coefficient
    return 2.0 * ratio * total


def exps(x: Matrix) -> Matrix:
    """Return `exp` of each entry."""
    return np.exp(np.minimum(x, LARGEST_EXPONENT))


@kernel
def evaluate_each(gradient: Any, eta: Matrix, data: Matrix, out: Matrix, values: Vector) -> None:
    """Run a loss's kernel on each of several predictors."""
    for fit in range(len(eta)):
        values[fit] = gradient(eta[fit], data, out[fit], True)
