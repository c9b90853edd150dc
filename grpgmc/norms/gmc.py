"""Group GMC for any convex loss: the two conditions that define it.

With g the gradient of the mean loss and r = λ·ridge, the fit is a pair (β, v) with

    (A)   −(1 − θ)·g(β) − θ·g(v) − r·β  ∈  λ∂Ω(β)
    (B)    θ·(g(β) − g(v))              ∈  λ∂Ω(v)

v is the penalised fit to β's own fitted values, and θ·(g(β) − g(v)) is the part of the penalty's
pull that is given back. For least squares this is Liu's estimator; with a B of the user's, the
*gap* g(v) − g(β) = G(v − β) becomes (M/θ)(v − β). With θ = 0 there is no v, and (A) is the
condition of the lasso, MCP or SCAD. The left sides, negated and less the ridge, are the
*smooth parts*; `norms.group` has the right sides.
"""

from typing import NamedTuple

from grpgmc.arrays import Matrix, Vector
from grpgmc.compiling import inner, kernel


@inner
def smooth_parts(theta: float, gradient: Vector, gap: Vector) -> None:
    """Overwrite g(β) and the gap with the smooth parts of (A) and (B)."""
    for i in range(len(gap)):
        gap[i] *= theta
        gradient[i] += gap[i]


@kernel
def to_smooth_parts(theta: float, gradients: Matrix) -> None:
    """Do that for several pairs, shaped (pairs, sides, coordinates). One side is left as it is."""
    for pair in range(len(gradients) if gradients.shape[1] == 2 else 0):
        smooth_parts(theta, gradients[pair, 0], gradients[pair, 1])


class Jacobian(NamedTuple):
    """The smooth parts' derivative in (β, v):

        [ share·own    θ·at_v ]
        [ −θ·at_beta   θ·at_v ]

    ``own`` and ``at_beta`` are the loss's Hessian at β, unless there is a B of the user's.
    """

    share: float
    own: Matrix
    at_beta: Matrix
    at_v: Matrix

    @classmethod
    def of(cls, theta: float, at_beta: Matrix, at_v: Matrix) -> Jacobian:
        """Return it from the Hessians at β and at v."""
        return cls(1 - theta, at_beta, at_beta, at_v)

    @classmethod
    def constant(cls, theta: float, gram: Matrix, shape: Matrix) -> Jacobian:
        """Return that of least squares with M = θ·shape."""
        if shape is gram:
            return cls.of(theta, gram, gram)
        return cls(1.0, gram - theta * shape, shape, shape)
