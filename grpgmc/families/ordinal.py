"""Ordered classes, by proportional odds: logit P(y ≤ k) = cutₖ − η."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from grpgmc import checks
from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.errors import listed
from grpgmc.families import cutpoints
from grpgmc.families.base import (
    Classes,
    Columns,
    Family,
    HeldOut,
    Hessian,
    Loss,
    Response,
    ResponseColumns,
)
from grpgmc.families.reading import classes_of, codes_among, counted, described, only_column
from grpgmc.families.rowwise import RowLoss
from grpgmc.inputs.columns import show

_MOST_CLASSES = 1_000  # A Hessian holds a value for each row and cut-point.


@dataclass(frozen=True)
class Ordinal(Family):
    """Ordered classes. A positive coefficient means a higher class."""

    name = "ordinal"
    title = "ordinal"
    link_name = "log odds of a higher class"
    ratio = "odds ratio"
    metrics = ("deviance", "error", "brier")
    has_intercept = False
    has_cutpoints = True
    has_classes = True
    scored_as = "ordered classes"

    def read(self, columns: ResponseColumns, name: str, weights: Vector | None) -> Response:
        """The response becomes each row's place among the classes that occur."""
        what = described(name)
        column = only_column(columns, name, self.name)
        codes, classes = classes_of(column, what)
        if not (column.ordered or column.kind in ("number", "boolean")):
            labels = listed([show(label) for label in classes], 6)
            raise ValueError(
                f"{what} has no order, which family='ordinal' needs. List its classes from the "
                f"lowest to the highest, as in pd.Categorical(values, [{labels}], ordered=True). "
                "For classes without an order, pass family='multinomial'."
            )
        if not 2 <= len(classes) <= _MOST_CLASSES:
            raise ValueError(
                f"{what} has {counted(classes)}, but family='ordinal' takes from 2 to "
                f"{_MOST_CLASSES:,}." + " Round it, or pass family='huber'." * (len(classes) > 2)
            )
        checks.table_size(len(codes), len(classes), "rows", "classes", "Merge classes.")
        return Response(codes.astype(np.float64), weights, classes)

    def read_new(
        self, columns: ResponseColumns, name: str, weights: Vector | None, classes: Classes | None
    ) -> Response:
        assert classes is not None
        codes = codes_among(only_column(columns, name, self.name), classes, described(name))
        return Response(codes.astype(np.float64), weights, classes)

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
        return _ProportionalOdds(y, weights, offset)

    def mean(self, eta: Matrix) -> Matrix:
        """Return the mean of the latent response, which the cut-points divide into classes."""
        return eta

    def residuals(self, loss: Loss, y: Matrix, link: Matrix) -> Matrix:
        """Return the chance of a lower class than the row's, less that of a higher one."""
        return loss.score_residuals((link - loss.offset)[None])[0]


def chances(link: Vector, cuts: Vector) -> Matrix:
    """Return each row's probability of each class, from a predictor with its offset."""
    edges = _edges(cuts)
    return np.exp(_log_chances(link[:, None], edges[:-1], edges[1:]))


def class_losses(link: Vector, codes: Indices, cuts: Vector, metric: str) -> Vector:
    """Return each row's loss by a metric.

    A class that the cut-points' own rows lacked has no width. Its deviance is then that of the
    nearest class below, or else above, as if the two were merged.
    """
    if metric == "deviance":
        edges = _edges(cuts)
        known = np.flatnonzero(edges[:-1] < edges[1:])
        own = known[np.maximum(known.searchsorted(codes, "right") - 1, 0)]
        return -2 * _log_chances(link, edges[own], edges[own + 1])
    table = chances(link, cuts)
    if metric == "error":
        return (table.argmax(axis=1) != codes).astype(np.float64)
    table[np.arange(len(codes)), codes] -= 1
    return (table**2).sum(axis=1)


def _edges(cuts: Vector) -> Vector:
    return np.concatenate([[-np.inf], cuts, [np.inf]])


def _log_chances(link: Matrix, lower: Vector, upper: Vector) -> Matrix:
    with np.errstate(divide="ignore", invalid="ignore"):
        inside = np.log(np.where(lower < upper, -np.expm1(lower - upper), 0.0))
        return inside - np.logaddexp(0, link - upper) - np.logaddexp(0, lower - link)


