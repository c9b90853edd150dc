"""Place a trial point, and measure how far it is from a solution."""

import math

from grpgmc.compiling import inner
from grpgmc.solvers.dense import add_multiple, assign, clear, dot
from grpgmc.solvers.newton.state import (
    ANCHOR,
    BASE_U,
    GRADIENT,
    ORDERS,
    RESIDUAL,
    SPARE,
    STEP,
    State,
    U,
    Z,
)


@inner
def relief(radius: float, level: float, concavity: float, onset: float) -> float:
    """Return how much less than level = λK the slope of MCP or SCAD is at a radius."""
    return min(max(concavity * (radius - onset * level), 0.0), level)


@inner
def move(state: State, length: float) -> None:
    """Set u = base + length·step and z = prox(u). A slot that reaches zero stays there."""
    s, vectors = state.scalars[0], state.vectors
    u, z, base, step = vectors[U], vectors[Z], vectors[BASE_U], vectors[STEP]
    for j in range(len(state.weights)):
        threshold = state.steps[j] * s.lam * state.weights[j]
        old = new = along = 0.0
        for i in range(state.bounds[j], state.bounds[j + 1]):
            u[i] = base[i] + length * step[i]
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
        s.changed |= (radius > 0.0) != (state.radius[j] >= 0.0)
        state.radius[j] = radius
        for i in range(state.bounds[j], state.bounds[j + 1]):
            z[i] = shrink * u[i]


@inner
def measure(state: State) -> None:
    """Find the smallest residual in gradient + λ∂Ω(z), and mark the slots that must enter."""
    s, vectors = state.scalars[0], state.vectors
    u, z, residual = vectors[U], vectors[Z], vectors[RESIDUAL]
    gradient, anchor = vectors[GRADIENT], vectors[ANCHOR]
    worst = merit = penalty = 0.0
    for j in range(len(state.weights)):
        level, radius, step = s.lam * state.weights[j], state.radius[j], state.steps[j]
        pull = size = 0.0
        if radius > 0.0:
            eased = relief(radius, level, s.concavity, s.onset)
            pull = (level - eased) / radius
            penalty += level * radius
            if eased > 0.0:
                penalty -= eased * (radius - s.onset * level - 0.5 * eased / s.concavity)
        for i in range(state.bounds[j], state.bounds[j + 1]):
            residual[i] = gradient[i] + pull * z[i] + s.damping / step * (z[i] - anchor[i])
            size += residual[i] * residual[i]
        size = math.sqrt(size)
        if radius <= 0.0:
            enters = size > level
            state.radius[j] = 0.0 if enters else -1.0
            s.changed |= enters
            share = level / size if enters else 0.0
            for i in range(state.bounds[j], state.bounds[j + 1]):
                u[i] = -step * share * residual[i]
                residual[i] *= enters - share
            size = size - level if enters else 0.0 * size  # NaN must stay NaN.
        merit += step * size * size
        worst = max(worst, size / state.weights[j] if level > 0.0 else size)
    s.kkt = worst / max(s.lam, s.floor) if merit < math.inf else math.inf
    s.merit = merit
    s.objective = s.loss + penalty


@inner
def remember(state: State, lam: float) -> None:
    """Add the solution at λ to the table of divided differences."""
    s, table, nodes = state.scalars[0], state.differences, state.nodes
    if s.known > 0 and nodes[0] == lam:
        return
    carried = state.vectors[SPARE]
    assign(carried, 1.0, state.vectors[Z])
    s.known = min(s.known + 1, ORDERS)
    node = lam
    for k in range(s.known):
        row = table[k]
        scale = 1.0 / (lam - nodes[k]) if k + 1 < s.known else 0.0
        for i in range(len(row)):
            row[i], carried[i] = carried[i], (carried[i] - row[i]) * scale
        nodes[k], node = node, nodes[k]


@inner
def predict(state: State) -> None:
    """Extrapolate the path to the next λ, by the order that best predicted its last point."""
    s, table, nodes = state.scalars[0], state.differences, state.nodes
    guess, last = state.vectors[BASE_U], table[0]
    assign(guess, 1.0, last)
    factor = 1.0
    for k in range(1, s.known - 1):
        missed = dot(table[k + 1], table[k + 1]) * (nodes[0] - nodes[k + 1]) ** 2
        if not missed < 0.7 * dot(table[k], table[k]):
            break
        factor *= s.lam - nodes[k - 1]
        add_multiple(guess, factor, table[k])
    for j in range(len(state.weights)):
        part = guess[state.bounds[j] : state.bounds[j + 1]]
        threshold = state.steps[j] * s.lam * state.weights[j]
        if dot(part, last[state.bounds[j] :]) > 0.0:
            assign(part, 1.0 + threshold / math.sqrt(dot(part, part)), part)
        elif threshold > 0.0:
            clear(part)
    clear(state.vectors[STEP])
