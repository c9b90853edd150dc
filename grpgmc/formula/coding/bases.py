"""Curves and surfaces as terms: products of functions that are linear between nodes."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.formula.builtin.knots import places_among
from grpgmc.formula.coding.factors import MISSING, Factor
from grpgmc.formula.parse.expressions import WrittenCurve
from grpgmc.inputs.columns import Column
from grpgmc.matrix.products import Margin


@dataclass(frozen=True, eq=False)
class NodeBasis:
    """Some functions of one operand, whose nodes are knots or levels. Surfaces share these."""

    factor: Factor
    table: Matrix  # A row for each function, with its value at each node.
    roughness: Vector
    knots: tuple[float, ...] = ()
    period: float | None = None
    level_nodes: tuple[int, ...] = ()  # Each level's node. It is −1 for the level of gaps.

    @cached_property
    def label(self) -> str:
        """The operand's, or with a period its curve's."""
        operand = self.factor.expression
        return WrittenCurve.of(operand, self.period).label if self.period else operand.label

    def at(self, column: Column, fills: bool, functions: Indices) -> Iterator[Vector]:
        """Yield some of the functions on some rows."""
        places, table = self.margin(column, fills)
        below = np.nan_to_num(places).astype(np.intp).clip(max=table.shape[1] - 2)
        share = places - below
        for values in table[functions]:
            yield (1 - share) * values[below] + share * values[below + 1]

    def margin(self, column: Column, fills: bool) -> Margin:
        """Place some rows. Unseen levels, and gaps that are filled, get a last node of zeros."""
        blank = self.table.shape[1]
        values = self.factor.values(column)
        if self.factor.levels:
            gaps = values == MISSING
            nodes = np.array([*self.level_nodes, -1, -1])[values]
            places = np.where(nodes < 0, blank, nodes).astype(float)
        else:
            gaps = np.isnan(values[:, 0])
            places = places_among(values[:, 0], np.array(self.knots), self.period)
        places[gaps] = blank if fills else np.nan
        return Margin(places, self._padded if (places == blank).any() else self.table)

    @cached_property
    def _padded(self) -> Matrix:
        return np.pad(self.table, ((0, 0), (0, 1)))


@dataclass(frozen=True, eq=False)
class SmoothTerm:
    """A curve, which has one basis, or a surface, which has the smoothest products of two."""

    label: str
    bases: tuple[NodeBasis, ...]
    width: int

    @property
    def is_surface(self) -> bool:
        return len(self.bases) == 2

    @property
    def factors(self) -> tuple[Factor, ...]:
        return tuple(basis.factor for basis in self.bases)

    @property
    def variables(self) -> tuple[Hashable, ...]:
        return tuple(dict.fromkeys(v for part in self.factors for v in part.expression.variables))

    @cached_property
    def functions(self) -> Indices:
        """A row for each column, with its function of each basis. A curve has 0 for the second."""
        if not self.is_surface:
            return np.column_stack([np.arange(self.width), np.zeros(self.width, np.intp)])
        first, second = self.bases
        costs = np.outer(first.roughness, second.roughness).ravel()
        cheap = np.flatnonzero(costs <= np.partition(costs, self.width - 1)[self.width - 1])
        chosen = cheap[np.argsort(costs[cheap], kind="stable")[: self.width]]
        return np.column_stack(np.divmod(chosen, len(second.roughness)))

    def roughness(self) -> Vector:
        """Return each column's."""
        own = self.bases[0].roughness[self.functions[:, 0]]
        return own * self.bases[1].roughness[self.functions[:, 1]] if self.is_surface else own

    def entries_per_row(self) -> int:
        return self.width

    def names(self) -> list[str]:
        return (
            [self.label] if self.width == 1 else [f"{self.label}[{i}]" for i in range(self.width)]
        )
