"""The fits that summaries and plots single out, and how large a fit is."""

import numpy as np

from grpgmc.arrays import Indices
from grpgmc.catalog import PENALTIES
from grpgmc.norms.sorted_l1 import cluster_labels
from grpgmc.options import Rule
from grpgmc.record import Path, Record
from grpgmc.selection.rules import Choice, choose

RULE_NAMES = {
    "cv": "CV minimum",
    "cv_robust": "Robust CV rule",
    "cv_1se": "One s.e. rule",
    "cv_grouped": "Grouped CV rule",
    "aic": "AIC minimum",
    "bic": "BIC minimum",
    "ebic": "EBIC minimum",
    "gcv": "GCV minimum",
}


def cv_choices(record: Record) -> dict[str, Choice]:
    """Return the fit of each cross-validation rule that the record can answer."""
    curves = {k: path.cv for k, path in enumerate(record.paths) if path.cv is not None}
    if not curves:
        return {}
    is_usual = not finds_clusters(record) and all(c.robust is not None for c in curves.values())
    has_se = all(curve.n_folds > 1 for curve in curves.values())
    applies: dict[Rule, bool] = {"cv": True, "cv_robust": is_usual, "cv_1se": has_se}
    return {rule: choose(record, rule, list(curves)) for rule in applies if applies[rule]}


def finds_clusters(record: Record) -> bool:
    """Tell whether the penalty selects columns and ties them, where the others select groups."""
    return PENALTIES[record.penalty].finds_clusters


def sizes(record: Record, path: Path) -> Indices:
    """Return the number of groups at each λ; of clusters, where the penalty finds them."""
    if path.working is None:
        return record.n_groups(path)
    return np.array([cluster_labels(beta).max(initial=-1) + 1 for beta in path.working])


def by_size(clusters: Indices) -> Indices:
    """Return the clusters among some columns' labels, from the one with most members."""
    labels, counts = np.unique(clusters[clusters >= 0], return_counts=True)
    return labels[np.argsort(-counts, kind="stable")]
