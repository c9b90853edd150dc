"""The functions that a formula may call by their names in R, with R's arguments."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
import patsy

type Operand = Any  # What a formula's code hands a function: a Series, an array or a number.
type Option = Any  # What the user wrote for an option.

_R_NAMES = "abs cos exp expm1 floor log10 log1p log2 round sign sin sqrt tan tanh trunc"
# Each of these works row by row and touches nothing else, so a saved file may call it.
NUMPY_FUNCTIONS = frozenset(
    f"{_R_NAMES} absolute add arccos arccosh arcsin arcsinh arctan arctan2 arctanh cbrt ceil clip "
    "cosh deg2rad divide exp2 fabs floor_divide fmax fmin hypot isfinite isnan log logical_and "
    "logical_not logical_or maximum minimum mod multiply nan_to_num negative power reciprocal "
    "rint sinh square subtract where".split()
)
NUMPY_CONSTANTS = frozenset({"pi", "e", "inf", "nan"})
COMPLETE = "_complete"  # Makes the code inside it missing wherever any of its variables is.


def counted(x: Operand) -> Operand:
    """Count booleans as 0 and 1. numpy would refuse them, or work in half precision."""
    return x.astype(np.float64) if hasattr(x, "dtype") and x.dtype.kind == "b" else x


def _numeric(function: np.ufunc, x: Operand) -> Operand:
    return function(counted(x))


def _log(x: Operand, base: Option = np.e) -> Operand:
    # The logarithms of their own are exact at whole powers, where a quotient may fall short.
    exact = {np.e: np.log, 2: np.log2, 10: np.log10}.get(base) if np.ndim(base) == 0 else None
    return exact(counted(x)) if exact else np.log(counted(x)) / np.log(base)


def _round(x: Operand, digits: Option = 0, *, decimals: Option = None) -> Operand:
    """Take the nearer of the two candidates as they are stored, and the even one in a tie."""
    unit = 10.0 ** np.floor(np.add(digits if decimals is None else decimals, 0.5))
    x = counted(x)
    if np.all(unit <= 1) or getattr(x, "dtype", np.float64) != np.float64:
        return np.round(x, int(np.rint(np.log10(unit))))
    below = np.floor(x * unit)
    lower = below / unit
    upper = np.ceil(x * unit) / unit
    goes_up = (upper - x < x - lower) | ((upper - x == x - lower) & (below % 2 == 1))
    return (below + (goes_up & (upper > lower))) / unit


def _extreme(strict: np.ufunc, lenient: np.ufunc, *values: Operand, na_rm: bool = False) -> Operand:
    return reduce(lenient if na_rm else strict, map(counted, values))


def _ifelse(test: Operand, yes: Operand, no: Operand) -> Operand:
    if isinstance(yes, str) != isinstance(no, str):  # numpy would turn NaN into the text "nan".
        yes = np.asarray(yes, dtype=object)
        no = np.asarray(no, dtype=object)
    return np.where(test.fillna(False) if hasattr(test, "fillna") else test, yes, no)


def _combine(*values: Operand) -> np.ndarray:
    """Join numbers and vectors. Lists stay rows, which is how a caller's matrix is written."""
    is_vector = [isinstance(value, np.ndarray | pd.Series) for value in values]
    return np.hstack(values) if any(is_vector) else np.array(values)


def _same(x: Operand) -> Operand:
    return x


def _categorical(x: Operand) -> pd.Series:
    return pd.Series(x).astype("category")


FUNCTIONS: dict[str, Callable[..., Operand]] = {
    **{name: partial(_numeric, getattr(np, name)) for name in _R_NAMES.split()},
    "ceiling": partial(_numeric, np.ceil),
    "log": _log,
    "round": _round,
    "pmin": partial(_extreme, np.minimum, np.fmin),
    "pmax": partial(_extreme, np.maximum, np.fmax),
    "ifelse": _ifelse,
    "_is_na": pd.isna,
    "I": _same,
    "c": _combine,
    "C": _categorical,
    "factor": _categorical,
    "_negative": operator.neg,
    COMPLETE: _same,
}
TYPES = {"int": int, "float": float, "str": str, "bool": bool}


@dataclass(frozen=True)
class Position:
    """A level's place, counted from 1 as in R; 0 is the last."""

    place: int


CONTRASTS: dict[str, object] = {
    name: getattr(patsy, name)
    for name in ("Treatment", "Sum", "Helmert", "Diff", "Poly", "ContrastMatrix")
}


# R's take the number of levels, n, which the data gives here.
R_CONTRASTS: dict[str, Option] = {
    "contr.treatment": lambda n=None, base=1: patsy.Treatment(Position(base)),
    "contr.SAS": lambda n=None: patsy.Treatment(Position(0)),
    "contr.sum": lambda n=None: patsy.Sum(),
    "contr.helmert": lambda n=None: patsy.Helmert(),
    "contr.poly": lambda n=None, scores=None: patsy.Poly(scores),
}
# R's dotted names, as the code has them. The underscore leaves the plain name to the user.
DOTTED = {name: "_" + name.replace(".", "_") for name in ("is.na", *R_CONTRASTS)}
CONTRASTS |= {DOTTED[name]: function for name, function in R_CONTRASTS.items()}
