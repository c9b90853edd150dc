"""The columns that a group is adjusted for, when it is tested."""

from collections.abc import Hashable

from grpgmc.arrays import Indices, Mask, Matrix
from grpgmc.inference.basis import Sample
from grpgmc.inference.forward import ForwardSearch, Membership
from grpgmc.matrix.rows import dense
from grpgmc.record import Record

_ROWS_PER_CONTROL = 3  # Each forward search stops there, to leave the test some rows.


class Controls:
    """All other terms, but for the interactions that contain a tested one."""

    def __init__(self, record: Record, members: Membership, usable: Mask) -> None:
        self._layout = record.layout
        self._members = members
        self._usable = usable
        self._by_term: dict[Hashable, list[int]] = {}
        for i, term in enumerate(record.layout.terms if record.layout.parents else ()):
            self._by_term.setdefault(term, []).append(i)
        # The other groups in each group's fit, where that is not all of them.
        self.used: dict[Hashable, tuple[Hashable, ...]] = {}

    def columns(self, group: int) -> Indices:
        """Return the columns of a group and of its controls."""
        tested = self._members[group]
        allowed = self._usable.copy()
        terms = {self._layout.terms[i] for i in tested.tolist()}
        for term, parents in self._layout.parents.items():
            if not terms.isdisjoint(parents):
                allowed[self._by_term.get(term, [])] = False
        allowed[tested] = False
        chosen = self._choose(group, allowed)
        chosen[tested] = True
        return chosen.nonzero()[0]

    def _choose(self, group: int, allowed: Mask) -> Mask:
        return allowed


class DoubleSelection(Controls):
    """The groups that predict the response, and those that predict the tested group.

    This follows Belloni, Chernozhukov and Hansen (2014). The first kind are sought among the
    selected groups, but are not all of them: the noise that cross-validation lets in was chosen
    for fitting the residuals, and as a control it would make every test too bold.
    """

    def __init__(
        self,
        record: Record,
        members: Membership,
        usable: Mask,
        sample: Sample,
        response: Matrix,
        units: int,
    ) -> None:
        super().__init__(record, members, usable)
        self._grouping = grouping = record.grouping
        self._X = sample.X
        self._most = units // _ROWS_PER_CONTROL
        self._search = ForwardSearch(sample, members, max(int(grouping.penalised.sum()), 1))
        self._always = grouping.covered(grouping.unpenalized)
        selected = grouping.covered(record.selected())
        free = self._always.nonzero()[0]
        most = len(response) // _ROWS_PER_CONTROL
        self._always[self._search.predictors(response, selected & ~self._always, free, most)] = True

    def _choose(self, group: int, allowed: Mask) -> Mask:
        tested = self._members[group]
        chosen = self._always & allowed
        target = dense(self._X[:, tested])
        chosen[self._search.predictors(target, allowed, tested[:0], self._most)] = True
        chosen[tested] = True
        for term, parents in self._layout.parents.items():
            if chosen[self._by_term.get(term, [])].any():
                chosen[[i for parent in parents for i in self._by_term.get(parent, [])]] = True
        labels = self._grouping.labels
        others = self._members.within(chosen)
        self.used[labels[group]] = tuple(labels[j] for j in others if j != group)
        return chosen & allowed
