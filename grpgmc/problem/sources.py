"""Where samples come from: a table in memory, or partitions that only leave their moments."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.design import Design, Partitions
from grpgmc.problem.moments import Moments
from grpgmc.problem.recoding import Recoding, recode
from grpgmc.problem.rows import Rows, Sample, centred

GRAM_LIMIT = 5_000  # The most columns for which a whole XᵀX is formed.
FEW_COLUMNS = 1_000  # With no more than these, XᵀX is small whatever the size of X.


class Fold(NamedTuple):
    """Rows held out, and those to train on: all others by default."""

    test: Indices
    train: Indices | None = None


class Table:
    """A design in memory. It holds the only copy of X that a fit makes."""

    def __init__(self, design: Design, quadratic: bool) -> None:
        n, p = design.X.shape
        self._weights = (
            np.ones(n) if design.weights is None else design.weights / design.weights.max()
        )
        self._y, self._offset = design.y.copy(), design.offset
        self._intercept = design.layout.intercept
        self._X, self.shift = centred(design.X, self._weights, self._intercept)
        self.is_sparse = not isinstance(self._X, np.ndarray)
        roomy = p <= FEW_COLUMNS or (not self.is_sparse and p <= min(n / 4, GRAM_LIMIT))
        self._by_moments = quadratic and n > p and roomy

    def rows(self, keep: Indices | None = None) -> Rows:
        """Return some rows, or all."""
        return Rows(self._X, self._y, self._weights, self._offset, self._intercept, keep)

    @cached_property
    def whole(self) -> Sample:
        """All rows, in the form in which they are fitted."""
        return self.rows().moments() if self._by_moments else self.rows()

    def recode(self, recodings: Sequence[Recoding]) -> None:
        """Change the columns."""
        self._X = recode(self._X, recodings)
        self.__dict__.pop("whole", None)

    def split(self, fold: Fold) -> tuple[Sample, Rows]:
        """Return a fold's training and held-out samples."""
        test, train = self.rows(fold.test), fold.train
        if train is None and isinstance(self.whole, Moments):
            rest = self.whole.merged(test.moments(), -1)
            # The difference is only used where it has kept its digits.
            mass, total = np.diagonal(rest.covariance), np.diagonal(self.whole.covariance)
            if np.all(mass * rest.weight >= 1e-3 * total * self.whole.weight):
                return rest, test
        rows = self.rows(np.delete(np.arange(len(self._y)), fold.test) if train is None else train)
        return rows.moments() if self._by_moments else rows, test


class Stream:
    """A design in partitions, reduced to each fold's moments in one pass.

    ``label`` gives the fold of each row of a partition, from its design and rows' positions.
    """

    is_sparse = False

    def __init__(self, partitions: Partitions, label: Callable[[Design, Indices], Any]) -> None:
        if len(partitions.layout.columns) > GRAM_LIMIT:
            raise ValueError(
                f"The design has {len(partitions.layout.columns):,} columns, and data in "
                f"partitions may have {GRAM_LIMIT:,}. Use fewer terms or levels."
            )
        self._partitions, self._label = partitions, label
        self._recodings: list[Recoding] = []
        self.shift = np.zeros(len(partitions.layout.columns))
        self._reduce()
        self.shift, centre = self.whole.mean, np.append(self.whole.mean, 0.0)
        self._keep([replace(part, centre=part.centre - centre) for part in self.folds])

    def recode(self, recodings: Sequence[Recoding]) -> None:
        """Change the columns, which takes another pass."""
        self._recodings += recodings
        self._reduce()

    def numbers(self) -> range:
        """Return the folds."""
        if len(self.folds) < 2:
            raise ValueError("folds needs at least two different labels; all rows have one.")
        return range(len(self.folds))

    def split(self, fold: int) -> tuple[Moments, Moments]:
        """Return a fold's training and held-out samples."""
        return reduce(Moments.merged, self.folds[:fold] + self.folds[fold + 1 :]), self.folds[fold]

    def _reduce(self) -> None:
        summarise = partial(_fold_moments, self._label, self.shift, self._recodings)
        self._keep(list(self._partitions.reduce(summarise, _merge_folds).values()))

    def _keep(self, folds: list[Moments]) -> None:
        self.folds, self.whole = folds, reduce(Moments.merged, folds)


def _fold_moments(
    label: Callable[[Design, Indices], Any],
    shift: Vector,
    recodings: Sequence[Recoding],
    design: Design,
    positions: Indices,
) -> dict[Any, Moments]:
    weights = np.ones(len(design.y)) if design.weights is None else design.weights
    X, own = centred(design.X, weights, design.layout.intercept)
    X = recode(X, recodings)
    gap: Matrix = recode((own - shift)[:, None], recodings)
    labels, codes = np.unique(label(design, positions), return_inverse=True)
    folds = {}
    for code, name in enumerate(labels.tolist()):
        keep = (codes == code).nonzero()[0]
        part = Rows(X, design.y, weights, design.offset, design.layout.intercept, keep).moments()
        folds[name] = replace(part, centre=part.centre + np.append(gap, 0.0))
    return folds


def _merge_folds(a: dict[Any, Moments], b: dict[Any, Moments]) -> dict[Any, Moments]:
    return a | {name: a[name].merged(part) if name in a else part for name, part in b.items()}


Source = Table | Stream
