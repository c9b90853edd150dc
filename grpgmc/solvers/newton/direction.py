"""The step in u: a Newton step from the stored factor, corrected by Anderson acceleration."""

import math

from grpgmc.arrays import Matrix, Vector
from grpgmc.compiling import inner
from grpgmc.norms.group import length
from grpgmc.solvers.dense import add_multiple, assign, clear, dot
from grpgmc.solvers.newton.state import (
    AT_BETA,
    AT_V,
    AXIS,
    BASE_RESIDUAL,
    BASE_U,
    COLUMN_ACROSS,
    COORDINATE,
    ENTERING,
    FREE,
    HISTORY,
    MEMORY,
    OUT,
    PIVOT_SIGNS,
    RESIDUAL,
    RHS,
    SPARE,
    STEP,
    Block,
    Factorisation,
    Scalars,
    State,
    U,
    Z,
)
from grpgmc.solvers.newton.triangle import solve

REACH = 3.0  # No block moves further in one step than this many times its own scale.
RIVAL = 0.01  # That scale is at least the root of this share of the largest block, squared.
NOVEL = 1e-4  # A step with less of its squared effect unexplained would only add rounding.
PAST = 1.0 + 1e-9  # A step to a zero goes this far, so that rounding does not leave it short.
HELD = 1e100  # The curvature of a coordinate that is held at zero.


@inner
def learn(state: State) -> None:
    """Add the last step, and the change in the residual that it caused, to the history."""
    s, _, vectors = state
    # Without a whole factor the history is all that is known, and is kept when blocks change.
    outdated = s.indefinite or (s.changed and s.factored == s.n_beta)
    if outdated or s.remembered == MEMORY:
        s.remembered = 0
    if outdated:
        return
    change = vectors[HISTORY + 2 * s.remembered]
    step = vectors[HISTORY + 2 * s.remembered + 1]
    assign(change, 1.0, vectors[RESIDUAL])
    add_multiple(change, -1.0, vectors[BASE_RESIDUAL])
    assign(step, s.length, vectors[STEP])
    before = dot(change, change)
    explain(vectors, s.remembered, change, step)
    after = dot(change, change)
    s.remembered = s.remembered + 1 if after > NOVEL * before else 0
    if s.remembered:
        assign(change, 1.0 / math.sqrt(after), change)
        assign(step, 1.0 / math.sqrt(after), step)


@inner
def explain(vectors: Matrix, remembered: int, residual: Vector, step: Vector) -> None:
    """Remove from a residual what past steps explain, and those steps from step."""
    for k in range(HISTORY, HISTORY + 2 * remembered, 2):
        share = dot(vectors[k], residual)
        add_multiple(residual, -share, vectors[k])
        add_multiple(step, -share, vectors[k + 1])


@inner
def solve_pair(
    s: Scalars, in_beta: bool, at_beta: float, at_v: float, added: float, twin_added: float
) -> tuple[float, float]:
    """Return a coordinate's row in the inverse of its 2 × 2 system with its twin in β or v.

    The penalty adds to the curvature of each.
    """
    own = s.share * at_beta
    twin = s.theta * at_v
    link = s.theta * at_v
    if not in_beta:
        own, twin, link = twin, own, -s.theta * at_beta
    least = 0.1 * min(at_beta, at_v) + 1e-9  # At θ = 1, β has no curvature of its own.
    own = max(own, least) + s.damping + added
    twin = max(twin, least) + s.damping + twin_added
    determinant = own * twin + s.theta * s.theta * at_beta * at_v
    return twin / determinant, -link / determinant


@inner
def step_alone(s: Scalars, block: Block, twin: Block, vectors: Matrix) -> None:
    """Step in a block outside the factor, as if its coordinates were orthogonal to all others."""
    axis = vectors[AXIS]
    step = vectors[STEP]
    residual = vectors[SPARE]
    t = block.step
    in_beta = block.start < s.n_beta
    own = t * s.lam * block.ridge
    other = t * s.lam * twin.ridge if s.sides == 2 and twin.radius != OUT else HELD
    shift = twin.start - block.start
    stretch = 1.0 + t * block.turn
    first = 0 if in_beta else s.n_beta
    mine = theirs = at_beta = at_v = 0.0
    for i in range(block.start, block.stop):
        mine += axis[i] * residual[i]
        theirs += axis[i] * residual[i + shift]
        at_beta += axis[i] * axis[i] * vectors[AT_BETA, i - first]
        at_v += axis[i] * axis[i] * vectors[AT_V, i - first]
    a, b = solve_pair(s, in_beta, at_beta, at_v, own, other)
    along = a * mine + b * theirs
    for i in range(block.start, block.stop if block.stop - block.start > 1 else 0):
        added = own + t * (block.across + vectors[COLUMN_ACROSS, i])
        twin_added = other + t * (twin.across + vectors[COLUMN_ACROSS, i + shift])
        twin_added += HELD * (not vectors[FREE, i + shift])
        at_beta = vectors[AT_BETA, i - first]
        at_v = vectors[AT_V, i - first]
        a, b = solve_pair(s, in_beta, at_beta, at_v, added, twin_added)
        across = a * (residual[i] - mine * axis[i]) + b * (residual[i + shift] - theirs * axis[i])
        step[i] -= t * stretch * across
        along -= stretch * across * axis[i]
    for i in range(block.start, block.stop):
        step[i] -= t * along * axis[i]


