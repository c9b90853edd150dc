"""A formula's parts: its response, terms, curves, offsets and strata."""

import ast
import math
import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from itertools import pairwise

from grpgmc.formula.parse.expressions import Expression, WrittenCurve, is_smooth
from grpgmc.formula.parse.operators import BRACKET, Parser, WrittenTerm, end_of_brackets, tokens
from grpgmc.formula.parse.scope import Scope

_SPECIAL = re.compile(r"(?:survival::|mgcv::)?(cbind|Surv|strata|s) *\(")
_KEYWORD = re.compile(r"([\w.]+)\s*=(?!=)\s*(.*)", re.DOTALL)
_SURV_ARGUMENTS = ("time", "time2", "event")
_USUAL_CENSORING = "type=.(right|counting)."


@dataclass(frozen=True)
class LeftSide:
    """The left side: one expression, or the arguments of ``cbind`` or ``Surv``."""

    label: str
    columns: tuple[Expression, ...]
    is_survival: bool = False
    censored: Hashable = None  # The cause that marks no event, where there are competing risks.


@dataclass(frozen=True)
class Formula:
    """A parsed formula, with its terms in the order written."""

    text: str
    response: LeftSide
    terms: tuple[WrittenTerm, ...]
    offsets: tuple[Expression, ...]
    strata: tuple[Expression, ...]
    intercept: bool
    left_out: tuple[Hashable, ...]  # The columns of a saved index, which "." has skipped.

    def predictors(self) -> list[Expression]:
        """Return each distinct expression that a term uses, without its ``s()``."""
        return list({part.plain.code: part.plain for term in self.terms for part in term}.values())

    def smooth_terms(self) -> list[WrittenTerm]:
        return list(filter(is_smooth, self.terms))

    def curves(self) -> list[WrittenCurve]:
        """Return each distinct operand in ``s()``, whether alone or in a surface."""
        parts = {part.code: part for term in self.terms for part in term}
        return [part for part in parts.values() if isinstance(part, WrittenCurve)]

    def expressions(self) -> list[Expression]:
        return [*self.response.columns, *self.predictors(), *self.offsets, *self.strata]

    def variables(self) -> list[Hashable]:
        return list(dict.fromkeys(name for part in self.expressions() for name in part.variables))


def parse(text: str, scope: Scope, reserved: Iterable[str] = ()) -> Formula:
    """Parse a formula. ``.`` stands for the columns that are neither response nor reserved."""
    if not isinstance(text, str):
        raise TypeError(f"formula must be text such as 'y ~ a + b', not {type(text).__name__}.")
    tildes = [match.start() for match in BRACKET.finditer(text) if match.group() == "~"]
    if not tildes or not text[: tildes[0]].strip():
        raise ValueError(f"the formula {text!r} has no response. Write it as 'y ~ a + b'.")
    response = parse_response(text[: tildes[0]].strip(), scope)
    operands = _Operands(scope, {*reserved, *(v for y in response.columns for v in y.variables)})
    everything, intercept = operands.parse(text[tildes[0] + 1 :])
    roles: dict[str, list[WrittenTerm]] = {"": [], "offset": [], "strata": []}
    for term in everything:
        role = max(part.role for part in term)
        if role and len(term) > 1:
            raise ValueError(
                f"{role}() cannot be part of an interaction. Add it as a term of its own."
            )
        roles[role].append(term)
    if not roles[""]:
        raise ValueError(f"the formula {text!r} has no predictors. Add some, or write '.' for all.")
    offsets = tuple(term[0] for term in roles["offset"])
    strata = {part.code: part for (term,) in roles["strata"] for part in operands.strata[term.code]}
    formula = Formula(
        text,
        response,
        tuple(roles[""]),
        offsets,
        tuple(strata.values()),
        intercept,
        tuple(scope.left_out),
    )
    # The time of entry is no outcome: it is often the age, which may well be a predictor.
    for outcome in response.columns[-2 * response.is_survival :]:
        for part in formula.predictors():
            uses_it = outcome.variables and set(outcome.variables) <= set(part.variables)
            if uses_it and ".shift(" not in part.code:
                raise ValueError(
                    f"the response {outcome.label!r} is among the predictors, in {part.label!r}. "
                    "Remove it from the right of '~'."
                )
    return formula


def _call(text: str, scope: Scope) -> tuple[str, list[str]]:
    """Return the name and arguments of a call that is part of the syntax, such as ``cbind``."""
    match = _SPECIAL.match(text)
    if not match or end_of_brackets(text, match.end() - 1) != len(text):
        return "", []
    if text in scope.table.names or (match[1] == "s" and scope.is_callers_function("s")):
        return "", []
    inside = text[match.end() : -1]
    depth = 0
    commas = [-1]
    for mark in BRACKET.finditer(inside):
        depth += (mark.group() in "([{") - (mark.group() in ")]}")
        if mark.group() == "," and depth == 0:
            commas.append(mark.start())
    arguments = [inside[a + 1 : b].strip() for a, b in pairwise([*commas, len(inside)])]
    return match[1], list(filter(None, arguments))