class _ProportionalOdds(RowLoss):
    """The mean of −log p, for the chance p of each row's own class at the best cut-points."""

    kernel = cutpoints.gradient
    has_scratch = True
    ignores_constants = True
    takes_firth = True

    def __init__(self, y: Vector, weights: Vector | None, offset: Vector | None) -> None:
        scratch = [np.zeros(len(y))] * (cutpoints.SIZE - cutpoints.ORDER)
        super().__init__(weights, offset, y, *scratch)

    def _hold(self, data: Matrix, weight: float) -> None:
        super()._hold(data, weight)
        self._present, self._codes = np.unique(self.fold_strata(), return_inverse=True)
        self.profiled_df = len(self._present) - 1
        cutpoints.lay_out(data, self._codes)

    def _cuts(self, eta: Matrix) -> Vector:
        """Return the cut-points between the classes that have rows."""
        self.gradients(eta[None], valued=0)
        return self.data[cutpoints.CUTS, : self.profiled_df].copy()

    def cutpoints(self, eta: Matrix, classes: int) -> Matrix:
        below = self._present.searchsorted(np.arange(classes - 1), "right")
        return np.array([_edges(self._cuts(each))[below] for each in eta])

    def deviances(self, eta: Matrix) -> Matrix:
        fits = ((each[0] + self.offset, self._codes, self._cuts(each)) for each in eta)
        return np.array([class_losses(*fit, "deviance") for fit in fits])

    def residuals(self, eta: Matrix) -> Matrix:
        return np.array([self.score_residuals(each) for each in eta])

    def hessian(self, eta: Matrix) -> _ProfiledHessian:
        edges = _edges(self._cuts(eta))
        excess = eta[0] + self.offset - edges[[self._codes, self._codes + 1]]
        odds = np.exp(-np.abs(excess))
        lower, upper = self.shares * odds / (1 + odds) ** 2
        between = np.zeros((len(edges), len(lower)))
        rows = np.arange(len(lower))
        between[self._codes, rows] = lower
        between[self._codes + 1, rows] = upper
        curvature = cutpoints.curvature_of_cuts(self.data, self.profiled_df)
        return _ProfiledHessian(lower + upper, between[1:-1], curvature)

    def scores(self, eta: Matrix, directions: Matrix) -> Matrix:
        """The cut-points follow a direction, and each row has its part in their slope too."""
        edges = _edges(self._cuts(eta))
        link = eta[0] + self.offset
        lower = edges[self._codes]
        upper = edges[self._codes + 1]
        with np.errstate(over="ignore"):
            push = 1 / np.expm1(upper - lower)
        moves = np.pad(self.hessian(eta).followed(directions[:, 0]), ((0, 0), (1, 1)))
        by_lower = (expit(lower - link) + push) * (moves[:, self._codes] - directions[:, 0])
        by_upper = (expit(link - upper) + push) * (moves[:, self._codes + 1] - directions[:, 0])
        return self.shares * (by_lower - by_upper)

    def null_intercept(self) -> Vector:
        if len(self._present) < 2:
            raise self.infinite_intercept("All rows {}are of one class")
        return np.zeros(1)

    def held_out(self, train: Indices, test: Indices, metric: str) -> HeldOut:
        return _AtTrainingCuts(self, train, test, metric)

    def fold_strata(self) -> Indices:
        return self.y.astype(np.int64)

    def fastest_order(self) -> Indices:
        return np.argsort(self._codes, kind="stable")

    def pearson(self, eta: Matrix) -> float:
        """Ordered classes have no dispersion."""
        return np.nan

    def likelihood_constant(self, dispersion: float) -> float:
        return 0.0

    def resistance(self, direction: Matrix) -> float:
        ordered = direction[0, self._data[cutpoints.ORDER].astype(np.int64)]
        sizes = np.bincount(self._codes)
        starts = np.cumsum(sizes) - sizes
        overlaps = np.maximum.reduceat(ordered, starts)[:-1]
        overlaps -= np.minimum.reduceat(ordered, starts)[1:]
        return float(overlaps.max(initial=0.0))

    def inflation(self, rank: int) -> float:
        """The cut-points spread out as a linear model's variance shrinks, despite Firth's penalty.

        Without this factor, 15% were rejected at the 5% level with three rows for each column.
        """
        return 1 / (1 - rank / max(self.total, 2 * rank))

    @property
    def events(self) -> float:
        """The rows outside the largest class: for two classes, the rarer one."""
        return float(len(self.y) - np.bincount(self._codes).max())


@dataclass(frozen=True)
class _ProfiledHessian(Hessian):
    """A diagonal, less what the cut-points take up."""

    weights: Vector
    between: Matrix  # Minus the second derivative in each cut-point and each row's η.
    curvature: Matrix  # Of the cut-points.

    @property
    def diagonal(self) -> Matrix:
        return self.weights[None]

    def followed(self, directions: Matrix) -> Matrix:
        """Return how the cut-points move with each of some changes of η."""
        return self._solved(directions @ self.between.T)

    def times(self, directions: Matrix) -> Matrix:
        return directions * self.weights - (self.followed(directions[:, 0]) @ self.between)[:, None]

    def gram(self, columns: Columns) -> Matrix:
        between = columns.transposed_times(self.between)
        taken = self._solved(between.T) @ between
        return columns.gram(self.weights) - (taken + taken.T) / 2

    def _solved(self, values: Matrix) -> Matrix:
        values = np.array(values, order="C")
        cutpoints.solve(self.curvature, values)
        return values


class _AtTrainingCuts(HeldOut):
    """The held-out rows' mean loss, at the cut-points of the training rows."""

    def __init__(self, loss: _ProportionalOdds, train: Indices, test: Indices, metric: str) -> None:
        self.rows = np.concatenate([test, train])
        self.count = len(test)
        self.weight = float(loss.shares[test].sum())
        self.is_bounded = metric != "deviance"
        self._loss = loss
        self._metric = metric

    def __call__(self, eta: Matrix) -> tuple[Vector, None]:
        loss = self._loss
        test, train = np.split(self.rows, [self.count])
        codes = loss.fold_strata()
        cuts = loss.take(train).cutpoints(eta[:, :, self.count :], int(codes.max()) + 1)
        fits = zip(eta[:, 0, : self.count] + loss.offset[test], cuts, strict=True)
        losses = [class_losses(link, codes[test], own, self._metric) for link, own in fits]
        return np.array(losses) @ loss.shares[test] / self.weight, None
