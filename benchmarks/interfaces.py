"""Start-up, formulas, and every penalty and method through every way in."""

import copy
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd

import grpgmc
from benchmarks import peers
from benchmarks.measuring import Table, best_time, seconds
from grpgmc.api import MODELS
from grpgmc.catalog import PENALTIES
from grpgmc.formula import formula_design

FORMULA = "bwt ~ poly(age, 3) + poly(lwt, 3) + C(race) + smoke + C(ptl) + ht + ui + C(ftv)"
SIZES = {"small": (150, 8), "large": (20_000, 40)}


def start_up() -> Table:
    table, births = Table("job", "time"), grpgmc.datasets.birthwt()
    script = f"import grpgmc; grpgmc.fit({FORMULA!r}, grpgmc.datasets.birthwt())"
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"NUMBA_CACHE_DIR": cache, "PYTHONDONTWRITEBYTECODE": ""}
        for job in ("the first time ever, which compiles", "in a new process"):
            time = best_time(lambda: subprocess.run([sys.executable, "-c", script], env=env), 3)[0]
            table.add(f"`import grpgmc` and the birth-weight fit, {job}", seconds(time))
    grpgmc.fit(FORMULA, births)
    time, fit = best_time(lambda: grpgmc.fit(FORMULA, births))
    table.add("the same fit with its ten-fold CV, warm", seconds(time))
    row = births.head(1)
    table.add("predicting one row", seconds(best_time(lambda: fit.predict(row))[0]))
    rng = np.random.default_rng(0)
    wide = pd.DataFrame(rng.normal(size=(200, 5001))).add_prefix("x")
    time = best_time(lambda: grpgmc.GroupGMC.from_formula("x0 ~ .", wide))[0]
    table.add("the design of `y ~ .` on 5,000 columns", seconds(time))
    tall = pd.DataFrame({f"f{k}": rng.choice([*"abcde"], 1_000_000) for k in range(20)})
    tall["y"], formula = rng.normal(size=len(tall)), "y ~ " + " + ".join(tall)
    time = best_time(lambda: grpgmc.GroupGMC.from_formula(formula, tall) and None, least=4)[0]
    table.add("the design of 1,000,000 rows of 20 text factors", seconds(time))
    if peers.version("formulaic"):
        from formulaic import model_matrix

        time = best_time(lambda: model_matrix(formula, tall) is None, least=4)[0]
        table.add("the same by formulaic", seconds(time))
    return table


def _frame(n: int, k: int, family: str) -> pd.DataFrame:
    """Return k correlated variables, every other one cut into five levels, and a response."""
    rng = np.random.default_rng(n)
    frame = pd.DataFrame(rng.normal(size=(n, k)) + rng.normal(size=(n, 1))).add_prefix("v")
    eta = (frame["v0"] - frame["v2"] + np.tanh(frame["v1"])) / 2
    for name in frame.columns[1::2]:
        frame[name] = pd.qcut(frame[name], 5, labels=[*"abcde"])
    noisy = {"gaussian": eta + rng.normal(size=n), "binomial": rng.logistic(size=n) < 2 * eta}
    return frame.assign(y=noisy.get(family, rng.poisson(np.exp(eta))))


def fits() -> Table:
    from grpgmc.sklearn import GroupGMCClassifier, GroupGMCRegressor, LMEOSCARRegressor

    estimators = {
        ("gmc", "gaussian"): GroupGMCRegressor(),
        ("gmc", "binomial"): GroupGMCClassifier(),
        ("gmc", "poisson"): GroupGMCRegressor(family="poisson"),
        ("lasso", "gaussian"): GroupGMCRegressor(theta=0),
        ("lasso", "binomial"): GroupGMCClassifier(theta=0),
        ("lasso", "poisson"): GroupGMCRegressor(theta=0, family="poisson"),
        ("lme_oscar", "gaussian"): LMEOSCARRegressor(),
    }
    ways = [f"{size}: {way}" for size in SIZES for way in ("formula", "arrays", "scikit-learn")]
    table = Table("penalty", "family", *ways)
    for penalty, entry in PENALTIES.items():
        for family in ("gaussian", "binomial", "poisson")[: 1 if entry.finds_clusters else 3]:
            estimator = estimators.get((penalty, family))
            times = [t for size in SIZES.values() for t in _ways(size, penalty, family, estimator)]
            table.add(penalty, family, *map(seconds, times))
    return table


def _ways(size: tuple[int, int], penalty: str, family: str, estimator: object) -> list:
    frame, model = _frame(*size, family), MODELS[penalty]
    design = formula_design("y ~ .", frame, family=family, env={})
    groups = () if PENALTIES[penalty].finds_clusters else (design.layout.terms,)
    calls = [
        lambda: grpgmc.fit("y ~ .", frame, penalty=penalty, family=family),
        lambda: model(design.y, design.X, *groups, family=family).fit(),
        estimator and (lambda: estimator.fit(frame.drop(columns="y"), frame["y"])),
    ]
    if size == SIZES["small"]:
        calls[0]()
    return [call and best_time(call, 0.3)[0] for call in calls]


def methods() -> Table:
    matplotlib.use("Agg")
    import matplotlib.pyplot as plt

    def drawn(ax: object) -> None:
        np.ravel(ax)[0].figure.canvas.draw()
        plt.close("all")

    file = Path(tempfile.mkdtemp(), "fit")
    jobs = {
        "summary()": lambda fit, frame: str(fit.summary()),
        "tidy(), glance()": lambda fit, frame: (fit.tidy(), fit.glance()),
        "criteria": lambda fit, frame: fit.criteria,
        "at(λ) off the grid": lambda fit, frame: fit.at(fit.lam * 1.01),
        "fittedvalues": lambda fit, frame: fit.fittedvalues,
        "predict(all rows)": lambda fit, frame: fit.predict(frame),
        "refit()": lambda fit, frame: fit.refit(),
        "plot_path()": lambda fit, frame: drawn(fit.plot_path()),
        "plot_cv()": lambda fit, frame: drawn(fit.plot_cv()),
        "plot_terms()": lambda fit, frame: drawn(fit.plot_terms()),
        "save(), load()": lambda fit, frame: (fit.save(file), grpgmc.load(file)),
    }
    cases = {}
    for name, size in SIZES.items():
        for penalty, family in (
            ("gmc", "gaussian"),
            ("gmc", "binomial"),
            ("lme_oscar", "gaussian"),
        ):
            frame = _frame(*size, family)
            fit = grpgmc.fit("y ~ .", frame, penalty=penalty, family=family)
            cases[f"{name}: {penalty}, {family}"] = fit, frame
    table = Table("method", *cases)
    for name, job in jobs.items():
        # Each call gets fresh results, so that nothing is remembered from the one before.
        calls = (lambda f=f, d=d, job=job: job(copy.copy(f), d) for f, d in cases.values())
        fit, frame = next(iter(cases.values()))
        job(copy.copy(fit), frame)  # Imports what the method needs.
        table.add(f"`{name}`", *(seconds(best_time(call, 0.3)[0]) for call in calls))
    file.unlink()
    file.parent.rmdir()
    return table
