"""The two ways in that need no class: fit a formula, and open a saved fit."""

import os
from collections.abc import Hashable, Mapping

from numpy.typing import ArrayLike

from grpgmc import checks
from grpgmc.families import Family
from grpgmc.inputs.columns import RowValues
from grpgmc.inputs.rows import MissingRule
from grpgmc.inputs.table import Frame
from grpgmc.models.base import Model
from grpgmc.models.concave import GroupMCP, GroupSCAD
from grpgmc.models.gmc import GroupGMC, GroupLasso
from grpgmc.models.options import DEFAULT, DEFAULT_TOL, DataOptions
from grpgmc.models.oscar import LMEOSCAR, OSCAR
from grpgmc.options import (
    FoldsOption,
    Groups,
    Interactions,
    Labels,
    Metric,
    Names,
    PenaltyName,
    Rule,
    Shape,
    Signs,
    Solver,
    Tuned,
)
from grpgmc.results import Results

MODELS: dict[str, type[Model]] = {
    model.kind.entry.name: model
    for model in (GroupGMC, GroupLasso, GroupMCP, GroupSCAD, OSCAR, LMEOSCAR)
}


def fit(
    formula: str,
    data: Frame,
    *,
    penalty: PenaltyName = "gmc",
    theta: Tuned = DEFAULT,
    B: Shape = DEFAULT,
    gamma: Tuned = DEFAULT,
    rho: Tuned = DEFAULT,
    tie: Tuned = DEFAULT,
    ridge: Tuned | None = None,
    within: float = DEFAULT,
    signs: Signs | None = None,
    groups: Groups | None = None,
    family: str | Family | None = None,
    row_groups: RowValues = None,
    weights: RowValues = None,
    offset: RowValues = None,
    unpenalized: Labels | None = None,
    group_weights: Mapping[Hashable, float] | None = None,
    intercept: bool = True,
    standardize: bool = True,
    interactions: Interactions = "orthogonal",
    env: Names | None = None,
    missing: MissingRule | None = None,
    lam: ArrayLike | None = None,
    n_lambdas: int | None = None,
    lambda_min_ratio: float | None = None,
    select: Rule | None = DEFAULT,
    folds: FoldsOption | None = None,
    seed: int = 0,
    metric: Metric | None = None,
    solver: Solver = "auto",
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
    # The first are those that only some penalties take, and so are passed on only if given.
    tuned = {"theta": theta, "B": B, "gamma": gamma, "rho": rho, "tie": tie, "within": within}
    grouped = {"groups": groups, "group_weights": group_weights, "ridge": ridge, "signs": signs}
    options: dict[str, object] = {
        **{name: value for name, value in tuned.items() if value is not DEFAULT},
        **{name: value for name, value in grouped.items() if value is not None},
        **DataOptions(
            family=family,
            weights=weights,
            offset=offset,
            unpenalized=unpenalized,
            intercept=intercept,
            standardize=standardize,
            missing=missing,
            row_groups=row_groups,
        ),
    }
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


def load(path: str | os.PathLike[str], *, env: Names | None = None) -> Results:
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
