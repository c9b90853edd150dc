"""Reversible changes made once to the columns, on all rows, before any fold is taken.

Each interaction is made orthogonal to its parents. A group whose columns are nearly
collinear, such as raw powers of a year, is rotated, so that its covariances keep their digits.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.design import Layout
from grpgmc.grouping import Grouping
from grpgmc.matrix.product_rows import ProductColumns
from grpgmc.matrix.rows import Held, Sample
from grpgmc.standardize.blocks import NULL
from grpgmc.standardize.whitening import deviations

NEARLY_ALL = 1 - 1e-6  # Taking out so much of a column's variance costs it six digits.


class Recoding(NamedTuple):
    """The ``targets`` columns become ``matrix`` times the ``sources``, which include them."""

    targets: Indices
    sources: Indices
    matrix: Matrix | sparse.csr_array
    noise: Vector  # The standard deviation that rounding alone can give the new columns.


def recode(X: Held, recodings: Sequence[Recoding]) -> Held:
    """Apply recodings to X, which has a row per column. A dense X is overwritten."""
    for targets, sources, matrix, _ in recodings:
        values = matrix @ X[sources]
        if isinstance(X, np.ndarray):
            X[targets] = values
        elif isinstance(X, ProductColumns):
            X = X.with_values(targets, values)
        else:
            order = np.arange(X.shape[0])
            order[targets] = X.shape[0] + np.arange(len(targets))
            X = sparse.vstack([X, sparse.csr_array(values)], format="csr")[order]
    return X


def restore(coef: Matrix, recodings: Sequence[Recoding]) -> Matrix:
    """Turn rows of coefficients on the recoded columns into those on the design's, in place."""
    for targets, sources, matrix, _ in reversed(recodings):
        moved = coef[:, targets] @ matrix
        coef[:, targets] = 0.0
        coef[:, sources] += moved
    return coef


def interactions(layout: Layout, grouping: Grouping) -> list[list[tuple[Indices, Indices]]]:
    """Return each interaction's columns with its parents', in stages: parents come first."""
    if not layout.parents:
        return []
    columns: dict[object, list[int]] = {}
    for i in grouping.covered(~grouping.excluded).nonzero()[0].tolist():
        columns.setdefault(layout.terms[i], []).append(i)
    depths: dict[str, int] = {}
    stages: dict[int, list[tuple[Indices, Indices]]] = {}
    for term in sorted(layout.parents, key=lambda term: len(layout.parents[term])):
        inherited = [i for parent in layout.parents[term] for i in columns.get(parent, ())]
        if term in columns and inherited:
            depths[term] = 1 + max(depths.get(parent, 0) for parent in layout.parents[term])
            stages.setdefault(depths[term], []).append(
                (np.array(columns[term]), np.array(inherited))
            )
    return [stages[depth] for depth in sorted(stages)]


def _correlation(sample: Sample, columns: Indices, noise: Vector) -> tuple[Matrix, Vector]:
    """Return the columns' correlation matrix, and their scales; both are 0 for a constant."""
    covariance = sample.blocks(columns[None])[0]
    deviation = deviations(covariance, noise[columns], sample.mean[columns])
    scale = np.where(deviation > 0, deviation, np.inf)
    return covariance / scale / scale[:, None], deviation


def residual(
    sample: Sample, targets: Indices, parents: Indices, noise: Vector, rounding: Vector
) -> tuple[Recoding, bool]:
    """Return the recoding that takes the parents out of the targets, and if it lost digits.

    ``rounding`` is the error that each column has, and ``noise`` what makes it count as constant.
    """
    sources = np.concatenate([targets, parents])
    k = len(targets)
    correlation, deviation = _correlation(sample, sources, noise)
    values, vectors = np.linalg.eigh(correlation[k:, k:])
    slopes = correlation[:k, k:] @ (vectors / np.where(values > NULL, values, np.inf)) @ vectors.T
    explained = np.sum(slopes * correlation[:k, k:], axis=1)
    slopes *= deviation[:k, None] / np.where(deviation[k:] > 0, deviation[k:], np.inf)
    matrix = np.hstack([np.eye(k), -slopes])
    error = np.abs(matrix) @ (rounding[sources] + 1e-14 * deviation)
    return Recoding(targets, sources, matrix, error), bool(explained.max() > NEARLY_ALL)


def rotation(sample: Sample, columns: Indices, noise: Vector) -> Recoding:
    """Return the recoding of a block's varying columns to their principal components."""
    correlation, deviation = _correlation(sample, columns, noise)
    varies = deviation > 0
    vectors = np.linalg.eigh(correlation[np.ix_(varies, varies)])[1]
    columns = columns[varies]
    matrix = vectors.T / deviation[varies]
    return Recoding(columns, columns, matrix, np.abs(matrix) @ noise[columns] + 1e-11)
