"""One panel of `plot_terms`: curves or points with their residuals and rows, or a heat map."""

from typing import TYPE_CHECKING, Any

import numpy as np

from grpgmc.arrays import Vector
from grpgmc.effects.frames import BAND
from grpgmc.report import style
from grpgmc.report.effect_view import MOST_CURVES, EffectView
from grpgmc.report.residuals import BINS, Points
from grpgmc.report.variable_axis import VariableAxis
from grpgmc.report.wording import shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

FADED = 0.3  # The opacity of what few rows support.
BAND_OPACITY = 0.18
HISTOGRAM = "#dcdcdc"
HISTOGRAM_HEIGHT = 0.12  # Of the panel's.
# On either side, as shares of the range of heights that most rows have.
_ROOM_FOR_TAILS = 0.4
_ROOM_FOR_BANDS = 0.2
_MARKERS = "os^Dv*"
_MOST_IN_A_RUG = 200  # More marks would merge.


def draw_curves(ax: Axes, view: EffectView) -> None:
    """Draw an effect. Colour shows the output if there are several, or else a second variable."""
    across = view.across
    outputs = view.values.shape[2]
    shifts = _shifts(outputs * len(view.curves)).reshape(outputs, -1)
    for output in range(outputs):
        handles = []
        for k, node in enumerate(view.curves):
            colour = style.colour(output if outputs > 1 else k)
            kind = k if outputs > 1 else 0
            y = view.values[:, node, output]
            supported = view.supported[: across.count, node]
            if across.has_levels:
                x = across.positions + shifts[output, k]
                size = np.clip(style.size(ax)[0] / (across.count * shifts.size), 2.5, 7)
                look = {"marker": _MARKERS[kind], "ls": "", "ms": size, "mew": 0}
            else:
                x = across.fine
                supported = across.refined(supported.astype(float)) >= 0.5
                look = {"ls": style.DASHES[kind], "lw": 2 - (shifts.size > MOST_CURVES)}
            height = y[: across.count] if across.has_levels else across.refined(y)
            handles.append(_faded(ax, x, height, supported, color=colour, **look))
            if view.error is not None and not across.has_levels:
                margin = BAND * across.refined(view.error[:, node, output])
                ax.fill_between(
                    x, height - margin, height + margin, color=colour, alpha=BAND_OPACITY, lw=0
                )
            if view.second is None and len(y) > across.count and across.rows[-1]:
                _mark_missing(ax, y[-1], colour, view.supported[-1, 0], is_named=output == 0)
        if view.second is not None and output == 0:
            names = view.second.names(16)
            title = style.plain(shortened(view.second.nodes.name, 24))
            options = {"handlelength": 1.5, "columnspacing": 1, "ncols": 1 + (len(handles) > 2)}
            style.legend(ax, handles, [names[k] for k in view.curves], title=title, **options)
    ax.axhline(0, color=style.GREY, lw=0.5, zorder=0.8)
    style.open_frame(ax)


def draw_residuals(ax: Axes, view: EffectView, points: Points, are_binned: bool) -> None:
    """Scatter partial residuals, in their curves' colours if there are several."""
    x, y, curves = points
    colours = np.full(len(x), style.GREY)
    if view.second is not None:
        colours = np.array([*style.COLOURS, style.FAINT])[curves]
    if view.across.has_levels:
        shifts = _shifts(len(view.curves))
        aside = 0.15 if are_binned else np.random.default_rng(0).uniform(-0.2, 0.2, len(x))
        x = x + aside / len(shifts) + shifts[curves]
    size, alpha = (10, 0.6) if len(x) <= BINS else (7, 0.45 if len(x) < 500 else 0.15)
    ax.scatter(x, y, s=size, c=colours, alpha=alpha, lw=0)


