"""What an expression's code needs of its columns, judged by the functions that it calls.

pandas makes ``x > 0`` False where x is missing, so a result cannot show that it was computed from
nothing. A missing variable therefore makes the row missing, unless the code deals with it.
"""

import ast
import builtins
import dis
import inspect
import math
import re
import sysconfig
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise
from types import CodeType, FunctionType, MethodType

import numpy as np
import pandas as pd

from grpgmc.formula.builtin.functions import COMPLETE, FUNCTIONS, NUMPY_FUNCTIONS
from grpgmc.formula.evaluate.programs import transform_calls
from grpgmc.formula.parse.expressions import (
    QUOTED,
    CallerValue,
    Env,
    Expression,
    called,
    calls_in,
    imported,
)
from grpgmc.inputs.columns import Label, plain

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
_MAKES_TEXT = {"str", "format", "'str", "'string"}
_READS_CHARACTERS = {".str", "len", "startswith", "endswith"}
_FOLDS_CASE = {"lower", "upper", "casefold", "title"}
# A library's function names much that it does not do, so only the user's own are looked into.
_LIBRARIES = ("<frozen", *map(sysconfig.get_path, ("purelib", "platlib", "stdlib")))


@dataclass(frozen=True)
class Needs:
    """How to hand an expression its columns, and how to find the rows where it has no value."""

    # The parts whose gaps are the expression's, each with whether it can make gaps of its own.
    sources: tuple[tuple[Expression, bool], ...]
    moves: bool  # Whether it takes values from other rows, as a lag does.
    makes_text: bool  # If so, 2 and 2.0 differ.
    reads_characters: bool  # If so, padding counts.
    spellings: Mapping[Label, str]  # How the code writes each label that it names.

    @classmethod
    def of(cls, expression: Expression, objects: Env) -> Needs:
        tree = expression.tree()
        words = _words(tree, objects)
        tests = (call for call in calls_in(tree) if _name(call, objects) in _TESTS)
        tested = {name for call in tests for name in Expression.of_tree(call, "").variables}
        nodes = [
            *_sources(tree, objects),
            *([tree] if tested and not transform_calls(tree) else []),
        ]
        if called(tree) == COMPLETE:
            tested = set()
            nodes = [call for call in calls_in(tree) if called(call) == "Q"]
        sources = {}
        for node in nodes:
            part = Expression.of_tree(node, expression.label)
            if not (part.is_column and part.variables[0] in tested):
                sources[part] = bool(_words(node, objects) & {*_MOVES, "nan"})
        labels = sorted(word[1:] for word in words if word.startswith("'"))
        return cls(
            tuple(sources.items()),
            moves=bool(words & _MOVES),
            makes_text=bool(words & _MAKES_TEXT),
            reads_characters=bool(words & _READS_CHARACTERS) and not words & _FOLDS_CASE,
            spellings={plain(label): label for label in labels},
        )


def _name(call: ast.Call, objects: Env) -> str | None:
    """Name the function that is called, or return None if the user wrote it."""
    first, *attributes = ast.unparse(call.func).split(".")
    if first not in objects or not all(map(str.isidentifier, attributes)):
        return call.func.attr if isinstance(call.func, ast.Attribute) else called(call)
    function = reduce(lambda owner, name: getattr(owner, name, None), attributes, objects[first])
    return None if _written_by_user(function) else getattr(function, "__name__", None)


def _written_by_user(value: CallerValue) -> CallerValue:
    """Return the user's own function, without any decorators, or None for anything else."""
    value = value.func if isinstance(value, partial) else value
    value = value.pyfunc if isinstance(value, np.vectorize) else value
    value = inspect.unwrap(value) if callable(value) else value
    is_python = isinstance(value, FunctionType | MethodType) and hasattr(value, "__code__")
    return value if is_python and not value.__code__.co_filename.startswith(_LIBRARIES) else None


def _sources(node: ast.AST, objects: Env) -> Iterator[ast.expr]:
    """Yield the columns, but stop at a call that deals with missing values."""
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Call) and not transform_calls(node):
        if called(node) == "Q" or _handles(node, objects):
            yield node
            return
        if _name(node, objects) in _CHOICES and node.args:  # A branch not taken may be missing.
            yield node
            test = node.args[0]
            children = [child for child in children if child is test or _hides_gaps(child, objects)]
    for child in children:
        yield from _sources(child, objects)


def _handles(call: ast.Call, objects: Env) -> bool:
    name = _name(call, objects)
    options = {word.arg for word in call.keywords}
    if name in {*_HANDLERS, "replace"} or (name and options & {"na_rm", "na", "fill_value"}):
        return True
    receiver = getattr(call.func, "value", None)
    while isinstance(receiver, ast.Subscript):
        receiver = receiver.value
    if isinstance(receiver, ast.Call) and _name(receiver, objects) in _WINDOWS:
        return True
    functions = (n for n in (call.func, *call.args) if isinstance(n, ast.Lambda) or not calls_in(n))
    return any(_words(node, objects) & _HANDLERS for node in functions)


def _hides_gaps(branch: ast.AST, objects: Env) -> bool:
    compares = any(isinstance(node, ast.Compare) for node in ast.walk(branch))
    return compares or any(_name(call, objects) not in _PASS_NAN_ON for call in calls_in(branch))


def _words(tree: ast.expr, objects: Env) -> set[str]:
    """Return the libraries' functions that code calls, and each 'text that it holds.

    The user's own functions and tables of labels are looked into. What the user has called a
    number, a column or a function never counts.
    """
    without_columns = re.sub(rf"\bQ\((?:{QUOTED})\)", "Q", ast.unparse(tree))
    code = compile(f"[{without_columns}]", "<formula>", "eval")
    known = ChainMap({"np": np, "_is_na": pd.isna}, dict(objects), vars(builtins))
    return set(_words_in_code(code, known, set()))


def _words_in_code(code: CodeType, known: Env, seen: set[CodeType]) -> Iterator[str]:
    """Follow each name to what it holds. Of any other object, only the methods called count."""
    seen.add(code)
    steps = (step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG")
    held = None
    for step, following in pairwise(steps):
        if step.opname in ("LOAD_NAME", "LOAD_GLOBAL", "LOAD_DEREF"):
            held = imported(known.get(step.argval))
        elif step.opname == "LOAD_ATTR" and held is not None:
            held = getattr(held, step.argval, None)
        elif step.opname == "LOAD_ATTR" and step.argval == "str":
            yield ".str"
        elif step.opname == "LOAD_ATTR":
            if (step.arg or 0) & 1 or following.opname == "PUSH_NULL":  # The two forms of a call.
                yield step.argval
        else:
            held = step.argval if step.opname == "LOAD_CONST" else None
        yield from _words_in(held, known, seen)


def _words_in(value: CallerValue, known: Env, seen: set[CodeType]) -> Iterator[str]:
    if isinstance(value, str):
        yield "'" + value
    elif isinstance(value, float) and math.isnan(value):
        yield "nan"
    elif isinstance(value, Mapping | list | tuple | set | frozenset | pd.Series):
        labels = value.index if isinstance(value, pd.Series) else value
        yield from ("'" + label for label in labels if isinstance(label, str))
    elif isinstance(value, CodeType):
        yield from _words_in_code(value, known, seen)
    elif function := _written_by_user(value):
        if (code := function.__code__) not in seen:
            cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
            closure = {name: cell.cell_contents for name, cell in cells}
            known = ChainMap(closure, function.__globals__, vars(builtins))
            yield from _words_in_code(code, known, seen)
    elif callable(value):
        yield getattr(value, "__name__", "")
