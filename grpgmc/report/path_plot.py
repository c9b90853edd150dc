"""The coefficients along the path."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from grpgmc import checks
from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.errors import listed
from grpgmc.penalties.sorted_l1 import cluster_labels
from grpgmc.record import Path, Record
from grpgmc.report import style
from grpgmc.report.labels import Label, add_labels, capacity
from grpgmc.report.lambda_axis import LambdaAxis
from grpgmc.report.wording import shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SCALES = {"standardized": "Standardised coefficient", "raw": "Coefficient", "norm": "Group norm"}
_SHORT_NAME = 8  # Two names of this length, and a count, fit in a label.
_MOST_AMONG_MANY = 12  # Bundles in colour, where the colours cannot go round.


@dataclass(frozen=True)
class _Bundle:
    """Lines that share a colour and a label: a group, or a cluster."""

    name: str
    lines: Indices
    mirror: "_Bundle | None" = None  # A cluster's members of the other sign, labelled apart.


def plot_path(record: Record, scale: str, log: bool, ax: "Axes | None") -> "Axes":
    """Draw a line per coefficient or group. The leading groups get a colour and a label."""
    checks.choice("scale", scale, _SCALES)
    log, path, ax = checks.flag("log", log), record.path, style.axes(ax)
    values = _values(record, path, scale)
    chosen = np.empty(0) if record.point is None else record.point.lambdas
    top = [path.lambda_max] * (len(path.lambdas) == 1 and path.lambda_max > 0)
    axis = LambdaAxis.over(np.concatenate([path.lambdas, chosen, top]), log)
    x = axis.place(path.lambdas)

    bundles, noun = _bundles(record, values, scale)
    leading = bundles if len(bundles) <= len(style.COLOURS) else bundles[:_MOST_AMONG_MANY]
    labels = _draw(ax, x, values, leading)[: capacity(ax)]
    shown = min(len(labels), len(leading))
    ax.plot([axis.high, axis.low], [0, 0], color=style.GREY, lw=0.6, zorder=1)
    for lam in chosen:
        _mark_chosen(ax, axis, lam)
    axis.apply(ax, add_labels(ax, labels))
    if shown < len(bundles):
        ax.set_xlabel(f"{ax.get_xlabel()}\n{shown} of {len(bundles):,} {noun} labelled")
    if not values.any():
        style.remark(ax, "Every coefficient is zero")
    ax.set_ylabel(_y_label(record, scale))
    style.open_frame(ax)
    return ax


def _values(record: Record, path: Path, scale: str) -> Matrix:
    """Return the heights: a row per λ, and a column per line."""
    if scale == "raw":
        return path.coef
    if path.working is None:
        return path.norms if scale == "norm" else path.coef * record.spread[path.columns]
    spread = record.spread[path.columns] if record.options["standardize"] else 1.0
    free = record.grouping.unpenalized[record.grouping.codes[path.columns]]
    values = np.where(free, path.coef * spread, path.working)
    return np.abs(values) if scale == "norm" else values


def _y_label(record: Record, scale: str) -> str:
    if record.path.working is None:
        return _SCALES[scale]
    name = _SCALES["standardized" if scale != "raw" and record.options["standardize"] else "raw"]
    return f"|{name}|" if scale == "norm" else name


def _bundles(record: Record, values: Matrix, scale: str) -> tuple[list[_Bundle], str]:
    """Return the bundles, most important first, and what they are."""
    path, point = record.path, record.point
    if point is not None and point.working is not None and point.working.any():
        return _clusters(record, point, values), "clusters"
    by_group = scale == "norm" and path.working is None
    owners = path.groups if by_group else record.grouping.codes[path.columns]
    # The order is the same on every scale, so that a group keeps its colour.
    peak, present = np.zeros((2, len(record.grouping.labels)))
    peak[path.groups] = path.norms.max(axis=0)
    if point is not None:
        present[point.groups] = point.norms[0]
    drawn = np.unique(owners[values.any(axis=0)])
    if len(drawn) > 8:  # Fewer always fit, and keep their colours from one fit to the next.
        drawn = drawn[np.lexsort((-peak[drawn], -present[drawn]))]
    groups = record.grouping.labels
    return [_Bundle(str(groups[j]), np.flatnonzero(owners == j)) for j in drawn], "groups"


def _clusters(record: Record, point: Path, values: Matrix) -> list[_Bundle]:
    """Return the chosen clusters, then the unpenalised columns, which are in none."""
    assert point.working is not None
    names, columns, bundles = record.layout.columns, record.path.columns, []
    labels = np.full(len(names), -1)
    labels[point.columns] = cluster_labels(point.working[0])
    for k in np.unique(labels[columns][labels[columns] >= 0]):
        lines, bundle = np.flatnonzero(labels[columns] == k), None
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


def _draw(ax: "Axes", x: Vector, values: Matrix, bundles: list[_Bundle]) -> list[Label]:
    """Draw the bundles in colour over the other lines in grey, and return their labels."""
    marker, rest, labels = "o" if len(x) == 1 else "", np.abs(values).max(axis=0) > 0, []
    coloured = list(zip(bundles, style.COLOURS, strict=False))
    coloured += [(bundle.mirror, colour) for bundle, colour in coloured if bundle.mirror]
    for rank, (bundle, colour) in enumerate(coloured):
        lines, crowded = values[:, bundle.lines], len(bundle.lines) > 30
        look: dict[str, Any] = {
            "color": colour,
            "marker": marker,
            "ms": 4,
            "zorder": 2.5 - rank / 100,
        }
        if crowded:
            look["zorder"] = 2
            ax.plot(*_as_one_line(x, lines), lw=0.4, alpha=0.5, **look)
        else:
            ax.plot(x, lines, lw=1.4, **look)
        labels.append(Label(bundle.name, x[-1], lines[-1, np.abs(lines[-1]).argmax()], colour))
        rest[bundle.lines] = False
    if rest.any():
        grey = _as_one_line(x, values[:, rest])
        ax.plot(*grey, color=style.FAINT, lw=0.6, marker=marker, ms=3, zorder=1.5)
    return labels


def _as_one_line(x: Vector, lines: Matrix) -> tuple[Vector, Vector]:
    """Join lines with gaps between them: thousands of artists would be slow."""
    heights = np.vstack([lines, np.full(lines.shape[1], np.nan)])
    return np.tile(np.append(x, np.nan), lines.shape[1]), heights.T.ravel()


def _mark_chosen(ax: "Axes", axis: LambdaAxis, lam: float) -> None:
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
        f"λ = {lam:.3g}",
        (x, 1),
        (-3 if on_left else 3, -1),
        xycoords=("data", "axes fraction"),
        textcoords="offset points",
        ha="right" if on_left else "left",
        va="top",
        fontsize=style.SMALL,
    )
