"""A surface as a grid of values, and the additive part that its parents take from it.

A margin's nodes are followed by a blank one, for gaps that are filled and for unseen levels.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.design import DesignColumns
from grpgmc.formula.coding.bases import NodeBasis, SmoothTerm
from grpgmc.matrix.products import ProductMatrix

_SINGULAR = 1e-9  # Two variables' functions that agree this closely on the rows are one function.


@dataclass(frozen=True)
class Places:
    """Where some rows lie on a margin: each has two neighbouring nodes, and a share of each."""

    nodes: Indices  # Shaped (2, rows).
    shares: Matrix  # Likewise. NaN where a value is missing and is not filled.
    count: int  # Of the nodes, with the blank one.

    @classmethod
    def of(cls, basis: NodeBasis, places: Vector) -> Self:
        """Read a margin's places, of which those beyond the blank node are missing."""
        blank = basis.table.shape[1]
        below = places.astype(np.intp).clip(max=blank - 1)
        share = np.where(places > blank, np.nan, places - below)
        nodes = np.stack([below, below + 1])
        if basis.period:
            nodes[nodes == blank - 1] = 0
        return cls(nodes, np.stack([1 - share, share]), blank + 1)

    def read(self, function: Matrix) -> Matrix:
        """Return a function of the nodes at each row."""
        return np.einsum("kn,kno->no", self.shares, function[self.nodes])

    def sums(self, values: Matrix) -> Matrix:
        """Share out each row's values between its nodes, and add them up there."""
        shared = ((self.shares * column).ravel() for column in values.T)
        return np.column_stack([np.bincount(self.nodes.ravel(), s, self.count) for s in shared])

    def gram(self, other: Places, weights: Vector) -> Matrix:
        """Return the weighted products of two margins' hat functions."""
        cells = self.nodes[:, None] * other.count + other.nodes
        products = (weights * self.shares)[:, None] * other.shares
        sums = np.bincount(cells.ravel(), products.ravel(), self.count * other.count)
        return sums.reshape(self.count, other.count)


def places_in(X: DesignColumns, column: int, bases: tuple[NodeBasis, ...]) -> list[Places]:
    """Return where the rows lie on the two margins of a surface that has this column."""
    assert isinstance(X, ProductMatrix)
    margins = X.margins.starts.searchsorted(X.functions[column], side="right") - 1
    return [Places.of(b, X.margins.places[k]) for b, k in zip(bases, margins, strict=True)]


def grid_of(surface: SmoothTerm, coef: Matrix) -> Matrix:
    """Return a surface at each pair of nodes."""
    first, second = (
        np.pad(basis.table[functions], ((0, 0), (0, 1)))
        for basis, functions in zip(surface.bases, surface.functions.T, strict=True)
    )
    return np.stack([first.T * output @ second for output in coef.T], axis=-1)


def on_rows(grid: Matrix, first: Places, second: Places) -> Matrix:
    """Interpolate in a grid."""
    corners = grid[first.nodes[:, None], second.nodes]
    return np.einsum("abn,abno->no", first.shares[:, None] * second.shares, corners)


def additive_part(
    values: Matrix, margins: list[Places], bases: tuple[NodeBasis, ...], shares: Vector
) -> tuple[Matrix, ...]:
    """Return a centred function of each margin, whose sum is nearest to some centred values."""
    first, second = margins
    between = first.gram(second, shares)
    gram = np.block(
        [[first.gram(first, shares), between], [between.T, second.gram(second, shares)]]
    )
    sums = np.vstack([margin.sums(shares[:, None] * values) for margin in margins])
    scale = np.zeros((len(gram), 1))
    has_rows = gram.diagonal() > 0
    scale[has_rows, 0] = gram.diagonal()[has_rows] ** -0.5
    solution = scale * linalg.lstsq(gram * scale * scale.T, scale * sums, cond=_SINGULAR)[0]
    functions = np.split(solution, [first.count])
    masses = between.sum(axis=1), between.sum(axis=0)
    for function, mass, basis in zip(functions, masses, bases, strict=True):
        function[mass > 0] -= mass @ function
        if basis.period:
            function[-2] = function[0]
    return tuple(functions)
