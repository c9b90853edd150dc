"""Finding code whose value in one row depends on other rows, by running it on fewer."""

from collections.abc import Iterator

import numpy as np

from grpgmc.formula.evaluate.chunks import Chunk
from grpgmc.formula.evaluate.evaluator import Evaluator
from grpgmc.formula.evaluate.programs import is_row_wise
from grpgmc.formula.parse.expressions import Expression
from grpgmc.inputs.columns import Column

_PROBED_ROWS = 200  # Enough to move any mean or rank, and few enough to cost nothing.
_PROBED_COLUMNS = 4  # Each adds up to three runs of the code.


def depends_on_rows(evaluator: Evaluator, expression: Expression, chunk: Chunk) -> bool:
    """Say whether some row's value changes when other rows are taken away."""
    if expression.is_column or is_row_wise(expression.tree()):
        return False
    if evaluator.row_dependent is not None:
        return expression.code in evaluator.row_dependent
    whole = evaluator.column(expression, chunk)
    columns = [whole, *(chunk.columns[name] for name in expression.variables)]
    for rows in _probes(chunk.count, columns):
        try:
            part = evaluator.column(expression, chunk.alone(rows, expression.variables))
        except ValueError:
            return True
        if not _agree(whole.take(rows), part):
            return True
    return False


def _probes(count: int, columns: list[Column]) -> Iterator[np.ndarray]:
    """Yield a scattered subset backwards, then single rows: the ends, the extremes and a gap."""
    yield np.arange(count)[:: -max(2, count // _PROBED_ROWS)]
    singles = {0, count - 1}
    for column in columns[:_PROBED_COLUMNS]:
        gaps = column.missing()
        singles.add(int(gaps.argmax()))
        if (rows := np.flatnonzero(~gaps)).size:
            values = column.values.reshape(count, -1)[rows, 0]
            singles |= {int(rows[values.argmin()]), int(rows[values.argmax()])}
    for row in sorted(singles):
        yield np.array([row])


def _agree(whole: Column, part: Column) -> bool:
    present = ~whole.missing()
    if (part.missing() == present).any():
        return False
    if not present.any():
        return True
    whole = whole.take(present)
    part = part.take(present)
    if whole.values.shape != part.values.shape:
        return False
    if whole.kind != "number" or part.kind != "number":
        left = whole.coded()
        right = part.coded()
        pairs = zip(left.values, right.values, strict=True)
        return all(left.levels[a] == right.levels[b] for a, b in pairs)
    rounding = 1e-6 if whole.values.dtype == np.float32 else 1e-10
    return bool(
        np.abs(whole.floats() - part.floats()).max() <= rounding * np.abs(whole.values).max()
    )
