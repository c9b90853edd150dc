"""The unpenalised fit on the selected terms, by statsmodels."""

import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import linalg

from grpgmc.arrays import Indices, Matrix
from grpgmc.design import Design, row_values
from grpgmc.errors import listed, warn
from grpgmc.families.base import Refit
from grpgmc.families.likelihood import maximise
from grpgmc.inference.smoothest import EVENTS_PER_ROUGH_COLUMN, Smoothest
from grpgmc.inference.study import FEWEST_ROW_GROUPS, has_relative_weights
from grpgmc.inference.submodel import Submodel, centring, less_means, means_within
from grpgmc.inputs.columns import RowValues
from grpgmc.matrix.dense import DenseColumns
from grpgmc.matrix.rows import check_size, dense
from grpgmc.record import Record

if TYPE_CHECKING:
    from grpgmc.families.refitting import FitOptions


def selected_submodel(record: Record, smoothest: Smoothest, what: str) -> Submodel:
    """Return the columns in the model, or say why they have no unpenalised fit."""
    design = smoothest.design
    rows = len(design.y)
    loss = design.loss(record.family, standardize=False)
    in_model = smoothest.with_lines(record.grouping.covered(record.in_model())) & (
        record.spread > 0
    )
    room = (
        min(rows, loss.events) / EVENTS_PER_ROUGH_COLUMN if record.chosen().lambdas[0] else np.inf
    )
    columns = (in_model & smoothest.within(room, in_model)).nonzero()[0]
    check_size(len(columns), len(columns))
    submodel = Submodel(design, loss, columns)
    if submodel.count == 0:
        raise ValueError(
            f"No term is selected and there is no intercept, so {what} has nothing to fit."
        )
    if submodel.count + submodel.loss.ignores_constants >= rows:
        raise ValueError(
            f"The {len(columns):,} selected columns reproduce all {rows:,} rows exactly, so {what} "
            'has no residual to judge them by. Choose a larger λ, as in fit.at("cv_1se").'
        )
    return submodel


def refit(record: Record, design: Design, **options: Any) -> Refit:
    """Return statsmodels' fit on those columns in the model that can be estimated.

    Several responses give a dict of fits. ``options`` go to the model's ``fit``.
    """
    from statsmodels.tools.sm_exceptions import PerfectSeparationWarning  # It is slow to import.

    from grpgmc.families.refitting import Statsmodels

    layout = record.layout
    smoothest = Smoothest(design)
    design = smoothest.design
    submodel = selected_submodel(record, smoothest, "refit")
    loss = submodel.loss
    X = _frame(smoothest, submodel)
    working, back = _conditioned(X.to_numpy(), design, submodel)
    options = _with_rows_matched(design, options)
    if options.get("start_params") is not None:
        start = np.reshape(options["start_params"], (len(back), -1), order="F")
        options["start_params"] = linalg.solve_triangular(back, start).ravel(order="F")
    best = None
    if not loss.is_quadratic:
        found = maximise(loss, DenseColumns(working.T), to_limit=False)
        best = found.coef if found.is_finite else None
        if not found.is_finite:
            warn(
                "The selected terms separate the data, so some of the refit's coefficients are "
                "infinite, and their numbers mean nothing. Merge rare levels, or use conf_int."
            )
    weights = design.weights if layout.trials else None
    if has_relative_weights(design):
        weights = loss.shares * len(X)
    models = Statsmodels(
        family=record.family,
        loss=loss,
        response=layout.response,
        outputs=layout.outputs,
        y=design.y,
        weights=weights,
        trials=layout.trials,
        offset=design.offset,
        strata=design.strata,
        X=X,
        working=pd.DataFrame(working, X.index, X.columns),
        back=back,
        best=best,
        options=options,
    )
    with warnings.catch_warnings(), np.errstate(over="ignore", invalid="ignore"):
        warnings.simplefilter("ignore", PerfectSeparationWarning)  # Told above.
        return record.family.refit(models)


