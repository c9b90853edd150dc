"""Filling a matrix's gaps with its columns' means, and marking where that was done."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from grpgmc.arrays import Vector

# Gaps get an indicator, or a level, only if this many training rows have them. With fewer, its
# coefficient would be fitted to those rows' noise, and would decide every such prediction.
ROWS_FOR_AN_INDICATOR = 10

type AnyMatrix = Any  # Dense, or sparse by columns.


def indicator_name(term: Hashable) -> str:
    return f"{term}[missing]"


def observed_means(X: AnyMatrix, weights: Vector | None) -> tuple[Vector, Vector]:
    """Return each column's mean where it is observed (0 if nowhere), and its count of gaps."""
    weights = np.ones(X.shape[0]) if weights is None else weights
    sums = weights @ X
    lacking = np.zeros(X.shape[1])
    present = np.full(X.shape[1], weights.sum())
    for position in np.flatnonzero(np.isnan(sums)):
        values = X[:, [position]].toarray()[:, 0] if sparse.issparse(X) else X[:, position]
        seen = ~np.isnan(values)
        present[position] = weights[seen].sum()
        lacking[position] = np.count_nonzero(~seen)
        # Shifting by one of the values keeps a constant column exactly constant.
        first = values[seen][:1].sum()
        sums[position] = first * present[position] + weights[seen] @ (values[seen] - first)
    return sums / np.where(present > 0, present, 1.0), lacking


def fill(X: AnyMatrix, means: Vector, marked: Sequence[int]) -> AnyMatrix:
    """Return a copy with means for NaN, followed by an indicator for each marked column."""
    marked = list(marked)
    width = X.shape[1]
    if not sparse.issparse(X):
        filled = np.empty((len(X), width + len(marked)), order="F")
        filled[:, :width] = X
        filled[:, width:] = np.isnan(X[:, marked])
        np.copyto(filled[:, :width], means, where=np.isnan(X))
        return filled
    indicators = X[:, marked]
    X = X.copy()
    gaps = np.flatnonzero(np.isnan(X.data))
    X.data[gaps] = means[np.searchsorted(X.indptr, gaps, side="right") - 1]
    indicators.data = np.isnan(indicators.data).astype(float)
    filled = sparse.hstack([X, indicators], format="csc")
    filled.eliminate_zeros()
    return filled
