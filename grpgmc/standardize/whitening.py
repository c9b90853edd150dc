"""The reversible step that orthonormalises each group, or scales it: Q = (X − mean)Tᵀ."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from grpgmc.arrays import Indices, Mask, Matrix, Vector
from grpgmc.matrix.rows import Sample
from grpgmc.norms.group import NO_SIGNS, GroupNorm
from grpgmc.standardize.blocks import BATCHED, FREE, NULL, Batch, Blocks
from grpgmc.standardize.many_levels import (
    MANY_LEVELS,
    Remainder,
    Root,
    factor_root,
    interaction_root,
)
from grpgmc.standardize.map import Map

FRAGILE = 1e-5  # Below this eigenvalue, covariances lose digits that the certificate needs.
MOST_COLUMNS = 10_000  # In a block that is orthonormalised as a dense matrix.


@dataclass(frozen=True)
class Whitening:
    """One sample's working columns: ``n_free`` unpenalised ones, then the norm's."""

    map: Map
    n_free: int
    norm: GroupNorm
    groups: Indices  # The group behind each of the norm's groups; negative if unpenalised.
    variances: Vector  # Of each of the norm's columns.
    spread: Vector  # Each column's standard deviation; 0 if it is constant or excluded.
    ranks: Indices  # Of each block.
    fragile: list[Indices]  # The columns of blocks that are nearly collinear within.

    def owners(self, rows: Indices) -> Indices:
        """Return the group behind each of some rows of the map; negative if unpenalised."""
        places = self.norm.owners(rows - self.n_free)
        return np.append(self.groups, FREE)[places]


class _Piece(NamedTuple):
    """A batch's rows of T, and what else it adds to a `Whitening`."""

    values: Vector
    columns: Indices
    lengths: Indices  # Of each row.
    variances: Vector
    signs: Vector
    sizes: Indices  # For each block: its rows,
    ranks: Indices  # its rank,
    shortfalls: Vector  # and how much less than that its default weight squared is.
    spread: Matrix
    fragile: Indices
    low_rank: tuple[Matrix, Matrix] | None = None


def _joined(pieces: list[_Piece], field: str) -> np.ndarray:
    return np.concatenate([np.empty(0, np.int32), *(getattr(piece, field) for piece in pieces)])


def whiten(
    sample: Sample,
    blocks: Blocks,
    noise: Vector,
    whole: Sample | None,
    remainders: Mapping[int, Remainder],
) -> Whitening:
    """Find a sample's working columns. ``whole`` is all rows, if it is a training fold.

    ``noise`` is the standard deviation that rounding alone can give each column. A block that
    has a remainder finds it under its first column.
    """
    pieces = [
        _whiten_batch(sample, blocks, batch, noise, whole, remainders.get(batch.columns[0, 0]))
        for batch in blocks.batches
    ]
    spread = np.zeros(len(noise))
    for batch, piece in zip(blocks.batches, pieces, strict=True):
        spread[batch.columns] = piece.spread
    sizes = _joined(pieces, "sizes")
    ranks = _joined(pieces, "ranks")
    n_free = int(sizes[blocks.groups == FREE].sum())
    live = (sizes > 0) & (blocks.groups != FREE)
    shrinkage = blocks.shrinkage
    given = blocks.each(shrinkage.grouping.weights)
    usual = np.sqrt(np.abs(ranks - _joined(pieces, "shortfalls"))) * blocks.each(shrinkage.factors)
    weights = np.where(np.isnan(given), usual, given)
    within = blocks.each(shrinkage.within)[live]
    ridges = blocks.each(shrinkage.ridges)[live]
    relief = blocks.each(shrinkage.relief)[live]
    bounds = np.append(0, np.cumsum(sizes[live], dtype=np.int64))
    signs = _joined(pieces, "signs")[n_free:]
    signs = signs if signs.any() else NO_SIGNS
    norm = GroupNorm(bounds, weights[live], within, ridges, relief, signs)
    transform = _assemble(pieces, len(noise))
    fragile = [columns for piece in pieces for columns in piece.fragile]
    groups = blocks.groups[live]
    variances = _joined(pieces, "variances")[n_free:].astype(float)
    return Whitening(transform, n_free, norm, groups, variances, spread, ranks, fragile)


