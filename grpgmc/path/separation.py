"""Where a path must end because its fit runs to infinity."""

import numpy as np

from grpgmc.arrays import Indices, Mask, Matrix
from grpgmc.path.solutions import Control, Solutions
from grpgmc.path.working_set import WorkingSet
from grpgmc.problem.base import Problem

EXPLAINED = 0.99  # Of the null deviance. Beyond it a separating fit only grows.
# A fit that diverges has a linear predictor of at least this range, since its gradient is
# below tol. Fits within it are spared the test.
WIDE_RANGE = 8.0
SLACK = 1e-3  # The share of its pull under which a group counts as unshrunk.


def finite_part(
    problem: Problem, piece: Solutions, smooth: Matrix, may_diverge: bool, control: Control
) -> int | None:
    """Return how many of some solutions to keep if the path ends among them, and else None."""
    if not problem.can_separate or not len(piece):
        return None
    if may_diverge:
        for k in (problem.reach(piece.coordinates, piece.z[:, 0]) > WIDE_RANGE).nonzero()[0]:
            gradient = smooth[k, 0] - smooth[k, 1:].sum(axis=0)
            unshrunk = (
                problem.norm.norms(gradient) <= SLACK * piece.lambdas[k] * problem.norm.weights
            )
            unshrunk |= not piece.kkt[k] <= control.tol
            if not problem.unpenalised_on(_selected(problem, piece[k : k + 1], unshrunk)).is_finite:
                return int(k)
    saturated = (piece.deviance < (1 - EXPLAINED) * problem.null_deviance).nonzero()[0]
    if control.saturates and len(saturated):
        k = saturated[0]
        every = np.ones(len(problem.norm.weights), dtype=bool)
        limit = problem.unpenalised_on(_selected(problem, piece[k : k + 1], every), to_limit=True)
        # Where only some rows are separated, as in a level of zero counts, there is more to fit.
        if not limit.is_finite and limit.deviance < 1e-3 * piece.deviance[k]:
            return int(k) + 1
    return None


def _selected(problem: Problem, point: Solutions, among: Mask) -> Indices:
    """Return the coordinates of the unpenalised groups, and of the selected ones among some."""
    used = point.coordinates[point.z[0, 0] != 0]
    return WorkingSet.holding(problem.norm, used[among[problem.norm.owners(used)]]).coordinates
