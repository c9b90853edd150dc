"""MCP and SCAD: penalties on a group's norm whose slope eases from λK to zero.

The slope at radius r = ‖β_j‖ is λK up to onset·λK, and from there falls at a constant rate.
MCP has rate 1/γ and onset 0, SCAD rate 1/(γ − 1) and onset 1, and the lasso rate 0.
"""

from typing import NamedTuple

from grpgmc.compiling import inlined, inner


class Concavity(NamedTuple):
    """How the slope eases: not at all by default."""

    rate: float = 0.0
    onset: float = 0.0
    relief: float = 1.0  # The share of λK by which it eases in all.

    @classmethod
    def mcp(cls, gamma: float) -> Concavity:
        """Return that of the minimax concave penalty."""
        return cls(1 / gamma)

    @classmethod
    def scad(cls, gamma: float) -> Concavity:
        """Return that of the smoothly clipped absolute deviation."""
        return cls(1 / (gamma - 1), onset=1.0)


@inlined
def slope(concavity: Concavity, level: float, radius: float) -> float:
    """Return the penalty's derivative in the radius, where level is λK."""
    rate, onset, relief = concavity
    return level - min(max(rate * (radius - onset * level), 0.0), relief * level)


@inlined
def value(concavity: Concavity, level: float, radius: float) -> float:
    """Return the penalty."""
    rate, onset, _ = concavity
    eased = level - slope(concavity, level, radius)
    return level * radius - (eased and eased * (radius - onset * level - 0.5 * eased / rate))


@inner
def second_derivative(concavity: Concavity, level: float, radius: float) -> float:
    """Return the penalty's second derivative in the radius, from the right."""
    rate, onset, relief = concavity
    return -rate * (0.0 <= rate * (radius - onset * level) < relief * level)
