"""Names for the kinds of array that pass between modules, and a few operations on indices."""

from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

type Vector = NDArray[np.float64]
type Matrix = NDArray[np.float64]
type Indices = NDArray[np.int64]
type Mask = NDArray[np.bool_]


def begins_with(indices: Indices, prefix: Indices) -> bool:
    """Tell whether some indices extend others, as a growing working set does."""
    return indices is prefix or indices[: len(prefix)].tobytes() == prefix.tobytes()


def runs(starts: Indices, lengths: Indices) -> Indices:
    """Return the ranges with these starts and lengths, one after another."""
    shifts = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
    return shifts + np.arange(len(shifts))


def labelled(labels: Iterable[Hashable], name: str | None = None) -> pd.Index:
    """Return an index in which a tuple is one label."""
    return pd.Index(list(labels), name=name, tupleize_cols=False)
