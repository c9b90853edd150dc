"""Refusing a comparison with a label that never occurs, which is the same in every row."""

import ast
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import pandas as pd

from grpgmc.errors import listed
from grpgmc.formula.evaluate.chunks import Chunk
from grpgmc.formula.evaluate.evaluator import Evaluator
from grpgmc.formula.parse.expressions import Env, Expression, called, calls_in
from grpgmc.inputs.columns import Label, in_order, plain

type Occurring = set[tuple[str, Label]]  # Labels, each with the code of the values that have it.

_EXAMPLES = 5  # Of the labels that do occur, for the message.


class LabelTest(NamedTuple):
    """Some values, such as a column's, and a label that the code looks for among them."""

    values: Expression
    label: Label


def label_tests(expressions: Iterable[Expression], objects: Env) -> list[LabelTest]:
    """Find each use of ``==``, ``!=``, ``eq``, ``ne`` and ``isin`` with constant labels."""
    tests = []
    for expression in (part for part in expressions if not part.is_column):
        for subject, other in _compared(expression.tree()):
            values = Expression.of_tree(subject, expression.label)
            for label in _constants(other, objects) if values.variables else ():
                if values.is_column or (isinstance(label, str) and label.strip()):
                    tests.append(LabelTest(values, label))
    return tests


def occurring(tests: Iterable[LabelTest], evaluator: Evaluator, chunk: Chunk) -> Occurring:
    """Return the tests' labels that these rows have or cannot rule out, and a few of the others."""
    found = set()
    for values, label in tests:
        try:
            column = evaluator.column(values, chunk)
        except ValueError:  # It cannot be computed on its own.
            found.add((values.code, plain(label)))
            continue
        found |= {(values.code, level) for level in column.levels[:_EXAMPLES]}
        is_time = column.kind == "time" or any(isinstance(k, pd.Timestamp) for k in column.levels)
        is_number = column.kind in ("number", "boolean") and not isinstance(label, str)
        if is_time or is_number or plain(label) in column.levels:
            found.add((values.code, plain(label)))
    return found


def refuse_absent(tests: Iterable[LabelTest], found: Occurring) -> None:
    for values, label in tests:
        if (values.code, plain(label)) not in found:
            known = in_order(level for code, level in found if code == values.code)
            has = f"Its labels include {listed(known)}" if known else "It holds no text"
            if plain(label) is None:
                has = "Blank text is missing, which is.na() finds"
            raise ValueError(
                f"{values.label} looks for {label!r} in {listed(values.variables)}, where it never "
                f"occurs. {has}. Correct the label or, if it is meant, make the column a "
                "pd.Categorical that lists it."
            )


def _compared(tree: ast.expr) -> Iterator[tuple[ast.expr, ast.expr]]:
    for node in ast.walk(tree):
        match node:
            case ast.Compare(left, [ast.Eq() | ast.NotEq()], [right]):
                yield from ((left, right), (right, left))
            case ast.Call(ast.Attribute(ast.Name("np"), "isin"), [left, right]):
                yield left, right
            case ast.Call(ast.Attribute(left, "isin" | "eq" | "ne"), [right]):
                yield left, right


def _constants(node: ast.expr, objects: Env) -> list[Label]:
    """Return the text and numbers that a node stands for, if it is constant."""
    value = objects.get(node.id) if isinstance(node, ast.Name) else None
    with suppress(ValueError, TypeError):
        value = ast.literal_eval(ast.List(calls_in(node)[0].args) if called(node) == "c" else node)
    labels = value if isinstance(value, list | tuple | set | frozenset) else [value]
    return [label for label in labels if isinstance(label, str | int | float)]
