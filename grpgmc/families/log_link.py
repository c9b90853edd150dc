"""What the families of counts and amounts share: the log link, and a response that may be 0."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.errors import warn
from grpgmc.families.base import Family, Hessian, Loss
from grpgmc.families.kernels import exps
from grpgmc.families.rowwise import DiagonalHessian, RowLoss, Y, log_mean_exp

LOG_Y = Y + 1  # The row of the data that holds log y, or 0 where y is 0.
# An offset that puts a row's expected value this far below the observed one, in logs, is hardly
# the log of an exposure. The first gap draws a warning; at the second, no fit means anything.
_DOUBTFUL_GAP = 10.0
_ABSURD_GAP = 30.0
_HIDDEN = 2.0  # By simulation. With 0, a Tweedie test at one event a column rejected 13% at 5%.


@dataclass(frozen=True)
class LogLinkFamily(Family):
    """A family whose mean is exp(η)."""

    link_name = "log mean"
    ratio = "mean ratio"
    scored_as = "amounts"

    def loss(
        self,
        y: Matrix,
        weights: Vector | None = None,
        offset: Vector | None = None,
        *,
        strata: Indices | None = None,
        trials: bool = False,
        standardize: bool = True,
    ) -> Loss:
        loss = self._loss(y, weights, offset)
        if offset is not None:
            _check_offset(y, loss.shares, offset)
        return loss

    @abstractmethod
    def _loss(self, y: Vector, weights: Vector | None, offset: Vector | None) -> Loss: ...

    def mean(self, eta: Matrix) -> Matrix:
        with np.errstate(over="ignore"):
            return np.exp(eta)

    def has_dispersion(self, trials: bool) -> bool:
        return True


def _check_offset(y: Vector, shares: Vector, offset: Vector) -> None:
    """Tell of an offset that looks like an exposure whose log was not taken."""
    if offset.min() < 0 or np.ptp(offset) < _DOUBTFUL_GAP or not y.any():
        return
    seen = y > 0
    gap = (np.log(y[seen] / y.max()) - offset[seen]).max() + log_mean_exp(offset, shares)
    message = (
        f"The offset runs from {offset.min():g} to {offset.max():g}, which the responses do not "
        "bear out. It is added to the log of the mean, so pass the log of an exposure, "
        "as in offset(log(exposure))."
    )
    if gap > _ABSURD_GAP:
        raise ValueError(message)
    if gap > _DOUBTFUL_GAP:
        warn(message)


class LogLinkLoss(RowLoss):
    """A loss in which each row's mean is exp(η)."""

    takes_firth = True  # Only whole counts get it: any other response has a dispersion.
    response_unit = 1.0  # What the response was divided by.

    def __init__(
        self, y: Vector, weights: Vector | None, offset: Vector | None, *rows: Vector
    ) -> None:
        super().__init__(weights, offset, y, np.log(np.where(y > 0, y, 1.0)), *rows)

    @abstractmethod
    def curvatures(self, link: Vector) -> Vector:
        """Return each row's second derivative in η, which includes the offset."""

    @abstractmethod
    def variances(self, mean: Vector) -> Vector:
        """Return the variance function."""

    def log_ratios(self, eta: Matrix) -> Matrix:
        """Return log(μ/y), or log μ where y is 0, shaped (fits, rows)."""
        return eta[:, 0] + (self.offset - self._data[LOG_Y])

    def residuals(self, eta: Matrix) -> Matrix:
        return self.response_unit * (self.y - exps(eta + self.offset))

    def hessian(self, eta: Matrix) -> Hessian:
        return DiagonalHessian(self.shares * self.curvatures(eta[0] + self.offset))

    def influence(self, fitted: Matrix, at: Matrix) -> Hessian:
        mean = np.maximum(exps(at[0] + self.offset), 1e-150)
        slope = self.shares * exps(fitted[0] + self.offset)
        return DiagonalHessian(slope * (mean / self.variances(mean)))

    def null_intercept(self) -> Vector:
        if not (mean := self.shares @ self.y):
            raise self.infinite_intercept("Every response {}is 0")
        return np.array([np.log(mean) - log_mean_exp(self.offset, self.shares)])

    def fold_strata(self) -> Indices:
        return (self.y > 0).astype(np.int64)

    def pearson(self, eta: Matrix) -> float:
        mean = exps(eta[0] + self.offset)
        squares = (self.y - mean) ** 2 / np.maximum(self.variances(mean), 1e-150)
        return float(self.total * self.shares @ squares)

    def resistance(self, direction: Matrix) -> float:
        return float(np.maximum(direction, -direction * (self.y > 0)).max())

    def inflation(self, rank: int) -> float:
        """Among many zeros, a few amounts are overfitted, and so hide their dispersion."""
        zeros = np.mean(self.y == 0)
        return 1.0 if self.is_counted else float(1 + _HIDDEN * zeros * rank / self.events)

    @property
    def events(self) -> float:
        return float(self.y.sum() if self.is_counted else np.count_nonzero(self.y))
