"""Keep a factor of the Newton matrix in step with the coordinates that are free to move.

With the rows of v negated the matrix is

    [ (1 − θ)·H(β) + r + D_β       θ·H(v)       ]
    [         θ·H(β)           −(θ·H(v) + D_v)  ]

which is symmetric for least squares. D is the penalty's curvature. In each group it has one
value across z_j and another along it, and ``within`` adds the like for each column. The factor
may be out of date: it only preconditions, and is renewed when that pays.
"""

from grpgmc.arrays import Indices, Matrix
from grpgmc.compiling import inner
from grpgmc.norms import concave
from grpgmc.norms.group import length
from grpgmc.solvers.dense import assign
from grpgmc.solvers.newton.point import is_free, strength_of
from grpgmc.solvers.newton.state import (
    AXIS,
    COLUMN_ACROSS,
    COLUMN_AXIS,
    COORDINATE,
    CURVATURE,
    FREE,
    HEADING,
    ORDER,
    OUT,
    OWNER,
    PIVOT_SIGNS,
    VALID,
    Block,
    Factorisation,
    Scalars,
    State,
    U,
    Z,
)
from grpgmc.solvers.newton.triangle import eliminate, finish_row, span

# The radius at which a group that is entering is taken, over its threshold. Its curvature across
# is then so large that it enters along its gradient, and small enough to leave the pivots sound.
SEED = 1e-6
# So many rows are worked out together, against so many earlier ones at a time, that both stay in
# the cache. Otherwise a large factor waits on memory, and takes several times as long.
PANEL = 64
TILE = 32


@inner
def curvature_along(s: Scalars, block: Block) -> float:
    """Return a block's D along z, which is negative where MCP or SCAD eases off."""
    strength = strength_of(s, block)
    return concave.second_derivative(strength.concavity, strength.level, block.radius)


@inner
def note_block(s: Scalars, block: Block, vectors: Matrix) -> None:
    """Record a block's present curvature and direction, and which coordinates are free."""
    level, column_level, _, concavity, _ = strength_of(s, block)
    block.turn = block.across = 0.0
    block.along = curvature_along(s, block)
    if level > 0.0 and block.stop - block.start > 1:
        radius = max(block.radius, SEED * block.step * level)
        block.turn = level / radius
        block.across = concave.slope(concavity, level, block.radius) / radius
    size = length(vectors[U, block.start : block.stop])
    for i in range(block.start, block.stop):  # At zero, any direction will do.
        vectors[AXIS, i] = vectors[U, i] / size if size > 0.0 else 1.0 * (i == block.start)
        vectors[FREE, i] = is_free(s, vectors, i)
    for first in range(block.start, block.stop if column_level * (s.width - 1) else 0, s.width):
        radius = max(length(vectors[Z, first : first + s.width]), SEED * block.step * column_level)
        for i in range(first, first + s.width):
            vectors[COLUMN_AXIS, i] = vectors[HEADING, i]
            vectors[COLUMN_ACROSS, i] = column_level / radius


@inner
def discard(state: State) -> None:
    """Empty the factor."""
    s = state.s
    for block in state.blocks:
        block.position = -1
    s.n_blocks = s.n_rows = s.age = s.remembered = 0


@inner
def synchronise(state: State, factor: Factorisation) -> bool:
    """Drop the blocks that left and append those that entered, keeping what stays valid.

    A block whose free coordinates have changed leaves and enters. Return False if they do not fit.
    """
    s, blocks, vectors = state
    packed = factor.packed
    rows = factor.rows
    order = factor.rows[ORDER]
    for k in range(s.n_blocks if s.by_column else 0):
        if order[k] >= 0 and _free_set_changed(s, blocks[order[k]], vectors):
            blocks[order[k]].position = -1
            order[k] = -1
    listed, needed = _list_entering(state, order)
    if span(needed).start > packed.shape[1]:
        return False
    intact = s.n_rows  # The columns before the first change stay valid in every row.
    s.n_blocks = s.n_rows = 0
    for k in range(listed):
        j = order[k]
        block = blocks[max(j, 0)]
        old = block.position
        if j < 0 or old < 0 or block.radius == OUT or curvature_along(s, block) != block.along:
            intact = min(intact, s.n_rows)
        if j < 0:
            continue
        if block.radius == OUT:
            block.position = -1
            continue
        if intact <= s.n_rows:
            note_block(s, block, vectors)
        order[s.n_blocks] = j
        block.position = s.n_rows
        s.n_blocks += 1
        for i in range(block.start, block.stop):
            if vectors[FREE, i]:
                row = s.n_rows
                source = old + s.n_rows - block.position
                valid = 0 if old < 0 else min(rows[VALID, source], intact)
                for t in range(len(packed) if source != row and valid > 0 else 0):
                    assign(packed[t][span(row)][:valid], 1.0, packed[t][span(source)])
                rows[COORDINATE, row] = i
                rows[OWNER, row] = j
                rows[VALID, row] = valid
                s.n_rows += 1
    return True


