"""Where samples come from: a table in memory, or partitions that only leave their moments."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.design import Design, Partitions
from grpgmc.families.base import HeldOut, Loss
from grpgmc.families.gaussian import SquaredError, response_scales
from grpgmc.matrix.holding import centred, sampler
from grpgmc.matrix.moments import Moments
from grpgmc.matrix.rows import GRAM_LIMIT, Rows, Sample, dense
from grpgmc.standardize.blocks import Blocks
from grpgmc.standardize.many_levels import MANY_LEVELS
from grpgmc.standardize.recoding import Recoding, recode

FEW_COLUMNS = 1_000  # With no more than these, XᵀX is small whatever the size of X.
FILLED = 0.25  # The share of full columns from which dense products are the faster.


class Fold(NamedTuple):
    """Rows held out, and those to train on: all others by default."""

    test: Indices
    train: Indices | None = None


class InMemory:
    """A design in memory. It holds the only copy of X that a fit makes.

    It keeps the rows in the loss's fastest order. Its callers give positions in the design.
    """

    def __init__(self, design: Design, loss: Loss, blocks: Blocks) -> None:
        self.loss = loss
        self.index = design.index
        self.outputs = loss.outputs
        self.total = loss.total
        self._target = loss.target if isinstance(loss, SquaredError) else None
        self._is_centred = design.layout.intercept or loss.ignores_constants
        order = loss.fastest_order()
        X, self.shift = centred(design.X, loss.shares, self._is_centred, order)
        self._hold(X)
        self._held = loss if order is None else loss.take(order)
        self._places = None if order is None else np.argsort(order)
        self._size = max(len(self.shift), blocks.size)
        self._widest = max((batch.columns.shape[1] for batch in blocks.batches), default=0)

    @property
    def _by_moments(self) -> bool:
        n = len(self.loss.shares)
        p = self._size
        if self.is_sparse:  # Many levels cost less in closed form, unless the rows are very many.
            roomy = p <= FEW_COLUMNS and (self._widest < MANY_LEVELS or n > p * p)
        else:
            roomy = p <= max(FEW_COLUMNS, min(n / 4, GRAM_LIMIT))
        return self.loss.is_quadratic and n > p and roomy

    def rows(self, positions: Indices | None = None) -> Rows:
        """Return some rows, or all, in the order given."""
        if self._places is None or positions is None:
            return self._rows(self._places if positions is None else positions)
        return self._rows(self._places[positions])

    @cached_property
    def whole(self) -> Sample:
        """All rows, in the form in which they are fitted."""
        return self._rows(None).moments() if self._by_moments else self._rows(None)

    def loss_on(self, sample: Rows) -> Loss:
        """Return the loss on a sample's rows."""
        return self._held if sample.keep is None else self._held.take(sample.keep)

    def held_out(self, fold: Fold, metric: str) -> tuple[HeldOut, Rows]:
        """Return what scores a fold's fits, and the rows on which it needs their predictors."""
        scorer = self._held.held_out(self._train(fold), self._sorted(fold.test), metric)
        return scorer, self._rows(scorer.rows)

    def recode(self, recodings: Sequence[Recoding]) -> None:
        """Change the columns. Where that fills much of a sparse matrix, it becomes dense."""
        X = self._rows(None).X
        filled = sum(len(r.targets) for r in recodings if isinstance(r.matrix, np.ndarray))
        is_filled = sparse.issparse(X) and filled > FILLED * len(self.shift)
        self._hold(recode(dense(X) if is_filled else X, recodings))
        self.__dict__.pop("whole", None)

    def likelihood_constant(self, dispersion: float) -> float:
        """Return what −2 log L has beside the deviance's part."""
        return self.loss.likelihood_constant(dispersion)

    def training(self, fold: Fold) -> Sample:
        """Return a fold's training sample."""
        if fold.train is None and isinstance(self.whole, Moments):
            rest = self.whole.merged(self.rows(fold.test).moments(), -1)
            # The difference is only used where it has kept its digits.
            mass = np.diagonal(rest.covariance)
            total = np.diagonal(self.whole.covariance)
            if np.all(mass * rest.weight >= 1e-3 * total * self.whole.weight):
                return replace(rest, source=partial(self._training_rows, fold))
        rows = self._training_rows(fold)
        return rows.moments() if self._by_moments else rows

    def _hold(self, X: Matrix | sparse.csr_array) -> None:
        self._sample = sampler(X)
        self.is_sparse = not isinstance(X, np.ndarray)

    def _training_rows(self, fold: Fold) -> Rows:
        return self._rows(self._train(fold))

    def _rows(self, keep: Indices | None) -> Rows:
        return self._sample(self._held.shares, self._is_centred, keep, self._target)

    def _train(self, fold: Fold) -> Indices:
        if fold.train is not None:
            return self._sorted(fold.train)
        return np.delete(np.arange(len(self.loss.shares)), self._sorted(fold.test))

    def _sorted(self, positions: Indices) -> Indices:
        return positions if self._places is None else np.sort(self._places[positions])


