"""The unpenalised fit of any loss: at λ = 0, for a null model, a test or a refit.

1. Replace the columns by an orthonormal basis.
2. Take Newton steps, halved until the loss falls. With signs, a step solves a bounded
   least-squares problem. For a test, it leaves some combinations of the coefficients as they are.
3. The fit is finite if the steps vanish. It is infinite if a step is a direction along which no
   row's loss ever rises, which is what separation means (Albert and Anderson, 1984).
"""

import contextlib
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import lsq_linear

from grpgmc.arrays import Matrix, Vector
from grpgmc.families.base import Columns, Loss
from grpgmc.families.firth import with_firths_penalty
from grpgmc.families.orthonormal import DEPENDENT, orthonormal
from grpgmc.linalg import SINGULAR, cholesky

_MOST_STEPS = 200  # A finite fit takes about 6, and a separated one about 30.
_SETTLED = 1e-7  # A step that moves no η by more than this is the last: the next is its square.
_UNRESISTED = 1e-8  # The share of a direction that may go the wrong way, by rounding.
_LONGEST_STEP = 10.0  # In η, unless η is larger. Beyond it the quadratic model says nothing.
_DAMPING = 1e-6  # Keeps a bounded step on dependent columns from following their rounding.
_FLATTEST = 1e-15  # Of the Hessian's largest eigenvalue. Smaller ones are rounding.
_STALE = 0.1  # An old Hessian serves while each step leaves less than this share of the fall.
_STRETCH = 2.0  # The most by which the last step's curvature may lengthen or shorten the next.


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
    basis = orthonormal(loss, columns)
    is_unique = basis.columns.count == columns.count
    if not basis.columns.count:
        value = evaluate(loss, np.zeros((loss.width, len(loss.shares))))[1]
        return Maximum(np.zeros((columns.count, loss.width)), value, is_unique, True)

    held = _unseen(loss, basis.columns)
    is_unique &= held is None

    def from_point(coef: Matrix) -> Reached:
        if signs is None or not np.any(signs):
            found = descend(loss, basis.columns, basis.into @ coef, to_limit=to_limit, held=held)
            return found._replace(coef=basis.back @ found.coef)
        bounds = _Bounds(np.asarray(signs)[:, None], basis.into)
        coef = np.where(bounds.signs * coef < 0, 0.0, coef)
        return descend(loss, basis.columns, coef, bounds=bounds, to_limit=to_limit)

    found = None
    if start is not None:
        found = from_point(np.reshape(start, (-1, loss.width)) * basis.lengths[:, None])
    if found is None or not found.is_certain:  # From far out, separation is lost in rounding.
        found = from_point(basis.back @ null_start(loss, basis.columns))
    return Maximum(found.coef / basis.lengths[:, None], found.loss, is_unique, found.is_finite)


def _unseen(loss: Loss, columns: Columns) -> Matrix | None:
    """Return the directions that one cause's loss cannot see and another's can, if there are any.

    A level whose rows all leave before a cause's first event is one.
    """
    if loss.width == 1 or not loss.ignores_constants:
        return None
    hessian = loss.hessian(np.tile(-loss.offset, (loss.width, 1)))
    curvatures, vectors = np.linalg.eigh(hessian.gram(columns))
    is_unseen = curvatures < SINGULAR * hessian.diagonal.sum()
    return vectors.T[is_unseen] if is_unseen.any() else None


def null_start(loss: Loss, columns: Columns) -> Matrix:
    """Return orthonormal columns' coefficients nearest to the null fit, or zeros if better."""
    with contextlib.suppress(ValueError):  # Infinite intercepts are left for the steps to find.
        coef = columns.transposed_times(loss.null_intercept()[:, None] * loss.shares)
        eta = columns.times(coef)
        if np.less(*loss.gradients(np.stack([eta, 0 * eta]))[1]):
            return coef.T
    return np.zeros((columns.count, loss.width))


def evaluate(loss: Loss, eta: Matrix) -> tuple[Matrix, float]:
    """Return a loss's gradient and value at one predictor."""
    gradients, values = loss.gradients(eta[None])
    return gradients[0], float(values[0])


class Information(NamedTuple):
    """A Hessian as RᵀR, with its eigenvalues raised to a floor."""

    root: Matrix
    whitener: Matrix  # The inverse of R.
    flat: Matrix  # The eigenvectors that were raised, in columns.
    is_resolved: bool  # Whether it is far from singular.

    @classmethod
    def of(cls, hessian: Matrix, floor: float = 0.0) -> Self:
        """Factorise a Hessian."""
        root = cholesky(hessian, max(floor, SINGULAR * max(np.diagonal(hessian).max(), 1.0)))
        if root is not None:
            return cls(root, lapack.dtrtri(root)[0], hessian[:, :0], True)
        curvatures, vectors = np.linalg.eigh(hessian)
        floor = max(floor, _FLATTEST * curvatures[-1], 1e-100)
        roots = np.sqrt(np.maximum(curvatures, floor))
        return cls((vectors * roots).T, vectors / roots, vectors[:, curvatures < floor], False)


