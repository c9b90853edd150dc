"""The difference between the linear predictors of two rows, with its interval."""

import numpy as np
import pandas as pd

from grpgmc import checks
from grpgmc.arrays import Indices, Matrix, labelled
from grpgmc.design import Design
from grpgmc.inference.intervals import Estimates, estimates, or_missing, tabled
from grpgmc.inference.study import Study
from grpgmc.inference.unpenalised import Method
from grpgmc.inputs.table import Frame
from grpgmc.matrix.rows import dense
from grpgmc.parallel import one_blas_thread
from grpgmc.record import Record


def contrast(
    record: Record, design: Design, new: Frame, reference: Frame, level: float = 0.95
) -> pd.DataFrame:
    """Compare each new row with its reference row, or with the only one. Offsets play no part."""
    level = checks.number("level", level, 0, 1, "()")
    X, strata, index = _encoded(record, new)
    base, base_strata, _ = _encoded(record, reference)
    if len(base) not in (1, len(X)):
        raise ValueError(
            f"reference has {len(base):,} rows and new has {len(X):,}. Give one reference row "
            "for all, or one for each."
        )
    differences = X - base
    obstacles = np.select(
        [
            np.isnan(differences).any(axis=1) | (strata < 0) | (base_strata < 0),
            strata != base_strata,
        ],
        ["a value is missing", "its reference is in another stratum, with another baseline"],
        "",
    )
    wanted = obstacles == ""
    differences[~wanted] = 0.0

    def ask(method: Method, _: int) -> Estimates:
        return estimates(method, differences[:, method.submodel.columns], wanted, level)

    with one_blas_thread():
        study = Study(record, design, "contrast")
        members = study.members
        groups = np.unique(members.groups[differences.any(axis=0)[members.columns]])
        answer = study.answers({0: study.controls.for_estimates(groups)}, ask)[0]
    values, reasons = or_missing(answer, len(X), record)
    reasons = np.where(wanted, reasons, obstacles).tolist()
    table = tabled(record, index, values, reasons, np.ones(len(X), dtype=bool))
    method = f"{study.description(of_tests=False)} The contrasts are taken as planned in advance."
    table.attrs.update(method=method, level=level, controls=study.controls.used)
    return table


def _encoded(record: Record, data: Frame) -> tuple[Matrix, Indices, pd.Index]:
    """Return the columns of some rows, which are 0 where excluded, their strata and labels."""
    usable = record.grouping.covered(~record.grouping.excluded)
    encoder = record.layout.encoder
    offset = 0.0 if encoder.offset else None  # A formula's own is always computed.
    rows = encoder.encode(data, usable, offset, strata=True)
    X = np.zeros((rows.X.shape[0], len(usable)))
    X[:, usable] = dense(rows.X)
    strata = np.zeros(len(X), np.int64) if rows.strata is None else rows.strata
    index = pd.RangeIndex(len(X)) if rows.index is None else rows.index
    return X, strata, labelled(index) if index.nlevels > 1 else index
