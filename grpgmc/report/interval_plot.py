"""A forest plot of the intervals that allow for selection."""

import textwrap
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from grpgmc.arrays import labelled
from grpgmc.record import Record
from grpgmc.report import style
from grpgmc.report.ratios import has_ratio
from grpgmc.report.wording import counted, shortened, shortened_apart

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ROWS = 48
_LARGEST_LOG = 230.0  # A ratio beyond 1e100 is off any axis.


def plot_intervals(record: Record, table: pd.DataFrame, ax: Axes | None) -> Axes:
    """Draw each estimate with its interval, and write them out at the right."""
    method = table.attrs.get("method", "")
    reasons = "; ".join(dict.fromkeys(table.attrs.get("reasons", {}).values()))
    why = [f"No valid interval: {reasons}."] * bool(reasons)
    if table["lower"].isna().all():
        ax = style.axes(ax, 2.0)
        style.remark(ax, textwrap.fill(why[0] if why else "No term is selected", 70))
        ax.set_axis_off()
        return ax
    table, ratio, notes = _shown(record, table)
    values = table[["estimate", "lower", "upper"]].to_numpy(float)
    if ratio:
        values = np.exp(np.clip(values, -_LARGEST_LOG, _LARGEST_LOG))
    ax = style.axes(ax, 1.7 + 0.22 * max(len(table), 3))
    y = np.arange(len(table))
    names, colours = _names(record, table.index)
    ax.axvline(float(bool(ratio)), color=style.GREY, lw=0.8)
    ax.hlines(y, values[:, 1], values[:, 2], colors=colours, lw=1.5)
    ax.scatter(values[:, 0], y, s=22, c=colours, marker="s", zorder=3)
    ax.set_ylim(len(y) - 0.4, -0.6)
    points = min(style.SMALL, style.size(ax)[1] / len(y) / 1.05)
    ax.set_yticks(y, [style.plain(name) for name in names], fontsize=points)
    right = ax.secondary_yaxis("right")
    right.set_yticks(y, [style.plain(_beside(*row)) for row in values], fontsize=points)
    for each in ax, right:
        each.tick_params(axis="y", length=0)
        each.spines[:].set_visible(False)
    ax.spines["bottom"].set_visible(True)
    if ratio:
        ax.set_xscale("log")
        style.plain_log_ticks(ax.xaxis)
    label = f"{ratio.capitalize()} (log scale)" if ratio else "Coefficient"
    level, aside = interval_name(table)
    ax.set_xlabel(style.plain(f"{label}, with {level}" + f"\n({aside})" * bool(aside)))
    _add_note(ax, " ".join([method, *why, *notes]).strip())
    return ax


def interval_name(table: pd.DataFrame) -> tuple[str, str]:
    """Name the level that a table's intervals really have, and that of any exceptions."""
    plain = f"{100 * table.attrs['level']:.6g}%"
    raised = f"{100 * table.attrs.get('adjusted_level', table.attrs['level']):.6g}%"
    is_planned = table.index.get_level_values(0).isin(table.attrs.get("planned", ()))
    if raised == plain or is_planned.all():
        return f"{plain} interval", ""
    return f"{raised} interval", f"{plain} for unpenalised terms" if is_planned.any() else ""


def _shown(record: Record, table: pd.DataFrame) -> tuple[pd.DataFrame, str | None, list[str]]:
    """Return the rows to draw, what their exponentials are called, and what is left out."""
    layout = record.layout
    ratio = record.family.ratio
    notes = []
    places = labelled(layout.columns).get_indexer(table.index.get_level_values(0))
    is_plain = has_ratio(record)[places]
    if not is_plain.any():
        ratio = None
    elif not is_plain.all():
        terms = ", ".join(dict.fromkeys(shortened(layout.terms[i]) for i in places[~is_plain]))
        notes.append(f"Not shown, as curves have no single number: {shortened(terms, 120)}.")
        table = table[is_plain]
    if len(table) > _MOST_ROWS:
        notes.append(f"The {_MOST_ROWS} clearest of {counted(len(table), 'estimate')} are shown.")
        evidence = np.nan_to_num(np.abs(table["estimate"] / table["se"]).to_numpy(float))
        table = table.iloc[np.sort(np.argsort(-evidence, kind="stable")[:_MOST_ROWS])]
    return table, ratio, notes


def _names(record: Record, index: pd.Index) -> tuple[list[str], list[str]]:
    """Return each row's label and colour, which tells the classes or responses apart."""
    names = shortened_apart(index.get_level_values(0), 36)
    if index.nlevels == 1:
        return names, [style.colour(0)] * len(index)
    outputs = index.get_level_values(1)
    pairs = zip(names, shortened_apart(outputs, 16), strict=True)
    places = labelled(record.layout.outputs).get_indexer(outputs)
    return [f"{name}: {output}" for name, output in pairs], [style.colour(k) for k in places]


def _beside(*values: float) -> str:
    is_valid = np.isfinite(values).all()
    return "{} ({}, {})".format(*written(*values)) if is_valid else "no valid interval"


def written(estimate: float, lower: float, upper: float) -> list[str]:
    """Write an interval with three digits, or with as many more as tell its ends apart."""
    narrowness = abs(estimate) / (upper - lower) if np.inf > upper > lower else 1.0
    digits = int(np.clip(np.ceil(np.log10(max(narrowness, 1.0))) + 1, 3, 8))
    numbers = (
        f"{value:,.0f}" if 10 ** (digits - 1) - 0.5 <= abs(value) < 1e6 else f"{value:#.{digits}g}"
        for value in (estimate, lower, upper)
    )
    return [number.replace("-", "−") for number in numbers]


def _add_note(ax: Axes, note: str) -> None:
    lines = textwrap.wrap(note, max(40, int(style.size(ax)[0] / 4.6)))
    ax.annotate(
        style.plain("\n".join(lines)),
        (0.5, 0),
        (0, -5),
        xycoords=ax.xaxis.label,
        textcoords="offset points",
        ha="center",
        va="top",
        fontsize=7,
        color="#555555",
    )
