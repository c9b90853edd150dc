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
from grpgmc.formula.probing import depends_on_rows


@dataclass(frozen=True)
class Strata:
    """``cells`` has a row for each stratum, with its position among each factor's levels."""

    factors: tuple[Factor, ...]
    cells: Indices

    @classmethod
    def learn(cls, parts: Sequence[Expression], evaluator: Evaluator, chunk: Chunk) -> Strata:
        factors = []
        codes = []
        for inner, _ in map(unwrap, parts):
            column = evaluator.column(inner, chunk).coded()
            depends = depends_on_rows(evaluator, inner, chunk)
            factors.append(Factor(inner, levels=column.levels, depends_on_rows=depends))
            codes.append(column.values)
        return cls(tuple(factors), np.unique(np.column_stack(codes), axis=0))

    def labels(self) -> tuple[Any, ...]:
        """Return each stratum's level, or the tuple of its levels."""
        return tuple(map(self._label, self.cells))

    def codes(self, evaluator: Evaluator, chunk: Chunk) -> Indices:
        """Return each row's stratum, or −1 where a variable is missing."""
        columns = [evaluator.column(factor.expression, chunk) for factor in self.factors]
        pairs = list(zip(self.factors, columns, strict=True))
        if unseen := " ".join(factor.unseen(column) for factor, column in pairs).strip():
            raise ValueError(f"{unseen} A new stratum has no baseline hazard.")
        cells = np.column_stack([factor.values(column) for factor, column in pairs])
        known = pd.MultiIndex.from_arrays(list(self.cells.T))
        codes = known.get_indexer(pd.MultiIndex.from_arrays(list(cells.T)))
        if len(new := np.unique(cells[(codes < 0) & (cells.min(axis=1) >= 0)], axis=0)):
            raise ValueError(
                f"the strata {listed(map(self._label, new))} had no rows in the fit, "
                "so they have no baseline hazard."
            )
        return codes

    def _label(self, cell: Any) -> Any:
        levels = tuple(f.levels[code] for f, code in zip(self.factors, cell, strict=True))
        return levels if len(levels) > 1 else levels[0]
