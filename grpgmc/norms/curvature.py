"""The Hessian of a group penalty, on the coordinates that are free to move.

A function of a block's norm has one curvature along the block's z, and another across it. So its
Hessian is a multiple of the identity plus a multiple of zzᵀ. The blocks are the groups, and with
``within`` their columns too.
"""

from typing import NamedTuple

import numpy as np

from grpgmc.arrays import Indices, Mask, Matrix, Vector
from grpgmc.compiling import kernel
from grpgmc.norms import concave
from grpgmc.norms.concave import Concavity
from grpgmc.norms.group import GroupNorm, length, levels


class RankOnes(NamedTuple):
    """The sum of factor·zzᵀ over some blocks of coordinates."""

    bounds: Indices
    factors: Vector  # For each coordinate, its block's.


class PenaltyHessian(NamedTuple):
    """The Hessian at z: a diagonal matrix, plus the groups' and any columns' terms of rank one."""

    z: Vector
    moving: Mask
    diagonal: Vector
    terms: list[RankOnes]

    @classmethod
    def at(cls, norm: GroupNorm, lam: float, z: Vector, is_beta: bool) -> PenaltyHessian:
        """Return it at β, which has the ridge, or at v."""
        moving, (diagonal, of_groups, of_columns) = _parts(norm.fields, lam, z, is_beta)
        terms = [RankOnes(norm.bounds, of_groups)]
        if norm.width > 1 and of_columns.any():
            terms.append(RankOnes(np.arange(0, len(z) + 1, norm.width), of_columns))
        return cls(z, moving, diagonal, terms)

    def times(self, vectors: Matrix) -> Matrix:
        """Return its product with each row."""
        products = vectors * self.diagonal
        for bounds, factors in self.terms:
            along = np.add.reduceat(vectors * self.z, bounds[:-1], axis=1)
            products += np.repeat(along, np.diff(bounds), axis=1) * (factors * self.z)
        return products

    def added_to(self, matrix: Matrix) -> Matrix:
        """Add it to a matrix in place, and return that."""
        matrix.flat[:: len(matrix) + 1] += self.diagonal
        for bounds, factors in self.terms:
            _add_rank_ones(bounds, factors, self.z, matrix)
        return matrix


@kernel
def _parts(fields: tuple, lam: float, z: Vector, is_beta: bool) -> tuple[Mask, Matrix]:
    """Return which coordinates move; and the diagonal, and the groups' and columns' factors."""
    bounds, weights, within, ridges, relief, signs, width, rate, onset = fields
    moving = np.zeros(len(z), np.bool_)
    parts = np.zeros((3, len(z)))
    for j in range(len(weights)):
        size = bounds[j + 1] - bounds[j]
        weight = weights[j] * (1.0 if is_beta else relief[j])
        level, column_level = levels(lam * weight, within[j], size, width)
        concavity = Concavity(rate, onset, relief[j])
        radius = length(z[bounds[j] : bounds[j + 1]])
        along = across = concave.second_derivative(concavity, level, radius) if radius else 0.0
        if size > 1 and radius > 0.0:
            across = concave.slope(concavity, level, radius) / radius
        for i in range(bounds[j], bounds[j + 1]):
            first = i - i % width
            column = length(z[first : first + width])
            is_held = (radius == 0.0 and level > 0.0) or (column == 0.0 and column_level > 0.0)
            moving[i] = not (is_held or (len(signs) > 0 and signs[i] != 0.0 and z[i] == 0.0))
            parts[0, i] = across + lam * ridges[j] * is_beta
            if radius > 0.0:
                parts[1, i] = (along - across) / radius**2
            if width > 1 and column > 0.0:
                parts[0, i] += column_level / column
                parts[2, i] = -column_level / column**3
    return moving, parts


@kernel
def _add_rank_ones(bounds: Indices, factors: Vector, z: Vector, matrix: Matrix) -> None:
    for j in range(len(bounds) - 1):
        for a in range(bounds[j], bounds[j + 1]):
            for b in range(bounds[j], bounds[j + 1]):
                matrix[a, b] += factors[a] * z[a] * z[b]
