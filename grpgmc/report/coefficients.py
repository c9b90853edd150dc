"""A summary's table of coefficients: by group, or by the clusters that the fit found."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from grpgmc.arrays import Indices, Mask, Matrix, Vector
from grpgmc.effects.parts import Parts
from grpgmc.norms.sorted_l1 import cluster_labels
from grpgmc.prediction import slopes
from grpgmc.record import Record
from grpgmc.report.choices import finds_clusters
from grpgmc.report.document import PrintedTable
from grpgmc.report.ratios import has_ratio, ratio_name
from grpgmc.report.wording import counted, numbers, shortened, shortened_apart

MOST_ROWS = 60
MOST_BESIDE_EFFECTS = 20
MOST_IN_BLOCK = 10  # Applies only where the whole table would be too long.
MOST_OUTPUTS = 8
LONGEST_NAME = 90
UNPENALISED = "[u]"
PARENT = "[i]"
SHARED = "[s]"
FILLED = "[m]"
_MEANINGS = {
    UNPENALISED: "unpenalised",
    PARENT: "in the model only through an interaction",
    SHARED: "in several selected groups, each of which shows its whole coefficient",
    FILLED: "the rows where the term is missing, against its mean",
}


@dataclass(frozen=True)
class _Section:
    """Columns shown together. ``n_hidden`` more belong to it."""

    label: str
    columns: Indices
    mark: str = ""
    size: float = 0.0  # By which blocks are ranked, where not all fit.
    n_hidden: int = 0


@dataclass(frozen=True)
class _Line:
    block: str
    name: str
    column: int = -1  # Whose numbers it shows, if any.


def coefficient_table(record: Record, is_beside_effects: bool) -> tuple[PrintedTable, list[str]]:
    """Return the chosen fit's table, and the remarks that explain it."""
    point = record.chosen()
    coef = slopes(record).reshape(len(record.layout.columns), -1)
    sizes = np.linalg.norm(coef, axis=1) * record.spread
    working = np.zeros(len(coef))
    if point.working is None:
        blocks = _groups(record, _listed(record, is_beside_effects))
        noun = "group"
    else:
        working[point.columns] = point.working[0]
        blocks = _clusters(record, working, sizes)
        noun = "cluster"
    if is_beside_effects and not blocks:
        return PrintedTable((), (), 0), []
    shown = _abridged(blocks, sizes, MOST_BESIDE_EFFECTS if is_beside_effects else MOST_ROWS)
    own_marks = _column_marks(record)
    rows = [row for block in shown for row in _rows(record, block, own_marks)]
    marks = {mark for block in shown for mark in (block.mark, *own_marks[block.columns])}
    keys = [f"{mark} {meaning}" for mark, meaning in _MEANINGS.items() if mark in marks]
    remarks = ["; ".join(keys) + "."] if keys else []
    if len(shown) < len(blocks):
        rows.append(_Line("...", ""))
        hidden = counted(len(blocks) - len(shown), f"more {noun}")
        remarks.append(f"The largest effects are shown; fit.tidy() has {hidden}.")
    elif any(block.n_hidden for block in shown):
        remarks.append(f"A long {noun} shows its largest effects; fit.tidy() has all.")
    if is_beside_effects and len(blocks) < record.in_model().sum():
        remarks.append(
            "An effect that bends or is in a pair has no coefficient: see fit.effects()."
        )
    if coef.shape[1] > MOST_OUTPUTS:
        remarks.append(f"fit.params has {coef.shape[1] - MOST_OUTPUTS:,} more columns like these.")
    with_ratio = has_ratio(record)
    ratio = ratio_name(record)
    if ratio and not all(with_ratio[row.column] for row in rows if row.column >= 0):
        remarks.append(f"A spline or polynomial has no single {ratio}; see fit.plot_terms().")
    return _table(record, rows, coef, working, with_ratio), remarks


def _groups(record: Record, listed: Mask) -> list[_Section]:
    """Return the groups in the model, with those of their columns that are to be listed."""
    grouping = record.grouping
    point = record.chosen()
    marks = np.where(grouping.unpenalized, UNPENALISED, np.where(record.selected(), "", PARENT))
    norms = np.zeros(len(marks))
    norms[point.groups] = point.norms[0]
    columns, groups = grouping.memberships()
    kept = listed[columns] & record.in_model()[groups]
    columns = columns[kept]
    members = pd.Series(columns).groupby(groups[kept]).indices
    return [
        _Section(str(grouping.labels[j]), np.sort(columns[at]), str(marks[j]), norms[j])
        for j, at in sorted(members.items())
    ]


