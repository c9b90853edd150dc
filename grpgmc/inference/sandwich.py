"""Tests and intervals that do not trust the model's variance: for rows, and for row groups."""

from functools import cached_property

import numpy as np
from scipy import sparse, stats

from grpgmc.arrays import Indices, Mask, Matrix, Vector
from grpgmc.families.likelihood import Information
from grpgmc.families.orthonormal import predictors
from grpgmc.inference.submodel import unseen_by
from grpgmc.inference.unpenalised import ALONG_FLAT, INFINITE, Fit, Method, NoAnswer, Outcome, wald
from grpgmc.linalg import solve_semidefinite
from grpgmc.matrix.dense import CHUNK

_ALONE = 1e-8  # Leverage this near 1 means that no other row measures the direction.
_BATCH = 16 * CHUNK  # Entries of a temporary array: more cost memory, fewer cost passes over X.
_RESTS_ON_ONE = "it rests on a single row group"


def _batches(rows: np.ndarray, size: int) -> list[np.ndarray]:
    """Split rows that each need ``size`` entries of memory."""
    length = max(1, _BATCH // size)
    return [rows[start : start + length] for start in range(0, len(rows), length)]


def _inflation(leverage: Matrix) -> Matrix:
    """Return how much leaving a row out enlarges its residual; 0 if nothing else can fit it."""
    return 1 / np.where(1 - leverage > _ALONE, 1 - leverage, np.inf)


class Sandwich(Method):
    """The more cautious of the model's own answer and one from leaving out a row at a time.

    Leverage comes from one weight per row, the Hessian's diagonal. That is exact for least squares
    and for one linear predictor, and approximate for several classes and for Cox.
    """

    intervals_name = (
        "Wald intervals, with the larger of the model's and the sandwich standard error"
    )

    def __init__(self, fit: Fit) -> None:
        self.fit = fit
        self.submodel = fit.submodel
        self.tests_name = f"{fit.tests_name}, or a sandwich score test where its p is larger"
        self._curvature = np.maximum(fit.loss.hessian(fit.eta).diagonal.mean(axis=0), 0.0)
        total = self._curvature.sum()
        gram = self.submodel.values.gram(self._curvature)
        self._centre = None  # The columns' means, where a constant is fitted but is no column.
        if fit.loss.ignores_constants:
            self._centre = self.submodel.values.transposed_times(self._curvature[None] / total)[0]
            gram -= total * np.outer(self._centre, self._centre)
        self._root, self._whitener, *_ = Information.of(gram, fit.floor)

    def test(self, directions: Matrix) -> Outcome:
        """Take the score at the reduced fit over its HC2 variance, if its p is the larger."""
        fit = self.fit
        outcome, reduced = fit.without(directions)
        # Through the inverse Hessian, the directions lose what the controls explain.
        adjusted = np.linalg.qr(fit.solve(self.expanded(directions)).T)[0].T
        parts = self._contributions(fit.predictor(reduced), adjusted)
        # The reduced fit's leverage is the full fit's, less the tested directions' own.
        own = (self._whitener @ np.linalg.qr((directions @ self._whitener).T)[0]).T
        leverage = self._leverage - self._curvature * np.sum(
            self.submodel.values.times(own) ** 2, 0
        )
        score = parts.sum(axis=1)
        parts = parts * np.sqrt(_inflation(leverage))
        solved, rank = solve_semidefinite(parts @ parts.T, score)
        return outcome._replace(p=max(outcome.p, stats.chi2.sf(score @ solved, max(rank, 1))))

    def intervals(self, contrasts: Matrix, level: float) -> Matrix:
        """Take the HC3 variance, if it is the larger."""
        fit = self.fit
        factors = _inflation(self._leverage) ** 2
        parts = _batches(fit.solve(contrasts), fit.eta.size)
        robust = np.concatenate([self._contributions(fit.eta, p) ** 2 @ factors for p in parts])
        variances = np.maximum(fit.variances(contrasts), robust)
        return wald(contrasts @ fit.coef.ravel(), variances, fit.dispersion_df, level)

    def doubts(self, directions: Matrix) -> list[str]:
        return self.fit.doubts(directions)

    def _contributions(self, eta: Matrix, flat: Matrix) -> Matrix:
        """Return each row of data's part in the loss's slope along some flat coefficients."""
        return self.fit.loss.scores(eta, predictors(self.submodel.values, flat))

    @cached_property
    def _leverage(self) -> Vector:
        runs = _batches(np.arange(len(self._curvature)), self.submodel.count)
        return np.concatenate([np.sum(self._whitened(run) ** 2, axis=1) for run in runs])

    def _whitened(self, rows: Indices) -> Matrix:
        """Return rows of weighted orthonormal columns, whose squared length is their leverage."""
        values = self.submodel.rows(rows)
        if self._centre is None:
            values = values @ self._whitener
        else:
            constant = np.full((len(values), 1), self._curvature.sum() ** -0.5)
            values = np.hstack([(values - self._centre) @ self._whitener, constant])
        return values * np.sqrt(self._curvature[rows])[:, None]


class Jackknife(Sandwich):
    """Leaves out one row group at a time (CR3), by one Newton step from the fit to all rows."""

    def __init__(self, fit: Fit, row_groups: Indices) -> None:
        super().__init__(fit)
        sizes = np.bincount(row_groups)
        count, width = fit.coef.shape
        member = sparse.csr_array((np.ones(len(row_groups)), (np.arange(sizes.sum()), row_groups)))
        axes = _batches(self.expanded(self._whitener.T), fit.eta.size)
        scores = np.vstack([self._contributions(fit.eta, part) @ member for part in axes])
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
        self._count = len(sizes)
        changes = fit.solve((self._root.T @ scores).reshape(self._count, -1))
        self._covariance = changes.T @ changes * (self._count - 1) / self._count
        how = f"leaving out each of {self._count:,} row groups (CR3)"
        if sizes.max() == 1:
            how = "leaving out each row (HC3)"
        self.tests_name = f"Wald F tests, {how}"
        self.intervals_name = f"Wald intervals, {how}"

    def test(self, directions: Matrix) -> Outcome:
        """Refer the Wald statistic of the finite directions to F, as for Hotelling's T²."""
        if not self._is_measured(directions).all():
            raise NoAnswer(_RESTS_ON_ONE)
        constraints = self.expanded(directions)
        constraints = unseen_by((constraints @ self.fit.flat).T, ALONG_FLAT).T @ constraints
        if not (k := len(constraints)):
            raise NoAnswer(INFINITE)
        effect = constraints @ self.fit.coef.ravel()
        count = self._count
        solved, rank = solve_semidefinite(constraints @ self._covariance @ constraints.T, effect)
        if rank < k or k >= count:
            raise NoAnswer("too few row groups for its number of coefficients")
        f = float(effect @ solved) * (count - k) / (k * (count - 1))
        return Outcome(k, f, stats.f.sf(f, k, count - k))

    def intervals(self, contrasts: Matrix, level: float) -> Matrix:
        variances = np.sum(contrasts @ self._covariance * contrasts, axis=1)
        return wald(contrasts @ self.fit.coef.ravel(), variances, self._count - 1, level)

    def doubts(self, directions: Matrix) -> list[str]:
        pairs = zip(self.fit.doubts(directions), self._is_measured(directions), strict=True)
        return [doubt or ("" if is_measured else _RESTS_ON_ONE) for doubt, is_measured in pairs]

    def _is_measured(self, directions: Matrix) -> Mask:
        """Return whether each direction can be estimated without any one row group."""
        whitened = directions @ self._whitener
        lost = np.sum((whitened @ self._alone.T) ** 2, axis=1)
        return lost <= _ALONE * np.sum(whitened**2, axis=1)
