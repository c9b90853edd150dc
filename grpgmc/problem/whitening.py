"""The reversible step that orthonormalises each group: working columns Q = (X − mean)Tᵀ."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from grpgmc.arrays import Indices, Mask, Matrix, Vector, runs
from grpgmc.grouping import Grouping
from grpgmc.penalties.group import GroupNorm
from grpgmc.problem.rows import Sample

NULL = 1e-10  # A direction whose eigenvalue in a group's correlation matrix is smaller has none.
FRAGILE = 1e-5  # Below this eigenvalue, covariances lose digits that the certificate needs.
MOST_COLUMNS = 10_000  # In a block that is orthonormalised as a dense matrix.
MANY_LEVELS = 200  # From here a sparse factor is orthonormalised in closed form.


@dataclass(frozen=True)
class Map:
    """The matrix T = main + left·right, with a row per working coordinate.

    The second part has one rank for each factor of many levels, and is usually absent.
    """

    main: Matrix | sparse.csr_array
    low_rank: tuple[Matrix, Matrix] | None = None

    def forward(self, x: Matrix) -> Matrix:
        """Return T @ x."""
        if self.low_rank is None:
            return self.main @ x
        return self.main @ x + self.low_rank[0] @ (self.low_rank[1] @ x)

    def backward(self, z: Matrix) -> Matrix:
        """Return z @ T: coefficients on the columns, from rows of working coefficients."""
        if self.low_rank is None:
            return z @ self.main
        return z @ self.main + (z @ self.low_rank[0]) @ self.low_rank[1]

    def restrict(self, coordinates: Indices) -> tuple[Indices, "Map"]:
        """Return the columns that some coordinates are made of, and the map between the two."""
        main, used, low_rank = self.main, np.zeros(self.main.shape[1], dtype=bool), None
        if isinstance(main, np.ndarray):
            used |= main[coordinates].any(axis=0)
        else:  # SciPy's own indexing takes several times as long.
            counts = main.indptr[coordinates + 1] - main.indptr[coordinates]
            entries = runs(main.indptr[coordinates], counts)
            used[main.indices[entries]] = True
        if self.low_rank is not None:
            left, right = self.low_rank[0][coordinates], self.low_rank[1]
            used |= right[left.any(axis=0)].any(axis=0)
            low_rank = left, right[:, used]
        columns = used.nonzero()[0]
        if isinstance(main, np.ndarray):
            return columns, Map(main[coordinates][:, columns], low_rank)
        places = np.searchsorted(columns, main.indices[entries])
        parts = main.data[entries], places, np.append(0, np.cumsum(counts))
        return columns, Map(sparse.csr_array(parts, (len(coordinates), len(columns))), low_rank)


@dataclass(frozen=True)
class Blocks:
    """The sets of columns that are orthonormalised together.

    All unpenalised columns make one block, the first. Excluded columns are in none.
    """

    groups: Indices  # Each block's group; −1 for the unpenalised block.
    weights: Vector
    standardize: bool
    batches: tuple[tuple[Indices, Indices], ...]  # For each size: the blocks, and their columns.

    @classmethod
    def of(cls, grouping: Grouping, standardize: bool) -> "Blocks":
        """Arrange the groups' columns."""
        codes = np.where(grouping.unpenalized[grouping.codes], -1, grouping.codes)
        order = np.argsort(codes, kind="stable")
        order = order[~grouping.excluded[grouping.codes[order]]]
        sizes = np.bincount(codes[order] + 1, minlength=1)
        groups = sizes.nonzero()[0] - 1
        sizes = sizes[groups + 1]
        starts, batches = np.cumsum(sizes) - sizes, []
        for size in sorted(set(sizes.tolist())):
            members = (sizes == size).nonzero()[0]
            batches.append((members, order[starts[members, None] + np.arange(size)]))
        weights = np.where(groups < 0, 0.0, grouping.weights[groups])
        return cls(groups, weights, standardize, tuple(batches))


@dataclass(frozen=True)
class Whitening:
    """One sample's working coordinates: ``n_free`` unpenalised ones, then the norm's."""

    map: Map
    n_free: int
    norm: GroupNorm
    groups: Indices  # The group behind each of the norm's groups.
    variances: Vector  # Of each penalised coordinate.
    spread: Vector  # Each column's standard deviation; 0 if it is constant or excluded.
    ranks: Indices  # Of each block.
    fragile: list[Indices]  # The columns of blocks that are nearly collinear within.

    def owners(self, rows: Indices, values: Matrix) -> tuple[Indices, Matrix]:
        """Return the group behind each penalised one of the map's rows, and their values."""
        penalised = rows >= self.n_free
        return self.groups[self.norm.owners(rows[penalised] - self.n_free)], values[:, penalised]


