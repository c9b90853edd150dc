"""Terms as products of coded factors: which codings, which names, which parents."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product
from types import SimpleNamespace

from patsy.redundancy import pick_contrasts_for_term

from grpgmc.formula.factors import Factor
from grpgmc.inputs.filling import indicator_name

Crossing = tuple[tuple[int, str], ...]  # Positions among a term's factors, each with its coding.


@dataclass(frozen=True)
class Term:
    """Blocks of columns, each a product of factors coded "numeric", "full" or "reduced"."""

    label: str
    factors: tuple[Factor, ...]
    blocks: tuple[Crossing, ...]
    means: tuple[float, ...] | None = None  # Of its columns, where they can be computed.
    indicator: bool = False  # Whether a last column marks the rows that have a gap.
    # In an interaction that is filled, the means of each numeric factor, which it takes in a gap.
    stand_ins: tuple[tuple[float, ...], ...] = ()

    @cached_property
    def variables(self) -> tuple[Hashable, ...]:
        return tuple(dict.fromkeys(v for part in self.factors for v in part.expression.variables))

    @cached_property
    def width(self) -> int:
        return sum(map(self.block_width, self.blocks)) + self.indicator

    def block_width(self, block: Crossing) -> int:
        return math.prod(self.factors[position].size(coding) for position, coding in block)

    def entries_per_row(self) -> int:
        """Count the entries of a row that need not be zero."""
        dense = [bool(factor.contrasts or not factor.levels) for factor in self.factors]
        blocks = (tuple(part for part in block if dense[part[0]]) for block in self.blocks)
        return sum(map(self.block_width, blocks)) + self.indicator

    def names(self) -> list[str]:
        """Name the columns as patsy does, with the first factor varying fastest."""
        names: list[str] = []
        for block in self.blocks:
            parts = [self.factors[position].names(coding) for position, coding in reversed(block)]
            names += (":".join(reversed(choice)) for choice in product(*parts))
        return names + [indicator_name(self.label)] * self.indicator


def code_terms(
    written: Sequence[tuple[str, tuple[Factor, ...]]], intercept: bool
) -> tuple[Term, ...]:
    """Choose codings by patsy's rule, so that no term repeats what lower orders span."""
    spanned: dict[frozenset[int], set[object]] = defaultdict(set)
    if intercept:
        pick_contrasts_for_term(SimpleNamespace(factors=()), set(), spanned[frozenset()])
    terms = {}
    for place in sorted(range(len(written)), key=lambda place: len(written[place][1])):
        label, factors = written[place]
        keys = [id(factor) for factor in factors]
        numeric = frozenset(id(factor) for factor in factors if not factor.levels)
        picks = pick_contrasts_for_term(SimpleNamespace(factors=keys), numeric, spanned[numeric])
        blocks = tuple(
            tuple(
                (position, "numeric" if key in numeric else "full" if pick[key] else "reduced")
                for position, key in enumerate(keys)
                if key in numeric or key in pick
            )
            for pick in picks
        )
        terms[place] = Term(label, factors, blocks)
    return tuple(terms[place] for place in range(len(written)))


def find_parents(terms: Sequence[Term]) -> dict[str, tuple[str, ...]]:
    """Map each interaction to its lower-order terms. ``f`` and ``C(f)`` are one factor."""
    keys = [frozenset((f.expression.code, bool(f.levels)) for f in term.factors) for term in terms]
    places = defaultdict(list)
    for place, key in enumerate(keys):
        places[key].append(place)
    parents = {}
    for term, key in zip(terms, keys, strict=True):
        if len(term.factors) > 1:
            subsets = (frozenset(s) for size in range(1, len(key)) for s in combinations(key, size))
            found = sorted(place for subset in subsets for place in places.get(subset, ()))
            parents[term.label] = tuple(terms[place].label for place in found)
    return parents
