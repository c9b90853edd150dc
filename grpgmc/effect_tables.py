"""A fit's effects as tables, which hold no rows. `grpgmc.effects` works them out."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
import pandas as pd

from grpgmc.arrays import Indices, Mask, Matrix, Vector
from grpgmc.inputs.columns import Label

LEAST_COUNT = 10  # A file keeps no smaller count, which could single out a person.
FEW = -1  # What it has in the place of one.
EPOCH = pd.Timestamp(0)

# With "quantiles" the effect has no one or two variables, and the nodes are shares of the rows.
type NodeKind = Literal["numbers", "dates", "levels", "quantiles"]
# A "curve" is a variable of s(), whether or not it bends. A "term" is anything else but a surface.
type EffectKind = Literal["term", "curve", "surface"]


@dataclass(frozen=True)
class Nodes:
    """The knots or levels at which a table has one variable. A last None stands for its gaps."""

    name: str
    kind: NodeKind
    labels: tuple[Label, ...]

    @property
    def has_gap(self) -> bool:
        """Whether the last node is for missing values."""
        return self.labels[-1] is None

    @cached_property
    def positions(self) -> Vector:
        """Where each knot lies, with dates in days since 1970; or each level's number."""
        if self.kind == "levels":
            return np.arange(len(self.labels), dtype=float)
        knots = self.labels[: len(self.labels) - self.has_gap]
        if self.kind == "dates":
            return np.asarray((pd.DatetimeIndex(knots) - EPOCH) / pd.Timedelta(days=1))
        return np.array(knots, dtype=float)


@dataclass(frozen=True)
class Effect:
    """One centred part of the linear predictor. Its numbers have a last axis for the outputs."""

    label: Hashable
    kind: EffectKind
    nodes: tuple[Nodes, ...]  # One or two, for the first axes of the tables.
    values: Matrix
    rows: Indices  # How many training rows are nearest to each cell.
    supported: Mask  # Whether a cell and its neighbours have more than a few.
    centre: Vector  # The training mean of its own terms, which has gone into the baseline.
    importance: Vector  # Its standard deviation on the training rows.
    error: Matrix | None = None  # A curve's standard error.
    # A surface's additive part, which its parents have taken: a function on each margin's nodes.
    moved: tuple[Matrix, ...] = ()
    # For a term that shares variables with an interaction: the sum of all such terms, which a plot
    # shows. Their other variables are ``held`` at these values.
    whole: Matrix | None = None
    held: tuple[tuple[str, Label], ...] = ()


@dataclass(frozen=True)
class EffectTables:
    """The effects of a chosen fit, the most important first."""

    effects: tuple[Effect, ...]
    baseline: Vector  # The training mean of each linear predictor, without any offset.
    units: Vector  # What makes outputs comparable: several responses' standard deviations, or 1.

    def size(self, effect: Effect) -> float:
        """Return an effect's importance for all outputs together."""
        return float(np.sqrt(np.mean((effect.importance / self.units) ** 2)))

    def without_rows(self) -> Self:
        """Return what a file keeps."""
        effects = (
            replace(effect, rows=np.where(effect.rows < LEAST_COUNT, FEW, effect.rows))
            for effect in self.effects
        )
        return replace(self, effects=tuple(effects))
