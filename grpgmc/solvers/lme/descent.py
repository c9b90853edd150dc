"""The gradient step β + t(c − Gβ) for G = root·rootᵀ, in which tied columns cost as much as one."""

from typing import NamedTuple

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.compiling import inner, kernel
from grpgmc.solvers.dense import assign, clear, dot
from grpgmc.solvers.saddle import add_product


class Descent(NamedTuple):
    """Row i of the root is ``signs[i] * rows[sources[i]]``.

    ``square`` is rows·rowsᵀ, or empty where two products are cheaper, and ``longest`` the largest
    norm of a row. The last three hold a step's partial results: β summed over each row's copies,
    its product with ``square`` or else with ``rows``, and Gβ for each row.
    """

    rows: Matrix
    sources: Indices
    signs: Vector
    square: Matrix
    longest: float
    c: Vector
    step: float
    totals: Vector
    fitted: Vector
    moves: Vector


def prepare(root: Matrix, c: Vector, step: float) -> Descent:
    """Find the rows of the root that differ by more than a sign, and lay out their products."""
    marks = _marks(root)
    distinct, sources, signs = _match(root, marks, np.argsort(np.abs(marks), kind="stable"))
    rows = root[distinct]
    count, rank = rows.shape
    square = rows @ rows.T if count <= 2 * rank else np.empty((0, 0))
    longest = float(np.sqrt(np.einsum("ij,ij->i", rows, rows).max(initial=0.0)))
    room = np.zeros(count), np.zeros(len(square) or rank), np.zeros(count)
    return Descent(rows, sources, signs, square, longest, c, float(step), *room)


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
def descend(descent: Descent, beta: Vector, watched: Indices, out: Vector) -> None:
    """Write β + t(c − Gβ) to ``out`` at the watched coordinates. β is zero at the others."""
    totals, moves, sources = descent.totals, descent.moves, descent.sources
    clear(totals)
    for i in watched:
        totals[sources[i]] += descent.signs[i] * beta[i]
    clear(descent.fitted)
    if len(descent.square):
        add_product(descent.fitted, totals, descent.square)
        assign(moves, 1.0, descent.fitted)
    else:
        add_product(descent.fitted, totals, descent.rows)
        _project(descent, watched)
    for i in watched:
        out[i] = beta[i] + descent.step * (descent.c[i] - descent.signs[i] * moves[sources[i]])


@inner
def _project(descent: Descent, watched: Indices) -> None:
    """Set ``moves`` to rows·fitted for the watched coordinates' rows, four at a time."""
    rows, fitted, moves, wanted = descent.rows, descent.fitted, descent.moves, descent.totals
    clear(wanted)
    for i in watched:
        wanted[descent.sources[i]] = 1.0
    a = b = c = held = 0
    for d in range(len(rows) - 1, -1, -1):  # The last rows are still in the cache.
        if wanted[d] == 0:
            continue
        held += 1
        if held < 4:
            a, b, c = d, a, b
            continue
        ra, rb, rc, rd = rows[a], rows[b], rows[c], rows[d]
        sa = sb = sc = sd = 0.0
        for k in range(len(fitted)):
            x = fitted[k]
            sa, sb, sc, sd = sa + ra[k] * x, sb + rb[k] * x, sc + rc[k] * x, sd + rd[k] * x
        moves[a], moves[b], moves[c], moves[d], held = sa, sb, sc, sd, 0
    for _ in range(held):
        moves[a] = dot(fitted, rows[a])
        a, b = b, c


@inner
def drift(descent: Descent, fitted: Vector) -> float:
    """Bound the change in any entry of tGβ since the step that left this ``fitted``."""
    largest = squares = 0.0
    for k in range(len(fitted)):
        change = abs(descent.fitted[k] - fitted[k])
        largest, squares = max(largest, change), squares + change**2
    return descent.step * (largest if len(descent.square) else descent.longest * np.sqrt(squares))
