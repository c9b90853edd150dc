"""The fits that summaries and plots single out, and how large a fit is."""

import numpy as np

from grpgmc.arrays import Indices
from grpgmc.penalties.sorted_l1 import cluster_labels
from grpgmc.record import Path, Record
from grpgmc.selection.rules import Choice, choose

RULE_NAMES = {
    "cv": "CV minimum",
    "cv_1se": "One s.e. rule",
    "cv_grouped": "Grouped CV rule",
    "aic": "AIC minimum",
    "bic": "BIC minimum",
    "ebic": "EBIC minimum",
    "gcv": "GCV minimum",
}


def cv_choices(record: Record) -> dict[str, Choice]:
    """Return the minimum and the one-standard-error fit, if any path is cross-validated."""
    among = [k for k, path in enumerate(record.paths) if path.cv is not None]
    return {rule: choose(record, rule, among) for rule in ("cv", "cv_1se") if among}


def sizes(record: Record, path: Path) -> Indices:
    """Return the number of groups at each λ; of clusters, where the penalty finds them."""
    if path.working is None:
        return record.n_groups(path)
    return np.array([cluster_labels(beta).max(initial=-1) + 1 for beta in path.working])
