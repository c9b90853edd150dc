"""A summary's content, and its two renderings."""

import textwrap
from dataclasses import dataclass
from html import escape
from itertools import zip_longest

WIDTH = 80
_GAP = "  "
# Greys with transparency, and no text colour, suit light and dark themes alike.
_RULE = "1px solid rgba(128,128,128,.6)"
_SHADE = "background:rgba(128,128,128,.18);font-weight:600"


@dataclass(frozen=True)
class Table:
    """Cells of text. The first ``n_labels`` columns are names, and the rest are numbers."""

    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    n_labels: int
    marked: int | None = None  # The row to stand out.

    def as_text(self) -> str:
        """Return aligned columns, with names wrapped where the line would be too long."""
        rows = (self.header, *self.rows)
        widths = [max(1, *map(len, column)) for column in zip(*rows, strict=True)]
        while sum(widths) + len(_GAP) * (len(widths) - 1) > WIDTH:
            widest = max(range(self.n_labels), key=widths.__getitem__)
            if widths[widest] <= 8:
                break
            widths[widest] -= 1
        header, *body = (self._text_row(row, widths) for row in rows)
        return "\n".join([header, "-" * (sum(widths) + len(_GAP) * (len(widths) - 1)), *body])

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

    def _text_row(self, row: tuple[str, ...], widths: list[int]) -> str:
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
            f"{_html(cell)}</{tag}>"
            for k, cell in enumerate(row)
        )
        return f'<tr style="{style}">{cells}</tr>'


@dataclass(frozen=True, repr=False)
class Summary:
    """A fit's summary. It prints as text, and shows as HTML in a notebook."""

    title: str
    preamble: tuple[str, ...]
    tables: tuple[Table, ...]
    remarks: tuple[str, ...]

    def as_text(self) -> str:
        """Return the summary as plain text, 80 columns wide."""
        top, bottom = (
            "\n".join(line for text in texts for line in _wrapped(text, WIDTH, "  "))
            for texts in ((self.title, *self.preamble), self.remarks)
        )
        return "\n\n".join([top, *(table.as_text() for table in self.tables), bottom])

    def as_html(self) -> str:
        """Return the summary as an HTML fragment."""
        top, bottom = (
            "".join(f'<div style="margin:.15em 0">{_html(text)}</div>' for text in texts)
            for texts in (self.preamble, self.remarks)
        )
        tables = "".join(table.as_html() for table in self.tables)
        # The classes keep MathJax away from names with dollar signs.
        return (
            '<div class="grpgmc-summary tex2jax_ignore mathjax_ignore" '
            'style="max-width:60em;overflow-wrap:anywhere">'
            f"<div><strong>{_html(self.title)}</strong></div>{top}{tables}{bottom}</div>"
        )

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()


def _wrapped(text: str, width: int, indent: str) -> list[str]:
    return textwrap.wrap(text, width, subsequent_indent=indent, break_on_hyphens=False)


def _html(text: str) -> str:
    # Some notebooks ignore the classes, but none reads mathematics across elements.
    return escape(text).replace("$", "<span>$</span>")
