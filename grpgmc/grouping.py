"""Which columns belong together, and how hard each group is penalised."""

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from grpgmc import checks
from grpgmc.arrays import Indices, Mask, Vector
from grpgmc.design import MISSING_LABEL, Layout, Smooth, Surface

type Given = Any  # An option or a label as the user passed it, before it is checked.

# A pair must pull harder than a main effect to enter, since there are so many. With ten columns
# and an additive truth, 1.5 kept two false pairs on average, and this keeps under half of one.
SURFACE_WEIGHT = 1.75
# What a large surface keeps of its shrinkage is what smooths it. Giving all of it back raised the
# held-out error by up to 15%, and a ridge in its place smooths strong surfaces too much.
SURFACE_RELIEF = 0.5


@dataclass(frozen=True)
class Grouping:
    """The groups of a design, in the order in which they first appear."""

    labels: tuple[Hashable, ...]
    codes: Indices  # Each column's group; where groups overlap, its first.
    weights: Vector  # K_j: NaN for the default, 0 if unpenalised, inf if excluded.
    # A row (column, group) for each further group that a column is in.
    copies: Indices = field(default_factory=lambda: np.empty((0, 2), np.int64))

    @property
    def overlaps(self) -> bool:
        """Whether some column is in several groups."""
        return len(self.copies) > 0

    def memberships(self) -> tuple[Indices, Indices]:
        """Return a column and a group for each time that a column is in a group."""
        columns = np.append(np.arange(len(self.codes)), self.copies[:, 0])
        return columns, np.append(self.codes, self.copies[:, 1])

    def columns(self, group: int) -> Indices:
        """Return one group's columns, in order."""
        columns, groups = self.memberships()
        return np.sort(columns[groups == group])

    def covered(self, groups: Mask) -> Mask:
        """Return whether each column is in any of some groups."""
        covered = groups[self.codes]
        covered[self.copies[groups[self.copies[:, 1]], 0]] = True
        return covered

    @property
    def unpenalized(self) -> Mask:
        """Whether each group is always in the model."""
        return self.weights == 0

    @property
    def excluded(self) -> Mask:
        """Whether each group is never in the model."""
        return self.weights == math.inf

    @property
    def penalised(self) -> Mask:
        """Whether each group is left to the penalty."""
        return ~self.unpenalized & ~self.excluded


@dataclass(frozen=True)
class Shrinkage:
    """How each group is penalised. Its weight is in ``grouping``, which a fit reports.

    A group is orthonormalised, unless one of its columns has a scale or a sign, or it has a share
    on single columns. It then keeps its columns, and each is only scaled.
    """

    grouping: Grouping
    # For each group:
    factors: Vector  # Of its default weight, which is the root of its total variance.
    ridges: Vector  # Relative to λ, or NaN for the fit's.
    relief: Vector  # The share of its shrinkage that GMC, MCP or SCAD gives back.
    within: Vector  # The share of its penalty that falls on single columns.
    # For each column:
    scales: Vector  # The group's norm is √(Σ scale·β²). NaN stands for the column's variance.
    signs: Vector  # 1, −1 or 0.
    is_smooth: Mask  # Whether it belongs to a curve or a surface.

    @classmethod
    def of(
        cls, layout: Layout, grouping: Grouping, standardize: bool, within: float, signs: Vector
    ) -> Shrinkage:
        """Apply a model's options to every group, and then what each kind of term asks for."""
        count = len(grouping.labels)
        scales = np.full(len(layout.columns), math.nan if standardize else 1.0)
        is_smooth = np.zeros(len(scales), dtype=bool)
        factors = np.ones(count)
        relief = np.ones(count)
        smooths: dict[str, Smooth | Surface] = {**layout.curves, **layout.surfaces}
        ends = {term: i + 1 for i, term in enumerate(layout.terms)} if smooths else {}
        for term, smooth in smooths.items():
            own = slice(ends[term] - len(smooth.roughness), ends[term])
            scales[own] = smooth.roughness
            is_smooth[own] = True
            if term in layout.surfaces:
                factors[grouping.codes[own]] = SURFACE_WEIGHT
                relief[grouping.codes[own]] = SURFACE_RELIEF
        ridges = np.full(count, math.nan)
        shares = np.full(count, within)
        return cls(grouping, factors, ridges, relief, shares, scales, signs, is_smooth)

    def by_column(self) -> Shrinkage:
        """Return the same with every column in a group of its own."""
        codes = self.grouping.codes
        alone = np.arange(len(codes))
        return replace(
            self,
            grouping=Grouping(tuple(alone.tolist()), alone, self.grouping.weights[codes]),
            factors=self.factors[codes],
            ridges=self.ridges[codes],
            relief=self.relief[codes],
            within=self.within[codes],
        )


