"""The ANOVA study's main contrast, at p = 32 and SNR 2, worked out apart from the vignette."""

import numpy as np
import pandas as pd
import pytest

import grpgmc


def measure(data, **options):
    fit = grpgmc.fit(data.formula, data.frame, interactions="as_coded", folds=5, **options)
    coef = fit.params.drop("Intercept").to_numpy()
    found, true = coef != 0, data.coef != 0
    hits, misses = np.sum(found & true), np.sum(found != true)
    return {
        "f1": 2 * hits / (2 * hits + misses),
        "false_positives": np.sum(found & ~true),
        "prediction": np.mean((fit.fittedvalues - data.X @ data.coef) ** 2),
        "squared": np.sum((coef - data.coef) ** 2),
    }


@pytest.fixture(scope="module")
def scores():
    sets = [grpgmc.datasets.anova(k=4, snr=2, seed=seed) for seed in range(60)]
    lasso = pd.DataFrame([measure(data, penalty="lasso") for data in sets])
    return lasso, pd.DataFrame([measure(data, theta=0.8) for data in sets])


def test_f1_is_near_its_expected_level(scores):
    # The targets are means of 60 other data sets; 0.05 is about two standard errors of the gap.
    lasso, gmc = scores
    assert lasso["f1"].mean() == pytest.approx(0.73, abs=0.05)
    assert gmc["f1"].mean() == pytest.approx(0.88, abs=0.05)


@pytest.mark.parametrize(
    ("name", "sign"), [("f1", 1), ("false_positives", -1), ("prediction", -1), ("squared", 1)]
)
def test_gmc_selects_and_predicts_better_but_has_more_squared_error(scores, name, sign):
    lasso, gmc = scores
    gap = gmc[name] - lasso[name]
    assert sign * gap.mean() > 2 * gap.sem()
