"""What a generator returns, and how it draws the response."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from grpgmc import checks
from grpgmc.arrays import Indices, Matrix, Vector

ONE_COLUMN = ("gaussian", "binomial", "poisson")  # Of response and of coefficients.
_CENSORING = 0.35  # Its rate, against a typical hazard of 1: about 30% of the times are censored.


@dataclass(frozen=True, eq=False)
class Simulation:
    """Simulated data, with the truth that produced it.

    Attributes
    ----------
    X : ndarray of shape (n, p)
        The columns, without an intercept.
    y : ndarray of shape (n,)
        The response. For survival times it has two columns: the time, and 1 for an event.
    groups : ndarray of shape (p,)
        Each column's group, numbered from 0.
    coef : ndarray of shape (p,)
        The true coefficients. For several classes it has a column for each.
    intercept : float
        The true intercept.
    frame : DataFrame or None
        ``y`` and the variables from which the columns were coded, where there are any.
    formula : str or None
        The model of ``frame`` whose terms are the groups.
    """

    X: Matrix = field(repr=False)
    y: Vector | Indices = field(repr=False)
    groups: Indices
    coef: Vector
    intercept: float = 0.0
    frame: pd.DataFrame | None = field(default=None, repr=False)
    formula: str | None = None


def simulate(
    X: Matrix, groups: Indices, coef: Vector, snr: float, family: str, rng: np.random.Generator
) -> Simulation:
    """Draw a response. Outside the Gaussian family, ``snr`` sets the size of the coefficients."""
    checks.choice("family", family, (*ONE_COLUMN, "cox", "multinomial"))
    checks.number("snr", snr, 0, ends="()")
    signal = X @ coef
    if family == "gaussian":
        noise = np.sqrt(np.mean(signal**2)) / snr * rng.standard_normal(len(X))
        return Simulation(X, signal + noise, groups, coef)
    spread = snr / {"binomial": 1, "poisson": 4}.get(family, 2)
    scale = spread / (signal.std() or 1.0)
    if family == "cox":
        hazard = np.exp(scale * (signal - signal.mean()))
        event = rng.exponential(1 / hazard)
        censoring = rng.exponential(1 / _CENSORING, len(X))
        y = np.column_stack([np.minimum(event, censoring), event <= censoring])
        return Simulation(X, y, groups, scale * coef)
    if family == "multinomial":
        classes = (scale * signal + rng.gumbel(size=signal.shape)).argmax(axis=1)
        return Simulation(X, classes, groups, scale * coef)
    intercept = float((family == "poisson") - scale * signal.mean())
    link = intercept + scale * signal
    if family == "binomial":
        y = (rng.logistic(size=len(X)) < link).astype(np.float64)
    else:
        y = rng.poisson(np.exp(link)).astype(np.float64)
    return Simulation(X, y, groups, scale * coef, intercept)
