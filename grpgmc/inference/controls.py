"""The columns that a group is adjusted for, when it is tested."""

from collections.abc import Hashable
from functools import partial

import numpy as np

from grpgmc.arrays import Indices, Mask, Matrix, Vector
from grpgmc.design import Design
from grpgmc.families.base import Loss
from grpgmc.families.likelihood import evaluate
from grpgmc.inference.forward import ForwardSearch, Membership
from grpgmc.inference.smoothest import Smoothest
from grpgmc.inference.submodel import centring
from grpgmc.matrix.rows import dense
from grpgmc.record import Record

_ROWS_PER_CONTROL = 3  # Each forward search stops there, to leave the test some rows.
# A planned group's p stands alone, without the margin that q has, so a confounder that is missed
# shows in full. Its predictors enter at this over the number of groups. At the usual 0.5, eight
# weak confounders among 300 columns made a treatment significant in 40% of runs, and at this in 7%.
_PLANNED_ENTRY = 8.0
_FLATTEST = 1e-12  # Of the largest curvature. It keeps every row's working response finite.


class Controls:
    """All other terms."""

    description = "with all other terms as controls"

    def __init__(self, record: Record, members: Membership, usable: Mask) -> None:
        self._layout = record.layout
        self._members = members
        self._usable = usable
        self._by_term: dict[Hashable, list[int]] = {}
        for i, term in enumerate(record.layout.terms if record.layout.parents else ()):
            self._by_term.setdefault(term, []).append(i)
        # The other groups in each group's fit, where that is not all of them.
        self.used: dict[Hashable, tuple[Hashable, ...]] = {}

    def for_test(self, group: int) -> Indices:
        """Return the columns of a group and its controls, less the interactions that contain it."""
        return self._allowed(group).nonzero()[0]

    def for_estimates(self, groups: Indices) -> Indices:
        """Return the columns of the one model in which some groups' effects are estimated."""
        return self._usable.nonzero()[0]

    def _allowed(self, group: int) -> Mask:
        tested = self._members[group]
        allowed = self._usable.copy()
        terms = {self._layout.terms[i] for i in tested.tolist()}
        for term, parents in self._layout.parents.items():
            if not terms.isdisjoint(parents):
                allowed[self._by_term.get(term, [])] = False
        allowed[tested] = True
        return allowed


class DoubleSelection(Controls):
    """The groups that predict the response, and those that predict the tested group.

    This follows Belloni, Chernozhukov and Hansen (2014). The first kind are sought among the
    selected groups, but are not all of them: the noise that cross-validation lets in was chosen
    for fitting the residuals, and as a control it would make every test too bold. The second kind
    are sought on the rows as the fit's curvature weights them, and also as they were given,
    because with few events that weighting leaves too few rows to find a confounder.

    A group that is unpenalised or was not selected can only be of interest by plan, and gets a
    wider search of both kinds.
    """

    description = "for the selected groups only, with controls by double selection"

    def __init__(
        self,
        record: Record,
        members: Membership,
        usable: Mask,
        smoothest: Smoothest,
        loss: Loss,
        working: tuple[Vector, Matrix],
        units: int,
    ) -> None:
        super().__init__(record, members, usable)
        self._grouping = grouping = record.grouping
        self._smoothest = smoothest
        design = smoothest.design
        self._X = design.X
        self._most = units // _ROWS_PER_CONTROL
        self._selected = smoothest.with_lines(grouping.covered(record.selected())) & usable
        self._found = dict[int, Mask]()
        search = partial(
            ForwardSearch,
            design.X,
            strata=centring(design, loss),
            membership=members,
            count=max(int(grouping.penalised.sum()), 1),
        )
        self._is_planned = grouping.unpenalized | ~record.selected()
        shares, response = working
        self._response = response
        self._searches = [search(shares)]
        if not loss.is_quadratic:
            self._searches.append(search(loss.shares))
        self._always = grouping.covered(grouping.unpenalized) & usable
        free = self._always.nonzero()[0]
        candidates = self._selected & ~self._always
        most = len(response) // _ROWS_PER_CONTROL
        self._always[self._searches[0].predictors(response, candidates, free, most)] = True

    def for_test(self, group: int) -> Indices:
        return self._noted(np.array([group]), self._chosen(group))

    def for_estimates(self, groups: Indices) -> Indices:
        """Groups that selected interactions join share a model, with the controls of them all."""
        members = self._members
        joined = np.zeros(len(self._usable), dtype=bool)
        joined[members.columns[np.isin(members.groups, groups)]] = True
        interactions = [
            [i for term in (interaction, *parents) for i in self._by_term.get(term, [])]
            for interaction, parents in self._layout.parents.items()
            if self._selected[self._by_term.get(interaction, [])].any()
        ]
        while reached := [it for it in interactions if joined[it].any() and not joined[it].all()]:
            joined[np.concatenate(reached)] = True
        linked = np.union1d(groups, members.within(joined & self._selected))
        chosen = self._always & (len(linked) == 0)  # A row against itself needs some model too.
        for group in linked.tolist():
            chosen |= self._chosen(group)
        return self._noted(groups, chosen)

    def _chosen(self, group: int) -> Mask:
        if group not in self._found:
            tested = self._members[group]
            allowed = self._allowed(group)
            others = allowed.copy()
            others[tested] = False
            chosen = self._always & allowed
            chosen[tested] = True
            chosen[self._smoothest.parents(tested)] = True
            target = dense(self._X[:, tested[self._smoothest.tested[tested]]])
            among = others, tested[:0], self._most
            for search in self._searches:
                chosen[search.predictors(target, *among)] = True
            if self._is_planned[group]:
                chosen[self._searches[-1].predictors(target, *among, _PLANNED_ENTRY)] = True
                # Not given the group itself, which would hide the confounders that it stands for.
                chosen[self._searches[0].predictors(self._response, *among)] = True
            for term, parents in self._layout.parents.items():
                if chosen[self._by_term.get(term, [])].any():
                    chosen[[i for parent in parents for i in self._by_term.get(parent, [])]] = True
            self._found[group] = self._smoothest.with_lines(chosen) & allowed
        return self._found[group]

    def _noted(self, groups: Indices, columns: Mask) -> Indices:
        labels = self._grouping.labels
        present = self._members.within(columns)
        for group in groups:
            self.used[labels[group]] = tuple(labels[j] for j in present if j != group)
        return columns.nonzero()[0]


def working_problem(record: Record, design: Design, loss: Loss) -> tuple[Vector, Matrix]:
    """Return the weights and response of the least-squares problem at the penalised fit."""
    point = record.chosen()
    link = design.X[:, point.columns] @ point.coef[0] + point.intercept[0]
    eta = np.linalg.pinv(loss.outputs).T @ link.reshape(len(link), -1).T
    curvature = loss.working_weights(eta)
    curvature = np.maximum(curvature, _FLATTEST * curvature.max())
    return curvature / curvature.sum(), (eta - evaluate(loss, eta)[0] / curvature).T
