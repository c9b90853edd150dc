"""Products of some columns of a large matrix with a few vectors.

BLAS would first copy the columns, which for few vectors doubles the time. These kernels read them
where they are, so that the folds share one X.
"""

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.compiling import inlined, kernel

FEW = 40  # Vectors. With more, BLAS gains more than its copy costs.
CACHED = 32_768  # Entries of the vectors that are taken together, so that they stay in the cache.

type Four = tuple[float, float, float, float]


def project(X: Matrix, columns: Indices | None, vectors: Matrix) -> Matrix:
    """Return X[columns] @ vectors.T. None stands for all columns."""
    if columns is None and not 1 < len(vectors) <= FEW:
        return X @ vectors.T
    columns = np.arange(len(X)) if columns is None else columns
    out = np.zeros((len(columns), len(vectors)))
    _project(X, columns, np.ascontiguousarray(vectors), _run_length(vectors), out)
    return out


def combine(X: Matrix, columns: Indices, coef: Matrix) -> Matrix:
    """Return coef @ X[columns]."""
    used = coef.any(axis=0)
    out = np.zeros((len(coef), X.shape[1]))
    padded = np.zeros((len(coef), np.count_nonzero(used) + 3))
    padded[:, :-3] = coef[:, used]
    _combine(X, columns[used], padded, _run_length(coef), out)
    return out


def _run_length(vectors: Matrix) -> int:
    return max(512, CACHED // max(len(vectors), 1))


@inlined
def dots(a: Vector, b: Vector, c: Vector, d: Vector, x: Vector, y: Vector) -> tuple[Four, Four]:
    """Return the products of four vectors with x, and with y, reading each entry once."""
    xa = xb = xc = xd = ya = yb = yc = yd = 0.0
    for t in range(len(a)):
        xa += x[t] * a[t]
        xb += x[t] * b[t]
        xc += x[t] * c[t]
        xd += x[t] * d[t]
        ya += y[t] * a[t]
        yb += y[t] * b[t]
        yc += y[t] * c[t]
        yd += y[t] * d[t]
    return (xa, xb, xc, xd), (ya, yb, yc, yd)


@inlined
def add_four(out: Vector, factors: Four, a: Vector, b: Vector, c: Vector, d: Vector) -> None:
    """Add multiples of four vectors to ``out``, writing each entry once."""
    wa, wb, wc, wd = factors
    for t in range(len(out)):
        out[t] += wa * a[t] + wb * b[t] + wc * c[t] + wd * d[t]


@inlined
def _four(columns: Indices, i: int) -> tuple[int, int, int, int]:
    """Return four columns from the i-th. At the end, the last stands in for the rest."""
    last = len(columns) - 1
    return (
        columns[i],
        columns[min(i + 1, last)],
        columns[min(i + 2, last)],
        columns[min(i + 3, last)],
    )


@kernel
def _project(X: Matrix, columns: Indices, vectors: Matrix, length: int, out: Matrix) -> None:
    for start in range(0, X.shape[1], length):
        run = slice(start, start + length)
        for i in range(0, len(columns), 4):
            a, b, c, d = _four(columns, i)
            for u in range(0, len(vectors), 2):
                v = min(u + 1, len(vectors) - 1)
                x = vectors[u][run]
                y = vectors[v][run]
                on_x, on_y = dots(X[a][run], X[b][run], X[c][run], X[d][run], x, y)
                for k in range(min(4, len(columns) - i)):
                    out[i + k, u] += on_x[k]
                    out[i + k, v] += on_y[k] if v > u else 0.0


@kernel
def _combine(X: Matrix, columns: Indices, coef: Matrix, length: int, out: Matrix) -> None:
    """``coef`` ends in three columns of zeros, for the columns that stand in."""
    for start in range(0, X.shape[1], length):
        run = slice(start, start + length)
        for i in range(0, len(columns), 4):
            a, b, c, d = _four(columns, i)
            for u in range(len(coef)):
                factors = coef[u, i], coef[u, i + 1], coef[u, i + 2], coef[u, i + 3]
                add_four(out[u][run], factors, X[a][run], X[b][run], X[c][run], X[d][run])
