"""The matrix T that turns columns into working coordinates: Q = (X − mean)Tᵀ."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from grpgmc.arrays import Indices, Matrix, runs
from grpgmc.matrix.sparse import SparseColumns

BAND = 128  # Rows of a large dense map that are multiplied together: enough for BLAS.


@dataclass(frozen=True)
class Map:
    """The matrix T = main + left·right, with a row per working coordinate.

    The second part has a low rank. It is absent unless a factor has many levels.
    """

    main: Matrix | sparse.csr_array
    low_rank: tuple[Matrix, Matrix] | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """The number of coordinates, and of columns."""
        return self.main.shape[0], self.main.shape[1]

    def forward(self, x: Matrix) -> Matrix:
        """Return T @ x."""
        if isinstance(self.main, np.ndarray) and len(self.main) > 2 * BAND:
            product = np.concatenate([band @ x[used] for band, used in self._bands])
        else:
            product = self.main @ x
        if self.low_rank is None:
            return product
        return product + self.low_rank[0] @ (self.low_rank[1] @ x)

    @cached_property
    def _bands(self) -> list[tuple[Matrix, slice]]:
        """Runs of rows, each with the columns it spans: blocks and triangles leave most out."""
        bands = []
        for band in np.split(self.main, range(BAND, len(self.main), BAND)):
            used = band.any(axis=0)
            span = slice(int(used.argmax()), len(used) - int(used[::-1].argmax()))
            bands.append((band[:, span], span))
        return bands

    def backward(self, z: Matrix) -> Matrix:
        """Return z @ T: coefficients on the columns, from rows of working coefficients."""
        product = z @ self.main if isinstance(self.main, np.ndarray) else self._sparse.times(z)
        if self.low_rank is None:
            return product
        return product + (z @ self.low_rank[0]) @ self.low_rank[1]

    @cached_property
    def _sparse(self) -> SparseColumns:
        return SparseColumns(self.main)

    def restrict(self, coordinates: Indices) -> tuple[Indices, Map]:
        """Return the columns that some coordinates are made of, and the map between the two."""
        main = self.main
        used = np.zeros(self.main.shape[1], dtype=bool)
        low_rank = None
        if isinstance(main, np.ndarray):
            used |= main[coordinates].any(axis=0)
        else:  # SciPy's own indexing takes several times as long.
            counts = main.indptr[coordinates + 1] - main.indptr[coordinates]
            entries = runs(main.indptr[coordinates], counts)
            used[main.indices[entries]] = True
        if self.low_rank is not None:
            left = self.low_rank[0][coordinates]
            right = self.low_rank[1]
            used |= right[left.any(axis=0)].any(axis=0)
            low_rank = left, right[:, used]
        columns = used.nonzero()[0]
        if isinstance(main, np.ndarray):
            return columns, Map(main[coordinates][:, columns], low_rank)
        places = np.searchsorted(columns, main.indices[entries])
        parts = main.data[entries], places, np.append(0, np.cumsum(counts))
        return columns, Map(sparse.csr_array(parts, (len(coordinates), len(columns))), low_rank)
