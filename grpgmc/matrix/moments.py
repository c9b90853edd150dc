"""A sample's means and covariances, which are all that least squares needs of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector


@dataclass(frozen=True)
class Moments:
    """Weighted moments of the columns, with the responses last.

    Without an intercept the centre is zero, and the covariances are about zero.
    """

    count: int
    weight: float
    centre: Vector
    covariance: Matrix
    width: int = 1  # The number of responses.
    source: Callable[[], Any] | None = None  # Gives the rows, if they are in memory.

    @property
    def mean(self) -> Vector:
        """The centre of the columns."""
        return self.centre[: -self.width]

    def rows(self) -> Any:
        """Return the rows behind this sample, or None."""
        return self.source and self.source()

    def blocks(self, columns: Indices) -> Matrix:
        """Return the covariance matrix of the columns in each row of ``columns``."""
        return self.covariance[columns[:, :, None], columns[:, None, :]]

    def covariance_with(self, columns: Indices) -> Callable[[Matrix], Matrix]:
        """Return the function from rows of coefficients on some columns to Cov(X, Xb)."""
        return lambda coef: self.covariance[: -self.width, columns] @ coef.T

    def is_factor(self, columns: Indices) -> bool:
        """Tell whether the columns are known to be the indicators of one factor."""
        return False

    def response(self) -> tuple[Vector, Vector, Matrix]:
        """Return each response's mean, its variance, and in a column its covariances with X."""
        p = len(self.mean)
        return self.centre[p:], np.diagonal(self.covariance)[p:], self.covariance[:p, p:]

    def merged(self, other: Moments, sign: int = 1) -> Moments:
        """Return the moments with the other's rows added or, for a sign of −1, taken out."""
        weight = self.weight + sign * other.weight
        share = sign * other.weight / weight
        gap = other.centre - self.centre
        covariance = (1 - share) * (self.covariance + np.outer(share * gap, gap))
        covariance += share * other.covariance
        count = self.count + sign * other.count
        centre = self.centre + share * gap
        return Moments(count, weight, centre, covariance, self.width)

    def squared_error(self, columns: Indices, coef: Matrix, intercept: Matrix) -> Vector:
        """Return each fit's mean squared residual, from coefficients (fits, responses, columns)."""
        both = np.append(columns, np.arange(-self.width, 0))
        responses = np.broadcast_to(-np.eye(self.width), (len(coef), self.width, self.width))
        signed = np.concatenate([coef, responses], axis=2)
        spread = np.sum(signed @ self.covariance[np.ix_(both, both)] * signed, axis=2)
        return np.sum(np.maximum(spread, 0.0) + (intercept + signed @ self.centre[both]) ** 2, 1)
