"""The coefficients along the path."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from grpgmc import checks
from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.errors import listed
from grpgmc.norms.sorted_l1 import cluster_labels
from grpgmc.options import (
    PathScale,
)
from grpgmc.record import Path, Record
from grpgmc.report import style
from grpgmc.report.choices import by_size, finds_clusters
from grpgmc.report.labels import Label, add_labels, capacity
from grpgmc.report.lambda_axis import LambdaAxis
from grpgmc.report.wording import shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SCALES: dict[PathScale, str] = {
    "standardized": "Standardised coefficient",
    "raw": "Coefficient",
    "norm": "Group norm",
}
_SHORT_NAME = 8  # Two names of this length, and a count, fit in a label.
_MOST_AMONG_MANY = 12  # Bundles in colour, where the colours cannot go round.
_LINEAR_FROM = 0.15  # Of λ₀. A smaller λ would stand too near the end of a linear axis.
_MOST_GROWTH = 2.0  # The lines end where they grow this much beyond their height at the chosen λ.


@dataclass(frozen=True)
class _Bundle:
    """Lines that share a colour and a label: a group, or a cluster."""

    name: str
    lines: Indices
    mirror: _Bundle | None = None  # A cluster's members of the other sign, labelled apart.


def plot_path(record: Record, scale: PathScale | None, log: bool | None, ax: Axes | None) -> Axes:
    """Draw a line per coefficient or group. The leading groups get a colour and a label."""
    scale = _usual_scale(record) if scale is None else checks.choice("scale", scale, _SCALES)
    path = record.path
    chosen = np.empty(0) if record.point is None else record.point.lambdas
    values = _values(record, path, scale)
    lambdas = path.lambdas[: _rows_in_view(record, values)]
    log = _needs_log(record) if log is None else checks.flag("log", log)
    top = [path.lambda_max] * (len(lambdas) == 1 and path.lambda_max > 0)
    axis = LambdaAxis.over(np.concatenate([lambdas, chosen, top]), log)
    ax = style.axes(ax)
    x = axis.place(lambdas)
    values = values[: len(lambdas)]

    bundles, noun = _bundles(record, values, scale)
    leading = bundles
    if len(bundles) > len(style.COLOURS):  # A line that has come and gone gets no colour.
        ends = values[[np.abs(lambdas - lam).argmin() for lam in (*chosen, 0.0)]]
        leading = [bundle for bundle in bundles if ends[:, bundle.lines].any()][:_MOST_AMONG_MANY]
    labels = _draw(ax, x, values, leading)[: capacity(ax)]
    shown = min(len(labels), len(leading))
    ax.plot([axis.high, axis.low], [0, 0], color=style.GREY, lw=0.6, zorder=1)
    for lam in chosen:
        _mark_chosen(ax, axis, lam)
    axis.apply(ax, add_labels(ax, labels))
    notes = [f"{shown} of {len(bundles):,} {noun} labelled"] * (shown < len(bundles))
    if len(lambdas) < len(path.lambdas):
        notes.append(f"the path goes on to λ = {path.lambdas[-1]:.2g}")
    if notes:
        ax.set_xlabel(f"{ax.get_xlabel()}\n{style.plain('; '.join(notes))}")
    if not values.any():
        style.remark(ax, "Every coefficient is zero")
    ax.set_ylabel(style.plain(_y_label(record, scale)))
    style.open_frame(ax)
    return ax


def _usual_scale(record: Record) -> PathScale:
    """Choose norms where coefficients would depend on a reference level or on a basis."""
    layout = record.layout
    grouping = record.grouping
    are_single = len(grouping.labels) == len(grouping.codes) and not grouping.overlaps
    is_plain = are_single and not (layout.references or layout.outputs)
    return "standardized" if is_plain or finds_clusters(record) else "norm"


def _needs_log(record: Record) -> bool:
    """Tell whether a linear axis would squeeze the chosen λ, or else most of the entries."""
    path = record.path
    if record.point is not None:
        lam = record.point.lambdas[0]
    else:
        lam = np.median(path.lambdas[(path.norms > 0).argmax(axis=0)]) if path.norms.size else 0
    return len(path.lambdas) > 1 and lam < _LINEAR_FROM * path.lambdas[0]


def _rows_in_view(record: Record, values: Matrix) -> int:
    """Return how much of the path can be shown without flattening or squeezing the chosen fit."""
    lambdas = record.path.lambdas
    if record.point is None:  # What can dwarf the whole path is its jump to λ = 0.
        needed = max(np.count_nonzero(lambdas), 1)
        least = 0.0
    else:
        lam = record.point.lambdas[0]
        needed = np.count_nonzero(lambdas >= lam / 2)
        least = lambdas[0] * min(1e-4, (lam / lambdas[0]) ** 4) if lambdas[0] > lam else 0.0
    heights = np.abs(values).max(axis=1, initial=0.0)
    tallest = heights[:needed].max(initial=0.0) or np.inf
    is_out = (heights > _MOST_GROWTH * tallest) | ((lambdas > 0) & (lambdas < least))
    is_out[: max(needed, 2)] = False
    return int(is_out.argmax()) if is_out.any() else len(lambdas)


def _values(record: Record, path: Path, scale: PathScale) -> Matrix:
    """Return the heights: a row per λ, and a column per line."""
    if path.working is not None and scale != "raw":
        spread = record.spread[path.columns] if record.options.standardize else 1.0
        free = record.grouping.unpenalized[record.grouping.codes[path.columns]]
        values = np.where(free, path.coef * spread, path.working)
        return np.abs(values) if scale == "norm" else values
    if scale == "norm":
        return path.norms
    coef = np.atleast_3d(path.coef)
    if scale == "standardized":
        coef = coef * record.spread[path.columns, None]
    return coef.reshape(len(coef), -1)


def _y_label(record: Record, scale: PathScale) -> str:
    if not finds_clusters(record):
        return _SCALES[scale]
    name = _SCALES["standardized" if scale != "raw" and record.options.standardize else "raw"]
    return f"|{name}|" if scale == "norm" else name


def _bundles(record: Record, values: Matrix, scale: PathScale) -> tuple[list[_Bundle], str]:
    """Return the bundles, most important first, and what they are."""
    path = record.path
    point = record.point
    if point is not None and point.working is not None and point.working.any():
        return _clusters(record, point, values), "clusters"
    by_group = scale == "norm" and not finds_clusters(record)
    owners = (
        path.groups if by_group else np.repeat(_owners(record), len(record.layout.outputs) or 1)
    )
    # The order is the same on every scale, so that a group keeps its colour.
    peak, present = np.zeros((2, len(record.grouping.labels)))
    peak[path.groups] = path.norms[: len(values)].max(axis=0)
    if point is not None:
        present[point.groups] = point.norms[0]
    drawn = np.unique(owners[values.any(axis=0)])
    if len(drawn) > 8:  # Fewer always fit, and keep their colours from one fit to the next.
        drawn = drawn[np.lexsort((-peak[drawn], -present[drawn]))]
    groups = record.grouping.labels
    lines = pd.Series(owners).groupby(owners).indices
    return [_Bundle(str(groups[j]), lines[j]) for j in drawn], "groups"


def _owners(record: Record) -> Indices:
    """Return the group whose colour each of the path's columns takes: a selected one, if any."""
    owners = record.grouping.codes.copy()
    copies = record.grouping.copies
    if record.point is not None:
        selected = record.selected()
        moved = copies[selected[copies[:, 1]] & ~selected[owners[copies[:, 0]]]]
        owners[moved[:, 0]] = moved[:, 1]
    return owners[record.path.columns]


