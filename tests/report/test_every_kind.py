"""Every kind of fit, through every table and plot."""

import re
from functools import cache

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from saved import write_v2

import grpgmc

matplotlib.use("Agg")
DATA = write_v2.births()
fitted = cache(write_v2.fitted)


@pytest.fixture(autouse=True)
def closes_figures():
    yield
    plt.close("all")


def words(fit):
    return " ".join(str(fit.summary()).split())


@pytest.mark.parametrize("name", write_v2.CASES)
def test_the_summary_stays_the_same_as_the_fit_is_completed_and_saved(name, tmp_path):
    fit = write_v2.fitted(name)
    first = str(fit.summary())
    assert first.isascii() and max(map(len, first.splitlines())) <= 80
    fit.save(tmp_path / "fit")
    loaded = grpgmc.load(tmp_path / "fit")
    assert first == str(fit.summary())
    unnamed = re.sub(r"\sLook\s+at\s+row[^.]*\.", "", first)  # A file names no row.
    assert str(loaded.summary()).split() == unnamed.split()
    assert write_v2.answers(loaded) == write_v2.answers(fit)
    pd.testing.assert_frame_equal(loaded.tidy(), fit.tidy())
    pd.testing.assert_frame_equal(loaded.glance(), fit.glance())


@pytest.mark.parametrize("name", write_v2.CASES)
def test_tables_and_predictions_agree(name):
    fit = fitted(name).at("cv")
    flat = fit.params.to_numpy().ravel()
    assert fit.path.loc[fit.lam].tolist() == flat.tolist() == fit.tidy()["estimate"].tolist()
    assert_allclose(fit.predict(DATA), fit.predict(), rtol=1e-9)
    link, terms = fit.predict(DATA, kind="link"), fit.predict(DATA, kind="terms")
    total = terms.T.groupby(level=1, sort=False).sum().T if link.ndim == 2 else terms.sum(axis=1)
    offset = np.log(DATA.age) if name == "poisson" else 0
    assert_allclose(total + (0 if name == "cox" else fit.params.iloc[0]) + offset, link, atol=1e-9)
    assert fit.predict(DATA.head(0)).empty


@pytest.mark.parametrize("name", ["multinomial", "cox", "overlap", "filled", "tweedie"])
def test_the_path_and_cv_plots_hold_the_tables_numbers(name):
    fit = fitted(name)
    drawn = [line.get_ydata() for line in fit.plot_path(scale="raw").lines]
    for _, column in fit.path.drop(columns="Intercept", errors="ignore").items():
        assert not column.any() or any(np.array_equal(y, column.iloc[: len(y)]) for y in drawn)
    ax = fit.plot_cv()
    assert ax.lines[0].get_ydata().tolist() == fit.cv["error"].tolist()
    marks = {line.get_marker(): line.get_ydata()[0] for line in ax.lines[1:]}
    assert marks["o"] == fit.glance()["cv_error"].item()


def test_several_classes():
    fit = fitted("multinomial").at("cv")
    chances, new = fit.predict(DATA), DATA.head(2).assign(ui=[np.nan, 0])
    assert list(chances) == list(fit.params) == ["heavy", "light", "middle"]
    assert fit.predict(DATA, kind="class").tolist() == chances.idxmax(axis=1).tolist()
    assert fit.predict(new, kind="class").isna().tolist() == [True, False]
    assert fit.path["ui", "light"][fit.lam] == fit.params.loc["ui", "light"]
    ax = fit.plot_terms("ui")
    assert_allclose([np.diff(line.get_ydata())[0] for line in ax.lines[:3]], fit.params.loc["ui"])
    for line in fit.at(0.001).plot_terms("log(lwt)").lines[:-1:2]:
        assert np.interp(DATA.lwt, *line.get_data()).mean() == pytest.approx(0, abs=1e-3)
    assert [text.get_text() for text in ax.figure.legends[0].texts][:3] == list(chances)
    assert "ratio" not in "".join(fit.tidy())


def test_many_classes_stay_within_the_page():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(300, 2)), [f"the class {k % 12}" for k in range(300)]
    text = str(grpgmc.GroupLasso(y, X, family="multinomial").fit(lam=0.001).summary())
    assert max(map(len, text.splitlines())) <= 80
    assert text.count("the class") == 8 and "4 more columns" in text


def test_a_cox_model():
    fit, new = fitted("cox").at("cv"), DATA.iloc[[0, 12, 130]].set_axis(list("abc"))
    text = words(fit)
    assert f"with {DATA.seen.sum()} events in 2 strata" in text and "Hazard ratio" in text
    assert "Intercept" not in text and "ties = breslow" in text
    ax = fit.plot_survival(new)
    assert {label.get_text() for label in ax.texts} == set("abc")
    for line, name in zip(ax.lines, new.index, strict=True):
        assert_allclose(line.get_ydata(), fit.survival(new, line.get_xdata()).loc[name])
    ax = fit.plot_survival(pd.concat([DATA, DATA, DATA.head(1).assign(ht=np.nan)]))
    assert len(ax.lines) == 200 and "of 378 rows" in ax.get_xlabel()
    assert "1 row with missing values" in ax.get_xlabel()
    for times, error in ("soon", TypeError), ([1, -1], ValueError), (np.nan, ValueError):
        with pytest.raises(error, match="times"):
            fit.survival(new, times)
    with pytest.raises(ValueError, match="Cox"):
        fitted("gamma").survival(new, [1])


