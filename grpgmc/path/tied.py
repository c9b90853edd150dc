"""The problem in which each column is replaced by the sign-aligned mean of its cluster."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.norms.ties import Linkage
from grpgmc.path.solutions import Solutions
from grpgmc.problem.gram import WholeGram
from grpgmc.problem.least_squares import LeastSquares


@dataclass(frozen=True)
class Tied:
    """A problem on the columns QA, where A is ``averaging``: None if nothing is tied."""

    problem: LeastSquares
    averaging: sparse.csr_array | None
    solved: dict[Hashable, Solutions] = field(default_factory=dict)

    @property
    def clusters(self) -> list[list[int]]:
        """The working coordinates of each cluster of two or more."""
        if self.averaging is None:
            return []
        rows = np.split(self.averaging.indices, self.averaging.indptr[1:-1])
        return [row.tolist() for i, row in enumerate(rows) if len(row) > 1 and row[0] == i]


def tied(problem: LeastSquares, tie: float) -> Tied:
    """Return the problem with its ties. Values that give the same clusters share one."""
    return problem.remembered(("tie", tie), lambda: _find(problem, tie))


def _find(problem: LeastSquares, tie: float) -> Tied:
    if tie < 1 and len(problem.c) > 1:
        linkage = problem.remembered("linkage", lambda: Linkage(_correlation(problem)))
        labels, signs = linkage.cut(tie)
        if labels.max() + 1 < len(labels):
            return problem.remembered(labels.tobytes(), lambda: _averaged(problem, labels, signs))
    return problem.remembered("untied", lambda: Tied(problem, None))


def _correlation(problem: LeastSquares) -> Matrix:
    variances = np.diagonal(problem.gram.matrix)
    scale = np.sqrt(np.where(variances > 1e-12 * problem.variances, variances, np.inf))
    return problem.gram.matrix / scale / scale[:, None]


def _averaged(problem: LeastSquares, labels: Indices, signs: Vector) -> Tied:
    members = sparse.csr_array((signs * 1.0, labels, np.arange(len(labels) + 1)))
    means = (members * (1 / np.bincount(labels))).T.tocsr()  # A row for each cluster.
    averaging = members @ means
    averaging.sort_indices()  # Every member then sums its cluster in the same order.
    between = means @ (means @ problem.gram.matrix).T
    gram = WholeGram.projected(members @ (members @ between).T, 0)
    gram.root = np.ascontiguousarray(members @ (means @ problem.gram.root))
    averaged = replace(problem, resolution=np.inf, gram=gram, c=averaging @ problem.c)
    return Tied(averaged, averaging)
