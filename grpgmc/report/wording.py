"""Names and numbers as summaries and plots show them. All wording here is ASCII."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from grpgmc.record import Record

_METRICS = {"mae": "MAE", "auc": "1 - AUC", "error": "error rate", "brier": "Brier score"}


def metric_name(record: Record) -> str:
    """Return what the cross-validation error measures."""
    deviance = "MSE" if record.family.name == "gaussian" else "mean deviance"
    return _METRICS.get(record.options["metric"], deviance)


def shortened(name: object, most: int = 60) -> str:
    """Return a name on one line, without its middle if it is too long: ends tell names apart."""
    text = " ".join(str(name).splitlines())
    if len(text) <= most:
        return text
    tail = max(most - 3, 3) // 3
    return f"{text[: max(most - 3 - tail, 1)]}...{text[-tail:]}"


def counted(count: int, noun: str) -> str:
    """Return a count with its noun."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def settings(options: Mapping[str, float]) -> str:
    """Return options as ``name = value``."""
    return ", ".join(f"{name} = {value:.4g}" for name, value in options.items())


def numbers(column: Iterable[float]) -> list[str]:
    """Format a column with its points aligned, and three significant digits or more in each."""
    values = list(column)
    sizes = [abs(value) for value in values if 1e-4 <= abs(value) < 1e7]
    decimals = max(2 - math.floor(math.log10(min(sizes, default=1))), int(max(sizes or [1]) < 1e3))
    if sizes and max(sizes) < 10:
        decimals = max(decimals, 4)
    return [_number(value, decimals) for value in values]


def _number(value: float, decimals: int) -> str:
    if np.isnan(value):
        return ""
    if value == 0:
        return "0"
    return f"{value:.{decimals}f}" if 1e-4 <= abs(value) < 1e7 else f"{value:.3e}"
