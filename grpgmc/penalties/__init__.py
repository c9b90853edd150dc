"""The penalties, one to a file, and as plain functions of a vector.

For the three OSCAR penalties, the i-th largest of p magnitudes has the weight
w_i = lam1 + lam2·(p − i).
"""

import importlib
from typing import Any

__all__ = ["group_gmc", "lme_oscar", "lme_oscar_prox", "moreau_oscar", "oscar", "oscar_prox"]


def __getattr__(name: str) -> Any:
    if name in __all__:  # `group_gmc` needs a solver, and the solvers import this package.
        return getattr(importlib.import_module("grpgmc.penalties.functions"), name)
    raise AttributeError(f"module 'grpgmc.penalties' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
