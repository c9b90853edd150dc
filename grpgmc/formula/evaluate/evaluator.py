"""Evaluating a formula's expressions on rows."""

import ast
import builtins
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial

import cloudpickle
import numpy as np

from grpgmc.arrays import Mask
from grpgmc.formula.builtin.functions import CONTRASTS, FUNCTIONS, TYPES, Operand, Option, counted
from grpgmc.formula.builtin.summaries import Answer, Learner, Query, unless_empty
from grpgmc.formula.builtin.transforms import TRANSFORMS
from grpgmc.formula.evaluate import operands
from grpgmc.formula.evaluate.chunks import Chunk
from grpgmc.formula.evaluate.needs import Needs
from grpgmc.formula.evaluate.programs import compiled, forbidden, split_arguments
from grpgmc.formula.parse.expressions import CallerValue, Expression, called, calls_in
from grpgmc.inputs.columns import Column
from grpgmc.inputs.state import State
from grpgmc.inputs.text import as_numbers, refuse_numbers_as_text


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


class CallerObjects(dict[str, CallerValue]):
    """The caller's variables, with modules and lambdas that plain pickle would refuse."""

    def __reduce__(self) -> tuple[Callable[[bytes], CallerObjects], tuple[bytes]]:
        return _unpickle, (cloudpickle.dumps(dict(self)),)


def _unpickle(objects: bytes) -> CallerObjects:
    return CallerObjects(cloudpickle.loads(objects))


