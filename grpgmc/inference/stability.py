"""How much the selection of groups depends on the rows that happened to be observed."""

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from grpgmc import checks
from grpgmc.arrays import Indices, Mask, Vector
from grpgmc.design import Design
from grpgmc.errors import ConvergenceWarning, listed, warn
from grpgmc.models.base import Model
from grpgmc.parallel import spread
from grpgmc.path.penalty import Penalty
from grpgmc.path.solutions import Control
from grpgmc.problem.setup import Setup
from grpgmc.problem.sources import Fold, Table
from grpgmc.record import Record
from grpgmc.results import Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_SHOWN = 20  # Groups in the text and in the plot.


@dataclass(frozen=True, repr=False, eq=False)
class Stability:
    """The share of half-samples in which each group was selected.

    Attributes
    ----------
    frequency : Series
        By group, at the chosen λ.
    path : DataFrame
        A row per λ of the grid, and a column per group.
    selected : list
        The groups that the fit to all rows selects.
    lam : float
        The λ chosen on all rows.
    tuning : dict
        The ``theta``, ``gamma``, ``rho`` and ``tie`` chosen on all rows.
    n_resamples : int
        The number of half-samples.

    Examples
    --------
    >>> import grpgmc
    >>> model = grpgmc.GroupGMC.from_formula("bwt ~ .", grpgmc.datasets.birthwt())
    >>> grpgmc.stability(model, 10, lam=[0.2, 0.1, 0.05]).path.shape
    (3, 8)
    """

    frequency: pd.Series
    path: pd.DataFrame
    selected: list[Any]
    lam: float
    tuning: dict[str, float]
    n_resamples: int

    def __repr__(self) -> str:
        top, selected = self._most_frequent(), set(self.selected)
        width = max(len(str(label)) for label in top.index)
        lines = [f"Share of {self.n_resamples:,} half-samples that select each group, {self._at()}"]
        for label, share in top.items():
            lines.append(f"  {label!s:<{width}}  {share:.2f}{' *' * (label in selected)}")
        if rest := len(self.frequency) - len(top):
            lines.append(f"  and {rest:,} more, none above {top.iloc[-1]:.2f}")
        return "\n".join([*lines, "* selected on all rows"])

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the frequency of the 20 groups that are selected most often.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw.

        Returns
        -------
        Axes
        """
        from grpgmc.report.style import COLOURS, FAINT, axes, open_frame, plain

        ax, top, selected = axes(ax), self._most_frequent(), set(self.selected)
        kept, places = np.array([label in selected for label in top.index]), np.arange(len(top))
        kinds = (kept, COLOURS[0], "selected on all rows"), (~kept, FAINT, "not selected")
        for rows, colour, label in kinds:
            if rows.any():
                ax.barh(places[rows], top.to_numpy()[rows], 0.7, color=colour, label=label)
        ax.set_yticks(places, [plain(label) for label in top.index])
        ax.set(xlim=(0, 1), ylim=(len(top) - 0.4, -0.6))
        ax.set_xlabel(f"Share of {self.n_resamples:,} half-samples, {self._at()}")
        if len(top) < len(self.frequency):
            ax.set_ylabel(f"The top {len(top)} of {len(self.frequency):,} groups")
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
        open_frame(ax)
        return ax

    def _most_frequent(self) -> pd.Series:
        return self.frequency.sort_values(ascending=False, kind="stable").iloc[:MOST_SHOWN]

    def _at(self) -> str:
        values = {"λ": self.lam, **self.tuning}
        return "at " + ", ".join(f"{name} = {value:.4g}" for name, value in values.items())


def stability(
    model: Model | Results, n_resamples: int = 100, seed: int = 0, **fit_options: Any
) -> Stability:
    """Count how often each group is selected when the model is fitted to half of the rows.

    λ and the penalty's options are chosen once, by ``model.fit(**fit_options)``. Each
    half-sample is drawn without replacement, standardised alone, and solved along that
    fit's grid. It keeps the balance of a binary response's classes, and of a count's zeros.

    Parameters
    ----------
    model : Model or Results
        Such as ``GroupGMC.from_formula(formula, data)``, with its data in memory. A fit keeps
        its own grid and chosen point, and takes no ``fit_options``.
    n_resamples : int
        The number of half-samples.
    seed : int
        Decides the half-samples. It does not change the folds that choose λ.
    **fit_options
        The options of `GroupGMC.fit`. ``n_jobs`` also spreads the half-samples, over threads
        or over joblib's active backend, and the result does not depend on it.

    Returns
    -------
    Stability
        With ``frequency``, ``path`` and ``plot``.

    Examples
    --------
    >>> import grpgmc
    >>> data = grpgmc.datasets.birthwt()
    >>> model = grpgmc.GroupGMC.from_formula("bwt ~ C(race) + smoke + ui + C(ftv)", data)
    >>> frequency = grpgmc.stability(model, 50, lam=0.1).frequency
    >>> frequency.idxmax(), frequency.idxmin()
    ('ui', 'C(ftv)')
    """
    _check(model, fit_options)
    count, seed = checks.count("n_resamples", n_resamples), checks.count("seed", seed, 0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # Told below.
        fit = model if isinstance(model, Results) else model.fit(**fit_options)
    record, search = fit._record, fit._search
    assert search is not None
    lambdas = np.union1d(record.path.lambdas, fit.lam)[::-1].copy()
    penalty = search.penalty(**record.path.tuning)
    groups = record.grouping
    owners = groups.codes if search.tracer.finds_clusters else np.arange(len(groups.labels))
    with search.running() as control:
        control.progress.expect(count * len(lambdas))
        task = _Resample(search.tracer.setup, penalty, lambdas, owners, control)
        seeds = np.random.SeedSequence(seed).spawn(count)
        outcomes: list[tuple[Indices, Mask]] = spread(task, seeds, search.workers())
    counts = np.zeros((len(lambdas), len(groups.labels)))
    for selected, _ in outcomes:
        counts.flat[selected] += 1
    counts[:, groups.unpenalized] = count
    _warn_unconverged(record, lambdas, np.array([converged for _, converged in outcomes]))
    labels = pd.Index(groups.labels, name="group", tupleize_cols=False)
    path = pd.DataFrame(counts / count, pd.Index(lambdas, name="lam"), labels)
    frequency = path.iloc[np.argmax(lambdas == fit.lam)].copy().rename("frequency")
    return Stability(frequency, path, fit.selected, fit.lam, fit.tuning, count)


@dataclass(frozen=True)
class _Resample:
    """Solves one half-sample. ``owners`` is the reported group of each penalised block."""

    setup: Setup
    penalty: Penalty
    lambdas: Vector
    owners: Indices
    control: Control

    def __call__(self, seed: np.random.SeedSequence) -> tuple[Indices, Mask]:
        """Return the selected cells of the flat table λ × group, and which λ converged."""
        source, family = self.setup.source, self.setup.family
        assert isinstance(source, Table)
        y = source.rows().y
        fold = half_sample(np.zeros(len(y)) if family.strata is None else family.strata(y), seed)
        problem = self.setup.training(source.split(fold)[0])
        found = self.penalty.solve(problem, self.lambdas, self.control)
        _, rows, beta = problem.whitened(found.coordinates, found.z[:, 0])
        blocks, beta = problem.whitening.owners(rows, beta)
        at, which = beta.nonzero()
        cells = np.unique(at * (self.owners.max() + 1) + self.owners[blocks[which]])
        # At λ = 0 a half may be separated, with no finite fit, but every group is in regardless.
        return cells, (found.kkt <= self.penalty.tolerance(self.control)) | (self.lambdas == 0)


def half_sample(strata: Vector, seed: np.random.SeedSequence) -> Fold:
    """Train on half of each stratum, rounded down, but on at least one row of it."""
    generator, taken = np.random.default_rng(seed), np.zeros(len(strata), dtype=bool)
    for stratum in np.unique(strata):
        rows = (strata == stratum).nonzero()[0]
        taken[generator.choice(rows, max(len(rows) // 2, 1), replace=False)] = True
    return Fold((~taken).nonzero()[0], taken.nonzero()[0])


def _check(model: Any, fit_options: dict[str, Any]) -> None:
    if not isinstance(model, Model | Results):
        raise TypeError(
            "stability takes a model, such as GroupGMC.from_formula(formula, data), or a fit; "
            f"got a {type(model).__name__}."
        )
    if isinstance(model, Results):
        model._rows("stability")
        if fit_options:
            raise TypeError(
                f"stability takes {listed(fit_options)} only with a model. To move a fit's chosen "
                'point, use at, as in stability(fit.at("cv_1se")).'
            )
    if not isinstance(model._design, Design):
        raise ValueError(
            "stability needs the rows, and a fit to a Dask DataFrame keeps only their moments. "
            "Build the model from data in memory, such as data.sample(frac=0.1).compute()."
        )
    if len(model._design.y) < 4:
        raise ValueError(f"stability needs at least 4 rows; there are {len(model._design.y)}.")
    lam = fit_options.get("lam")
    if fit_options.get("select", "") is None and (lam is None or checks.is_sequence(lam)):
        raise ValueError("stability needs a chosen λ. Give a rule in select, or one lam.")


def _warn_unconverged(record: Record, grid: Vector, converged: Mask) -> None:
    """Give one warning for the half-samples, the fit to all rows and its folds."""
    missed = {
        "the fit to all rows": [p.lambdas[~p.converged] for p in record.paths],
        "its cross-validation": [p.lambdas[~p.cv.converged] for p in record.paths if p.cv],
        f"{np.sum(~converged.all(axis=1))} of {len(converged)} half-samples": [
            grid[~converged.all(axis=0)]
        ],
    }
    places = []
    for place, parts in missed.items():
        if len(lambdas := np.concatenate([[], *parts])):
            ends = dict.fromkeys(f"{lam:.4g}" for lam in (lambdas.max(), lambdas.min()))
            places.append(f"{place} (λ = {' to '.join(ends)})")
    if places:
        warn(f"These did not converge: {'; '.join(places)}. Raise max_iter.", ConvergenceWarning)
