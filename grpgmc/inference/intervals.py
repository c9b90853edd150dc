"""Intervals for the selected groups' coefficients that allow for their having been selected."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

from grpgmc import checks
from grpgmc.arrays import Indices, Matrix, labelled
from grpgmc.design import Design
from grpgmc.inference.annotated import annotated
from grpgmc.inference.sandwich import RESTS_ON_ONE, Jackknife, Sandwich
from grpgmc.inference.study import Study
from grpgmc.inference.unpenalised import Unpenalised
from grpgmc.parallel import one_blas_thread
from grpgmc.record import Record
from grpgmc.report.ratios import has_ratio, ratio_name


def conf_int(record: Record, design: Design, level: float = 0.95) -> pd.DataFrame:
    """Return ``estimate``, ``se``, ``lower`` and ``upper`` for the selected groups' columns."""
    level = checks.number("level", level, 0, 1, "()")
    layout = record.layout
    with one_blas_thread():
        study = Study(record, design, "conf_int")
        answers = dict(study.answers(study.selected.nonzero()[0], partial(_estimates, study)))
    # Benjamini and Yekutieli (2005): R of m groups were selected, so spend R/m of the error rate.
    share = study.selected[study.penalised].mean() if study.selected[study.penalised].any() else 1
    adjusted = 1 - (1 - level) * float(share)
    rows = dict[int, Matrix]()
    reasons = dict[int, str | None]()
    # A column in several groups is reported from the first, and an unpenalised one comes first.
    for j in sorted(answers, key=lambda j: (study.penalised[j], j), reverse=True):
        answer = answers[j]
        columns = study.members[j].tolist()
        if isinstance(answer, str):
            shape = (len(columns), study.loss.outputs.shape[1])
            answer = np.full(shape, np.nan), np.full(shape, np.nan), np.inf, [answer] * len(columns)
        estimate, se, df, why = answer
        half = se * stats.t.isf((1 - (adjusted if study.penalised[j] else level)) / 2, df)
        values = np.stack([estimate, se, estimate - half, estimate + half], axis=-1)
        rows.update(zip(columns, values, strict=True))
        reasons.update(zip(columns, why, strict=True))
    order = sorted(rows)
    table = pd.DataFrame(
        np.reshape([rows[i] for i in order], (-1, 4)),
        _index(record, order),
        ["estimate", "se", "lower", "upper"],
    )
    if ratio_name(record):
        plain = has_ratio(record)[order]
        with np.errstate(over="ignore"):
            ratios = np.exp(table[["estimate", "lower", "upper"]].to_numpy())
        table[["ratio", "ratio_lower", "ratio_upper"]] = np.where(plain[:, None], ratios, np.nan)
    missing = {layout.columns[i]: text for i in order if (text := reasons[i])}
    method = f"{study.method(_name(study))} {_remarks(study, level, adjusted)}"
    return annotated(
        table, method, missing, level=level, adjusted_level=adjusted, controls=study.controls.used
    )


def _estimates(
    study: Study, fit: Unpenalised, sandwich: Sandwich, columns: Indices
) -> tuple[Matrix, Matrix, float, list[str | None]]:
    """Return estimates and standard errors, a row per column, their df, and reasons for NaN."""
    known, directions = fit.basis.contrasts(columns)
    reasons = [None if it else "constant, or a combination of other columns" for it in known]
    if isinstance(sandwich, Jackknife):
        measured = sandwich.measured(directions)
        for i in known.nonzero()[0][~measured]:
            known[i] = False
            reasons[i] = RESTS_ON_ONE
        directions = directions[measured]
    outputs = fit.loss.outputs
    estimate, se = np.full((2, len(columns), outputs.shape[1]), np.nan)
    contrasts = np.asarray(np.kron(directions, outputs.T))
    df = np.inf
    if not known.any():
        return estimate, se, df, reasons
    if isinstance(sandwich, Jackknife):
        variances = sandwich.variances(contrasts)
        df = sandwich.count - 1
    else:
        variances = fit.variances(contrasts)
        df = fit.residual_df if study.has_dispersion else df
        if study.robust:
            variances = np.maximum(variances, sandwich.variances(contrasts))
    estimate[known] = directions @ fit.coef @ outputs
    se[known] = np.sqrt(variances).reshape(len(directions), -1)
    return estimate, se, df, reasons


def _index(record: Record, columns: list[int]) -> pd.Index:
    layout = record.layout
    names = labelled([layout.columns[i] for i in columns], "column")
    if not layout.outputs:
        return names
    return pd.MultiIndex.from_product([names, labelled(layout.outputs, "output")])


def _name(study: Study) -> str:
    name = "Wald intervals"
    if study.row_groups is not None:
        return f"{name}, leaving out each of {study.units:,} row groups (CR3)"
    return name + ", with the larger of the model's and the sandwich standard error" * study.robust


def _remarks(study: Study, level: float, adjusted: float) -> str:
    remarks = ["The estimates are unpenalised, and so are not params."]
    if adjusted > level + 1e-12:
        chosen = study.selected[study.penalised].sum()
        count = study.penalised.sum()
        remarks.append(
            f"The level is raised from {100 * level:g}% to {100 * adjusted:.6g}%, because "
            f"{chosen:,} of {count:,} groups were selected."
        )
    if ratio := ratio_name(study.record):
        remarks.append(f"The ratio columns are {ratio}s.")
    return " ".join(remarks)