def draw_rows(ax: Axes, across: VariableAxis, x: Vector | None) -> None:
    """Show where the rows are, along the foot: as a rug if few are given, or else a histogram."""
    look: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "zorder": 0.5}
    rows = across.rows[: across.count]
    if across.has_levels:
        if rows.any():
            edges = (across.positions[:, None] + [-0.3, 0.3]).ravel()
            heights = np.column_stack([rows, 0 * rows]).ravel()[:-1] / rows.max()
            ax.stairs(HISTOGRAM_HEIGHT * heights, edges, fill=True, color=HISTOGRAM, **look)
    elif x is not None and len(x) <= _MOST_IN_A_RUG:
        ax.vlines(x, 0, 0.04, color=style.GREY, lw=0.6, alpha=0.6, **look)
    else:  # The knots are uneven, so their rows are shared out among bars of one width.
        cells = across.squeezed(across.edges(across.positions))
        low, high = across.squeezed(across.ends)
        bars = np.linspace(low, high, min(across.count, 25) + 1)
        heights = np.diff(np.interp(bars, cells, np.append(0, np.cumsum(rows))))
        edges = np.interp(bars, across.squeezed(across.fine), across.fine)
        ax.stairs(
            HISTOGRAM_HEIGHT * heights / heights.max(), edges, fill=True, color=HISTOGRAM, **look
        )


def draw_map(ax: Axes, view: EffectView, limit: float) -> None:
    """Draw a surface in colours from −limit to limit, pale where few rows support it."""
    across = view.across
    second = view.second
    assert second is not None
    tables = np.stack([view.values[..., 0], view.supported], axis=-1)
    values, support = second.refined(across.refined(tables).swapaxes(0, 1)).transpose(2, 0, 1)
    edges = across.edges(across.fine), second.edges(second.fine)
    mesh = ax.pcolormesh(*edges, values, cmap="RdBu_r", vmin=-limit, vmax=limit, rasterized=True)
    veil = np.where(support[..., None] < 0.5, [0.87, 0.87, 0.87, 1 - FADED], 0.0)
    ax.pcolormesh(*edges, veil, rasterized=True)
    bar = ax.figure.colorbar(mesh, cax=ax.inset_axes((1.03, 0, 0.04, 1)))
    bar.ax.tick_params(labelsize=style.SMALL, length=2)


def heights_in_view(view: EffectView) -> Vector:
    """Return heights that must be in view: the effect wherever there are rows to speak of.

    Its band and its tails may take some more room, and are cut off beyond that.
    """
    across = view.across
    values = view.values[:, view.curves]
    is_central = view.supported[:, view.curves]
    if not across.has_levels:
        first, last = across.quantiles([0.01, 0.99])
        is_central[:first] = is_central[last + 1 : across.count] = False
    central = values[is_central] if is_central.any() else values
    margin = 0.0 if view.error is None else BAND * across.refined(view.error)
    drawn = across.refined(values)
    limits = np.array([central.min(), central.max()])
    beyond = np.array([-1, 1]) * (np.ptp(central) or np.inf)
    tails = drawn.clip(*limits + _ROOM_FOR_TAILS * beyond)
    band = np.clip([drawn - margin, drawn + margin], *limits + _ROOM_FOR_BANDS * beyond)
    return np.concatenate([central, tails, band], axis=None)


def _shifts(count: int) -> Vector:
    """Return how far aside each of some points at one level stands."""
    return 0.7 * ((np.arange(count) + 0.5) / count - 0.5)


def _faded(ax: Axes, x: Vector, y: Vector, supported: np.ndarray, **look: Any) -> Line2D:
    """Draw all of a line faintly, and then its supported part in full."""
    if not supported.all():
        ax.plot(x, y, alpha=FADED, **look)
    return ax.plot(x, np.where(supported, y, np.nan), **look)[0]


def _mark_missing(ax: Axes, height: float, colour: str, is_supported: bool, is_named: bool) -> None:
    opacity = 1.0 if is_supported else FADED
    ax.axhline(height, color=colour, lw=1, ls=":", alpha=opacity)
    if is_named:
        place: dict[str, Any] = {
            "transform": ax.get_yaxis_transform(),
            "ha": "right",
            "va": "bottom",
        }
        ax.text(1, height, "if missing", fontsize=7, alpha=opacity, clip_on=True, **place)
