"""What the rest of the package needs of a penalty."""

from typing import Protocol

from grpgmc.arrays import Vector
from grpgmc.path.solutions import Control, Solutions
from grpgmc.problem.setup import Problem


class Penalty(Protocol):
    """A penalty with every option but λ fixed."""

    @property
    def tuning(self) -> dict[str, float]:
        """Those options, by their public names."""

    def lambda_max(self, problem: Problem) -> float:
        """Return the smallest λ at which every penalised coefficient is zero."""

    def is_unique_at_zero(self, problem: Problem) -> bool:
        """Tell whether λ = 0 has one finite solution."""

    def tolerance(self, control: Control) -> float:
        """Return the largest ``kkt`` of a converged fit."""

    def solve(
        self, problem: Problem, lambdas: Vector, control: Control, start: Solutions | None = None
    ) -> Solutions:
        """Return the solutions at decreasing λ. ``start`` holds some at larger λ."""

    def df(self, problem: Problem, point: Solutions) -> float:
        """Return one solution's degrees of freedom, less the rank that the problem projects out."""
