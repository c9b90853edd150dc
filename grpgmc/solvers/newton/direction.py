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

REACH = 10.0  # No slot moves further in one step than this many times its own scale.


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
def step_alone(state: State, j: int, residual: Vector) -> None:
    """Step in a slot outside the factor, as if its group were orthogonal to all others."""
    s, axis, step = state.scalars[0], state.vectors[AXIS], state.vectors[STEP]
    t, in_beta, half = state.steps[j], state.bounds[j] < s.width, len(state.weights) // 2
    twin = j + half if in_beta else j - half
    paired = s.sides == 2 and state.radius[twin] >= 0.0
    shift = state.bounds[twin] - state.bounds[j] if paired else 0
    own, other = (s.first, s.second) if in_beta else (s.second, s.first)
    link = (s.cross if in_beta else -s.cross) * paired
    own, other = max(own, 0.1) + s.damping, max(other, 0.1) + s.damping
    mine = theirs = 0.0
    for i in range(state.bounds[j], state.bounds[j + 1]):
        mine += axis[i] * residual[i]
        theirs += axis[i] * residual[i + shift]
    along = (other * mine - link * theirs) / (own * other + link * link)
    own += t * state.bends[j, 1]
    other += t * state.bends[twin, 1] if paired else 0.0
    stretch = (1.0 + t * state.bends[j, 0]) / (own * other + link * link)
    for i in range(state.bounds[j], state.bounds[j + 1]):
        across = other * (residual[i] - mine * axis[i])
        across -= link * (residual[i + shift] - theirs * axis[i])
        step[i] -= t * (along * axis[i] + stretch * across)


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