def _frame(smoothest: Smoothest, submodel: Submodel) -> pd.DataFrame:
    """Return the columns that are no combinations of earlier ones, after any intercept."""
    design = smoothest.design
    own = submodel.coefficients(submodel.columns)[0]
    names = np.array([str(smoothest.name(i)) for i in submodel.columns], dtype=object)
    if not own.all():
        aliased = listed(names[~own])
        warn(f"The refit leaves out columns that are combinations of earlier ones: {aliased}.")
    X = pd.DataFrame(dense(design.X[:, submodel.columns[own]]), design.index, list(names[own]))
    if submodel.lead:
        X.insert(0, "Intercept", 1.0, allow_duplicates=True)
    return X


def _conditioned(X: Matrix, design: Design, submodel: Submodel) -> tuple[Matrix, Matrix]:
    """Return orthonormal columns for X, and the triangle from their coefficients to X's.

    The intercept stays a constant column, by which statsmodels knows it.
    """
    lead = submodel.lead
    shares = submodel.loss.shares
    strata = centring(design, submodel.loss)
    means = means_within(X, shares, strata)
    means[:, :lead] = 0.0
    centred = less_means(X, means, strata)
    back = linalg.inv(
        np.linalg.qr(centred * np.sqrt(shares)[:, None], mode="r"), assume_a="upper triangular"
    )
    working = centred @ back
    back[:lead] -= means[0] @ back
    return working, back


def _with_rows_matched(design: Design, options: FitOptions) -> dict[str, Any]:
    """Give the covariance's labels to the rows used. With ``row_groups`` it is cluster-robust."""
    options = dict(options)
    given = dict(options.pop("cov_kwds", None) or {})
    if "groups" in options:  # As PHReg takes them.
        given["groups"] = options.pop("groups")
    if "time" in given:
        given["time"] = _matched(design, given["time"], "time")
    if "groups" in given:
        options.setdefault("cov_type", "cluster")
        given["groups"] = _codes(design, given["groups"])
    elif options.get("cov_type", "cluster") == "cluster" and design.row_groups is not None:
        labels, given["groups"] = np.unique(design.row_groups, return_inverse=True)
        options = {"use_t": True, "cov_type": "cluster", **options}
        if len(labels) < FEWEST_ROW_GROUPS:
            warn(
                f"The refit's standard errors rest on {len(labels)} row groups. With fewer than "
                f"{FEWEST_ROW_GROUPS} they are too small."
            )
    elif options.get("cov_type") == "cluster":
        raise ValueError('cov_type="cluster" needs row_groups, or cov_kwds={"groups": labels}.')
    return options | {"cov_kwds": given} if given else options


def _codes(design: Design, groups: RowValues) -> Indices:
    """Number the clusters of the rows used, in one way or in two."""
    if isinstance(groups, pd.DataFrame):
        groups = [column for _, column in groups.items()]
    elif isinstance(groups, np.ndarray) and groups.ndim == 2:
        groups = list(groups.T)
    if isinstance(groups, list | tuple) and 0 < len(groups) <= 2 and np.ndim(groups[0]):
        return np.column_stack([_codes(design, way) for way in groups]).squeeze()
    return pd.factorize(_matched(design, groups, "groups"))[0]


def _matched(design: Design, values: RowValues, name: str) -> np.ndarray:
    """Return a value for each row used, by a Series' index or else by position."""
    name = f"cov_kwds[{name!r}]"
    if isinstance(values, pd.Series) and design.indexed:
        is_as_given = len(values) == len(design.kept) and values.index[design.kept].equals(
            design.index
        )
        if not (is_as_given or values.index.equals(design.index)):
            is_unique = values.index.is_unique and design.index.is_unique
            if not (is_unique and design.index.isin(values.index).all()):
                raise ValueError(f"The index of {name} must hold each row used, once.")
            values = values.loc[design.index]
    if len(values) == len(design.y):
        design = replace(design, kept=np.ones(len(design.y), dtype=bool))
    return row_values(design, values, name)
