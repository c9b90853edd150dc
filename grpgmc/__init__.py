"""Regression with grouped variables: group GMC, LME-OSCAR and their rivals."""

import importlib
from types import ModuleType

from grpgmc import datasets, families
from grpgmc.api import fit, load
from grpgmc.comparison import compare
from grpgmc.errors import ConvergenceWarning, DataWarning
from grpgmc.models.concave import GroupMCP, GroupSCAD
from grpgmc.models.gmc import GroupGMC, GroupLasso
from grpgmc.models.oscar import LMEOSCAR, OSCAR
from grpgmc.resampling import stability
from grpgmc.results import Results
from grpgmc.validating import validate

__version__ = "0.2.0"

__all__ = [
    "LMEOSCAR",
    "OSCAR",
    "ConvergenceWarning",
    "DataWarning",
    "GroupGMC",
    "GroupLasso",
    "GroupMCP",
    "GroupSCAD",
    "Results",
    "compare",
    "datasets",
    "families",
    "fit",
    "load",
    "stability",
    "validate",
]


def __getattr__(name: str) -> ModuleType:
    if name in ("penalties", "sklearn"):  # scikit-learn is optional, and slow to import.
        return importlib.import_module(f"grpgmc.{name}")
    raise AttributeError(f"module 'grpgmc' has no attribute {name!r}")
