"""What a family supplies: how to read its response, and its loss on some rows.

A linear predictor ``eta`` has shape (width, rows) and never includes the offset, which the loss
adds. A loss is a weighted *mean* over the rows: half the mean deviance.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, Self

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.compiling import gradient_kernel
from grpgmc.families.kernels import evaluate_each
from grpgmc.families.nuisance import Nuisance
from grpgmc.inputs.columns import Column

type ResponseColumns = Mapping[Hashable, Column]
type Classes = tuple[Hashable, ...]  # The labels of the classes 0, 1, ….
type Refit = Any  # One of statsmodels' results, which share no class, or a dict of them.
# What tests trust: the whole model; its variance up to a dispersion; or only its mean.
type Trusted = Literal["likelihood", "quasi-likelihood", "sandwich"]
type Scored = Literal[
    "numbers", "quantile", "binary", "classes", "ordered classes", "amounts", "survival", "causes"
]


class Response(NamedTuple):
    """A response as numbers, with what `Layout` keeps of it."""

    y: Matrix
    weights: Vector | None  # As given, or times the trials of cbind(successes, failures).
    classes: Classes | None = None
    outputs: tuple[Hashable, ...] = ()
    trials: bool = False


class Columns(Protocol):
    """Some columns on a loss's rows, known through their products."""

    @property
    def count(self) -> int:
        """Their number."""

    def times(self, coef: Matrix) -> Matrix:
        """Return Xb for each row b of coefficients, in rows."""

    def transposed_times(self, values: Matrix) -> Matrix:
        """Return Xᵀr for each row r of values, in rows."""

    def gram(self, weights: Vector) -> Matrix:
        """Return Xᵀ·diag(weights)·X, for weights of either sign."""

    def dense(self) -> Matrix | None:
        """Return the columns, one in each row, or None if they are not held that way."""


class Hessian(Protocol):
    """A loss's exact second derivative in the linear predictor, at one point."""

    @property
    def diagonal(self) -> Matrix:
        """Its diagonal, or a close bound on it, shaped like ``eta``."""

    def times(self, directions: Matrix) -> Matrix:
        """Return its product with each of some directions, shaped (directions, width, rows)."""

    def gram(self, columns: Columns) -> Matrix:
        """Return the Hessian in the coefficients, which run through a column's outputs first."""

    def rough_gram(self, columns: Columns) -> Matrix:
        """Return `gram`, or something near it that costs much less, to precondition a solver."""
        return self.gram(columns)


class Drift(NamedTuple):
    """What a score test needs for effects that change in proportion to a scale of time."""

    score: Vector  # The log likelihood's slope in each column's change, per row.
    between: Matrix  # The information between the columns and their changes.
    own: Matrix  # That of the changes.


class RefitModels(Protocol):
    """The models of statsmodels, ready to be fitted to the selected columns."""

    def least_squares(self) -> Refit:
        """Fit OLS or WLS to each response."""

    def logistic(self) -> Refit:
        """Fit a binomial GLM."""

    def log_linear(self, distribution: str, **parameters: float) -> Refit:
        """Fit a GLM with the log link, for a class in ``statsmodels.api.families``."""

    def multinomial(self) -> Refit:
        """Fit MNLogit."""

    def proportional_hazards(self, ties: Literal["efron", "breslow"]) -> Refit:
        """Fit PHReg."""

    def likelihood(self) -> Refit:
        """Fit the family's own loss, as a GenericLikelihoodModel."""


class HeldOut(ABC):
    """Scores one training fold's fits. Lower is better."""

    rows: Indices  # Those on which it needs the linear predictor.
    weight: float  # The fold's, in the mean over folds. 0 if it cannot be scored.
    count: int  # Of the held-out rows; for Cox, of their events.
    is_bounded: bool = False  # Whether the metric has a limit, so that no fold needs a cap.
    cap_scale: float | None = None  # A cap's unit, if the null fit's score has an arbitrary level.

    @abstractmethod
    def __call__(self, eta: Matrix) -> tuple[Vector, Matrix | None]:
        """Return each fit's mean loss, and each row's loss if the metric has one.

        ``eta`` has shape (fits, width, rows). The rows' losses have shape (fits, rows).
        """


