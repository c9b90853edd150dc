"""The Gram matrix G of the penalised coordinates, after the unpenalised are projected out.

It is held whole where there are few columns, and is otherwise applied through the rows.
"""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from grpgmc.arrays import Indices, Matrix
from grpgmc.matrix.rows import check_size
from grpgmc.matrix.thin import combine, project
from grpgmc.standardize.basis import Basis, Kept


class WholeGram:
    """G as a matrix. ``coupling`` is its block between unpenalised and penalised coordinates."""

    def __init__(self, matrix: Matrix, coupling: Matrix) -> None:
        self.matrix = matrix
        self._coupling = coupling

    @classmethod
    def projected(cls, gram: Matrix, n_free: int) -> WholeGram:
        """Project the first coordinates, which are orthonormal, out of the others."""
        coupling = gram[:n_free, n_free:]
        matrix = gram[n_free:, n_free:]
        if n_free:
            matrix = matrix - coupling.T @ coupling
        return cls(np.ascontiguousarray(matrix), coupling)

    def block(self, coordinates: Indices) -> Matrix:
        """Return G on some coordinates."""
        return _submatrix(self.matrix, coordinates)

    def times(self, coordinates: Indices, z: Matrix) -> Matrix:
        """Return Gz for each row z of coefficients on some coordinates."""
        return z @ (self.matrix if _is_all(coordinates, self.matrix) else self.matrix[coordinates])

    def among(self, coordinates: Indices) -> Callable[[Matrix], Matrix]:
        """Return the function from rows z on some coordinates to Gz on the same."""
        return self.block(coordinates).__rmatmul__

    def absorbed(self, coordinates: Indices, z: Matrix) -> Matrix:
        """Return the unpenalised coefficients that best imitate each row z."""
        return z @ self._coupling[:, coordinates].T

    def explained(self, free_fit: Matrix) -> Matrix:
        """Return each coordinate's covariance with each fit on the unpenalised coordinates."""
        return free_fit @ self._coupling

    def forget(self) -> None:
        """Nothing is kept for a working set."""

    @cached_property
    def root(self) -> Matrix:
        """A matrix R with G = RRᵀ."""
        values, vectors = np.linalg.eigh(self.matrix)
        return np.ascontiguousarray(vectors * np.sqrt(np.maximum(values, 0.0)))


