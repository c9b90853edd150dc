"""Which columns a fit's groups are judged among, and by which method."""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np

from grpgmc.arrays import Indices
from grpgmc.design import Design
from grpgmc.inference.controls import Controls, DoubleSelection, working_problem
from grpgmc.inference.forward import Membership
from grpgmc.inference.sandwich import Jackknife, Sandwich
from grpgmc.inference.smoothest import EVENTS_PER_ROUGH_COLUMN, Smoothest
from grpgmc.inference.submodel import Submodel
from grpgmc.inference.unpenalised import (
    FirthFit,
    Fit,
    LikelihoodFit,
    LinearFit,
    Method,
    NoAnswer,
    ProfiledFirthFit,
)
from grpgmc.record import Record

_ROWS_PER_COLUMN = 2  # With fewer for all terms, double selection has more power.
_FEW_EVENTS = 10  # For each column. With fewer, the plain likelihood ratio's χ² runs too large.
_FEWEST_WEIGHTED_EVENTS = 2  # For each column. With fewer, the sandwich is too bold as well.
FEWEST_ROW_GROUPS = 20  # With fewer, even the jackknife rejects too often.
# Rows times squared coefficients: the cost of one value of Firth's penalty. A test needs about six
# of those, and an interval over twenty, so beyond this a table would take minutes.
_MOST_TO_PROFILE = 2e7
_MOST_TO_BUILD = 2**22  # Entries of the pairs that were not selected. More stay out.
_MOST_COEFFICIENTS = 5000  # In one fit, which holds several square matrices of that side.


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
        self.record = record
        self.smoothest = Smoothest(design)
        self.design = self.smoothest.design
        self._given = design
        self.selected = record.selected()
        self.penalised = record.grouping.penalised
        self.loss = design.loss(record.family, standardize=False)
        self._trusted = record.family.trusted(record.layout.trials)
        self._is_unpenalised = record.chosen().lambdas[0] == 0
        self._row_groups = None
        self._units = len(design.y)
        if design.row_groups is not None:
            labels, self._row_groups = np.unique(design.row_groups, return_inverse=True)
            self._units = len(labels)
        elif self._trusted == "sandwich":
            self._row_groups = np.arange(self._units)
        included = record.grouping.covered(~record.grouping.excluded)
        room = min(self._units, self.loss.events) / EVENTS_PER_ROUGH_COLUMN
        deep = self.smoothest.within(np.inf if self._is_unpenalised else room, included)
        self._whole = self._all_terms((included & deep).nonzero()[0], room)
        # Whether all terms are controls, so that selection plays no part.
        self.has_room = self._is_unpenalised or self._whole is not None
        in_selected = record.grouping.covered(self.selected)
        if not self.has_room:  # Half the room is left for other controls, which stay smooth.
            deep = self.smoothest.within(room / 2, in_selected) & in_selected
            # Among so many pairs, chance alone would fill the model with predictors of a group.
            deep |= self.smoothest.tested & ~self.smoothest.in_surface
        self.usable = included & deep
        self.members = Membership(record.grouping, self.usable)
        self.reported = self.selected.copy()  # The groups that get intervals.
        self.reported[self.members.within(self.smoothest.with_lines(in_selected) > in_selected)] = (
            True
        )
        self._inflation = 1.0  # The largest by which a χ² was divided.
        self._used = list[tuple[str, str]]()  # The names of each method's tests and intervals.

    @cached_property
    def controls(self) -> Controls:
        """What chooses the columns of each fit."""
        given = self.record, self.members, self.usable
        if self.has_room:
            return Controls(*given)
        working = working_problem(self.record, self._given, self.loss)
        return DoubleSelection(*given, self.smoothest, self.loss, working, self._units)

    def tested(self, group: int) -> Indices:
        """Return the columns by which a group is judged."""
        columns = self.members[group]
        return columns[self.smoothest.tested[columns]]

    def answers[Answer](
        self, plans: Mapping[int, Indices], ask: Callable[[Method, int], Answer]
    ) -> dict[int, Answer | str]:
        """Ask a question of the fit on each plan's columns. Text is the reason for no answer."""
        alike = dict[bytes, list[int]]()
        for key, columns in plans.items():
            alike.setdefault(columns.tobytes(), []).append(key)
        answers = dict[int, Answer | str]()
        for keys in alike.values():
            try:
                method = self._method(self._submodel(plans[keys[0]]))
            except NoAnswer as reason:
                answers |= dict.fromkeys(keys, str(reason))
                continue
            self._used.append((method.tests_name, method.intervals_name))
            for key in keys:
                try:
                    answers[key] = ask(method, key)
                except NoAnswer as reason:
                    answers[key] = str(reason)
        return answers

    def description(self, *, of_tests: bool) -> str:
        """Name the methods that gave the answers, with their controls and assumptions."""
        names = dict.fromkeys(tests if of_tests else intervals for tests, intervals in self._used)
        name = "; or, by group: ".join(names) or ("Tests" if of_tests else "Intervals")
        if self._inflation > 1 and self._row_groups is None:
            name += f" (chi-square divided by up to {self._inflation:.3g}, for few events)"
        controls = self.controls.description
        if of_tests and self.record.layout.parents:
            controls += " (but not a term's own interactions)"
        if of_tests and (self.record.layout.curves or self.record.layout.surfaces):
            controls += ". A curve or a pair is tested by its smoothest columns"
        independent = "rows" if self.design.row_groups is None else "row groups"
        assumed = f"the model's form is right and {independent} are independent"
        if self.loss.is_quadratic and not self._doubts_the_rows:
            assumed += ", with equal variance"
        opening = "Assumes that" if self.has_room else "Approximate: assumes that few terms matter,"
        return f"{name}, {controls}. {opening} {assumed}."

    @property
    def _doubts_the_rows(self) -> bool:
        """Whether the likelihood is not that of independent rows, each counted once."""
        return self._row_groups is not None or has_relative_weights(self.design)

    def _all_terms(self, columns: Indices, room: float) -> Submodel | None:
        """Return the submodel of all terms, if the rows and events have room for it."""
        most = min(self._units / _ROWS_PER_COLUMN, self.loss.events)
        # Aliases between groups can bring the rank down, but it is not worth a look beyond half.
        if min(self.record.rank, len(columns)) > 2 * most or self._is_too_large(columns):
            return None
        left_out = self.smoothest.in_surface & ~self.record.grouping.covered(self.selected)
        spare = left_out[columns].sum()
        # Pairs that were not selected would take the power of every other test.
        is_crowded = self.smoothest.tested[columns].sum() > room and not self._is_unpenalised
        if spare and (is_crowded or spare * len(self.design.y) > _MOST_TO_BUILD):
            return None
        whole = Submodel(self.design, self.loss, columns)
        return whole if whole.rank <= most else None

    def _is_too_large(self, columns: Indices) -> bool:
        width = 1 if self.loss.is_quadratic else self.loss.width
        return len(columns) * width > _MOST_COEFFICIENTS

    def _submodel(self, columns: Indices) -> Submodel:
        if self._whole is not None and len(columns) == len(self._whole.columns):
            return self._whole
        if self._is_too_large(columns):
            raise NoAnswer(f"its fit would have over {_MOST_COEFFICIENTS:,} coefficients")
        submodel = Submodel(self.design, self.loss, columns)
        if not self.has_room and submodel.rank > self.loss.events:
            raise NoAnswer("too few events for its own and its controls' columns")
        return submodel

    def _method(self, submodel: Submodel) -> Method:
        """Choose the boldest method that holds its level. At λ = 0, choose as R would."""
        if self._row_groups is not None and self._units < FEWEST_ROW_GROUPS:
            units = "rows" if self.design.row_groups is None else "row groups"
            raise NoAnswer(f"{self._units} {units} are too few; {FEWEST_ROW_GROUPS} are needed")
        if not submodel.rank:
            raise NoAnswer("it is constant")
        loss = self.loss
        if loss.is_quadratic:
            return self._guarded(LinearFit(submodel))
        has_few_events = loss.events < _FEW_EVENTS * submodel.rank and not self._is_unpenalised
        inflation = self._inflation_for(submodel.rank) if has_few_events else 1.0
        self._inflation = max(self._inflation, inflation)
        wants_firth = loss.takes_firth and has_few_events and not self._doubts_the_rows
        work = len(loss.shares) * (submodel.count * loss.width) ** 2
        work *= loss.width**2  # Each further class adds intervals, and makes each gradient dearer.
        firth = ProfiledFirthFit if work <= _MOST_TO_PROFILE else FirthFit
        if wants_firth and self._trusted == "likelihood":
            return firth(submodel, inflation)
        fit = LikelihoodFit(submodel, inflation)
        if self._trusted == "likelihood" or self._row_groups is not None:
            return self._guarded(fit)
        dispersion = loss.working_dispersion(fit.pearsons_dispersion(), fit.residual_df)
        if dispersion == 1 and not self._doubts_the_rows:  # Whole counts, not overdispersed.
            return firth(submodel, inflation) if wants_firth else fit
        fit.estimate_dispersion()
        return self._guarded(fit) if self._is_unpenalised else Sandwich(fit)

    def _inflation_for(self, rank: int) -> float:
        """Return what a χ² is divided by, where events are few.

        Double selection then misses confounders, and with weights there is no Firth's penalty.
        Without the margin, simulations of both rejected 8 to 11% at the 5% level.
        """
        crowding = rank / self.loss.events
        is_unguarded = has_relative_weights(self.design) and crowding > 1 / _FEWEST_WEIGHTED_EVENTS
        return self.loss.inflation(rank) * (1 + crowding * (is_unguarded or not self.has_room))

    def _guarded(self, fit: Fit) -> Method:
        """Add what allows for row groups, or for weights."""
        if self._row_groups is not None:
            return Jackknife(fit, self._row_groups)
        return Sandwich(fit) if self._doubts_the_rows else fit