def _listed(record: Record, is_beside_effects: bool) -> Mask:
    """Return the columns to list. The first of a curve or a surface stands for all of it.

    Beside a list of effects it has none, nor have the terms whose effect is partly in those.
    """
    layout = record.layout
    listed = np.ones(len(layout.columns), dtype=bool)
    if not (layout.curves or layout.surfaces):
        return listed
    parts = Parts(record)
    for term in *layout.curves, *layout.surfaces:
        listed[parts.spans[term][int(not is_beside_effects) :]] = False
    if is_beside_effects:
        bent = (line for line, term in parts.curves.items() if parts.coef[parts.spans[term]].any())
        for label in *bent, *parts.margins:
            listed[parts.columns(label)] = False
    return listed


def _clusters(record: Record, working: Vector, sizes: Vector) -> list[_Section]:
    """Return the clusters from the largest magnitude, then the columns that are in none."""
    labels = cluster_labels(working)
    free = record.grouping.covered(record.grouping.unpenalized)
    found = [(str(k), labels == k, "") for k in range(labels.max() + 1)]
    found += [("", free, UNPENALISED), ("", record.nonzero() & (working == 0) & ~free, PARENT)]
    return [
        _Section(label, np.flatnonzero(members), mark, float(np.linalg.norm(sizes[members])))
        for label, members, mark in found
        if members.any()
    ]


def _column_marks(record: Record) -> np.ndarray:
    columns, groups = record.grouping.memberships()
    marks = np.where(np.bincount(columns, record.selected()[groups]) > 1, SHARED, "")
    marks[list(record.layout.indicators)] = FILLED
    return marks


def _abridged(blocks: list[_Section], sizes: Vector, room: int) -> list[_Section]:
    """Keep the unpenalised blocks and the largest effects that fit, in their own order."""
    if sum(len(block.columns) for block in blocks) <= room:
        return blocks
    ranks = [(block.mark != UNPENALISED, -block.size) for block in blocks]
    kept = {}
    for k in sorted(range(len(blocks)), key=ranks.__getitem__):
        block = blocks[k]
        largest = np.sort(np.argsort(-sizes[block.columns], kind="stable")[:MOST_IN_BLOCK])
        room -= len(largest)
        if room < 0:
            break
        hidden = len(block.columns) - len(largest)
        kept[k] = replace(block, columns=block.columns[largest], n_hidden=hidden)
    return [kept[k] for k in sorted(kept)]


def _rows(record: Record, block: _Section, marks: np.ndarray) -> list[_Line]:
    layout = record.layout
    by_group = not finds_clusters(record)
    label = f"{shortened(block.label, LONGEST_NAME)} {block.mark}".strip()
    rows = list[_Line]()
    for i in block.columns:
        name = str(layout.columns[i])
        term = layout.terms[i]
        column = i
        if by_group and (term in layout.curves or term in layout.surfaces):
            kind = "(curve)" if term in layout.curves else "(pair)"
            name = kind if term == block.label else f"{term} {kind}"
            column = -1
        elif by_group and name == block.label and len(block.columns) == 1:
            name = ""
        name = f"{shortened(name, LONGEST_NAME)} {marks[i]}".strip()
        rows.append(_Line("" if rows else label, name, column))
    return rows + [_Line("", f"... {block.n_hidden:,} more")] * bool(block.n_hidden)


def _table(
    record: Record, rows: list[_Line], coef: Matrix, working: Vector, with_ratio: Mask
) -> PrintedTable:
    clustered = finds_clusters(record)
    lead = int(record.layout.intercept)
    rows = [_Line("", "Intercept") if clustered else _Line("Intercept", "")] * lead + rows
    places = np.array([row.column for row in rows], dtype=int)
    values = np.where(places[:, None] >= 0, coef[places], np.nan)
    values[:lead] = record.chosen().intercept[0]
    columns = [("Cluster" if clustered else "Group", [row.block for row in rows])]
    if clustered or any(row.name for row in rows):
        columns.append(("Column", [row.name for row in rows]))
    n_labels = len(columns)
    if clustered:
        working = np.where(places >= 0, working[places], 0.0)
        columns.append(("Sign", ["+" * int(beta > 0) + "-" * int(beta < 0) for beta in working]))
        columns.append(("Magnitude", numbers(abs(beta) or np.nan for beta in working)))
    headings = shortened_apart(record.layout.outputs[:MOST_OUTPUTS], 16) or ["Coefficient"]
    columns += [(heading, numbers(values[:, k])) for k, heading in enumerate(headings)]
    if ratio := ratio_name(record):
        logs = np.where((places >= 0) & with_ratio[places], values[:, 0], np.nan)
        columns.append((ratio.capitalize(), _ratios(logs)))
    header, cells = zip(*columns, strict=True)
    return PrintedTable(header, tuple(zip(*cells, strict=True)), n_labels)


def _ratios(logs: Vector) -> list[str]:
    """Return exp of each coefficient, unevaluated where a float cannot hold it."""
    cells = numbers(np.exp(np.clip(logs, -700, 700)))
    return [f"exp({b:.3g})" if abs(b) > 700 else cell for b, cell in zip(logs, cells, strict=True)]
