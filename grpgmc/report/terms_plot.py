"""Each effect in a panel of its own, all on one scale."""

import math
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from grpgmc.arrays import Matrix, Vector
from grpgmc.design import Design
from grpgmc.effect_tables import Effect, EffectTables
from grpgmc.effects.parts import Parts
from grpgmc.effects.shapes import shape_of
from grpgmc.effects.tabulating import Tabulator
from grpgmc.errors import listed
from grpgmc.options import Labels
from grpgmc.record import Record
from grpgmc.report import effect_panel, style
from grpgmc.report.effect_view import EffectView
from grpgmc.report.residuals import Points, Residuals
from grpgmc.report.variable_axis import node_name
from grpgmc.report.wording import counted, effect_name, effect_scale, shortened, shortened_apart

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

MOST_PANELS = 12


def plot_terms(
    record: Record,
    tables: EffectTables,
    design: Design | None,
    link: Matrix | None,
    terms: Labels | None,
    ax: Axes | np.ndarray | None,
) -> Axes | np.ndarray:
    """Draw a panel for each effect. Return its Axes, or an array of them for several."""
    given = None if ax is None else [style.axes(each) for each in np.ravel(np.array(ax, object))]
    plot = _TermsPlot(record, tables, design, link)
    room = len(given) if given else MOST_PANELS
    labels = plot.largest(room) if terms is None else _named(plot.parts, terms)
    if not labels:
        panel = style.axes(given[0] if given else None)
        style.remark(panel, "No term is selected")
        return panel
    if given is not None and len(given) < len(labels):
        raise ValueError(
            f"ax holds {len(given)} Axes for {counted(len(labels), 'term')}. "
            "Give one for each term, or leave ax out."
        )
    panels = _new_panels(len(labels)) if given is None else given[: len(labels)]
    plot.draw(labels, panels, owns_figure=given is None)
    if terms is None and len(labels) < len(tables.effects):
        note = f"The largest {len(labels)} of {len(tables.effects):,} effects; choose with terms="
        if given is None:
            panels[0].figure.suptitle(note, fontsize="medium")
        else:
            panels[0].set_title(f"{note}\n{panels[0].get_title()}", fontsize=style.SMALL)
    return panels[0] if len(panels) == 1 else np.array(panels, dtype=object)


