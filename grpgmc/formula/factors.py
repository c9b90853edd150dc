"""What each operand of a term turns out to be: numbers, or levels and their contrasts."""

import ast
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from patsy import Treatment
from patsy.contrasts import code_contrast_matrix

from grpgmc.arrays import Matrix
from grpgmc.errors import listed
from grpgmc.formula.chunks import Chunk
from grpgmc.formula.evaluation import Evaluator, blaming
from grpgmc.formula.expressions import Expression, called
from grpgmc.formula.summaries import Learner, Query
from grpgmc.inputs.columns import Column, in_order, plain, show
from grpgmc.inputs.text import as_numbers, refuse_identifier, refuse_numbers_as_text, warn_of_case

_MAX_LEVELS = 1_000_000
_MAX_CONTRAST_LEVELS = 500
_OPTIONS = {"C": ("contrast", "levels"), "factor": ("levels",), "relevel": ("ref",), "I": ()}


class UnseenLevelsError(ValueError):
    """New rows have levels for which there is no coefficient."""

    def __str__(self) -> str:
        return "\n".join([*self.args[0], "Recode those rows, or set them to missing to get NaN."])


@dataclass(frozen=True)
class Contrast:
    """A matrix with a row per level, and the ending of each of its columns' names."""

    suffixes: tuple[str, ...]
    matrix: Matrix


@dataclass(frozen=True)
class Factor:
    """An operand. Without ``contrasts``, levels are coded by indicators and need no matrix."""

    expression: Expression
    width: int = 1  # Of a numeric operand.
    levels: tuple[Any, ...] = ()
    reference: int = 0
    contrasts: Mapping[str, Contrast] = field(default_factory=dict)  # For "full" and "reduced".
    depends_on_rows: bool = False

    def size(self, coding: str) -> int:
        """Count the columns. A lone level keeps one, of zeros, so that its term stays listed."""
        if self.contrasts:
            return len(self.contrasts[coding].suffixes)
        if not self.levels:
            return self.width
        return max(len(self.levels) - (coding == "reduced"), 1)

    def names(self, coding: str) -> list[str]:
        label = self.expression.label
        if self.contrasts:
            return [label + suffix for suffix in self.contrasts[coding].suffixes]
        if not self.levels:
            return [label] if self.width == 1 else [f"{label}[{i}]" for i in range(self.width)]
        if coding == "full" or len(self.levels) == 1:
            return [f"{label}[{show(level)}]" for level in self.levels]
        others = self.levels[: self.reference] + self.levels[self.reference + 1 :]
        return [f"{label}[T.{show(level)}]" for level in others]

    def indicator_columns(self, coding: str) -> np.ndarray:
        """Return the column in which each level has its 1, or -1."""
        columns = np.arange(len(self.levels))
        if coding == "reduced":
            columns[self.reference :] -= 1
            columns[self.reference] = -1
        return columns

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return {level: code for code, level in enumerate(self.levels)}

    def values(self, column: Column) -> np.ndarray:
        """Return the numbers as a matrix, or each row's position among the training levels."""
        label = self.expression.label
        if not self.levels:
            numbers = as_numbers(column, label).reshape(len(column.values), -1)
            if numbers.shape[1] != self.width:
                raise ValueError(f"{label} gives {numbers.shape[1]} columns, not {self.width}.")
            return numbers
        column = _coded(column, label)
        if column.levels == self.levels:
            return column.values
        codes = column.codes_among(self._positions)
        if codes.min() < 0:
            raise UnseenLevelsError([self.unseen(column)])
        return codes

    def unseen(self, column: Column) -> str:
        """Describe the levels that had no rows in the fit. The text is empty if there are none."""
        label = self.expression.label
        tally = _coded(column, label).tally()
        new = {key: count for key, count in tally.items() if count and key not in self._positions}
        if not new:
            return ""
        return (
            f"{label} has levels that the fit has not seen: {listed(new)}, in "
            f"{sum(new.values()):,} of its rows. It knows {listed(self.levels)}."
        )


@dataclass(frozen=True)
class _Profile:
    """What one piece of the rows shows of an operand."""

    kind: str
    width: int
    tally: dict[Any, int]
    depends_on_rows: bool


def unwrap(expression: Expression) -> tuple[Expression, dict[str, ast.expr] | None]:
    """Strip ``C()`` and its kin. Return what is inside, and their options if it is a factor."""
    if expression.is_column:
        return expression, None
    tree, options = expression.tree(), None
    while isinstance(tree, ast.Call) and (name := called(tree)) in _OPTIONS:
        allowed = _OPTIONS[str(name)]
        given = dict(zip(allowed, tree.args[1:], strict=False))
        given |= {str(word.arg): word.value for word in tree.keywords}
        if not 1 <= len(tree.args) <= 1 + len(allowed) or not set(given) <= set(allowed):
            usage = ", ".join(["x", *(f"{option}=…" for option in allowed)])
            raise ValueError(f"cannot evaluate {expression.label}: write it as {name}({usage}).")
        tree, options = tree.args[0], options if name == "I" else given | (options or {})
    return Expression.of_tree(tree, expression.label), options


