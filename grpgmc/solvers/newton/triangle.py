"""The factorisation A = LSUᵀ, with L and U lower triangular and S a diagonal of signs.

U is L where A is symmetric. The Newton matrix is quasi-definite, or nearly, so it has this
factorisation in any order of rows. Rows can therefore be appended, and a change to one row
leaves the columns before it valid. LAPACK offers neither. The triangles are packed by rows,
and share a diagonal, which is stored as its reciprocal.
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
def eliminate(packed: Vector, own: Vector, first: int, end: int, start: int, stop: int) -> None:
    """Carry the forward substitution of up to four rows of ``own``, from row ``first`` and before
    row ``end``, from column start towards column stop.

    It goes two columns at a time, so it leaves the last one if their number is odd.
    """
    y0 = own[span(first)]
    y1 = own[span(min(first + 1, end - 1))]
    y2 = own[span(min(first + 2, end - 1))]
    y3 = own[span(min(first + 3, end - 1))]
    for j in range(start, stop - 1, 2):
        p = packed[span(j)]
        q = packed[span(j + 1)]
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
        a = p[j]
        link = q[j]
        b = q[j + 1]
        p0 = (y0[j] - p0) * a
        p1 = (y1[j] - p1) * a
        p2 = (y2[j] - p2) * a
        p3 = (y3[j] - p3) * a
        q0 = (y0[j + 1] - q0 - link * p0) * b
        q1 = (y1[j + 1] - q1 - link * p1) * b
        q2 = (y2[j + 1] - q2 - link * p2) * b
        q3 = (y3[j + 1] - q3 - link * p3) * b
        y0[j] = p0
        y1[j] = p1
        y2[j] = p2
        y3[j] = p3
        y0[j + 1] = q0
        y1[j + 1] = q1
        y2[j + 1] = q2
        y3[j + 1] = q3


@inner
def substitute(packed: Vector, y: Vector, start: int, stop: int) -> None:
    """Carry the forward substitution of one row from column start to column stop."""
    for j in range(start, stop):
        above = packed[span(j)]
        y[j] = (y[j] - dot(above[:j], y)) * above[j]


@inner
def finish_row(packed: Matrix, signs: Vector, i: int, start: int, least: float) -> None:
    """Complete row i of LS and of US from column start, and turn them into those of L and of U.

    A pivot is at least ``least`` in size.
    """
    last = len(packed) - 1
    for t in range(last + 1):
        substitute(packed[last - t], packed[t][span(i)], start, i)
    lower = packed[0][span(i)]
    upper = packed[last][span(i)]
    pivot = lower[i]
    for k in range(i):
        pivot -= lower[k] * upper[k] * signs[k]
    signs[i] = 1.0 if pivot >= 0.0 else -1.0
    for t in range(last + 1):
        row = packed[t][span(i)]
        for k in range(i):
            row[k] *= signs[k]
        row[i] = 1.0 / math.sqrt(max(abs(pivot), least))


@inner
def solve(packed: Matrix, signs: Vector, x: Vector, definite: bool) -> None:
    """Overwrite x with A⁻¹x, or with (LUᵀ)⁻¹x if a definite matrix is wanted."""
    substitute(packed[0], x, 0, len(x))
    if not definite:
        for i in range(len(x)):
            x[i] *= signs[i]
    for i in range(len(x) - 1, -1, -1):
        row = packed[len(packed) - 1][span(i)]
        x[i] *= row[i]
        add_multiple(x[:i], -x[i], row)
