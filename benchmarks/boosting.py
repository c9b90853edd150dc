"""`y ~ s(.)^2` against gradient boosting and the explainable boosting machine (EBM)."""

import json
import resource
import sys
import time
import warnings
from collections.abc import Callable
from functools import cache, partial
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import grpgmc
from benchmarks.measuring import Table, in_new_process, mean_ratio, ratio, seconds
from benchmarks.tables import TABLES, RealTable

SIZES = ((100_000, 30), (2_000, 200))
RUNS = 20


class Outcome(NamedTuple):
    """One program on one table: means over the splits."""

    error: float
    seconds: float
    kept: float
    groups: float


def _ours(terms: str, table: RealTable, train: pd.DataFrame, test: pd.DataFrame) -> tuple:
    fit = grpgmc.fit(f"y ~ {terms}", train, family=table.family, n_jobs=1, progress=False)
    return fit.predict(test, unseen="mean"), len(fit.selected), fit.groups.nunique()


def _means(model, table: RealTable, train: pd.DataFrame, test: pd.DataFrame) -> tuple:
    model.fit(train.drop(columns="y"), train["y"])
    if table.family == "binomial":
        return model.predict_proba(test.drop(columns="y"))[:, 1], 0, 0
    return model.predict(test.drop(columns="y")), 0, 0


def _boosting(table: RealTable, *frames: pd.DataFrame) -> tuple:
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    loss = "poisson" if table.family == "poisson" else "squared_error"
    model = HistGradientBoostingRegressor(loss=loss, random_state=0)
    if table.family == "binomial":
        model = HistGradientBoostingClassifier(random_state=0)
    return _means(model, table, *frames)


def _ebm(table: RealTable, *frames: pd.DataFrame) -> tuple:
    from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

    objective = "poisson_deviance" if table.family == "poisson" else "rmse"
    model = ExplainableBoostingRegressor(objective=objective, n_jobs=1)
    if table.family == "binomial":
        model = ExplainableBoostingClassifier(n_jobs=1)
    return _means(model, table, *frames)


def _lightgbm(table: RealTable, train: pd.DataFrame, test: pd.DataFrame) -> tuple:
    """Its leaves and its number of trees are chosen by three-fold cross-validation."""
    import lightgbm

    objective = {"gaussian": "l2", "binomial": "binary", "poisson": "poisson"}[table.family]
    shared = {"objective": objective, "learning_rate": 0.05, "num_threads": 1, "verbose": -1}
    rows = partial(lightgbm.Dataset, train.drop(columns="y"), train["y"])
    tried = []
    for leaves in (4, 12, 31):
        stop = [lightgbm.early_stopping(50, verbose=False)]
        options = shared | {"num_leaves": leaves}
        errors, _ = lightgbm.cv(
            options, rows(), 3_000, nfold=3, stratified=False, callbacks=stop
        ).values()
        tried.append((errors[-1], leaves, len(errors)))
    _, leaves, trees = min(tried)
    model = lightgbm.train(shared | {"num_leaves": leaves}, rows(), trees)
    return model.predict(test.drop(columns="y")), 0, 0


PROGRAMS: dict[str, Callable] = {
    "boosting": _boosting,
    "curves": partial(_ours, "s(.)"),
    "pairs": partial(_ours, "s(.)^2"),
    "ebm": _ebm,
    "lightgbm": _lightgbm,
}


def _on_table(table: RealTable) -> dict[str, Outcome]:
    warnings.simplefilter("ignore", grpgmc.DataWarning)  # Held-out rows can lie beyond the range.
    few = table.load().sample(200, random_state=0)
    _ours("s(.)^2", table, few, few)  # So that loading the kernels is not timed.
    outcomes = {}
    for name, program in PROGRAMS.items():
        runs = []
        for train, test in table.splits():
            started = time.perf_counter()
            with threadpool_limits(1):
                mean, *counts = program(table, train, test)
            taken = time.perf_counter() - started
            runs.append((table.deviance(test["y"].to_numpy(), np.asarray(mean)), taken, *counts))
        outcomes[name] = Outcome(*np.mean(runs, axis=0))
    print(table.name, outcomes, file=sys.stderr, flush=True)
    return outcomes


