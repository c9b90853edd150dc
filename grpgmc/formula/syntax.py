"""The formula's own operators: from text to a list of terms."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

from grpgmc.formula.expressions import QUOTED, Expression
from grpgmc.formula.scope import Scope
from grpgmc.formula.transforms import CURVE

MAX_TERMS = 200_000
MAX_ORDER = 10
_MAX_DEPTH = 50
_OPERATOR = re.compile(r"\.\.\.|…|\*\*|%in%|[-+*/:^()~|]")
_WORD = re.compile(r"`[^`]*`|(?:::|[\w.]|[^\x00-\x7f\s])+")
_BRACKET = re.compile(rf"{QUOTED}|[()\[\]{{}}~,]")
_SPECIAL = re.compile(r"(?:survival::|mgcv::)?(cbind|Surv|strata|s) *\(")
_KEYWORD = re.compile(r"([\w.]+)\s*=(?!=)\s*(.*)", re.DOTALL)
_SURV_ARGUMENTS = ("time", "time2", "event")
_USUAL_CENSORING = "type=.(right|counting)."

Term = tuple[Expression, ...]
Terms = dict[frozenset[str], Term]  # Keyed so that a:b and b:a are one term.


@dataclass(frozen=True)
class Response:
    """The left side: one expression, or the arguments of ``cbind`` or ``Surv``."""

    label: str
    columns: tuple[Expression, ...]
    is_survival: bool = False


@dataclass(frozen=True)
class Curve:
    """The curve of a smooth term."""

    line: Expression
    is_named: bool  # False if it comes from s(.) alone.


@dataclass(frozen=True)
class Formula:
    """A parsed formula, with its terms in the order written."""

    text: str
    response: Response
    terms: tuple[Term, ...]
    offsets: tuple[Expression, ...]
    strata: tuple[Expression, ...]
    intercept: bool
    curves: Mapping[str, Curve]  # By the code of each.

    def predictors(self) -> list[Expression]:
        """Return each distinct expression that a term uses."""
        return list({part.code: part for term in self.terms for part in term}.values())

    def expressions(self) -> list[Expression]:
        return [*self.response.columns, *self.predictors(), *self.offsets, *self.strata]

    def variables(self) -> list[Hashable]:
        return list(dict.fromkeys(name for part in self.expressions() for name in part.variables))


def parse(text: str, scope: Scope, reserved: Iterable[str] = ()) -> Formula:
    """Parse a formula. ``.`` stands for the columns that are neither response nor reserved."""
    if not isinstance(text, str):
        raise TypeError(f"formula must be text such as 'y ~ a + b', not {type(text).__name__}.")
    tildes = [match.start() for match in _BRACKET.finditer(text) if match.group() == "~"]
    if not tildes or not text[: tildes[0]].strip():
        raise ValueError(f"the formula {text!r} has no response. Write it as 'y ~ a + b'.")
    response = _response(text[: tildes[0]].strip(), scope)
    operands = _Operands(scope, {*reserved, *(v for y in response.columns for v in y.variables)})
    everything, intercept = operands.parse(text[tildes[0] + 1 :])
    roles: dict[str, list[Term]] = {"": [], "offset": [], "strata": []}
    lines = {term[0].code for term in everything if len(term) == 1}
    for term in everything:
        curves = [operands.curves[part.code] for part in term if part.code in operands.curves]
        if curves and len(term) > 1:
            raise ValueError(
                f"s({curves[0].line.label}) cannot be part of an interaction. "
                f"Cross the line {curves[0].line.label}, or a spline such as ns(x, 3)."
            )
        if curves and curves[0].line.code not in lines:  # As in "s(.) - id".
            continue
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
        operands.curves,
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
    if not match or _end_of_brackets(text, match.end() - 1) != len(text):
        return "", []
    if text in scope.table.names or (match[1] == "s" and callable(scope.env.get("s"))):
        return "", []
    inside, depth, commas = text[match.end() : -1], 0, [-1]
    for mark in _BRACKET.finditer(inside):
        depth += (mark.group() in "([{") - (mark.group() in ")]}")
        if mark.group() == "," and depth == 0:
            commas.append(mark.start())
    arguments = [inside[a + 1 : b].strip() for a, b in pairwise([*commas, len(inside)])]
    return match[1], list(filter(None, arguments))


def _response(text: str, scope: Scope) -> Response:
    name, arguments = _call(text, scope)
    if name not in ("cbind", "Surv"):
        return Response(text, (scope.expression(text),))
    named = [match.groups() if (match := _KEYWORD.match(a)) else ("", a) for a in arguments]
    if name == "Surv":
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
    return Response(text, columns, name == "Surv")


class _Operands:
    """Says what each operand on the right side stands for."""

    def __init__(self, scope: Scope, taken: set[Hashable]) -> None:
        self.scope, self.taken = scope, taken
        self.strata: dict[str, list[Expression]] = {}  # The arguments of each strata().
        self.curves: dict[str, Curve] = {}

    def parse(self, text: str) -> tuple[list[Term], bool]:
        """Return the terms, and whether there is an intercept."""
        for token in _tokens(text):  # First, because "." leaves out their columns.
            if _call(token, self.scope)[0] == "strata":
                self(token)
        parser = _Parser(text, self)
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
        if len(arguments) != 1 or _KEYWORD.match(arguments[0]):
            raise ValueError(
                f"cannot read {text}. Write s(x) or s(.), with no options: the penalty chooses "
                "how much a curve bends. For a spline of a set size, write ns(x, 4)."
            )
        is_named, parts = arguments != ["."], []
        for line in [self.scope.expression(arguments[0])] if is_named else self("."):
            curve = Expression(f"s({line.label})", f"{CURVE}({line.code})", line.variables)
            if is_named or curve.code not in self.curves:
                self.curves[curve.code] = Curve(line, is_named)
            parts += [line, curve]
        return parts


def _tokens(text: str) -> Iterator[str]:
    """Split into operators and operands. An operand keeps its brackets: ``f(a + b)[0]``."""
    position = 0
    while position < len(text):
        start = position
        if text[position].isspace():
            position += 1
            continue
        if match := _OPERATOR.match(text, position):
            position = match.end()
        elif _WORD.match(text, position):
            position = _end_of_operand(text, position)
        else:
            raise ValueError(
                f"cannot read the formula at {text[position : position + 20]!r}. Put arithmetic "
                "and comparisons inside I(), and unusual column names inside backticks."
            )
        yield text[start:position]


def _end_of_operand(text: str, position: int) -> int:
    while True:
        if match := _WORD.match(text, position):
            position = match.end()
        elif match := re.compile(r" *[(\[]").match(text, position):
            position = _end_of_brackets(text, match.end() - 1)
        else:
            return position


def _end_of_brackets(text: str, start: int) -> int:
    depth = 0
    for match in _BRACKET.finditer(text, start):
        depth += (match.group() in "([{") - (match.group() in ")]}")
        if depth == 0:
            return match.end()
    raise ValueError(f"the bracket at {text[start : start + 20]!r} in the formula is never closed.")


class _Parser:
    """Recursive descent that loops over sums, so that length never deepens the stack."""

    def __init__(self, text: str, operand: Callable[[str], list[Expression]]) -> None:
        self.tokens = ["", *reversed(list(_tokens(text)))]
        self.operand = operand
        self.intercept = True
        self.subtracting = False
        self.depth = 0

    def parse(self) -> list[Term]:
        terms = self.sum() if self.tokens[-1] else {}
        if self.tokens[-1]:
            raise _unexpected(self.tokens[-1])
        return list(terms.values())

    def accept(self, *operators: str) -> str:
        return self.tokens.pop() if self.tokens[-1] in operators else ""

    def sum(self) -> Terms:
        terms: Terms = {}
        outer, sign = self.subtracting, self.accept("+", "-") or "+"
        while sign:
            if sign == "+":
                sign = self.accept("-") or sign
            self.subtracting = outer != (sign == "-")
            for key, term in self.product().items():
                if sign == "+":
                    terms.setdefault(key, term)
                else:
                    terms.pop(key, None)
            sign = self.accept("+", "-")
        self.subtracting = outer
        return terms

    def product(self) -> Terms:
        terms = self.nesting()
        while operator := self.accept("*", "/"):
            right = self.nesting()
            crossed = _cross(terms if operator == "*" else _joined(terms), right)
            terms = _union(terms, right, crossed) if operator == "*" else _union(terms, crossed)
        return terms

    def nesting(self) -> Terms:
        terms = self.interaction()
        while self.accept("%in%"):
            terms = _cross(terms, _joined(self.interaction()))
        return terms

    def interaction(self) -> Terms:
        terms = self.power()
        while self.accept(":"):
            terms = _cross(terms, self.power())
        return terms

    def power(self) -> Terms:
        terms = base = self.atom()
        if self.accept("^", "**"):
            order = self.tokens[-1]
            if not re.fullmatch("[1-9][0-9]{0,5}", order):
                raise ValueError(
                    f"'^' in a formula needs a positive whole number, but got {order!r}. "
                    "For a power of a variable, write I(x^0.5)."
                )
            self.tokens.pop()
            for _ in range(min(int(order), len(base)) - 1):
                terms = _union(terms, _cross(terms, base))
        return terms

    def atom(self) -> Terms:
        if self.accept("("):
            self.depth += 1
            if self.depth > _MAX_DEPTH:
                raise ValueError(f"the formula nests brackets more than {_MAX_DEPTH} deep.")
            terms = self.sum()
            if not self.accept(")"):
                raise _unexpected(self.tokens[-1])
            self.depth -= 1
            return terms
        if number := self.accept("0", "1"):
            self.intercept = (number == "1") != self.subtracting
            return {}
        if not self.tokens[-1] or _OPERATOR.fullmatch(self.tokens[-1]):
            raise _unexpected(self.tokens[-1])
        parts = self.operand(self.tokens.pop())
        if self.subtracting:  # "- s(x)" takes away the curve, and leaves the line.
            parts = [part for part in parts if part.code.startswith(f"{CURVE}(")] or parts
        return {frozenset([part.code]): (part,) for part in parts}


def _unexpected(token: str) -> ValueError:
    if token == "|":
        return ValueError(
            "random effects such as (1 | group) are not supported. "
            "Write C(group) for a penalised effect of each level."
        )
    if token in ("...", "…"):
        return ValueError("'...' is not part of a formula. Write '.' for all the other columns.")
    if not token:
        return ValueError("the formula ends too early: a term or a closing bracket is missing.")
    return ValueError(
        f"unexpected {token!r} in the formula. Join terms with '+', and put column names "
        "that contain spaces or signs inside backticks."
    )


def _union(*sets: Terms) -> Terms:
    """Join sets of terms, with lower orders first as in R."""
    terms: Terms = {}
    for other in sets:
        for key, term in other.items():
            terms.setdefault(key, term)
    return dict(sorted(terms.items(), key=lambda item: len(item[0])))


def _joined(terms: Terms) -> Terms:
    """Return the one interaction of everything in ``terms``."""
    parts = {part.code: part for term in terms.values() for part in term}
    return {frozenset(parts): tuple(parts.values())} if parts else {}


def _cross(left: Terms, right: Terms) -> Terms:
    if not left or not right:
        raise ValueError("':', '*' and '/' need a variable on each side. For arithmetic, use I().")
    terms: Terms = {}
    for left_key, first in left.items():
        for right_key, second in right.items():
            if (key := left_key | right_key) not in terms:
                terms[key] = first + tuple(part for part in second if part.code not in left_key)
                if len(key) > MAX_ORDER:
                    raise ValueError(f"an interaction may join at most {MAX_ORDER} variables.")
        if len(terms) > MAX_TERMS:
            raise ValueError(
                f"crossing {len(left):,} terms with {len(right):,} makes the design too large: "
                f"the limit is {MAX_TERMS:,} interactions. Cross fewer variables."
            )
    return terms