class RowGram:
    """G through products with the rows. It keeps the block that was last asked for."""

    _block: Matrix

    def __init__(self, basis: Basis, n_free: int) -> None:
        self._basis = basis
        self._free = np.arange(n_free)
        self._shares = basis.rows.shares
        self._size = basis.map.shape[0] - n_free
        self.forget()

    @cached_property
    def matrix(self) -> Matrix:
        """All of G."""
        check_size(self._size, self._size)
        return self._block_of(np.arange(self._size))

    @cached_property
    def root(self) -> Matrix:
        """A matrix R with G = RRᵀ, and no more columns than there are rows."""
        if self._size <= self._basis.rows.count:
            return WholeGram(self.matrix, np.empty((0, self._size))).root
        if not self._basis.rows.is_dense:
            check_size(self._size, self._basis.rows.count)
        return self._projected(np.arange(self._size))

    def block(self, coordinates: Indices) -> Matrix:
        """Return G on some coordinates. It is cheap if they extend those of the last call."""
        if not self._basis.rows.is_dense:
            return self._block_of(coordinates)
        columns = self._columns(coordinates)
        if (k := len(self._block)) < len(coordinates):
            grown = np.empty((len(coordinates),) * 2)
            grown[:k, :k] = self._block
            grown[k:] = columns[k:] @ columns.T
            grown[:k, k:] = grown[k:, :k].T
            self._block = grown
        return self._block

    def times(self, coordinates: Indices, z: Matrix) -> Matrix:
        """Return Gz for each row z of coefficients on some coordinates."""
        if len(coordinates) and np.array_equal(self._kept.which, coordinates):
            weighted = z @ self._kept.values * np.sqrt(self._shares)
            return self._basis.transposed_times(weighted)[:, len(self._free) :]
        return self._products(coordinates, -self.absorbed(coordinates, z), z)[:, len(self._free) :]

    def among(self, coordinates: Indices) -> Callable[[Matrix], Matrix]:
        """Return the function from rows z on some coordinates to Gz on the same."""
        if not self._basis.rows.is_dense:
            return partial(self._only(coordinates).times, np.arange(len(coordinates)))
        columns = self._columns(coordinates)
        return partial(_through, columns)

    def fitted(self, coordinates: Indices, z: Matrix) -> Matrix:
        """Return each row z's fit on the rows, scaled so that their products give zGzᵀ."""
        own = self._only(coordinates)
        free = -own.absorbed(np.arange(len(coordinates)), z)
        return own._basis.times(np.hstack([free, z])) * np.sqrt(self._shares)

    def absorbed(self, coordinates: Indices, z: Matrix) -> Matrix:
        """Return the unpenalised coefficients that best imitate each row z."""
        none = np.zeros((len(z), len(self._free)))
        return self._products(coordinates, none, z)[:, self._free] if none.size else none

    def explained(self, free_fit: Matrix) -> Matrix:
        """Return each coordinate's covariance with each fit on the unpenalised coordinates."""
        if not len(self._free):
            return np.zeros((len(free_fit), self._size))
        return self._basis.gram_with(self._free)(free_fit)[:, len(self._free) :]

    def forget(self) -> None:
        """Free the memory of what was kept for the last working set."""
        self._kept = Kept()
        self._block = np.empty((0, 0))
        self._product: tuple[Indices, Callable[[Matrix], Matrix]] | None = None

    def _only(self, coordinates: Indices) -> RowGram:
        both = np.append(self._free, coordinates + len(self._free))
        return RowGram(self._basis.only(both), len(self._free))

    def _columns(self, coordinates: Indices) -> Matrix:
        if not self._kept.grow(coordinates, len(self._shares), self._projected):
            self._block = np.empty((0, 0))
        return self._kept.values

    def _products(self, coordinates: Indices, free: Matrix, z: Matrix) -> Matrix:
        """Return the product before projection, for unpenalised and penalised coefficients."""
        kept = self._product
        if kept is None or kept[0] is not coordinates:
            both = np.append(self._free, coordinates + len(self._free))
            self._product = kept = coordinates, self._basis.gram_with(both)
        return kept[1](np.hstack([free, z]))

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_product": None}

    def _projected(self, coordinates: Indices, out: Matrix | None = None) -> Matrix:
        """Return projected working columns in rows, scaled so that their products give G."""
        columns = self._basis.columns(coordinates + len(self._free), out)
        if len(self._free):
            free = self._basis.columns(self._free)
            columns -= (columns @ (free * self._shares).T) @ free
        columns *= np.sqrt(self._shares)
        return columns

    def _block_of(self, coordinates: Indices) -> Matrix:
        own = coordinates + len(self._free)
        gram = self._basis.cross(own, own, self._shares)
        if len(self._free):
            coupling = self._basis.cross(self._free, own, self._shares)
            gram -= coupling.T @ coupling
        return np.ascontiguousarray(gram)


Gram = WholeGram | RowGram


def _through(columns: Matrix, z: Matrix) -> Matrix:
    """Return z @ columns @ columnsᵀ. For one or two rows z, BLAS would take three times as long."""
    if len(z) > 2:
        return (z @ columns) @ columns.T
    return project(columns, None, combine(columns, np.arange(len(columns)), z)).T


def _is_all(coordinates: Indices, matrix: Matrix) -> bool:
    return len(coordinates) == len(matrix) and bool(np.all(coordinates[1:] > coordinates[:-1]))


def _submatrix(matrix: Matrix, coordinates: Indices) -> Matrix:
    return matrix if _is_all(coordinates, matrix) else matrix[np.ix_(coordinates, coordinates)]
