"""The options of models and of `fit`, and the checks that need no data."""

import itertools
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypedDict

from numpy.typing import ArrayLike

from grpgmc import checks
from grpgmc.catalog import PENALTIES, Entry
from grpgmc.design import Layout
from grpgmc.families import Family
from grpgmc.inputs.columns import RowValues
from grpgmc.inputs.rows import MissingRule
from grpgmc.options import (
    Labels,
    Metric,
    Rule,
    Signs,
    Solver,
    Tuned,
)
from grpgmc.path.grouped import GroupPenalty
from grpgmc.path.penalty import Penalty
from grpgmc.selection.rules import rules_of
from grpgmc.selection.search import Settings
from grpgmc.selection.tracing import Grid


class _Default:
    """Stands for an option whose default depends on the model."""

    def __repr__(self) -> str:
        return "<default>"


DEFAULT: Any = _Default()
DEFAULT_TOL = 1e-6
MAX_ITER = 50_000
MOST_LAMBDAS = 10_000  # A hundred times the usual. Each is kept, with its coefficients.
# With surfaces each λ costs as much as a whole path without, and the error changes slowly with λ.
# So the grid falls by a third at each step, and goes on a step at a time while the error falls.
SURFACE_GRID = Grid(None, 8, (0.05, 0.05), extension=0.7)
FOLDS = 10
SURFACE_FOLDS = 5  # Each fold costs as much as the path on all rows.


class DataOptions(TypedDict, total=False):
    """The options of every model, as `GroupGMC` describes them."""

    family: str | Family | None
    weights: RowValues
    offset: RowValues
    unpenalized: Labels | None
    intercept: bool
    standardize: bool
    missing: MissingRule | None
    row_groups: RowValues


class GroupOptions(DataOptions, total=False):
    """The options of the models that are given their groups."""

    group_weights: Mapping[Hashable, float] | None
    ridge: Tuned | None
    signs: Signs | None


@dataclass(frozen=True)
class Kind:
    """What sets one penalty's model apart from the others."""

    entry: Entry
    penalty: Callable[..., Penalty]  # From the family and one value of each tuned option.
    # Each tuned option's default where a rule tunes, and where none does. None follows the rest.
    defaults: Mapping[str, tuple[Tuned | None, float | None]]
    options: tuple[str, ...] = ()  # Those of its constructor that not every model has.
    default_rule: Rule = "cv_robust"
    is_least_squares: bool = False  # Whether it takes one Gaussian response and no other.
    solvers: tuple[Solver, ...] = ("auto", "pdhg")
    grid: Grid = Grid(None, 100, (1e-3, 0.05))  # noqa: RUF009 (it is frozen)
    takes_tol: bool = True

    def rule(self, select: Rule | None, is_point: bool) -> Rule | None:
        """Check ``select``, where ``is_point`` says that ``lam`` is one number."""
        if select is DEFAULT:
            select = None if is_point else self.default_rule
        checks.choice("select", select, (*rules_of(self.entry.finds_clusters), None))
        if is_point and select is not None:
            raise ValueError(
                f"A single lam leaves nothing for select={select!r} to choose. "
                "Give a sequence of lam, or leave one of the two out."
            )
        return select

    def combinations(
        self, family: Family, given: Mapping[str, Any], tunes: bool
    ) -> list[dict[str, float]]:
        """Check the tuned options, and return every distinct combination of their values."""
        values = {}
        for name, (searched, fixed) in self.defaults.items():
            default = searched if tunes else fixed
            value = default if given.get(name, DEFAULT) is DEFAULT else given[name]
            values[name] = list(value) if checks.is_sequence(value) else [value]
            if not values[name]:
                raise ValueError(f"{name} is empty; give a number or a sequence of numbers.")
            if len(values[name]) > 1 and not tunes:
                raise ValueError(
                    f"{name} is a sequence, but a single lam or select=None tunes nothing. "
                    f"Give one {name}, or a rule in select."
                )
        products = (dict(zip(values, c, strict=True)) for c in itertools.product(*values.values()))
        checked = (self.penalty(family, **tuning).tuning for tuning in products)
        return list({tuple(tuning.values()): tuning for tuning in checked}.values())

    def grid_for(
        self, layout: Layout, lam: ArrayLike | None, count: int | None, ratio: float | None
    ) -> Grid:
        """Check ``lam``, ``n_lambdas`` and ``lambda_min_ratio``."""
        grid = SURFACE_GRID if layout.surfaces else self.grid
        if lam is not None:
            if count is not None or ratio is not None:
                raise ValueError(
                    "n_lambdas and lambda_min_ratio shape the automatic grid, so they do not go "
                    "with lam. Leave them out, or leave lam out."
                )
            return replace(grid, given=checks.lambdas(lam))
        if count is not None:
            grid = replace(grid, count=checks.count("n_lambdas", count, 2, MOST_LAMBDAS))
        if ratio is not None:
            ratio = checks.number("lambda_min_ratio", ratio, 0, 1, "()")
            grid = replace(grid, ratios=(ratio, ratio), is_ratio_given=True)
        return grid

    def settings(
        self,
        family: Family,
        metric: Metric | None,
        solver: Solver,
        tol: float,
        max_iter: int | None,
        n_jobs: int | None,
        progress: bool | None,
    ) -> Settings:
        """Check the options on scoring and solving."""
        whose = f"for penalty={self.entry.name!r} and family={family.name!r}"
        metric = "deviance" if metric is None else metric
        solvers = self.solvers if family.is_quadratic else ("auto",)
        if not self.takes_tol and tol != DEFAULT_TOL:
            raise ValueError(
                f"tol does not apply to {self.entry.name!r}, which stops at a fixed point."
            )
        if n_jobs is not None and checks.count("n_jobs", n_jobs, -1_000) == 0:
            raise ValueError("n_jobs cannot be 0. Give a count, or -1 for every core.")
        return Settings(
            checks.choice(f"metric {whose}", metric, family.metrics),
            checks.choice(f"solver {whose}", solver, solvers),
            checks.number("tol", tol, 0, 1, "()"),
            MAX_ITER if max_iter is None else checks.count("max_iter", max_iter),
            n_jobs,
            None if progress is None else checks.flag("progress", progress),
        )


GROUP_OPTIONS = ("groups", "group_weights", "signs")


def ridge_or(ridge: float | None, family: Family, default: float) -> float:
    """Check ``ridge``. Least squares has none by default, since its fits stay finite."""
    if ridge is None:
        return 0.0 if family.is_quadratic else default
    return checks.number("ridge", ridge, 0)


def _lasso(family: Family, ridge: float | None = None) -> GroupPenalty:
    """Return the penalty for one ridge."""
    return GroupPenalty({"ridge": ridge_or(ridge, family, 0.0)})


LASSO = Kind(PENALTIES["lasso"], _lasso, {"ridge": (None, None)}, (*GROUP_OPTIONS, "within"))
