"""Names and numbers as summaries and plots show them. All wording here is ASCII."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import takewhile

import numpy as np

from grpgmc.effect_tables import Effect
from grpgmc.record import Record

_METRICS = {
    "mae": "MAE",
    "auc": "1 - AUC",
    "error": "error rate",
    "brier": "Brier score",
    "concordance": "1 - concordance",
}


def metric_name(record: Record) -> str:
    """Return what the cross-validation error measures."""
    family = record.family
    is_scaled = record.layout.outputs and record.options.standardize and family.is_quadratic
    deviance = "scaled " * bool(is_scaled) + family.deviance_name
    return _METRICS.get(record.options.metric, deviance)


def effect_name(effect: Effect) -> str:
    """Return what an effect is called in a plot. A pair needs no s()."""
    if effect.kind == "surface":
        return " : ".join(nodes.name for nodes in effect.nodes)
    if isinstance(effect.label, str):
        return effect.label
    return f"Group {effect.label}"


def effect_scale(record: Record) -> str:
    """Return the words that follow "effect" on an axis."""
    if record.layout.outputs and record.family.is_quadratic:
        return ", in s.d. of the response"
    return f" on {record.family.link_name or shortened(record.layout.response, 20)}"


def shortened(name: object, most: int = 60) -> str:
    """Return a name on one line, without its middle if it is too long: ends tell names apart."""
    text = " ".join(str(name).splitlines())
    if len(text) <= most:
        return text
    tail = max(most - 3, 3) // 3
    return f"{text[: max(most - 3 - tail, 1)]}...{text[-tail:]}"


def shortened_apart(names: Iterable[object], most: int) -> list[str]:
    """Shorten names so that those that differ still do: they lose what they begin with alike."""
    texts = [" ".join(str(name).splitlines()) for name in names]
    sharing = defaultdict(list)
    for text in dict.fromkeys(texts):
        sharing[shortened(text, most)].append(text)
    short = dict[str, str]()
    for label, alike in sharing.items():
        shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*alike, strict=False))
        start = len(list(shared))
        if len(alike) == 1 or start < 4:  # An ellipsis would save nothing.
            short |= dict(zip(alike, [label] if len(alike) == 1 else alike, strict=True))
            continue
        head = alike[0][: min(start - 3, max(most // 4, 1))]
        rests = shortened_apart([text[start:] for text in alike], max(most - len(head), 14))
        short |= {text: f"{head}...{rest}" for text, rest in zip(alike, rests, strict=True)}
    return [short[text] for text in texts] if len(set(short.values())) == len(short) else texts


def counted(count: int, noun: str) -> str:
    """Return a count with its noun."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def settings(options: Mapping[str, object]) -> str:
    """Return options as ``name = value``."""
    return ", ".join(
        f"{name} = {f'{value:.4g}' if isinstance(value, float) else value}"
        for name, value in options.items()
    )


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
