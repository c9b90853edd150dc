"""What every solver is given."""

from typing import NamedTuple

from grpgmc.arrays import Matrix, Vector

# What rounding can leave in a gradient, over the sum of the coefficients' sizes times their
# curvature. A residual below that is no failure to converge.
ROUNDING = 1e-15


class Quadratic(NamedTuple):
    """The loss ½βᵀGβ − cᵀβ, with M = theta·shape in the Moreau enhancement.

    Both matrices are symmetric and C-ordered. For ``B="gram"``, ``shape`` is ``gram`` itself.
    """

    gram: Matrix
    shape: Matrix
    theta: float
    c: Vector


class Stopping(NamedTuple):
    """Stop once the residual is at most tol·max(λ, floor), or after max_iter steps at one λ.

    With ``gives_up``, a solver returns its path only as far as the first λ that fails.
    """

    tol: float
    floor: float
    max_iter: int
    gives_up: bool = False