class Loss(ABC):
    """A family's loss on some rows. It owns their response, weights and offset."""

    width: int  # Of the linear predictor that is fitted: for K classes, K − 1.
    # Turns that predictor into the one reported: a row per fitted column, one column per output.
    outputs: Matrix
    shares: Vector  # The rows' weights, which add up to 1.
    total: float  # The deviance is 2·total times the loss: the rows, or the trials.
    kernel: gradient_kernel  # kernel(eta, data, out, with_value) writes ∂ℓ/∂η and returns ℓ.
    offset: Vector  # Zeros if there is none.
    later_curvature = 0.0  # About the mean curvature at a good fit, if the null fit has less.
    profiled_df: int = 0  # The parameters that it profiles out and that the criteria count.
    is_quadratic: ClassVar[bool] = False
    ignores_constants: ClassVar[bool] = False  # Whether adding one to η leaves the loss as it is.
    has_scratch: ClassVar[bool] = False  # Whether the kernel writes in its data.
    takes_firth: ClassVar[bool] = False  # Whether its tests need Firth's penalty with few events.
    _data: Matrix
    _threads: dict[int, Matrix]

    @property
    def data(self) -> Matrix:
        """What the kernel needs. If that includes scratch space, each thread gets its own."""
        if not self.has_scratch:
            return self._data
        if (thread := threading.get_ident()) not in self._threads:
            self._threads[thread] = self._data
            if len(self._threads) > 1:
                self._threads[thread] = self._data.copy()
        return self._threads[thread]

    @abstractmethod
    def take(self, rows: Indices) -> Self:
        """Return the loss on some of the rows, of which one given twice counts twice."""

    def gradients(self, eta: Matrix, valued: int = 1) -> tuple[Matrix, Vector]:
        """Return ∂ℓ/∂η and ℓ for each of several predictors, shaped (fits, width, rows).

        ℓ costs logarithms, and is right only for every ``valued``-th of them: for none with 0.
        """
        if eta.shape[1:] != (self.width, len(self.shares)):  # Kernels check no bounds.
            raise ValueError(f"eta has shape {eta.shape}, which does not match the response.")
        eta = np.require(eta, np.float64, ["C", "W"])
        out = np.empty(eta.shape)
        values = np.empty(len(eta))
        evaluate_each(self.kernel, eta, self.data, out, values, valued)
        return out, np.maximum(values, 0.0)

    @abstractmethod
    def hessian(self, eta: Matrix) -> Hessian:
        """Return the Hessian at one predictor."""

    def influence(self, fitted: Matrix, at: Matrix) -> Hessian:
        """Return ∂μ/∂η at ``fitted`` times −∂²ℓ/∂η∂y at ``at``, which the exact df needs.

        At one point this is the expected information.
        """
        return self.hessian(fitted)

    def working_weights(self, eta: Matrix) -> Vector:
        """Return the rows' weights in the least-squares problem that stands in for it near η."""
        return self.hessian(eta).diagonal.mean(axis=0)

    def score_residuals(self, eta: Matrix) -> Matrix:
        """Return minus the slope of each row's own loss, shaped like ``eta``."""
        return -self.gradients(eta[None], valued=0)[0][0] / self.shares

    def scores(self, eta: Matrix, directions: Matrix) -> Matrix:
        """Return each row's part of the loss's derivative along each direction, in rows."""
        return np.einsum("wn,kwn->kn", self.gradients(eta[None])[0][0], directions)

    @abstractmethod
    def null_intercept(self) -> Vector:
        """Return a close start for the intercepts, or raise ValueError if they are infinite."""

    @abstractmethod
    def held_out(self, train: Indices, test: Indices, metric: str) -> HeldOut:
        """Return what scores, on the test rows, the fits to the training rows."""

    @abstractmethod
    def fold_strata(self) -> Indices:
        """Return a label per row, which folds and half-samples keep in balance."""

    @abstractmethod
    def pearson(self, eta: Matrix) -> float:
        """Return Pearson's χ² at one predictor, on the scale of the deviance."""

    @abstractmethod
    def likelihood_constant(self, dispersion: float) -> float:
        """Return −2 log L less the deviance's part, which is `Family.misfit`."""

    @abstractmethod
    def resistance(self, direction: Matrix) -> float:
        """Return the most that any row's η moves the wrong way along a direction.

        If none does, the loss never rises however far η goes, so the data are separated.
        """

    def working_dispersion(self, estimate: float, residual_df: float) -> float:
        """Return the dispersion that the criteria should use, given Pearson's estimate."""
        return estimate

    def fastest_order(self) -> Indices | None:
        """Return the order of rows in which the kernel reads memory in sequence, if it has one."""
        return None

    def nuisance(self, eta: Matrix) -> Nuisance | None:
        """Return what the loss profiles out, at one predictor."""
        return None

    def cutpoints(self, eta: Matrix, classes: int) -> Matrix:
        """Return the cut-points for each of several predictors, if its family `has_cutpoints`.

        The two around a class without rows are equal. At either end they are infinite.
        """
        raise NotImplementedError

    def exact_intercepts(self, eta: Matrix) -> Matrix:
        """Return what to add to each of several predictors, if its family `has_exact_intercept`."""
        raise NotImplementedError

    def inflation(self, rank: int) -> float:
        """Return the factor by which χ² still runs too large, with few events for each column."""
        return 1.0

    def drift(self, eta: Matrix, columns: Columns) -> Drift:
        """Return what tests proportional hazards, if its family `has_hazards`."""
        raise NotImplementedError

    @property
    def sample_size(self) -> float:
        """BIC's n: the rows, the trials, or the events."""
        return float(len(self.shares))

    @property
    @abstractmethod
    def events(self) -> float:
        """What limits the size of an unpenalised fit: the rarest class, events, counts or rows."""


