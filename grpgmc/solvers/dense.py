"""Products with a few vectors, which skip zeros and beat a BLAS call on small arrays."""

from grpgmc.arrays import Matrix, Vector
from grpgmc.compiling import inner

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


@inner
def project_pair(rows: Matrix, x: Vector, y: Vector, on_x: Vector, on_y: Vector) -> None:
    """Set on_x to rows @ x and on_y to rows @ y, reading each row once and four at a time."""
    last = len(rows) - 1
    for i in range(0, len(rows), 4):
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        a, b, c, d = rows[i], rows[j], rows[k], rows[m]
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
        on_x[i], on_x[j], on_x[k], on_x[m] = xa, xb, xc, xd
        on_y[i], on_y[j], on_y[k], on_y[m] = ya, yb, yc, yd


@inner
def combine_pair(rows: Matrix, x: Vector, y: Vector, by_x: Vector, by_y: Vector) -> None:
    """Set by_x to x @ rows and by_y to y @ rows, reading once each row that either uses."""
    clear(by_x)
    clear(by_y)
    i = j = k = held = 0
    for m in range(len(rows)):
        if x[m] == 0.0 and y[m] == 0.0:
            continue
        held += 1
        if held < 4:
            i, j, k = m, i, j
            continue
        a, b, c, d, held = rows[i], rows[j], rows[k], rows[m], 0
        xa, xb, xc, xd, ya, yb, yc, yd = x[i], x[j], x[k], x[m], y[i], y[j], y[k], y[m]
        for t in range(len(a)):
            at, bt, ct, dt = a[t], b[t], c[t], d[t]
            by_x[t] += xa * at + xb * bt + xc * ct + xd * dt
            by_y[t] += ya * at + yb * bt + yc * ct + yd * dt
    for _ in range(held):
        add_multiple(by_x, x[i], rows[i])
        add_multiple(by_y, y[i], rows[i])
        i, j = j, k
