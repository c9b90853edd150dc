"""The unpenalised fit on the selected terms, by statsmodels."""

from typing import Any

import pandas as pd
import statsmodels.api as sm

from grpgmc.design import Design
from grpgmc.problem.gram import check_size
from grpgmc.problem.rows import dense
from grpgmc.record import Record


def refit(record: Record, design: Design) -> Any:
    """Return least squares or a GLM on the varying columns of the terms in the model."""
    layout = record.layout
    columns = (record.in_model()[record.grouping.codes] & (record.spread > 0)).nonzero()[0]
    check_size(len(columns), len(columns))
    names = [str(layout.columns[i]) for i in columns]
    X = pd.DataFrame(dense(design.X[:, columns]), design.index, names)
    if layout.intercept:
        X.insert(0, "Intercept", 1.0)
    if X.shape[1] == 0:
        raise ValueError("No term is selected and there is no intercept, so nothing can be refit.")
    y = pd.Series(design.y, design.index, name=layout.response)
    if record.family != "gaussian":
        family = getattr(sm.families, record.family.capitalize())()
        return sm.GLM(y, X, family, offset=design.offset, var_weights=design.weights).fit()
    y = y if design.offset is None else y - design.offset
    return (sm.OLS(y, X) if design.weights is None else sm.WLS(y, X, design.weights)).fit()
