"""Positive amounts whose spread grows with their mean, with the log link."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from grpgmc.arrays import Matrix, Vector
from grpgmc.compiling import gradient_kernel
from grpgmc.families.base import Loss, Refit, RefitModels, Response, ResponseColumns
from grpgmc.families.kernels import exp, exps
from grpgmc.families.log_link import LOG_Y, LogLinkFamily, LogLinkLoss
from grpgmc.families.reading import described, numbers, only_column
from grpgmc.families.rowwise import OFFSET, SHARES, log_mean_exp


@dataclass(frozen=True)
class Gamma(LogLinkFamily):
    """Positive amounts with a constant coefficient of variation."""

    name = "gamma"
    title = "Gamma"

    def read(self, columns: ResponseColumns, name: str, weights: Vector | None) -> Response:
        y = numbers(only_column(columns, name, self.name), described(name))
        if y.min() <= 0:
            other = "gaussian' takes any number" if y.min() < 0 else "tweedie' takes zeros"
            raise ValueError(
                f"{described(name)} includes {y.min():g}, but the Gamma family needs positive "
                f"amounts. family='{other}"
                + (", as does Tweedie(power) for any power below 2." if y.min() == 0 else ".")
            )
        return Response(y, weights)

    def refit(self, models: RefitModels) -> Refit:
        return models.log_linear("Gamma")

    def _loss(self, y: Vector, weights: Vector | None, offset: Vector | None) -> Loss:
        return GammaLoss(y, weights, offset)


@gradient_kernel
def _gradient(eta: Matrix, data: Matrix, out: Matrix, with_value: bool) -> float:
    value = 0.0
    for i in range(eta.shape[1]):
        log_ratio = eta[0, i] + data[OFFSET, i] - data[LOG_Y, i]
        out[0, i] = data[SHARES, i] * (1.0 - exp(-log_ratio))
        value += data[SHARES, i] * log_ratio - out[0, i]
    return value


class GammaLoss(LogLinkLoss):
    """The mean of log(μ/y) + y/μ − 1, which has no unit."""

    kernel = _gradient

    def deviances(self, eta: Matrix) -> Matrix:
        log_ratios = self.log_ratios(eta)
        return 2 * (log_ratios + exps(-log_ratios) - 1)

    def curvatures(self, link: Vector) -> Vector:
        return exps(self._data[LOG_Y] - link)

    def variances(self, mean: Vector) -> Vector:
        return mean**2

    def null_intercept(self) -> Vector:
        return np.array([log_mean_exp(self._data[LOG_Y] - self.offset, self.shares)])

    def likelihood_constant(self, dispersion: float) -> float:
        shapes = self.total * self.shares / dispersion
        return float(
            2 * (gammaln(shapes) - shapes * (np.log(shapes) - 1) + self._data[LOG_Y]).sum()
        )
