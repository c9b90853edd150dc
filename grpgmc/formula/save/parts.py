"""An encoder's parts as JSON, written and read side by side."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import get_args

import numpy as np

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
        return record | {"width": factor.width}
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
        return Factor(expression, record["width"], depends_on_rows=depends)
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
    places = [expect(place, int) for place in expect(record["factors"], list)]
    require(all(0 <= place < len(known) for place in places), f"{label} has an unknown factor")
    factors = tuple(known[place] for place in places)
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


def _per_factor(saved: JsonValue, factors: Sequence[Factor]) -> tuple[tuple[float, ...], ...]:
    """Read a number for each column of each numeric factor, or nothing at all."""
    widths = (
        [0 if factor.levels else factor.width for factor in factors] if expect(saved, list) else []
    )
    return tuple(numbers_from_json(*pair) for pair in zip(saved, widths, strict=True))
