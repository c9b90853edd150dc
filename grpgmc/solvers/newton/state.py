"""Everything that the Newton iteration keeps between two of its steps.

β and v are stacked into one vector z. A *slot* is one group of β or of v. The iteration
moves u, of which z is the group soft threshold: u_j = z_j + t_jλK_j·z_j/‖z_j‖.

Kernels allocate nothing. They take a few large arrays, because each further array in a
tuple adds to the time that every kernel takes to compile.
"""

from typing import Any, NamedTuple

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector

# What the iteration wants next from its caller.
EVALUATE, CURVATURE, ROOM, RESUME, DONE = range(5)

MEMORY = 20  # Steps that Anderson acceleration remembers.
ORDERS = 6  # Divided differences kept to extrapolate the path.


def _record(floats: str, integers: str) -> np.dtype:
    return np.dtype([(n, "f8") for n in floats.split()] + [(n, "i8") for n in integers.split()])


SCALARS = _record(
    "tol floor concavity onset refresh_cost "  # The problem.
    "first cross second ridge damping "  # Multipliers in the Newton matrix.
    "lam loss objective kkt merit "  # The point just evaluated; merit is its squared residual.
    "base best length crossing "  # The objective and the merit to beat, and the step's length.
    "overdue work",  # Steps lost to an old factor; multiplications since Python last ran.
    "max_iter width factored sides "  # Coordinates in β, and in the curvature; 1 if there is no v.
    "request reason index given known "  # The λ in hand; those given solved; those that predict.
    "stalled remembered changed "  # Steps without progress; in the history; if the slots changed.
    "n_slots n_rows age indefinite",  # The factor.
)
SLOT = _record(
    "weight step "  # K_j, which is 0 if unpenalised; t_j, the reciprocal of the mean curvature.
    "radius "  # ‖z_j‖; 0 for a slot that is about to enter, and −1 for one that is out.
    "turn across along",  # As factored: λK/‖z‖, and D across and along z.
    "start stop position",  # Its coordinates; its first row in the factor, or −1.
)

# The rows of `State.vectors`, each with an entry per coordinate.
Z, GRADIENT, U, RESIDUAL, STEP, AXIS, BASE_U, BASE_RESIDUAL, BEST_U, ANCHOR, SPARE, RHS = range(12)
AT_BETA, AT_V = 12, 13  # The rough size of the curvature, in units of 1/t.
SIGNS, BLOCK = 14, 15  # The factor's signs, and four rows on their way into it.
NODES, DIFFERENCES = 19, 20  # The latest λ, and the divided differences of z over them.
HISTORY = DIFFERENCES + ORDERS  # In pairs: an orthonormal change in the residual, and its step.
N_VECTORS = HISTORY + 2 * MEMORY

# The rows of `Factor.rows`: each row's coordinate, slot and valid columns; the slots in order.
COORDINATE, OWNER, VALID, ORDER = range(4)


class State(NamedTuple):
    """The iterate."""

    s: Any  # A record of SCALARS.
    slots: Any  # An array of SLOT.
    vectors: Matrix


class Factor(NamedTuple):
    """The loss's curvature on the leading coordinates, and the Newton matrix's factor."""

    first: Matrix
    cross: Matrix
    second: Matrix
    packed: Vector
    rows: Indices


class Course(NamedTuple):
    """The λ to solve at, and what is found there."""

    lambdas: Vector
    solutions: Matrix
    iterations: Indices
