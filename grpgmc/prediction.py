"""Predictions from a record, at its chosen λ."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from grpgmc.arrays import Matrix, Vector
from grpgmc.record import Record


def predict(record: Record, new: Any, kind: str, offset: Any) -> Any:
    """Return one kind of prediction for new data. Only selected terms are evaluated."""
    point, coef = record.chosen(), _slopes(record)
    rows = record.layout.encoder.encode(new, coef != 0, offset)
    if kind == "terms":
        return terms(record, rows.X, rows.index)
    link = rows.X @ coef[coef != 0] + point.intercept[0]
    return from_link(record, link if rows.offset is None else link + rows.offset, kind, rows.index)


def from_link(record: Record, link: Vector, kind: str, index: pd.Index | None) -> Any:
    """Return the linear predictor, the mean or the class: a Series if there is an index."""
    values: Any = link.copy() if kind == "link" else record.family.mean(link.copy())
    if kind == "class":
        if record.family.name != "binomial":
            raise ValueError(
                f'kind="class" needs family="binomial"; this fit is {record.family.name}.'
            )
        values = np.array(pd.Index(record.layout.classes or (0, 1)))[(link > 0).astype(int)]
        if np.isnan(link).any():
            values = np.where(np.isnan(link), np.nan, values.astype(object))
    return values if index is None else pd.Series(values, index, name=record.layout.response)


def terms(record: Record, X: Matrix | sparse.sparray, index: pd.Index | None) -> pd.DataFrame:
    """Return each term's part of the linear predictor.

    X has all the design's columns, or only those with a non-zero coefficient.
    """
    coef, effects = _slopes(record), record.effects()
    place = np.arange(len(coef)) if X.shape[1] == len(coef) else np.cumsum(coef != 0) - 1
    table = np.zeros((X.shape[0], len(effects)))
    for k, columns in enumerate(effects.values()):
        columns = columns[coef[columns] != 0]
        table[:, k] = X[:, place[columns]] @ coef[columns]
    return pd.DataFrame(table, index, pd.Index(list(effects), tupleize_cols=False))


def _slopes(record: Record) -> Vector:
    return record.coefficients(record.chosen())[0, int(record.layout.intercept) :]
