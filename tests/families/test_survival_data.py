"""Survival data and counts as people really save them give the clean answer, or a clear message."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import grpgmc
from grpgmc.families import Cox, NegativeBinomial
from grpgmc.families.survival_times import tied_by_rounding
from grpgmc.inputs.columns import clean

FORMULA = "Surv(time, died) ~ dose"


@pytest.fixture
def trial():
    """Visits at whole tenths of a year, so that many times are tied."""
    rng = np.random.default_rng(7)
    dose = rng.normal(size=120)
    visit = np.minimum(np.ceil(5 * rng.exponential(np.exp(-0.8 * dose))), 12)
    died = (rng.random(120) < 0.75) * 1
    return pd.DataFrame({"dose": dose, "visit": visit, "time": visit / 10, "died": died})


def slope(data, formula=FORMULA, **options):
    return grpgmc.fit(formula, data, lam=0, **options).params["dose"]


def clean_slope(trial):
    return sm.PHReg(trial.visit, trial[["dose"]], trial.died, ties="efron").fit().params[0]


@pytest.mark.parametrize(
    "written",
    [
        lambda visit: visit * 0.1,
        lambda visit: (visit / 10).astype("float32").astype(float),
        lambda visit: (63.7 + visit / 10) - 63.7,
    ],
)
def test_times_that_differ_by_rounding_are_tied(written, trial):
    mixed = trial.assign(time=trial.time.mask(trial.dose > 0, written(trial.visit)))
    assert mixed.time.nunique() > trial.time.nunique()
    assert slope(mixed) == pytest.approx(clean_slope(trial), rel=1e-5)


@pytest.mark.parametrize("step", [1.0, 0.01, 1e-6])
def test_close_times_far_from_their_origin_stay_apart(step):
    seconds = 1.7e9 + step * np.arange(500.0)[:, None]
    assert np.array_equal(tied_by_rounding(seconds), seconds)


def test_a_start_that_rounding_put_before_an_event_is_not_at_risk(trial):
    late = trial.query("visit > 3").assign(start=np.where(trial.query("visit > 3").dose > 0, 3, 0))
    both = pd.concat([late, trial.query("visit <= 3").assign(start=0)])
    exact = slope(both, "Surv(start, visit, died) ~ dose")
    rounded = both.assign(start=both.start / 10, time=both.visit * 0.1)
    assert slope(rounded, "Surv(start, time, died) ~ dose") == pytest.approx(exact)


@pytest.mark.parametrize(("fitted", "asked"), [("float32", "float64"), ("float64", "float32")])
def test_survival_steps_at_a_time_in_either_precision(fitted, asked, trial):
    times = np.arange(1, 13) / 10
    exact = grpgmc.fit("Surv(visit, died) ~ dose", trial, lam=0).survival(trial[:3], range(1, 13))
    fit = grpgmc.fit(FORMULA, trial.astype({"time": fitted}), lam=0)
    assert_allclose(fit.survival(trial[:3], times.astype(asked)), exact, rtol=1e-6)


def test_survival_ends_with_each_stratums_follow_up(trial, tmp_path):
    trial["site"] = np.where((trial.visit <= 4) & (trial.index % 2 == 0), "short", "long")
    fit = grpgmc.fit(FORMULA + " + strata(site)", trial, lam=0)
    fit.save(tmp_path / "fit")
    new = pd.DataFrame({"dose": 0.0, "site": ["short", "long"]})
    for each in fit, grpgmc.load(tmp_path / "fit"):
        unknown = each.survival(new, [0.4, 0.41, 1.2, 1.21]).isna().to_numpy()
        assert unknown.tolist() == [[0, 1, 1, 1], [0, 0, 0, 1]]


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
def test_durations_are_in_days(library, trial):
    timed = trial.assign(time=pd.to_timedelta(12 * trial.visit, unit="h"))
    fit = grpgmc.fit(FORMULA, library(timed), lam=0)
    in_days = grpgmc.fit(FORMULA, trial.assign(time=trial.visit / 2), lam=0)
    pd.testing.assert_frame_equal(fit.survival(trial[:3]), in_days.survival(trial[:3]))


@pytest.mark.filterwarnings("ignore:.*were dropped")
def test_the_coding_of_events_outlasts_dropped_rows_and_a_file(trial, tmp_path):
    trial["died"] += 1
    with pytest.raises(ValueError, match=r"no events.*An event is 2"):
        slope(trial.assign(dose=trial.dose.mask(trial.died == 2)), missing="drop")
    grpgmc.fit(FORMULA, trial, lam=0).save(tmp_path / "fit")
    assert grpgmc.load(tmp_path / "fit").family.event == 2


def test_new_rows_are_read_by_the_fits_coding():
    def columns(*status):
        return {"t": clean([1, 2], "t"), "status": clean(list(status), "status")}

    family = Cox().coded(columns(1, 2))
    assert not family.read_new(columns(1, 1), "y", None, None).y[:, -1].any()
    with pytest.raises(ValueError, match="fitted with 1 for a censored time and 2 for an event"):
        family.read_new(columns(0, 1), "y", None, None)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("Surv(died, time) ~ dose", "Swap them"),
        ("Surv(died, zero, time) ~ dose", "Swap them"),
        ("Surv(never, died) ~ dose", "censored: give them the time"),
        ("Surv(time, cause) ~ dose", "holds 0, 1, 2.*status == 2"),
    ],
)
def test_a_message_names_the_cause(formula, message, trial):
    trial["never"] = trial.time.where(trial.died == 1, np.inf)
    with pytest.raises(ValueError, match=message):
        slope(trial.assign(zero=0, cause=trial.index % 3), formula)


def test_a_shape_is_estimated_from_whole_counts_only(trial):
    trial["years"] = 1.0 + trial.index % 7
    rates = {"formula": "I(visit / years) ~ dose", "weights": "years"}
    with pytest.raises(ValueError, match=r"whole counts.*offset\(log\(exposure\)\)"):
        slope(trial, family="negative_binomial", **rates)
    assert slope(trial, family=NegativeBinomial(2.0), **rates) < -0.3
    rebuilt = trial.assign(visit=(trial.visit / trial.years).astype("float32") * trial.years)
    a, b = (slope(d, "visit ~ dose", family="negative_binomial") for d in (trial, rebuilt))
    assert a == pytest.approx(b, rel=1e-5)


def test_too_many_classes_are_refused():
    data = pd.DataFrame({"dose": np.arange(2002.0), "kind": np.arange(2002) // 2})
    with pytest.raises(ValueError, match=r"1,001 classes.*takes 1,000"):
        slope(data, "kind ~ dose", family="multinomial")
