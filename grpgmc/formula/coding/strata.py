"""A Cox model's strata: the combinations of some factors' levels that have rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from grpgmc.arrays import Indices
from grpgmc.errors import listed
from grpgmc.formula.coding.factors import Factor, unwrap
from grpgmc.formula.evaluate.chunks import Chunk
from grpgmc.formula.evaluate.evaluator import Evaluator
from grpgmc.formula.evaluate.probing import depends_on_rows
from grpgmc.formula.parse.expressions import Expression
from grpgmc.inputs.columns import Label

_ROUNDING = 1e-13  # Equal values can give a spline's rows that differ by this share.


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

    def labels(self) -> tuple[Label, ...]:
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

    def absorbed(self, factors: Iterable[Factor], evaluator: Evaluator, chunk: Chunk) -> set[int]:
        """Return the id of each factor that is constant within every stratum."""
        codes = self.codes(evaluator, chunk)
        first_of_stratum = np.unique(codes, return_index=True)[1][codes]
        constant = set()
        for factor in factors:
            values = factor.values(evaluator.column(factor.expression, chunk))
            rounding = _ROUNDING * np.nanmax(np.abs(values), axis=0, initial=0)
            if np.allclose(values, values[first_of_stratum], 0, rounding, equal_nan=True):
                constant.add(id(factor))
        return constant

    def _label(self, cell: Indices) -> Label:
        levels = tuple(f.levels[code] for f, code in zip(self.factors, cell, strict=True))
        return levels if len(levels) > 1 else levels[0]
