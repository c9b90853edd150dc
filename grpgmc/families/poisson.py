"""Counts and rates, with the log link."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, xlogy

from grpgmc.arrays import Matrix, Vector
from grpgmc.compiling import gradient_kernel
from grpgmc.families.base import Loss, Refit, RefitModels, Response, ResponseColumns
from grpgmc.families.kernels import exp, exps
from grpgmc.families.log_link import LOG_Y, LogLinkFamily, LogLinkLoss
from grpgmc.families.reading import not_negative
from grpgmc.families.rowwise import OFFSET, SHARES, Y


@dataclass(frozen=True)
class Poisson(LogLinkFamily):
    """Counts, or rates with their exposures as weights."""

    name = "poisson"
    title = "Poisson"
    link_name = "log rate"
    ratio = "rate ratio"

    def read(self, columns: ResponseColumns, name: str, weights: Vector | None) -> Response:
        return Response(not_negative(columns, name, self.name, "counts"), weights)

    def refit(self, models: RefitModels) -> Refit:
        return models.log_linear("Poisson")

    def _loss(self, y: Vector, weights: Vector | None, offset: Vector | None) -> Loss:
        loss = PoissonLoss(y, weights, offset)
        loss.is_counted = bool(np.all(y == np.floor(y)))
        return loss


@gradient_kernel
def _gradient(eta: Matrix, data: Matrix, out: Matrix, with_value: bool) -> float:
    value = 0.0
    for i in range(eta.shape[1]):
        link = eta[0, i] + data[OFFSET, i]
        y = data[Y, i]
        out[0, i] = data[SHARES, i] * (exp(link) - y)
        value += out[0, i] - data[SHARES, i] * y * (link - data[LOG_Y, i])
    return value


class PoissonLoss(LogLinkLoss):
    """The mean of μ − y − y·log(μ/y)."""

    kernel = _gradient

    def deviances(self, eta: Matrix) -> Matrix:
        return 2 * (exps(eta[:, 0] + self.offset) - self.y - self.y * self.log_ratios(eta))

    def curvatures(self, link: Vector) -> Vector:
        return exps(link)

    def variances(self, mean: Vector) -> Vector:
        return mean

    def likelihood_constant(self, dispersion: float) -> float:
        """The whole likelihood is divided by the dispersion, as in the quasi-AIC."""
        saturated = xlogy(self.y, self.y) - self.y - gammaln(self.y + 1)
        return float(-2 * len(self.y) * self.shares @ saturated / dispersion)
