"""Turn the ``folds`` option into folds."""

import numbers
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from grpgmc import checks
from grpgmc.arrays import Indices, Vector
from grpgmc.design import Design
from grpgmc.inputs import row_values
from grpgmc.old_families import Family
from grpgmc.problem.sources import Fold


def table_folds(design: Design, family: Family, folds: Any, seed: int) -> Callable[[], list[Fold]]:
    """Check the option now, and return a function that gives the folds when they are needed."""
    if isinstance(folds, numbers.Number):
        strata = np.zeros(len(design.y)) if family.strata is None else family.strata(design.y)
        return partial(_random, strata, checks.count("folds", folds, 2), seed)
    if hasattr(folds, "get_n_splits"):
        return partial(list, _from_splitter(design, folds))
    codes, labels = pd.factorize(row_values(design, folds, "folds"))
    if len(labels) < 2:
        raise ValueError(f"folds needs at least two different labels; all are {labels[0]!r}.")
    return partial(_labelled, codes)


def stream_labels(folds: Any, seed: int) -> Callable[[Design, Indices], Any]:
    """Return the function that labels the rows of a partition."""
    if isinstance(folds, numbers.Number):
        return partial(_dealt, checks.count("folds", folds, 2), seed)
    if not isinstance(folds, str):
        raise TypeError(
            "With a Dask DataFrame, folds must be a count or a column's name; "
            f"got {type(folds).__name__}."
        )
    return partial(_column, folds)


def _random(strata: Vector, count: int, seed: int) -> list[Fold]:
    """Deal shuffled rows to the folds in turn, one stratum after another."""
    if len(strata) < 2:
        raise ValueError("Cross-validation needs at least two rows. Give lam, or more data.")
    order = np.random.default_rng(seed).permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    return [Fold(np.sort(order[k::count])) for k in range(min(count, len(order)))]


def _labelled(codes: Indices) -> list[Fold]:
    order = np.argsort(codes, kind="stable")
    return [Fold(rows) for rows in np.split(order, np.cumsum(np.bincount(codes))[:-1])]


def _from_splitter(design: Design, splitter: Any) -> list[Fold]:
    """Split the rows as given, so that a splitter made for them still lines up."""
    y = np.full(len(design.kept), design.y[0])
    y[design.kept] = design.y
    place, folds = np.cumsum(design.kept) - 1, []
    for pair in splitter.split(np.zeros((len(y), 1)), y):
        train, test = (place[rows[design.kept[rows]]] for rows in map(np.unique, pair))
        if len(train) and len(test):
            rest = len(train) + len(test) == len(design.y) and not np.isin(test, train).any()
            folds.append(Fold(test, None if rest else train))
    if len(folds) < 2:
        raise ValueError(f"folds must give at least two splits; {splitter!r} gave {len(folds)}.")
    return folds


def _dealt(count: int, seed: int, design: Design, positions: Indices) -> Indices:
    """Give each run of ``count`` rows one row in every fold, from a start set by a hash."""
    runs = pd.util.hash_array(positions // count + (seed % 2**20 << 42))
    return (positions + (runs % np.uint64(count)).astype(np.int64)) % count


def _column(name: str, design: Design, positions: Indices) -> Any:
    return row_values(design, name, "folds")
