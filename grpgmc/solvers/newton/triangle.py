"""The factorisation A = LSLᵀ, with L lower triangular and S a diagonal of signs.

The Newton matrix is quasi-definite, so it has this factorisation in any order of rows.
Rows can therefore be appended, and a change to one row leaves the columns before it valid.
LAPACK offers neither. L is packed by rows, and overwrites the entries of A.
"""

import math

from grpgmc.arrays import Matrix, Vector
from grpgmc.compiling import inner
from grpgmc.solvers.dense import add_multiple, dot


@inner
def span(i: int) -> slice:
    """Return where row i lies, up to and including the diagonal."""
    start = i * (i + 1) // 2
    return slice(start, start + i + 1)


@inner
def eliminate(packed: Vector, block: Matrix, start: int, stop: int) -> None:
    """Carry the forward substitution of four rows from column start towards column stop.

    It goes two columns at a time, so it leaves the last one if their number is odd.
    """
    y0, y1, y2, y3 = block[0], block[1], block[2], block[3]
    for j in range(start, stop - 1, 2):
        p, q = packed[span(j)], packed[span(j + 1)]
        p0 = p1 = p2 = p3 = q0 = q1 = q2 = q3 = 0.0
        for k in range(j):
            p0 += y0[k] * p[k]
            p1 += y1[k] * p[k]
            p2 += y2[k] * p[k]
            p3 += y3[k] * p[k]
            q0 += y0[k] * q[k]
            q1 += y1[k] * q[k]
            q2 += y2[k] * q[k]
            q3 += y3[k] * q[k]
        a, link, b = p[j], q[j], q[j + 1]
        p0, p1, p2, p3 = (y0[j] - p0) * a, (y1[j] - p1) * a, (y2[j] - p2) * a, (y3[j] - p3) * a
        y0[j], y1[j], y2[j], y3[j] = p0, p1, p2, p3
        y0[j + 1] = (y0[j + 1] - q0 - link * p0) * b
        y1[j + 1] = (y1[j + 1] - q1 - link * p1) * b
        y2[j + 1] = (y2[j + 1] - q2 - link * p2) * b
        y3[j + 1] = (y3[j + 1] - q3 - link * p3) * b


@inner
def finish_row(packed: Vector, signs: Vector, y: Vector, i: int, start: int, least: float) -> None:
    """Complete row i of LS, held in y, from column start, and store row i of L.

    The diagonal is stored as its reciprocal. A pivot is at least ``least`` in size.
    """
    for j in range(start, i):
        above = packed[span(j)]
        y[j] = (y[j] - dot(above[:j], y)) * above[j]
    row = packed[span(i)]
    for k in range(i):
        row[k] = y[k] * signs[k]
    pivot = y[i] - dot(row[:i], y)
    signs[i] = 1.0 if pivot >= 0.0 else -1.0
    row[i] = 1.0 / math.sqrt(max(abs(pivot), least))


@inner
def solve(packed: Vector, signs: Vector, x: Vector, definite: bool) -> None:
    """Overwrite x with A⁻¹x, or with (LLᵀ)⁻¹x if a definite matrix is wanted."""
    for i in range(len(x)):
        row = packed[span(i)]
        x[i] = (x[i] - dot(row[:i], x)) * row[i]
    if not definite:
        for i in range(len(x)):
            x[i] *= signs[i]
    for i in range(len(x) - 1, -1, -1):
        row = packed[span(i)]
        x[i] *= row[i]
        add_multiple(x[:i], -x[i], row)
