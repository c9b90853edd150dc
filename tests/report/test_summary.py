import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import grpgmc
from grpgmc.report.document import PrintedTable, Summary
from grpgmc.report.summary import summarise
from grpgmc.report.wording import numbers

BIRTHS = grpgmc.datasets.birthwt()
FORMULA = "bwt ~ poly(age, 3) + poly(lwt, 3) + C(race) + smoke + C(ptl) + ht + ui + C(ftv)"


@pytest.fixture(scope="module")
def fit():
    return grpgmc.fit(FORMULA, BIRTHS, n_lambdas=30, folds=5)


def text_of(fit):
    summary = str(fit.summary())
    assert summary.isascii()
    assert max(map(len, summary.splitlines())) <= 80
    return summary


def row(text, start):
    """Return the cells of the one line that has a cell beginning with start."""
    rows = [re.split(r"\s{2,}", line.strip()) for line in text.splitlines()]
    (cells,) = [cells for cells in rows if any(cell.startswith(start) for cell in cells)]
    return cells


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_numbers_are_the_fits(fit):
    one_se = fit.at("cv_1se")
    text, best = text_of(one_se), fit.cv.loc[fit.cv["error"].idxmin()]
    size = len(fit.at("cv").selected)
    shown = [float(cell) for cell in row(text, "CV minimum")[1:]]
    assert shown == pytest.approx([best.lam, size, best.error, best.se], rel=5e-3)
    assert float(row(text, "Robust CV rule")[1]) == pytest.approx(fit.lam, rel=1e-3)
    assert float(row(text, "One s.e. rule (chosen)")[1]) == pytest.approx(one_se.lam, rel=1e-3)
    assert text.count("(chosen)") == 1
    for name, value in one_se.params[one_se.params != 0].items():
        assert float(row(text.split("Coefficient")[1], name)[-1]) == pytest.approx(value, rel=5e-3)
    assert f"BIC = {one_se.glance()['bic'][0]:.2f}" in text
    assert FORMULA in text and "in every fold" in text
    assert repr(one_se.summary()) == text


@pytest.mark.parametrize(("to", "name"), [("bic", "BIC minimum"), (0.0712, "Given lambda")])
def test_another_choice_gets_its_own_row(fit, to, name):
    text = text_of(fit.at(to))
    assert float(row(text, f"{name} (chosen)")[1]) == pytest.approx(fit.at(to).lam, rel=1e-3)
    assert row(text, "CV minimum")[0] == "CV minimum"


def test_nothing_selected_and_nothing_chosen(fit):
    assert "No penalised term is selected" in text_of(fit.at(1.0))
    assert "Left out: smoke." in text_of(grpgmc.fit("bwt ~ 0 + smoke", BIRTHS, lam=100.0))
    with pytest.raises(ValueError, match=r"fit\.at"):
        grpgmc.fit("bwt ~ smoke", BIRTHS, select=None).summary()


def test_marks_exclusions_and_dropped_rows():
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(200, 5)), columns=list("abcde"))
    data["y"] = 3 * data.a * data.b
    data["a"] += 2
    data.loc[:2, "c"] = np.nan
    options = {"unpenalized": "c", "group_weights": {"d": np.inf}, "lam": 1.0}
    with pytest.warns(grpgmc.DataWarning):
        text = text_of(grpgmc.fit("y ~ a*b + c + d + e", data, **options))
    assert "197 rows used, 3 dropped" in text
    assert "b [i]" in text and "c [u]" in text and "a:b [" not in text
    assert "Left out: e." in text and "infinite weight: d." in text


def test_a_binary_response():
    data = BIRTHS.assign(size=np.where(BIRTHS.bwt < 2.5, "small", "normal"))
    options = {"family": "binomial", "metric": "auc", "folds": 3, "n_lambdas": 8}
    fit = grpgmc.fit("size ~ smoke + ht", data, unpenalized="smoke", **options)
    text = text_of(fit)
    assert float(row(text, "smoke")[-1]) == pytest.approx(np.exp(fit.params["smoke"]), rel=1e-3)
    for words in ("size = small", "Odds ratio", "1 - AUC", "both conditions"):
        assert words in text


def test_clusters_and_both_forms_of_the_weights():
    fit = grpgmc.fit("bwt ~ race + smoke + ht + ui", BIRTHS, penalty="oscar", rho=0.8, lam=0.1)
    text = text_of(fit)
    assert "lambda1 = 0.02, lambda2 = 0.02." in text  # Five columns.
    assert "race = white" in text and "tie = 1" in text
    assert len(fit.clusters) > fit.clusters["cluster"].nunique()
    for name, member in fit.clusters.iterrows():
        sign, magnitude = row(text, name)[-3:-1]
        assert float(sign + magnitude) == pytest.approx(member.std_coef, rel=5e-3)


def test_trouble_is_reported(fit):
    record = fit._derived.path_with_df
    falling, converged = np.linspace(2, 1, len(fit.lambdas)), np.arange(len(fit.lambdas)) > 1
    curve = replace(record.path.cv, error=falling, converged=converged, is_capped=True)
    path = replace(record.path, cv=curve, ending="separation")
    point = replace(record.point, df=np.array([np.nan]))
    summary = summarise(replace(record, paths=(path,), point=point, notes=("A note.",)))
    text, folds = " ".join(str(summary).split()), f"2 of {len(falling)} lambdas in the folds"
    for words in ("NOT CONVERGED", folds, "separate", "too many", "was capped", "A note."):
        assert words in text


def test_one_split_has_no_standard_error():
    fit = grpgmc.fit(FORMULA, BIRTHS, folds=[(np.arange(0, 189, 2), np.arange(1, 189, 2))])
    assert "One held-out set" in text_of(fit) and "s.e." not in text_of(fit)
    assert np.isfinite(fit.plot_cv().get_ylim()).all()


def test_a_long_table_keeps_the_largest_effects():
    random = np.random.default_rng(1)
    X = pd.DataFrame(random.normal(size=(400, 150))).add_prefix("v" * 100)
    y = X.sum(axis=1) + 9 * X.iloc[:, 149]
    text = text_of(grpgmc.GroupLasso(y, X).fit(lam=0.0))
    assert "v149" in text and "90 more groups" in text
    text = text_of(grpgmc.GroupLasso(y, X, [0] * 150).fit(lam=0.0))
    assert "v149" in text and "140 more" in text


def test_html_shows_names_as_typed():
    names = ["<script>a</script>", "$b$ &amp; \\c"]
    X = BIRTHS[["smoke", "ui"]].set_axis(names, axis=1)
    page = Page(grpgmc.GroupGMC(BIRTHS.bwt, X).fit(lam=0.01).summary()._repr_html_())
    assert "script" not in page.tags
    assert all(name in page.text for name in names)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.text("ab<>&$\\\"'", min_size=1, max_size=200))
def test_any_name_survives_both_renderings(name):
    summary = Summary("", (), (PrintedTable(("N", "V"), ((name, "1"),), 1),), ())
    assert Page(summary.as_html()).text == f"NV{name}1"
    assert max(map(len, summary.as_text().splitlines())) <= 80
    assert re.sub(r"[\sNV1-]", "", summary.as_text()) == name


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(-1e12, 1e12), min_size=1, max_size=5))
def test_numbers_keep_three_digits(values):
    assert [float(cell) for cell in numbers(values)] == pytest.approx(values, rel=5.01e-3, abs=0)
