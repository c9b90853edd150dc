"""Cox's proportional hazards, for times that are censored on the right or enter late."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np

from grpgmc import checks
from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.families import partial_likelihood
from grpgmc.families.base import (
    Classes,
    Columns,
    Drift,
    Family,
    HeldOut,
    Loss,
    Refit,
    RefitModels,
    Response,
    ResponseColumns,
)
from grpgmc.families.baseline import Baseline
from grpgmc.families.concordance import Discordance
from grpgmc.families.reading import described
from grpgmc.families.risk_sets import Spans, network_of, spans_of
from grpgmc.families.survival_times import event_code, read_events, read_times, split
from grpgmc.matrix.dense import CHUNK


@dataclass(frozen=True)
class HazardsFamily(Family):
    """Times to events, whose hazards are a baseline's times exp(η)."""

    link_name = "log relative hazard"
    ratio = "hazard ratio"
    metrics = ("deviance", "concordance")
    has_intercept = False
    response_call = "Surv"
    takes_strata = True
    is_relative = True
    has_hazards = True
    size_unit = "event"

    def refit(self, models: RefitModels) -> Refit:
        return models.proportional_hazards(self.options["ties"])

    def mean(self, eta: Matrix) -> Matrix:
        """Return the relative risk."""
        with np.errstate(over="ignore"):
            return np.exp(eta)

    def residuals(self, loss: Loss, y: Matrix, link: Matrix) -> Matrix:
        """Return the martingale residuals."""
        return loss.score_residuals(np.atleast_2d(link.T - loss.offset)).T.reshape(link.shape)


@dataclass(frozen=True)
class Cox(HazardsFamily):
    """Survival times: ``Surv(time, event)`` or ``Surv(start, stop, event)``.

    Parameters
    ----------
    ties : {"efron", "breslow"}, default "efron"
        The approximation for events at the same time.
    """

    ties: Literal["efron", "breslow"] = "efron"
    # The status of an event, which `coded` finds. The code below it is a censored time.
    event: int = field(default=1, repr=False, compare=False, kw_only=True)

    name = "cox"
    title = "Cox"
    scored_as = "survival"
    nuisance = Baseline

    def __post_init__(self) -> None:
        checks.choice("ties", self.ties, ("efron", "breslow"))

    def coded(self, columns: ResponseColumns) -> Self:
        return replace(self, event=event_code(columns))

    def read(self, columns: ResponseColumns, name: str, weights: Vector | None) -> Response:
        """The response becomes its columns of times, then 1 for an event and 0 for none."""
        response = self.read_new(columns, name, weights, None)
        if not response.y[:, -1].any():
            raise ValueError(
                f"{described(name)} has no events in the rows used, and family='cox' needs at "
                f"least one. An event is {self.event}{' or True' * (self.event == 1)} here."
            )
        return response

    def read_new(
        self, columns: ResponseColumns, name: str, weights: Vector | None, classes: Classes | None
    ) -> Response:
        timed, label, status = split(columns, name)
        events = read_events(status, label, self.event)
        return Response(np.column_stack([read_times(timed, name), events]), weights)

    def loss(
        self,
        y: Matrix,
        weights: Vector | None = None,
        offset: Vector | None = None,
        *,
        strata: Indices | None = None,
        trials: bool = False,
        standardize: bool = True,
    ) -> Loss:
        return CoxLoss.of(y, weights, offset, strata, self.ties)


