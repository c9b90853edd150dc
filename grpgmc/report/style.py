"""What all plots share: axes, colours, and users' names shown as typed."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from grpgmc.arrays import Matrix, Vector
from grpgmc.report.markup import in_latex

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

# All are dark enough for text on white. The first six suit colour-blind readers.
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#8c564b"),
    *("#8a9a1b", "#c2185b", "#1a237e", "#00696b", "#f4756b", "#9c8ade", "#33691e", "#b8860b"),
    *("#17becf", "#8b0000", "#d633d6", "#52687a"),
)
GREY = "#808080"
FAINT = "#c4c4c4"
DASHES = ("-", (0, (5, 2)), (0, (1, 1.5)), (0, (5, 2, 1, 2)), (0, (2, 2)), (0, (8, 2, 1, 2, 1, 2)))
SMALL = 8.5  # Points, for labels inside the axes.


def plain(text: object) -> str:
    """Return text that matplotlib shows as typed, with or without ``text.usetex``."""
    from matplotlib import rcParams

    return in_latex(str(text)) if rcParams["text.usetex"] else str(text).replace("$", r"\$")


def colour(k: int) -> str:
    """Return the k-th colour, going round if need be."""
    return COLOURS[k % len(COLOURS)]


def axes(ax: Axes | None, height: float = 4.4) -> Axes:
    """Return the given axes, or those of a new figure."""
    import matplotlib.pyplot as plt
    from matplotlib.axes import Axes

    if ax is None:
        return plt.subplots(figsize=(7, height), layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes; got {type(ax).__name__}.")
    return ax


def size(ax: Axes) -> tuple[float, float]:
    """Return the width and height of the axes in points."""
    scale = 72 / ax.figure.dpi
    return ax.bbox.width * scale, ax.bbox.height * scale


def text_width(text: str, points: float) -> float:
    """Return about how many points wide a line of text is."""
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    font = FontProperties(size=points)
    return 1.05 * text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]


def as_one_line(x: Vector, lines: Matrix) -> tuple[Vector, Vector]:
    """Join lines, one in each column, with gaps between: thousands of artists would be slow."""
    heights = np.vstack([lines, np.full(lines.shape[1], np.nan)])
    return np.tile(np.append(x, np.nan), lines.shape[1]), heights.T.ravel()


def open_frame(ax: Axes) -> None:
    """Remove the top and right of the frame."""
    ax.spines[["top", "right"]].set_visible(False)


def plain_log_ticks(axis: Axis) -> None:
    """Give a log axis, whose limits are final, plain numbers for ticks."""
    from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

    decades = np.ptp(np.log10(axis.get_view_interval()))
    steps = (1, 2, 5) if decades < 2.5 else (1,)
    axis.set_major_locator(MaxNLocator(5) if decades < 0.8 else LogLocator(subs=steps))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_locator(NullLocator())


def remark(ax: Axes, text: str) -> None:
    """Say why the axes are empty."""
    ax.text(0.5, 0.7, plain(text), transform=ax.transAxes, ha="center", color=GREY)


def legend(ax: Any, handles: Sequence[Any], labels: Sequence[str], **options: Any) -> None:
    """Add a legend to axes or a figure. It keeps labels with a leading underscore."""
    options = {"fontsize": SMALL, "title_fontsize": SMALL, "edgecolor": "none", **options}
    box = ax.legend(handles, ["-"] * len(labels), labelspacing=0.3, **options)
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set_text(plain(label))
