"""The unpenalised fit of any loss on some columns.

1. Replace the columns by an orthonormal basis of what the loss can tell apart, so that neither
   their units nor their correlations cost digits.
2. Take Newton steps, halved until the loss falls. With signs, a step solves a bounded
   least-squares problem.
3. The fit is finite if the steps vanish. It is infinite if a step is a direction along which no
   row's loss ever rises, which is what separation means (Albert and Anderson, 1984).
"""

import contextlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import lsq_linear

from grpgmc.arrays import Matrix, Vector
from grpgmc.families.base import Columns, Loss
from grpgmc.linalg import SINGULAR, cholesky
from grpgmc.matrix.dense import CHUNK, DenseColumns

_MOST_STEPS = 200  # A finite fit takes about 6, and a separated one about 30.
_SETTLED = (
    1e-7  # A step that moves no row's η by more than this is the last: the next is its square.
)
_UNRESISTED = 1e-8  # The share of a direction that may go the wrong way, by rounding.
_LONGEST_STEP = 10.0  # In η, unless η is larger. Beyond it the quadratic model says nothing.
_WELL_CONDITIONED = 1e-6  # Above this eigenvalue, correlations hold enough digits for a basis.
_DEPENDENT = 1e-12  # A singular value of columns of unit length that is zero but for rounding.
_UNSEEN = 1e-10  # A column of which the loss sees less than this share gets exactly 0.
_DAMPING = 1e-6  # Keeps a bounded step on dependent columns from following their rounding.
_FLATTEST = 1e-15  # Of the Hessian's largest eigenvalue. Smaller ones are rounding.


class Maximum(NamedTuple):
    """An unpenalised fit. If it is not finite, a point far on the way to infinity."""

    coef: Matrix  # A row for each column. If not unique, the least on columns of unit length.
    loss: float
    is_unique: bool
    is_finite: bool


def maximise(
    loss: Loss,
    columns: Columns,
    start: Matrix | None = None,
    signs: Vector | None = None,
    *,
    to_limit: bool = True,
) -> Maximum:
    """Maximise the likelihood. ``signs`` is 1, −1 or 0 for each column, where 0 leaves it free.

    A fit that is not finite goes on until its loss is at its limit, or without ``to_limit``
    stops as soon as that is proved.
    """
    basis = _basis(loss, columns)
    is_unique = basis.columns.count == columns.count
    if not basis.columns.count:
        value = _evaluate(loss, np.zeros((loss.width, len(loss.shares))))[1]
        return Maximum(np.zeros((columns.count, loss.width)), value, is_unique, True)
    bounds = None if signs is None or not np.any(signs) else np.asarray(signs)[:, None]
    found = None
    if start is not None:
        scaled = np.reshape(start, (-1, loss.width)) * basis.lengths[:, None]
        found = _descend(loss, basis, scaled, bounds, to_limit)
    if found is None or not found.is_certain:  # From far out, separation is lost in rounding.
        found = _descend(loss, basis, _null_start(loss, basis), bounds, to_limit)
    return Maximum(found.coef / basis.lengths[:, None], found.loss, is_unique, found.is_finite)


class _Basis(NamedTuple):
    """Orthonormal columns, and maps from and to the coefficients of columns of unit length."""

    columns: Columns
    lengths: Vector
    into: Matrix
    back: Matrix


@dataclass(frozen=True)
class _Combined:
    """Combinations of columns that are too large to form."""

    columns: Columns
    weights: Matrix  # A column for each combination.

    @property
    def count(self) -> int:
        return self.weights.shape[1]

    def times(self, coef: Matrix) -> Matrix:
        return self.columns.times(coef @ self.weights.T)

    def transposed_times(self, values: Matrix) -> Matrix:
        return self.columns.transposed_times(values) @ self.weights

    def gram(self, weights: Vector) -> Matrix:
        return self.weights.T @ self.columns.gram(weights) @ self.weights

    def dense(self) -> None:
        return None


