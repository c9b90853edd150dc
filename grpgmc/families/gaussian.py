"""Least squares, for one response or several."""

from dataclasses import dataclass

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.compiling import gradient_kernel
from grpgmc.families.base import Family, Hessian, Refit, RefitModels, Response, ResponseColumns
from grpgmc.families.reading import described, numbers
from grpgmc.families.rowwise import SHARES, DiagonalHessian, RowLoss, Y

_ROUNDING = 1e-14  # A response whose deviation is below this share of its mean is constant.


@dataclass(frozen=True)
class Gaussian(Family):
    """One or several numeric responses, fitted by least squares."""

    name = "gaussian"
    title = "linear"
    link_name = ""
    deviance_name = "MSE"
    bins_residuals = False
    is_quadratic = True

    def read(self, columns: ResponseColumns, name: str, weights: Vector | None) -> Response:
        if len(columns) == 1:
            return Response(numbers(next(iter(columns.values())), described(name)), weights)
        y = [numbers(column, described(label)) for label, column in columns.items()]
        return Response(np.column_stack(y), weights, outputs=tuple(columns))

    def loss(
        self,
        y: Matrix,
        weights: Vector | None = None,
        offset: Vector | None = None,
        *,
        strata: Indices | None = None,
        trials: bool = False,
        standardize: bool = True,
    ) -> SquaredError:
        return SquaredError(y, weights, offset, standardize)

    def mean(self, eta: Matrix) -> Matrix:
        return eta

    def refit(self, models: RefitModels) -> Refit:
        return models.least_squares()

    def misfit(self, deviance: Vector, nobs: int, outputs: int, dispersion: float) -> Vector:
        """The variance is profiled out. Several responses, as fitted, share one."""
        count = nobs * max(outputs, 1)
        return count * np.log(np.maximum(deviance, 1e-300) / count)


def response_scales(means: Vector, variances: Vector) -> Vector:
    """Return what each of several responses is divided by: 1 if it is constant."""
    deviations = np.sqrt(np.maximum(variances, 0.0))
    return np.where(deviations > _ROUNDING * np.abs(means), deviations, 1.0)


@gradient_kernel
def _gradient(eta: Matrix, data: Matrix, out: Matrix, with_value: bool) -> float:
    value = 0.0
    for k in range(eta.shape[0]):
        for i in range(eta.shape[1]):
            residual = eta[k, i] - data[Y + k, i]
            out[k, i] = data[SHARES, i] * residual
            value += out[k, i] * residual
    return value / 2


class SquaredError(RowLoss):
    """Half the mean squared distance from `target`, summed over the responses."""

    kernel = _gradient
    is_quadratic = True

    def __init__(
        self, y: Matrix, weights: Vector | None, offset: Vector | None, standardize: bool
    ) -> None:
        super().__init__(weights, None, *np.atleast_2d(y.T if offset is None else y.T - offset))
        self.width = len(self.target)
        scales = np.ones(self.width)
        if standardize and self.width > 1:
            means = self.null_intercept()
            scales = response_scales(means, (self.target - means[:, None]) ** 2 @ self.shares)
            self._data[Y:] /= scales[:, None]
        self.outputs = np.diag(scales)

    @property
    def target(self) -> Matrix:
        """The responses as fitted, less the offset and scaled, one in each row."""
        return self._data[Y:]

    def residuals(self, eta: Matrix) -> Matrix:
        return self.target - eta

    def deviances(self, eta: Matrix) -> Matrix:
        return (self.residuals(eta) ** 2).sum(axis=1)

    def hessian(self, eta: Matrix) -> Hessian:
        return DiagonalHessian(self.shares, self.width)

    def null_intercept(self) -> Vector:
        return self.target @ self.shares

    def pearson(self, eta: Matrix) -> float:
        return float(self.total * self.deviances(eta[None])[0] @ self.shares)

    def likelihood_constant(self, dispersion: float) -> float:
        rows = len(self.shares)
        each = rows * (np.log(2 * np.pi) + 1) - np.log(rows * self.shares).sum()
        return float(self.width * each + 2 * rows * np.log(np.diag(self.outputs)).sum())

    def resistance(self, direction: Matrix) -> float:
        return float(np.abs(direction).max())