def _clusters(record: Record, point: Path, values: Matrix) -> list[_Bundle]:
    """Return the chosen clusters, from the largest, and then the unpenalised columns."""
    assert point.working is not None
    names = record.layout.columns
    columns = record.path.columns
    bundles = []
    labels = np.full(len(names), -1)
    labels[point.columns] = cluster_labels(point.working[0])
    for k in by_size(labels[columns]):
        lines = np.flatnonzero(labels[columns] == k)
        bundle = None
        for side in (lines[values[-1, lines] < 0], lines[values[-1, lines] >= 0]):
            # The label points at the member that ends furthest from zero, so that is named first.
            members = columns[side[np.argsort(-np.abs(values[-1, side]), kind="stable")]]
            most = 2 if all(len(str(names[i])) <= _SHORT_NAME for i in members[:2]) else 1
            if len(side):
                bundle = _Bundle(listed([names[i] for i in members], most, shortened), side, bundle)
        assert bundle is not None
        bundles.append(bundle)
    free = np.flatnonzero(record.grouping.unpenalized[record.grouping.codes[columns]])
    return bundles + [_Bundle(str(names[columns[i]]), np.array([i])) for i in free]


def _draw(ax: Axes, x: Vector, values: Matrix, bundles: list[_Bundle]) -> list[Label]:
    """Draw the bundles in colour over the other lines in grey, and return their labels."""
    marker = "o" if len(x) == 1 else ""
    rest = np.abs(values).max(axis=0) > 0
    labels = []
    coloured = list(zip(bundles, style.COLOURS, strict=False))
    coloured += [(bundle.mirror, colour) for bundle, colour in coloured if bundle.mirror]
    for rank, (bundle, colour) in enumerate(coloured):
        lines = values[:, bundle.lines]
        crowded = len(bundle.lines) > 30
        look: dict[str, Any] = {
            "color": colour,
            "marker": marker,
            "ms": 4,
            "zorder": 2.5 - rank / 100,
        }
        if crowded:
            look["zorder"] = 2
            ax.plot(*style.as_one_line(x, lines), lw=0.4, alpha=0.5, **look)
        else:
            ax.plot(x, lines, lw=1.4, **look)
        labels.append(Label(bundle.name, x[-1], lines[-1, np.abs(lines[-1]).argmax()], colour))
        rest[bundle.lines] = False
    if rest.any():
        grey = style.as_one_line(x, values[:, rest])
        ax.plot(*grey, color=style.FAINT, lw=0.6, marker=marker, ms=3, zorder=1.5)
    return labels


def _mark_chosen(ax: Axes, axis: LambdaAxis, lam: float) -> None:
    x = max(lam, axis.low)
    top = ax.dataLim.y1
    ax.axvline(x, color=style.GREY, lw=1, ls="--", zorder=1)
    low, high = ax.get_ylim()
    # Room for the label is made through the data limits, so that shared axes keep autoscaling.
    headroom = (high - low) * 1.2 * style.SMALL / style.size(ax)[1]
    ax.update_datalim([(x, top + headroom)])
    ax.autoscale_view(scalex=False)
    on_left = x < axis.at(0.5)
    ax.annotate(
        style.plain(f"λ = {lam:.3g}"),
        (x, 1),
        (-3 if on_left else 3, -1),
        xycoords=("data", "axes fraction"),
        textcoords="offset points",
        ha="right" if on_left else "left",
        va="top",
        fontsize=style.SMALL,
    )