def whiten(sample: Sample, blocks: Blocks, noise: Vector, whole: Sample | None) -> Whitening:
    """Find a sample's working coordinates. ``whole`` is all rows, if it is a training fold.

    ``noise`` is the standard deviation that rounding alone can give each column.
    """
    spread, fragile = np.zeros(len(noise)), list[Indices]()
    ranks, sizes = np.zeros((2, len(blocks.groups)), dtype=np.int64)
    pieces, factors = [], []
    for members, columns in blocks.batches:
        rotate = (blocks.groups[members] < 0) | blocks.standardize
        if columns.shape[1] >= MANY_LEVELS:
            closed = rotate & [sample.is_factor(block) for block in columns]
            for member, block in zip(members[closed], columns[closed], strict=True):
                factor = _Factor.of(sample, block)
                factors.append((member, block, factor))
                ranks[member], sizes[member] = factor.rank, len(factor.present) * (factor.rank > 0)
                spread[block] = factor.spread
            members, columns, rotate = members[~closed], columns[~closed], rotate[~closed]
            if not len(members):
                continue
            if columns.shape[1] > MOST_COLUMNS:
                raise ValueError(
                    f"A group, or the unpenalised part, has {columns.shape[1]:,} columns. "
                    f"The limit is {MOST_COLUMNS:,}, except for one factor in a sparse design."
                )
        covariance = sample.blocks(columns)
        spread[columns] = deviation = deviations(covariance, noise[columns], sample.mean[columns])
        basis, kept, weak = _orthonormal(covariance, deviation)
        ranks[members] = kept.sum(axis=1)
        fragile.extend(columns[weak & rotate])
        lacking = (ranks[members] > 0) & (ranks[members] < columns.shape[1])
        if whole is not None and lacking.any():
            gap = (whole.mean - sample.mean)[columns[lacking]]
            held = whole.blocks(columns[lacking]) + gap[:, :, None] * gap[:, None, :]
            basis[lacking] = _neutral(basis[lacking], kept[lacking], deviation[lacking], held)
        if not rotate.all():
            basis[~rotate], kept[~rotate] = np.eye(columns.shape[1]), deviation[~rotate] > 0
        sizes[members] = kept.sum(axis=1)
        pieces.append((members, columns, basis, kept))
    transform = _assemble(sizes, len(noise), pieces, factors)
    n_free = int(sizes[blocks.groups < 0].sum())
    live = (sizes > 0) & (blocks.groups >= 0)
    weights = np.where(np.isnan(blocks.weights), np.sqrt(ranks), blocks.weights)
    norm = GroupNorm(np.append(0, np.cumsum(sizes[live])), weights[live])
    ones = np.ones(norm.bounds[-1])
    variances = ones if blocks.standardize else transform.forward(spread**2)[n_free:]
    return Whitening(
        transform, n_free, norm, blocks.groups[live], variances, spread, ranks, fragile
    )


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


@dataclass(frozen=True)
class _Factor:
    """A factor's indicators with shares m have covariance diag(m) − mmᵀ, whose inverse root
    is a diagonal matrix plus one of rank one. An absent level gets the training mean."""

    present: Indices
    rank: int
    spread: Vector
    diagonal: Vector
    left: Vector
    right: Vector

    @classmethod
    def of(cls, sample: Sample, columns: Indices) -> "_Factor":
        variance = np.maximum(sample.blocks(columns[:, None])[:, 0, 0], 0.0)
        mean = sample.mean[columns]
        root = np.sqrt(variance + mean**2)
        present, covered = root.nonzero()[0], mean.sum()
        complete = covered > 1 - NULL  # No row is at a reference level: one direction is null.
        stretch = 0.0 if complete else (1 - covered) ** -0.5
        right = np.where(root > 0, (stretch - 1) / max(covered, NULL), stretch)
        left = mean[present] / root[present]
        return cls(
            present, len(present) - complete, np.sqrt(variance), 1 / root[present], left, right
        )


def _assemble(sizes: Indices, p: int, pieces: list[Any], factors: list[Any]) -> Map:
    starts, r = np.cumsum(sizes) - sizes, int(sizes.sum())
    entries = [(np.empty(0), np.empty(0, np.int64), np.empty(0, np.int64))]
    for members, columns, basis, kept in pieces:
        block, direction = kept.nonzero()
        rows = starts[members[block]] + np.cumsum(kept, axis=1)[kept] - 1
        repeated = np.repeat(rows, columns.shape[1])
        entries.append((basis[block, direction].ravel(), repeated, columns[block].ravel()))
    left, right = np.zeros((r, len(factors))), np.zeros((len(factors), p))
    for k, (member, columns, factor) in enumerate(factors):
        if sizes[member]:
            rows = starts[member] + np.arange(sizes[member])
            entries.append((factor.diagonal, rows, columns[factor.present]))
            left[rows, k], right[k, columns] = factor.left, factor.right
    values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
    if r * p <= 20_000 or len(values) > r * p / 10:  # A sparse product would cost more.
        main = np.zeros((r, p))
        main[rows, columns] = values
    else:
        main = sparse.csr_array((values, (rows, columns)), shape=(r, p))
    return Map(main, (left, right) if factors else None)
