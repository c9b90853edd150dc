"""What is worked out from a fit's solutions and rows when it is first needed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from grpgmc.arrays import Matrix
from grpgmc.design import Design, NewRows
from grpgmc.effect_tables import EffectTables
from grpgmc.effects.bands import with_bands
from grpgmc.effects.tabulating import Tabulator
from grpgmc.inputs.columns import RowValues
from grpgmc.models.fitting import Fitted
from grpgmc.parallel import one_blas_thread
from grpgmc.record import Record
from grpgmc.selection.residuals import residual_quantiles
from grpgmc.selection.search import Search


@dataclass(frozen=True)
class Derived:
    """A record, and the fit behind it. A loaded record has only what was saved."""

    record: Record
    fitted: Fitted | None

    @property
    def search(self) -> Search:
        """The solutions of a fit that was not loaded."""
        assert self.fitted is not None
        return self.fitted.search

    @property
    def design(self) -> Design | None:
        """The training rows, if the fit holds them."""
        return self.fitted.design if self.fitted else None

    def rows(self, what: str, offset: RowValues = None) -> Design:
        """Return the training rows, or say what needs them. They take no other ``offset``."""
        if offset is not None:
            raise ValueError("offset is for new data. The rows used keep the offset of the fit.")
        if self.design is None:
            kind = "loaded from a file" if self.fitted is None else "to a Dask DataFrame"
            raise ValueError(
                f"{what} needs the training rows, which a fit {kind} does not hold. "
                "Pass the data to predict, or fit it in memory."
            )
        return self.design

    def own_rows(self, offset: RowValues) -> NewRows:
        """Return the training rows as if they were new."""
        design = self.rows("explain without new data", offset).checked()
        return NewRows(design.X[:, self.record.nonzero()], design.offset, design.index)

    def without_rows(self) -> Record:
        """Return the fit as a file keeps it."""
        record = self._with_df(range(len(self.record.paths)))
        if record.path.cv is not None:
            record = replace(record, residual_quantiles=self.with_quantiles.residual_quantiles)
        if self.design is not None and record.point is not None:
            record = replace(record, effect_tables=self._with_bands.without_rows())
        paths = tuple(replace(path, cv=path.cv and path.cv.without_rows()) for path in record.paths)
        return replace(record, paths=paths)

    @property
    def with_dispersion(self) -> Record:
        """The record with its dispersion and its likelihood's constant."""
        return self._dispersed.record if self._dispersed else self.record

    @cached_property
    def point_with_df(self) -> Record:
        """The record with the df of the chosen fit."""
        return self._with_df(())

    @cached_property
    def path_with_df(self) -> Record:
        """The record with the df of the whole path."""
        return self._with_df([self.record.current])

    @cached_property
    def with_quantiles(self) -> Record:
        """The record with what prediction intervals need, where the fit can have them."""
        record = self.record
        if self.design is None or record.point is None or not record.family.is_quadratic:
            return record
        return replace(record, residual_quantiles=residual_quantiles(self.search))

    @cached_property
    def link(self) -> Matrix:
        """The linear predictor of the rows used, as it is reported."""
        offset = self.rows("fittedvalues").offset
        link = self.search.loss.outputs.T @ self._predictor()
        if self.record.family.has_exact_intercept:
            loss = self.search.loss
            link = link + loss.exact_intercepts(self._predictor()[None]) @ loss.outputs
        link = link if offset is None else link + offset
        return link.T if self.record.layout.outputs else link[0]

    def effects(self, what: str, has_bands: bool = False) -> EffectTables:
        """Return the effects of the chosen fit, or say why there are none."""
        self.record.chosen()
        if self.record.effect_tables is not None:
            return self.record.effect_tables
        if self.fitted is None:
            reason = "only those of the lambda that was chosen when it was saved from memory"
            advice = "Choose before saving, as in fit.at(0.05).save(path)"
            if self.record.version < 3:
                reason = f"none in format {self.record.version}"
                advice = 'Fit the data again, or use predict(new, kind="terms")'
            raise ValueError(
                f"{what} needs the training rows, or tables of the effects. A file keeps {reason}. "
                f"{advice}."
            )
        self.rows(what)
        return self._with_bands if has_bands else self._effects

    def smooth_effects(self) -> EffectTables | None:
        """Return the effects of a model with curves or surfaces, if they can be had."""
        layout = self.record.layout
        if not (layout.curves or layout.surfaces):
            return None
        return self.record.effect_tables if self.design is None else self.effects("summary")

    @cached_property
    def _effects(self) -> EffectTables:
        with one_blas_thread():
            return Tabulator(self.record, self.rows("effects")).tables()

    @cached_property
    def _with_bands(self) -> EffectTables:
        if all(effect.kind != "curve" for effect in self._effects.effects):
            return self._effects
        tabulator = Tabulator(self.search.with_df().record, self.rows("effects"))
        with one_blas_thread():
            return with_bands(self._effects, tabulator, self.search.loss, self._predictor())

    @cached_property
    def _dispersed(self) -> Fitted | None:
        return self.fitted and self.fitted.with_dispersion()

    def _with_df(self, paths: Sequence[int]) -> Record:
        return self._dispersed.search.with_df(paths).record if self._dispersed else self.record

    def _predictor(self) -> Matrix:
        self.record.chosen()
        assert self.search.point is not None
        return self.search.predictor(self.search.point)
