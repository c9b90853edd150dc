"""Place a trial point, and measure how far it is from a solution."""

import math

from grpgmc.arrays import Matrix
from grpgmc.compiling import inlined, inner
from grpgmc.norms.concave import Concavity
from grpgmc.norms.group import Strength, group_residual, group_value, length, levels
from grpgmc.solvers.dense import add_multiple, assign, clear, dot
from grpgmc.solvers.newton.state import (
    ANCHOR,
    BASE_U,
    DIFFERENCES,
    ENTERING,
    HEADING,
    NODES,
    ORDERS,
    OUT,
    RESIDUAL,
    SIGNS,
    SMOOTH,
    SPARE,
    STEP,
    Block,
    Scalars,
    State,
    U,
    Z,
)

SHRINKING = 0.7  # A term of the extrapolation is used while the next is this much smaller, squared.


@inlined
def strength_of(s: Scalars, block: Block) -> Strength:
    """Return a block's penalty at the present λ."""
    size = block.stop - block.start
    level, column_level = levels(s.lam * block.weight, block.within, size, s.width)
    concavity = Concavity(s.rate, s.onset, block.relief)
    return Strength(level, column_level, s.lam * block.ridge, concavity, s.width)


@inner
def is_free(s: Scalars, vectors: Matrix, i: int) -> bool:
    """Tell whether a coordinate of a block that is not out may move."""
    return not s.by_column or vectors[Z, i] != 0.0 or vectors[RESIDUAL, i] != 0.0


@inner
def move(state: State) -> None:
    """Set u = base + length·step and z = prox(u). Whatever reaches zero stays there."""
    s, blocks, vectors = state
    u = vectors[U]
    z = vectors[Z]
    base = vectors[BASE_U]
    step = vectors[STEP]
    for i in range(len(u)):
        u[i] = base[i] + s.length * step[i]
    for block in blocks:
        strength = strength_of(s, block)
        if s.by_column:
            _stop_columns(s, block, vectors, strength.column_level > 0.0)
        threshold = block.step * strength.level
        old = new = along = 0.0
        for i in range(block.start, block.stop):
            old += base[i] * base[i]
            new += u[i] * u[i]
            along += base[i] * u[i]
        new = math.sqrt(new)
        if threshold == 0.0 and (new > 0.0 or not s.by_column):
            radius = max(new, 1e-300)
            shrink = 1.0
        elif along > threshold * math.sqrt(old) * (1.0 + 1e-13):
            radius = new - threshold
            shrink = 1.0 - threshold / new
        else:
            radius = OUT
            shrink = 0.0
        s.changed |= (radius == OUT) != (block.radius == OUT)
        block.radius = radius
        for i in range(block.start, block.stop):
            z[i] = shrink * u[i]


@inner
def _stop_columns(s: Scalars, block: Block, vectors: Matrix, has_kink: bool) -> None:
    """Zero the coordinates of u that have the wrong sign, and the columns that passed zero."""
    u = vectors[U]
    for i in range(block.start, block.stop):
        if u[i] * vectors[SIGNS, i] < 0.0:
            u[i] = 0.0
            s.changed = True
    for first in range(block.start, block.stop if has_kink else 0, s.width):
        column = u[first : first + s.width]
        if dot(column, vectors[HEADING, first:]) < 0.0:
            clear(column)
            s.changed = True


