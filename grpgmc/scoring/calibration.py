"""What was observed in groups of rows with like predictions, with 95% intervals.

Groups have equal weight, as far as tied predictions allow. Rows count as independent.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from grpgmc.arrays import Indices, Mask, Matrix, Vector
from grpgmc.families import ordinal
from grpgmc.families.base import Scored
from grpgmc.families.robust import quantiles
from grpgmc.scoring import censoring
from grpgmc.scoring.measures import unknown_risks
from grpgmc.scoring.predicted import PredictedRows
from grpgmc.scoring.ranking import ranks

_UPPER_TAIL = 0.975
_Z = float(ndtri(_UPPER_TAIL))


class CalibrationPoint(NamedTuple):
    """One group. What was observed is NaN if the group does not tell."""

    predicted: float
    observed: float
    lower: float
    upper: float


@dataclass(frozen=True)
class Calibration:
    """The groups of each class or response. A single one has the label None."""

    points: dict[Hashable, list[CalibrationPoint]]
    quantity: str  # What is compared, as on an axis.
    limits: tuple[float, float] = (-np.inf, np.inf)  # Of that quantity.
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Grouper:
    """Puts rows in groups, and says how many observations each row is worth."""

    rows: PredictedRows
    count: int
    repeats: float = 1.0  # How often each row appears.

    def by(self, predictions: Vector) -> Iterator[tuple[Indices, Vector]]:
        """Yield each group's rows and their worth, from the lowest predictions up."""
        rank = ranks(predictions)
        tied = np.bincount(rank, self.rows.weights)
        group = ((np.cumsum(tied) - tied / 2) / tied.sum() * self.count).astype(np.int64)[rank]
        order = np.argsort(group, kind="stable")
        for members in np.split(order, np.diff(group[order]).nonzero()[0] + 1):
            worth = self.rows.weights[members]
            if not self.rows.trials:  # They add up to Kish's effective number of rows.
                worth = worth / worth.max()
                worth *= worth.sum() / (worth @ worth)
            yield members, worth / self.repeats


def calibration(
    rows: PredictedRows, response: str, time: float | None, groups: int, repeats: float = 1.0
) -> Calibration:
    """Return the groups for a plot. ``response`` is what its label calls the response."""
    return CALIBRATIONS[rows.family.scored_as](Grouper(rows, groups, repeats), response, time)


def _of_numbers(grouper: Grouper, response: str, time: float | None) -> Calibration:
    rows = grouper.rows
    means = rows.family.mean(rows.link)
    if not rows.outputs:
        return Calibration({None: _means(grouper, rows.y, means)}, f"mean of {response}")
    points = {}
    for name, y, mean in zip(rows.outputs, rows.y.T, means.T, strict=True):
        centre = rows.average(y)
        spread = rows.average((y - centre) ** 2) ** 0.5 or 1.0
        points[name] = _means(grouper, (y - centre) / spread, (mean - centre) / spread)
    return Calibration(points, "mean, in standard units")


def _of_quantile(grouper: Grouper, response: str, time: float | None) -> Calibration:
    """A group's mean prediction is moved by its residuals' quantile, whose interval is by ranks."""
    rows = grouper.rows
    q = rows.family.options["q"]
    points = []
    for members, worth in grouper.by(rows.link):
        predicted = np.average(rows.link[members], weights=worth)
        moved = predicted + rows.y[members] - rows.link[members]
        levels = _wilson(q, worth.sum())
        points.append(
            CalibrationPoint(
                predicted, *(float(quantiles(moved, worth, level)) for level in levels)
            )
        )
    return Calibration({None: points}, f"{q:g} quantile of {response}")


def _of_binary(grouper: Grouper, response: str, time: float | None) -> Calibration:
    rows = grouper.rows
    points = _shares(grouper, rows.y, rows.family.mean(rows.link))
    return Calibration({None: points}, f"probability of {response}", (0, 1))


def _of_classes(grouper: Grouper, response: str, time: float | None) -> Calibration:
    rows = grouper.rows
    columns = zip(rows.outputs, rows.y.T, rows.family.mean(rows.link).T, strict=True)
    points = {name: _shares(grouper, y, chances) for name, y, chances in columns}
    return Calibration(points, f"probability of each class of {response}", (0, 1))


def _of_ordered_classes(grouper: Grouper, response: str, time: float | None) -> Calibration:
    """A line for each class but the lowest shows whether the odds are proportional."""
    rows = grouper.rows
    chances = np.vstack(
        [ordinal.chances(rows.link[rows.rows_of(k)], cuts) for k, cuts in enumerate(rows.cutpoints)]
    )
    points = {
        name: _shares(grouper, rows.y >= k, chances[:, k:].sum(axis=1))
        for k, name in enumerate(rows.outputs[1:], 1)
    }
    return Calibration(points, f"probability that {response} is at least a class", (0, 1))


def _of_amounts(grouper: Grouper, response: str, time: float | None) -> Calibration:
    """The intervals are score intervals, for a variance that is proportional to the mean.

    Each group has its own ratio of the two, unless it is all zeros. It then takes that of all rows.
    """
    rows = grouper.rows
    means = rows.family.mean(rows.link)
    if np.isinf(means).any():
        raise ValueError("Some predictions are infinite. Look for huge values in the data.")
    overall = rows.average((rows.y - means) ** 2) / rows.average(means)
    points = []
    for members, worth in grouper.by(means):
        y = rows.y[members]
        predicted, observed = (np.average(v, weights=worth) for v in (means[members], y))
        reach = _Z**2 * overall / worth.sum()
        if observed:
            reach = _margin(y - means[members], worth) ** 2 / observed
        upper = observed + reach / 2 + np.sqrt(reach * (observed + reach / 4))
        points.append(CalibrationPoint(predicted, observed, observed**2 / upper, upper))
    return Calibration({None: points}, f"mean of {response}", (0, np.inf))


