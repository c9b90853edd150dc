"""Evaluating a formula's expressions on rows."""

import ast
import builtins
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from grpgmc.formula.chunks import Chunk
from grpgmc.formula.expressions import CONTRASTS, FUNCTIONS, TYPES, Expression, called
from grpgmc.formula.programs import compiled, forbidden, split_arguments
from grpgmc.formula.splines import Constants
from grpgmc.formula.summaries import Learner, Query
from grpgmc.formula.transforms import TRANSFORMS
from grpgmc.inputs.columns import Column, clean
from grpgmc.inputs.text import as_numbers, refuse_numbers_as_text

_PROBED_ROWS = 200


class FormulaError(ValueError):
    """An error that already names its expression."""


@contextmanager
def blaming(label: str) -> Iterator[None]:
    """Report whatever goes wrong in the user's code as an error in that part of the formula."""
    try:
        with np.errstate(all="ignore"):
            yield
    except FormulaError:
        raise
    except Exception as error:
        reason = str(error).rstrip(".")
        if not isinstance(error, ValueError):
            reason = f"{type(error).__name__}: {reason}"
        raise FormulaError(f"cannot evaluate {label}: {reason}.") from error


@dataclass(frozen=True)
class Evaluator:
    """The constants that transforms have learnt, and the caller's functions."""

    objects: Mapping[str, Any]
    constants: dict[str, Constants] = field(default_factory=dict)  # By the code of each call.
    trusted: bool = True  # False for code that was read from a file.

    def __reduce__(self) -> tuple[Any, ...]:
        # Plain pickle refuses modules, lambdas and local functions.
        return _unpickle, (cloudpickle.dumps(self.objects), self.constants, self.trusted)

    def column(self, expression: Expression, chunk: Chunk) -> Column:
        """Evaluate on complete rows. Numbers are finite, and may have several columns."""
        if expression.is_column:
            return chunk.columns[expression.variables[0]]
        if expression.code not in chunk.evaluated:
            with blaming(expression.label):
                value = self.run(expression, chunk)
                chunk.evaluated[expression.code] = _checked(value, expression, chunk)
        return chunk.evaluated[expression.code]

    def run(self, expression: Expression, chunk: Chunk) -> Any:
        if not self.trusted and (piece := forbidden(expression.tree(), self.objects)):
            advice = f"Pass it to load, as in env={{{piece!r}: …}}"
            if not piece.replace(".", "_").isidentifier():
                advice = "Fit again with that code inside a function, and pass the function in env="
            raise ValueError(
                f"it uses {piece}, and a loaded fit runs only built-in formula functions. {advice}"
            )
        namespace = {
            **FUNCTIONS,
            **CONTRASTS,
            **TYPES,
            **_with_dotted_names(self.objects, self.trusted),
            "np": np,
            "Q": partial(_series, chunk),
            "_transform": self._transform,
            "_operand": _operand,
            "__builtins__": builtins if self.trusted else {"__import__": __import__},
        }
        try:
            return eval(compiled(expression.code), namespace)
        except Exception:
            _blame_text(expression, chunk)
            raise

    def option(self, node: ast.expr, whole: Chunk | None) -> Any:
        """Evaluate an option. It can depend on the rows only if they are all in memory."""
        if isinstance(node, ast.Constant):
            return node.value
        expression = Expression.of_tree(node, "")
        if whole is None and expression.variables:
            raise ValueError("with Dask data its options cannot depend on a column; give numbers")
        return self.run(expression, whole or Chunk(0, {}))

    def learn_transform(self, call: ast.Call, label: str, whole: Chunk | None) -> Learner[None]:
        """Learn and keep one call's constants. Calls inside it must have been learnt."""
        name, (inputs, options) = str(called(call)), split_arguments(call)
        expressions = [Expression.of_tree(node, label) for node in inputs]
        with blaming(label):
            if not inputs:
                raise ValueError(f"{name}() needs a variable as its first argument")
            keywords = {str(word.arg): self.option(word.value, whole) for word in call.keywords}
            values = [self.option(node, whole) for node in options]
            try:
                learner = TRANSFORMS[name].learn(*values, **keywords)
            except TypeError as error:
                reason = str(error).partition("() ")[2]
                raise ValueError(f"{name}() {reason}") from None
        answer = None
        while True:
            with blaming(label):
                try:
                    query = learner.send(answer)
                except StopIteration as finished:
                    self.constants[ast.unparse(call)] = finished.value
                    return
            answer = yield Query(partial(self._summarise, query, name, expressions), query.merge)

    def depends_on_rows(self, expression: Expression, chunk: Chunk) -> bool:
        """Say whether some row's value changes when other rows are taken away."""
        if expression.is_column or _is_transform_of_column(expression.tree()):
            return False
        whole = self.column(expression, chunk)
        columns = [whole, *(chunk.columns[name] for name in expression.variables)]
        for rows in _probes(chunk.count, columns):
            try:
                part = self.column(expression, chunk.take(rows, expression.variables))
            except ValueError:
                return True
            if not _agree(whole.take(rows), part):
                return True
        return False

    def _summarise(self, query: Query, name: str, inputs: list[Expression], chunk: Chunk) -> Any:
        with blaming(inputs[0].label):
            return query.summarise(*(_input(name, self.column(part, chunk)) for part in inputs))

    def _transform(self, name: str, key: str, *values: Any) -> Any:
        inputs = (_input(name, _as_column(value)) for value in values)
        return TRANSFORMS[name].apply(*inputs, **self.constants[key])


