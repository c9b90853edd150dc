"""Competing risks: a Cox model for each cause, whose times the other causes censor."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Literal, Self

import numpy as np

from grpgmc import checks
from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.compiling import gradient_kernel
from grpgmc.errors import listed
from grpgmc.families import partial_likelihood
from grpgmc.families.base import (
    Classes,
    Columns,
    Drift,
    HeldOut,
    Hessian,
    Loss,
    Response,
    ResponseColumns,
)
from grpgmc.families.baseline import CauseBaselines
from grpgmc.families.cox import CoxLoss, HazardsFamily
from grpgmc.families.partial_likelihood import DATA_ROWS, slopes
from grpgmc.families.reading import classes_of, described
from grpgmc.families.survival_times import of_cause, read_times, split
from grpgmc.inputs.columns import plain, show

_MOST_CAUSES = 20  # A column with more values is hardly a cause.


@dataclass(frozen=True)
class CompetingRisks(HazardsFamily):
    """Times to the first of several kinds of event: ``Surv(time, cause, censored="none")``.

    A term is selected for all causes at once.

    Parameters
    ----------
    censored : label
        The value of the cause that marks a row without an event.
    ties : {"breslow", "efron"}, default "breslow"
        The approximation for events at the same time. The default is R's for several causes.
    """

    censored: Hashable = None
    ties: Literal["efron", "breslow"] = "breslow"
    # The labels of the causes, which `coded` finds.
    causes: Classes = field(default=(), repr=False, compare=False, kw_only=True)

    name = "competing_risks"
    title = "competing-risks"
    scored_as = "causes"
    nuisance = CauseBaselines

    def __post_init__(self) -> None:
        checks.choice("ties", self.ties, ("efron", "breslow"))
        if checks.is_sequence(self.censored):
            raise TypeError(f"censored must be one label; got {self.censored!r}.")
        object.__setattr__(self, "censored", plain(self.censored))

    def coded(self, columns: ResponseColumns) -> Self:
        _, label, status = split(columns, ", ".join(map(str, columns)))
        what = f"the cause {label!r}"
        _, found = classes_of(status.take(~status.missing()), what)
        if len(found) > _MOST_CAUSES:
            raise ValueError(
                f"{what} has {len(found):,} values, and competing risks take {_MOST_CAUSES}. The "
                "order is Surv(time, cause). If that is right, merge the rare causes."
            )
        if self.censored is None:
            raise ValueError(
                f"Competing risks need to know which value of {label!r} ({listed(found)}) marks a "
                "censored time. Write Surv(time, cause, censored=...), or pass "
                "family=CompetingRisks(censored=...)."
            )
        if not any(_is_same(self.censored, level) for level in (*found, *status.levels)):
            raise ValueError(
                f"censored={self.censored!r} does not occur in {what}, which holds "
                f"{listed(found, _MOST_CAUSES)}. If no row is censored, make it a categorical "
                "that has that label among its categories."
            )
        causes = (plain(cause) for cause in found if not _is_same(cause, self.censored))
        return replace(self, causes=tuple(map(status.spelling, causes)))

    def read(self, columns: ResponseColumns, name: str, weights: Vector | None) -> Response:
        """The response becomes its columns of times, then the cause from 1 up, or 0 for none."""
        response = self.read_new(columns, name, weights, None)
        events = np.bincount(response.y[:, -1].astype(np.int64), minlength=len(self.causes) + 1)
        if not self.causes:
            raise ValueError(f"{described(name)} has no events: every row is censored.")
        if rare := [self.causes[k] for k in np.flatnonzero(events[1:] < 2)]:
            raise ValueError(
                f"{described(name)} has fewer than two events of {listed(rare)} in the rows used, "
                "and competing risks need two of each cause. Merge a rare cause with another."
            )
        return response

    def read_new(
        self, columns: ResponseColumns, name: str, weights: Vector | None, classes: Classes | None
    ) -> Response:
        timed, label, status = split(columns, name)
        coded = status.coded()
        known = (self.censored, *self.causes)
        pairs = product(coded.levels, enumerate(known))
        codes = coded.codes_among({level: k for level, (k, own) in pairs if _is_same(level, own)})
        if codes.min() < 0:
            new = [coded.levels[level] for level in np.unique(coded.values[codes < 0])]
            raise ValueError(
                f"the cause {label!r} includes {listed(new)}, but the model was fitted with "
                f"{self.censored!r} for a censored time and the causes {listed(self.causes)}."
            )
        y = np.column_stack([read_times(timed, name), codes])
        return Response(y, weights, outputs=self.causes)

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
        each = (of_cause(y, k) for k in range(len(self.causes)))
        return _CausesLoss([CoxLoss.of(own, weights, offset, strata, self.ties) for own in each])


def _is_same(first: Hashable, second: Hashable) -> bool:
    """Tell whether two labels are one, though a file may have turned a code into text."""
    return plain(first) == plain(second) or show(plain(first)) == show(plain(second))


@gradient_kernel
def _gradient(eta: Matrix, data: Matrix, out: Matrix, with_value: bool) -> float:
    value = 0.0
    for k in range(len(eta)):
        own = data[k * DATA_ROWS : (k + 1) * DATA_ROWS]
        value += slopes(eta[k : k + 1], own, out[k : k + 1], with_value)
    return value


class _CausesLoss(Loss):
    """The sum of the causes' Cox losses, each on its own linear predictor."""

    kernel = _gradient
    has_scratch = True
    ignores_constants = True
    takes_firth = True

    def __init__(self, causes: Sequence[CoxLoss]) -> None:
        self._causes = causes
        self.width = len(causes)
        self.outputs = np.eye(self.width)
        self.shares = causes[0].shares
        self.offset = causes[0].offset
        self.total = causes[0].total
        self._data = partial_likelihood.stacked([cause.data for cause in causes])
        self._threads = {}

    def _each(self, eta: Matrix) -> list[tuple[CoxLoss, Matrix]]:
        """Pair each cause's loss with its own part of some predictors."""
        return list(zip(self._causes, np.split(eta, self.width, axis=-2), strict=True))

    def take(self, rows: Indices) -> Self:
        return type(self)([cause.take(rows) for cause in self._causes])

    def hessian(self, eta: Matrix) -> Hessian:
        return _BlockHessian([cause.hessian(own) for cause, own in self._each(eta)])

    def scores(self, eta: Matrix, directions: Matrix) -> Matrix:
        each = enumerate(self._each(eta))
        return np.sum([cause.scores(own, directions[:, [k]]) for k, (cause, own) in each], axis=0)

    def null_intercept(self) -> Vector:
        if not self.events:
            raise ValueError(
                "One of the causes has no events in a training fold, so its Cox model cannot be "
                'fitted. Use folds that spread the events, or select="bic".'
            )
        return np.zeros(self.width)

    def held_out(self, train: Indices, test: Indices, metric: str) -> HeldOut:
        each = [cause.held_out(train, test, metric) for cause in self._causes]
        return _OverCauses(each)

    def fastest_order(self) -> Indices:
        return self._causes[0].fastest_order()

    def fold_strata(self) -> Indices:
        return np.sum([k * cause.fold_strata() for k, cause in enumerate(self._causes, 1)], axis=0)

    def pearson(self, eta: Matrix) -> float:
        """A Cox model has no dispersion."""
        return np.nan

    def likelihood_constant(self, dispersion: float) -> float:
        return sum(cause.likelihood_constant(dispersion) for cause in self._causes)

    def resistance(self, direction: Matrix) -> float:
        return max(cause.resistance(own) for cause, own in self._each(direction))

    def nuisance(self, eta: Matrix) -> CauseBaselines:
        return CauseBaselines.of([cause.nuisance(own) for cause, own in self._each(eta)])

    def inflation(self, rank: int) -> float:
        return self._causes[0].inflation(rank)

    def drift(self, eta: Matrix, columns: Columns) -> Drift:
        each = (cause.drift(own, columns) for cause, own in self._each(eta))
        scores, between, own = zip(*each, strict=True)
        return Drift(np.column_stack(scores).ravel(), _interleaved(between), _interleaved(own))

    @property
    def events(self) -> float:
        return min(cause.events for cause in self._causes)

    @property
    def sample_size(self) -> float:
        return sum(cause.events for cause in self._causes)


