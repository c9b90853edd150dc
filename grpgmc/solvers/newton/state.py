"""Everything that the Newton iteration keeps between two of its steps.

β and v are stacked into one vector z, and a *block* is one group of β or of v. The iteration
moves u, of which z is the group soft threshold: u_j = z_j + t_jλK_j·z_j/‖z_j‖.

Kernels allocate nothing. They take a few large arrays with named rows, because each further
array in a tuple adds to the time that every kernel takes to compile.
"""

from typing import Any, NamedTuple

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector

# The iteration's steps, at which it can resume after Python has had a turn.
MOVE, JUDGE, DIRECT, CHECK, DONE = range(5)
# What Python is to do in its turn.
NOTHING, GRADIENT_WANTED, JACOBIAN_WANTED, ROOM_WANTED, STEP_WANTED = range(5)
# Why a point is tried: a Newton step, the prediction for a new λ, or a return to an old point.
TRIAL, PREDICTION, RETURN = range(3)

# The radius of a block that is held at zero, or is about to leave it.
OUT = -1.0
ENTERING = 0.0
MEMORY = 20  # Steps that Anderson acceleration remembers: more cost as much as they save.
ORDERS = 6  # Divided differences kept to extrapolate the path: higher ones are rounding.


def _record(floats: str, integers: str) -> np.dtype:
    fields = [(n, "f8") for n in floats.split()] + [(n, "i8") for n in integers.split()]
    return np.dtype((np.record, fields))  # Whose fields are attributes in plain Python too.


SCALARS = _record(
    "lam rate onset "  # λ, and the penalty's `Concavity`.
    "tol floor rounding theta share "  # When to stop; the `Jacobian`'s multipliers.
    "least_pivot shift damping "  # What the safeguards add to the Newton matrix's diagonal.
    "stride "  # The share of the way to the next λ that is tried at once.
    "loss objective blur kkt merit "  # The point just tried, its rounding, its squared residual.
    "extent "  # Its squared length, weighted by the curvature.
    "base_objective base_merit best length crossing "  # What the step must beat, and its length.
    "headway "  # The `kkt` that would count as headway at this λ.
    "jacobian_cost overdue work",  # In steps, as is what an old factor has lost; multiplications.
    "width n_beta factored sides "  # Coordinates of a column, of β and of the Jacobian; 1 or 2.
    "by_column signed has_within "  # Whether single coordinates can be held at zero, and by what.
    "is_inexact "  # Whether Python finds the steps, by a Krylov method, in place of the factor.
    "jumps "  # Whether the path can be discontinuous.
    "max_iter idle "  # The steps allowed at one λ, and those since the solver last made headway.
    "step reason index known "  # Where to resume; the λ in hand; the solutions that predict it.
    "spent stalled remembered changed "  # Steps at this λ, without gain, in the history; blocks.
    "n_blocks n_rows age indefinite "  # The factor.
    "has_stalled",  # Or been slow, or gone far astray, at any λ on this working set.
)
BLOCK = _record(
    "weight within ridge relief "  # As in `GroupNorm`. A block of v has no ridge.
    "step "  # t_j, the reciprocal of the mean curvature.
    "radius "  # ‖z_j‖, OUT or ENTERING.
    "turn across along",  # As factored: λK/‖z‖, and the penalty's curvature across and along z.
    "start stop position",  # Its coordinates; its first row in the factor, or −1.
)
type Scalars = Any  # A NumPy record of SCALARS, whose fields no type checker knows.
type Block = Any  # One of BLOCK.

# The rows of `State.vectors`, each with an entry per coordinate.
Z, SMOOTH, U, RESIDUAL, STEP = range(5)  # The point, its smooth parts, and the step from it.
BASE_U, BASE_RESIDUAL, BEST_U, ANCHOR = range(5, 9)  # Where steps and damping start from.
# The constraints; the direction in which each column leaves zero.
SIGNS = 9
HEADING = 10
AXIS, FREE, COLUMN_AXIS, COLUMN_ACROSS = range(11, 15)  # As factored: see `factor.note_block`.
# Outside the factor, the Hessians' diagonals in units of 1/t.
AT_BETA = 15
AT_V = 16
SPARE, RHS, PIVOT_SIGNS = range(17, 20)
CURVATURE = 20  # The rough size of the Hessian's diagonal.
# The latest λ, and the divided differences of z over them.
NODES = 21
DIFFERENCES = 22
HISTORY = DIFFERENCES + ORDERS  # In pairs: an orthonormal change in the residual, and its step.
N_VECTORS = HISTORY + 2 * MEMORY

# In `Factorisation.rows`: each row's coordinate, block and valid columns; the blocks in order.
COORDINATE, OWNER, VALID, ORDER = range(4)


class State(NamedTuple):
    """The iterate."""

    s: Scalars
    blocks: np.ndarray  # Of BLOCK.
    vectors: Matrix


class Factorisation(NamedTuple):
    """The `Jacobian`'s matrices on the leading coordinates, and the Newton matrix's factor."""

    own: Matrix
    at_beta: Matrix
    at_v: Matrix
    packed: Matrix  # L, and then U unless it is the same.
    rows: Indices


class Course(NamedTuple):
    """The λ to solve at, and what is found there."""

    lambdas: Vector
    solutions: Matrix
    iterations: Indices
