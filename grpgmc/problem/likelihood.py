"""The working problem of any loss that is evaluated on the rows.

Its working columns are the intercept's, if there is one, and then the whitening's. The first
group holds the intercept and the unpenalised columns, with weight 0.
"""

from functools import cache, cached_property

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.families.base import Hessian, Loss
from grpgmc.families.likelihood import maximise
from grpgmc.matrix.dense import CHUNK, DenseColumns
from grpgmc.matrix.rows import Rows, check_size
from grpgmc.norms.gmc import Jacobian
from grpgmc.problem.base import Derivatives, Operator, Problem, Unpenalised
from grpgmc.solvers.newton import WorkingLoss
from grpgmc.solvers.newton.evaluation import Compiled
from grpgmc.solvers.newton.system import NO_HEAD, Head, LossHessian
from grpgmc.standardize.basis import Basis, BasisColumns, Kept
from grpgmc.standardize.whitening import Whitening

WorkingColumns = DenseColumns | BasisColumns

DENSE_ENTRIES = 2 * CHUNK  # A working set with no more is held as dense columns, which is faster.
COPIED = 0.25  # So is one of up to this share of a dense X. Each fold at work has its own copy.
ALIKE = 0.2  # Where no row's weight differs by more of their mean, H(β) stands in for H(v).
TALL = 50  # Rows for each coordinate, from which a rough Hessian costs less than its extra steps.


