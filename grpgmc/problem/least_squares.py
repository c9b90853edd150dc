"""The Gaussian working problem: the loss ½βᵀGβ − cᵀβ, and the M that enhances its penalty."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import cast

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.families.gaussian import SquaredError
from grpgmc.families.likelihood import maximise
from grpgmc.linalg import SINGULAR
from grpgmc.matrix.dense import DenseColumns
from grpgmc.matrix.moments import Moments
from grpgmc.matrix.rows import GRAM_LIMIT, Rows, Sample, check_size
from grpgmc.norms.gmc import Jacobian
from grpgmc.problem.base import Derivatives, Operator, Problem, Unpenalised
from grpgmc.problem.gram import Gram, RowGram, WholeGram
from grpgmc.problem.normal_equations import (
    WEAK,
    directions,
    signed_solution,
    well_conditioned_solution,
)
from grpgmc.solvers.base import Quadratic
from grpgmc.solvers.newton import WorkingLoss
from grpgmc.solvers.newton.evaluation import Compiled
from grpgmc.solvers.newton.system import NO_HEAD, Head, LossHessian
from grpgmc.standardize.basis import Basis
from grpgmc.standardize.whitening import Whitening

SHORTEST = 3e-10  # A direction that is shorter on the rows is the rounding of longer ones.


@dataclass
class LeastSquares(Problem):
    """Least squares with all that is unpenalised projected out, unless it has a sign.

    M is θ times ``shape``, or times G if there is none. Several responses share G.
    """

    sample: Sample
    whitening: Whitening
    gram: Gram
    c: Vector
    free_fit: Matrix  # The unpenalised coefficients at β = 0, a row per response.
    response_mean: Vector
    residual_variance: float  # At β = 0, summed over the responses.
    resolution: float  # The share of a column's spread that is rounding; inf if G is not theirs.
    shape: WholeGram | None = None
    _derived: dict[Hashable, object] = field(default_factory=dict, init=False)

    null_curvature = 1.0
    can_separate = False
    is_least_squares = True

    @classmethod
    def of(cls, sample: Sample, whitening: Whitening, resolution: float) -> LeastSquares:
        """Set up the problem on a sample."""
        n_free = whitening.n_free
        forward = whitening.map.forward
        gram: Gram
        if isinstance(sample, Moments):
            p = len(sample.mean)
            check_size(whitening.map.shape[0], whitening.map.shape[0])
            gram = WholeGram.projected(forward(forward(sample.covariance[:p, :p]).T), n_free)
        else:
            gram = RowGram(Basis(sample, whitening.map), n_free)
        mean, total, covariance = sample.response()
        if not np.isfinite(total).all():
            raise ValueError("The response is so large that its square overflows. Rescale it.")
        noise = (4e-15 * np.abs(mean) + 1e-11 * np.sqrt(total))[:, None]
        c = forward(covariance).T * (np.sqrt(total)[:, None] > noise)
        free_fit = c[:, :n_free]
        c = c[:, n_free:] - gram.explained(c[:, :n_free])
        c *= np.any(np.abs(c) > noise * np.sqrt(whitening.variances), axis=1, keepdims=True)
        left = max(float(total.sum() - np.sum(free_fit**2)), 0.0)
        return cls(sample, whitening, gram, c.T.ravel(), free_fit, mean, left, resolution)

    def __post_init__(self) -> None:
        self.norm = self.whitening.norm.widened(len(self.response_mean))
        self.variances = np.repeat(self.whitening.variances, self.width)
        self.few_coordinates = 512 if isinstance(self.gram, WholeGram) else 256
        self.start = np.empty(0)
        self.null_gradient = -self.c
        self.null_deviance = self.residual_variance
        if len(signed := np.arange(self.norm.sizes()[self.norm.weights == 0].sum())):
            self.start = self._signed_fit(signed)
            gradients, deviance = self.gradients(signed, self.start[None, None])
            self.null_gradient = gradients[0, 0]
            self.null_deviance = float(deviance[0])

    def unit_gradient(self, coordinates: Indices) -> Vector:
        """Return Σ ∂log(s)/∂y_i·q_i, where s is the null fit's root mean squared residual."""
        return -self.null_gradient[coordinates] / (self.null_deviance or 1.0)

    def gradients(self, coordinates: Indices, z: Matrix) -> tuple[Matrix, Vector]:
        """Return Gβ − c and any gap on all coordinates, and the deviance, for several fits."""
        columns = self.columns_of(coordinates)
        vectors = z.copy()
        vectors[:, 1:] -= z[:, :1]
        products = self._each(partial(self.gram.times, columns), vectors)
        if self.shape is not None and z.shape[1] == 2:
            products[:, 1] = self._each(partial(self.shape.times, columns), vectors[:, 1])
        products[:, 0] -= self.c
        gain = np.sum(z[:, 0] * (self.c[coordinates] - products[:, 0, coordinates]), axis=1)
        return products, np.maximum(self.residual_variance - gain, 0.0)

    def quadratic(self, coordinates: Indices, theta: float) -> Quadratic:
        """Return the problem on some coordinates, as matrices."""
        check_size(len(coordinates), len(coordinates))
        gram = self._operator(self.gram, coordinates).matrix()
        shape = gram if self.shape is None else self._operator(self.shape, coordinates).matrix()
        return Quadratic(gram, shape, theta, self.c[coordinates])

    def restricted(self, coordinates: Indices, theta: float, factored: int) -> WorkingLoss:
        """Return the loss on a working set, with a Jacobian on its first ``factored``."""
        return _SquaresOnWorkingSet(self, coordinates, theta, factored)

    def evaluation_cost(self, count: int) -> float:
        """Return about the multiplications in one gradient on so many coordinates."""
        return count * min(count / self.width, 2.0 * self.sample.count)

    def derivatives(self, coordinates: Indices, z: Matrix) -> Derivatives:
        """Return the derivatives on some coordinates, which are the same at any z."""
        gram = self._operator(self.gram, coordinates)
        shape = gram if self.shape is None else self._operator(self.shape, coordinates)
        return Derivatives(gram, shape, shape, gram, gram)

    @cached_property
    def unpenalised(self) -> Unpenalised:
        """The fit at λ = 0, of least norm."""
        found = self._unconstrained()
        if not len(self.norm.signs):
            return found
        return self._by_moments(self._signed_fit(np.arange(len(self.c))), found.is_unique)

    def whitened(self, coordinates: Indices, beta: Matrix) -> tuple[Matrix, Indices, Matrix]:
        """Return each β as intercepts, and coefficients on some of the whitening's rows."""
        n_free = self.whitening.n_free
        columns = self.columns_of(coordinates)
        count = len(beta)
        values = self.by_output(beta)
        if n_free:
            free = np.tile(self.free_fit, (count, 1)) - self.gram.absorbed(columns, values)
            values = np.hstack([free, values])
            columns = np.append(range(n_free), columns + n_free)
        intercepts = np.tile(self.response_mean, (count, 1))
        return intercepts, columns, values.reshape(count, self.width, len(columns))

    def forget(self) -> None:
        """Free the memory of what was kept for the last working set."""
        self.gram.forget()

    def remembered[Value](self, key: Hashable, make: Callable[[], Value]) -> Value:
        """Return something derived from this problem, working it out once for each key."""
        if key not in self._derived:
            self._derived[key] = make()
        return cast(Value, self._derived[key])

    def _unconstrained(self) -> Unpenalised:
        """G squares the columns' condition number, so raw powers of a year look collinear in it.
        Where it is weak, the rows tell whether the columns really are."""
        variances = self.whitening.variances
        c = self.by_output(self.c)
        is_wide = len(variances) > self.sample.count
        if not len(variances):
            return self._by_moments(self.c, True)
        if not is_wide and (beta := well_conditioned_solution(self.gram, variances, c)) is not None:
            return self._by_moments(self.by_coordinate(beta)[0], True)
        values, vectors = directions(self.gram, variances, is_wide)
        is_weak = values <= WEAK
        rows = None if is_wide or self.resolution > 1 else self.sample.rows()
        if rows is not None and is_weak.sum() * rows.count <= GRAM_LIMIT**2:
            strong = vectors[~is_weak] / np.sqrt(values[~is_weak, None])
            return self._by_rows(rows, strong, vectors[is_weak])
        vectors = vectors[values > SINGULAR] / np.sqrt(values[values > SINGULAR, None])
        beta = self.by_coordinate(c @ vectors.T @ vectors)[0]
        return self._by_moments(beta, not is_wide and len(vectors) == len(variances))

    def _by_moments(self, beta: Vector, is_unique: bool) -> Unpenalised:
        return Unpenalised(beta, max(self.residual_variance - float(self.c @ beta), 0.0), is_unique)

    def _by_rows(self, rows: Rows, strong: Matrix, weak: Matrix) -> Unpenalised:
        """Fit the weak directions on the rows, and the strong, which are orthonormal, by G."""
        basis = Basis(rows, self.whitening.map)
        every = np.arange(len(self.whitening.variances))

        def fitted(free: Matrix | float, beta: Matrix) -> Matrix:
            return basis.times(np.hstack([free - self.gram.absorbed(every, beta), beta]))

        mixes, lengths, _ = np.linalg.svd(fitted(0.0, weak) * np.sqrt(rows.shares), False)
        real = mixes.T[lengths > max(SHORTEST, self.resolution)] @ weak
        columns = fitted(0.0, real) if len(real) else np.empty((0, rows.count))
        pull = self.by_output(self.c)
        beta = np.zeros(pull.shape)
        for _ in range(2):  # The second round takes out what G's rounding left.
            beta += pull @ strong.T @ strong
            residual = rows.centred_response()[1] - fitted(self.free_fit, beta)
            found = maximise(
                SquaredError(residual.T, rows.shares, None, False), DenseColumns(columns)
            )
            beta += found.coef.T @ real
            residual -= found.coef.T @ columns
            pull = basis.transposed_times(residual * rows.shares)[:, self.whitening.n_free :]
        coef = self.by_coordinate(beta)[0]
        gradient = -self.by_coordinate(pull)[0]
        return Unpenalised(coef, 2 * found.loss, len(real) == len(weak), True, gradient)

    def _signed_fit(self, coordinates: Indices) -> Vector:
        columns = self.columns_of(coordinates)
        c = self.by_output(self.c[coordinates])
        signs = self.whitening.norm.signs[columns]
        return self.by_coordinate(signed_solution(self.gram.block(columns), c, signs))[0]

    def _each(self, times: Callable[[Matrix], Matrix], vectors: Matrix) -> Matrix:
        """Apply a product for one response to vectors of coordinates."""
        products = self.by_coordinate(times(self.by_output(vectors)))
        return np.ascontiguousarray(products).reshape(*vectors.shape[:-1], -1)

    def _operator(self, gram: Gram, coordinates: Indices) -> Operator:
        columns = self.columns_of(coordinates)
        among = cache(partial(gram.among, columns))
        block = cache(partial(gram.block, columns))

        def times(vectors: Matrix) -> Matrix:
            return self._each(among(), vectors)

        @cache
        def matrix() -> Matrix:
            return (
                block() if self.width == 1 else np.kron(block(), np.eye(self.width)).astype(float)
            )

        return Operator(times, matrix, lambda: self.variances[coordinates], block)


