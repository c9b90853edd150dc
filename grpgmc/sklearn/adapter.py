"""From scikit-learn's inputs and conventions to a model, and back."""

import re
from collections.abc import Mapping
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, check_cv
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from grpgmc import checks, families
from grpgmc.arrays import Matrix
from grpgmc.design import Layout
from grpgmc.formula import FormulaEncoder
from grpgmc.inputs.columns import RowValues
from grpgmc.inputs.table import Table, is_table
from grpgmc.models.base import Model
from grpgmc.options import (
    FoldsOption,
    PredictionKind,
    Predictors,
    Splitter,
)

_FIT_OPTIONS = {"lam", "n_lambdas", "lambda_min_ratio", "select", "folds", "seed", "metric"}
_FIT_OPTIONS |= {"solver", "tol", "max_iter", "n_jobs", "progress"}
_SPARSE = ("csc", "csr")


class Adapter(BaseEstimator):
    """Hands its parameters to a model and to its ``fit``. None stands for their default."""

    _model: ClassVar[type[Model]]
    penalty = "l1"  # What makes SelectFromModel keep the non-zero columns by default.

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = not self._has_formula
        tags.input_tags.allow_nan = self._fills
        return tags

    def __getstate__(self) -> dict[str, object]:
        """A pickle holds the fit as a file does, without the training rows."""
        state = super().__getstate__()
        if "results_" not in state:
            return state
        return state | {"results_": self.results_._without_rows()}

    @property
    def _fills(self) -> bool:
        return vars(self)["missing"] == "fill"

    @property
    def _has_formula(self) -> bool:
        return vars(self)["formula"] is not None

    def _validated(
        self, X: Predictors, y: RowValues, several: bool = False
    ) -> tuple[Any, np.ndarray]:
        """Return X as a matrix, or as a dict of columns if a formula must read it, and y.

        With ``several``, y may have several columns.
        """
        checks.choice("missing", vars(self)["missing"], ("raise", "fill"))
        checks.choice("unseen", vars(self)["unseen"], ("error", "mean"))
        if self._has_formula and not is_table(X):
            X, y = self._matrix(X, y=y, multi_output=several, ensure_min_samples=2)
            X = self._columns(X)
        elif self._has_formula or _has_factors(X) or isinstance(vars(self)["row_groups"], str):
            y = validate_data(self, y=y, multi_output=several)
            X = self._columns(validate_data(self, X, skip_check_array=True))
        else:
            X, y = self._matrix(X, y=y, multi_output=several, ensure_min_samples=2)
        y = y.toarray() if sparse.issparse(y) else y
        return X, y[:, 0] if y.shape[1:] == (1,) else y

    def _matrix(self, X: Predictors, **options: Any) -> Any:
        finite = "allow-nan" if self._fills else True
        if self._has_formula:  # It reads an array of objects as it does a frame.
            options["dtype"] = None
        formats = False if self._has_formula else _SPARSE
        return validate_data(self, X, accept_sparse=formats, ensure_all_finite=finite, **options)

    def _fit(
        self, X: Predictors, y: np.ndarray, weights: RowValues, row_groups: RowValues, **fixed: Any
    ) -> tuple[Matrix, Matrix]:
        """Set ``results_``, and return the coefficients and intercept, with any outputs first."""
        options = {k: v for k, v in self.get_params(deep=False).items() if v is not None} | fixed
        del options["unseen"]
        options["n_jobs"] = options.get("n_jobs", effective_n_jobs(None))
        if weights is not None:
            options["weights"] = check_array(weights, ensure_2d=False, input_name="sample_weight")
        if row_groups is not None:
            if "row_groups" in options:
                raise ValueError("fit's groups and the estimator's row_groups are one. Give one.")
            options["row_groups"] = np.asarray(row_groups)  # Matched by position, as X and y are.
        if "cv" in options:
            options["folds"] = self._splitter(options.pop("cv"), y, "row_groups" in options)
        fitting = {name: options.pop(name) for name in _FIT_OPTIONS & options.keys()}
        self.results_ = self._build(X, y, options).fit(**fitting)
        # A start that needs no step was still checked, and scikit-learn counts that as one.
        self.n_iter_ = max(1, int(self.results_._record.path.iterations.sum()))
        layout = self.results_._record.layout
        params = self.results_.params.to_numpy()
        coef = params[int(layout.intercept) :]
        coef = _by_variable(coef, layout, list(X)) if layout.formula else _by_term(coef, layout)
        return coef.T, params[0] if layout.intercept else np.zeros_like(params[0])

    def _splitter(self, cv: FoldsOption, y: np.ndarray, grouped: bool) -> Splitter:
        if grouped and isinstance(cv, Integral):
            return (StratifiedGroupKFold if is_classifier(self) else GroupKFold)(cv)
        return check_cv(cv, y, classifier=is_classifier(self))

    def _build(self, X: Predictors, y: np.ndarray, options: dict[str, Any]) -> Model:
        model: Any = self._model
        if not isinstance(X, dict):
            if isinstance(X, np.ndarray) and hasattr(self, "feature_names_in_"):
                X = pd.DataFrame(X, columns=self.feature_names_in_, copy=False)
            return model(y, X, **options)
        right = _right_side(options.pop("formula", "."))
        if not isinstance(options.get("groups", {}), Mapping):
            if self._has_formula:
                raise ValueError(
                    'With a formula, groups is a dict of its terms, as in {"size": ["a", "b"]}.'
                )
            options["groups"] = _members(options["groups"], list(X), options.get("row_groups"))
        left, response = _response(y, options.get("family", "gaussian"), X)
        try:
            return model.from_formula(f"{left} ~ {right}", X | response, env={}, **options)
        except ValueError as error:
            if "write C(" in str(error):
                error.add_note('In an estimator, X[name].astype("category") stands for C(name).')
            raise

    def _columns(self, X: Predictors) -> dict[str, Any]:
        """Return a frame's columns under the fit's names, which are x0, x1, … if it has none."""
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(self.n_features_in_)])
        table = Table(X if is_table(X) else pd.DataFrame(X).infer_objects(), "X")
        if len(table.names) != len(names):
            raise ValueError(f"X has {len(table.names)} distinct columns; {len(names)} are needed.")
        return {name: table.data[own] for name, own in zip(names, table.names, strict=True)}

    def _predict(self, X: Predictors, kind: PredictionKind) -> Matrix:
        check_is_fitted(self, "results_")
        if self.results_._record.layout.formula is None:
            X = self._matrix(X, reset=False)
        elif self._has_formula and not is_table(X):
            X = self._columns(self._matrix(X, reset=False))
        else:
            X = self._columns(validate_data(self, X, skip_check_array=True, reset=False))
        values = np.array(self.results_.predict(X, kind=kind, unseen=vars(self)["unseen"]))
        if gaps := np.isnan(values).reshape(len(values), -1).any(axis=1).sum():
            raise ValueError(
                f'X has missing values (NaN) in {gaps:,} rows. Impute them, or use missing="fill".'
            )
        return values


