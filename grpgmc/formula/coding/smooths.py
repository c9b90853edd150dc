"""Learning the curves of ``s(x)`` and ``s(.)``, and the range to which their variables are held."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from grpgmc.design import Smooth
from grpgmc.formula.builtin import curves
from grpgmc.formula.builtin.knots import Hats, learn_hats
from grpgmc.formula.builtin.summaries import Learner
from grpgmc.formula.builtin.transforms import CURVE
from grpgmc.formula.coding.bases import NodeBasis, SmoothTerm
from grpgmc.formula.coding.factors import Factor
from grpgmc.formula.evaluate.evaluator import Evaluator
from grpgmc.formula.parse.expressions import Expression, WrittenCurve, period_of
from grpgmc.formula.parse.operators import WrittenTerm
from grpgmc.formula.parse.syntax import Formula

_VALUES_TO_BEND = 3  # Through two values there is only a line.
_VALUES_FOR_A_CURVE = 3  # In s(.), a column with fewer stays straight.


@dataclass(frozen=True)
class LearntOperands:
    """What the rows show of a formula's operands."""

    factors: Mapping[str, Factor]  # By the code of each that is not in s().
    hats: Mapping[str, Hats | None]  # Of the numbers in curves and surfaces, by their `key`.

    def shown(self, term: WrittenTerm) -> WrittenTerm:
        """Return a term as its label has it, without the ``s()`` that ``s(.)`` gives a factor."""
        return tuple(part.plain if self.factors[part.plain.code].levels else part for part in term)

    def basis(self, part: Expression, functions: curves.Functions) -> NodeBasis:
        """Tie some functions on a number's knots to that number."""
        hats = self.hats[part.key]
        assert hats is not None
        return NodeBasis(
            self.factors[part.plain.code], *functions, tuple(hats.knots.tolist()), period_of(part)
        )


def smooth_numbers(formula: Formula, factors: Mapping[str, Factor]) -> list[Expression]:
    """Return the operands that need knots, and refuse those that cannot be smoothed."""
    numbers = {}
    for part in {part.code: part for term in formula.smooth_terms() for part in term}.values():
        factor = factors[part.plain.code]
        label = part.plain.label
        if factor.levels:
            is_flag = all(isinstance(level, bool | None) for level in factor.levels)
            if isinstance(part, WrittenCurve) and part.is_named and (part.period or not is_flag):
                raise ValueError(
                    f"the variable in {part.label} must be numeric, but it is a factor. "
                    f"Write {label} without s(), or convert it to numbers."
                )
        elif factor.width > 1:
            raise ValueError(
                f"a curve or a surface takes one column for each variable, but {label} has "
                f"{factor.width}. Write s() of the variable itself."
            )
        else:
            numbers[part.key] = part
    return list(numbers.values())


def learn_knots(part: Expression, factor: Factor, evaluator: Evaluator) -> Learner[Hats | None]:
    return evaluator.learn_from(learn_hats(period_of(part)), CURVE, [factor.expression], part.label)


def clamped(formula: Formula, operands: LearntOperands) -> LearntOperands:
    """Hold each variable of ``s()`` to its training range, in whichever term it is."""
    factors = dict(operands.factors)
    for curve in formula.curves():
        if not curve.period and (hats := operands.hats.get(curve.key)):
            limits = (float(hats.knots[0]), float(hats.knots[-1]))
            factors[curve.line.code] = replace(factors[curve.line.code], limits=limits)
    return replace(operands, factors=factors)


def make_curves(
    terms: Mapping[int, WrittenTerm], operands: LearntOperands, signs: Mapping[str, int]
) -> tuple[dict[int, SmoothTerm], dict[str, Smooth], list[str]]:
    """Return the curves by their places in the formula, what a layout says of them, and notes."""
    labels = {term[0].code: term[0].label for term in terms.values() if len(term) == 1}
    made = {}
    described = {}
    notes = []
    for place, (curve, *others) in terms.items():
        if others or not isinstance(curve, WrittenCurve):
            continue
        hats = operands.hats.get(curve.key)
        if hats is None or len(hats.knots) < _least_knots(curve):
            if curve.is_named:
                notes.append(f"{curve.line.label} has too few different values for a curve.")
            continue
        sign = signs.get(curve.key, 0)
        unsigned = None
        if curve.period:
            functions = curves.number_margin(hats, is_cyclic=True)
        elif sign:
            functions, unsigned = curves.monotone_curve(hats)
        else:
            functions = curves.free_curve(hats)
        roughness = tuple(functions.roughness.tolist())
        made[place] = SmoothTerm(curve.label, (operands.basis(curve, functions),), len(roughness))
        line = None if curve.period else labels[curve.line.code]
        described[curve.label] = Smooth(line, roughness, sign, unsigned)
    return made, described, notes


def _least_knots(curve: WrittenCurve) -> int:
    return _VALUES_TO_BEND if curve.is_named or curve.period else _VALUES_FOR_A_CURVE
