"""The Newton matrix of the two conditions, where it is too large to factor, and its solution.

It is solved by GMRES (Saad and Schultz, 1986). The preconditioner keeps the penalty's curvature
exactly, and the loss's among some coordinates, the *heads*. For the rest, the *tails*, it keeps
the loss's diagonal. That suits a curve or a surface, whose columns fall in variance: beyond the
first few, the penalty's curvature is the larger.

Vectors have the shape (vectors, sides, coordinates), with β and then any v.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.compiling import kernel
from grpgmc.norms.curvature import PenaltyHessian

# Of a coordinate's own. It keeps copies of a column from a singular factor, in single precision.
LEAST_CURVATURE = 1e-5
ROUNDING = 1e-6  # Added to the scaled diagonal. Along a tiny group, rounding leaves nothing else.


class LossHessian(NamedTuple):
    """The derivative of the smooth parts, at one point."""

    times: Callable[[Matrix], Matrix]  # Gives the change in g(β) and in any gap.
    diagonal: Vector  # Roughly, and the same at β and v.
    # The same on the rows. Vectors on a run of whole groups have predictors, each flattened.
    predictors: Callable[[slice, Matrix], Matrix]
    weighted: Callable[[int, Matrix], Matrix]  # Multiplies those by the Hessian at β or at v.


class Head(NamedTuple):
    """Some coordinates, and the loss's Hessian among them."""

    places: Indices
    hessian: Matrix

    def on(self, coordinates: Indices) -> Head:
        """Return the part that is among some increasing coordinates, by its places in those."""
        kept = np.isin(self.places, coordinates)
        return Head(coordinates.searchsorted(self.places[kept]), self.hessian[kept][:, kept])


NO_HEAD = Head(np.empty(0, np.int64), np.empty((0, 0)))


def mixing_of(theta: float) -> Matrix:
    """Return the multiples of the loss's Hessian in the Newton matrix, by sides."""
    return np.array([[1 - theta, theta], [-theta, theta]]) if theta else np.ones((1, 1))


class Preconditioner:
    """The inverse of the Newton matrix if the tails were orthogonal to all else.

    A group's penalty is a diagonal plus f·zzᵀ on each side. With α = zᵀx, its tail is
    x = W(b − z·f·α), where W inverts each coordinate's system of β and v. That leaves its head
    f·(I + Tf)⁻¹ in place of f, where T = Σ zWz over the tail.
    """

    def __init__(
        self, theta: float, diagonal: Vector, penalties: Sequence[PenaltyHessian], head: Head
    ) -> None:
        sides = len(penalties)
        mixing = mixing_of(theta)
        self._bounds = penalties[0].terms[0].bounds
        self._sizes = np.diff(self._bounds)
        moving = np.array([side.moving for side in penalties])
        self._z = z = np.array([side.z for side in penalties]) * moving
        diagonal = diagonal.copy()
        diagonal[head.places] = np.diagonal(head.hessian)
        added = np.array([side.diagonal for side in penalties]) + LEAST_CURVATURE * diagonal
        factors = np.array([side.terms[0].factors[self._bounds[:-1]] for side in penalties])

        in_tail = moving.copy()
        in_tail[:, head.places] = False
        pairs = mixing[:, :, None] * diagonal * in_tail * in_tail[:, None]
        pairs[range(sides), range(sides)] += np.where(in_tail, added, 1.0)
        self._tail = _inverses(pairs) * in_tail
        tails = self._sums(z[:, None] * self._tail * z)
        self._left = factors[:, None] * _inverses(np.eye(sides)[:, :, None] + tails * factors)

        side, row = moving[:, head.places].nonzero()
        place = head.places[row]
        self._head = side, place
        group = self._bounds.searchsorted(place, side="right") - 1
        self._scale = 1 / np.sqrt(diagonal[place] + added[side, place] + 1e-300)
        matrix = np.empty((len(row), len(row)), np.float32)
        entries = side, row, group, z[side, place], added[side, place], self._scale
        _assemble(head.hessian, mixing, self._left, entries, matrix)
        self._factor = linalg.lu_factor(matrix.T, True, False) if len(row) else None

    def __call__(self, b: Matrix) -> Matrix:
        x = _mixed(self._tail, b)
        if self._factor is not None:
            side, place = self._head
            right = ((b - self._pull(x))[:, side, place] * self._scale).astype(np.float32)
            solved = linalg.lu_solve(self._factor, right.T, 1, True, False).T
            x[:, side, place] = solved * self._scale
        return x - _mixed(self._tail, self._pull(x))

    def _pull(self, x: Matrix) -> Matrix:
        return self._z * np.repeat(_mixed(self._left, self._sums(self._z * x)), self._sizes, axis=2)

    def _sums(self, values: Matrix) -> Matrix:
        return np.add.reduceat(values, self._bounds[:-1], axis=-1)


