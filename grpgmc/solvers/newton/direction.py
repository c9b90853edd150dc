"""The step in u: a Newton step from the stored factor, corrected by Anderson acceleration."""

import math

from grpgmc.arrays import Vector
from grpgmc.compiling import inner
from grpgmc.solvers.dense import add_multiple, assign, clear, dot
from grpgmc.solvers.newton.state import (
    AXIS,
    BASE_RESIDUAL,
    BASE_U,
    COORDINATE,
    MEMORY,
    RESIDUAL,
    RHS,
    SPARE,
    STEP,
    State,
    U,
)
from grpgmc.solvers.newton.triangle import solve

REACH = 3.0  # No slot moves further in one step than this many times its own scale.


@inner
def learn(state: State) -> None:
    """Add the last step, and the change in the residual that it caused, to the history."""
    s, vectors, history = state.scalars[0], state.vectors, state.history
    if s.changed or s.indefinite or s.remembered == MEMORY:
        s.remembered = 0
    if s.changed or s.indefinite:
        return
    change, step = history[2 * s.remembered], history[2 * s.remembered + 1]
    assign(change, 1.0, vectors[RESIDUAL])
    add_multiple(change, -1.0, vectors[BASE_RESIDUAL])
    assign(step, s.length, vectors[STEP])
    before = dot(change, change)
    explain(state, change, step)
    after = dot(change, change)
    if after > 1e-4 * before:
        assign(change, 1.0 / math.sqrt(after), change)
        assign(step, 1.0 / math.sqrt(after), step)
        s.remembered += 1
    else:
        s.remembered = 0


@inner
def explain(state: State, residual: Vector, step: Vector) -> None:
    """Remove from a residual what past steps explain, and those steps from step."""
    for k in range(state.scalars[0].remembered):
        share = dot(state.history[2 * k], residual)
        add_multiple(residual, -share, state.history[2 * k])
        add_multiple(step, -share, state.history[2 * k + 1])


@inner
def solve_pair(
    state: State, i: int, at_beta: float, at_v: float, bends: tuple[float, float], paired: bool
) -> tuple[float, float]:
    """Return the row of coordinate i in the inverse of its 2 × 2 system with its twin."""
    s = state.scalars[0]
    own, other, link = s.first * at_beta, s.second * at_v, s.cross * at_v * paired
    if i >= s.width:
        own, other, link = other, own, -link
    least = 0.1 * min(at_beta, at_v) + 1e-9
    own, other = max(own, least) + s.damping + bends[0], max(other, least) + s.damping + bends[1]
    determinant = own * other + link * link
    return other / determinant, -link / determinant


@inner
def step_alone(state: State, j: int, residual: Vector) -> None:
    """Step in a slot outside the factor, as if its coordinates were orthogonal to all others."""
    s, axis, step = state.scalars[0], state.vectors[AXIS], state.vectors[STEP]
    t, start, stop = state.steps[j], state.bounds[j], state.bounds[j + 1]
    twin = (j + len(state.weights) // 2) % len(state.weights)
    paired = s.sides == 2 and state.radius[twin] >= 0.0
    shift = state.bounds[twin] - start if paired else 0
    bends = t * state.bends[j, 1], t * state.bends[twin, 1] * paired
    mine = theirs = at_beta = at_v = 0.0
    for i in range(start, stop):
        mine += axis[i] * residual[i]
        theirs += axis[i] * residual[i + shift]
        at_beta += axis[i] ** 2 * state.diagonal[0, i % s.width]
        at_v += axis[i] ** 2 * state.diagonal[1, i % s.width]
    a, b = solve_pair(state, start, at_beta, at_v, (0.0, 0.0), paired)
    along = a * mine + b * theirs
    for i in range(start, stop):
        at_beta, at_v = state.diagonal[0, i % s.width], state.diagonal[1, i % s.width]
        a, b = solve_pair(state, i, at_beta, at_v, bends, paired)
        across = a * (residual[i] - mine * axis[i]) + b * (residual[i + shift] - theirs * axis[i])
        step[i] -= t * (1.0 + t * state.bends[j, 0]) * across
        along -= (1.0 + t * state.bends[j, 0]) * across * axis[i]
    for i in range(start, stop):
        step[i] -= t * along * axis[i]


@inner
def find_step(state: State) -> bool:
    """Set the step. Return False after turning away slots that it would not bring in."""
    s, vectors = state.scalars[0], state.vectors
    step, residual, axis, u = vectors[STEP], vectors[SPARE], vectors[AXIS], vectors[U]
    clear(step)
    assign(residual, 1.0, vectors[RESIDUAL])
    explain(state, residual, step)
    x = vectors[RHS, : s.n_rows]
    for k in range(s.n_rows):
        i = state.rows[COORDINATE, k]
        x[k] = -residual[i] if i < s.width else residual[i]
    solve(state.packed, state.signs, x, s.sides == 1)
    s.work += s.n_rows * s.n_rows
    settled = True
    for j in range(len(state.weights)):
        start, stop = state.bounds[j], state.bounds[j + 1]
        if state.radius[j] < 0.0:
            continue
        if state.position[j] < 0:
            step_alone(state, j, residual)
            continue
        # Δu = Δz + t(λK/‖z‖)(I − ẑẑᵀ)Δz.
        change = x[state.position[j] : state.position[j] + stop - start]
        along, turn = dot(change, axis[start:]), state.steps[j] * state.bends[j, 0]
        for i in range(start, stop):
            step[i] += (1.0 + turn) * change[i - start] - turn * along * axis[i]
        if state.radius[j] == 0.0 and dot(step[start:stop], u[start:]) <= 0.0:
            state.radius[j], settled = -1.0, False
            clear(u[start:stop])
            clear(vectors[RESIDUAL, start:stop])
    return settled


@inner
def limit_step(state: State) -> None:
    """Set the step's length, and the length at which a first slot reaches zero."""
    s, vectors = state.scalars[0], state.vectors
    s.length = s.crossing = 1.0
    for j in range(len(state.weights)):
        if state.radius[j] < 0.0:
            continue
        u = vectors[BASE_U, state.bounds[j] : state.bounds[j + 1]]
        step = vectors[STEP, state.bounds[j] : state.bounds[j + 1]]
        size = math.sqrt(dot(u, u))
        scale = REACH * (size + math.sqrt(state.steps[j] * s.merit))
        s.length = min(s.length, scale / max(math.sqrt(dot(step, step)), 1e-300))
        inward = -dot(step, u)
        if inward > 0.0 and state.radius[j] > 0.0 and state.weights[j] > 0.0:
            s.crossing = min(s.crossing, state.radius[j] * size / inward)
