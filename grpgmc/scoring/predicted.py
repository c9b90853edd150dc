"""Rows whose response is known, beside what one fit or several predict for them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from grpgmc import checks, prediction
from grpgmc.arrays import Indices, Mask, Matrix, Vector
from grpgmc.families import ordinal
from grpgmc.families.base import Family, Loss, Response
from grpgmc.families.baseline import Baseline
from grpgmc.record import Record

_BY_ROW = ("y", "weights", "link", "offset", "null_intercept", "strata", "folds")


@dataclass(frozen=True)
class PredictedRows:
    """Complete rows of positive weight. Each was predicted by the fit of its fold."""

    family: Family
    outputs: tuple[Hashable, ...]  # The names of several classes, causes or responses.
    y: Matrix  # As the family reads it.
    weights: Vector
    trials: bool  # Whether the weights count observations. If not, they are relative.
    link: Matrix  # With the offset. Several classes or responses have a column each.
    offset: Vector
    null_intercept: Matrix  # Of its fold's model without terms, shaped like ``link``. May be NaN.
    strata: Indices  # Numbered as the baseline of its fold has them; negative if that lacks it.
    folds: Indices  # Ascending.
    baselines: tuple[Baseline | None, ...]  # Of each fold's Cox model.
    # Of each fold's fit, and of its model without terms. They have no columns if it has none.
    cutpoints: Matrix
    null_cutpoints: Matrix
    times: Vector = field(default_factory=lambda: np.zeros(0))
    risks: Matrix = field(default_factory=lambda: np.zeros((0, 0)))  # Shaped (times, *link).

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
        cutpoints = record.chosen().cutpoints
        return cls(
            record.family,
            prediction.column_labels(record),
            response.y,
            np.ones(len(link)) if response.weights is None else response.weights,
            response.trials,
            link,
            np.zeros(len(link)) if offset is None else offset,
            np.broadcast_to(null_intercept, link.shape),
            zeros if strata is None else strata,
            zeros,
            (record.nuisance if isinstance(record.nuisance, Baseline) else None,),
            np.zeros((1, 0)) if cutpoints is None else cutpoints,
            np.zeros((1, 0)) if record.null_cutpoints is None else record.null_cutpoints[None],
        )

    @classmethod
    def joined(cls, parts: Sequence[Self], family: Family) -> Self:
        """Return several fits' rows, each as a fold, all to be measured by one family's loss."""
        parts = [replace(part, folds=part.folds + k) for k, part in enumerate(parts)]
        arrays = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in (*_BY_ROW, "cutpoints", "null_cutpoints")
        }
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
        """Return the rows with each one's predicted chance of each kind of event by each time."""
        if not len(times):
            return self
        checks.table_size(self.link.size, len(times), "rows", "times", "Give fewer times.")
        risks = np.empty((len(times), *self.link.shape))
        for fold, baseline in enumerate(self.baselines):
            assert baseline is not None
            own = self.rows_of(fold)
            table = baseline.incidence(self.link[own], self.strata[own], times)
            risks[:, own] = np.moveaxis(table, -1, 0)
        return replace(self, times=times, risks=risks)

    def rows_of(self, fold: int) -> slice:
        """Return the rows that one fit predicted."""
        return slice(*np.searchsorted(self.folds, [fold, fold + 1]))

    def class_losses(self, metric: str, of_null: bool = False) -> Vector:
        """Return each row's loss by a metric, if its class is one of several ordered ones."""
        link = self.null_link if of_null else self.link
        codes = self.y.astype(np.int64)
        losses = np.empty(len(link))
        for fold, cuts in enumerate(self.null_cutpoints if of_null else self.cutpoints):
            own = self.rows_of(fold)
            losses[own] = ordinal.class_losses(link[own], codes[own], cuts, metric)
        return losses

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
        return (np.linalg.pinv(self.loss.outputs.T) @ np.atleast_2d(link.T))[None]

    def average(self, values: Vector | Mask) -> float:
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
