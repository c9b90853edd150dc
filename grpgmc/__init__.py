"""Regression with grouped variables."""

from grpgmc.errors import ConvergenceWarning, DataWarning

__all__ = ["ConvergenceWarning", "DataWarning"]
