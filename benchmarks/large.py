"""Time and memory on large inputs. Each job runs in a process of its own."""

import json
import re
import sys
import tempfile
import time
import tracemalloc
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import grpgmc
from benchmarks import peers
from benchmarks.measuring import Table, best_time, in_new_process, ratio, seconds
from benchmarks.problems import FAMILIES, Problem, sparse_columns

STREAMED = "y ~ " + " + ".join(
    [*(f"f{k}" for k in range(9)), "poly(a, 3)", "bs(b, df=6)", "c", "d"]
)


def scaling() -> Table:
    table = Table("n × p", "path", "path and CV", "X", "most memory beyond X")
    for n, p in ((100_000, 100), (1_000_000, 100), (200, 10_000), (200, 100_000)):
        found = in_new_process(__name__, "dense", n, p)
        cells = seconds(found["path"]), seconds(found["cv"]), f"{8 * n * p / 1e6:.0f} MB"
        table.add(f"{n:,} × {p:,}", *cells, f"{found['memory']:.1f} X")
    return table


def memory() -> Table:
    table = Table("n × p", "`n_jobs`", *FAMILIES)
    for (n, p), n_jobs in product(((20_000, 100), (200, 10_000)), (1, 2)):
        found = (_memory(_dense_model(n, p, family), 8 * n * p, n_jobs) for family in FAMILIES)
        table.add(f"{n:,} × {p:,}", n_jobs, *(f"{share:.1f} X" for share in found))
    return table


def _dense_model(n: int, p: int, family: str = "gaussian") -> grpgmc.GroupGMC:
    data = grpgmc.datasets.correlated(n, p, 5, 0.3, family=family)
    return grpgmc.GroupGMC(data.y, data.X, data.groups, family=family)


def _memory(model: grpgmc.GroupGMC, unit: int, n_jobs: int | None = None) -> float:
    """Return the peak of a fit's allocations, in units of some bytes."""
    model.fit(n_lambdas=3, lambda_min_ratio=0.5, folds=2)  # Loading the kernels is not counted.
    tracemalloc.start()
    model.fit(n_jobs=n_jobs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / unit


def out_of_core() -> Table:
    table = Table("input", "job", "time", "peak memory of the process")
    with tempfile.TemporaryDirectory() as folder:
        for part in range(40):
            _partition(part).to_parquet(Path(folder, f"{part:02}.parquet"))
        for parts in (4, 40):
            found = in_new_process(__name__, "streamed", folder, parts)
            source = f"Parquet, {found['rows']:,} rows, {found['columns']} columns"
            table.add(source, "GMC, ten-fold CV", seconds(found["time"]), _gigabytes(found))
    problem, source = _sparse_problem(), "sparse, 100,000 × 50,000 at 0.1%"
    found = in_new_process(__name__, "sparse")
    table.add(source, "GMC, ten-fold CV", seconds(found["time"]), _gigabytes(found))
    model = grpgmc.GroupLasso(problem.y, problem.X)
    ours, path = best_time(lambda: model.fit(problem.lambdas, select=None).path.to_numpy())
    table.add(
        source, "θ = 0 path", f"{seconds(ours)} ({peers.lasso_certificate(problem, path):.0e})"
    )
    if (run := peers.adelie(problem, 1e-16)).path is not None:
        cell = f"{seconds(run.seconds)} ({peers.lasso_certificate(problem, run.path):.0e})"
        table.add(source, "the same by adelie", f"{cell}, {ratio(run.seconds, ours)} ours")
    found = in_new_process(__name__, "factor")
    source = "formula, 200,000 rows, factors of 3,000 and 1,000 levels"
    table.add(source, "GMC, ten-fold CV", seconds(found["time"]), _gigabytes(found))
    return table


def _gigabytes(found: dict) -> str:
    return f"{found['peak'] / 1e9:.2f} GB"


def _partition(seed: int, n: int = 500_000) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    codes, frame = (
        rng.integers(0, 11, (9, n)),
        pd.DataFrame(rng.normal(size=(n, 4)), columns=[*"abcd"]),
    )
    frame["y"] = np.sin(frame["b"]) + frame["c"] + (codes[0] == 1) + rng.normal(size=n)
    factors = {f"f{k}": pd.Categorical.from_codes(c, [*"ABCDEFGHIJK"]) for k, c in enumerate(codes)}
    return frame.assign(**factors)


def _sparse_problem() -> Problem:
    rng, (n, p) = np.random.default_rng(0), (100_000, 50_000)
    X = sparse_columns(n, p, rng)
    signal = X[:, :10].sum(axis=1)
    y = signal + signal.std() / 2 * rng.normal(size=n)
    top = grpgmc.GroupLasso(y, X).fit(1e9).lambda_max
    return Problem("sparse", "gaussian", y, X, np.arange(p), top * np.geomspace(1, 0.05, 100))


def _timed(call: object) -> tuple[float, grpgmc.Results]:
    started = time.perf_counter()
    fit = call()
    return time.perf_counter() - started, fit


def _job(kind: str, *arguments: str) -> dict:
    grpgmc.fit("bwt ~ .", grpgmc.datasets.birthwt())
    if kind == "dense":
        n, p = map(int, arguments)
        model = _dense_model(n, p)
        return {
            "path": best_time(lambda: model.fit(select=None) and None, least=4)[0],
            "cv": _timed(model.fit)[0],
            "memory": _memory(model, 8 * n * p),
        }
    if kind == "streamed":
        import dask.dataframe as dd

        files = sorted(map(str, Path(arguments[0]).iterdir()))[: int(arguments[1])]
        took, fit = _timed(lambda: grpgmc.fit(STREAMED, dd.read_parquet(files)))
    elif kind == "sparse":
        problem = _sparse_problem()
        took, fit = _timed(grpgmc.GroupGMC(problem.y, problem.X).fit)
    else:
        rng = np.random.default_rng(0)
        f, g, x = (
            rng.integers(0, 3000, 200_000),
            rng.integers(0, 1000, 200_000),
            rng.normal(size=200_000),
        )
        frame = {
            "y": rng.normal(size=3000)[f] + x + rng.normal(size=200_000),
            "f": f,
            "g": g,
            "x": x,
        }
        took, fit = _timed(lambda: grpgmc.fit("y ~ C(f) + C(g) + x", frame))
    # Linux only. getrusage would report the parent's peak, which a new process inherits.
    peak = 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    return {"time": took, "rows": fit.nobs, "columns": len(fit.groups), "peak": peak}


if __name__ == "__main__":
    print(json.dumps(_job(*sys.argv[1:])))
