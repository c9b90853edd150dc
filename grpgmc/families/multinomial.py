"""Several classes, none of them a reference.

The K classes' predictors sum to zero, so they are fitted as K − 1 orthonormal Helmert contrasts.
A group's norm is the same in either form.
"""

import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.linalg import helmert
from scipy.special import log_softmax, softmax

from grpgmc import checks
from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.compiling import gradient_kernel
from grpgmc.errors import listed
from grpgmc.families.base import (
    Classes,
    Columns,
    Family,
    Hessian,
    Loss,
    Refit,
    RefitModels,
    Response,
    ResponseColumns,
)
from grpgmc.families.kernels import exp, exps
from grpgmc.families.reading import classes_of, codes_among, counted, described, only_column
from grpgmc.families.rowwise import SHARES, RowLoss, Y
from grpgmc.matrix.dense import CHUNK

MOST_CLASSES = 1_000  # The Hessian has their square times that of the columns in entries.

# Scratch rows of the data. From _CLASSES on there is one for each class.
_LARGEST, _OWN, _OTHERS, _RUNNING, _CLASSES = range(Y + 1, Y + 6)


@dataclass(frozen=True)
class Multinomial(Family):
    """Several classes. A term is selected for all of them at once."""

    name = "multinomial"
    title = "multinomial"
    link_name = "centred log probability"
    metrics = ("deviance", "mae", "error", "brier")
    scored_as = "classes"
    has_classes = True

    def read(self, columns: ResponseColumns, name: str, weights: Vector | None) -> Response:
        """The response becomes a column of zeros and ones for each class."""
        what = described(name)
        codes, classes = classes_of(only_column(columns, name, self.name), what)
        if len(classes) < 2:
            raise ValueError(
                f"{what} has {counted(classes)}, but family='multinomial' needs at least two."
            )
        if len(classes) > MOST_CLASSES:
            raise ValueError(
                f"{what} has {counted(classes)}, and family='multinomial' takes {MOST_CLASSES:,}. "
                "Merge classes; for a measurement, pass family='gaussian'."
            )
        checks.table_size(len(codes), len(classes), "rows", "classes", "Merge classes.")
        if lone := [classes[k] for k in np.flatnonzero(np.bincount(codes) == 1)]:
            raise ValueError(
                f"{what} has only one row of {'the class' if len(lone) == 1 else 'each of'} "
                f"{listed(lone)}, but family='multinomial' needs two rows of each class. Merge or "
                "drop rare classes; for a measurement, pass family='gaussian'."
            )
        return Response(np.eye(len(classes))[codes], weights, classes, classes)

    def read_new(
        self, columns: ResponseColumns, name: str, weights: Vector | None, classes: Classes | None
    ) -> Response:
        assert classes is not None
        codes = codes_among(only_column(columns, name, self.name), classes, described(name))
        return Response(np.eye(len(classes))[codes], weights, classes, classes)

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
        if offset is not None:
            raise ValueError(
                "family='multinomial' takes no offset: added to every class, it would cancel."
            )
        return _Softmax(y, weights)

    def refit(self, models: RefitModels) -> Refit:
        return models.multinomial()

    def mean(self, eta: Matrix) -> Matrix:
        return softmax(eta, axis=-1)


@gradient_kernel
def _gradient(eta: Matrix, data: Matrix, out: Matrix, with_value: bool) -> float:
    """Contrast j sets classes 0 to j against class j + 1, so running sums apply all of them."""
    width, rows = eta.shape
    value = 0.0
    for i in range(rows):
        data[_RUNNING, i] = 0.0
        data[_LARGEST, i] = 0.0
        data[_OWN, i] = 0.0
        data[_OTHERS, i] = 0.0
    for j in range(width - 1, -1, -1):  # From the contrasts to the classes' predictors.
        scale = 1.0 / math.sqrt((j + 1.0) * (j + 2.0))
        for i in range(rows):
            link = data[_RUNNING, i] - (j + 1.0) * scale * eta[j, i]
            data[_CLASSES + j + 1, i] = link
            data[_LARGEST, i] = max(data[_LARGEST, i], link)
            data[_RUNNING, i] += scale * eta[j, i]
    for i in range(rows):
        data[_CLASSES, i] = data[_RUNNING, i]
        data[_LARGEST, i] = max(data[_LARGEST, i], data[_RUNNING, i])
    for k in range(width + 1):  # A row's own class is kept apart, so that 1 − p does not cancel.
        for i in range(rows):
            link = data[_CLASSES + k, i] - data[_LARGEST, i]
            is_own = data[Y, i] == k
            odds = data[_CLASSES + k, i] = exp(link)
            data[_OWN, i] += odds if is_own else 0.0
            data[_OTHERS, i] += 0.0 if is_own else odds
            value -= data[SHARES, i] * link if is_own else 0.0
    if with_value:
        for i in range(rows):
            own = data[_OWN, i]
            others = data[_OTHERS, i]
            value += data[SHARES, i] * math.log1p(others if own == 1.0 else own + others - 1.0)
    for i in range(rows):
        data[_OWN, i] = data[SHARES, i] / (data[_OWN, i] + data[_OTHERS, i])
        data[_RUNNING, i] = -data[_OTHERS, i] if data[Y, i] == 0 else data[_CLASSES, i]
    for j in range(width):  # From the classes' residuals to the contrasts'.
        scale = 1.0 / math.sqrt((j + 1.0) * (j + 2.0))
        for i in range(rows):
            excess = -data[_OTHERS, i] if data[Y, i] == j + 1 else data[_CLASSES + j + 1, i]
            out[j, i] = scale * data[_OWN, i] * (data[_RUNNING, i] - (j + 1.0) * excess)
            data[_RUNNING, i] += excess
    return value


