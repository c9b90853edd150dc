"""How much each effect moves the linear predictor, as bars."""

from typing import TYPE_CHECKING

import numpy as np

from grpgmc import checks
from grpgmc.effect_tables import EffectTables
from grpgmc.record import Record
from grpgmc.report import style
from grpgmc.report.wording import effect_name, effect_scale, shortened_apart

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_importance(record: Record, tables: EffectTables, most: int, ax: Axes | None) -> Axes:
    """Draw a bar for each of the largest effects; with several outputs, one for each."""
    from matplotlib.patches import Patch

    effects = tables.effects[: checks.count("most", most, 1)]
    outputs = record.layout.outputs
    ax = style.axes(ax, 1.2 + max(len(effects), 4) * min(0.16 + 0.08 * len(tables.units), 0.6))
    if not effects:
        style.remark(ax, "No term is selected")
        return ax
    sizes = np.array([effect.importance for effect in effects]) / tables.units
    are_pairs = np.array([effect.kind == "surface" for effect in effects])
    places = np.arange(len(effects))
    height = 0.75 / sizes.shape[1]
    for k, widths in enumerate(sizes.T):
        colours = [style.colour(k if outputs else int(is_pair)) for is_pair in are_pairs]
        ax.barh(places + (k + 0.5) * height - 0.375, widths, height, color=colours)
    keys = shortened_apart(outputs, 20) or ["One variable", "Pair"] * int(are_pairs.any())
    if keys:
        handles = [Patch(color=style.colour(k)) for k in range(len(keys))]
        style.legend(ax, handles, keys, loc="lower right")
    names = shortened_apart(map(effect_name, effects), 50)
    ax.set_yticks(places, [style.plain(name) for name in names], fontsize=style.SMALL)
    ax.set_ylim(len(effects) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    label = f"S.d. of the effect{effect_scale(record)}"
    if len(effects) < len(tables.effects):
        label += f"\nThe largest {len(effects)} of {len(tables.effects):,} effects"
    ax.set_xlabel(style.plain(label))
    style.open_frame(ax)
    return ax
