"""Products of some columns of a large matrix with a few vectors.

BLAS would first copy the columns, which for few vectors doubles the time. These kernels read them
where they are, so that the folds share one X.
"""

import numpy as np

from grpgmc.arrays import Indices, Matrix
from grpgmc.compiling import kernel

FEW = 40  # Vectors. With more, BLAS gains more than its copy costs.
CACHED = 32_768  # Entries of the vectors that are taken together, so that they stay in the cache.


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
    _combine(X, columns[used], np.ascontiguousarray(coef[:, used]), _run_length(coef), out)
    return out


def _run_length(vectors: Matrix) -> int:
    return max(512, CACHED // max(len(vectors), 1))


@kernel
def _project(X: Matrix, columns: Indices, vectors: Matrix, length: int, out: Matrix) -> None:
    """Four columns meet two vectors at a time. At the ends, the last one stands in for the rest."""
    last = len(columns) - 1
    for start in range(0, X.shape[1], length):
        run = slice(start, start + length)
        for i in range(0, len(columns), 4):
            j = min(i + 1, last)
            k = min(i + 2, last)
            m = min(i + 3, last)
            a = X[columns[i]][run]
            b = X[columns[j]][run]
            c = X[columns[k]][run]
            d = X[columns[m]][run]
            for u in range(0, len(vectors), 2):
                v = min(u + 1, len(vectors) - 1)
                x = vectors[u][run]
                y = vectors[v][run]
                xa = out[i, u]
                xb = out[j, u]
                xc = out[k, u]
                xd = out[m, u]
                ya = out[i, v]
                yb = out[j, v]
                yc = out[k, v]
                yd = out[m, v]
                for t in range(len(a)):
                    xa += x[t] * a[t]
                    xb += x[t] * b[t]
                    xc += x[t] * c[t]
                    xd += x[t] * d[t]
                    ya += y[t] * a[t]
                    yb += y[t] * b[t]
                    yc += y[t] * c[t]
                    yd += y[t] * d[t]
                out[i, u] = xa
                out[j, u] = xb
                out[k, u] = xc
                out[m, u] = xd
                out[i, v] = ya
                out[j, v] = yb
                out[k, v] = yc
                out[m, v] = yd


@kernel
def _combine(X: Matrix, columns: Indices, coef: Matrix, length: int, out: Matrix) -> None:
    last = len(columns) - 1
    for start in range(0, X.shape[1], length):
        run = slice(start, start + length)
        for i in range(0, len(columns), 4):
            j = min(i + 1, last)
            k = min(i + 2, last)
            m = min(i + 3, last)
            a = X[columns[i]][run]
            b = X[columns[j]][run]
            c = X[columns[k]][run]
            d = X[columns[m]][run]
            for u in range(len(coef)):
                y = out[u][run]
                w = coef[u]
                wa = w[i]
                wb = w[j] * (j > i)
                wc = w[k] * (k > j)
                wd = w[m] * (m > k)
                for t in range(len(y)):
                    y[t] += wa * a[t] + wb * b[t] + wc * c[t] + wd * d[t]