class Likelihood(Problem):
    """A family's mean loss on the working coordinates."""

    can_separate = True
    is_least_squares = False
    sample: Rows
    _kept: Kept
    _implied: tuple[Indices, BasisColumns] | None  # The last working set that was not held dense.

    def __init__(self, sample: Rows, whitening: Whitening, loss: Loss, intercept: bool) -> None:
        self.sample = sample
        self.whitening = whitening
        self.loss = loss
        self.projected_df = loss.profiled_df
        self._lead = int(intercept)
        self._basis = Basis(sample, whitening.map)
        self._all = BasisColumns(self._basis, self._lead)
        self._fits: dict[tuple[bytes, bool], Unpenalised] = {}
        self.forget()
        self.few_coordinates = min(64 * loss.width, CHUNK // sample.count)
        self.foresight = 0.6 if sample.count > 10 * self._all.count else self.foresight
        n_free = whitening.n_free + self._lead
        self.norm = whitening.norm.widened(loss.width, n_free)
        self.variances = np.repeat(np.append(np.ones(n_free), whitening.variances), loss.width)
        free = np.arange(self.norm.sizes()[self.norm.weights == 0].sum())
        self.start, self.null_is_finite = self._null_fit(free)
        eta = self.predictors(self.columns(free), self.start)
        residuals, value = loss.gradients(eta)
        self.null_deviance = 2 * float(value[0])
        self.null_curvature = float(loss.hessian(eta[0]).diagonal.sum() / loss.width) or 1.0
        # Without an intercept the null fit can be far below large counts. Their curvature rises to
        # their mean along the path, and steps that are scaled for less than that go astray.
        self.path_curvature = max(
            self.null_curvature, abs(float(residuals.sum())), loss.later_curvature
        )
        self.null_gradient = self.by_coordinate(self._all.transposed_times(residuals[0]))[0]
        noise = 1e-13 * np.sqrt(self.variances) * (self.null_curvature + np.abs(residuals).sum())
        self.null_gradient *= np.any(np.abs(self.null_gradient) > noise)

    def gradients(self, coordinates: Indices, z: Matrix) -> tuple[Matrix, Vector]:
        """Return g(β) and any gap on all coordinates, and the deviance, for several fits."""
        # Each fit takes several vectors of rows and of columns. Together they stay well below X.
        room = max(CHUNK // 2, self.sample.X.size // 20)
        columns = self.columns(coordinates)
        batch = max(1, room // (2 * self.width * max(self.sample.count, self._all.count // 3)))
        gradients = np.empty((*z.shape[:2], len(self.variances)))
        values = np.empty(len(z))
        for run in (slice(k, k + batch) for k in range(0, len(z), batch)):
            gradients[run], values[run] = self.evaluate(columns, self._all, z[run], z.shape[1])
        return gradients, 2 * values

    def evaluate(
        self, columns: WorkingColumns, against: WorkingColumns, z: Matrix, valued: int
    ) -> tuple[Matrix, Vector]:
        """Return g(β) and any gap on the columns ``against``, and the loss, for several fits."""
        fits, sides = z.shape[:2]
        residuals, values = self.loss.gradients(self.predictors(columns, z), valued)
        if sides == 2:
            residuals[1::2] -= residuals[::2]
        products = against.transposed_times(residuals.reshape(-1, self.sample.count))
        products = np.ascontiguousarray(self.by_coordinate(products))
        return products.reshape(fits, sides, -1), values[::sides]

    def rounding(self, coordinates: Indices, z: Matrix) -> Vector:
        """Return what rounding can leave in the smooth parts, which grows with the curvature."""
        growth = max(self.loss.later_curvature / self.null_curvature, 1.0)
        return growth * super().rounding(coordinates, z)

    def restricted(self, coordinates: Indices, theta: float, factored: int) -> WorkingLoss:
        """Return the loss on a working set, with a Jacobian on its first ``factored``."""
        return _LikelihoodOnWorkingSet(self, coordinates, theta, factored)

    def evaluation_cost(self, count: int) -> float:
        """Return about the multiplications in one gradient on so many coordinates."""
        X = self.sample.X
        rows = self.sample.count
        per_column = rows if self.sample.is_dense else 10 * X.size / X.shape[0]
        if count // self.width * rows <= DENSE_ENTRIES:
            per_column = min(per_column, rows)
        return 2.0 * count * per_column + 50.0 * rows * self.width

    def hessians(self, columns: WorkingColumns, z: Matrix) -> list[Hessian]:
        """Return the loss's Hessian in the linear predictor at each row of z."""
        return [self.loss.hessian(eta) for eta in self.predictors(columns, z)]

    def derivatives(self, coordinates: Indices, z: Matrix) -> Derivatives:
        """Return the derivatives at z = (β, v) on some coordinates."""
        columns = self.columns(coordinates, may_copy=True)
        at_beta, at_v = eta = self.predictors(columns, z)
        first, second = (self.operator(self.loss.hessian(e), columns, coordinates) for e in eta)
        influences = (self.loss.influence(at_beta, e) for e in (at_beta, at_v))
        own, other = (self.operator(each, columns, coordinates) for each in influences)
        return Derivatives(first, first, second, own, other)

    def operator(self, hessian: Hessian, columns: WorkingColumns, coordinates: Indices) -> Operator:
        """Return a Hessian in the linear predictor as one in some coordinates."""

        def times(vectors: Matrix) -> Matrix:
            products = hessian.times(self.predictors(columns, vectors))
            flat = products.reshape(-1, self.sample.count)
            return self.by_coordinate(columns.transposed_times(flat))

        def diagonal() -> Vector:
            variances = self.variances[coordinates[:: self.width]]
            return self.by_coordinate(columns.diagonals(hessian.diagonal, variances))[0]

        matrix = cache(lambda: np.ascontiguousarray(hessian.gram(columns)))
        return Operator(times, matrix, diagonal, matrix)

    def columns(self, coordinates: Indices, may_copy: bool = False) -> WorkingColumns:
        """Return the working columns of some coordinates, of which the intercept's come first.

        With ``may_copy``, those of a dense X are held as numbers, however many they are.
        """
        which = self.columns_of(coordinates)
        X = self.sample.X
        room = max(DENSE_ENTRIES, COPIED * X.size * self.sample.is_dense)
        # A copy is also no burden if it is the only one, or if its Gram matrices are as large.
        may_copy |= self.sample.keep is None or 4 * len(which) > self.sample.count
        is_small = len(which) * self.sample.count <= room and not self.has_surfaces
        if is_small or (may_copy and self.sample.is_dense):
            self._kept.grow(which, self.sample.count, self._dense_columns)
            return DenseColumns(self._kept.values)
        if self._implied is None or not np.array_equal(self._implied[0], which):
            self._kept = Kept()
            self._implied = which, self.implied(coordinates)
        return self._implied[1]

    def implied(self, coordinates: Indices) -> BasisColumns:
        """Return the working columns of some coordinates, without forming them."""
        which = self.columns_of(coordinates)
        lead = int(np.any(which[:1] < self._lead))
        return BasisColumns(self._basis.only(which[lead:] - self._lead), lead)

    @cached_property
    def unpenalised(self) -> Unpenalised:
        """The fit at λ = 0, of least norm."""
        found = self.unpenalised_on(np.arange(len(self.variances)))
        self.forget()
        return found

    def unpenalised_on(self, coordinates: Indices, to_limit: bool = False) -> Unpenalised:
        """Return the fit at λ = 0 on some coordinates."""
        if (key := (coordinates.tobytes(), to_limit)) not in self._fits:
            check_size(len(coordinates), len(coordinates))
            signs = self.norm.signs[coordinates[:: self.width]] if len(self.norm.signs) else None
            columns = self.columns(coordinates, may_copy=True)  # Collinear ones need a QR.
            found = maximise(self.loss, columns, signs=signs, to_limit=to_limit)
            self._fits[key] = Unpenalised(found.coef.ravel(), 2 * found.loss, *found[2:])
        return self._fits[key]

    def reach(self, coordinates: Indices, beta: Matrix) -> Vector:
        """Return the range of each fit's linear predictor."""
        return np.ptp(self.predictors(self.columns(coordinates), beta), axis=2).max(axis=1)

    def whitened(self, coordinates: Indices, beta: Matrix) -> tuple[Matrix, Indices, Matrix]:
        """Return each β as intercepts, and coefficients on some of the whitening's rows."""
        which = self.columns_of(coordinates)
        values = self.by_output(beta).reshape(len(beta), self.width, len(which))
        own = which >= self._lead
        return values[:, :, ~own].sum(axis=2), which[own] - self._lead, values[:, :, own]

    def forget(self) -> None:
        """Free the memory of what was kept for the last working set."""
        self._kept = Kept()
        self._implied = None

    def _null_fit(self, free: Indices) -> tuple[Vector, bool]:
        """Return the fit of the unpenalised coordinates, and whether it is finite."""
        guess = np.zeros(0)
        if self._lead or self.loss.ignores_constants:
            guess = self.loss.null_intercept()[: self._lead * self.width]
        if len(guess) == len(free):  # Without an offset, the guess is the fit.
            residuals = self.loss.gradients(self.predictors(self.columns(free), guess))[0]
            if not len(free) or np.abs(residuals.sum(2)).max() <= 1e-14 * np.abs(residuals).sum():
                return guess, True
        found = self.unpenalised_on(free, to_limit=True)
        return found.beta, found.is_finite

    def _dense_columns(self, which: Indices, out: Matrix) -> None:
        ones = int(which[0] < self._lead)
        out[:ones] = 1.0
        self._basis.columns(which[ones:] - self._lead, out[ones:])

    def predictors(self, columns: WorkingColumns, z: Matrix) -> Matrix:
        """Return the linear predictor of each vector of coordinates: (vectors, width, rows)."""
        return columns.times(self.by_output(z)).reshape(-1, self.width, self.sample.count)


class _LikelihoodOnWorkingSet:
    """A likelihood on a working set. On dense columns it runs compiled, unless BLAS is faster,
    as it is for many predictors on columns that leave the cache."""

    def __init__(
        self, problem: Likelihood, coordinates: Indices, theta: float, factored: int
    ) -> None:
        self._problem = problem
        self._coordinates = coordinates
        self.theta = theta
        self.entries = problem.sample.count * problem.width
        self._columns = columns = problem.columns(coordinates)
        self.curvature = problem.variances[coordinates] * problem.path_curvature
        # BLAS forms it ten times faster for each product, but Python has its overhead. So has a
        # step, however few the rows.
        step = max(problem.evaluation_cost(len(coordinates)), 20_000)
        self.jacobian_cost = 1 + factored / 10 + 300_000 / step
        self._factored = factored
        count = factored // problem.width
        self.compiled = Compiled()
        self._leading: WorkingColumns
        if isinstance(columns, DenseColumns):
            self._leading = DenseColumns(columns.values[:count])
            loss = problem.loss
            if problem.width <= 3 or columns.values.size * problem.width <= CHUNK:
                rows = np.empty((4 * problem.width, problem.sample.count))
                self.compiled = Compiled(
                    columns=columns.values, data=loss.data, rows=rows, kernel=loss.kernel
                )
        else:
            lead = min(columns.lead, count)
            self._leading = BasisColumns(columns.basis.only(np.arange(count - lead)), lead)

    def gradients(self, z: Matrix) -> tuple[Matrix, float]:
        valued = int(len(z) == 1)  # With v there is no objective.
        gradients, values = self._problem.evaluate(self._columns, self._columns, z[None], valued)
        return gradients[0], values[0]

    def jacobian(self, z: Matrix, is_exact: bool) -> tuple[Jacobian, Matrix | float]:
        problem = self._problem
        factored = self._factored
        hessians = problem.hessians(self._columns, z)
        at_beta = at_v = self._gram(hessians[0], is_exact)
        if len(hessians) == 2:
            first = hessians[0].diagonal
            second = hessians[1].diagonal
            # The copy is what tells the factor that it will not always be symmetric.
            is_alike = not is_exact and np.abs(first - second).max() <= ALIKE * first.mean()
            at_v = at_beta.copy() if is_alike else self._gram(hessians[1], is_exact)
        jacobian = Jacobian.of(self.theta, at_beta, at_v)
        if factored == len(self._coordinates):
            return jacobian, 1.0
        operators = (problem.operator(h, self._columns, self._coordinates) for h in hessians)
        diagonals = np.array([operator.diagonal() for operator in operators]) / self.curvature
        return jacobian, diagonals[:, factored:]

    def hessian(self, z: Matrix, places: Indices) -> LossHessian:
        problem = self._problem
        coordinates = self._coordinates[places]
        columns = problem.columns(coordinates)
        hessians = problem.hessians(columns, z[:, places])

        def times(vectors: Matrix) -> Matrix:
            eta = problem.predictors(columns, vectors)
            eta = eta.reshape(*vectors.shape[:2], *eta.shape[1:])
            for side, hessian in enumerate(hessians):
                eta[:, side] = hessian.times(eta[:, side])
            eta[:, 1:] -= eta[:, :1]
            products = columns.transposed_times(eta.reshape(-1, problem.sample.count))
            return problem.by_coordinate(products).reshape(vectors.shape)

        def predictors(run: slice, vectors: Matrix) -> Matrix:
            eta = problem.predictors(problem.implied(coordinates[run]), vectors)
            return eta.reshape(len(vectors), -1)

        def weighted(side: int, eta: Matrix) -> Matrix:
            shaped = np.ascontiguousarray(eta).reshape(len(eta), problem.width, -1)
            return hessians[side].times(shaped).reshape(eta.shape)

        scale = np.mean([hessian.diagonal.sum() for hessian in hessians]) / problem.width
        return LossHessian(times, problem.variances[coordinates] * scale, predictors, weighted)

    def head(self, z: Matrix, places: Indices) -> Head:
        if not len(places):
            return NO_HEAD
        (hessian,) = self._problem.hessians(self._columns, z.mean(axis=0, keepdims=True))
        return Head(places, hessian.rough_gram(self._problem.implied(self._coordinates[places])))

    def _gram(self, hessian: Hessian, is_exact: bool) -> Matrix:
        if not self._factored:
            return np.empty((0, 0))
        is_rough = not is_exact and self._problem.sample.count > TALL * self._factored
        gram = hessian.rough_gram if is_rough else hessian.gram
        return np.ascontiguousarray(gram(self._leading))
