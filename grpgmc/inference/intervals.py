"""Intervals for the selected groups' coefficients that allow for their having been selected."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from grpgmc import checks
from grpgmc.arrays import Mask, Matrix, labelled
from grpgmc.design import Design
from grpgmc.inference.annotated import NOT_PARAMS, Intervals
from grpgmc.inference.study import Study
from grpgmc.inference.unpenalised import Method
from grpgmc.parallel import one_blas_thread
from grpgmc.record import Record
from grpgmc.report.ratios import has_ratio

COLUMNS = ["estimate", "se", "lower", "upper", "p"]
_ALIASED = "constant, or a combination of other columns"

# A value of each of the columns above for each contrast and output, and each contrast's reason
# for having none.
type Estimates = tuple[Matrix, list[str]]


def conf_int(record: Record, design: Design, level: float = 0.95) -> pd.DataFrame:
    """Return ``estimate``, ``se``, ``lower``, ``upper`` and ``p`` for the selected columns."""
    level = checks.number("level", level, 0, 1, "()")
    selected = record.selected()
    penalised = record.grouping.penalised
    # Benjamini and Yekutieli (2005): R of m groups were selected, so spend R/m of the error rate.
    share = float(selected[penalised].mean()) if selected[penalised].any() else 1.0
    adjusted = 1 - (1 - level) * share

    def ask(method: Method, group: int) -> Estimates:
        own, contrasts = method.submodel.coefficients(study.tested(group))
        values, reasons = estimates(method, contrasts, own, adjusted if penalised[group] else level)
        if penalised[group]:  # So p is below 1 − level just where the interval leaves out 0.
            values[..., -1] = np.minimum(values[..., -1] / share, 1.0)
        return values, reasons

    with one_blas_thread():
        study = Study(record, design, "conf_int")
        groups = study.reported.nonzero()[0].tolist()
        plans = {j: study.controls.for_estimates(np.array([j])) for j in groups}
        answers = study.answers(plans, ask)
    rows = dict[int, tuple[Matrix, str]]()
    # A column in several groups is reported from the first, and an unpenalised one comes first.
    for j in sorted(answers, key=lambda j: (penalised[j], j), reverse=True):
        columns = study.tested(j).tolist()
        values, reasons = or_missing(answers[j], len(columns), record)
        rows.update(zip(columns, zip(values, reasons, strict=True), strict=True))
    order = sorted(rows)
    names = labelled([study.smoothest.name(i) for i in order], "column")
    values = np.array([rows[i][0] for i in order])
    table = tabled(record, names, values, [rows[i][1] for i in order], has_ratio(record)[order])
    remarks = [study.description(of_tests=False) + NOT_PARAMS]
    if share < 1:
        remarks.append(
            f"The level is raised from {100 * level:g}% to {100 * adjusted:.6g}%, and p with it, "
            f"because {selected[penalised].sum():,} of {penalised.sum():,} groups were selected."
        )
    is_planned = record.grouping.covered(record.grouping.unpenalized)[order]
    table.attrs.update(
        method=" ".join(remarks),
        level=level,
        adjusted_level=adjusted,
        planned=tuple(names[is_planned]),
        controls=study.controls.used,
    )
    return table


def estimates(method: Method, contrasts: Matrix, wanted: Mask, level: float) -> Estimates:
    """Estimate the wanted contrasts of a submodel's columns, for each output."""
    outputs = method.submodel.loss.outputs
    known, directions = method.submodel.directions(contrasts)
    reasons = np.where(known & wanted, method.doubts(directions), _ALIASED)
    values = np.full((len(contrasts), outputs.shape[1], len(COLUMNS)), np.nan)
    if (valid := reasons == "").any():
        flat = np.asarray(np.kron(directions[valid], outputs.T))
        values[valid] = method.intervals(flat, level).reshape(-1, *values.shape[1:])
    return values, reasons.tolist()


def or_missing(answer: Estimates | str, count: int, record: Record) -> Estimates:
    """Turn the reason for no answer into estimates that are NaN."""
    if not isinstance(answer, str):
        return answer
    return np.full((count, len(record.layout.outputs) or 1, len(COLUMNS)), np.nan), [answer] * count


def tabled(
    record: Record, names: pd.Index, values: Matrix, reasons: Sequence[str], with_ratio: Mask
) -> pd.DataFrame:
    """Return estimates as a table, with their ratios where the family has them."""
    index = names
    if outputs := record.layout.outputs:
        index = pd.MultiIndex.from_product([names, labelled(outputs, "output")])
    table = Intervals(values.reshape(-1, len(COLUMNS)), index, COLUMNS)
    if ratio := record.family.ratio:
        with np.errstate(over="ignore"):
            ratios = np.exp(table[["estimate", "lower", "upper"]].to_numpy())
        ratios[~np.repeat(with_ratio, len(outputs) or 1)] = np.nan
        table[["ratio", "ratio_lower", "ratio_upper"]] = ratios
        table["p"] = table.pop("p")
    missing = {name: reason for name, reason in zip(names, reasons, strict=True) if reason}
    table.attrs.update(reasons=missing, ratio=ratio)
    return table