def learn_factor(
    expression: Expression, evaluator: Evaluator, whole: Chunk | None
) -> Learner[tuple[Factor, list[Any]]]:
    """Learn an operand's levels or width. Also return its levels that have no rows."""
    inner, wrapper = unwrap(expression)
    with blaming(expression.label):
        options = {name: evaluator.option(node, whole) for name, node in (wrapper or {}).items()}
    profile = yield Query(
        partial(_profile, inner, wrapper is not None, evaluator), partial(_merge, expression.label)
    )
    factor = Factor(inner, profile.width, depends_on_rows=profile.depends_on_rows)
    if not profile.tally:
        return factor, []
    if wrapper is None:
        _refuse_accidents(profile, inner)
    with blaming(expression.label):
        declared = _declared_levels(profile, options.get("levels"))
        contrast = Treatment(options["ref"]) if "ref" in options else options.get("contrast")
        factor = _with_levels(factor, declared, profile.tally, contrast, "levels" in options)
    warn_of_case(factor.levels, expression.label)
    unused = [level for level in declared if not profile.tally.get(level)]
    return factor, [] if profile.kind == "boolean" else unused


def _coded(column: Column, label: str) -> Column:
    if column.values.ndim > 1:
        raise ValueError(f"{label} has several columns, so it cannot be a factor.")
    return column.coded()


def _profile(inner: Expression, wrapped: bool, evaluator: Evaluator, chunk: Chunk) -> _Profile:
    column = evaluator.column(inner, chunk)
    depends = evaluator.depends_on_rows(inner, chunk)
    if column.kind == "number" and not wrapped:
        return _Profile("number", column.values.size // chunk.count, {}, depends)
    tally = _coded(column, inner.label).tally()
    if column.kind != "category":
        tally = {
            level: count for level, count in tally.items() if count or column.kind == "boolean"
        }
    return _Profile(column.kind, 1, tally, depends)


def _merge(label: str, left: _Profile, right: _Profile) -> _Profile:
    if (left.kind, left.width) != (right.kind, right.width):
        raise ValueError(f"{label} has different types in different partitions. Give it one dtype.")
    tally = Counter(left.tally)
    tally.update(right.tally)
    if len(tally) > _MAX_LEVELS:
        raise ValueError(f"{label} has more than {_MAX_LEVELS:,} levels. Leave it out.")
    return _Profile(left.kind, left.width, tally, left.depends_on_rows or right.depends_on_rows)


def _refuse_accidents(profile: _Profile, inner: Expression) -> None:
    """Refuse text and dates that would become a factor without having been asked to."""
    what = f"column {inner.variables[0]!r}" if inner.is_column else inner.label
    otherwise = f", or write C({inner.label}) to treat it as a factor"
    if profile.kind == "time":
        raise ValueError(
            f"{what} holds dates or times ({listed(profile.tally, 2)}). "
            f"Convert it to a number, such as days since the start{otherwise}."
        )
    if profile.kind == "text":
        refuse_numbers_as_text(profile.tally, what, otherwise)
        refuse_identifier(profile.tally, what, otherwise)


def _declared_levels(profile: _Profile, given: Any) -> list[Any]:
    if given is None:
        return list(profile.tally) if profile.kind == "category" else in_order(profile.tally)
    levels = dict.fromkeys(map(plain, given))
    if others := [key for key, count in profile.tally.items() if count and key not in levels]:
        raise ValueError(f"the data has values that are not among its levels: {listed(others)}")
    return list(levels)


def _with_levels(
    factor: Factor, declared: list[Any], tally: Mapping[Any, int], contrast: Any, explicit: bool
) -> Factor:
    """Drop levels without rows, unless a contrast was written for exactly the levels given."""
    used = [level for level in declared if tally.get(level)]
    if contrast is None or contrast is Treatment or type(contrast) is Treatment:
        reference = _reference(getattr(contrast, "reference", None), declared, used)
        return replace(factor, levels=tuple(used), reference=reference)
    levels = declared if explicit else used
    if len(levels) == 1:
        return replace(factor, levels=tuple(levels))
    if len(levels) > _MAX_CONTRAST_LEVELS:
        raise ValueError(
            f"it has {len(levels):,} levels, and contrasts other than Treatment take at most "
            f"{_MAX_CONTRAST_LEVELS}. Use the default contrast"
        )
    contrasts = {}
    for coding in ("full", "reduced"):
        coded = code_contrast_matrix(coding == "full", levels, contrast)
        matrix = np.array(coded.matrix, dtype=float)
        if len(matrix) != len(levels) or not matrix.size or not np.isfinite(matrix).all():
            raise ValueError(
                f"its contrast needs a row of numbers for each of {len(levels)} levels"
            )
        contrasts[coding] = Contrast(tuple(map(str, coded.column_suffixes)), matrix)
    return replace(factor, levels=tuple(levels), contrasts=contrasts)


def _reference(wanted: Any, declared: list[Any], used: list[Any]) -> int:
    """As in patsy, a whole number that is not itself a level is a position."""
    if wanted is None:
        return 0
    wanted = plain(wanted)
    if (
        wanted not in declared
        and isinstance(wanted, int)
        and -len(declared) <= wanted < len(declared)
    ):
        wanted = declared[wanted]
    if wanted not in used:
        raise ValueError(f"the reference {wanted!r} is not among its levels, {listed(used)}")
    return used.index(wanted)
