"""The step in u: a Newton step from the stored factor, corrected by Anderson acceleration."""

import math
from typing import Any

from grpgmc.arrays import Matrix, Vector
from grpgmc.compiling import inner
from grpgmc.solvers.dense import add_multiple, assign, clear, dot
from grpgmc.solvers.newton.state import (
    AT_BETA,
    AT_V,
    AXIS,
    BASE_RESIDUAL,
    BASE_U,
    COORDINATE,
    HISTORY,
    MEMORY,
    RESIDUAL,
    RHS,
    SIGNS,
    SPARE,
    STEP,
    Factor,
    State,
    U,
)
from grpgmc.solvers.newton.triangle import solve

REACH = 3.0  # No slot moves further in one step than this many times its own scale.


@inner
def learn(state: State) -> None:
    """Add the last step, and the change in the residual that it caused, to the history."""
    s, _, vectors = state
    if s.changed or s.indefinite or s.remembered == MEMORY:
        s.remembered = 0
    if s.changed or s.indefinite:
        return
    change, step = vectors[HISTORY + 2 * s.remembered], vectors[HISTORY + 2 * s.remembered + 1]
    assign(change, 1.0, vectors[RESIDUAL])
    add_multiple(change, -1.0, vectors[BASE_RESIDUAL])
    assign(step, s.length, vectors[STEP])
    before = dot(change, change)
    explain(vectors, s.remembered, change, step)
    after = dot(change, change)
    s.remembered = s.remembered + 1 if after > 1e-4 * before else 0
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
    s: Any, sign: float, at_beta: float, at_v: float, bend: float, twin_bend: float
) -> tuple[float, float]:
    """Return a coordinate's row in the inverse of its 2 × 2 system with its twin.

    The sign is 1 in β and −1 in v. ``twin_bend`` is huge if the twin is held at zero.
    """
    own, other, link = s.first * at_beta, s.second * at_v, sign * s.cross * at_v
    if sign < 0.0:
        own, other = other, own
    least = 0.1 * min(at_beta, at_v) + 1e-9
    own, other = max(own, least) + s.damping + bend, max(other, least) + s.damping + twin_bend
    determinant = own * other + link * link
    return other / determinant, -link / determinant


@inner
def step_alone(s: Any, slot: Any, twin: Any, vectors: Matrix) -> None:
    """Step in a slot outside the factor, as if its coordinates were orthogonal to all others."""
    axis, step, residual = vectors[AXIS], vectors[STEP], vectors[SPARE]
    t, sign = slot.step, 1.0 if slot.start < s.width else -1.0
    held = 0.0 if s.sides == 2 and twin.radius >= 0.0 else 1e100
    shift, stretch = twin.start - slot.start, 1.0 + t * slot.turn
    mine = theirs = at_beta = at_v = 0.0
    for i in range(slot.start, slot.stop):
        mine += axis[i] * residual[i]
        theirs += axis[i] * residual[i + shift]
        at_beta += axis[i] * axis[i] * vectors[AT_BETA, i % s.width]
        at_v += axis[i] * axis[i] * vectors[AT_V, i % s.width]
    a, b = solve_pair(s, sign, at_beta, at_v, 0.0, held)
    along = a * mine + b * theirs
    for i in range(slot.start, slot.stop):
        at_beta, at_v = vectors[AT_BETA, i % s.width], vectors[AT_V, i % s.width]
        a, b = solve_pair(s, sign, at_beta, at_v, t * slot.across, t * twin.across + held)
        across = a * (residual[i] - mine * axis[i]) + b * (residual[i + shift] - theirs * axis[i])
        step[i] -= t * stretch * across
        along -= stretch * across * axis[i]
    for i in range(slot.start, slot.stop):
        step[i] -= t * along * axis[i]


@inner
def find_step(state: State, factor: Factor) -> bool:
    """Set the step. Return False after turning away slots that it would not bring in."""
    s, slots, vectors = state
    step, residual, axis, u = vectors[STEP], vectors[SPARE], vectors[AXIS], vectors[U]
    clear(step)
    assign(residual, 1.0, vectors[RESIDUAL])
    explain(vectors, s.remembered, residual, step)
    x = vectors[RHS][: s.n_rows]
    for k in range(s.n_rows):
        i = factor.rows[COORDINATE, k]
        x[k] = -residual[i] if i < s.width else residual[i]
    solve(factor.packed, vectors[SIGNS], x, s.sides == 1)
    s.work += s.n_rows * s.n_rows
    settled = True
    for j in range(len(slots)):
        slot = slots[j]
        if slot.radius < 0.0:
            continue
        if slot.position < 0:
            step_alone(s, slot, slots[(j + len(slots) // s.sides) % len(slots)], vectors)
            continue
        shift, turn = slot.position - slot.start, slot.step * slot.turn
        along = outward = 0.0
        for i in range(slot.start, slot.stop):
            along += x[i + shift] * axis[i]
        for i in range(slot.start, slot.stop):  # Δu = Δz + t(λK/‖z‖)(I − ẑẑᵀ)Δz.
            step[i] += (1.0 + turn) * x[i + shift] - turn * along * axis[i]
            outward += step[i] * u[i]
        if slot.radius == 0.0 and outward <= 0.0:
            slot.radius, settled = -1.0, False
            for i in range(slot.start, slot.stop):
                u[i] = vectors[RESIDUAL, i] = 0.0
    return settled


@inner
def limit_step(state: State) -> None:
    """Set the step's length, and the length at which a first slot reaches zero."""
    s, slots, vectors = state
    u, step = vectors[BASE_U], vectors[STEP]
    s.length = s.crossing = 1.0
    for slot in slots:
        if slot.radius < 0.0:
            continue
        size = stride = inward = 0.0
        for i in range(slot.start, slot.stop):
            size += u[i] * u[i]
            stride += step[i] * step[i]
            inward -= step[i] * u[i]
        scale = REACH * (math.sqrt(size) + math.sqrt(slot.step * s.merit))
        s.length = min(s.length, scale / max(math.sqrt(stride), 1e-300))
        if inward > 0.0 and slot.radius > 0.0 and slot.weight > 0.0:
            s.crossing = min(s.crossing, slot.radius * math.sqrt(size) / inward)
