"""Standard errors of curves, as in mgcv: from the loss's Hessian plus the penalty's curvature.

At the fit, the penalty's slope along a curve balances the loss's. That slope over the curve's norm
is the penalty's curvature across the curve, and along it there is none. So the residuals give the
curvature of any group penalty, after whatever shrinkage GMC has given back.

A curve includes what it took from surfaces. What is left of those is orthogonal to it, and ignored.
"""

from collections.abc import Hashable
from dataclasses import replace
from itertools import batched

import numpy as np
from scipy import linalg

from grpgmc.arrays import Indices, Mask, Matrix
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
_STRAIGHT = 1e-8  # A curve with this share of its effect's size is rounding.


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
        own = [tabulator.parts.columns(curve.label) for curve in curves]
        columns = np.concatenate([*own, np.setdiff1d(self._others, np.concatenate(own))])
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
        ends = np.cumsum([len(each) for each in own])
        bases = []
        for curve, end, each in zip(curves, ends, own, strict=True):
            at = slice(end - len(each), end)
            basis = (tabulator.columns_at(curve.label, curve.nodes[0]) - means[at]) / spread[at]
            block = slice(at.start * width, at.stop * width)
            curvature, is_free = self._curvature(curve, basis, slopes[at])
            precision[block, block] += curvature
            held = block.start + np.flatnonzero(~is_free.repeat(width))
            precision[held] = precision[:, held] = 0.0
            precision[held, held] = 1.0
            bases.append((curve.label, basis * is_free, block))
        covariance = np.linalg.inv(precision)
        _, firsts, owners = np.unique(self._owners[columns], return_index=True, return_inverse=True)
        are_copies = np.abs(X[firsts] * tabulator.shares @ X[firsts].T) > _COPY
        errors = {}
        for label, basis, block in bases:
            owner = owners[block.start // width]
            is_copy = np.append(are_copies[owner, owners] & (owners != owner), False)
            own_covariance = _given(covariance, block, np.flatnonzero(is_copy.repeat(width)))
            maps = np.stack([np.kron(basis, output) for output in self._outputs().T], axis=1)
            variances = np.sum(maps @ own_covariance * maps, axis=2)
            errors[label] = np.sqrt(variances.clip(0) / self._loss.total)
        return errors

    def _curvature(self, curve: Effect, basis: Matrix, slopes: Matrix) -> tuple[Matrix, Mask]:
        """Return the penalty's Hessian on a line and its curve, and which columns can move."""
        parts = self._tabulator.parts
        smooth = parts.layout.curves[parts.curves[str(curve.label)]]
        bends = slice(basis.shape[1] - len(smooth.roughness), None)
        roughness = np.zeros(basis.shape[1])
        roughness[bends] = smooth.roughness
        coef = parts.coef[parts.columns(curve.label)]
        if curve.label in parts.margins:
            knots = len(curve.nodes[0].positions)
            coef = linalg.lstsq(
                np.diff(basis[:knots], axis=0), np.diff(curve.values[:knots], axis=0)
            )[0]
        beta = linalg.lstsq(self._loss.outputs.T, coef.T)[0].T
        pull = (roughness[:, None] * beta).ravel()
        squared_norm = pull @ beta.ravel()
        size = len(pull)
        if np.abs(coef[bends]).max() <= _STRAIGHT * curve.importance.max():
            return np.zeros((size, size)), roughness == 0
        across = max(-np.sum(slopes[bends] * beta[bends]) / squared_norm, 0.0)
        shape = np.diag(roughness.repeat(self._loss.width)) - np.outer(pull, pull) / squared_norm
        return across * shape, np.ones(len(roughness), bool)

    def _outputs(self) -> Matrix:
        """Return the map to the reported predictors, times the root of each one's dispersion."""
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
