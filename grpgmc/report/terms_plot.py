"""Each term's effect, over its partial residuals."""

import math
from collections.abc import Hashable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from grpgmc.arrays import Indices, Vector
from grpgmc.design import Design
from grpgmc.errors import listed
from grpgmc.inputs.columns import show
from grpgmc.record import Record
from grpgmc.report import style
from grpgmc.report.effects import MOST_CURVES, Effect, Effects
from grpgmc.report.wording import counted, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_PANELS = 16
MOST_POINTS = 2_000
_BINS = 30
Points = tuple[Any, Vector, Indices]  # Partial residuals: x, y, and the curve of each.
_SCALES = {"gaussian": "", "binomial": "log odds", "poisson": "log rate"}


def plot_terms(record: Record, design: Design, link: Vector, terms: Any, ax: Any) -> Any:
    """Draw a panel per term. Return its Axes, or an array of them for several."""
    effects = Effects(record, design)
    given = None if ax is None else [style.axes(each) for each in np.ravel(ax)]
    present = list(record.effects())
    wanted = present if terms is None else _named(record, effects, terms)
    if not wanted:
        panel = style.axes(given[0] if given else None)
        style.remark(panel, "No term is selected")
        return panel
    room = MOST_PANELS if given is None else len(given)
    names = _largest(effects, wanted, room) if terms is None and room else wanted
    if given is not None and len(given) < len(names):
        raise ValueError(
            f"ax holds {len(given)} Axes for {counted(len(names), 'term')}. "
            "Give one for each term, or leave ax out."
        )
    panels = _new_panels(len(names)) if given is None else given[: len(names)]

    family, random = record.family, np.random.default_rng(0)
    mean = family.mean(link)
    variance = np.maximum(family.variance(mean), 1e-10)
    resid = (design.y - mean) / variance
    weights = variance if design.weights is None else variance * design.weights
    rows = np.sort(random.choice(len(link), min(len(link), MOST_POINTS), replace=False))
    for name, panel in zip(names, panels, strict=True):
        effect = _ordered(effects.of(name), panel)
        if record.family.name == "gaussian":
            points = effect.x[rows], (effect.fitted + resid)[rows], _curve_of_row(effect)[rows]
        else:
            points = _binned(effect, effect.fitted + resid, weights)
        _draw(panel, effect, points, random)
        if record.family.name != "gaussian":
            _limit_residuals(panel, effect, points[1])
        _annotate(panel, record, name, effect, effects.is_modified(name))
    if len(names) < len(wanted):
        note = f"Showing the largest {len(names)} of {len(wanted):,} terms; choose with terms="
        if given is None:
            panels[0].figure.suptitle(note, fontsize="medium")
        else:
            panels[0].set_title(f"{note}\n{panels[0].get_title()}", fontsize=style.SMALL)
    return panels[0] if len(panels) == 1 else np.array(panels, dtype=object)


def _named(record: Record, effects: Effects, terms: Any) -> list[Hashable]:
    """Return the terms asked for. A group that joins terms stands for them all."""
    single = isinstance(terms, str) or not np.iterable(terms)
    single = single or (isinstance(terms, tuple) and terms in effects.columns)
    names: list[Hashable] = []
    for name in [terms] if single else terms:
        if name in effects.columns:
            names.append(name)
        elif name in record.grouping.labels:
            columns = np.flatnonzero(record.grouping.codes == record.grouping.labels.index(name))
            names += dict.fromkeys(record.layout.terms[i] for i in columns)
        else:
            known = listed(effects.columns, 12)
            raise ValueError(f"terms has {name!r}, which is not in this model. It has {known}.")
    if not names:
        raise ValueError("terms is empty. Name a term, or leave terms out for those selected.")
    return names


def _largest(effects: Effects, names: list[Hashable], most: int) -> list[Hashable]:
    sizes = np.array([effects.fitted(name).std() for name in names])
    return [names[k] for k in np.sort(np.argsort(-sizes, kind="stable")[:most])]


def _new_panels(count: int) -> list["Axes"]:
    import matplotlib.pyplot as plt

    if count == 1:
        return [style.axes(None)]
    columns = count if count <= 3 else min(4, math.ceil(math.sqrt(count)))
    rows = math.ceil(count / columns)
    figure = plt.figure(figsize=(3.2 * columns, 2.6 * rows + 0.3), layout="constrained")
    return [figure.add_subplot(rows, columns, k + 1) for k in range(count)]


def _ordered(effect: Effect, ax: "Axes") -> Effect:
    """Sort levels by their effect where there are too many to name."""
    if len(effect.levels) <= style.size(ax)[0] / style.SMALL:
        return effect
    count = len(effect.levels)
    rows = np.maximum(np.bincount(effect.x, minlength=count), 1)
    order = np.argsort(np.bincount(effect.x, effect.fitted, count) / rows, kind="stable")
    place = np.argsort(order)
    return replace(
        effect,
        variable=f"{shortened(effect.variable, 20)}: {count:,} levels, by effect",
        x=place[effect.x],
        curves={name: (place[x], y) for name, (x, y) in effect.curves.items()},
        levels=[effect.levels[k] for k in order],
    )


