"""Remarks on a formula's variables, for the summary."""

from collections.abc import Collection, Hashable, Iterable, Sequence

from grpgmc.errors import listed
from grpgmc.formula.coding.factors import Learnt
from grpgmc.formula.evaluate.chunks import Chunk
from grpgmc.inputs.columns import Column

_FEW_ROWS = 5  # A reference level with fewer makes every coefficient of its factor noisy,
_MANY_MORE = 5  # which is worth a remark if another level has this many times as many.


def notes_on_levels(learnt: Sequence[Learnt], references: Collection[str]) -> list[str]:
    notes = []
    thin = []
    for factor, tally, unused, _ in learnt:
        label = factor.expression.label
        if unused:
            notes.append(f"{label} has unused levels: {listed(unused)}.")
        if len(factor.levels) == 1:
            notes.append(f"{label} has only one level, {listed(factor.levels)}.")
        if label in references:
            rows = tally.get(factor.levels[factor.reference], 0)
            if rows < _FEW_ROWS and max(tally.values(), default=0) >= _MANY_MORE * max(rows, 2):
                thin.append(
                    f"{label} = {factor.labels[factor.reference]} ({rows} row{'s' * (rows > 1)})"
                )
    if thin:
        notes.append(
            "Few rows at the reference level, against which the coefficients are measured: "
            f"{listed(thin, write=str)}. Choose another with relevel."
        )
    return notes


def notes_on_leaving_out(index_columns: Sequence[Hashable], absorbed: Sequence[str]) -> list[str]:
    notes = []
    if index_columns:
        notes.append(f"Left out of '.', as the data's saved index: {listed(index_columns)}.")
    if absorbed:
        notes.append(
            f"Constant within strata, so without a coefficient: {listed(absorbed, 10, str)}."
        )
    return notes


def notes_on_dropping(chunk: Chunk, names: Iterable[Hashable]) -> list[str]:
    """Name the variables that vary only among the rows that were dropped."""
    whole = (chunk.whole or chunk).columns
    flat = [v for v in names if not _varies(chunk.columns[v]) and _varies(whole[v])]
    remark = "Constant in the rows used, though not in those dropped for missing values: "
    return [f"{remark}{listed(flat, 10, str)}."] if flat else []


def _varies(column: Column) -> bool:
    values = column.values[~column.missing()]
    return bool((values != values[:1]).any())
