"""Rewriting a formula saved in format 1 so that it means today what it meant then.

Its coefficients were fitted to numpy's functions where formulas now have R's, on complete rows,
with every number a float64, and with text stripped but neither normalised nor respelt.
Format 2 differs from today only in keeping the NULs around a text.
"""

import ast
import copy
from collections.abc import Hashable, Mapping

from grpgmc.formula.builtin.functions import COMPLETE, FUNCTIONS, NUMPY_FUNCTIONS
from grpgmc.formula.parse.expressions import called, column_name
from grpgmc.inputs.columns import plain
from grpgmc.inputs.state import State, label_from_json

_NUMPY_NAMES = {name: name for name in NUMPY_FUNCTIONS & FUNCTIONS.keys()}
_NUMPY_NAMES |= {"pmin": "minimum", "pmax": "maximum", "ifelse": "where"}
_READ_AS = {"number": "{}.astype(float)", "text": "{}.str.strip()"}


def migrated(state: State) -> State:
    """Return the state of a formula's encoder as format 2 would have it."""
    state = copy.deepcopy(state)
    kinds = {label_from_json(variable["name"]): variable["kind"] for variable in state["variables"]}
    rewrite = _Migration(kinds).rewrite
    for variable in state["variables"]:
        variable["utc_in_polars"] = variable["kind"] == "time"
        if "levels" in variable:
            levels = (plain(key) if isinstance(key, str) else key for key in variable["levels"])
            variable["levels"] = list({repr(level): level for level in levels}.values())
    for factor in [*state["factors"], *state["offsets"]]:
        factor["code"] = rewrite(factor["code"])
        _keep_apart(factor, "{}")
        factor["code"] = f"{COMPLETE}({factor['code']})"
    constants = {rewrite(code): own for code, own in state["constants"].items()}
    return state | {"version": 2, "constants": constants}


def with_padded_levels(state: State) -> State:
    """Keep the levels of format 2 that differ from others only by the NULs around them."""
    factors = copy.deepcopy(state["factors"])
    for factor in factors:
        if called(_parsed(factor["code"])) == "Q":
            _keep_apart(factor, "{}.str.strip()")
    return state | {"factors": factors}


def _keep_apart(factor: State, as_given: str) -> None:
    """Rename the levels that today would be cleaned into others, and let the code do the same."""
    text = code = as_given.format(factor["code"])
    for place, level in enumerate(factor.get("levels", ())):
        if isinstance(level, str) and level != plain(level):
            code = f"np.where({text} == {level!r}, {ascii(level)!r}, {code})"
            factor["code"] = code
            factor["levels"][place] = ascii(level)


class _Migration(ast.NodeTransformer):
    def __init__(self, kinds: Mapping[Hashable, str]) -> None:
        self.kinds = kinds

    def rewrite(self, code: str) -> str:
        return ast.unparse(self.visit(_parsed(code)))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = called(node)
        if name == "Q":
            return _parsed(
                _READ_AS.get(self.kinds.get(column_name(node), ""), "{}").format(ast.unparse(node))
            )
        self.generic_visit(node)
        arguments = [*node.args, *(word.value for word in node.keywords)]
        if name == "log" and len(arguments) == 2:
            return _parsed("np.log({}) / np.log({})".format(*map(ast.unparse, arguments)))
        if name in _NUMPY_NAMES:
            node.func = _parsed(f"np.{_NUMPY_NAMES[name]}")
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.USub):  # For a boolean, pandas made it "not".
            return ast.Call(ast.Name("_negative"), [node.operand])
        return node


def _parsed(code: str) -> ast.expr:
    return ast.parse(code, mode="eval").body
