"""The gradient step β + t(c − Gβ) for G = root·rootᵀ, in which tied columns cost as much as one."""

from typing import NamedTuple

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.compiling import inner, kernel
from grpgmc.solvers.dense import clear, dot
from grpgmc.solvers.saddle import add_product


class GradientStep(NamedTuple):
    """The distinct rows of the root, each with its number of copies and its entry of c.

    Copies keep one magnitude at every step, so β has an entry for each distinct row. ``square`` is
    rows·rowsᵀ, or empty where two products are cheaper, and ``longest`` the largest norm of a row.
    A step leaves copies·β in ``totals``, and its product with ``square`` or ``rows`` in ``fitted``.
    """

    rows: Matrix
    copies: Vector
    c: Vector
    square: Matrix
    longest: float
    step: float
    totals: Vector
    fitted: Vector


def prepare(root: Matrix, c: Vector, step: float) -> tuple[GradientStep, Indices, Vector]:
    """Return the step, and sources and signs: row i of the root is signs[i]·rows[sources[i]]."""
    marks = _marks(root)
    distinct, sources, signs = _match(root, marks, np.argsort(np.abs(marks), kind="stable"))
    rows = root[distinct]
    copies = np.bincount(sources).astype(np.float64)
    count, rank = rows.shape
    square = rows @ rows.T if count <= 2 * rank else np.empty((0, 0))
    longest = float(np.sqrt(np.einsum("ij,ij->i", rows, rows).max(initial=0.0)))
    room = np.zeros(count), np.zeros(len(square) or rank)
    return (
        GradientStep(rows, copies, c[distinct], square, longest, float(step), *room),
        sources,
        signs,
    )


@kernel
def _marks(root: Matrix) -> Vector:
    """Return a linear function of each row, which sorts copies next to each other."""
    probe = np.zeros(root.shape[1])
    marks = np.zeros(len(root))
    for j in range(len(probe)):
        probe[j] = np.sin(j + 1.0)
    for i in range(len(root)):
        marks[i] = dot(probe, root[i])
    return marks


@kernel
def _match(root: Matrix, marks: Vector, order: Indices) -> tuple[Indices, Indices, Vector]:
    distinct = np.zeros(len(root), np.int64)
    sources = np.zeros(len(root), np.int64)
    signs = np.zeros(len(root))
    count = 0
    for i in order:
        last = distinct[max(count - 1, 0)]
        sign = 1.0 if marks[i] == marks[last] else -1.0
        same = count > 0 and marks[i] == sign * marks[last]
        for j in range(root.shape[1] if same else 0):
            same &= root[i, j] == sign * root[last, j]
        if not same:
            distinct[count] = i
            sign = 1.0
            count = count + 1
        sources[i] = count - 1
        signs[i] = sign
    return distinct[:count], sources, signs


@inner
def descend(descent: GradientStep, beta: Vector, watched: Indices, out: Vector) -> None:
    """Write β + t(c − Gβ) to ``out`` at the watched coordinates, and 0 where β stays 0."""
    for i in range(len(beta)):
        descent.totals[i] = descent.copies[i] * beta[i]
    clear(descent.fitted)
    if len(descent.square):
        add_product(descent.fitted, descent.totals, descent.square)
        clear(out)
        for i in watched:
            out[i] = descent.fitted[i]
    else:
        add_product(descent.fitted, descent.totals, descent.rows)
        _project(descent.rows, descent.fitted, watched, out)
    for i in watched:
        out[i] = beta[i] + descent.step * (descent.c[i] - out[i])


@inner
def _project(rows: Matrix, x: Vector, watched: Indices, out: Vector) -> None:
    """Set ``out`` to rows·x at the watched rows, four at a time, and to zero elsewhere."""
    clear(out)
    for i in watched:
        out[i] = 1.0
    a = b = c = held = 0
    for d in range(len(rows) - 1, -1, -1):  # The last rows are still in the cache.
        if out[d] == 0:
            continue
        held += 1
        if held < 4:
            c = b
            b = a
            a = d
            continue
        ra = rows[a]
        rb = rows[b]
        rc = rows[c]
        rd = rows[d]
        sa = sb = sc = sd = 0.0
        for k in range(len(x)):
            sa = sa + ra[k] * x[k]
            sb = sb + rb[k] * x[k]
            sc = sc + rc[k] * x[k]
            sd = sd + rd[k] * x[k]
        out[a] = sa
        out[b] = sb
        out[c] = sc
        out[d] = sd
        held = 0
    for _ in range(held):
        out[a] = dot(x, rows[a])
        a = b
        b = c


@inner
def drift(descent: GradientStep, fitted: Vector) -> float:
    """Bound the change in any entry of tGβ since the step that left this ``fitted``."""
    largest = squares = 0.0
    for k in range(len(fitted)):
        change = abs(descent.fitted[k] - fitted[k])
        largest = max(largest, change)
        squares = squares + change**2
    return descent.step * (largest if len(descent.square) else descent.longest * np.sqrt(squares))
