"""Cox's partial likelihood and its derivatives, by sweeps through the network of risk sets.

A node holds its sum as value·exp(_STEP·level), with a whole level. So sums of risks of any sizes
neither overflow nor vanish, at one exp for each row.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.compiling import gradient_kernel, inner, kernel
from grpgmc.families.base import Columns, Hessian
from grpgmc.families.kernels import exp
from grpgmc.families.risk_sets import Network
from grpgmc.matrix.dense import CHUNK

DATA_ROWS = 8
# Rows of the data. The first three have an entry for each edge, the others for each node.
_SOURCE, _TARGET, _FACTOR, _EVENTS, _OFFSET, _VALUE, _LEVEL, _HAZARD = range(DATA_ROWS)
_STEP = 128.0  # Two levels down, a risk is below rounding; within a level, squares stay finite.
_ONE_DOWN = math.exp(-_STEP)
_BLOCK = 8  # The fewest directions to sweep together: a cache line of each node.


def kernel_data(network: Network, shares: Vector, event: np.ndarray, offset: Vector) -> Matrix:
    """Pack a network for `gradient`. Spare edges add nothing to the first node."""
    rows = len(shares)
    edges = len(network.source)
    data = np.zeros((DATA_ROWS, max(network.size, edges) + 1))
    data[:_EVENTS, :edges] = network.source, network.target, network.factor
    data[_EVENTS, :rows] = shares * event
    data[_EVENTS, network.denominators] = network.weights
    log_shares = np.log(shares)  # A row's weight multiplies its risk.
    data[_OFFSET, :rows] = offset + log_shares
    # The last entry is what makes the loss 0 at the saturated fit.
    data[_OFFSET, -1] = data[_EVENTS, :rows] @ log_shares - network.weights @ np.log(network.least)
    return data


def stacked(parts: Sequence[Matrix]) -> Matrix:
    """Return the data of several networks, one below the other, with spare edges to fill them."""
    data = np.zeros((len(parts), DATA_ROWS, max(part.shape[1] for part in parts)))
    for block, part in zip(data, parts, strict=True):
        block[:_VALUE, : part.shape[1] - 1] = part[:_VALUE, :-1]
        block[_OFFSET, -1] = part[_OFFSET, -1]
    return data.reshape(-1, data.shape[2])


@inner
def _edge(data: Matrix, edge: int, has_levels: bool) -> tuple[np.uint64, np.uint64, float]:
    """Return an edge's source and target, and its factor between their values."""
    source = np.uint64(data[_SOURCE, edge])
    target = np.uint64(data[_TARGET, edge])
    factor = data[_FACTOR, edge]
    if has_levels:
        gap = data[_LEVEL, target] - data[_LEVEL, source]
        factor *= 1.0 if gap <= 0 else _ONE_DOWN if gap == 1 else 0.0
    return source, target, factor


@gradient_kernel
def gradient(eta: Matrix, data: Matrix, out: Matrix, with_value: bool) -> float:
    """Give `slopes` the form of a loss's kernel."""
    return slopes(eta, data, out, with_value)


@inner
def slopes(eta: Matrix, data: Matrix, out: Matrix, with_value: bool) -> float:
    """Write each row's expected events less its observed ones, and return the loss."""
    rows = eta.shape[1]
    size = data.shape[1]
    value = data[_OFFSET, -1]
    levels = 0.0
    for i in range(rows):
        link = eta[0, i] + data[_OFFSET, i]
        level = np.floor(link / _STEP + 0.5)
        data[_VALUE, i] = exp(max(link - _STEP * level, -_STEP))
        data[_LEVEL, i] = level
        data[_HAZARD, i] = 0.0
        levels += abs(level)
        value -= data[_EVENTS, i] * link
    has_levels = levels > 0
    for node in range(rows, size):
        data[_VALUE, node] = 0.0
        data[_LEVEL, node] = -1e300 if has_levels else 0.0
    for edge in range(size if has_levels else 0):
        source, target, _ = _edge(data, edge, False)
        data[_LEVEL, target] = max(data[_LEVEL, target], data[_LEVEL, source])
    for edge in range(size):
        source, target, factor = _edge(data, edge, has_levels)
        data[_VALUE, target] += factor * data[_VALUE, source]
    for node in range(rows, size):
        data[_HAZARD, node] = data[_EVENTS, node] / max(data[_VALUE, node], 1e-300)
    for node in range(rows, size if with_value else 0):
        events = data[_EVENTS, node]
        if events > 0:
            value += events * (math.log(data[_VALUE, node]) + _STEP * data[_LEVEL, node])
    for edge in range(size - 1, -1, -1):
        source, target, factor = _edge(data, edge, has_levels)
        data[_HAZARD, source] += factor * data[_HAZARD, target]
    for i in range(rows):
        out[0, i] = data[_VALUE, i] * data[_HAZARD, i] - data[_EVENTS, i]
    return value


