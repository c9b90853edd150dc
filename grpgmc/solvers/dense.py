"""Products with a few vectors, which skip zeros and beat a BLAS call on small arrays."""

from grpgmc.arrays import Matrix, Vector
from grpgmc.compiling import inner, kernel

BAND = 32  # Rows used for every vector before moving on, so that they are read from the cache.


@inner
def dot(a: Vector, b: Vector) -> float:
    """Return aᵀb over the length of a."""
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@inner
def add_multiple(out: Vector, factor: float, x: Vector) -> None:
    """Add factor·x to out, over the length of out."""
    for i in range(len(out)):
        out[i] += factor * x[i]


@inner
def assign(out: Vector, factor: float, x: Vector) -> None:
    """Set out to factor·x, over the length of out."""
    for i in range(len(out)):
        out[i] = factor * x[i]


@inner
def clear(out: Vector) -> None:
    """Set out to zero."""
    for i in range(len(out)):
        out[i] = 0.0


@inner
def add_band(out: Vector, x: Vector, rows: Matrix, start: int) -> None:
    """Add x[i]·rows[i] to out for one band of i, four non-zero entries at a time."""
    a = b = c = held = 0
    for i in range(start, min(start + BAND, len(rows))):
        if x[i] == 0.0:
            continue
        held += 1
        if held < 4:
            a, b, c = i, a, b
            continue
        xa, xb, xc, xi = x[a], x[b], x[c], x[i]
        ra, rb, rc, ri = rows[a], rows[b], rows[c], rows[i]
        for k in range(len(out)):
            out[k] += xa * ra[k] + xb * rb[k] + xc * rc[k] + xi * ri[k]
        held = 0
    for _ in range(held):
        add_multiple(out, x[a], rows[a])
        a, b = b, c


@kernel
def combine_rows(x: Matrix, rows: Matrix, out: Matrix) -> None:
    """Add x @ rows to out."""
    for start in range(0, len(rows), BAND):
        for k in range(len(x)):
            add_band(out[k], x[k], rows, start)


@kernel
def project_on_rows(x: Matrix, rows: Matrix, out: Matrix) -> None:
    """Set out to x @ rows.T."""
    for i in range(len(rows)):
        for k in range(len(x)):
            out[k, i] = dot(rows[i], x[k])
