"""Information criteria from the deviance and the degrees of freedom."""

import math

import numpy as np

from grpgmc.arrays import Vector
from grpgmc.record import Path, Record

CRITERIA = ("aic", "bic", "ebic", "gcv")


def criteria(record: Record, path: Path) -> dict[str, Vector]:
    """Return df and each criterion along a path whose df is known."""
    assert path.df is not None
    n, df, misfit = record.nobs, path.df, path.deviance
    if record.family.name == "gaussian":  # σ² is unknown. Below the floor, the RSS is rounding.
        floor = max(1e-14 * record.path.deviance.max(), 1e-300)
        misfit = n * np.log(np.maximum(misfit, floor) / n)
    bic = misfit + math.log(n) * df
    with np.errstate(divide="ignore", invalid="ignore"):
        gcv = np.where(df >= n, np.inf, path.deviance / n / (1 - df / n) ** 2)
    ebic = bic + 2 * _log_choices(record, path)
    return {"df": df, "aic": misfit + 2 * df, "bic": bic, "ebic": ebic, "gcv": gcv}


def _log_choices(record: Record, path: Path) -> Vector:
    """Return the log of the number of ways to select as many of the penalised groups."""
    free = int(record.grouping.unpenalized.sum())
    total = len(record.grouping.labels) - free - int(record.grouping.excluded.sum())
    log = math.lgamma
    counts = (record.n_groups(path) - free).tolist()
    return np.array([log(total + 1) - log(k + 1) - log(total - k + 1) for k in counts])
