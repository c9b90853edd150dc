import subprocess
import sys
from itertools import combinations

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.text import Text
from scipy import sparse

import grpgmc
from grpgmc.report.labels import spaced

matplotlib.use("Agg")
BIRTHS = grpgmc.datasets.birthwt()
FORMULA = "bwt ~ poly(age, 3) + poly(lwt, 3) + C(race) + smoke + C(ptl) + ht + ui + C(ftv)"


@pytest.fixture(autouse=True)
def leaves_settings_alone():
    before = dict(matplotlib.rcParams)
    yield
    plt.close("all")
    assert dict(matplotlib.rcParams) == before


@pytest.fixture(scope="module")
def fit():
    return grpgmc.fit(FORMULA, BIRTHS, n_lambdas=30, folds=5)


@pytest.fixture(scope="module")
def clustered():
    data = grpgmc.datasets.feature_groups(0.1)
    return grpgmc.LMEOSCAR(data.y, data.X, rho=(0.5, 0.8), tie=(1, 0.9)).fit(folds=3, n_lambdas=8)


def curves(ax):
    """Return the lines that are drawn in full, which are NaN where they fade."""
    return [line for line in ax.lines if line.get_alpha() is None and line.get_lw() > 1]


def line_of(ax, heights):
    (line,) = [
        line
        for line in ax.lines
        if np.shape(line.get_ydata()) == np.shape(heights)
        and np.allclose(line.get_ydata(), heights)
    ]
    return line


def test_matplotlib_is_imported_only_to_plot():
    code = (
        "import sys, grpgmc.report.summary, grpgmc.report.path_plot, grpgmc.report.terms_plot;"
        "sys.exit('matplotlib' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_path_has_a_line_per_column_and_a_colour_per_group(fit):
    ax = fit.plot_path(scale="raw", log=False)
    colours = {text.get_text(): text.get_color() for text in ax.texts}
    for column, group in fit.groups.items():
        assert line_of(ax, fit.path[column]).get_color() == colours[group]
    assert len({colours[group] for group in fit.groups}) == 8
    assert ax.get_xlim()[0] > fit.lambda_max > 0 > ax.get_xlim()[1]
    assert f"λ = {fit.lam:.3g}" in colours


@pytest.mark.parametrize(("scale", "sign"), [("standardized", 1), ("norm", -1)])
def test_path_scales(fit, scale, sign):
    line = line_of(fit.plot_path(scale=scale), sign * fit.path["ui"] * BIRTHS.ui.std(ddof=0))
    assert np.array_equal(line.get_xdata(), fit.lambdas)
    with pytest.raises(ValueError, match="scale"):
        fit.plot_path(scale="sd")


def test_zero_has_a_place_on_a_log_axis(fit):
    for ax in (fit.plot_path(log=True), fit.plot_cv()):
        ticks = {label.get_text(): label.get_position()[0] for label in ax.get_xticklabels()}
        assert ax.get_xscale() == "log"
        assert ax.get_xlim()[1] < ticks["0"] == ax.lines[0].get_xdata()[-1] < fit.lambdas[-2]


def test_labels_do_not_overlap_in_a_grid(fit, clustered):
    X = np.random.default_rng(0).normal(size=(60, 2000))
    wide = grpgmc.GroupLasso(X[:, :5].sum(axis=1), X).fit(select=None, n_lambdas=10)
    figure, grid = plt.subplots(2, 2)
    for each, ax in zip(
        [fit, wide, clustered, grpgmc.fit(FORMULA, BIRTHS, lam=0.05)], grid.flat, strict=True
    ):
        assert each.plot_path(ax=ax) is ax
    figure.tight_layout()
    figure.canvas.draw()
    for ax in grid.flat:
        boxes = [Text.get_window_extent(text) for text in ax.texts]
        assert len(boxes) >= 4
        assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert {f"x{i}" for i in range(5)} <= {text.get_text() for text in grid[0, 1].texts}


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(-1, 2), min_size=1, max_size=10))
def test_spaced_positions_fit_and_keep_their_distance(wanted):
    positions = spaced(np.sort(wanted), 0.1)
    assert np.all(np.diff(positions, prepend=-0.05, append=1.05) > 0.1 - 1e-12)


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("penalty", ["gmc", "oscar"])
@pytest.mark.parametrize("lam", [0.0, 10.0])
def test_a_single_lambda_is_in_view(lam, penalty, log):
    ax = grpgmc.fit("bwt ~ smoke + ui", BIRTHS, penalty=penalty, lam=lam).plot_path(log=log)
    ax.figure.canvas.draw()
    assert ax.get_xlim()[0] > ax.lines[-1].get_xdata()[0] > ax.get_xlim()[1]


