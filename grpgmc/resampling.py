"""How much the selection of groups depends on the rows that happened to be observed."""

from __future__ import annotations  # `inspect.signature` then works before matplotlib is imported.

import math
import textwrap
import warnings
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from grpgmc import checks
from grpgmc.arrays import Indices, Mask, Matrix, Vector, labelled
from grpgmc.design import Design
from grpgmc.errors import ConvergenceWarning, DataWarning, listed
from grpgmc.models.base import Model
from grpgmc.models.fitting import Fitted
from grpgmc.record import Record
from grpgmc.results import Results
from grpgmc.selection.convergence import missed, warn_unconverged

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_SHOWN = 20  # Groups in the text and in the plot.
STABLE = 0.75  # The frequency that makes a group stable: mid-range of the paper's 0.6 to 0.9.
MOST_RESAMPLES = 100_000  # A share is then known to 0.002.
FEWEST = 4  # Rows or row groups, so that a half has two.


@dataclass(frozen=True, repr=False, eq=False)
class Stability:
    """The share of half-samples in which each group was selected.

    Attributes
    ----------
    frequency : Series
        By group, at the chosen λ.
    path : DataFrame
        A row per λ of the grid, and a column per group.
    bound : float
        The most false groups that are expected in `selected`: 1 or less, or NaN if it is refused.
    selected_by_fit : list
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
    selected_by_fit: list[Hashable]
    lam: float
    tuning: dict[str, float]
    n_resamples: int
    bound: float
    _stable: list[Hashable] | str  # Text is the reason why there is no such set.

    @property
    def selected(self) -> list[Hashable]:
        """The stable groups and the unpenalised ones, with at most one false group expected.

        Of m groups, these are the ones that reach a frequency of 0.75 before the half-samples
        have selected √(m/2) on average (Meinshausen and Bühlmann, 2010). The bound assumes that
        the groups with no effect are exchangeable. It is a ValueError if the fit itself selects
        more than √(m/2) groups.
        """
        if isinstance(self._stable, str):
            raise ValueError(self._stable)
        return list(self._stable)

    def __repr__(self) -> str:
        top = self._most_frequent()
        selected = set(self.selected_by_fit)
        width = max(len(str(label)) for label in top.index)
        lines = [f"Share of {self.n_resamples:,} half-samples that select each group, {self._at()}"]
        for label, share in top.items():
            lines.append(f"  {label!s:<{width}}  {share:.2f}{' *' * (label in selected)}")
        if rest := len(self.frequency) - len(top):
            lines.append(f"  and {rest:,} more, none above {top.iloc[-1]:.2f}")
        lines.append("* selected on all rows")
        if not isinstance(self._stable, str):
            stable = listed(self._stable, MOST_SHOWN, str) or "none"
            lines += textwrap.wrap(f"Stable, with at most one false group expected: {stable}", 80)
        return "\n".join(lines)

    def plot(self, ax: Axes | None = None) -> Axes:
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

        ax = axes(ax)
        top = self._most_frequent()
        selected = set(self.selected_by_fit)
        kept = np.array([label in selected for label in top.index])
        places = np.arange(len(top))
        kinds = (kept, COLOURS[0], "selected on all rows"), (~kept, FAINT, "not selected")
        for rows, colour, label in kinds:
            if rows.any():
                ax.barh(places[rows], top.to_numpy()[rows], 0.7, color=colour, label=label)
        ax.set_yticks(places, [plain(label) for label in top.index])
        ax.set(xlim=(0, 1), ylim=(len(top) - 0.4, -0.6))
        ax.set_xlabel(plain(f"Share of {self.n_resamples:,} half-samples, {self._at()}"))
        if len(top) < len(self.frequency):
            ax.set_ylabel(f"The top {len(top)} of {len(self.frequency):,} groups")
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
        open_frame(ax)
        return ax

    def _most_frequent(self) -> pd.Series:
        return self.frequency.sort_values(ascending=False, kind="stable").iloc[:MOST_SHOWN]

    def _at(self) -> str:
        values = {"lam": self.lam, **self.tuning}
        return "at " + ", ".join(f"{name} = {value:.4g}" for name, value in values.items())


def stability(
    model: Model | Results, n_resamples: int = 100, seed: int = 0, **fit_options: Any
) -> Stability:
    """Count how often each group is selected when the model is fitted to half of the rows.

    λ and the penalty's options are chosen once, by ``model.fit(**fit_options)``. Each
    half-sample is drawn without replacement, coded and standardised alone, and solved along that
    fit's grid. It keeps the balance of classes, of events and of a count's zeros, and takes
    row groups whole.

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
        With ``frequency``, ``path``, ``selected`` and ``plot``.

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
    count = checks.count("n_resamples", n_resamples, 1, MOST_RESAMPLES)
    seed = checks.count("seed", seed, 0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # Told below.
        fit = model if isinstance(model, Results) else model.fit(**fit_options)
    design = fit._rows("stability").checked()
    assert fit._fitted is not None
    record = fit._record
    search = fit._search
    lambdas = np.union1d(record.path.lambdas, fit.lam)[::-1].copy()
    groups = record.grouping
    strata, units = _units(search.loss.fold_strata(), design.row_groups)
    if len(strata) < FEWEST:
        kind = "rows" if design.row_groups is None else "row groups"
        raise ValueError(f"stability needs at least {FEWEST} {kind}; there are {len(strata)}.")
    task = _Resample(fit._fitted, strata, units, lambdas)
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # The fit has told them.
        outcomes = search.spread(task, np.random.SeedSequence(seed).spawn(count))
    counts = np.zeros((len(lambdas), len(groups.labels)))
    for selected, _ in outcomes:
        counts.flat[selected] += 1
    counts[:, groups.unpenalized] = count
    failed = ~np.array([converged for _, converged in outcomes])
    halves = {f"in {failed.any(axis=1).sum()} of {count} half-samples": lambdas[failed.any(axis=0)]}
    warn_unconverged(missed(record) | halves, record.paths)
    labels = labelled(groups.labels, "group")
    path = pd.DataFrame(counts / count, pd.Index(lambdas, name="lam"), labels)
    frequency = path.iloc[np.argmax(lambdas == fit.lam)].copy().rename("frequency")
    stable, bound = _stable(record, [cells for cells, _ in outcomes], counts / count)
    return Stability(frequency, path, fit.selected, fit.lam, fit.tuning, count, bound, stable)


@dataclass(frozen=True)
class _Resample:
    """Solves one half-sample."""

    fit: Fitted
    strata: Indices  # Of the units that are drawn: the rows, or the row groups.
    units: Indices  # Each row's.
    lambdas: Vector

    def __call__(self, seed: np.random.SeedSequence) -> tuple[Indices, Mask]:
        """Return the selected cells of the flat table λ × group, and which λ converged."""
        grouping = self.fit.record.grouping
        # At λ = 0 every group is in. A half may then be separated, and have no finite fit.
        selected = ~grouping.excluded & (self.lambdas[:, None] == 0)
        converged = np.ones(len(self.lambdas), dtype=bool)
        if count := int(np.count_nonzero(self.lambdas)):
            half = self._half(half_sample(self.strata, seed)[self.units].nonzero()[0], count)
            path = half.path
            rows = np.minimum(np.arange(count), len(path.lambdas) - 1)  # A path's last fit stands.
            groups = labelled(grouping.labels).get_indexer(labelled(half.grouping.labels))
            known = groups[path.groups] >= 0
            selected[:count, groups[path.groups][known]] = path.norms[rows][:, known] > 0
            converged[:count] = path.converged[rows]
        return np.flatnonzero(selected), converged

    def _half(self, rows: Indices, count: int) -> Record:
        specification = self.fit.specification
        specification = replace(
            specification,
            tunings=[self.fit.record.path.tuning],
            grid=replace(specification.grid, given=self.lambdas[:count]),
            rule=None,
            is_point=False,
            folds=2,  # They are not used.
            settings=replace(specification.settings, progress=False),
        )
        return self.fit.repeated(rows, specification).record


def half_sample(strata: Indices, seed: np.random.SeedSequence) -> Mask:
    """Mark half of each stratum, rounded down, but at least one member of it."""
    generator = np.random.default_rng(seed)
    taken = np.zeros(len(strata), dtype=bool)
    for stratum in np.unique(strata):
        members = (strata == stratum).nonzero()[0]
        taken[generator.choice(members, max(len(members) // 2, 1), replace=False)] = True
    return taken


def _units(strata: Indices, row_groups: Indices | None) -> tuple[Indices, Indices]:
    """Return each unit's stratum and each row's unit. A row group takes its rarest stratum."""
    if row_groups is None:
        return strata, np.arange(len(strata))
    units = np.unique(row_groups, return_inverse=True)[1]
    _, codes, counts = np.unique(strata, return_inverse=True, return_counts=True)
    rarest = np.full(units.max() + 1, len(counts))
    np.minimum.at(rarest, units, np.argsort(np.argsort(counts))[codes])
    return rarest, units


def _stable(
    record: Record, outcomes: list[Indices], shares: Matrix
) -> tuple[list[Hashable] | str, float]:
    """Return Meinshausen and Bühlmann's stable groups, or why there are none, and their bound."""
    grouping = record.grouping
    penalised = grouping.penalised
    m = int(penalised.sum())
    entered = np.zeros(len(shares))
    for cells in outcomes:
        at, groups = np.divmod(cells[penalised[cells % len(penalised)]], len(penalised))
        np.add.at(entered, at[np.unique(groups, return_index=True)[1]], 1)
    sizes = np.cumsum(entered) / len(outcomes)
    most = math.sqrt((2 * STABLE - 1) * m)
    if (chosen := int(record.selected()[penalised].sum())) > most:
        return (
            f"The fit selects {chosen:,} of {m:,} groups, and a stable set with at most one false "
            f"group has room for about {most:.1f}. It is for wide data in which few groups matter. "
            "Use the fit's test(), or its selected for the groups that it selects."
        ), math.nan
    if not (depth := int(np.sum(sizes <= most))):
        return (
            f"Already at the largest λ a half-sample selects {sizes[0]:.1f} groups on average, and "
            f"the bound on false groups needs at most {most:.1f}. Start lam higher, or omit it."
        ), math.nan
    stable = (shares[:depth].max(axis=0) >= STABLE).nonzero()[0]
    return [grouping.labels[j] for j in stable], float(sizes[depth - 1] / (most or 1)) ** 2


def _check(model: Model | Results, fit_options: dict[str, Any]) -> None:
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
    lam = fit_options.get("lam")
    if fit_options.get("select", "") is None and (lam is None or checks.is_sequence(lam)):
        raise ValueError("stability needs a chosen λ. Give a rule in select, or one lam.")
