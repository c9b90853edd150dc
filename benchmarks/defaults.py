"""Default fits with their cross-validation, on one thread: against cv.glmnet, and as sizes grow."""

import copy
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

import grpgmc
from benchmarks import peers
from benchmarks.measuring import Table, limited_time, mean_ratio, ratio, seconds_within
from benchmarks.problems import FAMILIES, sparse_columns
from grpgmc import datasets

PATIENCE = 25  # Seconds after which either side is stopped.
LONG_PATIENCE = 120  # The same for the largest jobs.
# Rows, columns, and the correlation of neighbouring columns.
SHAPES = (200, 30, 0.5), (20_000, 100, 0.5), (1_000, 300, 0.9), (300, 5_000, 0.5)

Job = Callable[[], object]


@cache
def _warm_up() -> None:
    """Compile the kernels, or load them."""
    for family in FAMILIES:
        data = datasets.correlated(60, 400, 2, family=family)
        for width in (6, 400):
            grpgmc.GroupGMC(data.y, data.X[:, :width], family=family).fit(n_lambdas=10, folds=3)
    data = datasets.feature_groups(0.1)
    grpgmc.OSCAR(data.y, data.X).fit(solver="pdhg", n_lambdas=5)
    grpgmc.OSCAR(data.y, data.X).fit(n_lambdas=5)


def _time(job: Job, patience: float = PATIENCE) -> float:
    _warm_up()
    return limited_time(job, patience)


def _fit(y: object, X: object, groups: object = None, **options: object) -> grpgmc.Results:
    return grpgmc.GroupGMC(y, X, groups, **options).fit(n_jobs=1)


def glmnet() -> Table:
    table = Table("family", "problem", "GMC", "`cv.glmnet`", "ratio")
    for family in FAMILIES:
        pairs = []
        for n, p, rho in SHAPES:
            data = datasets.correlated(n, p, 1, rho, family=family)
            theirs = peers.glmnet(data.X, data.y, family, PATIENCE)
            ours = _time(partial(_fit, data.y, data.X, family=family))
            pairs.append((theirs and min(theirs, PATIENCE), min(ours, PATIENCE)))
            cells = seconds_within(ours, PATIENCE), seconds_within(theirs, PATIENCE)
            table.add(family, f"{n:,} × {p:,}, AR({rho})", *cells, ratio(*pairs[-1]))
        table.add(family, "geometric mean", "", "", mean_ratio(pairs))
    return table


def _factor_fit(formula: str, levels: int) -> Job:
    rng, n = np.random.default_rng(0), 10 * levels
    codes, (x, z, noise) = rng.permutation(n) % levels, rng.normal(size=(3, n))
    y = rng.normal(size=levels)[codes] + x + z / 2 + noise
    frame = pd.DataFrame({"y": y, "f": pd.Categorical(codes), "x": x, "z": z})
    return partial(grpgmc.fit, formula, frame, n_jobs=1)


def _fit_and_save(levels: int) -> Job:
    fit = _factor_fit("y ~ f + x", levels)

    def job() -> None:
        with tempfile.TemporaryDirectory() as folder:
            fit().save(Path(folder, "fit"))

    return job


def _oscar(ratio: float) -> Job:
    data = datasets.correlated(100, 2_000, 1, snr=20)
    return lambda: grpgmc.OSCAR(data.y, data.X).fit(lambda_min_ratio=ratio, n_jobs=1)


def _weak_sparse(n: int) -> Job:
    rng = np.random.default_rng(0)
    X = sparse_columns(n, n // 2, rng)
    return partial(_fit, rng.logistic(size=n) < X[:, :200].sum(axis=1), X, family="binomial")


def _within(job: Job) -> str:
    return seconds_within(_time(job, LONG_PATIENCE), LONG_PATIENCE)


def growth() -> Table:
    jobs = {
        "`y ~ f*x + z`: levels": (partial(_factor_fit, "y ~ f*x + z"), (100, 400, 1_000)),
        "`y ~ f + x`: levels": (partial(_factor_fit, "y ~ f + x"), (300, 900, 3_000)),
        "the same, and `save`": (_fit_and_save, (300, 900, 3_000)),
        "OSCAR, 100 × 2,000, little noise: `lambda_min_ratio`": (_oscar, (0.05, 0.01, 0.003)),
        "sparse, binary, weak, half as many columns: rows": (_weak_sparse, (10_000, 100_000)),
    }
    table = Table("job, and what varies", "small", "larger", "largest")
    for label, (make, values) in jobs.items():
        table.add(label, *(f"{v:,}: {_within(make(v))}" for v in values))
    return table


def _long_cox(n: int, p: int) -> Job:
    data = datasets.correlated(n, p, family="cox")
    return partial(grpgmc.GroupGMC(data.y, data.X, data.groups, family="cox").fit, select=None)


def _many_classes(n: int, p: int, classes: int) -> Job:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    scores = X[:, :10] @ rng.normal(size=(10, classes)) + rng.gumbel(size=(n, classes))
    return partial(_fit, scores.argmax(axis=1), X, family="multinomial")


def _overlapping(n: int, p: int, count: int) -> Job:
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n, p))).add_prefix("x")
    sizes = np.linspace(10, 200, count).round().astype(int)
    sets = {f"set {k}": [*rng.choice(X.columns, size, False)] for k, size in enumerate(sizes)}
    signal = X[sets["set 0"] + sets["set 1"] + sets["set 2"]].sum(axis=1)
    return partial(_fit, signal + signal.std() / 2 * rng.normal(size=n), X, sets)


def sizes() -> Table:
    jobs = {
        "Cox, the path alone, 100,000 × 50": partial(_long_cox, 100_000, 50),
        "Cox, the path alone, 1,000,000 × 50": partial(_long_cox, 1_000_000, 50),
        "20 classes, 500 × 5,000": partial(_many_classes, 500, 5_000, 20),
        "2,000 overlapping sets of 10 to 200, 300 × 20,000": partial(
            _overlapping, 300, 20_000, 2_000
        ),
    }
    table = Table("job", "time")
    for label, make in jobs.items():
        table.add(label, _within(make()))
    return table


def testing(shapes: tuple = ((200, 10_000), (100_000, 100))) -> Table:
    table = Table("problem", "family", "fit", "`test()`", "in fits")
    for n, p in shapes:
        for family in ("gaussian", "binomial"):
            data = datasets.correlated(n, p, n_active=3, family=family)
            job = partial(_fit, data.y, data.X, data.groups, family=family)
            fitting, fit = _time(job), job()
            tests = _time(lambda fit=fit: copy.copy(fit).test())
            cells = seconds_within(fitting, PATIENCE), seconds_within(tests, PATIENCE)
            table.add(f"{n:,} × {p:,}", family, *cells, f"{tests / fitting:.1f}")
    return table
