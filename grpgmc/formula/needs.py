"""What an expression's code needs of its columns, judged by the names that it uses.

pandas makes ``x > 0`` False where x is missing, so a result cannot show that it was computed from
nothing. A missing variable therefore makes the row missing, unless the code deals with it.
"""

import ast
import sysconfig
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import CodeType
from typing import Any

import pandas as pd

from grpgmc.formula.expressions import Expression, called
from grpgmc.formula.functions import FUNCTIONS, NUMPY_FUNCTIONS
from grpgmc.formula.programs import transform_calls
from grpgmc.inputs.columns import plain

_TESTS = {"isna", "isnull", "notna", "notnull", "isnan", "isfinite", "_is_na"}
_FILLS = {"fillna", "nan_to_num", "combine_first", "ffill", "bfill", "interpolate", "fmin", "fmax"}
_FILLS |= {"nanmax", "nanmin", "nanmean", "nansum"}
_WINDOWS = {"rolling", "expanding", "ewm", "groupby"}
_MOVES = {"shift", "diff", "pct_change", "roll", *_WINDOWS}
_HANDLERS = _TESTS | _FILLS | _MOVES
_CHOICES = {"ifelse", "where", "mask"}
_PASS_NAN_ON = (
    {"Q", *FUNCTIONS, *NUMPY_FUNCTIONS} - _CHOICES - {"logical_and", "logical_or", "logical_not"}
)
_MAKES_TEXT = {"str", "string", "format"}
_READS_CHARACTERS = {".str", "len", ".startswith", ".endswith"}
_FOLDS_CASE = {"lower", "upper", "casefold", "title"}
# A library's function names much that it does not do, so only the user's own are looked into.
_LIBRARIES = (sysconfig.get_path("purelib"), sysconfig.get_path("platlib"))


@dataclass(frozen=True)
class Needs:
    """How to hand an expression its columns, and how to find the rows where it has no value."""

    # The parts whose gaps are the expression's, each with whether it can make gaps of its own.
    sources: tuple[tuple[Expression, bool], ...]
    moves: bool  # Whether it takes values from other rows, as a lag does.
    makes_text: bool  # If so, 2 and 2.0 differ.
    reads_characters: bool  # If so, padding counts.
    spellings: Mapping[Any, str]  # How the code writes each label that it names.

    @classmethod
    def of(cls, expression: Expression, objects: Mapping[str, Any]) -> Needs:
        tree = expression.tree()
        words = set(_words(tree, objects))
        names = {word.removeprefix(".") for word in words if not word.startswith("'")}
        literals = sorted(word[1:] for word in words if word.startswith("'"))
        calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
        tests = (call for call in calls if _name(call) in _TESTS)
        tested = {name for call in tests for name in Expression.of_tree(call, "").variables}
        sources = []
        for node in [
            *_sources(tree, objects),
            *([tree] if tested and not transform_calls(tree) else []),
        ]:
            part = Expression.of_tree(node, expression.label)
            if not (part.is_column and part.variables[0] in tested):
                own = {word.removeprefix(".") for word in _words(node, objects)}
                sources.append((part, bool(own & {*_MOVES, "nan"})))
        return cls(
            tuple(dict.fromkeys(sources)),
            moves=bool(names & _MOVES),
            makes_text=bool({*names, *literals} & _MAKES_TEXT),
            reads_characters=bool(words & _READS_CHARACTERS) and not names & _FOLDS_CASE,
            spellings={plain(literal): literal for literal in literals},
        )


def _name(call: ast.Call) -> str | None:
    return call.func.attr if isinstance(call.func, ast.Attribute) else called(call)


def _sources(node: ast.AST, objects: Mapping[str, Any]) -> Iterator[ast.expr]:
    """Yield the columns, but stop at a call that deals with missing values."""
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Call) and not transform_calls(node):
        if called(node) == "Q" or _handles(node, objects):
            yield node
            return
        if _name(node) in _CHOICES and node.args:  # A branch that is not taken may be missing.
            yield node
            test = node.args[0]
            children = [child for child in children if child is test or _hides_gaps(child)]
    for child in children:
        yield from _sources(child, objects)


def _handles(call: ast.Call, objects: Mapping[str, Any]) -> bool:
    receiver = getattr(call.func, "value", None)
    options = {word.arg for word in call.keywords}
    if _name(call) in {*_HANDLERS, "replace"} or options & {"na_rm", "na", "fill_value"}:
        return True
    while isinstance(receiver, ast.Subscript):
        receiver = receiver.value
    if isinstance(receiver, ast.Call) and _name(receiver) in _WINDOWS:
        return True
    functions = (n for n in (call.func, *call.args) if isinstance(n, ast.Name | ast.Lambda))
    return any(w.removeprefix(".") in _HANDLERS for n in functions for w in _words(n, objects))


def _hides_gaps(branch: ast.AST) -> bool:
    return any(
        isinstance(node, ast.Compare)
        or (isinstance(node, ast.Call) and _name(node) not in _PASS_NAN_ON)
        for node in ast.walk(branch)
    )


def _words(tree: ast.AST, objects: Mapping[str, Any]) -> Iterator[str]:
    """Yield each name, .attribute and 'text in the code, and in the caller's objects there."""
    quoted = {id(n.args[0]) for n in ast.walk(tree) if isinstance(n, ast.Call) and called(n) == "Q"}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            yield node.id
            yield from _words_in(objects.get(node.id), 2)
        elif isinstance(node, ast.Attribute):
            yield "." + node.attr
        elif isinstance(node, ast.Constant) and id(node) not in quoted:
            yield from _words_in(node.value, 0)


def _words_in(value: Any, depth: int) -> Iterator[str]:
    """Look into a table of labels or a function, and ``depth`` steps into what that refers to."""
    if isinstance(value, str):
        yield "'" + value
    elif isinstance(value, Mapping | list | tuple | set | frozenset | pd.Series):
        for item in value.index if isinstance(value, pd.Series) else value:
            yield from _words_in(item, 0)
    elif isinstance(value, CodeType):
        for name in value.co_names:
            yield from (name, "." + name)
        yield from _words_in(value.co_consts, 0)
    elif depth and isinstance(code := getattr(value, "__code__", None), CodeType):
        if code.co_filename.startswith(_LIBRARIES):
            return
        yield from _words_in(code, 0)
        known = getattr(value, "__globals__", {})
        cells = [cell.cell_contents for cell in getattr(value, "__closure__", None) or ()]
        for other in [*cells, *(known.get(name) for name in code.co_names)]:
            yield from _words_in(other, depth - 1)
