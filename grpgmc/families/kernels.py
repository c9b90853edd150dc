"""What the families' compiled loops share."""

import math
from typing import Any

import numpy as np

from grpgmc.arrays import Matrix, Vector
from grpgmc.compiling import inner, kernel

# exp stops rising here, far beyond any fit, so that a wild trial point's gradient and its square
# stay finite.
LARGEST_EXPONENT = 300.0


@inner
def exp(x: float) -> float:
    """Return eˣ, which never overflows."""
    return math.exp(min(x, LARGEST_EXPONENT))


def exps(x: Matrix) -> Matrix:
    """Return `exp` of each entry."""
    return np.exp(np.minimum(x, LARGEST_EXPONENT))


@kernel
def evaluate_each(gradient: Any, eta: Matrix, data: Matrix, out: Matrix, values: Vector) -> None:
    """Run a loss's kernel on each of several predictors."""
    for fit in range(len(eta)):
        values[fit] = gradient(eta[fit], data, out[fit], True)
