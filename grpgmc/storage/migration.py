"""The header of an older file, brought up to date one version at a time."""

import re
from collections.abc import Callable

from grpgmc.catalog import PENALTIES
from grpgmc.inputs.state import State, expect


def migrated(header: State) -> State:
    """Return a header with the keys of the present version, as they were for such a fit."""
    for step in (_from_version_1, _from_version_2)[header["version"] - 1 :]:
        header = step(header)
    return header


def _from_version_1(header: State) -> State:
    """Its criteria stay as saved: without the likelihood's constant, and with no dispersion."""
    ridge = {"ridge": 0.0} if "ridge" in PENALTIES[header["penalty"]].options else {}
    curve = {"robust": None, "robust_score": {"float": "inf"}, "capped": None}

    def path(saved: State) -> State:
        return saved | curve | {"tied": [], "tuning": expect(saved["tuning"], dict) | ridge}

    layout = {"outputs": [], "trials": False, "strata": [], "curves": {}, "indicators": []}
    return _with_paths(header, path) | {
        "first_version": 1,
        "family_options": {},
        "options": expect(header["options"], dict) | {"within": 0.0, "signs": [], "folds": None},
        "layout": expect(header["layout"], dict) | layout,
        "sample_size": None,
        "likelihood_constant": 0.0,
        "dispersion": None,
        "working_dispersion": 1.0,
        "parts": [],
    }


def _from_version_2(header: State) -> State:
    """Every λ was exact in the folds. The cap's remark may name a row, not to be saved again."""

    def path(saved: State) -> State:
        remark = expect(saved.get("capped"), str, type(None))
        row = re.search("Look at row (.*), which it", remark or "", re.DOTALL)
        return saved | {
            "ending": "separation" if expect(saved["saturated"], bool) else None,
            "exact": None,
            "is_capped": remark is not None,
            "worst_row": row and row[1],
        }

    return _with_paths(header, path)


def _with_paths(header: State, change: Callable[[State], State]) -> State:
    point = header["point"]
    return header | {
        "paths": [change(expect(saved, dict)) for saved in expect(header["paths"], list)],
        "point": None if point is None else change(expect(point, dict)),
    }