def test_cv_shows_errors_choices_and_sizes(fit):
    ax, cv = fit.plot_cv(), fit.cv
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert np.array_equal(ax.lines[0].get_ydata(), cv.error)
    assert band.max() == pytest.approx((cv.error + cv.se).max())
    marks = {line.get_marker(): line.get_xdata()[0] for line in ax.lines}
    assert [marks[k] for k in "vos"] == [fit.at("cv").lam, fit.lam, fit.at("cv_1se").lam]
    top = {t.get_position()[0]: t.get_text() for t in ax.child_axes[0].get_xticklabels()}
    assert top[fit.lam] == str(len(fit.selected))


def test_cv_has_a_curve_per_combination(clustered):
    drawn = [list(line.get_ydata()) for line in clustered.plot_cv().lines]
    for _, curve in clustered.cv.groupby(["rho", "tie"]):
        assert list(curve.error) in drawn


def test_huge_errors_stay_out_of_view():
    random = np.random.default_rng(0)
    X = random.normal(size=(42, 27))
    fit = grpgmc.GroupLasso(X[:, 0] + random.normal(size=42), X).fit(folds=3, n_lambdas=15)
    low, high = fit.plot_cv().get_ylim()
    assert low < fit.cv.error.min() <= fit.cv.error[0] < high < fit.cv.error.max() / 2


def test_plots_say_what_they_need(fit):
    with pytest.raises(ValueError, match=r'at\("cv"\)'):
        grpgmc.fit("bwt ~ ui", BIRTHS, lam=0.1).plot_cv()
    with pytest.raises(ValueError, match="oscar"):
        fit.plot_clusters()
    with pytest.raises(ValueError, match="not in this model"):
        fit.plot_terms("age")
    with pytest.raises(ValueError, match="1 Axes for 2 terms"):
        fit.plot_terms(["ht", "ui"], ax=plt.gca())
    with pytest.raises(TypeError, match="Axes"):
        fit.plot_path(ax=plt.gcf())


def test_clusters_are_drawn_at_their_columns(clustered):
    ax, columns = clustered.plot_clusters(), clustered.groups.index
    for _, members in clustered.clusters.groupby("cluster"):
        assert list(columns[line_of(ax, members.std_coef).get_xdata()]) == list(members.index)


def test_a_curve_is_in_the_variables_units_over_partial_residuals(fit):
    ax = fit.plot_terms("poly(age, 3)")
    age, effect = ax.lines[0].get_data()
    new = BIRTHS.iloc[[0] * len(age)].assign(age=age)
    assert (age[0], age[-1]) == (14, 45)
    whole = age % 1 == 0
    assert np.allclose(effect[whole], fit.explain(new)["poly(age, 3)"][whole])
    partial = fit.explain()["poly(age, 3)"] + fit.resid
    assert np.allclose(ax.collections[0].get_offsets(), np.c_[BIRTHS.age, partial])


def test_a_factor_is_points_and_several_terms_are_an_array(fit):
    panels = fit.plot_terms()
    assert [ax.get_title() for ax in panels] == fit.selected
    ax = panels[fit.selected.index("C(race)")]
    assert [label.get_text() for label in ax.get_xticklabels()] == ["white", "black", "other"]
    means = fit.explain()["C(race)"].groupby(BIRTHS.race).mean()
    assert np.allclose(ax.lines[0].get_ydata(), means)
    assert fit.at(1.0).plot_terms().texts[0].get_text() == "No term is selected"


