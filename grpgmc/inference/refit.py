"""The unpenalised fit on the selected terms, by statsmodels."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.api as sm
from statsmodels.duration.hazard_regression import PHRegResults
from statsmodels.tools import sm_exceptions

from grpgmc import checks
from grpgmc.arrays import Indices, Matrix
from grpgmc.design import Design
from grpgmc.errors import listed, warn
from grpgmc.families.base import Loss
from grpgmc.families.likelihood import maximise
from grpgmc.inference.basis import Basis
from grpgmc.inference.study import FEWEST_ROW_GROUPS, has_relative_weights, sample_of
from grpgmc.inference.weighted import WeightedLikelihood
from grpgmc.matrix.rows import check_size, dense
from grpgmc.record import Record

_LOG = sm.families.links.Log
_GLM_FAMILIES: dict[str, Callable[[Any], Any]] = {
    "gaussian": lambda family: sm.families.Gaussian(),
    "binomial": lambda family: sm.families.Binomial(),
    "poisson": lambda family: sm.families.Poisson(),
    "gamma": lambda family: sm.families.Gamma(_LOG()),
    "tweedie": lambda family: sm.families.Tweedie(_LOG(), family.power),
    "negative_binomial": lambda family: sm.families.NegativeBinomial(alpha=1 / family.shape),
}


def refit(record: Record, design: Design, **options: Any) -> Any:
    """Return statsmodels' fit on those columns in the model that can be estimated.

    Several responses give a dict of fits. ``options`` go to the model's ``fit``.
    """
    design = design.checked()
    family = record.family
    layout = record.layout
    basis = _basis(record, design)
    X = _frame(record, design, basis)
    options = _with_row_groups(design, options)
    if family.is_quadratic:
        if not layout.outputs:
            return _least_squares(record, design, X, layout.response, design.y, options)
        named = zip(layout.outputs, design.y.T, strict=True)
        return {name: _least_squares(record, design, X, name, y, options) for name, y in named}
    loss = design.loss(record.family, standardize=False)
    found = maximise(loss, basis.values, to_limit=False)
    if found.is_finite:
        start = basis.coefficients(found.coef) @ loss.outputs
    else:
        start = None
        warn(
            "The selected terms separate the data, so the refit has no finite coefficients, and "
            "its numbers mean nothing. Merge rare levels, or keep the penalised fit."
        )
    with warnings.catch_warnings(), np.errstate(over="ignore", invalid="ignore"):
        warnings.simplefilter("ignore", sm_exceptions.PerfectSeparationWarning)  # Told above.
        if family.name in _GLM_FAMILIES:
            y = pd.Series(design.y, design.index, name=layout.response)
            return _glm(record, design, X, y, start, options)
        if start is not None:  # Each class is measured against the first.
            start = (start[:, 1:] - start[:, :1] if layout.outputs else start).ravel(order="F")
        options = {"start_params": start, **options}
        if has_relative_weights(design):
            return _weighted(record, design, X, loss, options)
        if layout.outputs:
            return _multinomial(record, design, X, options)
        return _cox(record, design, X, loss, options)


def _basis(record: Record, design: Design) -> Basis:
    columns = (record.grouping.covered(record.in_model()) & (record.spread > 0)).nonzero()[0]
    check_size(len(columns), len(columns))
    basis = Basis.of(sample_of(record, design), columns)
    rows = len(design.y)
    if basis.count == 0:
        raise ValueError("No term is selected and there is no intercept, so nothing can be refit.")
    if basis.count >= rows:
        raise ValueError(
            f"The {len(columns):,} selected columns reproduce all {rows:,} rows exactly, so a "
            'refit has no residual to judge them by. Choose a larger λ, as in fit.at("cv_1se").'
        )
    if not basis.own.all():
        aliased = listed(str(record.layout.columns[i]) for i in columns[~basis.own])
        warn(f"The refit leaves out columns that are combinations of earlier ones: {aliased}.")
    return basis


def _frame(record: Record, design: Design, basis: Basis) -> pd.DataFrame:
    columns = basis.columns[basis.own]
    names = [str(record.layout.columns[i]) for i in columns]
    X = pd.DataFrame(dense(design.X[:, columns]), design.index, names)
    if basis.lead:
        X.insert(0, "Intercept", 1.0, allow_duplicates=True)
    return X


def _with_row_groups(design: Design, options: dict[str, Any]) -> dict[str, Any]:
    """Make the covariance cluster-robust, unless another is asked for."""
    given = options.get("cov_kwds") or {}
    clustered = options.get("cov_type", "cluster") == "cluster"
    if design.row_groups is None or not clustered or "groups" in given:
        return options
    labels, groups = np.unique(design.row_groups, return_inverse=True)
    if len(labels) < FEWEST_ROW_GROUPS:
        warn(
            f"The refit's standard errors rest on {len(labels)} row groups. With fewer than "
            f"{FEWEST_ROW_GROUPS} they are too small."
        )
    return {"use_t": True, **options, "cov_type": "cluster", "cov_kwds": given | {"groups": groups}}


def _least_squares(
    record: Record, design: Design, X: pd.DataFrame, name: Any, y: Matrix, options: dict[str, Any]
) -> Any:
    response = pd.Series(y, design.index, name=name)
    if design.offset is not None:  # Of statsmodels' models, only the GLM takes one.
        return _glm(record, design, X, response, None, options)
    weights = _weights(design)
    model = sm.OLS(response, X) if weights is None else sm.WLS(response, X, weights)
    # statsmodels' pseudo-inverse and rank lose columns that are in very different units.
    model.df_model = X.shape[1] - model.k_constant
    model.df_resid = len(X) - X.shape[1]
    return model.fit(**{"method": "qr", **options})


def _weights(design: Design) -> Matrix | None:
    weights = design.weights
    return weights if weights is None or design.layout.trials else weights / weights.mean()


def _glm(
    record: Record,
    design: Design,
    X: pd.DataFrame,
    y: pd.Series,
    start: Matrix | None,
    options: dict[str, Any],
) -> Any:
    family = _GLM_FAMILIES[record.family.name](record.family)
    model = sm.GLM(y, X, family, offset=design.offset, var_weights=_weights(design))
    model.df_model = X.shape[1] - 1
    model.df_resid = len(X) - X.shape[1]
    defaults: dict[str, Any] = {"start_params": None if start is None else start[:, 0]}
    if options.get("method", "IRLS").lower() == "irls":
        defaults["wls_method"] = "qr"
    estimated = record.family.is_quadratic or record.family.has_dispersion(record.layout.trials)
    if estimated and "scale" not in options:
        defaults |= {"scale": "X2", "use_t": True}
    with warnings.catch_warnings():  # Its sandwich does treat the weights as R's does.
        warnings.filterwarnings("ignore", "cov_type not fully supported with var_weights")
        return model.fit(**defaults | options)


def _multinomial(record: Record, design: Design, X: pd.DataFrame, options: dict[str, Any]) -> Any:
    """Fit MNLogit, which measures each class against the first."""
    classes = [str(label) for label in record.layout.outputs]
    codes = design.y.argmax(axis=1)
    y = pd.Series(pd.Categorical.from_codes(codes, classes), X.index, name=record.layout.response)
    return sm.MNLogit(y, X).fit(**{"disp": False, **options})


def _weighted(
    record: Record, design: Design, X: pd.DataFrame, loss: Loss, options: dict[str, Any]
) -> Any:
    classes = [str(label) for label in record.layout.outputs]
    y = design.y.argmax(axis=1) if classes else design.y[:, -2]
    model = WeightedLikelihood(pd.Series(y, X.index, name=record.layout.response), X, loss, classes)
    if options["start_params"] is None:
        options = options | {"start_params": np.zeros(model.nparams)}
    return model.fit(**{"method": "newton", "disp": False, **options})


def _cox(
    record: Record, design: Design, X: pd.DataFrame, loss: Loss, options: dict[str, Any]
) -> Any:
    """Fit PHReg, with a sandwich from our own score residuals, which allow for Efron's ties."""
    options = {k: v for k, v in options.items() if k != "use_t"}
    kinds = "nonrobust", "HC0", "cluster"
    kind = checks.choice("cov_type", options.pop("cov_type", "nonrobust"), kinds)
    groups = (options.pop("cov_kwds", None) or {}).get("groups")
    if kind == "cluster" and groups is None:
        raise ValueError('cov_type="cluster" needs row_groups, or cov_kwds={"groups": labels}.')
    *entry, stop, event = design.y.T
    model = sm.PHReg(
        pd.Series(stop, X.index, name=record.layout.response),
        X,
        event,
        # PHReg has a row at risk at its start too, and takes no negative start.
        np.maximum(np.nextafter(entry[0], np.inf), 0.0) if entry else None,
        design.strata,
        design.offset,
        record.family.ties,  # type: ignore[attr-defined]
    )
    fit = model.fit(**options)
    if kind == "nonrobust":
        return fit
    model.groups = np.asarray(groups) if kind == "cluster" else np.arange(len(X))
    return PHRegResults(model, fit.params, _cox_sandwich(X, loss, fit, model.groups))


def _cox_sandwich(X: pd.DataFrame, loss: Loss, fit: Any, groups: Indices) -> Matrix:
    values = (X - X.mean()).to_numpy().T
    scores = loss.total * loss.scores((fit.params @ values)[None], values[:, None, :])
    influence = pd.DataFrame(scores.T).groupby(groups).sum().to_numpy() @ fit.cov_params()
    return influence.T @ influence
