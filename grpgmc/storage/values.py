"""Values from a file's header, each checked."""

from collections.abc import Collection

from grpgmc import checks
from grpgmc.checks import require
from grpgmc.inputs.state import State, expect, label_from_json


def choice[Value](saved: State, name: str, allowed: Collection[Value]) -> Value:
    """Return one of some values."""
    return checks.choice(name, saved[name], allowed)


def count(saved: State, name: str, least: int, bound: int = 2**63) -> int:
    """Return a whole number from ``least`` up to, but without, ``bound``."""
    require(checks.count(name, saved[name], least) < bound, f"{name} is out of range")
    return saved[name]


def real(saved: State, name: str) -> float:
    """Return a number, which need not be finite."""
    return float(expect(label_from_json(saved[name]), float, int))


def positions(values: object, name: str, bound: int) -> tuple[int, ...]:
    """Return a list of positions below ``bound``."""
    return tuple(count({name: value}, name, 0, bound) for value in expect(values, list))


def texts(values: object) -> tuple[str, ...]:
    """Return a list of strings."""
    return tuple(expect(text, str) for text in expect(values, list))
