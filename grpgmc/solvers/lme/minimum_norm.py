"""Least squares of minimum norm, by a Cholesky factorisation that finds the rank."""

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.compiling import inner, kernel
from grpgmc.solvers.dense import add_multiple, dot

# A row counts as spanned by others once they leave this share of its squared length.
DEPENDENT = 1e-11


@kernel
def minimum_norm(rows: Matrix, right: Vector) -> Vector:
    """Return the shortest x with rows·rowsᵀ·x = right, which must have a solution."""
    factor, pivots, rank = _pivoted_cholesky(rows)
    # With rows·rowsᵀ = LLᵀ, the equations are Lᵀx = y, where Ly = right.
    y = _forward(factor, pivots, rank, right)
    if rank == len(rows):
        return _backward(factor, pivots, rank, y)
    # The shortest solution is x = Lw, with LᵀLw = y.
    columns = np.zeros((rank, len(rows)))
    for i in range(len(rows)):
        for j in range(rank):
            columns[j, i] = factor[i, j]
    factor, pivots, rank = _pivoted_cholesky(columns)
    w = _backward(factor, pivots, rank, _forward(factor, pivots, rank, y))
    x = np.zeros(len(rows))
    for j in range(len(columns)):
        add_multiple(x, w[j], columns[j])
    return x


@kernel
def _pivoted_cholesky(rows: Matrix) -> tuple[Matrix, Indices, int]:
    """Return L with LLᵀ = rows·rowsᵀ, the order of rows in which it is triangular, and its rank."""
    size = len(rows)
    most = min(rows.shape)
    factor = np.zeros((size, most))
    pivots = np.arange(size)
    lengths = np.zeros((2, size))
    whole = lengths[0]
    left = lengths[1]
    for i in range(size):
        whole[i] = left[i] = dot(rows[i], rows[i])
    for rank in range(most):
        best = -1
        largest = 0.0
        for place in range(rank, size):
            i = pivots[place]
            if left[i] > largest and left[i] > DEPENDENT * whole[i]:
                best = place
                largest = left[i]
        if best < 0:
            return factor, pivots, rank
        pivots[rank], pivots[best] = pivots[best], pivots[rank]
        _fill_column(rows, factor, pivots, rank, left)
    return factor, pivots, most


@inner
def _fill_column(rows: Matrix, factor: Matrix, pivots: Indices, rank: int, left: Vector) -> None:
    pivot = pivots[rank]
    row = rows[pivot]
    known = factor[pivot][:rank]
    diagonal = np.sqrt(left[pivot])
    factor[pivot, rank] = diagonal
    for i in pivots[rank + 1 :]:
        factor[i, rank] = (dot(row, rows[i]) - dot(known, factor[i])) / diagonal
        left[i] -= factor[i, rank] ** 2


@kernel
def _forward(factor: Matrix, pivots: Indices, rank: int, right: Vector) -> Vector:
    y = np.zeros(rank)
    for j in range(rank):
        y[j] = (right[pivots[j]] - dot(y[:j], factor[pivots[j]])) / factor[pivots[j], j]
    return y


@kernel
def _backward(factor: Matrix, pivots: Indices, rank: int, y: Vector) -> Vector:
    """Solve Lᵀx = y on the pivot rows, overwriting y."""
    x = np.zeros(len(pivots))
    for j in range(rank - 1, -1, -1):
        x[pivots[j]] = y[j] / factor[pivots[j], j]
        add_multiple(y[:j], -x[pivots[j]], factor[pivots[j]])
    return x
