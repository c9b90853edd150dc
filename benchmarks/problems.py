"""The benchmark's problems. Keep the two real data sets out of any tuning."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

import grpgmc
from grpgmc import datasets
from grpgmc.formula import formula_design

FAMILIES = "gaussian", "binomial", "poisson", "cox", "multinomial"


class Problem(NamedTuple):
    name: str
    family: str
    y: np.ndarray
    X: np.ndarray
    groups: np.ndarray
    lambdas: np.ndarray

    @property
    def label(self) -> str:
        return f"{self.name}, {self.X.shape[0]:,} × {self.X.shape[1]:,}"


def sparse_columns(n: int, p: int, rng: np.random.Generator) -> sparse.csc_array:
    """Return a matrix of which one entry in a thousand is standard normal."""
    count = n * p // 1000
    places = rng.integers(0, n, count), rng.integers(0, p, count)
    return sparse.csc_array((rng.normal(size=count), places), (n, p))


def _from_formula(formula: str, frame: pd.DataFrame, family: str) -> tuple | None:
    design = formula_design(formula, frame, family=family, env={})
    groups = pd.factorize(np.array(design.layout.terms))[0]
    return design.y, np.ascontiguousarray(design.X), groups


def _diabetes(family: str) -> tuple | None:
    from sklearn.datasets import load_diabetes

    frame = load_diabetes(as_frame=True).frame
    if family == "binomial":
        frame["target"] = frame["target"] > 140
    splines = " + ".join(f"ns({name}, df=4)" for name in frame if name not in ("sex", "target"))
    return _from_formula(f"target ~ {splines} + C(sex)", frame, family)


def _digits(family: str) -> tuple | None:
    from sklearn.datasets import load_digits

    X, digit = load_digits(return_X_y=True)
    levels = pd.DataFrame(X // 5).add_prefix("pixel").astype("category")
    levels = levels.loc[:, levels.nunique() > 1]
    return _from_formula(
        "y ~ .", levels.assign(y=digit % 2 if family == "binomial" else digit), family
    )


def _simulated(make: Callable, *args: object, **options: object) -> Callable[[str], tuple]:
    def build(family: str) -> tuple:
        data = make(*args, family=family, **options)
        return data.y, data.X, data.groups

    return build


_UNEVEN = [1, 12, 2, 1, 7, 3, 20, 4] * 16
MAKERS = {
    "ANOVA 4": _simulated(datasets.anova, 4),
    "ANOVA 10": _simulated(datasets.anova, 10),
    "ANOVA 16": _simulated(datasets.anova, 16),
    "correlated": _simulated(datasets.correlated, 1_000, 300, 3, 0.95, "ar"),
    "single": _simulated(datasets.correlated, 300, 2_000, 1, 0.5, "ar"),
    "tall": _simulated(datasets.correlated, 10_000, 500, 5, 0.5, "equal"),
    "wide": _simulated(datasets.correlated, 500, 10_000, 5, 0.3, "equal"),
    "uneven": _simulated(datasets.correlated, 400, 800, _UNEVEN, 0.7, "ar", seed=7),
    "diabetes": _diabetes,
    "digits": _digits,
}
SMALL = {"small": _simulated(datasets.correlated, 200, 60, 3, 0.5, "ar")}  # ANOVA has no times.


def load(name: str, family: str = "gaussian") -> Problem:
    """Return a problem with its 100 λ: down to 1e-3 of λ₀ if n > p, and else to 0.05."""
    y, X, groups = (MAKERS | SMALL)[name](family)
    top = grpgmc.GroupLasso(y, X, groups, family=family).fit(1e9).lambda_max
    lambdas = top * np.geomspace(1, 1e-3 if len(y) > X.shape[1] else 0.05, 100)
    return Problem(name, family, np.asarray(y, float), X, np.asarray(groups), lambdas)
