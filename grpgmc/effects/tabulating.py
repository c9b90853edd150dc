"""Each effect as a table, worked out on the training rows."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.design import Design
from grpgmc.effect_tables import LEAST_COUNT, Effect, EffectKind, EffectTables, Nodes
from grpgmc.effects import nodes, surfaces
from grpgmc.effects.nodes import Located
from grpgmc.effects.parts import Parts
from grpgmc.formula import Factor
from grpgmc.formula.coding.bases import NodeBasis, SmoothTerm
from grpgmc.formula.evaluate.chunks import Chunk
from grpgmc.inputs.columns import Label
from grpgmc.record import Record

_MOST_ENTRIES = 20_000_000  # Of a term's columns on a grid: 160 MB. A larger one gets quantiles.
_MOST_WHOLE = 24  # Effects that are kept with their interactions, at a cost for each of those.
_QUANTILES = tuple(step / 20 for step in range(1, 20))


class Tabulator:
    """A chosen fit with its training rows."""

    def __init__(self, record: Record, design: Design) -> None:
        self.parts = Parts(record)
        self.design = design.checked()
        weights = np.ones(len(design.y)) if design.weights is None else design.weights
        self.shares: Vector = weights / weights.sum()
        self._operands: dict[Hashable, np.ndarray] = {}

    def tables(self) -> EffectTables:
        """Return the effects in the model, without their bands."""
        record = self.parts.record
        effects = [self.effect(label) for label in self.parts.present]
        units = np.ones(self.parts.coef.shape[1])
        if record.layout.outputs and record.family.is_quadratic:
            spread = np.std(self.design.y, axis=0)
            units = np.where(spread > 0, spread, 1.0)
        baseline = sum(
            (effect.centre for effect in effects), 0 * units + record.chosen().intercept[0]
        )
        tables = EffectTables((), baseline, units)
        effects.sort(key=tables.size, reverse=True)
        effects[:_MOST_WHOLE] = map(self.with_interactions, effects[:_MOST_WHOLE])
        return replace(tables, effects=tuple(effects))

    def effect(self, label: Hashable) -> Effect:
        """Return any effect, also one that is not in the model."""
        if label in self.parts.layout.surfaces:
            return self._surfaces.get(label) or self._surface(label)
        own = self.design.X[:, self.parts.used(label)] @ self.parts.coef[self.parts.used(label)]
        centre = self.shares @ own
        fitted = own - centre
        taken, places = self._taken.get(label, (None, None))
        if taken is not None and places is not None:
            fitted += places.read(taken)
        variables = self.located(label)
        values = self._values(label, variables, fitted, centre) if variables else None
        if values is None:
            table: tuple[Nodes, ...] = (Nodes("quantile", "quantiles", _QUANTILES),)
            values = np.quantile(fitted, _QUANTILES, axis=0)
            rows: Indices = np.diff(np.linspace(0, len(fitted), len(_QUANTILES) + 1).astype(int))
        else:
            table = tuple(variable.nodes for variable in variables)
            rows = nodes.counts(variables)
        spread = np.sqrt(self.shares @ fitted**2)
        is_curve = label in self.parts.curves and table[0].kind == "numbers"
        kind: EffectKind = "curve" if is_curve else "term"
        return Effect(
            label, kind, table, values, rows, nodes.supported(table, rows), centre, spread
        )

    def located(self, label: Hashable) -> list[Located]:
        """Return an effect's one or two variables, or none if it cannot be tabulated by them."""
        parts = self.parts
        if not parts.terms:
            return self._of_columns(label)
        if label in parts.layout.surfaces:
            return [self._margin(basis)[0] for basis in parts.bases(label)]
        basis = self._basis(label)
        if basis and basis.knots:
            return [self._margin(basis)[0]]
        factors = (
            parts.terms[label].factors if label in parts.terms else (parts.margins[label].factor,)
        )
        if len(factors) == 1 and factors[0].levels:
            (factor,) = factors
            return [
                nodes.of_levels(nodes.operand_name(factor), factor.levels, self._operand(factor))
            ]
        names = parts.terms[label].variables
        if len(names) > 2:
            return []
        variables = []
        for name in names:
            values = self._data[name]
            is_factor = self._has_levels(label, name)
            if not (is_factor or _is_number(values) or pd.api.types.is_datetime64_dtype(values)):
                return []
            variables.append(nodes.of_variable(values, is_factor, parts.encoder.fills))
        return variables

    def columns_at(self, label: Hashable, knots: Nodes) -> Matrix:
        """Return the columns of a variable's line and curve at its knots."""
        x = np.array(knots.labels, dtype=float)
        terms = self.parts.terms_of(label)
        columns = (self.parts.encoder.encode_nodes(str(term), [x]) for term in terms)
        return np.hstack([np.zeros((len(x), 0)), *columns])

    def _values(
        self, label: Hashable, variables: list[Located], fitted: Matrix, centre: Vector
    ) -> Matrix | None:
        """Return an effect at its nodes, if it can be evaluated there."""
        parts = self.parts
        first = variables[0].nodes
        if len(variables) == 1 and first.kind == "levels":
            values = np.zeros((len(first.labels), fitted.shape[1]))
            values[variables[0].nearest()] = fitted
            return values
        if not parts.terms:
            return self._line(label, first) - centre
        if self._basis(label):
            values = self.columns_at(label, first) @ parts.coef[parts.columns(label)] - centre
            return values + self._taken[label][0][: len(values)] if label in self._taken else values
        table = tuple(variable.nodes for variable in variables)
        found = self._on_grid([label], parts.terms[label].variables, table, {})
        return None if found is None else found - centre

    def _on_grid(
        self,
        terms: list[Hashable],
        names: tuple[Hashable, ...],
        table: tuple[Nodes, ...],
        held: Mapping[Hashable, Label],
    ) -> Matrix | None:
        """Add up some terms at each combination of nodes, with any other variables held."""
        parts = self.parts
        shape = [len(each.labels) for each in table]
        if math.prod(shape) * max(len(parts.spans[term]) for term in terms) > _MOST_ENTRIES:
            return None
        cells = np.indices(shape).reshape(len(shape), -1)
        new = {name: pd.Series([value] * cells.shape[1]) for name, value in held.items()}
        for name, each, places in zip(names, table, cells, strict=True):
            new[name] = pd.Series(each.labels).take(places).reset_index(drop=True)
        try:
            columns = [parts.encoder.encode_term(str(term), new) for term in terms]
        except ValueError:  # A term depends on other rows, or exists only at the data's values.
            return None
        values = np.hstack(columns) @ np.vstack([parts.coef[parts.spans[t]] for t in terms])
        return values.reshape(*shape, -1) if np.isfinite(values).all() else None

    def with_interactions(self, effect: Effect) -> Effect:
        """Add the sum of the terms that share its variables, with their others at typical values.

        Alone, a main effect is the slope where its partners are zero, which can have the wrong
        sign for every row.
        """
        parts = self.parts
        if effect.label not in parts.terms or effect.kind == "surface" or effect.whole is not None:
            return effect
        names = parts.terms[effect.label].variables
        is_crossed = len(names) > 1 or not self._crossed.isdisjoint(names)
        if not is_crossed or [*map(str, names)] != [each.name for each in effect.nodes]:
            return effect
        sharing = [
            t for t in self.parts.plain if not set(names).isdisjoint(parts.terms[t].variables)
        ]
        terms = list(dict.fromkeys([*parts.terms_of(effect.label), *sharing]))
        partners = {v: t for t in terms for v in parts.terms[t].variables if v not in names}
        held = {name: self._typical(term, name) for name, term in partners.items()}
        if None in held.values() or terms == parts.terms_of(effect.label):
            return effect
        if (whole := self._on_grid(terms, names, effect.nodes, held)) is None:
            return effect
        if effect.label in self._taken and effect.nodes[0].kind == "numbers":
            whole += self._taken[effect.label][0][: len(whole)]
        whole -= np.average(whole.reshape(effect.rows.size, -1), 0, effect.rows.ravel())
        return replace(effect, whole=whole, held=tuple((str(v), x) for v, x in held.items()))

    @cached_property
    def _crossed(self) -> set[Hashable]:
        """The variables that one of those terms has beside another."""
        variables = (self.parts.terms[term].variables for term in self.parts.plain)
        return {name for names in variables if len(names) > 1 for name in names}

    def _has_levels(self, term: Hashable, name: Hashable) -> bool:
        """Say whether a variable may be listed level by level, as a file then does.

        Text that a term only computes with, as in name.str.len(), may be each row's own.
        """
        factors = (f for f in self.parts.terms[term].factors if name in f.expression.variables)
        if any(factor.levels and factor.expression.is_column for factor in factors):
            return True
        if _is_number(values := self._data[name]):
            return False
        counts = values.value_counts()
        return bool(counts[counts > 0].min() >= LEAST_COUNT)

    def _typical(self, term: Hashable, name: Hashable) -> Label:
        """Return a variable's commonest level or its rounded median, or None if it has neither."""
        values = self._data[name].dropna()
        if self._has_levels(term, name):
            return values.mode().tolist()[0]
        if not _is_number(values):
            return None
        decimals = 2 - math.floor(math.log10(values.std(ddof=0) or 1.0))
        return round(float(values.quantile(0.5, "higher")), decimals)

    @cached_property
    def _surfaces(self) -> dict[Hashable, Effect]:
        return {label: self._surface(label) for label in self.parts.surfaces}

    def _surface(self, label: Hashable) -> Effect:
        term = self.parts.terms[label]
        assert isinstance(term, SmoothTerm)
        columns = self.parts.spans[label]
        first, second = margins = surfaces.places_in(self.design.X, columns[0], term.bases)
        grid = surfaces.grid_of(term, self.parts.coef[columns])
        fitted = surfaces.on_rows(grid, first, second)
        centre = self.shares @ fitted
        moved = surfaces.additive_part(fitted - centre, margins, term.bases, self.shares)
        fitted -= centre + first.read(moved[0]) + second.read(moved[1])
        grid -= centre + moved[0][:, None] + moved[1]
        variables, orders = zip(*map(self._margin, term.bases), strict=True)
        table = tuple(variable.nodes for variable in variables)
        rows = nodes.counts(list(variables))
        spread = np.sqrt(self.shares @ fitted**2)
        values = grid[np.ix_(*orders)]
        support = nodes.supported(table, rows)
        return Effect(label, "surface", table, values, rows, support, centre, spread, moved=moved)

    @cached_property
    def _taken(self) -> dict[Hashable, tuple[Matrix, surfaces.Places]]:
        """What each parent takes from all its surfaces, and where the rows lie on its nodes."""
        parts = self.parts
        taken: dict[Hashable, tuple[Matrix, surfaces.Places]] = {}
        for label, surface in self._surfaces.items():
            margins = surfaces.places_in(self.design.X, parts.spans[label][0], parts.bases(label))
            for parent, part, places in zip(
                parts.parents(label), surface.moved, margins, strict=True
            ):
                taken[parent] = (taken[parent][0] + part if parent in taken else part), places
        return taken

    def _basis(self, label: Hashable) -> NodeBasis | None:
        """Return the nodes that a variable has in its curve or in a surface."""
        own = [basis for term in self.parts.terms_of(label) for basis in self.parts.bases(term)]
        return own[0] if own else self.parts.margins.get(label)

    def _margin(self, basis: NodeBasis) -> tuple[Located, Indices]:
        return nodes.of_margin(basis, self._operand(basis.factor), self.parts.encoder.fills)

    def _operand(self, factor: Factor) -> np.ndarray:
        key = factor.expression.label, factor.identity
        if key not in self._operands:
            column = self.parts.encoder.evaluator.column(factor.expression, self._chunk)
            self._operands[key] = factor.values(column)
        return self._operands[key]

    @cached_property
    def _chunk(self) -> Chunk:
        raw = self.design.raw
        assert raw is not None and isinstance(raw.predictors, Chunk)
        return raw.predictors.afresh()

    @property
    def _data(self) -> pd.DataFrame:
        assert self.design.variables is not None
        return self.design.variables

    def _of_columns(self, group: Hashable) -> list[Located]:
        """Return the variable of a matrix's group, if that is one column or a factor's dummies."""
        layout = self.parts.layout
        columns = self.parts.spans[group]
        given = columns[~np.isin(columns, layout.indicators)]
        names = [str(layout.columns[i]) for i in given]
        X = self.design.X[:, columns]
        assert isinstance(X, np.ndarray | sparse.csc_array)
        if len(given) == 1:
            x = X @ (1.0 * (columns == given[0]))
            if len(columns) > 1:
                x[X @ (1.0 * (columns != given[0])) > 0] = np.nan
            return [nodes.of_numbers(names[0], x, fills=len(columns) > 1)]
        ones = (X != 0).sum(axis=1)
        if len(given) < len(columns) or ones.max() > 1 or ones.sum() != (X == 1).sum():
            return []
        codes = (X @ np.arange(1.0, len(columns) + 1)).astype(np.int64)
        return [nodes.of_levels(str(group), ("(none)", *names), codes)]

    def _line(self, group: Hashable, knots: Nodes) -> Matrix:
        """Return the part of a matrix's one column, and of the indicator of its gaps."""
        columns = self.parts.spans[group]
        coef = self.parts.coef[columns]
        values = np.outer(knots.positions, coef[0])
        if not knots.has_gap:
            return values
        X = self.design.X[:, columns]
        return np.vstack([values, (X @ coef)[np.argmax(X @ np.array([0.0, 1.0]))]])


def _is_number(values: pd.Series) -> bool:
    return values.dtype.kind in "fiu"
