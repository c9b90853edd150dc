"""A matrix whose columns of curves and surfaces are never formed.

Such a column is the product of two functions, each of one variable and linear between that
variable's nodes. So a whole surface is a table on the grid of nodes, and a row reads four of its
cells. Its products with a vector cost the same however many columns it has.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from grpgmc.arrays import Indices, Mask, Matrix, Vector
from grpgmc.matrix import grids

type Selection = slice | Indices | Mask


class Margin(NamedTuple):
    """Some functions of one variable, on some rows."""

    places: Vector  # Each row's among the nodes: 2.25 is a quarter of the way from node 2. Or NaN.
    table: Matrix  # A row for each function, with its value at each node.


class Product(NamedTuple):
    """Some columns, each a function of the ``first`` margin times one of the ``second``."""

    columns: Indices
    first: int
    second: int | None  # None for a curve, whose ``functions`` have 0 for it.
    functions: Indices  # A row for each column, with a row of each margin's table.


@dataclass(frozen=True)
class ProductMatrix:
    """Rows by columns. Like a sparse matrix it has products, selections and `toarray`."""

    plain: Matrix | sparse.csc_array  # The columns that are held as numbers.
    margins: grids.Margins
    # For each column, its two functions among the margins'; or −1, and its place in ``plain``.
    functions: Indices

    __array_ufunc__ = None  # So that an array on the left of @ leaves the product to this class.
    ndim = 2

    @classmethod
    def of(
        cls,
        plain: Matrix | sparse.csc_array,
        margins: Sequence[Margin],
        products: Sequence[Product],
    ) -> Self:
        """Join some columns. The plain ones take, in order, the places that no product has."""
        constant = Margin(np.zeros(plain.shape[0]), np.ones((1, 1)))
        packed = _packed([*margins, constant])
        width = plain.shape[1] + sum(len(product.columns) for product in products)
        functions = np.full((width, 2), -1)
        for columns, first, second, own in products:
            functions[columns] = (
                own + packed.starts[[first, len(margins) if second is None else second]]
            )
        functions[functions[:, 0] < 0, 1] = np.arange(plain.shape[1])
        return cls(plain, packed, functions)

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and columns."""
        return self.plain.shape[0], len(self.functions)

    @property
    def size(self) -> int:
        """About the entries that a product with a vector reads."""
        return self.plain.size + 4 * self.shape[0] * (len(self._layout.runs) - 1)

    @cached_property
    def is_plain(self) -> Mask:
        """Whether each column is held as numbers."""
        return self.functions[:, 0] < 0

    def __getitem__(self, key: Selection | tuple[Selection, Selection]) -> Self:
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        part = self
        if not _is_all(columns):
            functions = self.functions[columns].copy()
            is_plain = functions[:, 0] < 0
            plain = self.plain[:, functions[is_plain, 1]]
            functions[is_plain, 1] = np.arange(plain.shape[1])
            part = replace(self, plain=plain, functions=functions)
        if _is_all(rows):
            return part
        places = np.ascontiguousarray(self.margins.places[:, rows])
        return replace(part, plain=part.plain[rows], margins=self.margins._replace(places=places))

    def __matmul__(self, coef: Matrix) -> Matrix:
        return self.times(np.atleast_2d(coef.T)).T.reshape(self.shape[0], *coef.shape[1:])

    def __rmatmul__(self, values: Matrix) -> Matrix:
        products = self.transposed_times(np.atleast_2d(values))
        return products.reshape(*values.shape[:-1], self.shape[1])

    def times(self, coef: Matrix) -> Matrix:
        """Return Xb for each row b of coefficients, in rows."""
        out = np.ascontiguousarray(coef[:, self.is_plain] @ self.plain.T)
        grids.add_products(self.margins, self._layout, np.array(coef, float, order="C"), out)
        return out

    def transposed_times(self, values: Matrix) -> Matrix:
        """Return Xᵀr for each row r of values, in rows."""
        out = np.empty((len(values), self.shape[1]))
        out[:, self.is_plain] = values @ self.plain
        grids.project(self.margins, self._layout, np.array(values, float, order="C"), out)
        return out

    def squared(self) -> Self:
        """Return the squares of the entries; between nodes, a little more."""
        margins = self.margins._replace(tables=self.margins.tables**2)
        return replace(self, plain=self.plain * self.plain, margins=margins)

    def toarray(self) -> Matrix:
        """Return all the columns as numbers."""
        out = np.empty(self.shape[::-1])
        plain = self.plain if isinstance(self.plain, np.ndarray) else self.plain.toarray()
        out[self.is_plain] = plain.T
        used, places = np.unique(self._layout.functions, return_inverse=True)
        values = grids.evaluate(self.margins, used)
        for column, (first, second) in zip(self._layout.columns, places, strict=True):
            np.multiply(values[first], values[second], out=out[column])
        return out.T

    @cached_property
    def _layout(self) -> grids.Runs:
        columns = np.flatnonzero(~self.is_plain)
        functions = self.functions[columns]
        margins = self.margins.starts.searchsorted(functions, side="right") - 1
        starts = np.flatnonzero(np.diff(margins, axis=0, prepend=-1).any(axis=1))
        return grids.Runs(columns, functions, np.append(starts, len(columns)), margins[starts])


def _packed(margins: Sequence[Margin]) -> grids.Margins:
    """Put the margins in a few arrays. A row without a place gets a node whose values are NaN."""
    places = np.array([margin.places for margin in margins], dtype=float)
    nodes = np.array([margin.table.shape[1] for margin in margins])
    starts = np.cumsum([0, *(len(margin.table) for margin in margins)])
    tables = np.zeros((starts[-1], nodes.max() + 3))
    for k, margin in enumerate(margins):
        tables[starts[k] : starts[k + 1], : nodes[k]] = margin.table
        if (gaps := np.isnan(places[k])).any():
            places[k, gaps] = nodes[k] + 1  # The last node still has a neighbour of zeros.
            tables[starts[k] : starts[k + 1], nodes[k] + 1] = np.nan
            nodes[k] += 2
    return grids.Margins(places, tables, starts, nodes, np.any(places % 1 > 0, axis=1))


def _is_all(selection: Selection) -> bool:
    return isinstance(selection, slice) and selection == slice(None)