class Stream:
    """A Gaussian design in partitions, reduced to each fold's moments in one pass.

    ``label`` gives the fold of each row of a partition, from its design and rows' positions.
    """

    is_sparse = False

    def __init__(
        self,
        partitions: Partitions,
        label: Callable[[Design, Indices], np.ndarray],
        standardize: bool,
    ) -> None:
        if len(partitions.layout.columns) > GRAM_LIMIT:
            raise ValueError(
                f"The design has {len(partitions.layout.columns):,} columns, and data in "
                f"partitions may have {GRAM_LIMIT:,}. Use fewer terms or levels."
            )
        self._partitions: Partitions | None = partitions
        self._label = label
        self._recodings = list[Recoding]()
        self.shift = np.zeros(len(partitions.layout.columns))
        self._scales = np.ones(len(partitions.layout.outputs) or 1)
        self._reduce()
        if standardize and len(self._scales) > 1:
            self._scales = response_scales(*self.whole.response()[:2])
        self.shift = self.whole.mean
        self.outputs = np.diag(self._scales)
        self.total = float(self.whole.count)
        self._keep(self.folds, self.shift)

    def recode(self, recodings: Sequence[Recoding]) -> None:
        """Change the columns, which takes another pass."""
        self._recodings += recodings
        self._reduce()

    def release(self) -> None:
        """Drop the partitions, whose graph may hold all the data."""
        self._partitions = None

    def likelihood_constant(self, dispersion: float) -> float:
        """Return what −2 log L has beside the deviance's part."""
        n = self.whole.count
        each = n * (np.log(2 * np.pi * self.whole.weight / n) + 1) - self._log_weight
        return float(np.sum(each + 2 * n * np.log(self._scales)))

    def numbers(self) -> range:
        """Return the folds."""
        if len(self.folds) < 2:
            raise ValueError("folds needs at least two different labels; all rows have one.")
        return range(len(self.folds))

    def training(self, fold: int) -> Moments:
        """Return a fold's training sample."""
        return reduce(Moments.merged, self.folds[:fold] + self.folds[fold + 1 :])

    def _reduce(self) -> None:
        assert self._partitions is not None
        summarise = partial(_fold_moments, self._label, self.shift, self._recodings)
        folds, self._log_weight = self._partitions.reduce(summarise, _merge_folds)
        self._keep(list(folds.values()), np.zeros(len(self.shift)))

    def _keep(self, folds: list[Moments], shift: Vector) -> None:
        """Hold the folds' moments, with a shift taken from X and the responses scaled."""
        shift = np.append(shift, np.zeros(len(self._scales)))
        scale = np.append(np.ones(len(self.shift)), self._scales)
        self.folds = [
            replace(
                m,
                centre=(m.centre - shift) / scale,
                covariance=m.covariance / scale / scale[:, None],
            )
            for m in folds
        ]
        self.whole = reduce(Moments.merged, self.folds)


_Summary = tuple[
    dict[Hashable, Moments], float
]  # Each fold's moments, and the sum of the log weights.


def _fold_moments(
    label: Callable[[Design, Indices], np.ndarray],
    shift: Vector,
    recodings: Sequence[Recoding],
    design: Design,
    positions: Indices,
) -> _Summary:
    weights = np.ones(len(design.y)) if design.weights is None else design.weights
    X, own = centred(design.X, weights, design.layout.intercept)
    X = recode(X, recodings)
    gap: Matrix = recode((own - shift)[:, None], recodings)
    target = np.atleast_2d(design.y.T if design.offset is None else design.y.T - design.offset)
    labels, codes = np.unique(label(design, positions), return_inverse=True)
    folds = {}
    sample = sampler(X)
    for code, name in enumerate(labels.tolist()):
        keep = (codes == code).nonzero()[0]
        part = sample(weights, design.layout.intercept, keep, target).moments()
        centre = part.centre + np.append(gap, np.zeros(len(target)))
        folds[name] = replace(part, centre=centre, source=None)
    return folds, float(np.log(weights).sum())


def _merge_folds(first: _Summary, second: _Summary) -> _Summary:
    a = first[0]
    b = second[0]
    folds = a | {name: a[name].merged(part) if name in a else part for name, part in b.items()}
    return folds, first[1] + second[1]


Source = InMemory | Stream
