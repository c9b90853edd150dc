"""A record as a header and arrays.

Files outlive the classes, so every field is named here. A change needs a new VERSION.
"""

from typing import Any

import numpy as np

from grpgmc.design import Layout
from grpgmc.inputs.state import label_to_json
from grpgmc.record import Path, Record
from grpgmc.storage.archive import BOOLEAN, FLOAT, INTEGER

FORMAT, VERSION = "grpgmc", 1

Json = dict[str, Any]
Arrays = dict[str, np.ndarray]


def describe(record: Record) -> tuple[Json, Arrays]:
    """Return a file's header, and its arrays by name."""
    arrays = {
        "group_codes": _as(INTEGER, record.grouping.codes),
        "group_weights": _as(FLOAT, record.grouping.weights),
        "spread": _as(FLOAT, record.spread),
    }
    for k, path in enumerate(record.paths):
        arrays |= _path_arrays(path, f"paths/{k}")
    if record.point is not None:
        arrays |= _path_arrays(record.point, "point")
    options = ("B", "standardize", "interactions", "metric", "solver", "tol")
    header = {
        "format": FORMAT,
        "version": VERSION,
        "penalty": record.penalty,
        "family": record.family.name,
        "options": {name: record.options[name] for name in options},
        "nobs": int(record.nobs),
        "rank": int(record.rank),
        "notes": list(record.notes),
        "layout": _layout(record.layout),
        "group_labels": list(map(label_to_json, record.grouping.labels)),
        "paths": list(map(_path, record.paths)),
        "current": int(record.current),
        "point": None if record.point is None else _path(record.point),
        "rule": record.rule,
    }
    return header, arrays


def _layout(layout: Layout) -> Json:
    return {
        "response": layout.response,
        "columns": list(map(label_to_json, layout.columns)),
        "terms": list(map(label_to_json, layout.terms)),
        "intercept": bool(layout.intercept),
        "encoder": layout.encoder.to_dict(),
        "formula": layout.formula,
        "parents": {term: list(parents) for term, parents in layout.parents.items()},
        "references": dict(layout.references),
        "classes": None if layout.classes is None else list(map(label_to_json, layout.classes)),
        "n_dropped": int(layout.n_dropped),
        "notes": list(layout.notes),
    }


def _path(path: Path) -> Json:
    return {
        "tuning": {name: float(value) for name, value in path.tuning.items()},
        "lambda_max": float(path.lambda_max),
        "saturated": bool(path.saturated),
        "n_folds": None if path.cv is None else int(path.cv.n_folds),
    }


def _path_arrays(path: Path, folder: str) -> Arrays:
    assert path.df is not None
    arrays = {
        "lambdas": _as(FLOAT, path.lambdas),
        "intercept": _as(FLOAT, path.intercept),
        "columns": _as(INTEGER, path.columns),
        "coef": _as(FLOAT, path.coef),
        "groups": _as(INTEGER, path.groups),
        "norms": _as(FLOAT, path.norms),
        "deviance": _as(FLOAT, path.deviance),
        "kkt": _as(FLOAT, path.kkt),
        "iterations": _as(INTEGER, path.iterations),
        "converged": _as(BOOLEAN, path.converged),
        "df": _as(FLOAT, path.df),
    }
    if path.working is not None:
        arrays["working"] = _as(FLOAT, path.working)
    if path.cv is not None:
        arrays["cv_error"] = _as(FLOAT, path.cv.error)
        arrays["cv_se"] = _as(FLOAT, path.cv.se)
        arrays["cv_row_se"] = _as(FLOAT, path.cv.row_se)
        arrays["cv_converged"] = _as(BOOLEAN, path.cv.converged)
    return {f"{folder}/{name}": array for name, array in arrays.items()}


def _as(dtype: str, array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array, dtype)
