"""Terms as products of coded factors: which codings, which names, which parents."""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product

from grpgmc.formula.coding.factors import Factor
from grpgmc.formula.coding.levels import Coding
from grpgmc.inputs.filling import indicator_name

# A block of a term's columns: positions among its factors, each with its coding.
type Crossing = tuple[tuple[int, Coding], ...]


@dataclass(frozen=True)
class Term:
    """Blocks of columns, each a product of coded factors."""

    label: str
    factors: tuple[Factor, ...]
    blocks: tuple[Crossing, ...]
    means: tuple[float, ...] | None = None  # Of its columns, where they can be computed.
    indicator: bool = False  # Whether a last column marks the rows that have a gap.
    # In an interaction that is filled, the means of each numeric factor, which it takes in a gap.
    stand_ins: tuple[tuple[float, ...], ...] = ()
    centres: tuple[tuple[float, ...], ...] = ()  # Likewise, what is taken from each. See means.py.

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
    written: Mapping[int, tuple[str, tuple[Factor, ...]]], intercept: bool, absorbed: Set[int]
) -> dict[int, Term]:
    """Choose codings by patsy's rule, so that no term repeats what lower orders span.

    The baseline hazards span any product of ``absorbed`` factors, which are constant within strata.
    """
    # For each product of numeric factors, the sets of other factors that it has been crossed with.
    spanned: dict[frozenset[int], set[frozenset[int]]] = defaultdict(set)
    if intercept:
        spanned[frozenset()].add(frozenset())
    terms = {}
    for place, (label, factors) in sorted(written.items(), key=lambda pair: len(pair[1][1])):
        numeric: dict[int, Coding] = {p: "numeric" for p, f in enumerate(factors) if not f.levels}
        others = [position for position in range(len(factors)) if position not in numeric]
        slopes = frozenset(id(factors[position]) for position in numeric)
        done = spanned[slopes]
        blocks: list[dict[int, Coding]] = []
        for subset in (s for size in range(len(others) + 1) for s in combinations(others, size)):
            key = frozenset(id(factors[position]) for position in subset)
            if key not in done and not (absorbed and key | slopes <= absorbed):
                done.add(key)
                blocks.append(numeric | dict.fromkeys(subset, "reduced"))
        while _join_two(blocks):
            pass
        crossings = tuple(tuple(sorted(block.items())) for block in blocks)
        if crossings:
            terms[place] = Term(label, factors, crossings)
    return dict(sorted(terms.items()))


def _join_two(blocks: list[dict[int, Coding]]) -> bool:
    """Replace a block, and its product with a reduced factor, by its product with the full one."""
    for (place, short), (_, long) in combinations(enumerate(blocks), 2):
        if len(long) == len(short) + 1 and short.items() <= long.items():
            (extra,) = long.keys() - short.keys()
            long[extra] = "full"
            del blocks[place]
            return True
    return False


def find_parents(terms: Sequence[Term]) -> dict[str, tuple[str, ...]]:
    """Map each interaction to its lower-order terms. ``f`` and ``C(f)`` are one factor."""
    keys = [frozenset(factor.identity for factor in term.factors) for term in terms]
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
