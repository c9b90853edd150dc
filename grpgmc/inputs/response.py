"""The response as numbers that its family can take."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from grpgmc.arrays import Vector
from grpgmc.design import Layout
from grpgmc.errors import listed
from grpgmc.inputs.columns import Column
from grpgmc.inputs.rows import Sample, refuse_infinite
from grpgmc.inputs.table import Rows, Table, is_table
from grpgmc.inputs.text import as_numbers

if TYPE_CHECKING:
    from grpgmc.families.base import Family, Response

Classes = tuple[Any, Any]


def response_columns(rows: Rows, y: Any) -> dict[Hashable, Column]:
    """Read a matrix model's y: one value or row per row, or the names of columns of X."""
    if isinstance(rows, Table) and is_list_of_names(y, rows):
        return {name: rows.column(name) for name in y}
    if is_table(y):
        table = Table(y, "y")
        for name in table.names:
            table.column(name)
        return {name: rows.aligned(table.data[name], f"{name!r} of y") for name in table.names}
    if isinstance(y, list | tuple) and len(y) and pd.api.types.is_list_like(y[0]):
        y = np.array(y, dtype=object)
    if len(getattr(y, "shape", ())) == 2 and y.shape[1] > 1:
        y = np.asarray(y) if isinstance(y, np.matrix) else y
        return {f"y{k}": rows.aligned(y[:, k], "y") for k in range(y.shape[1])}
    name = y if isinstance(y, str) else getattr(y, "name", None)
    return {name if isinstance(name, str) and name else "y": rows.lookup(y, "y")}


def is_list_of_names(y: Any, table: Table) -> bool:
    """Tell a list of columns' names from a label for each row."""
    is_short = isinstance(y, list | tuple) and 0 < len(y) != table.count
    return is_short and all(isinstance(name, str) and name in table.names for name in y)


def read_response(
    family: "Family", columns: Mapping[Hashable, Column], name: str, sample: Sample
) -> tuple["Response", Sample]:
    """Let the family read the sample's response. Rows of no trials then leave the sample."""
    if hasattr(family, "read"):
        response = family.read(columns, name, sample.weights)
    else:
        from grpgmc.families.base import Response

        (column,) = columns.values()
        y, classes = code_response(column, name, family.name, sample.weights is not None)
        response = Response(y, sample.weights, classes)
    rows = (
        np.ones(len(response.y), dtype=bool) if response.weights is None else response.weights > 0
    )
    sample = replace(sample, weights=response.weights).take(rows)
    return response._replace(y=response.y[rows], weights=sample.weights), sample


def with_response(layout: Layout, family: "Family", response: "Response") -> Layout:
    """Add what a layout says of the response."""
    return replace(
        layout,
        family=family,
        classes=response.classes,
        outputs=response.outputs,
        trials=response.trials,
    )


def code_response(
    column: Column, name: str, family: str, weighted: bool
) -> tuple[Vector, Classes | None]:
    """Return a complete response as floats, and a binary one's labels for 0 and 1."""
    what = f"the response {name!r}"
    if column.kind == "number":
        refuse_infinite(column.values, what)
    if family == "binomial":
        return _binary(column, what, weighted)
    y = as_numbers(column, what, "For two classes, pass family='binomial'.")
    if family == "poisson" and y.min() < 0:
        raise ValueError(
            f"{what} includes {y.min():g}, but family='poisson' needs counts that are not negative."
        )
    return y, None


def _binary(column: Column, what: str, weighted: bool) -> tuple[Vector, Classes]:
    values = column.values
    if column.kind == "number" and 0 <= values.min() <= values.max() <= 1:
        fractions = values[(values > 0) & (values < 1)]
        if fractions.size and not weighted:
            raise ValueError(
                f"{what} holds proportions, such as {fractions[0]:g}. "
                "Pass the numbers of trials as weights."
            )
        if fractions.size:
            return column.floats(), (0, 1)
    coded = column.coded()
    classes = [label for label, count in coded.tally().items() if count]
    if len(classes) != 2:
        found = "only one class" if len(classes) == 1 else f"{len(classes):,} classes"
        raise ValueError(
            f"{what} has {found} ({listed(classes)}), but family='binomial' needs exactly two, "
            "or proportions between 0 and 1 with weights."
        )
    y = (coded.values == coded.levels.index(classes[1])).astype(np.float64)
    if values.dtype.kind == "f":
        classes = [float(label) for label in classes]
    return y, (classes[0], classes[1])
