"""Labels at the right of a plot, each joined to its line and clear of the others."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from grpgmc.arrays import Vector
from grpgmc.report.style import SMALL, plain, size, text_width
from grpgmc.report.wording import shortened, shortened_apart

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LINE = 1.45  # Font sizes between labels, with slack for a layout that shrinks the axes.
_LEADER = 14  # Points for the line that joins a label to its curve.
_MOST_MARGIN = 0.45  # Of the axes' width.


@dataclass(frozen=True)
class Label:
    """A name for the point (x, y), in data units."""

    text: str
    x: float
    y: float
    colour: str


def capacity(ax: Axes) -> int:
    """Return how many labels fit, one above another."""
    return max(1, int(size(ax)[1] / (_LINE * _points(ax))))


def add_labels(ax: Axes, labels: Sequence[Label]) -> float:
    """Draw labels once the y limits are final, and return the share of the width they take.

    They stay inside the axes, so that they cannot run into a neighbour in the user's grid.
    """
    if not labels:
        return 0.0
    width, height = size(ax)
    low, high = ax.get_ylim()
    labels = sorted(labels, key=lambda label: label.y)
    points = _points(ax)
    texts = _fitted([label.text for label in labels], _MOST_MARGIN * width - _LEADER, points)
    margin = min((max(text_width(text, points) for text in texts) + _LEADER) / width, 0.7)
    wanted = np.array([(label.y - low) / (high - low) for label in labels])
    for label, text, y in zip(labels, texts, spaced(wanted, _LINE * points / height), strict=True):
        leader = {"arrowstyle": "-", "color": label.colour, "lw": 0.6, "linestyle": ":"}
        ax.annotate(
            plain(text),
            (label.x, label.y),
            (1 - margin + _LEADER / width, y),
            textcoords="axes fraction",
            va="center",
            fontsize=points,
            color=label.colour,
            arrowprops={**leader, "relpos": (0, 0.5), "patchA": None, "shrinkB": 1},
        )
    return margin


def spaced(wanted: Vector, gap: float) -> Vector:
    """Return the nearest positions within (0, 1) that are a gap apart, for increasing ones."""
    from scipy.optimize import isotonic_regression

    steps = gap * np.arange(len(wanted))
    return np.clip(isotonic_regression(wanted - steps).x, gap / 2, 1 - gap / 2 - steps[-1]) + steps


def _points(ax: Axes) -> float:
    """Return the font size, which is smaller in a small panel."""
    return SMALL if size(ax)[0] > 260 else 7.0


def _fitted(texts: list[str], room: float, points: float) -> list[str]:
    """Shorten texts until they fit, or until they could no longer be told apart."""
    most = min(max(map(len, texts)), 60)
    while most > 7 and max(text_width(shortened(text, most), points) for text in texts) > room:
        most -= 1
    return shortened_apart(texts, most)
