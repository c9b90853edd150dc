"""The response as numbers that its family can take."""

from dataclasses import replace

import numpy as np
import pandas as pd

from grpgmc.design import Layout
from grpgmc.families.base import Family, Response, ResponseColumns
from grpgmc.inputs.columns import RowValues
from grpgmc.inputs.rows import KeptRows
from grpgmc.inputs.table import RowIndex, Table, is_table

RESPONSE_FIELDS = ("family", "classes", "outputs", "trials")  # What `with_response` sets.


def response_columns(rows: RowIndex, y: RowValues, family: Family) -> ResponseColumns:
    """Read a matrix model's y: one value or row per row, or the names of columns of X."""
    if isinstance(rows, Table) and is_list_of_names(y, rows):
        return {name: rows.column(name) for name in y}
    if is_table(y):
        table = Table(y, "y")
        names = list(table.names)
        kinds = [table.column(name).kind for name in names]
        is_event_first = isinstance(y, np.ndarray) and kinds in (
            ["boolean", "number"],
            ["boolean", "time"],
        )
        if is_event_first and family.response_call == "Surv":  # As scikit-survival has it.
            names.reverse()
        return {name: rows.aligned(table.data[name], f"{name!r} of y") for name in names}
    if isinstance(y, list | tuple) and len(y) and pd.api.types.is_list_like(y[0]):
        y = np.array(y, dtype=object)
    if len(getattr(y, "shape", ())) == 2 and y.shape[1] > 1:
        y = np.asarray(y) if isinstance(y, np.matrix) else y
        return {f"y{k}": rows.aligned(y[:, k], "y") for k in range(y.shape[1])}
    name = y if isinstance(y, str) else getattr(y, "name", None)
    return {name if isinstance(name, str) and name else "y": rows.lookup(y, "y")}


def is_list_of_names(y: RowValues, table: Table) -> bool:
    """Tell a list of columns' names from a label for each row."""
    is_short = isinstance(y, list | tuple) and 0 < len(y) != table.count
    return is_short and all(isinstance(name, str) and name in table.names for name in y)


def read_response(
    family: Family, columns: ResponseColumns, name: str, sample: KeptRows
) -> tuple[Response, KeptRows]:
    """Let the family read the sample's response. Rows of no trials then leave the sample."""
    response = family.read(columns, name, sample.weights)
    if response.classes is not None and len(columns) == 1:  # As the user spells them.
        classes = tuple(map(next(iter(columns.values())).spelling, response.classes))
        response = response._replace(classes=classes, outputs=response.outputs and classes)
    rows = (
        np.ones(len(response.y), dtype=bool) if response.weights is None else response.weights > 0
    )
    sample = replace(sample, weights=response.weights).take(rows)
    return response._replace(y=response.y[rows], weights=sample.weights), sample


def with_response(layout: Layout, family: Family, response: Response) -> Layout:
    """Add what a layout says of the response."""
    return replace(
        layout,
        family=family,
        classes=response.classes,
        outputs=response.outputs,
        trials=response.trials,
    )