@inner
def measure(state: State) -> float:
    """Find the smallest residual of the conditions, and mark the blocks that must enter.

    Return the squared size of the damping term, on the scale of the merit.
    """
    s, blocks, vectors = state
    u = vectors[U]
    z = vectors[Z]
    residual = vectors[RESIDUAL]
    anchor = vectors[ANCHOR]
    signs = vectors[SIGNS, : len(z) * s.signed]
    assign(residual, 1.0, vectors[SMOOTH])
    worst = merit = penalty = damped = noise = squares = inside = keenest = count = 0.0
    for block in blocks:
        own = slice(block.start, block.stop)
        strength = strength_of(s, block)
        for i in range(block.start, block.stop if s.damping > 0.0 else 0):
            pull = s.damping / block.step * (z[i] - anchor[i])
            residual[i] += pull
            damped += block.step * pull * pull
        size = group_residual(strength, block.radius, z[own], signs[own], residual[own])
        if block.radius > 0.0:
            inside = inside + block.step * size * size
            count = count + 1
            noise += block.radius / block.step
            squares += block.radius * block.radius / block.step
            if s.sides == 1:
                penalty += group_value(strength, block.radius, z[own])
        else:
            block.radius = ENTERING if size > 0.0 else OUT
            threshold = block.step * strength.level
            scale = -threshold / length(residual[own]) if size > 0.0 else 0.0
            for i in range(block.start, block.stop):
                u[i] = scale * residual[i]
            size = 0.0 if size < 0.0 else size  # NaN must stay NaN.
            keenest = max(keenest, block.step * size * size)
        merit += block.step * size * size
        worst = max(worst, size / (block.weight or 1.0))
    if keenest > 0.0:
        _admit(state, min(inside / max(count, 1.0), 0.99 * keenest))
    s.kkt = (worst - s.rounding * noise) / max(s.lam, s.floor) if merit < math.inf else math.inf
    s.merit = merit
    s.extent = squares
    s.objective = s.loss + penalty
    s.blur = 1e-13 * (abs(s.objective) + abs(s.loss)) + 4 * s.rounding * squares
    return damped


@inner
def _admit(state: State, least: float) -> None:
    """Let in the blocks whose part of the merit is above the least, and hold the others out.

    While the blocks that are in have residuals of their own, a smaller one outside is mostly their
    echo. Hundreds of blocks would enter the factor only to leave it again.
    """
    s, blocks, vectors = state
    for block in blocks:
        if block.radius != ENTERING:
            continue
        residual = vectors[RESIDUAL, block.start : block.stop]
        if block.step * dot(residual, residual) < least:
            block.radius = OUT
            clear(residual)
            clear(vectors[U, block.start : block.stop])
        else:
            s.changed = True


@inner
def set_headings(s: Scalars, vectors: Matrix) -> None:
    """Record the direction of each column, or that in which it is about to leave zero."""
    for first in range(0, vectors.shape[1] if s.has_within else 0, s.width):
        own = slice(first, first + s.width)
        radius = length(vectors[Z][own])
        if radius > 0.0:
            assign(vectors[HEADING][own], 1.0 / radius, vectors[Z][own])
        else:
            size = max(length(vectors[RESIDUAL][own]), 1e-300)
            assign(vectors[HEADING][own], -1.0 / size, vectors[RESIDUAL][own])


@inner
def remember(state: State) -> None:
    """Add the solution at the present λ to the table of divided differences."""
    s, _, vectors = state
    carried = vectors[SPARE]
    nodes = vectors[NODES]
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
    s, blocks, vectors = state
    guess = vectors[BASE_U]
    last = vectors[DIFFERENCES]
    nodes = vectors[NODES]
    assign(guess, 1.0, last)
    assign(vectors[HEADING], 1.0, last)
    factor = 1.0
    for k in range(1, s.known - 1):
        term = vectors[DIFFERENCES + k]
        following = vectors[DIFFERENCES + k + 1]
        reach = nodes[0] - nodes[k + 1]
        if not dot(following, following) * reach * reach < SHRINKING * dot(term, term):
            break
        factor *= s.lam - nodes[k - 1]
        add_multiple(guess, factor, term)
    for block in blocks:
        threshold = block.step * strength_of(s, block).level
        size = along = 0.0
        for i in range(block.start, block.stop):
            guess[i] *= not s.by_column or last[i] != 0.0
            size += guess[i] * guess[i]
            along += guess[i] * last[i]
        stretch = 1.0 + threshold / math.sqrt(size) if along > 0.0 else 1.0 * (threshold == 0.0)
        for i in range(block.start, block.stop):
            guess[i] *= stretch