def log_sums(data: Matrix, nodes: Indices) -> Vector:
    """Return the logs of some nodes' sums, at the predictor that `gradient` last saw."""
    return np.log(data[_VALUE, nodes]) + _STEP * data[_LEVEL, nodes]


def maxima(data: Matrix, values: Vector, nodes: Indices) -> Vector:
    """Return, for some nodes, the largest of the values of the rows that they sum."""
    highest = np.append(values, np.full(data.shape[1] - len(values), -np.inf))
    _pass_maxima(data, highest)
    return highest[nodes]


@kernel
def _pass_maxima(data: Matrix, highest: Vector) -> None:
    for edge in range(len(highest)):
        source, target, _ = _edge(data, edge, False)
        highest[target] = max(highest[target], highest[source])


def hessian_at(data: Matrix, rows: int) -> RiskSetHessian:
    """Return the Hessian at the predictor that `gradient` last saw."""
    parts = np.empty(data.shape[1])
    _parts(data, parts)
    return RiskSetHessian(data, parts, data[_VALUE, :rows] * data[_HAZARD, :rows])


@kernel
def _parts(data: Matrix, parts: Vector) -> None:
    for edge in range(len(parts)):
        source, target, factor = _edge(data, edge, True)
        parts[edge] = factor * data[_VALUE, source] / max(data[_VALUE, target], 1e-300)


@dataclass(frozen=True)
class RiskSetHessian(Hessian):
    """The sum over events of the covariance in their risk sets."""

    data: Matrix  # Only its edges and events are read.
    parts: Vector  # For each edge, the source's share of the target's sum.
    expected: Vector  # Each row's expected events.

    @property
    def diagonal(self) -> Matrix:
        return self.expected[None]

    def averages(self, directions: Matrix) -> Matrix:
        """Return each direction's mean, weighted by risk, at each node: a column for each."""
        nodes = np.zeros((len(self.parts), len(directions)))
        nodes[: len(self.expected)] = directions.T
        _average(self.data, self.parts, nodes)
        return nodes

    def expected_with(self, denominators: Indices, factors: Vector) -> Vector:
        """Return each row's expected events, with those of each denominator times a factor."""
        nodes = np.zeros((len(self.parts), 1))
        nodes[denominators, 0] = factors
        _hand_back(self.data, self.parts, nodes, len(self.expected))
        return nodes[: len(self.expected), 0]

    def times(self, directions: Matrix) -> Matrix:
        out = directions * self.expected
        step = self._block
        rows = len(self.expected)
        for start in range(0, len(out), step):
            nodes = self.averages(directions[start : start + step, 0])
            _hand_back(self.data, self.parts, nodes, rows)
            out[start : start + step, 0] -= nodes[:rows].T
        return out

    def gram(self, columns: Columns) -> Matrix:
        gram = np.eye(columns.count)
        values = columns.dense()
        step = self._block
        for start in range(0, len(gram), step):
            run = slice(start, start + step)
            block = columns.times(gram[run]) if values is None else values[run]
            gram[run] = columns.transposed_times(self.times(block[:, None])[:, 0])
        return (gram + gram.T) / 2

    def rough_gram(self, columns: Columns) -> Matrix:
        """All risk sets are given one mean, which spares two sweeps for each column."""
        mean = columns.transposed_times(self.expected[None])[0]
        return columns.gram(self.expected) - np.outer(mean, mean) / (self.expected.sum() or 1.0)

    @property
    def _block(self) -> int:
        return max(_BLOCK, CHUNK // len(self.parts))


@kernel
def _average(data: Matrix, parts: Vector, nodes: Matrix) -> None:
    for edge in range(len(parts)):
        source, target, _ = _edge(data, edge, False)
        part = parts[edge]
        for j in range(nodes.shape[1]):
            nodes[target, j] += part * nodes[source, j]


@kernel
def _hand_back(data: Matrix, parts: Vector, nodes: Matrix, rows: int) -> None:
    """Share each denominator's average, times its events, among the rows at risk."""
    for node in range(len(parts)):
        events = data[_EVENTS, node] if node >= rows else 0.0
        for j in range(nodes.shape[1]):
            nodes[node, j] *= events
    for edge in range(len(parts) - 1, -1, -1):
        source, target, _ = _edge(data, edge, False)
        part = parts[edge]
        for j in range(nodes.shape[1]):
            nodes[source, j] += part * nodes[target, j]
