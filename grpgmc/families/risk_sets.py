"""The sums over a Cox model's risk sets, as a network of additions.

The partial likelihood's denominators are sums of the rows' risks. Each is a node of a network
whose first nodes are the rows, and whose edges, taken in order, add one node to another. Run
backwards, the same edges give each row's expected number of events.

- Rows at risk from the start join a *chain* at their last event time, and the chain adds each
  time's sum to the one before: one edge for each row and each time.
- A row that enters late is never subtracted from a running sum, because a large risk that leaves
  would take all the digits of the small ones with it. Its span of times is cut at its roundest
  index, as in a disjoint sparse table, and joins the two chains that meet there. A long span does
  that over whole blocks of times, with one more chain at each end, which keeps all chains short.
- Efron's denominators for tied events take shares of the tied rows' sum from the risk set's.
"""

from typing import NamedTuple

import numpy as np

from grpgmc.arrays import Indices, Mask, Vector

type Edges = list[tuple[Indices, Indices]]  # Sources and targets, in the order of adding.
_BLOCK = 32  # Times in a block. It exceeds log₂ of any number of times, so chains total O(n).


class Spans(NamedTuple):
    """When each row is at risk. Keys order the rows' times by stratum, then by time."""

    origin: Indices  # A key before all times of the row's stratum.
    start: Indices
    stop: Indices
    event: Mask

    def take(self, rows: Indices) -> Spans:
        """Return those of some rows."""
        return Spans(self.origin[rows], self.start[rows], self.stop[rows], self.event[rows])


def spans_of(y: np.ndarray, strata: Indices | None) -> Spans:
    """Replace the times of a response by keys, so that only their order can matter."""
    distinct, ranks = np.unique(y[:, :-1].ravel(), return_inverse=True)
    origin = np.zeros(len(y), np.int64) if strata is None else strata.astype(np.int64)
    origin *= len(distinct) + 1
    keys = origin + 1 + ranks.reshape(len(y), -1).T
    return Spans(origin, keys[0] if len(keys) == 2 else origin, keys[-1], y[:, -1] > 0)


class Network(NamedTuple):
    """The edges, and the denominators that they lead to: one for each event, or event time."""

    size: int  # The number of nodes.
    source: Indices
    target: Indices
    factor: Vector
    denominators: Indices  # Their nodes.
    weights: Vector  # The weight of events that each one divides.
    times: Indices  # The position of each one's time. The first are the risk sets, in order.
    event_times: Indices  # That of each event's time.
    least: Vector  # Each one's value when only its events are at risk, with their weights as risks.


def network_of(spans: Spans, weights: Vector, efron: bool) -> Network:
    """Lay out the additions that give the denominators."""
    events = np.flatnonzero(spans.event)
    keys, time, ties = np.unique(spans.stop[events], return_inverse=True, return_counts=True)
    edges, size = _risk_sets(spans, keys)
    nodes = np.arange(size - len(keys), size)
    times = np.arange(len(keys))
    dying = np.bincount(time, weights[events], len(keys)).astype(np.float64)
    factor = np.ones(sum(len(source) for source, _ in edges))
    least = dying
    if efron and len(keys) < len(events):
        # Nodes for the sum of each time's tied rows, then for its denominators after the first.
        is_tied = ties[time] > 1
        sums = size + np.cumsum(ties > 1) - 1
        later, position = _positions(ties - 1)
        gone = (position + 1) / ties[later]
        extra = sums[-1] + 1 + np.arange(len(later))
        edges += [(events[is_tied], sums[time[is_tied]]), (nodes[later], extra)]
        edges += [(sums[later], extra)]
        factor = np.concatenate([factor, np.ones(is_tied.sum() + len(later)), -gone])
        size = extra[-1] + 1
        nodes = np.append(nodes, extra)
        times = np.append(times, later)
        least = np.append(dying, dying[later] * (1 - gone))
        dying = (dying / ties)[times]
    source, target = map(np.concatenate, zip(*edges, strict=True))
    return Network(size, source, target, factor, nodes, dying, times, time, least)


def _risk_sets(spans: Spans, keys: Indices) -> tuple[Edges, int]:
    """Return the edges, and the number of nodes. The last nodes are the event times."""
    first = keys.searchsorted(spans.start, "right")
    last = keys.searchsorted(spans.stop, "right") - 1
    rows = np.flatnonzero(first <= last)
    first = first[rows]
    last = last[rows]
    size = len(spans.stop)
    late = first > keys.searchsorted(spans.origin[rows])
    if not late.any():  # Each stratum has one chain, whose links are its times.
        edges, links, _ = _chains(rows, first, first - 1, first, last, size)
        return edges, size + len(links)
    high = np.where(late, _roundest(first, last), first)
    inner_first = first // _BLOCK + 1
    inner_last = last // _BLOCK - 1
    long = late & (inner_first <= inner_last)
    low = np.where(long, inner_first * _BLOCK, high) - 1
    high = np.where(long, (inner_last + 1) * _BLOCK, high)
    edges, links, times = _chains(rows, first, low, high, last, size)
    first = inner_first[long]
    last = inner_last[long]
    size = size + len(links)
    high = _roundest(first, last)
    more, block_links, blocks = _chains(rows[long], first, high - 1, high, last, size)
    size = size + len(block_links)
    each = np.arange(len(keys))
    after = size + len(keys) // _BLOCK + 1  # A node for each block comes before the times'.
    more += [(block_links, size + blocks), (size + each // _BLOCK, after + each)]
    return [*edges, *more, (links, after + times)], after + len(keys)


def _roundest(first: Indices, last: Indices) -> Indices:
    """Return the number in (first, last] with the most trailing zero bits, or first if equal."""
    bits = np.maximum(np.frexp(first ^ last)[1] - 1, 0)
    return last >> bits << bits


def _chains(
    rows: Indices, first: Indices, low: Indices, high: Indices, last: Indices, size: int
) -> tuple[Edges, Indices, Indices]:
    """Join each row to the places from ``first`` to ``low``, if any, and from ``high`` to ``last``.

    Rows with the same ``high`` share a chain, and so do those with the same ``low``. Return the
    edges, the links' nodes, which follow ``size`` others, and the links' places.
    """
    down = first <= low
    chain = np.append(2 * high, 2 * low[down] + 1)
    reach = np.append(last - high, low[down] - first[down])
    lengths = np.zeros(chain.max(initial=0) + 1, np.int64)
    np.maximum.at(lengths, chain, reach + 1)
    owner, position = _positions(lengths)
    links = size + np.arange(len(owner))
    heads = size + np.cumsum(lengths) - lengths
    outer = links[position > 0][::-1]
    edges = [(np.append(rows, rows[down]), heads[chain] + reach), (outer, outer - 1)]
    return edges, links, owner // 2 + np.where(owner % 2, -position, position)


def _positions(lengths: Indices) -> tuple[Indices, Indices]:
    """For runs of these lengths laid end to end, return each entry's run and its place in it."""
    run = np.repeat(np.arange(len(lengths)), lengths)
    return run, np.arange(len(run)) - (np.cumsum(lengths) - lengths)[run]
