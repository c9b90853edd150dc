"""Which columns belong together, and how hard each group is penalised."""

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from grpgmc import checks
from grpgmc.arrays import Indices, Mask, Vector
from grpgmc.design import Layout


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

    def by_column(self) -> "Grouping":
        """Return the grouping in which every column stands alone."""
        alone = np.arange(len(self.codes))
        return Grouping(tuple(alone.tolist()), alone, self.weights[self.codes])


def group_columns(
    layout: Layout, groups: Any = None, unpenalized: Any = None, group_weights: Any = None
) -> Grouping:
    """Resolve the user's three options on groups against a design's columns."""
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
    return Grouping(labels, codes, weights)


def _column_labels(layout: Layout, groups: Any) -> Sequence[Hashable] | np.ndarray:
    if groups is None:
        return layout.terms
    if isinstance(groups, Mapping):
        return _joined(layout.terms, groups)
    if isinstance(groups, str | set) or not isinstance(groups, Collection):
        raise TypeError(f"groups must hold one label per column; got {groups!r}.")
    if len(groups) != len(layout.columns):
        raise ValueError(
            f"groups has {len(groups)} labels, but there are {len(layout.columns)} columns. "
            "Give one label per column, without the intercept."
        )
    if isinstance(groups, pd.Series) and set(groups.index) == set(layout.columns):
        groups = groups.loc[list(layout.columns)]
    return groups if isinstance(groups, np.ndarray) and groups.ndim == 1 else list(groups)


def _joined(terms: Sequence[Hashable], joins: Mapping[Hashable, Any]) -> list[Hashable]:
    distinct = tuple(dict.fromkeys(terms))
    names: dict[Hashable, Hashable] = {}
    for name, members in joins.items():
        for j in _find(f"groups[{name!r}]", _listed(members), distinct):
            if names.setdefault(distinct[j], name) != name:
                raise ValueError(
                    f"{distinct[j]!r} is in both {names[distinct[j]]!r} and {name!r}. "
                    "Groups cannot overlap."
                )
    for name in joins.keys() & set(distinct) - names.keys():
        raise ValueError(f"groups names a group {name!r}, but a term outside it has that name.")
    return [names.get(term, term) for term in terms]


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


def _listed(labels: Any) -> list[Any]:
    return [labels] if isinstance(labels, str) or not isinstance(labels, Collection) else [*labels]


def _find(option: str, wanted: Collection[Any], labels: Sequence[Hashable]) -> list[int]:
    """Return the labels' positions. Spaces do not count: "poly(x,2)" is "poly(x, 2)"."""
    exact = {label: j for j, label in enumerate(labels)}
    loose = {_squeezed(label): j for j, label in enumerate(labels)}
    found = []
    for label in wanted:
        if isinstance(label, bool | np.bool_) or _squeezed(label) not in loose:
            raise checks.unknown_label(option, label, labels)
        found.append(exact.get(label, loose[_squeezed(label)]))
    return found


def _squeezed(label: Any) -> Any:
    return label.replace(" ", "") if isinstance(label, str) else label