def _unpickle(objects: bytes, constants: dict[str, Constants], trusted: bool) -> Evaluator:
    return Evaluator(cloudpickle.loads(objects), constants, trusted)


class _Namespace:
    """Stands in for a module of which the user has passed single functions."""


def _with_dotted_names(objects: Mapping[str, Any], trusted: bool) -> Mapping[str, Any]:
    """Let ``{"pd.cut": pd.cut}`` serve the code ``pd.cut(…)``."""
    if trusted:
        return objects
    root = _Namespace()
    for path in sorted(objects, key=len, reverse=True):
        *modules, name = path.split(".")
        holder = root
        for module in modules:
            holder = vars(holder).setdefault(module, _Namespace())
        vars(holder).setdefault(name, objects[path])
    return vars(root)


def _series(chunk: Chunk, name: Hashable) -> pd.Series:
    return pd.Series(chunk.columns[name].array(), name=name, copy=False)


def _operand(value: Any, operator: str) -> Any:
    """Make arithmetic numeric: numpy adds booleans as 'or', and Python multiplies text."""
    if isinstance(value, pd.Series | np.ndarray):
        if value.dtype.kind in "biu":
            return value.astype(np.float64)
        if operator == "Add" or value.dtype.kind in "fmM":
            return value
        return as_numbers(_as_column(value), "an operand")
    if isinstance(value, str | bytes | list | tuple) and operator != "Add":
        raise ValueError("text and lists cannot be used in arithmetic")
    return float(value) if operator == "Pow" and isinstance(value, int) else value


def _as_column(value: Any) -> Column:
    if np.ndim(value) == 2 and np.shape(value)[1] > 1:
        return Column(
            "number", np.asarray(value).astype(np.float64, casting="same_kind", copy=False)
        )
    return clean(value, "its result")


def _input(name: str, column: Column) -> np.ndarray:
    values = as_numbers(column, f"the variable in {name}()")
    if values.ndim > 1 and not TRANSFORMS[name].takes_matrix:
        raise ValueError(f"{name}() takes one column, but was given {values.shape[1]}")
    return values


def _checked(value: Any, expression: Expression, chunk: Chunk) -> Column:
    column = _as_column(value)
    if len(column.values) != chunk.count:
        raise ValueError(f"it gives {len(column.values):,} values for {chunk.count:,} rows")
    bad = ~np.isfinite(column.values) if column.kind == "number" else column.missing()
    if bad.any():
        rows = np.flatnonzero(bad.reshape(chunk.count, -1).any(axis=1))
        result = column.values[bad][0] if column.kind == "number" else "a missing value"
        first = chunk.take(rows[:1], expression.variables).columns
        where = ", ".join(f"{name} is {values.array()[0]}" for name, values in first.items())
        raise ValueError(
            f"it gives {result} in {len(rows):,} rows, as where {where or 'it is first used'}. "
            "Change the expression, or leave those rows out"
        )
    return column


def _blame_text(expression: Expression, chunk: Chunk) -> None:
    for name in expression.variables:
        if chunk.columns[name].kind == "text":
            refuse_numbers_as_text(chunk.columns[name].tally(), f"column {name!r}")


def _is_transform_of_column(tree: ast.expr) -> bool:
    if not isinstance(tree, ast.Call) or called(tree) not in TRANSFORMS:
        return False
    return all(called(node) == "Q" for node in split_arguments(tree)[0])


def _probes(count: int, columns: list[Column]) -> Iterator[np.ndarray]:
    """Yield a scattered subset backwards, then single rows: the ends and the extremes."""
    yield np.arange(count)[:: -max(2, count // _PROBED_ROWS)]
    singles = {0, count - 1}
    for column in columns[:4]:
        values = column.values.reshape(count, -1)[:, 0]
        singles |= {int(values.argmin()), int(values.argmax())}
    for row in sorted(singles):
        yield np.array([row])


def _agree(whole: Column, part: Column) -> bool:
    if whole.kind != "number" or part.kind != "number":
        if whole.values.ndim > 1 or part.values.ndim > 1:
            return False
        left, right = whole.coded(), part.coded()
        pairs = zip(left.values, right.values, strict=True)
        return all(left.levels[a] == right.levels[b] for a, b in pairs)
    if whole.values.shape != part.values.shape:
        return False
    gap = np.abs(whole.floats() - part.floats()).max()
    return bool(gap <= 1e-10 * np.abs(whole.values).max())
