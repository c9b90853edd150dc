"""How well the whole analysis predicts rows that took no part in it."""

from __future__ import annotations  # `inspect.signature` then works before matplotlib is imported.

import textwrap
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from grpgmc import checks, prediction
from grpgmc.arrays import Indices, Matrix, labelled
from grpgmc.design import Design, Layout
from grpgmc.errors import ConvergenceWarning, DataWarning, listed, warn
from grpgmc.families.base import Response
from grpgmc.models.fitting import Fitted
from grpgmc.models.specification import Specification
from grpgmc.options import FoldsOption
from grpgmc.parallel import spread
from grpgmc.prediction import link_of
from grpgmc.problem.sources import Fold
from grpgmc.progress import Progress
from grpgmc.record import Record
from grpgmc.report.calibration_plot import plot_rows
from grpgmc.report.wording import counted, numbers
from grpgmc.results import Results
from grpgmc.scoring.measures import measures
from grpgmc.scoring.predicted import PredictedRows, checked_times
from grpgmc.selection.convergence import missed
from grpgmc.selection.folds import table_folds

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class NestedValidation:
    """The held-out predictions of an analysis that was repeated in folds, and their scores.

    Attributes
    ----------
    scores : DataFrame
        A row for each measure of `Results.score`, with its ``estimate`` and ``se``.
        ``attrs["notes"]`` says why any estimate is NaN.
    predictions : Series or DataFrame
        What `Results.predict` gave for each row while it was held out, on the data's index. It is
        the mean for a row that was held out several times, and NaN for one that never was.
    n_folds : int
        How often the analysis was repeated.

    Examples
    --------
    >>> import grpgmc
    >>> fit = grpgmc.fit("bwt ~ C(race) + smoke + ui", grpgmc.datasets.birthwt(), lam=0.02)
    >>> grpgmc.validate(fit).predictions.shape
    (189,)
    """

    scores: pd.DataFrame
    predictions: pd.Series | pd.DataFrame
    n_folds: int
    _record: Record
    _rows: PredictedRows
    _repeats: float  # How often a held-out row was held out, on average.

    def __repr__(self) -> str:
        rows = counted(round(len(self._rows.y) / self._repeats), "held-out row")
        cells = {
            name: [numbers([value])[0] or "NaN" for value in column]
            for name, column in self.scores.items()
        }
        lines = [
            f"The whole analysis repeated in {counted(self.n_folds, 'fold')}, scored on {rows}",
            pd.DataFrame(cells, self.scores.index).to_string(),
        ]
        notes = self.scores.attrs["notes"]
        for reason in dict.fromkeys(notes.values()):
            names = listed([name for name in notes if notes[name] == reason], write=str)
            lines += textwrap.wrap(f"{names}: {reason}", 80)
        return "\n".join(lines)

    def plot_calibration(
        self, time: float | None = None, *, groups: int = 10, ax: Axes | None = None
    ) -> Axes:
        """Plot what was observed against the held-out predictions.

        Parameters
        ----------
        time : float, optional
            For a Cox model. By default the last of `validate`'s ``times``, or else the median
            time of an event.
        groups : int
            The number of groups, which are of equal size.
        ax : Axes, optional
            Where to draw.

        Returns
        -------
        Axes
        """
        if time is None and len(self._rows.times):
            time = self._rows.times[-1]
        return plot_rows(self._record, self._rows, time, groups, ax, self._repeats)


