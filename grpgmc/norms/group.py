"""The group norm: its value, proximal map, optimality residual and λ₀.

    Ω(β) = Σ K_j·[(1 − within_j)·‖β_j‖ + within_j·Σ ‖β_c‖/√size_j]

The inner sum is over the group's columns c, each with a coordinate per class or response. Ω is
infinite where a coordinate has the wrong sign. Both ``within`` and a sign can hold single
coordinates at zero inside a group that is not, and `_column_residuals` serves both.
The penalty is λΩ, or its concave form, plus λ·Σ ridge_j·‖β_j‖²/2.
"""

import math
from typing import NamedTuple

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector, runs
from grpgmc.compiling import inlined, inner, kernel
from grpgmc.norms import concave
from grpgmc.norms.concave import Concavity

NO_SIGNS = np.empty(0)


class Strength(NamedTuple):
    """One group's penalty at one λ."""

    level: float  # What multiplies the group's norm,
    column_level: float  # each column's norm,
    ridge: float  # and half of the group's squared norm.
    concavity: Concavity
    width: int


class GroupNorm(NamedTuple):
    """Group j is the coordinates ``bounds[j]:bounds[j + 1]``, and K_j is ``weights[j]``.

    A group of weight 0 is unpenalised. ``width`` coordinates in a row belong to one column.
    """

    bounds: Indices
    weights: Vector
    within: Vector  # Each group's share of the penalty on single columns.
    ridges: Vector  # Relative to λ. NaN stands for the fit's, until `completed` puts that in.
    relief: Vector  # The share of its pull that GMC, MCP or SCAD gives back. It scales v's K_j.
    signs: Vector = NO_SIGNS  # 1, −1 or 0 for each coordinate, or empty.
    width: int = 1
    concavity: Concavity = Concavity()

    @classmethod
    def plain(cls, bounds: Indices, weights: Vector) -> GroupNorm:
        """Return the group lasso's norm."""
        count = len(weights)
        return cls(bounds, weights, np.zeros(count), np.zeros(count), np.ones(count))

    def completed(self, ridge: float, unit: float, concavity: Concavity) -> GroupNorm:
        """Return the norm with a fit's options. Every ridge is divided by the response's unit."""
        ridges = np.where(np.isnan(self.ridges), ridge, self.ridges) / unit
        return self._replace(ridges=ridges, concavity=concavity)

    def widened(self, width: int, n_free: int = 0) -> GroupNorm:
        """Return a norm on columns as one on coordinates, after a group of unpenalised columns."""
        bounds = self.bounds
        by_group = [self.weights, self.within, self.ridges, self.relief]
        signs = self.signs
        if n_free:
            bounds = np.append(0, bounds + n_free)
            by_group = [np.append(0.0, each) for each in by_group]
            signs = np.append(np.zeros(n_free), signs) if len(signs) else signs
        weights, within, ridges, relief = by_group
        signs = np.repeat(signs, width)
        return GroupNorm(bounds * width, weights, within, ridges, relief, signs, width)

    @property
    def is_plain(self) -> bool:
        """Whether only whole groups are held at zero."""
        return not (len(self.signs) or self.within.any())

    @property
    def lacks_ridge(self) -> bool:
        """Whether some penalised group has no ridge."""
        return not self.ridges[self.weights > 0].all()

    @property
    def fields(self) -> tuple:
        """Its numbers in a plain tuple, which a kernel reads much faster than a named one."""
        return (*self[:-1], self.concavity.rate, self.concavity.onset)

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
        by_group = (
            self.weights[groups],
            self.within[groups],
            self.ridges[groups],
            self.relief[groups],
        )
        return GroupNorm(bounds, *by_group, signs, self.width, self.concavity)

    def residuals(self, lambdas: Vector, at: Indices, z: Matrix, smooth: Matrix) -> Matrix:
        """Return each group's `group_residual` over K_j, the larger of β's and v's: a row per λ.

        z is on the coordinates ``at``. It and the smooth parts are (λ, sides, coordinates).
        """
        out = np.full((len(lambdas), len(self.weights)), -np.inf)
        _residuals(self.fields, np.array(lambdas), at, np.ascontiguousarray(z), smooth, out)
        return out

    def excess(self, smooth: Matrix, lam: float) -> Vector:
        """Return about how far λ must rise for each group to stay at zero; below 0, how far it
        can fall. The smooth parts are shaped (sides, coordinates)."""
        nothing = np.empty(0, np.int64), np.empty((1, 2, 0))
        return self.residuals(np.array([lam]), *nothing, smooth[None])[0]

    def lambda_max(self, gradient: Vector) -> float:
        """Return the smallest λ at which every penalised group is zero."""

        def excess(lam: float) -> float:
            return float(self.excess(gradient[None], lam)[self.weights > 0].max(initial=-lam))

        if self.is_plain:
            penalised = np.where(self.weights > 0, self.weights, np.inf)
            return float(np.max(self.norms(gradient) / penalised, initial=0.0))
        bound = excess(0.0)
        if bound == 0 or not self.within.any():
            return bound
        from scipy.optimize import brentq

        largest = 2 * bound * math.sqrt(self.sizes().max())
        return brentq(excess, 0.0, largest, xtol=1e-15 * bound)


