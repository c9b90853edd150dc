"""OSCAR against sortedl1, and LME-OSCAR against the clock."""

import warnings

import numpy as np

import grpgmc
from benchmarks import peers
from benchmarks.measuring import Table, best_time, ratio, seconds
from benchmarks.problems import load
from grpgmc import datasets, penalties


def _certificate(X: np.ndarray, y: np.ndarray, lambdas: np.ndarray, coef: np.ndarray) -> float:
    """Return the largest proximal residual over λ along a path with ρ = 0.5."""
    Q, worst = (X - X.mean(axis=0)) / X.std(axis=0), 0.0
    for lam, beta in zip(lambdas, coef * X.std(axis=0), strict=True):
        moved = beta + Q.T @ (y - Q @ beta) / len(y)
        mapped = penalties.oscar_prox(moved, lam / 2, lam / 2 / (len(beta) - 1))
        worst = max(worst, np.abs(beta - mapped).max() / lam)
    return worst


def _sortedl1(X: np.ndarray, y: np.ndarray, lambdas: np.ndarray, tol: float) -> np.ndarray:
    from sortedl1 import Slope

    model = Slope(lam=np.linspace(1, 0.5, X.shape[1]), centering="mean", scaling="sd", tol=tol)
    whole = {"tol_dev_change": 0.0, "tol_dev_ratio": 1.0, "max_clusters": X.shape[1] + 1}
    with warnings.catch_warnings(action="ignore"):
        return np.asarray(model.path(X, y, alphas=lambdas, **whole).coefs)[:, 0].T


def oscar() -> Table:
    table = Table("problem", "OSCAR, ρ = 0.5", "sortedl1", "its `tol`", "ratio")
    for name in ("correlated", "single", "uneven"):
        problem = load(name)
        y, X, ratios = problem.y, problem.X, problem.lambdas / problem.lambdas[0]
        lambdas = grpgmc.OSCAR(y, X).fit(1e9).lambda_max * ratios
        time, path = best_time(lambda: grpgmc.OSCAR(y, X).fit(lambdas, select=None).path)  # noqa: B023
        cells = [f"{seconds(time)} ({_certificate(X, y, lambdas, path.to_numpy()[:, 1:]):.0e})"]
        # The loosest tol that comes within ten times our own, unless that takes too long.
        for tol in 10.0 ** np.arange(-4, -13, -1) if peers.version("sortedl1") else ():
            slow, coef = best_time(lambda: _sortedl1(X, y, lambdas, tol), 0.5)  # noqa: B023
            reached = _certificate(X, y, lambdas, coef)
            cells[1:] = f"{seconds(slow)} ({reached:.0e})", f"{tol:.0e}", ratio(slow, time)
            if reached <= 1e-5 or slow > 4:
                break
        table.add(problem.label, *cells)
    return table


def lme() -> Table:
    table = Table("job", "time")
    x = np.random.default_rng(0).standard_normal(1_000_000)
    time = best_time(lambda: penalties.lme_oscar_prox(x, 0.1, 1e-7), least=3)[0]
    sort = best_time(lambda: np.argsort(x))[0]
    table.add(
        "proximal map, p = 1,000,000", f"{seconds(time)}, {ratio(time, sort)} `numpy.argsort`"
    )
    jobs = {
        "80 × 30, the paper's design, σ = 0.1": datasets.feature_groups(0.1),
        "80 × 30, σ = 1": datasets.feature_groups(1),
        "200 × 1,000, AR(0.5)": datasets.correlated(200, 1000, 1, 0.5),
        "200 × 1,000, AR(0.9)": datasets.correlated(200, 1000, 1, 0.9),
    }
    grpgmc.LMEOSCAR(x[:20], x[20:100].reshape(20, 4)).fit()
    for name, data in jobs.items():
        time = best_time(lambda data=data: grpgmc.LMEOSCAR(data.y, data.X).fit(n_jobs=1))[0]
        table.add(f"default fit, {name}", seconds(time))
    return table
