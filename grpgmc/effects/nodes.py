"""The nodes at which each variable is tabulated, and where the training rows lie among them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from grpgmc.arrays import Indices, Mask, Vector
from grpgmc.effect_tables import EPOCH, LEAST_COUNT, Nodes
from grpgmc.formula import Factor
from grpgmc.formula.coding.bases import NodeBasis
from grpgmc.inputs.columns import Label

OTHER_LEVELS = "(other)"  # The rare levels that share one node of a surface.
_STEPS = 48  # Enough for a polynomial or a spline to look smooth.
_MOST_QUANTILES = 16
_NEIGHBOURHOODS = 12  # A knot's neighbours are a twelfth of the knots on either side.
_ROWS_FOR_A_VALUE = 4  # On average. With fewer, a list of the values is nearly one of the rows.
_DAY = pd.Timedelta(days=1)


class Located(NamedTuple):
    """A variable's nodes, with the training rows."""

    nodes: Nodes
    x: Vector  # Each row's position, as `Nodes.positions` has them. NaN for a number's gap.

    def nearest(self) -> Indices:
        """Return each row's nearest node."""
        if self.nodes.kind == "levels":
            return self.x.astype(np.intp)
        knots = self.nodes.positions
        nearest = ((knots[1:] + knots[:-1]) / 2).searchsorted(self.x)
        return np.where(np.isnan(self.x), len(self.nodes.labels) - 1, nearest)


def counts(variables: list[Located]) -> Indices:
    """Return the number of rows that are nearest to each cell of a table."""
    shape = [len(variable.nodes.labels) for variable in variables]
    cells = np.ravel_multi_index([variable.nearest() for variable in variables], shape)
    return np.bincount(cells, minlength=np.prod(shape)).reshape(shape)


def supported(table: tuple[Nodes, ...], rows: Indices) -> Mask:
    """Return whether each cell has enough rows around it, and is not in a number's thin tail."""
    around = rows.copy()
    is_inside = np.ones(rows.shape, bool)
    for axis, nodes in enumerate(table):
        count = len(nodes.positions)
        if nodes.kind == "levels" or count <= 2:
            continue
        reach = max(count // _NEIGHBOURHOODS, 1)
        window = np.abs(np.arange(count)[:, None] - np.arange(count)) <= reach
        knots = around.swapaxes(0, axis)[:count]
        knots[:] = window @ knots
        own = rows.swapaxes(0, axis)[:count].reshape(count, -1).sum(axis=1)
        beyond = np.minimum(np.cumsum(own), np.cumsum(own[::-1])[::-1])
        is_inside.swapaxes(0, axis)[:count][beyond < LEAST_COUNT] = False
    return is_inside & (around >= LEAST_COUNT)


def operand_name(factor: Factor) -> str:
    """Return the name of an operand's column, as race for C(race), or else its own."""
    expression = factor.expression
    return str(expression.variables[0]) if expression.is_column else expression.label


def of_levels(name: str, levels: tuple[Label, ...], codes: Indices) -> Located:
    """Return the levels that have rows. A negative code is a gap."""
    codes = np.where(codes < 0, len(levels), codes)
    has_rows = np.bincount(codes, minlength=len(levels) + 1) > 0
    labels = tuple(level for level, kept in zip((*levels, None), has_rows, strict=True) if kept)
    return Located(Nodes(name, "levels", labels), np.cumsum(has_rows, dtype=float)[codes] - 1)


def of_margin(basis: NodeBasis, values: np.ndarray, fills: bool) -> tuple[Located, Indices]:
    """Return the nodes of a curve or a surface, and the place of each among the basis's own."""
    name = operand_name(basis.factor)
    blank = basis.table.shape[1]
    if basis.knots:
        x = values[:, 0]
        if basis.period:
            x = (x - basis.knots[0]) % basis.period + basis.knots[0]
        nodes = Nodes(name, "numbers", basis.knots + (None,) * fills)
        return Located(nodes, x), np.arange(blank + fills)
    own = np.array(basis.level_nodes)
    members = np.bincount(own[own >= 0], minlength=blank)
    pairs = zip(basis.level_nodes, basis.factor.levels, strict=True)
    labels = {node: level for node, level in pairs if node >= 0 and members[node] == 1}
    labels |= dict.fromkeys(np.flatnonzero(members > 1).tolist(), OTHER_LEVELS)
    if fills or None in basis.factor.levels:
        labels[blank] = None
    order = np.array(list(labels))
    place = np.zeros(blank + 1)
    place[order] = np.arange(len(order))
    x = place[np.append(own, -1)[values]]  # A node of −1 is the blank one.
    return Located(Nodes(name, "levels", tuple(labels.values())), x), order


def of_numbers(name: str, x: Vector, fills: bool) -> Located:
    """Return a grid for a number that has no knots of its own."""
    knots = _grid(np.sort(x[~np.isnan(x)]))
    return Located(Nodes(name, "numbers", (*knots.tolist(), *[None] * fills)), x)


def of_variable(values: pd.Series, is_factor: bool, fills: bool) -> Located:
    """Return the levels of one of a formula's variables, or a grid of numbers or dates."""
    name = str(values.name)
    if not is_factor and values.dtype.kind == "M":
        days = of_numbers(name, ((values - EPOCH) / _DAY).to_numpy(float), fills=False)
        dates = (EPOCH + pd.to_timedelta(days.nodes.positions, "D")).round("ms")
        return Located(Nodes(name, "dates", (*dates, *[None] * fills)), days.x)
    if is_factor:
        codes, levels = pd.factorize(values, sort=True)
        return of_levels(name, tuple(levels.tolist()), codes)
    return of_numbers(name, values.to_numpy(float, na_value=np.nan), fills)


def _grid(ordered: Vector) -> Vector:
    """Return round numbers within the range, spaced half by that range and half by the rows.

    A file keeps them, so they are the rows' own values only where those are a few whole numbers.
    """
    if not len(ordered):
        return np.zeros(1)
    distinct = ordered[np.append(True, ordered[1:] > ordered[:-1])]
    are_few = len(distinct) <= min(_STEPS, len(ordered) / _ROWS_FOR_A_VALUE)
    if len(distinct) <= 2 or (are_few and not np.any(distinct % 1)):
        return distinct
    pieces = int(np.clip(len(ordered) // LEAST_COUNT, 1, _MOST_QUANTILES))
    quantiles = np.unique(ordered[np.linspace(0, len(ordered) - 1, pieces + 1).astype(int)])
    scale = np.linspace(0, 1, len(quantiles)) + (quantiles - quantiles[0]) / np.ptp(quantiles)
    knots = np.unique(np.interp(np.linspace(0, 2, _STEPS + 1), scale, quantiles))
    decimals = -np.floor(np.log10(np.gradient(knots) / 2)).astype(int)
    knots[[0, -1]] += 0.499 * 10.0 ** -decimals[[0, -1]] * [1, -1]  # So the ends round inwards.
    rounded = [round(*pair) for pair in zip(knots.tolist(), decimals.tolist(), strict=True)]
    return np.unique(np.clip(rounded, ordered[0], ordered[-1])) + 0.0
