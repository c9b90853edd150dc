"""What a calibration plot draws."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from family_cases import FAMILIES, case, from_r
from pytest import approx
from scipy import stats
from sklearn.calibration import calibration_curve
from statsmodels.duration.survfunc import SurvfuncRight
from statsmodels.stats.proportion import proportion_confint

import grpgmc

DATA = from_r()[0]


@pytest.fixture(autouse=True)
def figures():
    plt.switch_backend("Agg")
    yield
    plt.close("all")


def points(ax):
    return ax.lines[0].get_xydata().T


def intervals(ax):
    return np.array(ax.collections[0].get_segments())[:, :, 1].T


def test_shares_and_their_intervals():
    fit = grpgmc.fit("binary ~ a + b + c", DATA, family="binomial", lam=0.01)
    ax = fit.plot_calibration(DATA, groups=4)
    observed, predicted = calibration_curve(
        DATA.binary, fit.predict(DATA), n_bins=4, strategy="quantile"
    )
    assert points(ax) == approx(np.array([predicted, observed]))
    assert intervals(ax) == approx(np.array(proportion_confint(30 * observed, 30, method="wilson")))
    assert ax.get_xlim() == ax.get_ylim() and "120 rows in 4 groups" in ax.get_xlabel()


def test_trials_count_as_observations_and_tied_predictions_stay_together():
    fit = grpgmc.fit("cbind(wins, trials - wins) ~ binary", DATA, family="binomial", lam=0)
    sums = DATA.groupby("binary")[["wins", "trials"]].sum()
    expected = proportion_confint(sums.wins, sums.trials, method="wilson")
    assert intervals(fit.plot_calibration(DATA)) == approx(np.array(expected))


def test_a_mean_has_students_interval():
    fit = grpgmc.fit("y1 ~ a + b", DATA, lam=0.1)
    margins = stats.ttest_1samp(fit.resid, 0).confidence_interval() - fit.resid.mean()
    assert intervals(fit.plot_calibration(DATA, groups=1))[:, 0] == approx(DATA.y1.mean() + margins)


def test_a_group_of_zero_counts_still_has_an_interval():
    fit = grpgmc.fit("count ~ a", DATA, family="poisson", lam=0)
    new = DATA.assign(count=DATA["count"].where(DATA.a > 0, 0))
    lower, upper = intervals(fit.plot_calibration(new, groups=4))
    assert lower[0] == 0 < lower[-1] and upper[0] > 0.1
    with pytest.raises(ValueError, match="infinite"):
        fit.plot_calibration(DATA.assign(a=1e4))


@pytest.mark.parametrize("late", [False, True])
def test_survival_is_kaplan_meier_in_each_group(late):
    data = DATA.assign(start=(DATA.start - 0.5).clip(lower=0) if late else 0)
    fit = grpgmc.fit("Surv(start, stop, event) ~ a + b + c", data, lam=0.01)
    risk = 1 - fit.survival(data, 6)[6]
    expected = []
    for _, rows in data.groupby(pd.qcut(risk, 3)):
        curve = SurvfuncRight(rows.stop, rows.event, entry=rows.start if late else None)
        expected.append([risk[rows.index].mean(), 1 - curve.surv_prob[curve.surv_times <= 6][-1]])
    assert points(fit.plot_calibration(data, 6, groups=3)) == approx(np.array(expected).T)


def test_without_censoring_a_risk_has_the_interval_of_a_share():
    fit = grpgmc.fit("Surv(stop, event) ~ a", DATA, lam=0.01)
    ax = fit.plot_calibration(DATA.assign(event=1), time=6, groups=1)
    expected = proportion_confint((DATA.stop <= 6).sum(), 120, method="wilson")
    assert intervals(ax)[:, 0] == approx(expected)


def test_a_cohort_that_enters_late_is_compared_from_its_entry():
    fit = grpgmc.fit("Surv(start, stop, event) ~ a", DATA, lam=0.01)
    new = DATA[DATA.stop > 4].assign(start=4, event=1)
    ax = fit.plot_calibration(new, time=9, groups=1)
    survival = fit.survival(new, [4, 9])
    expected = [1 - (survival[9] / survival[4]).mean(), (new.stop <= 9).mean()]
    assert points(ax)[:, 0] == approx(expected) and "from time 4 to 9" in ax.get_ylabel()


def test_times_that_are_not_followed_are_told_of():
    fit = grpgmc.fit("Surv(stop, event) ~ a", DATA, lam=0.01)
    new = DATA[(DATA.a < -0.5) | (DATA.stop < 5)].assign(event=0)
    ax = fit.plot_calibration(new, time=6, groups=2)
    assert np.isnan(points(ax)[1]).tolist() == [False, True] and "1 not followed" in ax.get_xlabel()
    for time, message in [(1e4, "No row is followed"), ([1, 2], "one time"), (None, "no events")]:
        with pytest.raises(ValueError, match=message):
            fit.plot_calibration(new, time=time)


@pytest.mark.parametrize("kind", FAMILIES)
def test_every_family_is_drawn_from_its_held_out_rows(kind):
    data = case(kind, n=100)
    y = data.y.argmax(axis=1) if kind == "multinomial" else data.y
    fit = grpgmc.GroupLasso(y, data.X, family=data.family, weights=data.weights).fit(lam=0.01)
    ax = grpgmc.validate(fit, 2).plot_calibration(groups=3)
    predicted, observed = points(ax)
    lower, upper = intervals(ax)
    assert np.all(np.diff(predicted) > 0) and np.all((lower <= observed) & (observed <= upper))
    assert len(ax.lines) == 1 + {"multinomial": 4, "responses": 3, "ordinal": 3, "causes": 2}.get(
        kind, 1
    )


def test_repeated_folds_do_not_narrow_the_intervals():
    fit = grpgmc.fit("binary ~ a + b", DATA, family="binomial", lam=0.01)
    splits = [(range(60), range(60, 120)), (range(60, 120), range(60))]
    once, twice = (grpgmc.validate(fit, splits * k).plot_calibration() for k in (1, 2))
    assert intervals(twice) == approx(intervals(once))


def test_names_are_shown_as_typed():
    data = DATA.assign(price=DATA["class"].map({1: "_low", 2: r"$\bad$", 3: "high"}))
    ax = grpgmc.fit("price ~ a + c", data, family="multinomial", lam=0.01).plot_calibration(data)
    ax.figure.canvas.draw()
    assert {"_low", r"\$\bad\$"} < {text.get_text() for text in ax.get_legend().get_texts()}
