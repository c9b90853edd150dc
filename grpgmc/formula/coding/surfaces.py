"""Learning surfaces: each variable's margin, and how many of their products a pair gets."""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
import pandas as pd

from grpgmc.arrays import Vector
from grpgmc.design import Surface
from grpgmc.errors import listed
from grpgmc.formula.builtin import curves
from grpgmc.formula.coding.bases import NodeBasis, SmoothTerm
from grpgmc.formula.coding.factors import Factor
from grpgmc.formula.coding.smooths import LearntOperands
from grpgmc.formula.coding.terms import Term
from grpgmc.formula.evaluate.chunks import Chunk
from grpgmc.formula.evaluate.evaluator import Evaluator
from grpgmc.formula.parse.expressions import is_implied, is_smooth, period_of, term_label
from grpgmc.formula.parse.operators import WrittenTerm

_MAX_NODES = 64  # Of a factor. A surface is held as a grid of its two variables' nodes.
_TIED = 1e-8  # Products whose roughness differs by this share differ by rounding alone.
_STRETCH = 4  # A tie may widen a surface this many times: enough for 29 equal levels by 29.


def product_count(pairs: int) -> int:
    """Return the most products in each of so many surfaces.

    More products follow finer shapes, and cost time in every pair, selected or not.
    """
    return min(200, max(15, 600_000 // pairs))


def make_surfaces(
    terms: Mapping[int, WrittenTerm], operands: LearntOperands, evaluator: Evaluator, chunk: Chunk
) -> tuple[dict[int, SmoothTerm], list[str]]:
    """Return the surfaces by their places in the formula, and any notes."""

    @cache
    def margin(key: str) -> NodeBasis | None:
        part = parts[key]
        factor = operands.factors[part.plain.code]
        if factor.levels:
            return _factor_margin(factor, evaluator, chunk)
        if (hats := operands.hats[key]) is None:
            return None
        return operands.basis(part, curves.number_margin(hats, bool(period_of(part))))

    pairs = {place: term for place, term in terms.items() if len(term) == 2 and is_smooth(term)}
    parts = {part.key: part for pair in pairs.values() for part in pair}
    crossed = {
        frozenset(part.key for part in term) for term in terms.values() if not is_smooth(term)
    }
    made = {}
    flat = []
    for place, pair in pairs.items():
        are_factors = all(operands.factors[part.plain.code].levels for part in pair)
        if are_factors and frozenset(part.key for part in pair) in crossed:
            continue  # The formula has their whole interaction.
        label = term_label(operands.shown(pair))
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

    Levels of equal size have such functions, and only rounding would decide among them.
    """
    costs = np.sort(np.outer(first, second), axis=None)
    if len(costs) <= most:
        return len(costs)
    fewer, more = costs.searchsorted(costs[most - 1] * np.array([1 - _TIED, 1 + _TIED])).tolist()
    nearer = fewer if fewer > 0 and most - fewer < more - most else more
    return nearer if nearer <= _STRETCH * most else most


def _factor_margin(factor: Factor, evaluator: Evaluator, chunk: Chunk) -> NodeBasis | None:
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
    return NodeBasis(factor, *functions, level_nodes=tuple(level_nodes.tolist()))


def describe_surfaces(terms: Sequence[Term | SmoothTerm]) -> dict[str, Surface]:
    """Return what a layout says of the surfaces among an encoder's terms."""
    alone = (term for term in terms if isinstance(term, Term) and len(term.factors) == 1)
    main_effects = {term.factors[0].identity: term.label for term in alone}

    def parent(basis: NodeBasis) -> str:
        return basis.label if basis.period else main_effects.get(basis.factor.identity, basis.label)

    return {
        term.label: Surface((parent(term.bases[0]), parent(term.bases[1])), term.roughness())
        for term in terms
        if isinstance(term, SmoothTerm) and term.is_surface
    }