def group_columns(
    layout: Layout, groups: Given = None, unpenalized: Given = None, group_weights: Given = None
) -> Grouping:
    """Resolve the user's three options on groups against a design's columns."""
    copies = np.empty((0, 2), np.int64)
    if isinstance(groups, Mapping):
        codes, labels, copies = _joined(layout, groups)
    else:
        codes, labels = _factorise(_column_labels(layout, groups))
    weights = np.full(len(labels), math.nan)
    if isinstance(group_weights, Mapping | pd.Series):
        given = dict(group_weights.items())
        for j, value in zip(_find("group_weights", given, labels), given.values(), strict=True):
            weights[j] = checks.number(f"group_weights[{labels[j]!r}]", value, 0, ends="[]")
    elif group_weights is not None:
        raise TypeError(f"group_weights must be a dict of label: weight; got {group_weights!r}.")
    if unpenalized is not None:
        free = _find("unpenalized", _listed(unpenalized), labels)
        for j in free:
            if weights[j] > 0:
                raise ValueError(
                    f"{labels[j]!r} is in unpenalized, but group_weights gives it {weights[j]:g}."
                )
        weights[free] = 0.0
    return Grouping(labels, codes, weights, copies)


def regrouped(grouping: Grouping, old: Layout, new: Layout) -> Grouping:
    """Return the same groups on other columns of the same formula.

    A new column joins the groups of its term's first, and a new term is a group of its own.
    """
    groups: dict[int, list[Hashable]] = {}
    for column, group in zip(*grouping.memberships(), strict=True):
        groups.setdefault(column, []).append(grouping.labels[group])
    firsts = {term: i for i, term in reversed(list(enumerate(old.terms)))}
    members: dict[Hashable, list[int]] = {}
    for i, (place, term) in enumerate(zip(old_places(old, new), new.terms, strict=True)):
        for label in groups.get(place if place >= 0 else firsts.get(term, -1), [term]):
            members.setdefault(label, []).append(i)
    codes, labels, copies = _from_members(members)
    weights = dict(zip(grouping.labels, grouping.weights, strict=True))
    return Grouping(labels, codes, np.array([weights.get(k, math.nan) for k in labels]), copies)


def old_places(old: Layout, new: Layout) -> Indices:
    """Return where each column of a layout was in an older one, or −1."""
    if old.columns == new.columns:  # A matrix's names need not be distinct.
        return np.arange(len(new.columns))
    places = {name: i for i, name in enumerate(old.columns)}
    return np.array([places.get(name, -1) for name in new.columns], np.int64)


def carried_signs(signs: Vector, old: Layout, new: Layout) -> Vector:
    """Return the signs of a new layout's columns. A new one has any that its term's all had."""
    by_term: dict[Hashable, set[float]] = {}
    for i in _can_take_sign(old).nonzero()[0]:
        by_term.setdefault(old.terms[i], set()).add(signs[i])
    common = {term: own.pop() for term, own in by_term.items() if len(own) == 1}
    places = old_places(old, new)
    carried = np.where(places >= 0, signs[places], [common.get(term, 0.0) for term in new.terms])
    return _with_monotone_curves(new, np.where(_can_take_sign(new), carried, 0.0))


