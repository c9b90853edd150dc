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
    with one_blas_thread():
        study = Study(record, design, "contrast")
        differences, obstacles, index = _differences(study, new, reference)
        usable = study.usable.nonzero()[0]
        differs = np.isin(study.members.columns, usable[differences.any(axis=0)])
        columns = study.controls.for_estimates(np.unique(study.members.groups[differs]))
        differences = differences[:, usable.searchsorted(columns)]
        wanted = obstacles == ""

        def ask(method: Method, _: int) -> Estimates:
            return estimates(method, differences, wanted, level)

        answer = study.answers({0: columns}, ask)[0]
    values, reasons = or_missing(answer, len(index), record)
    reasons = np.where(wanted, reasons, obstacles).tolist()
    table = tabled(record, index, values, reasons, np.ones(len(index), dtype=bool))
    method = f"{study.description(of_tests=False)} The contrasts are taken as planned in advance."
    table.attrs.update(method=method, level=level, controls=study.controls.used)
    return table


def _differences(study: Study, new: Frame, reference: Frame) -> tuple[Matrix, np.ndarray, pd.Index]:
    """Return the rows' differences in the usable columns, why any has none, and their labels."""
    X, strata, index = _encoded(study, new)
    base, base_strata, _ = _encoded(study, reference)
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
    differences[obstacles != ""] = 0.0
    return differences, obstacles, index


def _encoded(study: Study, data: Frame) -> tuple[Matrix, Indices, pd.Index]:
    """Return the usable columns of some rows, their strata and their labels."""
    encoder = study.record.layout.encoder
    offset = 0.0 if encoder.offset else None  # A formula's own is always computed.
    rows = encoder.encode(data, study.smoothest.needed(study.usable), offset, strata=True)
    X = study.smoothest.converted(dense(rows.X), study.usable)
    strata = np.zeros(len(X), np.int64) if rows.strata is None else rows.strata
    index = pd.RangeIndex(len(X)) if rows.index is None else rows.index
    return X, strata, labelled(index) if index.nlevels > 1 else index
