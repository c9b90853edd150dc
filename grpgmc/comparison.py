"""Several fits side by side."""

import math
from collections.abc import Hashable, Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from grpgmc.arrays import labelled
from grpgmc.design import Design
from grpgmc.errors import listed
from grpgmc.inference.annotated import Annotated
from grpgmc.inputs.columns import Label
from grpgmc.record import Record
from grpgmc.report.tables import cv_at_point
from grpgmc.results import Results


class _Comparison(Annotated):
    """Holds whole lists of labels, and prints the first few of each."""

    def _shown(self) -> pd.DataFrame:
        return pd.DataFrame(self).map(_shortened)


def _shortened(cell: object) -> object:
    return (listed(cell, 3, str) or "none") if isinstance(cell, list) else cell


def compare(fits: Mapping[Label, Results]) -> pd.DataFrame:
    """Tabulate fits of one response: their cross-validation errors and the groups they keep.

    Parameters
    ----------
    fits : dict
        ``{"name": fit}``, each with a chosen λ. Fit them with the same ``folds`` and ``seed``,
        so that their errors differ by the model alone.

    Returns
    -------
    DataFrame
        A row per name: ``penalty``, ``lam``, ``cv_error``, ``cv_se``, ``cv_diff``,
        ``cv_diff_se``, ``n_groups`` (the number selected) and ``left_out`` (a list of labels). A
        term that is there only through its interaction is in neither of the last two.

        ``cv_diff`` is the error less the lowest, and ``cv_diff_se`` is its standard error, from
        the differences fold by fold. That is NaN for a fit on other folds than the best one's,
        or from a file. All four are NaN where the chosen λ was not cross-validated.

    Raises
    ------
    ValueError
        If two cross-validation errors are for different families, metrics, responses, rows
        or weights. A fit that holds no rows is judged by its response's name, its number of
        rows and its null deviance.

    Examples
    --------
    >>> import grpgmc
    >>> data, formula = grpgmc.datasets.birthwt(), "bwt ~ C(race) + smoke + ui + C(ftv)"
    >>> fits = {name: grpgmc.fit(formula, data, penalty=name) for name in ("gmc", "mcp")}
    >>> grpgmc.compare(fits)[["n_groups", "left_out"]]
         n_groups left_out
    gmc         3   C(ftv)
    mcp         3   C(ftv)
    """
    if not isinstance(fits, Mapping):
        raise TypeError(f'compare takes a dict, {{"name": fit}}; got a {type(fits).__name__}.')
    if not fits:
        raise ValueError('compare was given no fits. Give it {"name": fit, ...}.')
    rows = {name: _row(name, fit) for name, fit in fits.items()}
    scored = [name for name, row in rows.items() if not math.isnan(row["cv_error"])]
    for one, other in combinations(scored, 2):
        if difference := _difference(fits[one], fits[other]):
            advice = "Refit them alike"
            if fits[one]._record.layout.n_dropped != fits[other]._record.layout.n_dropped:
                advice += ", on the rows that are complete for both"
            raise ValueError(
                f"The cross-validation errors of {one!r} and {other!r} cannot be compared, because "
                f"the fits differ in {difference}. {advice}, or see each one's glance()."
            )
    reasons = {name: "its λ was not cross-validated" for name in rows if name not in scored}
    best = min(scored, key=lambda name: rows[name]["cv_error"], default=None)
    for name in scored:
        rows[name]["cv_diff"] = rows[name]["cv_error"] - rows[best]["cv_error"]
        se = 0.0 if name == best else _paired_se(fits[name]._record, fits[best]._record)
        if isinstance(se, str):
            reasons[name] = se
        else:
            rows[name]["cv_diff_se"] = se
    table = _Comparison(list(rows.values()), labelled(rows))
    table.attrs["reasons"] = reasons
    return table


def _paired_se(one: Record, best: Record) -> float | str:
    """Return the standard error of the difference of two errors, or why there is none."""
    errors = []
    for record in one, best:
        curve = record.path.cv
        if curve is None or curve.fold_errors is None:
            return "a saved fit does not keep its folds' errors"
        errors.append(
            curve.fold_errors[:, np.argmax(record.path.lambdas == record.chosen().lambdas)]
        )
    if one.options.folds != best.options.folds:
        return "its folds are not the best fit's. Give both the same folds and seed"
    assert curve is not None
    if curve.n_folds < 2:
        return "one split gives no standard error"
    return float(curve.standard_error(errors[0] - errors[1]))


def _row(name: Hashable, fit: Results) -> dict[str, Any]:
    if not isinstance(fit, Results):
        raise TypeError(f"{name!r} must be what fit returns, but is a {type(fit).__name__}.")
    record = fit._record
    if record.point is None:
        raise ValueError(f'{name!r} is a path with no chosen λ. Choose one, as in fit.at("cv").')
    error, se = cv_at_point(record)
    return {
        "penalty": record.penalty,
        "lam": fit.lam,
        "cv_error": error,
        "cv_se": se,
        "cv_diff": math.nan,
        "cv_diff_se": math.nan,
        "n_groups": len(fit.selected),
        "left_out": [record.grouping.labels[j] for j in (~record.in_model()).nonzero()[0]],
    }


def _difference(one: Results, other: Results) -> str | None:
    """Name what keeps two fits' errors from being on one scale."""
    a = one._record
    b = other._record
    facts: list[tuple[str, object, object]] = [
        ("family", a.family, b.family),
        ("metric", a.options.metric, b.options.metric),
    ]
    facts.append(("the number of rows used", str(a.nobs), str(b.nobs)))
    facts.append(("the number of strata", len(a.layout.strata) or 1, len(b.layout.strata) or 1))
    if one._design is None or other._design is None:
        facts.append(("the response", a.layout.response, b.layout.response))
        same = not abs(_null_deviance(a) - _null_deviance(b)) > 1e-6 * _null_deviance(a)
    else:  # The values decide, because every array is called "y".
        same = np.array_equal(one._design.y, other._design.y) and np.allclose(
            _shares(one._design), _shares(other._design), rtol=1e-9, atol=0
        )
        if same and not np.array_equal(one._design.strata, other._design.strata):  # type: ignore[arg-type]
            return "their strata"
    for what, left, right in facts:
        if left != right:
            return f"{what} ({left} and {right})"
    names = f"{a.layout.response} and {b.layout.response}"
    return None if same else f"the values or weights of the response ({names})"


def _shares(design: Design) -> np.ndarray:
    weights = np.ones(len(design.y)) if design.weights is None else design.weights
    return weights / weights.sum()


def _null_deviance(record: Record) -> float:
    """Return the deviance of the intercept alone, or NaN if the path does not start from it."""
    encoder: Any = record.layout.encoder
    has_offset = encoder.offset is not False or bool(record.layout.formula and encoder.offsets)
    is_null = record.layout.intercept and not has_offset and not record.path.coef[0].any()
    return float(record.path.deviance[0]) if is_null else math.nan
