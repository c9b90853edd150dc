"""Place a trial point, and measure how far it is from a solution."""

import math
from typing import Any

from grpgmc.compiling import inner
from grpgmc.solvers.dense import add_multiple, assign, dot
from grpgmc.solvers.newton.state import (
    ANCHOR,
    BASE_U,
    DIFFERENCES,
    GRADIENT,
    NODES,
    ORDERS,
    RESIDUAL,
    SPARE,
    STEP,
    State,
    U,
    Z,
)


@inner
def relief(s: Any, radius: float, level: float) -> float:
    """Return how much less than level = λK the slope of MCP or SCAD is at a radius."""
    return min(max(s.concavity * (radius - s.onset * level), 0.0), level)


@inner
def move(state: State) -> None:
    """Set u = base + length·step and z = prox(u). A slot that reaches zero stays there."""
    s, slots, vectors = state
    u, z, base, step = vectors[U], vectors[Z], vectors[BASE_U], vectors[STEP]
    for slot in slots:
        threshold = slot.step * s.lam * slot.weight
        old = new = along = 0.0
        for i in range(slot.start, slot.stop):
            u[i] = base[i] + s.length * step[i]
            old += base[i] * base[i]
            new += u[i] * u[i]
            along += base[i] * u[i]
        new = math.sqrt(new)
        if threshold == 0.0:
            radius, shrink = max(new, 1e-300), 1.0
        elif along > threshold * math.sqrt(old) * (1.0 + 1e-13):
            radius, shrink = new - threshold, 1.0 - threshold / new
        else:
            radius, shrink = -1.0, 0.0
        s.changed |= (radius > 0.0) != (slot.radius >= 0.0)
        slot.radius = radius
        for i in range(slot.start, slot.stop):
            z[i] = shrink * u[i]


@inner
def measure(state: State) -> float:
    """Find the smallest residual in gradient + λ∂Ω(z), and mark the slots that must enter.

    Return the squared size of the proximal term, on the scale of the merit.
    """
    s, slots, vectors = state
    u, z, residual = vectors[U], vectors[Z], vectors[RESIDUAL]
    gradient, anchor = vectors[GRADIENT], vectors[ANCHOR]
    worst = merit = penalty = drag = 0.0
    for slot in slots:
        level, radius, damping = s.lam * slot.weight, slot.radius, s.damping / slot.step
        pull = size = 0.0
        if radius > 0.0:
            eased = relief(s, radius, level)
            pull = (level - eased) / radius
            penalty += level * radius
            if eased > 0.0:
                penalty -= eased * (radius - s.onset * level - 0.5 * eased / s.concavity)
        for i in range(slot.start, slot.stop):
            proximal = damping * (z[i] - anchor[i])
            residual[i] = gradient[i] + pull * z[i] + proximal
            size += residual[i] * residual[i]
            drag += slot.step * proximal * proximal
        size = math.sqrt(size)
        if radius <= 0.0:
            enters = size > level
            slot.radius = 0.0 if enters else -1.0
            s.changed |= enters
            share = level / size if enters else 0.0
            for i in range(slot.start, slot.stop):
                u[i] = -slot.step * share * residual[i]
                residual[i] *= enters - share
            size = size - level if enters else 0.0 * size  # NaN must stay NaN.
        merit += slot.step * size * size
        worst = max(worst, size / slot.weight if level > 0.0 else size)
    s.kkt = worst / max(s.lam, s.floor) if merit < math.inf else math.inf
    s.merit, s.objective = merit, s.loss + penalty
    return drag


@inner
def remember(state: State) -> None:
    """Add the solution at the present λ to the table of divided differences."""
    s, _, vectors = state
    carried, nodes = vectors[SPARE], vectors[NODES]
    if s.known > 0 and nodes[0] == s.lam:
        return
    assign(carried, 1.0, vectors[Z])
    s.known = min(s.known + 1, ORDERS)
    node = s.lam
    for k in range(s.known):
        row = vectors[DIFFERENCES + k]
        scale = 1.0 / (s.lam - nodes[k]) if k + 1 < s.known else 0.0
        for i in range(len(row)):
            row[i], carried[i] = carried[i], (carried[i] - row[i]) * scale
        nodes[k], node = node, nodes[k]


@inner
def predict(state: State) -> None:
    """Extrapolate the path to the present λ, by the order that best predicted its last point."""
    s, slots, vectors = state
    guess, last, nodes = vectors[BASE_U], vectors[DIFFERENCES], vectors[NODES]
    assign(guess, 1.0, last)
    factor = 1.0
    for k in range(1, s.known - 1):
        term, following = vectors[DIFFERENCES + k], vectors[DIFFERENCES + k + 1]
        reach = nodes[0] - nodes[k + 1]
        if not dot(following, following) * reach * reach < 0.7 * dot(term, term):
            break
        factor *= s.lam - nodes[k - 1]
        add_multiple(guess, factor, term)
    for slot in slots:
        threshold = slot.step * s.lam * slot.weight
        size = along = 0.0
        for i in range(slot.start, slot.stop):
            size += guess[i] * guess[i]
            along += guess[i] * last[i]
        stretch = 1.0 + threshold / math.sqrt(size) if along > 0.0 else 1.0 * (threshold == 0.0)
        for i in range(slot.start, slot.stop):
            guess[i] *= stretch
