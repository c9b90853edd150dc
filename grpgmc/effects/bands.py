"""Standard errors of curves, as in mgcv: from the loss's Hessian plus the penalty's curvature.

A group penalty has no curvature along a curve's coefficients, and across them it has its slope over
their norm. At the fit that slope balances the loss's, so the residuals give it for any penalty. GMC
is the exception: it gives back a curve's size but still smooths it, so it counts as the lasso.

A curve includes what it took from surfaces. What is left of those is orthogonal to it, and ignored.
"""

import math
from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property
from itertools import batched

import numpy as np
from scipy import linalg

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.effect_tables import Effect, EffectTables
from grpgmc.effects.tabulating import Tabulator
from grpgmc.families.base import Loss
from grpgmc.matrix.dense import DenseColumns

# Some curves are taken at a time, with the smoothest columns of the other effects. Each of the two
# gets this many coefficients at most, and this many entries: 80 MB.
_MOST_COEFFICIENTS = 300
_MOST_ENTRIES = 10_000_000
_SMOOTHEST = 4  # Of another variable's line and curve. Rougher columns are hardly correlated.
# Two effects whose first columns correlate more than this are one effect in two halves. The data
# cannot tell how to split it, so the band of each takes the other as given.
_COPY = 0.99
_JITTER = 1e-9  # A monotone curve's steps add up to its line.
# At a straight line the curvature is infinite, as if it could not bend. This share of the loss's
# leaves room for one of about two standard errors, which selection would have missed.
_MOST_CURVATURE = 0.15


