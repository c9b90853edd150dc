"""One panel of `plot_terms`: an effect on each output, its residuals, and its labels."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from grpgmc.arrays import Vector
from grpgmc.errors import listed
from grpgmc.inputs.columns import show
from grpgmc.report import style
from grpgmc.report.effects import Effect
from grpgmc.report.residuals import BINS, Points, Residuals
from grpgmc.report.wording import shortened, shortened_apart

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MARKERS = "os^Dv*"


def ordered(effects: list[Effect], ax: Axes) -> list[Effect]:
    """Sort levels by their first effect, where there are too many to name."""
    first = effects[0]
    count = len(effects[0].levels)
    if count <= style.size(ax)[0] / style.SMALL:
        return effects
    rows = np.maximum(np.bincount(first.x, minlength=count), 1)
    order = np.argsort(np.bincount(first.x, first.fitted, count) / rows, kind="stable")
    place = np.argsort(order)
    return [
        replace(
            effect,
            variable=f"{shortened(effect.variable, 20)}: {count:,} levels, by effect",
            x=place[effect.x],
            curves={name: (place[x], y) for name, (x, y) in effect.curves.items()},
            levels=[effect.levels[k] for k in order],
        )
        for effect in effects
    ]


def draw(ax: Axes, effects: list[Effect], residuals: Residuals | None) -> tuple[float, float]:
    """Draw the effect on each output, and return the range of heights that must be in view.

    Colour shows the output if there are several, and otherwise the second variable.
    """
    first = effects[0]
    count = len(effects) * len(effects[0].curves)
    shifts = 0.7 * ((np.arange(count) + 0.5) / count - 0.5).reshape(len(effects), -1)
    heights: list[Any] = [y for effect in effects for _, y in effect.curves.values()]
    if residuals is not None:
        points = residuals.around(first)
        _scatter(ax, first, points, shifts[0], residuals.are_binned)
        # Working residuals have no bound, so the most extreme stay out of view.
        heights.append(np.quantile(points.y, [0.05, 0.95]) if residuals.are_binned else points.y)
    for output, effect in enumerate(effects):
        handles = []
        for k, (x, y) in enumerate(effect.curves.values()):
            colour, kind = (style.colour(output), k) if len(effects) > 1 else (style.colour(k), 0)
            if effect.levels:
                size = np.clip(style.size(ax)[0] / (len(effect.levels) * count), 2.5, 7)
                look = {"color": colour, "ms": size, "mec": "white", "mew": size / 10}
                handles += ax.plot(x + shifts[output, k], y, _MARKERS[kind], **look)
            else:
                handles += ax.plot(x, y, color=colour, ls=style.DASHES[kind], lw=2 - (count > 6))
        if effect.by and output == 0:
            names = shortened_apart(effect.curves, 16)
            title = style.plain(shortened(effect.by, 20))
            style.legend(ax, handles, names, title=title, handlelength=1.5, loc="best")
        if effect.if_missing is not None:
            _mark_missing(ax, effect.if_missing, style.colour(output), is_named=output == 0)
            heights.append([effect.if_missing])
    return np.nanmin(np.concatenate(heights)), np.nanmax(np.concatenate(heights))


def annotate(ax: Axes, title: str, effect: Effect, modified: bool) -> None:
    """Name the panel and its horizontal axis. The title is short enough already."""
    width = style.size(ax)[0]
    if effect.held:
        values = (
            f"{variable} = {f'{value:.4g}' if isinstance(value, float) else show(value)}"
            for variable, value in effect.held.items()
        )
        title += "\n" + shortened(f"at {listed(values, 2, str)}", letters(ax))
    elif effect.with_parents:
        title += "\nwith its main effects"
    elif modified:
        title += "\nwithout its interactions"
    ax.set_title(style.plain(title), fontsize="medium")
    if not (effect.levels and effect.variable == title):  # Levels and title say it all.
        most = 45 if effect.levels else letters(ax)
        ax.set_xlabel(style.plain(shortened(effect.variable, most)))
    style.open_frame(ax)
    if effect.levels:
        _name_levels(ax, effect, width)
    elif effect.x.dtype.kind not in "mM":
        ax.locator_params(axis="x", nbins=max(3, int(width / 40)))
    else:
        ax.tick_params(axis="x", labelrotation=90)


def letters(ax: Axes) -> int:
    """Return how many letters a title may have."""
    return max(18, int(style.size(ax)[0] / 5.5))


def _scatter(ax: Axes, effect: Effect, points: Points, shifts: Vector, are_binned: bool) -> None:
    x, y, curves = points
    colours = np.full(len(points.x), style.GREY)
    if effect.curve_of_row is not None:
        colours = np.array([*style.COLOURS, style.FAINT])[curves]
    if effect.levels:
        aside = 0.15 if are_binned else np.random.default_rng(0).uniform(-0.2, 0.2, len(x))
        x = x + aside / len(shifts) + shifts[curves]
    size, alpha = (14, 0.7) if len(x) <= BINS else (7, 0.45 if len(x) < 500 else 0.22)
    ax.scatter(x, y, s=size, c=colours, alpha=alpha, lw=0)


def _mark_missing(ax: Axes, height: float, colour: str, is_named: bool) -> None:
    ax.axhline(height, color=colour, lw=1, ls=":")
    if is_named:
        place = ax.get_yaxis_transform()
        ax.text(1, height, "if missing", transform=place, ha="right", va="bottom", fontsize=7)


def _name_levels(ax: Axes, effect: Effect, width: float) -> None:
    count = len(effect.levels)
    ticks = np.arange(count)
    if count > width / style.SMALL:
        ticks = np.unique(np.linspace(0, count - 1, max(2, int(width / 25))).round().astype(int))
    texts = shortened_apart((effect.levels[k] for k in ticks), 18)
    ax.set_xticks(ticks, [style.plain(text) for text in texts], fontsize=style.SMALL)
    if max(map(len, texts)) * 0.62 * style.SMALL > width / len(ticks):
        for label in ax.get_xticklabels():  # Slanted, they need more width and less height.
            is_slanted = width / len(ticks) > 1.7 * style.SMALL
            label.set(rotation=40 if is_slanted else 90, ha="right", rotation_mode="anchor")
            label.set(va="top" if is_slanted else "center")
    ax.set_xlim(-0.5 - 0.01 * count, 1.01 * count - 0.5)
