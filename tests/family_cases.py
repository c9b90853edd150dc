"""Small random data for every family, shared by the tests of the losses and of the fits."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from grpgmc import families
from grpgmc.matrix.dense import DenseColumns

FAMILIES = {
    "gaussian": families.Gaussian(),
    "responses": families.Gaussian(),
    "binomial": families.Binomial(),
    "trials": families.Binomial(),
    "poisson": families.Poisson(),
    "multinomial": families.Multinomial(),
    "gamma": families.Gamma(),
    "tweedie": families.Tweedie(1.3),
    "tweedie_1": families.Tweedie(1),
    "negative_binomial": families.NegativeBinomial(1.7),
    "cox": families.Cox(),
    "breslow": families.Cox("breslow"),
    "late_entry": families.Cox(),
    "ordinal": families.Ordinal(),
    "huber": families.Huber(scale=0.9),
    "quantile": families.Quantile(0.7, bandwidth=0.6),
    "causes": families.CompetingRisks(0, causes=(1, 2)),
}


@dataclass
class Case:
    family: families.Family
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    offset: np.ndarray | None
    strata: np.ndarray | None
    trials: bool

    def loss(self, rows=slice(None)):
        y, weights, offset, strata = (
            None if a is None else a[rows] for a in (self.y, self.weights, self.offset, self.strata)
        )
        return self.family.loss(y, weights, offset, strata=strata, trials=self.trials)

    @property
    def design(self):
        return np.c_[np.ones(len(self.X)), self.X] if self.family.has_intercept else self.X

    @property
    def columns(self):
        return DenseColumns(self.design.T.copy())


class Hidden(DenseColumns):
    """Columns known only through their products, as sparse ones are."""

    def dense(self):
        return None


def case(kind, n=60, p=3, seed=0, plain=False):
    """Return data with weights, an offset and strata where they apply, unless ``plain``."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    link = 0.6 * X[:, 0] - 0.4 * X[:, 1]
    mean, chance = np.exp(link), 1 / (1 + np.exp(-link))
    weights, offset, strata = rng.uniform(0.3, 3, n), 0.3 * rng.normal(size=n), None
    if plain:
        weights = offset = None
    if kind == "gaussian":
        y = link + rng.normal(size=n)
    elif kind in ("huber", "quantile"):
        y = 3 * link + rng.standard_t(3, n)
    elif kind == "ordinal":
        y = np.digitize(2 * link + rng.logistic(size=n), [-1, 0.2, 1.5])
        y[:4] = range(4)
    elif kind == "responses":
        y = (link[:, None] + rng.normal(size=(n, 3))) * [1, -5, 0.2] + 3
    elif kind == "binomial":
        y = rng.binomial(1, chance)
    elif kind == "trials":
        weights = rng.integers(1, 9, n).astype(float)
        y = rng.binomial(weights.astype(int), chance) / weights
    elif kind in ("poisson", "negative_binomial"):
        y = rng.poisson(2 * mean * rng.gamma(2, 0.5, n))
    elif kind == "gamma":
        y = rng.gamma(3, 40 * mean)
    elif kind.startswith("tweedie"):
        y = rng.gamma(2 * rng.poisson(mean), 30)
    elif kind == "multinomial":
        codes = (np.outer(link, [0, 1, -1, 2]) + rng.gumbel(size=(n, 4))).argmax(axis=1)
        codes[:4] = range(4)
        y, offset = np.eye(4)[codes], None
    else:
        y = np.c_[np.ceil(8 * rng.exponential(1 / mean)), rng.random(n) < 0.7]
        y[0, 1] = 1
        strata = None if plain else rng.integers(0, 3, n)
        if kind == "causes":
            y[:, 1] *= 1 + (rng.random(n) < chance)
            y[:4, 1] = 1, 1, 2, 2
        if kind == "late_entry":
            y = np.c_[np.floor(y[:, 0] * rng.random(n)), y]
    return Case(FAMILIES[kind], X, y.astype(float), weights, offset, strata, kind == "trials")


def from_r():
    """Return the data and the figures that the R scripts in tests/families wrote."""
    folder = Path(__file__).parent / "families"
    files = folder / "r_figures.csv", folder / "r_more_families.csv"
    figures = pd.concat(pd.read_csv(file, index_col="name")["values"] for file in files)
    arrays = {name: np.array(text.split(), dtype=float) for name, text in figures.items()}
    return pd.read_csv(folder / "r_data.csv"), arrays
