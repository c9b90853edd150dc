"""The data of the inference vignette, and the errors that are counted on them."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, stats

import grpgmc
from grpgmc.families import Tweedie

SIZE, ROWS_PER_CLUSTER = 2, 5
FDR, MISSES = 0.1, 0.05


class Outcome(NamedTuple):
    """A kind of response. ``effect`` is a true group's weak effect: about 3.5 standard errors."""

    family: Any
    rows: int
    effect: float
    outputs: int = 1


class Scenario(NamedTuple):
    """The true groups' strength, as a multiple of the weak effect, and the rows' dependence."""

    strength: float
    correlation: float = 0.5  # Of neighbouring columns.
    clustered: bool = False
    declared: bool = True  # Whether the model is told of the clusters.
    true_groups: int = 4
    common: float = 0.0  # The share of each column's variance that all of them have in common.
    rows: int | None = None
    unequal_variance: bool = False  # Whether the noise grows with the first column's size.
    model: type = grpgmc.GroupGMC


OUTCOMES = {
    "Gaussian": Outcome("gaussian", 150, 0.35),
    "Two responses": Outcome("gaussian", 150, 0.28, 2),
    "Binary": Outcome("binomial", 500, 0.42),
    "Three classes": Outcome("multinomial", 700, 0.25, 3),
    "Cox": Outcome("cox", 300, 0.3),
    "Poisson": Outcome("poisson", 250, 0.23),
    "Negative binomial": Outcome("negative_binomial", 250, 0.23),
    "Gamma": Outcome("gamma", 250, 0.19),
    "Tweedie": Outcome(Tweedie(1.5), 250, 0.26),
}
SHAPES = {"Narrow": 10, "Wide": 150}  # Groups.
SCENARIOS = {
    "No signal": Scenario(0),
    "Weak": Scenario(1),
    "Strong": Scenario(2),
    "Correlated": Scenario(1.5, correlation=0.8),
    "Clustered": Scenario(1.5, clustered=True),
}


def respond(name: str, link: np.ndarray, noise: np.ndarray, rng: np.random.Generator) -> Any:
    """Draw a response from standard normal noise, so that dependence changes no row's law."""
    uniform, mean = stats.norm.cdf(noise[:, 0]), np.exp(link[:, 0])
    match name:
        case "Gaussian" | "Two responses":
            return np.squeeze(link + noise)
        case "Binary":
            return uniform < mean / (1 + mean)
        case "Three classes":
            return np.argmax(link + stats.gumbel_r.ppf(stats.norm.cdf(noise)), axis=1)
        case "Cox":
            death, loss = -np.log(uniform) / mean, rng.exponential(4, len(link))
            return np.c_[np.minimum(death, loss), death < loss]
        case "Poisson" | "Negative binomial":  # Both are overdispersed: the variance is μ + μ²/3.
            return stats.nbinom.ppf(uniform, 3, 3 / (3 + 2 * mean))
        case "Gamma":
            return stats.gamma.ppf(uniform, 2) * mean / 2
    claims = stats.poisson.ppf(uniform, 2 * np.sqrt(mean))
    return rng.gamma(claims, np.sqrt(mean) / 2)


def simulate(name: str, groups: int, scenario: Scenario, seed: int) -> tuple[dict, np.ndarray]:
    """Return a model's arguments, and the true coefficients with a column per output."""
    rng, outcome, p = np.random.default_rng(seed), OUTCOMES[name], groups * SIZE
    usual = min(outcome.rows, p) if groups == SHAPES["Wide"] else outcome.rows
    rows, effect = scenario.rows or usual, outcome.effect * np.sqrt(outcome.rows / usual)
    clusters = np.arange(rows) // ROWS_PER_CLUSTER

    def normal(width: int) -> np.ndarray:
        own = rng.normal(size=(rows, width))
        shared = rng.normal(size=(clusters[-1] + 1, width))[clusters]
        return (own + shared) / np.sqrt(2) if scenario.clustered else own

    X, rho = normal(p), scenario.correlation
    for j in range(1, p):
        X[:, j] = rho * X[:, j - 1] + np.sqrt(1 - rho**2) * X[:, j]
    X = np.sqrt(1 - scenario.common) * X + np.sqrt(scenario.common) * normal(1)
    noise = normal(outcome.outputs) * (np.abs(X[:, :1]) if scenario.unequal_variance else 1)
    coef = np.zeros((groups, SIZE, outcome.outputs))
    true = rng.normal(size=(scenario.true_groups, SIZE, outcome.outputs))
    if name == "Three classes":
        true -= true.mean(axis=2, keepdims=True)
    true *= np.sqrt(outcome.outputs / np.sum(true**2, axis=(1, 2), keepdims=True))
    coef[rng.choice(groups, scenario.true_groups, replace=False)] = (
        scenario.strength * effect * true
    )
    coef = coef.reshape(p, -1)
    arguments = {
        "y": respond(name, X @ coef, noise, rng),
        "X": pd.DataFrame(X),
        "groups": np.arange(p) // SIZE,
        "family": outcome.family,
        "row_groups": clusters if scenario.clustered and scenario.declared else None,
    }
    return arguments, coef


