"""The Python expressions between a formula's operators."""

import ast
import types
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

type CallerValue = Any  # What one of the caller's variables holds.
type Env = Mapping[str, CallerValue]

QUOTED = r"""`[^`]*`|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""


@dataclass(frozen=True)
class Expression:
    """An operand as typed, and as Python in which each column is ``Q('name')``."""

    label: str
    code: str
    variables: tuple[Hashable, ...]

    @classmethod
    def of_column(cls, name: Hashable, label: str) -> Expression:
        return cls(label, column_code(name), (name,))

    @classmethod
    def of_tree(cls, tree: ast.expr, label: str) -> Expression:
        nodes = [call for call in calls_in(tree) if called(call) == "Q"]
        return cls(label, ast.unparse(tree), tuple(dict.fromkeys(map(column_name, nodes))))

    @property
    def is_column(self) -> bool:
        return len(self.variables) == 1 and self.code == column_code(self.variables[0])

    @property
    def role(self) -> str:
        """Return "offset" or "strata" for those terms, which have no coefficients."""
        head = self.code.partition("(")[0]
        return head if head in ("offset", "strata") else ""

    @property
    def plain(self) -> Expression:
        """The operand without any ``s()``: what is evaluated."""
        return self

    @property
    def key(self) -> str:
        """What ``x`` and ``s(x)`` have in common."""
        return self.code

    def tree(self) -> ast.expr:
        return ast.parse(self.code, mode="eval").body


@dataclass(frozen=True)
class WrittenCurve(Expression):
    """An operand in ``s()``. Its code only tells it from others, and is never run."""

    line: Expression
    period: float | None
    is_named: bool  # False if it comes from s(.).

    @classmethod
    def of(cls, line: Expression, period: float | None, is_named: bool = True) -> WrittenCurve:
        label = f"s({line.label}, period={period:.10g})" if period else f"s({line.label})"
        return cls(label, f"s({line.code}, {period})", line.variables, line, period, is_named)

    @property
    def plain(self) -> Expression:
        return self.line

    @property
    def key(self) -> str:
        """With a period it is a variable of its own, so that a season can stand beside a trend."""
        return self.code if self.period else self.line.code


def period_of(part: Expression) -> float | None:
    return part.period if isinstance(part, WrittenCurve) else None


def term_label(term: Iterable[Expression]) -> str:
    return ":".join(part.label for part in term)


def is_smooth(term: Iterable[Expression]) -> bool:
    """Say whether a term is a curve or a surface."""
    return any(isinstance(part, WrittenCurve) for part in term)


def is_implied(term: Iterable[Expression]) -> bool:
    """Say whether a term comes from ``s(.)``."""
    return any(isinstance(part, WrittenCurve) and not part.is_named for part in term)


def column_code(name: Hashable) -> str:
    return f"Q({name.item() if isinstance(name, np.generic) else name!r})"


def column_name(call: ast.Call) -> Hashable:
    """Return the name in a call of ``Q``."""
    try:
        (argument,) = call.args
        name = ast.literal_eval(argument)
        hash(name)
    except ValueError, TypeError:
        raise ValueError(f"{ast.unparse(call)} must be given one column name in quotes.") from None
    return name


def calls_in(tree: ast.AST) -> list[ast.Call]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.Call)]


def called(node: ast.AST) -> str | None:
    """Return the function's name if ``node`` is a call of a plain name."""
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else None


def imported(value: CallerValue) -> CallerValue:
    """Return what a variable holds, which after Python 3.15's ``lazy import`` is yet to load."""
    is_lazy = type(value) is getattr(types, "LazyImportType", None)
    return value.resolve() if is_lazy else value
