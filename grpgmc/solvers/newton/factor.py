"""Keep a factor of the Newton matrix in step with the active slots.

With the rows of v negated the matrix is symmetric:

    [ H_ββ + D_β      H_βv      ]
    [    H_βv     −(H_vv + D_v) ]

D_j is the penalty's curvature, which has one value across z_j and another along it. The
factor may be out of date: it only preconditions, and is renewed when that pays.
"""

import math

from grpgmc.arrays import Vector
from grpgmc.compiling import inner
from grpgmc.solvers.dense import assign, dot
from grpgmc.solvers.newton.point import relief
from grpgmc.solvers.newton.state import AXIS, COORDINATE, SLOT, VALID, State, U
from grpgmc.solvers.newton.triangle import eliminate, finish_row, span

DRIFT = 0.25  # A slot is factored again once the slope of its proximal map has moved this far.


@inner
def bend(state: State, j: int) -> tuple[float, float, float]:
    """Return λK/‖z‖ for a slot, and its D across and along z."""
    s = state.scalars[0]
    level, radius = s.lam * state.weights[j], state.radius[j]
    if level == 0.0 or radius < 0.0:
        return 0.0, 0.0, 0.0
    eased = relief(radius, level, s.concavity, s.onset)
    bending = radius >= s.onset * level and eased < level
    radius = max(radius, 1e-6 * state.steps[j] * level)
    if state.bounds[j + 1] - state.bounds[j] == 1:
        return 0.0, 0.0, -s.concavity * bending
    return level / radius, (level - eased) / radius, -s.concavity * bending


@inner
def note_slot(state: State, j: int) -> None:
    """Record the slot's present curvature and direction."""
    state.bends[j, 0], state.bends[j, 1], state.bends[j, 2] = bend(state, j)
    u = state.vectors[U, state.bounds[j] : state.bounds[j + 1]]
    axis = state.vectors[AXIS, state.bounds[j] : state.bounds[j + 1]]
    assign(axis, 1.0 / max(math.sqrt(dot(u, u)), 1e-300), u)
    if dot(axis, axis) == 0.0:  # An unpenalised group at zero: any direction will do.
        axis[0] = 1.0


@inner
def has_drifted(state: State, j: int) -> bool:
    """Tell whether a slot's curvature is far from the one that was factored."""
    turn, _, along = bend(state, j)
    step = state.steps[j]
    moved = 1.0 / (1.0 + step * turn) - 1.0 / (1.0 + step * state.bends[j, 0])
    return abs(moved) > DRIFT or along != state.bends[j, 2]


@inner
def discard(state: State) -> None:
    """Empty the factor, and order its slots so that those likely to change come last."""
    s, order = state.scalars[0], state.order
    for k in range(s.n_slots):
        j = order[k]
        state.position[j] = -1
        while k > 0 and state.radius[order[k - 1]] < state.radius[j]:
            order[k] = order[k - 1]
            k -= 1
        order[k] = j
    s.n_rows = s.age = s.remembered = 0
    s.overdue = 0.0


@inner
def synchronise(state: State) -> None:
    """Drop the slots that left and append those that entered, keeping what stays valid."""
    s, order, rows = state.scalars[0], state.order, state.rows
    listed = s.n_slots
    for j in range(len(state.weights)):
        if state.radius[j] >= 0.0 and state.position[j] == -2:
            if (state.bounds[j + 1] - 1) % s.width < len(state.first):
                order[listed] = j
                state.position[j] = -1
                listed += 1
            else:
                note_slot(state, j)
    intact = s.n_rows
    s.n_slots = s.n_rows = 0
    for k in range(listed):
        j = order[k]
        old = state.position[j]
        if state.radius[j] < 0.0:
            state.position[j] = -2
            intact = min(intact, s.n_rows)
            continue
        if old < 0 or intact <= s.n_rows or has_drifted(state, j):
            intact = min(intact, s.n_rows)
            note_slot(state, j)
        order[s.n_slots], state.position[j] = j, s.n_rows
        s.n_slots += 1
        for i in range(state.bounds[j + 1] - state.bounds[j]):
            row = s.n_rows
            valid = 0 if old < 0 else min(rows[VALID, old + i], intact)
            if old + i != row and valid > 0:
                assign(state.packed[span(row)][:valid], 1.0, state.packed[span(old + i)])
            rows[COORDINATE, row], rows[SLOT, row], rows[VALID, row] = state.bounds[j] + i, j, valid
            s.n_rows += 1


@inner
def load_row(state: State, i: int, start: int, y: Vector) -> None:
    """Put row i in y: that of LS before column start, and the Newton matrix's from there."""
    s, coordinates, row = state.scalars[0], state.rows[COORDINATE], state.packed[span(i)]
    for k in range(start):
        y[k] = row[k] * state.signs[k]
    own, j, width = coordinates[i], state.rows[SLOT, i], s.width
    if own < width:
        left, right, by_left, by_right = state.first[own], state.cross[own], s.first, s.cross
    else:
        left, right = state.cross[own - width], state.second[own - width]
        by_left, by_right = s.cross, -s.second
    for k in range(start, i + 1):
        other = coordinates[k]
        y[k] = by_left * left[other] if other < width else by_right * right[other - width]
    sign, axis = (1.0 if own < width else -1.0), state.vectors[AXIS]
    across, along = state.bends[j, 1], state.bends[j, 2]
    for k in range(max(start, state.position[j]), i + 1):
        y[k] += sign * (along - across) * axis[own] * axis[coordinates[k]]
    y[i] += sign * (across + (s.damping + s.ridge) / state.steps[j])


@inner
def complete(state: State, budget: float) -> bool:
    """Compute what is missing of the factor. Return False if the budget of work ran out."""
    s, valid = state.scalars[0], state.rows[VALID]
    top = 0
    while top < s.n_rows and valid[top] > top:
        top += 1
    for i in range(top, s.n_rows, 4):
        if s.work > budget:
            return False
        count = min(4, s.n_rows - i)
        start = min(valid[i], valid[i + count - 1])
        for r in range(count):
            load_row(state, i + r, start, state.block[r])
        eliminate(state.packed, state.block, start, i)
        for r in range(count):
            least = s.ridge / state.steps[state.rows[SLOT, i + r]]
            finish_row(state.packed, state.signs, state.block[r], i + r, i - (i - start) % 2, least)
            valid[i + r] = i + r + 1
        s.work += i * i - start * start
    s.indefinite = False
    for i in range(s.n_rows if s.sides == 1 else 0):
        s.indefinite |= state.signs[i] < 0.0
    return True
