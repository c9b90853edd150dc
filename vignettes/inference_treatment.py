"""How often a confounded treatment with no effect is called significant, for each family."""

import warnings

import numpy as np
import pandas as pd
from common import options
from scipy import stats
from studies import show

import grpgmc
from grpgmc.families import Tweedie

RUNS = 400
WIDE_RUNS = 100  # Each needs a whole cross-validated fit.
DOUBTFUL = (
    0.075  # A cell above the promised rate gets three times the runs, to tell it from chance.
)
COLUMNS = 20
CONFOUNDERS = 6
TREATED = {
    "Gaussian": "gaussian",
    "Binary": "binomial",
    "Trials": "binomial",
    "Three classes": "multinomial",
    "Cox": "cox",
    "Cox, no censoring": "cox",
    "Poisson": "poisson",
    "Poisson, overdispersed": "poisson",
    "Negative binomial": "negative_binomial",
    "Gamma": "gamma",
    "Tweedie": Tweedie(1.5),
}
ALL_EVENTS = ("Gaussian", "Cox, no censoring", "Gamma")  # Every row is one.


def with_events(name: str, link: np.ndarray, events: int, rng: np.random.Generator) -> np.ndarray:
    """Draw a response with so many events."""
    rows = len(link)
    mean = np.exp(link)
    match name:
        case "Binary":
            return stats.rankdata(-link - rng.logistic(size=rows)) <= events
        case "Trials":
            each = with_events("Binary", np.repeat(link, 4), events, rng).reshape(rows, 4)
            return np.c_[each.sum(axis=1), (~each).sum(axis=1)]
        case "Three classes":
            common = -link / 2 + rng.gumbel(size=(2, rows))
            is_rare = (
                stats.rankdata(common.max(axis=0) - link / 2 - rng.gumbel(size=rows)) <= events
            )
            return np.where(is_rare, 2, common.argmax(axis=0))
        case "Cox" | "Cox, no censoring":
            time = rng.exponential(1 / mean)
            end = np.sort(time)[events - 1]
            return np.c_[np.minimum(time, end), time <= end]
        case "Poisson":
            return rng.multinomial(events, mean / mean.sum())
        case "Poisson, overdispersed" | "Negative binomial":
            return with_events("Poisson", link + np.log(rng.gamma(1, size=rows)), events, rng)
        case "Tweedie":  # Each row's claims arrive in time, until enough rows have had one.
            rate = np.sqrt(mean)
            first = rng.exponential(1 / rate)
            left = np.sort(first)[events - 1] - first
            claims = (left >= 0) * (1 + rng.poisson(rate * np.maximum(left, 0)))
            return rng.gamma(claims, rate)
        case "Gamma":
            return rng.gamma(2, mean)
    return link + rng.normal(size=rows)


def treatment_p(name: str, rows: int, columns: int, events: int, seed: int) -> float:
    """Return the p-value of the treatment, which is the first column and is unpenalised."""
    rng = np.random.default_rng([seed, list(TREATED).index(name), rows, events])
    X = rng.normal(size=(rows, columns))
    risk = X[:, 1 : CONFOUNDERS + 1].sum(axis=1) / np.sqrt(CONFOUNDERS)
    X[:, 0] = 1.8 * risk + rng.logistic(size=rows) > 0
    y = with_events(name, 1.3 * risk, events, rng)
    # With all terms as controls the test depends on neither λ nor the other columns' groups.
    has_room = columns <= min(rows / 2, events)
    groups = np.minimum(np.arange(columns), 1) if has_room else np.arange(columns)
    model = grpgmc.GroupGMC(y, X, groups, family=TREATED[name], unpenalized=[0])
    with warnings.catch_warnings(action="ignore"):
        try:
            fit = model.fit(lam=1e3) if has_room else model.fit(n_jobs=1)
        except ValueError as error:  # With no event among the untreated there is no fit to test.
            if "separate" not in str(error):
                raise
            return np.nan
    return fit.test()["p"].iloc[0]


def cell(name: str, rows: int, columns: int, events: int, runs: int) -> str:
    """Return the percentage of answers that reject, and of runs that answer if not all do."""
    p = np.array([treatment_p(name, rows, columns, events, seed) for seed in range(runs)])
    if runs == RUNS and np.mean(p < 0.05) > DOUBTFUL:
        runs *= 3
        p = np.append(p, [treatment_p(name, rows, columns, events, k) for k in range(RUNS, runs)])
    answers = p[~np.isnan(p)]
    rejected = f"{100 * np.mean(answers < 0.05):.1f}" if len(answers) else "–"
    return rejected if len(answers) == runs else f"{rejected} ({100 * len(answers) / runs:.0f})"


def narrow(name: str, runs: int) -> dict[str, str]:
    """Return a cell for each number of events to a column, with all terms as controls."""
    cells = {}
    for each in 1, 2, 5, 10, 20:
        events = each * COLUMNS
        rows = events if name in ALL_EVENTS else 4 * events
        cells[str(each)] = cell(name, rows, COLUMNS, events, runs) if rows > COLUMNS else "–"
    return cells


def wide(name: str, runs: int) -> str:
    """Return the cell with more columns than rows."""
    return cell(name, 150, 160, 150 if name in ALL_EVENTS else 40, runs)


if __name__ == "__main__":
    narrow_runs, wide_runs = (2, 1) if options(__doc__).quick else (RUNS, WIDE_RUNS)
    table = {name: narrow(name, narrow_runs) | {"p > n": wide(name, wide_runs)} for name in TREATED}
    show("Rejected at the 5% level", pd.DataFrame(table).T.rename_axis("Response"))