def with_bands(tables: EffectTables, tabulator: Tabulator, loss: Loss, eta: Matrix) -> EffectTables:
    """Return the tables with each curve's standard error. The record must have its df."""
    curves = [effect for effect in tables.effects if effect.kind == "curve"]
    if not curves:
        return tables
    posterior = _Posterior(tabulator, loss, eta, tables)
    widest = max(len(tabulator.parts.columns(curve.label)) for curve in curves)
    errors: dict[Hashable, Matrix] = {}
    for batch in batched(curves, max(posterior.room // widest, 1), strict=False):
        errors |= posterior.errors(batch)
    effects = (replace(effect, error=errors.get(effect.label)) for effect in tables.effects)
    return replace(tables, effects=tuple(effects))


class _Posterior:
    """The normal approximation at a fit, on some of its columns at a time."""

    def __init__(self, tabulator: Tabulator, loss: Loss, eta: Matrix, tables: EffectTables) -> None:
        self._tabulator = tabulator
        self._loss = loss
        self._eta = eta
        self._hessian = loss.hessian(eta)
        self._gradient = loss.gradients(eta[None])[0][0]
        self.room = min(_MOST_COEFFICIENTS // loss.width, _MOST_ENTRIES // eta.shape[1])
        self._owners = np.zeros(len(tabulator.parts.coef), np.int64)  # Each column's effect.
        for k, effect in enumerate(tables.effects):
            self._owners[tabulator.parts.columns(effect.label)] = k
        self._others = self._smoothest(tables)

    def errors(self, curves: tuple[Effect, ...]) -> dict[Hashable, Matrix]:
        """Return some curves' standard errors at their knots."""
        tabulator = self._tabulator
        width = self._loss.width
        own = np.concatenate([tabulator.parts.columns(curve.label) for curve in curves])
        columns = np.append(own, np.setdiff1d(self._others, own))
        X = tabulator.design.X[:, columns]
        X = X if isinstance(X, np.ndarray) else X.toarray()
        means = tabulator.shares @ X
        X = np.vstack([X.T - means[:, None], np.ones(len(X))])
        spread = np.sqrt(X**2 @ tabulator.shares)
        spread[spread == 0] = 1.0
        X /= spread[:, None]
        precision = self._hessian.gram(DenseColumns(X))
        precision += _JITTER * precision.diagonal().max() * np.eye(len(precision))
        slopes = X @ self._gradient.T
        bases = []
        end = 0
        for curve in curves:
            basis = tabulator.columns_at(curve.label, curve.nodes[0])
            at = slice(end, end + basis.shape[1])
            end = at.stop
            block = slice(at.start * width, end * width)
            information = precision.diagonal()[block].reshape(-1, width).mean(axis=1)
            precision[block, block] += self._curvature(curve, basis, slopes[at], information)
            bases.append((curve.label, (basis - means[at]) / spread[at], block))
        covariance = np.linalg.inv(precision)
        _, firsts, owners = np.unique(self._owners[columns], return_index=True, return_inverse=True)
        are_copies = np.abs(X[firsts] * tabulator.shares @ X[firsts].T) > _COPY
        errors = {}
        for label, basis, block in bases:
            owner = owners[block.start // width]
            is_copy = are_copies[owner, owners] & (owners != owner)
            own_covariance = _given(covariance, block, np.flatnonzero(is_copy.repeat(width)))
            maps = np.stack([np.kron(basis, output) for output in self._outputs.T], axis=1)
            variances = np.sum(maps @ own_covariance * maps, axis=2)
            errors[label] = np.sqrt(variances.clip(0) / self._loss.total)
        return errors

    def _curvature(
        self, curve: Effect, basis: Matrix, slopes: Matrix, information: Vector
    ) -> Matrix:
        """Return the penalty's Hessian on a variable's line and curve."""
        parts = self._tabulator.parts
        term = parts.curves[str(curve.label)]
        roughness = np.array(parts.layout.curves[term].roughness)
        lines = basis.shape[1] - len(roughness)
        coef = parts.coef[parts.columns(curve.label)]
        if curve.label in parts.margins:
            steps = slice(len(curve.nodes[0].positions) - 1)
            coef = linalg.lstsq(
                np.diff(basis, axis=0)[steps], np.diff(curve.values, axis=0)[steps]
            )[0]
        beta = linalg.lstsq(self._loss.outputs.T, coef[lines:].T)[0].T
        pull = (roughness[:, None] * beta).ravel()
        norm = math.sqrt(pull @ beta.ravel())
        shape = np.diag(roughness.repeat(self._loss.width))
        across = _MOST_CURVATURE * np.sum(information[lines:] / roughness)
        if norm > 0:
            slope = max(-np.sum(slopes[lines:] * beta) / norm, self._level(term, roughness))
            across = min(across, slope / norm)
            shape -= np.outer(pull, pull) / norm**2
        return np.pad(across * shape, (lines * self._loss.width, 0))

    def _level(self, term: str, roughness: Vector) -> float:
        """Return λ times a curve's weight for GMC, and otherwise 0."""
        parts = self._tabulator.parts
        grouping = parts.record.grouping
        point = parts.record.chosen()
        weight = grouping.weights[grouping.codes[parts.spans[term][0]]]
        if math.isnan(weight):
            weight = math.sqrt(np.sum(1 / roughness))
        return float(point.lambdas[0] * weight) if point.tuning.get("theta") else 0.0

    @cached_property
    def _outputs(self) -> Matrix:
        """The map to the reported predictors, times the root of each one's dispersion."""
        record = self._tabulator.parts.record
        loss = self._loss
        df = record.chosen().df
        assert df is not None
        left = max(record.nobs - df[0] / loss.width, 1.0)
        dispersion = np.ones(loss.width)
        if loss.is_quadratic or record.family.trusted(record.layout.trials) == "sandwich":
            # The scores' variance over the curvature. For least squares, the residuals' variance.
            squares = self._gradient**2 @ (1 / loss.shares)
            dispersion = squares / self._hessian.diagonal.sum(axis=1) * loss.total / left
        elif record.family.has_dispersion(record.layout.trials):
            dispersion *= loss.working_dispersion(loss.pearson(self._eta) / left, left)
        return np.sqrt(dispersion)[:, None] * loss.outputs

    def _smoothest(self, tables: EffectTables) -> Indices:
        """Return columns that stand for the main effects, the most important first."""
        parts = self._tabulator.parts
        chosen: list[int] = []
        room = min(self.room, len(self._loss.shares) // 10)  # They count as unpenalised.
        for effect in tables.effects:
            columns = parts.used(effect.label)
            if effect.kind == "curve":
                columns = columns[:_SMOOTHEST]
            if effect.kind != "surface" and len(chosen) + len(columns) <= room:
                chosen += columns.tolist()
        return np.array(chosen, dtype=np.int64)


def _given(covariance: Matrix, block: slice, others: Indices) -> Matrix:
    """Return the covariance of some coefficients, given some others."""
    between = covariance[others, block]
    explained = between.T @ np.linalg.solve(covariance[np.ix_(others, others)], between)
    return covariance[block, block] - explained
