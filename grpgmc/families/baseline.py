"""A Cox model's baseline hazards, and the survival curves that follow from them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.checks import require
from grpgmc.families.nuisance import Nuisance
from grpgmc.families.survival_times import as_observed


@dataclass(frozen=True)
class Baseline(Nuisance):
    """Steps of the cumulative hazard at a linear predictor of 0, ordered by stratum and time."""

    strata: Indices
    times: Vector  # The observed times of events.
    log_hazard: Vector  # The log of the cumulative hazard, which itself could overflow.
    follow_up: Vector  # Each stratum's last observed time, after which survival is not known.

    name = "baseline"

    @classmethod
    def checked(cls, arrays: Mapping[str, np.ndarray], n_strata: int) -> Self:
        """Return the steps from a file. One of format 2 has no end to its follow-up."""
        strata, times, log_hazard = (arrays[name] for name in ("strata", "times", "log_hazard"))
        follow_up = arrays.get("follow_up", np.full(n_strata, np.inf))
        shapes = {strata.shape, times.shape, log_hazard.shape}
        require(shapes == {(len(times),)} and len(times), "the baseline's shapes differ")
        is_sorted = np.array_equal(np.lexsort((times, strata)), range(len(times)))
        require(np.isfinite(times).all() and is_sorted, "baseline/times is not in order")
        is_known = strata.dtype.kind == "i" and 0 <= strata[0] <= strata[-1] < n_strata
        require(is_known and follow_up.shape == (n_strata,), "a stratum is out of range")
        require(not np.isnan(log_hazard).any(), "baseline/log_hazard has NaN")
        require(np.all(times <= follow_up[strata]), "baseline/follow_up ends before an event")
        return cls(strata, times, log_hazard, follow_up)

    def survival(self, link: Vector, strata: Indices | None, times: Vector) -> Matrix:
        """Return the chance of surviving beyond each time, a row for each linear predictor.

        ``link`` includes the offset. A row is NaN where that is, where its stratum is −1, and after
        its stratum's last follow-up.
        """
        observed = np.union1d(self.times, self.follow_up[np.isfinite(self.follow_up)])
        times = as_observed(np.asarray(times, dtype=float), observed)
        strata = np.zeros(len(link), dtype=np.int64) if strata is None else strata
        distinct, position = np.unique(strata, return_inverse=True)
        log_hazards = np.full((len(distinct), len(times)), np.nan)
        for row, stratum in zip(log_hazards, distinct, strict=True):
            if stratum >= 0:
                own = slice(*np.searchsorted(self.strata, [stratum, stratum + 1]))
                steps = np.searchsorted(self.times[own], times, side="right")
                is_seen = times <= self.follow_up[stratum]
                row[is_seen] = np.append(-np.inf, self.log_hazard[own])[steps[is_seen]]
        table = log_hazards[position]  # It may be large, so each step overwrites it.
        table += np.asarray(link)[:, None]
        with np.errstate(over="ignore", invalid="ignore"):
            np.exp(table, out=table)
            return np.exp(np.negative(table, out=table), out=table)
