"""Text that HTML, LaTeX and Markdown show as it was typed."""

import html
import re
import unicodedata

# Brackets and stars are braced, because a table's \\ would take them for its own.
_LATEX = {
    **{sign: f"\\{sign}" for sign in "#$%&_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\ensuremath{\sim}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    '"': r"\texttt{\char34}",
    "−": r"\ensuremath{-}",
    "±": r"\ensuremath{\pm}",
    "≤": r"\ensuremath{\leq}",
    "≥": r"\ensuremath{\geq}",
    "₀": r"\ensuremath{_0}",
    **{
        letter: rf"\ensuremath{{\{name.title() if letter.isupper() else name}}}"
        for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
        for name in [unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")]
    },
}

# GitHub makes an emoji of the :b: in a:b:c, whatever is escaped, unless it is set as code.
_SHORTCODE = re.compile(r"((?<![\w:+-])[\w+-]*:+[\w+-]+:[\w:+-]*)")


def in_html(text: str) -> str:
    """Return text for HTML. No notebook reads mathematics across elements."""
    return html.escape(text).replace("$", "<span>$</span>")


def in_latex(text: str) -> str:
    """Return text for LaTeX without packages. Two hyphens do not become a dash."""
    return re.sub("-(?=-)", "-{}", text.translate(str.maketrans(_LATEX)))


def in_markdown(text: str) -> str:
    """Return text for Markdown, in a table or at the start of a paragraph."""
    parts = _SHORTCODE.split(text)
    parts[::2] = (re.sub(r"[\\`*_\[\]<>|$~^&#@]", r"\\\g<0>", part) for part in parts[::2])
    parts[1::2] = (f"`{part}`" for part in parts[1::2])
    text = "".join(parts)
    return re.sub(r"^(\d+(?=[.)])|(?=[-+]))(.)(?=\s|$|-)", r"\1\\\2", text)
