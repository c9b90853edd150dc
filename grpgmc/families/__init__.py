"""The distributions of the response, one to a file."""

from grpgmc.old_families import FAMILIES, Family


def named(family: "str | Family") -> Family:
    """Return the family that the ``family`` option stands for."""
    return FAMILIES[family] if isinstance(family, str) else family
