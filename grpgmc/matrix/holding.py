"""The one copy of X that a fit makes, and the samples of its rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.matrix.dense_rows import DenseRows
from grpgmc.matrix.product_rows import ProductColumns, ProductRows
from grpgmc.matrix.products import ProductMatrix
from grpgmc.matrix.rows import Held, Rows
from grpgmc.matrix.sparse import SparseColumns
from grpgmc.matrix.sparse_rows import SparseRows


def centred(
    X: Matrix | sparse.sparray | ProductMatrix,
    weights: Vector,
    intercept: bool,
    order: Indices | None = None,
) -> tuple[Held, Vector]:
    """Return a copy of Xᵀ with a shift taken from each column and its rows in order, and the shift.

    It keeps a column near 1e9 from cancelling later. A sparse column is shifted only if
    it needs that, and it then has few zeros to lose.
    """
    if isinstance(X, ProductMatrix):  # Its products are near zero as they are.
        plain, own = centred(X.plain, weights, intercept)
        shift = np.zeros(X.shape[1])
        shift[X.is_plain] = own
        return ProductColumns(
            replace(X, plain=plain.T)[slice(None) if order is None else order]
        ), shift
    shift = weights @ X / weights.sum() if intercept else np.zeros(X.shape[1])
    if sparse.issparse(X):
        columns = sparse.csr_array(X.T)
        shift *= shift**2 > 0.99 * (columns.power(2) @ weights) / weights.sum()
        ones = sparse.csr_array(np.ones((1, X.shape[0])))
        columns = columns - sparse.csr_array(shift[:, None]) @ ones
        return columns if order is None else columns[:, order], shift
    columns = np.empty(X.shape[::-1])
    for start in range(0, len(X), 512):  # In pieces, a transposition stays in the cache.
        run = slice(start, start + 512)
        np.subtract(X[run if order is None else order[run]].T, shift[:, None], out=columns[:, run])
    return columns, shift


def sampler(X: Held) -> Callable[..., Rows]:
    """Return what makes `Rows` that share these columns, from its other arguments."""
    if isinstance(X, np.ndarray):
        return partial(DenseRows, X)
    if isinstance(X, ProductColumns):
        return partial(ProductRows, X)
    return partial(SparseRows, SparseColumns(X))
