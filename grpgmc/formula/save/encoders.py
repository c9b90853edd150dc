"""Writing an encoder as JSON, and rebuilding it without running any of it."""

import ast
import copy
import inspect
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from types import NoneType, SimpleNamespace

import numpy as np

from grpgmc.design import Encoder
from grpgmc.formula.builtin.transforms import TRANSFORMS
from grpgmc.formula.coding.assembly import wants_sparse
from grpgmc.formula.coding.bases import NodeBasis, SmoothTerm
from grpgmc.formula.coding.encoder import FormulaEncoder
from grpgmc.formula.coding.factors import Factor
from grpgmc.formula.evaluate.evaluator import CallerObjects, Evaluator
from grpgmc.formula.evaluate.programs import transform_calls
from grpgmc.formula.parse.expressions import Env, called, imported
from grpgmc.formula.save import parts
from grpgmc.formula.save.format_one import migrated, with_padded_levels
from grpgmc.inputs.state import State, expect, require
from grpgmc.matrix_design import MatrixEncoder

_DAMAGE = (ValueError, TypeError, AttributeError, LookupError, SyntaxError, ArithmeticError)
_MOST_COLUMNS = 20_000_000  # A damaged file must not fill the memory with their names.


def encoder_to_dict(encoder: Encoder) -> State:
    """Return plain JSON values from which either kind of encoder can be rebuilt."""
    if isinstance(encoder, MatrixEncoder):
        return encoder.to_dict()
    assert isinstance(encoder, FormulaEncoder)
    factors = {id(factor): factor for term in encoder.terms for factor in term.factors}
    places = {key: place for place, key in enumerate(factors)}
    bases = _functions_in_use(encoder)
    basis_places = {basis: place for place, basis in enumerate(bases)}
    state = {
        "kind": "formula",
        "version": 2,
        "variables": [parts.write_variable(*pair) for pair in encoder.variables.items()],
        "constants": copy.deepcopy(encoder.evaluator.constants),
        "factors": list(map(parts.write_factor, factors.values())),
        "bases": [parts.write_basis(basis, count, places) for basis, count in bases.items()],
        "terms": [
            parts.write_smooth_term(term, basis_places)
            if isinstance(term, SmoothTerm)
            else parts.write_term(term, places)
            for term in encoder.terms
        ],
        "offsets": list(map(parts.write_factor, encoder.offsets)),
        "responses": list(map(parts.write_factor, encoder.responses)),
        "offset": encoder.offset,
        "weights": encoder.weights,
        "fills": encoder.fills,
    }
    return state | ({"strata": parts.write_strata(encoder.strata)} if encoder.strata else {})


def _functions_in_use(encoder: FormulaEncoder) -> dict[NodeBasis, int]:
    """Count each basis's functions up to the roughest that a term has. A file needs no others."""
    counts: dict[NodeBasis, int] = {}
    for term in encoder.terms:
        if isinstance(term, SmoothTerm):
            for basis, last in zip(term.bases, term.functions.max(axis=0).tolist(), strict=False):
                counts[basis] = max(counts.get(basis, 0), last + 1)
    return counts


def encoder_from_dict(state: State, env: Env | None = None, response: str = "") -> Encoder:
    """Rebuild either kind of encoder. ``env`` holds the user's functions that its formula calls.

    ``response`` is the layout's, which is all that files before format 3 say of the response.
    """
    try:
        if expect(state, dict)["kind"] == "matrix":
            return MatrixEncoder.from_dict(state, response)
        require(state["kind"] == "formula", f"unknown kind {state['kind']!r}")
        if expect(state.get("version", 1), int) == 1:
            state = migrated(state)
        require(state["version"] == 2, f"unknown version {state['version']}")
        return _formula_encoder(with_padded_levels(state), env or {}, response)
    except (*_DAMAGE, RecursionError, MemoryError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(f"the saved description of the columns is damaged: {reason}.") from None


def _formula_encoder(state: State, env: Env, left_side: str) -> FormulaEncoder:
    factors = list(map(parts.read_factor, expect(state["factors"], list)))
    bases = [parts.read_basis(item, factors) for item in expect(state.get("bases", []), list)]
    constants = json.loads(json.dumps(expect(state["constants"], dict), allow_nan=False))
    encoder = FormulaEncoder(
        variables=dict(map(parts.read_variable, expect(state["variables"], list))),
        terms=tuple(
            parts.read_smooth_term(item, bases)
            if "bases" in item
            else parts.read_term(item, factors)
            for item in expect(state["terms"], list)
        ),
        offsets=tuple(map(parts.read_factor, expect(state["offsets"], list))),
        offset=expect(state["offset"], str, bool),
        weights=expect(state.get("weights"), str, NoneType),
        evaluator=Evaluator(CallerObjects(), constants),
        strata=parts.read_strata(state["strata"]) if "strata" in state else None,
        fills=expect(state.get("fills", False), bool),
        responses=tuple(map(parts.read_factor, expect(state.get("responses", []), list))),
        left_side=left_side,
    )
    _check(encoder)
    computed = [factor for factor in encoder.factors() if not factor.expression.is_column]
    _check_constants(computed, constants)
    nodes = (node for factor in computed for node in ast.walk(factor.expression.tree()))
    names = {ast.unparse(node) for node in nodes if isinstance(node, ast.Name | ast.Attribute)}
    names.update(re.findall(r"[\w.]+(?= *\()", left_side))
    given = {name: env[name] for name in names if name in env}
    return replace(encoder, evaluator=Evaluator(_undotted(given), constants, frozenset(given)))


def _check(encoder: FormulaEncoder) -> None:
    require(encoder.terms, "there are no terms")
    width = sum(term.width for term in encoder.terms)
    require(width <= _MOST_COLUMNS, "there are too many columns")
    terms = [term for term in encoder.terms if not isinstance(term, SmoothTerm)]
    wants_sparse(terms, 1)
    require(
        all(not f.levels and f.width == 1 for f in encoder.offsets), "an offset is not one number"
    )
    require(
        not encoder.fills or all(term.means is not None for term in terms), "a term has no means"
    )
    for factor in encoder.factors():
        known = all(name in encoder.variables for name in factor.expression.variables)
        require(known, f"{factor.expression.label} has an unknown variable")


def _check_constants(factors: Sequence[Factor], constants: State) -> None:
    for factor in factors:
        for call in transform_calls(factor.expression.tree()):
            own = expect(constants[ast.unparse(call)], dict)
            inspect.signature(TRANSFORMS[str(called(call))].apply).bind(None, **own)
            for value in own.values():
                require(value is None or np.asarray(value).dtype.kind in "fib", "a constant is odd")


def _undotted(given: Env) -> CallerObjects:
    """Let ``{"pd.cut": pd.cut}`` serve the code ``pd.cut(…)``, and give no more of the module."""
    root = SimpleNamespace()
    for path in sorted(given, key=len, reverse=True):
        *modules, name = path.split(".")
        holder = root
        for module in modules:
            holder = vars(holder).setdefault(module, SimpleNamespace())
        vars(holder).setdefault(name, imported(given[path]))
    return CallerObjects(vars(root))
