"""The estimators: their parameters, and what each predicts."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length

from grpgmc import families
from grpgmc.arrays import Matrix
from grpgmc.inputs.columns import clean
from grpgmc.models.base import Model
from grpgmc.models.gmc import GroupGMC
from grpgmc.models.options import DEFAULT_TOL
from grpgmc.models.oscar import LMEOSCAR
from grpgmc.sklearn.adapter import Adapter


class _Regressor(RegressorMixin, Adapter):
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit to an array, a sparse matrix or a DataFrame, with optional relative weights.

        ``groups`` is scikit-learn's name for ``row_groups``: a label per row, not per column.
        """
        X, y = self._validated(X, y, self.__sklearn_tags__().target_tags.multi_output)
        self.coef_, intercept = self._fit(X, y, sample_weight, groups)
        self.intercept_ = intercept if intercept.ndim else float(intercept)
        return self

    def predict(self, X: Any) -> Matrix:
        """Return the expected response of each row; for a Cox model, its relative risk."""
        return self._predict(X, "response")


class GroupGMCRegressor(_Regressor):
    """Group GMC for amounts, counts, survival times, or several continuous responses.

    Parameters
    ----------
    groups : sequence or dict, optional
        One label per input column, or ``{"name": [column, ...]}``, where groups may overlap. By
        default each column is a group. A categorical or text column is coded as a factor, all in
        its one group.
    lam : float or sequence of float, optional
        By default it is chosen by cross-validation.
    family : str or grpgmc.families.Family
        The distribution of the response. A Gaussian y may have several columns. For ``"cox"`` its
        columns are the time and the event, or the start, the stop and the event.
    theta, ridge, within, signs, B, unpenalized, group_weights, intercept, standardize
        As for `grpgmc.GroupGMC`.
    missing : {"raise", "fill"}
        Whether X may have gaps.
    unseen : {"error", "mean"}
        What `predict` does with a level that the training rows lack.
    row_groups : str or array, optional
        The column of X that says which rows folds must keep together, or a label per row.
    n_lambdas, lambda_min_ratio, select, folds, seed, metric, solver, tol, max_iter
        As for `grpgmc.GroupGMC.fit`, but ``select=None`` is the default rule.
    cv : int, splitter or list of (train, test), optional
        The folds in scikit-learn's terms. If it is given, ``folds`` and ``seed`` are not used.
    n_jobs : int, optional
        Folds to run side by side. None is 1, unless ``joblib.parallel_config`` says otherwise.
    progress : bool, optional
        Whether to show a progress bar.

    Attributes
    ----------
    coef_ : array
        One per input column. For a factor, its coefficient of largest magnitude. With several
        responses, a row for each.
    intercept_ : float or array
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
        ridge: Any = None,
        within: float = 0,
        signs: Any = None,
        B: Any = "gram",
        family: str | families.Family = "gaussian",
        unpenalized: Any = None,
        group_weights: Any = None,
        intercept: bool = True,
        standardize: bool = True,
        missing: str = "raise",
        unseen: str = "error",
        row_groups: Any = None,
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
        family = vars(self)["family"]
        name = getattr(family, "name", family)
        tags.target_tags.positive_only = name != "gaussian"
        tags.target_tags.multi_output = name in ("gaussian", "cox")
        return tags

    def _build(self, X: Any, y: np.ndarray, options: dict[str, Any]) -> Model:
        family = families.named(options.get("family", "gaussian"))
        if isinstance(family, families.Binomial | families.Multinomial):
            raise ValueError(f"family={family.name!r} is for classes. Use GroupGMCClassifier.")
        return super()._build(X, y, options)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², or for a Cox model Harrell's concordance."""
        if not isinstance(families.named(vars(self)["family"]), families.Cox):
            return super().score(X, y, sample_weight)
        link = self._predict(X, "link")
        columns: Any = {k: clean(values, "y") for k, values in enumerate(check_array(y).T)}
        check_consistent_length(link, y, sample_weight)
        weights = None if sample_weight is None else np.asarray(sample_weight, float)
        cox = families.Cox()
        rows = np.arange(len(link))
        loss = cox.loss(cox.read(columns, "y", weights).y, weights)
        return 1 - float(loss.held_out(rows, rows, "concordance")(link[None, None])[0][0])


class GroupGMCClassifier(ClassifierMixin, Adapter):
    """Logistic regression with the group GMC penalty, for two classes or more.

    It takes the parameters of `GroupGMCRegressor`, without ``family``, ``B`` and ``solver``.
    With more than two classes, a group is selected for all of them at once.

    Attributes
    ----------
    classes_ : array
        The labels. With two, the model is for the odds of the second.
    coef_, intercept_ : array
        As for `GroupGMCRegressor`, with a row for each class, or one row for two classes.
    results_, n_iter_
        As for `GroupGMCRegressor`. The classes are 0, 1, … in ``results_``.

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
        ridge: Any = None,
        within: float = 0,
        signs: Any = None,
        unpenalized: Any = None,
        group_weights: Any = None,
        intercept: bool = True,
        standardize: bool = True,
        missing: str = "raise",
        unseen: str = "error",
        row_groups: Any = None,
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit to an array, a sparse matrix or a DataFrame, as `GroupGMCRegressor.fit` does."""
        X, y = self._validated(X, y)
        check_classification_targets(y)
        counted = np.asarray(sample_weight) != 0  # A class without weight is no class.
        if counted.shape != y.shape or not counted.any():  # The model refuses bad weights.
            counted = np.ones(len(y), bool)
        self.classes_ = np.unique(y[counted])
        codes = np.where(counted, np.searchsorted(self.classes_, y), 0)
        family = "multinomial" if len(self.classes_) > 2 else "binomial"
        coef, intercept = self._fit(X, codes, sample_weight, groups, family=family)
        self.coef_ = np.atleast_2d(coef)
        self.intercept_ = np.atleast_1d(intercept)
        return self

    def decision_function(self, X: Any) -> Matrix:
        """Return the log-odds of the second of two classes, or else each class's predictor."""
        return self._predict(X, "link")

    def predict_proba(self, X: Any) -> Matrix:
        """Return the probability of each class, with a row per row of X."""
        return softmax(self._scores(X), axis=1)

    def predict(self, X: Any) -> np.ndarray:
        """Return the likeliest class of each row."""
        likeliest = self._scores(X).argmax(axis=1)
        return self.classes_[likeliest]

    def _scores(self, X: Any) -> Matrix:
        link = self.decision_function(X)
        return link if link.ndim == 2 else np.outer(link, [0, 1])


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
        missing: str = "raise",
        unseen: str = "error",
        row_groups: Any = None,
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