def validate(
    fit: Results,
    folds: FoldsOption = 5,
    *,
    times: ArrayLike | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> NestedValidation:
    """Repeat the whole analysis without each fold, and score its predictions for that fold.

    Knots, levels, fills, any estimated shape, the grid of λ and its cross-validation are all
    learnt again. The repeats use the rule that chose the fit's point, or else its λ.

    Parameters
    ----------
    fit : Results
        With its rows in memory.
    folds : int, array, str, splitter or list
        As for `GroupGMC.fit`. A count keeps ``row_groups`` together.
    times : float or sequence of float, optional
        For a Cox model, when the Brier score and AUC are taken.
    seed : int
        Decides which rows share a fold. It does not change the seed of the analysis.
    n_jobs : int, optional
        Folds to run side by side; −1 is every core. The result does not depend on it.
    progress : bool, optional
        By default a bar appears after two seconds, in a terminal or a notebook.

    Returns
    -------
    NestedValidation
        With ``scores``, ``predictions`` and ``plot_calibration``.

    Examples
    --------
    >>> import grpgmc
    >>> fit = grpgmc.fit("bwt ~ C(race) + smoke + ui", grpgmc.datasets.birthwt())
    >>> grpgmc.validate(fit).scores.index.tolist()
    ['deviance', 'explained', 'rmse', 'mae']
    """
    fitted, design = _with_rows(fit)
    record = fitted.record
    times = checked_times(record, times)
    specification = _as_chosen(fitted, n_jobs, progress)
    outer = _outer_folds(fitted, design, folds, checks.count("seed", seed, 0))
    with (
        Progress(progress) as bar,
        warnings.catch_warnings(action="ignore", category=DataWarning),  # The fit has told them.
    ):
        bar.expect(len(outer))
        repeat = _Repeat(fitted, specification, outer, bar)
        outcomes = spread(repeat, range(len(outer)), n_jobs or 1)
    if failed := sum(not outcome.converged for outcome in outcomes):
        warn(
            f"The analysis did not converge at every λ in {failed} of {len(outer)} folds. Raise "
            "max_iter, or look for columns that are nearly copies.",
            ConvergenceWarning,
        )
    rows = PredictedRows.joined([outcome.rows for outcome in outcomes], record.family).at(times)
    held_out = np.concatenate([fold.test for fold in outer])
    repeats = len(held_out) / len(np.unique(held_out))
    means = pd.DataFrame(np.concatenate([outcome.means for outcome in outcomes]))
    table = means.groupby(held_out).mean().reindex(range(len(design.y))).to_numpy()
    table = table if prediction.column_labels(record) else table[:, 0]
    predictions = prediction.framed(record, table, design.index, record.layout.response)
    return NestedValidation(_scores(rows, repeats), predictions, len(outer), record, rows, repeats)


class _FoldOutcome(NamedTuple):
    """What is kept of one fold's fit."""

    rows: PredictedRows
    means: Matrix
    converged: bool


@dataclass(frozen=True)
class _Repeat:
    """Repeats the analysis without one fold, and predicts that fold."""

    fit: Fitted
    specification: Specification
    folds: list[Fold]
    bar: Progress

    def __call__(self, k: int) -> _FoldOutcome:
        self.bar.advance()
        try:
            outcome = self._outcome(self.folds[k])
        except ValueError as error:
            raise ValueError(
                f"The analysis cannot be repeated without fold {k + 1} of {len(self.folds)}: "
                f"{error}"
            ) from error
        self.bar.advance(1)
        return outcome

    def _outcome(self, fold: Fold) -> _FoldOutcome:
        design = self.fit.design
        assert design is not None
        test = fold.test
        record = self.fit.repeated(_training(fold, len(design.y)), self.specification).record
        new = record.layout.encoder.encode(design.as_new(test), record.nonzero(), unseen="mean")
        link = link_of(record, new)
        checks.require(np.isfinite(link).all(), "some of its rows have no finite prediction.")
        weights = None if design.weights is None else design.weights[test]
        response = Response(design.y[test], weights, trials=design.layout.trials)
        strata = _strata_in(record.layout, design, test)
        return _FoldOutcome(
            PredictedRows.by_fit(record, response, link, new.offset, strata),
            prediction.mean(record, link),
            converged=not any(map(len, missed(record).values())),
        )


def _with_rows(fit: Results) -> tuple[Fitted, Design]:
    if not isinstance(fit, Results):
        raise TypeError(
            f"validate takes a fit, such as grpgmc.fit(formula, data); got a {type(fit).__name__}."
        )
    if fit._fitted is None or fit._fitted.design is None:
        kind = "loaded from a file" if fit._fitted is None else "to a Dask DataFrame"
        raise ValueError(
            f"validate repeats the analysis, and a fit {kind} does not hold the rows for that. "
            "Fit data in memory, or judge this fit on new data with score."
        )
    return fit._fitted, fit._fitted.design.checked()


def _as_chosen(fit: Fitted, n_jobs: int | None, progress: bool | None) -> Specification:
    """Return the analysis that leads to the fit's point, wherever `Results.at` has moved it."""
    asked = fit.asked
    record = fit.record
    lam = record.chosen().lambdas
    own = asked.settings
    settings = asked.kind.settings(
        asked.family, None, own.solver, own.tol, own.max_iter, n_jobs, progress
    )
    is_alone = n_jobs in (None, 1)  # Then a slow fit may show its own bar, below that of the folds.
    settings = replace(
        own,
        n_jobs=own.n_jobs if n_jobs is None else 1,
        progress=None if is_alone and settings.progress is not False else False,
    )
    paths = [record.paths[k] for k in fit.among] if record.rule else [record.path]
    tunings = [path.tuning for path in paths]
    asked = replace(asked, settings=settings, tunings=tunings, rule=record.rule)
    if record.rule:
        return asked
    return replace(asked, grid=replace(asked.grid, given=lam), is_point=True)


def _outer_folds(fit: Fitted, design: Design, folds: FoldsOption, seed: int) -> list[Fold]:
    """Return the folds, and warn if any of them parts a group of rows."""
    folds = list(folds) if isinstance(folds, Iterator) else folds
    outer = table_folds(design, fit.search.loss, folds, seed)()
    for fold in outer:
        train = _training(fold, len(design.y))
        if np.isin(fold.test, train).any():
            raise ValueError("A split in folds tests rows that it also trains on.")
        groups = design.row_groups
        if groups is not None and np.isin(groups[fold.test], groups[train]).any():
            warn(
                "These folds put rows of one of the row_groups on both sides of a split, so the "
                "scores are for groups that the fit has seen. A count of folds keeps them together."
            )
            break
    return outer


def _training(fold: Fold, count: int) -> Indices:
    return np.delete(np.arange(count), fold.test) if fold.train is None else fold.train


def _strata_in(layout: Layout, design: Design, rows: Indices) -> Indices | None:
    """Return some rows' strata as another layout numbers them. Those it lacks are negative."""
    if design.strata is None:
        return None
    places = labelled(layout.strata).get_indexer(labelled(design.layout.strata))
    return np.where(places < 0, -1 - np.arange(len(places)), places)[design.strata[rows]]


def _scores(rows: PredictedRows, repeats: float) -> pd.DataFrame:
    """Return the measures on all folds, with the jackknife's errors from leaving out each fold.

    For a mean over equal folds that is their standard deviation over √folds. Holding the same
    rows out again does not shrink it.
    """
    estimates = measures(rows)
    count = len(rows.baselines)
    errors = np.full(len(estimates), np.nan)
    if count > 1:
        others = [measures(rows.take(rows.folds != k)).to_numpy() for k in range(count)]
        with np.errstate(invalid="ignore", over="ignore"):
            errors = np.sqrt((count - 1) * repeats * np.var(others, axis=0))
    table = pd.DataFrame({"estimate": estimates, "se": np.where(estimates.isna(), np.nan, errors)})
    table.attrs = estimates.attrs
    return table
