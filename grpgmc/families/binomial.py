"""Two classes, or successes among trials, with the logit link."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import entr, expit, gammaln

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.compiling import gradient_kernel
from grpgmc.families.base import (
    Classes,
    Family,
    HeldOut,
    Hessian,
    Loss,
    Refit,
    RefitModels,
    Response,
    ResponseColumns,
)
from grpgmc.families.kernels import exp, exps, log1p_of_share
from grpgmc.families.reading import (
    classes_of,
    codes_among,
    counted,
    described,
    numbers,
    only_column,
)
from grpgmc.families.rowwise import OFFSET, SHARES, DiagonalHessian, MeanLoss, RowLoss, Y

_ENTROPY = Y + 1  # The row of the data that holds each row's loss at the saturated fit.


@dataclass(frozen=True)
class Binomial(Family):
    """Two classes, proportions with their trials as weights, or successes and failures."""

    name = "binomial"
    title = "logistic"
    link_name = "log odds"
    ratio = "odds ratio"
    metrics = ("deviance", "mae", "auc", "error", "brier")
    scored_as = "binary"
    has_classes = True

    def read(self, columns: ResponseColumns, name: str, weights: Vector | None) -> Response:
        if len(columns) == 2:
            response = _from_counts(columns, weights)
            for label, column in columns.items():
                if not column.floats().any():
                    raise ValueError(
                        f"{described(label)} is 0 in every row, but family='binomial' needs both "
                        "successes and failures."
                    )
            return response
        column = only_column(columns, name, self.name)
        what = described(name)
        values = column.values
        if column.kind == "number" and 0 <= values.min() <= values.max() <= 1:
            fractions = values[(values > 0) & (values < 1)]
            if fractions.size and weights is None:
                raise ValueError(
                    f"{what} holds proportions, such as {fractions[0]:g}. "
                    "Pass the numbers of trials as weights."
                )
            if fractions.size:
                return Response(numbers(column, what), weights, (0, 1), trials=True)
        codes, classes = classes_of(column, what)
        if len(classes) != 2:
            raise ValueError(
                f"{what} has {counted(classes)}, but family='binomial' needs exactly two, "
                "or proportions between 0 and 1 with weights."
                + " For more classes, pass family='multinomial'."
                * (len(classes) > 2)
            )
        return Response(codes.astype(np.float64), weights, classes)

    def read_new(
        self, columns: ResponseColumns, name: str, weights: Vector | None, classes: Classes | None
    ) -> Response:
        if len(columns) == 2:
            return _from_counts(columns, weights)
        column = only_column(columns, name, self.name)
        classes = classes or (0, 1)
        if column.kind == "number" and classes == (0, 1):
            y = numbers(column, described(name))
            if 0 <= y.min() <= y.max() <= 1:
                return Response(y, weights, classes, trials=bool(np.any(y % 1)))
        return Response(
            codes_among(column, classes, described(name)).astype(float), weights, classes
        )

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
        return _Logistic(y, weights, offset, trials)

    def mean(self, eta: Matrix) -> Matrix:
        return expit(eta)

    def refit(self, models: RefitModels) -> Refit:
        return models.logistic()

    def has_dispersion(self, trials: bool) -> bool:
        return trials


def _from_counts(columns: ResponseColumns, weights: Vector | None) -> Response:
    """Read successes and failures. A row with neither gets no weight."""
    counts = []
    for label, column in columns.items():
        counts.append(numbers(column, described(label), "Give counts of successes and failures."))
        if counts[-1].min() < 0:
            raise ValueError(
                f"{described(label)} includes {counts[-1].min():g}, but family='binomial' needs "
                "counts of successes and of failures, which are not negative."
            )
    trials = counts[0] + counts[1]
    y = counts[0] / np.where(trials > 0, trials, 1.0)
    weights = trials if weights is None else trials * weights
    return Response(y, weights, (0, 1), trials=not np.isin([*counts, trials], (0, 1)).all())


@gradient_kernel
def _gradient(eta: Matrix, data: Matrix, out: Matrix, with_value: bool) -> float:
    value = 0.0
    for i in range(eta.shape[1]):
        out[0, i] = exp(-abs(eta[0, i] + data[OFFSET, i]))
    if with_value:
        for i in range(eta.shape[1]):
            link = eta[0, i] + data[OFFSET, i]
            y = data[Y, i]
            wrong = (1.0 - y if link > 0 else y) * abs(link)
            value += data[SHARES, i] * (log1p_of_share(out[0, i]) + wrong - data[_ENTROPY, i])
    for i in range(eta.shape[1]):
        link = eta[0, i] + data[OFFSET, i]
        y = data[Y, i]
        rarer = out[0, i] / (1.0 + out[0, i])
        # Both classes' chances come from the smaller one, so that 1 − μ does not cancel.
        nearest, sign = (1.0 - y, -1.0) if link > 0 else (-y, 1.0)
        out[0, i] = data[SHARES, i] * (nearest + sign * rarer)
    return value


class _Logistic(RowLoss):
    kernel = _gradient
    takes_firth = True

    def __init__(
        self, y: Vector, weights: Vector | None, offset: Vector | None, trials: bool
    ) -> None:
        self.trials = trials
        self.is_counted = trials and (weights is None or bool(np.all(weights % 1 == 0)))
        super().__init__(weights, offset, y, entr(y) + entr(1 - y))

    def residuals(self, eta: Matrix) -> Matrix:
        return self.y - expit(eta + self.offset)

    def deviances(self, eta: Matrix) -> Matrix:
        link = eta[:, 0] + self.offset
        size = np.abs(link)
        wrong = np.where(link > 0, 1 - self.y, self.y) * size
        return 2 * (np.log1p(np.exp(-size)) + wrong - self._data[_ENTROPY])

    def row_losses(self, eta: Matrix, metric: str) -> Matrix:
        """A proportion y stands for a share y of ones and the rest zeros."""
        if metric == "error":
            return np.where(eta[:, 0] + self.offset > 0, 1 - self.y, self.y)
        if metric == "brier":
            return self.residuals(eta)[:, 0] ** 2 + self.y * (1 - self.y)
        return super().row_losses(eta, metric)

    def held_out(self, train: Indices, test: Indices, metric: str) -> HeldOut:
        return (_Misranked if metric == "auc" else MeanLoss)(self, test, metric)

    def hessian(self, eta: Matrix) -> Hessian:
        odds = np.exp(-np.abs(eta[0] + self.offset))
        return DiagonalHessian(self.shares * odds / (1 + odds) ** 2)

    def null_intercept(self) -> Vector:
        ones = self.shares @ self.y
        zeros = self.shares @ (1 - self.y)
        if not (ones and zeros):
            raise self.infinite_intercept(f"Every response {{}}is {int(ones > 0)}")
        return np.array([math.log(ones / zeros) - self.shares @ self.offset])

    def fold_strata(self) -> Indices:
        return (np.ceil(self.y) + np.floor(self.y)).astype(np.int64)

    def pearson(self, eta: Matrix) -> float:
        half = (eta[0] + self.offset) / 2
        residuals = self.y * exps(-half) - (1 - self.y) * exps(half)
        return float(self.total * self.shares @ residuals**2)

    def likelihood_constant(self, dispersion: float) -> float:
        trials = self.total * self.shares
        ones = trials * self.y
        zeros = trials * (1 - self.y)
        orders = gammaln(trials + 1) - gammaln(ones + 1) - gammaln(zeros + 1)
        return float(2 * (trials @ self._data[_ENTROPY] - orders.sum()) / dispersion)

    def resistance(self, direction: Matrix) -> float:
        return float(np.maximum(direction * (self.y < 1), -direction * (self.y > 0)).max())

    @property
    def sample_size(self) -> float:
        return self.total

    @property
    def events(self) -> float:
        if not self.trials:
            return float(min(np.count_nonzero(self.y > 0), np.count_nonzero(self.y < 1)))
        ones = float(self.shares @ self.y)
        return self.total * min(ones, 1 - ones)


class _Misranked(MeanLoss):
    """1 − AUC: the chance that a one scores below a zero, with ties counting half."""

    def __init__(self, loss: RowLoss, test: Indices, metric: str) -> None:
        super().__init__(loss, test, metric)
        self._ones = self.loss.shares * self.loss.y
        self._zeros = self.loss.shares * (1 - self.loss.y)
        self._pairs = self._ones.sum() * self._zeros.sum()
        self.weight *= bool(self._pairs)

    def __call__(self, eta: Matrix) -> tuple[Vector, None]:
        wrong = np.full(len(eta), np.nan)
        for fit, link in enumerate(eta[:, 0] + self.loss.offset if self.weight else ()):
            ranks = np.unique(link, return_inverse=True)[1]
            ones = np.bincount(ranks, self._ones)
            zeros = np.bincount(ranks, self._zeros)
            wrong[fit] = zeros @ (np.cumsum(ones) - ones / 2) / self._pairs
        return wrong, None
