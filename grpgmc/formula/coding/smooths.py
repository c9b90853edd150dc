"""Smooth terms: which variables of ``s(x)`` and ``s(.)`` get a curve beside their line."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import replace

from grpgmc.design import Smooth
from grpgmc.formula.evaluate.chunks import Variable
from grpgmc.formula.evaluate.evaluator import Evaluator
from grpgmc.formula.parse.syntax import Formula

_VALUES_TO_BEND = 3  # Through two values there is only a line.
_VALUES_FOR_A_CURVE = 7  # In s(.), a column with fewer is a code or a count, and stays straight.


def with_numeric_curves(formula: Formula, variables: Mapping[Hashable, Variable]) -> Formula:
    """Drop the curves that ``s(.)`` gives to columns which are not numbers."""
    implied = {code: curve.line for code, curve in formula.curves.items() if not curve.is_named}
    others = {name for name, variable in variables.items() if variable.kind != "number"}
    return _without(
        formula, {code for code, line in implied.items() if line.variables[0] in others}
    )


def choose_curves(
    formula: Formula, evaluator: Evaluator
) -> tuple[Formula, dict[str, Smooth], list[str]]:
    """Keep the learnt curves whose variables have enough values. Return them, and any notes."""
    labels = {term[0].code: term[0].label for term in formula.terms if len(term) == 1}
    curves = {}
    straight = set()
    notes = []
    for code in filter(formula.curves.__contains__, labels):
        written = formula.curves[code]
        line = labels[written.line.code]
        constants = evaluator.constants[code]
        roughness = tuple(constants.pop("roughness"))
        if len(constants["knots"]) >= (
            _VALUES_TO_BEND if written.is_named else _VALUES_FOR_A_CURVE
        ):
            curves[labels[code]] = Smooth(line, roughness)
            continue
        straight.add(code)
        del evaluator.constants[code]
        if written.is_named:
            notes.append(f"{line} has too few different values for a curve.")
    return _without(formula, straight), curves, notes


def _without(formula: Formula, codes: Collection[str]) -> Formula:
    return replace(
        formula, terms=tuple(term for term in formula.terms if term[0].code not in codes)
    )
