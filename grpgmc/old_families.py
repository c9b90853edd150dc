"""The distributions of the response, each with its canonical link."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from grpgmc.arrays import Matrix, Vector


@dataclass(frozen=True)
class Family:
    """A row's loss is b(η) − yη. Every function works entry by entry."""

    name: str
    inverse_link: Callable[[Matrix], Matrix]  # η ↦ the mean μ = b′(η).
    cumulant: Callable[[Matrix, Matrix], Matrix]  # η, μ ↦ b(η).
    variance: Callable[[Matrix], Matrix]  # μ ↦ b″.
    skew: Callable[[Matrix], Matrix | float]  # μ ↦ b‴/b″.
    link: Callable[[Matrix], Matrix]  # μ ↦ η.
    saturated: Callable[[Vector], Vector]  # y ↦ the least loss over η.
    strata: Callable[[Vector], Vector] | None = None  # y ↦ what folds keep in balance.
    ratio: str | None = None  # What exp(coefficient) is called.

    def mean(self, eta: Matrix) -> Matrix:
        """Return the expected response."""
        with np.errstate(over="ignore"):
            return self.inverse_link(eta)

    def deviance(self, y: Vector, eta: Matrix) -> Matrix:
        """Return each row's deviance."""
        if self is GAUSSIAN:  # The general form would cancel.
            return (y - eta) ** 2
        return 2 * np.maximum(self.cumulant(eta, self.mean(eta)) - y * eta - self.saturated(y), 0.0)

    def __reduce__(self) -> tuple[Callable[[str], "Family"], tuple[str]]:
        return _named, (self.name,)


def _logistic(eta: Matrix) -> Matrix:
    odds = np.exp(-eta)
    odds += 1.0
    return np.reciprocal(odds, out=odds)


def _x_log_x(x: Vector) -> Vector:
    return x * np.log(np.where(x > 0, x, 1.0))


GAUSSIAN = Family(
    "gaussian",
    inverse_link=lambda eta: eta,
    cumulant=lambda eta, mean: eta * eta / 2,
    variance=np.ones_like,
    skew=lambda mean: 0.0,
    link=lambda mean: mean,
    saturated=lambda y: -y * y / 2,
)
BINOMIAL = Family(
    "binomial",
    inverse_link=_logistic,
    cumulant=lambda eta, mean: np.maximum(eta, 0.0) - np.log(np.maximum(mean, 1.0 - mean)),
    variance=lambda mean: mean * (1 - mean),
    skew=lambda mean: 1 - 2 * mean,
    link=lambda mean: np.log(mean / (1 - mean)),
    saturated=lambda y: -_x_log_x(y) - _x_log_x(1 - y),
    strata=lambda y: np.ceil(y) + np.floor(y),
    ratio="odds ratio",
)
POISSON = Family(
    "poisson",
    inverse_link=np.exp,
    cumulant=lambda eta, mean: mean,
    variance=lambda mean: mean,
    skew=lambda mean: 1.0,
    link=np.log,
    saturated=lambda y: y - _x_log_x(y),
    strata=np.sign,
    ratio="rate ratio",
)
FAMILIES = {family.name: family for family in (GAUSSIAN, BINOMIAL, POISSON)}


def _named(name: str) -> Family:
    return FAMILIES[name]