def _combined(columns: Columns, weights: Matrix) -> Columns:
    values = columns.dense()
    return _Combined(columns, weights) if values is None else DenseColumns(weights.T @ values)


def _basis(loss: Loss, columns: Columns) -> _Basis:
    if not columns.count:
        return _Basis(columns, np.ones(0), np.eye(0), np.eye(0))
    values = columns.dense() if loss.ignores_constants else None
    if values is not None and np.any(np.abs(values @ loss.shares) > 1e-9 * np.ptp(values, axis=1)):
        values = values - values[:, :1]  # A constant column becomes exactly 0.
        values -= (values @ loss.shares)[:, None]
        columns = DenseColumns(values)
    gram = columns.gram(loss.shares)
    lengths = np.sqrt(np.where(np.diagonal(gram) > 0, np.diagonal(gram), 1.0))
    gram = gram / lengths / lengths[:, None]
    into = cholesky(gram, _WELL_CONDITIONED)
    is_conditioned = into is not None
    if into is not None:
        back = lapack.dtrtri(into)[0]
    else:
        if (values := columns.dense()) is None:
            squares, vectors = np.linalg.eigh(gram)
            roots = np.sqrt(squares[squares > SINGULAR])
            right = vectors.T[squares > SINGULAR]
        else:
            triangle = np.linalg.qr((values * np.sqrt(loss.shares)).T, mode="r")
            _, roots, right = np.linalg.svd(triangle / lengths, full_matrices=False)
            kept = roots > _DEPENDENT * roots[0]
            roots = roots[kept]
            right = right[kept]
        into = roots[:, None] * right
        back = right.T / roots
    weights = back / lengths[:, None]
    is_large = is_conditioned and columns.count * len(loss.shares) > CHUNK  # Spare it a copy.
    columns = _Combined(columns, weights) if is_large else _combined(columns, weights)
    if loss.ignores_constants and columns.count:
        hessian = loss.hessian(-loss.offset[None])
        gram = hessian.gram(columns)
        least = SINGULAR * hessian.diagonal.sum()
        if cholesky(gram, least) is None:
            curvatures, vectors = np.linalg.eigh(gram)
            seen = vectors[:, curvatures > least]
            into = seen.T @ into
            columns = _combined(columns, seen)
            back = np.linalg.pinv(into, _DEPENDENT)
            back[np.linalg.norm(into, axis=0) < _UNSEEN] = 0.0
    return _Basis(columns, lengths, into, back)


def _newton(hessian: Matrix, gradient: Vector) -> tuple[Matrix, Vector, Vector, bool]:
    """Return R and z of the model ‖R·step − z‖², its minimiser, and whether R is well resolved."""
    root = cholesky(hessian, SINGULAR * max(np.diagonal(hessian).max(), 1.0))
    if root is not None:
        pull = lapack.dtrtrs(root, -gradient, trans=1)[0]
        return root, pull, lapack.dtrtrs(root, pull)[0], True
    curvatures, vectors = np.linalg.eigh(hessian)
    roots = np.sqrt(np.maximum(curvatures, max(_FLATTEST * curvatures[-1], 1e-100)))
    pull = -(gradient @ vectors) / roots
    return (vectors * roots).T, pull, vectors @ (pull / roots), False


def _null_start(loss: Loss, basis: _Basis) -> Matrix:
    """Return the coefficients nearest to the null fit, or zeros if those fit better."""
    zeros = np.zeros((len(basis.back), loss.width))
    with contextlib.suppress(ValueError):  # Infinite intercepts are left for the steps to find.
        coef = basis.columns.transposed_times(loss.null_intercept()[:, None] * loss.shares)
        eta = basis.columns.times(coef)
        if np.less(*loss.gradients(np.stack([eta, 0 * eta]))[1]):
            return basis.back @ coef.T
    return zeros


class _Descent(NamedTuple):
    coef: Matrix
    loss: float
    is_finite: bool
    is_certain: bool


