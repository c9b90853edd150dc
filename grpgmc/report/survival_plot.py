"""The survival curves that a Cox model predicts, and the incidences of competing risks."""

from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np

from grpgmc import prediction
from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.design import UnseenRule
from grpgmc.families.baseline import Baseline
from grpgmc.inputs.columns import RowValues, show
from grpgmc.inputs.table import Frame
from grpgmc.record import Record
from grpgmc.report import style
from grpgmc.report.labels import Label, add_labels, capacity
from grpgmc.report.wording import counted, shortened_apart

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMED = 12  # More curves are drawn alike, to show their spread.
_MOST_CURVES = 200
_LONGEST_NAME = 20  # Of a cause, in letters.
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
    events = _steps(baseline)
    link, strata, index = prediction.log_risks(record, new, offset, unseen)
    rows, notes = _drawn(link, strata, _MOST_CURVES)
    ax = style.axes(ax)
    times = np.append(min(0.0, events[0]), events)
    chances = np.ones((len(rows), len(events) + 1))
    chances[:, 1:] = baseline.survival(link[rows], strata[rows], events)
    labels = []
    if len(rows) > min(_MOST_NAMED, capacity(ax)):
        look = {"color": style.colour(0), "lw": 0.6, "alpha": 2.5 / np.sqrt(len(rows) + 7)}
        ax.plot(times, chances.T, drawstyle="steps-post", **look)
    else:
        for k, name in enumerate(index[rows]):
            ax.plot(times, chances[k], drawstyle="steps-post", color=style.colour(k), lw=1.6)
            labels.append(_at_end(_row_name(name), times, chances[k], style.colour(k)))
    ax.set_ylim(0, 1.02)
    return _finished(ax, times, labels, notes, "Survival probability")


def plot_incidence(
    record: Record,
    new: Frame,
    ax: Axes | None,
    offset: RowValues = None,
    unseen: UnseenRule = "error",
) -> Axes:
    """Draw a step curve for each cause and new row. A colour is a cause, and a dash a row."""
    baseline = prediction.cause_baselines(record)
    events = _steps(baseline)
    causes = shortened_apart(map(show, record.layout.outputs), _LONGEST_NAME)
    link, strata, index = prediction.log_risks(record, new, offset, unseen)
    rows, notes = _drawn(link, strata, _MOST_CURVES // len(causes))
    ax = style.axes(ax)
    times = np.append(min(0.0, events[0]), events)
    risks = np.pad(baseline.incidence(link[rows], strata[rows], events), ((0, 0), (0, 0), (1, 0)))
    is_named = len(rows) <= len(style.DASHES) and len(rows) * len(causes) <= capacity(ax)
    labels = []
    for k, cause in enumerate(causes):
        colour = style.colour(k)
        if not is_named:
            look = {"color": colour, "lw": 0.6, "alpha": 2.5 / np.sqrt(len(rows) + 7)}
            ax.plot(times, risks[:, k].T, drawstyle="steps-post", **look)
            middle = np.ma.median(np.ma.masked_invalid(risks[:, k]), axis=0).filled(np.nan)
            labels.append(_at_end(cause, times, middle, colour))
            continue
        for name, curve, dashes in zip(index[rows], risks[:, k], style.DASHES, strict=False):
            ax.plot(times, curve, drawstyle="steps-post", color=colour, ls=dashes, lw=1.6)
            text = cause if len(rows) == 1 else f"{_row_name(name)}: {cause}"
            labels.append(_at_end(text, times, curve, colour))
    ax.set_ylim(0, 1.02 * (np.nanmax(risks, initial=0.0) or 1.0))
    return _finished(ax, times, labels, notes, "Cumulative incidence")


def _steps(baseline: Baseline) -> Vector:
    ends = baseline.follow_up[np.isfinite(baseline.follow_up)]  # Each curve stops at its own.
    return np.union1d(
        _thinned(np.unique(baseline.times), _MOST_STEPS), _thinned(np.unique(ends), _MOST_STEPS)
    )


def _drawn(link: Matrix, strata: Indices, most: int) -> tuple[Indices, list[str]]:
    """Return the rows to draw, and notes on the others."""
    risks = link if link.ndim == 1 else link.sum(axis=1)
    known = np.flatnonzero(~np.isnan(risks) & (strata >= 0))
    rows = np.sort(_thinned(known[np.argsort(risks[known])], most))
    notes = []
    if len(rows) < len(known):
        notes.append(f"{len(rows)} of {len(known):,} rows, spread evenly by risk")
    if len(known) < len(link):
        notes.append(f"{counted(len(link) - len(known), 'row')} with missing values left out")
    return rows, notes


def _row_name(name: Hashable) -> str:
    return f"Row {name}" if isinstance(name, int) else str(name)


def _at_end(text: str, times: Vector, curve: Vector, colour: str) -> Label:
    last = np.flatnonzero(~np.isnan(curve))[-1]
    return Label(text, times[last], curve[last], colour)


def _finished(ax: Axes, times: Vector, labels: list[Label], notes: list[str], what: str) -> Axes:
    start = float(times[0])
    end = float(times[-1])
    margin = add_labels(ax, labels)
    ax.set_xticks([tick for tick in ax.get_xticks() if start <= tick <= end])
    ax.set_xlim(start, start + ((end - start) or 1.0) / (1 - margin))
    ax.spines["bottom"].set_bounds(start, end)
    ax.set_xlabel(f"Time\n{'; '.join(notes)}".strip(), x=(1 - margin) / 2)
    ax.set_ylabel(what)
    style.open_frame(ax)
    return ax


def _thinned(values: np.ndarray, most: int) -> np.ndarray:
    return values[np.linspace(0, len(values) - 1, min(len(values), most)).round().astype(int)]
