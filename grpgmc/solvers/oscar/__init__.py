"""The solver of OSCAR and its Moreau enhancement."""

from grpgmc.solvers.oscar.turns import oscar_path

__all__ = ["oscar_path"]
