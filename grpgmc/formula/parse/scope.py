"""What each name in a formula means: a column, a built-in function, or the caller's own."""

import ast
import builtins
import keyword
import math
import re
import sys
from collections import ChainMap
from collections.abc import Collection, Hashable
from functools import partial, reduce

import numpy as np
import pandas as pd

from grpgmc.formula.builtin.functions import CONTRASTS, DOTTED, FUNCTIONS, NUMPY_FUNCTIONS, TYPES
from grpgmc.formula.builtin.transforms import TRANSFORMS
from grpgmc.formula.parse.expressions import (
    QUOTED,
    CallerValue,
    Env,
    Expression,
    column_code,
    imported,
)
from grpgmc.inputs.columns import RowValues
from grpgmc.inputs.table import Table, is_nameless

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?!\w)"
_NAME = r"(?:[\w.]|[^\x00-\x7f\s])+"
_PACKAGE = r"(?P<package>(?:base|stats|splines|survival)::)"
_TOKEN = re.compile(
    rf"(?P<quoted>{QUOTED})|{_NUMBER}|{_PACKAGE}|(?P<name>{_NAME})|[\^\n&|]|!(?!=)|%in%"
)
# After these keywords a list is never data, even if it happens to have one value per row.
_LIST_OPTION = re.compile(r"((knots|levels|labels|bins|scores)\s*=|\.isin\()\s*$")
_MAX_LITERAL = 100_000  # Longer values would be slow to parse, and are kept as objects.
_SIGNS = {"^": "**", "\n": " "}
# These words bind more loosely than comparisons, as R's signs do and Python's do not.
_LOGIC = {"&": " and ", "|": " or ", "!": " not "}
_R_SPELLINGS = {"TRUE": "True", "FALSE": "False", "NULL": "None", "pi": "np.pi", "Inf": "np.inf"}
_R_SPELLINGS |= {"T": "True", "F": "False", "NA": "np.nan"}
# What to write in place of R's functions that formulas here lack.
_INSTEAD = {
    "cbind": "It can only be the whole left side, as in 'cbind(y1, y2) ~ x'.",
    "strata": "It can only be a term of its own, as in 'Surv(time, event) ~ x + strata(f)'.",
    "s": "It can only be a term of its own. Inside a function, write ns(x, 4).",
    "rcs": "For a restricted cubic spline, write ns(x, 4).",
    "cut": "Write pd.cut(x, bins=[0, 18, 65, 120]), with the edges spelt out.",
    "interaction": "Write a:b.",
    "ordered": "Write C(x), or C(x, Poly) for R's contrasts.",
    "as.numeric": "Convert the column first, with pd.to_numeric or .cat.codes.",
    "as.integer": "Convert the column first, with pd.to_numeric or .cat.codes.",
    "cluster": "Leave it out, and name its column in row_groups=.",
    "frailty": "Name its column in row_groups=, or add the factor as a term.",
    "addNA": "Pass missing='fill', which makes missing a level.",
    "Surv": "It can only be the whole left side, as in 'Surv(time, event) ~ x'.",
}
_CALLABLE = {*FUNCTIONS, *CONTRASTS, *TRANSFORMS, "Q", "offset", "relevel"}


def caller_variables() -> Env:
    """Return the locals and globals of the first frame outside this package."""
    frame = sys._getframe()
    while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] == "grpgmc":
        frame = frame.f_back
    return ChainMap(dict(frame.f_locals), frame.f_globals)


