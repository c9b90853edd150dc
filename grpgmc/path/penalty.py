"""What the rest of the package needs of a penalty."""

from typing import Protocol

from grpgmc.arrays import Matrix, Vector
from grpgmc.path.solutions import Control, Solutions
from grpgmc.problem.base import Problem


class Penalty(Protocol):
    """A penalty with every option but λ fixed."""

    @property
    def tuning(self) -> dict[str, float]:
        """Those options, by their public names."""

    def lambda_max(self, problem: Problem) -> float:
        """Return the smallest λ at which every penalised coefficient is zero."""

    def ends_unpenalised(self, problem: Problem) -> bool:
        """Tell whether its fit at λ = 0 is the problem's own."""

    def tolerance(self, control: Control) -> float:
        """Return the largest ``kkt`` of a converged fit."""

    def solve(
        self, problem: Problem, lambdas: Vector, control: Control, start: Solutions | None = None
    ) -> Solutions:
        """Return the solutions at decreasing λ. ``start`` holds some at larger λ.

        There are fewer if the fit runs to infinity, or if the result `has_stalled`.
        """

    def degrees_of_freedom(self, problem: Problem, found: Solutions) -> Vector:
        """Return each solution's df, less the rank that the problem projects out."""

    def by_column(self, beta: Matrix) -> Matrix | None:
        """Return working coefficients if results report them, as they do to show clusters."""

    def ties(self, problem: Problem) -> list[list[int]]:
        """Return the sets of coordinates that are tied in advance."""
