"""The package's warnings, and what its messages share."""

import sys
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path

_PACKAGE = str(Path(__file__).parent)


class DataWarning(UserWarning):
    """The data can be fitted, but something in it deserves a look."""


class ConvergenceWarning(UserWarning):
    """A fit stopped before its optimality certificate reached ``tol``."""


def warn(message: str, category: type[Warning] = DataWarning) -> None:
    """Warn, attributing the warning to the first caller outside this package."""
    frame = sys._getframe()
    level = 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
        level = level + 1
    warnings.warn(message, category, stacklevel=level)


def _quoted(label: object) -> str:
    """Put text in quotes, so that "1" differs from 1, and write a midnight as its date."""
    return repr(label) if isinstance(label, str) else str(label).removesuffix(" 00:00:00")


def listed[Label](
    labels: Iterable[Label], most: int = 5, write: Callable[[Label], str] = _quoted
) -> str:
    """Write the first few labels, and a count of the rest."""
    labels = list(labels)
    rest = f" and {len(labels) - most:,} more" if len(labels) > most else ""
    return ", ".join(map(write, labels[:most])) + rest
