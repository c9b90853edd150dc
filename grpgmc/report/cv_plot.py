"""The cross-validation error along the paths."""

from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from grpgmc.record import Path, Record
from grpgmc.report import style, tables
from grpgmc.report.choices import RULE_NAMES, cv_choices, finds_clusters, sizes
from grpgmc.report.lambda_axis import LambdaAxis
from grpgmc.report.wording import metric_name, settings

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

_MARKERS = {"cv": ("v", 6), "cv_robust": ("o", 5), "cv_1se": ("s", 4)}  # And their zorder.

type Keys = dict[str, Artist]  # Each legend entry's artist.


def plot_cv(record: Record, ax: Axes | None) -> Axes:
    """Draw a curve per tuned combination, with standard errors about the chosen one."""
    choices = cv_choices(record)
    if not choices:
        raise ValueError(
            'This fit has no cross-validation to plot. Run it with fit.at("cv").plot_cv().'
        )
    ax = style.axes(ax)
    paths = [path for path in record.paths if path.cv is not None]
    main = record.path if record.path.cv is not None else record.paths[choices["cv"][0]]
    chosen = np.empty(0) if record.point is None else record.point.lambdas
    axis = LambdaAxis.over(np.concatenate([chosen, *(path.lambdas for path in paths)]), log=True)

    keys = _draw_curves(ax, axis, paths, main, tables.tuned(record))
    for rule, (k, i) in choices.items():
        path = record.paths[k]
        assert path.cv is not None
        x = axis.place(path.lambdas)[i]
        y = path.cv.error[i]
        marker, zorder = _MARKERS[rule]
        keys[RULE_NAMES[rule]] = ax.plot(x, y, marker, mfc="white", mec="black", zorder=zorder)[0]
    for x in axis.place(chosen):
        keys[f"Chosen λ = {chosen[0]:.3g}"] = ax.axvline(x, color=style.GREY, lw=1, ls="--")
    margin = _add_legend(ax, keys)
    axis.apply(ax, margin)
    _limit_errors(ax, paths, main)
    _count_along_top(ax, axis, record, main, margin)
    ax.set_ylabel(style.plain(f"Cross-validated {metric_name(record)}".replace(" - ", " − ")))
    style.open_frame(ax)
    return ax


def _draw_curves(
    ax: Axes, axis: LambdaAxis, paths: list[Path], main: Path, tuned: list[str]
) -> Keys:
    """Show the last tuned option by colour and the others by dashes, so the legend stays short."""
    from matplotlib.lines import Line2D

    def named(path: Path, options: list[str]) -> str:
        return settings({name: path.tuning[name] for name in options})

    hues = dict.fromkeys(named(path, tuned[-1:]) for path in paths)
    colours = {name: style.colour(k) for k, name in enumerate(hues)}
    kinds = dict.fromkeys(named(path, tuned[:-1]) for path in paths)
    dashes: dict[str, Any] = dict(zip(kinds, cycle(style.DASHES)))
    scouts: Keys = {}
    for path in paths:
        assert path.cv is not None
        rows = np.flatnonzero(~np.isnan(path.cv.error))
        x = axis.place(path.lambdas)[rows]
        error = path.cv.error[rows]
        se = np.nan_to_num(path.cv.se[rows])
        colour = colours[named(path, tuned[-1:])]
        look = {"color": colour, "ls": dashes[named(path, tuned[:-1])], "ms": 3}
        look["marker"] = "o" if len(x) == 1 or (path is main and len(x) <= 30) else ""
        if path is not main:
            ax.plot(x, error, lw=0.9, alpha=0.8, **look)
            continue
        ax.plot(x, error, lw=2, zorder=3, **look)
        if (scouted := rows >= path.cv.exact).any():
            scouts["Scouted"] = ax.plot(x[scouted], error[scouted], "|", color=colour, zorder=3)[0]
        if len(x) == 1:
            ax.vlines(x, error - se, error + se, color=colour)
        band = ax.fill_between(x, error - se, error + se, color=colour, alpha=0.15, lw=0)
    keys: Keys = {name: Line2D([], [], color=colour) for name, colour in colours.items() if name}
    keys |= {name: Line2D([], [], color=style.GREY, ls=ls) for name, ls in dashes.items() if name}
    keys |= scouts
    return keys | {"± 1 s.e.": band} if main.cv and main.cv.n_folds > 1 else keys


def _add_legend(ax: Axes, keys: Keys) -> float:
    """Put the legend to the right of the curves, and return the share of the width it takes."""
    width, height = style.size(ax)
    points = min(style.SMALL if width > 260 else 6.5, height / (1.4 * len(keys)))
    look = {"borderpad": 0, "borderaxespad": 0, "handlelength": 1.8, "handletextpad": 0.5}
    style.legend(ax, list(keys.values()), list(keys), loc="center right", fontsize=points, **look)
    return min((max(style.text_width(key, points) for key in keys) + 2.5 * points) / width, 0.6)


def _limit_errors(ax: Axes, paths: list[Path], main: Path) -> None:
    """Frame the range from the minimum to the first λ's error.

    Overfitting at small λ can give errors that are orders of magnitude larger.
    """
    assert main.cv is not None
    is_scored = ~np.isnan(main.cv.error)
    error = main.cv.error[is_scored]
    se = np.nan_to_num(main.cv.se[is_scored])
    best = error.argmin()
    errors = np.concatenate([path.cv.error[~np.isnan(path.cv.error)] for path in paths if path.cv])
    low = min(errors.min(), np.min((error - se)[error <= error[best] + se[best]]))
    usual = max(error[0] + se[0], error[best] + 2 * se[best])
    high = min(max(errors.max(), np.max(error + se)), low + 2 * (usual - low))
    if 0 < 20 * low < high:  # A linear axis would flatten all that is near the minimum.
        ax.set_yscale("log")
        ax.set_ylim(low * (low / high) ** 0.05, high * (high / low) ** 0.05)
        style.plain_log_ticks(ax.yaxis)
    elif high > low:
        ax.set_ylim(low - 0.05 * (high - low), high + 0.05 * (high - low))


def _count_along_top(ax: Axes, axis: LambdaAxis, record: Record, path: Path, margin: float) -> None:
    x = axis.place(path.lambdas)
    count = max(2, int(style.size(ax)[0] * (1 - margin) / 40))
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
    top.spines["top"].set_bounds(axis.at(-0.02), axis.low)
    top.tick_params(labelsize=style.SMALL, length=2, pad=1)
    top.set_xlabel(
        "Clusters" if finds_clusters(record) else "Groups selected",
        fontsize=style.SMALL,
        x=(1 - margin) / 2,
    )
