"""The group norm: its value, proximal map, optimality residual and λ₀.

    Ω(β) = Σ K_j·[(1 − within)·‖β_j‖ + within·Σ ‖β_c‖/√size_j]

The inner sum is over the group's columns c, each with a coordinate per class or response. Ω is
infinite where a coordinate has the wrong sign. Both ``within`` and a sign can hold single
coordinates at zero inside a group that is not, and `_column_residuals` serves both.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector, runs
from grpgmc.compiling import inlined, inner, kernel
from grpgmc.norms import concave
from grpgmc.norms.concave import Concavity

NO_SIGNS = np.empty(0)


class Strength(NamedTuple):
    """The numbers that make the penalty out of the groups' weights."""

    lam: float
    ridge: float = 0.0  # Relative to λ.
    within: float = 0.0
    rate: float = 0.0  # This and the next are a `Concavity`.
    onset: float = 0.0
    width: int = 1


class GroupNorm(NamedTuple):
    """Group j is the coordinates ``bounds[j]:bounds[j + 1]``, and K_j is ``weights[j]``.

    A group of weight 0 is unpenalised. ``width`` coordinates in a row belong to one column.
    """

    bounds: Indices
    weights: Vector
    within: float = 0.0
    signs: Vector = NO_SIGNS  # 1, −1 or 0 for each coordinate, or empty.
    width: int = 1

    @property
    def is_plain(self) -> bool:
        """Whether only whole groups are held at zero."""
        return self.within == 0 and not len(self.signs)

    def sizes(self) -> Indices:
        """Return each group's number of coordinates."""
        return self.bounds[1:] - self.bounds[:-1]

    def owners(self, coordinates: Indices) -> Indices:
        """Return each coordinate's group."""
        return np.searchsorted(self.bounds, coordinates, side="right") - 1

    def norms(self, x: Matrix) -> Matrix:
        """Return each group's Euclidean norm, along the last axis."""
        if len(self.weights) == x.shape[-1]:
            return np.abs(x)
        return np.sqrt(np.add.reduceat(x * x, self.bounds[:-1], axis=-1))

    def steps(self, curvature: Vector) -> Vector:
        """Return the reciprocal of each group's mean curvature."""
        means = np.add.reduceat(curvature, self.bounds[:-1]) / self.sizes()
        return 1.0 / np.maximum(means, 1e-300)

    def restrict(self, groups: Indices) -> GroupNorm:
        """Return the norm on some of the groups, in the order given."""
        sizes = self.sizes()[groups]
        bounds = np.zeros(len(groups) + 1, np.int64)
        np.cumsum(sizes, out=bounds[1:])
        signs = self.signs[runs(self.bounds[groups], sizes)] if len(self.signs) else NO_SIGNS
        return GroupNorm(bounds, self.weights[groups], self.within, signs, self.width)

    def strength(self, ridge: float = 0.0, concavity: Concavity = Concavity()) -> Strength:  # noqa: B008
        """Return this norm's strength at λ = 0."""
        return Strength(0.0, float(ridge), float(self.within), *concavity, self.width)

    def residuals(
        self, strength: Strength, lambdas: Vector, at: Indices, z: Matrix, smooth: Matrix
    ) -> Matrix:
        """Return each group's `group_residual` over K_j, the larger of β's and v's: a row per λ.

        z is on the coordinates ``at``. It and the smooth parts are (λ, sides, coordinates).
        """
        out = np.full((len(lambdas), len(self.weights)), -np.inf)
        arrays = self.bounds, self.weights, self.signs, at, np.ascontiguousarray(z), smooth
        _residuals(strength[1:], np.array(lambdas), *arrays, out)
        return out

    def excess(self, smooth: Matrix, lam: float) -> Vector:
        """Return about how far λ must rise for each group to stay at zero; below 0, how far it
        can fall. The smooth parts are shaped (sides, coordinates)."""
        nothing = np.empty(0, np.int64), np.empty((1, 2, 0))
        return self.residuals(self.strength(), np.array([lam]), *nothing, smooth[None])[0]

    def lambda_max(self, gradient: Vector) -> float:
        """Return the smallest λ at which every penalised group is zero."""

        def excess(lam: float) -> float:
            return float(self.excess(gradient[None], lam)[self.weights > 0].max(initial=-lam))

        if self.is_plain:
            penalised = np.where(self.weights > 0, self.weights, np.inf)
            return float(np.max(self.norms(gradient) / penalised, initial=0.0))
        bound = excess(0.0)
        if self.within == 0 or bound == 0:
            return bound
        from scipy.optimize import brentq

        largest = 2 * bound * math.sqrt(self.sizes().max())
        return brentq(excess, 0.0, largest, xtol=1e-15 * bound)


