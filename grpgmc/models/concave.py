"""Group MCP and group SCAD, whose problems need not be convex."""

from typing import Unpack

from grpgmc import checks
from grpgmc.catalog import PENALTIES
from grpgmc.families import Family
from grpgmc.inputs.columns import RowValues
from grpgmc.models.base import Model
from grpgmc.models.options import GROUP_OPTIONS, GroupOptions, Kind, ridge_or
from grpgmc.norms.concave import Concavity
from grpgmc.options import Groups, Predictors, Tuned
from grpgmc.path.grouped import GroupPenalty

RIDGE = 0.2  # Outside least squares. It keeps separated classes finite, at little cost in bias.


def _mcp(family: Family, gamma: float, ridge: float | None = None) -> GroupPenalty:
    """Return the penalty for one γ."""
    gamma = checks.number("gamma", gamma, 1, ends="()")
    tuning = {"gamma": gamma, "ridge": ridge_or(ridge, family, RIDGE)}
    return GroupPenalty(tuning, Concavity.mcp(gamma))


def _scad(family: Family, gamma: float, ridge: float | None = None) -> GroupPenalty:
    """Return the penalty for one γ."""
    gamma = checks.number("gamma", gamma, 2, ends="()")
    tuning = {"gamma": gamma, "ridge": ridge_or(ridge, family, RIDGE)}
    return GroupPenalty(tuning, Concavity.scad(gamma))


class GroupMCP(Model):
    """Regression with the group minimax concave penalty.

    It takes the arguments of `GroupGMC`, with ``gamma`` in place of ``theta``, ``B`` and
    ``within``. Outside least squares ``ridge`` is 0.2 by default. The fit is a local minimum,
    followed along the path from λ₀.

    Parameters
    ----------
    gamma : float or sequence of float
        Above 1. A group is not shrunk once its norm reaches γλK. A sequence is tuned.

    Examples
    --------
    >>> import grpgmc
    >>> data = grpgmc.datasets.birthwt()
    >>> grpgmc.GroupMCP.from_formula("bwt ~ .", data).fit(lam=0.15).selected
    ['ui']
    """

    kind = Kind(
        PENALTIES["mcp"],
        _mcp,
        {"gamma": (3, 3), "ridge": (None, None)},
        GROUP_OPTIONS,
        solvers=("auto",),
    )

    def __init__(
        self,
        y: RowValues,
        X: Predictors,
        groups: Groups | None = None,
        *,
        gamma: Tuned = 3,
        **options: Unpack[GroupOptions],
    ) -> None:
        super().__init__(y, X, groups=groups, gamma=gamma, **options)


class GroupSCAD(Model):
    """Regression with the group smoothly clipped absolute deviation penalty.

    It takes the arguments of `GroupMCP`.

    Parameters
    ----------
    gamma : float or sequence of float
        Above 2. A group is not shrunk once its norm reaches γλK. A sequence is tuned.

    Examples
    --------
    >>> import grpgmc
    >>> data = grpgmc.datasets.birthwt()
    >>> grpgmc.GroupSCAD.from_formula("bwt ~ .", data).fit(lam=0.15).selected
    ['ui']
    """

    kind = Kind(
        PENALTIES["scad"],
        _scad,
        {"gamma": (4, 4), "ridge": (None, None)},
        GROUP_OPTIONS,
        solvers=("auto",),
    )

    def __init__(
        self,
        y: RowValues,
        X: Predictors,
        groups: Groups | None = None,
        *,
        gamma: Tuned = 4,
        **options: Unpack[GroupOptions],
    ) -> None:
        super().__init__(y, X, groups=groups, gamma=gamma, **options)
