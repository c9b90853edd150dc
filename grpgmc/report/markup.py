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


def in_html(text: str) -> str:
    """Return text for HTML. No notebook reads mathematics across elements."""
    return html.escape(text).replace("$", "<span>$</span>")


def in_latex(text: str) -> str:
    """Return text for LaTeX without packages. Two hyphens do not become a dash."""
    return re.sub("-(?=-)", "-{}", text.translate(str.maketrans(_LATEX)))


def in_markdown(text: str) -> str:
    """Return text for Markdown, in a table or at the start of a paragraph."""
    text = re.sub(r"[\\`*_\[\]<>|$~^&#@]", r"\\\g<0>", text)
    return re.sub(r"^(\d+(?=[.)])|(?=[-+]))(.)(?=\s|$|-)", r"\1\\\2", text)