def _has_factors(X: Predictors) -> bool:
    if not is_table(X) or isinstance(X, Mapping | np.ndarray):
        return False
    table = Table(X, "X")
    others = list(table.names)
    if isinstance(X, pd.DataFrame):  # Its types spare a look at each of many numeric columns.
        others = [name for name, dtype in X.dtypes.items() if dtype.kind not in "fiub"]
    return any(table.column(name).kind in ("category", "text", "time") for name in others)


def _response(
    y: np.ndarray, family: str | families.Family, taken: Mapping
) -> tuple[str, dict[str, np.ndarray]]:
    """Return a formula's left side, and its columns under names that are not taken."""
    columns = {}
    for name, values in (
        {"y": y}.items() if y.ndim == 1 else pd.DataFrame(y).add_prefix("y").items()
    ):
        while name in taken:
            name += "_"
        columns[name] = np.asarray(values)
    joining = families.named(family).response_call
    return name if y.ndim == 1 else f"{joining}({', '.join(columns)})", columns


def _by_term(coef: Matrix, layout: Layout) -> Matrix:
    """Return each term's coefficient of largest magnitude, other than that of its gaps."""
    sizes = np.linalg.norm(coef.reshape(len(coef), -1), axis=1)
    sizes[list(layout.indicators)] = -1.0
    terms = pd.factorize(pd.Index(layout.terms))[0]
    return coef[pd.Series(sizes).groupby(terms).idxmax().to_numpy()]


def _by_variable(coef: Matrix, layout: Layout, names: list[str]) -> Matrix:
    """Return the coefficient of largest magnitude among the terms that use each input column.

    A curve or a surface counts as one, whose size is the root of its coefficients' sum of squares.
    """
    assert isinstance(layout.encoder, FormulaEncoder)
    largest = dict.fromkeys(names, 0.0 * coef[0])
    end = 0
    for term, value in zip(layout.encoder.terms, _by_term(coef, layout), strict=True):
        end += term.width
        if term.label in layout.curves or term.label in layout.surfaces:
            value = np.linalg.norm(coef[end - term.width : end], axis=0)
        for name in largest.keys() & term.variables if value.any() else ():
            largest[name] = max(largest[name], value, key=np.linalg.norm)
    return np.array(list(largest.values()))


def _right_side(formula: str) -> str:
    """Check an estimator's formula, which may begin with a tilde."""
    if not isinstance(formula, str):
        raise TypeError(f'formula must be text, such as "s(.)^2"; got {formula!r}.')
    right = formula.strip().removeprefix("~")
    if response := re.match(r"[\w.\s]+(\([^~]*\)\s*)?(?=~)", right):
        raise ValueError(
            f"An estimator's formula is only the right side, as fit is given y. "
            f"Leave out {response[0] + '~'!r}."
        )
    return right


def _members(groups: Any, names: list[str], row_groups: RowValues) -> dict[Any, list[str]]:
    """Turn a label per input column into each label's columns, without that of ``row_groups``."""
    if not checks.is_sequence(groups) or len(groups) != len(names):
        raise ValueError(f"groups needs a label for each of {len(names)} columns; got {groups!r}.")
    if isinstance(groups, pd.Series) and set(groups.index) == set(names):
        groups = groups.loc[names]
    members: dict[Any, list[str]] = {}
    for label, name in zip(pd.Series(groups).tolist(), names, strict=True):
        if not (isinstance(row_groups, str) and name == row_groups):
            members.setdefault(label, []).append(name)
    return members
