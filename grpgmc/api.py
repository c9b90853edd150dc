"""The two ways in that need no class: fit a formula, and open a saved fit."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from grpgmc import checks
from grpgmc.families import Family
from grpgmc.models.base import Model
from grpgmc.models.concave import GroupMCP, GroupSCAD
from grpgmc.models.gmc import GroupGMC, GroupLasso
from grpgmc.models.options import DEFAULT, DEFAULT_TOL
from grpgmc.models.oscar import LMEOSCAR, OSCAR
from grpgmc.results import Results

MODELS: dict[str, type[Model]] = {
    model.kind.entry.name: model
    for model in (GroupGMC, GroupLasso, GroupMCP, GroupSCAD, OSCAR, LMEOSCAR)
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
    ridge: float | Sequence[float] | None = None,
    within: float = DEFAULT,
    signs: Mapping[Any, int] | int | None = None,
    groups: Any = None,
    family: str | Family | None = None,
    row_groups: Any = None,
    weights: Any = None,
    offset: Any = None,
    unpenalized: Any = None,
    group_weights: Mapping[Any, float] | None = None,
    intercept: bool = True,
    standardize: bool = True,
    interactions: str = "orthogonal",
    env: Mapping[str, Any] | None = None,
    missing: str | None = None,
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
        From pandas, polars, pyarrow or Dask.
    penalty : {"gmc", "lasso", "mcp", "scad", "oscar", "lme_oscar"}
        Which model to build. An option that does not apply to it is an error.
    theta, B, gamma, rho, tie, ridge, within, signs
        The penalty's own options: see `GroupGMC`, `GroupMCP`, `OSCAR` and `LMEOSCAR`.
    groups, family, row_groups, weights, offset, unpenalized, group_weights
        As for `GroupGMC`. A response in ``Surv()`` needs no ``family``.
    intercept, standardize, missing
        Likewise.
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
    own = {"theta": theta, "B": B, "gamma": gamma, "rho": rho, "tie": tie, "within": within}
    options = {name: value for name, value in own.items() if value is not DEFAULT}
    own = {"groups": groups, "group_weights": group_weights, "ridge": ridge, "signs": signs}
    options |= {name: value for name, value in own.items() if value is not None}
    options |= {"family": family, "unpenalized": unpenalized, "standardize": standardize}
    options |= {"weights": weights, "offset": offset, "row_groups": row_groups}
    options |= {"intercept": intercept, "missing": missing}
    reserved = (folds,) if isinstance(folds, str) else ()
    kind = MODELS[checks.choice("penalty", penalty, MODELS)]
    model = kind._of_formula(formula, data, interactions, env, reserved, options)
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
