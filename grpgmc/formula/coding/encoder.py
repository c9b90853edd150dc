"""What a formula has learnt, and how it turns new rows into the same columns."""

import ast
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from grpgmc.arrays import Mask, Matrix, Vector
from grpgmc.design import DesignColumns, NewRows, RawRows, UnseenRule, new_offset
from grpgmc.errors import listed, warn
from grpgmc.families.base import ResponseColumns
from grpgmc.formula.coding.assembly import assemble, assemble_products, wants_sparse
from grpgmc.formula.coding.bases import SmoothTerm
from grpgmc.formula.coding.factors import Factor
from grpgmc.formula.coding.strata import Strata
from grpgmc.formula.coding.terms import Term
from grpgmc.formula.evaluate.chunks import Chunk, Variable, read_column
from grpgmc.formula.evaluate.evaluator import Evaluator
from grpgmc.formula.evaluate.programs import transform_calls
from grpgmc.formula.parse.expressions import Expression
from grpgmc.formula.parse.scope import Scope
from grpgmc.formula.parse.syntax import parse_response
from grpgmc.inputs.columns import Label, RowValues, clean
from grpgmc.inputs.table import Frame, Table
from grpgmc.matrix_design import check_request

_FAR = 0.05  # New rows fall a little outside by chance. Beyond this share of the range, warn.


