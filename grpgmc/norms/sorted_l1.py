"""The sorted norm Ω(β) = Σ u_i·|β|_(i), which is OSCAR when the weights fall linearly."""

from typing import NamedTuple

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.compiling import kernel
from grpgmc.norms.pooling import candidates, new_clusters, sorted_prox


class SortedNorm(NamedTuple):
    """The i-th largest magnitude has weight ``weights[i]``. Each coordinate counts as a group."""

    weights: Vector

    def sizes(self) -> Indices:
        """Return each group's number of coordinates, which is one."""
        return np.ones(len(self.weights), dtype=np.int64)

    def norms(self, x: Matrix) -> Matrix:
        """Return each coordinate's magnitude."""
        return np.abs(x)

    def lambda_max(self, correlation: Vector) -> float:
        """Return the smallest λ at which every coordinate is zero."""
        largest = np.sort(np.abs(correlation))[::-1]
        return float(np.max(np.cumsum(largest) / np.cumsum(self.weights), initial=0.0))

    def restrict(self, groups: Indices) -> SortedNorm:
        """Return the norm on some of the coordinates, while the others are zero."""
        return SortedNorm(self.weights[: len(groups)])

    def prox(self, x: Vector, step: float, *, shrink: bool = True) -> Vector:
        """Return the proximal map of step·Ω, or without ``shrink`` that of (step²/2)·Υ."""
        mapped = np.zeros(len(x))
        _prox(x, self.weights, step, shrink, np.argsort(-np.abs(x)), mapped)
        return mapped

    def residuals(self, z: Matrix, gradient: Matrix, lambdas: Vector, step: float) -> Matrix:
        """Return |z − prox(z − step·gradient)|/step for the norm step·λΩ, with a row per λ."""
        moved = np.ascontiguousarray(z - step * gradient)
        mapped = np.zeros(moved.shape)
        if moved.size:
            _prox_rows(moved, self.weights, step * lambdas, mapped)
        return np.abs(z - mapped) / step


def oscar_weights(p: int, rho: float) -> Vector:
    """Return p weights that fall linearly from 1 to 1 − rho."""
    return 1 - rho * np.linspace(0, 1, p)


def cluster_labels(beta: Vector) -> Indices:
    """Number the distinct non-zero magnitudes downwards from 0, and label zeros −1."""
    ranks = np.unique(-np.abs(beta), return_inverse=True)[1]
    return np.where(beta == 0, -1, ranks).astype(np.int64)


@kernel
def _prox(
    x: Vector, weights: Vector, scale: float, shrink: bool, order: Indices, out: Vector
) -> None:
    sorted_prox(x, weights, scale, shrink, new_clusters(order), out)


@kernel
def _prox_rows(x: Matrix, weights: Vector, scales: Vector, out: Matrix) -> None:
    for row in range(len(x)):
        clusters = new_clusters(candidates(x[row], weights, scales[row]))
        sorted_prox(x[row], weights, scales[row], np.bool_(True), clusters, out[row])
