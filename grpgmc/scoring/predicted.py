"""Rows whose response is known, beside what one fit or several predict for them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from grpgmc import checks, prediction
from grpgmc.arrays import Indices, Mask, Matrix, Vector
from grpgmc.families.base import Family, Loss, Response
from grpgmc.families.baseline import Baseline
from grpgmc.record import Record

_BY_ROW = ("y", "weights", "link", "offset", "null_intercept", "strata", "folds")


@dataclass(frozen=True)
class PredictedRows:
    """Complete rows of positive weight. Each was predicted by the fit of its fold."""

    family: Family
    outputs: tuple[Hashable, ...]  # The names of several classes or responses.
    y: Matrix  # As the family reads it.
    weights: Vector
    trials: bool  # Whether the weights count observations. If not, they are relative.
    link: Matrix  # With the offset. Several classes or responses have a column each.
    offset: Vector
    null_intercept: Matrix  # Of its fold's model without terms, shaped like ``link``. May be NaN.
    strata: Indices  # Numbered as the baseline of its fold has them; negative if that lacks it.
    folds: Indices  # Ascending.
    baselines: tuple[Baseline | None, ...]  # Of each fold's Cox model.
    times: Vector = field(default_factory=lambda: np.zeros(0))
    risks: Matrix = field(default_factory=lambda: np.zeros((0, 0)))  # A row for each time.

    @classmethod
    def by_fit(
        cls,
        record: Record,
        response: Response,
        link: Matrix,
        offset: Vector | None,
        strata: Indices | None,
    ) -> Self:
        """Return rows that one fit predicted."""
        zeros = np.zeros(len(link), dtype=np.int64)
        null_intercept = np.nan if record.null_intercept is None else record.null_intercept
        return cls(
            record.family,
            record.layout.outputs,
            response.y,
            np.ones(len(link)) if response.weights is None else response.weights,
            response.trials,
            link,
            np.zeros(len(link)) if offset is None else offset,
            np.broadcast_to(null_intercept, link.shape),
            zeros if strata is None else strata,
            zeros,
            (record.nuisance if isinstance(record.nuisance, Baseline) else None,),
        )

    @classmethod
    def joined(cls, parts: Sequence[Self], family: Family) -> Self:
        """Return several fits' rows, each as a fold, all to be measured by one family's loss."""
        parts = [replace(part, folds=part.folds + k) for k, part in enumerate(parts)]
        arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _BY_ROW}
        baselines = tuple(part.baselines[0] for part in parts)
        return cls(family, parts[0].outputs, trials=parts[0].trials, baselines=baselines, **arrays)

    def take(self, rows: Mask) -> Self:
        """Return some of the rows."""
        arrays = {name: getattr(self, name)[rows] for name in _BY_ROW}
        return replace(self, risks=self.risks[:, rows] if len(self.times) else self.risks, **arrays)

    def of_response(self, k: int) -> Self:
        """Return one of several responses."""
        arrays = {name: getattr(self, name)[:, k] for name in ("y", "link", "null_intercept")}
        return replace(self, outputs=(), **arrays)

    def at(self, times: Vector) -> Self:
        """Return the rows with each one's predicted chance of an event by each time."""
        if not len(times):
            return self
        checks.table_size(len(self.y), len(times), "rows", "times", "Give fewer times.")
        risks = np.empty((len(times), len(self.y)))
        for fold, baseline in enumerate(self.baselines):
            assert baseline is not None
            own = slice(*np.searchsorted(self.folds, [fold, fold + 1]))
            risks[:, own] = 1 - baseline.survival(self.link[own], self.strata[own], times).T
        return replace(self, times=times, risks=risks)

    @property
    def has_folds(self) -> bool:
        """Whether several fits made the predictions."""
        return len(self.baselines) > 1

    @property
    def null_link(self) -> Matrix:
        """The linear predictor of the model that has only the intercept and the offset."""
        return (self.null_intercept.T + self.offset).T

    @cached_property
    def loss(self) -> Loss:
        """The family's loss, in the response's own units. Risk sets stay within a fold."""
        strata = None
        if self.family.takes_strata:
            cells = self.folds * (np.ptp(self.strata) + 1) + self.strata
            strata = np.unique(cells, return_inverse=True)[1]
        return self.family.loss(
            self.y, self.weights, strata=strata, trials=self.trials, standardize=False
        )

    def as_eta(self, link: Matrix) -> Matrix:
        """Return a linear predictor as the loss takes it, shaped (1, width, rows)."""
        return (self.loss.outputs @ np.atleast_2d(link.T))[None]

    def average(self, values: Vector) -> float:
        """Return the weighted mean of a value for each row."""
        return float(np.average(values, weights=self.weights))


def checked_times(record: Record, times: ArrayLike | None) -> Vector:
    """Return the distinct times at which a survival model is to be judged."""
    if times is None:
        return np.zeros(0)
    if not record.family.has_hazards:
        raise ValueError(
            "A time is for a Cox model, as in Surv(time, event) ~ x; this fit is "
            f"{record.family.name}."
        )
    prediction.baseline(record)
    return np.unique(prediction.as_times(times), sorted=True).astype(np.float64)