@inlined
def levels(strength: Any, weight: float, size: int) -> tuple[float, float]:
    """Return what multiplies the norm of a group of ``size`` coordinates, and of each column."""
    level = strength.lam * weight
    if strength.within == 0.0:
        return level, 0.0
    return level * (1 - strength.within), level * strength.within / math.sqrt(size / strength.width)


@inlined
def group_value(strength: Any, weight: float, ridge: float, radius: float, z: Vector) -> float:
    """Return one group's penalty. Its norm is ``radius``, and ``ridge`` is r."""
    level, column_level = levels(strength, weight, len(z))
    total = concave.value(strength.rate, strength.onset, level, radius) + ridge * radius**2 / 2
    for start in range(0, len(z) if column_level > 0.0 else 0, strength.width):
        total += column_level * length(z[start : start + strength.width])
    return total


@inlined
def group_residual(
    strength: Any,
    weight: float,
    ridge: float,
    radius: float,
    z: Vector,
    signs: Vector,
    residual: Vector,
) -> float:
    """Add to one group's smooth part the subgradient that leaves least, and return its length.

    A group at zero that has room to spare returns about that room, negated.
    """
    level, column_level = levels(strength, weight, len(z))
    if radius > 0.0:
        pull = concave.slope(strength.rate, strength.onset, level, radius) / radius + ridge
        for i in range(len(z)):
            residual[i] += pull * z[i]
    room = 0.0
    if column_level > 0.0 or len(signs):
        room = _column_residuals(column_level, strength.width, z, signs, residual)
    size = length(residual)
    if radius > 0.0:
        return size
    kept = 1.0 - level / size if size > level else 0.0
    for i in range(len(z)):
        residual[i] *= kept
    return size - level - room


@inner
def _column_residuals(level: float, width: int, z: Vector, signs: Vector, out: Vector) -> float:
    """Add the best subgradients of the signs and of the columns' norms, and return the least
    room that a column has to spare. A coordinate held at zero is left with no residual."""
    for i in range(len(signs)):
        if z[i] == 0.0 and signs[i] * out[i] > 0.0:
            out[i] = 0.0
    room = level
    for start in range(0, len(z) if level > 0.0 else 0, width):
        column = z[start : start + width]
        residual = out[start : start + width]
        radius = length(column)
        size = length(residual)
        room = min(room, max(level - size, 0.0))
        for i in range(width):
            if radius > 0.0:
                residual[i] += level * column[i] / radius
            else:
                residual[i] *= 1.0 - level / size if size > level else 0.0
    return room


@inlined
def length(x: Vector) -> float:
    """Return ‖x‖."""
    if len(x) == 1:
        return abs(x[0])
    squares = 0.0
    for i in range(len(x)):
        squares += x[i] * x[i]
    return math.sqrt(squares)


@kernel
def _residuals(
    options: Any,
    lambdas: Vector,
    bounds: Indices,
    weights: Vector,
    signs: Vector,
    at: Indices,
    z: Matrix,
    smooth: Matrix,
    out: Matrix,
) -> None:
    point = np.zeros(smooth.shape[2])
    residual = np.zeros(smooth.shape[2])
    for k in range(len(lambdas)):
        strength = Strength(lambdas[k], *options)
        for side in range(smooth.shape[1]):
            for i in range(len(at)):
                point[at[i]] = z[k, side, i]
            _raise_to_residuals(
                strength, side, bounds, weights, signs, point, smooth[k, side], residual, out[k]
            )


