"""A problem's loss on a working set, in the form in which a solver evaluates it fastest."""

import numpy as np

from grpgmc.arrays import Indices, Matrix
from grpgmc.penalties.group import GroupNorm
from grpgmc.problem.curvature import Curvature
from grpgmc.problem.gram import check_size
from grpgmc.problem.least_squares import LeastSquares
from grpgmc.problem.likelihood import Likelihood
from grpgmc.problem.setup import Problem
from grpgmc.solvers.base import Quadratic
from grpgmc.solvers.dense import combine_rows, project_on_rows
from grpgmc.solvers.newton import Smooth


def quadratic(problem: LeastSquares, coordinates: Indices, theta: float) -> Quadratic:
    """Return a Gaussian problem on some coordinates, as matrices."""
    check_size(len(coordinates), len(coordinates))
    return Quadratic(*problem.matrices(coordinates), theta, problem.c[coordinates])


def restricted_loss(
    problem: Problem, coordinates: Indices, norm: GroupNorm, n_factored: int, theta: float
) -> Quadratic | Smooth:
    """Return the loss on some coordinates, of which the first ``n_factored`` are factored."""
    if isinstance(problem, LeastSquares) and n_factored == len(coordinates):
        return quadratic(problem, coordinates, theta)
    return _Products(problem, coordinates, norm, n_factored, theta)


class _Products:
    """A loss evaluated through products with the rows, with no matrix of its own."""

    def __init__(
        self, problem: Problem, coordinates: Indices, norm: GroupNorm, n_factored: int, theta: float
    ) -> None:
        self._problem, self._coordinates, self._n_factored = problem, coordinates, n_factored
        self.theta = theta
        self.steps = norm.steps(problem.variances[coordinates] * problem.null_curvature)
        self._columns = problem.columns(coordinates) if isinstance(problem, Likelihood) else None
        self.refresh_cost = 0.0
        if isinstance(problem, Likelihood):
            self.refresh_cost = 1.0 + n_factored / 25

    def evaluate(self, z: Matrix, gradient: Matrix) -> float:
        if self._columns is None:
            gradients, deviance = self._problem.gradients(self._coordinates, z[None], self.theta)
            gradient[:] = gradients[0][:, self._coordinates]
            return deviance[0] / 2
        assert isinstance(self._problem, Likelihood)
        eta = np.zeros((len(z), self._columns.shape[1]))
        combine_rows(z, self._columns, eta)
        residuals, loss = self._problem.residuals(eta, self.theta)
        project_on_rows(residuals, self._columns, gradient)
        return loss

    def curvature(self, z: Matrix) -> Curvature:
        return self._problem.curvature(self._coordinates, z, self.theta, self._n_factored)
