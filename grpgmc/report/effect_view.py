"""An effect's table, arranged as one panel shows it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from grpgmc.arrays import Indices, Mask, Matrix, Vector
from grpgmc.effect_tables import FEW, Effect
from grpgmc.effects.nodes import Located
from grpgmc.effects.shapes import shape_of
from grpgmc.report.variable_axis import VariableAxis
from grpgmc.report.wording import shortened

MOST_CURVES = 6


@dataclass(frozen=True)
class EffectView:
    """Its tables have an axis for the variable ``across`` the panel, and one for any ``second``."""

    effect: Effect
    across: VariableAxis
    second: VariableAxis | None
    values: Matrix  # With a last axis for the outputs, in their common unit.
    error: Matrix | None
    supported: Mask
    is_swapped: bool  # Whether ``across`` is the effect's second variable.
    order: Indices  # Of that variable's nodes.

    @classmethod
    def of(cls, effect: Effect, units: Vector, nobs: int) -> Self:
        """Put a date across the panel, or else a quantity, or else the factor with more levels."""
        rows = np.atleast_2d(_likely_rows(effect, nobs).T).T
        values = effect.values if effect.whole is None else effect.whole
        is_straight = shape_of(replace(effect, values=values)) == "straight"
        axes = [
            VariableAxis(nodes, rows.sum(axis=1 - k), is_straight)
            for k, nodes in enumerate(effect.nodes)
        ]
        ranks = [(not a.has_levels, a.nodes.kind == "dates", min(a.count, 12)) for a in axes]
        is_swapped = ranks[-1] > ranks[0]

        def arranged(table: np.ndarray) -> np.ndarray:
            return table.swapaxes(0, 1) if is_swapped else table

        shape = (*rows.shape, len(units))
        across, *others = reversed(axes) if is_swapped else axes
        return cls(
            effect,
            across,
            others[0] if others else None,
            arranged(values.reshape(shape) / units),
            None if effect.error is None else effect.error.reshape(shape) / units,
            arranged(effect.supported.reshape(rows.shape)),
            is_swapped,
            np.arange(len(across.rows)),
        )

    @property
    def is_map(self) -> bool:
        """Whether it is a heat map: a surface, but for one that is a few curves."""
        if self.effect.kind != "surface" or self.second is None:
            return False
        is_few_levels = self.second.has_levels and self.second.count <= MOST_CURVES
        return self.across.has_levels or not is_few_levels

    @property
    def curves(self) -> Indices:
        """The second variable's nodes that get a curve: its commonest levels, or three numbers."""
        if self.second is None:
            return np.zeros(1, np.int64)
        if not self.second.has_levels:
            return np.unique(self.second.quantiles([0.1, 0.5, 0.9]))
        rows = self.second.rows[: self.second.count]
        return np.sort(np.argsort(-rows, kind="stable")[:MOST_CURVES])

    def largest_output(self) -> tuple[int, Self]:
        """Return the output on which the effect is largest, and the view of that alone."""
        output = int(np.argmax(np.sum(self.values[self.supported] ** 2, axis=0)))
        return output, replace(self, values=self.values[..., [output]])

    def by_effect(self) -> Self:
        """Sort the levels by their first effect, where there are too many to name."""
        nodes = self.across.nodes
        order = np.argsort(self.values[: self.across.count, :, 0].mean(axis=1), kind="stable")
        name = f"{shortened(nodes.name, 12)}: {len(order):,} levels, by effect"
        nodes = replace(nodes, name=name, labels=tuple(nodes.labels[k] for k in order))
        across = VariableAxis(nodes, self.across.rows[order])
        values = self.values[order]
        return replace(
            self, across=across, values=values, supported=self.supported[order], order=order
        )

    def place_rows(self, variables: list[Located]) -> tuple[Vector, Vector, Indices]:
        """Return each training row's position, its effect, and its curve or −1."""
        first, *others = reversed(variables) if self.is_swapped else variables
        nearest = others[0].nearest() if others else np.zeros(len(first.x), np.int64)
        x = first.x
        if self.across.has_levels:
            places = np.zeros(len(first.nodes.labels))
            places[self.order] = np.arange(len(self.order))
            x = places[first.nearest()]
        heights = np.zeros(len(x))
        for node in np.unique(nearest):
            curve = self.values[: self.across.count, node, 0]
            heights[nearest == node] = np.interp(x[nearest == node], self.across.positions, curve)
        curves = np.abs(nearest[:, None] - self.curves).argmin(axis=1)
        if self.second is not None and self.second.has_levels:
            curves[self.curves[curves] != nearest] = -1
        return x, heights, curves


def _likely_rows(effect: Effect, nobs: int) -> Matrix:
    """Share out the rows that a file does not count among its cells with few.

    Missing values get none unless some cell of theirs is supported: most variables have no gaps.
    """
    is_few = effect.rows == FEW
    rows = np.where(is_few, 0.0, effect.rows)
    for axis, nodes in enumerate(effect.nodes):
        if nodes.has_gap and not effect.supported.take(-1, axis).any():
            is_few.swapaxes(0, axis)[-1] = False
    return rows + is_few * (nobs - rows.sum()) / max(is_few.sum(), 1)
