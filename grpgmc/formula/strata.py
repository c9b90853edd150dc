"""A Cox model's strata: the combinations of some factors' levels that have rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from grpgmc.arrays import Indices
from grpgmc.errors import listed
from grpgmc.formula.chunks import Chunk
from grpgmc.formula.evaluation import Evaluator
from grpgmc.formula.expressions import Expression
from grpgmc.formula.factors import Factor, unwrap


@dataclass(frozen=True)
class Strata:
    """``cells`` has a row for each stratum, with its position among each factor's levels."""

    factors: tuple[Factor, ...]
    cells: Indices

    @classmethod
    def learn(cls, parts: Sequence[Expression], evaluator: Evaluator, chunk: Chunk) -> "Strata":
        factors, codes = [], []
        for inner, _ in map(unwrap, parts):
            column = evaluator.column(inner, chunk).coded()
            depends = evaluator.depends_on_rows(inner, chunk)
            factors.append(Factor(inner, levels=column.levels, depends_on_rows=depends))
            codes.append(column.values)
        return cls(tuple(factors), np.unique(np.column_stack(codes), axis=0))

    def labels(self) -> tuple[Any, ...]:
        """Return each stratum's level, or the tuple of its levels."""
        return tuple(map(self._label, self.cells))

    def codes(self, evaluator: Evaluator, chunk: Chunk) -> Indices:
        """Return each row's stratum, or −1 where a variable is missing."""
        rows, part = chunk.complete(v for f in self.factors for v in f.expression.variables)
        codes = np.full(chunk.count, -1)
        if part.count == 0:
            return codes
        columns = [evaluator.column(factor.expression, part) for factor in self.factors]
        pairs = list(zip(self.factors, columns, strict=True))
        if unseen := " ".join(factor.unseen(column) for factor, column in pairs).strip():
            raise ValueError(f"{unseen} A new stratum has no baseline hazard.")
        cells = pd.MultiIndex.from_arrays([factor.values(column) for factor, column in pairs])
        found = pd.MultiIndex.from_arrays(list(self.cells.T)).get_indexer(cells)
        if found.min() < 0:
            new = listed(map(self._label, cells[found < 0].unique()))
            raise ValueError(f"the strata {new} had no rows in the fit, so no baseline hazard.")
        codes[slice(None) if rows is None else rows] = found
        return codes

    def _label(self, cell: Any) -> Any:
        levels = tuple(f.levels[code] for f, code in zip(self.factors, cell, strict=True))
        return levels if len(levels) > 1 else levels[0]
