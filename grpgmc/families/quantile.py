"""Quantile regression, by the check loss smoothed with a logistic kernel.

The smoothing follows He, Pan, Tan and Zhou (2023). It moves a tail quantile outwards, so the
intercept that is reported and scored is the exact quantile of the residuals.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from grpgmc import checks
from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.compiling import gradient_kernel
from grpgmc.families.base import Family, HeldOut, Loss
from grpgmc.families.huber import Huber
from grpgmc.families.kernels import exp, log1p_of_share
from grpgmc.families.robust import (
    WIDTH,
    RobustFamily,
    RobustLoss,
    narrowest_bend,
    quantiles,
    residual_scale,
)
from grpgmc.families.rowwise import SHARES, MeanLoss, Y

_Q = WIDTH + 1  # A row of the data.
_LOGISTIC_SPREAD = math.pi / math.sqrt(3)  # The kernel's standard deviation over its own scale.
# Of the residuals' scale. A narrower kernel would cost steps, and remove no bias that matters.
_NARROWEST = 0.05


@dataclass(frozen=True)
class Quantile(RobustFamily):
    """A quantile of a numeric response.

    Parameters
    ----------
    q : float, default 0.5
        The share of the responses that lie below the prediction.
    bandwidth : float, optional
        The standard deviation of the kernel that smooths the loss, in the response's unit. By
        default it is a share of a pilot fit's robust scale, which shrinks as the rows grow.
    """

    q: float = 0.5
    bandwidth: float | None = None

    name = "quantile"
    title = "quantile"
    deviance_name = "pinball loss"
    scored_as = "quantile"
    has_exact_intercept = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "q", checks.number("The quantile q", self.q, 0, 1, "()"))
        if self.bandwidth is not None:
            bandwidth = checks.number("bandwidth", self.bandwidth, 0, ends="()")
            object.__setattr__(self, "bandwidth", bandwidth)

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
        if self.bandwidth is None:
            raise ValueError("The quantile's loss needs a bandwidth; see `settled`.")
        return _SmoothedCheck(y, weights, offset, self.bandwidth / _LOGISTIC_SPREAD, self.q)

    def pilot(self) -> Family | None:
        return Huber() if self.bandwidth is None else None

    def settled(self, y: Matrix, mean: Vector, weights: Vector | None, df: float) -> Self:
        """Take the rate of He and others, with the pilot's df as the number of columns."""
        share = max(((df + math.log(len(y))) / len(y)) ** 0.4, _NARROWEST)
        return replace(self, bandwidth=share * residual_scale(y, mean, weights, df))

    def for_path(self, y: Matrix, weights: Vector | None, offset: Vector | None) -> Self:
        least = narrowest_bend(y, weights, offset)
        return replace(self, bandwidth=max(self.bandwidth or 0.0, least))


def pinball(residuals: Matrix, q: float) -> Matrix:
    """Return the check loss of each residual."""
    return residuals * (q - (residuals < 0))


@gradient_kernel
def _gradient(eta: Matrix, data: Matrix, out: Matrix, with_value: bool) -> float:
    value = 0.0
    width = data[WIDTH, 0]
    sharpness = 1.0 / width
    q = data[_Q, 0]
    for i in range(eta.shape[1]):
        out[0, i] = exp(-abs(eta[0, i] - data[Y, i]) * sharpness)
    if with_value:
        for i in range(eta.shape[1]):
            excess = eta[0, i] - data[Y, i]
            check = excess * (1.0 - q if excess > 0 else -q)
            value += data[SHARES, i] * (check + width * log1p_of_share(out[0, i]))
    for i in range(eta.shape[1]):
        odds = out[0, i]
        below = (1.0 if eta[0, i] > data[Y, i] else odds) / (1.0 + odds)
        out[0, i] = data[SHARES, i] * (below - q)
    return value


class _SmoothedCheck(RobustLoss):
    """The mean check loss of a residual to which a little logistic noise is added."""

    kernel = _gradient

    def __init__(
        self, y: Vector, weights: Vector | None, offset: Vector | None, width: float, q: float
    ) -> None:
        super().__init__(y, weights, offset, width, q)
        self.q = q
        self.scale = self.unit
        self.total *= self.scale

    @property
    def sharpest(self) -> float:
        return 1 / (4 * self.bend)

    def deviances(self, eta: Matrix) -> Matrix:
        residuals = self.y - eta[:, 0]
        return 2 * (self.q * residuals + self.bend * np.logaddexp(0, -residuals / self.bend))

    def curvatures(self, residuals: Vector) -> Vector:
        odds = np.exp(-np.abs(residuals) / self.bend)
        return 4 * odds / (1 + odds) ** 2

    def misfits(self, eta: Matrix) -> Matrix:
        return pinball(self.residuals(eta)[:, 0], self.q)

    def exact_intercepts(self, eta: Matrix) -> Matrix:
        return quantiles(self.y - eta, self.shares, self.q)

    def held_out(self, train: Indices, test: Indices, metric: str) -> HeldOut:
        return _WithExactIntercept(self, train, test, metric)


class _WithExactIntercept(MeanLoss):
    """The held-out rows' mean loss, once the training rows have set the intercept."""

    def __init__(self, loss: _SmoothedCheck, train: Indices, test: Indices, metric: str) -> None:
        super().__init__(loss, test, metric)
        self.rows = np.concatenate([test, train])
        self._training = loss.take(train)

    def __call__(self, eta: Matrix) -> tuple[Vector, None]:
        held_out, training = np.split(eta, [self.count], axis=2)
        return super().__call__(held_out + self._training.exact_intercepts(training)[:, None])[
            0
        ], None
