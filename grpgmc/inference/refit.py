"""The unpenalised fit on the selected terms, by statsmodels."""

from typing import Any

import numpy as np
import pandas as pd
import statsmodels.api as sm

from grpgmc.arrays import Mask, Matrix
from grpgmc.design import Design
from grpgmc.errors import listed, warn
from grpgmc.problem.gram import check_size
from grpgmc.problem.rows import dense
from grpgmc.record import Record

_ALIASED = 1e-7  # A column is aliased if less than this share of its length is its own.


def refit(record: Record, design: Design) -> Any:
    """Return least squares or a GLM on those columns in the model that can be estimated."""
    X = _columns(record, design)
    y = pd.Series(design.y, design.index, name=record.layout.response)
    # statsmodels' pseudo-inverse and rank lose columns that are in very different units.
    rows, rank = X.shape
    if record.family.name != "gaussian":
        family = getattr(sm.families, record.family.name.capitalize())()
        model = sm.GLM(y, X, family, offset=design.offset, var_weights=design.weights)
        model.df_model, model.df_resid = rank - 1, rows - rank
        return model.fit(wls_method="qr")
    y = y if design.offset is None else y - design.offset
    model = sm.OLS(y, X) if design.weights is None else sm.WLS(y, X, design.weights)
    model.df_model, model.df_resid = rank - model.k_constant, rows - rank
    return model.fit(method="qr")


def _columns(record: Record, design: Design) -> pd.DataFrame:
    layout = record.layout
    columns = (record.in_model()[record.grouping.codes] & (record.spread > 0)).nonzero()[0]
    check_size(len(columns), len(columns))
    values, names = dense(design.X[:, columns]), [str(layout.columns[i]) for i in columns]
    own = _independent(values - values.mean(axis=0) if layout.intercept else values)
    X = pd.DataFrame(values, design.index, names).loc[:, own]
    if layout.intercept:
        X.insert(0, "Intercept", 1.0)
    if X.shape[1] == 0:
        raise ValueError("No term is selected and there is no intercept, so nothing can be refit.")
    if X.shape[1] >= len(X):
        raise ValueError(
            f"The {len(columns):,} selected columns reproduce all {len(X):,} rows exactly, so a "
            'refit has no residual to judge them by. Choose a larger λ, as in fit.at("cv_1se").'
        )
    if not own.all():
        aliased = listed(names[j] for j in (~own).nonzero()[0])
        warn(f"The refit leaves out columns that are combinations of earlier ones: {aliased}.")
    return X


def _independent(X: Matrix) -> Mask:
    """Mark the columns that are not combinations of those before them."""
    triangle = np.asarray(np.linalg.qr(X, mode="r"))  # X's lengths and angles, in fewer rows.
    basis, own, rank = np.empty_like(triangle.T), np.zeros(X.shape[1], dtype=bool), 0
    for j, column in enumerate(triangle.T):
        rest = column
        for _ in range(2):  # A second pass removes the first one's rounding.
            rest = rest - (basis[:rank] @ rest) @ basis[:rank]
        if (length := np.linalg.norm(rest)) > _ALIASED * np.linalg.norm(column):
            basis[rank], own[j], rank = rest / length, True, rank + 1
    return own
