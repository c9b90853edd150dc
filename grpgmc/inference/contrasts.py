"""The difference between the linear predictors of two rows, with its interval."""

import numpy as np
import pandas as pd

from grpgmc import checks
from grpgmc.arrays import Indices, Mask, Matrix, labelled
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
        # Of all the pairs that differ, only those that were selected are sure to be in the model.
        is_spare = study.smoothest.in_surface & ~record.grouping.covered(study.selected)
        sure = study.usable & ~is_spare
        differences, obstacles, index = _differences(study, new, reference, sure)
        differs = np.zeros(len(sure), dtype=bool)
        differs[sure] = differences.any(axis=0)
        groups = np.unique(study.members.groups[differs[study.members.columns]])
        columns = study.controls.for_estimates(groups)
        in_fit = np.isin(np.arange(len(sure)), columns)
        differences, obstacles, _ = _differences(study, new, reference, in_fit | sure)
        differences = differences[:, in_fit[in_fit | sure]]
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


def _differences(
    study: Study, new: Frame, reference: Frame, columns: Mask
) -> tuple[Matrix, np.ndarray, pd.Index]:
    """Return the rows' differences in some columns, why any has none, and the rows' labels."""
    X, strata, index = _encoded(study, new, columns)
    base, base_strata, _ = _encoded(study, reference, columns)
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


def _encoded(study: Study, data: Frame, columns: Mask) -> tuple[Matrix, Indices, pd.Index]:
    """Return some columns of some rows, their strata and their labels."""
    encoder = study.record.layout.encoder
    offset = 0.0 if encoder.offset else None  # A formula's own is always computed.
    rows = encoder.encode(data, study.smoothest.needed(columns), offset, strata=True)
    X = study.smoothest.converted(dense(rows.X), columns)
    strata = np.zeros(len(X), np.int64) if rows.strata is None else rows.strata
    index = pd.RangeIndex(len(X)) if rows.index is None else rows.index
    return X, strata, labelled(index) if index.nlevels > 1 else index
