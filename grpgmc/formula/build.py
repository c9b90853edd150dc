"""The way in: a formula and data become a design."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from grpgmc import families
from grpgmc.design import Design, Partitions
from grpgmc.families.base import Family
from grpgmc.formula.blueprint import Source, draw_up, learn_transforms
from grpgmc.formula.evaluation import Evaluator
from grpgmc.formula.partitions import is_dask, partitioned_design, refuse_what_needs_rows
from grpgmc.formula.reading import Reader
from grpgmc.formula.scope import Scope, caller_variables
from grpgmc.formula.syntax import Formula, parse
from grpgmc.inputs.rows import RowOptions
from grpgmc.inputs.table import Table
from grpgmc.response import with_response


def formula_design(
    formula: str,
    data: Any,
    *,
    family: str | Family | None = None,
    weights: Any = None,
    offset: Any = None,
    row_groups: Any = None,
    intercept: bool = True,
    missing: str | None = None,
    env: Mapping[str, Any] | None = None,
    reserved: Iterable[str] = (),
) -> Design | Partitions:
    """Build the design of a formula. ``.`` leaves out the ``reserved`` columns."""
    if env is not None and not isinstance(env, Mapping):
        raise TypeError(f"env must be a dict of names, but is of type {type(env).__name__}.")
    options = RowOptions(weights, offset, row_groups, missing)
    streamed = is_dask(data)
    table = Table(data._meta if streamed else data)
    scope = Scope(
        table, caller_variables() if env is None else env, None if streamed else table.count
    )
    reserved = [*options.columns(), *reserved]
    parsed = parse(formula, scope, reserved)
    family = _family(parsed, family)
    # Where a constant cancels, factors are coded as if the intercept were there, as in R.
    parsed = replace(
        parsed, intercept=(parsed.intercept and bool(intercept)) or not family.has_intercept
    )
    reader = Reader(parsed, Evaluator(scope.objects), options, family, scope.vectors)
    if streamed:
        refuse_what_needs_rows(family, options)
        for name in reserved:
            table.require(name)
        return partitioned_design(reader, data, reserved)
    chunk, sample = reader.read(table)
    sample.census.report(missing)
    learn_transforms(parsed.response.columns, reader.evaluator, Source.of(chunk))
    response, chunk, sample = reader.respond(chunk, sample)
    blueprint = draw_up(parsed, reader.evaluator, Source.of(chunk, sample.census.dropped), options)
    layout = replace(blueprint.layout, intercept=parsed.intercept and family.has_intercept)
    return replace(
        blueprint.design(chunk, sample, response.y, data),
        layout=with_response(layout, family, response),
        variables=chunk.frame(sample.index),
        indexed=table.index is not None,
        row_groups=sample.group_numbers(),
    )


def _family(formula: Formula, given: str | Family | None) -> Family:
    """Return the family asked for, or the one that the formula implies."""
    is_survival = formula.response.is_survival
    family = families.named(("cox" if is_survival else "gaussian") if given is None else given)
    if family.name != "cox" and is_survival:
        raise ValueError(
            f"{formula.response.label} needs family='cox', not {family.name!r}. Leave family out."
        )
    if family.name != "cox" and formula.strata:
        raise ValueError(
            "strata() needs a Cox model, with Surv(time, event) as the response. For an "
            "intercept in each level, add the factor as a term and name it in unpenalized."
        )
    return family
