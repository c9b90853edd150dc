"""The response as numbers that its family can take."""

from typing import Any

import numpy as np

from grpgmc.arrays import Vector
from grpgmc.errors import listed
from grpgmc.inputs.columns import Column
from grpgmc.inputs.rows import refuse_infinite
from grpgmc.inputs.text import as_numbers

Classes = tuple[Any, Any]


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
