"""The frozen record of a fit: all that summaries, plots and files are made from."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from grpgmc.arrays import Indices, Mask, Matrix, Vector
from grpgmc.design import Layout
from grpgmc.path.solutions import Solutions
from grpgmc.problem.grouping import Grouping


@dataclass(frozen=True)
class Curve:
    """Cross-validation along one path, an entry per λ."""

    error: Vector  # The weighted mean held-out loss; for AUC, one minus it.
    se: Vector  # Across the folds' means.
    row_se: Vector  # Across the rows' losses; NaN where there are none.
    converged: Mask  # In every fold.
    n_folds: int
    folds: Any = field(default=None, repr=False)  # To carry on along a longer grid. Not saved.


@dataclass(frozen=True)
class Path:
    """The fits for one combination of tuned options, a row per λ, in the user's units.

    Only the ``columns`` and ``groups`` that are non-zero somewhere have a column here.
    """

    tuning: dict[str, float]
    lambda_max: float
    lambdas: Vector
    intercept: Vector
    columns: Indices
    coef: Matrix
    groups: Indices
    norms: Matrix  # Of each group as the penalty sees it; if unpenalised, of coef·spread.
    working: Matrix | None  # OSCAR and LME-OSCAR: like coef, as penalised; 0 if unpenalised.
    deviance: Vector
    kkt: Vector
    iterations: Indices
    converged: Mask
    df: Vector | None = None  # Worked out on first use. NaN beyond the stated limit.
    cv: Curve | None = None
    saturated: bool = False  # Whether the grid stopped early, with the deviance explained.
    solutions: Solutions | None = field(default=None, repr=False)  # Not saved.

    def point(self, i: int) -> "Path":
        """Return the fit at the i-th λ, as a path of one row."""
        names = (
            "lambdas intercept coef norms working deviance kkt iterations converged df solutions"
        )
        rows = {name: getattr(self, name) for name in names.split()}
        taken: dict[str, Any] = {k: v[i : i + 1] for k, v in rows.items() if v is not None}
        return replace(self, cv=None, **taken)


@dataclass(frozen=True)
class Record:
    """A fit, without its rows."""

    layout: Layout
    grouping: Grouping
    penalty: str  # As in `grpgmc.fit`.
    family: str
    options: dict[str, Any]  # Plain values: B, standardize, interactions, metric, solver, tol.
    nobs: int
    rank: int  # The sum of the groups' ranks.
    spread: Vector  # Each column's standard deviation.
    notes: tuple[str, ...]  # Remarks for the summary.
    paths: tuple[Path, ...]
    current: int = 0  # The path that results show.
    point: Path | None = None  # The chosen fit, which may lie off the grid.
    rule: str | None = None  # What chose it; None for a given λ.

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

    def coefficients(self, path: Path) -> Matrix:
        """Return the intercept, if there is one, and all columns' coefficients: a row per λ."""
        lead = int(self.layout.intercept)
        table = np.zeros((len(path.lambdas), lead + len(self.layout.columns)))
        table[:, :lead], table[:, lead + path.columns] = path.intercept[:, None], path.coef
        return table

    def n_groups(self, path: Path) -> Indices:
        """Return the number of groups selected at each λ, the unpenalised included."""
        free = self.grouping.unpenalized
        return np.count_nonzero(path.norms[:, ~free[path.groups]], axis=1) + int(free.sum())

    def selected(self) -> Mask:
        """Return whether each group is selected at the chosen λ."""
        point, selected = self.chosen(), self.grouping.unpenalized
        selected[point.groups[point.norms[0] > 0]] = True
        return selected

    def in_model(self) -> Mask:
        """Return whether each group is selected, or is brought in by an interaction."""
        point, present = self.chosen(), self.selected()
        present[self.grouping.codes[point.columns[point.coef[0] != 0]]] = True
        return present

    def effects(self) -> dict[Hashable, Indices]:
        """Return the columns of each term in the model; of each group, without a formula."""
        codes, columns = self.grouping.codes, dict[Hashable, list[int]]()
        for i in self.in_model()[codes].nonzero()[0].tolist():
            name = self.layout.terms[i] if self.layout.formula else self.grouping.labels[codes[i]]
            columns.setdefault(name, []).append(i)
        return {name: np.array(members) for name, members in columns.items()}
