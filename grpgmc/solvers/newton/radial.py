"""Make the preconditioner exact along each group's own direction.

The penalty has no curvature there. So where two groups are nearly copies, as the curves of
minutes and of the charge for them are, one can grow as the other shrinks at almost no cost. A
preconditioner that takes the tails as orthogonal cannot see that, and GMRES crawls.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from grpgmc.arrays import Indices, Mask, Matrix
from grpgmc.norms.curvature import PenaltyHessian
from grpgmc.solvers.newton.system import LEAST_CURVATURE, Head, LossHessian, mixing_of

BATCH = 16  # Groups whose predictors are found together, by a product that is mostly zeros.
EXACT_COPIES = 1e-11  # Of a direction's curvature. It keeps their matrix from being singular.


class Radial(NamedTuple):
    """The loss's Hessian between the axes of all groups, shaped (sides, groups, sides, groups)."""

    hessian: Matrix

    @classmethod
    def along(cls, loss: LossHessian, bounds: Indices, axes: Matrix) -> Radial:
        """Return it for unit vectors on each group, with a row of them for each side."""
        sides = len(axes)
        pieces = []
        for first in range(0, len(bounds) - 1, BATCH):
            own = bounds[first : first + BATCH + 1]
            run = slice(own[0], own[-1])
            members = np.repeat(np.eye(len(own) - 1), np.diff(own), axis=1)
            vectors = (members[:, None] * axes[:, run]).reshape(-1, members.shape[1])
            pieces.append(loss.predictors(run, vectors))
        predictors = np.concatenate(pieces)
        del pieces
        blocks = [predictors @ loss.weighted(k, predictors[k::sides]).T for k in range(sides)]
        count = len(bounds) - 1
        return cls(np.reshape(blocks, (sides, count, sides, count)).transpose(2, 1, 0, 3))

    def among(self, groups: Mask) -> Radial:
        """Return it for some of the groups."""
        return Radial(self.hessian[:, groups][:, :, :, groups])

    def correcting(
        self,
        preconditioner: Callable[[Matrix], Matrix],
        theta: float,
        loss: LossHessian,
        penalties: Sequence[PenaltyHessian],
        head: Head,
        axes: Matrix,
    ) -> Callable[[Matrix], Matrix]:
        """Return M⁻¹ + Z[(ZᵀJZ)⁻¹ − (ZᵀMZ)⁻¹]Zᵀ, where the preconditioner is M⁻¹, J is the
        Newton matrix, and Z holds the axes."""
        bounds = penalties[0].terms[0].bounds
        sizes = np.diff(bounds)
        sides, count = self.hessian.shape[:2]
        axes = axes * [side.moving for side in penalties]

        def sums(values: Matrix) -> Matrix:
            return np.add.reduceat(values, bounds[:-1], axis=-1)

        owners = bounds.searchsorted(head.places, side="right") - 1
        heads = axes[:, None, head.places] * (owners == np.arange(count)[:, None])
        heads = heads.reshape(sides * count, -1)
        modelled = (heads @ head.hessian @ heads.T).reshape(self.hessian.shape)
        tail = loss.diagonal.copy()
        tail[head.places] = 0.0
        groups = np.arange(count)
        modelled[:, groups, :, groups] += sums(axes[:, None] * tail * axes).transpose(2, 0, 1)

        curvature = sums(axes * loss.diagonal * axes).ravel()
        pulls = [side.times(axis[None])[0] for side, axis in zip(penalties, axes, strict=True)]
        penalty = np.maximum(sums(axes * pulls).ravel(), 0.0)
        is_in = curvature > 0

        def inverse(hessian: Matrix, least: float) -> Matrix:
            matrix = (hessian * mixing_of(theta)[:, None, :, None]).reshape(len(is_in), -1)
            matrix += np.diag(penalty + least * curvature)
            return np.linalg.inv(matrix[is_in][:, is_in])

        change = inverse(self.hessian, EXACT_COPIES) - inverse(modelled, LEAST_CURVATURE)

        def corrected(b: Matrix) -> Matrix:
            lengths = np.zeros((len(b), len(is_in)))
            lengths[:, is_in] = sums(b * axes).reshape(len(b), -1)[:, is_in] @ change.T
            return preconditioner(b) + axes * np.repeat(
                lengths.reshape(len(b), sides, -1), sizes, 2
            )

        return corrected
