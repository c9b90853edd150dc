"""Which of a design's columns make each effect."""

from collections.abc import Hashable
from functools import cached_property

import numpy as np

from grpgmc.arrays import Indices, Matrix
from grpgmc.formula import FormulaEncoder
from grpgmc.formula.coding.bases import NodeBasis, SmoothTerm
from grpgmc.formula.coding.terms import Term
from grpgmc.prediction import slopes
from grpgmc.record import Record


class Parts:
    """A chosen fit's coefficients, by effect. A curve goes by the name of its line."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self.layout = layout = record.layout
        self.coef: Matrix = slopes(record).reshape(len(layout.columns), -1)
        self.is_used = record.nonzero()
        self.curves = {curve.line or term: term for term, curve in layout.curves.items()}

    @property
    def encoder(self) -> FormulaEncoder:
        """That of a fit to a formula."""
        assert isinstance(self.layout.encoder, FormulaEncoder)
        return self.layout.encoder

    @cached_property
    def terms(self) -> dict[Hashable, Term | SmoothTerm]:
        """A formula's terms by their labels. A matrix has none."""
        return {term.label: term for term in self.encoder.terms} if self.layout.formula else {}

    @cached_property
    def spans(self) -> dict[Hashable, Indices]:
        """The columns of every term; without a formula, of every group that shares none."""
        if self.terms:
            ends = np.cumsum([term.width for term in self.terms.values()])
            return dict(zip(self.terms, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))
        grouping = self.record.grouping
        columns: dict[Hashable, list[int]] = {}
        for i, code in enumerate(grouping.codes.tolist()):
            name = self.layout.terms[i] if grouping.overlaps else grouping.labels[code]
            columns.setdefault(name, []).append(i)
        return {name: np.array(members) for name, members in columns.items()}

    @cached_property
    def plain(self) -> list[Hashable]:
        """The terms in the model, but for surfaces."""
        return [term for term in self.record.effects() if term not in self.layout.surfaces]

    @cached_property
    def surfaces(self) -> list[str]:
        """The surfaces in the model."""
        return [label for label in self.layout.surfaces if self.is_used[self.spans[label]].any()]

    @cached_property
    def margins(self) -> dict[Hashable, NodeBasis]:
        """The nodes of each parent of a surface in the model."""
        return {
            parent: basis
            for label in self.surfaces
            for parent, basis in zip(self.parents(label), self.bases(label), strict=True)
        }

    @cached_property
    def present(self) -> list[Hashable]:
        """The effects in the model. A surface brings in its parents, which need not be terms."""
        labels = map(self.effect_of, self.plain)
        return list(dict.fromkeys([*labels, *self.margins, *self.surfaces]))

    def effect_of(self, term: Hashable) -> Hashable:
        """Return the effect that a term is part of."""
        curve = self.layout.curves.get(term) if isinstance(term, str) else None
        return curve.line if curve and curve.line else term

    def is_modified(self, label: Hashable) -> bool:
        """Say whether a term in the model, and no surface, has an effect's variables and more."""
        if label not in self.terms:
            return False
        own = set(self.terms[label].variables)
        return any(set() < own < set(self.terms[term].variables) for term in self.plain)

    def terms_of(self, label: Hashable) -> list[Hashable]:
        """Return an effect's own terms."""
        both = (label, self.curves.get(label, label) if isinstance(label, str) else label)
        return [term for term in dict.fromkeys(both) if term in self.spans]

    def columns(self, label: Hashable) -> Indices:
        """Return the columns of an effect's own terms."""
        return np.concatenate([np.zeros(0, int), *(self.spans[t] for t in self.terms_of(label))])

    def used(self, label: Hashable) -> Indices:
        """Return those of them that have a coefficient."""
        columns = self.columns(label)
        return columns[self.is_used[columns]]

    def bases(self, term: Hashable) -> tuple[NodeBasis, ...]:
        """Return the functions of a curve's variable, or of a surface's two."""
        found = self.terms.get(term)
        return found.bases if isinstance(found, SmoothTerm) else ()

    def parents(self, surface: Hashable) -> tuple[str, str]:
        """Return the effects that take a surface's additive part."""
        return self.layout.surfaces[str(surface)].parents
