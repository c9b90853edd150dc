"""Compiling an expression, and deciding whether code from a saved file may run."""

import ast
from collections.abc import Collection
from functools import lru_cache
from types import CodeType

from grpgmc.formula.expressions import called
from grpgmc.formula.functions import FUNCTIONS, NUMPY_CONSTANTS, NUMPY_FUNCTIONS, TYPES
from grpgmc.formula.transforms import TRANSFORMS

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
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    return [call for call in calls if called(call) in TRANSFORMS]


def _call(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])


class _Rewriter(ast.NodeTransformer):
    """Routes transforms to their learnt constants, and arithmetic through floats."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if (name := called(node)) not in TRANSFORMS:
            return self.generic_visit(node)
        key = ast.Constant(ast.unparse(node))
        inputs = map(self.visit, split_arguments(node)[0])
        return _call("_transform", ast.Constant(name), key, *inputs)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, _ARITHMETIC):
            sign = ast.Constant(type(node.op).__name__)
            node.left, node.right = (_call("_operand", x, sign) for x in (node.left, node.right))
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
