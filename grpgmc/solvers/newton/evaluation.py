"""The two kinds of loss that the iteration evaluates without leaving compiled code."""

from typing import Any, NamedTuple

import numpy as np

from grpgmc.arrays import Matrix, Vector
from grpgmc.compiling import gradient_kernel, inner
from grpgmc.solvers.dense import BAND, add_band, assign, clear, project_pair
from grpgmc.solvers.newton.state import SMOOTH, SPARE, Z

NONE = np.empty((0, 0))


@gradient_kernel
def _no_gradient(eta: Matrix, data: Matrix, out: Matrix, with_value: bool) -> float:
    return 0.0


class Compiled(NamedTuple):
    """Least squares by its matrices, or a family's kernel on dense columns; or neither."""

    gram: Matrix = NONE
    shape: Matrix = NONE
    c: Vector = NONE.ravel()
    columns: Matrix = NONE  # One in each row.
    data: Matrix = NONE
    rows: Matrix = NONE  # Room for η at β and at v, and for the loss's derivative at each.
    kernel: gradient_kernel = _no_gradient


@inner
def least_squares(s: Any, vectors: Matrix, gram: Matrix, shape: Matrix, c: Vector) -> None:
    """Set the loss, its gradient Gβ − c, and the gap shape·(v − β)."""
    z, difference, size = vectors[Z], vectors[SPARE], s.n_beta
    gradient, gap = vectors[SMOOTH, :size], vectors[SMOOTH, size : s.sides * size]
    clear(vectors[SMOOTH])
    for i in range(len(gap)):
        difference[i] = z[size + i] - z[i]
    for start in range(0, size, BAND):
        add_band(gradient, z, gram, start)
        if s.sides == 2:
            add_band(gap, difference, shape, start)
    loss = 0.0
    for i in range(size):
        loss += z[i] * (0.5 * gradient[i] - c[i])
        gradient[i] -= c[i]
    s.loss = loss
    s.work += s.sides * size * size


@inner
def on_columns(
    s: Any, vectors: Matrix, columns: Matrix, kernel: Any, data: Matrix, rows: Matrix
) -> None:
    """Set the loss, its gradient at β, and the gap between its gradients at v and at β."""
    for side in range(s.sides):
        clear(rows[side])
    for start in range(0, s.n_beta, BAND):
        for side in range(s.sides):
            add_band(rows[side], vectors[Z, side * s.n_beta :], columns, start)
    for side in range(s.sides):  # With v there is no objective, and so no use for the value.
        s.loss = kernel(rows[side : side + 1], data, rows[side + 2 : side + 3], s.sides == 1)
    if s.sides == 2:
        for i in range(rows.shape[1]):
            rows[3, i] -= rows[2, i]
    project_pair(columns, rows[2], rows[1 + s.sides], vectors[SMOOTH], vectors[SPARE])
    assign(vectors[SMOOTH, s.n_beta : s.sides * s.n_beta], 1.0, vectors[SPARE])
    s.work += s.sides * rows.shape[1] * (2 * s.n_beta + 50)
