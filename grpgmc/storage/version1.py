"""What a file of version 1 leaves unsaid."""

from grpgmc.catalog import PENALTIES
from grpgmc.inputs.state import expect
from grpgmc.storage.writing import Json

_PATH: Json = {"tied": [], "robust": None, "robust_score": {"float": "inf"}, "capped": None}


def completed(header: Json) -> Json:
    """Return a header of version 1 with the keys of version 2, as they were for such a fit.

    Its criteria stay as they were saved: without the likelihood's constant, and with no dispersion.
    """
    ridge = {"ridge": 0.0} if "ridge" in PENALTIES[header["penalty"]].options else {}

    def path(saved: Json) -> Json:
        return expect(saved, dict) | _PATH | {"tuning": expect(saved["tuning"], dict) | ridge}

    layout = {"outputs": [], "trials": False, "strata": [], "curves": {}, "indicators": []}
    return header | {
        "first_version": 1,
        "family_options": {},
        "options": expect(header["options"], dict) | {"within": 0.0, "signs": [], "folds": None},
        "layout": expect(header["layout"], dict) | layout,
        "paths": [path(saved) for saved in expect(header["paths"], list)],
        "point": None if header["point"] is None else path(header["point"]),
        "sample_size": None,
        "likelihood_constant": 0.0,
        "dispersion": None,
        "working_dispersion": 1.0,
        "parts": [],
    }
