"""What was observed against what was predicted, in groups of rows."""

from typing import TYPE_CHECKING

import numpy as np

from grpgmc import checks, prediction
from grpgmc.design import UnseenRule
from grpgmc.inputs.columns import RowValues, show
from grpgmc.inputs.table import Frame
from grpgmc.record import Record
from grpgmc.report import style
from grpgmc.report.wording import counted, shortened, shortened_apart
from grpgmc.scoring.calibration import Calibration, calibration
from grpgmc.scoring.new_data import read_scored, y_and_times
from grpgmc.scoring.predicted import PredictedRows, checked_times

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_GROUPS = 1_000  # More could not be told apart on a page.
_MOST_LINES = 8  # Classes or responses. With more, their intervals hide one another.
_LONGEST_NAME = 30  # Letters of a name that fit on an axis, beside the rest of its label.
_MARGIN = 0.04  # Of the axes' range, on each side.


def plot_calibration(
    record: Record,
    new: Frame,
    y: RowValues = None,
    time: float | None = None,
    groups: int = 10,
    weights: RowValues = None,
    offset: RowValues = None,
    unseen: UnseenRule = "error",
    ax: Axes | None = None,
) -> Axes:
    """Draw a fit's calibration on new data."""
    y, time = y_and_times(record, y, time)
    return plot_rows(record, read_scored(record, new, y, weights, offset, unseen), time, groups, ax)


def plot_rows(
    record: Record,
    rows: PredictedRows,
    time: float | None,
    groups: int,
    ax: Axes | None,
    repeats: float = 1.0,
) -> Axes:
    """Draw the calibration of rows, each of which appears ``repeats`` times."""
    groups = checks.count("groups", groups, 1, _MOST_GROUPS)
    if time is not None or record.family.has_hazards:
        times = checked_times(record, 0 if time is None else time)
        checks.require(len(times) == 1, f"A calibration plot is for one time; got {len(times)}.")
        time = None if time is None else float(times[0])
    found = calibration(rows, _response_name(record), time, groups, repeats)
    return _draw(found, counted(round(len(rows.y) / repeats), "row"), style.axes(ax, height=5.6))


def _response_name(record: Record) -> str:
    layout = record.layout
    name = shortened(layout.response, _LONGEST_NAME)
    if layout.trials:
        return "success"
    if layout.classes is None or prediction.column_labels(record) or layout.classes == (0, 1):
        return name
    return f"{name} = {shortened(show(layout.classes[1]), _LONGEST_NAME)}"


def _draw(found: Calibration, size: str, ax: Axes) -> Axes:
    tables = {name: np.array(points) for name, points in found.points.items()}
    notes = [f"{size} in {counted(max(map(len, tables.values())), 'group')}", *found.notes]
    if len(tables) > _MOST_LINES:
        notes.append(f"the {_MOST_LINES} of {len(tables):,} lines that reach highest")
        highest = sorted(tables, key=lambda name: -tables[name][-1, 0])[:_MOST_LINES]
        tables = {name: table for name, table in tables.items() if name in highest}
    handles = []
    for k, table in enumerate(tables.values()):
        predicted, observed, lower, upper = table.T
        colour = style.colour(k)
        ax.vlines(predicted, lower, upper, lw=1.1, alpha=0.6, color=colour)
        handles += ax.plot(predicted, observed, "o-", lw=0.8, ms=5, color=colour, clip_on=False)
    labels = shortened_apart(map(show, tables), _LONGEST_NAME)
    if None in tables:
        labels = ["Observed, with 95% interval"]
    else:
        notes.append("95% intervals")
    ends = _ends(np.concatenate([*tables.values()]), found.limits)
    handles += ax.plot(ends, ends, color=style.GREY, ls=style.DASHES[1], lw=1, zorder=1)
    style.legend(ax, handles, [*labels, "Perfect calibration"], loc="best")
    ax.set(xlim=ends, ylim=ends, aspect="equal")
    ax.set_xlabel(style.plain(f"Predicted {found.quantity}\n{'; '.join(notes)}"))
    ax.set_ylabel(style.plain(f"Observed {found.quantity}"))
    style.open_frame(ax)
    return ax


def _ends(values: np.ndarray, limits: tuple[float, float]) -> tuple[float, float]:
    """Return one range for both axes, with a margin where the quantity allows it."""
    values = values[np.isfinite(values)]
    margin = _MARGIN * (np.ptp(values) or 1.0)
    return max(values.min() - margin, limits[0]), min(values.max() + margin, limits[1])
