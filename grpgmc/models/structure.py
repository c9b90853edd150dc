"""The options that speak of columns, checked against a design's own."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from grpgmc import checks
from grpgmc.arrays import Indices, Matrix, Vector
from grpgmc.design import Layout
from grpgmc.errors import listed
from grpgmc.grouping import (
    Given,
    Grouping,
    Shrinkage,
    carried_signs,
    column_signs,
    group_columns,
    old_places,
    regrouped,
)
from grpgmc.models.options import Kind
from grpgmc.options import Interactions, NamedShape
from grpgmc.standardize.blocks import Blocks


@dataclass(frozen=True)
class Structure:
    """What a model's constructor says about the columns, checked against them."""

    shrinkage: Shrinkage
    standardize: bool
    interactions: Interactions
    within: float
    B: NamedShape | Matrix
    finds_clusters: bool  # Whether the penalty sees single columns, and groups are only reported.

    @property
    def grouping(self) -> Grouping:
        """The groups that a fit reports."""
        return self.shrinkage.grouping

    @property
    def signs(self) -> Vector:
        """Each column's constraint: 1, −1 or 0."""
        return self.shrinkage.signs

    @property
    def owners(self) -> Indices:
        """The reported group of each group that the penalty sees."""
        return self.grouping.codes if self.finds_clusters else np.arange(len(self.grouping.labels))

    def blocks(self, layout: Layout) -> Blocks:
        """Return the columns as the penalty sees them, from which a `Setup` is made."""
        if self.interactions == "as_coded":
            layout = replace(layout, parents={})
        shrinkage = self.shrinkage.by_column() if self.finds_clusters else self.shrinkage
        return Blocks.of(layout, shrinkage)

    def carried(self, old: Layout, new: Layout) -> Structure:
        """Return the structure for the same formula learnt on other rows, whose layout is ``new``.

        Columns are matched by name. A group that has lost all of its columns drops out.
        """
        grouping = regrouped(self.grouping, old, new)
        signs = carried_signs(self.signs, old, new)
        shrinkage = Shrinkage.of(new, grouping, self.standardize, self.within, signs)
        places = old_places(old, new)
        B = self.B if isinstance(self.B, str) else self.B[:, places] * (places >= 0)
        return replace(self, shrinkage=shrinkage, B=B)


def structure_of(
    kind: Kind, interactions: Interactions, options: Mapping[str, Given], layout: Layout
) -> Structure:
    """Resolve a model's options against a design's columns."""
    assert layout.family is not None
    if kind.is_least_squares and (layout.outputs or not layout.family.is_quadratic):
        raise ValueError(f"{kind.entry.title} takes one Gaussian response, and no other kind.")
    if kind.entry.finds_clusters and (layout.curves or layout.surfaces):
        raise ValueError(
            f"s() makes a group of columns, and {kind.entry.title} sees single ones. Use a group "
            "penalty, or write ns(x, 4)."
        )
    names = "groups", "unpenalized", "group_weights"
    grouping = group_columns(layout, *map(options.get, names))
    signs = column_signs(layout, grouping, options.get("signs"))
    if interactions == "orthogonal":
        _refuse_signed_parents(layout, signs)
    B = _checked_shape(options.get("B", "gram"), layout)
    if not (layout.family.is_quadratic or (isinstance(B, str) and B == "gram")):
        raise ValueError(f'Only B="gram" applies to family={layout.family.name!r}.')
    B = B if np.any(options.get("theta", 1)) else "gram"
    standardize = bool(options.get("standardize", True))
    within = float(options.get("within", 0))
    shrinkage = Shrinkage.of(layout, grouping, standardize, within, signs)
    return Structure(shrinkage, standardize, interactions, within, B, kind.entry.finds_clusters)


def _refuse_signed_parents(layout: Layout, signs: Vector) -> None:
    parents = {parent for own in layout.parents.values() for parent in own}
    if signed := parents & {layout.terms[i] for i in signs.nonzero()[0]}:
        raise ValueError(
            f"signs constrains {listed(sorted(signed))}, whose coefficients an orthogonal "
            'interaction would change. Pass interactions="as_coded".'
        )


def _checked_shape(B: Given, layout: Layout) -> NamedShape | Matrix:
    if isinstance(B, str):
        return checks.choice("B, if it is not a matrix,", B, ("gram", "diagonal"))
    try:
        matrix = np.array(B.toarray() if hasattr(B, "toarray") else B, dtype=float)
    except TypeError, ValueError:
        raise TypeError('B must be "gram", "diagonal" or a matrix of numbers.') from None
    own = layout.given_columns()
    p = len(own)
    if matrix.ndim != 2 or matrix.shape[1] != p:
        raise ValueError(
            f"B must have one column per column of X, {p}; its shape is {matrix.shape}."
        )
    if not np.isfinite(matrix).all():
        raise ValueError("B has missing or infinite entries.")
    whole = np.zeros((len(matrix), len(layout.columns)))
    whole[:, own] = matrix
    return whole
