"""What each operand of a term turns out to be: numbers, or levels and their contrasts."""

import ast
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from grpgmc.design import MISSING_LABEL
from grpgmc.errors import listed
from grpgmc.formula.builtin.summaries import Learner, Query
from grpgmc.formula.coding.levels import Coding, Contrast, code_levels
from grpgmc.formula.evaluate.chunks import Chunk
from grpgmc.formula.evaluate.evaluator import Evaluator, blaming
from grpgmc.formula.evaluate.probing import depends_on_rows
from grpgmc.formula.parse.expressions import Expression, called
from grpgmc.inputs.columns import Column, Label, in_order, show
from grpgmc.inputs.filling import ROWS_FOR_AN_INDICATOR
from grpgmc.inputs.text import as_numbers, refuse_identifier, refuse_numbers_as_text, warn_of_case

# In the place of a level's position.
MISSING = -1
UNSEEN = -2
_MAX_LEVELS = 1_000_000  # Over partitions, whose levels must all fit in memory.
_OPTIONS = {
    "C": ("contrast", "levels", "base"),
    "factor": ("levels", "labels", "ordered"),
    "relevel": ("ref",),
    "I": (),
}


@dataclass(frozen=True)
class Factor:
    """An operand. Without ``contrasts``, levels are coded by indicators and need no matrix."""

    expression: Expression
    width: int = 1  # Of a numeric operand.
    levels: tuple[Label, ...] = ()  # The last is None if missing values are a level.
    reference: int = 0
    contrasts: Mapping[Coding, Contrast] = field(default_factory=dict)
    depends_on_rows: bool = False
    renamed: tuple[str, ...] = ()  # The levels' names, if the formula gives them.
    limits: tuple[float, float] | None = None  # The range to which a variable of s() is held.

    @property
    def identity(self) -> tuple[str, bool]:
        """What ``f`` and ``C(f)`` have in common, and the number ``k`` and ``C(k)`` do not."""
        return self.expression.code, bool(self.levels)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """The levels as they appear in the columns' names."""
        return self.renamed or tuple(
            MISSING_LABEL if key is None else show(key) for key in self.levels
        )

    def size(self, coding: Coding) -> int:
        """Count the columns. A lone level keeps one, of zeros, so that its term stays listed."""
        if self.contrasts:
            return len(self.contrasts[coding].suffixes)
        if not self.levels:
            return self.width
        return max(len(self.levels) - (coding == "reduced"), 1)

    def names(self, coding: Coding) -> list[str]:
        label = self.expression.label
        if self.contrasts:
            return [label + suffix for suffix in self.contrasts[coding].suffixes]
        if not self.levels:
            return [label] if self.width == 1 else [f"{label}[{i}]" for i in range(self.width)]
        if coding == "full" or len(self.levels) == 1:
            return [f"{label}[{name}]" for name in self.labels]
        others = self.labels[: self.reference] + self.labels[self.reference + 1 :]
        return [f"{label}[T.{name}]" for name in others]

    def indicator_columns(self, coding: Coding) -> np.ndarray:
        """Return the column in which each level has its 1, or -1."""
        columns = np.arange(len(self.levels))
        if coding == "reduced":
            columns[self.reference :] -= 1
            columns[self.reference] = -1
        return columns

    @cached_property
    def _positions(self) -> dict[Label, int]:
        return {level: code for code, level in enumerate(self.levels)}

    def values(self, column: Column) -> np.ndarray:
        """Return the numbers as a matrix, or each row's position among the training levels."""
        label = self.expression.label
        if not self.levels:
            return self.numbers(column).clip(*self.limits) if self.limits else self.numbers(column)
        column = _coded(column, label)
        if column.levels == self.levels:
            return column.values
        positions = [self._positions.get(level, UNSEEN) for level in column.levels]
        return np.array([*positions, self._positions.get(None, MISSING)])[column.values]

    def numbers(self, column: Column) -> np.ndarray:
        """Return a numeric operand's columns, also where they lie beyond its limits."""
        label = self.expression.label
        if column.missing().all():
            return np.full((len(column.values), self.width), np.nan)
        numbers = as_numbers(column, label).reshape(len(column.values), -1)
        if numbers.shape[1] != self.width:
            raise ValueError(f"{label} gives {numbers.shape[1]} columns, not {self.width}.")
        return numbers

    def unseen(self, column: Column) -> str:
        """Describe the levels that had no rows in the fit. The text is empty if there are none."""
        label = self.expression.label
        tally = _coded(column, label).tally()
        new = {key: count for key, count in tally.items() if count and key not in self._positions}
        if not new:
            return ""
        known = listed(key for key in self.levels if key is not None)
        return (
            f"{label} has levels that the fit has not seen: {listed(new)}, in "
            f"{sum(new.values()):,} of its rows. It knows {known}."
        )


