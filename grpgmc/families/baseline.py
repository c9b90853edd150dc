"""A Cox model's baseline hazards, and the survival curves that follow from them."""

from dataclasses import dataclass

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector


@dataclass(frozen=True)
class Baseline:
    """Steps of the cumulative hazard at a linear predictor of 0, ordered by stratum and time."""

    strata: Indices
    times: Vector  # The observed times of events.
    log_hazard: Vector  # The log of the cumulative hazard, which itself could overflow.

    def survival(self, link: Vector, strata: Indices | None, times: Vector) -> Matrix:
        """Return the chance of surviving beyond each time, a row for each linear predictor.

        ``link`` includes the offset. A row is NaN where it is, or where its stratum is −1.
        """
        link = np.asarray(link, dtype=float)
        times = np.asarray(times, dtype=float)
        strata = np.zeros(len(link), dtype=np.int64) if strata is None else strata
        distinct, position = np.unique(strata, return_inverse=True)
        log_hazards = np.empty((len(distinct), len(times)))
        for row, stratum in zip(log_hazards, distinct, strict=True):
            own = slice(*np.searchsorted(self.strata, [stratum, stratum + 1]))
            steps = np.searchsorted(self.times[own], times, side="right")
            row[:] = np.append(-np.inf, self.log_hazard[own])[steps]
        log_hazards[distinct < 0] = log_hazards[:, np.isnan(times)] = np.nan
        with np.errstate(over="ignore", invalid="ignore"):
            return np.exp(-np.exp(log_hazards[position] + link[:, None]))
