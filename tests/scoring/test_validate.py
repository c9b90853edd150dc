"""The whole analysis in outer folds, against loops that a user could write."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from family_cases import FAMILIES, case, from_r
from pandas.testing import assert_frame_equal, assert_series_equal
from pytest import approx
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, LeaveOneOut, TimeSeriesSplit

import grpgmc
from grpgmc.models.fitting import Fitted

DATA = from_r()[0].rename(index="row {}".format)
DATA["part"] = np.arange(len(DATA)) % 3
QUICK = {"n_lambdas": 12, "folds": 3}


def by_hand(analyse, data=DATA):
    parts = [
        analyse(data[data.part != k]).predict(data[data.part == k], unseen="mean") for k in range(3)
    ]
    return pd.concat(parts).loc[data.index]


def test_knots_fills_levels_and_lambda_are_learnt_again():
    data = DATA.assign(b=DATA.b.mask(DATA.d > 1), site=DATA.site.mask(DATA.index == "row 4", 7))

    def analyse(rows):
        return grpgmc.fit("y1 ~ bs(a, df=5) + b + C(site)", rows, missing="fill", **QUICK)

    found = grpgmc.validate(analyse(data), "part")
    assert_series_equal(found.predictions, by_hand(analyse, data))
    squares = (data.y1 - found.predictions) ** 2
    by_fold = squares.groupby(data.part).mean()
    assert found.scores.loc["deviance"].tolist() == approx([squares.mean(), by_fold.sem()])
    null = data.part.map(lambda k: data.y1[data.part != k].mean())
    explained = 1 - squares.sum() / ((data.y1 - null) ** 2).sum()
    assert found.scores.estimate["explained"] == approx(explained)


def test_a_shape_is_estimated_again():
    def analyse(rows):
        return grpgmc.fit("count ~ a + b + offset(o)", rows, family="negative_binomial", lam=0.05)

    assert_series_equal(grpgmc.validate(analyse(DATA), "part").predictions, by_hand(analyse))


@pytest.mark.parametrize(
    "move",
    [
        lambda fit: fit,
        lambda fit: fit.at("bic"),
        lambda fit: fit.at(0.123, theta=0.8),
        lambda fit: fit.at(theta=0.1),
        lambda fit: fit.at(0.2, theta=0.8, ridge=5),
        lambda fit: fit.at("cv_1se", theta=0.5),
    ],
)
def test_the_repeats_choose_their_point_as_the_fit_did(move):
    def analyse(rows):
        return grpgmc.fit("y1 ~ a + b + c + d", rows, theta=[0.1, 0.8], **QUICK)

    fit = move(analyse(DATA))
    expected = by_hand(lambda rows: move(analyse(rows)))
    assert_series_equal(grpgmc.validate(fit, "part").predictions, expected, atol=1e-4)


@pytest.mark.parametrize("kind", FAMILIES)
def test_one_split_scores_as_a_fit_to_its_training_rows(kind):
    data = case(kind, n=90)
    y = data.y.argmax(axis=1) if kind == "multinomial" else data.y

    def given(rows):
        values = {"weights": data.weights, "offset": data.offset}
        return {name: value[rows] for name, value in values.items() if value is not None}

    def analyse(rows):
        return grpgmc.GroupLasso(y[rows], data.X[rows], family=data.family, **given(rows)).fit(0.02)

    train, test = np.split(np.arange(90), [55])
    times = [3, 6] if data.family.name == "cox" else None
    found = grpgmc.validate(analyse(slice(None)), (train, test), times=times)
    expected = analyse(train).score(data.X[test], y[test], times=times, **given(test))
    assert_series_equal(found.scores.estimate, expected, check_names=False)
    assert found.scores.se.isna().all()
    assert np.isnan(found.predictions[:55]).all(axis=None)


def test_rows_are_ranked_only_within_their_fold():
    fit = grpgmc.fit("binary ~ a + b", DATA, family="binomial", lam=0.01)
    found = grpgmc.validate(fit, "part")
    folds = [rows for _, rows in DATA.assign(p=found.predictions).groupby("part")]
    areas = [roc_auc_score(rows.binary, rows.p) for rows in folds]
    pairs = [rows.binary.value_counts().prod() for rows in folds]
    assert found.scores.estimate["auc"] == approx(np.average(areas, weights=pairs))


def test_on_wide_noise_the_auc_averages_a_half():
    areas = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        model = grpgmc.GroupLasso(np.arange(60) % 2, rng.normal(size=(60, 100)), family="binomial")
        areas.append(grpgmc.validate(model.fit(select="cv", **QUICK), 4).scores.estimate["auc"])
    assert np.std(areas) > 0.01
    assert np.mean(areas) == approx(0.5, abs=0.05)  # Three standard errors.


def test_a_null_model_is_neither_better_nor_worse_than_chance():
    fit = grpgmc.fit("binary ~ a", DATA, family="binomial", lam=10)
    scores = grpgmc.validate(fit, KFold(10)).scores.estimate
    assert scores[["auc", "explained"]].tolist() == approx([0.5, 0])
    assert np.isnan(scores["calibration_slope"])


def test_leaving_one_out_gives_all_but_the_ranks():
    data = DATA[:30]
    fit = grpgmc.fit("binary ~ a", data, family="binomial", lam=0.01)
    found = grpgmc.validate(fit, LeaveOneOut())
    squares = (data.binary - found.predictions) ** 2
    assert found.scores.loc["brier"].tolist() == approx([squares.mean(), squares.sem()])
    assert "auc: It needs a row of each class in one fold." in repr(found)
    assert found.scores.estimate.isna().sum() == 1


def test_repeating_the_same_folds_changes_no_estimate_and_shrinks_no_error():
    fit = grpgmc.fit("y1 ~ a + b", DATA, lam=0.05)
    splits = list(KFold(4).split(DATA))
    once = grpgmc.validate(fit, iter(splits))
    thrice = grpgmc.validate(fit, splits * 3)
    assert_series_equal(thrice.predictions, once.predictions)
    assert_series_equal(thrice.scores.estimate, once.scores.estimate)
    assert thrice.scores.se["mae"] == approx(once.scores.se["mae"] * (9 / 11) ** 0.5)


def test_rows_that_were_dropped_or_never_held_out():
    data = DATA.assign(a=DATA.a.mask(DATA.index == "row 100"))
    with pytest.warns(grpgmc.DataWarning):
        fit = grpgmc.fit("y1 ~ a", data, lam=0.05)
    predictions = grpgmc.validate(fit, TimeSeriesSplit(3)).predictions
    assert predictions.index.equals(data.index.drop("row 100"))
    assert predictions.isna().tolist() == [True] * 30 + [False] * 89


def test_row_groups_stay_together():
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(30), 4)
    data = {"person": person, "y": rng.normal(size=30)[person]}
    fit = grpgmc.fit("y ~ C(person)", data, row_groups="person", lam=0.001)
    assert grpgmc.validate(fit).scores.estimate["explained"] == approx(0, abs=1e-9)
    with pytest.warns(grpgmc.DataWarning, match="both sides") as told:
        assert grpgmc.validate(fit, np.arange(120) % 4).scores.estimate["explained"] > 0.9
    assert len(told) == 1


def test_each_folds_own_baseline_gives_its_risks():
    formula = "Surv(stop, event) ~ a + b + strata(site)"
    data = DATA.assign(event=1)
    found = grpgmc.validate(grpgmc.fit(formula, data, lam=0.02), "part", times=5)
    survival = pd.concat(
        grpgmc.fit(formula, data[data.part != k], lam=0.02).survival(data[data.part == k], 5)[5]
        for k in range(3)
    )
    assert found.scores.estimate["brier(5)"] == approx((((data.stop > 5) - survival) ** 2).mean())


def test_a_stratum_held_out_whole_keeps_its_concordance():
    formula = "Surv(stop, event) ~ a + b + strata(site)"
    found = grpgmc.validate(grpgmc.fit(formula, DATA, lam=0), "site", times=5)
    assert 0.6 < found.scores.estimate["concordance"] < 0.8
    assert "no baseline hazard" in found.scores.attrs["notes"]["brier(5)"]


def test_the_seed_matters_and_the_jobs_do_not(capsys, monkeypatch):
    fit = grpgmc.fit("y1 ~ a + b + c", DATA, **QUICK)
    calls = []
    repeated = Fitted.repeated
    monkeypatch.setattr(Fitted, "repeated", lambda *given: calls.append(1) or repeated(*given))
    scores = grpgmc.validate(fit).scores
    assert len(calls) == 5 and not capsys.readouterr().err
    assert_frame_equal(grpgmc.validate(fit, n_jobs=2, progress=True).scores, scores)
    assert "0/5" in capsys.readouterr().err
    assert not grpgmc.validate(fit, seed=1).scores.equals(scores)


def test_one_warning_tells_of_all_the_folds_that_did_not_converge():
    with warnings.catch_warnings(action="ignore"):
        fit = grpgmc.fit("binary ~ a + b + c", DATA, family="binomial", lam=0.01, max_iter=1)
    with pytest.warns(grpgmc.ConvergenceWarning, match="5 of 5 folds") as told:
        grpgmc.validate(fit)
    assert len(told) == 1


def test_what_cannot_be_validated_is_named(tmp_path):
    fit = grpgmc.fit("binary ~ a", DATA, family="binomial", lam=0.01)
    fit.save(tmp_path / "fit")
    partitions = dd.from_pandas(DATA[["y1", "a"]], npartitions=2)
    for other, folds, message in [
        (grpgmc.load(tmp_path / "fit"), 5, "loaded from a file"),
        (grpgmc.fit("y1 ~ a", partitions, lam=0.1), 5, "Dask"),
        (grpgmc.fit("y1 ~ a", DATA, select=None), 5, "no chosen λ"),
        (fit, DATA.binary, "without fold 1 of 2: Every response"),
        (fit, (range(70), range(60, 120)), "also trains on"),
        (fit, 1, "at least 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            grpgmc.validate(other, folds)
    with pytest.raises(TypeError, match="takes a fit"):
        grpgmc.validate(DATA)
