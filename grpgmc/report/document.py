"""A summary's content, and its renderings as text, HTML, LaTeX and Markdown."""

import re
import sys
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from grpgmc.report.markup import in_html, in_latex, in_markdown

WIDTH = 80
_GAP = "  "
_LEAST_FOR_NAMES = 44  # Of the width. Numbers that need more go on in a second block.
_LATEX_NAME = 32  # A column with a longer name wraps, so that the table fits a page.
_LATEX_ROWS = 32  # A tabular cannot run over to the next page.
# Greys with transparency, and no text colour, suit light and dark themes alike.
_RULE = "1px solid rgba(128,128,128,.6)"
_SHADE = "background:rgba(128,128,128,.18);font-weight:600"

type Cells = Sequence[str]  # One row of a table.


@dataclass(frozen=True)
class PrintedTable:
    """Cells of text. The first ``n_labels`` columns are names, and the rest are numbers."""

    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    n_labels: int
    marked: int | None = None  # The row to stand out.

    def as_text(self) -> str:
        """Return aligned columns, with names wrapped where the line would be too long."""
        return "\n\n".join(self._text_block(rows) for rows in self._blocks())

    def as_latex(self) -> str:
        """Return tabular environments: one, unless it would be too wide or long for a page."""
        return "\n\\par\\medskip\n".join(
            self._latex_block(header, body[start : start + _LATEX_ROWS], _widths(body))
            for header, *body in self._blocks()
            for start in range(0, len(body), _LATEX_ROWS)
        )

    def as_markdown(self) -> str:
        """Return a pipe table."""
        header, *body = ([in_markdown(cell) for cell in row] for row in (self.header, *self.rows))
        rule = [":--" if k < self.n_labels else "--:" for k in range(len(header))]
        return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *body))

    def as_html(self) -> str:
        """Return a table element."""
        header = self._html_row(self.header, "th", f"border-bottom:{_RULE}")
        body = "".join(
            self._html_row(row, "td", _SHADE if i == self.marked else "background:none")
            for i, row in enumerate(self.rows)
        )
        style = (
            f"border-collapse:collapse;border-top:{_RULE};border-bottom:{_RULE};margin:.8em 0;"
            "color:inherit;font-size:inherit;table-layout:auto;font-variant-numeric:tabular-nums"
        )
        return f'<table style="{style}"><thead>{header}</thead><tbody>{body}</tbody></table>'

    def _blocks(self) -> list[list[Cells]]:
        """Split the columns of numbers into blocks that fit, each with the names and header."""
        rows = (self.header, *self.rows)
        widths = [len(_GAP) + width for width in _widths(rows)]
        room = WIDTH + len(_GAP) - min(sum(widths[: self.n_labels]), _LEAST_FOR_NAMES)
        runs: list[list[int]] = [[]]
        for k in range(self.n_labels, len(widths)):
            if runs[-1] and sum(widths[j] for j in (*runs[-1], k)) > room:
                runs.append([])
            runs[-1].append(k)
        return [[[row[k] for k in (*range(self.n_labels), *run)] for row in rows] for run in runs]

    def _text_block(self, rows: list[Cells]) -> str:
        widths = _widths(rows)
        while sum(widths) + len(_GAP) * (len(widths) - 1) > WIDTH:
            widest = max(range(self.n_labels), key=widths.__getitem__)
            if widths[widest] <= 8:
                break
            widths[widest] -= 1
        header, *body = (self._text_row(row, widths) for row in rows)
        return "\n".join([header, "-" * (sum(widths) + len(_GAP) * (len(widths) - 1)), *body])

    def _latex_block(self, header: Cells, body: list[Cells], widths: list[int]) -> str:
        split = self.n_labels
        wraps = [width > _LATEX_NAME for width in widths[:split]]
        wide = rf"p{{{0.45 if sum(wraps) < 2 else 0.3}\linewidth}}"
        columns = "".join(wide if wrap else "l" for wrap in wraps) + "r" * (len(widths) - split)
        top, *lines = (
            " & ".join(
                [*map(_latex_name, row, wraps, strict=False), *map(_latex_number, row[split:])]
            )
            + r" \\"
            for row in (header, *body)
        )
        start = rf"\begin{{tabular}}{{{columns}}}"
        return "\n".join([start, r"\hline", top, r"\hline", *lines, r"\hline", r"\end{tabular}"])

    def _text_row(self, row: Cells, widths: list[int]) -> str:
        cells = (
            [cell] if len(cell) <= width else _wrapped(cell, width, " ")
            for cell, width in zip(row, widths, strict=True)
        )
        return "\n".join(
            _GAP.join(
                part.ljust(widths[k]) if k < self.n_labels else part.rjust(widths[k])
                for k, part in enumerate(line)
            ).rstrip()
            for line in zip_longest(*cells, fillvalue="")
        )

    def _html_row(self, row: tuple[str, ...], tag: str, style: str) -> str:
        cells = "".join(
            f'<{tag} style="padding:.15em .7em;'
            f"text-align:{'left' if k < self.n_labels else 'right'};"
            f'white-space:{"normal" if len(cell) > 30 else "nowrap"}">'
            f"{in_html(cell)}</{tag}>"
            for k, cell in enumerate(row)
        )
        return f'<tr style="{style}">{cells}</tr>'


