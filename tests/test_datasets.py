import doctest
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from grpgmc import datasets


@pytest.mark.parametrize("module", [datasets.birth_weight, datasets.designs])
def test_examples_run(module):
    outcome = doctest.testmod(module)
    assert outcome.attempted and not outcome.failed


def test_birthwt_is_coded_as_in_r():
    reference = pd.read_csv(Path(__file__).parent / "reference" / "birthwt_design.csv")
    coded = patsy.dmatrix("race + ptl + ftv + smoke + ht + ui + bwt", datasets.birthwt())
    columns = "race_black race_other ptl_1 ptl_2plus ftv_1 ftv_2 ftv_3plus smoke ht ui bwt"
    assert_allclose(np.asarray(coded)[:, 1:], reference[columns.split()])
    low = datasets.birthwt("low")
    assert_array_equal(low["low"], reference["low"])
    assert "bwt" not in low and "low" not in datasets.birthwt()


def test_anova_follows_its_equation_and_its_formula():
    data = datasets.anova(k=5, n=300, rho=0.5)
    a, b = data.frame["Z1"], data.frame["Z2"]
    signal = 3 * (a == 1) + 2 * (a == 0) + 3 * (b == 1) + 2 * (b == 0)
    signal = signal + (a == 1) * (b != 2) + (a == 0) * (2 * (b == 1) + 2.5 * (b == 0))
    assert_allclose(data.X @ data.coef, signal)
    y, X = patsy.dmatrices(data.formula, data.frame)
    assert_array_equal(np.asarray(X)[:, 1:], data.X)
    assert_array_equal(np.ravel(y), data.y)
    assert_allclose(a.value_counts(normalize=True), 1 / 3, atol=0.07)


def test_additive_follows_its_equation():
    data = datasets.additive(n=2000)
    a, b, c = (data.frame[name] for name in ("X3", "X6", "X11"))
    signal = a**3 + a**2 + a + b**3 / 3 - b**2 + 2 * b / 3 + 2 * (c == 0) + (c == 1)
    assert_allclose(data.X @ data.coef, signal, atol=1e-12)
    assert a.corr(b) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("dataset", ["A", "B"])
def test_feature_groups_have_their_covariance_and_noise(dataset):
    data = datasets.feature_groups(0.5, dataset, n=20_000)
    shared = (data.coef[:, None] == data.coef) & (data.coef > 0)
    assert_allclose(np.cov(data.X.T), shared + 0.25 * np.eye(30), atol=0.05)
    signal = data.X @ data.coef
    assert 10 * np.log10(signal.var() / (data.y - signal).var()) == pytest.approx(20, abs=0.2)


@pytest.mark.parametrize("structure", ["ar", "equal"])
def test_correlated_has_its_covariance(structure):
    data = datasets.correlated(20_000, 12, 3, 0.7, structure, n_active=2)
    distance = np.abs(np.subtract.outer(np.arange(12), np.arange(12)))
    expected = 0.7 ** (distance if structure == "ar" else distance > 0)
    assert_allclose(np.cov(data.X.T), expected, atol=0.04)
    assert np.count_nonzero(data.coef) == 6


@pytest.mark.parametrize(
    ("family", "mean"), [("binomial", lambda link: 1 / (1 + np.exp(-link))), ("poisson", np.exp)]
)
def test_the_truth_solves_the_score_equations(family, mean):
    data = datasets.anova(k=2, n=40_000, family=family)
    residual = data.y - mean(data.intercept + data.X @ data.coef)
    assert_allclose(residual @ data.X / len(residual), 0, atol=0.02)


def test_wide_data_needs_little_memory_beyond_its_columns():
    tracemalloc.start()
    data = datasets.correlated(200, 5000, structure="equal")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * data.X.nbytes


def test_the_seed_decides_the_data():
    assert_array_equal(datasets.anova(seed=1).y, datasets.anova(seed=1).y)
    assert not np.array_equal(datasets.anova(seed=1).y, datasets.anova(seed=2).y)


@pytest.mark.parametrize(
    ("generator", "valid", "wrong"),
    [
        (datasets.birthwt, (), {"response": "age"}),
        (datasets.anova, (), {"k": 1}),
        (datasets.anova, (), {"rho": 2}),
        (datasets.anova, (), {"snr": 0}),
        (datasets.additive, (), {"family": "gamma"}),
        (datasets.additive, (), {"n": 2.5}),
        (datasets.feature_groups, (), {"sigma": -1}),
        (datasets.feature_groups, (1,), {"dataset": "C"}),
        (datasets.correlated, (5, 5), {"group_size": []}),
        (datasets.correlated, (5, 5), {"structure": "block"}),
    ],
)
def test_a_wrong_argument_is_named(generator, valid, wrong):
    with pytest.raises((ValueError, TypeError), match=f"^{next(iter(wrong))} must"):
        generator(*valid, **wrong)


def test_the_truth_solves_the_score_equations_of_classes():
    data = datasets.correlated(40_000, 6, 2, n_active=2, family="multinomial", n_classes=3)
    chances = softmax(data.X @ data.coef, axis=1)
    assert np.abs(data.X.T @ (np.eye(3)[data.y] - chances)).max() < 4 * np.sqrt(40_000) / 2
    assert data.coef.sum(axis=1) == pytest.approx(0)
    assert np.count_nonzero(data.coef.any(axis=1)) == 4


def test_the_truth_solves_the_score_equations_of_survival_times():
    data = datasets.correlated(40_000, 6, 2, n_active=2, family="cox")
    time, event = data.y.T
    expected = time * np.exp(data.X @ data.coef)
    assert np.abs(data.X.T @ (event - expected * event.sum() / expected.sum())).max() < 4 * 200
    assert event.mean() == pytest.approx(0.7, abs=0.02)
