"""Tables that print how they were made, and why a number is missing."""

import textwrap
from collections.abc import Hashable
from html import escape

import numpy as np
import pandas as pd

from grpgmc.errors import listed
from grpgmc.report.document import PrintedTable
from grpgmc.report.interval_plot import interval_name, written
from grpgmc.report.markup import in_latex, in_markdown

NOT_PARAMS = " The estimates are unpenalised, and so are not params."  # A paper has no params.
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
        if ratio := "ratio" in self.columns and self.attrs.get("ratio"):
            notes.append(f"The ratio columns are {ratio}s.")
        present = set(self.index.get_level_values(0))
        for label, reason in self.attrs.get("reasons", {}).items():
            if label in present:
                by_reason.setdefault(reason, []).append(label)
        return notes + [f"NaN for {listed(labels)}: {why}." for why, labels in by_reason.items()]


class Intervals(Annotated):
    """Estimates with their intervals, which can be written as one table for a paper."""

    def as_markdown(self) -> str:
        """Return each estimate or ratio, its interval and p as a pipe table, with the notes."""
        table, notes = self._for_a_paper()
        return "\n\n".join([table.as_markdown(), *map(in_markdown, notes)]) + "\n"

    def as_latex(self) -> str:
        """Return the same as LaTeX that needs no package, and can go inside a table float."""
        table, notes = self._for_a_paper()
        lines = [
            table.as_latex(),
            r"\par\medskip\footnotesize",
            "\\\\\n".join(map(in_latex, notes)),
        ]
        return "\n".join([r"\begin{flushleft}", *lines, r"\end{flushleft}"]) + "\n"

    def _for_a_paper(self) -> tuple[PrintedTable, list[str]]:
        name = "Estimate"
        columns = ["estimate", "lower", "upper", "p"]
        shown = self
        notes = self.drop(columns="ratio", errors="ignore")._notes()
        notes = [
            note.replace(NOT_PARAMS, "").replace("NaN for", "No interval for") for note in notes
        ]
        if "ratio" in self.columns and self["ratio"].notna().any():
            name = self.attrs["ratio"].capitalize()
            columns = ["ratio", "ratio_lower", "ratio_upper", "p"]
            is_curve = self["ratio"].isna() & self["estimate"].notna()
            shown = self[~is_curve]
            if is_curve.any():
                notes.append(
                    f"Not shown, as curves have no single ratio: {listed(self.index[is_curve])}."
                )
        labels = shown.index.to_frame().to_numpy()
        rows = []
        for label, (*values, p) in zip(labels, shown[columns].to_numpy(), strict=True):
            numbers = ["", "", ""]
            if not np.isnan(p):
                estimate, lower, upper = written(*values)
                numbers = [estimate, f"{lower} to {upper}", _p_value(p)]
            rows.append((*map(str, label), *numbers))
        headings = ("Term" if self.index.names[0] == "column" else "Row", "For")[: labels.shape[1]]
        level, aside = interval_name(shown)
        table = PrintedTable((*headings, name, level, "p"), tuple(rows), len(headings))
        return table, [f"Intervals are {aside}."] * bool(aside) + notes


def _p_value(p: float) -> str:
    """Write p as journals ask for it."""
    return "<0.001" if p < 0.001 else f"{p:.3f}" if p < 0.1 else f"{p:.2f}"
