"""Tests and variances that do not trust the model's variance: for rows, and for row groups."""

from functools import cached_property

import numpy as np
from scipy import linalg, sparse, stats

from grpgmc.arrays import Indices, Mask, Matrix, Vector
from grpgmc.inference.unpenalised import NoAnswer, Outcome, Unpenalised
from grpgmc.linalg import solve_semidefinite
from grpgmc.matrix.dense import CHUNK

_ALONE = 1e-8  # Leverage this near 1 means that no other row measures the direction.
_BATCH = 16 * CHUNK  # Entries of a temporary array: more cost memory, fewer cost passes over X.
RESTS_ON_ONE = "it rests on a single row group"


def _contributions(fit: Unpenalised, eta: Matrix, rows: Matrix) -> Matrix:
    """Return each row of data's part in the loss's slope along some flat coefficients."""
    count, width = fit.coef.shape
    coef = rows.reshape(-1, count, width).transpose(0, 2, 1).reshape(-1, count)
    return fit.loss.scores(eta, fit.basis.values.times(coef).reshape(len(rows), width, -1))


def _batches(rows: np.ndarray, size: int) -> list[np.ndarray]:
    """Split rows that each need ``size`` entries of memory."""
    length = max(1, _BATCH // size)
    return [rows[start : start + length] for start in range(0, len(rows), length)]


def _inflation(leverage: Matrix) -> Matrix:
    """Return how much leaving a row out enlarges its residual; 0 if nothing else can fit it."""
    return 1 / np.where(1 - leverage > _ALONE, 1 - leverage, np.inf)


class Sandwich:
    """Leaves out one row at a time.

    Leverage comes from one weight per row, the Hessian's diagonal. That is exact for least squares
    and for one linear predictor, and approximate for several classes and for Cox.
    """

    def __init__(self, fit: Unpenalised) -> None:
        self.fit = fit

    def score_test(self, directions: Matrix, reduced: Matrix) -> float:
        """Return the p-value of the score at a reduced fit, over its HC2 variance."""
        fit = self.fit
        # Through the inverse Hessian, the directions lose what the controls explain.
        parts = _contributions(fit, fit.predictor(reduced), fit.solve(fit.expanded(directions)))
        # The reduced fit's leverage is the full fit's, less the tested directions' own.
        own = (self._whitener @ np.linalg.qr((directions @ self._whitener).T)[0]).T
        leverage = self._leverage - self._curvature * np.sum(fit.basis.values.times(own) ** 2, 0)
        score = parts.sum(axis=1)
        parts = parts * np.sqrt(_inflation(leverage))
        solved, rank = solve_semidefinite(parts @ parts.T, score)
        return float(stats.chi2.sf(score @ solved, max(rank, 1)))

    def variances(self, contrasts: Matrix) -> Vector:
        """Return the HC3 variance of each row's product with the flat coefficients."""
        fit = self.fit
        factors = _inflation(self._leverage) ** 2
        parts = _batches(fit.solve(contrasts), fit.eta.size)
        return np.concatenate([_contributions(fit, fit.eta, p) ** 2 @ factors for p in parts])

    @cached_property
    def _leverage(self) -> Vector:
        runs = self.fit.basis.sample.runs(self.fit.basis.count)
        return np.concatenate([np.sum(self._whitened(run) ** 2, axis=1) for run in runs])

    @cached_property
    def _curvature(self) -> Vector:
        return np.maximum(self.fit.loss.hessian(self.fit.eta).diagonal.mean(axis=0), 0.0)

    @cached_property
    def _centre(self) -> Vector | None:
        """The columns' means, where a constant is fitted but is no column, as for Cox."""
        basis = self.fit.basis
        weights = self._curvature
        if basis.lead or basis.sample.strata is None:
            return None
        return basis.values.transposed_times(weights[None] / weights.sum())[0]

    @cached_property
    def _factor(self) -> Matrix:
        """L with LLᵀ the Gram matrix of the columns, weighted by the curvature."""
        gram = self.fit.basis.values.gram(self._curvature)
        if self._centre is not None:
            gram -= self._curvature.sum() * np.outer(self._centre, self._centre)
        return linalg.cholesky(gram, lower=True)

    @cached_property
    def _whitener(self) -> Matrix:
        return linalg.solve_triangular(self._factor, np.eye(len(self._factor)), lower=True).T

    def _whitened(self, rows: slice | Indices) -> Matrix:
        """Return rows of weighted orthonormal columns, whose squared length is their leverage."""
        values = self.fit.basis.rows(rows)
        if self._centre is None:
            values = values @ self._whitener
        else:
            constant = np.full((len(values), 1), self._curvature.sum() ** -0.5)
            values = np.hstack([(values - self._centre) @ self._whitener, constant])
        return values * np.sqrt(self._curvature[rows])[:, None]


class Jackknife(Sandwich):
    """Leaves out one row group at a time (CR3), by one Newton step from the fit to all rows."""

    def __init__(self, fit: Unpenalised, row_groups: Indices) -> None:
        super().__init__(fit)
        sizes = np.bincount(row_groups)
        count, width = fit.coef.shape
        member = sparse.csr_array((np.ones(len(row_groups)), (np.arange(sizes.sum()), row_groups)))
        axes = _batches(fit.expanded(self._whitener.T), fit.eta.size)
        scores = np.vstack([_contributions(fit, fit.eta, part) @ member for part in axes])
        scores = scores.T.reshape(len(sizes), count, width)
        order = np.argsort(row_groups, kind="stable")
        starts = np.cumsum(sizes) - sizes
        alone = []
        for size in np.unique(sizes):
            for groups in _batches((sizes == size).nonzero()[0], size * count):
                rows = order[starts[groups, None] + np.arange(size)].ravel()
                block = self._whitened(rows).reshape(len(groups), size, -1)
                _, values, vectors = np.linalg.svd(block, full_matrices=False)
                vectors = vectors[:, :, :count]
                inflation = _inflation(values**2)
                gain = inflation - 1
                scores[groups] += vectors.mT @ (gain[:, :, None] * (vectors @ scores[groups]))
                alone.append(vectors[inflation == 0])
        self._alone = np.vstack(alone)
        self.count = len(sizes)
        changes = fit.solve((self._factor @ scores).reshape(self.count, -1))
        self._covariance = changes.T @ changes * (self.count - 1) / self.count

    def measured(self, directions: Matrix) -> Mask:
        """Return whether each direction can be estimated without any one row group."""
        whitened = directions @ self._whitener
        lost = np.sum((whitened @ self._alone.T) ** 2, axis=1)
        return lost <= _ALONE * np.sum(whitened**2, axis=1)

    def test(self, directions: Matrix) -> Outcome:
        """Refer the Wald statistic to F, as for Hotelling's T²."""
        constraints = self.fit.expanded(directions)
        effect = constraints @ self.fit.coef.ravel()
        k = len(constraints)
        count = self.count
        if not self.measured(directions).all():
            raise NoAnswer(RESTS_ON_ONE)
        solved, rank = solve_semidefinite(constraints @ self._covariance @ constraints.T, effect)
        if rank < k or k >= count:
            raise NoAnswer("too few row groups for its number of coefficients")
        f = float(effect @ solved) * (count - k) / (k * (count - 1))
        return Outcome(f, stats.f.sf(f, k, count - k))

    def variances(self, contrasts: Matrix) -> Vector:
        """Return the jackknife's variance of each row's product with the flat coefficients."""
        return np.sum(contrasts @ self._covariance * contrasts, axis=1)