def _can_take_sign(layout: Layout) -> Mask:
    """Return which columns are neither a surface's, a free curve's nor a mark of missing values."""
    can_take = np.ones(len(layout.columns), dtype=bool)
    can_take[list(layout.indicators)] = False
    if layout.formula:
        pairs = zip(layout.columns, layout.terms, strict=True)
        free = {term for term, curve in layout.curves.items() if not curve.sign}
        free.update(layout.surfaces)
        can_take &= [t not in free and f"{MISSING_LABEL}]" not in str(c) for c, t in pairs]
    return can_take


def _with_monotone_curves(layout: Layout, signs: Vector) -> Vector:
    """Give each monotone curve's sign to its steps and its line, of which the user names one."""
    if not layout.curves:
        return signs
    columns = _columns_by_name(layout)
    can_take = _can_take_sign(layout)
    for term, curve in layout.curves.items():
        own = np.array(columns[term] + columns.get(curve.line, []))
        own = own[can_take[own]]
        if np.any(signs[own] * (signs[own] != curve.sign)):
            raise ValueError(
                f"signs reaches {curve.line!r} through a group, which would leave {term!r} free. "
                f"Name the variable itself, as in signs={{{curve.line!r}: 1}}."
            )
        signs[own] = curve.sign
    return signs


def column_signs(layout: Layout, grouping: Grouping, signs: Given) -> Vector:
    """Resolve the ``signs`` option: 1, −1 or 0 for each column."""
    result = np.zeros(len(layout.columns))
    if signs is None:
        return result
    if layout.classes and layout.outputs:
        raise ValueError("signs does not apply to several classes, whose coefficients sum to zero.")
    can_take = _can_take_sign(layout)
    if not isinstance(signs, Mapping | pd.Series):
        result[can_take & ~grouping.covered(grouping.unpenalized)] = _sign("signs", signs)
        return _with_monotone_curves(layout, result)
    members = {
        label: grouping.columns(j).tolist()
        for j, label in enumerate(grouping.labels)
        if label in signs
    }
    finder = _Finder(members | _columns_by_name(layout))
    for name, sign in signs.items():
        columns = np.array(finder.find("signs", name))
        if not len(columns := columns[can_take[columns]]):
            raise ValueError(
                f"signs names {name!r}, but a surface, cyclic curve or indicator takes no sign."
            )
        if np.any(result[columns] == -(sign := _sign(f"signs[{name!r}]", sign))):
            raise ValueError(f"signs gives {name!r} both 1 and -1, through two of its names.")
        result[columns] = sign
    return _with_monotone_curves(layout, result)


def _sign(name: str, value: Given) -> float:
    if isinstance(value, bool | np.bool_) or not (np.isscalar(value) and value in (1, -1)):
        raise ValueError(f'{name} must be 1 or -1, as in signs={{"dose": 1}}; got {value!r}.')
    return float(value == 1) or -1.0


def _column_labels(layout: Layout, groups: Given) -> Sequence[Hashable] | np.ndarray:
    if groups is None:
        return layout.terms
    if isinstance(groups, str | set) or not isinstance(groups, Collection):
        raise TypeError(f"groups must hold one label per column; got {groups!r}.")
    own = layout.given_columns()
    if len(groups) != len(own):
        raise ValueError(
            f"groups has {len(groups)} labels, but there are {len(own)} columns. "
            "Give one label per column, without the intercept."
        )
    if isinstance(groups, pd.Series):
        names = [layout.columns[i] for i in own]
        groups = groups.loc[names] if set(groups.index) == set(names) else groups
    if layout.indicators:  # Each is in its term's group.
        given = dict(zip(own.tolist(), groups, strict=True))
        by_term = {layout.terms[i]: label for i, label in given.items()}
        return [given.get(i, by_term[term]) for i, term in enumerate(layout.terms)]
    return groups if isinstance(groups, np.ndarray) and groups.ndim == 1 else list(groups)


