"""The frozen record of a fit: all that summaries, plots and files are made from."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from grpgmc import checks
from grpgmc.arrays import Indices, Mask, Matrix, Vector
from grpgmc.design import Layout
from grpgmc.effect_tables import EffectTables
from grpgmc.families import Family
from grpgmc.families.nuisance import Nuisance
from grpgmc.grouping import Grouping
from grpgmc.options import (
    Interactions,
    Rule,
    Solver,
)

# Why a path ends before its grid does: the fit runs to infinity, or the solver makes no headway.
type Ending = Literal["separation", "stall"]


def fold_mean(values: Matrix, shares: Vector, repeats: float) -> tuple[Vector, Vector]:
    """Return the mean of a row per fold, and its standard error, which repeats do not shrink."""
    mean = shares @ values
    others = len(values) - 1 or np.nan
    return mean, np.sqrt(shares @ (values - mean) ** 2 * repeats / others)


@dataclass(frozen=True)
class Curve:
    """Cross-validation along one path, an entry per λ. The errors are NaN where none was scored."""

    error: Vector  # The weighted mean held-out loss; for AUC, one minus it.
    se: Vector  # Across the folds' means.
    row_se: Vector  # Across the rows' losses; NaN where there are none.
    converged: Mask  # In every fold.
    n_folds: int
    exact: int  # The folds solved so many of the first λ exactly, and scouted some of the rest.
    robust: int | None = None  # The row that "cv_robust" takes. None in a file of version 1.
    robust_score: float = np.inf  # Its least capped mean, by which tuned options are compared.
    is_capped: bool = False  # Whether the cap on a fold's error changed that choice.

    # A file keeps none of the rest.
    worst_row: str | None = None  # The name of the row that the capped fold predicts worst.
    fold_errors: Matrix | None = None  # Each fold's mean loss, a row per fold.
    fold_weights: Vector | None = None  # They add up to 1.
    repeats: float = 1.0  # How often a held-out row is held out, on average.

    @property
    def certified(self) -> Vector:
        """The errors among which a rule chooses: infinite where the folds were not exact."""
        is_exact = (np.arange(len(self.error)) < self.exact) & ~np.isnan(self.error)
        return np.where(is_exact, self.error, np.inf)

    def without_rows(self) -> Curve:
        """Return what a file keeps. With a row in each fold, their errors would tell of rows."""
        return replace(self, worst_row=None, fold_errors=None, fold_weights=None, repeats=1.0)

    def standard_error(self, values: Vector) -> float:
        """Return the standard error of the mean of a value in each fold."""
        assert self.fold_weights is not None
        return float(fold_mean(values[:, None], self.fold_weights, self.repeats)[1][0])


@dataclass(frozen=True)
class Path:
    """The fits for one combination of tuned options, a row per λ, in the user's units.

    Only the ``columns`` and ``groups`` that are non-zero somewhere have a column here. With
    several classes or responses, ``intercept`` and ``coef`` have a last axis for them.
    """

    tuning: dict[str, float]
    lambda_max: float
    lambdas: Vector
    intercept: Vector
    columns: Indices
    coef: Matrix
    groups: Indices
    norms: Matrix  # Of each group as the penalty sees it; if unpenalised, its effect's spread.
    working: Matrix | None  # OSCAR and LME-OSCAR: like coef, as penalised; 0 if unpenalised.
    deviance: Vector
    kkt: Vector
    iterations: Indices
    converged: Mask
    df: Vector | None = None  # Worked out from the solutions when it is first needed.
    cv: Curve | None = None
    ending: Ending | None = None
    tied: tuple[tuple[int, ...], ...] = ()  # OSCAR and LME-OSCAR: the columns tied in advance.
    cutpoints: Matrix | None = None  # Between ordered classes.

    @property
    def has_stalled(self) -> bool:
        """Whether the solver stalled, on all rows or in a fold."""
        return self.ending == "stall" or bool(self.cv and np.isnan(self.cv.error[-1]))

    def row_of(self, lam: float) -> int | None:
        """Return the place of a λ on the grid, if it has one."""
        rows = np.isclose(self.lambdas, lam, rtol=1e-12, atol=0).nonzero()[0]
        return int(rows[0]) if len(rows) else None

    def point(self, i: int) -> Path:
        """Return the fit at the i-th λ, as a path of one row."""
        row = slice(i, i + 1)
        return replace(
            self,
            lambdas=self.lambdas[row],
            intercept=self.intercept[row],
            coef=self.coef[row],
            norms=self.norms[row],
            working=None if self.working is None else self.working[row],
            deviance=self.deviance[row],
            kkt=self.kkt[row],
            iterations=self.iterations[row],
            converged=self.converged[row],
            df=None if self.df is None else self.df[row],
            cv=None,
            cutpoints=None if self.cutpoints is None else self.cutpoints[row],
        )


@dataclass(frozen=True)
class Options:
    """What a record keeps of the options, as plain values."""

    B: Literal["gram", "diagonal", "matrix"]
    standardize: bool
    interactions: Interactions
    within: float
    signs: tuple[tuple[int, int], ...]  # A column's position, and 1 or −1.
    metric: str
    solver: Solver
    tol: float
    folds: int | str | None = None  # A checksum of the held-out rows.


@dataclass(frozen=True)
class Record:
    """A fit, without its rows."""

    layout: Layout
    grouping: Grouping
    penalty: str  # As in `grpgmc.fit`.
    family: Family
    options: Options
    nobs: int
    rank: int  # The sum of the groups' ranks.
    spread: Vector  # Each column's standard deviation.
    notes: tuple[str, ...]  # Remarks for the summary.
    paths: tuple[Path, ...]
    current: int = 0  # The path that results show.
    point: Path | None = None  # The chosen fit, which may lie off the grid.
    rule: Rule | None = None  # What chose it; None for a given λ.
    version: int = 3  # Of the file format that it was first saved in, or would be.
    sample_size: float | None = None  # BIC's n, where that is not ``nobs``: events, or trials.
    likelihood_constant: float = 0.0  # What −2 log L has beside the deviance's part.
    dispersion: float | None = None  # Pearson's estimate, for the families that have one.
    working_dispersion: float = 1.0  # What the criteria divide the deviance by.
    nuisance: Nuisance | None = None  # What the loss profiles out, at the chosen fit.
    # Files of versions 1 and 2 lack these two.
    means: Vector | None = None  # Of the columns, where predictions are relative to them.
    null_intercept: Vector | None = None  # Of the model without terms, for each output.
    null_cutpoints: Vector | None = None  # Of that model, for ordered classes.
    residual_quantiles: Vector | None = None  # Gaussian: of the absolute held-out residuals.
    effect_tables: EffectTables | None = None  # Of the chosen fit, once its rows are gone.

    @property
    def path(self) -> Path:
        """The path for the chosen tuning."""
        return self.paths[self.current]

    def chosen(self) -> Path:
        """Return the chosen fit, or say how to choose one."""
        if self.point is None:
            raise ValueError(
                "This fit is a path with no chosen λ. Choose one with at, "
                'such as fit.at(0.05), fit.at("cv") or fit.at("bic").'
            )
        return self.point

    def at_point(self, k: int, point: Path, rule: Rule | None) -> Record:
        """Return the record at a point of its k-th path, without what belonged to another point."""
        if self.point and (self.point.lambdas[0], self.current) == (point.lambdas[0], k):
            return replace(self, point=point, rule=rule)
        return replace(
            self,
            current=k,
            point=point,
            rule=rule,
            nuisance=None,
            residual_quantiles=None,
            effect_tables=None,
        )

    def coefficients(self, path: Path) -> Matrix:
        """Return the intercept, if there is one, and all columns' coefficients: a row per λ."""
        lead = int(self.layout.intercept)
        count = len(self.layout.columns) * max(len(self.layout.outputs), 1)
        advice = "Use fewer λ, or params at a few of them."
        checks.table_size(len(path.lambdas), count, "λ", "coefficients", advice)
        table = np.zeros((len(path.lambdas), lead + len(self.layout.columns), *path.coef.shape[2:]))
        table[:, :lead] = path.intercept[:, None]
        table[:, lead + path.columns] = path.coef
        return table

    def n_groups(self, path: Path) -> Indices:
        """Return the number of groups selected at each λ, the unpenalised included."""
        free = self.grouping.unpenalized
        return np.count_nonzero(path.norms[:, ~free[path.groups]], axis=1) + int(free.sum())

    def selected(self) -> Mask:
        """Return whether each group is selected at the chosen λ."""
        point = self.chosen()
        selected = self.grouping.unpenalized
        selected[point.groups[point.norms[0] > 0]] = True
        return selected

    def in_model(self) -> Mask:
        """Return whether each group is selected, or is brought in by an interaction."""
        present = self.selected()
        present[self.grouping.codes[self.nonzero() & ~self.grouping.covered(present)]] = True
        return present

    def nonzero(self) -> Mask:
        """Return whether each column has a coefficient at the chosen λ, for any class."""
        point = self.chosen()
        used = np.zeros(len(self.layout.columns), dtype=bool)
        used[point.columns] = np.any(point.coef[0] != 0, axis=tuple(range(1, point.coef.ndim - 1)))
        return used

    def effects(self) -> dict[Hashable, Indices]:
        """Return the columns of each term in the model; of each group, without a formula."""
        grouping = self.grouping
        layout = self.layout
        columns = dict[Hashable, list[int]]()
        by_term = layout.formula or grouping.overlaps
        for i in grouping.covered(self.in_model()).nonzero()[0].tolist():
            name = layout.terms[i] if by_term else grouping.labels[grouping.codes[i]]
            columns.setdefault(name, []).append(i)
        return {name: np.array(members) for name, members in columns.items()}
