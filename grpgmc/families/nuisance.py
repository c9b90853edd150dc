"""The parameters that a loss profiles out, such as a baseline hazard, and that prediction needs."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np


@dataclass(frozen=True)
class Nuisance(ABC):
    """Their estimate at one fit. Its fields are arrays, which a file keeps under their names."""

    name: ClassVar[str]  # Of their folder in a file.

    @classmethod
    @abstractmethod
    def checked(
        cls, arrays: Mapping[str, np.ndarray], n_strata: int, outputs: tuple[int, ...]
    ) -> Self:
        """Return them from a file's arrays, or raise ValueError if those do not fit together."""
