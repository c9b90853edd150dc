"""Which groups are tested, in which unpenalised fit, and by which test."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.design import Design
from grpgmc.families.log_link import LogLinkFamily
from grpgmc.inference.basis import Basis, Sample
from grpgmc.inference.controls import Controls, DoubleSelection
from grpgmc.inference.forward import Membership
from grpgmc.inference.sandwich import Jackknife, Sandwich
from grpgmc.inference.unpenalised import LeastSquares, MaximumLikelihood, NoAnswer, Unpenalised
from grpgmc.record import Record

_ROWS_PER_COLUMN = 2  # Least squares on all terms: with fewer, double selection has more power.
_EVENTS_PER_COLUMN = 10  # Maximum likelihood on all terms: with fewer, its χ² runs too large.
_FEWEST_EVENTS_PER_COLUMN = 3  # After double selection. With fewer there is no test at all.
FEWEST_ROW_GROUPS = 20  # With fewer, even the jackknife rejects too often.
_MOST_COEFFICIENTS = 5000  # In one fit, which holds several square matrices of that side.
_FLATTEST = 1e-12  # Of the largest curvature. It keeps every row's working response finite.


def sample_of(record: Record, design: Design) -> Sample:
    """Return a design's rows, centred where the model has a constant."""
    rows = len(design.y)
    intercept = record.layout.intercept
    weights = np.ones(rows) if design.weights is None else design.weights
    strata = design.strata
    if strata is None and (intercept or not record.family.has_intercept):
        strata = np.zeros(rows, np.int64)
    return Sample(design.X, weights / weights.sum(), intercept, strata)


def has_relative_weights(design: Design) -> bool:
    """Tell whether rows have unequal weights that are not numbers of trials."""
    weights = None if design.layout.trials else design.weights
    return weights is not None and bool(np.ptp(weights) > 0)