@cache
def _outcomes() -> list[dict[str, Outcome]]:
    return [_on_table(table) for table in TABLES]


def boosting() -> Table:
    header = "boosting's error", "`s(.)`", "`s(.)^2`", "its groups", "EBM", "LightGBM"
    result = Table("data", "family", *header)
    rows = []
    for table, found in zip(TABLES, _outcomes(), strict=True):
        base = found["boosting"].error
        rows.append([found[name].error / base for name in ("curves", "pairs", "ebm", "lightgbm")])
        cells = [f"{share:.2f}" for share in rows[-1]]
        cells.insert(2, f"{found['pairs'].kept:.0f} of {found['pairs'].groups:.0f}")
        result.add(f"`{table.name}`", table.family, f"{base:.4g}", *cells)
    means = [f"**{geometric_mean(column):.3f}**" for column in zip(*rows, strict=True)]
    result.add("geometric mean", "", "", *means[:2], "", *means[2:])
    return result


def boosting_time() -> Table:
    result = Table("data", "`s(.)`", "`s(.)^2`", "EBM", "ratio", "LightGBM, tuned")
    pairs = []
    for table, found in zip(TABLES, _outcomes(), strict=True):
        pairs.append((found["ebm"].seconds, found["pairs"].seconds))
        times = [seconds(found[name].seconds) for name in ("curves", "pairs", "ebm", "lightgbm")]
        result.add(f"`{table.name}`", *times[:3], ratio(*pairs[-1]), times[3])
    result.add("geometric mean", "", "", "", mean_ratio(pairs))
    return result


def _simulated(n: int, p: int, correlation: float, seed: int) -> tuple[pd.DataFrame, pd.Series]:
    """Return equally correlated normal columns, and a response that is additive in four."""
    rng = np.random.default_rng(seed)
    own = np.sqrt(1 - correlation) * rng.normal(size=(n, p))
    x = pd.DataFrame(own + np.sqrt(correlation) * rng.normal(size=(n, 1))).add_prefix("x")
    return x, x.x0**2 + 1.5 * np.sin(2 * x.x1) + x.x2 + x.x3.abs() + rng.normal(size=n)


def _false_pairs(n: int, correlation: float, seed: int) -> int:
    x, y = _simulated(n, 10, correlation, seed)
    fit = grpgmc.fit("y ~ s(.)^2", x.assign(y=y), n_jobs=1, progress=False)
    return sum(":" in term for term in fit.selected)


def false_pairs() -> Table:
    result = Table("rows", "independent columns", "correlated at 0.8")
    for n in (500, 2_000):
        runs = ([_false_pairs(n, rho, seed) for seed in range(RUNS)] for rho in (0, 0.8))
        result.add(f"{n:,}", *(f"{np.mean(counts):.2f}" for counts in runs))
    return result


def many_pairs() -> Table:
    result = Table("rows × columns", "pairs", "time", "peak memory of the process", "pairs kept")
    for n, p in SIZES:
        found = in_new_process(__name__, n, p)
        cells = seconds(found["seconds"]), f"{found['bytes'] / 1e9:.2f} GB", found["pairs"]
        result.add(f"{n:,} × {p}", f"{p * (p - 1) // 2:,}", *cells)
    return result


if __name__ == "__main__":
    x, y = _simulated(*map(int, sys.argv[1:]), 0.3, 0)
    data = x.assign(y=y + x.x4 * x.x5 + np.sin(x.x0 * x.x6))
    started = time.perf_counter()
    fit = grpgmc.fit("y ~ s(.)^2", data, progress=False)
    taken = time.perf_counter() - started
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    pairs = sum(":" in term for term in fit.selected)
    print(json.dumps({"seconds": taken, "bytes": peak, "pairs": pairs}))
