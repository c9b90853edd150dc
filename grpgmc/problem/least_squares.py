"""The Gaussian working problem: the loss ½βᵀGβ − cᵀβ, and the M that enhances its penalty."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.penalties.group import GroupNorm
from grpgmc.problem.basis import Basis
from grpgmc.problem.curvature import Curvature
from grpgmc.problem.gram import SINGULAR, Gram, RowGram, WholeGram, solve_semidefinite
from grpgmc.problem.moments import Moments
from grpgmc.problem.rows import Sample
from grpgmc.problem.whitening import Whitening

Value = TypeVar("Value")


@dataclass(frozen=True)
class LeastSquares:
    """Least squares on the penalised coordinates, with all that is unpenalised projected out.

    M is θ times ``shape``, or times G if there is none.
    """

    sample: Sample
    whitening: Whitening
    gram: Gram
    c: Vector
    free_fit: Vector  # The unpenalised coefficients at β = 0.
    response_mean: float
    null_deviance: float  # The mean squared residual at β = 0.
    shape: WholeGram | None = None
    _derived: dict[Hashable, Any] = field(default_factory=dict, init=False)

    null_curvature = 1.0

    @classmethod
    def of(cls, sample: Sample, whitening: Whitening) -> "LeastSquares":
        """Set up the problem on a sample."""
        n_free, forward = whitening.n_free, whitening.map.forward
        gram: Gram
        if isinstance(sample, Moments):
            gram = WholeGram.projected(forward(forward(sample.covariance[:-1, :-1]).T), n_free)
        else:
            gram = RowGram(Basis(sample, whitening.map), n_free)
        mean, total, covariance = sample.response()
        if not np.isfinite(total):
            raise ValueError("The response is so large that its square overflows. Rescale it.")
        noise = 4e-15 * abs(mean) + 1e-11 * np.sqrt(total)
        c = forward(covariance) * (np.sqrt(total) > noise)
        free_fit, c = c[:n_free], c[n_free:] - gram.explained(c[:n_free])
        if np.all(np.abs(c) <= noise * np.sqrt(whitening.variances)):
            c = np.zeros(len(c))
        return cls(sample, whitening, gram, c, free_fit, mean, max(total - free_fit @ free_fit, 0))

    @property
    def norm(self) -> GroupNorm:
        """The group norm on the coordinates."""
        return self.whitening.norm

    @property
    def few_coordinates(self) -> int:
        """The most coordinates with which a working set saves no time."""
        return 512 if isinstance(self.gram, WholeGram) else 256

    @property
    def variances(self) -> Vector:
        """Each coordinate's variance."""
        return self.whitening.variances

    @property
    def null_gradient(self) -> Vector:
        """The loss's gradient at λ₀."""
        return -self.c

    @property
    def start(self) -> Vector:
        """The solution at λ₀, on the leading coordinates that are not zero there."""
        return np.empty(0)

    def gradients(self, coordinates: Indices, z: Matrix, theta: float) -> tuple[Matrix, Vector]:
        """Return the smooth parts of the two conditions at each (β, v), and its mean deviance.

        z has shape (λ, 2, coordinates). There is one condition if θ = 0.
        """
        beta = z[:, 0]
        if theta == 0:
            products = self.gram.times(coordinates, beta)[:, None]
        elif self.shape is None:
            both = np.concatenate([beta, theta * (z[:, 1] - beta)])
            products = self.gram.times(coordinates, both).reshape(2, len(z), -1).swapaxes(0, 1)
        else:
            pull = self.shape.times(coordinates, theta * (z[:, 1] - beta))
            products = np.stack([self.gram.times(coordinates, beta), pull], axis=1)
        products[:, 0] -= self.c
        gain = np.sum(beta * (self.c[coordinates] - products[:, 0, coordinates]), axis=1)
        if theta > 0:
            products[:, 0] += products[:, 1]
        return products, np.maximum(self.null_deviance - gain, 0.0)

    def matrices(self, coordinates: Indices) -> tuple[Matrix, Matrix]:
        """Return G and M/θ on some coordinates."""
        gram = self.gram.block(coordinates)
        return gram, gram if self.shape is None else self.shape.block(coordinates)

    def curvature(self, coordinates: Indices, z: Matrix, theta: float, size: int) -> Curvature:
        """Return the conditions' Jacobian on the first ``size`` of the coordinates."""
        return Curvature.constant(*self.matrices(coordinates[:size]), theta)

    @cached_property
    def unpenalised(self) -> tuple[Vector, bool]:
        """The solution at λ = 0, of least norm, and whether it is unique."""
        if len(self.c) <= self.sample.count:
            beta, rank = solve_semidefinite(self.gram.matrix, self.c, self.variances)
            return beta, rank == len(beta)
        scale = 1 / np.sqrt(self.variances)
        vectors, values, _ = np.linalg.svd(self.gram.root * scale[:, None], full_matrices=False)
        inverse = 1 / np.where(values**2 > SINGULAR, values**2, np.inf)
        return scale * (vectors @ (inverse * (scale * self.c @ vectors))), False

    def whitened(self, coordinates: Indices, beta: Matrix) -> tuple[Vector, Indices, Matrix]:
        """Return each β as an intercept, and coefficients on some of the whitening's rows."""
        n_free = self.whitening.n_free
        free = self.free_fit - self.gram.absorbed(coordinates, beta)
        rows = np.concatenate([np.arange(n_free), coordinates + n_free])
        return np.full(len(beta), self.response_mean), rows, np.hstack([free, beta])

    def forget(self) -> None:
        """Free the memory of what was kept for the last working set."""
        if isinstance(self.gram, RowGram):
            self.gram.forget()

    def remembered(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """Return something derived from this problem, working it out once for each key."""
        if key not in self._derived:
            self._derived[key] = make()
        return self._derived[key]
