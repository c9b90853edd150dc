"""How a fit saved in format 1 reads new data. Its coefficients were fitted to these meanings."""

from dataclasses import replace
from typing import Any

import numpy as np

from grpgmc.formula.functions import FUNCTIONS
from grpgmc.inputs.columns import Column, relabel, show


def _log(x: Any, base: float | None = None) -> Any:
    return np.log(x) if base is None else np.log(x) / np.log(base)


FORMAT_ONE_FUNCTIONS = {name: getattr(np, name) for name in FUNCTIONS if hasattr(np, name)} | {
    "log": _log,
    "pmin": np.minimum,
    "pmax": np.maximum,
    "ifelse": np.where,
}


def as_in_format_one(column: Column, from_polars: bool = False) -> Column:
    """Widen floats, keep Unicode forms apart, and take the times of polars in UTC."""
    if column.values.dtype.kind == "f":
        return Column("number", column.floats())
    if column.kind == "time" and from_polars:
        times = (t.tz_convert(None) if getattr(t, "tz", None) else t for t in column.levels)
        return replace(column, levels=tuple(times))
    if column.given is None:
        return column
    labels = [
        label.strip() or None if isinstance(label, str) or column.kind == "text" else label
        for label in (
            column.given.levels if column.kind != "text" else map(show, column.given.levels)
        )
    ]
    return relabel(column.kind, column.given.values, labels, column.ordered)
