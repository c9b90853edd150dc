"""What a record gains on demand, because it needs the rows and takes time."""

from dataclasses import replace

import numpy as np

from grpgmc.arrays import Matrix
from grpgmc.path.driver import unpenalised
from grpgmc.path.grouped import GroupPenalty
from grpgmc.problem.sources import Fold, InMemory
from grpgmc.selection.rounds import Rounds
from grpgmc.selection.search import Search
from grpgmc.selection.tracing import Grid

LEVELS = np.arange(1, 1000) / 1000  # Of the prediction intervals that a record keeps.


def with_scale(search: Search) -> Search:
    """Return the search with the dispersion and the likelihood's constant, for the criteria."""
    record = search.record
    estimate = None
    working = 1.0
    if record.likelihood_constant or record.dispersion is not None:
        return search
    if record.family.has_dispersion(record.layout.trials):
        eta, df = ample_fit(search)
        residual_df = max(record.nobs - df, 1.0)
        estimate = search.loss.pearson(eta) / residual_df
        working = search.loss.working_dispersion(estimate, residual_df) or 1.0
    constant = search.tracer.setup.source.likelihood_constant(working)
    scales = {
        "dispersion": estimate,
        "working_dispersion": working,
        "likelihood_constant": constant,
    }
    return replace(search, record=replace(record, **scales))  # type: ignore[arg-type]


def ample_fit(search: Search, is_unpenalised: bool = False) -> tuple[Matrix, float]:
    """Return the predictor and df of a fit with enough terms in it to leave only noise.

    That is the unpenalised fit where there is room, and otherwise the cross-validated lasso
    (Reid, Tibshirani and Friedman, 2016).
    """
    lasso = GroupPenalty()
    problem = search.tracer.setup.problem
    tracer = replace(search.tracer, grid=Grid(None, 50, (1e-3, 0.05)))
    with search.running() as control:
        has_room = 2 * len(problem.variances) <= problem.sample.count or problem.sample.count < 10
        if is_unpenalised or (has_room and tracer.limit(lasso) is not None):
            point = unpenalised(problem, 1.0)
        else:
            validation = replace(search.validation, metric="deviance", _kept={})
            rounds = Rounds(tracer, validation, search.settings.n_jobs)
            (trace,) = rounds.searched([tracer.begin(lasso)], "cv_robust", control)
            errors = rounds.errors(trace)
            assert trace.found is not None
            point = trace.found[np.array([errors.excess(errors.capped)[0]])]
        return search.predictor(point), float(tracer.df(lasso, point)[0])


def with_baseline(search: Search) -> Search:
    """Return the search with the baseline hazards at the chosen fit, if its family has them."""
    record = search.record
    if record.nuisance is not None or search.point is None or record.family.nuisance is None:
        return search
    baseline = search.loss.nuisance(search.predictor(search.point))
    return replace(search, record=replace(record, nuisance=baseline))


def with_quantiles(search: Search) -> Search:
    """Return the search with the quantiles of a Gaussian fit's absolute held-out residuals."""
    record = search.record
    setup = search.tracer.setup
    source = search.tracer.setup.source
    is_wanted = record.residual_quantiles is None and record.family.is_quadratic
    if not is_wanted or record.point is None or not isinstance(source, InMemory) or record.nobs < 3:
        return search
    trace = search.traces[record.current]
    lam = record.point.lambdas[0]
    lambdas = np.append(trace.lambdas[trace.lambdas > lam], lam) if lam else np.zeros(1)
    with search.running() as control:

        def residuals(fold: Fold) -> Matrix:
            problem = setup.training(fold)
            rows = source.rows(fold.test)
            found = trace.penalty.solve(problem, lambdas, control)[-1:]
            fits = setup.coefficients(problem, found.coordinates, found.z[:, 0])
            mean, deviations = rows.centred_response()
            return (deviations + mean[:, None] - fits.predictors(rows)[0]).T @ source.outputs

        held_out = np.concatenate(search.spread(residuals, search.validation.folds))
    ordered = np.vstack([np.sort(np.abs(held_out), axis=0), np.full(held_out.shape[1], np.inf)])
    rows = len(held_out) / search.validation.repeats  # Repeats add no rows.
    ranks = np.ceil(np.ceil(LEVELS * (rows + 1) - 1e-9) * search.validation.repeats - 1e-9)
    quantiles = ordered[np.minimum(ranks.astype(int), len(ordered)) - 1]
    quantiles = quantiles if record.layout.outputs else quantiles[:, 0]
    return replace(search, record=replace(record, residual_quantiles=quantiles))