def _joined(
    layout: Layout, joins: Mapping[Hashable, Given]
) -> tuple[Indices, tuple[Hashable, ...], Indices]:
    """Return the codes, labels and copies of named groups. What none names keeps its term."""
    finder = _Finder(_columns_by_name(layout))
    members = {}
    named = np.zeros(len(layout.columns), dtype=bool)
    for name, listed in joins.items():
        option = f"groups[{name!r}]"
        if found := {i for member in _listed(listed) for i in finder.find(option, member)}:
            members[name] = sorted(found)
            named[members[name]] = True
    for i in (~named).nonzero()[0].tolist():
        if (term := layout.terms[i]) in joins:
            raise ValueError(f"groups names a group {term!r}, but a term outside it has that name.")
        members.setdefault(term, []).append(i)
    return _from_members(members)


def _from_members(
    members: Mapping[Hashable, list[int]],
) -> tuple[Indices, tuple[Hashable, ...], Indices]:
    """Return the codes, labels and copies of groups that are given by their columns, in order."""
    labels = sorted(members, key=lambda label: members[label][0])
    columns = np.array([i for label in labels for i in members[label]], np.int64)
    groups = np.repeat(np.arange(len(labels)), [len(members[label]) for label in labels])
    first = np.unique(columns, return_index=True)[1]
    return groups[first], tuple(labels), np.delete(np.column_stack([columns, groups]), first, 0)


def _columns_by_name(layout: Layout) -> dict[Hashable, list[int]]:
    """Return the columns of each column's name and each term's; a matrix's go by position too."""
    terms: dict[Hashable, list[int]] = {}
    for i, term in enumerate(layout.terms):
        terms.setdefault(term, []).append(i)
    places = {} if layout.formula else dict(enumerate(terms.values()))
    if any(isinstance(term, int) for term in terms):
        places = {}
    return {name: [i] for i, name in enumerate(layout.columns)} | terms | places


def _factorise(labels: Sequence[Hashable] | np.ndarray) -> tuple[Indices, tuple[Hashable, ...]]:
    if not isinstance(labels, np.ndarray):
        labels = np.fromiter(labels, dtype=object, count=len(labels))
    try:
        codes, distinct = pd.factorize(labels)
    except TypeError:
        raise TypeError(
            'groups must hold one label per column, or be a dict such as {"name": ["a", "b"]}; '
            f"got {labels[0]!r} as a label."
        ) from None
    if codes.min() < 0:
        raise ValueError(f"groups has a missing label, at position {codes.argmin()}.")
    return codes.astype(np.int64), tuple(distinct.tolist())


def _listed(labels: Given) -> list[Given]:
    return [labels] if isinstance(labels, str) or not isinstance(labels, Collection) else [*labels]


class _Finder[Value]:
    """Looks labels up. Spaces do not count: "poly(x,2)" is "poly(x, 2)"."""

    def __init__(self, values: Mapping[Hashable, Value]) -> None:
        self._exact = values
        self._loose = {_squeezed(k): v for k, v in values.items()}

    def find(self, option: str, label: Given) -> Value:
        is_label = isinstance(label, Hashable) and not isinstance(label, bool | np.bool_)
        if not is_label or _squeezed(label) not in self._loose:
            raise checks.unknown_label(option, label, self._exact)
        return self._exact.get(label, self._loose[_squeezed(label)])


def _find(option: str, wanted: Collection[Given], labels: Sequence[Hashable]) -> list[int]:
    finder = _Finder({label: j for j, label in enumerate(labels)})
    return [finder.find(option, label) for label in wanted]


def _squeezed(label: Hashable) -> Hashable:
    return label.replace(" ", "") if isinstance(label, str) else label
