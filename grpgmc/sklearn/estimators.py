"""The estimators: their parameters, and what each predicts."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets

from grpgmc import checks
from grpgmc.arrays import Matrix, Vector
from grpgmc.models.base import Model
from grpgmc.models.gmc import GroupGMC
from grpgmc.models.options import DEFAULT_TOL
from grpgmc.models.oscar import LMEOSCAR
from grpgmc.families import Binomial
from grpgmc.sklearn.adapter import Adapter


class _Regressor(RegressorMixin, Adapter):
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


class GroupGMCClassifier(ClassifierMixin, Adapter):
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
        return Binomial().mean(np.outer(self.decision_function(X), [-1, 1]))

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


def _store(estimator: Adapter, arguments: Mapping[str, Any]) -> None:
    """Keep a constructor's arguments as they are, under their own names."""
    for name, value in arguments.items():
        if name != "self":
            setattr(estimator, name, value)