def _descend(
    loss: Loss, basis: _Basis, coef: Matrix, signs: Matrix | None, to_limit: bool
) -> _Descent:
    columns = basis.columns
    back = basis.back
    coef = back @ (basis.into @ coef) if signs is None else np.where(signs * coef < 0, 0.0, coef)
    eta = columns.times((basis.into @ coef).T)
    gradient, value = _evaluate(loss, eta)
    first_value = value
    is_separated = False
    idle = 0
    for count in range(_MOST_STEPS):
        slopes = columns.transposed_times(gradient).T.ravel()
        root, pull, move, is_resolved = _newton(loss.hessian(eta).gram(columns), slopes)
        if signs is None:
            move = move.reshape(-1, loss.width)
            step = back @ move
        else:
            model = root @ np.kron(basis.into, np.eye(loss.width))
            step = _bounded_step(model, pull, coef, signs)
            move = basis.into @ step
        change = columns.times(move.T)
        reach = np.abs(change).max()
        size = np.abs(eta).max()
        if count == 1 if loss.is_quadratic else reach < _SETTLED * max(1.0, 1e-3 * size):
            value = _evaluate(loss, eta + change)[1]
            return _Descent(coef + step, value, not is_separated, is_separated or is_resolved)
        if not (is_separated or loss.is_quadratic):
            may_go_on = signs is None or (signs * step).min() >= -_UNRESISTED * np.abs(step).max()
            is_separated = (may_go_on and _recedes(loss, change)) or _recedes(loss, eta)
        length = 1.0 if loss.is_quadratic else min(1.0, max(_LONGEST_STEP, size) / reach)
        # A partial likelihood is a difference of terms as large as η, and has their rounding.
        rounding = 1e-13 * (value + first_value) + 1e-16 * size * loss.ignores_constants
        slack = np.inf if loss.is_quadratic else rounding
        while (trial := _evaluate(loss, eta + length * change))[1] > value + slack:
            if (length := length / 2) * reach < _SETTLED**2:
                break
        idle = idle + 1 if value - trial[1] <= slack else 0
        coef = coef + length * step
        eta = eta + length * change
        gradient, value = trial
        if idle > (0 if is_separated else 20) or (is_separated and not to_limit):
            break
    # Without a proof either way: rounding leaves short steps, and separation steps of about 1.
    return _Descent(coef, value, bool(reach < 0.01 and not is_separated), is_separated)


def _evaluate(loss: Loss, eta: Matrix) -> tuple[Matrix, float]:
    gradients, values = loss.gradients(eta[None])
    return gradients[0], float(values[0])


def _recedes(loss: Loss, direction: Matrix) -> bool:
    """Tell whether the loss keeps falling, however far η goes in a direction."""
    resistance = loss.resistance(direction)
    reach = np.abs(direction).max()
    return bool(resistance < _UNRESISTED * reach and loss.resistance(-direction) > 1e-3 * reach)


def _bounded_step(model: Matrix, pull: Vector, coef: Matrix, signs: Matrix) -> Matrix:
    """Minimise ‖model·step − pull‖ over the steps that leave the coefficients their signs."""
    low = np.where(signs > 0, -coef, -np.inf)
    high = np.where(signs < 0, -coef, np.inf)
    size = np.linalg.norm(pull) or 1.0  # The solver's tolerances are absolute.
    lengths = np.linalg.norm(model, axis=0)
    lengths = np.where(lengths > _DEPENDENT * lengths.max(), lengths, lengths.max())
    model = model / lengths
    pull = pull / size
    scale = lengths / size
    if len(model) < len(scale):
        model = np.vstack([model, _DAMPING * np.eye(len(scale))])
        pull = np.pad(pull, (0, len(scale)))
    bounds = low.ravel() * scale, high.ravel() * scale
    best = lsq_linear(model, pull, bounds, "bvls", 1e-14, max_iter=10 * len(scale))
    step = np.clip((best.x / scale).reshape(coef.shape), low, high)
    return np.where(best.active_mask.reshape(coef.shape) != 0, -coef, step)
