"""The way in: a formula and data become a design."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from grpgmc.design import Design, Partitions
from grpgmc.formula.blueprint import Source, draw_up
from grpgmc.formula.chunks import Variable, read_sample
from grpgmc.formula.partitions import is_dask, partitioned_design, refuse_what_needs_rows
from grpgmc.formula.scope import Scope, caller_variables
from grpgmc.formula.syntax import parse
from grpgmc.inputs.rows import offset_source
from grpgmc.inputs.table import Table


def formula_design(
    formula: str,
    data: Any,
    *,
    family: str = "gaussian",
    weights: Any = None,
    offset: Any = None,
    intercept: bool = True,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
    reserved: Iterable[str] = (),
) -> Design | Partitions:
    """Build the design of a formula. ``.`` leaves out the ``reserved`` columns."""
    if env is not None and not isinstance(env, Mapping):
        raise TypeError(f"env must be a dict of names, but is of type {type(env).__name__}.")
    streamed = is_dask(data)
    if streamed:
        refuse_what_needs_rows(family, weights, offset)
    table = Table(data._meta if streamed else data)
    scope = Scope(
        table, caller_variables() if env is None else env, None if streamed else table.count
    )
    reserved = [name for name in (weights, offset, *reserved) if isinstance(name, str)]
    parsed = parse(formula, scope, reserved)
    parsed = replace(parsed, intercept=parsed.intercept and bool(intercept))
    if streamed:
        for name in reserved:
            table.require(name)
        return partitioned_design(parsed, scope.objects, data, weights, offset, missing, reserved)
    sample = read_sample(table, parsed.variables(), scope.vectors, weights, offset)
    sample.census.report(missing)
    chunk = sample.chunk
    variables = {name: Variable.of(column) for name, column in chunk.columns.items()}
    source = Source(
        lambda query: query.summarise(chunk), variables, sample.census.dropped, chunk.count, chunk
    )
    blueprint = draw_up(parsed, scope.objects, source, offset_source(offset))
    design = blueprint.design(sample, data, family)
    return replace(design, variables=chunk.frame(sample.index), indexed=table.index is not None)
