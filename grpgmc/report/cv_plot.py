"""The cross-validation error along the paths."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from grpgmc.record import Path, Record
from grpgmc.report import style, tables
from grpgmc.report.choices import RULE_NAMES, cv_choices, sizes
from grpgmc.report.lambda_axis import LambdaAxis
from grpgmc.report.wording import metric_name, settings

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DASHES = ("-", (0, (5, 2)), (0, (1, 1.5)), (0, (5, 2, 1, 2)), (0, (2, 2)), (0, (8, 2, 1, 2, 1, 2)))
_MARKERS = {"cv": "v", "cv_1se": "s"}

Keys = dict[str, Any]  # Each legend entry's artist.


def plot_cv(record: Record, ax: "Axes | None") -> "Axes":
    """Draw a curve per tuned combination, with standard errors about the chosen one."""
    choices = cv_choices(record)
    if not choices:
        raise ValueError(
            'This fit has no cross-validation to plot. Run it with fit.at("cv").plot_cv().'
        )
    ax, paths = style.axes(ax), [path for path in record.paths if path.cv is not None]
    main = record.path if record.path.cv is not None else record.paths[choices["cv"][0]]
    chosen = np.empty(0) if record.point is None else record.point.lambdas
    axis = LambdaAxis.over(np.concatenate([chosen, *(path.lambdas for path in paths)]), log=True)

    keys = _draw_curves(ax, axis, paths, main, tables.tuned(record))
    for rule, (k, i) in choices.items():
        path = record.paths[k]
        assert path.cv is not None
        x, y = axis.place(path.lambdas)[i], path.cv.error[i]
        look: dict[str, Any] = {"mfc": "white", "mec": "black", "zorder": 5 if rule == "cv" else 4}
        keys[RULE_NAMES[rule]] = ax.plot(x, y, _MARKERS[rule], **look)[0]
    for x in axis.place(chosen):
        keys[f"Chosen λ = {chosen[0]:.3g}"] = ax.axvline(x, color=style.GREY, lw=1, ls="--")
    axis.apply(ax)
    layout = _legend_layout(ax, len(keys))
    legend_height = math.ceil(len(keys) / layout["ncols"]) * 1.1 * layout["fontsize"]
    _limit_errors(ax, paths, main, min(legend_height / style.size(ax)[1], 0.45))
    _count_along_top(ax, axis, record, main)
    ax.set_ylabel(f"Cross-validated {metric_name(record)}".replace(" - ", " − "))
    style.legend(ax, list(keys.values()), list(keys), loc="best", columnspacing=1, **layout)
    return ax


def _draw_curves(
    ax: "Axes", axis: LambdaAxis, paths: list[Path], main: Path, tuned: list[str]
) -> Keys:
    """Show the last tuned option by colour and the others by dashes, so the legend stays short."""
    from matplotlib.lines import Line2D

    def named(path: Path, options: list[str]) -> str:
        return settings({name: path.tuning[name] for name in options})

    hues = dict.fromkeys(named(path, tuned[-1:]) for path in paths)
    colours = {name: style.COLOURS[k % len(style.COLOURS)] for k, name in enumerate(hues)}
    kinds = dict.fromkeys(named(path, tuned[:-1]) for path in paths)
    dashes: dict[str, Any] = {name: _DASHES[k % len(_DASHES)] for k, name in enumerate(kinds)}
    for path in paths:
        assert path.cv is not None
        x, error, se = axis.place(path.lambdas), path.cv.error, path.cv.se
        colour = colours[named(path, tuned[-1:])]
        look = {"color": colour, "ls": dashes[named(path, tuned[:-1])], "ms": 3}
        look["marker"] = "o" if len(x) == 1 or (path is main and len(x) <= 30) else ""
        if path is not main:
            ax.plot(x, error, lw=0.9, alpha=0.8, **look)
            continue
        ax.plot(x, error, lw=2, zorder=3, **look)
        if len(x) == 1:
            ax.vlines(x, error - se, error + se, color=colour)
        band = ax.fill_between(x, error - se, error + se, color=colour, alpha=0.15, lw=0)
    keys: Keys = {name: Line2D([], [], color=colour) for name, colour in colours.items() if name}
    keys |= {name: Line2D([], [], color=style.GREY, ls=ls) for name, ls in dashes.items() if name}
    return keys | {"± 1 s.e.": band}


def _legend_layout(ax: "Axes", n_keys: int) -> dict[str, Any]:
    width = style.size(ax)[0]
    points = style.SMALL if width > 260 else 7 if n_keys <= 7 else 5.5
    columns = min(math.ceil(n_keys / 5), int(width / (11 * points)))
    return {"ncols": max(columns, 1), "fontsize": points}


def _limit_errors(ax: "Axes", paths: list[Path], main: Path, share: float) -> None:
    """Frame the range from the minimum to the first λ's error, and keep a share for the legend.

    Overfitting at small λ can give errors that are orders of magnitude larger.
    """
    assert main.cv is not None
    error, se, best = main.cv.error, main.cv.se, main.cv.error.argmin()
    errors = np.concatenate([path.cv.error for path in paths if path.cv])
    low = min(errors.min(), np.min((error - se)[error <= error[best] + se[best]]))
    usual = max(error[0] + se[0], error[best] + 2 * se[best])
    high = min(max(errors.max(), np.max(error + se)), low + 2 * (usual - low))
    if 0 < 20 * low < high:  # A linear axis would flatten all that is near the minimum.
        ax.set_yscale("log")
        ax.set_ylim(low * (low / high) ** 0.05, low * (high / low) ** (1 / (1 - share)))
    elif high > low:
        ax.set_ylim(low - 0.05 * (high - low), low + (high - low) / (1 - share))


def _count_along_top(ax: "Axes", axis: LambdaAxis, record: Record, path: Path) -> None:
    x, count = axis.place(path.lambdas), max(2, int(style.size(ax)[0] / 40))
    rows = [
        0 if record.point is None else int(np.abs(path.lambdas - record.point.lambdas).argmin())
    ]
    for i in range(len(x)):
        if np.abs(np.log(x[rows] / x[i])).min() >= np.log(axis.high / axis.low) / count:
            rows.append(i)
    rows.sort()
    top = ax.secondary_xaxis("top")
    top.set_xticks(x[rows], [str(size) for size in sizes(record, path)[rows]])
    top.set_xticks([], minor=True)
    top.tick_params(labelsize=style.SMALL, length=2, pad=1)
    top.set_xlabel("Groups selected" if path.working is None else "Clusters", fontsize=style.SMALL)
