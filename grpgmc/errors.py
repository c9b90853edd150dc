"""The package's warnings, and how they reach the user's own line of code."""

import sys
import warnings
from pathlib import Path

_PACKAGE = str(Path(__file__).parent)


class DataWarning(UserWarning):
    """The data can be fitted, but something in it deserves a look."""


class ConvergenceWarning(UserWarning):
    """A fit stopped before its optimality certificate reached ``tol``."""


def warn(message: str, category: type[Warning] = DataWarning) -> None:
    """Warn, attributing the warning to the first caller outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
