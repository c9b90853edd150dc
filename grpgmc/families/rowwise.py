"""What the losses share that are a weighted mean over independent rows."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.families.base import Columns, HeldOut, Hessian, Loss

SHARES, OFFSET, Y = range(3)  # The first rows of a kernel's data. A family may add its own.
_LARGEST_LOSS = 1e150  # A wild prediction's loss and its square stay finite, so curves hold no NaN.
# Pearson's estimate must exceed 1 by this many standard errors to count as overdispersion. Fewer
# would rescale the criteria of true Poisson and binomial data by chance.
_OVERDISPERSED = 2.0


class RowLoss(Loss):
    """A loss whose kernel's data has a column for each row."""

    width = 1
    outputs = np.ones((1, 1))
    scale = 1.0  # The deviance in the response's own unit, over the one that is fitted.
    trials = False  # Whether the weights count observations. If not, they are relative.
    is_counted = False  # Whether the response is whole counts, so that its dispersion should be 1.
    is_subset = False

    def __init__(self, weights: Vector | None, offset: Vector | None, *rows: Vector) -> None:
        data = np.empty((Y + len(rows), len(rows[0])))
        data[SHARES] = 1.0 if weights is None else weights
        data[OFFSET] = 0.0 if offset is None else offset
        data[Y:] = rows
        self._hold(data, 1.0)

    def _hold(self, data: Matrix, weight: float) -> None:
        share = float(data[SHARES].sum())
        data[SHARES] /= share
        self._data = data
        self._threads = {}
        self._weight = weight * share
        self.shares = data[SHARES]
        self.offset = data[OFFSET]
        self.y = data[Y]
        self.total = self._weight if self.trials else self.scale * len(self.y)

    def take(self, rows: Indices) -> Self:
        part = object.__new__(type(self))
        vars(part).update(vars(self), is_subset=True)
        part._hold(self._data.take(rows, axis=1), self._weight)
        return part

    @abstractmethod
    def deviances(self, eta: Matrix) -> Matrix:
        """Return each row's deviance, shaped (fits, rows), from (fits, width, rows)."""

    @abstractmethod
    def residuals(self, eta: Matrix) -> Matrix:
        """Return the response less its mean, shaped (fits, outputs, rows)."""

    def row_losses(self, eta: Matrix, metric: str) -> Matrix:
        """Return each row's loss by a metric, shaped (fits, rows)."""
        if metric == "mae":
            return np.abs(self.residuals(eta)).sum(axis=1)
        return np.maximum(self.scale * self.deviances(eta), 0.0)

    def held_out(self, train: Indices, test: Indices, metric: str) -> HeldOut:
        return MeanLoss(self, test, metric)

    def fold_strata(self) -> Indices:
        return np.zeros(len(self.y), dtype=np.int64)

    def working_dispersion(self, estimate: float, residual_df: float) -> float:
        """Counts keep their nominal dispersion, 1, unless they are clearly overdispersed."""
        chance = _OVERDISPERSED * np.sqrt(2 / max(residual_df, 1.0))
        return 1.0 if self.is_counted and not estimate > 1 + chance else estimate

    @property
    def events(self) -> float:
        return float(len(self.y))

    def infinite_intercept(self, cause: str) -> ValueError:
        """Return the error for a null fit that does not exist. ``{}`` in the cause says where."""
        advice = ' Use folds that spread the other values, or select="bic".'
        cause = cause.format("in a training fold " * self.is_subset)
        return ValueError(f"{cause}, so the intercept is infinite." + advice * self.is_subset)


class MeanLoss(HeldOut):
    """The held-out rows' mean loss."""

    def __init__(self, loss: RowLoss, test: Indices, metric: str) -> None:
        self.rows = test
        self.count = len(test)
        self.weight = float(loss.shares[test].sum())
        self.is_bounded = metric in ("auc", "error", "brier")
        self.loss = loss.take(test)
        self._metric = metric

    def __call__(self, eta: Matrix) -> tuple[Vector, Matrix | None]:
        with np.errstate(over="ignore"):
            losses = np.minimum(self.loss.row_losses(eta, self._metric), _LARGEST_LOSS)
        return losses @ self.loss.shares, losses


@dataclass(frozen=True)
class DiagonalHessian(Hessian):
    """The Hessian of independent rows, the same for each output."""

    weights: Vector
    width: int = 1

    @property
    def diagonal(self) -> Matrix:
        return np.tile(self.weights, (self.width, 1))

    def times(self, directions: Matrix) -> Matrix:
        return directions * self.weights

    def gram(self, columns: Columns) -> Matrix:
        gram = columns.gram(self.weights)
        return gram if self.width == 1 else np.kron(gram, np.eye(self.width)).astype(float)


def log_mean_exp(x: Vector, weights: Vector) -> float:
    """Return log Σ w·eˣ without overflow."""
    x = x[weights > 0]
    weights = weights[weights > 0]
    return float(x.max() + np.log(weights @ np.exp(x - x.max())))