def test_a_smooth_term_is_one_line_and_one_effect():
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.uniform(-2, 2, (300, 3)), columns=["bent", "line", "noise"])
    data["y"] = data.bent**2 + data.bent + data.line + random.normal(0, 0.3, 300)
    fit = grpgmc.fit("y ~ s(.)", data, lam=0.05)
    assert re.search(r"bent curved [\d.]+ line straight .* Left out: noise\.", words(fit))
    assert words(fit).count("bent ") == 1
    curved, straight = fit.plot_terms()
    assert (curved.get_title(), straight.get_title()) == ("s(bent)", "line")
    x, effect = curved.lines[0].get_data()
    predicted = fit.predict(pd.DataFrame({"bent": x, "line": 0.0, "noise": 0.0}))
    assert_allclose(effect, predicted - predicted[0] + effect[0], atol=1e-9)


def test_a_filled_term_shows_its_missing_rows():
    fit = fitted("filled").at(0.001)
    assert "[m]" in words(grpgmc.fit("bwt ~ gappy", DATA, missing="fill", lam=0.001))
    ax, effects = (
        fit.plot_terms("gappy"),
        fit.explain()["gappy"],
    )
    assert ax.lines[-2].get_ydata()[0] == pytest.approx(effects[DATA.gappy.isna()].iloc[0])
    assert len(ax.collections[0].get_offsets()) == DATA.gappy.count()


def test_overlap_within_and_signs():
    fit = fitted("overlap").at(0.001)
    assert fit.groups["ui"] == ("a", "b") and fit.groups["ht"] == "a"
    assert words(fit).count("ui [s]") == 2 and "reference level: race = white" in words(fit)
    assert "at least 0: lwt. Constrained to be at most 0: smoke." in words(fitted("signs"))


def test_the_familys_own_quantities():
    fit = fitted("negative_binomial")
    assert f"shape = {fit.glance()['shape'].item():.4g}" in words(fit)
    assert f"dispersion = {fitted('gamma').dispersion:.3g}" in words(fitted("gamma"))
    assert "with 2,268 trials" in words(fitted("trials"))
    assert "correlation are (lwt, log(lwt))" in words(fitted("lme_oscar"))


def test_no_ratio_for_a_column_that_cannot_change_alone():
    formula = "size ~ bs(age, df=3) + lwt + I(lwt^2) + C(ftv, Poly) + race + smoke"
    fit = grpgmc.fit(formula, DATA, family="binomial", lam=0.001)
    ratios = fit.tidy().set_index("term")["odds_ratio"].dropna()
    assert list(ratios.index) == ["Intercept", "race[T.black]", "race[T.other]", "smoke"]
    assert_allclose(ratios, np.exp(fit.params[ratios.index]))
    assert "no single odds ratio" in words(fit)
    ax, table = fit.plot_intervals(), fit.conf_int().loc[ratios.index[1:]]
    assert [label.get_text() for label in ax.get_yticklabels()] == list(table.index)
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    assert ax.get_xscale() == "log"
    assert_allclose(ends, np.exp(table[["lower", "upper"]]))


def test_prediction_intervals_are_the_held_out_residuals_quantiles():
    fold = np.arange(189) % 3
    fit = grpgmc.fit("bwt ~ lwt + ui", DATA, lam=[0.0], folds=fold, select="cv")
    A, y, errors = np.c_[np.ones(189), DATA.lwt, DATA.ui], DATA.bwt.to_numpy(), []
    for k in range(3):
        errors += [*(y - A @ np.linalg.lstsq(A[fold != k], y[fold != k])[0])[fold == k]]
    table = fit.predict(DATA, interval=0.9)
    assert_allclose(table["upper"] - table["mean"], np.sort(np.abs(errors))[170])
    assert_allclose(table["lower"] + table["upper"], 2 * fit.fittedvalues)
    several = fitted("responses").predict(DATA, interval=0.5)
    pd.testing.assert_frame_equal(several["mean"], fitted("responses").predict(DATA))
    refused = [(fit, 0.999, "most is interval=0.994"), (fit, 90, "interval must lie")]
    for each, level, message in *refused, (fitted("gamma"), 0.9, "Gaussian"):
        with pytest.raises(ValueError, match=message):
            each.predict(DATA, interval=level)


def test_a_filled_matrix(tmp_path):
    X = DATA[["gappy", "lwt"]]
    fit = grpgmc.GroupGMC(DATA.bwt, X, missing="fill").fit(lam=0.001)
    ax = fit.plot_terms("gappy")
    age, effect = ax.lines[0].get_data()
    assert_allclose(effect, fit.explain(pd.DataFrame({"gappy": age, "lwt": 0}))["gappy"])
    assert ax.lines[-2].get_ydata()[0] == pytest.approx(fit.explain()["gappy"].iloc[0])
    fit.save(tmp_path / "fit")
    assert_allclose(grpgmc.load(tmp_path / "fit").predict(X), fit.fittedvalues)


def test_a_loaded_fit_has_curves_and_intervals_only_at_its_own_lambda(tmp_path):
    for name, use in ("cox", "survival"), ("smooth", "predict"):
        fitted(name).save(tmp_path / name)
        moved = grpgmc.load(tmp_path / name).at(fitted(name).lambdas[0])
        with pytest.raises(ValueError, match="chosen when it was saved"):
            getattr(moved, use)(DATA, **({"interval": 0.9} if use == "predict" else {}))
