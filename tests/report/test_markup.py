"""Users' text stays text in LaTeX, Markdown and plots."""

import io
import re
import shutil
import subprocess
import sys

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from matplotlib.text import Text

import grpgmc
from grpgmc.report.document import PrintedTable, Summary
from grpgmc.report.markup import in_latex, in_markdown
from grpgmc.report.wording import shortened_apart

matplotlib.use("Agg")
BIRTHS = grpgmc.datasets.birthwt()
NAMES = [r"\input{x} 5% & $a_1^2$", "[b] #~<|>\"'`--*", "Δλ é"]
quick = settings(derandomize=True, deadline=None)


@pytest.fixture(scope="module")
def fit():
    X = BIRTHS[["smoke", "ui", "ht"]].set_axis(NAMES, axis=1)
    return grpgmc.GroupGMC(BIRTHS.bwt.rename("y_%"), X).fit(lam=[0.01, 0.001], folds=3)


@quick
@given(st.text("ab1.)-+=!#*_`~[]()<>&;|\\$:", min_size=1, max_size=12), st.booleans())
def test_markdown_shows_any_name_as_typed(name, with_space):
    name += " a" * with_space
    summary = Summary("T", (name,), (PrintedTable(("N", "V"), ((name, "1"),), 1),), ())
    tokens = (
        MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(summary.as_markdown())
    )
    cells = [t.children for t in tokens if t.type == "inline"][1:]
    assert ["".join(c.content for c in cell) for cell in cells] == [name, "N", "V", name, "1"]
    kinds = {"text", "code_inline"} if name.count(":") > 1 else {"text"}  # Code, lest :1: be emoji.
    assert {c.type for cell in cells for c in cell} <= kinds
    assert [t.type for t in tokens[3:7:3]] == ["paragraph_open", "table_open"]


@quick
@given(st.text("ab\\{}$&#^_~%λ", max_size=20))
def test_latex_has_only_our_own_commands(name):
    ours = r"\\(ensuremath\{\\(sim|lambda)\}|text(backslash|asciicircum)\{\}|[{}$&#_%])"
    assert re.sub(ours, "?", in_latex(name)) == re.sub("[^ab]", "?", name)


def test_the_tables_hold_the_coefficients(fit):
    latex, markdown = fit.summary().as_latex(), fit.summary().as_markdown()
    rows = [line for line in latex.splitlines() if " & " in line][-3:]
    cells = [row.split(" & ")[-1].replace(r"\ensuremath{-}", "-").rstrip(" \\") for row in rows]
    assert list(map(float, cells)) == pytest.approx(fit.params.iloc[1:].tolist(), rel=1e-3)
    assert all(f"| {cell} |" in markdown for cell in cells)
    assert "fit.test()" in str(fit.summary()) and "fit.test()" not in latex + markdown


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_latex_compiles_without_packages(fit, tmp_path):
    body = fit.summary().as_latex()
    source = rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "paper.tex").write_text(source, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert done.returncode == 0 and b"Overfull" not in done.stdout


def test_labels_are_escaped_for_usetex(fit, monkeypatch):
    from matplotlib.texmanager import TexManager

    monkeypatch.setattr(TexManager, "get_text_width_height_descent", lambda *a, **k: (9, 9, 1))
    with matplotlib.rc_context({"text.usetex": True}):
        figures = [ax.figure for ax in (fit.plot_path(), fit.plot_cv(), fit.plot_terms()[0])]
        texts = {text.get_text() for figure in figures for text in figure.findobj(Text)}
    plt.close("all")
    assert in_latex(NAMES[2]) in texts and r"\ensuremath{\lambda} (log scale)" in texts
    assert not any(re.search(r"[λ±−]|(?<!\\)[%&#_]", text) for text in texts)


def test_a_console_that_lacks_a_name_still_prints(fit, monkeypatch):
    console = io.TextIOWrapper(io.BytesIO(), encoding="cp1252", write_through=True)
    monkeypatch.setattr(sys, "stdout", console)
    print(fit.summary())
    assert r"\u0394\u03bb é" in console.buffer.getvalue().decode("cp1252")
    assert NAMES[2] in fit.summary().as_text()


def test_shortened_levels_keep_what_tells_them_apart():
    kinds = "High", "Low", "Medium"
    names = shortened_apart([f"Residential_{kind}_Density" for kind in kinds], 16)
    assert all(kind in name and len(name) <= 21 for kind, name in zip(kinds, names, strict=True))


@quick
@given(st.lists(st.lists(st.sampled_from(["aaaaaaa", "b", "..."]), max_size=8).map("".join)))
def test_names_that_differ_still_do_when_shortened(names):
    short = shortened_apart(names, 10)
    assert len(set(short)) == len(set(names)) == len(set(zip(names, short, strict=True)))
    assert np.all([len(a) <= len(b) for a, b in zip(short, names, strict=True)])


def test_markdown_sets_what_looks_like_an_emoji_as_code():
    assert in_markdown("dose:x:age_2 and a:b, 1:100:3") == "`dose:x:age_2` and a:b, `1:100:3`"
