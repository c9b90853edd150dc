"""What the families' compiled loops share."""

import math
from typing import Any

import numpy as np

from grpgmc.arrays import Matrix, Vector
from grpgmc.compiling import inlined, kernel

# exp stops rising here, far beyond any fit, so that a wild trial point's gradient and its square
# stay finite.
LARGEST_EXPONENT = 300.0


_SMALLEST_EXPONENT = -708.0  # Below it eˣ is subnormal, and is taken as 0.
# The second is the first's rounding.
_LOG_2 = math.log(2)
_LOG_2_REST = 2.3190468138462996e-17
# Taylor's coefficients: enough of them for full precision on the ranges below.
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(16))
_ATANH_SERIES = tuple(1 / (2 * k + 1) for k in range(16))


@inlined
def _series(c: Any, x: float) -> float:
    """Return a polynomial of 16 coefficients by Estrin's scheme. A loop would not vectorise."""
    x2 = x * x
    x4 = x2 * x2
    first = c[0] + c[1] * x + (c[2] + c[3] * x) * x2
    second = c[4] + c[5] * x + (c[6] + c[7] * x) * x2
    third = c[8] + c[9] * x + (c[10] + c[11] * x) * x2
    fourth = c[12] + c[13] * x + (c[14] + c[15] * x) * x2
    return first + (second + (third + fourth * x4) * x4) * x4


@inlined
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
    rest = held - k * _LOG_2 - k * _LOG_2_REST
    power = np.int64((np.int64(np.int32(k if k == k else 0.0)) + 1023) << 52).view(np.float64)
    return 0.0 if x < _SMALLEST_EXPONENT else _series(_EXP_SERIES, rest) * power


@inlined
def log1p_of_share(x: float) -> float:
    """Return log(1 + x) for x from 0 to 1, as 2·atanh(x/(2 + x)). It vectorises, as `exp` does."""
    ratio = x / (2.0 + x)
    return 2.0 * ratio * _series(_ATANH_SERIES, ratio * ratio)


def exps(x: Matrix) -> Matrix:
    """Return `exp` of each entry."""
    return np.exp(np.minimum(x, LARGEST_EXPONENT))


@kernel
def evaluate_each(
    gradient: Any, eta: Matrix, data: Matrix, out: Matrix, values: Vector, valued: int
) -> None:
    """Run a loss's kernel on each of several predictors."""
    for fit in range(len(eta)):
        values[fit] = gradient(eta[fit], data, out[fit], valued > 0 and fit % valued == 0)