@inner
def find_step(state: State, factor: Factorisation) -> None:
    """Set the step."""
    s, blocks, vectors = state
    step = vectors[STEP]
    residual = vectors[SPARE]
    axis = vectors[AXIS]
    clear(step)
    assign(residual, 1.0, vectors[RESIDUAL])
    explain(vectors, s.remembered, residual, step)
    x = vectors[RHS][: s.n_rows]
    coordinates = factor.rows[COORDINATE]
    for k in range(s.n_rows):
        x[k] = -residual[coordinates[k]] if coordinates[k] < s.n_beta else residual[coordinates[k]]
    solve(factor.packed, vectors[PIVOT_SIGNS], x, s.sides == 1)
    s.work += s.n_rows * s.n_rows + 2 * s.remembered * len(step)
    for j in range(len(blocks)):
        block = blocks[j]
        own = slice(block.start, block.stop)
        if block.radius == OUT:
            clear(step[own])
            continue
        if block.position < 0:
            step_alone(s, block, blocks[(j + len(blocks) // s.sides) % len(blocks)], vectors)
        else:
            last = block.position
            along = 0.0
            turn = block.step * block.turn
            while last < s.n_rows and block.start <= coordinates[last] < block.stop:
                along += x[last] * axis[coordinates[last]]
                last += 1
            for k in range(block.position, last):  # Δu = Δz + t(λK/‖z‖)(I − ẑẑᵀ)Δz.
                step[coordinates[k]] += (1.0 + turn) * x[k] - turn * along * axis[coordinates[k]]


@inner
def is_settled(state: State) -> bool:
    """Return False after turning away what the step would not bring in from zero."""
    s, blocks, vectors = state
    settled = True
    for block in blocks:
        own = slice(block.start, block.stop)
        if s.by_column and block.radius != OUT:
            settled &= _hold_columns(s, block, vectors)
        is_new = block.radius == ENTERING and (block.position >= 0 or s.is_inexact)
        if is_new and dot(vectors[STEP][own], vectors[RESIDUAL][own]) >= 0.0:
            block.radius = OUT
            settled = False
            clear(vectors[U][own])
            clear(vectors[RESIDUAL][own])
    return settled


@inner
def _hold_columns(s: Scalars, block: Block, vectors: Matrix) -> bool:
    """Keep held coordinates still. Return False after turning away a column, as for a block."""
    for i in range(block.start, block.stop):
        vectors[STEP, i] *= vectors[FREE, i]
    settled = True
    for first in range(block.start, block.stop, s.width):
        own = slice(first, first + s.width)
        residual = vectors[RESIDUAL][own]
        is_coupled = block.position >= 0 or s.is_inexact
        is_new = is_coupled and block.radius > 0.0 and length(vectors[Z][own]) == 0.0
        if is_new and dot(vectors[STEP][own], residual) > 0.0:
            clear(residual)
            settled = False
    return settled


@inner
def limit_step(state: State) -> None:
    """Set the step's length, and the length at which a first block or column reaches zero."""
    s, blocks, vectors = state
    u = vectors[BASE_U]
    step = vectors[STEP]
    s.length = s.crossing = 1.0
    largest = 0.0  # Among collinear columns, one that enters must at once rival the others.
    for block in blocks:
        largest = max(largest, block.radius * abs(block.radius) / block.step)
    for block in blocks:
        if block.radius == OUT:
            continue
        size = stride = inward = 0.0
        for i in range(block.start, block.stop):
            size += u[i] * u[i]
            stride += step[i] * step[i]
            inward -= step[i] * u[i]
            if s.by_column and s.width == 1 and u[i] * step[i] < 0.0:
                s.crossing = min(s.crossing, -PAST * u[i] / step[i])
        scale = REACH * (
            math.sqrt(size) + math.sqrt(block.step * (s.merit + RIVAL * largest * (not s.jumps)))
        )
        s.length = min(s.length, scale / max(math.sqrt(stride), 1e-300))
        if inward > 0.0 and block.radius > 0.0 and block.weight > 0.0:
            s.crossing = min(s.crossing, PAST * block.radius * math.sqrt(size) / inward)
