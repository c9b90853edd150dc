"""Amounts that may be exactly zero, with variance φ·μᵖ and the log link."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_wright_bessel

from grpgmc import checks
from grpgmc.arrays import Matrix, Vector
from grpgmc.compiling import gradient_kernel
from grpgmc.families.base import Loss, Refit, RefitModels, Response, ResponseColumns
from grpgmc.families.gamma import Gamma, GammaLoss
from grpgmc.families.kernels import exp, exps
from grpgmc.families.log_link import LOG_Y, LogLinkFamily, LogLinkLoss
from grpgmc.families.poisson import PoissonLoss
from grpgmc.families.reading import not_negative
from grpgmc.families.rowwise import OFFSET, SHARES, Y, log_mean_exp

# Rows of the data.
_SATURATED = LOG_Y + 1
_POWER = LOG_Y + 2


@dataclass(frozen=True)
class Tweedie(LogLinkFamily):
    """Amounts that are not negative, such as insurance claims or rainfall.

    Parameters
    ----------
    power : float, default 1.5
        The variance is proportional to the mean to this power, from 1 (as for Poisson counts)
        to 2 (Gamma, which takes no zeros).
    """

    power: float = 1.5

    name = "tweedie"
    title = "Tweedie"

    def __post_init__(self) -> None:
        object.__setattr__(self, "power", checks.number("power", self.power, 1, 2, "[]"))

    def read(self, columns: ResponseColumns, name: str, weights: Vector | None) -> Response:
        y = not_negative(columns, name, self.name, "amounts")
        return Gamma().read(columns, name, weights) if self.power == 2 else Response(y, weights)

    def refit(self, models: RefitModels) -> Refit:
        return models.log_linear("Tweedie", var_power=self.power)

    def _loss(self, y: Vector, weights: Vector | None, offset: Vector | None) -> Loss:
        """The response is fitted in units of its mean, so that λ does not depend on its own."""
        if self.power == 2:
            return GammaLoss(y, weights, offset)
        unit = float(np.average(y, weights=weights)) or 1.0
        offset = (np.zeros(len(y)) if offset is None else offset) - np.log(unit)
        y = y / unit
        loss = (
            PoissonLoss(y, weights, offset)
            if self.power == 1
            else _CompoundPoisson(y, weights, offset, self.power)
        )
        loss.response_unit = unit
        loss.scale = unit ** (2 - self.power)
        loss.total *= loss.scale
        return loss


@gradient_kernel
def _gradient(eta: Matrix, data: Matrix, out: Matrix, with_value: bool) -> float:
    value = 0.0
    rise = 2.0 - data[_POWER, 0]
    fall = data[_POWER, 0] - 1.0
    over_rise = 1.0 / rise
    over_fall = 1.0 / fall
    for i in range(eta.shape[1]):
        link = eta[0, i] + data[OFFSET, i]
        rising = exp(rise * link)
        falling = data[Y, i] * exp(-fall * link)
        out[0, i] = data[SHARES, i] * (rising - falling)
        value += data[SHARES, i] * (rising * over_rise + falling * over_fall - data[_SATURATED, i])
    return value


class _CompoundPoisson(LogLinkLoss):
    """The mean of μ²⁻ᵖ/(2 − p) + y·μ¹⁻ᵖ/(p − 1), less its value at μ = y."""

    kernel = _gradient

    def __init__(self, y: Vector, weights: Vector | None, offset: Vector, power: float) -> None:
        self._power = power
        self._rise = 2 - power
        self._fall = power - 1
        saturated = y**self._rise / (self._rise * self._fall)
        super().__init__(y, weights, offset, saturated, np.full(len(y), power))

    def _parts(self, link: Matrix) -> tuple[Matrix, Matrix]:
        return exps(self._rise * link), self.y * exps(-self._fall * link)

    def deviances(self, eta: Matrix) -> Matrix:
        rising, falling = self._parts(eta[:, 0] + self.offset)
        return 2 * (rising / self._rise + falling / self._fall - self._data[_SATURATED])

    def curvatures(self, link: Vector) -> Vector:
        rising, falling = self._parts(link)
        return self._rise * rising + self._fall * falling

    def variances(self, mean: Vector) -> Vector:
        return mean**self._power

    def null_intercept(self) -> Vector:
        if not self.y.any():
            return super().null_intercept()
        falling = log_mean_exp(-self._fall * self.offset, self.shares * self.y)
        return np.array([falling - log_mean_exp(self._rise * self.offset, self.shares)])

    def likelihood_constant(self, dispersion: float) -> float:
        """The density's series is Wright's function (Dunn and Smyth, 2005)."""
        seen = self.y > 0
        y = self.y[seen]
        precision = self.total * self.shares[seen] / dispersion
        shape = self._rise / self._fall
        log_y = np.log(y)
        log_x = shape * (log_y - np.log(self._fall)) + np.log(precision) / self._fall
        with np.errstate(over="ignore", invalid="ignore"):
            series = log_wright_bessel(shape, 0.0, np.exp(log_x) / self._rise)
        exact = series - log_y - precision * self._data[_SATURATED, seen]
        # Where the series overflows it has many terms, and the saddlepoint's density is close.
        saddlepoint = -(np.log(2 * np.pi / precision) + self._power * log_y) / 2
        densities = np.where(np.isfinite(exact), exact, saddlepoint)
        return float(-2 * (densities - np.log(self.response_unit)).sum())
