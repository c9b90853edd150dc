"""The columns of curves and surfaces that an unpenalised fit has room for.

Without a penalty to tame them, a curve's thirty columns would drown its test. So a curve is tested
by its six smoothest, and a surface by nine. The curve's other columns stay in as controls as far as
the rows allow: with six alone, a step at age 65 made a null treatment significant in 18% of runs.
"""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from grpgmc.arrays import Indices, Mask, Matrix
from grpgmc.design import Design, DesignColumns
from grpgmc.matrix.products import ProductMatrix
from grpgmc.matrix.rows import dense

_OF_A_CURVE = 6
_OF_A_SURFACE = 9
EVENTS_PER_ROUGH_COLUMN = 3  # Or rows. With fewer, rough columns cost more power than they guard.


class Smoothest:
    """A design's columns by roughness. A monotone curve gets those that it would have unsigned."""

    def __init__(self, design: Design) -> None:
        self._given = design
        self._layout = layout = design.layout
        by_term = defaultdict(list)
        for i, term in enumerate(layout.terms if layout.curves or layout.surfaces else ()):
            by_term[term].append(i)
        self._by_term = {term: np.array(columns) for term, columns in by_term.items()}
        # Each column's place in its curve. It is infinite for one that no fit takes.
        self._depths = np.zeros(len(layout.columns))
        self.in_surface = np.zeros(len(layout.columns), dtype=bool)
        self._signed = list[tuple[Indices, Matrix]]()
        for term, curve in layout.curves.items():
            columns = self._by_term[term]
            self._depths[columns] = np.arange(len(columns))
            if curve.unsigned is not None:
                count = curve.unsigned.shape[1]
                self._depths[columns[count:]] = np.inf
                padded = np.pad(curve.unsigned, ((0, 0), (0, len(columns) - count)))
                self._signed.append((columns, padded))
        for term in layout.surfaces:
            self.in_surface[self._by_term[term]] = True
            self._depths[self._by_term[term][_OF_A_SURFACE:]] = np.inf
        self.tested: Mask = self._depths < _OF_A_CURVE

    def within(self, room: float, among: Mask) -> Mask:
        """Return the tested columns, and as many rougher ones as keep ``among`` within a count."""
        depths = np.sort(self._depths[among])
        depth = depths[int(room)] if room < len(depths) else np.inf
        return self._depths < max(depth, _OF_A_CURVE)

    def with_lines(self, columns: Mask) -> Mask:
        """Add the line of each monotone curve among some columns: its steps had that in them."""
        columns = columns.copy()
        for term, curve in self._layout.curves.items():
            if curve.sign and columns[self._by_term[term]].any():
                columns[self._by_term[curve.line]] = True
        return columns

    def parents(self, columns: Indices) -> list[int]:
        """Return the columns of the main effects of any surfaces among some columns."""
        layout = self._layout
        terms = {layout.terms[i] for i in columns[self.in_surface[columns]]}
        mains = {parent for term in terms for parent in layout.surfaces[str(term)].parents}
        mains |= {term for term, curve in layout.curves.items() if curve.line in mains}
        return [i for term in mains for i in self._by_term.get(term, ())]

    def name(self, column: int) -> Hashable:
        """Return a column's name, which says so if the column is not the design's own."""
        name = self._layout.columns[column]
        return f"{name} unsigned" if any(column in own for own, _ in self._signed) else name

    @cached_property
    def design(self) -> Design:
        """The design, with each monotone curve's columns replaced."""
        design = self._given.checked()
        if not self._signed:
            return design
        columns = np.concatenate([own for own, _ in self._signed])
        values = np.hstack([dense(design.X[:, own]) @ change for own, change in self._signed])
        return replace(design, X=_replaced(design.X, columns, values), checksum=None)

    def needed(self, wanted: Mask) -> Mask:
        """Return the design's own columns from which `converted` makes some wanted ones."""
        needed = wanted.copy()
        for own, _ in self._signed:
            needed[own] = wanted[own].any()
        return needed

    def converted(self, X: Matrix, wanted: Mask) -> Matrix:
        """Turn some rows of the `needed` columns into the wanted ones."""
        needed = self.needed(wanted)
        places = np.cumsum(needed) - 1
        X = X.copy()
        for own, change in self._signed:
            if needed[own[0]]:
                X[:, places[own]] = X[:, places[own]] @ change
        return X[:, wanted[needed]]


def _replaced(X: DesignColumns, columns: Indices, values: Matrix) -> DesignColumns:
    """Return a matrix of the same kind, with other values in some columns."""
    order = np.arange(X.shape[1])
    order[columns] = X.shape[1] + np.arange(len(columns))
    if not isinstance(X, ProductMatrix):
        return _beside(X, values)[:, order]
    added = np.column_stack([np.full(len(columns), -1), X.plain.shape[1] + np.arange(len(columns))])
    wider = replace(X, plain=_beside(X.plain, values), functions=np.vstack([X.functions, added]))
    return wider[:, order]


def _beside(X: Matrix | sparse.csc_array, values: Matrix) -> Matrix | sparse.csc_array:
    if isinstance(X, np.ndarray):
        return np.hstack([X, values])
    return sparse.hstack([X, sparse.csc_array(values)], format="csc")
