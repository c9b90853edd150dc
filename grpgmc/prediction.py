"""Predictions from a record, at its chosen λ."""

import math
from collections.abc import Hashable
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from grpgmc import checks
from grpgmc.arrays import Indices, Matrix, Vector, labelled
from grpgmc.design import DesignColumns, NewRows, UnseenRule
from grpgmc.families import ordinal
from grpgmc.families.baseline import Baseline, CauseBaselines
from grpgmc.families.survival_times import DAY
from grpgmc.inputs.columns import RowValues, show
from grpgmc.inputs.table import Frame
from grpgmc.options import (
    PredictionKind,
)
from grpgmc.record import Record

FEWER_ROWS = "Pass fewer rows at a time."

type Prediction = pd.Series | pd.DataFrame | np.ndarray


def predict(
    record: Record,
    new: Frame,
    kind: PredictionKind,
    offset: RowValues = None,
    unseen: UnseenRule = "error",
    interval: float | None = None,
) -> Prediction:
    """Return one kind of prediction for new data. Only selected terms are evaluated."""
    rows = encoded(record, new, offset, unseen)
    if kind == "terms" and interval is None:
        return terms(record, rows.X, rows.index)
    return from_link(record, link_of(record, rows), kind, rows.index, interval)


def from_link(
    record: Record,
    link: Matrix,
    kind: PredictionKind,
    index: pd.Index | None,
    interval: float | None = None,
) -> Prediction:
    """Return the linear predictor, the mean or the class: a Series if there is an index.

    With several outputs, or with an interval, it is a DataFrame.
    """
    if interval is not None:
        return _with_interval(record, link, kind, index, interval)
    if kind == "class":
        values = _likeliest(record, link)
    else:
        values = link.copy() if kind == "link" else mean(record, link)
    return framed(record, values, index, record.layout.response)


def mean(record: Record, link: Matrix) -> Matrix:
    """Return the family's prediction from a linear predictor that includes the offset."""
    if (cuts := record.chosen().cutpoints) is not None:
        checks.table_size(len(link), cuts.size + 1, "rows", "classes", FEWER_ROWS)
        return ordinal.chances(link, cuts[0])
    centre = 0.0 if record.means is None else record.means @ slopes(record)
    return record.family.mean(link - centre)


def column_labels(record: Record) -> tuple[Hashable, ...]:
    """Return the classes, causes or responses that have a column each in a prediction."""
    layout = record.layout
    return layout.classes or () if record.family.has_cutpoints else layout.outputs


def cutpoints(record: Record) -> pd.Series:
    """Return the cut-points at the chosen λ, named by the classes on either side."""
    if (values := record.chosen().cutpoints) is None:
        raise ValueError(f'cutpoints needs family="ordinal"; this fit is {record.family.name}.')
    names = [f"{show(below)}|{show(above)}" for below, above in pairwise(column_labels(record))]
    return pd.Series(values[0], names, name="cutpoint", copy=True)


def framed(record: Record, values: np.ndarray, index: pd.Index | None, name: str) -> Prediction:
    """Return a value for each row with its index, or a table of one for each output."""
    if values.ndim == 2:
        return pd.DataFrame(values, index, labelled(column_labels(record)))
    return values if index is None else pd.Series(values, index, name=name)


def terms(record: Record, X: DesignColumns, index: pd.Index | None) -> pd.DataFrame:
    """Return each term's part of the linear predictor.

    X has all the design's columns, or only those with a non-zero coefficient.
    """
    coef = slopes(record)
    used = record.nonzero()
    effects = record.effects()
    place = np.arange(len(coef)) if X.shape[1] == len(coef) else np.cumsum(used) - 1
    count = len(effects) * math.prod(coef.shape[1:])
    checks.table_size(X.shape[0], count, "rows", "terms", FEWER_ROWS)
    table = np.zeros((X.shape[0], len(effects), *coef.shape[1:]))
    for k, columns in enumerate(effects.values()):
        columns = columns[used[columns]]
        table[:, k] = X[:, place[columns]] @ coef[columns]
    names = by_output(record, labelled(list(effects)))
    return pd.DataFrame(table.reshape(X.shape[0], len(names)), index, names)


def survival(
    record: Record,
    new: Frame,
    times: ArrayLike | None = None,
    offset: RowValues = None,
    unseen: UnseenRule = "error",
) -> pd.DataFrame:
    """Return the chance that each new row survives each time; by default, each event time."""
    steps = baseline(record)
    times = np.unique(steps.times) if times is None else as_times(times)
    link, strata, index = log_risks(record, new, offset, unseen)
    checks.table_size(len(link), len(times), "rows", "times", "Give a few times, or fewer rows.")
    chances = steps.survival(link, strata, times)
    return pd.DataFrame(chances, index, pd.Index(times, name="time"), copy=False)


def incidence(
    record: Record, new: Frame, times: ArrayLike | None, offset: RowValues, unseen: UnseenRule
) -> pd.DataFrame:
    """Return each new row's chance of each cause by each time; by default, each event time."""
    steps = cause_baselines(record)
    times = np.unique(steps.times) if times is None else as_times(times)
    link, strata, index = log_risks(record, new, offset, unseen)
    checks.table_size(link.size, len(times), "rows", "times", "Give a few times, or fewer rows.")
    names = pd.MultiIndex.from_product(
        [labelled(record.layout.outputs), times], names=["cause", "time"]
    )
    table = steps.incidence(link, strata, times).reshape(len(link), len(names))
    return pd.DataFrame(table, index, names, copy=False)


