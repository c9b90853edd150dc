"""What some families report in place of the solver's intercept: cut-points, or an exact one.

They are kept at every λ, because a saved fit has no rows to find them from.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from grpgmc.arrays import Matrix
from grpgmc.design import Design, Layout
from grpgmc.families.base import Family, Loss
from grpgmc.matrix.dense import CHUNK
from grpgmc.record import Path, Record


def check_intercept(family: Family, layout: Layout) -> None:
    """Refuse a model that leaves out an intercept that its family needs."""
    if family.has_exact_intercept and not layout.intercept:
        raise ValueError(
            f"family={family.name!r} needs an intercept, which takes up the bias of its smoothing. "
            "Leave out '- 1', '0 +' or intercept=False."
        )


def with_intercepts(record: Record, design: Design, loss: Loss, finished: Sequence[Path]) -> Record:
    """Return the record with them at each point, but for some paths that have them already."""
    field = "cutpoints" if record.family.has_cutpoints else "intercept"

    def found(eta: Matrix) -> Matrix:
        if record.family.has_cutpoints:
            return loss.cutpoints(eta, len(record.layout.classes or ()))
        return loss.exact_intercepts(eta) @ loss.outputs[:, 0]

    def completed(path: Path) -> Path:
        if any(path is known for known in finished):
            return path
        coef = path.coef / loss.outputs[0, 0]
        runs = np.array_split(coef, min(1 + len(coef) * record.nobs // CHUNK, len(coef)))
        values = [found(_predictors(design, path, run)) for run in runs]
        return replace(path, **{field: np.concatenate(values)})  # type: ignore[arg-type]

    null = found(np.zeros((1, 1, record.nobs)))
    record = replace(
        record,
        paths=tuple(map(completed, record.paths)),
        point=record.point and completed(record.point),
    )
    if record.family.has_cutpoints:
        return replace(record, null_cutpoints=null[0])
    return replace(record, null_intercept=null)


def _predictors(design: Design, path: Path, coef: Matrix) -> Matrix:
    """Return Xb for some rows b of a path's coefficients, without a copy of a dense X."""
    X = design.X
    if not isinstance(X, np.ndarray):
        return (X[:, path.columns] @ coef.T).T[:, None]
    step = max(1, CHUNK // (1 + len(path.columns)))
    parts = [coef @ X[start : start + step, path.columns].T for start in range(0, len(X), step)]
    return np.hstack(parts)[:, None]
