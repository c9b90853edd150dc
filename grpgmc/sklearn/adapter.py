"""From scikit-learn's inputs and conventions to a model, and back."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.model_selection import check_cv
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from grpgmc import checks
from grpgmc.arrays import Vector
from grpgmc.inputs.table import Table, is_table
from grpgmc.models.base import Model

_FIT_OPTIONS = {"lam", "n_lambdas", "lambda_min_ratio", "select", "folds", "seed", "metric"}
_FIT_OPTIONS |= {"solver", "tol", "max_iter", "n_jobs", "progress"}
_SPARSE = ("csc", "csr")


class Adapter(BaseEstimator):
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
