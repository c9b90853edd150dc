"""A factor's levels and contrasts, from the options of ``C``, ``factor`` and ``relevel``."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from patsy import ContrastMatrix, Poly, Treatment

from grpgmc.arrays import Matrix
from grpgmc.design import MISSING_LABEL
from grpgmc.errors import listed
from grpgmc.formula.builtin.functions import R_CONTRASTS, Option, Position
from grpgmc.inputs.columns import Label, plain, show

type Coding = Literal["numeric", "full", "reduced"]  # The last leaves out what a constant spans.

_MAX_CONTRAST_LEVELS = 500  # Such a contrast is a dense square matrix.


@dataclass(frozen=True)
class Contrast:
    """A matrix with a row per level, and the ending of each of its columns' names."""

    suffixes: tuple[str, ...]
    matrix: Matrix


class CodedLevels(NamedTuple):
    """The fields of a `Factor` that its options decide."""

    levels: tuple[Label, ...]
    reference: int
    contrasts: Mapping[Coding, Contrast]
    renamed: tuple[str, ...]


def code_levels(
    found: list[Label], tally: Mapping[Label, int], has_gaps: bool, options: Mapping[str, Option]
) -> tuple[CodedLevels, list[Label]]:
    """Choose a factor's coding. Also return its levels that have no rows."""
    declared = _declared(found, tally, options.get("levels"))
    names = _names(declared, options.get("labels"))
    if "ref" in options:
        wanted = plain(options["ref"])
        is_place = type(wanted) is int and 1 <= wanted <= len(declared)  # As in R.
        first = _reference(Position(wanted) if is_place else wanted, names, tally)
        names = {first: names[first]} | names
    used = [key for key in names if tally.get(key)]
    unused = [key for key in names if not tally.get(key)]
    contrast = _contrast(options)
    reference = 0
    contrasts: dict[Coding, Contrast] = {}
    if contrast is None or contrast is Treatment or type(contrast) is Treatment:
        wanted = plain(getattr(contrast, "reference", None))
        if wanted not in names and isinstance(wanted, int) and -len(names) <= wanted < len(names):
            wanted = Position(wanted + 1)  # As in patsy.
        reference = 0 if wanted is None else used.index(_reference(wanted, names, tally))
        levels = used + [None] * has_gaps
    else:  # Levels without rows go, unless the contrast was written for exactly those given.
        levels = list(names) if "levels" in options else used
        if len(levels) > 1:
            contrasts = _matrices(
                contrast, [names[k] for k in levels] if "labels" in options else levels
            )
    renamed = tuple(names.get(key, MISSING_LABEL) for key in levels) if "labels" in options else ()
    return CodedLevels(tuple(levels), reference, contrasts, renamed), unused


def _declared(found: list[Label], tally: Mapping[Label, int], given: Option) -> list[Label]:
    """Return the levels in order. As in R, the text "1" and the number 1 name the same level."""
    if given is None:
        return found
    known = {show(level): level for level in found} | {level: level for level in found}
    levels = dict.fromkeys(known.get(key, known.get(show(key), key)) for key in map(plain, given))
    if others := [key for key in found if tally[key] and key not in levels]:
        raise ValueError(f"the data has values that are not among its levels: {listed(others)}")
    return [level for level in levels if level is not None]


def _names(levels: list[Label], labels: Option) -> dict[Label, str]:
    if isinstance(labels, str):
        labels = [f"{labels}{place + 1}" for place in range(len(levels))]
    names = [show(plain(label)) for label in (levels if labels is None else labels)]
    if labels is not None and not len(set(names)) == len(names) == len(levels):
        raise ValueError(f"labels must give each of its {len(levels)} levels a name of its own")
    return dict(zip(levels, names, strict=True))


def _reference(wanted: Option, names: Mapping[Label, str], tally: Mapping[Label, int]) -> Label:
    """Find a level by its position, its name or its value."""
    if isinstance(wanted, Position):
        wanted = list(names)[wanted.place - 1] if wanted.place <= len(names) else wanted.place
    else:
        wanted = {name: level for level, name in names.items()}.get(show(wanted), wanted)
    if not tally.get(wanted):
        used = listed(level for level in names if tally.get(level))
        raise ValueError(f"the reference {wanted!r} is not among its levels, {used}")
    return wanted


def _contrast(options: Mapping[str, Option]) -> Option:
    """Return the contrast in one of patsy's forms. R also takes a function, or its name."""
    contrast = options.get("contrast", Poly if options.get("ordered") else None)
    if "base" in options:
        return R_CONTRASTS["contr.treatment"](base=options["base"])
    if isinstance(contrast, str):
        name = "contr." + contrast.removeprefix("contr.")
        if name not in R_CONTRASTS:
            raise ValueError(f"the contrast {contrast!r} is not one of {listed(R_CONTRASTS)}")
        contrast = R_CONTRASTS[name]
    return contrast() if any(contrast is known for known in R_CONTRASTS.values()) else contrast


def _matrices(contrast: Option, levels: list[Label]) -> dict[Coding, Contrast]:
    if len(levels) > _MAX_CONTRAST_LEVELS:
        raise ValueError(
            f"it has {len(levels):,} levels, and contrasts other than Treatment take at most "
            f"{_MAX_CONTRAST_LEVELS}. Use the default contrast"
        )
    if isinstance(contrast, type):
        contrast = contrast()
    if hasattr(contrast, "code_with_intercept"):
        full = contrast.code_with_intercept(levels)
        reduced = contrast.code_without_intercept(levels)
    elif isinstance(contrast, ContrastMatrix):
        full = reduced = contrast
    else:
        matrix = np.asarray(contrast, dtype=float)
        full = reduced = ContrastMatrix(matrix, [f"[custom{k}]" for k in range(matrix.shape[1])])
    return {"full": _checked(full, len(levels)), "reduced": _checked(reduced, len(levels))}


def _checked(contrast: ContrastMatrix, count: int) -> Contrast:
    matrix = np.array(contrast.matrix, dtype=float)
    if len(matrix) != count or not matrix.size or not np.isfinite(matrix).all():
        raise ValueError(f"its contrast needs a row of numbers for each of {count} levels")
    return Contrast(tuple(map(str, contrast.column_suffixes)), matrix)
