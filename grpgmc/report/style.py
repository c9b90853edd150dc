"""What all plots share: axes, colours, and users' names shown as typed."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# All are dark enough for text on white. The first six suit colour-blind readers.
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#8c564b"),
    *("#8a9a1b", "#c2185b", "#1a237e", "#00696b", "#f4756b", "#9c8ade", "#33691e", "#b8860b"),
    *("#17becf", "#8b0000", "#d633d6", "#52687a"),
)
GREY, FAINT = "#808080", "#c4c4c4"
SMALL = 8.5  # Points, for labels inside the axes.


def plain(text: object) -> str:
    """Return text that matplotlib shows as typed, and does not read as mathematics."""
    return str(text).replace("$", r"\$")


def axes(ax: "Axes | None") -> "Axes":
    """Return the given axes, or those of a new figure."""
    import matplotlib.pyplot as plt
    from matplotlib.axes import Axes

    if ax is None:
        return plt.subplots(figsize=(7, 4.4), layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes; got {type(ax).__name__}.")
    return ax


def size(ax: "Axes") -> tuple[float, float]:
    """Return the width and height of the axes in points."""
    scale = 72 / ax.figure.dpi
    return ax.bbox.width * scale, ax.bbox.height * scale


def open_frame(ax: "Axes") -> None:
    """Remove the top and right of the frame."""
    ax.spines[["top", "right"]].set_visible(False)


def remark(ax: "Axes", text: str) -> None:
    """Say why the axes are empty."""
    ax.text(0.5, 0.7, text, transform=ax.transAxes, ha="center", color=GREY)


def legend(ax: "Axes", handles: Sequence[Any], labels: Sequence[str], **options: Any) -> None:
    """Add a legend that keeps labels with a leading underscore."""
    options = {"fontsize": SMALL, "title_fontsize": SMALL, "edgecolor": "none", **options}
    box = ax.legend(handles, ["-"] * len(labels), labelspacing=0.3, **options)
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set_text(plain(label))
