"""A record's contents as pandas objects."""

from typing import Any

import numpy as np
import pandas as pd

from grpgmc.arrays import labelled
from grpgmc.norms.sorted_l1 import cluster_labels
from grpgmc.prediction import by_output
from grpgmc.record import Record
from grpgmc.report.ratios import has_ratio, ratio_name
from grpgmc.selection.criteria import criteria as criteria_along


def names(record: Record) -> pd.Index:
    """Return the coefficients' names."""
    return labelled(("Intercept",) * record.layout.intercept + record.layout.columns)


def params(record: Record) -> pd.Series | pd.DataFrame:
    """Return the chosen coefficients, with a column for each class or response if several."""
    values = record.coefficients(record.chosen())[0]
    if values.ndim == 1:
        return pd.Series(values, names(record), name="coef")
    return pd.DataFrame(values, names(record), labelled(record.layout.outputs))


def groups(record: Record) -> pd.Series:
    """Return each column's group; for a column in several, a tuple of them."""
    grouping = record.grouping
    labels = labelled(grouping.labels)[grouping.codes]
    if grouping.overlaps:
        own = [[label] for label in labels]
        for column, group in grouping.copies.tolist():
            own[column].append(grouping.labels[group])
        labels = labelled([tuple(each) if len(each) > 1 else each[0] for each in own])
    return pd.Series(labels, labelled(record.layout.columns), name="group")


def path(record: Record) -> pd.DataFrame:
    """Return the coefficients at each λ."""
    values = record.coefficients(record.path).reshape(len(record.path.lambdas), -1)
    return pd.DataFrame(values, _grid(record), by_output(record, names(record)), copy=False)


def diagnostics(record: Record) -> pd.DataFrame:
    """Return the size, fit and convergence at each λ."""
    columns = ("deviance", "kkt", "iterations", "converged")
    table = {name: getattr(record.path, name) for name in columns}
    return pd.DataFrame({"n_groups": record.n_groups(record.path), **table}, _grid(record))


def criteria(record: Record) -> pd.DataFrame:
    """Return df and the information criteria at each λ."""
    return pd.DataFrame(criteria_along(record, record.path), _grid(record))


def tuned(record: Record) -> list[str]:
    """Return the options that differ between the record's paths."""
    return [name for name in record.path.tuning if len({p.tuning[name] for p in record.paths}) > 1]


def cv(record: Record) -> pd.DataFrame | None:
    """Return the cross-validation error of every fit that has one."""
    parts = []
    for path in record.paths:
        if (curve := path.cv) is not None:
            options = {name: path.tuning[name] for name in tuned(record)}
            table = pd.DataFrame(
                {"lam": path.lambdas, **options, "error": curve.error, "se": curve.se}
            )
            parts.append(table.assign(scouted=table.index >= curve.exact)[~np.isnan(curve.error)])
    if not parts:
        return None
    table = pd.concat(parts, ignore_index=True)
    table.attrs["scouted"] = table.index[table.pop("scouted")].tolist()
    return table


def clusters(record: Record) -> pd.DataFrame:
    """Return the non-zero penalised columns by cluster, from the largest magnitude."""
    point = record.chosen()
    if point.working is None:
        raise ValueError(
            f'Only penalty="oscar" and "lme_oscar" find clusters; this fit is {record.penalty!r}. '
            "See fit.selected for its groups."
        )
    working = point.working[0]
    labels = cluster_labels(point.working[0])
    order = np.argsort(labels, kind="stable")[np.sum(labels < 0) :]
    table = {
        "cluster": labels[order],
        "sign": np.sign(working[order]).astype(int),
        "coef": point.coef[0, order],
        "std_coef": working[order],
    }
    return pd.DataFrame(table, labelled(record.layout.columns)[point.columns[order]])


def tidy(record: Record) -> pd.DataFrame:
    """Return a row per coefficient."""
    lead = int(record.layout.intercept)
    estimate = record.coefficients(record.chosen())[0]
    outputs = record.layout.outputs
    leading = np.ones(lead, bool)
    rows = np.repeat(np.arange(len(estimate)), len(outputs) or 1)
    table: dict[str, Any] = {
        "term": names(record)[rows],
        "group": labelled(["Intercept"] * lead + groups(record).tolist())[rows],
    }
    if outputs:
        table["output"] = labelled(outputs * len(estimate))
    table["estimate"] = estimate.ravel()
    if ratio := ratio_name(record):
        with np.errstate(over="ignore"):
            meant = np.append(leading, has_ratio(record))
            table[ratio.replace(" ", "_")] = np.where(meant, np.exp(estimate), np.nan)
    table["selected"] = np.append(leading, record.grouping.covered(record.selected()))[rows]
    return pd.DataFrame(table)


def glance(record: Record) -> pd.DataFrame:
    """Return one row on the chosen fit, whose df is known."""
    point = record.chosen()
    error, se = cv_at_point(record)
    row = {
        "penalty": record.penalty,
        "family": record.family.name,
        **record.family.options,
        "nobs": record.nobs,
        "lam": point.lambdas,
        **point.tuning,
        "n_groups": record.n_groups(point),
        "deviance": point.deviance,
        **({} if record.dispersion is None else {"dispersion": record.dispersion}),
        **criteria_along(record, point),
        "cv_error": error,
        "cv_se": se,
        "kkt": point.kkt,
        "converged": point.converged,
    }
    return pd.DataFrame(row)


def cv_at_point(record: Record) -> tuple[float, float]:
    """Return the chosen fit's cross-validation error and its standard error, or NaN."""
    curve = record.path.cv
    rows = (record.path.lambdas == record.chosen().lambdas[0]).nonzero()[0]
    if curve is None or not len(rows):
        return np.nan, np.nan
    return float(curve.error[rows[0]]), float(curve.se[rows[0]])


def _grid(record: Record) -> pd.Index:
    return pd.Index(record.path.lambdas, name="lam", copy=True)