class Scope:
    """Rewrites operands as plain Python, and collects what they take from the caller."""

    def __init__(self, table: Table, env: Env, n_rows: int | None) -> None:
        self.table = table
        self.env = env
        self.n_rows = n_rows
        self.left_out: list[Hashable] = []  # The saved index, where "." has skipped it.
        self.used: dict[str, CallerValue] = {}  # All that the formula takes from the caller.
        self.objects: dict[str, CallerValue] = {}  # Functions and modules, which the encoder keeps.
        self.vectors: dict[Hashable, RowValues] = {}  # One value per row: treated as columns.

    def callers(self, name: str) -> CallerValue:
        """Return the caller's variable, or None, and note that the formula uses it."""
        if name in self.env:
            self.used[name] = imported(self.env[name])
        return self.used.get(name)

    def is_callers_function(self, name: str) -> bool:
        return callable(imported(self.env.get(name))) and callable(self.callers(name))

    def others(self, taken: Collection[Hashable]) -> list[Expression]:
        """Return the columns that ``.`` stands for."""
        skipped = {*taken, *self.table.index_columns()}
        self.left_out = [name for name in self.table.index_columns() if name not in taken]
        names = [name for name in self.table.names if name not in skipped]
        return [Expression.of_column(name, str(name)) for name in names if not self._is_stray(name)]

    def _is_stray(self, name: Hashable) -> bool:
        """Recognise the nameless, empty column that a separator at the end of each line makes."""
        return bool(is_nameless(name) and self.n_rows and self.table.column(name).missing().all())

    def expression(self, text: str) -> Expression:
        if text in self.table.names:
            return Expression.of_column(text, text)
        source = _TOKEN.sub(self._rewrite, text)
        try:
            tree = ast.parse(source.strip(), mode="eval").body
            expression = Expression.of_tree(
                tree if _local_names(text) else _Logic().visit(tree), text
            )
        except (SyntaxError, RecursionError, MemoryError) as error:
            raise ValueError(
                f"cannot read {text!r} in the formula ({getattr(error, 'msg', 'too deep')}). "
                "Inside a function's brackets write Python, and put unusual names in backticks."
            ) from None
        for name in expression.variables:
            if name not in self.vectors:
                self.table.require(name)
        return expression

    def _rewrite(self, match: re.Match[str]) -> str:
        token = match.group()
        if match["quoted"]:
            return column_code(self._named(token[1:-1])) if token[0] == "`" else token
        if match["package"]:
            return ""
        if token == "%in%":
            raise ValueError(
                f"cannot read {match.string!r} in the formula. Inside a function's brackets, "
                'write x.isin(["a", "b"]) for x %in% c("a", "b").'
            )
        if not match["name"]:
            signs = _SIGNS if _local_names(match.string) else _SIGNS | _LOGIC
            return signs.get(token, token)
        before = match.string[: match.start()]
        after = match.string[match.end() :].lstrip()
        if after.startswith("=") and not after.startswith("=="):
            return token.replace(".", "_").lower() if "." in token else token
        if token.startswith(".") and before.endswith((")", "]", "`", "'", '"')):
            return token
        if token in _local_names(match.string):
            return token
        is_call = after.startswith("(")
        if is_call and (function := token.removeprefix("as.")) in _CALLABLE:
            return function
        if (column := self._column(token, is_call)) is not None:
            return column
        if token in DOTTED:
            return DOTTED[token]
        head, dot, rest = token.partition(".")
        if head in _local_names(match.string):
            return token
        if is_call and token in _INSTEAD and not self.is_callers_function(token):
            raise ValueError(f"{token}() is not supported here. {_INSTEAD[token]}")
        is_option = bool(_LIST_OPTION.search(before))
        return self._outside(head, token, is_call, is_option) + dot + rest

    def _named(self, text: str) -> Hashable:
        """Return the name that some text stands for, such as the number 2020."""
        others = (name for name in self.table.names if str(name) == text)
        return text if text in self.table.names else next(others, text)

    def _column(self, token: str, is_call: bool) -> str | None:
        """Match the longest dotted prefix that is a column: ``Sepal.Length.round``."""
        parts = token.split(".")
        for stop in range(len(parts) - is_call, 0, -1):
            name = ".".join(parts[:stop])
            is_numpy = name == "np" and stop < len(parts) and hasattr(np, parts[stop])
            if name in self.table.names and not is_numpy:
                return ".".join([column_code(name), *parts[stop:]])
        return None

    def _outside(self, name: str, token: str, is_call: bool, is_option: bool) -> str:
        if keyword.iskeyword(name) or name == "np" or name in CONTRASTS:
            return name
        if name in self.env:
            return self._from_caller(name, self.callers(name), is_option)
        if name in _R_SPELLINGS:
            return _R_SPELLINGS[name]
        if hasattr(builtins, name) and (is_call or name in TYPES):
            return name
        if is_call and token == name:
            raise ValueError(
                f"the formula calls {token}(), which is not defined. Define it, or pass it in env=."
            )
        if is_call:
            raise ValueError(
                f"the formula calls {token}(), but {name!r} is not imported or defined, and the "
                f"data has no column of that name. {self.table.suggest(name)}"
            )
        raise ValueError(f"the data has no column {token!r}. {self.table.suggest(token)}")

    def _from_caller(self, name: str, value: CallerValue, is_option: bool) -> str:
        if value is np:
            return "np"
        for function in NUMPY_FUNCTIONS if isinstance(value, np.ufunc) else ():
            if value is getattr(np, function):
                return f"np.{value.__name__}"
        shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
        if isinstance(shape, tuple) and shape[:1] == (self.n_rows,) and not is_option:
            if len(shape) > 1:
                raise ValueError(
                    f"the formula uses {name!r}, a whole table with shape {shape}. "
                    "Put its columns in the data, and name them directly."
                )
            self.vectors[name] = value
            return column_code(name)
        try:
            return f"({_literal(value)})"
        except TypeError, ValueError:
            self.objects[name] = value
            return name


class _Logic(ast.NodeTransformer):
    """Makes ``and``, ``or`` and ``not`` work row by row."""

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        name = "logical_and" if isinstance(node.op, ast.And) else "logical_or"
        return reduce(partial(_numpy_call, name), map(self.visit, node.values))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.Not):
            return _numpy_call("logical_not", self.visit(node.operand))
        return self.generic_visit(node)


def _numpy_call(name: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Attribute(ast.Name("np"), name), list(arguments), [])


def _local_names(text: str) -> list[str]:
    """Return the names that a lambda or a comprehension binds."""
    bound = re.findall(r"\blambda\s+(\w[\w\s,]*):|\bfor\s+(\w[\w\s,]*?)\s+in\b", text)
    return [name for pair in bound for name in re.findall(r"\w+", " ".join(pair))]


def _literal(value: CallerValue) -> str:
    """Write a plain value as source, so that the code holds it from then on."""
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    if type(value) is float and not math.isfinite(value):
        return repr(value).replace("inf", "np.inf").replace("nan", "np.nan")
    if value is None or type(value) in (bool, int, float, str):
        return repr(value)
    if isinstance(value, list | tuple | range | np.ndarray) and np.size(value) > _MAX_LITERAL:
        raise TypeError("too long to write out")
    if type(value) is tuple:
        return f"({''.join(_literal(item) + ', ' for item in value)})"
    if type(value) in (list, range):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, np.ndarray | pd.Index) and value.ndim and value.dtype.kind in "fiubUO":
        return f"c({', '.join(map(_literal, value.tolist()))})"
    raise TypeError(type(value))
