"""One term's effect and partial residuals, as numbers for a plot."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
import pandas as pd

from grpgmc.arrays import Indices, Vector
from grpgmc.design import MISSING_LABEL, Design
from grpgmc.formula import FormulaEncoder
from grpgmc.inputs.columns import Label, show
from grpgmc.prediction import slopes
from grpgmc.record import Record

MOST_CURVES = 6
_GRID = 200


@dataclass(frozen=True)
class Effect:
    """A part of the linear predictor, against one variable."""

    variable: str
    x: Any  # Each row's value, or its place among the levels.
    fitted: Vector  # Each row's effect.
    curves: dict[str, tuple[Any, Vector]]  # One for each value of a second variable, if any.
    levels: list[str] = field(default_factory=list)  # Empty for a quantity.
    by: str = ""  # The second variable.
    curve_of_row: Indices | None = None  # −1 for a row that is on none.
    with_parents: bool = False
    held: dict[Hashable, object] = field(default_factory=dict)  # The variables it interacts with.
    rows: Indices | slice = field(default_factory=lambda: slice(None))  # Those with an x.
    if_missing: float | None = None  # The effect in the others.


class Effects:
    """Works out the effects of a chosen fit's terms; without a formula, of its groups.

    The curve of a smooth term counts as part of its line. With several classes or responses,
    the effects are on one of them.
    """

    def __init__(self, record: Record, design: Design, output: int = 0) -> None:
        layout = record.layout
        grouping = record.grouping
        self._layout = layout
        self._design = design
        self._coef = slopes(record).reshape(len(layout.columns), -1)[:, output]
        self._encoder = cast(FormulaEncoder, layout.encoder)
        self._curves = {curve.line: term for term, curve in layout.curves.items()}
        self.present: list[Label] = list(dict.fromkeys(map(self.whole, record.effects())))
        self.columns: dict[Hashable, list[int]] = {}
        by_term = layout.formula or grouping.overlaps
        for i, code in enumerate(grouping.codes):
            name = layout.terms[i] if by_term else grouping.labels[code]
            self.columns.setdefault(name, []).append(i)

    def whole(self, term: Label) -> Any:
        """Return the name of the effect that a term is part of."""
        return self._layout.curves[term].line if term in self._layout.curves else term

    def title(self, term: Label) -> str:
        """Return what an effect is called: s(x) where it has a curve, and x where it has none."""
        if term in self._curves and self._coef[self.columns[self._curves[term]]].any():
            return self._curves[term]
        return term if isinstance(term, str) else f"Group {term}"

    def fitted(self, term: Label) -> Vector:
        """Return a term's part of each row's linear predictor."""
        columns = [i for part in self._parts([term]) for i in self.columns[part]]
        return self._design.X[:, columns] @ self._coef[columns]

    def of(self, term: Label) -> Effect:
        """Return a term's effect. An interaction comes with its parents, which it modifies.

        Alone, a main effect is the slope where its partners are zero, which can have the wrong
        sign for every row. So its interactions are added, with the partners at typical values.
        """
        data = self._design.variables
        if data is None:
            return self._of_columns(term)
        names = self._encoder.term_variables(term)
        if len(names) not in (1, 2) or sum(data[v].dtype.kind in "mM" for v in names) > 1:
            return _against_itself(self.fitted(term))
        parents = [each for each in map(str, self.columns) if self._modifies(term, each)]
        parents = list(dict.fromkeys(map(self.whole, parents)))
        held = self._held(names)
        discrete = {v: self._is_discrete(term, data[v]) for v in names}
        terms = self._sharing(names) if held else [term, *parents]
        try:
            fitted = self._sum(terms, data[list(names)], held) if held else None
        except ValueError:  # A term depends on other rows, or has no value at the typical ones.
            terms = [term, *parents]
            held = {}
            fitted = None
        if fitted is None:
            fitted = np.sum([self.fitted(each) for each in terms], axis=0)
        known = data[[v for v in names if not discrete[v]]].notna().all(axis=1).to_numpy()
        if_missing = float(fitted[~known].mean()) if len(names) == 1 and not known.all() else None
        data = data.loc[known, list(names)]
        fitted = fitted[known]
        # Along the axis goes a date, or else a quantity, or else the factor with more levels.
        levels_of = {v: data[v].nunique() * discrete[v] for v in names}
        first, *others = sorted(
            names, key=lambda v: (discrete[v], -levels_of[v], data[v].dtype.kind not in "mM")
        )
        x, levels = _coded(data[first]) if discrete[first] else (data[first].to_numpy(), [])
        effect = Effect(str(first), x, fitted, {}, levels, with_parents=bool(parents), held=held)
        effect = replace(effect, rows=known.nonzero()[0], if_missing=if_missing)
        if others:
            return self._crossed(effect, terms, data[[first, *others]], discrete[others[0]])
        curve = _means(x, fitted) if levels else self._curve(terms, data[[first]], fitted, held)
        return replace(effect, curves={"": curve})

    def is_modified(self, term: Label) -> bool:
        """Say whether a term in the model uses all of this one's variables, and more."""
        return bool(self._layout.formula) and any(self._modifies(t, term) for t in self.present)

    def _parts(self, terms: list[str]) -> list[str]:
        return terms + [self._curves[term] for term in terms if term in self._curves]

    def _modifies(self, term: Label, other: Label) -> bool:
        variables = self._encoder.term_variables
        return set() < set(variables(other)) < set(variables(term))

    def _sharing(self, names: tuple[Hashable, ...]) -> list[str]:
        """Return the terms in the model that use any of these variables."""
        return [t for t in self.present if set(names) & set(self._encoder.term_variables(t))]

    def _held(self, names: tuple[Hashable, ...]) -> dict[Hashable, object]:
        """Return the median or commonest level of each variable that interacts with these."""
        data = cast(pd.DataFrame, self._design.variables)
        held = {}
        for term in self._sharing(names):
            for name in self._encoder.term_variables(term):
                if name not in names and name not in held:
                    values = data[name].dropna().sort_values()
                    is_factor = self._encoder.is_factor(term, name)
                    held[name] = values.mode()[0] if is_factor else values.iloc[len(values) // 2]
        return held

    def _sum(self, terms: list[str], frame: pd.DataFrame, held: dict[Hashable, object]) -> Vector:
        """Evaluate terms on a frame, with the variables that it lacks at their held values."""
        new = {**dict(frame.items()), **held}
        encode = self._encoder.encode_term
        coef = self._coef
        return np.sum([encode(t, new) @ coef[self.columns[t]] for t in self._parts(terms)], axis=0)

    def _crossed(
        self, effect: Effect, terms: list[str], data: pd.DataFrame, discrete: bool
    ) -> Effect:
        """Add a curve for each of a few values of the second variable."""
        second = data.columns[1]
        curves = {}
        held, curve_of_row = _held_values(data[second], discrete)
        for k, value in enumerate(held):
            rows = curve_of_row == k
            frame = data[rows].copy()
            name = _level(value) if discrete else f"{value:.4g}"
            frame.loc[:, second] = value
            curves[name] = (
                _means(effect.x[rows], effect.fitted[rows])
                if effect.levels
                else self._curve(terms, frame, effect.fitted[rows], effect.held)
            )
        return replace(effect, curves=curves, by=str(second), curve_of_row=curve_of_row)

    def _is_discrete(self, term: str, values: pd.Series) -> bool:
        if values.dtype.kind in "mM":
            return values.nunique() <= 12
        return self._encoder.is_factor(term, values.name) or values.nunique() <= 2

    def _curve(
        self, terms: list[str], frame: pd.DataFrame, fitted: Vector, held: dict[Hashable, object]
    ) -> tuple[Any, Vector]:
        """Evaluate terms over the range of the frame's first variable, holding any other."""
        x = frame.iloc[:, 0].to_numpy()
        if x.dtype.kind in "mM":
            return _means(x, fitted)
        grid = frame.iloc[np.zeros(_GRID, int)].reset_index(drop=True)
        grid[frame.columns[0]] = points = np.linspace(x.min(), x.max(), _GRID)
        try:
            return points, self._sum(terms, grid, held)
        except ValueError:  # The term depends on other rows, or exists only at the data's values.
            return _means(x, fitted)

    def _of_columns(self, group: Hashable) -> Effect:
        """Return the effect of a matrix's group: a line, a factor's points, or a combination."""
        columns = self.columns[group]
        fitted = self.fitted(group)
        X = self._design.X[:, columns]
        names = [str(self._layout.columns[i]) for i in columns]
        is_indicator = np.isin(columns, self._layout.indicators)
        if np.sum(~is_indicator) == 1:
            known = X @ (1.0 * is_indicator) == 0
            if_missing = None if known.all() else float(fitted[~known].mean())
            x = (X @ (1.0 * ~is_indicator))[known]
            fitted = fitted[known]
            x, levels = _coded(pd.Series(x)) if len(np.unique(x)) <= 2 else (x, [])
            effect = Effect(names[0], x, fitted, {"": _means(x, fitted)}, levels)
            return replace(effect, rows=known.nonzero()[0], if_missing=if_missing)
        counts = (X != 0).sum(axis=1)
        if counts.max() > 1 or counts.sum() != (X == 1).sum():
            return _against_itself(fitted)
        base = int(counts.min() == 0)
        x = (X @ (np.arange(len(columns)) + base)).astype(int)
        return Effect(str(group), x, fitted, {"": _means(x, fitted)}, ["(none)"] * base + names)


def _against_itself(fitted: Vector) -> Effect:
    ends = np.array([fitted.min(), fitted.max()])
    return Effect("Fitted effect", fitted, fitted, {"": (ends, ends)})


def _coded(values: pd.Series) -> tuple[Indices, list[str]]:
    codes, levels = pd.factorize(values, sort=True, use_na_sentinel=False)
    return codes, [_level(level) for level in levels]


def _level(value: Any) -> str:
    if pd.isna(value) is True:
        return MISSING_LABEL
    return show(int(value) if isinstance(value, float) and value.is_integer() else value)


def _means(x: Any, fitted: Vector) -> tuple[Any, Vector]:
    """Return each distinct x, and the effect there."""
    points, codes = np.unique(x, return_inverse=True)
    return points, np.bincount(codes, fitted) / np.bincount(codes)


def _held_values(values: pd.Series, discrete: bool) -> tuple[list[Any], Indices]:
    """Return a factor's commonest levels or three values of a quantity, and each row's."""
    if discrete:
        codes, levels = pd.factorize(values, sort=True, use_na_sentinel=False)
        common = np.sort(np.argsort(-np.bincount(codes), kind="stable")[:MOST_CURVES])
        return list(levels[common]), pd.Index(common).get_indexer(codes)
    held = np.unique(np.quantile(values, [0.1, 0.5, 0.9], method="nearest"))
    return list(held), np.abs(values.to_numpy()[:, None] - held).argmin(axis=1)
