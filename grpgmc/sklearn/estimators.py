"""The estimators: their parameters, and what each predicts."""

from collections.abc import Hashable, Mapping
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted

from grpgmc import checks, families
from grpgmc.arrays import Matrix
from grpgmc.design import UnseenRule
from grpgmc.families.survival_times import DAY
from grpgmc.inputs.columns import RowValues, clean
from grpgmc.inputs.rows import MissingRule
from grpgmc.inputs.table import RowIndex, Table, is_table
from grpgmc.models.base import Model
from grpgmc.models.gmc import GroupGMC
from grpgmc.models.options import DEFAULT_TOL
from grpgmc.models.oscar import LMEOSCAR
from grpgmc.options import (
    FoldsOption,
    Groups,
    Labels,
    Metric,
    Predictors,
    Rule,
    Shape,
    Signs,
    Solver,
    Tuned,
)
from grpgmc.response import response_columns
from grpgmc.sklearn.adapter import Adapter


class _Regressor(RegressorMixin, Adapter):
    def fit(
        self, X: Predictors, y: RowValues, sample_weight: RowValues = None, groups: RowValues = None
    ) -> Self:
        """Fit to an array, a sparse matrix or a DataFrame, with optional relative weights.

        ``groups`` is scikit-learn's name for ``row_groups``: a label per row, not per column.
        """
        X, y = self._validated(X, y, self.__sklearn_tags__().target_tags.multi_output)
        self.coef_, intercept = self._fit(X, y, sample_weight, groups)
        self.intercept_ = intercept if intercept.ndim else float(intercept)
        return self

    def predict(self, X: Predictors) -> Matrix:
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
    formula : str, optional
        The right side of a formula on the columns of X, such as ``"s(.)^2"``. Columns without
        names are x0, x1, …. Options such as ``groups`` then name its terms.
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
        responses, a row for each. With a formula, the largest among the terms that use the column,
        where that of a curve or a surface is the root of its coefficients' sum of squares.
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
        groups: Groups | None = None,
        *,
        formula: str | None = None,
        lam: ArrayLike | None = None,
        theta: Tuned = 0.8,
        ridge: Tuned | None = None,
        within: float = 0,
        signs: Signs | None = None,
        B: Shape = "gram",
        family: str | families.Family = "gaussian",
        unpenalized: Labels | None = None,
        group_weights: Mapping[Hashable, float] | None = None,
        intercept: bool = True,
        standardize: bool = True,
        missing: MissingRule = "raise",
        unseen: UnseenRule = "error",
        row_groups: RowValues = None,
        n_lambdas: int | None = None,
        lambda_min_ratio: float | None = None,
        select: Rule | None = None,
        folds: FoldsOption | None = None,
        seed: int = 0,
        cv: FoldsOption | None = None,
        metric: Metric | None = None,
        solver: Solver = "auto",
        tol: float = DEFAULT_TOL,
        max_iter: int | None = None,
        n_jobs: int | None = None,
        progress: bool | None = False,
    ) -> None:
        _store(self, locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        family = vars(self)["family"]
        family = families.FAMILIES.get(family) if isinstance(family, str) else family
        if isinstance(family, families.Family):  # Anything else is refused by `fit`.
            tags.target_tags.positive_only = bool(family.link_name)
            tags.target_tags.multi_output = family.is_quadratic or family.response_call == "Surv"
        return tags

    def _build(self, X: Predictors, y: np.ndarray, options: dict[str, Any]) -> Model:
        family = families.named(options.get("family", "gaussian"))
        if family.has_classes:
            how = f"(family={family.name!r})" * family.has_cutpoints
            raise ValueError(f"family={family.name!r} is for classes. Use GroupGMCClassifier{how}.")
        return super()._build(X, y, options)

    def fit(
        self, X: Predictors, y: RowValues, sample_weight: RowValues = None, groups: RowValues = None
    ) -> Self:
        """Fit to an array, a sparse matrix or a DataFrame, with optional relative weights.

        ``groups`` is scikit-learn's name for ``row_groups``: a label per row, not per column.
        """
        return super().fit(X, self._as_frame(y), sample_weight, groups)

    def _validated(self, X: Predictors, y: RowValues, several: bool = False) -> tuple[Any, Any]:
        """scikit-learn checks only numbers, so it is shown the codes of any labelled causes."""
        is_timed = families.named(vars(self)["family"]).has_hazards
        if not (is_timed and isinstance(y, pd.DataFrame) and y.dtypes.iloc[-1].kind == "O"):
            return super()._validated(X, y, several)
        codes = np.column_stack([y.iloc[:, :-1], pd.factorize(y.iloc[:, -1])[0]])
        return super()._validated(X, codes, several)[0], y

    def score(self, X: Predictors, y: RowValues, sample_weight: RowValues = None) -> float:
        """Return R², or for a Cox model Harrell's concordance: NaN if y has no event."""
        link = self._predict(X, "link")
        family = self.results_.family
        if "concordance" not in family.metrics:
            return super().score(X, y, sample_weight)
        check_consistent_length(link, y, sample_weight)
        y = self._as_frame(y)
        y = y if isinstance(y, pd.DataFrame) else check_array(y)
        columns = response_columns(RowIndex(len(link)), y, family)
        weights = None if sample_weight is None else np.asarray(sample_weight, float)
        y = family.read_new(columns, "y", weights, None).y
        if not y[:, -1].any():
            return np.nan
        rows = np.arange(len(link))
        discordance = family.loss(y, weights).held_out(rows, rows, "concordance")
        return 1 - float(discordance(np.atleast_2d(link.T)[None])[0][0])

    def _as_frame(self, y: RowValues) -> RowValues:
        """Return survival times in named columns, which scikit-learn cannot check, as a frame."""
        family = families.named(vars(self)["family"])
        if family.response_call != "Surv" or not is_table(y):
            return y
        columns = response_columns(RowIndex(Table(y, "y").count), y, family)
        frame = pd.DataFrame({name: column.array() for name, column in columns.items()})
        return frame.apply(lambda column: column / DAY if column.dtype.kind == "m" else column)


class GroupGMCClassifier(ClassifierMixin, Adapter):
    """Logistic regression with the group GMC penalty, for two classes or more.

    It takes the parameters of `GroupGMCRegressor`, without ``B`` and ``solver``.
    With more than two classes, a group is selected for all of them at once. Its ``family`` is
    None, or ``"ordinal"`` for proportional odds, where y is an ordered categorical or numbers.

    Attributes
    ----------
    classes_ : array
        The labels. With two, the model is for the odds of the second.
    coef_, intercept_ : array
        As for `GroupGMCRegressor`, with a row for each class, or one row for two classes or
        ordered ones.
    results_, n_iter_
        As for `GroupGMCRegressor`. The classes are 0, 1, … in ``results_``: if they are ordered,
        from the lowest up, while ``classes_`` is sorted as scikit-learn's metrics expect.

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
        groups: Groups | None = None,
        *,
        formula: str | None = None,
        lam: ArrayLike | None = None,
        family: Literal["ordinal"] | None = None,
        theta: Tuned = 0.8,
        ridge: Tuned | None = None,
        within: float = 0,
        signs: Signs | None = None,
        unpenalized: Labels | None = None,
        group_weights: Mapping[Hashable, float] | None = None,
        intercept: bool = True,
        standardize: bool = True,
        missing: MissingRule = "raise",
        unseen: UnseenRule = "error",
        row_groups: RowValues = None,
        n_lambdas: int | None = None,
        lambda_min_ratio: float | None = None,
        select: Rule | None = None,
        folds: FoldsOption | None = None,
        seed: int = 0,
        cv: FoldsOption | None = None,
        metric: Metric | None = None,
        tol: float = DEFAULT_TOL,
        max_iter: int | None = None,
        n_jobs: int | None = None,
        progress: bool | None = False,
    ) -> None:
        _store(self, locals())

    def fit(
        self, X: Predictors, y: RowValues, sample_weight: RowValues = None, groups: RowValues = None
    ) -> Self:
        """Fit to an array, a sparse matrix or a DataFrame, as `GroupGMCRegressor.fit` does."""
        checks.choice("family", vars(self)["family"], (None, "ordinal"))
        given = y
        X, y = self._validated(X, y)
        check_classification_targets(y)
        counted = np.asarray(sample_weight) != 0  # A class without weight is no class.
        if counted.shape != y.shape or not counted.any():  # The model refuses bad weights.
            counted = np.ones(len(y), bool)
        self.classes_ = np.unique(y[counted])
        codes = np.where(counted, np.searchsorted(self.classes_, y), 0)
        family = families.named(
            vars(self)["family"] or ("multinomial" if len(self.classes_) > 2 else "binomial")
        )
        # The model sees codes, so let its family refuse the classes under their own names first.
        column = clean(given, "y").take(counted) if family.has_cutpoints else clean(y[counted], "y")
        response = family.read({"y": column}, "y", None)
        self._places = np.arange(len(self.classes_))  # Of each of classes_, among the model's.
        if family.has_cutpoints:
            self._places[codes[counted]] = response.y
            codes = self._places[codes]
        coef, intercept = self._fit(X, codes, sample_weight, groups, family=family)
        self.coef_ = np.atleast_2d(coef)
        self.intercept_ = np.atleast_1d(intercept)
        return self

    def decision_function(self, X: Predictors) -> Matrix:
        """Return the log-odds of the second of two classes, or else each class's predictor.

        For ordered classes that is the log of its probability.
        """
        check_is_fitted(self, "results_")
        if not self.results_.family.has_cutpoints:
            return self._predict(X, "link")
        chances = self._predict(X, "response")[:, self._places]
        logs = np.log(np.maximum(chances, np.finfo(float).tiny))
        return logs if logs.shape[1] > 2 else logs[:, 1] - logs[:, 0]

    def predict_proba(self, X: Predictors) -> Matrix:
        """Return the probability of each class, with a row per row of X."""
        return softmax(self._scores(X), axis=1)

    def predict(self, X: Predictors) -> np.ndarray:
        """Return the likeliest class of each row."""
        likeliest = self._scores(X).argmax(axis=1)
        return self.classes_[likeliest]

    def _scores(self, X: Predictors) -> Matrix:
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
        formula: str | None = None,
        lam: ArrayLike | None = None,
        rho: Tuned | None = None,
        tie: Tuned | None = None,
        unpenalized: Labels | None = None,
        intercept: bool = True,
        standardize: bool = True,
        missing: MissingRule = "raise",
        unseen: UnseenRule = "error",
        row_groups: RowValues = None,
        n_lambdas: int | None = None,
        lambda_min_ratio: float | None = None,
        select: Rule | None = None,
        folds: FoldsOption | None = None,
        seed: int = 0,
        cv: FoldsOption | None = None,
        metric: Metric | None = None,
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
