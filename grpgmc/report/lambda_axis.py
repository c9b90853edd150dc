"""The horizontal axis of a path: λ falls from left to right."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from grpgmc.arrays import Vector
from grpgmc.report.style import plain, size

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class LambdaAxis:
    """The range of λ. A log axis shows λ = 0 at ``low``, set apart from the positive values."""

    high: float
    low: float
    log: bool
    least: float  # The smallest λ that stands at its own value.

    @classmethod
    def over(cls, lambdas: Vector, log: bool) -> LambdaAxis:
        """Return the axis that holds these values."""
        positive = lambdas[lambdas > 0] if lambdas.any() else np.ones(1)
        high = float(positive.max())
        least = float(positive.min())
        if not log:
            return cls(high, 0.0, log, 0.0)
        if high == least:
            high = 2 * high
            least = least / 2
        return cls(high, least if lambdas.all() else least * (least / high) ** 0.07, log, least)

    def place(self, lambdas: Vector) -> Vector:
        """Return where each λ is drawn."""
        return np.maximum(lambdas, self.low)

    def at(self, share: float) -> float:
        """Return the position at a share of the way from ``high`` to ``low``."""
        if self.log:
            return self.high * (self.low / self.high) ** share
        return self.high * (1 - share)

    def apply(self, ax: Axes, margin: float = 0.0) -> None:
        """Set the scale, limits and ticks, leaving a share of the width free at the right."""
        start = -0.02
        end = 1.02 if margin == 0 else 1.02 / (1 - margin) - 0.02
        ax.set_xscale("log" if self.log else "linear")
        ticks = self._ticks(max(2, int(size(ax)[0] * (1 - margin) / 45)))
        ax.set_xticks(self.place(ticks), [f"{tick:.4g}" for tick in ticks])
        ax.set_xticks([], minor=True)
        ax.set_xlim(self.at(start), self.at(end))
        ax.set_xlabel(plain("λ (log scale)" if self.log else "λ"), x=(1 - margin) / 2)
        if margin:
            ax.spines["bottom"].set_bounds(self.at(start), self.low)

    def _ticks(self, most: int) -> Vector:
        from matplotlib.ticker import MaxNLocator

        ticks = np.asarray(MaxNLocator(most, steps=[1, 2, 5, 10]).tick_values(0, self.high))
        decades = np.log10(self.high / self.least) if self.log else 0
        if decades > 0.7:
            powers = np.arange(np.floor(np.log10(self.least)), np.log10(self.high) + 1)
            ticks = 10 ** powers[:: int(np.ceil(decades / most))]
            if 2 * decades <= most:
                ticks = np.outer(ticks, [1, 2, 5] if 3 * decades <= most else [1, 3]).ravel()
        ticks = ticks[(ticks >= self.least * (1 - 1e-9)) & (ticks <= self.high * (1 + 1e-9))]
        if self.low == self.least:
            return ticks
        return np.append(0.0, ticks[ticks > self.at(1 - 0.6 / most)])
