"""Writing terms' columns into one dense or sparse matrix."""

import math
import os
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import sparse

from grpgmc.arrays import Mask, Matrix, Vector
from grpgmc.formula.coding.bases import NodeBasis, SmoothTerm
from grpgmc.formula.coding.factors import MISSING, UNSEEN
from grpgmc.formula.coding.terms import Crossing, Term
from grpgmc.formula.evaluate.chunks import Chunk
from grpgmc.formula.evaluate.evaluator import Evaluator
from grpgmc.matrix.products import Product, ProductMatrix

_LIMIT_VARIABLE = "GRPGMC_MAX_DESIGN_GB"
_DEFAULT_LIMIT_GB = 8  # Half of a laptop's memory.
_MAX_COLUMNS = 2_000_000  # Their names alone then take hundreds of MB.
# Sparse columns pay only in a design this large, with a term this wide, and this empty.
_SPARSE_CELLS = 200_000
_SPARSE_TERM_WIDTH = 100
_SPARSE_DENSITY = 0.25
_BYTES_PER_SPARSE_ENTRY = 40  # At the peak, while the triplets are being sorted.

# Rows (None for all), the column of each or of all, and the value of each or of all.
type Entries = tuple[np.ndarray | None, np.ndarray | int, np.ndarray | float]


def wants_sparse(terms: Sequence[Term | SmoothTerm], count: int) -> bool:
    """Choose how to store the terms' columns for ``count`` rows, or refuse them as too large."""
    if not terms:
        return False
    width = sum(term.width for term in terms)
    filled = sum(term.entries_per_row() for term in terms)
    largest = max(terms, key=lambda term: term.width)
    limit = float(os.environ.get(_LIMIT_VARIABLE, _DEFAULT_LIMIT_GB))
    dense_size = 8 * count * width / 1e9
    has_many_levels = largest.width >= _SPARSE_TERM_WIDTH and count * width >= _SPARSE_CELLS
    is_sparse = filled <= _SPARSE_DENSITY * width and (has_many_levels or dense_size > limit)
    size = _BYTES_PER_SPARSE_ENTRY * count * filled / 1e9 if is_sparse else dense_size
    if size > limit or width > _MAX_COLUMNS:
        cause = f"Its largest term is {largest.label}, with {largest.width:,} columns."
        if largest.width == 1:
            cause = "Each column is a term of its own."
        raise ValueError(
            f"the design is too large: {count:,} rows by {width:,} columns, {size:,.1f} GB. "
            f"The limits are {limit:g} GB and {_MAX_COLUMNS:,} columns. {cause} Simplify the "
            f"formula, pass a Dask DataFrame, or raise the environment variable {_LIMIT_VARIABLE}."
        )
    return is_sparse


def assemble_products(
    terms: Sequence[Term | SmoothTerm],
    evaluator: Evaluator,
    chunk: Chunk,
    needed: Mask,
    fills: bool,
) -> ProductMatrix:
    """Like `assemble`, but without forming the columns of curves and surfaces."""
    widths = np.array([term.width for term in terms], dtype=np.intp)
    is_plain = np.array([isinstance(term, Term) for term in terms], dtype=bool)
    others = [term for term in terms if isinstance(term, Term)]
    is_sparse = wants_sparse(others, chunk.count)
    plain = assemble(others, evaluator, chunk, is_sparse, needed[is_plain.repeat(widths)], fills)
    targets = np.cumsum(needed) - 1
    bases: dict[NodeBasis, int] = {}
    products = []
    for term, end in zip(terms, np.cumsum(widths).tolist(), strict=True):
        if isinstance(term, SmoothTerm):
            own = slice(end - term.width, end)
            first, *rest = (bases.setdefault(basis, len(bases)) for basis in term.bases)
            second = rest[0] if rest else None
            chosen = needed[own]
            products.append(Product(targets[own][chosen], first, second, term.functions[chosen]))
    margins = [b.margin(evaluator.column(b.factor.expression, chunk), fills) for b in bases]
    return ProductMatrix.of(plain, margins, products)


def assemble(
    terms: Sequence[Term | SmoothTerm],
    evaluator: Evaluator,
    chunk: Chunk,
    is_sparse: bool,
    needed: Mask,
    fills: bool,
) -> Matrix | sparse.csc_array:
    """Build the ``needed`` columns. An unseen level gets its term's means; a gap those or NaN."""
    shape = (chunk.count, int(np.count_nonzero(needed)))
    entries = _all_entries(terms, evaluator, chunk, is_sparse, needed, fills)
    if is_sparse:
        return _sparse(entries, shape)
    X = np.zeros(shape, order="F")
    for rows, columns, values in entries:
        if rows is None:
            X[:, columns] = values
        else:  # One index is several times faster than two.
            X.reshape(-1, order="F")[columns * len(X) + rows] = values
    return X


def _sparse(entries: Iterator[Entries], shape: tuple[int, int]) -> sparse.csc_array:
    everyone = np.arange(shape[0])
    triplets = [np.broadcast_arrays(everyone[:0], 0, 0.0)]
    for rows, columns, values in entries:
        triplets.append(np.broadcast_arrays(everyone if rows is None else rows, columns, values))
    rows, columns, values = (np.concatenate(part) for part in zip(*triplets, strict=True))
    X = sparse.csc_array((values, (rows, columns)), shape=shape)
    X.eliminate_zeros()
    return X


