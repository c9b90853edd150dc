"""A record's contents as pandas objects."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from grpgmc.penalties.sorted_l1 import cluster_labels
from grpgmc.record import Record
from grpgmc.selection.criteria import criteria as criteria_along


def names(record: Record) -> pd.Index:
    """Return the coefficients' names."""
    return _index(("Intercept",) * record.layout.intercept + record.layout.columns)


def groups(record: Record) -> pd.Series:
    """Return each column's group."""
    labels = _index(record.grouping.labels)[record.grouping.codes]
    return pd.Series(labels, _index(record.layout.columns), name="group")


def path(record: Record) -> pd.DataFrame:
    """Return the coefficients at each λ."""
    return pd.DataFrame(record.coefficients(record.path), _grid(record), names(record), copy=False)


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
    options, parts = tuned(record), []
    for each in record.paths:
        if each.cv is not None:
            values = {name: each.tuning[name] for name in options}
            scores = {"error": each.cv.error, "se": each.cv.se}
            parts.append(pd.DataFrame({"lam": each.lambdas, **values, **scores}))
    return pd.concat(parts, ignore_index=True) if parts else None


def clusters(record: Record) -> pd.DataFrame:
    """Return the non-zero penalised columns by cluster, from the largest magnitude."""
    point = record.chosen()
    if point.working is None:
        raise ValueError(
            f'Only penalty="oscar" and "lme_oscar" find clusters; this fit is {record.penalty!r}. '
            "See fit.selected for its groups."
        )
    working, labels = point.working[0], cluster_labels(point.working[0])
    order = np.argsort(labels, kind="stable")[np.sum(labels < 0) :]
    table = {
        "cluster": labels[order],
        "sign": np.sign(working[order]).astype(int),
        "coef": point.coef[0, order],
        "std_coef": working[order],
    }
    return pd.DataFrame(table, _index(record.layout.columns)[point.columns[order]])


def tidy(record: Record) -> pd.DataFrame:
    """Return a row per coefficient."""
    lead, estimate = int(record.layout.intercept), record.coefficients(record.chosen())[0]
    table: dict[str, Any] = {
        "term": names(record),
        "group": _index(["Intercept"] * lead + groups(record).tolist()),
        "estimate": estimate,
    }
    if ratio := record.family.ratio:
        with np.errstate(over="ignore"):
            table[ratio.replace(" ", "_")] = np.exp(estimate)
    table["selected"] = np.append(np.ones(lead, bool), record.selected()[record.grouping.codes])
    return pd.DataFrame(table)


def glance(record: Record) -> pd.DataFrame:
    """Return one row on the chosen fit, whose df is known."""
    point = record.chosen()
    error, se = cv_at_point(record)
    row = {
        "penalty": record.penalty,
        "family": record.family.name,
        "nobs": record.nobs,
        "lam": point.lambdas,
        **point.tuning,
        "n_groups": record.n_groups(point),
        "deviance": point.deviance,
        **criteria_along(record, point),
        "cv_error": error,
        "cv_se": se,
        "kkt": point.kkt,
        "converged": point.converged,
    }
    return pd.DataFrame(row)


def cv_at_point(record: Record) -> tuple[float, float]:
    """Return the chosen fit's cross-validation error and its standard error, or NaN."""
    curve, rows = record.path.cv, (record.path.lambdas == record.chosen().lambdas[0]).nonzero()[0]
    if curve is None or not len(rows):
        return np.nan, np.nan
    return float(curve.error[rows[0]]), float(curve.se[rows[0]])


def _grid(record: Record) -> pd.Index:
    return pd.Index(record.path.lambdas, name="lam", copy=True)


def _index(labels: Sequence[Hashable]) -> pd.Index:
    return pd.Index(labels, tupleize_cols=False)
