"""The sums over a Cox model's risk sets, as a network of additions.

The partial likelihood's denominators are sums of the rows' risks. Each is a node of a network
whose first nodes are the rows, and whose edges, taken in order, add one node to another. Run
backwards, the same edges give each row's expected number of events.

- Rows at risk from the start join a *chain* at their last event time, and the chain adds each
  time's sum to the one before: one edge for each row and each time.
- A row that enters late is never subtracted from a running sum, because a large risk that leaves
  would take all the digits of the small ones with it. Its span of times is cut at its roundest
  index, as in a disjoint sparse table, and joins the two chains that meet there. With m event
  times, all chains together have at most about m·log₂m links.
- Efron's denominators for tied events take shares of the tied rows' sum from the risk set's.
"""

from typing import NamedTuple

import numpy as np

from grpgmc.arrays import Indices, Mask, Vector


class Spans(NamedTuple):
    """When each row is at risk. Keys order the rows' times by stratum, then by time."""

    origin: Indices  # A key before all times of the row's stratum.
    start: Indices
    stop: Indices
    event: Mask

    def take(self, rows: Indices) -> "Spans":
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
    nodes, times = np.arange(size - len(keys), size), np.arange(len(keys))
    dying = np.bincount(time, weights[events], len(keys)).astype(np.float64)
    factor, least = np.ones(sum(len(source) for source, _ in edges)), dying
    if efron and len(keys) < len(events):
        # Nodes for the sum of each time's tied rows, then for its denominators after the first.
        is_tied, sums = ties[time] > 1, size + np.cumsum(ties > 1) - 1
        later, position = _positions(ties - 1)
        gone = (position + 1) / ties[later]
        extra = sums[-1] + 1 + np.arange(len(later))
        edges += [(events[is_tied], sums[time[is_tied]]), (nodes[later], extra)]
        edges += [(sums[later], extra)]
        factor = np.concatenate([factor, np.ones(is_tied.sum() + len(later)), -gone])
        size, nodes, times = extra[-1] + 1, np.append(nodes, extra), np.append(times, later)
        least, dying = np.append(dying, dying[later] * (1 - gone)), (dying / ties)[times]
    source, target = map(np.concatenate, zip(*edges, strict=True))
    return Network(size, source, target, factor, nodes, dying, times, time, least)


def _risk_sets(spans: Spans, keys: Indices) -> tuple[list[tuple[Indices, Indices]], int]:
    """Return the edges as sources and targets, and the number of nodes. The last are the times."""
    first, last = (
        keys.searchsorted(spans.start, "right"),
        keys.searchsorted(spans.stop, "right") - 1,
    )
    rows = np.flatnonzero(first <= last)
    first, last = first[rows], last[rows]
    late = first > keys.searchsorted(spans.origin[rows])
    # Each row joins a chain that runs up from `anchor`, and a late one also one that runs down.
    anchor, split = first.copy(), late & (first < last)
    bits = np.frexp(first[split] ^ last[split])[1] - 1
    anchor[split] = last[split] >> bits << bits
    chain = np.append(2 * anchor, 2 * anchor[split] - 1)
    reach = np.append(last - anchor, anchor[split] - 1 - first[split])
    lengths = np.zeros(2 * len(keys), np.int64)
    np.maximum.at(lengths, chain, reach + 1)
    owner, position = _positions(lengths)
    links = len(spans.stop) + np.arange(len(owner))
    heads, outer = len(spans.stop) + np.cumsum(lengths) - lengths, links[position > 0][::-1]
    edges = [(np.append(rows, rows[split]), heads[chain] + reach), (outer, outer - 1)]
    size = len(spans.stop) + len(links)
    if not late.any():  # Each stratum has one chain, whose links are its times.
        return edges, size
    times = owner // 2 + np.where(owner % 2, -position, position)
    return [*edges, (links, size + times)], size + len(keys)


def _positions(lengths: Indices) -> tuple[Indices, Indices]:
    """For runs of these lengths laid end to end, return each entry's run and its place in it."""
    run = np.repeat(np.arange(len(lengths)), lengths)
    return run, np.arange(len(run)) - (np.cumsum(lengths) - lengths)[run]
