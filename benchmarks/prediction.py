"""Held-out error and size of model on real data, against glmnet, grpreg and mgcv."""

import warnings
from collections.abc import Iterable
from functools import cache, partial
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

import grpgmc
from benchmarks import peers
from benchmarks.measuring import Table, best_time, mean_ratio, ratio, seconds
from benchmarks.real_data import SETS, Dataset, load

MOST_SMOOTHED = 60  # Variables, beyond which a set is left out of the tables on s(.).
BEYOND_BAM = "dslabs::brca"  # Its classes are nearly separated, and bam takes over ten minutes.
CHOICES = {
    "the default": {},
    '`select="cv"`': {"select": "cv"},
    '`select="cv_1se"`': {"select": "cv_1se"},
    "`ridge=3`": {"ridge": 3},
    '`penalty="lasso"`': {"penalty": "lasso"},
}


class Score(NamedTuple):
    """The mean held-out deviance, the mean number of variables used, and the warnings given."""

    error: float
    terms: float
    warnings: int = 0


def _deviance(data: Dataset, means: np.ndarray) -> float:
    """Return the mean deviance of the held-out rows, from a row of predictions for each split."""
    held = data.splits == 0
    y, mean = np.broadcast_to(data.y, held.shape)[held], means[held]
    if data.family == "gaussian":
        return np.mean((y - mean) ** 2)
    if data.family == "poisson":
        return 2 * np.mean(xlogy(y, y / mean) - y + mean)
    return -2 * np.mean(np.log(np.maximum(np.where(y == 1, mean, 1 - mean), 1e-15)))


def _run(peer: str, data: Dataset) -> np.ndarray | None:
    if (peer, data.name) == ("mgcv", BEYOND_BAM):
        return None
    return peers.held_out(peer, data.family, **data.arrays())


@cache
def _theirs(name: str, peer: str) -> Score:
    data = load(name)
    found = _run(peer, data)
    if found is None:
        return Score(np.nan, np.nan)
    return Score(_deviance(data, found[:, 2:]), np.mean(found[:, 1]) if peer != "mgcv" else np.nan)


@cache
def _ours(name: str, terms: str = ".", **options: object) -> Score:
    data, means, sizes = load(name), [], []
    frame, formula = data.frame.assign(response=data.y), f"response ~ {terms}"
    with warnings.catch_warnings(record=True, action="always") as caught:
        for split in data.splits:
            train, folds = frame[split > 0], split[split > 0]
            fit = grpgmc.fit(formula, train, family=data.family, folds=folds, n_jobs=1, **options)
            means.append(fit.predict(frame, unseen="mean"))
            sizes.append(len(fit.selected))
    caught = [each for each in caught if "far outside" not in str(each.message)]  # Held-out rows.
    for message in {str(warning.message) for warning in caught}:
        print(f"{name}, {formula}, {options}: {message}")
    return Score(_deviance(data, np.array(means)), np.mean(sizes), len(caught))


def _over_glmnet(name: str, score: Score) -> tuple[float, float]:
    glmnet = _theirs(name, "glmnet")
    return score.error / glmnet.error, score.terms / glmnet.terms


def _means(rows: Iterable[list[float]]) -> list[str]:
    return [f"**{mean:.3f}**" for mean in np.exp(np.nanmean(np.log([*rows]), axis=0))]


def real() -> Table:
    header = "`cv.glmnet`: error", "terms", "GMC over that: error", "terms"
    table, rows = Table("data", "family", *header, "grpreg's MCP: error", "terms", "warnings"), []
    for data in map(load, SETS):
        glmnet, ours = _theirs(data.name, "glmnet"), _ours(data.name)
        scores = ours, _theirs(data.name, "grpreg")
        rows.append([share for score in scores for share in _over_glmnet(data.name, score)])
        cells = f"{glmnet.error:.3g}", f"{glmnet.terms:.0f}", *(f"{x:.2f}" for x in rows[-1])
        table.add(data.label, data.family, *cells, ours.warnings)
    table.add("geometric mean", "", "", "", *_means(rows))
    return table


def choices() -> Table:
    table = Table("choice", "error", "Gaussian", "binary and counts", "worst", "terms", "warnings")
    gaussian = np.array([load(name).family == "gaussian" for name in SETS])
    for label, options in CHOICES.items():
        scores = [_ours(name, **options) for name in SETS]
        errors, terms = np.array(list(map(_over_glmnet, SETS, scores, strict=False))).T
        means = map(geometric_mean, (errors, errors[gaussian], errors[~gaussian]))
        cells = (f"{x:.2f}" for x in (*means, errors.max(), geometric_mean(terms)))
        table.add(label, *cells, sum(score.warnings for score in scores))
    return table


def _smoothed(gaussian: bool) -> list[Dataset]:
    narrow = (data for data in map(load, SETS) if data.frame.shape[1] <= MOST_SMOOTHED)
    return [data for data in narrow if (data.family == "gaussian") == gaussian]


def smooth() -> Table:
    table = Table("data", "family", "GMC", "lasso", "`mgcv::bam`", "warnings")
    for gaussian in (True, False):
        rows = []
        for data in _smoothed(gaussian):
            ours = _ours(data.name, "s(.)"), _ours(data.name, "s(.)", penalty="lasso")
            scores = *ours, _theirs(data.name, "mgcv")
            rows.append([_over_glmnet(data.name, score)[0] for score in scores])
            cells = ("–" if np.isnan(x) else f"{x:.2f}" for x in rows[-1])
            warned = sum(score.warnings for score in ours)
            table.add(data.label, data.family, *cells, warned)
        table.add("geometric mean", "gaussian" if gaussian else "others", *_means(rows))
    return table


def smooth_time() -> Table:
    table = Table("data", "family", "GMC, with its CV", "`mgcv::bam`", "ratio")
    for gaussian in (True, False):
        pairs = []
        for data in _smoothed(gaussian):
            frame = data.frame.assign(response=data.y)
            fit = partial(grpgmc.fit, "response ~ s(.)", frame, family=data.family, n_jobs=1)
            ours = best_time(fit, least=2)[0]
            found = _run("mgcv", data._replace(splits=np.ones((1, len(frame)))))  # All rows.
            pairs.append((None if found is None else found[0, 0], ours))
            cells = seconds(ours), seconds(pairs[-1][0]), ratio(*pairs[-1])
            table.add(data.label, data.family, *cells)
        table.add("geometric mean", "gaussian" if gaussian else "others", "", "", mean_ratio(pairs))
    return table
