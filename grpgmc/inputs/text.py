"""Text that was probably not meant as a factor."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping

import numpy as np

from grpgmc.arrays import Vector
from grpgmc.errors import listed, warn
from grpgmc.inputs.columns import Column, Label

_PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
# Also with decimal commas, thousands separators, currencies, percentages and detection limits.
_WRITTEN_NUMBER = re.compile(r"[-+−(<>'$€£¥\s]*[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?[-%)$€£¥\s]*")
_BAND = re.compile(r"\d+ ?(\+|(-|–|to) ?\d+|(or|and) \w+)|([<>]=?|[≤≥]) ?\d+")
_MOST_COUNTS = 12  # Beside larger exact numbers, "90+" is a ceiling and not a band.
# With 9 different values in 10 rows, from 10 rows up, nearly every level would fit one row.
_IDENTIFIER_SHARE = 0.9
_IDENTIFIER_ROWS = 10


def refuse_numbers_as_text(tally: Mapping[Label, int], what: str, otherwise: str = "") -> None:
    """Raise if most values are numbers that were read as text."""
    tally = {str(label): count for label, count in tally.items() if count}
    total = sum(tally.values())
    numeric = sum(count for label, count in tally.items() if _WRITTEN_NUMBER.fullmatch(label))
    if 2 * numeric <= total or _are_bands(tally):
        return
    odd = [label for label in tally if not _PLAIN_NUMBER.fullmatch(label)]
    example = f"not plain numbers: {listed(odd, 3)}" if odd else f"such as {listed(tally, 3)}"
    raise ValueError(
        f"{what} is text, but {numeric:,} of its {total:,} values look like numbers ({example}). "
        "Convert it with pd.to_numeric, or read the file with the right decimal=, thousands= "
        f"or na_values={otherwise}."
    )


def _are_bands(labels: Collection[str]) -> bool:
    """Recognise "<25", "25-29", ">35", and a few counts beside a band, as in "0", "1", "2+"."""
    exact = [key for key in labels if _WRITTEN_NUMBER.fullmatch(key) and key[0] not in "<>"]
    are_counts = all(key.isdecimal() and int(key) <= _MOST_COUNTS for key in exact)
    return not exact or (are_counts and any(map(_BAND.fullmatch, labels)))


def refuse_identifier(tally: Mapping[Label, int], what: str, otherwise: str) -> None:
    """Raise if nearly every row has a value of its own."""
    total = sum(tally.values())
    distinct = [label for label in tally if tally[label]]
    if total >= _IDENTIFIER_ROWS and len(distinct) >= _IDENTIFIER_SHARE * total:
        raise ValueError(
            f"{what} looks like an identifier: {len(distinct):,} different values in {total:,} "
            f"rows ({listed(distinct, 3)}). Leave it out of the formula{otherwise}."
        )


def warn_of_case(levels: tuple[Label, ...], what: str) -> None:
    """Warn of levels that differ only by letter case, width or a final full stop."""
    spellings = defaultdict(list)
    for level in levels:
        if isinstance(level, str):
            spellings[unicodedata.normalize("NFKC", level).casefold().removesuffix(".")].append(
                level
            )
    alike = [level for group in spellings.values() if len(group) > 1 for level in group]
    if alike:
        warn(
            f"{what} has levels that differ only by letter case, width or a final full stop: "
            f"{listed(alike, 8)}. They are kept apart; if they mean the same, merge them, "
            "as with .str.lower() or .replace()."
        )


def as_numbers(column: Column, what: str, advice: str = "Convert it to numbers.") -> Vector:
    """Return a column of numbers or booleans as floats, or say what it holds instead."""
    if column.kind in ("number", "boolean"):
        return column.floats()
    if column.missing().all():
        return np.full(len(column.values), np.nan)
    if column.kind == "text":
        refuse_numbers_as_text(column.tally(), what)
    holds = {"text": "text", "category": "categories", "time": "dates or times"}[column.kind]
    raise ValueError(
        f"{what} must be numeric, but holds {holds} ({listed(column.levels, 3)}). {advice}"
    )
