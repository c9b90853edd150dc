"""The held-out residuals of a least-squares fit, which give its prediction intervals."""

import numpy as np

from grpgmc.arrays import Matrix
from grpgmc.path.solutions import Control
from grpgmc.problem.setup import Coefficients
from grpgmc.problem.sources import Fold
from grpgmc.selection.search import Search

LEVELS = np.arange(1, 1000) / 1000  # Of the prediction intervals that a record keeps.


def residual_quantiles(search: Search) -> Matrix:
    """Return the quantiles of the absolute held-out residuals at the chosen λ, at `LEVELS`."""
    source = search.in_memory
    folds = [fold for fold in search.validation.folds if isinstance(fold, Fold)]

    with search.running() as control:

        def residuals(k: int) -> Matrix:
            rows = source.rows(folds[k].test)
            mean, deviations = rows.centred_response()
            fitted = _fold_fit(search, k, control).predictors(rows)[0]
            return (deviations + mean[:, None] - fitted).T @ source.outputs

        held_out = np.concatenate(search.spread(residuals, range(len(folds))))
    ordered = np.vstack([np.sort(np.abs(held_out), axis=0), np.full(held_out.shape[1], np.inf)])
    repeats = search.validation.repeats
    rows = len(held_out) / repeats  # Repeats add no rows.
    ranks = np.ceil(np.ceil(LEVELS * (rows + 1) - 1e-9) * repeats - 1e-9)
    quantiles = ordered[np.minimum(ranks.astype(int), len(ordered)) - 1]
    return quantiles if search.record.layout.outputs else quantiles[:, 0]


def _fold_fit(search: Search, k: int, control: Control) -> Coefficients:
    """Return a fold's fit at the chosen λ. It is solved if that λ was not cross-validated."""
    record = search.record
    trace = search.traces[record.current]
    lam = record.chosen().lambdas[0]
    row = record.path.row_of(lam)
    if trace.folds and row is not None and (kept := trace.folds[k].fit_at(row)):
        return kept
    setup = search.tracer.setup
    problem = setup.training(search.validation.folds[k])
    lambdas = np.append(trace.lambdas[trace.lambdas > lam], lam) if lam else np.zeros(1)
    found = trace.penalty.solve(problem, lambdas, control)[-1:]
    return setup.coefficients(problem, found.coordinates, found.z[:, 0])
