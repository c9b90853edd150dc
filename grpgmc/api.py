"""The two ways in that need no class: fit a formula, and open a saved fit."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from grpgmc import checks
from grpgmc.models.base import Formula, Model
from grpgmc.models.concave import GroupMCP, GroupSCAD
from grpgmc.models.gmc import GroupGMC, GroupLasso
from grpgmc.models.options import DEFAULT, DEFAULT_TOL
from grpgmc.models.oscar import LMEOSCAR, OSCAR
from grpgmc.results import Results

MODELS: dict[str, type[Model]] = {
    model.kind.name: model for model in (GroupGMC, GroupLasso, GroupMCP, GroupSCAD, OSCAR, LMEOSCAR)
}


def fit(
    formula: str,
    data: Any,
    *,
    penalty: str = "gmc",
    theta: float | Sequence[float] = DEFAULT,
    B: Any = DEFAULT,
    gamma: float | Sequence[float] = DEFAULT,
    rho: float | Sequence[float] = DEFAULT,
    tie: float | Sequence[float] = DEFAULT,
    groups: Any = None,
    family: str = "gaussian",
    weights: Any = None,
    offset: Any = None,
    unpenalized: Any = None,
    group_weights: Mapping[Any, float] | None = None,
    intercept: bool = True,
    standardize: bool = True,
    interactions: str = "orthogonal",
    env: Mapping[str, Any] | None = None,
    missing: str = "drop",
    lam: Any = None,
    n_lambdas: int | None = None,
    lambda_min_ratio: float | None = None,
    select: str | None = DEFAULT,
    folds: Any = 10,
    seed: int = 0,
    metric: str | None = None,
    solver: str = "auto",
    tol: float = DEFAULT_TOL,
    max_iter: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Results:
    """Fit a penalised regression from a formula, and choose λ by cross-validation.

    Parameters
    ----------
    formula : str
        In R's syntax, such as ``"y ~ poly(age, 3) + C(race)"``. It is Python code.
    data : DataFrame or dict
        From pandas, polars or Dask.
    penalty : {"gmc", "lasso", "mcp", "scad", "oscar", "lme_oscar"}
        Which model to build. An option that does not apply to it is an error.
    theta, B, gamma, rho, tie
        The penalty's own options: see `GroupGMC`, `GroupMCP`, `OSCAR` and `LMEOSCAR`.
    groups, family, weights, offset, unpenalized, group_weights, intercept, standardize, missing
        As for `GroupGMC`.
    interactions, env
        As for `GroupGMC.from_formula`.
    lam, n_lambdas, lambda_min_ratio, select, folds, seed, metric
        As for `GroupGMC.fit`.
    solver, tol, max_iter, n_jobs, progress
        Likewise.

    Returns
    -------
    Results

    Examples
    --------
    >>> import grpgmc
    >>> fit = grpgmc.fit("bwt ~ C(race) + smoke + ui + C(ftv)", grpgmc.datasets.birthwt())
    >>> fit.selected
    ['C(race)', 'smoke', 'ui']
    """
    own = {"theta": theta, "B": B, "gamma": gamma, "rho": rho, "tie": tie}
    options = {name: value for name, value in own.items() if value is not DEFAULT}
    grouping = {"groups": groups, "group_weights": group_weights}
    options |= {name: value for name, value in grouping.items() if value is not None}
    reserved = (folds,) if isinstance(folds, str) else ()
    model = MODELS[checks.choice("penalty", penalty, MODELS)](
        Formula(formula, interactions, env, reserved),
        data,
        family=family,
        weights=weights,
        offset=offset,
        unpenalized=unpenalized,
        intercept=intercept,
        standardize=standardize,
        missing=missing,
        **options,
    )  # type: ignore[call-arg]
    return model.fit(
        lam,
        n_lambdas=n_lambdas,
        lambda_min_ratio=lambda_min_ratio,
        select=select,
        folds=folds,
        seed=seed,
        metric=metric,
        solver=solver,
        tol=tol,
        max_iter=max_iter,
        n_jobs=n_jobs,
        progress=progress,
    )


def load(path: str | os.PathLike[str], *, env: Mapping[str, Any] | None = None) -> Results:
    """Open a fit that `Results.save` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or Path
        The file.
    env : dict, optional
        Your own functions that the formula uses, by name.

    Returns
    -------
    Results
        It predicts, summarises, plots and moves along its grid, but has no training rows.
    """
    from grpgmc.storage import read

    return Results(read(path, env))
