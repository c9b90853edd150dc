"""Everything that the Newton iteration keeps between two of its steps.

β and v are stacked into one vector z. A *slot* is one group of β or of v. The iteration
moves u, of which z is the group soft threshold: u_j = z_j + t_jλK_j·z_j/‖z_j‖.
"""

from typing import Any, NamedTuple

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector

# What the iteration wants next from its caller.
EVALUATE, CURVATURE, RESUME, DONE = range(4)

MEMORY = 20  # Steps that Anderson acceleration remembers.
ORDERS = 6  # Divided differences kept to extrapolate the path.

SCALARS = np.dtype(
    [
        (name, np.float64)
        for name in (
            *("tol", "floor", "concavity", "onset", "refresh_cost"),  # The problem.
            *("first", "cross", "second", "ridge"),  # Multipliers in the Newton matrix.
            *("lam", "loss", "objective", "kkt", "merit", "best", "base", "damping"),
            *("length", "crossing", "overdue", "work"),
        )
    ]
    + [
        (name, np.int64)
        for name in (
            *("max_iter", "width", "sides", "request", "index", "known"),
            *("stalled", "remembered", "n_slots", "n_rows", "age"),
            *("trusted", "changed", "indefinite"),
        )
    ]
)


class State(NamedTuple):
    """The arrays of the iteration. Kernels allocate nothing."""

    scalars: Any  # One record of SCALARS.
    lambdas: Vector
    solutions: Matrix
    iterations: Indices
    differences: Matrix  # Divided differences of z over the latest λ, the newest first.
    nodes: Vector  # Those λ.
    # One entry per slot.
    bounds: Indices
    weights: Vector  # K_j; 0 if unpenalised.
    steps: Vector  # t_j, the reciprocal of the group's mean curvature.
    radius: Vector  # ‖z_j‖; 0 for a slot that is about to enter, and −1 for one that is out.
    position: Indices  # The slot's first row in the factor, or −1.
    order: Indices  # The slots in the factor.
    bends: Matrix  # Per slot, as factored: λK/‖z‖, and D across and along z.
    # One entry per coordinate.
    vectors: Matrix  # Rows named below.
    history: Matrix  # Anderson's pairs: an orthonormal change in the residual, then its step.
    # The loss's curvature on the leading coordinates: in β, between β and v, and in v.
    first: Matrix
    cross: Matrix
    second: Matrix
    diagonal: Matrix  # Its rough size at β and at v in every coordinate, in units of 1/t.
    # The factor.
    packed: Vector
    signs: Vector
    rows: Any  # Per row of the factor: its coordinate, its slot, and its valid columns.
    block: Matrix


Z, GRADIENT, U, RESIDUAL, STEP, AXIS, BASE_U, BASE_RESIDUAL, BEST_U, ANCHOR, SPARE, RHS = range(12)
N_VECTORS = RHS + 1
COORDINATE, SLOT, VALID = range(3)
