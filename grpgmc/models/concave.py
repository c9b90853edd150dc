"""Group MCP and group SCAD, whose problems need not be convex."""

from collections.abc import Sequence
from typing import Any, Unpack

from grpgmc import checks
from grpgmc.models.base import Model
from grpgmc.models.options import GroupOptions, Kind
from grpgmc.path.grouped import GroupPenalty
from grpgmc.penalties.group import Concavity


def _mcp(gamma: float) -> GroupPenalty:
    """Return the penalty for one γ."""
    gamma = checks.number("gamma", gamma, 1, ends="()")
    return GroupPenalty({"gamma": gamma}, concavity=Concavity(1 / gamma))


def _scad(gamma: float) -> GroupPenalty:
    """Return the penalty for one γ."""
    gamma = checks.number("gamma", gamma, 2, ends="()")
    return GroupPenalty({"gamma": gamma}, concavity=Concavity(1 / (gamma - 1), onset=1.0))


class GroupMCP(Model):
    """Regression with the group minimax concave penalty.

    It takes the arguments of `GroupGMC`, with ``gamma`` in place of ``theta`` and ``B``.
    The fit is a local minimum, followed along the path from λ₀.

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

    kind = Kind("mcp", _mcp, {"gamma": (3, 3)}, solvers=("auto",))

    def __init__(
        self,
        y: Any,
        X: Any,
        groups: Any = None,
        *,
        gamma: float | Sequence[float] = 3,
        **options: Unpack[GroupOptions],
    ) -> None:
        super().__init__(y, X, groups, {"gamma": gamma}, options)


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

    kind = Kind("scad", _scad, {"gamma": (4, 4)}, solvers=("auto",))

    def __init__(
        self,
        y: Any,
        X: Any,
        groups: Any = None,
        *,
        gamma: float | Sequence[float] = 4,
        **options: Unpack[GroupOptions],
    ) -> None:
        super().__init__(y, X, groups, {"gamma": gamma}, options)