def parse_response(text: str, scope: Scope) -> LeftSide:
    name, arguments = _call(text, scope)
    if name not in ("cbind", "Surv"):
        return LeftSide(text, (scope.expression(text),))
    named = [match.groups() if (match := _KEYWORD.match(a)) else ("", a) for a in arguments]
    censored = None
    if name == "Surv":
        censored = _censoring_label(
            next((code for key, code in named if key == "censored"), None), text
        )
        named = [pair for pair in named if pair[0] != "censored"]
        named = [pair for pair in named if not re.fullmatch(_USUAL_CENSORING, "=".join(pair))]
        given = {key: code for key, code in named if key}
        free = (key for key in _SURV_ARGUMENTS if key not in given)
        given |= dict(zip(free, [code for key, code in named if not key], strict=False))
        if len(given) != len(named) or len(named) < 2 or given.keys() - set(_SURV_ARGUMENTS):
            raise ValueError(
                f"cannot read {text}. Write Surv(time, event) or Surv(start, stop, event)."
            )
        named = [("", given[key]) for key in _SURV_ARGUMENTS if key in given]
    columns = tuple(replace(scope.expression(code), label=key or code) for key, code in named)
    if not columns or len({column.label for column in columns}) < len(columns):
        raise ValueError(f"the response {text} must list different columns.")
    return LeftSide(text, columns, name == "Surv", censored)


def _censoring_label(code: str | None, text: str) -> Hashable:
    if code is None:
        return None
    try:
        label = ast.literal_eval({"TRUE": "True", "FALSE": "False"}.get(code, code))
    except ValueError, SyntaxError:
        label = None
    if not isinstance(label, str | int | float):
        raise ValueError(
            f"cannot read {text}. Write out the one label of a censored time, as in censored=0 or "
            "censored='none'."
        )
    return label


class _Operands:
    """Says what each operand on the right side stands for."""

    def __init__(self, scope: Scope, taken: set[Hashable]) -> None:
        self.scope = scope
        self.taken = taken
        self.strata: dict[str, list[Expression]] = {}  # The arguments of each strata().
        self.cyclic: dict[str, list[WrittenCurve]] = {}  # By the code of their variable.

    def parse(self, text: str) -> tuple[list[WrittenTerm], bool]:
        """Return the terms, and whether there is an intercept."""
        for token in tokens(text):  # First, because "." leaves out their columns, or wraps them.
            name, arguments = _call(token, self.scope)
            if name == "strata" or (name == "s" and len(arguments) > 1):
                self(token)
        parser = Parser(text, self)
        return parser.parse(), parser.intercept

    def __call__(self, text: str) -> list[Expression]:
        if text == ".":
            return self.scope.others(self.taken)
        name, arguments = _call(text, self.scope)
        if name == "s":
            return self._smooth(text, arguments)
        if name != "strata":
            return [self.scope.expression(text)]
        if not arguments or any(map(_KEYWORD.match, arguments)):
            raise ValueError(f"cannot read {text}. Write strata(f), or strata(f, g).")
        parts = list(map(self.scope.expression, arguments))
        code = f"strata({', '.join(part.code for part in parts)})"
        self.strata[code] = parts
        self.taken.update(name for part in parts for name in part.variables)
        return [Expression(text, code, ())]

    def _smooth(self, text: str, arguments: list[str]) -> list[Expression]:
        """Return the line and the curve of each variable. The data decides which curves stay."""
        options = [_KEYWORD.match(argument) for argument in arguments]
        names = [option and option[1] for option in options]
        if names not in ([None], [None, "period"]) or (arguments[0] == "." and len(names) > 1):
            raise ValueError(
                f"cannot read {text}. Write s(x), s(.) or s(x, period=24), with no other options: "
                "the penalty chooses how much a curve bends. For a spline of a set size, write "
                "ns(x, 4)."
            )
        if arguments == ["."]:
            return [part for line in self(".") for part in self._implied(line)]
        line = self.scope.expression(arguments[0])
        if not options[-1]:
            return [line, WrittenCurve.of(line, None)]
        curve = WrittenCurve.of(line, _period(self.scope.expression(options[-1][2]), text))
        self.cyclic.setdefault(line.code, []).append(curve)
        return [curve]

    def _implied(self, line: Expression) -> list[Expression]:
        """Return what ``s(.)`` makes of a column. It takes up a period that is given elsewhere."""
        if cyclic := self.cyclic.get(line.code):
            return [replace(curve, is_named=False) for curve in cyclic]
        return [line, WrittenCurve.of(line, None, is_named=False)]


def _period(given: Expression, text: str) -> float:
    """Work out a period, which may be arithmetic such as ``2 * pi``."""
    try:
        period = _constant(given.tree())
    except ValueError, TypeError, ArithmeticError:
        period = math.nan
    if not 0 < period < math.inf:
        raise ValueError(f"the period in {text} must be a positive number, as in period=24.")
    return period


def _constant(node: ast.expr) -> float:
    match node:
        case ast.BinOp(left, ast.Mult(), right):
            return _constant(left) * _constant(right)
        case ast.BinOp(left, ast.Div(), right):
            return _constant(left) / _constant(right)
        case ast.Attribute(_, "pi"):
            return math.pi
        case ast.Constant(int() | float() as number) if not isinstance(number, bool):
            return float(number)
    raise ValueError(ast.unparse(node))
