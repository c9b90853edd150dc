"""What following a path is given, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from grpgmc.arrays import Indices, Matrix, Vector, begins_with
from grpgmc.options import Solver
from grpgmc.progress import Progress


@dataclass(frozen=True)
class Control:
    """How to solve."""

    solver: Solver
    tol: float
    max_iter: int
    progress: Progress
    saturates: bool = False  # Whether a path ends once it has all but separated the data.
    scouts: bool = False  # Whether long steps are taken as they are, with no λ put between.


@dataclass(frozen=True)
class Solutions:
    """Working solutions, a row per λ. They are zero outside ``coordinates``."""

    lambdas: Vector
    coordinates: Indices
    z: Matrix  # Shape (λ, 2, coordinates): β, then v.
    kkt: Vector
    iterations: Indices
    deviance: Vector  # The weighted mean over the rows.
    has_stalled: bool = False  # Whether the path ends here because the last of them failed.

    def __len__(self) -> int:
        return len(self.lambdas)

    def __getitem__(self, rows: slice | np.ndarray) -> Solutions:
        lambdas = self.lambdas[rows]
        has_stalled = self.has_stalled and self.lambdas[-1] in lambdas
        return Solutions(
            lambdas,
            self.coordinates,
            self.z[rows],
            self.kkt[rows],
            self.iterations[rows],
            self.deviance[rows],
            has_stalled,
        )

    def without_zeros(self, width: int = 1) -> Solutions:
        """Return the solutions on the columns, of ``width`` coordinates, that are ever used."""
        used = np.repeat(self.z.any(axis=(0, 1)).reshape(-1, width).any(axis=1), width)
        return replace(self, coordinates=self.coordinates[used], z=self.z[:, :, used])

    def on(self, coordinates: Indices) -> Solutions:
        """Return the solutions on other coordinates, which include these."""
        if self.coordinates is coordinates:
            return self
        z = np.zeros((len(self), 2, len(coordinates)))
        if begins_with(coordinates, self.coordinates):
            z[:, :, : len(self.coordinates)] = self.z
        else:
            order = np.argsort(coordinates)
            z[:, :, order[np.searchsorted(coordinates, self.coordinates, sorter=order)]] = self.z
        return replace(self, coordinates=coordinates, z=z)


def joined(pieces: Sequence[Solutions]) -> Solutions:
    """Return pieces of a path as one."""
    if len(pieces) == 1:
        return pieces[0]
    coordinates = pieces[-1].coordinates
    if not all(begins_with(coordinates, piece.coordinates) for piece in pieces):
        coordinates = np.unique(np.concatenate([piece.coordinates for piece in pieces]))
    parts = [(p.lambdas, p.on(coordinates).z, p.kkt, p.iterations, p.deviance) for p in pieces]
    lambdas, z, kkt, iterations, deviance = map(np.concatenate, zip(*parts, strict=True))
    return Solutions(lambdas, coordinates, z, kkt, iterations, deviance, pieces[-1].has_stalled)
