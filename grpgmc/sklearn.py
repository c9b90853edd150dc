"""The models as scikit-learn estimators."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from grpgmc import checks
from grpgmc.arrays import Matrix, Vector
from grpgmc.families import BINOMIAL
from grpgmc.inputs.table import Table, is_table
from grpgmc.models.base import DEFAULT_TOL, Model
from grpgmc.models.gmc import GroupGMC
from grpgmc.models.oscar import LMEOSCAR

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.model_selection import check_cv
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_array, check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        'grpgmc.sklearn needs scikit-learn 1.6 or later: pip install "grpgmc[sklearn]".'
    ) from error

__all__ = ["GroupGMCClassifier", "GroupGMCRegressor", "LMEOSCARRegressor"]

_FIT_OPTIONS = {"lam", "n_lambdas", "lambda_min_ratio", "select", "folds", "seed", "metric"}
_FIT_OPTIONS |= {"solver", "tol", "max_iter", "n_jobs", "progress"}
_SPARSE = ("csc", "csr")


class _Estimator(BaseEstimator):
    """Hands its parameters to a model and to its ``fit``. None stands for their default."""

    _model: ClassVar[type[Model]]
    penalty = "l1"  # What makes SelectFromModel keep the non-zero columns by default.

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _validated(self, X: Any, y: Any) -> tuple[Any, np.ndarray]:
        """Return X as a matrix, or as a dict of columns if some are factors, and y."""
        if not _has_factors(X):
            return validate_data(self, X, y, accept_sparse=_SPARSE, ensure_min_samples=2)
        y = validate_data(self, y=y)
        validate_data(self, X, skip_check_array=True)
        return self._columns(X), y

    def _fit(self, X: Any, y: np.ndarray, weights: Any, **fixed: Any) -> tuple[Vector, float]:
        """Set ``results_``, and return a coefficient per input column and the intercept."""
        options = {k: v for k, v in self.get_params(deep=False).items() if v is not None} | fixed
        if "cv" in options:
            options["folds"] = check_cv(options.pop("cv"), y, classifier=hasattr(self, "classes_"))
        if weights is not None:
            options["weights"] = check_array(weights, ensure_2d=False, input_name="sample_weight")
        fitting = {name: options.pop(name) for name in _FIT_OPTIONS & options.keys()}
        self.results_ = self._build(X, y, {**options, "missing": "raise"}).fit(**fitting)
        self.n_iter_ = int(self.results_.diagnostics["iterations"].sum())
        layout, params = self.results_._record.layout, self.results_.params.to_numpy()
        coef, source = params[int(layout.intercept) :], pd.factorize(pd.Index(layout.terms))[0]
        largest = pd.Series(np.abs(coef)).groupby(source).idxmax().to_numpy()
        return coef[largest], float(params[0]) if layout.intercept else 0.0

    def _build(self, X: Any, y: np.ndarray, options: dict[str, Any]) -> Model:
        model: Any = self._model
        if not isinstance(X, dict):
            if isinstance(X, np.ndarray) and hasattr(self, "feature_names_in_"):
                X = pd.DataFrame(X, columns=self.feature_names_in_, copy=False)
            return model(y, X, **options)
        if not isinstance(options.get("groups", {}), Mapping):
            options["groups"] = _members(options["groups"], list(X))
        response = "y"
        while response in X:
            response += "_"
        try:
            return model.from_formula(f"{response} ~ .", {**X, response: y}, env={}, **options)
        except ValueError as error:
            if "write C(" in str(error):
                error.add_note('In an estimator, X[name].astype("category") stands for C(name).')
            raise

    def _columns(self, X: Any) -> dict[str, Any]:
        """Return a frame's columns under the fit's names, which are x0, x1, … if it has none."""
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(self.n_features_in_)])
        table = Table(X if is_table(X) else pd.DataFrame(X), "X")
        if len(table.names) != len(names):
            raise ValueError(f"X has {len(table.names)} distinct columns; {len(names)} are needed.")
        return {name: table.data[own] for name, own in zip(names, table.names, strict=True)}

    def _predict(self, X: Any, kind: str) -> Vector:
        check_is_fitted(self, "results_")
        if self.results_._record.layout.formula is None:
            X = validate_data(self, X, accept_sparse=_SPARSE, reset=False)
        else:
            X = self._columns(validate_data(self, X, skip_check_array=True, reset=False))
        values = np.array(self.results_.predict(X, kind=kind))
        if gaps := np.count_nonzero(np.isnan(values)):
            raise ValueError(f"X has missing values (NaN) in {gaps:,} rows. Impute or drop them.")
        return values


class _Regressor(RegressorMixin, _Estimator):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to an array, a sparse matrix or a DataFrame, with optional relative weights."""
        self.coef_, self.intercept_ = self._fit(*self._validated(X, y), sample_weight)
        return self

    def predict(self, X: Any) -> Vector:
        """Return the expected response of each row."""
        return self._predict(X, "response")


