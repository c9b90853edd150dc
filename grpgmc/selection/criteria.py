"""Information criteria from the deviance and the degrees of freedom."""

import math

import numpy as np

from grpgmc.arrays import Vector
from grpgmc.options import (
    Criterion,
    values_of,
)
from grpgmc.record import Path, Record

CRITERIA = values_of(Criterion)


def criteria(record: Record, path: Path) -> dict[str, Vector]:
    """Return df and each criterion along a path whose df is known."""
    assert path.df is not None
    df = path.df
    n = record.nobs
    outputs = len(record.layout.outputs)
    deviance = np.maximum(path.deviance, 1e-14 * record.path.deviance.max())  # Less is rounding.
    misfit = record.family.misfit(deviance, n, outputs, record.working_dispersion)
    misfit = misfit + record.likelihood_constant
    bic = misfit + math.log(record.sample_size or n) * df
    room = n * max(outputs, 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        gcv = np.where(df >= room, np.inf, path.deviance / n / (1 - df / room) ** 2)
    ebic = bic + 2 * _log_choices(record, path)
    return {"df": df, "aic": misfit + 2 * df, "bic": bic, "ebic": ebic, "gcv": gcv}


def _log_choices(record: Record, path: Path) -> Vector:
    """Return the log of the number of ways to select as many of the penalised groups."""
    free = int(record.grouping.unpenalized.sum())
    total = len(record.grouping.labels) - free - int(record.grouping.excluded.sum())
    log = math.lgamma
    counts = (record.n_groups(path) - free).tolist()
    return np.array([log(total + 1) - log(k + 1) - log(total - k + 1) for k in counts])
