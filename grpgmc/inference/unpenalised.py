"""An unpenalised fit, and the classical tests of the same fit without some of its directions.

Coefficients are those of a `Basis`, with a row per orthonormal column and a column per output.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, stats

from grpgmc.arrays import Matrix, Vector
from grpgmc.families.base import Loss
from grpgmc.families.likelihood import maximise
from grpgmc.inference.basis import Basis

_EXACT = 1e-12  # Residuals below this share of a response's spread are rounding.
_DECREMENT = 1e-9  # A fit stops when a step would change its χ² statistic by less, relatively.
_MOST_STEPS = 500  # Far more than the 10 to 30 that a group with a huge effect takes.
_ARMIJO = 1e-4  # The customary share of its promised fall that a step must achieve.
_HALVINGS = 50  # After so many, a step is below rounding.


class NoAnswer(Exception):
    """No valid number exists. The message says why, in words for a table's note."""


class Outcome(NamedTuple):
    """The result of one test."""

    statistic: float
    p: float


class Unpenalised(ABC):
    """The best fit in the span of a basis."""

    coef: Matrix

    def __init__(self, basis: Basis, loss: Loss) -> None:
        self.basis = basis
        self.loss = loss
        self.residual_df = len(loss.shares) - basis.count
        if self.residual_df < loss.width:
            raise NoAnswer("too few rows for its fit")

    @cached_property
    def eta(self) -> Matrix:
        """The linear predictor."""
        return self.predictor(self.coef)

    def predictor(self, coef: Matrix) -> Matrix:
        """Return the linear predictor of some coefficients."""
        return self.basis.values.times(coef.T)

    def expanded(self, directions: Matrix) -> Matrix:
        """Repeat directions for each output, as rows that multiply flat coefficients."""
        return np.asarray(np.kron(directions, np.eye(self.loss.width)))

    @abstractmethod
    def solve(self, rows: Matrix) -> Matrix:
        """Multiply rows by the inverse Hessian of the mean loss."""

    @abstractmethod
    def test(self, directions: Matrix) -> tuple[Outcome, Matrix]:
        """Test that the coefficients are 0 along some directions; also return the fit that is."""

    @abstractmethod
    def variances(self, contrasts: Matrix) -> Vector:
        """Return the model's own variance for each row's product with the flat coefficients."""


class LeastSquares(Unpenalised):
    """Least squares for one or several responses, which needs no second look at the rows."""

    def __init__(self, basis: Basis, loss: Loss, means: Vector) -> None:
        super().__init__(basis, loss)
        self.coef = np.vstack([means[None][: basis.lead], basis.projection])
        lengths = np.linalg.norm(np.vstack([self.coef, basis.residual]), axis=0)
        _, values, vectors = np.linalg.svd(basis.residual / np.maximum(lengths, 1e-300), False)
        if len(values) < loss.width or values[-1] <= _EXACT:
            raise NoAnswer("the fit reproduces a response, or a sum of responses, exactly")
        self._whitener = (vectors / lengths).T / values

    def solve(self, rows: Matrix) -> Matrix:
        """Return the rows: the Hessian in orthonormal columns is the identity."""
        return rows

    def test(self, directions: Matrix) -> tuple[Outcome, Matrix]:
        """Give Rao's F for Wilks's Λ, which for one response is the usual F."""
        effect = directions @ self.coef
        k = len(directions)
        width = self.loss.width
        log_wilks = -np.log1p(np.linalg.svd(effect @ self._whitener, compute_uv=False) ** 2).sum()
        df = k * width
        spread = k**2 + width**2 - 5
        power = np.sqrt((df**2 - 4) / spread) if spread > 0 else 1.0
        residual_df = (self.residual_df - (width - k + 1) / 2) * power - df / 2 + 1
        f = np.expm1(-log_wilks / power) * residual_df / df
        return Outcome(f, stats.f.sf(f, df, residual_df)), self.coef - directions.T @ effect

    def variances(self, contrasts: Matrix) -> Vector:
        """Return the usual variances, for contrasts that each concern one response."""
        noise = np.sum(self.basis.residual**2, axis=0) / self.residual_df
        return contrasts**2 @ np.tile(noise, self.basis.count)