def cause_baselines(record: Record) -> Baseline:
    """Return the baseline hazards of competing risks, or say why there are none."""
    if record.family.nuisance is not CauseBaselines:
        raise ValueError(
            "Incidences need competing risks, as in Surv(time, cause, censored='none') ~ x; this "
            f"fit is {record.family.name}."
            + " With one kind of event, the risk is 1 - survival."
            * record.family.has_hazards
        )
    return baseline(record)


def log_risks(
    record: Record, new: Frame, offset: RowValues, unseen: UnseenRule
) -> tuple[Vector, Indices, pd.Index]:
    """Return the linear predictor, stratum and label of each new row of a Cox model."""
    rows = encoded(record, new, offset, unseen, strata=True)
    link = link_of(record, rows)
    strata = np.zeros(len(link), dtype=np.int64) if rows.strata is None else rows.strata
    return link, strata, pd.RangeIndex(len(link)) if rows.index is None else rows.index


def baseline(record: Record) -> Baseline:
    """Return the baseline hazards at the chosen fit, or say why there are none."""
    record.chosen()
    if isinstance(record.nuisance, Baseline):
        return record.nuisance
    if record.family.has_hazards:
        raise ValueError(
            "A file keeps the baseline hazard only at the lambda that was chosen when it was "
            "saved. Choose the other lambda before saving, as in fit.at(0.05).save(path)."
        )
    raise ValueError(
        "Survival curves need a Cox model, as in Surv(time, event) ~ x; this fit is "
        f"{record.family.name}."
    )


def slopes(record: Record) -> Matrix:
    """Return the chosen coefficients without the intercept, a row per column of the design."""
    return record.coefficients(record.chosen())[0, int(record.layout.intercept) :]


def by_output(record: Record, names: pd.Index) -> pd.Index:
    """Return the names, each paired with every class or response if there are several."""
    outputs = labelled(record.layout.outputs)
    if not len(outputs):
        return names
    codes, distinct = pd.factorize(names)
    pairs = np.repeat(codes, len(outputs)), np.tile(np.arange(len(outputs)), len(names))
    return pd.MultiIndex([distinct, outputs], pairs)


def encoded(
    record: Record, new: Frame, offset: RowValues, unseen: UnseenRule, strata: bool = False
) -> NewRows:
    """Return the columns of new rows that have a non-zero coefficient."""
    return record.layout.encoder.encode(new, record.nonzero(), offset, unseen, strata)


def link_of(record: Record, rows: NewRows) -> Matrix:
    """Return the linear predictor of rows that have the columns with a non-zero coefficient."""
    outputs = len(record.layout.outputs)
    checks.table_size(rows.X.shape[0], outputs, "rows", "classes or responses", FEWER_ROWS)
    link = rows.X @ slopes(record)[record.nonzero()] + record.chosen().intercept[0]
    return link if rows.offset is None else (link.T + rows.offset.T).T


def _likeliest(record: Record, link: Matrix) -> np.ndarray:
    if not record.family.has_classes:
        raise ValueError(
            'kind="class" needs family="binomial", "multinomial" or "ordinal"; this fit is '
            f"{record.family.name}."
        )
    if record.family.has_cutpoints:
        link = mean(record, link)
    elif link.ndim == 1:
        link = np.column_stack([np.zeros(len(link)), link])
    codes = link.argmax(axis=1)
    unknown = np.isnan(link).any(axis=1)
    values = np.array(labelled(record.layout.classes or (0, 1)))[codes]
    return np.where(unknown, np.nan, values.astype(object)) if unknown.any() else values


def _with_interval(
    record: Record, link: Matrix, kind: PredictionKind, index: pd.Index | None, level: float
) -> pd.DataFrame:
    level = checks.number("interval", level, 0, 1, "()")
    if not record.family.is_quadratic:
        raise ValueError(f"interval needs a Gaussian response; this fit is {record.family.name}.")
    if kind not in ("response", "link"):
        raise ValueError(f'interval is for kind="response"; got kind={kind!r}.')
    margin = _held_out_quantile(record, level)
    names = by_output(record, pd.Index(["mean", "lower", "upper"]))
    return pd.DataFrame(np.column_stack([link, link - margin, link + margin]), index, names)


def _held_out_quantile(record: Record, level: float) -> Vector:
    """Return the quantile at the first tabulated level that is at least the one asked for."""
    quantiles = record.residual_quantiles
    if quantiles is None:
        raise ValueError(
            "interval needs the held-out residuals at the chosen lambda, and this fit has none. "
            "It must be fitted in memory with cross-validation; a file keeps them only for the "
            "lambda that was chosen when it was saved."
        )
    steps = len(quantiles) + 1
    known = np.isfinite(quantiles).reshape(len(quantiles), -1).all(1)
    row = max(math.ceil(round(level * steps, 6)), 1) - 1
    if row >= known.sum():
        raise ValueError(
            f"interval={level:g} is beyond what this fit's held-out residuals can tell. "
            f"The most is interval={known.sum() / steps:g}."
        )
    return quantiles[row]


def as_times(times: ArrayLike) -> Vector:
    """Check the times at which survival is wanted. Durations count in days."""
    values = np.atleast_1d(np.asarray(times))
    if pd.api.types.infer_dtype(values.ravel()).startswith("timedelta"):
        values = np.asarray(pd.to_timedelta(values) / DAY)
    if values.dtype.kind not in "iuf" or values.ndim != 1:
        raise TypeError(f"times must be numbers, in the unit of the fit's times; got {times!r}.")
    if not np.all(values >= 0):
        raise ValueError(f"times must be at least 0; got {values[~(values >= 0)][0]:g}.")
    return values
