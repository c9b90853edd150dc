"""What a fit returns."""

from __future__ import annotations  # `inspect.signature` then works before matplotlib is imported.

import os
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from grpgmc import checks, prediction
from grpgmc.arrays import Vector
from grpgmc.derived import Derived
from grpgmc.design import Design, UnseenRule
from grpgmc.effects import frames
from grpgmc.families import Family
from grpgmc.inputs.columns import RowValues
from grpgmc.inputs.table import Frame
from grpgmc.models.fitting import Fitted
from grpgmc.options import (
    Labels,
    PathScale,
    PredictionKind,
    Rule,
    values_of,
)
from grpgmc.record import Record
from grpgmc.report import tables
from grpgmc.selection import navigation
from grpgmc.selection.convergence import missed, warn_unconverged
from grpgmc.selection.search import Search

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from grpgmc.report.summary import Summary


class Results:
    """A fitted path, and the point on it that was chosen.

    Examples
    --------
    >>> import grpgmc
    >>> fit = grpgmc.fit("bwt ~ C(race) + smoke + ui + C(ftv)", grpgmc.datasets.birthwt())
    >>> round(fit.lambda_max, 4)
    0.2065
    >>> fit.at(0.15).selected
    ['ui']
    """

    def __init__(self, fit: Fitted | Record) -> None:
        self._fitted = fit if isinstance(fit, Fitted) else None
        self._record = fit.record if isinstance(fit, Fitted) else fit
        self._derived = Derived(self._record, self._fitted)

    def __repr__(self) -> str:
        record = self._record
        state = f"a path of {len(record.path.lambdas)} lambda"
        if record.point is not None:
            groups = f"{len(self.selected)} of {len(record.grouping.labels)} groups"
            state = f"lambda = {self.lam:.4g}, {groups}"
        return f"<grpgmc.Results: {record.penalty}, {record.family.name}, {state}>"

    @property
    def params(self) -> pd.Series | pd.DataFrame:
        """The coefficients at the chosen λ, in the data's units. Zeros are exact.

        With several classes, causes or responses it has a column for each.
        """
        return tables.params(self._record)

    @property
    def cutpoints(self) -> pd.Series:
        """An ordinal fit's cut-points: logit P(y ≤ k) is the k-th less the linear predictor."""
        return prediction.cutpoints(self._record)

    @property
    def family(self) -> Family:
        """The family, with its options, such as the negative binomial's ``shape``."""
        return self._record.family

    @property
    def dispersion(self) -> float | None:
        """Pearson's estimate, from a fit with enough terms in it; None if the family has none."""
        return self._derived.with_dispersion.dispersion

    @property
    def selected(self) -> list[Hashable]:
        """The labels of the groups that the penalty left non-zero, and the unpenalised ones."""
        return [self._record.grouping.labels[j] for j in self._record.selected().nonzero()[0]]

    @property
    def groups(self) -> pd.Series:
        """Each column's group."""
        return tables.groups(self._record)

    @property
    def lam(self) -> float:
        """The chosen λ."""
        return float(self._record.chosen().lambdas[0])

    @property
    def lambdas(self) -> Vector:
        """The grid of λ, decreasing."""
        return self._record.path.lambdas.copy()

    @property
    def lambda_max(self) -> float:
        """λ₀, from which every penalised group is zero."""
        return self._record.path.lambda_max

    @property
    def tuning(self) -> dict[str, float]:
        """The chosen ``theta``, ``gamma``, ``rho``, ``tie`` and any ``ridge``: the path's."""
        record = self._record
        has_ridge = any(path.tuning.get("ridge") for path in record.paths)
        is_given = self._fitted is not None and "ridge" not in self._fitted.specification.derived
        return {
            k: v for k, v in record.path.tuning.items() if k != "ridge" or has_ridge or is_given
        }

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self._record.nobs

    @property
    def path(self) -> pd.DataFrame:
        """The coefficients, with a row per λ."""
        return tables.path(self._record)

    @property
    def diagnostics(self) -> pd.DataFrame:
        """``n_groups``, ``deviance``, ``kkt``, ``iterations`` and ``converged``, a row per λ."""
        return tables.diagnostics(self._record)

    @property
    def criteria(self) -> pd.DataFrame:
        """``df``, ``aic``, ``bic``, ``ebic`` and ``gcv``, with a row per λ."""
        return tables.criteria(self._derived.path_with_df)

    @property
    def cv(self) -> pd.DataFrame | None:
        """``lam``, any tuned option, ``error`` and ``se``, for each λ that the folds scored.

        It is None if no cross-validation ran. ``attrs["scouted"]`` lists the rows whose error is
        approximate, and which no rule can choose.
        """
        return tables.cv(self._record)

    @property
    def clusters(self) -> pd.DataFrame:
        """OSCAR and LME-OSCAR: each non-zero column's ``cluster``, ``sign`` and coefficients."""
        return tables.clusters(self._record)

    @property
    def fittedvalues(self) -> pd.Series | pd.DataFrame:
        """The fitted mean of each row used, on the data's own index. For Cox, its relative risk."""
        index = self._rows("fittedvalues").index
        return prediction.framed(
            self._record, prediction.mean(self._record, self._derived.link), index, "fitted"
        )

    @property
    def resid(self) -> pd.Series | pd.DataFrame:
        """The response less the fitted mean. For Cox, the martingale residuals."""
        design = self._rows("resid")
        values = self.family.residuals(self._search.loss, design.y, self._derived.link)
        return prediction.framed(self._record, values, design.index, "resid")

    def at(self, lam: float | Rule | None = None, **tuning: float) -> Results:
        """Return the same fit with another chosen point.

        Parameters
        ----------
        lam : float or str, optional
            A λ, or a rule such as ``"cv_1se"`` or ``"bic"``. Off the grid the problem is
            solved, never interpolated. By default, this fit's own rule or λ.
        **tuning
            Values of ``theta``, ``gamma``, ``rho``, ``tie`` or ``ridge`` to hold fixed.

        Returns
        -------
        Results
        """
        if self._fitted is None:
            return Results(navigation.moved(self._record, lam, tuning))
        fit = self._fitted.at(lam, tuning)
        known = missed(self._record)
        new = {
            place: np.setdiff1d(at, known[place])[::-1] for place, at in missed(fit.record).items()
        }
        warn_unconverged(new, fit.record.paths)
        return Results(fit)

    def predict(
        self,
        new: Frame = None,
        *,
        kind: PredictionKind = "response",
        offset: RowValues = None,
        unseen: UnseenRule = "error",
        interval: float | None = None,
    ) -> prediction.Prediction:
        """Predict at the chosen λ.

        Parameters
        ----------
        new : DataFrame, dict or matrix, optional
            Data of the kind that was fitted. By default, the rows used.
        kind : {"response", "link", "class", "terms"}
            The mean, the linear predictor, the likeliest class, or each selected term's part
            of the linear predictor. For Cox, the mean is the relative risk.
        offset : array or str, optional
            The new rows' offset, if the fit was given one as an array.
        unseen : {"error", "mean"}
            With ``"mean"``, a level that the fit never saw gets its term's training mean.
        interval : float, optional
            For a Gaussian fit, the level of a prediction interval, such as 0.9. The result then
            has the columns ``mean``, ``lower`` and ``upper``.

        Returns
        -------
        Series, array or DataFrame
            A value per row: NaN where a value that is needed is missing.
        """
        checks.choice("kind", kind, values_of(PredictionKind))
        checks.choice("unseen", unseen, values_of(UnseenRule))
        record = self._record if interval is None else self._derived.with_quantiles
        if new is not None:
            return prediction.predict(record, new, kind, offset, unseen, interval)
        design = self._derived.rows("predict without new data", offset)
        if kind == "terms" and interval is None:
            return prediction.terms(record, design.checked().X, design.index)
        return prediction.from_link(record, self._derived.link, kind, design.index, interval)

    def effects(self) -> dict[Hashable, pd.DataFrame]:
        """Return each effect in the model as a table at its knots or levels, the largest first.

        An effect is a variable's line and curve together, a factor, any other term, or a surface.
        It is centred on the training rows, and a surface's additive part is in its parents.

        Returns
        -------
        dict of DataFrame
            The effect's variables, ``effect``, the number of ``rows`` nearest, and for a curve
            the ``lower`` and ``upper`` ends of a 95% band. ``attrs["baseline"]`` is the constant.
        """
        return frames.effects(self._record, self._derived.effects("effects", has_bands=True))

    def explain(
        self, new: Frame = None, *, offset: RowValues = None, unseen: UnseenRule = "error"
    ) -> pd.DataFrame:
        """Split each row's linear predictor into `effects`, a ``baseline`` and any ``offset``.

        The arguments are those of `predict`.
        """
        tables = self._derived.effects("explain")
        if new is None:
            return frames.explain(self._record, tables, self._derived.own_rows(offset))
        checks.choice("unseen", unseen, values_of(UnseenRule))
        rows = prediction.encoded(self._record, new, offset, unseen)
        return frames.explain(self._record, tables, rows)

    def importance(self) -> pd.Series | pd.DataFrame:
        """Return each effect's standard deviation on the training rows, the largest first.

        With several classes or responses it has a column for each.
        """
        return frames.importance(self._record, self._derived.effects("importance"))

    def survival(
        self,
        new: Frame,
        times: ArrayLike | None = None,
        *,
        offset: RowValues = None,
        unseen: UnseenRule = "error",
    ) -> pd.DataFrame:
        """Return a Cox model's survival probabilities, a row per row of ``new``.

        Parameters
        ----------
        new : DataFrame, dict or matrix
            Data of the kind that was fitted.
        times : float or sequence of float, optional
            There is a column for each. By default, the observed event times.
        offset, unseen
            As for `predict`.

        Returns
        -------
        DataFrame
        """
        return prediction.survival(self._record, new, times, offset, unseen)

    def incidence(
        self,
        new: Frame,
        times: ArrayLike | None = None,
        *,
        offset: RowValues = None,
        unseen: UnseenRule = "error",
    ) -> pd.DataFrame:
        """Return the cumulative incidences of competing risks, in columns (cause, time).

        It takes the arguments of `survival`, with which a time's incidences add up to 1.
        """
        return prediction.incidence(self._record, new, times, offset, unseen)

    def score(
        self,
        new: Frame,
        y: RowValues = None,
        *,
        times: ArrayLike | None = None,
        weights: RowValues = None,
        offset: RowValues = None,
        unseen: UnseenRule = "error",
    ) -> pd.Series:
        """Return the family's measures of how well the fit predicts some data.

        Parameters
        ----------
        new : DataFrame, dict or matrix
            Data of the kind that was fitted. For a formula it holds the response too.
        y : array, optional
            The response, for a fit to a matrix.
        times : float or sequence of float, optional
            For survival, the times of the Brier scores and AUCs.
        weights : array or str, optional
            By default the fit's column of weights, if ``new`` has it.
        offset, unseen
            As for `predict`.

        Returns
        -------
        Series
        """
        from grpgmc.scoring import score

        return score(self._record, new, y, times, weights, offset, unseen)

    def test(self) -> pd.DataFrame:
        """Test each group in a way that allows for selection.

        Returns
        -------
        DataFrame
            By group: ``selected``, ``df``, ``statistic``, ``p`` and the false discovery rate
            ``q``. It prints the method used, what that assumes, and the reason for any NaN.
        """
        from grpgmc.inference.testing import test

        return test(self._record, self._rows("test"))

    def conf_int(self, level: float = 0.95) -> pd.DataFrame:
        """Return intervals for the selected groups' columns, widened to allow for selection.

        Returns
        -------
        DataFrame
            ``estimate``, ``se``, ``lower`` and ``upper``, and any odds, rate or hazard ratios.
            The estimates are unpenalised, and so are not ``params``.
        """
        from grpgmc.inference.intervals import conf_int

        return conf_int(self._record, self._rows("conf_int"), level)

    def contrast(self, new: Frame, reference: Frame, level: float = 0.95) -> pd.DataFrame:
        """Return how the linear predictor of each row of ``new`` differs from a reference's.

        Parameters
        ----------
        new, reference : DataFrame, dict or matrix
            Data of the kind that was fitted. One reference row serves for all.
        level : float
            Of the intervals. A contrast counts as planned in advance, so it is not raised.

        Returns
        -------
        DataFrame
            ``estimate``, ``se``, ``lower``, ``upper`` and ``p``, and any ratios, from the
            unpenalised fit of `conf_int`.
        """
        from grpgmc.inference.contrasts import contrast

        return contrast(self._record, self._rows("contrast"), new, reference, level)

    def test_hazards(self) -> pd.DataFrame:
        """Test that a Cox model's hazards are proportional, as R's ``cox.zph`` does.

        Returns
        -------
        DataFrame
            ``statistic``, ``df`` and ``p`` for each selected term, and in a last row for all.
        """
        from grpgmc.inference.hazards import test_hazards

        return test_hazards(self._record, self._rows("test_hazards"))

    def summary(self) -> Summary:
        """Return a summary that prints as text, and shows as HTML in a notebook."""
        from grpgmc.report.summary import summarise

        return summarise(self._derived.point_with_df, self._derived.smooth_effects())

    def tidy(self) -> pd.DataFrame:
        """Return a row per coefficient: ``term``, ``group``, ``estimate`` and ``selected``."""
        return tables.tidy(self._record)

    def glance(self) -> pd.DataFrame:
        """Return one row on the chosen fit."""
        return tables.glance(self._derived.point_with_df)

    def plot_path(
        self, *, scale: PathScale | None = None, log: bool | None = None, ax: Axes | None = None
    ) -> Axes:
        """Plot the coefficients from λ₀ down, with one colour per group.

        Parameters
        ----------
        scale : {"standardized", "raw", "norm"}, optional
            Coefficients times their columns' standard deviations, coefficients as they
            are, or one line per group for its norm. By default the first if every group is
            one numeric column, and otherwise the last, which no reference level changes.
        log : bool, optional
            Whether λ is on a logarithmic axis. By default, if the chosen λ is far below λ₀.
        ax : Axes, optional
            Where to draw.

        Returns
        -------
        Axes
        """
        from grpgmc.report.path_plot import plot_path

        return plot_path(self._record, scale, log, ax)

    def plot_cv(self, *, ax: Axes | None = None) -> Axes:
        """Plot the cross-validation error against λ, with a curve for each tuned value."""
        from grpgmc.report.cv_plot import plot_cv

        return plot_cv(self._record, ax)

    def plot_terms(
        self, terms: Labels | None = None, *, ax: Axes | np.ndarray | None = None
    ) -> Axes | np.ndarray:
        """Plot effects in their variables' units, with bands and the rows that support them.

        Parameters
        ----------
        terms : str or list of str, optional
            Which terms or effects. By default, the twelve most important.
        ax : Axes or array of Axes, optional
            One for each term.

        Returns
        -------
        Axes or array of Axes
        """
        from grpgmc.report.terms_plot import plot_terms

        tables = self._derived.effects("plot_terms", has_bands=True)
        link = None if self._design is None else self._derived.link
        return plot_terms(self._record, tables, self._design, link, terms, ax)

    def plot_importance(self, most: int = 20, *, ax: Axes | None = None) -> Axes:
        """Plot the `importance` of so many effects at ``most``, as bars."""
        from grpgmc.report.importance_plot import plot_importance

        return plot_importance(self._record, self._derived.effects("plot_importance"), most, ax)

    def plot_clusters(self, *, ax: Axes | None = None) -> Axes:
        """Plot each column's coefficient, coloured by its cluster."""
        from grpgmc.report.cluster_plot import plot_clusters

        return plot_clusters(self._record, ax)

    def plot_survival(
        self,
        new: Frame,
        *,
        offset: RowValues = None,
        unseen: UnseenRule = "error",
        ax: Axes | None = None,
    ) -> Axes:
        """Plot a Cox model's survival curve for each row of ``new``."""
        from grpgmc.report.survival_plot import plot_survival

        return plot_survival(self._record, new, ax, offset, unseen)

    def plot_incidence(
        self,
        new: Frame,
        *,
        offset: RowValues = None,
        unseen: UnseenRule = "error",
        ax: Axes | None = None,
    ) -> Axes:
        """Plot the cumulative incidence of each competing risk, for each row of ``new``."""
        from grpgmc.report.survival_plot import plot_incidence

        return plot_incidence(self._record, new, ax, offset, unseen)

    def plot_calibration(
        self,
        new: Frame,
        y: RowValues = None,
        *,
        time: float | None = None,
        groups: int = 10,
        weights: RowValues = None,
        offset: RowValues = None,
        unseen: UnseenRule = "error",
        ax: Axes | None = None,
    ) -> Axes:
        """Plot the observed against the predicted, in so many ``groups`` of rows.

        For survival it takes a ``time``. The other arguments are those of `score`.
        """
        from grpgmc.report.calibration_plot import plot_calibration

        return plot_calibration(self._record, new, y, time, groups, weights, offset, unseen, ax)

    def plot_intervals(self, level: float = 0.95, *, ax: Axes | None = None) -> Axes:
        """Plot the intervals of `conf_int` as a forest plot."""
        from grpgmc.report.interval_plot import plot_intervals

        return plot_intervals(self._record, self.conf_int(level), ax)

    def refit(self, **options: Any) -> Any:
        """Return statsmodels' unpenalised fit on the selected terms, which takes the options.

        Its p-values and intervals ignore that the terms were selected on the same data, so
        they overstate the evidence.
        """
        from grpgmc.inference.refit import refit

        return refit(self._derived.with_dispersion, self._rows("refit"), **options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit to a file for `grpgmc.load`, without pickle or training rows."""
        from grpgmc.storage import write

        write(self._without_rows()._record, path)

    def _without_rows(self) -> Results:
        """Return the fit as a file keeps it."""
        return Results(self._derived.without_rows())

    @property
    def _search(self) -> Search:
        return self._derived.search

    @property
    def _design(self) -> Design | None:
        return self._derived.design

    def _rows(self, what: str) -> Design:
        return self._derived.rows(what)
