"""Rebuilding an encoder from JSON, without running any of it."""

import ast
import inspect
import json
import re
from collections.abc import Mapping, Sequence
from types import NoneType
from typing import Any

import numpy as np

from grpgmc.design import Encoder
from grpgmc.formula.assembly import wants_sparse
from grpgmc.formula.encoder import FormulaEncoder
from grpgmc.formula.evaluation import Evaluator
from grpgmc.formula.expressions import called
from grpgmc.formula.factors import Factor
from grpgmc.formula.programs import transform_calls
from grpgmc.formula.records import (
    State,
    read_factor,
    read_strata,
    read_term,
    read_variable,
    require,
)
from grpgmc.formula.transforms import TRANSFORMS
from grpgmc.inputs.state import expect
from grpgmc.matrix_design import MatrixEncoder

_DAMAGE = (
    ValueError,
    TypeError,
    LookupError,
    SyntaxError,
    ArithmeticError,
    RecursionError,
    MemoryError,
)


def encoder_from_dict(
    state: Any, env: Mapping[str, Any] | None = None, response: str = ""
) -> Encoder:
    """Rebuild either kind of encoder. ``env`` holds the user's functions that its formula calls.

    ``response`` is the layout's, which is all that files before format 3 say of the response.
    """
    try:
        if expect(state, dict)["kind"] == "matrix":
            return MatrixEncoder.from_dict(state, response)
        require(state["kind"] == "formula", f"unknown kind {state['kind']!r}")
        return _formula_encoder(state, env or {}, response)
    except _DAMAGE as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(f"the saved description of the columns is damaged: {reason}.") from None


def _formula_encoder(state: State, env: Mapping[str, Any], left_side: str) -> FormulaEncoder:
    variables = dict(read_variable(expect(item, dict)) for item in expect(state["variables"], list))
    factors, offsets = (
        [read_factor(expect(item, dict)) for item in expect(state[key], list)]
        for key in ("factors", "offsets")
    )
    terms = tuple(read_term(expect(item, dict), factors) for item in expect(state["terms"], list))
    require(terms, "there are no terms")
    wants_sparse(terms, 1)
    require(all(not f.levels and f.width == 1 for f in offsets), "an offset is not one number")
    constants = json.loads(json.dumps(expect(state["constants"], dict), allow_nan=False))
    strata = read_strata(expect(state["strata"], dict)) if "strata" in state else None
    responses = tuple(
        read_factor(expect(item, dict)) for item in expect(state.get("responses", []), list)
    )
    factors += [*responses, *(strata.factors if strata else ())]
    computed = [factor for factor in factors + offsets if not factor.expression.is_column]
    for factor in factors + offsets:
        known = all(name in variables for name in factor.expression.variables)
        require(known, f"{factor.expression.label} has an unknown variable")
    _check_constants(computed, constants)
    version = expect(state.get("version", 1), int)
    fills = expect(state.get("fills", False), bool)
    require(version in (1, 2), f"unknown version {version}")
    require(not fills or all(term.means is not None for term in terms), "a term has no means")
    evaluator = Evaluator(
        _used(computed, env)
        | {name: env[name] for name in re.findall(r"[\w.]+(?= *\()", left_side) if name in env},
        constants,
        trusted=False,
        format_one=version == 1,
    )
    offset = expect(state["offset"], str, bool)
    return FormulaEncoder(
        variables,
        terms,
        tuple(offsets),
        offset,
        expect(state.get("weights"), str, NoneType),
        evaluator,
        strata,
        fills,
        responses,
        left_side,
    )


def _check_constants(factors: Sequence[Factor], constants: State) -> None:
    for factor in factors:
        for call in transform_calls(factor.expression.tree()):
            own = expect(constants[ast.unparse(call)], dict)
            inspect.signature(TRANSFORMS[str(called(call))].apply).bind(None, **own)
            for value in own.values():
                require(value is None or np.asarray(value).dtype.kind in "fib", "a constant is odd")


def _used(factors: Sequence[Factor], env: Mapping[str, Any]) -> dict[str, Any]:
    """Return the entries of ``env`` that the code names."""
    nodes = (node for factor in factors for node in ast.walk(factor.expression.tree()))
    names = {ast.unparse(node) for node in nodes if isinstance(node, ast.Name | ast.Attribute)}
    return {name: env[name] for name in names if name in env}
