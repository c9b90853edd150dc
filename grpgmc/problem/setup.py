"""From a source of samples to working problems, and from their solutions to coefficients."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.matrix.rows import Rows, Sample, check_size
from grpgmc.options import NamedShape
from grpgmc.problem.base import Problem
from grpgmc.problem.gram import WholeGram
from grpgmc.problem.least_squares import LeastSquares
from grpgmc.problem.likelihood import Likelihood
from grpgmc.problem.shapes import largest_shape
from grpgmc.problem.sources import InMemory, Source
from grpgmc.standardize import recoding, slopes
from grpgmc.standardize.blocks import FREE, Blocks
from grpgmc.standardize.many_levels import MANY_LEVELS, Remainder
from grpgmc.standardize.whitening import Whitening, whiten

FILL_LIMIT = 100_000_000  # Entries that orthogonal interactions may fill in a sparse design.
EPSILON = np.finfo(float).eps
LAST_DIGITS = 18  # A column that varies by no more roundings than these counts as constant.

type SourceFold = Any  # A `Fold` of rows in memory, or the number of a stream's fold.


class Coefficients(NamedTuple):
    """Several fits: the intercepts, and the coefficients on the only columns that have any."""

    intercept: Matrix  # Shape (fits, outputs).
    columns: Indices
    values: Matrix  # Shape (fits, outputs, columns).

    def predictors(self, rows: Rows) -> Matrix:
        """Return the linear predictors without the offset, shaped (fits, outputs, rows)."""
        flat = self.values.reshape(self.intercept.size, len(self.columns))
        eta = rows.predictor(self.columns, flat).reshape(*self.intercept.shape, rows.count)
        eta += self.intercept[:, :, None]
        return eta


class Setup:
    """Makes the working problem of all rows, ``problem``, and that of any training fold."""

    def __init__(self, source: Source, blocks: Blocks, B: NamedShape | Matrix) -> None:
        grouping = blocks.shrinkage.grouping
        self.source = source
        self.layout = layout = blocks.layout
        self.blocks = blocks
        self._B = B
        self._rounding = EPSILON * np.abs(source.shift)
        self._noise = LAST_DIGITS * self._rounding
        self._recodings: list[recoding.Recoding] = []
        self._spread: Vector | None = None
        self._remainders: dict[int, Remainder] = {}
        copied = grouping.copies[:, 0]
        for stage in recoding.interactions(layout, grouping):
            left = [pair for pair in stage if not self._orthogonalise_sparsely(*pair, copied)]
            self._orthogonalise(left)
        whitening = whiten(source.whole, blocks, self._noise, None, self._remainders)
        if fragile := [
            columns
            for columns in whitening.fragile
            if (not source.is_sparse or source.shift[columns].all())
            and not np.isin(columns, copied).any()
        ]:
            self._rotate([recoding.rotation(source.whole, c, self._noise) for c in fragile])
            whitening = whiten(source.whole, blocks, self._noise, None, self._remainders)
        self.problem = self._problem(source.whole, whitening, is_whole=True)

    @property
    def spread(self) -> Vector:
        """The standard deviation of each of the design's columns."""
        return self.problem.whitening.spread if self._spread is None else self._spread

    def training(self, fold: SourceFold) -> Problem:
        """Return the problem on a training fold, centred and orthonormalised on its own rows."""
        sample = self.source.training(fold)
        whitening = whiten(sample, self.blocks, self._noise, self.source.whole, self._remainders)
        return self._problem(sample, whitening, is_whole=False)

    def coefficients(self, problem: Problem, coordinates: Indices, beta: Matrix) -> Coefficients:
        """Return working solutions as coefficients on the source's columns."""
        intercept, rows, values = problem.whitened(coordinates, beta)
        columns, part = problem.whitening.map.restrict(rows)
        values = part.backward(values.reshape(intercept.size, len(rows)))
        values = values.reshape(*intercept.shape, len(columns))
        return Coefficients(intercept - values @ problem.sample.mean[columns], columns, values)

    def in_users_units(self, coefficients: Coefficients) -> Coefficients:
        """Return coefficients on the source's columns as those on the design's, for each output."""
        intercept, columns, values = coefficients
        if self._recodings:
            full = np.zeros((intercept.size, len(self._noise)))
            full[:, columns] = values.reshape(intercept.size, len(columns))
            columns = np.flatnonzero(recoding.restore(full, self._recodings).any(axis=0))
            values = full[:, columns].reshape(*intercept.shape, len(columns))
        intercept = (intercept - values @ self.source.shift[columns]) @ self.source.outputs
        # Adding 0.0 turns −0.0 into 0.0.
        return Coefficients(intercept, columns, self.source.outputs.T @ values + 0.0)

    def spread_of(self, columns: Indices, coef: Matrix) -> Vector:
        """Return the standard deviation of each fit's part of the predictor on some columns.

        Recoded columns, and very many, are taken as uncorrelated.
        """
        changed = [change.targets for change in self._recodings]
        if not 0 < len(columns) <= 500 or any(np.isin(columns, c).any() for c in changed):
            return np.sqrt(np.sum((coef * self.spread[columns]) ** 2, axis=(1, 2)))
        covariance = self.source.whole.blocks(columns[None])[0]
        return np.sqrt(np.maximum(np.sum(coef @ covariance * coef, axis=(1, 2)), 0.0))

    def _problem(self, sample: Sample, whitening: Whitening, is_whole: bool) -> Problem:
        source = self.source
        intercept = self.layout.intercept
        if isinstance(source, InMemory) and not source.loss.is_quadratic:
            assert isinstance(sample, Rows)
            return Likelihood(sample, whitening, source.loss_on(sample), intercept)
        spread = np.where(whitening.spread > 0, whitening.spread, np.inf)
        squares = LeastSquares.of(sample, whitening, float(np.max(self._noise / spread)))
        problem = self._shaped(squares, strict=is_whole)
        free_rank = whitening.ranks[self.blocks.groups == FREE].sum() + intercept
        problem.projected_df = int(free_rank) * problem.width
        whole = problem if is_whole else self.problem
        problem.ridge_unit = float(np.sqrt(whole.null_deviance / whole.width)) or 1.0
        return problem

    def _shaped(self, problem: LeastSquares, strict: bool) -> LeastSquares:
        """Give the problem its M. A training fold keeps the part of B that it has room for."""
        named = self._B if isinstance(self._B, str) else None
        B = None
        if not len(problem.c) or named == "gram":
            return problem
        size = len(problem.whitening.variances)
        if not isinstance(self._B, str):
            check_size(size, size)
            working = problem.whitening.map.backward(np.eye(problem.whitening.map.shape[0]))
            B = self._B @ recoding.restore(working, self._recodings).T
        hopeless = strict and named == "diagonal" and size > problem.sample.count
        shape, is_whole = (np.empty((0, 0)), False) if hopeless else largest_shape(problem, B)
        if strict and not is_whole:
            fault = (
                'B="diagonal" needs more rows than columns, and no collinear columns'
                if named
                else "B must not be all zero, and must be zero wherever the centred X is"
            )
            raise ValueError(f'No theta > 0 keeps this problem convex: {fault}. Use B="gram".')
        return replace(problem, shape=WholeGram.projected(shape, 0))

    def _orthogonalise_sparsely(self, targets: Indices, parents: Indices, copied: Indices) -> bool:
        """Take the parents out of a factor's many slopes. Return False for any other targets."""
        if not self.source.is_sparse or len(targets) < MANY_LEVELS or self.layout.surfaces:
            return False
        rotated = (batch.columns[0] for batch in self.blocks.batches if batch.is_rotated)
        if not any(np.array_equal(columns, targets) for columns in rotated):
            return False
        rows = self.source.whole.rows()
        terms = [self.layout.terms[i] for i in parents]
        widest = Counter(terms).most_common(1)[0][0]
        factor = parents[[term == widest for term in terms]]
        factor = factor if rows.is_factor(factor) else factor[:0]
        others = np.setdiff1d(parents, factor)
        if len(others) > slopes.FEW_PARENTS or np.isin(targets, copied).any():
            return False
        if (levels := slopes.by_level(rows, targets, factor)) is None:
            return False
        self._recode([slopes.centred_in_levels(rows, targets, factor, self._rounding)])
        rows = self.source.whole.rows()
        if rest := slopes.remainder(rows, targets, factor, others, levels, self._noise):
            self._remainders[targets[0]] = rest
        return rest is not None

    def _orthogonalise(self, stage: Sequence[tuple[Indices, Indices]]) -> None:
        filled = sum(len(targets) for targets, _ in stage) * self.source.whole.count
        if self.source.is_sparse and filled > FILL_LIMIT:
            largest = max((targets for targets, _ in stage), key=len)
            raise ValueError(
                f"Making {self.layout.terms[largest[0]]} orthogonal to its parents would fill "
                f"{filled:,} entries of a sparse design, and the limit is {FILL_LIMIT:,}. "
                'Pass interactions="as_coded".'
            )
        for _ in range(2):  # A second round recovers the digits that the first one lost.
            errors = self._noise, self._rounding
            found = [recoding.residual(self.source.whole, *pair, *errors) for pair in stage]
            stage = [pair for pair, (_, inexact) in zip(stage, found, strict=True) if inexact]
            if found:
                self._recode([change for change, _ in found])

    def _rotate(self, rotations: Sequence[recoding.Recoding]) -> None:
        self._recode(rotations)
        for change, first in product(rotations, self._remainders):
            self._remainders[first] = self._remainders[first].after(change.targets, change.matrix)

    def _recode(self, recodings: Sequence[recoding.Recoding]) -> None:
        if self._spread is None:
            each = np.arange(len(self._noise))[:, None]
            self._spread = np.sqrt(np.maximum(self.source.whole.blocks(each)[:, 0, 0], 0.0))
        self.source.recode(recodings)
        self._recodings += recodings
        for change in recodings:
            self._noise[change.targets] = self._rounding[change.targets] = change.noise
