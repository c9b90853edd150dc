"""The manual's examples run, and the README shows real output."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
PAGES = ["fitting", "results", "glm", "large-data"]


def blocks(path, language):
    return re.findall(f"^```{language}\n(.*?)^```", path.read_text("utf-8"), re.M | re.S)


def run(path):
    plt.switch_backend("Agg")
    names = {}
    exec("\n".join(blocks(path, "python")), names)
    plt.close("all")
    return names


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_examples(page):
    assert run(ROOT / "docs" / f"{page}.md")["fit"].diagnostics["converged"].all()


def test_the_readme(capsys):
    run(ROOT / "README.md")
    assert capsys.readouterr().out == blocks(ROOT / "README.md", "text")[0]
