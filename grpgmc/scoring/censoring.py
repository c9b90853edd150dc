"""Kaplan and Meier's estimate, and the weights that make up for censored rows.

A response has the columns (start, stop, event) or (stop, event). At a tied time the events come
before the censoring.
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

    @property
    def relative_variance(self) -> float:
        """Greenwood's variance of the last survival, over its square."""
        return float(np.sum(self.events / (self.at_risk * (self.at_risk - self.events))))


def kaplan_meier(y: Matrix, weights: Vector, until: float) -> KaplanMeier:
    """Return the estimate as far as a time."""
    is_case = cases_by(y, until)
    times, place = np.unique(y[is_case, -2], return_inverse=True)
    events = np.bincount(place, weights[is_case], len(times))
    at_risk = _weight_from(y[:, -2], weights, times)
    if has_late_entry(y):
        at_risk -= _weight_from(y[:, 0], weights, times)
    return KaplanMeier(times, events, np.maximum(at_risk, events))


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