def _whiten_batch(
    sample: Sample,
    blocks: Blocks,
    batch: Batch,
    noise: Vector,
    whole: Sample | None,
    rest: Remainder | None,
) -> _Piece:
    columns = batch.columns
    size = batch.columns.shape[1]
    if rest is not None:
        return _in_closed_form(interaction_root(sample, columns[0], noise, rest))
    if batch.is_smooth:
        return _smooth(sample, blocks, columns, noise)
    if size >= MANY_LEVELS and batch.is_rotated and sample.is_factor(columns[0]):
        return _in_closed_form(factor_root(sample, columns[0]))
    if size > MOST_COLUMNS:
        raise ValueError(
            f"A group, or the unpenalised part, has {size:,} columns. "
            f"The limit is {MOST_COLUMNS:,}, except for one factor in a sparse design."
        )
    covariance = sample.blocks(columns)
    deviation = deviations(covariance, noise[columns], sample.mean[columns])
    basis, kept, fragile = _orthonormal(covariance, deviation)
    ranks = kept.sum(axis=1)
    shortfalls = np.zeros(len(kept))
    variances = np.ones(kept.shape)
    if not batch.is_rotated:
        fragile = np.zeros(len(kept), dtype=bool)
        kept = deviation > 0
        basis, variances = _scaled(blocks, columns, covariance, kept)
        shortfalls = np.nansum(kept * (1 - 1 / blocks.shrinkage.scales[columns]), axis=1)
    elif whole is not None and (lacking := (ranks > 0) & (ranks < size)).any():
        gap = (whole.mean - sample.mean)[columns[lacking]]
        held = whole.blocks(columns[lacking]) + gap[:, :, None] * gap[:, None, :]
        basis[lacking] = _neutral(basis[lacking], kept[lacking], deviation[lacking], held)
    rows = basis[kept]
    used = rows != 0
    places = columns.astype(np.int32)[kept.nonzero()[0]][used]
    return _Piece(
        rows[used],
        places,
        used.sum(axis=1),
        variances[kept],
        blocks.shrinkage.signs[columns[kept]],
        kept.sum(axis=1),
        ranks,
        shortfalls,
        deviation,
        columns[fragile],
    )


def _smooth(sample: Sample, blocks: Blocks, columns: Indices, noise: Vector) -> _Piece:
    """Scale the columns of curves and surfaces by their roughness."""
    each = columns.reshape(-1, 1)
    deviation = deviations(sample.blocks(each), noise[each], sample.mean[each]).reshape(
        columns.shape
    )
    kept = deviation > 0
    scales = blocks.shrinkage.scales[columns]
    sizes = kept.sum(axis=1)
    return _Piece(
        values=1 / np.sqrt(scales[kept]),
        columns=columns[kept].astype(np.int32),
        lengths=np.ones(sizes.sum(), np.int64),
        variances=(deviation**2 / scales)[kept],
        signs=blocks.shrinkage.signs[columns[kept]],
        sizes=sizes,
        ranks=sizes,
        shortfalls=np.sum(kept * (1 - 1 / scales), axis=1),
        spread=deviation,
        fragile=columns[:0],
    )


def _scaled(
    blocks: Blocks, columns: Indices, covariance: Matrix, varies: Mask
) -> tuple[Matrix, Matrix]:
    """Return the rows that scale each column, and the variances that they leave.

    A filled column is first made orthogonal to its indicator, which fills it with this sample's
    own mean. A column with a given scale, such as a curve's roughness, is scaled by that alone.
    """
    variances = np.diagonal(covariance, axis1=1, axis2=2)
    filled = blocks.indicators[columns][:, :, None] == columns[:, None, :]
    explained = covariance * filled / np.where(varies, variances, np.inf)[:, None, :]
    explained *= explained * covariance > 1e-24 * variances[:, :, None]
    variances = np.maximum(variances - np.sum(explained * covariance, axis=2), 1e-12 * variances)
    given = blocks.shrinkage.scales[columns]
    scales = np.where(np.isnan(given), np.where(varies, variances, 1.0), given)
    rows = (np.eye(columns.shape[1]) - explained) / np.sqrt(scales)[:, :, None]
    return rows, variances / scales