@pytest.mark.parametrize("second", ["race", "lwt"])
def test_an_interaction_includes_its_main_effects(second):
    fit = grpgmc.fit(f"bwt ~ age*{second}", BIRTHS, lam=0.0)
    ax = fit.plot_terms(f"age:{second}")
    gaps = []
    for line, label in zip(curves(ax), ax.get_legend().get_texts(), strict=True):
        value = label.get_text() if second == "race" else float(label.get_text())
        new = pd.DataFrame({"age": line.get_xdata(), second: value})
        gaps += [*(line.get_ydata() - fit.predict(new)).dropna()]
    assert len(curves(ax)) == 3 and np.ptp(gaps) < 1e-9


@pytest.mark.parametrize("second", ["race", "lwt"])
def test_a_main_effect_is_drawn_at_a_typical_value_of_its_partner(second):
    fit = grpgmc.fit(f"bwt ~ age*{second}", BIRTHS, lam=0.0)
    typical = "white" if second == "race" else BIRTHS.lwt.median()
    ax = fit.plot_terms("age")
    age, effect = ax.lines[0].get_data()
    predicted = fit.predict(pd.DataFrame({"age": age, second: typical}))
    assert np.allclose(np.diff(effect), np.diff(predicted))
    assert ax.get_title() == f"age\nat {second} = {'white' if second == 'race' else 121}"


def test_an_interaction_holds_a_third_variable():
    fit = grpgmc.fit("bwt ~ age*smoke + age*lwt", BIRTHS, lam=0.0)
    gaps = []
    for smoke, line in enumerate(curves(fit.plot_terms("age:smoke"))):
        new = pd.DataFrame({"age": line.get_xdata(), "smoke": smoke, "lwt": 121})
        gaps += [*(line.get_ydata() - fit.predict(new)).dropna()]
    assert smoke == 1 and np.ptp(gaps) < 1e-9


def test_a_partner_that_depends_on_rows_cannot_be_held():
    fit = grpgmc.fit("bwt ~ age*I(lwt - lwt.mean())", BIRTHS, lam=0.0)
    assert fit.plot_terms("age").get_title() == "age\nwithout its interactions"


def test_counts_have_mean_working_residuals():
    data = BIRTHS.assign(visits=BIRTHS.ftv.cat.codes)
    fit = grpgmc.fit("visits ~ age", data, family="poisson", lam=0.01)
    sums = data.assign(mean=fit.fittedvalues).groupby("age")[["visits", "mean"]].sum()
    partial = fit.params["age"] * (sums.index - data.age.mean()) + sums["visits"] / sums["mean"] - 1
    assert np.allclose(fit.plot_terms().collections[0].get_offsets(), np.c_[sums.index, partial])


def test_a_rare_class_leaves_the_effect_in_view():
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, 5000)
    y = random.random(5000) < 1 / (1 + np.exp(3 - x))
    ax = grpgmc.fit("y ~ x", {"y": y, "x": x}, family="binomial", lam=0.001).plot_terms()
    assert np.ptp(ax.lines[0].get_ydata()) > 0.4 * np.ptp(ax.get_ylim())


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_a_matrix_fit_with_many_rows(kind):
    random = np.random.default_rng(0)
    X = np.c_[random.normal(size=(3000, 3)), np.eye(3)[random.integers(0, 3, 3000), 1:]]
    y = X @ [1, 5, 2, 3, 4] + random.normal(size=3000)
    fit = grpgmc.GroupGMC(y, kind(X), list("abbff")).fit(lam=0.01)
    line, _, factor = fit.plot_terms()
    x, effect = line.lines[0].get_data()
    assert np.allclose(effect, fit.params["x0"] * (x - X[:, 0].mean()))
    levels = factor.lines[0].get_ydata()
    assert np.allclose(levels[1:] - levels[0], fit.params.iloc[-2:])
    assert len(line.collections[0].get_offsets()) == 2000
    assert fit.plot_terms(ax=plt.subplots()[1]).get_title().endswith("\nb")


