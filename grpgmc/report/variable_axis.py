"""One of an effect's variables along an axis: levels, or numbers that follow the rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.design import MISSING_LABEL
from grpgmc.effect_tables import Nodes
from grpgmc.inputs.columns import Label, show
from grpgmc.report import style
from grpgmc.report.wording import shortened, shortened_apart

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LONG_TAIL = 0.35  # The middle nine tenths of the rows take less than this share of the range.
_STEPS = 120  # At which a line is drawn, beside its knots: a compressed axis bends it between them.


@dataclass(frozen=True)
class VariableAxis:
    """Some nodes, and about how many rows each has."""

    nodes: Nodes
    rows: Vector
    is_straight: bool = False  # Compressing a tail would bend the effect, so it is cut off instead.

    @property
    def has_levels(self) -> bool:
        """Whether it is drawn level by level, as a number with two values is too."""
        return self.nodes.kind == "levels" or len(self.nodes.positions) <= 2

    @property
    def count(self) -> int:
        """The number of nodes on the axis. A number's gaps are not on it, nor are unseen ones."""
        is_gap_drawn = self.has_levels and self.rows[-1] > 0
        return len(self.nodes.labels) - (self.nodes.has_gap and not is_gap_drawn)

    @property
    def positions(self) -> Vector:
        """Where those nodes are drawn."""
        return np.arange(float(self.count)) if self.has_levels else self.nodes.positions

    @cached_property
    def fine(self) -> Vector:
        """The positions, and for a number many between them."""
        if self.has_levels:
            return self.positions
        low, high = self.squeezed(self.ends)
        between = self._stretched(np.linspace(low, high, _STEPS)[1:-1])
        return np.union1d(self.positions.clip(*self.ends), between)

    @cached_property
    def ends(self) -> Vector:
        """The least and the greatest number in view."""
        first, last = self.quantiles([0.002, 0.99])
        is_cut = self.is_straight and self._has_long_tail and first < last
        return self.positions[[first, last] if is_cut else [0, -1]]

    def refined(self, values: Matrix) -> Matrix:
        """Interpolate to the `fine` positions, along the first axis of a table."""
        hats = [np.interp(self.fine, self.positions, unit) for unit in np.eye(self.count)]
        return np.tensordot(hats, values[: self.count], (0, 0))

    def names(self, most: int) -> list[str]:
        """Return each drawn node's name, in so many letters."""
        return shortened_apart(map(node_name, self.nodes.labels[: self.count]), most)

    def quantiles(self, shares: list[float]) -> Indices:
        """Return the nodes below which lie some shares of the rows."""
        below = np.cumsum(self.rows[: self.count])
        return below.searchsorted(np.multiply(shares, below[-1]))

    def edges(self, positions: Vector) -> Vector:
        """Return the bounds of the cells around some positions."""
        if self.has_levels:
            return np.arange(-0.5, len(positions), dtype=np.float64)
        return np.r_[positions[0], (positions[1:] + positions[:-1]) / 2, positions[-1]]

    def squeezed(self, x: Vector) -> Vector:
        """Return distances along the axis. With a long tail, only the middle is nearly linear."""
        if self._core is None:
            return x
        return np.arcsinh((x - self._core[0]) / self._core[1], dtype=np.float64)

    def apply(self, ax: Axes, side: Literal["x", "y"], title: str) -> None:
        """Scale, tick and name one axis of a panel, unless its title has the name."""
        axis = ax.xaxis if side == "x" else ax.yaxis
        length = style.size(ax)[side == "y"]
        name = shortened(self.nodes.name, max(18, int(length / 4.4)))
        if self.has_levels:
            self._name_levels(ax, side, length)
        elif self.nodes.kind == "quantiles":
            name = "Quantile of the effect"
        elif self.nodes.kind == "dates":
            axis.axis_date()
            ax.tick_params(axis=side, labelrotation=90 * (side == "x"))
        elif self._core is None:
            are_whole = not np.any(self.positions % 1)
            ax.locator_params(axis=side, nbins=max(5, int(length / 36)), integer=are_whole)
            if np.ptp(self.ends) < np.ptp(self.positions):
                low, high = self.ends + 0.04 * np.ptp(self.ends) * np.array([-1, 1])
                ax.set_xlim(low, high)
                name += " (tail cut off)"
        else:
            set_scale = ax.set_xscale if side == "x" else ax.set_yscale
            set_scale("function", functions=(self.squeezed, self._stretched))
            ticks = self._round_ticks(max(3, int(length / 38)))
            axis.set_ticks(ticks, [f"{tick:,.10g}" for tick in ticks])
            name += " (uneven scale)"
        ax.tick_params(axis=side, labelsize=style.SMALL)
        axis.set_label_text("" if name == title else style.plain(name), fontsize=style.SMALL)

    @cached_property
    def _has_long_tail(self) -> bool:
        if self.has_levels or self.nodes.kind != "numbers":
            return False
        middle = self.positions[self.quantiles([0.05, 0.95])]
        return bool(np.ptp(middle) < _LONG_TAIL * np.ptp(self.positions))

    @cached_property
    def _core(self) -> tuple[float, float] | None:
        """The median and the width of the part that stays nearly linear, if a tail is long."""
        if self.is_straight or not self._has_long_tail:
            return None
        x = self.positions
        first, median, third = x[self.quantiles([0.25, 0.5, 0.75])]
        return median, (third - first) / 2 or np.abs(x[x != median] - median).min()

    def _stretched(self, distance: Vector) -> Vector:
        return distance if self._core is None else np.sinh(distance) * self._core[1] + self._core[0]

    def _round_ticks(self, count: int) -> Vector:
        """Return the roundest number near each of some evenly spaced places."""
        low, high = self.squeezed(self.positions[[0, -1]])
        reach = 0.2 * (high - low) / count
        ticks = []
        for middle in np.linspace(low + reach, high - reach, count):
            start, x, end = self._stretched(middle + reach * np.array([-1.001, 0, 1.001]))
            top = int(np.log10(max(abs(start), abs(end)))) + 1
            steps = (m * 10.0**power for power in range(top, top - 18, -1) for m in (5, 1))
            rounded = (round(x / step) * step for step in steps)
            ticks.append(next((tick for tick in rounded if start <= tick <= end), x))
        return np.array(ticks)

    def _name_levels(self, ax: Axes, side: Literal["x", "y"], length: float) -> None:
        axis = ax.xaxis if side == "x" else ax.yaxis
        ticks = np.arange(self.count)
        if self.count > length / style.SMALL:
            ticks = np.linspace(0, self.count - 1, max(2, int(length / 25))).round().astype(int)
        names = self.names(18 if side == "x" else 12)
        texts = [names[k] for k in ticks]
        axis.set_ticks(ticks, [style.plain(text) for text in texts])
        room = length / len(ticks)
        if side == "x" and max(map(len, texts)) * 0.62 * style.SMALL > room:
            is_slanted = room > 1.7 * style.SMALL  # Slanted, they need more width and less height.
            for label in ax.get_xticklabels():
                label.set(rotation=40 if is_slanted else 90, ha="right", rotation_mode="anchor")
                label.set(va="top" if is_slanted else "center")
        ax.set(**{f"{side}lim": (-0.5, self.count - 0.5)})


def node_name(label: Label) -> str:
    """Return a level or a knot as text."""
    if label is None:
        return MISSING_LABEL
    return f"{label:.6g}" if isinstance(label, float) else show(label)