def deviations(covariance: Matrix, noise: Matrix, mean: Matrix) -> Matrix:
    """Return the columns' standard deviations, with 0 for those that rounding explains."""
    deviation = np.sqrt(np.maximum(np.diagonal(covariance, axis1=-2, axis2=-1), 0.0))
    if not np.isfinite(deviation).all():
        raise ValueError("A column is so large that its square overflows. Rescale it.")
    return deviation * (deviation > noise + 1e-12 * np.abs(mean))


def _orthonormal(covariance: Matrix, deviation: Matrix) -> tuple[Matrix, Mask, Mask]:
    """Return each block's directions in rows, those that have variance, and if it is fragile."""
    varies = deviation > 0
    scale = 1.0 / np.where(varies, deviation, np.inf)
    if covariance.shape[1] == 1:
        return scale[:, :, None], varies, np.zeros(len(scale), dtype=bool)
    correlation = covariance * scale[:, :, None] * scale[:, None, :]
    if covariance.shape[1] >= BATCHED and varies.all():  # Ten times faster, where it is safe.
        factor, failed = linalg.lapack.dpotrf(correlation[0], lower=True)
        if (
            not failed
            and np.sum((inverse := linalg.lapack.dtrtri(factor, 1)[0]) ** 2) < 1 / FRAGILE
        ):
            return (inverse * scale)[None], varies, np.zeros(1, dtype=bool)
    np.einsum("bii->bi", correlation)[~varies] = -1.0  # Keeps constants out of the null space.
    values, vectors = np.linalg.eigh(correlation)
    kept = values > NULL
    lengths = (values > -0.5) / np.sqrt(np.where(kept, values, 1.0))
    basis = vectors.transpose(0, 2, 1) * scale[:, None, :] * lengths[:, :, None]
    rounding = 1e-15 * np.sqrt(values.shape[1]) * values[:, -1:]  # Exact collinearity is below.
    return basis, kept, ((values > rounding) & (values < FRAGILE)).any(axis=1)


def _neutral(basis: Matrix, kept: Mask, deviation: Matrix, held: Matrix) -> Matrix:
    """Give rows with a level that the training fold lacks the group's training mean.

    Directions without training variance leave the fit alone. Each working column takes the
    multiple of them that makes it smallest on all rows, whose second moments are ``held``.
    """
    overall = np.sqrt(np.maximum(np.diagonal(held, axis1=1, axis2=2), 0.0))
    absent = (deviation == 0)[:, :, None] * np.eye(basis.shape[1])
    null = np.concatenate([basis * ~kept[:, :, None], absent], axis=1)
    null = null[:, null.any(axis=(0, 2))]
    lengths = np.linalg.norm(null * overall[:, None, :], axis=2, keepdims=True)
    null /= np.where(lengths > 0, lengths, np.inf)
    values, vectors = np.linalg.eigh(null @ held @ null.transpose(0, 2, 1))
    seen = values > NULL
    null = (vectors / np.sqrt(np.where(seen, values, np.inf))[:, None, :]).transpose(0, 2, 1) @ null
    return basis - basis @ held @ null.transpose(0, 2, 1) @ null


def _in_closed_form(root: Root) -> _Piece:
    main = root.main
    ones = np.ones(len(root.left), np.int64)
    by_row = main.data, main.indices.astype(np.int32), np.diff(main.indptr), 1.0 * ones, 0.0 * ones
    by_block = np.array([len(ones)]), np.array([root.rank]), np.zeros(1), root.spread[None]
    return _Piece._make((*by_row, *by_block, ones[:0], (root.left, root.right)))


def _assemble(pieces: list[_Piece], width: int) -> Map:
    values = _joined(pieces, "values")
    columns = _joined(pieces, "columns")
    lengths = _joined(pieces, "lengths")
    count = len(lengths)
    if count * width <= 20_000 or len(values) > count * width / 10:  # Sparse would cost more.
        main = np.zeros((count, width))
        main[np.repeat(np.arange(count), lengths), columns] = values
    else:
        edges = np.append(0, np.cumsum(lengths)).astype(
            np.int32 if len(values) < 2**31 else np.int64
        )
        main = sparse.csr_array((values, columns, edges), shape=(count, width))
    if all(piece.low_rank is None for piece in pieces):
        return Map(main)
    lefts, rights = zip(
        *(p.low_rank or (np.empty((len(p.lengths), 0)), np.empty((0, width))) for p in pieces),
        strict=True,
    )
    return Map(main, (linalg.block_diag(*lefts), np.vstack(rights)))
