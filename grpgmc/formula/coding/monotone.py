"""What the ``signs`` option means for curves and surfaces: a monotone effect must stay so."""

from collections.abc import Hashable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from grpgmc.errors import listed
from grpgmc.formula.evaluate.chunks import Variable
from grpgmc.formula.parse.expressions import (
    Expression,
    WrittenCurve,
    is_implied,
    is_smooth,
    term_label,
)
from grpgmc.formula.parse.syntax import Formula
from grpgmc.options import Signs


def keep_monotone(
    formula: Formula, signs: Signs | None, variables: Mapping[Hashable, Variable]
) -> tuple[Formula, dict[str, int], list[str]]:
    """Leave the signed variables' pairs out of ``s(.)^2``, and refuse what else would bend them.

    Also return each signed operand's sign, by its `key`, and any notes.
    """
    if signs is None or not formula.smooth_terms():
        return formula, {}, []
    alone = [term[0] for term in formula.terms if len(term) == 1]
    signed = {part.key: sign for part in alone if (sign := _sign_of(part, signs))}
    owners = {name: part for part in alone if part.key in signed for name in part.variables}
    monotone = [part for part in alone if isinstance(part, WrittenCurve) and part.key in signed]
    for curve in monotone:
        if curve.period:
            raise ValueError(
                f"{curve.label} ends where it starts, so it cannot take a sign. "
                "Give signs as a dict that leaves it out."
            )
    curved = {
        name: curve
        for curve in monotone
        for name in curve.variables
        if variables[name].kind == "number" or not curve.line.is_column  # s(.) has factors too.
    }
    terms = []
    unpaired: dict[str, None] = {}
    for term in formula.terms:
        is_surface = len(term) > 1 and is_smooth(term)
        guarded = owners if is_surface else curved
        touched = [guarded[name] for part in term for name in part.variables if name in guarded]
        if len(term) == 1:
            touched = [part for part in touched if part.key != term[0].key]
        if not touched:
            terms.append(term)
        elif is_surface and is_implied(term):
            unpaired |= dict.fromkeys(part.plain.label for part in touched)
        else:
            label = touched[0].plain.label
            raise ValueError(
                f"signs makes the effect of {label} monotone, which the term "
                f"{term_label(term)} would undo. Remove the term or the sign."
            )
    note = f"In no pair, so as to keep the sign: {listed(unpaired, 10, str)}."
    return replace(formula, terms=tuple(terms)), signed, [note] if unpaired else []


def _sign_of(part: Expression, signs: Signs | None) -> int:
    """Return the sign that is given to a main effect, its curve or one of its columns, or 0."""
    given: list[object] = [signs]
    if isinstance(signs, Mapping | pd.Series):
        labels = {_squeezed(part.label), _squeezed(part.plain.label)}
        column = _squeezed(part.plain.label) + "["
        names = ((_squeezed(name), sign) for name, sign in signs.items())
        given = [
            sign
            for name, sign in names
            if name in labels or (name.startswith(column) and "]:" not in name)
        ]
    return next((1 if x == 1 else -1 for x in given if np.isscalar(x) and x in (1, -1)), 0)


def _squeezed(name: object) -> str:
    return str(name).replace(" ", "")
