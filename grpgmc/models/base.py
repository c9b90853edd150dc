"""What all models share: taking data, and fitting."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from grpgmc import checks
from grpgmc.arrays import Matrix
from grpgmc.design import Design, Layout, Partitions
from grpgmc.families import named
from grpgmc.formula import caller_variables, formula_design
from grpgmc.grouping import group_columns
from grpgmc.inputs import matrix_design
from grpgmc.models.options import DEFAULT, DEFAULT_TOL, DataOptions, GroupOptions, Kind
from grpgmc.models.remarks import check_setup, notes_on
from grpgmc.old_families import FAMILIES, GAUSSIAN
from grpgmc.problem.setup import Setup
from grpgmc.problem.sources import Source, Stream, Table
from grpgmc.record import Path, Record
from grpgmc.results import Results
from grpgmc.selection.folds import stream_labels, table_folds
from grpgmc.selection.rules import NEEDS_ROW_LOSSES
from grpgmc.selection.search import Search, Settings, chosen_by, warn_unconverged
from grpgmc.selection.tracing import Grid, Tracer


class Formula:
    """A formula on its way to the constructor, in the place of ``y``."""

    def __init__(
        self, text: str, interactions: str, env: Mapping[str, Any] | None, reserved: tuple[str, ...]
    ) -> None:
        self.reserved = reserved
        self.text, self.env = text, caller_variables() if env is None else env
        self.interactions = checks.choice("interactions", interactions, ("orthogonal", "as_coded"))


class Model:
    """A regression model. A subclass names its `Kind` and spells out its options."""

    kind: ClassVar[Kind]
    _B: str | Matrix = "gram"

    def __init__(
        self, y: Any, X: Any, groups: Any, tuning: Mapping[str, Any], options: Mapping[str, Any]
    ) -> None:
        allowed = (DataOptions if self.kind.finds_clusters else GroupOptions).__annotations__
        for name in options.keys() - allowed.keys():
            own = ", ".join([*self.kind.defaults, *allowed])
            raise TypeError(f"{name} does not apply to {type(self).__name__}, which takes {own}.")
        self._tuning = tuning
        self.kind.combinations(tuning, tunes=True)
        families = ("gaussian",) if self.kind.finds_clusters else FAMILIES
        family = checks.choice(
            f"family for {type(self).__name__}", options.get("family", "gaussian"), families
        )
        self._family = FAMILIES[family]
        self._standardize = checks.flag("standardize", options.get("standardize", True))
        reading = {
            "family": family,
            "weights": options.get("weights"),
            "offset": options.get("offset"),
            "intercept": checks.flag("intercept", options.get("intercept", True)),
            "missing": checks.choice("missing", options.get("missing", "drop"), ("drop", "raise")),
        }
        self._interactions = y.interactions if isinstance(y, Formula) else "as_coded"
        self._given = (
            y,
            X,
            reading,
            (groups, options.get("unpenalized"), options.get("group_weights")),
        )
        self._read(y.reserved if isinstance(y, Formula) else ())

    def _read(self, reserved: tuple[str, ...]) -> None:
        """Build the design. ``reserved`` columns have another role, so "." leaves them out."""
        y, X, reading, grouping = self._given
        self._design: Design | Partitions
        if isinstance(y, Formula):
            self._design = formula_design(y.text, X, env=y.env, reserved=reserved, **reading)
        else:
            self._design = matrix_design(y, X, **reading)
        self._reserved, self._grouping = reserved, group_columns(self._design.layout, *grouping)

    def _with_fold_column(self, folds: Any) -> Self:
        """Return the model that reads a column of fold labels, and not as a predictor."""
        design = self._design
        if not isinstance(folds, str) or folds in self._reserved or not design.layout.formula:
            return self
        if isinstance(design, Design) and folds not in design.layout.terms:
            return self
        model = copy.copy(self)
        model._read((folds,))
        return model

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        *,
        interactions: str = "orthogonal",
        env: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> Self:
        """Build the model from a formula, with one group per term.

        Parameters
        ----------
        formula : str
            In R's syntax, such as ``"y ~ poly(age, 3) + C(race)"``. It is Python code.
        data : DataFrame or dict
            From pandas, polars or Dask.
        interactions : {"orthogonal", "as_coded"}
            Whether each interaction is made orthogonal to its parents before it is penalised.
        env : dict, optional
            The functions and values that the formula may use. By default, the caller's.
        **options
            The options of the model's constructor.

        Returns
        -------
        Model
        """
        return cls(Formula(formula, interactions, env, ()), data, **options)  # type: ignore[call-arg]

    def fit(
        self,
        lam: float | Sequence[float] | np.ndarray | None = None,
        *,
        n_lambdas: int | None = None,
        lambda_min_ratio: float | None = None,
        select: str | None = DEFAULT,
        folds: Any = 10,
        seed: int = 0,
        metric: str | None = None,
        solver: str = "auto",
        tol: float = DEFAULT_TOL,
        max_iter: int | None = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Results:
        """Fit a path of λ, and choose a point on it.

        Parameters
        ----------
        lam : float or sequence of float, optional
            A number fits at that λ and selects nothing. A sequence is the grid.
        n_lambdas : int, optional
            The length of the automatic grid: 100, or 20 for LME-OSCAR.
        lambda_min_ratio : float, optional
            Its last positive λ over λ₀: 1e-3 if n > p and else 0.05, or 0.01 for LME-OSCAR.
        select : str or None
            ``"cv"``, ``"cv_1se"``, ``"aic"``, ``"bic"``, ``"ebic"``, ``"gcv"``, or None for the
            path alone. The default is ``"cv"``; for OSCAR and LME-OSCAR, ``"cv_grouped"``.
        folds : int, array, str or splitter
            A count, one label per row, a column's name, or a scikit-learn splitter.
        seed : int
            Decides which rows share a fold.
        metric : str, optional
            ``"deviance"`` (the default) or ``"mae"``; for a binary response also ``"auc"``,
            ``"error"`` and ``"brier"``.
        solver : {"auto", "pdhg"}
            ``"pdhg"`` is the primal-dual algorithm alone, for convex Gaussian problems.
        tol : float
            The bound on the optimality certificate at every λ.
        max_iter : int, optional
            The most steps at one λ: 50,000, or 3,000 for LME-OSCAR.
        n_jobs : int, optional
            Folds to run side by side; −1 is every core. The result does not depend on it.
        progress : bool, optional
            By default a bar appears after two seconds, in a terminal or a notebook.

        Returns
        -------
        Results
        """
        is_point = lam is not None and not checks.is_sequence(lam)
        rule = self.kind.rule(select, is_point)
        tunings = self.kind.combinations(self._tuning, tunes=rule is not None)
        grid = self.kind.grid_for(lam, n_lambdas, lambda_min_ratio)
        settings = self.kind.settings(self._family, metric, solver, tol, max_iter, n_jobs, progress)
        if rule == "cv_grouped" and not isinstance(self._design, Design):
            raise ValueError(NEEDS_ROW_LOSSES)
        model = self._with_fold_column(folds)
        search = model._search(grid, folds, checks.count("seed", seed, 0), settings)
        with search.running() as control:
            record = model._record(search, search.trace(tunings, control))
            if rule is not None:
                among = range(len(tunings))
                record = chosen_by(search.scored(record, rule, among, control), rule, among)
        if is_point:
            record = replace(record, point=record.path.point(0))
        warn_unconverged(record.paths)
        design = model._design
        rows = replace(design, y=design.y.copy(), data=None) if isinstance(design, Design) else None
        return Results(record, search, rows)

    def __repr__(self) -> str:
        layout = self._design.layout
        size = f"{len(layout.columns)} columns in {len(self._grouping.labels)} groups"
        return f"<{type(self).__name__}: {layout.formula or layout.response}; {size}>"

    def _search(self, grid: Grid, folds: Any, seed: int, settings: Settings) -> Search:
        design = self._design
        source: Source
        make_folds: Callable[[], Sequence[Any]]
        if isinstance(design, Design):
            make_folds = table_folds(design, self._family, folds, seed)
            source = Table(design, self._family is GAUSSIAN)
        else:
            if settings.metric != "deviance":
                raise ValueError(
                    f"metric={settings.metric!r} needs the rows, and a fit to a Dask DataFrame "
                    'keeps only their moments. Use metric="deviance".'
                )
            source = Stream(design, stream_labels(folds, seed))
            make_folds = source.numbers
        layout: Layout = design.layout
        if self._interactions == "as_coded" and layout.parents:
            layout = replace(layout, parents={})
        blocks = self._grouping.by_column() if self.kind.finds_clusters else self._grouping
        setup = Setup(source, layout, blocks, self._family, self._standardize, self._B)
        check_setup(setup, self._grouping)
        tracer = Tracer(setup, self._grouping, grid, self.kind.finds_clusters)
        return Search(tracer, self.kind.penalty, make_folds, settings)

    def _record(self, search: Search, paths: tuple[Path, ...]) -> Record:
        setup, layout = search.tracer.setup, self._design.layout
        options = {
            "B": self._B if isinstance(self._B, str) else "matrix",
            "standardize": self._standardize,
            "interactions": self._interactions,
            "metric": search.settings.metric,
            "solver": search.settings.solver,
            "tol": search.settings.tol,
        }
        return Record(
            layout,
            self._grouping,
            self.kind.name,
            named(self._family.name),
            options,
            setup.problem.sample.count,
            int(setup.problem.whitening.ranks.sum()),
            setup.spread,
            notes_on(setup, self._grouping, self.kind.finds_clusters),
            paths,
        )