def test_names_are_not_read_as_mathematics():
    names = [r"$\oops$", "_a<b&c"]
    X = BIRTHS[["smoke", "ui"]].set_axis(names, axis=1)
    fit = grpgmc.OSCAR(BIRTHS.bwt, X).fit(lam=0.001)
    for ax in (fit.plot_path(), fit.plot_clusters(), fit.plot_terms()[0]):
        ax.figure.canvas.draw()  # Mathematics would fail on the unknown command.
        shown = {text.get_text().replace(r"\$", "$") for text in ax.figure.findobj(Text)}
        assert set(names) <= shown


def test_a_cluster_of_long_names_keeps_its_count_legible():
    X = pd.DataFrame({f"fingerprint_{k}": BIRTHS.ui for k in range(3)})
    ax = grpgmc.OSCAR(BIRTHS.bwt, X).fit(lam=0.01).plot_path()
    assert any(text.get_text().endswith(" and 2 more") for text in ax.texts)


def test_the_default_path_does_not_depend_on_the_reference_level():
    def heights(reference):
        formula = f"bwt ~ relevel(ptl, ref={reference}) + relevel(race, ref={reference}) + ui"
        free = f"relevel(race, ref={reference})"
        ax = grpgmc.fit(formula, BIRTHS, unpenalized=free, select=None, n_lambdas=8).plot_path()
        return [line.get_ydata() for line in ax.lines[:3]]

    assert np.allclose(heights(1), heights(3), atol=1e-6)


def test_the_chosen_fit_is_neither_flattened_nor_squeezed():
    random = np.random.default_rng(0)
    X = random.normal(size=(50, 1)) + 0.01 * random.normal(size=(50, 30))
    y = X[:, 0] + 0.5 * random.normal(size=50)
    fit = grpgmc.GroupLasso(y, X).fit(lam=[*np.geomspace(1, 1e-3, 10), 0], select=None).at(0.01)
    ax = fit.plot_path()
    x, top = (ax.transData + ax.transAxes.inverted()).transform((0.01, fit.params.iloc[1:].max()))
    assert fit.path.iloc[-1].abs().max() > 10 * fit.params.abs().max()
    assert 0.2 < x < 0.7 and top > 0.5 and "goes on to λ = 0" in ax.get_xlabel()


def test_the_legend_is_clear_of_the_curves(clustered):
    ax = clustered.plot_cv()
    ax.figure.canvas.draw()
    right = max(line.get_window_extent().x1 for line in ax.lines)
    assert right < ax.get_legend().get_window_extent().x0


def test_real_clusters_get_the_colours_and_single_columns_are_grey():
    X = np.random.default_rng(0).normal(size=(400, 26))
    y = X[:, :23] @ np.arange(2.0, 25) + X[:, 23]
    X[:, 24] = X[:, 25] = X[:, 23]
    fit = grpgmc.OSCAR(y, X, rho=0.5).fit(lam=0.001)
    ax, table = fit.plot_clusters(), fit.clusters
    assert [text.get_text() for text in ax.texts] == ["Cluster 23: 3 columns"]
    assert line_of(ax, table.std_coef[-3:]).get_color() == ax.texts[0].get_color()
    assert line_of(ax, table.std_coef[:-3]).get_color() == "#808080"


def test_panels_share_a_scale_and_explain_their_points():
    random = np.random.default_rng(0)
    data = pd.DataFrame({"big": random.normal(size=900), "year": random.uniform(2000, 2004, 900)})
    data["y"] = random.poisson(np.exp(1 + 0.5 * data.big + 0.03 * (data.year - 2000)))
    big, small = grpgmc.fit("y ~ big + year", data, family="poisson", lam=0.0).plot_terms()
    assert np.ptp(big.get_ylim()) == pytest.approx(np.ptp(small.get_ylim()))
    assert small.get_ylim()[0] < small.lines[0].get_ydata().mean() < small.get_ylim()[1]
    assert "partial residual" in big.figure.legends[0].texts[0].get_text()