def _curve_of_row(effect: Effect) -> Indices:
    return np.zeros(len(effect.x), int) if effect.curve_of_row is None else effect.curve_of_row


def _binned(effect: Effect, partial: Vector, weights: Vector) -> Points:
    """Average partial residuals over neighbours: singly, a rare event's would dwarf the effect."""
    distinct, codes, counts = np.unique(effect.x, return_inverse=True, return_counts=True)
    bins = codes
    if not effect.levels and len(distinct) > _BINS:
        bins = ((np.cumsum(counts) - counts) * _BINS // len(codes))[codes]
    curves = _curve_of_row(effect)
    _, first, cell = np.unique(
        bins * (MOST_CURVES + 1) + curves + 1, return_index=True, return_inverse=True
    )
    total = np.bincount(cell, weights)
    x = effect.x[first]
    if not effect.levels and x.dtype.kind not in "mM":
        x = np.bincount(cell, weights * effect.x) / total
    return x, np.bincount(cell, weights * partial) / total, curves[first]


def _draw(ax: "Axes", effect: Effect, points: Points, random: np.random.Generator) -> None:
    (x, y, curves), shifts = points, np.zeros(len(effect.curves))
    colours = np.full(len(x), style.GREY)
    if effect.curve_of_row is not None:
        colours = np.array([*style.COLOURS, style.FAINT])[curves]
        shifts = 0.7 * ((np.arange(len(shifts)) + 0.5) / len(shifts) - 0.5)
    if effect.levels:
        x = x + random.uniform(-0.2, 0.2, len(x)) / len(shifts) + shifts[curves]
    size, alpha = (14, 0.7) if len(x) <= _BINS else (7, 0.45 if len(x) < 500 else 0.22)
    ax.scatter(x, y, s=size, c=colours, alpha=alpha, lw=0)
    handles = []
    for (along, values), colour, shift in zip(
        effect.curves.values(), style.COLOURS, shifts, strict=False
    ):
        if not effect.levels:
            handles += ax.plot(along, values, color=colour, lw=2)
        elif len(effect.levels) > 30:
            handles += ax.plot(along + shift, values, "o", color=colour, ms=2)
        else:
            handles += ax.plot(along + shift, values, "o", color=colour, ms=7, mec="white")
    if effect.by:
        names, title = [shortened(name, 16) for name in effect.curves], shortened(effect.by, 20)
        style.legend(ax, handles, names, title=style.plain(title), handlelength=1, loc="best")


def _limit_residuals(ax: "Axes", effect: Effect, partial: Vector) -> None:
    """Leave the most extreme working residuals out of view: they have no bound."""
    shown = np.concatenate(
        [np.quantile(partial, [0.02, 0.98]), *(y for _, y in effect.curves.values())]
    )
    low, high = np.nanmin(shown), np.nanmax(shown)
    if high > low:
        ax.set_ylim(low - 0.1 * (high - low), high + 0.1 * (high - low))


def _annotate(ax: "Axes", record: Record, name: Hashable, effect: Effect, modified: bool) -> None:
    width = style.size(ax)[0]
    letters = max(18, int(width / 5.5))
    title = shortened(name if isinstance(name, str) else f"Group {name}", letters)
    if effect.held:
        values = (
            f"{variable} = {f'{value:.4g}' if isinstance(value, float) else show(value)}"
            for variable, value in effect.held.items()
        )
        title += "\n" + shortened(f"at {listed(values, 2, str)}", letters)
    elif effect.with_parents:
        title += "\nwith its main effects"
    elif modified:
        title += "\nwithout its interactions"
    ax.set_title(style.plain(title), fontsize="medium")
    ax.set_xlabel(style.plain(shortened(effect.variable, 45 if effect.levels else letters - 8)))
    scale = _SCALES[record.family.name] or shortened(record.layout.response, 14)
    ax.set_ylabel(style.plain(f"Effect on {scale}"))
    style.open_frame(ax)
    if effect.levels:
        _name_levels(ax, effect, width)
    elif effect.x.dtype.kind not in "mM":
        ax.locator_params(axis="x", nbins=max(3, int(width / 40)))
    else:
        ax.tick_params(axis="x", labelrotation=90)


def _name_levels(ax: "Axes", effect: Effect, width: float) -> None:
    count = len(effect.levels)
    ticks = np.arange(count)
    if count > width / style.SMALL:
        ticks = np.unique(np.linspace(0, count - 1, max(2, int(width / 25))).round().astype(int))
    texts = [shortened(effect.levels[k], 16) for k in ticks]
    ax.set_xticks(ticks, [style.plain(text) for text in texts], fontsize=style.SMALL)
    if max(map(len, texts)) * 0.62 * style.SMALL > width / len(ticks):
        ax.tick_params(axis="x", labelrotation=90)
    ax.set_xlim(-0.5 - 0.01 * count, 1.01 * count - 0.5)