class GroupGMCRegressor(_Regressor):
    """Group GMC for a continuous or count response.

    Parameters
    ----------
    groups : sequence or dict, optional
        One label per input column, or ``{"name": [column, ...]}``. By default each column is
        a group. A categorical or text column is coded as a factor, all in its one group.
    lam : float or sequence of float, optional
        By default it is chosen by cross-validation.
    family : {"gaussian", "poisson"}
        The distribution of the response.
    theta, B, unpenalized, group_weights, intercept, standardize
        As for `grpgmc.GroupGMC`.
    n_lambdas, lambda_min_ratio, select, folds, seed, metric, solver, tol, max_iter, n_jobs
        As for `grpgmc.GroupGMC.fit`, but ``select=None`` is the default rule.
    cv : int, splitter or list of (train, test), optional
        The folds in scikit-learn's terms. If it is given, ``folds`` and ``seed`` are not used.
    progress : bool, optional
        Whether to show a progress bar.

    Attributes
    ----------
    coef_ : array
        One per input column. For a factor, its coefficient of largest magnitude.
    intercept_ : float
        The intercept, or 0 if there is none.
    results_ : grpgmc.Results
        The whole fit, with every level's coefficient in ``params``.
    n_iter_ : int
        The solver's steps along the path.

    Examples
    --------
    >>> import grpgmc
    >>> from grpgmc.sklearn import GroupGMCRegressor
    >>> data = grpgmc.datasets.birthwt()
    >>> X = data[["race", "smoke", "ui", "ftv"]]
    >>> GroupGMCRegressor().fit(X, data["bwt"]).results_.selected
    ['race', 'smoke', 'ui']
    """

    _model = GroupGMC

    def __init__(
        self,
        groups: Any = None,
        *,
        lam: Any = None,
        theta: Any = 0.8,
        B: Any = "gram",
        family: str = "gaussian",
        unpenalized: Any = None,
        group_weights: Any = None,
        intercept: bool = True,
        standardize: bool = True,
        n_lambdas: int | None = None,
        lambda_min_ratio: float | None = None,
        select: str | None = None,
        folds: Any = 10,
        seed: int = 0,
        cv: Any = None,
        metric: str | None = None,
        solver: str = "auto",
        tol: float = DEFAULT_TOL,
        max_iter: int | None = None,
        n_jobs: int | None = None,
        progress: bool | None = False,
    ) -> None:
        _store(self, locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = vars(self)["family"] == "poisson"
        return tags

    def _build(self, X: Any, y: np.ndarray, options: dict[str, Any]) -> Model:
        name = "family (for two classes, use GroupGMCClassifier)"
        checks.choice(name, options.get("family"), ("gaussian", "poisson"))
        return super()._build(X, y, options)


class GroupGMCClassifier(ClassifierMixin, _Estimator):
    """Logistic regression with the group GMC penalty, for two classes.

    It takes the parameters of `GroupGMCRegressor`, without ``family``, ``B`` and ``solver``.
    For more classes, wrap it in ``sklearn.multiclass.OneVsRestClassifier``.

    Attributes
    ----------
    classes_ : array
        The two labels. The model is for the odds of the second.
    coef_, intercept_ : array
        As for `GroupGMCRegressor`, with shapes (1, input columns) and (1,).
    results_, n_iter_
        As for `GroupGMCRegressor`. The classes are 0 and 1 in ``results_``.

    Examples
    --------
    >>> import grpgmc
    >>> from grpgmc.sklearn import GroupGMCClassifier
    >>> X = grpgmc.datasets.birthwt(response="low")
    >>> y = X.pop("low")
    >>> GroupGMCClassifier(lam=0.05).fit(X, y).predict_proba(X).shape
    (189, 2)
    """

    _model = GroupGMC

    def __init__(
        self,
        groups: Any = None,
        *,
        lam: Any = None,
        theta: Any = 0.8,
        unpenalized: Any = None,
        group_weights: Any = None,
        intercept: bool = True,
        standardize: bool = True,
        n_lambdas: int | None = None,
        lambda_min_ratio: float | None = None,
        select: str | None = None,
        folds: Any = 10,
        seed: int = 0,
        cv: Any = None,
        metric: str | None = None,
        tol: float = DEFAULT_TOL,
        max_iter: int | None = None,
        n_jobs: int | None = None,
        progress: bool | None = False,
    ) -> None:
        _store(self, locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to an array, a sparse matrix or a DataFrame, with optional relative weights."""
        X, y = self._validated(X, y)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) > 2:
            raise ValueError(
                f"Only binary classification is supported. y has {len(self.classes_)} classes; "
                "wrap this estimator in sklearn.multiclass.OneVsRestClassifier."
            )
        coef, intercept = self._fit(X, codes, sample_weight, family="binomial")
        self.coef_, self.intercept_ = coef[None], np.array([intercept])
        return self

    def decision_function(self, X: Any) -> Vector:
        """Return the log-odds of the second class."""
        return self._predict(X, "link")

    def predict_proba(self, X: Any) -> Matrix:
        """Return the probability of each class, with a row per row of X."""
        return BINOMIAL.mean(np.outer(self.decision_function(X), [-1, 1]))

    def predict(self, X: Any) -> np.ndarray:
        """Return the likelier class of each row."""
        second = self.decision_function(X) > 0
        return self.classes_[second.astype(int)]


class LMEOSCARRegressor(_Regressor):
    """LME-OSCAR, which finds groups of correlated columns and gives each one magnitude.

    ``rho`` and ``tie`` are as for `grpgmc.LMEOSCAR`, and are tuned by default. The other
    parameters and the attributes are those of `GroupGMCRegressor`. The penalty acts on single
    columns, so it may keep some of a factor's levels and drop others.

    Examples
    --------
    >>> import grpgmc
    >>> from grpgmc.sklearn import LMEOSCARRegressor
    >>> data = grpgmc.datasets.feature_groups(0.1)
    >>> model = LMEOSCARRegressor(standardize=False, intercept=False).fit(data.X, data.y)
    >>> model.results_.clusters.groupby("cluster").size().tolist()
    [5, 5, 5]
    """

    _model = LMEOSCAR

    def __init__(
        self,
        *,
        lam: Any = None,
        rho: Any = None,
        tie: Any = None,
        unpenalized: Any = None,
        intercept: bool = True,
        standardize: bool = True,
        n_lambdas: int | None = None,
        lambda_min_ratio: float | None = None,
        select: str | None = None,
        folds: Any = 10,
        seed: int = 0,
        cv: Any = None,
        metric: str | None = None,
        max_iter: int | None = None,
        n_jobs: int | None = None,
        progress: bool | None = False,
    ) -> None:
        _store(self, locals())


def _store(estimator: _Estimator, arguments: Mapping[str, Any]) -> None:
    """Keep a constructor's arguments as they are, under their own names."""
    for name, value in arguments.items():
        if name != "self":
            setattr(estimator, name, value)


def _has_factors(X: Any) -> bool:
    if not (is_table(X) and hasattr(X, "dtypes")):
        return False
    types = zip(X.columns, X.dtypes, strict=True)
    others = [name for name, dtype in types if getattr(dtype, "kind", "O") not in "fiub"]
    table = Table(X, "X")
    return any(table.column(name).kind in ("category", "text", "time") for name in others)


def _members(groups: Any, names: list[str]) -> dict[Any, list[str]]:
    """Turn a label per input column into each label's columns."""
    if not checks.is_sequence(groups) or len(groups) != len(names):
        raise ValueError(f"groups needs a label for each of {len(names)} columns; got {groups!r}.")
    if isinstance(groups, pd.Series) and set(groups.index) == set(names):
        groups = groups.loc[names]
    members: dict[Any, list[str]] = {}
    for label, name in zip(pd.Series(groups).tolist(), names, strict=True):
        members.setdefault(label, []).append(name)
    return members