class Study:
    """The unpenalised fits by which a fit's groups are judged."""

    def __init__(self, record: Record, design: Design, what: str) -> None:
        if record.path.working is not None:
            raise ValueError(
                f"{what} has no valid answer for OSCAR or LME-OSCAR, which also choose from the "
                'data which coefficients are equal. Use a group penalty, such as penalty="gmc".'
            )
        design = design.checked()
        family = record.family
        grouping = record.grouping
        self.record = record
        self.design = design
        self.selected = record.selected()
        self.penalised = grouping.penalised
        self.loss = design.loss(record.family, standardize=False)
        # A negative binomial's shape is a guess at the variance, so it gets a dispersion too.
        quasi = family.has_dispersion(record.layout.trials) or isinstance(family, LogLinkFamily)
        self.has_dispersion = quasi or family.is_quadratic
        # Whether the model's own variance is in doubt, so that a sandwich must agree with it.
        self.robust = has_relative_weights(design) or quasi
        self.row_groups = None
        self.units = len(design.y)
        if design.row_groups is not None:
            labels, self.row_groups = np.unique(design.row_groups, return_inverse=True)
            self.units = len(labels)
        self._sample = sample_of(record, design)
        self._usable = grouping.covered(~grouping.excluded)
        self.members = Membership(grouping, self._usable)
        self._whole = self._fit_to_all_terms()
        self.controls = Controls(record, self.members, self._usable)
        if not self.has_room and self.selected.any():
            weights, response = self._working()
            sample = replace(self._sample, shares=weights)
            self.controls = DoubleSelection(
                record, self.members, self._usable, sample, response, self.units
            )

    @property
    def has_room(self) -> bool:
        """Whether all terms are controls, so that selection plays no part."""
        return self._whole is not None

    def method(self, name: str) -> str:
        """Return the line that follows a method's name with its controls and assumptions."""
        controls = "with all other terms as controls"
        if not self.has_room:
            controls = "for the selected groups only, with controls by double selection"
        if self.record.layout.parents:
            controls += " (but not a term's own interactions)"
        if self.row_groups is not None:
            assumed = "the model's form is right and row groups are independent"
        elif self.record.family.is_quadratic and not self.robust:
            assumed = "the model's form is right and rows are independent, with equal variance"
        else:
            assumed = "the model's form is right and rows are independent"
        opening = "Assumes that" if self.has_room else "Approximate: assumes that few terms matter,"
        return f"{name}, {controls}. {opening} {assumed}."

    def answers[Answer](
        self, groups: Indices, ask: Callable[[Unpenalised, Sandwich, Indices], Answer]
    ) -> Iterator[tuple[int, Answer | str]]:
        """Ask each group's fit about the group's columns. Text is the reason for no answer."""
        key = None
        fitted = None
        plans = [(j, self.controls.columns(j)) for j in groups.tolist()]
        for j, columns in sorted(plans, key=lambda plan: plan[1].tobytes()):  # Alike ones share.
            try:
                if self.row_groups is not None and self.units < FEWEST_ROW_GROUPS:
                    raise NoAnswer(
                        f"{self.units} row groups are too few; {FEWEST_ROW_GROUPS} are needed"
                    )
                if fitted is None or key != columns.tobytes():
                    fitted = self._with_sandwich(self._fit_to(columns))
                    key = columns.tobytes()
                yield j, ask(*fitted, self.members[j])
            except NoAnswer as reason:
                yield j, str(reason)

    def _with_sandwich(self, fit: Unpenalised) -> tuple[Unpenalised, Sandwich]:
        if not fit.basis.rank:
            raise NoAnswer("it is constant")
        return fit, Sandwich(fit) if self.row_groups is None else Jackknife(fit, self.row_groups)

    def _fit_to_all_terms(self) -> Unpenalised | None:
        """Return it if there is room for it, and it is finite."""
        columns = self._usable.nonzero()[0]
        most = self.units / _ROWS_PER_COLUMN
        if not self.record.family.is_quadratic:
            most = min(most, self.loss.events / _EVENTS_PER_COLUMN)
        # Aliases between groups can bring the rank down, but it is not worth a look beyond half.
        if self.record.rank > 2 * most or self._coefficients(columns) > _MOST_COEFFICIENTS:
            return None
        basis = Basis.of(self._sample, columns, self._responses)
        try:
            return self._fit(basis) if basis.rank <= most else None
        except NoAnswer:
            return None

    def _coefficients(self, columns: Indices) -> int:
        return len(columns) * (1 if self.record.family.is_quadratic else self.loss.width)

    def _fit_to(self, columns: Indices) -> Unpenalised:
        if self._whole is not None:
            whole = self._whole.basis
            same = len(columns) == len(whole.columns)
            return self._whole if same else self._fit(whole.subset(columns))
        if self._coefficients(columns) > _MOST_COEFFICIENTS:
            raise NoAnswer(f"its fit would have over {_MOST_COEFFICIENTS:,} coefficients")
        basis = Basis.of(self._sample, columns, self._responses)
        if self._responses is None and basis.rank * _FEWEST_EVENTS_PER_COLUMN > self.loss.events:
            raise NoAnswer("too few events for its own and its controls' columns")
        return self._fit(basis)

    def _fit(self, basis: Basis) -> Unpenalised:
        if self._responses is None:
            return MaximumLikelihood(basis, self.loss, self.has_dispersion)
        return LeastSquares(basis, self.loss, self._sample.shares @ self._responses)

    @cached_property
    def _responses(self) -> Matrix | None:
        """For least squares, a column per response, less the offset."""
        if not self.record.family.is_quadratic:
            return None
        y = self.design.y.reshape(len(self.design.y), -1)
        offset = self.design.offset
        return y if offset is None else y - offset[:, None]

    def _working(self) -> tuple[Vector, Matrix]:
        """Return the weights and response of the least-squares problem at the penalised fit."""
        if self._responses is not None:
            return self._sample.shares, self._responses
        point = self.record.chosen()
        loss = self.loss
        link = self.design.X[:, point.columns] @ point.coef[0] + point.intercept[0]
        eta = np.linalg.pinv(loss.outputs).T @ link.reshape(len(link), -1).T
        curvature = loss.hessian(eta).diagonal.mean(axis=0)
        curvature = np.maximum(curvature, _FLATTEST * curvature.max())
        return curvature / curvature.sum(), (eta - loss.gradients(eta[None])[0][0] / curvature).T
