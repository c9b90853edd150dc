"""The functions that curves and surfaces are made of, each as its values at a variable's nodes.

A function's roughness is Σ (Δf)²/gap over neighbouring knots. All have mean 0 and variance 1 on
the training rows, so that a rough one differs from a smooth one only in what it costs.
"""

from typing import NamedTuple

import numpy as np

from grpgmc.arrays import Matrix, Vector
from grpgmc.formula.builtin.knots import Hats

_FAINT = 1e-7  # A function with this share of the smoothest's spread is lost in rounding.


class Functions(NamedTuple):
    """Some functions of one variable. Σ βf has the roughness Σ roughness·β²."""

    table: Matrix  # A row for each function, with its value at each node.
    roughness: Vector


def number_margin(hats: Hats, is_cyclic: bool) -> Functions:
    """Return uncorrelated functions that span all but the constant, the smoothest first."""
    steps = _steps(hats)
    if is_cyclic:  # The steps must add up to nothing.
        drift = np.sqrt(hats.gaps / hats.gaps.sum())
        steps = steps - np.outer(steps @ drift, drift)
    return _diagonalised(steps, hats.gram, len(hats.gaps) - is_cyclic)[0]


def factor_margin(shares: Vector) -> Functions:
    """Return the principal components of the dummies of levels with these shares of the rows."""
    return _diagonalised(np.eye(len(shares)) - shares, np.diag(shares), len(shares) - 1)[0]


def free_curve(hats: Hats) -> Functions:
    """Return uncorrelated functions that span all but the straight lines, the smoothest first."""
    return _beyond_the_line(hats)[0]


def monotone_curve(hats: Hats) -> tuple[Functions, Matrix]:
    """Return the rise over each gap, and the matrix that combines those into the `free_curve`."""
    free, unit = _beyond_the_line(hats)
    steps = _steps(hats)
    spreads = np.sqrt(np.sum(steps * (hats.gram @ steps), axis=0))
    heights = np.sqrt(hats.gaps) / spreads
    return Functions((steps / spreads).T, (unit / spreads) ** 2), (np.diff(free.table) / heights).T


def _steps(hats: Hats) -> Matrix:
    """Return a centred column for each gap, which rises there alone and has roughness 1."""
    steps = np.tri(len(hats.knots), len(hats.gaps), -1) * np.sqrt(hats.gaps)
    return steps - hats.gram.sum(axis=0) @ steps


def _beyond_the_line(hats: Hats) -> tuple[Functions, float]:
    steps = _steps(hats)
    line = (hats.knots - hats.knots[0]) / np.ptp(hats.knots)
    line = line - hats.gram.sum(axis=0) @ line
    slopes = line @ hats.gram @ steps / (line @ hats.gram @ line)
    return _diagonalised(steps - np.outer(line, slopes), hats.gram, len(hats.gaps) - 1)


def _diagonalised(columns: Matrix, gram: Matrix, rank: int) -> tuple[Functions, float]:
    """Return the principal components of centred functions, and the spread of the first."""
    if rank < 1:
        return Functions(np.empty((0, len(gram))), np.empty(0)), 0.0
    variances, axes = np.linalg.eigh(gram)
    root = (axes * np.sqrt(variances.clip(0))).T
    _, spreads, directions = np.linalg.svd(root @ columns, full_matrices=False)
    kept = np.flatnonzero(spreads[:rank] > _FAINT * spreads[0])
    table = directions[kept] @ columns.T / spreads[kept, None]
    table *= np.where(table[:, -1:] < 0, -1, 1)
    return Functions(table, (spreads[0] / spreads[kept]) ** 2), spreads[0]
