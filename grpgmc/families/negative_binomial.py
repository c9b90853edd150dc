"""Overdispersed counts, with variance μ + μ²/shape and the log link."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import betaln, expit, xlog1py, xlogy

from grpgmc import checks
from grpgmc.arrays import Matrix, Vector
from grpgmc.compiling import gradient_kernel
from grpgmc.families.base import (
    Family,
    Loss,
    Refit,
    RefitModels,
    Response,
    ResponseColumns,
    Trusted,
)
from grpgmc.families.kernels import exp, log1p_of_share
from grpgmc.families.log_link import LOG_Y, LogLinkFamily, LogLinkLoss
from grpgmc.families.poisson import Poisson
from grpgmc.families.reading import described, not_negative
from grpgmc.families.rowwise import OFFSET, SHARES, Y

# Rows of the data.
_SATURATED = LOG_Y + 1
_SHAPE = LOG_Y + 2
# The range of an estimated shape. At the top the family is Poisson's for any practical purpose.
_SHAPES = 1e-4, 1e6
_WHOLE = 1e-6  # A count worked out from a rate, even in single precision, is this near a whole one.


@dataclass(frozen=True)
class NegativeBinomial(LogLinkFamily):
    """Counts with variance μ + μ²/shape.

    Parameters
    ----------
    shape : float, optional
        R's ``theta``, and one over statsmodels' ``alpha``. By default it is estimated once, from
        a Poisson fit.
    """

    shape: float | None = None

    name = "negative_binomial"
    title = "negative binomial"
    link_name = "log rate"
    ratio = "rate ratio"

    def __post_init__(self) -> None:
        if self.shape is not None:
            object.__setattr__(self, "shape", checks.number("shape", self.shape, 0, ends="()"))

    def read(self, columns: ResponseColumns, name: str, weights: Vector | None) -> Response:
        y = not_negative(columns, name, self.name, "counts")
        if self.shape is None and (parts := y[~np.isclose(y, y.round(), _WHOLE, 0)]).size:
            raise ValueError(
                f"{described(name)} includes {parts[0]:g}, but the negative binomial's shape can "
                "only be estimated from whole counts. For rates, fit the counts with "
                "offset(log(exposure)); for amounts, pass family='tweedie'."
            )
        return Response(y, weights)

    def _loss(self, y: Vector, weights: Vector | None, offset: Vector | None) -> Loss:
        if self.shape is None:
            raise ValueError("The negative binomial's loss needs a shape; see `settled`.")
        return _NegativeBinomialLoss(y, weights, offset, self.shape)

    def has_dispersion(self, trials: bool) -> bool:
        return False

    def trusted(self, trials: bool) -> Trusted:
        """The shape is only a guess at the variance, so the counts may still be overdispersed."""
        return "quasi-likelihood"

    def refit(self, models: RefitModels) -> Refit:
        assert self.shape is not None
        return models.log_linear("NegativeBinomial", alpha=1 / self.shape)

    def pilot(self) -> Family | None:
        return Poisson() if self.shape is None else None

    def settled(self, y: Matrix, mean: Vector, weights: Vector | None, df: float) -> Self:
        """Maximise the likelihood at the pilot's means.

        Each degree of freedom that the pilot spent costs half the log of a row's mean information
        (Cox and Reid, 1987). Without that, its overfitting would pass for a lack of dispersion.
        """
        if self.shape is not None:
            return self
        mean = np.clip(mean, 1e-100, 1e100)

        def misfit(log_shape: float) -> float:
            shape = math.exp(log_shape)
            information = np.average(mean / (1 + mean / shape), weights=weights)
            fit = len(y) * np.average(_log_densities(y, mean, shape), weights=weights)
            return float(df / 2 * np.log(information) - fit)

        best = minimize_scalar(misfit, bounds=np.log(_SHAPES), options={"xatol": 1e-8})
        shape = math.exp(best.x)
        return replace(self, shape=shape if shape < _SHAPES[1] / 2 else _SHAPES[1])


def _log_densities(y: Vector, mean: Vector, shape: float) -> Vector:
    orders = -betaln(shape, y + 1) - np.log(shape + y)
    return orders + xlogy(y, mean / shape) - xlog1py(y + shape, mean / shape)


@gradient_kernel
def _gradient(eta: Matrix, data: Matrix, out: Matrix, with_value: bool) -> float:
    """This is the logistic loss of y successes and ``shape`` failures, at odds μ/shape."""
    value = 0.0
    shape = data[_SHAPE, 0]
    log_shape = math.log(shape)
    for i in range(eta.shape[1]):
        out[0, i] = exp(-abs(eta[0, i] + data[OFFSET, i] - log_shape))
    if with_value:
        for i in range(eta.shape[1]):
            link = eta[0, i] + data[OFFSET, i] - log_shape
            y = data[Y, i]
            row = (y + shape) * log1p_of_share(out[0, i]) + (shape if link > 0 else y) * abs(link)
            value += data[SHARES, i] * (row - data[_SATURATED, i])
    for i in range(eta.shape[1]):
        link = eta[0, i] + data[OFFSET, i] - log_shape
        y = data[Y, i]
        odds = out[0, i]
        excess = shape - y * odds if link > 0 else shape * odds - y
        out[0, i] = data[SHARES, i] * excess / (1.0 + odds)
    return value


class _NegativeBinomialLoss(LogLinkLoss):
    kernel = _gradient
    takes_firth = False  # Its plain ratio holds the level, and Firth's fit may not converge.

    def __init__(
        self, y: Vector, weights: Vector | None, offset: Vector | None, shape: float
    ) -> None:
        self._shape = shape
        self.is_counted = bool(np.all(y == np.floor(y)))
        saturated = shape * np.log1p(y / shape) - xlogy(y, y / (y + shape))
        super().__init__(y, weights, offset, saturated, np.full(len(y), shape))

    def deviances(self, eta: Matrix) -> Matrix:
        link = eta[:, 0] + self.offset - math.log(self._shape)
        losses = self.y * np.logaddexp(0, -link) + self._shape * np.logaddexp(0, link)
        return 2 * (losses - self._data[_SATURATED])

    def curvatures(self, link: Vector) -> Vector:
        link = link - math.log(self._shape)
        return (self.y + self._shape) * expit(link) * expit(-link)

    def variances(self, mean: Vector) -> Vector:
        return mean * (1 + mean / self._shape)

    def likelihood_constant(self, dispersion: float) -> float:
        saturated = _log_densities(self.y, self.y, self._shape)
        return float(-2 * self.total * self.shares @ saturated / dispersion)
