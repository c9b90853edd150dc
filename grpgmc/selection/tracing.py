"""Solve along a grid on all rows, and report the solutions as a path in the user's units."""

from dataclasses import dataclass, replace

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.grouping import Grouping
from grpgmc.path import grid
from grpgmc.path.penalty import Penalty
from grpgmc.path.solutions import Control, Solutions, joined
from grpgmc.problem.likelihood import Likelihood
from grpgmc.problem.setup import Coefficients, Setup
from grpgmc.problem.sources import GRAM_LIMIT, Table
from grpgmc.record import Path


@dataclass(frozen=True)
class Grid:
    """The user's λ, or how to make the automatic grid. ``ratios`` are for n > p and otherwise."""

    given: Vector | None
    count: int
    ratios: tuple[float, float]


@dataclass(frozen=True)
class Tracer:
    """Makes paths on all rows. ``grouping`` is the one that results report."""

    setup: Setup
    grouping: Grouping
    grid: Grid
    finds_clusters: bool

    def trace(self, penalty: Penalty, control: Control) -> Path:
        """Return a penalty's path."""
        problem, lambdas = self.setup.problem, self.grid.given
        if lambdas is None:
            rank = int(problem.whitening.ranks.sum())
            tall = rank < problem.sample.count and rank <= GRAM_LIMIT
            top = penalty.lambda_max(problem)
            zero = tall and top > 0 and penalty.is_unique_at_zero(problem)
            lambdas = grid.geometric(top, self.grid.count, self.grid.ratios[not tall], zero)
            control = self._stopping_early(control)
        return self._report(penalty, self._solve(penalty, lambdas, control), control, lambdas)

    def extend(self, penalty: Penalty, path: Path, control: Control) -> Path | None:
        """Return a path on a longer automatic grid, or None if it cannot be longer."""
        lambdas = grid.extended(path.lambdas)
        if self.grid.given is not None or path.saturated or len(lambdas) == len(path.lambdas):
            return None
        assert path.solutions is not None
        rest = lambdas[len(path.lambdas) :]
        more = self._solve(penalty, rest, self._stopping_early(control), path.solutions)
        longer = self._report(penalty, joined([path.solutions, more]), control, lambdas)
        return replace(longer, cv=path.cv)

    def point(self, penalty: Penalty, path: Path, lam: float, control: Control) -> Path:
        """Return the fit at a λ off a path's grid."""
        assert path.solutions is not None
        start = path.solutions[path.lambdas > lam] if path.lambdas[0] > lam else None
        lambdas = np.array([lam])
        return self._report(
            penalty, self._solve(penalty, lambdas, control, start), control, lambdas
        )

    def with_df(self, penalty: Penalty, path: Path) -> Path:
        """Return a path with its degrees of freedom."""
        problem, found = self.setup.problem, path.solutions
        assert found is not None
        df = np.array([penalty.df(problem, found[i : i + 1]) for i in range(len(found))])
        if not isinstance(problem, Likelihood):
            df += (
                problem.whitening.ranks[self.setup.blocks.groups < 0].sum()
                + self.setup.layout.intercept
            )
        return replace(path, df=df)

    def coefficients(self, found: Solutions) -> Coefficients:
        """Return solutions as coefficients on the source's columns."""
        return self.setup.coefficients(self.setup.problem, found.coordinates, found.z[:, 0])

    def linear_predictor(self, point: Path) -> Vector:
        """Return one fit's linear predictor on all rows, from the fit's own copy of them."""
        assert isinstance(self.setup.source, Table) and point.solutions is not None
        runs = self.coefficients(point.solutions).linear_predictors(self.setup.source.rows())
        return np.concatenate([eta[0] for _, eta in runs])

    def _stopping_early(self, control: Control) -> Control:
        """Stop where 99% of the null deviance is explained, and what is left is below noise.

        With large counts 1% of the deviance can still be signal: noise is about 1 per row.
        """
        problem = self.setup.problem
        if not isinstance(problem, Likelihood):
            return control
        return replace(control, saturation=min(0.01 * problem.null_deviance, 1.0))

    def _solve(
        self, penalty: Penalty, lambdas: Vector, control: Control, start: Solutions | None = None
    ) -> Solutions:
        problem = self.setup.problem
        if lambdas[-1] == 0 and isinstance(problem, Likelihood) and problem.is_separated:
            raise ValueError(
                "At lam=0 the coefficients are infinite, because the predictors separate the "
                "response (or a level has only zero counts). Use a positive lam."
            )
        control.progress.expect(len(lambdas))
        found = penalty.solve(problem, lambdas, control, start)
        problem.forget()
        return found

    def _report(self, penalty: Penalty, found: Solutions, control: Control, asked: Vector) -> Path:
        setup, problem = self.setup, self.setup.problem
        intercept, columns, coef = setup.in_users_units(self.coefficients(found))
        _, rows, beta = problem.whitened(found.coordinates, found.z[:, 0])
        owners, beta = problem.whitening.owners(rows, beta)
        working = None
        if self.finds_clusters:  # Each owner is then a column.
            working = np.zeros((len(found), len(setup.spread)))
            working[:, owners] = beta
            working, owners = working[:, columns], self.grouping.codes[owners]
        free = self.grouping.unpenalized[self.grouping.codes[columns]]
        groups, norms = group_norms(
            np.append(owners, self.grouping.codes[columns[free]]),
            np.hstack([beta, coef[:, free] * setup.spread[columns[free]]]),
        )
        return Path(
            penalty.tuning,
            penalty.lambda_max(problem),
            found.lambdas,
            intercept,
            columns,
            coef,
            groups,
            norms,
            working,
            found.deviance * problem.sample.count,
            found.kkt,
            found.iterations,
            found.kkt <= penalty.tolerance(control),
            saturated=len(found) < len(asked),
            solutions=found,
        )


def group_norms(owners: Indices, values: Matrix) -> tuple[Indices, Matrix]:
    """Return the distinct owners of the columns of values, and each one's norm in every row."""
    order = np.argsort(owners, kind="stable")
    starts = np.diff(owners[order], prepend=-1).nonzero()[0]
    return owners[order[starts]], np.sqrt(np.add.reduceat(values[:, order] ** 2, starts, axis=1))
