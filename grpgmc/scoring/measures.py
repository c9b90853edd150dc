"""The measures of each kind of response. A family's ``scored_as`` names its kind.

Rows may come from several fits, one for each fold. Their errors are pooled, but rows are ranked
only against others of their own fold. A fold with many events leaves few to its fit, which then
predicts low for all of it, so that ranks across folds would make noise look worse than chance.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from grpgmc.arrays import Matrix, Vector
from grpgmc.families.base import Scored
from grpgmc.families.cox import Cox
from grpgmc.families.likelihood import maximise
from grpgmc.families.quantile import pinball
from grpgmc.families.survival_times import of_cause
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


def _of_quantile(rows: PredictedRows) -> Measures:
    """The deviance is twice the pinball loss, without the smoothing."""
    q = rows.family.options["q"]
    loss = rows.average(pinball(rows.y - rows.link, q))
    null = rows.average(pinball(rows.y - rows.null_link, q))
    own = {"pinball": loss, "coverage": rows.average(rows.y <= rows.link)}
    return _of_numbers(rows) | {"deviance": 2 * loss, "explained": _explained(loss, null)} | own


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


def _of_ordered_classes(rows: PredictedRows) -> Measures:
    deviance = rows.average(rows.class_losses("deviance"))
    null = rows.average(rows.class_losses("deviance", of_null=True))
    others = {name: rows.average(rows.class_losses(name)) for name in ("error", "brier")}
    return {"deviance": deviance, "explained": _explained(deviance, null)} | others


def _of_amounts(rows: PredictedRows) -> Measures:
    expected = rows.family.mean(rows.link)
    total = rows.average(expected)
    return _deviance(rows) | {
        "mae": rows.average(np.abs(rows.y - expected)),
        "observed_over_expected": rows.average(rows.y) / total if total else "Nothing is expected.",
        "calibration_slope": _calibration_line(rows)[1],
    }


def _of_survival(rows: PredictedRows) -> Measures:
    return _of_hazards(rows) | _at_times(rows, rows.risks, 1)


def _of_causes(rows: PredictedRows) -> Measures:
    """A cause's concordance is that of its hazard. Its scores at a time are of its incidence."""
    found = _of_hazards(rows)
    for k, name in enumerate(rows.outputs):
        y = of_cause(rows.y, k)
        own = {"concordance": _concordance(replace(rows, family=Cox(), y=y, link=rows.link[:, k]))}
        own |= _at_times(rows, rows.risks[..., k] if len(rows.times) else rows.risks, k + 1)
        found |= {f"{measure}[{name}]": value for measure, value in own.items()}
    return found


def _of_hazards(rows: PredictedRows) -> Measures:
    concordance = _concordance(rows)
    found: Measures = dict.fromkeys(("deviance", "explained", "concordance"), concordance)
    if isinstance(concordance, str):
        return found
    return found | _deviance(rows, per=rows.average(rows.y[:, -1] > 0) * len(rows.y))


def _concordance(rows: PredictedRows) -> Measure:
    if not rows.y[:, -1].any():
        return _NO_EVENTS
    order = np.apply_along_axis(ranks, 0, rows.link).astype(np.float64)
    concordance = 1 - _metric(rows, "concordance", order)
    return _ranked(rows, concordance, "an event and a row of its stratum that outlives it")


def _at_times(rows: PredictedRows, risks: Matrix, cause: int) -> Measures:
    at_times = {
        f"{time:.10g}": _at_time(rows, time, own, cause)
        for time, own in zip(rows.times, risks, strict=True)
    }
    found = {f"brier({time})": brier for time, (brier, _) in at_times.items()}
    return found | {f"auc({time})": area for time, (_, area) in at_times.items()}


MEASURES: dict[Scored, Callable[[PredictedRows], Measures]] = {
    "numbers": _of_numbers,
    "quantile": _of_quantile,
    "binary": _of_binary,
    "classes": _of_classes,
    "ordered classes": _of_ordered_classes,
    "amounts": _of_amounts,
    "survival": _of_survival,
    "causes": _of_causes,
}


def _deviance(rows: PredictedRows, per: float | None = None) -> Measures:
    """Return the deviance for each row or trial, and the share of the null model's that is gone."""
    loss = rows.loss
    own = float(loss.gradients(rows.as_eta(rows.link))[1][0])
    explained: Measure = _NO_NULL_MODEL
    if not np.isnan(rows.null_intercept).any():
        null = float(loss.gradients(rows.as_eta(rows.null_link))[1][0])
        explained = _explained(own, null)
    return {"deviance": 2 * own * loss.total / (per or loss.sample_size), "explained": explained}


def _explained(own: float, null: float) -> Measure:
    return 1 - own / null if null else "The null model leaves nothing to explain."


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


def _at_time(
    rows: PredictedRows, time: float, risks: Vector, cause: int
) -> tuple[Measure, Measure]:
    """Return the Brier score, and the AUC of a cause's events by a time against all other rows."""
    time = censoring.among_stops(rows.y, time)
    reason = unknown_risks(rows, time, risks)
    if censoring.has_late_entry(rows.y):
        reason = "Some rows enter late, and weights for censoring do not make up for that."
    if reason:
        return reason, reason
    events, survivors = censoring.censoring_weights(rows.y, rows.weights, time)
    cases = events * (rows.y[:, -1] == cause)
    controls = survivors + (events - cases)
    brier = float(cases @ (1 - risks) ** 2 + controls @ risks**2)
    area = auc(risks, cases, controls, rows.folds)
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
