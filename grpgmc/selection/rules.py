"""The rules that choose one fit among all paths and all λ."""

from collections.abc import Sequence

import numpy as np

from grpgmc.arrays import Mask, Vector
from grpgmc.norms.sorted_l1 import cluster_labels
from grpgmc.options import (
    CrossValidationRule,
    Rule,
    values_of,
)
from grpgmc.record import Path, Record
from grpgmc.selection.criteria import CRITERIA, criteria

CV_RULES = values_of(CrossValidationRule)
TIED = 1e-6  # A GMC path can sit at least squares over many λ, and rounding must not choose.

NEEDS_ROW_LOSSES = (
    'select="cv_grouped" needs each held-out row, and a fit to a Dask DataFrame keeps only '
    'their moments. Use select="cv_robust", "cv" or "cv_1se".'
)

type Choice = tuple[int, int]  # A path, and a row of it.


def rules_of(finds_clusters: bool) -> tuple[Rule, ...]:
    """Return the rules that apply to a kind of penalty."""
    return (*CV_RULES[: 3 + finds_clusters], *CRITERIA)


def best(record: Record, rule: Rule, among: Sequence[int]) -> Choice:
    """Return the fit with the lowest score; of tied fits, the one with the largest λ."""
    scores = [_scores(record, record.paths[k], rule) for k in among]
    least = min(score.min() for score in scores)
    tied = [(score <= least + _tie(record, rule, least)).nonzero()[0] for score in scores]
    firsts = [(k, int(rows[0])) for k, rows in zip(among, tied, strict=True) if len(rows)]
    return max(firsts, key=lambda choice: record.paths[choice[0]].lambdas[choice[1]])


def ends_at_best(record: Record, rule: Rule, k: int) -> bool:
    """Tell whether a path's least positive λ scores as well as any larger one."""
    scores = _scores(record, record.paths[k], rule)[record.paths[k].lambdas > 0]
    return len(scores) > 0 and bool(scores[-1] <= scores.min() + _tie(record, rule, scores.min()))


def choose(record: Record, rule: Rule, among: Sequence[int]) -> Choice:
    """Return the fit that a rule chooses among some of the record's paths."""
    k, i = best(record, rule, among)
    curve = record.paths[k].cv
    if rule == "cv_1se":
        assert curve is not None
        return k, int(
            _within(curve.certified, curve.error[i] + np.nan_to_num(curve.se[i])).argmax()
        )
    if rule == "cv_grouped":
        assert curve is not None
        if np.isnan(curve.row_se[i]):
            raise ValueError(NEEDS_ROW_LOSSES)
        return _most_grouped(record, among, curve.error[i] + curve.row_se[i])
    return k, i


def _scores(record: Record, path: Path, rule: Rule) -> Vector:
    if rule in CV_RULES:
        assert path.cv is not None
        if rule != "cv_robust":
            return path.cv.certified
        if path.cv.robust is None:
            raise ValueError(
                "This file is of version 1, which does not keep the folds' errors that "
                '"cv_robust" needs. Fit the data again, or use "cv" or "cv_1se".'
            )
        return np.where(
            np.arange(len(path.cv.error)) == path.cv.robust, path.cv.robust_score, np.inf
        )
    table = criteria(record, path)
    if np.isnan(table["df"]).any():
        raise ValueError(
            f'select="{rule}" needs the degrees of freedom, which this file lacks for its largest '
            'fits. Fit the data again, or use select="cv".'
        )
    rows = min(record.nobs, record.sample_size or record.nobs)
    if 2 * record.rank < rows:
        return table[rule]
    # As df nears n, every criterion falls without bound.
    most = max(rows * max(len(record.layout.outputs), 1) / 2, table["df"].min())
    return np.where(table["df"] <= most, table[rule], np.inf)


def _tie(record: Record, rule: Rule, least: float) -> float:
    """Return the difference that counts as none. A log-likelihood's level depends on the unit."""
    return TIED * (min(record.nobs, 10_000) if rule in ("aic", "bic", "ebic") else abs(least))


def _within(values: Vector, bound: float) -> Mask:
    return values <= bound + TIED * abs(bound)


def _most_grouped(record: Record, among: Sequence[int], bound: float) -> Choice:
    """Of the fits that predict as well as the best, keep those of about the least norm.

    Take the fewest clusters, then the lowest error, then the largest tie and λ.
    """
    fits = []
    for k in among:
        path = record.paths[k]
        assert path.cv is not None and path.working is not None
        for i in _within(path.cv.certified, bound).nonzero()[0]:
            beta = path.working[i]
            clusters = cluster_labels(beta).max(initial=-1)
            fits.append(
                (
                    beta @ beta,
                    clusters,
                    path.cv.error[i],
                    -path.tuning["tie"],
                    -path.lambdas[i],
                    k,
                    i,
                )
            )
    table = np.array(fits)
    table = table[table[:, 0] <= 1.02 * table[:, 0].min()]
    table = table[table[:, 1] == table[:, 1].min()]
    table = table[_within(table[:, 2], table[:, 2].min())]
    k, i = min(table[:, 3:].tolist())[2:]
    return int(k), int(i)
