"""The problem in which each column is replaced by the sign-aligned mean of its cluster."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.penalties.ties import tie_columns
from grpgmc.problem.gram import WholeGram
from grpgmc.problem.least_squares import LeastSquares


@dataclass(frozen=True)
class Tied:
    """A problem on the columns QA, where A is ``averaging``: None if nothing is tied."""

    problem: LeastSquares
    averaging: sparse.csr_array | None
    solved: dict[Any, Any] = field(default_factory=dict)


def tied(problem: LeastSquares, tie: float) -> Tied:
    """Return the problem with its ties. Values that give the same clusters share one."""
    return problem.remembered(("tie", tie), lambda: _find(problem, tie))


def _find(problem: LeastSquares, tie: float) -> Tied:
    if tie < 1 and len(problem.c) > 1:
        correlation = problem.remembered("correlation", lambda: _correlation(problem))
        labels, signs = tie_columns(correlation, [tie])[0]
        if labels.max() + 1 < len(labels):
            return problem.remembered(labels.tobytes(), lambda: _averaged(problem, labels, signs))
    return problem.remembered("untied", lambda: Tied(problem, None))


def _correlation(problem: LeastSquares) -> Matrix:
    variances = np.diagonal(problem.gram.matrix)
    scale = np.sqrt(np.where(variances > 1e-12 * problem.variances, variances, np.inf))
    return problem.gram.matrix / scale / scale[:, None]


def _averaged(problem: LeastSquares, labels: Indices, signs: Vector) -> Tied:
    members = sparse.csr_array((signs * 1.0, labels, np.arange(len(labels) + 1)))
    averaging = (members * (1 / np.bincount(labels))) @ members.T
    averaging.sort_indices()  # Every member then sums its cluster in the same order.
    gram = WholeGram.projected(averaging @ (averaging @ problem.gram.matrix).T, 0)
    gram.root = np.ascontiguousarray(averaging @ problem.gram.root)
    return Tied(replace(problem, gram=gram, c=averaging @ problem.c), averaging)
