"""The survival curves that a Cox model predicts."""

from typing import TYPE_CHECKING, Any

import numpy as np

from grpgmc import prediction
from grpgmc.record import Record
from grpgmc.report import style
from grpgmc.report.labels import Label, add_labels, capacity

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMED = 12  # More curves are drawn alike, to show their spread.
_MOST_STEPS = 2_000  # More event times than this cannot be told apart on a page.


def plot_survival(
    record: Record, new: Any, ax: "Axes | None", offset: Any = None, unseen: str = "error"
) -> "Axes":
    """Draw a step curve for each new row, named by its index."""
    events = prediction.event_times(record)
    events = events[np.linspace(0, len(events) - 1, min(len(events), _MOST_STEPS)).astype(int)]
    curves = prediction.survival(record, new, events, offset, unseen).dropna()
    ax, start, end = style.axes(ax), min(0.0, events[0]), float(events[-1])
    times, labels = np.append(start, events), []
    chances = np.vstack([np.ones(len(curves)), curves.to_numpy().T])
    if len(curves) > min(_MOST_NAMED, capacity(ax)):
        look = {"color": style.colour(0), "lw": 0.6, "alpha": max(0.05, len(curves) ** -0.4)}
        ax.plot(*style.as_one_line(times, chances), drawstyle="steps-post", **look)
    else:
        for k, name in enumerate(curves.index):
            ax.plot(times, chances[:, k], drawstyle="steps-post", color=style.colour(k), lw=1.6)
            text = f"Row {name}" if isinstance(name, int) else str(name)
            labels.append(Label(text, end, chances[-1, k], style.colour(k)))
    if curves.empty:
        style.remark(ax, "No row has all the values that the fit needs")
    ax.set_ylim(0, 1.02)
    margin = add_labels(ax, labels)
    ax.set_xticks([tick for tick in ax.get_xticks() if start <= tick <= end])
    ax.set_xlim(start, start + ((end - start) or 1.0) / (1 - margin))
    ax.spines["bottom"].set_bounds(start, end)
    ax.set_xlabel("Time", x=(1 - margin) / 2)
    ax.set_ylabel("Survival probability")
    style.open_frame(ax)
    return ax
