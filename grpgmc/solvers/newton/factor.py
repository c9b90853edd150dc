"""Keep a factor of the Newton matrix in step with the active slots.

With the rows of v negated the matrix is symmetric:

    [ H_ββ + D_β      H_βv      ]
    [    H_βv     −(H_vv + D_v) ]

D_j is the penalty's curvature, which has one value across z_j and another along it. The
factor may be out of date: it only preconditions, and is renewed when that pays.
"""

import math
from typing import Any

from grpgmc.arrays import Vector
from grpgmc.compiling import inner
from grpgmc.solvers.dense import assign
from grpgmc.solvers.newton.point import relief
from grpgmc.solvers.newton.state import (
    AXIS,
    BLOCK,
    COORDINATE,
    ORDER,
    OWNER,
    SIGNS,
    VALID,
    Factor,
    State,
    U,
)
from grpgmc.solvers.newton.triangle import eliminate, finish_row, span


@inner
def bend_along(s: Any, slot: Any) -> float:
    """Return a slot's D along z, which is negative where MCP or SCAD eases off."""
    level = s.lam * slot.weight
    return -s.concavity * (slot.radius >= s.onset * level and relief(s, slot.radius, level) < level)


@inner
def note_slot(s: Any, slot: Any, u: Vector, axis: Vector) -> None:
    """Record a slot's present curvature and direction."""
    level, size = s.lam * slot.weight, 0.0
    slot.turn = slot.across = 0.0
    slot.along = bend_along(s, slot)
    if level > 0.0 and slot.stop - slot.start > 1:
        radius = max(slot.radius, 1e-6 * slot.step * level)
        slot.turn, slot.across = level / radius, (level - relief(s, slot.radius, level)) / radius
    for i in range(slot.start, slot.stop):
        size += u[i] * u[i]
    for i in range(slot.start, slot.stop):  # At zero, any direction will do.
        axis[i] = u[i] / math.sqrt(size) if size > 0.0 else 1.0 * (i == slot.start)


@inner
def discard(state: State) -> None:
    """Empty the factor."""
    s = state.s
    for slot in state.slots:
        slot.position = -1
    s.n_slots = s.n_rows = s.age = s.remembered = 0
    s.overdue = 0.0


@inner
def synchronise(state: State, factor: Factor) -> bool:
    """Drop the slots that left and append those that entered, keeping what stays valid.

    Return False, with nothing changed, if they do not fit.
    """
    s, slots, vectors = state
    packed, rows, order = factor.packed, factor.rows, factor.rows[ORDER]
    listed, needed = s.n_slots, 0
    for j in range(len(slots)):
        slot = slots[j]
        if slot.radius < 0.0:
            continue
        if (slot.stop - 1) % s.width >= s.factored:
            note_slot(s, slot, vectors[U], vectors[AXIS])
            continue
        needed += slot.stop - slot.start
        if slot.position < 0:
            k = listed  # Small slots come last, because they are the ones that change or leave.
            while k > s.n_slots and slots[order[k - 1]].radius < slot.radius:
                order[k] = order[k - 1]
                k -= 1
            order[k] = j
            listed += 1
    if span(needed).start > len(packed):
        return False
    intact = s.n_rows
    s.n_slots = s.n_rows = 0
    for k in range(listed):
        j = order[k]
        slot = slots[j]
        old = slot.position
        if old < 0 or slot.radius < 0.0 or bend_along(s, slot) != slot.along:
            intact = min(intact, s.n_rows)
        if slot.radius < 0.0:
            slot.position = -1
            continue
        if intact <= s.n_rows:
            note_slot(s, slot, vectors[U], vectors[AXIS])
        order[s.n_slots], slot.position = j, s.n_rows
        s.n_slots += 1
        for i in range(slot.stop - slot.start):
            row = s.n_rows
            valid = 0 if old < 0 else min(rows[VALID, old + i], intact)
            if old + i != row and valid > 0:
                assign(packed[span(row)][:valid], 1.0, packed[span(old + i)])
            rows[COORDINATE, row], rows[OWNER, row], rows[VALID, row] = slot.start + i, j, valid
            s.n_rows += 1
    return True


@inner
def load_row(state: State, factor: Factor, i: int, start: int, y: Vector) -> float:
    """Put row i in y: that of LS before column start, and the Newton matrix's from there.

    Return the least size of its pivot.
    """
    s, slots, vectors = state
    coordinates, row, signs = factor.rows[COORDINATE], factor.packed[span(i)], vectors[SIGNS]
    for k in range(start):
        y[k] = row[k] * signs[k]
    own, slot, width, axis = coordinates[i], slots[factor.rows[OWNER, i]], s.width, vectors[AXIS]
    if own < width:
        left, right = factor.first[own], factor.cross[own]
        by_left, by_right, sign = s.first, s.cross, 1.0
    else:
        left, right = factor.cross[own - width], factor.second[own - width]
        by_left, by_right, sign = s.cross, -s.second, -1.0
    for k in range(start, i + 1):
        other = coordinates[k]
        y[k] = by_left * left[other] if other < width else by_right * right[other - width]
    for k in range(max(start, slot.position), i + 1):
        y[k] += sign * (slot.along - slot.across) * axis[own] * axis[coordinates[k]]
    y[i] += sign * (slot.across + (s.damping + s.ridge) / slot.step)
    return s.ridge / slot.step


@inner
def complete(state: State, factor: Factor, budget: float) -> bool:
    """Compute what is missing of the factor. Return False if the budget of work ran out."""
    s, _, vectors = state
    valid, signs, block = factor.rows[VALID], vectors[SIGNS], vectors[BLOCK : BLOCK + 4]
    top = 0
    while top < s.n_rows and valid[top] > top:
        top += 1
    for i in range(top, s.n_rows, 4):
        if s.work > budget:
            return False
        count = min(4, s.n_rows - i)
        start, least = min(valid[i], valid[i + count - 1]), math.inf
        for r in range(count):
            least = min(least, load_row(state, factor, i + r, start, block[r]))
        eliminate(factor.packed, block, start, i)
        for r in range(count):
            finish_row(factor.packed, signs, block[r], i + r, i - (i - start) % 2, least)
            valid[i + r] = i + r + 1
        s.work += i * i - start * start
    s.indefinite = False
    for i in range(s.n_rows if s.sides == 1 else 0):
        s.indefinite |= signs[i] < 0.0
    return True
