"""The way in: a formula and data become a design."""

import ast
import copy
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from functools import partial

from grpgmc import families
from grpgmc.design import Design, Partitions, RawRows
from grpgmc.families.base import Family
from grpgmc.formula.coding.blueprint import TrainingRows, draw_up, learn_transforms
from grpgmc.formula.coding.encoder import FormulaEncoder
from grpgmc.formula.evaluate.chunks import Chunk
from grpgmc.formula.evaluate.comparisons import occurring, refuse_absent
from grpgmc.formula.evaluate.evaluator import CallerObjects, Evaluator
from grpgmc.formula.evaluate.programs import transform_calls
from grpgmc.formula.evaluate.reading import Reader
from grpgmc.formula.parse.expressions import Env
from grpgmc.formula.parse.scope import Scope, caller_variables
from grpgmc.formula.parse.syntax import Formula, parse
from grpgmc.formula.partitions import header, is_dask, partitioned_design, refuse_what_needs_rows
from grpgmc.inputs.columns import RowValues
from grpgmc.inputs.rows import MissingRule, RowOptions, RowRules
from grpgmc.inputs.table import Frame, Table
from grpgmc.options import Signs
from grpgmc.response import RESPONSE_FIELDS, with_response


def formula_design(
    formula: str,
    data: Frame,
    *,
    family: str | Family | None = None,
    weights: RowValues = None,
    offset: RowValues = None,
    row_groups: RowValues = None,
    intercept: bool = True,
    missing: MissingRule | None = None,
    env: Env | None = None,
    reserved: Iterable[str] = (),
    signs: Signs | None = None,
) -> Design | Partitions:
    """Build the design of a formula. ``.`` leaves out the ``reserved`` columns.

    ``signs`` is the model's option, which makes the curves of its variables monotone.
    """
    signs = copy.copy(signs)  # Folds read it later.
    options = RowOptions(weights, offset, row_groups, missing)
    scope = _scope(data, env)
    reserved = [*options.columns(), *reserved]
    parsed = parse(formula, scope, reserved)
    family = _family(parsed, family)
    # Where a constant cancels, factors are coded as if the intercept were there, as in R.
    parsed = replace(
        parsed, intercept=(parsed.intercept and bool(intercept)) or not family.has_intercept
    )
    reader = Reader(parsed, Evaluator(CallerObjects(scope.objects)), options, family, scope.vectors)
    if not is_dask(data):
        return _design_in_memory(reader, scope.table, signs)
    refuse_what_needs_rows(parsed, family, options)
    for name in reserved:
        scope.table.require(name)
    return partitioned_design(reader, data, reserved, signs)


def used_variables(formula: str, data: Frame, env: Env | None = None) -> Env:
    """Return just those entries of ``env``, by default the caller's, that a formula uses."""
    scope = _scope(data, env)
    parse(formula, scope)
    return CallerObjects(scope.used)


def _scope(data: Frame, env: Env | None) -> Scope:
    if env is None:
        env = caller_variables()
    if not isinstance(env, Mapping):
        raise TypeError(f"env must be a dict of names, but is of type {type(env).__name__}.")
    if is_dask(data):
        return Scope(header(data), env, None)
    table = Table(data)
    return Scope(table, env, table.count)


def _family(formula: Formula, given: str | Family | None) -> Family:
    """Return the family asked for, or the one that the formula implies."""
    is_survival = formula.response.is_survival
    family = families.named(("cox" if is_survival else "gaussian") if given is None else given)
    if is_survival and family.response_call != "Surv":
        raise ValueError(
            f"{formula.response.label} needs family='cox', not {family.name!r}. Leave family out."
        )
    if (censored := formula.response.censored) is not None:
        family = _with_causes(family, censored)
    if formula.strata and not family.takes_strata:
        raise ValueError(
            "strata() needs a Cox model, with Surv(time, event) as the response. For an "
            "intercept in each level, add the factor as a term and name it in unpenalized."
        )
    return family


def _with_causes(family: Family, censored: Hashable) -> Family:
    """Return the family of competing risks, with the options of any family object given."""
    options = {} if family is families.FAMILIES["cox"] else family.options
    if (given := options.get("censored")) not in (None, censored):
        raise ValueError(f"The formula has censored={censored!r}, but the family has {given!r}.")
    return replace(families.CompetingRisks(**options), censored=censored)


def _design_in_memory(reader: Reader, table: Table, signs: Signs | None) -> Design:
    formula = reader.formula
    evaluator = reader.evaluator
    options = reader.options
    chunk, sample = reader.read(table)
    sample.census.report(options.missing)
    tests = reader.label_tests()
    refuse_absent(tests, occurring(tests, evaluator, chunk.whole or chunk))
    learn_transforms(formula.response.columns, evaluator, TrainingRows.of(chunk))
    reader = reader.coded(chunk)
    response, chunk, sample = reader.respond(chunk, sample)
    rows = TrainingRows.of(chunk, sample.census.dropped)
    blueprint = draw_up(formula, evaluator, rows, options.rules(), signs)
    layout = replace(blueprint.layout, intercept=formula.intercept and reader.family.has_intercept)
    return replace(
        blueprint.design(chunk, sample, response.y, table.snapshot()),
        layout=with_response(layout, reader.family, response),
        variables=chunk.frame(sample.index),
        indexed=table.index is not None,
        row_groups=sample.group_numbers(),
        raw=RawRows(chunk.afresh(), reader.response(chunk), sample.offset, sample.index),
        relearn=partial(_learnt_again, formula, evaluator.objects, signs),
    )


def _learnt_again(
    formula: Formula, objects: CallerObjects, signs: Signs | None, design: Design
) -> Design:
    """Make a design's columns afresh from its raw rows. Only the response's constants stay."""
    earlier = design.layout.encoder
    assert isinstance(earlier, FormulaEncoder)
    assert design.raw is not None and isinstance(design.raw.predictors, Chunk)
    chunk = replace(design.raw.predictors.afresh(), weights=design.weights)
    calls = (
        ast.unparse(call) for y in formula.response.columns for call in transform_calls(y.tree())
    )
    evaluator = Evaluator(
        objects,
        constants={code: earlier.evaluator.constants[code] for code in calls},
        row_dependent=frozenset(f.expression.code for f in earlier.factors() if f.depends_on_rows),
    )
    rules = RowRules(earlier.offset, earlier.weights, earlier.fills)
    rows = TrainingRows.of(chunk, earlier=earlier)
    blueprint = draw_up(formula, evaluator, rows, rules, signs)
    kept = {name: getattr(design.layout, name) for name in ("intercept", *RESPONSE_FIELDS)}
    for name in ("columns", "terms"):  # With many surfaces, each fold's own would take 50 MB.
        if getattr(blueprint.layout, name) == getattr(design.layout, name):
            kept[name] = getattr(design.layout, name)
    return replace(
        blueprint.filled_in(design, chunk),
        layout=replace(blueprint.layout, **kept),
        variables=chunk.frame(design.index),
    )
