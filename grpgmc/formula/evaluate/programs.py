"""Compiling an expression, and deciding whether code from a saved file may run."""

import ast
from collections.abc import Collection
from functools import lru_cache
from types import CodeType

from grpgmc.formula.builtin.functions import FUNCTIONS, NUMPY_CONSTANTS, NUMPY_FUNCTIONS, TYPES
from grpgmc.formula.builtin.transforms import TRANSFORMS
from grpgmc.formula.parse.expressions import Expression, called, calls_in

_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow)
_HARMLESS = (
    *(ast.Constant, ast.List, ast.Tuple, ast.Load, ast.keyword, ast.Call, ast.Compare, ast.cmpop),
    *(ast.BinOp, ast.UnaryOp, ast.unaryop, ast.BitAnd, ast.BitOr, *_ARITHMETIC),
)
_COLUMN_ATTRIBUTES = {
    *("abs", "astype", "between", "clip", "isin", "round", "str", "lower", "upper"),
    *("fillna", "isna", "isnull", "notna", "notnull", "where", "mask"),
    *("len", "strip", "startswith", "endswith"),
    *("dt", "year", "quarter", "month", "day", "days", "dayofweek", "dayofyear", "hour", "minute"),
}


def split_arguments(call: ast.Call) -> tuple[list[ast.expr], list[ast.expr]]:
    """Return a transform's data arguments, and its positional options."""
    inputs = TRANSFORMS[str(called(call))].inputs or len(call.args)
    return call.args[:inputs], call.args[inputs:]


def transform_calls(tree: ast.AST) -> list[ast.Call]:
    return [call for call in calls_in(tree) if called(call) in TRANSFORMS]


def _call(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])


class _Rewriter(ast.NodeTransformer):
    """Routes transforms to their learnt constants, and arithmetic through floats."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if called(node) in TRANSFORMS:
            return _call("_transform", ast.Constant(ast.unparse(node)))
        return self.generic_visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, _ARITHMETIC):
            sign = ast.Constant(type(node.op).__name__)
            node.left = _call("_operand", node.left, sign)
            node.right = _call("_operand", node.right, sign)
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.USub):
            node.operand = _call("_negated", node.operand)
        return node


@lru_cache(maxsize=1024)
def compiled(code: str) -> CodeType:
    tree = _Rewriter().visit(ast.parse(code, mode="eval"))
    return compile(ast.fix_missing_locations(tree), "<formula>", "eval")


def forbidden(node: ast.AST, given: Collection[str]) -> str | None:
    """Return the first piece of code that is neither built in nor among the ``given`` names."""
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Call) and called(node) in TRANSFORMS:
        children = [*split_arguments(node)[0]]  # Its options are never evaluated again.
    elif isinstance(node, ast.Name):
        return None if node.id in {"Q", *FUNCTIONS, *TYPES, *given} else node.id
    elif isinstance(node, ast.Attribute):
        path = ast.unparse(node)
        if path in given or path.removeprefix("np.") in NUMPY_FUNCTIONS | NUMPY_CONSTANTS:
            return None
        if node.attr not in _COLUMN_ATTRIBUTES or isinstance(node.value, ast.Name):
            return path
    elif not isinstance(node, _HARMLESS):
        return ast.unparse(node) or type(node).__name__
    return next((found for child in children if (found := forbidden(child, given))), None)


def is_row_wise(tree: ast.expr) -> bool:
    """Say whether code is built-in throughout, and so cannot look at other rows."""
    pooling = (
        call for call in calls_in(tree) if ast.unparse(call.func).split(".")[-1] in ("c", "isin")
    )
    pooled = (node for call in pooling for node in [*call.args, *(k.value for k in call.keywords)])
    return not forbidden(tree, ()) and not any(
        Expression.of_tree(node, "").variables for node in pooled
    )
