"""Tables that print how they were made, and why a number is missing."""

import textwrap
from collections.abc import Hashable, Mapping
from html import escape
from typing import Any

import pandas as pd

from grpgmc.errors import listed

_WIDTH = 100  # Of a note's lines: about that of the widest table.


class Annotated(pd.DataFrame):
    """Prints ``attrs["method"]``, and ``attrs["reasons"]``, which maps a label to its reason."""

    @property
    def _constructor(self) -> type[Annotated]:
        return type(self)  # So that a sorted, filtered or rounded table keeps its notes.

    def __repr__(self) -> str:
        notes = (textwrap.fill(note, _WIDTH, subsequent_indent="  ") for note in self._notes())
        with pd.option_context("display.max_columns", None, "display.width", 10_000):
            return "\n".join([repr(self._shown()), *notes])

    def _repr_html_(self) -> str | None:
        table = self._shown()._repr_html_()
        return table and table + "".join(f"<p>{escape(note)}</p>" for note in self._notes())

    def _shown(self) -> pd.DataFrame:
        """Leave out the untested groups where pandas would cut the tested ones instead."""
        table = pd.DataFrame(self)
        too_long = len(table) > (pd.get_option("display.max_rows") or len(table))
        if too_long and {"selected", "p"} <= set(table.columns):
            wanted = table["selected"].astype(bool) | table["p"].notna()
            return table[wanted] if wanted.any() else table
        return table

    def _notes(self) -> list[str]:
        notes = []
        by_reason = dict[str, list[Hashable]]()
        if hidden := len(self) - len(self._shown()):
            notes.append(f"Not shown: {hidden:,} groups that were neither selected nor tested.")
        if "method" in self.attrs:
            notes.append(self.attrs["method"])
        present = set(self.index.get_level_values(0))
        for label, reason in self.attrs.get("reasons", {}).items():
            if label in present:
                by_reason.setdefault(reason, []).append(label)
        return notes + [f"NaN for {listed(labels)}: {why}." for why, labels in by_reason.items()]


def annotated(
    table: pd.DataFrame, method: str, reasons: Mapping[Hashable, str], **facts: Any
) -> pd.DataFrame:
    """Return a table with its method, and the reasons for its missing numbers."""
    table = Annotated(table)
    table.attrs.update(method=method, reasons=dict(reasons), **facts)
    return table