@dataclass(frozen=True)
class Evaluator:
    """The constants that transforms have learnt, and the caller's functions."""

    objects: CallerObjects
    constants: dict[str, State] = field(default_factory=dict)  # By the code of each call.
    # For code that was read from a file: what it may call besides the built-in functions.
    permitted: frozenset[str] | None = None
    row_dependent: frozenset[str] | None = None  # The code that needs other rows, once known.
    _needs: dict[str, Needs] = field(default_factory=dict, compare=False)

    def needs(self, expression: Expression) -> Needs:
        if expression.code not in self._needs:
            self._needs[expression.code] = Needs.of(expression, self.objects)
        return self._needs[expression.code]

    def gaps(self, expression: Expression, chunk: Chunk) -> dict[str, Mask]:
        """Mark the rows where an expression has no value, by the variable or code at fault."""
        missing = {str(name): chunk.columns[name].missing() for name in expression.variables}
        if expression.is_column:
            return missing
        gaps: dict[str, Mask] = {}
        for source, makes_gaps in self.needs(expression).sources:
            own = {str(name): missing[str(name)] for name in source.variables}
            found = own if source.is_column else self._gaps_left(source, makes_gaps, own, chunk)
            gaps |= {name: gap | gaps.get(name, False) for name, gap in found.items()}
        return gaps

    def _gaps_left(
        self, source: Expression, makes_gaps: bool, missing: dict[str, Mask], chunk: Chunk
    ) -> dict[str, Mask]:
        """Run code that deals with missing values, to see which it leaves or makes."""
        if not makes_gaps and not any(gap.any() for gap in missing.values()):
            return {}
        try:
            with blaming(source.label):
                left = self._result(source, chunk.whole or chunk).missing()
        except FormulaError:  # If it fails on complete rows too, that is reported then.
            return missing
        left = left if chunk.rows is None else left[chunk.rows]
        return {source.label: left} if makes_gaps else {v: left & gap for v, gap in missing.items()}

    def column(self, expression: Expression, chunk: Chunk) -> Column:
        """Evaluate. Numbers may have several columns, and are finite but in the rows with gaps."""
        if expression.is_column:
            return chunk.columns[expression.variables[0]]
        if chunk.is_drawn and chunk.whole and chunk.rows is not None:
            return self.column(expression, chunk.whole).take(chunk.rows)
        if expression.code not in chunk.evaluated:
            present = np.ones(chunk.count, dtype=bool)
            for gap in self.gaps(expression, chunk).values():
                present &= ~gap
            with blaming(expression.label):
                column = self._where_present(expression, chunk, np.flatnonzero(present))
            chunk.evaluated[expression.code] = column.spread(present)
        return chunk.evaluated[expression.code]

    def _where_present(self, expression: Expression, chunk: Chunk, rows: np.ndarray) -> Column:
        """Run the code on all the rows as given or, if it cannot take them, on these alone."""
        whole = chunk.whole or chunk
        if len(rows) == 0:
            return Column("number", np.empty(0))
        if len(rows) == whole.count:
            return _checked(self._result(expression, chunk), expression, chunk)
        part = chunk.alone(rows, expression.variables)
        with suppress(*() if self.needs(expression).moves else (Exception,)):
            among = rows if chunk.rows is None else chunk.rows[rows]
            return _checked(self._result(expression, whole).take(among), expression, part)
        return _checked(self._result(expression, part), expression, part)

    def _result(self, expression: Expression, chunk: Chunk) -> Column:
        """Run the code, once for each chunk."""
        if expression.is_column:
            return chunk.columns[expression.variables[0]]
        if expression.code not in chunk.results:
            column = self._without_wrapping(expression, chunk)
            if len(column.values) != chunk.count:
                raise ValueError(f"it gives {len(column.values):,} values for {chunk.count:,} rows")
            chunk.results[expression.code] = column
        return chunk.results[expression.code]

    def _without_wrapping(self, expression: Expression, chunk: Chunk) -> Column:
        """Pass integers as floats, which cannot wrap round, unless that would show."""
        whole = [c for name in expression.variables if (c := chunk.columns[name]).integers]
        if whole and not self.needs(expression).makes_text and all(map(operands.is_short, whole)):
            with suppress(Exception):
                column = operands.as_column(self._run(expression, chunk))
                if column.kind != "text":
                    return column
        return operands.as_column(self._run(expression, chunk, integers=True))

    def _run(self, expression: Expression, chunk: Chunk, integers: bool = False) -> Operand:
        if self.permitted is not None and (piece := forbidden(expression.tree(), self.permitted)):
            advice = f"Pass it to load, as in env={{{piece!r}: …}}"
            if not piece.replace(".", "_").isidentifier():
                advice = "Fit again with that code inside a function, and pass the function in env="
            raise ValueError(
                f"it uses {piece}, and a loaded fit runs only built-in formula functions. {advice}"
            )
        needs = self.needs(expression)
        namespace = {
            **FUNCTIONS,
            **CONTRASTS,
            **TYPES,
            **self.objects,
            "np": np,
            "Q": lambda name: operands.series(chunk.columns[name], name, needs, integers),
            "_transform": partial(self._transform, chunk),
            "_operand": partial(operands.numeric, integers),
            "_negated": counted,
            "__builtins__": builtins if self.permitted is None else {"__import__": __import__},
        }
        try:
            return operands.in_row_order(eval(compiled(expression.code), namespace))
        except Exception:
            _blame_text(expression, chunk)
            raise

    def option(self, node: ast.expr, whole: Chunk | None) -> Option:
        """Evaluate an option. It can depend on the rows only if they are all in memory."""
        if isinstance(node, ast.Constant):
            return node.value
        expression = Expression.of_tree(node, "")
        if whole is None and expression.variables:
            raise ValueError("with Dask data its options cannot depend on a column; give numbers")
        if whole is None:
            return self._run(expression, Chunk(0, {}))
        gaps = np.any([whole.columns[name].missing() for name in expression.variables], axis=0)
        return self._run(expression, whole.alone(np.flatnonzero(~gaps), expression.variables))

    def learn_transform(self, call: ast.Call, label: str, whole: Chunk | None) -> Learner[State]:
        """Learn one call's constants. Calls inside it must have been learnt."""
        name = str(called(call))
        inputs, options = split_arguments(call)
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
        return (yield from self.learn_from(learner, name, expressions, label))

    def learn_from[Result](
        self, learner: Learner[Result], name: str, inputs: list[Expression], label: str
    ) -> Learner[Result]:
        """Put a transform's queries to its inputs, in the rows that have them all."""
        step = partial(next, learner)
        while True:
            with blaming(label):
                try:
                    query = step()
                except StopIteration as finished:
                    return finished.value
            summarise = partial(self._summarise, query, name, inputs)
            answer = yield Query(summarise, partial(unless_empty, query.merge))
            step = partial(learner.send, answer)
            if answer is None:
                step = partial(learner.throw, ValueError("its variable is missing in every row"))

    def _summarise(self, query: Query, name: str, inputs: list[Expression], chunk: Chunk) -> Answer:
        with blaming(inputs[0].label):
            present, values = _inputs(name, [self.column(part, chunk) for part in inputs])
            weights = [chunk.row_weights()[present]] if query.weighted else []
            return query.summarise(*values, *weights) if present.any() else None

    def _transform(self, chunk: Chunk, code: str) -> np.ndarray:
        """Apply a transform to its inputs, which learning it has usually computed already."""
        call = calls_in(ast.parse(code))[0]
        name = str(called(call))
        parts = [Expression.of_tree(node, code) for node in split_arguments(call)[0]]
        present, values = _inputs(name, [self._result(part, chunk) for part in parts])
        result = np.asarray(TRANSFORMS[name].apply(*values, **self.constants[code]))
        return Column("number", result).spread(present).values


def _inputs(name: str, columns: list[Column]) -> tuple[Mask, list[np.ndarray]]:
    """Return the rows in which a transform has all its inputs, and their values there."""
    inputs = [as_numbers(column, f"the variable in {name.lstrip('_')}()") for column in columns]
    if inputs[0].ndim > 1 and not TRANSFORMS[name].takes_matrix:
        raise ValueError(
            f"{name.lstrip('_')}() takes one column, but was given {inputs[0].shape[1]}"
        )
    present = ~np.any([column.missing() for column in columns], axis=0)
    return present, inputs if present.all() else [values[present] for values in inputs]


def _checked(column: Column, expression: Expression, chunk: Chunk) -> Column:
    bad = ~np.isfinite(column.values) if column.kind == "number" else column.missing()
    if (
        bad.any() and bad.ndim == 1
    ):  # Only a response has infinite variables, which its family judges.
        for name in expression.variables:
            bad &= ~(np.isinf(chunk.columns[name].values) & np.isinf(column.values))
    if bad.any():
        rows = np.flatnonzero(bad.reshape(chunk.count, -1).any(axis=1))
        result = column.values[bad][0] if column.kind == "number" else "a missing value"
        first = chunk.alone(rows[:1], expression.variables).columns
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