@dataclass(frozen=True, repr=False)
class Summary:
    """A fit's summary. It prints as text, and shows as HTML in a notebook."""

    title: str
    preamble: tuple[str, ...]
    tables: tuple[PrintedTable, ...]
    remarks: tuple[str, ...]
    advice: tuple[str, ...] = ()  # On what to call next, which a paper does not need.

    def as_text(self) -> str:
        """Return the summary as plain text, 80 columns wide."""
        top, bottom = (
            "\n".join(line for text in texts for line in _wrapped(text, WIDTH, "  "))
            for texts in ((self.title, *self.preamble), self.remarks + self.advice)
        )
        return "\n\n".join([top, *(table.as_text() for table in self.tables), bottom])

    def as_html(self) -> str:
        """Return the summary as an HTML fragment."""
        top, bottom = (
            "".join(f'<div style="margin:.15em 0">{in_html(text)}</div>' for text in texts)
            for texts in (self.preamble, self.remarks + self.advice)
        )
        tables = "".join(table.as_html() for table in self.tables)
        # The classes keep MathJax away from names with dollar signs.
        return (
            '<div class="grpgmc-summary tex2jax_ignore mathjax_ignore" '
            'style="max-width:60em;overflow-wrap:anywhere">'
            f"<div><strong>{in_html(self.title)}</strong></div>{top}{tables}{bottom}</div>"
        )

    def as_latex(self) -> str:
        """Return the summary as LaTeX that needs no package, and can go inside a table float."""
        top = [rf"\textbf{{{in_latex(self.title)}}}", *map(in_latex, self.preamble)]
        bottom = [in_latex(remark) for remark in self.remarks]
        lines = [
            r"\begin{flushleft}",
            "\\\\\n".join(top),
            *(f"\\par\\medskip\n{table.as_latex()}" for table in self.tables),
            r"\par\medskip\footnotesize",
            "\\\\\n".join(bottom),
            r"\end{flushleft}",
        ]
        return "\n".join(lines) + "\n"

    def as_markdown(self) -> str:
        """Return the summary as Markdown with pipe tables, as GitHub, Pandoc and Quarto read it."""
        blocks = [
            f"**{in_markdown(self.title)}**",
            *map(in_markdown, self.preamble),
            *(table.as_markdown() for table in self.tables),
            *map(in_markdown, self.remarks),
        ]
        return "\n\n".join(blocks) + "\n"

    def __repr__(self) -> str:
        # A user's name that the console cannot show must not stop the printing.
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        return self.as_text().encode(encoding, "backslashreplace").decode(encoding)

    def _repr_html_(self) -> str:
        return self.as_html()


def _widths(rows: Sequence[Cells]) -> list[int]:
    return [max(1, *map(len, column)) for column in zip(*rows, strict=True)]


def _latex_name(cell: str, wraps: bool) -> str:
    """Let a long name break where its words or a level begin."""
    if not wraps:
        return in_latex(cell)
    parts = re.split(r"(?<=[_:])|(?=\[)", cell) if len(cell) > _LATEX_NAME / 2 else [cell]
    return r"\raggedright " + r"\allowbreak{}".join(map(in_latex, parts))


def _latex_number(cell: str) -> str:
    return in_latex(f"−{cell[1:]}" if cell.startswith("-") else cell)


def _wrapped(text: str, width: int, indent: str) -> list[str]:
    return textwrap.wrap(text, width, subsequent_indent=indent, break_on_hyphens=False)
