"""An encoder's parts as JSON, written and read side by side."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import get_args

import numpy as np

from grpgmc.formula.coding.bases import NodeBasis, SmoothTerm
from grpgmc.formula.coding.factors import Factor
from grpgmc.formula.coding.levels import Coding, Contrast
from grpgmc.formula.coding.strata import Strata
from grpgmc.formula.coding.terms import Term
from grpgmc.formula.evaluate.chunks import Variable
from grpgmc.formula.parse.expressions import Expression
from grpgmc.inputs.columns import ColumnKind
from grpgmc.inputs.state import (
    JsonValue,
    State,
    expect,
    label_from_json,
    label_to_json,
    labels_from_json,
    numbers_from_json,
    require,
)

_MOST_NODES = 1000  # Far more than a fit has. A damaged file must not ask for a huge grid.


def write_strata(strata: Strata) -> State:
    return {"factors": list(map(write_factor, strata.factors)), "cells": strata.cells.tolist()}


def read_strata(record: State) -> Strata:
    factors = tuple(map(read_factor, expect(record["factors"], list)))
    cells = np.array(record["cells"], dtype=np.int64)
    sizes = [len(f.levels) for f in factors]
    fits = cells.shape[1:] == (len(sizes),) and np.all((cells >= 0) & (cells < sizes))
    require(fits and len(np.unique(cells, axis=0)) == len(cells), "the strata do not fit")
    return Strata(factors, cells)


def write_variable(name: Hashable, variable: Variable) -> State:
    record: State = {"name": label_to_json(name), "kind": variable.kind}
    if variable.integers:
        record["integers"] = True
    if variable.utc_in_polars:
        record["utc_in_polars"] = True
    if variable.kind == "category":
        record |= {"levels": list(map(label_to_json, variable.levels)), "ordered": variable.ordered}
    return record


def read_variable(record: State) -> tuple[Hashable, Variable]:
    name = label_from_json(record["name"])
    kind = record["kind"]
    require(kind in get_args(ColumnKind.__value__), "a variable has an unknown kind")
    if kind != "category":
        flags = {key: expect(record.get(key, False), bool) for key in ("integers", "utc_in_polars")}
        return name, Variable(kind, (), **flags)
    return name, Variable(kind, labels_from_json(record["levels"]), expect(record["ordered"], bool))


def write_factor(factor: Factor) -> State:
    record: State = {"label": factor.expression.label, "code": factor.expression.code}
    record["depends_on_rows"] = factor.depends_on_rows
    if not factor.levels:
        limits = {"limits": list(factor.limits)} if factor.limits else {}
        return record | {"width": factor.width} | limits
    record["levels"] = [None if key is None else label_to_json(key) for key in factor.levels]
    if factor.renamed:
        record["labels"] = list(factor.renamed)
    if not factor.contrasts:
        return record | {"reference": factor.reference}
    record["contrasts"] = {
        coding: {"suffixes": list(contrast.suffixes), "matrix": contrast.matrix.tolist()}
        for coding, contrast in factor.contrasts.items()
    }
    return record


def read_factor(record: State) -> Factor:
    label = expect(record["label"], str)
    code = expect(record["code"], str)
    expression = Expression.of_tree(Expression(label, code, ()).tree(), label)
    depends = expect(record["depends_on_rows"], bool)
    if "levels" not in record:
        require(expect(record["width"], int) > 0, f"{label} has no columns")
        factor = Factor(expression, record["width"], depends_on_rows=depends)
        if "limits" not in record:
            return factor
        low, high = numbers_from_json(record["limits"], 2)
        require(low <= high, f"{label} has no range")
        return replace(factor, limits=(low, high))
    saved = expect(record["levels"], list)
    levels = (*labels_from_json(saved[:-1]), None) if saved[-1] is None else labels_from_json(saved)
    renamed = tuple(expect(name, str) for name in expect(record.get("labels", []), list))
    require(len(renamed) in (0, len(levels)), f"the labels of {label} do not fit its levels")
    if "contrasts" not in record:
        require(0 <= expect(record["reference"], int) < len(levels), f"{label} has no reference")
        return Factor(expression, 1, levels, record["reference"], {}, depends, renamed)
    codings: tuple[Coding, ...] = ("full", "reduced")
    contrasts = {key: _read_contrast(record["contrasts"][key], len(levels)) for key in codings}
    return Factor(expression, 1, levels, 0, contrasts, depends, renamed)


def _read_contrast(record: State, n_levels: int) -> Contrast:
    suffixes = tuple(expect(suffix, str) for suffix in expect(record["suffixes"], list))
    matrix = np.array(record["matrix"], dtype=float)
    fits = matrix.shape == (n_levels, len(suffixes)) and matrix.size and np.isfinite(matrix).all()
    require(fits, "a contrast does not fit its levels")
    return Contrast(suffixes, matrix)


def write_term(term: Term, places: Mapping[int, int]) -> State:
    record: State = {
        "label": term.label,
        "factors": [places[id(factor)] for factor in term.factors],
        "blocks": [
            [dict(block).get(position) for position in range(len(term.factors))]
            for block in term.blocks
        ],
    }
    if term.means is not None:
        record |= {"means": list(term.means), "indicator": term.indicator}
    per_factor = {"stand_ins": term.stand_ins, "centres": term.centres}
    return record | {key: list(map(list, own)) for key, own in per_factor.items() if own}


def read_term(record: State, known: Sequence[Factor]) -> Term:
    label = expect(record["label"], str)
    factors = _looked_up(record["factors"], known, f"{label} has an unknown factor")
    blocks = []
    for codings in expect(record["blocks"], list):
        for factor, coding in zip(factors, expect(codings, list), strict=True):
            allowed = ("full", "reduced", None) if factor.levels else ("numeric",)
            require(coding in allowed, f"{label} has an unknown coding")
        blocks.append(tuple(pair for pair in enumerate(codings) if pair[1] is not None))
    require(blocks and all(blocks), f"{label} has no columns")
    stand_ins = _per_factor(record.get("stand_ins", []), factors)
    centres = _per_factor(record.get("centres", []), factors)
    term = Term(label, factors, tuple(blocks), stand_ins=stand_ins, centres=centres)
    if "means" not in record:
        return term
    means = numbers_from_json(record["means"], term.width)
    return replace(term, means=means, indicator=expect(record["indicator"], bool))


def write_basis(basis: NodeBasis, count: int, places: Mapping[int, int]) -> State:
    record: State = {
        "factor": places[id(basis.factor)],
        "table": basis.table[:count].tolist(),
        "roughness": basis.roughness[:count].tolist(),
    }
    if basis.factor.levels:
        return record | {"level_nodes": list(basis.level_nodes)}
    return record | {"knots": list(basis.knots), "period": basis.period}


def read_basis(record: State, known: Sequence[Factor]) -> NodeBasis:
    (factor,) = _looked_up([record["factor"]], known, "a curve has an unknown factor")
    misfit = f"the functions of {factor.expression.label} do not fit it"
    count = len(expect(record["table"][0], list))
    table = np.array([numbers_from_json(row, count) for row in expect(record["table"], list)])
    roughness = np.array(numbers_from_json(record["roughness"], len(table)))
    require(1 < count <= _MOST_NODES and len(table) < count and np.all(roughness > 0), misfit)
    if factor.levels:
        nodes = tuple(expect(node, int) for node in expect(record["level_nodes"], list))
        require(len(nodes) == len(factor.levels) and -1 <= min(nodes) <= max(nodes) < count, misfit)
        return NodeBasis(factor, table, roughness, level_nodes=nodes)
    knots = numbers_from_json(record["knots"], count)
    period = None if record["period"] is None else numbers_from_json([record["period"]], 1)[0]
    is_rising = np.all(np.diff(knots) > 0)
    require(factor.width == 1 and is_rising and (period is None or period > 0), misfit)
    return NodeBasis(factor, table, roughness, knots, period)


def write_smooth_term(term: SmoothTerm, places: Mapping[NodeBasis, int]) -> State:
    return {"label": term.label, "bases": [places[b] for b in term.bases], "width": term.width}


def read_smooth_term(record: State, known: Sequence[NodeBasis]) -> SmoothTerm:
    label = expect(record["label"], str)
    bases = _looked_up(record["bases"], known, f"{label} has unknown functions")
    most = math.prod(len(basis.table) for basis in bases)
    fits = len(bases) == len(set(bases)) in (1, 2) and 0 < expect(record["width"], int) <= most
    require(fits, f"{label} does not fit its functions")
    return SmoothTerm(label, bases, record["width"])


def _looked_up[Part](saved: JsonValue, known: Sequence[Part], otherwise: str) -> tuple[Part, ...]:
    places = [expect(place, int) for place in expect(saved, list)]
    require(all(0 <= place < len(known) for place in places), otherwise)
    return tuple(known[place] for place in places)


def _per_factor(saved: JsonValue, factors: Sequence[Factor]) -> tuple[tuple[float, ...], ...]:
    """Read a number for each column of each numeric factor, or nothing at all."""
    widths = (
        [0 if factor.levels else factor.width for factor in factors] if expect(saved, list) else []
    )
    return tuple(numbers_from_json(*pair) for pair in zip(saved, widths, strict=True))
