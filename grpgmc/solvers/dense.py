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
            c = b
            b = a
            a = i
            continue
        xa = x[a]
        xb = x[b]
        xc = x[c]
        xi = x[i]
        ra = rows[a]
        rb = rows[b]
        rc = rows[c]
        ri = rows[i]
        for k in range(len(out)):
            out[k] += xa * ra[k] + xb * rb[k] + xc * rc[k] + xi * ri[k]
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
        j = min(i + 1, last)
        k = min(i + 2, last)
        m = min(i + 3, last)
        a = rows[i]
        b = rows[j]
        c = rows[k]
        d = rows[m]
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
        on_x[i] = xa
        on_x[j] = xb
        on_x[k] = xc
        on_x[m] = xd
        on_y[i] = ya
        on_y[j] = yb
        on_y[k] = yc
        on_y[m] = yd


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