class _TermsPlot:
    """A fit's tables, and unless it was loaded the rows that add residuals and rugs."""

    def __init__(
        self, record: Record, tables: EffectTables, design: Design | None, link: Matrix | None
    ) -> None:
        self._record = record
        self._tables = tables
        self._effects = {effect.label: effect for effect in tables.effects}
        self._tabulator = None if design is None else Tabulator(record, design)
        self.parts = self._tabulator.parts if self._tabulator else Parts(record)
        self._residuals = None
        if design is not None and link is not None and not record.layout.outputs:
            self._residuals = Residuals(record, design, link)
        self._has_points = False

    def largest(self, count: int) -> list[Hashable]:
        """Return the most important effects. Without curves they keep the model's order."""
        labels = list(self._effects)[:count]
        if self._record.layout.curves or self._record.layout.surfaces:
            return labels
        return [label for label in self.parts.present if label in labels]

    def draw(self, labels: list[Hashable], panels: list[Axes], owns_figure: bool) -> None:
        """Draw some effects, with one range of heights and one of colours."""
        views = []
        for label, panel in zip(labels, panels, strict=True):
            if (effect := self._effect(label)) is None:
                panel.set_title(style.plain(shortened(label, _letters(panel))), fontsize="medium")
                style.remark(panel, "Not in the model")
            else:
                views.append((panel, EffectView.of(effect, self._tables.units, self._record.nobs)))
        titles = shortened_apart((self._title(view) for _, view in views), _letters(panels[0]))
        sizes = (np.abs(view.values[view.supported]) for _, view in views if view.is_map)
        limit = max((size.max(initial=0.0) for size in sizes), default=0.0)
        heights = {}
        for (panel, view), title in zip(views, titles, strict=True):
            note = self._note(view.effect)
            if view.effect.kind == "surface" and self._record.layout.outputs:
                output, view = view.largest_output()
                note = f"for {self._record.layout.outputs[output]}"
            if view.across.has_levels and view.across.count > style.size(panel)[0] / style.SMALL:
                view = view.by_effect()
            if view.effect.kind == "surface" and title != self._title(view):
                first, second = (
                    shortened(nodes.name, _letters(panel)) for nodes in view.effect.nodes
                )
                title = f"{first} :\n{second}"
            view.across.apply(panel, "x", title)
            if view.second is not None and view.is_map:
                view.second.apply(panel, "y", title)
                effect_panel.draw_map(panel, view, limit or np.abs(view.values).max() or 1.0)
            else:
                heights[panel] = self._draw_curves(panel, view)
            lines = title.splitlines() + [shortened(note, _letters(panel))] * bool(note)
            panel.set_title("\n".join(map(style.plain, lines)), fontsize="medium")
        self._share_scale(heights, owns_figure)
        self._explain(panels[0], [view for _, view in views], owns_figure)

    def _effect(self, label: Hashable) -> Effect | None:
        """Return an effect. One that is not in the model can be drawn only from the rows."""
        effect = self._effects.get(label)
        if self._tabulator is None:
            return effect
        return self._tabulator.with_interactions(effect or self._tabulator.effect(label))

    def _draw_curves(self, panel: Axes, view: EffectView) -> Vector:
        """Draw an effect that has heights, and return those that must be in view."""
        heights = effect_panel.heights_in_view(view)
        x = None
        has_variables = view.across.nodes.kind != "quantiles"
        if self._tabulator and has_variables and view.effect.kind != "surface":
            rows = Points(*view.place_rows(self._tabulator.located(view.effect.label)))
            x = rows.x
            if residuals := self._residuals:
                points = residuals.around(rows, view.across.has_levels)
                effect_panel.draw_residuals(panel, view, points, residuals.are_binned)
                # The most extreme stay out of view, or they would flatten every effect.
                heights = np.append(heights, np.quantile(points.y, [0.025, 0.975]))
                self._has_points = True
        effect_panel.draw_curves(panel, view)
        if has_variables:
            effect_panel.draw_rows(panel, view.across, x)
        return heights

    def _title(self, view: EffectView) -> str:
        """Return what an effect is called: s(x) where it bends, and x where it does not."""
        effect = view.effect
        if effect.kind == "curve" and shape_of(effect) != "straight":
            return self.parts.curves[str(effect.label)]
        return effect_name(effect)

    def _note(self, effect: Effect) -> str:
        """Say which interactions or main effects a panel includes."""
        if effect.held:
            return "at " + listed((f"{name} = {node_name(x)}" for name, x in effect.held), 2, str)
        if effect.whole is not None:
            return "with its main effects" if len(effect.nodes) == 2 else ""
        if effect.kind == "surface":
            return ""
        return "without its interactions" * self.parts.is_modified(effect.label)

    def _share_scale(self, heights: dict[Axes, Vector], owns_figure: bool) -> None:
        """Give every panel the same limits, so that small effects look small."""
        if not heights:
            return
        everything = np.concatenate(list(heights.values()))
        span = np.ptp(everything) or 1.0
        foot = (0.04 + effect_panel.HISTOGRAM_HEIGHT) * span
        rows_named = set()
        for panel in heights:
            panel.set_ylim(everything.min() - foot, everything.max() + 0.06 * span)
            panel.tick_params(axis="y", labelsize=style.SMALL)
            place = panel.get_subplotspec()
            row = place.rowspan.start if owns_figure and place else panel
            if row not in rows_named:
                panel.set_ylabel(style.plain(f"Effect{effect_scale(self._record)}"))
            rows_named.add(row)

    def _explain(self, first: Axes, views: list[EffectView], owns_figure: bool) -> None:
        """Say what the marks and colours are: under the figure, or else in the first panel."""
        from matplotlib.lines import Line2D
        from matplotlib.patches import Patch

        outputs = shortened_apart(self._record.layout.outputs, 20)
        keys: list[tuple[str, Artist]] = [
            (name, Line2D([], [], color=style.colour(k), lw=2)) for k, name in enumerate(outputs)
        ]
        if self._residuals and self._has_points:
            dot = Line2D([], [], color=style.GREY, ls="", marker="o", ms=3)
            keys.append((self._residuals.meaning(briefly=not owns_figure), dot))
        if not owns_figure:
            if (earlier := first.get_legend()) is not None and keys:
                first.add_artist(earlier)
            place = "best" if earlier is None else "lower right"
            options: dict[str, Any] = {"loc": place, "fontsize": 7}
        else:
            blue = style.colour(0)
            if any(view.error is not None and not view.across.has_levels for view in views):
                keys.append(("95% band", Patch(color=blue, alpha=effect_panel.BAND_OPACITY, lw=0)))
            if not all(view.is_map for view in views):
                keys.append(("Rows", Patch(color=effect_panel.HISTOGRAM, lw=0)))
            if not all(view.supported[: view.across.count].all() for view in views):
                faint = Line2D([], [], color=blue, lw=2, alpha=effect_panel.FADED)
                keys.append(("Faded: few rows", faint))
            options = {"loc": "outside lower center", "ncols": min(len(keys), 6)}
        if keys:
            names, handles = zip(*keys, strict=True)
            owner = first.figure if owns_figure else first
            style.legend(owner, handles, names, handletextpad=0.4, **options)


def _named(parts: Parts, terms: Any) -> list[Hashable]:
    """Return the effects asked for. A group that joins terms stands for them all."""
    grouping = parts.record.grouping
    single = isinstance(terms, str) or not np.iterable(terms)
    single = single or (isinstance(terms, tuple) and terms in parts.spans)
    names: list[Hashable] = []
    for name in [terms] if single else terms:
        if name in parts.spans or name in parts.margins:
            names.append(name)
        elif name in grouping.labels:
            names += (parts.layout.terms[i] for i in grouping.columns(grouping.labels.index(name)))
        else:
            known = listed(parts.spans, 12)
            raise ValueError(f"terms has {name!r}, which is not in this model. It has {known}.")
    if not names:
        raise ValueError("terms is empty. Name a term, or leave terms out for those selected.")
    return list(dict.fromkeys(map(parts.effect_of, names)))


def _letters(ax: Axes) -> int:
    """Return how many letters a title may have."""
    return max(18, int(style.size(ax)[0] / 4.6))


def _new_panels(count: int) -> list[Axes]:
    import matplotlib.pyplot as plt
    from matplotlib.layout_engine import ConstrainedLayoutEngine

    if count == 1:
        return [style.axes(None)]
    columns = count if count <= 3 else min(4, math.ceil(math.sqrt(count)))
    rows = math.ceil(count / columns)
    layout = ConstrainedLayoutEngine(hspace=0.1)  # Keeps an axis label from the title below it.
    figure = plt.figure(figsize=(3.6 * columns, 2.9 * rows + 0.5), layout=layout)
    return [figure.add_subplot(rows, columns, k + 1) for k in range(count)]