class MaximumLikelihood(Unpenalised):
    """Maximum likelihood, or quasi-likelihood where a dispersion is estimated."""

    def __init__(self, basis: Basis, loss: Loss, has_dispersion: bool) -> None:
        super().__init__(basis, loss)
        self._null = np.zeros((basis.count, loss.width))
        if basis.lead:
            self._null[0] = loss.null_intercept()
        found = maximise(loss, basis.values, to_limit=False)
        if not found.is_finite:
            raise NoAnswer("separation: its unpenalised fit has infinite coefficients")
        self.coef = found.coef
        self._least = found.loss
        self._has_dispersion = has_dispersion
        self.dispersion = loss.pearson(self.eta) / self.residual_df if has_dispersion else 1.0
        if self.dispersion <= _EXACT * loss.total * self._null_loss / self.residual_df:
            raise NoAnswer("the fit reproduces the response exactly")
        if not found.is_unique:
            raise NoAnswer("the data do not determine its unpenalised fit")
        self._inverse = linalg.inv(loss.hessian(self.eta).gram(basis.values))

    def solve(self, rows: Matrix) -> Matrix:
        """Multiply rows by the inverse Hessian of the mean loss."""
        return rows @ self._inverse

    def test(self, directions: Matrix) -> tuple[Outcome, Matrix]:
        """Give the likelihood ratio's χ², or with a dispersion the quasi-likelihood F."""
        constraints = self.expanded(directions)
        coef, value = self._constrained(constraints)
        chi2 = self._chi2(max(value - self._least, 0.0))
        df = len(constraints)
        if self._has_dispersion:
            return Outcome(chi2 / df, stats.f.sf(chi2 / df, df, self.residual_df)), coef
        return Outcome(chi2, stats.chi2.sf(chi2, df)), coef

    def variances(self, contrasts: Matrix) -> Vector:
        """Return the inverse of the observed information, times the dispersion."""
        return np.sum(self.solve(contrasts) * contrasts, axis=1) * self.dispersion / self.loss.total

    def _chi2(self, change: float) -> float:
        return 2 * self.loss.total * change / self.dispersion

    @cached_property
    def _null_loss(self) -> float:
        return self._evaluate(self._null.ravel())[0]

    def _evaluate(self, flat: Vector) -> tuple[float, Vector]:
        """Return the loss and its gradient."""
        with np.errstate(over="ignore", invalid="ignore"):  # A step too far is halved.
            slopes, values = self.loss.gradients(
                self.predictor(flat.reshape(self.coef.shape))[None]
            )
            return float(values[0]), self.basis.values.transposed_times(slopes[0]).T.ravel()

    def _constrained(self, constraints: Matrix) -> tuple[Matrix, float]:
        """Return the best coefficients that the constraints send to 0, and their loss.

        BFGS starts from the one-step estimate and the full fit's Hessian. So a group with no
        effect costs two or three gradients, and no Hessian of its own.
        """
        pull = self.solve(constraints)
        back = np.linalg.solve(pull @ constraints.T, pull)

        def projected(vector: Vector) -> Vector:
            return vector - (constraints @ vector) @ back

        def step_for(gradient: Vector, pairs: list[tuple[Vector, Vector]]) -> Vector:
            weights = []
            for moved, turned in reversed(pairs):
                weights.append(moved @ gradient / (moved @ turned))
                gradient = gradient - weights[-1] * turned
            step = projected(self.solve(gradient))
            for (moved, turned), weight in zip(pairs, reversed(weights), strict=True):
                step += moved * (weight - turned @ step / (moved @ turned))
            return step

        point = projected(self.coef.ravel())
        pairs = list[tuple[Vector, Vector]]()
        value, gradient = self._evaluate(point)
        if not value <= self._null_loss:  # The quadratic model is far out, as for a huge effect.
            point = self._null.ravel()
            value, gradient = self._evaluate(point)
        for _ in range(_MOST_STEPS):
            step = step_for(gradient, pairs)
            promised = float(gradient @ step)
            enough = _DECREMENT * (1 + self._chi2(value - self._least))
            if self._chi2(promised) <= enough or promised <= _EXACT * abs(value):
                return (point - step).reshape(self.coef.shape), value - promised / 2
            for length in 0.5 ** np.arange(_HALVINGS):
                lower, slope = self._evaluate(point - length * step)
                if lower <= value - _ARMIJO * length * promised:
                    break
            else:
                break
            if step @ (gradient - slope) > 0:
                pairs.append((-length * step, slope - gradient))
            point = point - length * step
            value = lower
            gradient = slope
        raise NoAnswer("the fit without it did not converge")