def _interleaved(blocks: Sequence[Matrix]) -> Matrix:
    """Return the causes' matrices as one, whose coefficients run through a column's causes."""
    width = len(blocks)
    whole = np.zeros((width * len(blocks[0]),) * 2)
    for k, block in enumerate(blocks):
        whole[k::width, k::width] = block
    return whole


@dataclass(frozen=True)
class _BlockHessian(Hessian):
    """No cause's loss depends on another's predictor."""

    causes: Sequence[Hessian]

    @property
    def diagonal(self) -> Matrix:
        return np.vstack([cause.diagonal for cause in self.causes])

    def times(self, directions: Matrix) -> Matrix:
        return np.hstack([cause.times(directions[:, [k]]) for k, cause in enumerate(self.causes)])

    def gram(self, columns: Columns) -> Matrix:
        return _interleaved([cause.gram(columns) for cause in self.causes])

    def rough_gram(self, columns: Columns) -> Matrix:
        return _interleaved([cause.rough_gram(columns) for cause in self.causes])


class _OverCauses(HeldOut):
    """The mean of the causes' scores, each weighted by its held-out events."""

    def __init__(self, causes: Sequence[HeldOut]) -> None:
        self._causes = causes
        self.rows = causes[0].rows
        self.count = sum(cause.count for cause in causes)
        self.weight = sum(cause.weight for cause in causes)
        self.is_bounded = causes[0].is_bounded
        self.cap_scale = causes[0].cap_scale

    def __call__(self, eta: Matrix) -> tuple[Vector, None]:
        if not self.weight:
            return np.full(len(eta), np.nan), None
        scored = [(k, cause) for k, cause in enumerate(self._causes) if cause.weight]
        sums = [cause.weight * cause(eta[:, k : k + 1])[0] for k, cause in scored]
        return np.sum(sums, axis=0) / self.weight, None
