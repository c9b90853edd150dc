"""The kernels of `products`: from a surface's coefficients to its grid of nodes and on to the rows,
and back. They take two vectors at a time, as GMC has them, and the last may stand for both."""

from typing import NamedTuple

import numpy as np

from grpgmc.arrays import Indices, Mask, Matrix, Vector
from grpgmc.compiling import inlined, inner, kernel


class Margins(NamedTuple):
    """All the margins of a matrix."""

    places: Matrix  # A row for each margin.
    tables: Matrix  # A row for each function, with a zero after its last node.
    starts: Indices  # Each margin's first function.
    nodes: Indices
    is_between: Mask  # Whether any row lies between two nodes.


class Runs(NamedTuple):
    """The columns that are products, in runs that have the same two margins."""

    columns: Indices
    functions: Indices  # Two for each column.
    runs: Indices  # Where each run starts among the columns, and where the last ends.
    margins: Indices  # Two for each run.


def evaluate(margins: Margins, functions: Indices) -> Matrix:
    """Return some functions on the rows, one in each row."""
    values = np.empty((len(functions), margins.places.shape[1]))
    owners = margins.starts.searchsorted(functions, side="right") - 1
    _evaluate(margins.places, margins.tables, owners, functions, values)
    return values


@kernel
def _evaluate(places: Matrix, tables: Matrix, owners: Indices, which: Indices, out: Matrix) -> None:
    for k in range(len(which)):
        table = tables[which[k]]
        for i in range(out.shape[1]):
            node, share = _split(places[owners[k], i])
            out[k, i] = table[node] + share * (table[node + _ONE] - table[node])


_ONE = np.uint64(1)  # Unsigned positions spare a test for negative ones.


@inlined
def _split(place: float) -> tuple[np.uint64, float]:
    node = np.int64(place)
    return np.uint64(node), place - node


@inner
def _clear(out: Vector) -> None:
    for i in range(len(out)):
        out[i] = 0.0


@kernel
def add_products(margins: Margins, layout: Runs, coef: Matrix, out: Matrix) -> None:
    """Add to each row of ``out`` the product of the columns with that row of ``coef``."""
    side = margins.tables.shape[1]
    grid = np.empty((2, side * side))
    sums = np.zeros((2, len(margins.tables), side))  # For each function of the first margin.
    is_used = np.zeros(len(margins.tables), np.bool_)
    spare = np.zeros(out.shape[1])
    for run in range(len(layout.margins)):
        a, b = layout.margins[run]
        width = margins.nodes[b] + 1
        for k in range(0, len(coef), 2):
            last = min(k + 1, len(coef) - 1)
            is_zero = True
            for c in range(layout.runs[run], layout.runs[run + 1]):
                x = coef[k, layout.columns[c]]
                y = coef[last, layout.columns[c]]
                if x != 0.0 or y != 0.0:
                    first, second = layout.functions[c]
                    is_used[first] = True
                    is_zero = False
                    _add_pair(sums[0, first, :width], sums[1, first], x, y, margins.tables[second])
            if is_zero:
                continue
            _clear(grid[0, : (margins.nodes[a] + 1) * width])
            _clear(grid[1, : (margins.nodes[a] + 1) * width])
            for first in range(margins.starts[a], margins.starts[a + 1]):
                for lane in range(2 if is_used[first] else 0):
                    _add_outer(
                        grid[lane],
                        margins.tables[first, : margins.nodes[a]],
                        sums[lane, first, :width],
                    )
                    _clear(sums[lane, first])
                is_used[first] = False
            _read(margins, a, b, grid[0], grid[1], out[k], out[last] if last > k else spare)


@inner
def _add_pair(first: Vector, second: Vector, x: float, y: float, values: Vector) -> None:
    for j in range(len(first)):
        first[j] += x * values[j]
        second[j] += y * values[j]


@inner
def _add_outer(grid: Vector, left: Vector, right: Vector) -> None:
    for i in range(len(left)):
        row = grid[i * len(right) :]
        factor = left[i]
        for j in range(len(right)):
            row[j] += factor * right[j]


