"""The simulations of the feature-grouping vignette. Trial number k uses the seed k."""

import itertools
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import cvxpy as cp
import numpy as np
import pandas as pd

import grpgmc
from grpgmc.datasets import Simulation

AS_GIVEN: dict[str, Any] = {"standardize": False, "intercept": False}
RHOS, TIES = (0, 0.5, 0.8, 1), (1, 0.9, 0.7, 0.5, 0.3)
INTERLEAVED = np.append(np.arange(15).reshape(3, 5).T, np.arange(15, 30))  # A's columns, as B.
FUSED_GRID = list(itertools.product(np.geomspace(0.003, 1, 6), np.geomspace(0.003, 3, 7)))

Estimates = tuple[str, str, np.ndarray]  # What tuned it, the method, and a row per candidate.


def mismatch(estimates: np.ndarray, truth: np.ndarray) -> float:
    """Return ‖β̂ − β‖²/‖β‖² for the row of estimates that is nearest to the truth."""
    return float(np.min(np.sum((np.atleast_2d(estimates) - truth) ** 2, axis=1)) / (truth @ truth))


def fit_and_watch(model: grpgmc.LMEOSCAR) -> tuple[grpgmc.Results, bool]:
    """Return the default fit, and whether it gave a ConvergenceWarning."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", grpgmc.ConvergenceWarning)
        fit = model.fit(n_jobs=1)
    return fit, any(w.category is grpgmc.ConvergenceWarning for w in caught)


def paths(fit: grpgmc.Results, ties: Sequence[float] = (1,)) -> np.ndarray:
    """Return the coefficients at every λ and ρ, for these values of ``tie``."""
    return np.vstack([fit.at(rho=rho, tie=tie).path for rho in RHOS for tie in ties])


def fused_lasso(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the fused lasso at each point of its grid, and the row that BIC chooses."""
    n, p = X.shape
    beta, weights = cp.Variable(p), cp.Parameter(2, nonneg=True)
    loss = cp.quad_form(beta, cp.psd_wrap(X.T @ X / (2 * n))) - (y @ X / n) @ beta
    penalty = weights[0] * cp.norm1(beta) + weights[1] * cp.norm1(cp.diff(beta))
    problem, solutions = cp.Problem(cp.Minimize(loss + penalty)), []
    for pair in FUSED_GRID:
        weights.value = np.array(pair)
        problem.solve(solver=cp.CLARABEL)
        solutions.append(beta.value)
    path = np.array(solutions)
    # df is the number of non-zero runs. An interior-point solver's equalities are not exact.
    runs = np.sum((np.abs(np.diff(path, prepend=0)) > 1e-3) & (np.abs(path) > 1e-3), axis=1)
    bic = n * np.log(np.sum((y - path @ X.T) ** 2, axis=1)) + np.log(n) * runs
    return path, int(bic.argmin())


def rivals(data: Simulation) -> Iterator[Estimates]:
    """Yield the estimates of the methods that LME-OSCAR is compared with."""
    y, X = data.y, data.X
    for name, model in {
        "Lasso": grpgmc.GroupLasso(y, X, **AS_GIVEN),
        "MC penalty": grpgmc.GroupGMC(y, X, theta=1, B="diagonal", **AS_GIVEN),
    }.items():
        fit = model.fit(select="cv", n_jobs=1)
        yield "truth", name, fit.path.to_numpy()
        yield "data", name, fit.params.to_numpy()
    # Only the fused lasso sees the order of the columns, so only it is fitted to A and to B.
    for dataset, order in {"A": np.arange(30), "B": INTERLEAVED}.items():
        path, chosen = fused_lasso(X[:, order], y)
        path = path[:, np.argsort(order)]
        yield "truth", f"Fused lasso on {dataset}", path
        yield "data", f"Fused lasso on {dataset}", path[chosen]
    for name, theta in {"OSCAR": 0, "Enhanced OSCAR": 0.8}.items():
        fit = grpgmc.OSCAR(y, X, theta=theta, **AS_GIVEN).fit(select="cv", n_jobs=1)
        yield "truth", name, paths(fit)
        yield "data", f"{name}, cv", fit.params.to_numpy()
        yield "data", name, fit.at("cv_grouped").params.to_numpy()


def lme_oscar(fit: grpgmc.Results) -> Iterator[Estimates]:
    """Yield LME-OSCAR's estimates, with and without the ties and the grouped rule."""
    yield "truth", "LME-OSCAR, tie=1", paths(fit)
    yield "truth", "LME-OSCAR", paths(fit, TIES)
    yield "data", "LME-OSCAR, tie=1", fit.at(tie=1).params.to_numpy()
    yield "data", "LME-OSCAR, cv", fit.at("cv").params.to_numpy()
    yield "data", "LME-OSCAR", fit.params.to_numpy()


def known_groups(data: Simulation) -> Iterator[Estimates]:
    """Yield least squares on the true groups, the benchmark for either way of tuning."""
    members = np.eye(4)[data.groups, :3]
    estimate = members @ np.linalg.lstsq(data.X @ members, data.y)[0]
    for tuned in ("truth", "data"):
        yield tuned, "True groups", estimate


def comparison(sigmas: Sequence[float], trials: int) -> pd.DataFrame:
    """Return each method's mismatch in each trial, and whether LME-OSCAR warned in it."""
    rows = []
    for sigma, seed in itertools.product(sigmas, range(trials)):
        data = grpgmc.datasets.feature_groups(sigma, seed=seed)
        fit, warned = fit_and_watch(grpgmc.LMEOSCAR(data.y, data.X, **AS_GIVEN))
        for tuned, method, estimates in (*rivals(data), *lme_oscar(fit), *known_groups(data)):
            rows.append((sigma, seed, tuned, method, mismatch(estimates, data.coef), warned))
    return pd.DataFrame(rows, columns=["sigma", "seed", "tuned", "method", "mismatch", "warned"])


def lone_columns(sigmas: Sequence[float], trials: int) -> pd.DataFrame:
    """Return each rule's mismatch where a group's first column carries all of its effect."""
    truth, rows = np.zeros(30), []
    truth[[0, 5, 10]] = 15, 10, 7.5
    for sigma, seed in itertools.product(sigmas, range(trials)):
        data = grpgmc.datasets.feature_groups(sigma, seed=seed)
        y = data.y + data.X @ (truth - data.coef)  # The same noise, on another signal.
        fit = grpgmc.LMEOSCAR(y, data.X, **AS_GIVEN).fit(n_jobs=1)
        fits = {
            "LME-OSCAR, cv_grouped": fit,
            "LME-OSCAR, cv_1se": fit.at("cv_1se"),
            "Lasso, cv": grpgmc.GroupLasso(y, data.X, **AS_GIVEN).fit(select="cv", n_jobs=1),
        }
        rows += [(sigma, name, mismatch(f.params.to_numpy(), truth)) for name, f in fits.items()]
    return pd.DataFrame(rows, columns=["sigma", "method", "mismatch"])


def wide_convergence(trials: int) -> pd.DataFrame:
    """Return whether default fits to 40 rows and 100 columns warned, and settled where chosen."""
    rows = []
    for seed in range(trials):
        data = grpgmc.datasets.correlated(40, 100, rho=0.9, n_active=3, seed=seed)
        fit, warned = fit_and_watch(grpgmc.LMEOSCAR(data.y, data.X))
        settled = fit.diagnostics["converged"].to_numpy()[fit.lambdas == fit.lam].item()
        rows.append((warned, settled))
    return pd.DataFrame(rows, columns=["warned", "converged at the chosen point"])
