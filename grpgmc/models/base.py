"""What all models share: taking data, and fitting."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike

from grpgmc import checks, families
from grpgmc.design import Design, Partitions
from grpgmc.formula import formula_design, used_variables
from grpgmc.inputs.columns import RowValues
from grpgmc.inputs.rows import MissingRule
from grpgmc.inputs.table import Frame
from grpgmc.matrix_design import matrix_design
from grpgmc.models.fitting import fitted
from grpgmc.models.options import DEFAULT, DEFAULT_TOL, FOLDS, SURFACE_FOLDS, DataOptions, Kind
from grpgmc.models.specification import Specification
from grpgmc.models.structure import Structure, structure_of
from grpgmc.options import (
    FoldsOption,
    Interactions,
    Metric,
    Names,
    Predictors,
    Rule,
    Solver,
    values_of,
)
from grpgmc.results import Results
from grpgmc.selection.convergence import missed, warn_unconverged


class Model:
    """A regression model. A subclass names its `Kind` and spells out its options."""

    kind: ClassVar[Kind]

    def __init__(self, y: RowValues, X: Predictors, **options: Any) -> None:
        options["family"] = options.get("family") or "gaussian"
        self._set_up(partial(matrix_design, y, X), "as_coded", options)

    def _set_up(
        self,
        read: Callable[..., Design | Partitions],
        interactions: Interactions,
        options: dict[str, Any],
    ) -> None:
        """Check the options that need no data, and then read the data."""
        kind = self.kind
        name = type(self).__name__
        allowed = [*kind.defaults, *kind.options, *DataOptions.__annotations__]
        for option in options.keys() - allowed:
            raise TypeError(f"{option} does not apply to {name}, which takes {', '.join(allowed)}.")
        family = None if options.get("family") is None else families.named(options["family"])
        self._tuning = {option: options[option] for option in kind.defaults if option in options}
        kind.combinations(family or families.Gaussian(), self._tuning, tunes=True)
        if kind.is_least_squares and family is not None and not family.is_quadratic:
            raise ValueError(f"family for {name} must be 'gaussian'; got {family.name!r}.")
        checks.flag("standardize", options.get("standardize", True))
        checks.number("within", options.get("within", 0), 0, 1, "[]")
        checks.choice("interactions", interactions, values_of(Interactions))
        if (missing := options.get("missing")) is not None:
            checks.choice("missing", missing, values_of(MissingRule))
        rows = {option: options.get(option) for option in ("weights", "offset", "row_groups")}
        intercept = checks.flag("intercept", options.get("intercept", True))
        self._read = partial(read, family=family, intercept=intercept, missing=missing, **rows)
        self._structure_of = partial(structure_of, kind, interactions, options)
        self._design = self._read()
        self._structure = self._structure_of(self._design.layout)

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Frame,
        *,
        interactions: Interactions = "orthogonal",
        env: Names | None = None,
        **options: Any,
    ) -> Self:
        """Build the model from a formula, with one group per term.

        Parameters
        ----------
        formula : str
            In R's syntax, such as ``"y ~ poly(age, 3) + C(race)"``. It is Python code.
        data : DataFrame or dict
            From pandas, polars, pyarrow or Dask.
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
        return cls._of_formula(formula, data, interactions, env, (), options)

    @classmethod
    def _of_formula(
        cls,
        formula: str,
        data: Frame,
        interactions: Interactions,
        env: Names | None,
        reserved: tuple[str, ...],
        options: dict[str, Any],
    ) -> Self:
        """``reserved`` columns have another role, so "." leaves them out."""
        model = cls.__new__(cls)
        env = used_variables(formula, data, env)
        signs = options.get("signs")
        read = partial(formula_design, formula, data, env=env, reserved=reserved, signs=signs)
        model._set_up(read, interactions, options)
        return model

    def fit(
        self,
        lam: ArrayLike | None = None,
        *,
        n_lambdas: int | None = None,
        lambda_min_ratio: float | None = None,
        select: Rule | None = DEFAULT,
        folds: FoldsOption | None = None,
        seed: int = 0,
        metric: Metric | None = None,
        solver: Solver = "auto",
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
            The length of the automatic grid: 100, or 20 for LME-OSCAR, or 8 with surfaces.
        lambda_min_ratio : float, optional
            Its last positive λ over λ₀: 1e-3 if n > p and else 0.05, or 0.01 for LME-OSCAR.
            With surfaces it is 0.05.
        select : str or None
            ``"cv_robust"``, ``"cv"``, ``"cv_1se"``, ``"aic"``, ``"bic"``, ``"ebic"``, ``"gcv"``,
            or None for the path alone. The default is ``"cv_robust"``, the sparsest fit that
            cross-validation cannot tell from the best; for OSCAR and LME-OSCAR, ``"cv_grouped"``.
        folds : int, array, str, splitter or list, optional
            A count, one label per row, a column's name, a scikit-learn splitter, or (train, test)
            pairs of positions or masks. The default is 10, or 5 for a model with surfaces.
        seed : int
            Decides which rows share a fold.
        metric : str, optional
            ``"deviance"`` (the default) or ``"mae"``; for a binary response also ``"auc"``,
            ``"error"`` and ``"brier"``; for several classes the last two; for Cox,
            ``"concordance"``.
        solver : {"auto", "pdhg"}
            ``"pdhg"`` is the primal-dual algorithm alone, for convex Gaussian problems.
        tol : float
            The bound on the optimality certificate at every λ.
        max_iter : int, optional
            The most steps at one λ: 50,000 by default.
        n_jobs : int, optional
            Folds to run side by side; −1 is every core. The result does not depend on it.
        progress : bool, optional
            By default a bar appears after two seconds, in a terminal or a notebook.

        Returns
        -------
        Results
        """
        kind = self.kind
        if folds is None:
            folds = SURFACE_FOLDS if self._design.layout.surfaces else FOLDS
        design, structure = self._without_column(folds)
        family = design.layout.family
        is_point = lam is not None and not checks.is_sequence(lam)
        assert family is not None
        rule = kind.rule(select, is_point)
        is_plain = not (structure.within or structure.signs.any() or design.layout.surfaces)
        if solver == "pdhg" and not is_plain:
            raise ValueError(
                'solver="pdhg" does not take within, signs or surfaces. Use solver="auto".'
            )
        specification = Specification(
            kind,
            family,
            structure,
            kind.combinations(family, self._tuning, tunes=rule is not None),
            frozenset({"ridge"} if self._tuning.get("ridge") is None else ()),
            kind.grid_for(design.layout, lam, n_lambdas, lambda_min_ratio),
            rule,
            is_point,
            list(folds) if isinstance(folds, Iterator) else folds,  # A pilot fit reads it too.
            checks.count("seed", seed, 0),
            kind.settings(family, metric, solver, tol, max_iter, n_jobs, progress),
        )
        fit = fitted(specification, design)
        warn_unconverged(missed(fit.record), fit.record.paths)
        return Results(fit)

    def __repr__(self) -> str:
        layout = self._design.layout
        size = f"{len(layout.columns)} columns in {len(self._structure.grouping.labels)} groups"
        return f"<{type(self).__name__}: {layout.formula or layout.response}; {size}>"

    def _without_column(self, folds: FoldsOption) -> tuple[Design | Partitions, Structure]:
        """Return the design, read again if the column of fold labels was taken for a predictor."""
        design = self._design
        reserved = self._read.keywords.get("reserved")
        is_new = isinstance(folds, str) and reserved is not None and folds not in reserved
        if not is_new or (isinstance(design, Design) and folds not in design.layout.terms):
            return design, self._structure
        design = self._read(reserved=(folds,))
        return design, self._structure_of(design.layout)
