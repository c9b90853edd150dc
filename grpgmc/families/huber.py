"""Huber's regression: least squares for small residuals, and least absolute values for large."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from grpgmc import checks
from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.compiling import gradient_kernel
from grpgmc.families.base import Family, Loss
from grpgmc.families.robust import (
    WIDTH,
    RobustFamily,
    RobustLoss,
    mostly_zero,
    narrowest_bend,
    residual_scale,
    spread,
)
from grpgmc.families.rowwise import SHARES, Y

# A pilot whose own scale was at most this many times that of its residuals has resisted outliers
# nearly as well as one more round would.
_NEAR = 1.5


@dataclass(frozen=True)
class Huber(RobustFamily):
    """A numeric response with outliers.

    Parameters
    ----------
    k : float, default 1.345
        The residual, in robust standard deviations, beyond which a row pulls no harder. The
        default keeps 95% of the efficiency of least squares on normal data.
    scale : float, optional
        That standard deviation. By default it is estimated once, from a pilot fit's residuals.
    """

    k: float = 1.345
    scale: float | None = None

    name = "huber"
    title = "Huber"
    deviance_name = "Huber loss"

    def __post_init__(self) -> None:
        object.__setattr__(self, "k", checks.number("k", self.k, 0, ends="()"))
        if self.scale is not None:
            object.__setattr__(self, "scale", checks.number("scale", self.scale, 0, ends="()"))

    def loss(
        self,
        y: Matrix,
        weights: Vector | None = None,
        offset: Vector | None = None,
        *,
        strata: Indices | None = None,
        trials: bool = False,
        standardize: bool = True,
    ) -> Loss:
        """Until the scale is known, that of the response itself stands in."""
        if not (scale := self.scale or spread(y if offset is None else y - offset, weights)):
            raise mostly_zero()
        return _HuberLoss(y, weights, offset, scale, self.k)

    def pilot(self) -> Family | None:
        return self if self.scale is None else None

    def settled(self, y: Matrix, mean: Vector, weights: Vector | None, df: float) -> Self:
        return replace(self, scale=residual_scale(y, mean, weights, df))

    def stands(self, pilot: Family) -> bool:
        assert isinstance(pilot, Huber) and self.scale is not None
        return pilot.scale is not None and pilot.scale <= _NEAR * self.scale

    def for_path(self, y: Matrix, weights: Vector | None, offset: Vector | None) -> Self:
        return replace(self, scale=max(self.scale or 0.0, narrowest_bend(y, weights, offset)))


_K = WIDTH + 1  # A row of the data.


@gradient_kernel
def _gradient(eta: Matrix, data: Matrix, out: Matrix, with_value: bool) -> float:
    value = 0.0
    bound = data[_K, 0] * data[WIDTH, 0]
    for i in range(eta.shape[1]):
        excess = eta[0, i] - data[Y, i]
        pull = bound if excess > bound else -bound if excess < -bound else excess
        out[0, i] = data[SHARES, i] * pull
        value += out[0, i] * (excess - pull / 2)
    return value


class _HuberLoss(RobustLoss):
    """The mean of r²/2 for a residual r within the bound, continued by its tangents."""

    kernel = _gradient
    sharpest = 1.0

    def __init__(
        self, y: Vector, weights: Vector | None, offset: Vector | None, scale: float, k: float
    ) -> None:
        super().__init__(y, weights, offset, scale, k)
        self._bound = k * self.bend
        self.scale = self.unit**2
        self.total *= self.scale

    def deviances(self, eta: Matrix) -> Matrix:
        sizes = np.abs(self.y - eta[:, 0])
        pulls = np.minimum(sizes, self._bound)
        return pulls * (2 * sizes - pulls)

    def curvatures(self, residuals: Vector) -> Vector:
        return (np.abs(residuals) <= self._bound).astype(np.float64)
