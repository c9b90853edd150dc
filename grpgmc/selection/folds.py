"""Turn the ``folds`` option into folds."""

import numbers
import zlib
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TypeGuard

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from grpgmc import checks
from grpgmc.arrays import Indices
from grpgmc.design import Design, row_values
from grpgmc.families.base import Loss
from grpgmc.options import (
    FoldsOption,
    Split,
    Splitter,
)
from grpgmc.problem.sources import Fold

type Folds = Sequence[Fold] | Sequence[int]  # Of a stream, only their numbers are known.


def table_folds(
    design: Design, loss: Loss, folds: FoldsOption, seed: int
) -> Callable[[], list[Fold]]:
    """Check the option now, and return a function that gives the folds when they are needed."""
    if isinstance(folds, numbers.Number):
        return partial(_random, loss, design.row_groups, checks.count("folds", folds, 2), seed)
    if isinstance(folds, Splitter):
        given = _from_splits(design, _split(design, loss, folds))
    elif _holds_splits(folds):
        given = _from_splits(design, folds)
    elif isinstance(folds, tuple) and _holds_splits([folds]):
        given = _from_splits(design, [folds])
    else:
        codes, labels = pd.factorize(row_values(design, folds, "folds"))
        if len(labels) < 2:
            raise ValueError(f"folds needs at least two different labels; all are {labels[0]!r}.")
        given = _labelled(codes)
    return partial(list, given)


def folds_on(option: FoldsOption, make_folds: Callable[[], Folds], rows: Indices) -> FoldsOption:
    """Return the option for a fit to some of the rows.

    A count deals the rows anew. Any other option keeps what is left of each of its splits.
    """
    if isinstance(option, numbers.Number):
        return option
    splits = []
    for fold in make_folds():
        assert isinstance(fold, Fold)
        test = np.isin(rows, fold.test)
        splits.append((~test if fold.train is None else np.isin(rows, fold.train), test))
    return splits


def stream_labels(folds: FoldsOption, seed: int) -> Callable[[Design, Indices], np.ndarray]:
    """Return the function that labels the rows of a partition."""
    if isinstance(folds, numbers.Number):
        return partial(_dealt, checks.count("folds", folds, 2), seed)
    if not isinstance(folds, str):
        raise TypeError(
            "With a Dask DataFrame, folds must be a count or a column's name; "
            f"got {type(folds).__name__}."
        )
    return partial(_column, folds)


def checksum(folds: Folds) -> int | None:
    """Return a number that is the same for the same held-out rows, if those are known."""
    total = None
    for fold in folds:
        if isinstance(fold, Fold):
            total = zlib.crc32(np.append(fold.test, -1).tobytes(), total or 0)
    return total


def _random(loss: Loss, row_groups: Indices | None, count: int, seed: int) -> list[Fold]:
    """Deal shuffled rows, or whole groups of rows, to the folds in turn, stratum by stratum."""
    strata: np.ndarray = loss.fold_strata()
    if row_groups is not None:
        strata = np.bincount(row_groups, strata) / np.maximum(np.bincount(row_groups), 1)
    if len(strata) < 2:
        unit = "rows" if row_groups is None else "row groups"
        raise ValueError(f"Cross-validation needs at least two {unit}. Give lam, or more data.")
    order = np.random.default_rng(seed).permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    codes = np.empty(len(order), np.int64)
    codes[order] = np.arange(len(order)) % count
    return _labelled(codes if row_groups is None else codes[row_groups])


def _labelled(codes: Indices) -> list[Fold]:
    order = np.argsort(codes.astype(np.min_scalar_type(codes.max())), kind="stable")
    return [Fold(rows) for rows in np.split(order, np.cumsum(np.bincount(codes))[:-1])]


def _holds_splits(folds: object) -> TypeGuard[Sequence[Split]]:
    """Tell a list of (train, test) from a label per row."""
    return (
        isinstance(folds, list | tuple)
        and len(folds) > 0
        and all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in folds)
        and all(checks.is_sequence(rows) for pair in folds for rows in pair)
    )


def _split(design: Design, loss: Loss, splitter: Splitter) -> list[Split]:
    """Split the rows as given, so that a splitter made for them still lines up."""

    def as_given(values: np.ndarray) -> np.ndarray:
        every = np.full(len(design.kept), values[0])
        every[design.kept] = values
        return every

    y = as_given(design.y if design.y.ndim == 1 else loss.fold_strata())
    groups = () if design.row_groups is None else (as_given(design.row_groups),)
    try:
        return list(splitter.split(np.zeros((len(y), 1)), y, *groups))
    except ValueError as error:
        if "groups" in str(error) and not groups:
            raise ValueError(f"{splitter!r} needs groups of rows: pass row_groups.") from error
        raise


def _from_splits(design: Design, splits: Iterable[Split]) -> list[Fold]:
    place = np.cumsum(design.kept) - 1
    folds = []
    for pair in splits:
        train, test = (_positions(rows, len(design.kept)) for rows in pair)
        train, test = (place[rows[design.kept[rows]]] for rows in (train, test))
        if len(train) and len(test):
            uses = np.bincount(np.append(train, test), minlength=len(design.y))
            folds.append(Fold(test, None if np.all(uses == 1) else train))
    if not folds:
        raise ValueError("folds gave no split that has rows both to train on and to test on.")
    return folds


def _positions(rows: ArrayLike, count: int) -> Indices:
    """Return a mask or positions as sorted positions, with any repeats."""
    rows = np.asarray(rows)
    if rows.dtype == bool and rows.shape == (count,):
        return rows.nonzero()[0]
    if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):
        raise ValueError(
            f"Each side of a split in folds must be positions, or a mask of all {count:,} rows; "
            f"got {rows.dtype} values of shape {rows.shape}."
        )
    if rows.size and not 0 <= rows.min() <= rows.max() < count:
        outside = rows.min() if rows.min() < 0 else rows.max()
        raise ValueError(
            f"A split in folds has the position {outside}, but the data has {count:,} rows. "
            "Give positions, and not the labels of an index."
        )
    return np.sort(rows).astype(np.int64)


def _dealt(count: int, seed: int, design: Design, positions: Indices) -> Indices:
    """Give each run of ``count`` rows one row in every fold, from a start set by a hash. Groups
    of rows, which may span partitions, go by a hash alone."""
    salt = np.int64(seed % 2**20 << 42)
    if design.row_groups is not None:
        return pd.util.hash_array(design.row_groups.astype(np.int64) ^ salt) % np.uint64(count)
    runs = pd.util.hash_array(positions // count + salt)
    return (positions + (runs % np.uint64(count)).astype(np.int64)) % count


def _column(name: str, design: Design, positions: Indices) -> np.ndarray:
    return row_values(design, name, "folds")
