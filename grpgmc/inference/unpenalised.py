"""Fits without the group penalty, and the tests and intervals that trust their model.

Coefficients are those of a `Submodel`, with a row per orthonormal column and a column per output.
"""

from abc import ABC, abstractmethod
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy import optimize, stats

from grpgmc.arrays import Matrix, Vector
from grpgmc.families.likelihood import Information, Reached, descend, evaluate, null_start
from grpgmc.inference.submodel import Submodel

_EXACT = 1e-12  # Residuals below this share of a response's spread are rounding.
_CHI2_ERROR = 1e-7  # A fit for a test stops when a step would change its χ² by less.
_FIRTH_ERROR = 1e-10  # In χ² too. It leaves Firth's estimates within 1e-5 standard errors.
_END_ERROR = 1e-4  # Of a profile interval's ends, in standard errors, and of the χ² there.
# On the way to an infinite coefficient the steps stop once the loss falls by 1e-13 of its size,
# which leaves that much curvature for each row. A hundred times as much still counts as none.
_FLAT = 1e-11
ALONG_FLAT = 1e-5  # A contrast with a smaller share along those directions is finite.
INFINITE = "its estimate is infinite (separation), as for a level without events"


class NoAnswer(Exception):
    """No valid number exists. The message says why, in words for a table's note."""


class Outcome(NamedTuple):
    """The result of one test."""

    df: int
    statistic: float
    p: float


class Method(ABC):
    """A way to test and to estimate in one submodel."""

    submodel: Submodel
    tests_name: str
    intervals_name = "Wald intervals"

    @abstractmethod
    def test(self, directions: Matrix) -> Outcome:
        """Test that the coefficients are 0 along some directions, for every output."""

    @abstractmethod
    def intervals(self, contrasts: Matrix, level: float) -> Matrix:
        """Return estimate, se, lower, upper and p, for each row's product with the coefficients."""

    @abstractmethod
    def doubts(self, directions: Matrix) -> list[str]:
        """Return why each direction has no interval, or an empty text if it has one."""

    def expanded(self, directions: Matrix) -> Matrix:
        """Repeat directions for each output, as rows that multiply flat coefficients."""
        return np.asarray(np.kron(directions, np.eye(self.submodel.loss.width)))


def wald(estimates: Vector, variances: Vector, df: float, level: float) -> Matrix:
    """Return the columns of `Method.intervals`, from Student's t."""
    se = np.sqrt(variances)
    half = se * stats.t.isf((1 - level) / 2, df)
    p = 2 * stats.t.sf(np.abs(estimates) / np.maximum(se, 1e-300), df)
    return np.column_stack([estimates, se, estimates - half, estimates + half, p])


class Fit(Method):
    """The best fit in a submodel."""

    coef: Matrix
    flat: Matrix  # The directions in which the flat coefficients are infinite, in columns.
    floor = 0.0  # A smaller curvature is that of such a direction.
    dispersion_df = np.inf  # Those of the dispersion's estimate, if there is one.

    def __init__(self, submodel: Submodel) -> None:
        self.submodel = submodel
        self.loss = submodel.loss
        self.residual_df = len(self.loss.shares) - submodel.count

    @cached_property
    def eta(self) -> Matrix:
        """The linear predictor."""
        return self.predictor(self.coef)

    def predictor(self, coef: Matrix) -> Matrix:
        """Return the linear predictor of some coefficients."""
        return self.submodel.values.times(coef.T)

    def test(self, directions: Matrix) -> Outcome:
        return self.without(directions)[0]

    def intervals(self, contrasts: Matrix, level: float) -> Matrix:
        estimates = contrasts @ self.coef.ravel()
        return wald(estimates, self.variances(contrasts), self.dispersion_df, level)

    def doubts(self, directions: Matrix) -> list[str]:
        if not self.flat.size:
            return [""] * len(directions)
        along = np.linalg.norm(directions @ self.flat.reshape(len(self.coef), -1), axis=1)
        is_infinite = along > ALONG_FLAT * np.linalg.norm(directions, axis=1)
        return [INFINITE if it else "" for it in is_infinite]

    @abstractmethod
    def without(self, directions: Matrix) -> tuple[Outcome, Matrix]:
        """Return `test`, and the best coefficients that are 0 along the directions."""

    @abstractmethod
    def solve(self, rows: Matrix) -> Matrix:
        """Multiply rows by the inverse Hessian of the mean loss."""

    @abstractmethod
    def variances(self, contrasts: Matrix) -> Vector:
        """Return the model's own variance for each row's product with the flat coefficients."""