class _SquaresOnWorkingSet:
    """Least squares on a working set: by its matrices where those are factored anyway."""

    jacobian_cost = 0.0

    def __init__(
        self, problem: LeastSquares, coordinates: Indices, theta: float, factored: int
    ) -> None:
        self.theta = theta
        self.entries = problem.sample.count * problem.width
        self._problem = problem
        self._coordinates = coordinates
        self._hessian: tuple[Indices, LossHessian] | None = None
        self.curvature = problem.variances[coordinates]
        gram, shape, _, c = problem.quadratic(coordinates[:factored], theta)
        self._jacobian = Jacobian.constant(theta, gram, shape)
        self._c = problem.c[coordinates]
        self._derivatives = problem.derivatives(coordinates, np.empty(0))
        is_whole = factored == len(coordinates) and problem.width == 1
        self.compiled = Compiled(gram, shape, c) if is_whole else Compiled()

    def gradients(self, z: Matrix) -> tuple[Matrix, float]:
        products = _linear_parts(*self._derivatives[:2], z[None])[0]
        loss = z[0] @ (products[0] / 2 - self._c)
        products[0] -= self._c
        return products, loss

    def jacobian(self, z: Matrix, is_exact: bool) -> tuple[Jacobian, float]:
        return self._jacobian, 1.0

    def hessian(self, z: Matrix, places: Indices) -> LossHessian:
        if self._hessian is None or not np.array_equal(self._hessian[0], places):
            problem = self._problem
            coordinates = self._coordinates[places]
            gram, shape, *_ = problem.derivatives(coordinates, z)

            def predictors(run: slice, vectors: Matrix) -> Matrix:
                assert isinstance(problem.gram, RowGram)
                columns = problem.columns_of(coordinates[run])
                fitted = problem.gram.fitted(columns, problem.by_output(vectors))
                return fitted.reshape(len(vectors), -1)

            times = partial(_linear_parts, gram, shape)
            hessian = LossHessian(times, self.curvature[places], predictors, lambda _, eta: eta)
            self._hessian = places, hessian
        return self._hessian[1]

    def head(self, z: Matrix, places: Indices) -> Head:
        if not len(places):
            return NO_HEAD
        return Head(
            places, self._problem.derivatives(self._coordinates[places], z).hessian.matrix()
        )


def _linear_parts(gram: Operator, shape: Operator, z: Matrix) -> Matrix:
    """Return Gβ and any gap for each z, shaped (fits, sides, coordinates)."""
    vectors = z.copy()
    vectors[:, 1:] -= z[:, :1]
    products = gram.times(vectors)
    if shape is not gram and z.shape[1] == 2:
        products[:, 1] = shape.times(vectors[:, 1])
    return products
