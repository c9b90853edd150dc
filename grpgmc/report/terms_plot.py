"""Each term's effect, in panels that share one vertical scale."""

import math
from collections.abc import Hashable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from grpgmc.arrays import Matrix
from grpgmc.errors import listed
from grpgmc.record import Record
from grpgmc.report import effect_panel, style
from grpgmc.report.effects import Effect, Effects
from grpgmc.report.residuals import Residuals
from grpgmc.report.wording import counted, shortened, shortened_apart

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_PANELS = 16
_MOST_SLACK = 1.6  # Panels get the same limits, unless that stretches the tallest more than this.


def plot_terms(record: Record, tables: Any, design: Any, link: Any, terms: Any, ax: Any) -> Any:
    """Draw a panel per term. Return its Axes, or an array of them for several."""
    outputs = record.layout.outputs
    sources = [Effects(record, design, k) for k in range(len(outputs) or 1)]
    given = None if ax is None else [style.axes(each) for each in np.ravel(ax)]
    wanted = sources[0].present if terms is None else _named(record, sources[0], terms)
    if not wanted:
        panel = style.axes(given[0] if given else None)
        style.remark(panel, "No term is selected")
        return panel
    # Responses can have different units, so each is shown in its own standard deviations.
    are_responses = bool(outputs) and not record.family.has_classes
    units = np.std(design.y, axis=0) if are_responses else np.ones(len(sources))
    units[units == 0] = 1.0
    room = MOST_PANELS if given is None else len(given)
    names = _largest(sources, units, wanted, room) if terms is None and room else wanted
    if given is not None and len(given) < len(names):
        raise ValueError(
            f"ax holds {len(given)} Axes for {counted(len(names), 'term')}. "
            "Give one for each term, or leave ax out."
        )
    panels = _new_panels(len(names)) if given is None else given[: len(names)]

    residuals = None if outputs else Residuals(record, design, link)
    ranges = []
    titles = shortened_apart(map(sources[0].title, names), effect_panel.letters(panels[0]))
    scale = record.family.link_name or shortened(record.layout.response, 20)
    for name, title, panel in zip(names, titles, panels, strict=True):
        effects = [each.of(name) for each in sources]
        effects = effect_panel.ordered(
            [*map(_centred, effects, units, strict=False)] if outputs else effects, panel
        )
        ranges.append(effect_panel.draw(panel, effects, residuals))
        effect_panel.annotate(panel, title, effects[0], sources[0].is_modified(name))
        place = panel.get_subplotspec()
        if given is not None or place is None or place.is_first_col():
            label = "Effect, in s.d. of the response" if are_responses else f"Effect on {scale}"
            panel.set_ylabel(style.plain(label))
    _share_scale(panels, np.array(ranges))
    _explain(panels, outputs, residuals, owns_figure=given is None)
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
            columns = record.grouping.columns(record.grouping.labels.index(name))
            names += (record.layout.terms[i] for i in columns)
        else:
            known = listed(effects.columns, 12)
            raise ValueError(f"terms has {name!r}, which is not in this model. It has {known}.")
    if not names:
        raise ValueError("terms is empty. Name a term, or leave terms out for those selected.")
    return list(dict.fromkeys(map(effects.whole, names)))


def _largest(sources: list[Effects], units: Any, names: list[Any], most: int) -> list[Hashable]:
    if len(names) <= most:
        return names
    sizes = np.array([[each.fitted(name).var() for each in sources] for name in names]) @ units**-2
    return [names[k] for k in np.sort(np.argsort(-sizes, kind="stable")[:most])]


def _centred(effect: Effect, unit: float) -> Effect:
    """Put one of several outputs' effects where the others are: each has its own level at 0."""
    level = 0.0 if effect.levels and not effect.held else effect.fitted.mean()
    curves = {name: (x, (y - level) / unit) for name, (x, y) in effect.curves.items()}
    if_missing = None if effect.if_missing is None else (effect.if_missing - level) / unit
    return replace(effect, curves=curves, if_missing=if_missing)


def _new_panels(count: int) -> list[Axes]:
    import matplotlib.pyplot as plt
    from matplotlib.layout_engine import ConstrainedLayoutEngine

    if count == 1:
        return [style.axes(None)]
    columns = count if count <= 3 else min(4, math.ceil(math.sqrt(count)))
    rows = math.ceil(count / columns)
    layout = ConstrainedLayoutEngine(hspace=0.1)  # Keeps an axis label from the title below it.
    figure = plt.figure(figsize=(3.2 * columns, 2.7 * rows + 0.5), layout=layout)
    return [figure.add_subplot(rows, columns, k + 1) for k in range(count)]


def _share_scale(panels: list[Axes], ranges: Matrix) -> None:
    """Give every panel the same height in the data's units, so that small effects look small.

    A single output's effect is not centred: that of a calendar year can lie far from the others.
    """
    height = np.ptp(ranges, axis=1).max()
    joined = panels[0].get_shared_y_axes()
    if np.ptp(ranges) <= _MOST_SLACK * height or joined.joined(panels[0], panels[-1]):
        height = np.ptp(ranges)
        ranges = np.tile([ranges.min(), ranges.max()], (len(panels), 1))
    for panel, middle in zip(panels, ranges.mean(axis=1), strict=True):
        if height > 0:
            panel.set_ylim(middle - 0.56 * height, middle + 0.56 * height)


def _explain(
    panels: list[Axes], outputs: tuple[Any, ...], residuals: Residuals | None, owns_figure: bool
) -> None:
    """Say what the points or the colours are: under the figure, or else in the first panel."""
    from matplotlib.lines import Line2D

    if residuals is None:
        names = shortened_apart(outputs, 20)
        handles = [Line2D([], [], color=style.colour(k), lw=2) for k in range(len(names))]
    else:
        names = [residuals.meaning(briefly=not owns_figure)]
        handles = [Line2D([], [], color=style.GREY, ls="", marker="o", ms=3)]
    if owns_figure:
        place = "outside right center" if residuals is None else "outside lower center"
        style.legend(panels[0].figure, handles, names, loc=place, handletextpad=0.3)
    else:
        if (earlier := panels[0].get_legend()) is not None:
            panels[0].add_artist(earlier)
        place = "best" if earlier is None else "lower right"
        style.legend(panels[0], handles, names, loc=place, fontsize=7, handletextpad=0.3)