@kernel
def _assemble(
    hessian: Matrix, mixing: Matrix, left: Matrix, entries: tuple, out: np.ndarray
) -> None:
    """Write the heads' Newton matrix, scaled to a diagonal near 1."""
    side, row, group, z, added, scale = entries
    for a in range(len(row)):
        for b in range(len(row)):
            value = mixing[side[a], side[b]] * hessian[row[a], row[b]]
            if group[a] == group[b]:
                value += z[a] * z[b] * left[side[a], side[b], group[a]] + added[a] * (a == b)
            out[a, b] = value * scale[a] * scale[b] + ROUNDING * (a == b)


def newton_product(
    theta: float, loss_times: Callable[[Matrix], Matrix], penalties: Sequence[PenaltyHessian]
) -> Callable[[Matrix], Matrix]:
    """Return the product with the Newton matrix, from `LossHessian.times`."""
    moving = np.array([side.moving for side in penalties])

    def times(x: Matrix) -> Matrix:
        product = loss_times(x)
        product[:, 1:] *= theta
        product[:, :1] += product[:, 1:].sum(axis=1, keepdims=True)
        for k, side in enumerate(penalties):
            product[:, k] += side.times(x[:, k])
        return product * moving

    return times


def solution(
    times: Callable[[Matrix], Matrix],
    b: Matrix,
    tolerance: float,
    preconditioner: Callable[[Matrix], Matrix],
    most: int,
) -> tuple[Matrix, bool]:
    """Return x with ‖Jx − b‖ ≤ tolerance·‖b‖ and True, or the best after ``most`` products."""
    # SciPy's GMRES takes two more products, to check its start and its result: a third more here.
    # This is the flexible form (Saad, 1993), since the preconditioner rounds.
    if not (size := np.linalg.norm(b)):
        return b, True
    basis = np.empty((most + 1, b.size))
    steps = np.empty((most, *b.shape))
    basis[0] = b.ravel() / size
    hessenberg = np.zeros((most + 1, most))
    normal = np.eye(most + 1)[0]  # Orthogonal to its columns, so the residual is 1/‖normal‖.
    for count in range(1, most + 1):
        steps[count - 1] = preconditioner(basis[count - 1].reshape(b.shape))
        new = times(steps[count - 1]).ravel()
        shares = basis[:count] @ new
        new -= shares @ basis[:count]
        length = np.linalg.norm(new) + 1e-300
        hessenberg[: count + 1, count - 1] = *shares, length
        normal[count] = -(normal[:count] @ shares) / length
        if is_solved := not np.linalg.norm(normal) < 1 / tolerance:
            break
        basis[count] = new / length
    known = np.nan_to_num(hessenberg[: count + 1, :count])
    weights = np.linalg.lstsq(known, np.eye(count + 1)[0])[0]
    return size * np.tensordot(weights, steps[:count], 1), is_solved


def _inverses(matrices: Matrix) -> Matrix:
    """Invert matrices of side 1 or 2, shaped (sides, sides, count)."""
    if len(matrices) == 1:
        return 1 / matrices
    (a, b), (c, d) = matrices
    return np.array([[d, -b], [-c, a]]) / (a * d - b * c)


def _mixed(matrices: Matrix, x: Matrix) -> Matrix:
    """Multiply each coordinate's sides by its own matrix."""
    product = matrices[:, 0] * x[:, :1]
    return product if len(matrices) == 1 else product + matrices[:, 1] * x[:, 1:]