def errors(found: np.ndarray, missed: np.ndarray, coef: np.ndarray) -> dict[str, float]:
    """Return the shares of false discoveries, of intervals that miss, and of true groups found."""
    true = np.abs(coef).reshape(-1, SIZE * coef.shape[1]).any(axis=1)
    return {
        "FDR": np.sum(~true[found]) / max(len(found), 1),
        "Misses": missed.sum() / max(missed.size, 1),
        "Power": true[found].sum() / true.sum() if true.any() else np.nan,
    }


def adjusted(fit: grpgmc.Results, coef: np.ndarray) -> dict[str, float]:
    """Count the errors of `test` and `conf_int`."""
    tests, intervals = fit.test(), fit.conf_int()
    truth = coef[intervals.index.unique(0).to_numpy(int)].ravel()
    missed = (truth < intervals["lower"]) | (truth > intervals["upper"])
    counted = errors(np.flatnonzero(tests["q"] <= FDR), missed[intervals["se"].notna()], coef)
    return counted | {"Refused": tests["q"].isna().any()}


def naive(fit: grpgmc.Results, coef: np.ndarray) -> dict[str, float]:
    """Count the errors of the refit's Wald tests and intervals, as if nothing had been selected."""
    groups = np.array(fit.selected, dtype=int)
    if not len(groups):
        return errors(groups, groups, coef)
    with warnings.catch_warnings(action="ignore"):  # Many selected groups can separate the data.
        refit = fit.refit()
    parts = list(refit.values()) if isinstance(refit, dict) else [refit]
    estimates = np.column_stack([part.params for part in parts])
    covariance = linalg.block_diag(*(part.cov_params() for part in parts))
    truth = coef[(SIZE * groups[:, None] + np.arange(SIZE)).ravel()]
    if estimates.shape[1] < truth.shape[1]:  # Classes are measured against the first.
        truth = truth[:, 1:] - truth[:, :1]
    places = np.arange(estimates.size).reshape(estimates.shape, order="F")[-len(truth) :]
    flat, p = estimates.ravel(order="F"), []
    for own in places.reshape(len(groups), -1):
        wald = flat[own] @ np.linalg.pinv(covariance[np.ix_(own, own)]) @ flat[own]
        p.append(stats.chi2.sf(wald, len(own)))
    half = stats.norm.isf(MISSES / 2) * np.sqrt(np.diagonal(covariance))[places]
    found = groups[stats.false_discovery_control(p) <= FDR]
    return errors(found, np.abs(flat[places] - truth) > half, coef)


def measure(name: str, groups: int, scenario: Scenario, seed: int) -> dict[str, float]:
    """Fit one data set, and count the errors of both ways to judge it."""
    data, coef = simulate(name, groups, scenario, seed)
    # A short grid saves time, and is extended where cross-validation needs more.
    count, ratio = (7, 0.4) if groups == SHAPES["Wide"] else (15, 0.1)
    fit = scenario.model(**data).fit(folds=5, n_lambdas=count, lambda_min_ratio=ratio, n_jobs=1)
    rival = naive(fit, coef)
    return adjusted(fit, coef) | {"Naive FDR": rival["FDR"], "Naive misses": rival["Misses"]}