class Reached(NamedTuple):
    """Where the steps ended."""

    coef: Matrix
    loss: float
    is_finite: bool
    is_certain: bool


class _Bounds(NamedTuple):
    """Signs for the coefficients of columns that are not the orthonormal ones."""

    signs: Matrix
    into: Matrix


def descend(
    loss: Loss,
    columns: Columns,
    coef: Matrix,
    *,
    bounds: _Bounds | None = None,
    to_limit: bool = True,
    firth: bool = False,
    held: Matrix | None = None,
    enough: float = 0.0,
    information: Information | None = None,
) -> Reached:
    """Minimise a loss on orthonormal columns, from a start with a row for each.

    ``firth`` adds Firth's penalty, and the products of the flat coefficients with the rows of
    ``held`` stay as they are. With ``enough`` only the loss is wanted, to within that: separation
    is not looked for, and a Hessian, at first ``information``, is kept while it serves. So a fit
    near a known one costs a few gradients.
    """
    objective = partial(with_firths_penalty, loss, columns) if firth else partial(evaluate, loss)
    eta = columns.times((coef if bounds is None else bounds.into @ coef).T)
    gradient, value = objective(eta)
    first_value = value
    is_separated = False
    idle = 0
    fall = np.inf
    stretch = 1.0
    for count in range(_MOST_STEPS):
        slopes = columns.transposed_times(gradient).T.ravel()
        pull = None if information is None or not enough else _pull(information, slopes, held)
        if information is None or pull is None or pull @ pull / 2 > _STALE * fall:
            information = Information.of(loss.hessian(eta).gram(columns))
            pull = _pull(information, slopes, held)
        fall = float(pull @ pull / 2)  # What a whole step promises.
        if bounds is None:
            step = move = stretch * (information.whitener @ pull).reshape(-1, loss.width)
        else:
            model = information.root @ np.kron(bounds.into, np.eye(loss.width))
            step = _bounded_step(model, pull, coef, bounds.signs)
            move = bounds.into @ step
        if fall < enough:
            return Reached(coef + step, value - fall, True, True)
        change = columns.times(move.T)
        reach = np.abs(change).max()
        size = np.abs(eta).max()
        if count == 1 if loss.is_quadratic else reach < _SETTLED * max(1.0, 1e-3 * size):
            value = objective(eta + change)[1]
            is_certain = is_separated or information.is_resolved
            return Reached(coef + step, value, not is_separated, is_certain)
        if not (is_separated or loss.is_quadratic or enough):
            against = 0.0 if bounds is None else -(bounds.signs * step).min()
            may_go_on = against <= _UNRESISTED * np.abs(step).max()
            is_separated = (may_go_on and _recedes(loss, change)) or _recedes(loss, eta)
        length = 1.0 if loss.is_quadratic else min(1.0, max(_LONGEST_STEP, size) / reach)
        # A partial likelihood is a difference of terms as large as η, and has their rounding.
        rounding = 1e-13 * (abs(value) + abs(first_value)) + 1e-16 * size * loss.ignores_constants
        slack = np.inf if loss.is_quadratic else rounding
        while (trial := objective(eta + length * change))[1] > value + slack:
            if (length := length / 2) * reach < _SETTLED**2:
                break
        if enough:  # The Hessian is not exact, so learn its scale (Barzilai and Borwein, 1988).
            ratio = np.vdot(trial[0] - gradient, change) / (2 * fall * length * stretch**2)
            stretch = 1 / np.clip(ratio, 1 / _STRETCH, _STRETCH)
        idle = idle + 1 if value - trial[1] <= slack else 0
        coef = coef + length * step
        eta = eta + length * change
        gradient, value = trial
        if idle > (0 if is_separated else 20) or (is_separated and not to_limit):
            break
    # Without a proof either way: rounding leaves short steps, and separation steps of about 1.
    return Reached(coef, value, bool(reach < 0.01 and not is_separated), is_separated)


def _pull(information: Information, slopes: Vector, held: Matrix | None) -> Vector:
    """Return R times the Newton step."""
    pull = -slopes @ information.whitener
    if held is None:
        return pull
    barred = np.linalg.qr((held @ information.whitener).T)[0]
    return pull - barred @ (pull @ barred)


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
    lengths = np.where(lengths > DEPENDENT * lengths.max(), lengths, lengths.max())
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
