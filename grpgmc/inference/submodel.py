"""Some of a design's columns as orthonormal ones, and what the data can tell of their effects."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from grpgmc.arrays import Indices, Mask, Matrix, Vector
from grpgmc.design import Design, DesignColumns
from grpgmc.families.base import Columns, Loss
from grpgmc.families.orthonormal import orthonormal
from grpgmc.matrix.dense import CHUNK, DenseColumns
from grpgmc.matrix.products import ProductMatrix
from grpgmc.matrix.rows import dense

_ALIASED = 1e-9  # Columns are aliased if a combination of them keeps less of their length.
_ROUNDING = 1e-15  # Of a mean, for each root of its rows. A column that varies less is constant.
_INVOLVED = 1e-6  # A smaller coefficient, between columns of length 1, is no part of an alias.
_MOST_DENSE = 2**22  # Entries of a sparse X that are cheaper to hold as dense numbers.


def centring(design: Design, loss: Loss) -> Indices | None:
    """Return the sets of rows within which a constant has no effect of its own, if any."""
    if design.strata is None and (design.layout.intercept or loss.ignores_constants):
        return np.zeros(len(design.y), np.int64)
    return design.strata


def means_within(X: DesignColumns, shares: Vector, strata: Indices | None) -> Matrix:
    """Return what centring takes from some columns, with a row per stratum."""
    if strata is None:
        return np.zeros((1, X.shape[1]))
    if not strata.any():
        return (shares @ X)[None]
    within = shares / np.bincount(strata, shares)[strata]
    averaging = sparse.csr_array((within, (strata, np.arange(len(within)))))
    return dense((averaging.toarray() if isinstance(X, ProductMatrix) else averaging) @ X)


def less_means(X: Matrix, means: Matrix, strata: Indices | None) -> Matrix:
    """Return some rows less the means of their strata."""
    return X - (means if strata is None or len(means) == 1 else means[strata])


class Submodel:
    """The intercept, if there is one, and some columns.

    A *direction* is a row that multiplies the coefficients of the orthonormal columns.
    """

    def __init__(self, design: Design, loss: Loss, columns: Indices) -> None:
        self.loss = loss
        self.columns = columns
        self.lead = int(design.layout.intercept)
        given: Columns
        if sparse.issparse(design.X) and len(design.y) * len(columns) > _MOST_DENSE:
            ones = np.ones((len(design.y), self.lead))
            self._block = sparse.hstack([ones, design.X[:, columns]], format="csr")
            given = _Unformed(self._block)
        else:
            self._block = _centred_copy(design, loss, columns)
            given = DenseColumns(self._block.T)
        self.values, self._lengths, self._into, self._back = orthonormal(loss, given, _ALIASED)
        self.count = self.values.count
        self.rank = self.count - self.lead

    def rows(self, rows: slice | Indices) -> Matrix:
        """Return some rows of the orthonormal columns."""
        if (held := self.values.dense()) is not None:
            return held[:, rows].T
        return self._block[rows] @ (self._back / self._lengths[:, None])

    def spanned_by(self, columns: Indices) -> Matrix:
        """Return orthonormal columns of coefficients for the span of some of the columns."""
        vectors, values, _ = np.linalg.svd(self._into[:, self._places(columns)], False)
        return vectors[:, values > _ALIASED]

    def tested(self, columns: Indices) -> Matrix:
        """Return orthonormal directions for what the span loses without some of its columns."""
        places = self._places(columns)
        estimable = unseen_by(self._aliases[places].T)
        return np.linalg.qr(self._back[places].T @ estimable)[0].T

    def directions(self, contrasts: Matrix) -> tuple[Mask, Matrix]:
        """Return whether each contrast of the columns' coefficients is known, and its direction."""
        scaled = np.pad(contrasts, ((0, 0), (self.lead, 0))) / self._lengths
        unknown = np.linalg.norm(scaled @ self._aliases, axis=1)
        return unknown <= _INVOLVED * np.linalg.norm(scaled, axis=1), scaled @ self._back

    def coefficients(self, columns: Indices) -> tuple[Mask, Matrix]:
        """Return which of a group's columns are its own, and the contrast that each one reports.

        As in R, a column that is a combination of earlier ones in its group is left out, and the
        others are measured against it.
        """
        places = self._places(columns)
        outside = np.delete(self._aliases, [*range(self.lead), *places], axis=0)
        within = self._aliases[places] @ unseen_by(outside)
        own = np.ones(len(places), dtype=bool)
        rest = within
        for k in reversed(range(len(places))):
            if np.linalg.norm(rest[k]) > _INVOLVED:
                own[k] = False
                rest = rest @ unseen_by(rest[[k]])
        scaled = np.eye(len(places))
        scaled[:, ~own] -= within @ np.linalg.pinv(within[~own])
        lengths = self._lengths[places]
        contrasts = np.zeros((len(places), len(self.columns)))
        contrasts[:, places - self.lead] = scaled * lengths / lengths[:, None]
        return own, contrasts

    def _places(self, columns: Indices) -> Indices:
        return self.lead + np.searchsorted(self.columns, columns)

    @cached_property
    def _aliases(self) -> Matrix:
        """Orthonormal columns of coefficients, for columns of length 1, that have no effect."""
        if self.count == len(self._lengths):
            return np.empty((self.count, 0))
        return np.linalg.qr(self._into.T, mode="complete")[0][:, self.count :]


def _centred_copy(design: Design, loss: Loss, columns: Indices) -> Matrix:
    """Return any intercept and the centred columns, in little more memory than they take."""
    rows = len(design.y)
    lead = int(design.layout.intercept)
    block = np.ones((rows, lead + len(columns)))
    slopes = block[:, lead:]
    length = max(1, CHUNK // (1 + len(columns)))
    runs = [slice(start, start + length) for start in range(0, rows, length)]
    if isinstance(design.X, np.ndarray):
        for run in runs:
            slopes[run] = design.X[run, columns]
    else:
        slopes[:] = dense(design.X[:, columns])
    if (strata := centring(design, loss)) is not None:
        means = means_within(slopes, loss.shares, strata)
        for run in runs:
            slopes[run] = less_means(slopes[run], means, strata[run])
        rounding = _ROUNDING * np.sqrt(rows) * np.abs(means).max(axis=0)
        slopes[:, np.ptp(slopes, axis=0) <= rounding] = 0.0
    return block


def unseen_by(rows: Matrix, tolerance: float = _INVOLVED) -> Matrix:
    """Return orthonormal columns that some rows, no longer than 1, send to 0."""
    _, values, vectors = np.linalg.svd(rows, full_matrices=len(rows) < rows.shape[1])
    return vectors[np.count_nonzero(values > tolerance) :].T


@dataclass(frozen=True)
class _Unformed:
    """The columns of a sparse matrix that is too large to be made dense."""

    block: sparse.csr_array

    @property
    def count(self) -> int:
        return self.block.shape[1]

    def times(self, coef: Matrix) -> Matrix:
        return np.ascontiguousarray((self.block @ coef.T).T)

    def transposed_times(self, values: Matrix) -> Matrix:
        return values @ self.block

    def gram(self, weights: Vector) -> Matrix:
        return dense(self.block.T @ (sparse.diags_array(weights) @ self.block))

    def dense(self) -> None:
        return None
