"""Orthonormal coordinates for some of a design's columns, in which unpenalised fits are made."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from grpgmc.arrays import Indices, Mask, Matrix, Vector
from grpgmc.families.base import Columns
from grpgmc.linalg import SINGULAR, cholesky
from grpgmc.matrix.dense import CHUNK, DenseColumns
from grpgmc.matrix.rows import dense

_ALIASED = 1e-9  # A column is aliased if less than this share of its length is its own.
_ROUNDING = 1e-14  # Or less than this share of its length before centring, which rounding gives.
_INVOLVED = 1e-6  # A smaller coefficient, between columns of length 1, is no part of an alias.
_WELL_CONDITIONED = 1e-7  # Above this, a correlation matrix keeps nine digits of its columns.
_MOST_DENSE = 2**22  # Entries of a sparse X that are cheaper to hold as dense numbers.


@dataclass(frozen=True)
class Sample:
    """A design's rows, with the weights and the centring under which columns are compared."""

    X: Matrix | sparse.csc_array
    shares: Vector  # They add up to 1.
    intercept: bool
    strata: Indices | None  # Columns are centred within each; None if they are not centred.

    def block(self, columns: Indices) -> Matrix | sparse.csr_array:
        """Return some columns, dense unless they are sparse and large. It may be X itself."""
        whole = np.array_equal(columns, np.arange(self.X.shape[1]))
        block = self.X if whole else self.X[:, columns]
        if isinstance(block, np.ndarray):
            return block
        small = len(self.shares) * len(columns) <= _MOST_DENSE
        return block.toarray() if small else sparse.csr_array(block)

    def means(self, block: Matrix | sparse.csr_array) -> Matrix:
        """Return what centring takes from the columns, with a row per stratum."""
        if self.strata is None:
            return np.zeros((1, block.shape[1]))
        if not self.strata.any():
            return (self.shares @ block)[None]
        within = self.shares / np.bincount(self.strata, self.shares)[self.strata]
        return dense(sparse.csr_array((within, (self.strata, np.arange(len(within))))) @ block)

    def centred(
        self, block: Matrix | sparse.csr_array, means: Matrix, rows: slice | Indices = slice(None)
    ) -> Matrix:
        """Return some rows of a block, less their means."""
        if self.strata is not None and len(means) > 1:
            means = means[self.strata[rows]]
        return dense(block[rows]) - means

    def runs(self, width: int, least: int | None = None) -> list[slice]:
        """Return runs of rows that fit the cache, by default long enough for a QR step to pay."""
        length = max(least or 4 * width, CHUNK // max(width, 1))
        return [slice(start, start + length) for start in range(0, len(self.shares), length)]


class Basis:
    """The span of some columns, as orthonormal ones. An intercept comes first.

    It is worked out from a ``root``: a small matrix whose columns have the lengths and angles of
    the centred columns and, after them, of any responses.
    """

    def __init__(self, sample: Sample, columns: Indices, root: Matrix, means: Matrix) -> None:
        self.sample = sample
        self.columns = columns
        self._root = root
        self._means = means
        count = len(columns)
        self.lead = int(sample.intercept)
        self._lengths = np.linalg.norm(root[:, :count], axis=0)
        floor = _ALIASED * self._lengths + _ROUNDING * np.abs(means).max(axis=0)
        self._constant = self._lengths <= floor
        self.own = _independent(root[:, :count], floor)  # Not combinations of earlier columns.
        self.rank = int(self.own.sum())
        order = np.argsort(np.append(~self.own, np.ones(root.shape[1] - count)), kind="stable")
        triangle = np.asarray(np.linalg.qr(root[:, order], mode="r"))
        top = triangle[: self.rank]
        # Row i turns the orthonormal columns' coefficients into the i-th own column's.
        self._inverse = linalg.solve_triangular(top[:, : self.rank], np.eye(self.rank))
        # Each other column as a combination of the own ones, all scaled to length 1.
        scale = np.where(self._constant, np.inf, self._lengths)
        aliases = self._inverse @ top[:, self.rank : count]
        aliases *= scale[self.own, None] / scale[~self.own]
        self._aliases = np.where(np.abs(aliases) > _INVOLVED, aliases, 0.0)
        self.projection = top[:, count:]
        self.residual = triangle[self.rank :, count:]

    @classmethod
    def of(cls, sample: Sample, columns: Indices, responses: Matrix | None = None) -> Basis:
        """Return the basis of some columns, in one pass unless they are nearly collinear."""
        block = sample.block(columns)
        responses = np.empty((len(sample.shares), 0)) if responses is None else responses
        means = sample.means(block)
        responses = sample.centred(responses, sample.means(responses))
        return cls(sample, columns, _root(sample, block, means, responses), means)

    def subset(self, columns: Indices) -> Basis:
        """Return the basis of some of the columns, without reading the rows."""
        places = np.searchsorted(self.columns, columns)
        kept = np.append(places, np.arange(len(self.columns), self._root.shape[1]))
        return Basis(self.sample, columns, self._root[:, kept], self._means[:, places])

    @property
    def count(self) -> int:
        """The number of orthonormal columns."""
        return self.lead + self.rank

    def directions(self, tested: Indices) -> Matrix:
        """Return orthonormal rows for what the span loses without some of its columns."""
        among = np.isin(self.columns, tested)
        rows = self._inverse[among[self.own]] * self._lengths[among & self.own, None]
        stand_ins = self._aliases[np.ix_(among[self.own], ~among[~self.own])]
        if stand_ins.any():
            rows = linalg.null_space(stand_ins.T, _INVOLVED).T @ rows
        return self._padded(np.linalg.qr(rows.T)[0].T)

    def contrasts(self, tested: Indices) -> tuple[Mask, Matrix]:
        """Return which of some columns have an estimate, and the rows that give it.

        As in R, a column that is a combination of earlier ones in its own group is left out, and
        the others are measured against it. An alias between groups leaves all its columns none.
        """
        among = np.isin(self.columns, tested)
        involved = self._aliases != 0
        between = ~among[~self.own] | involved[~among[self.own]].any(axis=0)
        known = among[self.own] & ~involved[:, between].any(axis=1)
        return np.isin(tested, self.columns[self.own][known]), self._padded(self._inverse[known])

    def coefficients(self, coef: Matrix) -> Matrix:
        """Turn the orthonormal columns' coefficients into the intercept and the own columns'."""
        slopes = self._inverse @ coef[self.lead :]
        return np.vstack([coef[: self.lead] - self._means[0, self.own] @ slopes, slopes])

    def rows(self, rows: slice | Indices) -> Matrix:
        """Return some rows of the orthonormal columns."""
        held = self.values.dense()
        return self._rotated(self._block, rows) if held is None else held[:, rows].T

    @cached_property
    def values(self) -> Columns:
        """The orthonormal columns."""
        block = self._block
        if not isinstance(block, np.ndarray):
            rotation = np.zeros((1 + len(self.columns), self.count))
            rotation[0, : self.lead] = 1.0
            rotation[1:][self.own, self.lead :] = self._inverse
            rotation[0] -= self._means[0] @ rotation[1:]
            ones = np.ones((block.shape[0], 1))
            return _RotatedColumns(sparse.hstack([ones, block], format="csr"), rotation)
        values = np.empty((self.count, len(block)))
        for run in self.sample.runs(self.count):
            values[:, run] = self._rotated(block, run).T
        return DenseColumns(values)

    @cached_property
    def _block(self) -> Matrix | sparse.csr_array:
        return self.sample.block(self.columns)

    def _rotated(self, block: Matrix | sparse.csr_array, rows: slice | Indices) -> Matrix:
        centred = self.sample.centred(block, self._means, rows)
        return self._padded(centred[:, self.own] @ self._inverse, 1.0)

    def _padded(self, rows: Matrix, value: float = 0.0) -> Matrix:
        """Add the intercept's column."""
        return np.hstack([np.full((len(rows), self.lead), value), rows])


@dataclass(frozen=True)
class _RotatedColumns:
    """The columns of a sparse matrix times a rotation, which would be dense if it were formed."""

    block: sparse.csr_array
    rotation: Matrix

    @property
    def count(self) -> int:
        return self.rotation.shape[1]

    def times(self, coef: Matrix) -> Matrix:
        return np.ascontiguousarray((self.block @ (self.rotation @ coef.T)).T)

    def transposed_times(self, values: Matrix) -> Matrix:
        return (values @ self.block) @ self.rotation

    def gram(self, weights: Vector) -> Matrix:
        return self.rotation.T @ _sparse_gram(self.block, weights) @ self.rotation

    def dense(self) -> None:
        return None


def _sparse_gram(block: sparse.csr_array, weights: Vector) -> Matrix:
    return dense(block.T @ (sparse.diags_array(weights) @ block))


def _root(
    sample: Sample, block: Matrix | sparse.csr_array, means: Matrix, responses: Matrix
) -> Matrix:
    """Return R with RᵀR the covariance of the columns and the centred responses."""
    width = block.shape[1] + responses.shape[1]
    weights = np.sqrt(sample.shares)[:, None]

    def weighted(run: slice) -> Matrix:
        return np.hstack([sample.centred(block, means, run), responses[run]]) * weights[run]

    if isinstance(block, np.ndarray):
        gram = np.zeros((width, width))
        for part in map(weighted, sample.runs(width)):
            gram += part.T @ part
    else:
        gram = _sparse_gram(sparse.hstack([block, responses], format="csr"), sample.shares)
        gram[: block.shape[1], : block.shape[1]] -= means.T @ means
        lost = np.diagonal(gram)[: block.shape[1]] <= SINGULAR * means[0] ** 2
        gram[lost.nonzero()[0]] = gram[:, lost.nonzero()[0]] = 0.0
    if not width:
        return gram
    lengths = np.sqrt(np.diagonal(gram))
    scale = np.where(lengths > 0, lengths, 1.0)
    correlation = gram / scale / scale[:, None]
    np.fill_diagonal(correlation, 1.0)  # A column of zeros then stands apart, and spoils nothing.
    if (factor := cholesky(correlation, _WELL_CONDITIONED)) is not None:
        return factor * lengths
    if not isinstance(block, np.ndarray):  # Too large for a pass over dense rows.
        values, vectors = np.linalg.eigh(correlation)
        return np.sqrt(np.where(values > SINGULAR, values, 0.0))[:, None] * vectors.T * lengths
    root = np.empty((0, width))
    for part in map(weighted, sample.runs(width)):
        root = np.asarray(np.linalg.qr(np.vstack([root, part]), mode="r"))
    return root


def _independent(root: Matrix, floor: Vector) -> Mask:
    """Mark the columns that those before them leave more than ``floor`` of."""
    own = np.linalg.norm(root, axis=0) > floor
    left = np.abs(np.diagonal(np.asarray(np.linalg.qr(root[:, own], mode="r"))))
    if len(left) == own.sum() and np.all(left > floor[own]):
        return own
    basis = np.empty_like(root.T)
    rank = 0
    for j, rest in enumerate(root.T):
        for _ in range(2):  # A second pass removes the first one's rounding.
            rest = rest - (basis[:rank] @ rest) @ basis[:rank]
        length = np.linalg.norm(rest)
        own[j] = length > floor[j]
        if own[j]:
            basis[rank] = rest / length
            rank = rank + 1
    return own
