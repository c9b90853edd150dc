"""The two kinds of loss that the iteration evaluates without leaving compiled code."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from grpgmc.arrays import Matrix, Vector
from grpgmc.compiling import gradient_kernel, inner
from grpgmc.solvers.dense import BAND, add_band, add_multiple, clear, combine_pair, project_pair
from grpgmc.solvers.newton.state import RHS, SMOOTH, SPARE, Scalars, Z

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
def least_squares(s: Scalars, vectors: Matrix, gram: Matrix, shape: Matrix, c: Vector) -> None:
    """Set the loss, its gradient Gβ − c, and the gap shape·(v − β)."""
    z = vectors[Z]
    difference = vectors[SPARE]
    size = s.n_beta
    gradient = vectors[SMOOTH, :size]
    gap = vectors[SMOOTH, size : s.sides * size]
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
    s: Scalars,
    vectors: Matrix,
    columns: Matrix,
    kernel: Callable[..., float],
    data: Matrix,
    rows: Matrix,
) -> None:
    """Set the loss, its gradient at β, and the gap between its gradients at v and at β."""
    width = s.width
    count = len(columns)
    first = vectors[SPARE]
    second = vectors[RHS]
    for k in range(width):
        for j in range(count):
            first[j] = vectors[Z, j * width + k]
            second[j] = vectors[Z, (s.sides - 1) * s.n_beta + j * width + k]
        combine_pair(columns, first, second, rows[k], rows[width + k])
    for side in range(s.sides):  # With v there is no objective, and so no use for the value.
        eta = rows[side * width : (side + 1) * width]
        out = rows[(side + 2) * width :][:width]
        s.loss = kernel(eta, data, out, s.sides == 1)
    for k in range(width):
        at_beta = rows[2 * width + k]
        gap = rows[(1 + s.sides) * width + k]
        if s.sides == 2:
            add_multiple(gap, -1.0, at_beta)
        project_pair(columns, at_beta, gap, first, second)
        for side in range(s.sides):
            for j in range(count):
                vectors[SMOOTH, side * s.n_beta + j * width + k] = (second if side else first)[j]
    s.work += s.sides * width * rows.shape[1] * (2 * count + 50)
