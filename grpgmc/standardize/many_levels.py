"""Orthonormalise the sparse columns of a factor's many levels, in time linear in their number.

Such are its indicators, and its products with a few variables. Columns of different levels share
no row. So their covariance matrix is block diagonal but for a part of low rank, and so is its
inverse root.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from grpgmc.arrays import Indices, Mask, Matrix, Vector
from grpgmc.matrix.rows import Sample
from grpgmc.standardize.blocks import NULL

MANY_LEVELS = 150  # With fewer, a dense covariance matrix costs no more.


class Root(NamedTuple):
    """The rows of T for one block: main + left·right, with a column for each of the table's."""

    main: sparse.csr_array
    left: Matrix
    right: Matrix
    rank: int
    spread: Vector  # Of each of the block's columns.


class Remainder(NamedTuple):
    """What is still to be taken from some columns, and would fill them: ``slopes`` times a few
    ``combinations`` of the ``sources``."""

    slopes: Matrix
    combinations: Matrix
    sources: Indices
    levels: Indices  # A row for each level, with the places of its columns, and then −1s.

    def after(self, columns: Indices, rotation: Matrix) -> Remainder:
        """Return the same remainder once some columns have become ``rotation`` times themselves."""
        sources = np.union1d(self.sources, columns)
        combinations = np.zeros((len(self.combinations), len(sources)))
        own = sources.searchsorted(columns)
        combinations[:, sources.searchsorted(self.sources)] = self.combinations
        combinations[:, own] = np.linalg.solve(rotation.T, combinations[:, own].T).T
        return self._replace(combinations=combinations, sources=sources)


def factor_root(sample: Sample, columns: Indices) -> Root:
    """Indicators with shares m have covariance diag(m) − mmᵀ. An absent level gets the mean."""
    variance = _variances(sample, columns)
    mean = sample.mean[columns]
    root = np.sqrt(variance + mean**2)
    covered = mean.sum()
    complete = covered > 1 - NULL  # No row is at a reference level: one direction is null.
    rank = int(np.count_nonzero(root) - complete)
    present = root.nonzero()[0][: None if rank else 0]
    stretch = 0.0 if complete else (1 - covered) ** -0.5
    right = np.zeros((1, len(sample.mean)))
    right[0, columns] = np.where(root > 0, (stretch - 1) / max(covered, NULL), stretch)
    left = (mean[present] / root[present])[:, None]
    entries = 1 / root[present], (np.arange(len(present)), columns[present])
    main = sparse.csr_array(entries, (len(present), len(sample.mean)))
    return Root(main, left, right, rank, np.sqrt(variance))


def interaction_root(sample: Sample, columns: Indices, noise: Vector, rest: Remainder) -> Root:
    """Orthonormalise s − Bu, for the columns s and their remainder's slopes B and combinations u.

    With m the mean of s, D its mean products, C = Cov(s, u) and V = Var(u), the covariance is
    D − mmᵀ − CBᵀ − BCᵀ + BVBᵀ. Scaled by D, it is the identity outside the span of m, C and B.
    """
    variance = _variances(sample, columns)
    count = len(rest.combinations)
    varies = variance > noise[columns] ** 2
    scale = _level_roots(sample, columns, varies, rest.levels)
    covariance = sample.covariance_with(rest.sources)(rest.combinations)
    with_s = covariance[columns]
    own = rest.combinations @ covariance[rest.sources]
    span, parts = np.linalg.qr(scale @ np.column_stack([sample.mean[columns], with_s, rest.slopes]))
    m, C, B = np.hsplit(parts, [1, 1 + count])
    values, vectors = np.linalg.eigh(np.eye(len(m)) - m @ m.T - C @ B.T - B @ C.T + B @ own @ B.T)
    directions = span @ vectors
    stretched = directions * (1 / np.sqrt(np.where(values > NULL, values, np.inf)) - 1)
    left = np.hstack([stretched, -(scale @ rest.slopes) - stretched @ vectors.T @ B])
    main = sparse.csr_array(
        (scale.data, columns[scale.indices], scale.indptr), (len(left), len(sample.mean))
    )
    right = np.vstack([directions.T @ main, np.zeros((count, len(sample.mean)))])
    right[len(values) :, rest.sources] = rest.combinations
    variance += np.sum(rest.slopes * (rest.slopes @ own - 2 * with_s), axis=1)
    rank = len(left) - int(np.count_nonzero(values <= NULL))
    return Root(main, left, right, rank, np.sqrt(np.maximum(variance * varies, 0.0)))


def _level_roots(
    sample: Sample, columns: Indices, varies: Mask, levels: Indices
) -> sparse.csr_array:
    """Return the inverse root of D. A level gets no slope in a direction that does not vary."""
    own = columns[levels]
    counts = (levels >= 0) & varies[levels]
    products = sample.blocks(own) + sample.mean[own][:, :, None] * sample.mean[own][:, None, :]
    units = 1 / np.sqrt(np.where(counts, np.einsum("bii->bi", products), np.inf))
    values, vectors = np.linalg.eigh(products * units[:, :, None] * units[:, None, :])
    level, direction = (values > NULL).nonzero()
    rows = vectors[level, :, direction] * units[level] / np.sqrt(values[level, direction, None])
    used = counts[level]
    entries = rows[used], (used.nonzero()[0], levels[level][used])
    return sparse.csr_array(entries, (len(rows), len(columns)))


def _variances(sample: Sample, columns: Indices) -> Vector:
    return np.maximum(sample.blocks(columns[:, None])[:, 0, 0], 0.0)
