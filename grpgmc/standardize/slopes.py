"""Make the slopes in the many levels of a factor orthogonal to their parents.

Taking the parents out of such an interaction would fill its columns. So it is done in two parts.
Centring each slope's column within its level takes out the factor, and keeps it sparse. The rest
is a multiple of a few combinations of the parents, which the whitening takes out in its products.
"""

import numpy as np
from scipy import sparse

from grpgmc.arrays import Indices, Vector
from grpgmc.matrix.rows import Rows
from grpgmc.standardize.blocks import NULL
from grpgmc.standardize.many_levels import Remainder
from grpgmc.standardize.recoding import NEARLY_ALL, Recoding
from grpgmc.standardize.whitening import deviations

FEW_PARENTS = 16  # Columns beside the factor's. Each adds three to the rank of the dense part.


def by_level(rows: Rows, targets: Indices, factor: Indices) -> Indices | None:
    """Return the places of each level's targets in a row, which −1 pads; or None if a target is in
    several levels, or a level has many. Without a factor, each target must be a level apart."""
    part = rows.X[targets]
    parts = rows.X[factor if len(factor) else targets]
    if np.bincount(parts.indices).max(initial=0) > 1:
        return None
    codes = np.zeros(rows.count, np.int64)  # 0 is the reference level.
    codes[parts.indices] = 1 + np.repeat(np.arange(parts.shape[0]), np.diff(parts.indptr))
    places = np.diff(part.indptr).nonzero()[0]
    level = codes[part.indices[part.indptr[places]]]
    if np.any(codes[part.indices] != np.repeat(level, np.diff(part.indptr)[places])):
        return None
    counts = np.unique(level, return_counts=True)[1]
    if not 0 < counts.max(initial=0) <= FEW_PARENTS:
        return None
    levels = np.full((len(counts), counts.max()), -1)
    levels[np.arange(counts.max()) < counts[:, None]] = places[np.argsort(level, kind="stable")]
    return levels


def centred_in_levels(rows: Rows, targets: Indices, factor: Indices, rounding: Vector) -> Recoding:
    """Return the recoding that takes a factor out of columns that are each in one level."""
    means = _means(rows, targets, factor)
    matrix = sparse.hstack([sparse.eye_array(len(targets)), -means], format="csr")
    size = np.sqrt(rows.blocks(targets[:, None])[:, 0, 0] + rows.mean[targets] ** 2)
    return Recoding(targets, np.append(targets, factor), matrix, rounding[targets] + 1e-14 * size)


def remainder(
    rows: Rows, targets: Indices, factor: Indices, others: Indices, levels: Indices, noise: Vector
) -> Remainder | None:
    """Return what the parents still explain of columns that are centred in a factor's levels.

    It lies in the span of the other parents, so centred, and of the reference level's indicator.
    None if it is nearly all of a column, whose own digits the products would then lose.
    """
    sources = np.append(others, factor)
    spread = deviations(rows.blocks(others[:, None]), noise[others, None], rows.mean[others, None])
    centred = np.hstack([np.eye(len(others)), -_means(rows, others, factor).toarray()])
    centred /= np.where(spread > 0, spread, np.inf)
    combinations = np.vstack([centred, np.isin(sources, factor)])
    covariance = rows.covariance_with(sources)(combinations)
    values, vectors = np.linalg.eigh(combinations @ covariance[sources])
    units = vectors[:, values > NULL] / np.sqrt(values[values > NULL])
    slopes = covariance[targets] @ units
    variances = rows.blocks(targets[:, None])[:, 0, 0]
    if np.any(
        (np.sum(slopes**2, axis=1) > NEARLY_ALL * variances) & (variances > noise[targets] ** 2)
    ):
        return None
    return Remainder(slopes, units.T @ combinations, sources, levels)


def _means(rows: Rows, columns: Indices, factor: Indices) -> sparse.csr_array:
    """Return each column's mean in each level, with a row for each column."""
    weighted = rows.X[factor] * rows.shares
    totals = weighted.sum(axis=1)
    return sparse.csr_array((rows.X[columns] @ weighted.T) / np.where(totals > 0, totals, 1.0))