@inner
def _read(margins: Margins, a: int, b: int, f: Vector, g: Vector, x: Vector, y: Vector) -> None:
    """Add to x and y what each row reads from the grids f and g."""
    down = np.uint64(margins.nodes[b] + 1)
    first = margins.places[a]
    second = margins.places[b]
    if margins.is_between[a] and margins.is_between[b]:
        for t in range(len(x)):
            i, p = _split(first[t])
            j, q = _split(second[t])
            near = i * down + j
            far = near + down
            x[t] += _mix(_mix(f[near], f[near + _ONE], q), _mix(f[far], f[far + _ONE], q), p)
            y[t] += _mix(_mix(g[near], g[near + _ONE], q), _mix(g[far], g[far + _ONE], q), p)
        return
    step = down if margins.is_between[a] else _ONE
    for t in range(len(x)):
        i, p = _split(first[t])
        j, q = _split(second[t])
        near = i * down + j
        x[t] += _mix(f[near], f[near + step], p + q)
        y[t] += _mix(g[near], g[near + step], p + q)


@inlined
def _mix(near: float, far: float, share: float) -> float:
    return near + share * (far - near)


@kernel
def project(margins: Margins, layout: Runs, values: Matrix, out: Matrix) -> None:
    """Set the columns of ``out`` to their products with each row of ``values``."""
    side = margins.tables.shape[1]
    grid = np.empty((2, side * side))
    sums = np.empty((2, len(margins.tables), side))
    is_known = np.zeros(len(margins.tables), np.bool_)
    for run in range(len(layout.margins)):
        a, b = layout.margins[run]
        width = margins.nodes[b] + 1
        for k in range(0, len(values), 2):
            last = min(k + 1, len(values) - 1)
            _clear(grid[0, : (margins.nodes[a] + 1) * width])
            _clear(grid[1, : (margins.nodes[a] + 1) * width])
            _deposit(margins, a, b, values[k], values[last], grid[0], grid[1])
            for first in range(margins.starts[a], margins.starts[a + 1]):
                is_known[first] = False
            for c in range(layout.runs[run], layout.runs[run + 1]):
                first, second = layout.functions[c]
                for lane in range(0 if is_known[first] else 2):
                    _combine(
                        margins.tables[first, : margins.nodes[a]],
                        grid[lane],
                        sums[lane, first, :width],
                    )
                is_known[first] = True
                x = y = 0.0
                for j in range(width):
                    x += sums[0, first, j] * margins.tables[second, j]
                    y += sums[1, first, j] * margins.tables[second, j]
                out[k, layout.columns[c]] = x
                out[last, layout.columns[c]] = y


@inner
def _combine(left: Vector, grid: Vector, out: Vector) -> None:
    _clear(out)
    for i in range(len(left)):
        row = grid[i * len(out) :]
        factor = left[i]
        for j in range(len(out)):
            out[j] += factor * row[j]


@inner
def _deposit(margins: Margins, a: int, b: int, x: Vector, y: Vector, f: Vector, g: Vector) -> None:
    """Share each row's x and y among the cells of the grids f and g that it reads."""
    down = np.uint64(margins.nodes[b] + 1)
    first = margins.places[a]
    second = margins.places[b]
    if margins.is_between[a] and margins.is_between[b]:
        for t in range(len(x)):
            i, p = _split(first[t])
            j, q = _split(second[t])
            near = i * down + j
            _share(f, near, _ONE, x[t] - p * x[t], q)
            _share(f, near + down, _ONE, p * x[t], q)
            _share(g, near, _ONE, y[t] - p * y[t], q)
            _share(g, near + down, _ONE, p * y[t], q)
        return
    step = down if margins.is_between[a] else _ONE
    for t in range(len(x)):
        i, p = _split(first[t])
        j, q = _split(second[t])
        _share(f, i * down + j, step, x[t], p + q)
        _share(g, i * down + j, step, y[t], p + q)


@inlined
def _share(grid: Vector, cell: np.uint64, step: np.uint64, value: float, share: float) -> None:
    grid[cell] += value - share * value
    grid[cell + step] += share * value