class _Softmax(RowLoss):
    """The mean of −log p, for the chance p of each row's own class."""

    kernel = _gradient
    has_scratch = True
    takes_firth = True

    def __init__(self, y: Matrix, weights: Vector | None) -> None:
        rows, count = y.shape
        self.width = count - 1
        self.outputs = helmert(count)
        scratch = [np.zeros(rows)] * (_CLASSES + count - _LARGEST)
        super().__init__(weights, None, y.argmax(axis=1).astype(np.float64), *scratch)

    def _is_own(self) -> Matrix:
        return self.y == np.arange(self.width + 1)[:, None]

    def _own(self, values: Matrix) -> Matrix:
        return values[..., self.fold_strata(), np.arange(len(self.y))]

    def residuals(self, eta: Matrix) -> Matrix:
        return self._is_own() - softmax(self.outputs.T @ eta, axis=-2)

    def deviances(self, eta: Matrix) -> Matrix:
        return -2 * self._own(log_softmax(self.outputs.T @ eta, axis=-2))

    def row_losses(self, eta: Matrix, metric: str) -> Matrix:
        if metric == "error":  # Classes that tie share the guess, so their order plays no part.
            links = self.outputs.T @ eta
            guessed = (links >= links.max(axis=1, keepdims=True) - 1e-9).astype(float)
            return 1 - self._own(guessed) / guessed.sum(axis=1)
        if metric == "brier":
            return (self.residuals(eta) ** 2).sum(axis=1)
        return super().row_losses(eta, metric)

    def hessian(self, eta: Matrix) -> Hessian:
        return _SoftmaxHessian(softmax(self.outputs.T @ eta, axis=0), self.shares, self.outputs)

    def null_intercept(self) -> Vector:
        shares = np.bincount(self.fold_strata(), self.shares, self.width + 1)
        if not shares.all():
            raise self.infinite_intercept("One of the classes {}has no rows")
        return self.outputs @ np.log(shares)

    def fold_strata(self) -> Indices:
        return self.y.astype(np.int64)

    def pearson(self, eta: Matrix) -> float:
        return float(self.total * self.shares @ (exps(self.deviances(eta[None])[0] / 2) - 1))

    def likelihood_constant(self, dispersion: float) -> float:
        return 0.0

    def resistance(self, direction: Matrix) -> float:
        links = self.outputs.T @ direction
        return float((links.max(axis=0) - self._own(links)).max())

    @property
    def events(self) -> float:
        return float(np.bincount(self.fold_strata(), minlength=self.width + 1).min())


@dataclass(frozen=True)
class _SoftmaxHessian(Hessian):
    """Each row has its weight times diag(p) − ppᵀ, in the contrasts."""

    chances: Matrix  # A row for each class.
    shares: Vector
    contrasts: Matrix

    @property
    def diagonal(self) -> Matrix:
        variances = self.contrasts**2 @ self.chances - (self.contrasts @ self.chances) ** 2
        return self.shares * np.maximum(variances, 0.0)

    def times(self, directions: Matrix) -> Matrix:
        links = self.contrasts.T @ directions
        links -= (links * self.chances).sum(axis=1, keepdims=True)
        return self.contrasts @ (links * (self.chances * self.shares))

    def gram(self, columns: Columns) -> Matrix:
        """A class's own block is the sum of its blocks with the others, so nothing cancels."""
        blocks = self._between(columns)
        classes = np.arange(len(self.chances))
        blocks[:, classes, :, classes] = 0.0
        blocks[:, classes, :, classes] = -blocks.sum(axis=3).transpose(1, 0, 2)
        count = columns.count
        width = len(self.contrasts)
        halfway = blocks.reshape(-1, width + 1) @ -self.contrasts.T
        gram = self.contrasts @ halfway.reshape(count, width + 1, count * width)
        return gram.reshape(count * width, count * width)

    def _between(self, columns: Columns) -> Matrix:
        """Return Σ w·p_a·p_b·x_i·x_j at [i, a, j, b], for different classes a and b."""
        count = columns.count
        classes = len(self.chances)
        size = count * classes
        scaled = self.chances * np.sqrt(self.shares)
        blocks = np.zeros((count, classes, count, classes))
        if (values := columns.dense()) is None:
            for a, b in combinations(range(classes), 2):
                blocks[:, a, :, b] = blocks[:, b, :, a] = columns.gram(scaled[a] * scaled[b])
            return blocks
        length = max(256, CHUNK // max(size, 1))  # Fewer rows at a time would slow the product.
        for start in range(0, len(self.shares) if count else 0, length):
            run = slice(start, start + length)
            part = (values[:, None, run] * scaled[:, run]).reshape(size, -1)
            blocks += (part @ part.T).reshape(blocks.shape)
        return blocks