def _of_survival(grouper: Grouper, response: str, time: float | None) -> Calibration:
    """With late entry, risks run from the first time at which every group has a row at risk."""
    rows = grouper.rows
    y = rows.y
    time = _median_event(rows) if time is None else censoring.among_stops(y, time)
    risks = _risks_by(rows, time)
    if reason := unknown_risks(rows, time, risks):
        raise ValueError(
            f"Calibration is not known at time={time:g}. {reason} Take an earlier time."
        )
    groups = [list(grouper.by(own)) for own in risks.T]
    span = f"by time {time:g}"
    start = -np.inf
    entries = (y[own, 0].min() for each in groups for own, _ in each)
    if censoring.has_late_entry(y) and (entry := max(entries)) > 0:
        if entry >= time:
            raise ValueError(
                f"One group has no row at risk until {entry:g}, so calibration is not known at "
                f"time={time:g}. Take a later time, or fewer groups."
            )
        start = entry
        earlier = _risks_by(rows, start)
        survived = 1 - earlier.sum(axis=1, keepdims=True)
        risks = np.divide(risks - earlier, survived, out=np.ones(risks.shape), where=survived > 0)
        span = f"from time {start:g} to {time:g}"
    points = dict[Hashable, list[CalibrationPoint]]()
    for k, name in enumerate(rows.outputs or [None]):
        points[name] = []
        for members, worth in groups[k]:
            later = y[members, -2] > start
            observed = _observed_risk(y[members[later]], worth[later], time, k + 1)
            predicted = np.average(risks[members, k], weights=worth)
            points[name].append(CalibrationPoint(predicted, *observed))
    unknown = sum(np.isnan(point.observed) for own in points.values() for point in own)
    notes = [f"{unknown} not followed that long, and left out"] if unknown else []
    what = "each cause" if rows.outputs else "an event"
    return Calibration(points, f"risk of {what} {span}", (0, 1), notes)


def _risks_by(rows: PredictedRows, time: float) -> Matrix:
    """Return each row's predicted risk by a time, with a column for each cause."""
    return rows.at(np.array([time])).risks[0].reshape(len(rows.y), -1)


CALIBRATIONS: dict[Scored, Callable[[Grouper, str, float | None], Calibration]] = {
    "numbers": _of_numbers,
    "quantile": _of_quantile,
    "binary": _of_binary,
    "classes": _of_classes,
    "ordered classes": _of_ordered_classes,
    "amounts": _of_amounts,
    "survival": _of_survival,
    "causes": _of_survival,
}


def _means(grouper: Grouper, y: Vector, means: Vector) -> list[CalibrationPoint]:
    points = []
    for members, worth in grouper.by(means):
        predicted, observed = (np.average(v[members], weights=worth) for v in (means, y))
        margin = _margin(y[members] - means[members], worth)
        points.append(CalibrationPoint(predicted, observed, observed - margin, observed + margin))
    return points


def _margin(errors: Vector, worth: Vector) -> float:
    """Return half the width of Student's interval for the mean error."""
    df = worth.sum() - 1
    if df <= 0:
        return np.nan
    variance = np.average((errors - np.average(errors, weights=worth)) ** 2, weights=worth)
    return float(stdtrit(df, _UPPER_TAIL) * np.sqrt(variance / df))


def _shares(grouper: Grouper, y: Vector | Mask, chances: Vector) -> list[CalibrationPoint]:
    points = []
    for members, worth in grouper.by(chances):
        predicted, observed = (np.average(v[members], weights=worth) for v in (chances, y))
        points.append(CalibrationPoint(predicted, *_wilson(observed, worth.sum())))
    return points


def _wilson(share: float, count: float) -> tuple[float, float, float]:
    """Return a share of some observations, and the ends of its score interval."""
    reach = _Z**2 / count
    centre = share + reach / 2
    margin = np.sqrt(reach * (max(share * (1 - share), 0.0) + reach / 4))
    return share, (centre - margin) / (1 + reach), (centre + margin) / (1 + reach)


def _observed_risk(y: Matrix, worth: Vector, time: float, cause: int) -> tuple[float, float, float]:
    """Return a cause's incidence, with the interval of a share that has the same variance."""
    if not len(y):
        return np.nan, np.nan, np.nan
    curve = censoring.kaplan_meier(y, worth, time)
    risk, variance = censoring.aalen_johansen(y, worth, time, cause)
    is_followed = (y[:, -2] >= time) & (y[:, 0] < time if y.shape[1] == 3 else True)
    if not (is_followed.any() or np.isclose(curve.survival[-1], 0)):
        return np.nan, np.nan, np.nan
    if np.isclose(risk, 1):
        return _wilson(1.0, curve.events.sum())
    if risk == 0 or variance <= 0:
        return _wilson(risk, worth[is_followed].sum() + curve.events.sum())
    return _wilson(risk, risk * (1 - risk) / variance)


def _median_event(rows: PredictedRows) -> float:
    times = rows.y[rows.y[:, -1] > 0, -2]
    if not len(times):
        raise ValueError("There are no events to take a time from. Give one, as in time=5.")
    return float(np.quantile(times, 0.5, method="lower"))
