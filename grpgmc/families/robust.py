"""What Huber and quantile regression share: a loss of the residual, whose slope is bounded.

The response is fitted in units of its robust spread. So λ and the ridge have no unit.
"""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri

from grpgmc.arrays import Matrix, Vector
from grpgmc.families.base import Family, Hessian, Response, ResponseColumns, Trusted
from grpgmc.families.reading import described, numbers, only_column
from grpgmc.families.rowwise import DiagonalHessian, RowLoss, Y

WIDTH = Y + 1  # A row of the data: the width of the loss's bend. A family may add more rows.
_NORMAL_MAD = float(ndtri(0.75))
_ZERO = 1e-8  # Of the response's spread. An unpenalised fit leaves errors nearly this large.
_ROUNDING = 1e-14  # Of the response's size.
# Of the response's spread. To fits near the null model a narrower bend is a corner, at which the
# path of GMC stalls. It binds only where the terms explain over 99.9% of the variance.
_NARROWEST = 0.02
# In spreads from the median. The rest of a response's distance adds the same to every fit's
# held-out loss, and is left out: a code such as 99999999 would make all fits look tied.
_FARTHEST = 100.0
# Far from the bend the loss is straight. It is given this share of the bend's curvature there, so
# that a Newton step exists for a level whose rows are all far out.
_STRAIGHT = 1e-8


@dataclass(frozen=True)
class RobustFamily(Family):
    """One numeric response, on which no row's pull exceeds a bound."""

    link_name = ""
    bins_residuals = False

    def read(self, columns: ResponseColumns, name: str, weights: Vector | None) -> Response:
        return Response(numbers(only_column(columns, name, self.name), described(name)), weights)

    def mean(self, eta: Matrix) -> Matrix:
        return eta

    def has_dispersion(self, trials: bool) -> bool:
        return True

    def trusted(self, trials: bool) -> Trusted:
        return "sandwich"


def quantiles(values: Matrix, weights: Vector | None, q: float) -> Matrix:
    """Return what minimises the check loss along the last axis; in a flat stretch, its middle."""
    count = values.shape[-1]
    edges = np.array([q - 1e-12, q + 1e-12])  # A share that is q but for rounding counts as q.
    if weights is None or not np.ptp(weights):
        places = np.clip(edges * count, 0, count - 1).astype(np.int64)
        return np.partition(values, places)[..., places].mean(axis=-1)
    order = np.argsort(values)
    below = np.cumsum(weights[order], axis=-1)[..., :-1] / weights.sum()
    places = np.stack([np.count_nonzero(below < edge, axis=-1) for edge in edges], axis=-1)
    return np.take_along_axis(values, np.take_along_axis(order, places, -1), -1).mean(axis=-1)


def spread(values: Vector, weights: Vector | None) -> float:
    """Return the median absolute deviation, as a normal standard deviation."""
    return _size(values - quantiles(values, weights, 0.5), weights)


def narrowest_bend(y: Vector, weights: Vector | None, offset: Vector | None) -> float:
    """Return the least scale or bandwidth that is estimated for a penalised fit."""
    return _NARROWEST * spread(y if offset is None else y - offset, weights)


def _size(values: Vector, weights: Vector | None) -> float:
    return float(quantiles(np.abs(values), weights, 0.5)) / _NORMAL_MAD


def residual_scale(y: Vector, fitted: Vector, weights: Vector | None, df: float) -> float:
    """Return the residuals' robust standard deviation, allowing for a fit's degrees of freedom."""
    scale = _size(y - fitted, weights)
    if scale <= _ZERO * spread(y, weights) + _ROUNDING * _size(y, weights):
        raise mostly_zero()
    return scale * float(np.sqrt(len(y) / max(len(y) - df, 1.0)))


def mostly_zero() -> ValueError:
    """Return the error for residuals without a robust scale."""
    return ValueError(
        "More than half of the residuals are zero, so they have no robust scale: the response is "
        "mostly one value, or the terms fit most rows exactly. For amounts with many zeros pass "
        "family='tweedie', and for a few grades family='ordinal'. Or give the scale yourself, as "
        "in Huber(scale=1) or Quantile(0.9, bandwidth=0.1)."
    )


class RobustLoss(RowLoss):
    """A convex loss of the residual, which is straight but for a bend of some ``width`` near 0."""

    def __init__(
        self, y: Vector, weights: Vector | None, offset: Vector | None, width: float, *more: float
    ) -> None:
        target = y if offset is None else y - offset
        self.unit = max(spread(target, weights), width)
        self.outputs = np.array([[self.unit]])
        self.bend = width / self.unit
        self.later_curvature = self.sharpest / 2  # About half the rows come to lie in the bend.
        self._median = float(quantiles(target, weights, 0.5)) / self.unit
        constants = (np.full(len(y), value) for value in (self.bend, *more))
        super().__init__(weights, None, target / self.unit, *constants)

    @property
    @abstractmethod
    def sharpest(self) -> float:
        """The bend's greatest curvature."""

    @abstractmethod
    def curvatures(self, residuals: Vector) -> Vector:
        """Return the loss's second derivative at each residual, as a share of `sharpest`."""

    def misfits(self, eta: Matrix) -> Matrix:
        """Return what cross-validation scores each row by, in the response's unit."""
        return self.scale * self.deviances(eta)

    def row_losses(self, eta: Matrix, metric: str) -> Matrix:
        def losses(eta: Matrix) -> Matrix:
            return np.abs(self.residuals(eta)[:, 0]) if metric == "mae" else self.misfits(eta)

        nearest = self.y.clip(self._median - _FARTHEST, self._median + _FARTHEST)
        return losses(eta) - losses(nearest[None, None])

    def residuals(self, eta: Matrix) -> Matrix:
        return self.unit * (self.y - eta)

    def hessian(self, eta: Matrix) -> DiagonalHessian:
        curvatures = np.maximum(self.curvatures(self.y - eta[0]), _STRAIGHT)
        return DiagonalHessian(self.sharpest * self.shares * curvatures)

    def influence(self, fitted: Matrix, at: Matrix) -> Hessian:
        return self.hessian(at)

    def working_weights(self, eta: Matrix) -> Vector:
        """A row's curvature tells of its noise and not of its precision, so all get the mean."""
        return self.shares * self.hessian(eta).weights.sum()

    def null_intercept(self) -> Vector:
        def slope(level: float) -> float:
            return float(self.gradients(np.full((1, 1, len(self.y)), level), 0)[0].sum())

        centre = float(np.median(self.y))
        reach = 1.0
        while slope(centre - reach) > 0 or slope(centre + reach) < 0:
            reach *= 4
        return np.array([brentq(slope, centre - reach, centre + reach, xtol=1e-15, maxiter=500)])

    def pearson(self, eta: Matrix) -> float:
        """The mean squared slope over the mean curvature is the deviance that a df gains by chance.

        With it as the dispersion, AIC is Ronchetti's (1985).
        """
        slopes = self.score_residuals(eta)
        return float(self.total * (self.shares @ slopes[0] ** 2) / self.hessian(eta).weights.sum())

    def likelihood_constant(self, dispersion: float) -> float:
        return 0.0

    def resistance(self, direction: Matrix) -> float:
        return float(np.abs(direction).max())
