"""A sample's means and covariances, which are all that least squares needs of it."""

from dataclasses import dataclass

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector


@dataclass(frozen=True)
class Moments:
    """Weighted moments of the columns, with the response last.

    Without an intercept the centre is zero, and the covariances are about zero.
    """

    count: int
    weight: float
    centre: Vector
    covariance: Matrix

    @property
    def mean(self) -> Vector:
        """The centre of the columns."""
        return self.centre[:-1]

    def blocks(self, columns: Indices) -> Matrix:
        """Return the covariance matrix of the columns in each row of ``columns``."""
        return self.covariance[columns[:, :, None], columns[:, None, :]]

    def is_factor(self, columns: Indices) -> bool:
        """Tell whether the columns are known to be the indicators of one factor."""
        return False

    def response(self) -> tuple[float, float, Vector]:
        """Return the response's mean, its variance and its covariance with each column."""
        return self.centre[-1], self.covariance[-1, -1], self.covariance[-1, :-1]

    def merged(self, other: "Moments", sign: int = 1) -> "Moments":
        """Return the moments with the other's rows added or, for a sign of −1, taken out."""
        weight = self.weight + sign * other.weight
        share, gap = sign * other.weight / weight, other.centre - self.centre
        covariance = (1 - share) * (self.covariance + np.outer(share * gap, gap))
        covariance += share * other.covariance
        return Moments(
            self.count + sign * other.count, weight, self.centre + share * gap, covariance
        )

    def squared_error(self, columns: Indices, coef: Matrix, intercept: Vector) -> Vector:
        """Return the mean squared residual for each row of coefficients on some columns."""
        both = np.append(columns, -1)
        signed = np.column_stack([coef, np.full(len(coef), -1.0)])
        spread = np.sum(signed @ self.covariance[np.ix_(both, both)] * signed, axis=1)
        return np.maximum(spread, 0.0) + (intercept + signed @ self.centre[both]) ** 2
