"""The measures of each kind of response. A family's ``scored_as`` names its kind.

Rows may come from several fits, one for each fold. Their errors are pooled, but rows are ranked
only against others of their own fold. A fold with many events leaves few to its fit, which then
predicts low for all of it, so that ranks across folds would make noise look worse than chance.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from grpgmc.arrays import Matrix, Vector
from grpgmc.families.base import Scored
from grpgmc.families.likelihood import maximise
from grpgmc.matrix.dense import DenseColumns
from grpgmc.scoring import censoring
from grpgmc.scoring.predicted import PredictedRows
from grpgmc.scoring.ranking import auc, ranks

type Measure = float | str  # Text is the reason why there is no number.
type Measures = dict[str, Measure]

# A linear predictor whose range is less than this is a constant, as far as a solver can tell.
_CONSTANT = 1e-7
_NO_NULL_MODEL = "The fit's file does not have its null model. Fit it again."
_NO_EVENTS = "There are no events."


def measures(rows: PredictedRows) -> pd.Series:
    """Return the measures, with the reason for each NaN in ``attrs["notes"]``."""
    with np.errstate(over="ignore"):
        found = MEASURES[rows.family.scored_as](rows)
    notes = {name: value for name, value in found.items() if isinstance(value, str)}
    scores = pd.Series(found | dict.fromkeys(notes, np.nan), dtype=float, name="score")
    scores.attrs["notes"] = notes
    return scores


def _of_numbers(rows: PredictedRows) -> Measures:
    errors = rows.y - rows.family.mean(rows.link)
    if errors.ndim == 1:
        rmse = rows.average(errors**2) ** 0.5
        return _deviance(rows) | {"rmse": rmse, "mae": rows.average(np.abs(errors))}
    each = {name: _of_numbers(rows.of_response(k)) for k, name in enumerate(rows.outputs)}
    overall = {
        measure: _mean([own[measure] for own in each.values()])
        for measure in ("explained", "rmse", "mae")
    }
    single = {f"{key}[{name}]": value for name, own in each.items() for key, value in own.items()}
    return _deviance(rows) | overall | single


def _of_binary(rows: PredictedRows) -> Measures:
    area = auc(rows.link, rows.weights * rows.y, rows.weights * (1 - rows.y), rows.folds)
    intercept, slope = _calibration_line(rows)
    return _deviance(rows) | {
        "auc": _ranked(rows, area, "a row of each class"),
        "brier": _metric(rows, "brier", rows.link),
        "calibration_intercept": intercept,
        "calibration_slope": slope,
    }


def _of_classes(rows: PredictedRows) -> Measures:
    return _deviance(rows) | {name: _metric(rows, name, rows.link) for name in ("error", "brier")}


def _of_amounts(rows: PredictedRows) -> Measures:
    expected = rows.family.mean(rows.link)
    total = rows.average(expected)
    return _deviance(rows) | {
        "mae": rows.average(np.abs(rows.y - expected)),
        "observed_over_expected": rows.average(rows.y) / total if total else "Nothing is expected.",
        "calibration_slope": _calibration_line(rows)[1],
    }


def _of_survival(rows: PredictedRows) -> Measures:
    found: Measures = dict.fromkeys(("deviance", "explained", "concordance"), _NO_EVENTS)
    if rows.y[:, -1].any():
        concordance = 1 - _metric(rows, "concordance", ranks(rows.link).astype(np.float64))
        reason = _ranked(rows, concordance, "an event and a row of its stratum that outlives it")
        found = dict.fromkeys(found, reason)
        if not np.isnan(concordance):
            found |= _deviance(rows, per=rows.average(rows.y[:, -1]) * len(rows.y))
    at_times = {
        f"{time:.10g}": _at_time(rows, time, risks)
        for time, risks in zip(rows.times, rows.risks, strict=True)
    }
    found |= {f"brier({time})": brier for time, (brier, _) in at_times.items()}
    return found | {f"auc({time})": area for time, (_, area) in at_times.items()}


MEASURES: dict[Scored, Callable[[PredictedRows], Measures]] = {
    "numbers": _of_numbers,
    "binary": _of_binary,
    "classes": _of_classes,
    "amounts": _of_amounts,
    "survival": _of_survival,
}


def _deviance(rows: PredictedRows, per: float | None = None) -> Measures:
    """Return the deviance for each row or trial, and the share of the null model's that is gone."""
    loss = rows.loss
    own = float(loss.gradients(rows.as_eta(rows.link))[1][0])
    explained: Measure = _NO_NULL_MODEL
    if not np.isnan(rows.null_intercept).any():
        null = float(loss.gradients(rows.as_eta(rows.null_link))[1][0])
        explained = 1 - own / null if null else "The null model leaves nothing to explain."
    return {"deviance": 2 * own * loss.total / (per or loss.sample_size), "explained": explained}


def _metric(rows: PredictedRows, metric: str, link: Matrix) -> float:
    """Return one of the metrics by which cross-validation can choose λ."""
    every = np.arange(len(link))
    return float(rows.loss.held_out(every[:0], every, metric)(rows.as_eta(link))[0][0])


def _calibration_line(rows: PredictedRows) -> tuple[Measure, Measure]:
    """Regress the response on the linear predictor, in the fit's own family."""
    link = rows.link
    if rows.has_folds:  # How the folds' null models differ is no part of the slope.
        link = link - rows.null_intercept + rows.average(rows.null_intercept)
    if np.ptp(link) < _CONSTANT:
        reason = "Every row has the same prediction."
        return reason, reason
    centre = rows.average(link)
    found = maximise(rows.loss, DenseColumns(np.array([np.ones(len(link)), link - centre])))
    if not found.is_finite:
        reason = "The line is infinite: the response is constant, or the predictions separate it."
        return reason, reason
    level, slope = found.coef[:, 0].tolist()
    return level - slope * centre, slope


def _at_time(rows: PredictedRows, time: float, risks: Vector) -> tuple[Measure, Measure]:
    """Return the Brier score, and the AUC of the events by a time against its survivors."""
    time = censoring.among_stops(rows.y, time)
    reason = unknown_risks(rows, time, risks)
    if censoring.has_late_entry(rows.y):
        reason = "Some rows enter late, and weights for censoring do not make up for that."
    if reason:
        return reason, reason
    cases, survivors = censoring.censoring_weights(rows.y, rows.weights, time)
    brier = float(cases @ (1 - risks) ** 2 + survivors @ risks**2)
    area = auc(risks, cases, survivors, rows.folds)
    return brier, _ranked(rows, area, "an event by then and a row that outlives that time")


def unknown_risks(rows: PredictedRows, time: float, risks: Vector) -> str | None:
    """Return why predicted and observed risks cannot be compared at a time, if they cannot."""
    if not censoring.survivors_of(rows.y, time).any():
        return f"No row is followed beyond {rows.y[:, -2].max():g}."
    if np.any(rows.strata < 0):
        return "A held-out stratum has no rows to train on, and so no baseline hazard."
    if np.isnan(risks).any():
        where = " in some strata" * bool(rows.strata.any())
        return f"The rows that were fitted are not followed that long{where}."
    return None


def _ranked(rows: PredictedRows, value: float, pair: str) -> Measure:
    if not np.isnan(value):
        return value
    return f"It needs {pair}{' in one fold' * rows.has_folds}."


def _mean(values: list[Measure]) -> Measure:
    reasons = [value for value in values if isinstance(value, str)]
    return reasons[0] if reasons else float(np.mean(np.array(values)))