@dataclass(frozen=True)
class FormulaEncoder:
    """A formula's terms with their levels and constants. It holds no rows."""

    variables: Mapping[Hashable, Variable]
    terms: tuple[Term | SmoothTerm, ...]
    offsets: tuple[Factor, ...]  # The formula's own offset() terms.
    offset: str | bool  # The fit's `offset` argument: a column's name, or whether it was given.
    weights: str | None  # The name of the column of weights, if the fit was given one.
    evaluator: Evaluator
    strata: Strata | None = None
    fills: bool = False  # Whether a missing term gets its training means.
    responses: tuple[Factor, ...] = ()  # Files before format 3 lack them,
    left_side: str = ""  # and have only this text.

    def encode(
        self,
        new: Frame,
        needed: Mask,
        offset: RowValues = None,
        unseen: UnseenRule = "error",
        strata: bool = False,
    ) -> NewRows:
        """Build the ``needed`` columns, in order, and the total offset."""
        table = new if isinstance(new, RawRows) else Table.of_new(new)
        if offset is not None and self.offsets and self.offset is False:
            raise ValueError(
                f"offset= would be added to the formula's {self.offsets[0].expression.label}, "
                "which is computed from the new data. Change that column instead."
            )
        check_request(needed, len(self._term_of_column), unseen)
        needed = np.asarray(needed, dtype=bool)
        chosen = np.zeros(len(self.terms), dtype=bool)
        chosen[self._term_of_column[needed]] = True
        terms = [self.terms[place] for place in np.flatnonzero(chosen)]
        chunk = self._read(table, [*self.offsets, *(f for term in terms for f in term.factors)])
        columns = needed[chosen[self._term_of_column]]
        self._check_levels(terms, chunk, unseen)
        if not isinstance(table, RawRows):
            self._warn_of_far_rows(terms, chunk)
        X: DesignColumns
        if self.has_surfaces:
            X = assemble_products(terms, self.evaluator, chunk, columns, self.fills)
        else:
            is_sparse = wants_sparse(terms, chunk.count)
            X = assemble(terms, self.evaluator, chunk, is_sparse, columns, self.fills)
        total = self.total_offset(chunk, new_offset(table, offset, self.offset))
        if not (strata and self.strata):
            return NewRows(X, total, table.index)
        codes = self.strata.codes(self.evaluator, self._read(table, self.strata.factors))
        return NewRows(X, total, table.index, codes)

    def response(self, new: Frame) -> ResponseColumns:
        """Return the response's columns, gaps included, as they were evaluated in training."""
        if isinstance(new, RawRows):
            return new.response
        table = Table.of_new(new)
        responses = self.responses or self._responses_as_written(table)
        table.require_response(name for y in responses for name in y.expression.variables)
        chunk = self._variables_of(table, responses)
        return {y.expression.label: self.evaluator.column(y.expression, chunk) for y in responses}

    def _responses_as_written(self, table: Table) -> tuple[Factor, ...]:
        """Read the left side of the formula again, with the new data's names as its columns."""
        scope = Scope(table, self.evaluator.objects, None)
        try:
            columns = parse_response(self.left_side, scope).columns
            calls = [call for y in columns for call in transform_calls(y.tree())]
            if any(ast.unparse(call) not in self.evaluator.constants for call in calls):
                raise ValueError("it needs constants from the training rows. Fit again.")
        except ValueError as error:
            raise ValueError(
                f"cannot compute the response {self.left_side}, of which this fit's file has only "
                f"the text: {error}"
            ) from None
        return tuple(map(Factor, columns))

    def factors(self) -> list[Factor]:
        """Return every operand: of the terms, the offsets, the strata and the response."""
        of_terms = {id(factor): factor for term in self.terms for factor in term.factors}.values()
        of_strata = self.strata.factors if self.strata else ()
        return [*of_terms, *self.offsets, *of_strata, *self.responses]

    def total_offset(self, chunk: Chunk, given: Vector | None) -> Vector | None:
        """Add the formula's offsets to the one given as an argument."""
        for factor in self.offsets:
            values = factor.values(self.evaluator.column(factor.expression, chunk))[:, 0].copy()
            given = values if given is None else given + values
        return given

    def term_variables(self, term: str) -> tuple[Hashable, ...]:
        """Return the names of the variables that a term uses."""
        return self._term(term).variables

    def is_factor(self, term: str, variable: Hashable) -> bool:
        """Say whether a term takes a variable as levels rather than as a quantity."""
        factors = [f for f in self._term(term).factors if variable in f.expression.variables]
        as_levels = any(factor.levels and factor.expression.is_column for factor in factors)
        return as_levels or self.variables[variable].kind != "number"

    def depends_on_rows(self, term: str) -> bool:
        """Say whether a term's values depend on other rows, so that it cannot be encoded again."""
        return any(factor.depends_on_rows for factor in self._term(term).factors)

    def encode_term(self, term: str, frame: Frame) -> Matrix:
        """Return one term's columns for a frame that need hold only that term's variables."""
        found = self._term(term)
        chunk = self._read(Table(frame, "the new data"), found.factors)
        return self._term_columns(found, chunk)

    def nodes(self, term: str) -> dict[str, tuple[Label, ...]]:
        """Return the knots or levels of a curve's operand, or of a surface's two, by their labels.

        The term is linear between knots. Other terms have none, nor have the curves of format 2.
        """
        found = self._term(term)
        bases = found.bases if isinstance(found, SmoothTerm) else ()
        labels = [basis.factor.expression.label for basis in bases]
        if len(set(labels)) < len(labels):  # Two periods of one variable.
            labels = [basis.label for basis in bases]
        return {name: b.knots or b.factor.levels for name, b in zip(labels, bases, strict=True)}

    def encode_nodes(self, term: str, operands: Sequence[RowValues]) -> Matrix:
        """Like `encode_term`, but from values of its operands: of log(x) for ``s(log(x))``."""
        found = self._term(term)
        pairs = zip(found.factors, operands, strict=True)
        columns = [
            clean(pd.Categorical(x) if f.levels else x, f.expression.label) for f, x in pairs
        ]
        factors = [
            replace(factor, expression=Expression.of_column(place, factor.expression.label))
            for place, factor in enumerate(found.factors)
        ]
        if isinstance(found, SmoothTerm):
            bases = (replace(b, factor=f) for b, f in zip(found.bases, factors, strict=True))
            found = replace(found, bases=tuple(bases))
        else:
            found = replace(found, factors=tuple(factors))
        chunk = Chunk(len(columns[0].values), dict(enumerate(columns)))
        return self._term_columns(found, chunk)

    @cached_property
    def has_surfaces(self) -> bool:
        return any(isinstance(term, SmoothTerm) and term.is_surface for term in self.terms)

    def _term_columns(self, term: Term | SmoothTerm, chunk: Chunk) -> Matrix:
        self._check_levels([term], chunk, "error")
        return assemble([term], self.evaluator, chunk, False, np.ones(term.width, bool), self.fills)

    def _warn_of_far_rows(self, terms: Sequence[Term | SmoothTerm], chunk: Chunk) -> None:
        ranges = {f.expression.label: (f, f.limits) for t in terms for f in t.factors if f.limits}
        for basis in (b for term in terms if isinstance(term, SmoothTerm) for b in term.bases):
            if basis.knots and not basis.period:
                ends = (basis.knots[0], basis.knots[-1])
                ranges[basis.factor.expression.label] = (basis.factor, ends)
        far = []
        for label, (factor, (low, high)) in ranges.items():
            x = factor.numbers(self.evaluator.column(factor.expression, chunk))
            if count := np.count_nonzero(abs(x - x.clip(low, high)) > _FAR * (high - low)):
                far.append(f"{label} in {count:,} of them (fitted from {low:g} to {high:g})")
        if far:
            warn(
                f"some new rows lie far outside the training range: {listed(far, write=str)}. "
                "The effect of s(x) stays level there. For a trend that goes on, write x or "
                "ns(x, 4)."
            )

    @cached_property
    def _term_of_column(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.terms)), [term.width for term in self.terms])

    @cached_property
    def _by_label(self) -> dict[str, Term | SmoothTerm]:
        return {term.label: term for term in self.terms}

    def _term(self, label: str) -> Term | SmoothTerm:
        if label not in self._by_label:
            raise ValueError(f"the formula has no term {label!r}.")
        return self._by_label[label]

    def _check_levels(
        self, terms: Sequence[Term | SmoothTerm], chunk: Chunk, unseen: UnseenRule
    ) -> None:
        """Name every factor that has new levels, unless their terms' means are to be used."""
        meanless = [term for term in terms if isinstance(term, Term) and term.means is None]
        strict = terms if unseen == "error" else meanless
        factors = {f.expression.label: f for term in strict for f in term.factors if f.levels}
        found = [f.unseen(self.evaluator.column(f.expression, chunk)) for f in factors.values()]
        if any(found):
            advice = (
                "Pass unseen='mean' to give those rows the term's training mean, or recode them."
            )
            if any(factor.levels for term in meanless for factor in term.factors):
                advice = (
                    "This fit was saved in format 1, without the means that unseen='mean' needs. "
                    "Fit it again, recode those rows, or set them to missing to get NaN."
                )
            raise ValueError("\n".join([*filter(None, found), advice]))

    def _read(self, table: Table | RawRows, factors: Sequence[Factor]) -> Chunk:
        if isinstance(table, RawRows):
            assert isinstance(table.predictors, Chunk)
            return table.predictors.afresh()
        chunk = self._variables_of(table, factors)
        chunk.refuse_infinite(factor.expression for factor in factors)
        return chunk

    def _variables_of(self, table: Table, factors: Sequence[Factor]) -> Chunk:
        for factor in factors:
            if factor.depends_on_rows:
                raise row_dependence_error(factor, "for new data")
        names = dict.fromkeys(name for factor in factors for name in factor.expression.variables)
        columns = {name: read_column(table, name, self.variables.get(name)) for name in names}
        return Chunk(table.count, columns)


def row_dependence_error(factor: Factor, where: str) -> ValueError:
    return ValueError(
        f"{factor.expression.label} depends on other rows, so it cannot be computed {where}. Use "
        "center() or scale(), which keep the training data's constants, or compute it as a "
        "column before fitting."
    )
