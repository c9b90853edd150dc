"""Cross-validation: each training fold is standardised alone, and solved on the full grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from grpgmc.arrays import Mask, Matrix
from grpgmc.parallel import spread
from grpgmc.path.penalty import Penalty
from grpgmc.path.solutions import Control, Solutions
from grpgmc.problem.likelihood import Likelihood
from grpgmc.problem.setup import Setup
from grpgmc.record import Curve, Path
from grpgmc.selection.metrics import score


@dataclass(frozen=True)
class _Scored:
    """One fold along one path."""

    weight: float
    count: int
    scores: Matrix
    converged: Mask
    end: Solutions  # The last solution, from which a longer grid carries on.


def cross_validate(
    setup: Setup,
    folds: Sequence[Any],
    metric: str,
    paths: Sequence[tuple[Penalty, Path]],
    control: Control,
    n_jobs: int,
) -> list[Curve]:
    """Return each path's curve. Where a path has one for its first λ, only the rest is run."""
    tasks = [
        (fold, [(penalty, path.lambdas, path.cv and path.cv.folds[k]) for penalty, path in paths])
        for k, fold in enumerate(folds)
    ]
    done = sum(len(path.cv.error) for _, path in paths if path.cv)
    control.progress.expect(len(folds) * (sum(len(path.lambdas) for _, path in paths) - done))
    by_fold = spread(partial(_run_fold, setup, metric, control), tasks, n_jobs)
    return [_curve(scored) for scored in zip(*by_fold, strict=True)]


def _run_fold(setup: Setup, metric: str, control: Control, task: Any) -> list[_Scored]:
    fold, paths = task
    train, test = setup.source.split(fold)
    problem, results = setup.training(train), []
    for penalty, lambdas, before in paths:
        rest, start = (lambdas[len(before.converged) :], before.end) if before else (lambdas, None)
        found = penalty.solve(problem, rest, control, start)
        fits = setup.coefficients(problem, found.coordinates, found.z[:, 0])
        scores = score(metric, setup.family, test, fits)
        converged = found.kkt <= penalty.tolerance(control)
        if rest[-1] == 0 and isinstance(problem, Likelihood) and problem.is_separated:
            converged[-1] = True  # There is no limit to reach, and the held-out loss shows it.
        if before:
            scores = np.hstack([before.scores, scores])
            converged = np.append(before.converged, converged)
        results.append(_Scored(test.weight, test.count, scores, converged, found[np.array([-1])]))
    return results


def _curve(folds: Sequence[_Scored]) -> Curve:
    scored = [fold for fold in folds if not np.isnan(fold.scores[0]).all()]
    if len(scored) < 2:
        raise ValueError(
            "AUC needs both classes in at least two held-out folds. Use fewer folds, "
            'or metric="deviance".'
        )
    shares = np.array([fold.weight for fold in scored])
    shares /= shares.sum()
    means, squares = np.stack([fold.scores for fold in scored], axis=1)
    error = shares @ means
    se = np.sqrt(shares @ (means - error) ** 2 / (len(scored) - 1))
    variance = np.maximum(shares @ squares - error**2, 0.0)
    row_se = np.sqrt(variance / (sum(fold.count for fold in scored) - 1))
    converged = np.logical_and.reduce([fold.converged for fold in folds])
    return Curve(error, se, row_se, converged, len(folds), folds)