@dataclass(frozen=True)
class Family(ABC):
    """A distribution of the response. Its fields are plain JSON values, which a file keeps."""

    # How it is named and drawn.
    name: ClassVar[str]  # As in `grpgmc.fit`.
    title: ClassVar[str]  # As in "logistic regression".
    link_name: ClassVar[str]  # As on an axis: "log odds". Empty for the identity.
    ratio: ClassVar[str | None] = None  # What exp(coefficient) is called.
    deviance_name: ClassVar[str] = "mean deviance"
    size_unit: ClassVar[str] = "row"  # What `Loss.sample_size` counts.
    bins_residuals: ClassVar[bool] = True  # In plots, where single ones would dwarf an effect.

    # How it is read and fitted.
    response_call: ClassVar[str] = "cbind"  # What joins the response's columns in a formula.
    takes_strata: ClassVar[bool] = False
    has_intercept: ClassVar[bool] = True  # If not, a constant cancels, and columns are centred.
    has_cutpoints: ClassVar[bool] = False  # Whether they part its classes, as intercepts would.
    has_exact_intercept: ClassVar[bool] = False  # Whether the loss's own is only a stand-in.
    is_quadratic: ClassVar[bool] = False  # Whether the loss is least squares.
    metrics: ClassVar[tuple[str, ...]] = ("deviance", "mae")
    has_hazards: ClassVar[bool] = False  # Whether they are proportional, which can be tested.

    # How it predicts.
    scored_as: ClassVar[Scored] = "numbers"  # Which measures judge its predictions.
    has_classes: ClassVar[bool] = False
    is_relative: ClassVar[bool] = False  # Whether `mean` is against a row at the training means.
    nuisance: ClassVar[type[Nuisance] | None] = None  # What its loss profiles out.

    @property
    def options(self) -> dict[str, Any]:
        """The fields that a user can set."""
        return {field.name: getattr(self, field.name) for field in fields(self) if field.repr}

    def coded(self, columns: ResponseColumns) -> Self:
        """Return this family with the meaning of the response's codes settled.

        It is given all rows, gaps included, so that dropping some cannot change that meaning.
        """
        return self

    @abstractmethod
    def read(self, columns: ResponseColumns, name: str, weights: Vector | None) -> Response:
        """Check a complete response, given as one or several named columns."""

    def read_new(
        self, columns: ResponseColumns, name: str, weights: Vector | None, classes: Classes | None
    ) -> Response:
        """Read a response to be scored, which may lack some of the fit's classes, or any event."""
        return self.read(columns, name, weights)

    @abstractmethod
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
        """Return the loss of a response as `read` gives it."""

    @abstractmethod
    def mean(self, eta: Matrix) -> Matrix:
        """Return the prediction from a reported predictor, shaped (rows,) or (rows, outputs)."""

    def residuals(self, loss: Loss, y: Matrix, link: Matrix) -> Matrix:
        """Return the response less its mean, from a reported predictor with its offset."""
        return y - self.mean(link)

    def has_dispersion(self, trials: bool) -> bool:
        """Tell whether a dispersion is estimated, which the criteria and tests then use."""
        return False

    def trusted(self, trials: bool) -> Trusted:
        """Say what tests and intervals rest on."""
        return "quasi-likelihood" if self.has_dispersion(trials) else "likelihood"

    def refit(self, models: RefitModels) -> Refit:
        """Choose the model in statsmodels that has this family's loss."""
        return models.likelihood()

    def misfit(self, deviance: Vector, nobs: int, outputs: int, dispersion: float) -> Vector:
        """Return the part of −2 log L that depends on the fit."""
        return deviance / dispersion

    def pilot(self) -> Family | None:
        """Return the family whose cross-validated fit `settled` needs, if an option is unknown."""
        return None

    def settled(self, y: Matrix, mean: Vector, weights: Vector | None, df: float) -> Self:
        """Return this family with its unknown option estimated from the pilot's fitted means."""
        return self

    def stands(self, pilot: Family) -> bool:
        """Tell whether this estimate is final. If not, it becomes the pilot of another round."""
        return True

    def for_path(self, y: Matrix, weights: Vector | None, offset: Vector | None) -> Self:
        """Return this family with its estimate kept to where a penalised path can be solved."""
        return self