class LinearFit(Fit):
    """Least squares for one or several responses: a projection, with exact tests."""

    def __init__(self, submodel: Submodel) -> None:
        super().__init__(submodel)
        loss = self.loss
        if self.residual_df < loss.width:
            raise NoAnswer("too few rows for its fit")
        self.tests_name = "F tests" + " (Wilks's lambda)" * (loss.width > 1)
        self.dispersion_df = self.residual_df
        self.coef = np.zeros((submodel.count, loss.width))
        self.flat = np.empty((self.coef.size, 0))
        for _ in range(2):  # A second pass removes the first one's rounding.
            gradient = evaluate(loss, self.predictor(self.coef))[0]
            self.coef -= submodel.values.transposed_times(gradient).T
        residuals = evaluate(loss, self.eta)[0] / np.sqrt(loss.shares)
        self._noise = np.sum(residuals**2, axis=1)
        lengths = np.maximum(np.sqrt(self._noise + np.sum(self.coef**2, axis=0)), 1e-300)
        _, values, vectors = np.linalg.svd(residuals.T / lengths, full_matrices=False)
        if values[-1] <= _EXACT:
            raise NoAnswer("the fit reproduces a response, or a sum of responses, exactly")
        self._whitener = (vectors / lengths).T / values

    def solve(self, rows: Matrix) -> Matrix:
        """Return the rows: the Hessian in orthonormal columns is the identity."""
        return rows

    def without(self, directions: Matrix) -> tuple[Outcome, Matrix]:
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
        return Outcome(df, f, stats.f.sf(f, df, residual_df)), self.coef - directions.T @ effect

    def variances(self, contrasts: Matrix) -> Vector:
        """Return the usual variances, for contrasts that each concern one response."""
        return contrasts**2 @ np.tile(self._noise / self.residual_df, self.submodel.count)


class LikelihoodFit(Fit):
    """Maximum likelihood. Where a coefficient is infinite, everything is at its limit."""

    tests_name = "Likelihood-ratio tests"
    _is_firths = False

    def __init__(self, submodel: Submodel, inflation: float = 1.0) -> None:
        """``inflation`` multiplies every variance, and divides every χ²."""
        super().__init__(submodel)
        self.dispersion = inflation
        loss = self.loss
        self._null = null_start(loss, submodel.values)
        self._null_loss = evaluate(loss, self.predictor(self._null))[1]
        found = self._best()
        self.coef = found.coef
        self._least = found.loss
        if not found.is_finite:
            self.floor = _FLAT * len(loss.shares) * self._null_loss
        self._observed = Information.of(loss.hessian(self.eta).gram(submodel.values), self.floor)
        self.flat = self._observed.flat

    def pearsons_dispersion(self) -> float:
        """Return Pearson's estimate, or NaN if no rows are left for it."""
        return self.loss.pearson(self.eta) / (self.residual_df or np.nan)

    def estimate_dispersion(self) -> None:
        """Go over to quasi-likelihood."""
        if not self.residual_df:
            raise NoAnswer("too few rows for its fit")
        self.tests_name = "Quasi-likelihood F tests"
        self.dispersion *= self.pearsons_dispersion()
        self.dispersion_df = self.residual_df
        if self.dispersion <= _EXACT * self.loss.total * self._null_loss / self.residual_df:
            raise NoAnswer("the fit reproduces the response exactly")

    def solve(self, rows: Matrix) -> Matrix:
        return rows @ self._observed.whitener @ self._observed.whitener.T

    def without(self, directions: Matrix) -> tuple[Outcome, Matrix]:
        """Give the likelihood ratio's χ², or with a dispersion the quasi-likelihood F."""
        held = self.expanded(directions)
        chi2, coef = self._restricted(held, np.zeros(len(held)))
        df = len(held)
        if np.isinf(self.dispersion_df):
            return Outcome(df, chi2, stats.chi2.sf(chi2, df)), coef
        return Outcome(df, chi2 / df, stats.f.sf(chi2 / df, df, self.dispersion_df)), coef

    def variances(self, contrasts: Matrix) -> Vector:
        """Return the inverse of the expected information, times the dispersion, as R's glm does."""
        whitened = contrasts @ self._expected.whitener
        return np.sum(whitened**2, axis=1) * self.dispersion / self.loss.total

    @cached_property
    def _expected(self) -> Information:
        gram = self.loss.influence(self.eta, self.eta).gram(self.submodel.values)
        return Information.of(gram, self.floor)

    def _best(self) -> Reached:
        return descend(self.loss, self.submodel.values, self._null)

    def _restricted(
        self, held: Matrix, values: Vector, near: Matrix | None = None, error: float = _CHI2_ERROR
    ) -> tuple[float, Matrix]:
        """Return the χ² of the best coefficients that give some rows these values, and those."""
        near = self.coef if near is None else near
        whitener = self._observed.whitener
        shift = whitener @ np.linalg.lstsq(held @ whitener, values - held @ near.ravel())[0]
        start = near + shift.reshape(near.shape)
        information: Information | None = self._observed
        # The quadratic model is far out for a huge or an infinite effect.
        shift = np.linalg.lstsq(held, values - held @ self._null.ravel())[0]
        plain = self._null + shift.reshape(near.shape)
        bar = evaluate(self.loss, self.predictor(plain))[1] if values.any() else self._null_loss
        if not evaluate(self.loss, self.predictor(start))[1] <= bar:
            start = plain
            information = None
        unit = self.dispersion / (2 * self.loss.total)  # The loss that makes a χ² of 1.
        found = descend(
            self.loss,
            self.submodel.values,
            start,
            firth=self._is_firths,
            held=held,
            enough=error * unit,
            information=information,
        )
        if not found.is_finite:
            raise NoAnswer("the fit without it did not converge")
        return max(found.loss - self._least, 0.0) / unit, found.coef