class CoxLoss(Loss):
    """Minus the log partial likelihood, from its saturated value, over the rows' total weight."""

    width = 1
    outputs = np.ones((1, 1))
    kernel = partial_likelihood.gradient
    has_scratch = True
    ignores_constants = True
    takes_firth = True

    def __init__(
        self,
        spans: Spans,
        stop: Vector,
        strata: Indices,
        weights: Vector,
        offset: Vector,
        ties: str,
    ) -> None:
        self._spans = spans
        self._stop = stop
        self._strata = strata
        self._ties = ties
        self._weights = weights
        self._weight = float(weights.sum())
        self.shares = weights / self._weight
        self.offset = offset
        self.total = float(len(weights))
        network = network_of(spans, self.shares, ties == "efron")
        self._data = partial_likelihood.kernel_data(network, self.shares, spans.event, offset)
        self._threads = {}
        self._denominators = network.denominators
        self._dying = network.weights
        self._times = network.times
        self._event_times = network.event_times
        self._saturated = float(network.weights @ np.log(network.least))

    @classmethod
    def of(
        cls,
        y: Matrix,
        weights: Vector | None,
        offset: Vector | None,
        strata: Indices | None,
        ties: str,
    ) -> Self:
        """Return the loss of some times, with 1 for an event and 0 for none in the last column."""
        weights = np.ones(len(y)) if weights is None else weights / weights.mean()
        offset = np.zeros(len(y)) if offset is None else offset
        strata = np.zeros(len(y), np.int64) if strata is None else strata
        return cls(spans_of(y, strata), y[:, -2], strata, weights, offset, ties)

    def take(self, rows: Indices) -> Self:
        arrays = self._stop[rows], self._strata[rows], self._weights[rows], self.offset[rows]
        return type(self)(self._spans.take(rows), *arrays, self._ties)

    def hessian(self, eta: Matrix) -> partial_likelihood.RiskSetHessian:
        self.gradients(eta[None], valued=0)
        return partial_likelihood.hessian_at(self.data, len(self.shares))

    def scores(self, eta: Matrix, directions: Matrix) -> Matrix:
        """These are minus the weighted score residuals."""
        hessian = self.hessian(eta)
        event = self._spans.event
        scores = hessian.times(directions)[:, 0]
        ties = np.bincount(self._times)
        for score, direction in zip(scores, directions[:, 0], strict=True):
            means = hessian.averages(direction[None])[self._denominators, 0]
            means = (np.bincount(self._times, means) / ties)[self._event_times]
            score[event] -= self.shares[event] * (direction[event] - means)
        return scores

    def null_intercept(self) -> Vector:
        if not self.events:
            raise ValueError(
                "A training fold has no events, so a Cox model cannot be fitted to it. "
                'Use folds that spread the events, or select="bic".'
            )
        return np.zeros(1)

    def held_out(self, train: Indices, test: Indices, metric: str) -> HeldOut:
        if metric == "concordance":
            return Discordance(test, self._spans.take(test), self._weights[test], self.offset[test])
        return _AddedDeviance(self, train, test)

    def fastest_order(self) -> Indices:
        return np.lexsort((self._stop, self._strata))

    def fold_strata(self) -> Indices:
        return self._spans.event.astype(np.int64)

    def pearson(self, eta: Matrix) -> float:
        """A Cox model has no dispersion."""
        return np.nan

    def likelihood_constant(self, dispersion: float) -> float:
        return self._least_misfit(self.total)

    def _least_misfit(self, weight: float) -> float:
        """Return −2 log L at the saturated fit, if the rows' weights add up to ``weight``."""
        return float(2 * weight * (self._saturated + self._dying.sum() * np.log(weight)))

    def summed_misfit(self, eta: Matrix, rows: Indices | slice = slice(None)) -> Vector:
        """Return −2 log L for each predictor, with weights that are the same in any subset.

        The loss is on these ``rows`` of the predictors.
        """
        step = max(1, CHUNK // (8 * len(self.shares)))  # Each is copied several times.
        values = [self.gradients(eta[k : k + step, :, rows])[1] for k in range(0, len(eta), step)]
        return 2 * self._weight * np.concatenate(values) + self._least_misfit(self._weight)

    def resistance(self, direction: Matrix) -> float:
        highest = partial_likelihood.maxima(self._data, direction[0], self._denominators)
        leads = highest[self._event_times] - direction[0, self._spans.event]
        return float(leads.max(initial=0.0))

    def nuisance(self, eta: Matrix) -> Baseline:
        """Breslow's estimate, with Efron's denominators if those were fitted."""
        self.gradients(eta[None])
        steps = np.log(self._dying) - partial_likelihood.log_sums(self.data, self._denominators)
        by_time = np.full(self._times.max() + 1, -np.inf)
        np.logaddexp.at(by_time, self._times, steps)
        rows = np.empty(len(by_time), np.int64)  # One with an event at each time.
        rows[self._event_times] = np.flatnonzero(self._spans.event)
        by_stratum = np.split(by_time, np.flatnonzero(np.diff(self._strata[rows])) + 1)
        log_hazard = np.concatenate([np.logaddexp.accumulate(part) for part in by_stratum])
        follow_up = np.zeros(self._strata.max() + 1)
        np.maximum.at(follow_up, self._strata, self._stop)
        strata = self._strata[rows].astype(np.int64)
        return Baseline(strata, self._stop[rows], log_hazard, follow_up)

    def inflation(self, rank: int) -> float:
        """The baseline is fitted too, and overfits as a linear model's variance does.

        There the factor is rows/(rows − rank). Firth's penalty does not remove it, and the power
        is from simulation: with two rows for each column, 21% were rejected at the 5% level.
        """
        return float((1 - rank / max(self.total, 2 * rank)) ** -1.5)

    def drift(self, eta: Matrix, columns: Columns) -> Drift:
        """Time is on the Kaplan–Meier scale, as in Grambsch and Therneau (1994)."""
        event = self._spans.event
        at_events = _share_dead_before(self._spans)
        at_events -= at_events.mean()
        at_times = np.empty(self._times.max() + 1)
        at_times[self._event_times] = at_events
        scale = at_times[self._times]
        hessian = self.hessian(eta)
        values = columns.times(np.eye(columns.count))
        means = hessian.averages(values)[self._denominators]

        def information(factors: Vector) -> Matrix:
            squares = columns.gram(hessian.expected_with(self._denominators, factors))
            return squares - (means.T * (self._dying * factors)) @ means

        score = values[:, event] @ (self.shares[event] * at_events) - (self._dying * scale) @ means
        return Drift(score, information(scale), information(scale**2))

    @property
    def events(self) -> float:
        return float(np.count_nonzero(self._spans.event))

    @property
    def sample_size(self) -> float:
        return self.events


def _share_dead_before(spans: Spans) -> Vector:
    """Return one less the Kaplan–Meier curve of all strata together, just before each event."""
    start = np.sort(spans.start - spans.origin)
    stop = spans.stop - spans.origin
    times, places, deaths = np.unique(stop[spans.event], return_inverse=True, return_counts=True)
    at_risk = start.searchsorted(times) - np.sort(stop).searchsorted(times)
    return 1 - np.cumulative_prod(1 - deaths / at_risk, include_initial=True)[places]


class _AddedDeviance(HeldOut):
    """What the held-out rows add to −2 log L, for each of their events.

    Unlike the likelihood of those rows alone, it suits folds of any size (Verweij and van
    Houwelingen, 1993).
    """

    cap_scale = 2.0  # The score's level is arbitrary. 2 is one unit of log likelihood per event.

    def __init__(self, loss: CoxLoss, train: Indices, test: Indices) -> None:
        event = loss.fold_strata()[test]
        both = np.concatenate([train, test])
        self.count = int(event.sum())
        self.weight = float(loss._weights[test] @ event)
        if len(both) == len(loss.shares) and np.bincount(both).max() == 1:
            self.rows = np.arange(len(both))
            self._all = loss
            self._train = train
        else:
            self.rows = both
            self._all = loss.take(both)
            self._train = np.arange(len(train))

    def __call__(self, eta: Matrix) -> tuple[Vector, None]:
        if not self.weight:
            return np.full(len(eta), np.nan), None
        training = self._all.take(self._train)  # Kept, it would double each fold's memory.
        added = self._all.summed_misfit(eta) - training.summed_misfit(eta, self._train)
        return added / self.weight, None
