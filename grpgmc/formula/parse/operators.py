"""The formula's own operators: from the text of the right side to a list of terms."""

import re
from collections.abc import Callable, Iterable, Iterator

from grpgmc.formula.parse.expressions import (
    QUOTED,
    Expression,
    WrittenCurve,
    is_implied,
    is_smooth,
    term_label,
)

# These stop a mistyped formula before it fills the memory or the stack.
MAX_TERMS = 200_000
MAX_ORDER = 10
_MAX_DEPTH = 50
MAX_PAIRS = 25_000  # Those of 224 variables. Each λ looks at every pair in every row.
_SMOOTH = "s()"  # In the key of a curve or a surface, beside its variables.
_OPERATOR = re.compile(r"\.\.\.|…|\*\*|%in%|[-+*/:^()~|]")
_WORD = re.compile(r"`[^`]*`|(?:::|[\w.]|[^\x00-\x7f\s])+")
BRACKET = re.compile(rf"{QUOTED}|[()\[\]{{}}~,]")

type WrittenTerm = tuple[Expression, ...]
type Terms = dict[frozenset[str], WrittenTerm]  # Keyed so that a:b and b:a are one term.


def tokens(text: str) -> Iterator[str]:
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
            position = end_of_brackets(text, match.end() - 1)
        else:
            return position


def end_of_brackets(text: str, start: int) -> int:
    depth = 0
    for match in BRACKET.finditer(text, start):
        depth += (match.group() in "([{") - (match.group() in ")]}")
        if depth == 0:
            return match.end()
    raise ValueError(f"the bracket at {text[start : start + 20]!r} in the formula is never closed.")


class Parser:
    """Recursive descent that loops over sums, so that length never deepens the stack."""

    def __init__(self, text: str, operand: Callable[[str], list[Expression]]) -> None:
        self.tokens = ["", *reversed(list(tokens(text)))]
        self.operand = operand
        self.intercept = True
        self.subtracting = False
        self.depth = 0

    def parse(self) -> list[WrittenTerm]:
        terms = self.sum() if self.tokens[-1] else {}
        if self.tokens[-1]:
            raise _unexpected(self.tokens[-1])
        _limit_pairs(terms)
        return list(terms.values())

    def accept(self, *operators: str) -> str:
        return self.tokens.pop() if self.tokens[-1] in operators else ""

    def sum(self) -> Terms:
        terms: Terms = {}
        outer = self.subtracting
        sign = self.accept("+", "-") or "+"
        while sign:
            if sign == "+":
                sign = self.accept("-") or sign
            self.subtracting = outer != (sign == "-")
            (_add if sign == "+" else _remove)(terms, self.product())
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
            parts = [part for part in parts if isinstance(part, WrittenCurve)] or parts
        return {_key([part]): (part,) for part in parts}


def _key(term: Iterable[Expression]) -> frozenset[str]:
    return frozenset([part.key for part in term] + [_SMOOTH] * is_smooth(term))


def _add(terms: Terms, others: Terms) -> None:
    """Add terms. One that is written out takes the place of the same from ``s(.)``."""
    for key, term in others.items():
        if key not in terms or (is_implied(terms[key]) and not is_implied(term)):
            terms[key] = term


def _remove(terms: Terms, others: Terms) -> None:
    """Remove terms with their curves or surfaces, and a variable from all that ``s(.)`` gave."""
    for key in others:
        terms.pop(key, None)
        terms.pop(key | {_SMOOTH}, None)
    variables = {code for key in others if len(key) == 1 for code in key}
    for key in [key for key in terms if _SMOOTH in key and key & variables]:
        if is_implied(part for part in terms[key] if part.key in variables):
            del terms[key]


def _unexpected(token: str) -> ValueError:
    if token == "|":
        return ValueError(
            "random effects such as (1 | group) are not supported. "
            "To keep each group's rows in one fold and allow for them in standard errors, pass "
            "row_groups='group'. For a penalised effect of each level, add the term C(group)."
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
        _add(terms, other)
    return dict(sorted(terms.items(), key=lambda item: len(item[1])))


def _joined(terms: Terms) -> Terms:
    """Return the one interaction of everything in ``terms``."""
    parts = {part.key: part for term in _whole(terms).values() for part in term}
    return {_key(parts.values()): tuple(parts.values())} if parts else {}


def _whole(terms: Terms) -> Terms:
    """Let ``s(x)`` stand for its line too, as it does in an interaction."""
    lines = {key - {_SMOOTH} for key, term in terms.items() if _SMOOTH in key and len(term) == 1}
    return {key: term for key, term in terms.items() if key not in lines}


def _limit_pairs(terms: Terms) -> None:
    if sum(_SMOOTH in key and len(term) > 1 for key, term in terms.items()) > MAX_PAIRS:
        raise ValueError(
            f"the formula has more than {MAX_PAIRS:,} pairs, which is the limit. Fit s(.) first, "
            "and cross the variables that it selects, as in 's(.) + (s(a) + s(b) + f)^2'."
        )


def _cross(left: Terms, right: Terms) -> Terms:
    if not left or not right:
        raise ValueError("':', '*' and '/' need a variable on each side. For arithmetic, use I().")
    terms: Terms = {}
    seconds = _whole(right)
    has_surfaces = any(_SMOOTH in key for key in (*left, *right))
    for left_key, first in _whole(left).items():
        for right_key, second in seconds.items():
            key = left_key | right_key
            is_curve = _SMOOTH in key and len(key) == 2  # A variable makes no pair with itself.
            if key not in terms and not is_curve:
                terms[key] = _product(first, second)
        if has_surfaces and len(terms) > MAX_PAIRS:
            _limit_pairs(terms)
        if len(terms) > MAX_TERMS:
            raise ValueError(
                f"crossing {len(left):,} terms with {len(right):,} makes the design too large: "
                f"the limit is {MAX_TERMS:,} interactions. Cross fewer variables."
            )
    return terms


def _product(first: WrittenTerm, second: WrittenTerm) -> WrittenTerm:
    parts = {part.key: part for part in first}
    for part in second:
        if part.key not in parts or isinstance(part, WrittenCurve):
            parts[part.key] = part
    if len(parts) > 2 and is_smooth(parts.values()):
        label = term_label(parts.values())
        raise ValueError(
            f"{label} joins {len(parts)} variables, but an interaction with s() in it is a surface "
            "of two. Write pairs, as in (s(a) + s(b) + f)^2, or cross the variables without s()."
        )
    if len(parts) > MAX_ORDER:
        raise ValueError(f"an interaction may join at most {MAX_ORDER} variables.")
    return tuple(parts.values())