@inner
def _free_set_changed(s: Scalars, block: Block, vectors: Matrix) -> bool:
    changed = False
    for i in range(block.start, block.stop):
        changed |= vectors[FREE, i] != is_free(s, vectors, i)
    return changed


@inner
def _list_entering(state: State, order: Indices) -> tuple[int, int]:
    """Append the blocks that the factor lacks. Return the blocks listed and the rows needed."""
    s, blocks, vectors = state
    listed = s.n_blocks
    needed = 0
    for j in range(len(blocks)):
        block = blocks[j]
        if block.radius == OUT:
            continue
        if (block.stop - 1) % s.n_beta >= s.factored:
            note_block(s, block, vectors)
            continue
        needed += block.stop - block.start
        if block.position < 0:
            k = listed  # Small blocks come last, because they are the ones that change or leave.
            while k > s.n_blocks and blocks[order[k - 1]].radius < block.radius:
                order[k] = order[k - 1]
                k -= 1
            order[k] = j
            listed += 1
    return listed, needed


@inner
def load_row(state: State, factor: Factorisation, t: int, i: int, start: int) -> None:
    """Make row i of L that of LS before column start, and the Newton matrix's from there.

    With t = 1, make that of U that of US and of the transpose.
    """
    s, blocks, vectors = state
    coordinates = factor.rows[COORDINATE]
    y = factor.packed[t][span(i)]
    for k in range(start):
        y[k] *= vectors[PIVOT_SIGNS, k]
    own = coordinates[i]
    block = blocks[factor.rows[OWNER, i]]
    size = s.n_beta
    axis = vectors[AXIS]
    if own < size:
        left = factor.own[own]
        right = factor.at_beta[own] if t else factor.at_v[own]
        by_left = s.share
        by_right = s.theta
        sign = 1.0
    else:
        left = factor.at_v[own - size] if t else factor.at_beta[own - size]
        right = factor.at_v[own - size]
        by_left = s.theta
        by_right = -s.theta
        sign = -1.0
    for k in range(start, i + 1):
        other = coordinates[k]
        y[k] = by_left * left[other] if other < size else by_right * right[other - size]
    across = vectors[COLUMN_ACROSS, own]
    for k in range(max(start, block.position), i + 1):
        other = coordinates[k]
        y[k] += sign * (block.along - block.across) * axis[own] * axis[other]
        if across and other // s.width == own // s.width:
            y[k] -= sign * across * vectors[COLUMN_AXIS, own] * vectors[COLUMN_AXIS, other]
    safeguards = (s.damping + s.shift) / block.step + s.least_pivot * vectors[CURVATURE, own]
    y[i] += sign * (block.across + across + s.lam * block.ridge + safeguards)


@inner
def complete(state: State, factor: Factorisation, budget: float) -> bool:
    """Compute what is missing of the factor. Return False if the budget of work ran out."""
    s, _, vectors = state
    valid = factor.rows[VALID]
    signs = vectors[PIVOT_SIGNS]
    top = 0
    while top < s.n_rows and valid[top] > top:
        top += 1
    for first in range(top, s.n_rows, PANEL):
        if s.work > budget:
            return False
        _complete_panel(state, factor, first, min(first + PANEL, s.n_rows))
    s.indefinite = False
    for i in range(s.n_rows if s.sides == 1 else 0):
        s.indefinite |= signs[i] < 0.0
    return True


@inner
def _complete_panel(state: State, factor: Factorisation, first: int, end: int) -> None:
    """Compute some rows, in fours: against the rows before the panel, and then within it."""
    s, _, vectors = state
    valid = factor.rows[VALID]
    packed = factor.packed
    last = len(factor.packed) - 1
    before = earliest = first - first % 2  # Columns go in pairs.
    for i in range(first, end, 4):
        start = before
        for row in range(i, min(i + 4, end)):
            start = min(start, valid[row] - valid[row] % 2)
        for row in range(i, min(i + 4, end)):
            for t in range(last + 1):
                load_row(state, factor, t, row, start)
        valid[i] = start
        earliest = min(earliest, start)
        s.work += len(packed) * (i * i - start * start)
    for t in range(last + 1):
        for tile in range(earliest, before, TILE):
            for i in range(first, end, 4):
                start = max(tile, valid[i])
                stop = min(tile + TILE, before)
                eliminate(packed[last - t], packed[t], i, end, start, stop)
    for i in range(first, end, 4):
        for t in range(last + 1):
            eliminate(packed[last - t], packed[t], i, end, before, i)
        for row in range(i, min(i + 4, end)):
            least = s.least_pivot * vectors[CURVATURE, factor.rows[COORDINATE, row]]
            finish_row(packed, vectors[PIVOT_SIGNS], row, i - i % 2, least)
            valid[row] = row + 1
