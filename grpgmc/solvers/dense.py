"""Products with a few vectors, which skip zeros and beat a BLAS call on small arrays."""

from grpgmc.arrays import Matrix, Vector
from grpgmc.compiling import inner
from grpgmc.matrix.thin import add_four, dots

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
            c = b
            b = a
            a = i
            continue
        add_four(out, (x[a], x[b], x[c], x[i]), rows[a], rows[b], rows[c], rows[i])
        held = 0
    for _ in range(held):
        add_multiple(out, x[a], rows[a])
        a = b
        b = c


@inner
def project_pair(rows: Matrix, x: Vector, y: Vector, on_x: Vector, on_y: Vector) -> None:
    """Set on_x to rows @ x and on_y to rows @ y, reading each row once and four at a time."""
    last = len(rows) - 1
    for i in range(0, len(rows), 4):
        b = rows[min(i + 1, last)]
        c = rows[min(i + 2, last)]
        d = rows[min(i + 3, last)]
        with_x, with_y = dots(rows[i], b, c, d, x, y)
        for k in range(4):
            on_x[min(i + k, last)] = with_x[k]
            on_y[min(i + k, last)] = with_y[k]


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
            k = j
            j = i
            i = m
            continue
        a = rows[i]
        b = rows[j]
        c = rows[k]
        d = rows[m]
        held = 0
        xa = x[i]
        xb = x[j]
        xc = x[k]
        xd = x[m]
        ya = y[i]
        yb = y[j]
        yc = y[k]
        yd = y[m]
        for t in range(len(a)):
            at = a[t]
            bt = b[t]
            ct = c[t]
            dt = d[t]
            by_x[t] += xa * at + xb * bt + xc * ct + xd * dt
            by_y[t] += ya * at + yb * bt + yc * ct + yd * dt
    for _ in range(held):
        add_multiple(by_x, x[i], rows[i])
        add_multiple(by_y, y[i], rows[i])
        i = j
        j = k
