"""The one warning for all the λ at which a fit, or one of its folds, missed its certificate."""

from collections.abc import Sequence

import numpy as np

from grpgmc.arrays import Vector
from grpgmc.errors import ConvergenceWarning, listed, warn
from grpgmc.record import Path, Record

ON_ALL_ROWS = "on all rows"
IN_FOLDS = "in cross-validation folds"


def missed(record: Record) -> dict[str, Vector]:
    """Return the λ that did not converge, by where that was."""
    paths = [*record.paths, *filter(None, [record.point])]
    own = [path.lambdas[~path.converged] for path in paths]
    held = [path.lambdas[~path.cv.converged] for path in paths if path.cv]
    return {ON_ALL_ROWS: _joined(own), IN_FOLDS: _joined(held)}


def warn_unconverged(places: dict[str, Vector], paths: Sequence[Path] = ()) -> None:
    """Warn of the λ in each place, and of any of the paths that ends because its solver stalled."""
    parts = [
        f"{place} at λ = {listed(lambdas, 8, '{:.4g}'.format)}"
        for place, lambdas in places.items()
        if len(lambdas)
    ]
    if not parts:
        return
    advice = "Raise max_iter."
    if any(path.has_stalled for path in paths):
        advice = "The solver made no headway, so the path or its cross-validation ends there."
    advice += " Columns that are nearly copies, or very skewed, can be the cause."
    warn(
        f"The fit did not converge {'; nor '.join(parts)}. {advice} fit.diagnostics has the "
        "certificate of the fit to all rows.",
        ConvergenceWarning,
    )


def _joined(parts: Sequence[Vector]) -> Vector:
    return np.unique(np.concatenate([[], *parts]))[::-1]
