"""A Cox model's baseline hazards, and the survival curves that follow from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.checks import require
from grpgmc.families.kernels import exps
from grpgmc.families.nuisance import Nuisance
from grpgmc.families.survival_times import as_observed
from grpgmc.matrix.dense import CHUNK


@dataclass(frozen=True)
class Baseline(Nuisance):
    """Steps of the cumulative hazard at a linear predictor of 0, ordered by stratum and time."""

    strata: Indices
    times: Vector  # The observed times of events.
    log_hazard: Vector  # The log of the cumulative hazard, which itself could overflow.
    follow_up: Vector  # Each stratum's last observed time, after which survival is not known.

    name = "baseline"

    @classmethod
    def checked(
        cls, arrays: Mapping[str, np.ndarray], n_strata: int, outputs: tuple[int, ...]
    ) -> Self:
        """Return the steps from a file. One of format 2 has no end to its follow-up."""
        strata, times, log_hazard = (arrays[name] for name in ("strata", "times", "log_hazard"))
        follow_up = arrays.get("follow_up", np.full(n_strata, np.inf))
        require(log_hazard.shape[1:] == outputs, "the baseline does not fit the causes")
        shapes = {strata.shape, times.shape, log_hazard.shape[:1]}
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
        times = self._as_observed(times)
        strata = np.zeros(len(link), dtype=np.int64) if strata is None else strata
        distinct, position = np.unique(strata, return_inverse=True)
        log_hazards = np.full((len(distinct), len(times)), np.nan)
        for row, stratum in zip(log_hazards, distinct, strict=True):
            if stratum >= 0:
                own = self._steps_of(stratum)
                steps = np.searchsorted(self.times[own], times, side="right")
                is_seen = times <= self.follow_up[stratum]
                row[is_seen] = np.append(-np.inf, self.log_hazard[own])[steps[is_seen]]
        table = log_hazards[position]  # It may be large, so each step overwrites it.
        table += np.asarray(link)[:, None]
        with np.errstate(over="ignore", invalid="ignore"):
            np.exp(table, out=table)
            return np.exp(np.negative(table, out=table), out=table)

    def incidence(self, link: Matrix, strata: Indices, times: Vector) -> Matrix:
        """Return the chance of the event by each time, a row for each linear predictor."""
        return 1 - self.survival(link, strata, times)

    def _as_observed(self, times: Vector) -> Vector:
        observed = np.union1d(self.times, self.follow_up[np.isfinite(self.follow_up)])
        return as_observed(np.asarray(times, dtype=float), observed)

    def _steps_of(self, stratum: int) -> slice:
        return slice(*np.searchsorted(self.strata, [stratum, stratum + 1]))


@dataclass(frozen=True)
class CauseBaselines(Baseline):
    """The baselines of competing risks. ``log_hazard`` and each link have a column for each."""

    @classmethod
    def of(cls, causes: Sequence[Baseline]) -> Self:
        """Put the causes' baselines on the times of all their events."""
        keys = np.vstack([np.column_stack([cause.strata, cause.times]) for cause in causes])
        keys, places = np.unique(keys, axis=0, return_inverse=True)
        strata = keys[:, 0].astype(np.int64)
        whose = np.repeat(np.arange(len(causes)), [len(cause.times) for cause in causes])
        log_hazard = np.full((len(keys), len(causes)), -np.inf)
        log_hazard[places, whose] = np.concatenate([cause.log_hazard for cause in causes])
        for own in np.split(log_hazard, np.flatnonzero(np.diff(strata)) + 1):
            np.maximum.accumulate(own, out=own)
        return cls(strata, keys[:, 1].copy(), log_hazard, causes[0].follow_up)

    def survival(self, link: Matrix, strata: Indices | None, times: Vector) -> Matrix:
        """Return the chance of no event of any cause by each time."""
        table = np.ones((len(link), len(times)))
        for own, log_hazard in zip(link.T, self.log_hazard.T, strict=True):
            cause = Baseline(self.strata, self.times, log_hazard, self.follow_up)
            table *= cause.survival(own, strata, times)
        return table

    def incidence(self, link: Matrix, strata: Indices, times: Vector) -> Matrix:
        """Return the chance of each cause by each time, shaped (rows, causes, times).

        Each fall of `survival` is divided among the causes in proportion to their hazards' steps.
        It is NaN where `survival` is.
        """
        times = self._as_observed(times)
        table = np.full((*link.shape, len(times)), np.nan)
        is_known = (strata >= 0) & ~np.isnan(link).any(axis=1)
        for stratum in np.unique(strata[is_known]):
            own = self._steps_of(stratum)
            places = np.searchsorted(self.times[own], times, side="right")
            log_hazard = self.log_hazard[own][: places.max(initial=0)]
            rows = np.flatnonzero(is_known & (strata == stratum))
            for run in np.array_split(rows, 1 + len(rows) * log_hazard.size // CHUNK):
                table[run] = _incidences(link[run], log_hazard)[:, :, places]
            table[np.ix_(rows, range(link.shape[1]), times > self.follow_up[stratum])] = np.nan
        return table


def _incidences(link: Matrix, log_hazard: Matrix) -> Matrix:
    """Return each row's incidence of each cause, before one stratum's steps and after each."""
    hazards = exps(link[:, :, None] + log_hazard.T)
    steps = np.diff(hazards, prepend=0.0)
    total = steps.sum(axis=1)
    falls = (
        -np.expm1(-total) * np.exp(-np.cumulative_sum(total, axis=1, include_initial=True))[:, :-1]
    )
    steps *= (falls / np.where(total > 0, total, 1.0))[:, None]
    return np.cumulative_sum(steps, axis=2, include_initial=True)