@inner
def _raise_to_residuals(
    strength: Strength,
    side: int,
    bounds: Indices,
    weights: Vector,
    signs: Vector,
    z: Vector,
    smooth: Vector,
    room: Vector,
    out: Vector,
) -> None:
    is_plain = strength.within == 0.0 and len(signs) == 0
    for j in range(len(weights)):
        first = np.uint64(bounds[j])
        last = np.uint64(bounds[j + 1])
        weight = weights[j]
        squares = pull = 0.0
        if last - first == 1:
            squares = z[first] * z[first]
            pull = abs(smooth[first])
        else:
            for i in range(first, last):
                squares += z[i] * z[i]
                pull += smooth[i] * smooth[i]
            pull = math.sqrt(pull)
        size = pull - strength.lam * weight  # Right for nearly all groups of a wide problem.
        if squares != 0.0 or not is_plain:
            own = slice(bounds[j], bounds[j + 1])
            ridge = strength.lam * strength.ridge * (side == 0 and weight > 0.0)
            for i in range(first, last):
                room[i] = smooth[i]
            radius = math.sqrt(squares)
            size = group_residual(strength, weight, ridge, radius, z[own], signs[own], room[own])
        out[j] = max(out[j], size / (weight or 1.0)) if size < math.inf else math.inf


@inner
def largest_residual(
    z: Vector, gradient: Vector, bounds: Indices, weights: Vector, lam: float, room: Vector
) -> float:
    """Return the largest `group_residual` over K_j of a plain norm. ``room`` is overwritten."""
    worst = 0.0
    strength = Strength(lam, 0.0, 0.0, 0.0, 0.0, 1)
    for i in range(len(z)):
        room[i] = gradient[i]
    for j in range(len(weights)):
        own = slice(bounds[j], bounds[j + 1])
        size = group_residual(strength, weights[j], 0.0, length(z[own]), z[own], z[:0], room[own])
        worst = max(worst, size / weights[j])
    return worst


@inner
def group_prox(
    x: Vector, bounds: Indices, weights: Vector, scale: float, metric: Vector, out: Vector
) -> None:
    """Write the minimiser of ½ Σ metric_i·(z_i − x_i)² + scale·Ω(z) to ``out``, for a plain Ω."""
    for j in range(len(weights)):
        first = bounds[j]
        last = bounds[j + 1]
        threshold = scale * weights[j]
        squares = 0.0
        even = True
        for i in range(first, last):
            squares += (metric[i] * x[i]) ** 2
            even &= metric[i] == metric[first]
        if squares <= threshold * threshold:
            for i in range(first, last):
                out[i] = 0.0
        elif even:
            kept = 1 - threshold / np.sqrt(squares)
            for i in range(first, last):
                out[i] = kept * x[i]
        else:
            radius = _radius(x[first:last], metric[first:last], threshold)
            for i in range(first, last):
                out[i] = x[i] * metric[i] * radius / (metric[i] * radius + threshold)


@inner
def _radius(x: Vector, metric: Vector, threshold: float) -> float:
    """Return ‖z‖, the root r of φ(r) = Σ (d_i·x_i)²/(d_i·r + threshold)² = 1, with d the metric.

    1/√φ is concave and increasing, so Newton's method on it rises to the root from 0.
    """
    radius = 0.0
    for _ in range(100):
        value = 0.0
        slope = 0.0
        for i in range(len(x)):
            ratio = metric[i] / (metric[i] * radius + threshold)
            value += (ratio * x[i]) ** 2
            slope += (ratio * x[i]) ** 2 * ratio
        if value <= 1 + 1e-14:
            break
        radius += (np.sqrt(value) - 1) * value / slope
    return radius