def observed_sums(term: Term, evaluator: Evaluator, chunk: Chunk) -> Vector:
    """Return the weight of the rows that can be computed, the number of rows with a gap, and the
    columns' sums."""
    values, gaps, absent, _ = _read(term, evaluator, chunk)
    weights = chunk.row_weights()
    sums = np.zeros(term.width)
    for rows, columns, entries in _entries(term, values, ~absent, np.arange(term.width)):
        weighted = entries * (weights if rows is None else weights[rows])
        if np.ndim(columns):
            sums += np.bincount(columns, weighted, len(sums))
        else:
            sums[columns] += weighted.sum()
    return np.r_[weights[~absent].sum(), gaps.sum(), sums]


class _Reading(NamedTuple):
    values: list[np.ndarray]  # Each factor's.
    gaps: Mask  # The rows where a factor is missing.
    absent: Mask  # Those of them in which it has no stand-in.
    unseen: Mask  # Other rows, with a new level.


def _read(term: Term, evaluator: Evaluator, chunk: Chunk) -> _Reading:
    values = [factor.values(evaluator.column(factor.expression, chunk)) for factor in term.factors]
    filled, absent, unseen = np.zeros((3, chunk.count), dtype=bool)
    for position, own in enumerate(values):
        if own.ndim == 2 and term.stand_ins:
            filled |= (gaps := np.isnan(own[:, 0]))
            values[position] = np.where(gaps[:, None], term.stand_ins[position], own)
        elif own.ndim == 2:
            absent |= np.isnan(own[:, 0])
        elif own.min(initial=0) < 0:
            absent |= own == MISSING
            unseen |= own == UNSEEN
        if term.centres and term.centres[position]:
            values[position] = values[position] - term.centres[position]
    return _Reading(values, filled | absent, absent, unseen & ~absent)


def _all_entries(
    terms: Sequence[Term | SmoothTerm],
    evaluator: Evaluator,
    chunk: Chunk,
    is_sparse: bool,
    needed: Mask,
    fills: bool,
) -> Iterator[Entries]:
    targets = np.where(needed, np.cumsum(needed) - 1, -1)
    start = 0
    for term in terms:
        own = targets[start : start + term.width]
        start = start + term.width
        if isinstance(term, SmoothTerm):
            yield from _smooth_entries(term, evaluator, chunk, own, fills)
            continue
        values, gaps, absent, unseen = _read(term, evaluator, chunk)
        yield from _entries(term, values, ~(absent | unseen), own)
        if (rows := np.flatnonzero(absent | unseen if fills else unseen)).size:
            assert term.means is not None
            for column, mean in zip(own, term.means, strict=False):
                if column >= 0:
                    yield rows, column, mean
        if (rows := np.flatnonzero(absent)).size and not fills:
            # One NaN makes a row's prediction NaN, and a wide term full of them is not sparse.
            for column in own[own >= 0][: 1 if is_sparse else None]:
                yield rows, column, np.nan
        elif term.indicator and own[-1] >= 0:
            yield np.flatnonzero(gaps), own[-1], 1.0


def _smooth_entries(
    term: SmoothTerm, evaluator: Evaluator, chunk: Chunk, targets: np.ndarray, fills: bool
) -> Iterator[Entries]:
    margins = [
        basis.at(evaluator.column(basis.factor.expression, chunk), fills, functions)
        for basis, functions in zip(term.bases, term.functions[targets >= 0].T, strict=False)
    ]
    for column, *values in zip(targets[targets >= 0], *margins, strict=True):
        yield None, column, math.prod(values)


def _entries(
    term: Term, values: list[np.ndarray], known: Mask, targets: np.ndarray
) -> Iterator[Entries]:
    """Yield a term's entries in the rows where it is known."""
    present = None if known.all() else np.flatnonzero(known)
    values = values if present is None else [own[present] for own in values]
    for block in term.blocks:
        for rows, columns, entries in _block_entries(term, block, values, targets):
            if present is not None:
                rows = present if rows is None else present[rows]
            yield rows, columns, entries
        targets = targets[term.block_width(block) :]


def _block_entries(
    term: Term, block: Crossing, values: list[np.ndarray], targets: np.ndarray
) -> Iterator[Entries]:
    """Let the indicators pick each row's cell, and multiply the other factors into it."""
    cell: np.ndarray | None = None
    on: Mask | bool = True
    stride = 1
    multipliers = []
    for position, coding in block:
        factor = term.factors[position]
        matrix = values[position]
        if factor.contrasts:
            matrix = factor.contrasts[coding].matrix[matrix]
        if matrix.ndim == 2:
            multipliers.append([(stride * i, column) for i, column in enumerate(matrix.T)])
        else:
            columns = (stride * factor.indicator_columns(coding))[matrix]
            cell = columns if cell is None else cell + columns
            on = on & (columns >= 0)
        stride *= factor.size(coding)
    for choice in product(*multipliers):
        shift = sum(shift for shift, _ in choice)
        entries = _product(choice, term.label)
        if cell is not None:
            columns = targets[shift:].take(cell, mode="clip")
            rows = np.flatnonzero(on & (columns >= 0))
            yield rows, columns[rows], entries if isinstance(entries, float) else entries[rows]
        elif targets[shift] >= 0:
            yield None, targets[shift], entries


def _product(choice: Sequence[tuple[int, np.ndarray]], label: str) -> Vector | float:
    if len(choice) < 2:
        return choice[0][1] if choice else 1.0
    with np.errstate(over="ignore", invalid="ignore"):
        entries = np.prod([column for _, column in choice], axis=0)
    if not np.isfinite(entries).all():
        raise ValueError(f"the product {label} overflows to infinity. Rescale its variables.")
    return entries