class FirthFit(LikelihoodFit):
    """Firth's estimates with Wald's tests and intervals, which need no further fit."""

    tests_name = "Wald tests of Firth's bias-reduced estimates"
    intervals_name = "Wald intervals for Firth's bias-reduced estimates"
    _is_firths = True

    def test(self, directions: Matrix) -> Outcome:
        held = self.expanded(directions)
        effect = held @ self.coef.ravel()
        chi2 = float(effect @ np.linalg.solve(self.solve(held) @ held.T, effect))
        chi2 *= self.loss.total / self.dispersion
        return Outcome(len(held), chi2, stats.chi2.sf(chi2, len(held)))

    def _best(self) -> Reached:
        enough = _FIRTH_ERROR / (2 * self.loss.total)
        found = descend(self.loss, self.submodel.values, self._null, firth=True, enough=enough)
        if not found.is_finite:
            raise NoAnswer("its fit did not converge")
        return found


class ProfiledFirthFit(FirthFit):
    """Firth's likelihood, with profile intervals (Heinze and Schemper, 2002).

    A restricted fit keeps the whole submodel's penalty. With its own, the two penalties would
    differ by a constant that depends on the columns' scale, and the test would be far too bold.
    """

    tests_name = "Firth's penalised likelihood-ratio tests"
    intervals_name = "Profile intervals of Firth's penalised likelihood"

    def test(self, directions: Matrix) -> Outcome:
        return self.without(directions)[0]

    def intervals(self, contrasts: Matrix, level: float) -> Matrix:
        table = super().intervals(contrasts, level)
        z = stats.norm.isf((1 - level) / 2)
        for row, contrast in zip(table, contrasts, strict=True):
            estimate, se = row[:2]
            if se > 0:
                row[2] = self._end(contrast, estimate, -se, z)
                row[3] = self._end(contrast, estimate, se, z)
                row[4] = stats.chi2.sf(self._restricted(contrast[None], np.zeros(1))[0], 1)
        return table

    def _end(self, contrast: Vector, estimate: float, se: float, z: float) -> float:
        """Return where the root of the profile's χ² reaches z, on the side of the sign of se."""
        near = self.coef

        @cache
        def root(distance: float) -> float:
            nonlocal near
            if not distance:
                return 0.0
            chi2, near = self._restricted(
                contrast[None], np.array([estimate + distance * se]), near, _END_ERROR
            )
            return float(np.sqrt(chi2))

        inner = 0.0
        outer = z
        while root(outer) < z:  # The root is nearly straight, so aim a little beyond the end.
            inner = outer
            outer *= 1.1 * z / max(root(outer), z / 4)
        return estimate + se * optimize.brentq(
            lambda it: root(it) - z, inner, outer, xtol=_END_ERROR
        )
