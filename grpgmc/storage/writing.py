"""A record as a header and arrays.

Files outlive the classes, so every field is named here. A change needs a new VERSION.
"""

from dataclasses import asdict

import numpy as np

from grpgmc.inputs.state import State, label_to_json
from grpgmc.record import Path, Record
from grpgmc.storage.archive import BOOLEAN, FLOAT, INTEGER
from grpgmc.storage.effects import describe_effects
from grpgmc.storage.layouts import layout_state

FORMAT = "grpgmc"
VERSION = 3

type Arrays = dict[str, np.ndarray]


def describe(record: Record) -> tuple[State, Arrays]:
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
    parts = _optional_parts(record)
    for part in parts.values():
        arrays |= part
    effects = None
    if record.effect_tables is not None:
        effects, tables = describe_effects(record.effect_tables)
        arrays |= tables
    header = {
        "format": FORMAT,
        "version": VERSION,
        "first_version": record.version,
        "penalty": record.penalty,
        "family": record.family.name,
        "family_options": {k: label_to_json(v) for k, v in asdict(record.family).items()},
        "options": asdict(record.options),
        "nobs": int(record.nobs),
        "rank": int(record.rank),
        "notes": list(record.notes),
        "layout": layout_state(record.layout),
        "group_labels": list(map(label_to_json, record.grouping.labels)),
        "paths": list(map(_path, record.paths)),
        "current": int(record.current),
        "point": None if record.point is None else _path(record.point),
        "rule": record.rule,
        "sample_size": _real(record.sample_size),
        "likelihood_constant": _real(record.likelihood_constant),
        "dispersion": _real(record.dispersion),
        "working_dispersion": float(record.working_dispersion),
        "parts": list(parts),
        "effects": effects,
    }
    return header, arrays


def _optional_parts(record: Record) -> dict[str, Arrays]:
    """Return the arrays that only some fits have, by the name under which the header lists them."""
    parts = {}
    if record.grouping.overlaps:
        parts["group_copies"] = {"group_copies": _as(INTEGER, record.grouping.copies)}
    if record.residual_quantiles is not None:
        parts["residual_quantiles"] = {"residual_quantiles": _as(FLOAT, record.residual_quantiles)}
    if record.means is not None:
        parts["means"] = {"means": _as(FLOAT, record.means)}
    if record.null_intercept is not None:
        parts["null_intercept"] = {"null_intercept": _as(FLOAT, record.null_intercept)}
    if record.null_cutpoints is not None:
        parts["null_cutpoints"] = {"null_cutpoints": _as(FLOAT, record.null_cutpoints)}
    if (nuisance := record.nuisance) is not None:
        parts[nuisance.name] = {f"{nuisance.name}/{k}": v for k, v in vars(nuisance).items()}
    return parts


def _path(path: Path) -> State:
    curve = path.cv
    described: State = {
        "tuning": {name: float(value) for name, value in path.tuning.items()},
        "lambda_max": float(path.lambda_max),
        "ending": path.ending,
        "tied": [list(map(int, columns)) for columns in path.tied],
    }
    if curve is None:
        return described | {"n_folds": None}
    return described | {
        "n_folds": int(curve.n_folds),
        "robust": None if curve.robust is None else int(curve.robust),
        "robust_score": _real(curve.robust_score),
        "is_capped": curve.is_capped,
        "exact": curve.exact,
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
    if path.cutpoints is not None:
        arrays["cutpoints"] = _as(FLOAT, path.cutpoints)
    if path.working is not None:
        arrays["working"] = _as(FLOAT, path.working)
    if path.cv is not None:
        arrays["cv_error"] = _as(FLOAT, path.cv.error)
        arrays["cv_se"] = _as(FLOAT, path.cv.se)
        arrays["cv_row_se"] = _as(FLOAT, path.cv.row_se)
        arrays["cv_converged"] = _as(BOOLEAN, path.cv.converged)
    return {f"{folder}/{name}": array for name, array in arrays.items()}


def _real(value: float | None) -> object:
    return None if value is None else label_to_json(float(value))


def _as(dtype: str, array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array, dtype)
