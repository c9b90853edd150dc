"""The Python expressions between a formula's operators, and what they may call."""

import ast
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import patsy

QUOTED = r"""`[^`]*`|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""

# Each of these works row by row and touches nothing else, so a saved file may call it.
_R_NAMES = "abs cos exp expm1 floor log10 log1p log2 round sign sin sqrt tan tanh trunc"
NUMPY_FUNCTIONS = frozenset(
    f"{_R_NAMES} absolute add arccos arccosh arcsin arcsinh arctan arctan2 arctanh cbrt ceil clip "
    "cosh deg2rad divide exp2 fabs floor_divide hypot log logical_and logical_not logical_or "
    "maximum minimum mod multiply negative power reciprocal rint sinh square subtract where".split()
)
NUMPY_CONSTANTS = frozenset({"pi", "e", "inf", "nan"})


def _log(x: Any, base: float | None = None) -> Any:
    return np.log(x) if base is None else np.log(x) / np.log(base)


def _categorical(x: Any) -> pd.Series:
    return pd.Series(x).astype("category")


FUNCTIONS: dict[str, Any] = {name: getattr(np, name) for name in _R_NAMES.split()} | {
    "log": _log,
    "ceiling": np.ceil,
    "pmin": np.minimum,
    "pmax": np.maximum,
    "ifelse": np.where,
    "I": lambda x: x,
    "c": lambda *values: np.array(values),
    "C": _categorical,
    "factor": _categorical,
}
TYPES = {"int": int, "float": float, "str": str, "bool": bool}
CONTRASTS = {
    name: getattr(patsy, name)
    for name in ("Treatment", "Sum", "Helmert", "Diff", "Poly", "ContrastMatrix")
}


@dataclass(frozen=True)
class Expression:
    """An operand as typed, and as Python in which each column is ``Q('name')``."""

    label: str
    code: str
    variables: tuple[Hashable, ...]

    @classmethod
    def of_column(cls, name: Hashable, label: str) -> "Expression":
        return cls(label, column_code(name), (name,))

    @classmethod
    def of_tree(cls, tree: ast.expr, label: str) -> "Expression":
        nodes = [node for node in ast.walk(tree) if called(node) == "Q"]
        return cls(label, ast.unparse(tree), tuple(dict.fromkeys(map(column_name, nodes))))

    @property
    def is_column(self) -> bool:
        return len(self.variables) == 1 and self.code == column_code(self.variables[0])

    @property
    def role(self) -> str:
        """Return "offset" or "strata" for those terms, which have no coefficients."""
        head = self.code.partition("(")[0]
        return head if head in ("offset", "strata") else ""

    def tree(self) -> ast.expr:
        return ast.parse(self.code, mode="eval").body


def column_code(name: Hashable) -> str:
    return f"Q({name.item() if isinstance(name, np.generic) else name!r})"


def column_name(call: Any) -> Hashable:
    """Return the name in a call of ``Q``."""
    try:
        (argument,) = call.args
        name = ast.literal_eval(argument)
        hash(name)
    except (ValueError, TypeError):
        raise ValueError(f"{ast.unparse(call)} must be given one column name in quotes.") from None
    return name


def called(node: ast.AST) -> str | None:
    """Return the function's name if ``node`` is a call of a plain name."""
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else None
