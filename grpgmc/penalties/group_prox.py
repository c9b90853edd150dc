"""The proximal map of the group norm, and the distance from its subdifferential."""

import numpy as np

from grpgmc.arrays import Indices, Vector
from grpgmc.compiling import inner


@inner
def group_prox(
    x: Vector, bounds: Indices, weights: Vector, scale: float, metric: Vector, out: Vector
) -> None:
    """Write the minimiser of ½ Σ metric_i·(z_i − x_i)² + scale·Ω(z) to ``out``."""
    for j in range(len(weights)):
        first, last, threshold = bounds[j], bounds[j + 1], scale * weights[j]
        squares, even = 0.0, True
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
        value, slope = 0.0, 0.0
        for i in range(len(x)):
            ratio = metric[i] / (metric[i] * radius + threshold)
            value += (ratio * x[i]) ** 2
            slope += (ratio * x[i]) ** 2 * ratio
        if value <= 1 + 1e-14:
            break
        radius += (np.sqrt(value) - 1) * value / slope
    return radius


@inner
def group_residual(
    z: Vector, gradient: Vector, bounds: Indices, weights: Vector, lam: float
) -> float:
    """Return the largest distance of a group's −gradient from λ∂Ω(z), over its weight."""
    worst = 0.0
    for j in range(len(weights)):
        squares = 0.0
        for i in range(bounds[j], bounds[j + 1]):
            squares += z[i] * z[i]
        pull = lam * weights[j] / np.sqrt(squares) if squares > 0 else 0.0
        distance = 0.0
        for i in range(bounds[j], bounds[j + 1]):
            distance += (gradient[i] + pull * z[i]) ** 2
        worst = max(worst, np.sqrt(distance) / weights[j] - (0.0 if squares > 0 else lam))
    return worst
