"""The working problem for binary and count responses.

The conditions' smooth parts are (1 − θ)∇ℓ(β) + θ∇ℓ(v) and θ·H(v)(v − β). The first group
holds the intercept and all unpenalised coordinates, with weight 0.
"""

from functools import cached_property
from typing import Any

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector, begins_with
from grpgmc.old_families import Family
from grpgmc.penalties.group import GroupNorm
from grpgmc.problem.basis import Basis
from grpgmc.problem.curvature import Curvature
from grpgmc.problem.gram import check_size, solve_semidefinite
from grpgmc.problem.rows import CHUNK, Rows
from grpgmc.problem.whitening import Whitening


class Likelihood:
    """The mean negative log-likelihood ℓ of a family on the working columns."""

    few_coordinates = 64  # The most coordinates with which a working set saves no time.
    _known: tuple[Indices, Matrix]  # Coordinates, and their columns in rows.

    def __init__(self, sample: Rows, whitening: Whitening, family: Family) -> None:
        self.sample, self.whitening, self.family = sample, whitening, family
        self._basis, self._lead = Basis(sample, whitening.map), int(sample.intercept)
        self._offset = 0.0 if sample.offset is None else sample.offset
        self.forget()
        n_free, self.norm = whitening.n_free + self._lead, whitening.norm
        if n_free:
            self.norm = GroupNorm(
                np.append(0, self.norm.bounds + n_free), np.append(0.0, self.norm.weights)
            )
        self.variances = np.append(np.ones(n_free), whitening.variances)
        self._least_loss = sample.shares @ family.saturated(sample.y)
        start = np.zeros(n_free)
        if sample.intercept:
            with np.errstate(divide="ignore"):
                start[0] = family.link(sample.shares @ sample.y) - np.mean(self._offset)
            if not np.isfinite(start[0]):
                place = "in a training fold " * sample.is_subset
                advice = ' Use folds that spread the other values, or select="bic".'
                raise ValueError(
                    f"Every response {place}is {sample.y[0]:g}, so the intercept is infinite."
                    + advice * sample.is_subset
                )
        self.start, _, self.null_is_finite = self._maximise(start)
        eta = self._predictor(np.arange(n_free), self.start[None])
        mean = family.mean(eta + self._offset)
        self.null_deviance = float(family.deviance(sample.y, eta + self._offset)[0] @ sample.shares)
        self.null_curvature = float(family.variance(mean[0]) @ sample.shares)
        self.null_gradient = self._transposed_times((mean - sample.y) * sample.shares)[0]
        size = np.sqrt(sample.shares @ sample.y**2 * self.variances)
        self.null_gradient *= np.any(np.abs(self.null_gradient) > 1e-13 * size)

    def residuals(self, eta: Matrix, theta: float) -> tuple[Matrix, float]:
        """Return the r with Qᵀr the smooth parts, from Qβ and Qv in the rows of ``eta``.

        With β alone, also return ℓ(β). The solver has no use for it otherwise.
        """
        y, shares = self.sample.y, self.sample.shares
        eta = eta if self.sample.offset is None else eta + self._offset
        mean = self.family.inverse_link(eta)
        if theta == 0:
            return (mean - y) * shares, self._loss(eta[0], mean[0])
        result, at_v = np.empty(eta.shape), mean[1]
        result[0] = (at_v if theta == 1 else (1 - theta) * mean[0] + theta * at_v) - y
        result[1] = theta * self.family.variance(at_v) * (eta[1] - eta[0])
        result *= shares
        return result, 0.0

    def gradients(self, coordinates: Indices, z: Matrix, theta: float) -> tuple[Matrix, Vector]:
        """Return the smooth parts of the conditions at each (β, v), and its mean deviance."""
        sides = 2 if theta > 0 else 1
        eta = self._predictor(coordinates, z[:, :sides].reshape(len(z) * sides, -1))
        at_beta = eta[::sides] + self._offset
        losses = self._loss(at_beta, self.family.mean(at_beta))
        for k in range(0, len(eta), sides):
            eta[k : k + sides] = self.residuals(eta[k : k + sides], theta)[0]
        products = self._transposed_times(eta).reshape(len(z), sides, -1)
        return products, 2 * np.maximum(losses - self._least_loss, 0.0)

    def curvature(self, coordinates: Indices, z: Matrix, theta: float, size: int) -> Curvature:
        """Return the conditions' Jacobian on the first ``size`` of the coordinates."""
        eta = self._predictor(coordinates, z[: 2 if theta > 0 else 1])
        mean = self.family.mean(eta + self._offset)
        weights = self.family.variance(mean) * self.sample.shares
        hessian = self._gram(coordinates, np.minimum(weights[0], 1e200), size)
        rest = np.ones((2, len(coordinates) - size))
        if (own := coordinates[size:] >= self._lead).any():
            rows = coordinates[size:][own] - self._lead
            rest[:, own] = self._basis.mean_weights(rows, weights) / self.null_curvature
        if theta == 0:
            return Curvature(hessian, hessian, hessian, 1.0, hessian, rest)
        bent = self._bent(eta, mean)
        cross, second = (self._gram(coordinates, w, size) for w in (weights[1], bent))
        return Curvature(hessian, cross, second, 1 - theta, hessian, rest)

    def saddle(self, coordinates: Indices, z: Matrix, theta: float) -> tuple[float, float]:
        """Return ℓ(β) − θ·D(β, v), and the share of the curvature in v that is negative."""
        y, eta = self.sample.y, self._predictor(coordinates, z) + self._offset
        mean = self.family.mean(eta)
        cumulant = self.family.cumulant(eta, mean)
        rows = theta * (cumulant[1] + mean[1] * (eta[0] - eta[1])) - y * eta[0]
        rows += (1 - theta) * np.minimum(cumulant[0], 1e200)
        bent = self._bent(eta, mean)
        return rows @ self.sample.shares, -bent[bent < 0].sum() / (np.abs(bent).sum() + 1e-300)

    def columns(self, coordinates: Indices) -> Matrix | None:
        """Return some columns of Q in rows, or None if they would make sparse data large."""
        if not self.sample.is_dense and len(coordinates) * self.sample.count > 8 * CHUNK:
            return None
        known, columns = self._known
        if not begins_with(coordinates, known):
            known, columns = known[:0], columns[:0]
        if len(known) < len(coordinates):
            new = coordinates[len(known) :] - self._lead
            grown = np.ones((len(coordinates), self.sample.count))
            grown[: len(known)] = columns
            grown[len(known) :][new >= 0] = self._basis.columns(new[new >= 0])
            self._known = coordinates, columns = coordinates, grown
        return columns

    @property
    def unpenalised(self) -> tuple[Vector, bool]:
        """The solution at λ = 0, and whether it is unique and finite."""
        beta, unique, finite = self._maximum
        return beta, unique and finite

    @property
    def is_separated(self) -> bool:
        """Whether the likelihood has its supremum at infinity."""
        return not self._maximum[2]

    @cached_property
    def _maximum(self) -> tuple[Vector, bool, bool]:
        check_size(len(self.variances), len(self.variances))
        found = self._maximise(np.pad(self.start, (0, len(self.variances) - len(self.start))))
        self.forget()
        return found

    def whitened(self, coordinates: Indices, beta: Matrix) -> tuple[Vector, Indices, Matrix]:
        """Return each β as an intercept, and coefficients on some of the whitening's rows."""
        own = coordinates >= self._lead
        return beta[:, ~own].sum(axis=1), coordinates[own] - self._lead, beta[:, own]

    def forget(self) -> None:
        """Free the memory of what was kept for the last working set."""
        self._known = np.empty(0, np.int64), np.empty((0, self.sample.count))

    @np.errstate(over="ignore", invalid="ignore")
    def _maximise(self, beta: Vector) -> tuple[Vector, bool, bool]:
        """Minimise ℓ over the leading coordinates. Say if the result is unique, and if finite.

        Under separation the steps do not shrink, and the Hessian loses rank as they go on.
        """
        coordinates, variances, ranks = np.arange(len(beta)), self.variances[: len(beta)], []
        eta = self._predictor(coordinates, beta[None])
        for _ in range(100 if len(beta) else 0):
            residual, loss = self.residuals(eta, 0.0)
            hessian = self.curvature(coordinates, beta[None], 0.0, len(beta)).hessian
            scale = variances * np.mean(np.diag(hessian) / variances)
            gradient = self._transposed_times(residual)[0, coordinates]
            step, rank = solve_semidefinite(hessian, -gradient, np.maximum(scale, 1e-300))
            ranks.append(rank)
            change = self._predictor(coordinates, step[None])
            reach = np.abs(change).max()
            length = min(1.0, 10 / max(reach, 1e-300))
            bound = loss + 1e-12 * abs(loss)
            while length > 1e-9 and not self.residuals(eta + length * change, 0.0)[1] <= bound:
                length /= 2
            beta, eta = beta + length * step, eta + length * change
            if reach < 1e-7 or rank < ranks[0] or loss - self._least_loss < 1e-12 < reach:
                return beta, rank == len(beta), bool(reach < 1e-7 and rank == ranks[0])
        return beta, True, not len(beta)

    def _loss(self, eta: Matrix, mean: Matrix) -> Any:
        return (self.family.cumulant(eta, mean) - self.sample.y * eta) @ self.sample.shares

    def _bent(self, eta: Matrix, mean: Matrix) -> Vector:
        """Return each row's weight in the Hessian of D(β, v) in v."""
        weights = self.family.variance(mean[1]) * self.sample.shares
        return weights * (1 + self.family.skew(mean[1]) * (eta[1] - eta[0]))

    def _predictor(self, coordinates: Indices, z: Matrix) -> Matrix:
        if (columns := self.columns(coordinates)) is not None:
            return z @ columns
        intercept, rows, rest = self.whitened(coordinates, z)
        return self._basis.times(rows, rest) + intercept[:, None]

    def _transposed_times(self, values: Matrix) -> Matrix:
        sums = values.sum(axis=1, keepdims=True)[:, : self._lead]
        return np.hstack([sums, self._basis.transposed_times(values)])

    def _gram(self, coordinates: Indices, weights: Vector, size: int) -> Matrix:
        """Return Qᵀ·diag(weights)·Q on the first of some coordinates."""
        if (columns := self.columns(coordinates)) is not None:
            return _weighted_gram(columns[:size], weights)
        coordinates = coordinates[:size]
        own, gram = coordinates >= self._lead, np.empty((size, size))
        rows = coordinates[own] - self._lead
        gram[np.ix_(own, own)] = self._basis.cross(rows, rows, weights)
        gram[~own] = self._transposed_times(weights[None])[0, coordinates]
        gram[:, ~own] = gram[~own].T
        return gram


def _weighted_gram(columns: Matrix, weights: Vector) -> Matrix:
    """Return Σ w·qqᵀ by symmetric products, which cost half of general ones."""
    gram, length = np.zeros((len(columns),) * 2), max(1024, CHUNK // max(len(columns), 1))
    for start in range(0, len(weights), length):
        run = weights[start : start + length]
        part = columns[:, start : start + length] * np.sqrt(np.abs(run))
        gram += part @ part.T
        if run.min() < 0:
            part = part[:, run < 0]
            gram -= 2 * (part @ part.T)
    return gram
