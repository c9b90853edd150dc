"""Several fits side by side."""

import math
from collections.abc import Hashable, Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from grpgmc.design import Design
from grpgmc.errors import listed
from grpgmc.record import Record
from grpgmc.report.tables import cv_at_point
from grpgmc.results import Results


class _Comparison(pd.DataFrame):
    """Prints every column: pandas would hide the errors to make room for ``left_out``."""

    def __repr__(self) -> str:
        names = [listed(labels, 3, str) or "none" for labels in self.get("left_out", [])]
        return (self.assign(left_out=names) if names else self).to_string()


def compare(fits: Mapping[Any, Results]) -> pd.DataFrame:
    """Tabulate fits of one response: their cross-validation errors and the groups they keep.

    Parameters
    ----------
    fits : dict
        ``{"name": fit}``, each with a chosen λ. Fit them with the same ``folds`` and ``seed``,
        so that their errors differ by the model alone.

    Returns
    -------
    DataFrame
        A row per name: ``penalty``, ``lam``, ``cv_error``, ``cv_se``, ``n_groups`` (the number
        selected) and ``left_out`` (a list of labels). A term that is there only through its
        interaction is in neither. The errors are NaN where that λ was not cross-validated.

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
         n_groups  left_out
    gmc         3  [C(ftv)]
    mcp         3  [C(ftv)]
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
    return _Comparison(list(rows.values()), pd.Index(list(rows), tupleize_cols=False))


def _row(name: Hashable, fit: Any) -> dict[str, Any]:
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
        "n_groups": len(fit.selected),
        "left_out": [record.grouping.labels[j] for j in (~record.in_model()).nonzero()[0]],
    }


def _difference(one: Results, other: Results) -> str | None:
    """Name what keeps two fits' errors from being on one scale."""
    a, b = one._record, other._record
    facts = [
        ("family", a.family.name, b.family.name),
        ("metric", a.options["metric"], b.options["metric"]),
    ]
    facts.append(("the number of rows used", str(a.nobs), str(b.nobs)))
    if one._design is None or other._design is None:
        facts.append(("the response", a.layout.response, b.layout.response))
        same = not abs(_null_deviance(a) - _null_deviance(b)) > 1e-6 * _null_deviance(a)
    else:  # The values decide, because every array is called "y".
        same = np.array_equal(one._design.y, other._design.y) and np.allclose(
            _shares(one._design), _shares(other._design), rtol=1e-9, atol=0
        )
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