class Learnt(NamedTuple):
    """An operand, with what the training rows show of its levels."""

    factor: Factor
    tally: Mapping[Label, int]
    unused: list[Label]
    mass: Mapping[Label, float]  # Each level's weight.


@dataclass(frozen=True)
class _Profile:
    """What one piece of the rows shows of an operand. Its kind is empty if it has no values."""

    kind: str
    width: int
    tally: dict[Label, int]
    mass: dict[Label, float]  # The weight of each level, and under None of any missing rows.
    gaps: int  # The number of those rows.
    depends_on_rows: bool


def unwrap(expression: Expression) -> tuple[Expression, dict[str, ast.expr] | None]:
    """Strip ``C()`` and its kin. Return what is inside, and their options if it is a factor."""
    if expression.is_column:
        return expression, None
    tree = expression.tree()
    options = None
    while isinstance(tree, ast.Call) and (name := called(tree)) in _OPTIONS:
        allowed = _OPTIONS[str(name)]
        given = dict(zip(allowed, tree.args[1:], strict=False))
        given |= {str(word.arg): word.value for word in tree.keywords}
        if not 1 <= len(tree.args) <= 1 + len(allowed) or not set(given) <= set(allowed):
            usage = ", ".join(["x", *(f"{option}=…" for option in allowed)])
            raise ValueError(f"cannot evaluate {expression.label}: write it as {name}({usage}).")
        tree = tree.args[0]
        options = options if name == "I" else given | (options or {})
    return Expression.of_tree(tree, expression.label), options


def learn_factor(
    expression: Expression, evaluator: Evaluator, whole: Chunk | None, earlier: Factor | None
) -> Learner[Learnt]:
    """Learn an operand's levels or width. ``earlier`` is what it was on all rows, in a repeat."""
    inner, wrapper = unwrap(expression)
    with blaming(expression.label):
        options = {name: evaluator.option(node, whole) for name, node in (wrapper or {}).items()}
    profile = yield Query(
        partial(_profile, inner, wrapper is not None, evaluator), partial(_merge, expression.label)
    )
    factor = Factor(inner, profile.width, depends_on_rows=profile.depends_on_rows)
    if not profile.tally:
        return Learnt(earlier if earlier and not profile.kind else factor, {}, [], {})
    found = list(profile.tally) if profile.kind == "category" else in_order(profile.tally)
    is_repeat = whole is not None and whole.is_drawn  # The data was judged on all its rows.
    if wrapper is None and not is_repeat:
        _refuse_accidents(profile, inner)
    try:
        with blaming(expression.label):
            has_level = profile.gaps >= ROWS_FOR_AN_INDICATOR
            coding, unused = code_levels(found, profile.tally, has_level, options)
    except ValueError:
        if earlier is None:
            raise
        return Learnt(
            earlier, profile.tally, [], profile.mass
        )  # As when its reference has no rows.
    if not is_repeat:
        warn_of_case(coding.levels, expression.label)
    unused = [] if profile.kind == "boolean" else unused
    return Learnt(replace(factor, **coding._asdict()), profile.tally, unused, profile.mass)


def _coded(column: Column, label: str) -> Column:
    if column.values.ndim > 1:
        raise ValueError(f"{label} has several columns, so it cannot be a factor.")
    return column.coded()


def _profile(inner: Expression, wrapped: bool, evaluator: Evaluator, chunk: Chunk) -> _Profile:
    column = evaluator.column(inner, chunk)
    depends = depends_on_rows(evaluator, inner, chunk)
    gaps = column.missing()
    mass = {None: float(chunk.row_weights()[gaps].sum())} if gaps.any() else {}
    lacking = int(gaps.sum())
    if gaps.all():
        return _Profile("", 1, {}, mass, lacking, depends)
    if column.kind == "number" and not wrapped:
        return _Profile("number", column.values.size // chunk.count, {}, mass, lacking, depends)
    coded = _coded(column, inner.label)
    tally = coded.tally()
    mass |= tally if chunk.weights is None else coded.tally(chunk.weights)
    if column.kind not in ("category", "boolean"):
        tally = {level: count for level, count in tally.items() if count}
    return _Profile(column.kind, 1, tally, mass, lacking, depends)


def _merge(label: str, left: _Profile, right: _Profile) -> _Profile:
    if left.kind and right.kind and (left.kind, left.width) != (right.kind, right.width):
        raise ValueError(f"{label} has different types in different partitions. Give it one dtype.")
    tally = Counter(left.tally)
    mass = Counter(left.mass)
    tally.update(right.tally)
    mass.update(right.mass)
    if len(tally) > _MAX_LEVELS:
        raise ValueError(f"{label} has more than {_MAX_LEVELS:,} levels. Leave it out.")
    depends = left.depends_on_rows or right.depends_on_rows
    return _Profile(
        left.kind or right.kind,
        max(left.width, right.width),
        tally,
        dict(mass),
        left.gaps + right.gaps,
        depends,
    )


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
