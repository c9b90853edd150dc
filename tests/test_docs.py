"""The manual's examples run, and the README shows real output."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import grpgmc

ROOT = Path(__file__).parents[1]
PAGES = sorted(p.stem for p in (ROOT / "docs").glob("*.md") if "```python" in p.read_text("utf-8"))


def blocks(path, language):
    return re.findall(f"^```{language}\n(.*?)^```", path.read_text("utf-8"), re.M | re.S)


def run(path):
    plt.switch_backend("Agg")
    names = {}
    exec("\n".join(blocks(path, "python")), names)
    plt.close("all")
    return names


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run(ROOT / "docs" / f"{page}.md")
    fits = [value for value in names.values() if isinstance(value, grpgmc.Results)]
    assert names and all(fit.diagnostics["converged"].all() for fit in fits)


def test_the_readme(capsys):
    run(ROOT / "README.md")
    assert capsys.readouterr().out == blocks(ROOT / "README.md", "text")[0]
