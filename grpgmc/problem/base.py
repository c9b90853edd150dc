"""What paths, solvers and degrees of freedom need of a loss on the working coordinates.

With several classes or responses each working column has ``width`` coordinates in a row.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.matrix.product_rows import ProductRows
from grpgmc.matrix.rows import Sample
from grpgmc.norms.gmc import to_smooth_parts
from grpgmc.norms.group import GroupNorm
from grpgmc.solvers.base import ROUNDING, Quadratic
from grpgmc.solvers.newton import WorkingLoss
from grpgmc.standardize.whitening import Whitening


class Unpenalised(NamedTuple):
    """The fit at λ = 0 on some coordinates. If it is not finite, a point far on the way."""

    beta: Vector
    deviance: float
    is_unique: bool
    is_finite: bool = True
    gradient: Vector | None = None  # Where it is known more exactly than `Problem.gradients` is.


class Operator(NamedTuple):
    """A symmetric matrix on some coordinates, which need not be formed."""

    times: Callable[[Matrix], Matrix]  # For several vectors, in rows.
    matrix: Callable[[], Matrix]
    diagonal: Callable[[], Vector]
    shared: Callable[[], Matrix]  # Its block for one output, where all outputs have the same.


class Derivatives(NamedTuple):
    """How g(β) and the gap change with the coefficients, and with the response."""

    hessian: Operator  # Of the loss at β.
    gap_at_beta: Operator  # Negated.
    gap_at_v: Operator
    # −∂g/∂y at β and at v, times ∂μ/∂β. With a canonical link, both are the Hessian.
    influence_at_beta: Operator
    influence_at_v: Operator


class Problem(ABC):
    """A loss on one sample's working coordinates. Its deviances are means over the rows."""

    sample: Sample
    whitening: Whitening
    norm: GroupNorm  # On the coordinates. Groups of weight 0 come first.
    variances: Vector  # Of each coordinate's column.
    start: Vector  # The solution at λ₀, on the groups of weight 0.
    null_gradient: Vector
    null_deviance: float
    null_is_finite: bool = True
    null_curvature: float  # The Hessian's size for a column of unit variance.
    ridge_unit: float = 1.0  # s, which frees the ridge of the response's unit. From all rows.
    projected_df: int = 0  # What the unpenalised terms add to df, if they have no coordinates.
    few_coordinates: int  # The most with which a working set saves no time.
    # A group is admitted once its entry is expected at this share of λ. Early is better where each
    # new working set needs new Gram matrices.
    foresight: float = 0.97
    can_separate: bool  # Whether a fit can run to infinity.
    is_least_squares: bool  # Whether the Hessian is constant, and no step needs the rows.

    @property
    def has_surfaces(self) -> bool:
        """Whether a step costs far more than a check of all the groups, and a factor still more."""
        return isinstance(self.sample, ProductRows)

    @property
    def width(self) -> int:
        """The coordinates of each column."""
        return self.norm.width

    @abstractmethod
    def gradients(self, coordinates: Indices, z: Matrix) -> tuple[Matrix, Vector]:
        """Return g(β) and any gap on all coordinates, and the deviance, for several fits.

        z has shape (fits, sides, coordinates), with β and then any v.
        """

    @abstractmethod
    def restricted(self, coordinates: Indices, theta: float, factored: int) -> WorkingLoss:
        """Return the loss on a working set, with a Jacobian on its first ``factored``."""

    @abstractmethod
    def evaluation_cost(self, count: int) -> float:
        """Return about the multiplications in one gradient on so many coordinates."""

    @abstractmethod
    def derivatives(self, coordinates: Indices, z: Matrix) -> Derivatives:
        """Return the derivatives at z = (β, v) on some coordinates."""

    @property
    @abstractmethod
    def unpenalised(self) -> Unpenalised:
        """The fit at λ = 0, of least norm."""

    @abstractmethod
    def whitened(self, coordinates: Indices, beta: Matrix) -> tuple[Matrix, Indices, Matrix]:
        """Return each β as intercepts (fits, width), some of the whitening's rows, and the
        coefficients on those (fits, width, rows)."""

    @abstractmethod
    def forget(self) -> None:
        """Free the memory of what was kept for the last working set."""

    def unit_gradient(self, coordinates: Indices) -> Vector:
        """Return Σ ∂log(s)/∂y_i·q_i, by which the ridge's unit s adds to df."""
        return np.zeros(len(coordinates))

    def quadratic(self, coordinates: Indices, theta: float) -> Quadratic | None:
        """Return the problem on some coordinates as matrices, if it is least squares."""
        return None

    def unpenalised_on(self, coordinates: Indices, to_limit: bool = False) -> Unpenalised:
        """Return the fit at λ = 0 on some coordinates, if the problem can separate.

        One that is not finite has its least deviance only if it is taken ``to_limit``.
        """
        raise NotImplementedError

    def reach(self, coordinates: Indices, beta: Matrix) -> Vector:
        """Return the range of each fit's linear predictor, if the problem can separate."""
        raise NotImplementedError

    def smooth_parts(self, coordinates: Indices, z: Matrix, theta: float) -> tuple[Matrix, Vector]:
        """Return the smooth parts of the conditions at each (β, v), and its deviance."""
        gradients, deviance = self.gradients(coordinates, z[:, : 2 if theta > 0 else 1])
        to_smooth_parts(float(theta), gradients)
        return gradients, deviance

    def rounding(self, coordinates: Indices, z: Matrix) -> Vector:
        """Return what rounding alone can leave in the smooth parts at each (β, v)."""
        return np.abs(z).sum(axis=1) @ self._rounding[self.norm.owners(coordinates)]

    @cached_property
    def _rounding(self) -> Vector:
        return ROUNDING * self.null_curvature / self.norm.steps(self.variances)

    def columns_of(self, coordinates: Indices) -> Indices:
        """Return the working columns of whole columns' coordinates."""
        return coordinates if self.width == 1 else coordinates[:: self.width] // self.width

    def by_output(self, z: Matrix) -> Matrix:
        """Turn vectors of coordinates into a row of coefficients for each vector and output."""
        count = math.prod(z.shape[:-1])
        columns = z.shape[-1] // self.width
        return z.reshape(count, columns, self.width).swapaxes(1, 2).reshape(count * self.width, -1)

    def by_coordinate(self, rows: Matrix) -> Matrix:
        """Undo `by_output`."""
        count = len(rows) // self.width
        columns = rows.shape[1]
        return rows.reshape(count, self.width, columns).swapaxes(1, 2).reshape(count, -1)
