"""A summary's table of coefficients: by group, or by the clusters that the fit found."""

from dataclasses import dataclass

import numpy as np

from grpgmc.arrays import Indices, Vector
from grpgmc.penalties.sorted_l1 import cluster_labels
from grpgmc.record import Record
from grpgmc.report.document import Table
from grpgmc.report.wording import counted, numbers, shortened

MOST_ROWS = 60
MOST_IN_BLOCK = 10  # Applies only where the whole table would be too long.
LONGEST_NAME = 90
UNPENALISED, PARENT = "[u]", "[i]"
_MEANINGS = {UNPENALISED: "unpenalised", PARENT: "in the model only through an interaction"}


@dataclass(frozen=True)
class _Block:
    """Columns shown together. ``n_hidden`` more belong to it."""

    label: str
    columns: Indices
    mark: str = ""
    n_hidden: int = 0


@dataclass(frozen=True)
class _Row:
    block: str
    name: str
    coef: float = np.nan
    working: float = np.nan


def coefficient_table(record: Record) -> tuple[Table, list[str]]:
    """Return the chosen fit's table, and the remarks that explain it."""
    point = record.chosen()
    coef, working = np.zeros((2, len(record.layout.columns)))
    coef[point.columns] = point.coef[0]
    if point.working is None:
        blocks, noun = _groups(record), "group"
    else:
        working[point.columns] = point.working[0]
        blocks, noun = _clusters(record, working), "cluster"
    shown = _abridged(blocks, np.abs(coef) * record.spread)
    rows = [row for block in shown for row in _rows(record, block, coef, working)]
    marks = {block.mark for block in shown}
    keys = [f"{mark} {meaning}" for mark, meaning in _MEANINGS.items() if mark in marks]
    remarks = ["; ".join(keys) + "."] if keys else []
    if len(shown) < len(blocks):
        rows.append(_Row("...", ""))
        hidden = counted(len(blocks) - len(shown), f"more {noun}")
        remarks.append(f"The largest effects are shown; fit.tidy() has {hidden}.")
    elif any(block.n_hidden for block in shown):
        remarks.append(f"A long {noun} shows its largest effects; fit.tidy() has all.")
    return _table(record, rows), remarks


def _groups(record: Record) -> list[_Block]:
    grouping, selected = record.grouping, record.selected()
    marks = np.where(grouping.unpenalized, UNPENALISED, np.where(selected, "", PARENT))
    return [
        _Block(str(grouping.labels[j]), np.flatnonzero(grouping.codes == j), str(marks[j]))
        for j in np.flatnonzero(record.in_model())
    ]


def _clusters(record: Record, working: Vector) -> list[_Block]:
    """Return the clusters from the largest magnitude, then the columns that are in none."""
    labels, point = cluster_labels(working), record.chosen()
    blocks = [_Block(str(k), np.flatnonzero(labels == k)) for k in range(labels.max() + 1)]
    free = record.grouping.unpenalized[record.grouping.codes]
    parents = point.columns[(point.coef[0] != 0) & (working == 0)[point.columns]]
    others = {UNPENALISED: np.flatnonzero(free), PARENT: parents[~free[parents]]}
    return blocks + [_Block("", columns, mark) for mark, columns in others.items() if len(columns)]


def _abridged(blocks: list[_Block], sizes: Vector) -> list[_Block]:
    """Keep the unpenalised blocks and the largest effects that fit, in their own order."""
    if sum(len(block.columns) for block in blocks) <= MOST_ROWS:
        return blocks
    ranks = [(b.mark != UNPENALISED, -np.linalg.norm(sizes[b.columns])) for b in blocks]
    kept, room = {}, MOST_ROWS
    for k in sorted(range(len(blocks)), key=ranks.__getitem__):
        block = blocks[k]
        largest = np.sort(np.argsort(-sizes[block.columns], kind="stable")[:MOST_IN_BLOCK])
        room -= len(largest)
        if room < 0:
            break
        hidden = len(block.columns) - len(largest)
        kept[k] = _Block(block.label, block.columns[largest], block.mark, hidden)
    return [kept[k] for k in sorted(kept)]


def _rows(record: Record, block: _Block, coef: Vector, working: Vector) -> list[_Row]:
    label, rows = f"{shortened(block.label, LONGEST_NAME)} {block.mark}".strip(), list[_Row]()
    for i in block.columns:
        name = str(record.layout.columns[i])
        if record.chosen().working is None and name == block.label and len(block.columns) == 1:
            name = ""
        rows.append(_Row("" if rows else label, shortened(name, LONGEST_NAME), coef[i], working[i]))
    return rows + [_Row("", f"... {block.n_hidden:,} more")] * bool(block.n_hidden)


def _table(record: Record, rows: list[_Row]) -> Table:
    point, lead = record.chosen(), int(record.layout.intercept)
    clustered = point.working is not None
    names = ("", "Intercept") if clustered else ("Intercept", "")
    rows = [_Row(*names, point.intercept[0])] * lead + rows
    columns = {"Cluster" if clustered else "Group": [row.block for row in rows]}
    if clustered or any(row.name for row in rows):
        columns["Column"] = [row.name for row in rows]
    n_labels = len(columns)
    if clustered:
        columns["Sign"] = ["+" * int(row.working > 0) + "-" * int(row.working < 0) for row in rows]
        columns["Magnitude"] = numbers(abs(row.working) or np.nan for row in rows)
    columns["Coefficient"] = numbers(row.coef for row in rows)
    if ratio := record.family.ratio:
        columns[ratio.capitalize()] = [""] * lead + _ratios([row.coef for row in rows[lead:]])
    return Table(tuple(columns), tuple(zip(*columns.values(), strict=True)), n_labels)


def _ratios(coefs: list[float]) -> list[str]:
    """Return exp of each coefficient, unevaluated where a float cannot hold it."""
    cells = numbers(np.exp(np.clip(coefs, -700, 700)))
    return [f"exp({b:.3g})" if abs(b) > 700 else cell for b, cell in zip(coefs, cells, strict=True)]