@inlined
def levels(level: float, within: float, size: int, width: int) -> tuple[float, float]:
    """Split λK between the norm of a group of ``size`` coordinates and that of each column."""
    if within == 0.0:
        return level, 0.0
    return level * (1 - within), level * within / math.sqrt(size / width)


@inlined
def group_value(strength: Strength, radius: float, z: Vector) -> float:
    """Return one group's penalty. Its norm is ``radius``."""
    level, column_level, ridge, concavity, width = strength
    total = concave.value(concavity, level, radius) + ridge * radius**2 / 2
    for start in range(0, len(z) if column_level > 0.0 else 0, width):
        total += column_level * length(z[start : start + width])
    return total


@inlined
def group_residual(
    strength: Strength, radius: float, z: Vector, signs: Vector, residual: Vector
) -> float:
    """Add to one group's smooth part the subgradient that leaves least, and return its length.

    A group at zero that has room to spare returns about that room, negated.
    """
    level, column_level, ridge, concavity, width = strength
    if radius > 0.0:
        pull = concave.slope(concavity, level, radius) / radius + ridge
        for i in range(len(z)):
            residual[i] += pull * z[i]
    room = 0.0
    if column_level > 0.0 or len(signs):
        room = _column_residuals(column_level, width, z, signs, residual)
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
    fields: tuple, lambdas: Vector, at: Indices, z: Matrix, smooth: Matrix, out: Matrix
) -> None:
    bounds, weights, within, ridges, relief, signs, width, rate, onset = fields
    concavity = Concavity(rate, onset, 1.0)
    norm = GroupNorm(bounds, weights, within, ridges, relief, signs, width, concavity)
    point = np.zeros(smooth.shape[2])
    residual = np.zeros(smooth.shape[2])
    for k in range(len(lambdas)):
        for side in range(smooth.shape[1]):
            for i in range(len(at)):
                point[at[i]] = z[k, side, i]
            _raise_to_residuals(norm, lambdas[k], side, point, smooth[k, side], residual, out[k])


@inner
def _raise_to_residuals(
    norm: GroupNorm, lam: float, side: int, z: Vector, smooth: Vector, room: Vector, out: Vector
) -> None:
    bounds, weights, within, ridges, relief, signs, width, concavity = norm
    for j in range(len(weights)):
        first = np.uint64(bounds[j])
        last = np.uint64(bounds[j + 1])
        weight = weights[j] * (relief[j] if side else 1.0)
        squares = pull = 0.0
        if last - first == 1:
            squares = z[first] * z[first]
            pull = abs(smooth[first])
        else:
            for i in range(first, last):
                squares += z[i] * z[i]
                pull += smooth[i] * smooth[i]
            pull = math.sqrt(pull)
        size = pull - lam * weight  # Right for nearly all groups of a wide problem.
        if squares != 0.0 or len(signs) or within[j] > 0.0:
            own = slice(bounds[j], bounds[j + 1])
            level, column_level = levels(lam * weight, within[j], bounds[j + 1] - bounds[j], width)
            ridge = lam * ridges[j] if side == 0 and lam > 0.0 else 0.0
            for i in range(first, last):
                room[i] = smooth[i]
            easing = Concavity(concavity.rate, concavity.onset, relief[j])
            strength = Strength(level, column_level, ridge, easing, width)
            size = group_residual(strength, math.sqrt(squares), z[own], signs[own], room[own])
        out[j] = max(out[j], size / (weight or 1.0)) if size < math.inf else math.inf


@inner
def largest_residual(
    z: Vector, gradient: Vector, bounds: Indices, weights: Vector, lam: float, room: Vector
) -> float:
    """Return the largest `group_residual` over K_j of a plain norm. ``room`` is overwritten."""
    worst = 0.0
    for i in range(len(z)):
        room[i] = gradient[i]
    for j in range(len(weights)):
        own = slice(bounds[j], bounds[j + 1])
        strength = Strength(lam * weights[j], 0.0, 0.0, Concavity(0.0, 0.0, 1.0), 1)
        size = group_residual(strength, length(z[own]), z[own], z[:0], room[own])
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
