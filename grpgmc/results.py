"""What a fit returns."""

import os
from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from grpgmc import checks, prediction
from grpgmc.arrays import Vector
from grpgmc.design import Design
from grpgmc.record import Record
from grpgmc.report import tables
from grpgmc.selection import navigation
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

    def __init__(
        self, record: Record, search: Search | None = None, design: Design | None = None
    ) -> None:
        self._record, self._search, self._design = record, search, design

    def __repr__(self) -> str:
        record = self._record
        if record.point is None:
            state = f"a path of {len(record.path.lambdas)} λ"
        else:
            state = (
                f"λ = {self.lam:.4g}, {len(self.selected)} of {len(record.grouping.labels)} groups"
            )
        return f"<grpgmc.Results: {record.penalty}, {record.family.name}, {state}>"

    @property
    def params(self) -> pd.Series:
        """The coefficients at the chosen λ, in the data's units. Zeros are exact."""
        values = self._record.coefficients(self._record.chosen())[0]
        return pd.Series(values, tables.names(self._record), name="coef")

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
        """The chosen ``theta``, ``gamma``, ``rho`` and ``tie``. The path is for these."""
        return dict(self._record.path.tuning)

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
        return tables.criteria(self._with_df(self._record.current))

    @property
    def cv(self) -> pd.DataFrame | None:
        """``lam``, any tuned option, ``error`` and ``se``; None if no cross-validation ran."""
        return tables.cv(self._record)

    @property
    def clusters(self) -> pd.DataFrame:
        """OSCAR and LME-OSCAR: each non-zero column's ``cluster``, ``sign`` and coefficients."""
        return tables.clusters(self._record)

    @property
    def fittedvalues(self) -> pd.Series:
        """The fitted mean of each row used, on the data's own index."""
        mean = self._record.family.mean(self._link)
        return pd.Series(mean, self._rows("fittedvalues").index, name="fitted", copy=True)

    @property
    def resid(self) -> pd.Series:
        """The response less the fitted mean."""
        return (self._rows("resid").y - self.fittedvalues).rename("resid")

    def at(self, lam: float | str | None = None, **tuning: float) -> "Results":
        """Return the same fit with another chosen point.

        Parameters
        ----------
        lam : float or str, optional
            A λ, or a rule such as ``"cv_1se"`` or ``"bic"``. Off the grid the problem is
            solved, never interpolated. By default, this fit's own rule or λ.
        **tuning
            Values of ``theta``, ``gamma``, ``rho`` or ``tie`` to hold fixed.

        Returns
        -------
        Results
        """
        record = navigation.move(self._record, self._search, lam, tuning)
        return Results(record, self._search, self._design)

    def predict(self, new: Any = None, *, kind: str = "response", offset: Any = None) -> Any:
        """Predict at the chosen λ.

        Parameters
        ----------
        new : DataFrame, dict or matrix, optional
            Data of the kind that was fitted. By default, the rows used.
        kind : {"response", "link", "class", "terms"}
            The mean, the linear predictor, a binary response's likelier label, or each
            selected term's part of the linear predictor.
        offset : array or str, optional
            The new rows' offset, if the fit was given one as an array.

        Returns
        -------
        Series, array or DataFrame
            A value per row: NaN where a value that is needed is missing.
        """
        checks.choice("kind", kind, ("response", "link", "class", "terms"))
        if new is not None:
            return prediction.predict(self._record, new, kind, offset)
        if offset is not None:
            raise ValueError("offset is for new data. The rows used keep the offset of the fit.")
        design = self._rows("predict without new data")
        if kind == "terms":
            return prediction.terms(self._record, design.X, design.index)
        return prediction.from_link(self._record, self._link, kind, design.index)

    def summary(self) -> "Summary":
        """Return a summary that prints as text, and shows as HTML in a notebook."""
        from grpgmc.report.summary import summarise

        return summarise(self._with_df())

    def tidy(self) -> pd.DataFrame:
        """Return a row per coefficient: ``term``, ``group``, ``estimate`` and ``selected``."""
        return tables.tidy(self._record)

    def glance(self) -> pd.DataFrame:
        """Return one row on the chosen fit."""
        return tables.glance(self._with_df())

    def plot_path(
        self, *, scale: str = "standardized", log: bool = False, ax: "Axes | None" = None
    ) -> "Axes":
        """Plot the coefficients from λ₀ down, with one colour per group.

        Parameters
        ----------
        scale : {"standardized", "raw", "norm"}
            Coefficients times their columns' standard deviations, coefficients as they
            are, or one line per group for its norm.
        log : bool
            Whether λ is on a logarithmic axis.
        ax : Axes, optional
            Where to draw.

        Returns
        -------
        Axes
        """
        from grpgmc.report.path_plot import plot_path

        return plot_path(self._record, scale, log, ax)

    def plot_cv(self, *, ax: "Axes | None" = None) -> "Axes":
        """Plot the cross-validation error against λ, with a curve for each tuned value."""
        from grpgmc.report.cv_plot import plot_cv

        return plot_cv(self._record, ax)

    def plot_terms(self, terms: Any = None, *, ax: Any = None) -> Any:
        """Plot each selected term's effect in its variable's units, over partial residuals.

        Parameters
        ----------
        terms : str or list of str, optional
            Which terms. By default, those selected.
        ax : Axes or array of Axes, optional
            One for each term.

        Returns
        -------
        Axes or array of Axes
        """
        from grpgmc.report.terms_plot import plot_terms

        return plot_terms(self._record, self._rows("plot_terms"), self._link, terms, ax)

    def plot_clusters(self, *, ax: "Axes | None" = None) -> "Axes":
        """Plot each column's coefficient, coloured by its cluster."""
        from grpgmc.report.cluster_plot import plot_clusters

        return plot_clusters(self._record, ax)

    def refit(self) -> Any:
        """Return statsmodels' unpenalised fit on the selected terms.

        Its p-values and intervals ignore that the terms were selected on the same data, so
        they overstate the evidence.
        """
        from grpgmc.inference.refit import refit

        return refit(self._record, self._rows("refit"))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit to a file for `grpgmc.load`, without pickle or training rows."""
        from grpgmc.storage import write

        write(self._with_df(*range(len(self._record.paths))), path)

    @cached_property
    def _link(self) -> Vector:
        """The linear predictor of the rows used."""
        self._rows("fittedvalues")
        assert self._search is not None
        return self._search.tracer.linear_predictor(self._record.chosen())

    def _rows(self, what: str) -> Design:
        if self._design is None:
            kind = "loaded from a file" if self._search is None else "to a Dask DataFrame"
            raise ValueError(
                f"{what} needs the training rows, which a fit {kind} does not hold. "
                "Pass the data to predict, or fit it in memory."
            )
        return self._design

    def _with_df(self, *paths: int) -> Record:
        """Return the record with the df of the chosen point and of some paths, and keep them."""
        record, search = self._record, self._search
        if search is not None:
            known = (search.with_df(p) if k in paths else p for k, p in enumerate(record.paths))
            point = None if record.point is None else search.with_df(record.point)
            self._record = replace(record, paths=tuple(known), point=point)
        return self._record
