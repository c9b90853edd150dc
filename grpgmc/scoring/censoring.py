"""Kaplan and Meier's estimate, and the weights that make up for censored rows.

A response has the columns (start, stop, event) or (stop, event). The event is 0 for none, or
else its cause, from 1 up. At a tied time the events come before the censoring.
"""

from typing import NamedTuple

import numpy as np

from grpgmc.arrays import Mask, Matrix, Vector
from grpgmc.families.survival_times import as_observed


class KaplanMeier(NamedTuple):
    """The estimate at each time of an event."""

    times: Vector
    events: Vector  # Their weight.
    at_risk: Vector

    @property
    def survival(self) -> Vector:
        """The chance of outliving none of the times, the first, the first two, and so on."""
        return np.append(1.0, np.cumprod(1 - self.events / self.at_risk))


def kaplan_meier(y: Matrix, weights: Vector, until: float) -> KaplanMeier:
    """Return the estimate as far as a time."""
    is_case = cases_by(y, until)
    times, place = np.unique(y[is_case, -2], return_inverse=True)
    events = np.bincount(place, weights[is_case], len(times))
    at_risk = _weight_from(y[:, -2], weights, times)
    if has_late_entry(y):
        at_risk -= _weight_from(y[:, 0], weights, times)
    return KaplanMeier(times, events, np.maximum(at_risk, events))


def aalen_johansen(y: Matrix, weights: Vector, until: float, cause: int) -> tuple[float, float]:
    """Return a cause's incidence by a time, and its variance by the delta method.

    With one cause they are one minus Kaplan–Meier, and Greenwood's variance.
    """
    curve = kaplan_meier(y, weights, until)
    is_own = cases_by(y, until) & (y[:, -1] == cause)
    own = np.bincount(curve.times.searchsorted(y[is_own, -2]), weights[is_own], len(curve.times))
    before = curve.survival[:-1]
    steps = before * own / curve.at_risk
    # How the incidence changes with a time's hazard of any event, and with that of this cause.
    left = 1 - curve.events / curve.at_risk
    by_any = -(steps.sum() - np.cumsum(steps)) / np.where(left > 0, left, np.inf)
    by_own = before + by_any
    squares = (by_own**2 * own + by_any**2 * (curve.events - own)) / curve.at_risk
    means = (by_own * own + by_any * (curve.events - own)) / curve.at_risk
    return float(steps.sum()), float(np.sum((squares - means**2) / curve.at_risk))


def _weight_from(values: Vector, weights: Vector, times: Vector) -> Vector:
    """Return the weight of the rows whose value is at least each time."""
    order = np.argsort(values)
    tails = np.append(np.cumsum(weights[order][::-1])[::-1], 0.0)
    return tails[np.searchsorted(values[order], times)]


def has_late_entry(y: Matrix) -> bool:
    """Tell whether any row starts to be at risk after time 0."""
    return y.shape[1] == 3 and bool(y[:, 0].max() > 0)


def among_stops(y: Matrix, time: float) -> float:
    """Return a time as the rows have it, if only rounding parts it from one of theirs."""
    return float(as_observed(np.array([time]), np.unique(y[:, -2]))[0])


def cases_by(y: Matrix, time: float) -> Mask:
    """Mark the rows that had their event by a time."""
    return (y[:, -1] > 0) & (y[:, -2] <= time)


def survivors_of(y: Matrix, time: float) -> Mask:
    """Mark the rows followed beyond a time, or those censored at it if the study ends there."""
    beyond = y[:, -2] > time
    return beyond if beyond.any() else (y[:, -2] == time) & (y[:, -1] == 0)


def censoring_weights(y: Matrix, weights: Vector, time: float) -> tuple[Vector, Vector]:
    """Return each row's weight as a case by a time, and as a survivor of it. They add up to 1.

    A row's weight is divided by its chance of being uncensored at its event, or at the time. That
    is the same as sharing out the steps of the Kaplan–Meier curve among their events, and what
    is left of the curve among the survivors (Satten and Datta, 2001). There must be survivors.
    """
    curve = kaplan_meier(y, weights, time)
    survival = curve.survival
    is_case = cases_by(y, time)
    step = np.searchsorted(curve.times, y[is_case, -2])
    cases = np.zeros(len(y))
    cases[is_case] = weights[is_case] * survival[step] / curve.at_risk[step]
    survivors = weights * survivors_of(y, time)
    return cases, survivors * (survival[-1] / survivors.sum())
