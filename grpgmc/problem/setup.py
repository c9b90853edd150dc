"""From a source of samples to working problems, and from their solutions to coefficients."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.design import Layout
from grpgmc.grouping import Grouping
from grpgmc.old_families import GAUSSIAN, Family
from grpgmc.problem import recoding
from grpgmc.problem.gram import WholeGram, check_size
from grpgmc.problem.least_squares import LeastSquares
from grpgmc.problem.likelihood import Likelihood
from grpgmc.problem.rows import Rows, Sample
from grpgmc.problem.shapes import largest_shape
from grpgmc.problem.sources import Source
from grpgmc.problem.whitening import Blocks, Whitening, whiten

Problem = LeastSquares | Likelihood

FILL_LIMIT = 100_000_000  # Entries that orthogonal interactions may fill in a sparse design.


class Coefficients(NamedTuple):
    """A row per λ: the intercept, and the coefficients on the only columns that have any."""

    intercept: Vector
    columns: Indices
    values: Matrix

    def linear_predictors(self, rows: Rows) -> Iterator[tuple[slice, Matrix]]:
        """Yield runs of rows, with every λ's linear predictor on them."""
        for run, eta in rows.predict(self.columns, self.values):
            eta += self.intercept[:, None]
            yield run, eta if rows.offset is None else eta + rows.offset[run]


class Setup:
    """Makes the working problem of all rows, ``problem``, and that of any training sample."""

    def __init__(
        self,
        source: Source,
        layout: Layout,
        grouping: Grouping,
        family: Family,
        standardize: bool,
        B: str | Matrix,
    ) -> None:
        self.source, self.layout, self.family, self._B = source, layout, family, B
        self.blocks = Blocks.of(grouping, standardize)
        self._noise = 4e-15 * np.abs(source.shift)
        self._recodings: list[recoding.Recoding] = []
        self._spread: Vector | None = None
        for stage in recoding.interactions(layout, grouping):
            self._orthogonalise(stage)
        whitening = whiten(source.whole, self.blocks, self._noise, None)
        fragile = [c for c in whitening.fragile if not source.is_sparse or source.shift[c].all()]
        if fragile:
            self._recode([recoding.rotation(source.whole, c, self._noise) for c in fragile])
            whitening = whiten(source.whole, self.blocks, self._noise, None)
        self.problem = self._shaped(self._plain(source.whole, whitening), strict=True)

    @property
    def spread(self) -> Vector:
        """The standard deviation of each of the design's columns."""
        return self.problem.whitening.spread if self._spread is None else self._spread

    def training(self, sample: Sample) -> Problem:
        """Return the problem on a training fold, centred and orthonormalised on its own rows."""
        whitening = whiten(sample, self.blocks, self._noise, self.source.whole)
        return self._shaped(self._plain(sample, whitening), strict=False)

    def coefficients(self, problem: Problem, coordinates: Indices, beta: Matrix) -> Coefficients:
        """Return working solutions as coefficients on the source's columns."""
        intercept, rows, values = problem.whitened(coordinates, beta)
        columns, part = problem.whitening.map.restrict(rows)
        values = part.backward(values)
        return Coefficients(intercept - values @ problem.sample.mean[columns], columns, values)

    def in_users_units(self, coefficients: Coefficients) -> Coefficients:
        """Return coefficients on the source's columns as those on the design's."""
        intercept, columns, values = coefficients
        if self._recodings:
            full = np.zeros((len(values), len(self._noise)))
            full[:, columns] = values
            columns = np.flatnonzero(recoding.restore(full, self._recodings).any(axis=0))
            values = full[:, columns]
        # Adding 0.0 turns −0.0 into 0.0.
        return Coefficients(intercept - values @ self.source.shift[columns], columns, values + 0.0)

    def _plain(self, sample: Sample, whitening: Whitening) -> Problem:
        if self.family is GAUSSIAN:
            return LeastSquares.of(sample, whitening)
        assert isinstance(sample, Rows)
        return Likelihood(sample, whitening, self.family)

    def _shaped(self, problem: Problem, strict: bool) -> Problem:
        """Give the problem its M. A training fold keeps the part of B that it has room for."""
        named, B = self._B if isinstance(self._B, str) else None, None
        if isinstance(problem, Likelihood) or not len(problem.c) or named == "gram":
            return problem
        if not isinstance(self._B, str):
            check_size(len(problem.c), len(problem.c))
            working = problem.whitening.map.backward(np.eye(problem.whitening.map.main.shape[0]))
            B = self._B @ recoding.restore(working, self._recodings).T
        hopeless = strict and named == "diagonal" and len(problem.c) > problem.sample.count
        shape, is_whole = (np.empty((0, 0)), False) if hopeless else largest_shape(problem, B)
        if strict and not is_whole:
            fault = (
                'B="diagonal" needs more rows than columns, and no collinear columns'
                if named
                else "B must not be all zero, and must be zero wherever the centred X is"
            )
            raise ValueError(f'No theta > 0 keeps this problem convex: {fault}. Use B="gram".')
        return replace(problem, shape=WholeGram.projected(shape, 0))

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
            found = [recoding.residual(self.source.whole, *pair, self._noise) for pair in stage]
            stage = [pair for pair, (_, inexact) in zip(stage, found, strict=True) if inexact]
            if found:
                self._recode([change for change, _ in found])

    def _recode(self, recodings: Sequence[recoding.Recoding]) -> None:
        if self._spread is None:
            each = np.arange(len(self._noise))[:, None]
            self._spread = np.sqrt(np.maximum(self.source.whole.blocks(each)[:, 0, 0], 0.0))
        self.source.recode(recodings)
        self._recodings += recodings
        for change in recodings:
            self._noise[change.targets] = change.noise
