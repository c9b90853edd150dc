"""New data as it comes: with gaps, one class, no events, or in another form."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from family_cases import FAMILIES, case, from_r
from pandas.testing import assert_series_equal
from pytest import approx
from scipy import sparse

import grpgmc

DATA = from_r()[0].rename(columns={"class": "kind"})
DATA["answer"] = np.where(DATA.binary, "yes", "no")
OLD = DATA[:60]
NEW = DATA[60:]


@pytest.fixture(scope="module")
def binary():
    return grpgmc.fit("answer ~ a + b", OLD, family="binomial", lam=0.01)


@pytest.fixture(scope="module")
def cox():
    return grpgmc.fit("Surv(stop, event) ~ a + b", OLD, lam=0.01)


def unknown(scores):
    assert set(scores.attrs["notes"]) == set(scores.index[scores.isna()])
    return set(scores.attrs["notes"])


@pytest.mark.parametrize("kind", FAMILIES)
def test_every_family_scores_from_a_matrix_and_from_a_file(kind, tmp_path):
    data = case(kind, n=80)
    y = data.y.argmax(axis=1) if kind == "multinomial" else data.y
    rows = {"weights": data.weights, "offset": data.offset}
    fit = grpgmc.GroupLasso(y, data.X, family=data.family, **rows).fit(lam=0.01)
    scores = fit.score(data.X, y, **rows)
    assert scores.notna().all() and 0 < scores["explained"] < 1
    assert fit.at(10.0).score(data.X, y, **rows)["explained"] == approx(0, abs=1e-7)
    fit.save(tmp_path / "fit")
    loaded = grpgmc.load(tmp_path / "fit")
    assert_series_equal(loaded.score(sparse.csr_array(data.X), y, **rows), scores)


def test_any_form_of_frame_scores_alike(binary):
    columns = NEW[["b", "a", "answer"]]
    reordered = columns.astype({"answer": pd.CategoricalDtype(["yes", "maybe", "no"])})
    for new in (columns.to_dict("records"), pl.from_pandas(columns), reordered, columns[::-1]):
        assert_series_equal(binary.score(new), binary.score(NEW))


def test_named_responses_are_matched_by_name():
    fit = grpgmc.GroupLasso(OLD[["y1", "y2"]], OLD[["a", "b"]]).fit(lam=0.01)
    assert_series_equal(fit.score(NEW, NEW[["y2", "y1"]]), fit.score(NEW))
    with pytest.raises(ValueError, match="numbers of responses: 2 and 1"):
        fit.score(NEW, NEW.y1)
    with pytest.raises(ValueError, match="index of"):
        fit.score(NEW, NEW[["y1", "y2"]][::-1])
    with pytest.raises(ValueError, match=r"score\(X, y\)"):
        fit.score(NEW[["a", "b"]].to_numpy())


def test_rows_with_gaps_are_left_out_with_a_warning(binary):
    new = NEW.copy()
    new.loc[[60, 61], "a"] = np.nan
    new.loc[[61, 62], "answer"] = None
    new.loc[63, "d"] = np.nan  # The fit does not use it.
    with pytest.warns(grpgmc.DataWarning, match=r"3 of 60 new rows .*\(a: 2, answer: 2\)"):
        assert_series_equal(binary.score(new), binary.score(NEW[3:]))
    with pytest.raises(ValueError, match="none is left"):
        binary.score(NEW.assign(answer=None))


def test_gaps_in_strata_offsets_and_weights_are_told_of():
    formula = "Surv(stop, event) ~ a + strata(site) + offset(o)"
    fit = grpgmc.fit(formula, OLD, weights="w", lam=0.01)
    new = NEW.astype({"site": float})
    for row, name in enumerate(["site", "o", "w"], 60):
        new.loc[row, name] = np.nan
    with pytest.warns(grpgmc.DataWarning, match="3 of 60"):
        assert_series_equal(fit.score(new, times=4), fit.score(NEW[3:], times=4))


def test_the_weights_column_is_used_where_new_data_has_it():
    fit = grpgmc.fit("y1 ~ a", OLD, weights="w", lam=0.01)
    errors = abs(NEW.y1 - fit.predict(NEW))
    assert fit.score(NEW)["mae"] == approx(np.average(errors, weights=NEW.w))
    assert fit.score(NEW.drop(columns="w"))["mae"] == approx(errors.mean())


def test_what_cannot_be_scored_is_named(binary, cox):
    shares = grpgmc.fit("I(wins / trials) ~ a", OLD, family="binomial", weights=OLD.trials, lam=0)
    for fit, new, options, message in [
        (binary, NEW.drop(columns="answer"), {}, "must hold the response too"),
        (binary, NEW.assign(answer="perhaps"), {}, "includes 'perhaps', but the fit has 2"),
        (binary, NEW[:0], {}, "no rows"),
        (binary, NEW, {"weights": np.zeros(60)}, "All weights are zero"),
        (binary, NEW, {"times": 3}, "is for a Cox model"),
        (cox, NEW, {"times": -1}, "at least 0"),
        (cox, NEW.assign(event=NEW.event + 1), {}, "fitted with 0 for a censored time"),
        (shares, NEW, {}, "numbers of trials"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit.score(new, **options)


@pytest.mark.parametrize("answer", ["yes", "no"])
def test_one_class_loses_only_the_measures_that_need_two(binary, answer):
    new = NEW[NEW.answer == answer]
    scores = binary.score(new)
    assert unknown(scores) == {"auc", "calibration_intercept", "calibration_slope"}
    assert scores["brier"] == approx(((new.binary - binary.predict(new)) ** 2).mean())


def test_a_line_that_does_not_exist_is_nan(binary):
    separated = NEW.assign(answer=np.where(binary.predict(NEW) > 0.5, "yes", "no"))
    for scores, area in [(binary.score(separated), 1), (binary.at(10.0).score(NEW), 0.5)]:
        assert unknown(scores) == {"calibration_intercept", "calibration_slope"}
        assert scores["auc"] == approx(area)


def test_counts_that_are_all_zero():
    for family in ("poisson", "negative_binomial", "tweedie"):
        scores = grpgmc.fit("count ~ a", OLD, family=family, lam=0).score(NEW.assign(count=0))
        assert unknown(scores) == {"calibration_slope"} and scores["observed_over_expected"] == 0


def test_classes_that_new_data_lacks_keep_their_places():
    fit = grpgmc.fit("kind ~ a + c", OLD, family="multinomial", lam=0.01)
    new = NEW[NEW.kind == 3]
    assert fit.score(new)["deviance"] == approx(-2 * np.log(fit.predict(new)[3]).mean())


def test_no_events_leave_the_brier_score(cox):
    scores = cox.score(NEW.assign(event=0), times=3)
    assert unknown(scores) == {"deviance", "explained", "concordance", "auc(3)"}
    assert scores["brier(3)"] == approx(((1 - cox.survival(NEW[NEW.stop > 3], 3)[3]) ** 2).mean())


def test_a_time_beyond_either_follow_up_is_nan(cox):
    late = OLD.stop.max() + 1
    for new, time in [(NEW[NEW.stop < 9], 10), (NEW.assign(stop=NEW.stop * late), late)]:
        assert unknown(cox.score(new, times=time)) == {f"brier({time})", f"auc({time})"}


def test_late_entry_has_no_measures_at_a_time_unless_all_start_at_zero(cox):
    fit = grpgmc.fit("Surv(start, stop, event) ~ a + b", OLD.assign(start=0), lam=0.01)
    assert unknown(fit.score(NEW, times=5)) == {"brier(5)", "auc(5)"}
    assert_series_equal(fit.score(NEW.assign(start=0), times=5), cox.score(NEW, times=5))


def test_the_codes_1_and_2_keep_their_meaning_in_a_file(cox, tmp_path):
    fit = grpgmc.fit("Surv(stop, event) ~ a + b", OLD.assign(event=OLD.event + 1), lam=0.01)
    fit.save(tmp_path / "fit")
    for each in (fit, grpgmc.load(tmp_path / "fit")):
        assert_series_equal(each.score(NEW.assign(event=NEW.event + 1), 4), cox.score(NEW, 4))
        assert np.isnan(each.score(NEW.assign(event=1))["concordance"])


def test_a_formula_takes_no_y(binary):
    with pytest.raises(TypeError, match="takes no y"):
        binary.score(NEW, NEW.answer)


def test_a_file_of_the_first_format_scores():
    fit = grpgmc.load(Path(__file__).parents[1] / "saved/v1/gmc-gaussian.grpgmc")
    data = grpgmc.datasets.birthwt()
    assert fit.score(data)["mae"] == approx(abs(data.bwt - fit.predict(data)).mean())
