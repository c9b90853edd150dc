"""The product of a large matrix with a few short vectors, which is most of a wide fit's checks."""

import numpy as np

from grpgmc.arrays import Matrix
from grpgmc.compiling import kernel

CACHED = 8_000  # Entries of the vectors up to which they stay in the processor's nearest caches.


def times_few(X: Matrix, vectors: Matrix) -> Matrix:
    """Return X @ vectors.T. BLAS would first copy X, which for few vectors doubles the time."""
    count, length = vectors.shape
    if count < 2 or vectors.size > CACHED:
        return X @ vectors.T
    padded = np.zeros((-(-count // 4) * 4, length))
    padded[:count] = vectors
    out = np.empty((len(X), len(padded)))
    _multiply(X, padded, out)
    return out[:, :count]


@kernel
def _multiply(X: Matrix, vectors: Matrix, out: Matrix) -> None:
    for i in range(0, len(X), 2):
        k = min(i + 1, len(X) - 1)
        p, q = X[i], X[k]
        for j in range(0, len(vectors), 4):
            a, b, c, d = vectors[j], vectors[j + 1], vectors[j + 2], vectors[j + 3]
            pa = pb = pc = pd = qa = qb = qc = qd = 0.0
            for t in range(len(p)):
                pa += p[t] * a[t]
                pb += p[t] * b[t]
                pc += p[t] * c[t]
                pd += p[t] * d[t]
                qa += q[t] * a[t]
                qb += q[t] * b[t]
                qc += q[t] * c[t]
                qd += q[t] * d[t]
            out[i, j], out[i, j + 1], out[i, j + 2], out[i, j + 3] = pa, pb, pc, pd
            out[k, j], out[k, j + 1], out[k, j + 2], out[k, j + 3] = qa, qb, qc, qd
