"""Learning surfaces: each variable's margin, and how many of their products a pair gets."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pandas as pd

from grpgmc.arrays import Vector
from grpgmc.design import Surface
from grpgmc.errors import listed
from grpgmc.formula.builtin import curves
from grpgmc.formula.coding.bases import Basis, SmoothTerm
from grpgmc.formula.coding.factors import Factor
from grpgmc.formula.coding.smooths import Operands
from grpgmc.formula.coding.terms import Term
from grpgmc.formula.evaluate.chunks import Chunk
from grpgmc.formula.evaluate.evaluator import Evaluator
from grpgmc.formula.parse.expressions import Expression, WrittenCurve, is_implied, is_smooth

_MAX_NODES = 64  # Of a factor. A surface is held as a grid of its two variables' nodes.
_TIED = 1e-8  # Products whose roughness differs by this share differ by rounding alone.


def product_count(pairs: int) -> int:
    """Return the most products in each of so many surfaces.

    More products follow finer shapes, and cost time in every pair, selected or not.
    """
    return min(200, max(15, 600_000 // pairs))


def make_surfaces(
    terms: Sequence[tuple[Expression, ...]], operands: Operands, evaluator: Evaluator, chunk: Chunk
) -> tuple[dict[int, SmoothTerm], list[str]]:
    """Return the surfaces by their places among the terms, and any notes."""

    @cache
    def margin(key: str) -> Basis | None:
        part = parts[key]
        factor = operands.factors[part.plain.code]
        if factor.levels:
            return _factor_margin(factor, evaluator, chunk)
        if (hats := operands.hats[key]) is None:
            return None
        is_cyclic = isinstance(part, WrittenCurve) and bool(part.period)
        return operands.basis(part, curves.number_margin(hats, is_cyclic))

    pairs = {place: term for place, term in enumerate(terms) if len(term) == 2 and is_smooth(term)}
    parts = {part.key: part for pair in pairs.values() for part in pair}
    crossed = {frozenset(part.key for part in term) for term in terms if not is_smooth(term)}
    made = {}
    flat = []
    for place, pair in pairs.items():
        is_factor = [bool(operands.factors[part.plain.code].levels) for part in pair]
        if all(is_factor) and frozenset(part.key for part in pair) in crossed:
            continue  # The formula has their whole interaction.
        shown = (part.plain if own else part for part, own in zip(pair, is_factor, strict=True))
        label = ":".join(part.label for part in shown)
        first, second = (margin(part.key) for part in pair)
        if first and second and len(first.table) and len(second.table):
            width = _width(first.roughness, second.roughness, product_count(len(pairs)))
            made[place] = SmoothTerm(label, (first, second), width)
        elif not is_implied(pair):
            flat.append(label)
    notes = [f"Left out, because a variable has only one value: {listed(flat, 10, str)}."]
    return made, notes if flat else []


def _width(first: Vector, second: Vector, most: int) -> int:
    """Count the products to keep, without parting some that are equally rough.

    Levels of equal size have such functions, and only their names would decide among them.
    """
    costs = np.sort(np.outer(first, second), axis=None)
    if len(costs) <= most:
        return len(costs)
    fewer, more = costs.searchsorted(costs[most - 1] * np.array([1 - _TIED, 1 + _TIED])).tolist()
    return fewer if fewer > 0 and most - fewer < more - most else more


def _factor_margin(factor: Factor, evaluator: Evaluator, chunk: Chunk) -> Basis | None:
    codes = factor.values(evaluator.column(factor.expression, chunk))
    is_value = np.array([*(level is not None for level in factor.levels), False, False])[codes]
    if not is_value.any():
        return None
    # In the order of their first rows, so that names never decide which levels share a node.
    rows, found = pd.factorize(codes[is_value])
    mass = np.bincount(rows, chunk.row_weights()[is_value])
    order = np.argsort(-mass, kind="stable")
    nodes = np.minimum(np.argsort(order), _MAX_NODES - 1)
    level_nodes = np.full(len(factor.levels), -1)
    level_nodes[found] = nodes
    functions = curves.factor_margin(np.bincount(nodes, mass) / mass.sum())
    return Basis(factor, *functions, level_nodes=tuple(level_nodes.tolist()))


def describe_surfaces(terms: Sequence[Term | SmoothTerm]) -> dict[str, Surface]:
    """Return what a layout says of the surfaces among an encoder's terms."""
    alone = (term for term in terms if isinstance(term, Term) and len(term.factors) == 1)
    main_effects = {term.factors[0].identity: term.label for term in alone}

    @cache
    def parent(basis: Basis) -> str:
        label = basis.factor.expression.label
        if basis.period:
            return WrittenCurve.of(basis.factor.expression, basis.period).label
        return main_effects.get(basis.factor.identity, label)

    return {
        term.label: Surface((parent(term.bases[0]), parent(term.bases[1])), term.roughness())
        for term in terms
        if isinstance(term, SmoothTerm) and term.is_surface
    }
