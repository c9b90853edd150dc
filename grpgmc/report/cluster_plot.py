"""The clusters that OSCAR or LME-OSCAR found."""

from typing import TYPE_CHECKING

import numpy as np

from grpgmc.record import Record
from grpgmc.report import style, tables
from grpgmc.report.choices import by_size
from grpgmc.report.labels import Label, add_labels, capacity
from grpgmc.report.wording import counted, shortened_apart

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_clusters(record: Record, ax: Axes | None) -> Axes:
    """Draw each penalised column's coefficient, on the scale on which members are equal."""
    table = tables.clusters(record)
    ax = style.axes(ax)
    names = tables.groups(record).index
    names = names[~record.grouping.unpenalized[record.grouping.codes]]
    x = names.get_indexer(table.index)
    y = table["std_coef"].to_numpy()
    last = len(names) - 0.5
    clusters = table["cluster"].to_numpy()
    n_clusters = clusters.max(initial=-1) + 1
    dot = 5 if len(names) <= 100 else 3

    ax.plot([-0.5, last], [0, 0], color=style.GREY, lw=0.6)
    zeros = np.setdiff1d(np.arange(len(names)), x)
    ax.plot(zeros, np.zeros(len(zeros)), "o", color=style.FAINT, ms=dot - 2)
    labels = list[Label]()
    rest = np.ones(len(x), dtype=bool)
    shared = [k for k in by_size(clusters) if np.sum(clusters == k) > 1]
    for k, colour in zip(shared, style.COLOURS, strict=False):
        members = clusters == k
        levels = np.unique(y[clusters == k])
        rest[members] = False
        ax.vlines(x[members], 0, y[members], color=colour, lw=0.8, alpha=0.6)
        ax.plot(x[members], y[members], "o", color=colour, ms=dot, zorder=3)
        if len(labels) < capacity(ax):
            ax.hlines(levels, -0.5, last, color=colour, lw=0.6, ls=":", zorder=1)
            text = f"Cluster {k}: {counted(members.sum(), 'column')}"
            labels.append(Label(text, last, levels[-1], colour))
    ax.vlines(x[rest], 0, y[rest], color=style.FAINT, lw=0.8)
    ax.plot(x[rest], y[rest], "o", color=style.GREY, ms=dot - 1)
    if not n_clusters:
        style.remark(ax, "Every penalised coefficient is zero")

    margin = add_labels(ax, labels)
    start = -0.5 - 0.01 * len(names)
    _name_columns(ax, list(names), np.sort(x), style.size(ax)[0] * (1 - margin))
    ax.set_xlim(start, start + (last - start) / (1 - margin))
    ax.spines["bottom"].set_bounds(start, last)
    key = f"{counted(len(shared), 'cluster')} of several columns"
    if n_clusters > len(shared):
        key += f"; {n_clusters - len(shared):,} alone, in grey"
    ax.set_xlabel(f"Column   ({key})", x=(1 - margin) / 2)
    ax.set_ylabel("Standardised coefficient" if record.options.standardize else "Coefficient")
    style.open_frame(ax)
    return ax


def _name_columns(ax: Axes, names: list[object], non_zero: np.ndarray, width: float) -> None:
    """Name every column if there is room, or else the non-zero ones that stand far enough apart."""
    gap = len(names) * 1.1 * style.SMALL / width
    ticks = list[int]()
    for i in range(len(names)) if gap <= 1 else non_zero:
        if not ticks or i - ticks[-1] >= gap:
            ticks.append(i)
    texts = [style.plain(text) for text in shortened_apart((names[i] for i in ticks), 22)]
    ax.set_xticks(ticks, texts, rotation=90, fontsize=style.SMALL)
