"""The gradient step β + t(c − Gβ) for G = root·rootᵀ, in which tied columns cost as much as one."""

from typing import NamedTuple

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.compiling import inner, kernel
from grpgmc.solvers.dense import clear, dot
from grpgmc.solvers.saddle import add_product


class Descent(NamedTuple):
    """Row i of the root is ``signs[i] * rows[sources[i]]``.

    ``back`` is −t·rowsᵀ, and ``square`` is rows·back, or empty where two products are cheaper.
    ``totals`` and ``fitted`` are room for a step's partial results.
    """

    rows: Matrix
    sources: Indices
    signs: Vector
    back: Matrix
    square: Matrix
    c: Vector
    step: float
    totals: Matrix
    fitted: Vector


def prepare(root: Matrix, c: Vector, step: float) -> Descent:
    """Find the rows of the root that differ by more than a sign, and lay out their products."""
    marks = _marks(root)
    distinct, sources, signs = _match(root, marks, np.argsort(np.abs(marks), kind="stable"))
    rows = root[distinct]
    count, rank = rows.shape
    back = np.multiply(rows.T, -step, order="C")
    square = rows @ back if count <= 2 * rank else np.empty((0, 0))
    return Descent(
        rows, sources, signs, back, square, c, float(step), np.zeros((2, count)), np.zeros(rank)
    )


@kernel
def _marks(root: Matrix) -> Vector:
    """Return a linear function of each row, which sorts copies next to each other."""
    probe, marks = np.zeros(root.shape[1]), np.zeros(len(root))
    for j in range(len(probe)):
        probe[j] = np.sin(j + 1.0)
    for i in range(len(root)):
        marks[i] = dot(probe, root[i])
    return marks


@kernel
def _match(root: Matrix, marks: Vector, order: Indices) -> tuple[Indices, Indices, Vector]:
    distinct, sources = np.zeros(len(root), np.int64), np.zeros(len(root), np.int64)
    signs, count = np.zeros(len(root)), 0
    for i in order:
        last = distinct[max(count - 1, 0)]
        sign = 1.0 if marks[i] == marks[last] else -1.0
        same = count > 0 and marks[i] == sign * marks[last]
        for j in range(root.shape[1] if same else 0):
            same &= root[i, j] == sign * root[last, j]
        if not same:
            distinct[count], sign, count = i, 1.0, count + 1
        sources[i], signs[i] = count - 1, sign
    return distinct[:count], sources, signs


@inner
def descend(descent: Descent, beta: Vector, out: Vector) -> None:
    """Write β + t(c − Gβ) to ``out``."""
    totals, moves = descent.totals[0], descent.totals[1]
    clear(totals)
    clear(moves)
    for i in range(len(beta)):
        totals[descent.sources[i]] += descent.signs[i] * beta[i]
    if len(descent.square):
        add_product(moves, totals, descent.square)
    else:
        clear(descent.fitted)
        add_product(descent.fitted, totals, descent.rows)
        add_product(moves, descent.fitted, descent.back)
    for i in range(len(beta)):
        move = descent.signs[i] * moves[descent.sources[i]]
        out[i] = beta[i] + descent.step * descent.c[i] + move
