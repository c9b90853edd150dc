"""Each measure against R, scikit-learn, statsmodels or its definition."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from family_cases import from_r
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from sklearn import metrics

import grpgmc
from grpgmc import families
from grpgmc.scoring.ranking import auc

DATA = from_r()[0].rename(columns={"class": "kind"})
OLD = DATA[:60]
NEW = DATA[60:]
FROM_R = pd.read_csv(Path(__file__).with_name("r_scores.csv"), index_col=[0, 1])["value"]
FORMULAS = {
    "binary": "binary ~ a + b + c",
    "plain": "Surv(stop, event) ~ a + b + c",
    "tied": "Surv(stop, event) ~ binary + site",
    "strata": "Surv(stop, event) ~ a + b + c + strata(site)",
    "late": "Surv(start, stop, event) ~ a + b + c + strata(site) + offset(o)",
}


@pytest.mark.parametrize("model", FORMULAS)
def test_against_r(model):
    family = "binomial" if model == "binary" else "cox"
    weights = "w" if model == "late" else None
    fit = grpgmc.fit(FORMULAS[model], OLD, family=family, weights=weights, lam=0, tol=1e-10)
    scores = fit.score(NEW, times=None if model == "binary" else [2, 5.5, 12])
    expected = FROM_R[model]
    assert scores[expected.index].to_numpy() == approx(expected.to_numpy(), abs=1e-6)


def test_a_weighted_binary_fit():
    fit = grpgmc.fit("binary ~ a + b", OLD, family="binomial", weights="w", lam=0.02)
    chance = fit.predict(NEW)
    null = np.full(len(NEW), np.average(OLD.binary, weights=OLD.w))
    weighted = {"sample_weight": NEW.w}
    loss = metrics.log_loss(NEW.binary, chance, **weighted)
    link = sm.add_constant(fit.predict(NEW, kind="link"))
    line = sm.GLM(NEW.binary, link, sm.families.Binomial(), var_weights=NEW.w).fit().params
    assert fit.score(NEW).to_dict() == approx(
        {
            "deviance": 2 * loss,
            "explained": 1 - loss / metrics.log_loss(NEW.binary, null, **weighted),
            "auc": metrics.roc_auc_score(NEW.binary, chance, **weighted),
            "brier": metrics.brier_score_loss(NEW.binary, chance, **weighted),
            "calibration_intercept": line.iloc[0],
            "calibration_slope": line.iloc[1],
        }
    )


def test_trials_score_as_their_single_rows_but_for_the_deviance():
    fit = grpgmc.fit("cbind(wins, trials - wins) ~ a + b", OLD, family="binomial", lam=0.01)
    single = NEW.loc[NEW.index.repeat(NEW.trials)]
    single = single.assign(wins=1 * (single.groupby(level=0).cumcount() < single.wins), trials=1)
    without_trials = NEW[:1].assign(wins=0, trials=0)
    scores = fit.score(pd.concat([NEW, without_trials]))
    assert scores[2:].to_dict() == approx(fit.score(single)[2:].to_dict())
    deviance = sm.families.Binomial().deviance(NEW.wins / NEW.trials, fit.predict(NEW), NEW.trials)
    assert scores["deviance"] == approx(deviance / NEW.trials.sum())


def test_numbers_with_an_offset():
    fit = grpgmc.fit("y1 ~ a + b + offset(o)", OLD, weights="w", lam=0.05)
    null = np.average(OLD.y1 - OLD.o, weights=OLD.w) + NEW.o
    mse, null_mse = (
        metrics.mean_squared_error(NEW.y1, mean, sample_weight=NEW.w)
        for mean in (fit.predict(NEW), null)
    )
    mae = metrics.mean_absolute_error(NEW.y1, fit.predict(NEW), sample_weight=NEW.w)
    expected = {"deviance": mse, "explained": 1 - mse / null_mse, "rmse": mse**0.5, "mae": mae}
    assert fit.score(NEW).to_dict() == approx(expected)


def test_several_responses_are_scored_together_and_apart():
    fit = grpgmc.fit("cbind(y1, y2) ~ a + b + c", OLD, lam=0.05)
    y = NEW[["y1", "y2"]]
    squares = ((y - fit.predict(NEW)) ** 2).mean()
    explained = 1 - squares / ((y - OLD[["y1", "y2"]].mean()) ** 2).mean()
    scores = fit.score(NEW)
    assert scores["deviance"] == approx(squares.sum())
    assert scores["rmse"] == approx(metrics.root_mean_squared_error(y, fit.predict(NEW)))
    assert scores["explained"] == approx(explained.mean())
    assert scores[["explained[y1]", "explained[y2]"]].tolist() == approx(explained.tolist())


def test_classes():
    fit = grpgmc.fit("kind ~ a + b + c", OLD, family="multinomial", weights="w", lam=0.02)
    chances = fit.predict(NEW)
    null = np.tile(OLD.groupby("kind").w.sum() / OLD.w.sum(), (len(NEW), 1))
    weighted = {"sample_weight": NEW.w}
    loss = metrics.log_loss(NEW.kind, chances, **weighted)
    assert fit.score(NEW).to_dict() == approx(
        {
            "deviance": 2 * loss,
            "explained": 1 - loss / metrics.log_loss(NEW.kind, null, **weighted),
            "error": metrics.zero_one_loss(NEW.kind, chances.idxmax(axis=1), **weighted),
            "brier": metrics.brier_score_loss(NEW.kind, chances, **weighted),
        }
    )


LOG = sm.families.links.Log()


@pytest.mark.parametrize(
    ("response", "family", "peer"),
    [
        ("count", "poisson", sm.families.Poisson()),
        ("count", families.NegativeBinomial(2), sm.families.NegativeBinomial(alpha=0.5)),
        ("count", families.Tweedie(1.3), sm.families.Tweedie(LOG, 1.3)),
        ("amount", "gamma", sm.families.Gamma(LOG)),
    ],
)
def test_counts_and_amounts(response, family, peer):
    fit = grpgmc.fit(f"{response} ~ a + b + offset(o)", OLD, family=family, weights="w", lam=0.02)
    y = NEW[response]
    mean = fit.predict(NEW)
    null = sm.GLM(OLD[response], np.ones(60), peer, OLD.o, var_weights=OLD.w).fit(tol=1e-13)
    deviance = peer.deviance(y, mean, NEW.w)
    null_deviance = peer.deviance(y, np.exp(null.params.iloc[0] + NEW.o), NEW.w)
    line = sm.GLM(y, sm.add_constant(np.log(mean)), peer, var_weights=NEW.w).fit(tol=1e-13)
    assert fit.score(NEW).to_dict() == approx(
        {
            "deviance": deviance / NEW.w.sum(),
            "explained": 1 - deviance / null_deviance,
            "mae": metrics.mean_absolute_error(y, mean, sample_weight=NEW.w),
            "observed_over_expected": (NEW.w @ y) / (NEW.w @ mean),
            "calibration_slope": line.params.iloc[1],
        }
    )


def test_the_cox_deviance_is_that_of_the_new_rows_partial_likelihood():
    fit = grpgmc.fit(FORMULAS["strata"], OLD, lam=0.02)
    new = NEW.assign(stop=NEW.stop + np.arange(60) / 100)  # Without ties, saturated is 0.
    link = fit.predict(new, kind="link").to_numpy()
    peer = sm.PHReg(new.stop, link[:, None], new.event, strata=new.site.to_numpy())
    own, null = (peer.loglike(np.array([slope])) for slope in (1.0, 0.0))
    expected = [-2 * own / new.event.sum(), 1 - own / null]
    assert fit.score(new)[["deviance", "explained"]].tolist() == approx(expected)


def test_at_a_time_whole_weights_count_as_repeated_rows():
    fit = grpgmc.fit(FORMULAS["plain"], OLD, lam=0.02)
    repeated = fit.score(NEW.loc[NEW.index.repeat(NEW.trials)], times=[3, 9])
    weighted = fit.score(NEW, times=[3, 9], weights="trials")
    assert weighted[2:].to_dict() == approx(repeated[2:].to_dict())


def test_a_study_that_ends_at_the_time_is_scored_on_its_survivors():
    fit = grpgmc.fit(FORMULAS["plain"], OLD, lam=0.02)
    new = NEW.assign(stop=NEW.stop.clip(upper=8), event=1 * (NEW.stop <= 8))
    risk = 1 - fit.survival(new, 8)[8]
    expected = [metrics.brier_score_loss(new.event, risk), metrics.roc_auc_score(new.event, risk)]
    assert fit.score(new, times=8)[["brier(8)", "auc(8)"]].tolist() == approx(expected)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.tuples(*[st.integers(0, 3)] * 4), min_size=1, max_size=12))
def test_the_auc_counts_the_pairs_within_each_fold(rows):
    scores, cases, controls, folds = np.array(rows).T
    pairs = np.outer(cases, controls) * (folds[:, None] == folds)
    right = (np.sign(scores[:, None] - scores) + 1) / 2
    expected = np.average(right, weights=pairs) if pairs.any() else np.nan
    assert auc(scores / 7, 1.0 * cases, 1.0 * controls, folds) == approx(expected, nan_ok=True)


def test_predictions_that_only_rounding_parts_are_tied():
    cases = np.array([1.0, 0.0])
    assert auc(np.array([0.1 + 0.2, 0.3]), cases, 1 - cases, np.zeros(2, int)) == 0.5
