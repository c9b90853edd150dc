"""Plots and summaries of curves and surfaces."""

from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import grpgmc

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(RNG.normal(size=(600, 2)), columns=["a", "u"])
DATA["b"] = 0.8 * DATA.a + 0.6 * DATA.pop("u")
DATA["income"] = np.exp(2 * RNG.normal(size=600))
DATA["f"] = RNG.choice(["p", "q"], 600)
DATA["y"] = np.sin(2 * DATA.a) * DATA.b + (DATA.f == "q") * DATA.a + np.log1p(DATA.income) / 2
DATA["y"] += 0.3 * RNG.normal(size=600)


@pytest.fixture(autouse=True)
def closes_figures():
    plt.switch_backend("Agg")
    yield
    plt.close("all")


@cache
def fitted():
    return grpgmc.fit("y ~ s(.)^2", DATA, lam=0.01, theta=0, signs={"income": 1})


@pytest.fixture(params=["in memory", "loaded"])
def fit(request, tmp_path):
    fitted().save(tmp_path / "fit")
    return grpgmc.load(tmp_path / "fit") if request.param == "loaded" else fitted()


def test_a_curve_has_the_band_of_its_table(fit):
    ax = fit.plot_terms("s(a)")
    table = fit.effects()["a"]
    assert_allclose(np.interp(table.a, *ax.lines[0].get_data()), table.effect)
    outline = ax.collections[-1].get_paths()[0].vertices
    for knot, lower, upper in table[["a", "lower", "upper"]].to_numpy():
        heights = outline[outline[:, 0] == knot, 1]
        assert_allclose([heights.min(), heights.max()], [lower, upper])


def test_a_long_tail_leaves_most_of_the_axis_to_most_of_the_rows(fit):
    ax = fit.plot_terms("income")
    ax.figure.canvas.draw()
    middle = DATA.income.quantile([0.05, 0.95])
    places = (ax.transData + ax.transAxes.inverted()).transform(np.c_[middle, [0, 0]])[:, 0]
    assert np.ptp(middle) < 0.15 * np.ptp(DATA.income) and np.ptp(places) > 0.4
    assert "uneven" in ax.get_xlabel()


def test_a_heat_map_is_the_surface_and_is_veiled_where_no_rows_are(fit):
    colours, veil = fit.plot_terms("s(a):s(b)").collections
    corners = colours.get_coordinates()
    a = corners[0, :, 0]
    b = corners[:, 0, 1]
    table = fit.effects()["s(a):s(b)"]
    cells = b.searchsorted(table.b).clip(1) - 1, a.searchsorted(table.a).clip(1) - 1
    assert_allclose(colours.get_array()[cells], table.effect, atol=1e-9)
    opacity = veil.get_array()[..., 3]
    assert opacity[b.searchsorted(0), a.searchsorted(0)] == 0
    assert opacity[b.searchsorted(-1.5), a.searchsorted(1.5)] > 0.5


def test_a_surface_with_a_factor_has_a_curve_for_each_level(fit):
    ax = fit.plot_terms("s(a):f")
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["p", "q"]
    faint = [line for line in ax.lines if line.get_alpha()]
    for line, (_, table) in zip(faint, fit.effects()["s(a):f"].groupby("f"), strict=True):
        assert_allclose(np.interp(table.a, *line.get_data()), table.effect)


def test_the_bars_are_the_importances(fit):
    ax = fit.plot_importance(3)
    assert_allclose([bar.get_width() for bar in ax.patches], fit.importance()[:3])
    assert f"largest 3 of {len(fit.importance())}" in ax.get_xlabel()


def test_the_summary_lists_effects_and_says_what_is_in_no_pair(fit):
    summary = fit.summary()
    shapes = {label: shape for label, shape, _ in summary.tables[1].rows}
    assert list(shapes) == list(fit.importance().index)
    assert [shapes[k] for k in ("income", "f", "s(a):s(b)")] == ["rising", "factor", "pair"]
    text = " ".join(str(summary).split())
    assert "In no pair, so as to keep the sign: income." in text
    assert "never to fall: income." in text and "s(income)[" not in text


def test_a_large_model_has_twelve_panels_and_a_short_summary():
    data = pd.DataFrame(RNG.normal(size=(200, 15))).add_prefix("x")
    fit = grpgmc.fit("y ~ s(.)^2", data.assign(y=data.sum(axis=1) ** 2), lam=0.3, theta=0)
    assert len(fit.effects()) > 50
    assert len(str(fit.summary()).splitlines()) < 50
    assert len(fit.plot_terms()) == 12


def test_an_effect_that_is_out_is_flat_or_is_said_to_be_out(tmp_path):
    fit = fitted().at(100.0)
    assert not fit.plot_terms("a").lines[0].get_ydata().any()
    fit.save(tmp_path / "fit")
    assert grpgmc.load(tmp_path / "fit").plot_terms("a").texts[0].get_text() == "Not in the model"


def test_a_band_covers_the_truth_and_is_not_widened_by_a_copy():
    x = RNG.uniform(-2, 2, (20, 300))
    covered = []
    for a in x:
        data = pd.DataFrame({"a": a, "y": np.sin(2 * a) + RNG.normal(size=300)})
        table = grpgmc.fit("y ~ s(a)", data, lam=0.02).effects()["a"]
        truth = np.sin(2 * table.a) - np.sin(2 * a).mean()
        covered.append(truth.between(table.lower, table.upper).mean())
    assert 0.9 < np.mean(covered) < 0.999
    twice = grpgmc.fit("y ~ s(a) + s(b)", data.assign(b=2 * a), lam=0.02, ridge=1).effects()["a"]
    assert (twice.upper - twice.lower).mean() < 1.5 * (table.upper - table.lower).mean()
