"""The survival curves that a Cox model predicts."""

from typing import TYPE_CHECKING

import numpy as np

from grpgmc import prediction
from grpgmc.design import UnseenRule
from grpgmc.inputs.columns import RowValues
from grpgmc.inputs.table import Frame
from grpgmc.record import Record
from grpgmc.report import style
from grpgmc.report.labels import Label, add_labels, capacity
from grpgmc.report.wording import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMED = 12  # More curves are drawn alike, to show their spread.
_MOST_CURVES = 200
_MOST_STEPS = 2_000  # More event times than this cannot be told apart on a page.


def plot_survival(
    record: Record,
    new: Frame,
    ax: Axes | None,
    offset: RowValues = None,
    unseen: UnseenRule = "error",
) -> Axes:
    """Draw a step curve for each new row, named by its index."""
    baseline = prediction.baseline(record)
    ends = baseline.follow_up[np.isfinite(baseline.follow_up)]  # Each curve stops at its own.
    events = np.union1d(
        _thinned(np.unique(baseline.times), _MOST_STEPS), _thinned(np.unique(ends), _MOST_STEPS)
    )
    link, strata, index = prediction.log_risks(record, new, offset, unseen)
    known = np.flatnonzero(~np.isnan(link) & (strata >= 0))
    rows = np.sort(_thinned(known[np.argsort(link[known])], _MOST_CURVES))
    ax = style.axes(ax)
    start = min(0.0, events[0])
    end = float(events[-1])
    times = np.append(start, events)
    chances = np.ones((len(rows), len(events) + 1))
    chances[:, 1:] = baseline.survival(link[rows], strata[rows], events)
    labels = []
    if len(rows) > min(_MOST_NAMED, capacity(ax)):
        look = {"color": style.colour(0), "lw": 0.6, "alpha": 2.5 / np.sqrt(len(rows) + 7)}
        ax.plot(times, chances.T, drawstyle="steps-post", **look)
    else:
        for k, name in enumerate(index[rows]):
            ax.plot(times, chances[k], drawstyle="steps-post", color=style.colour(k), lw=1.6)
            text = f"Row {name}" if isinstance(name, int) else str(name)
            last = np.flatnonzero(~np.isnan(chances[k]))[-1]
            labels.append(Label(text, times[last], chances[k, last], style.colour(k)))
    notes = []
    if len(rows) < len(known):
        notes.append(f"{len(rows)} of {len(known):,} rows, spread evenly by risk")
    if len(known) < len(link):
        notes.append(f"{counted(len(link) - len(known), 'row')} with missing values left out")
    ax.set_ylim(0, 1.02)
    margin = add_labels(ax, labels)
    ax.set_xticks([tick for tick in ax.get_xticks() if start <= tick <= end])
    ax.set_xlim(start, start + ((end - start) or 1.0) / (1 - margin))
    ax.spines["bottom"].set_bounds(start, end)
    ax.set_xlabel(f"Time\n{'; '.join(notes)}".strip(), x=(1 - margin) / 2)
    ax.set_ylabel("Survival probability")
    style.open_frame(ax)
    return ax


def _thinned(values: np.ndarray, most: int) -> np.ndarray:
    return values[np.linspace(0, len(values) - 1, min(len(values), most)).round().astype(int)]
