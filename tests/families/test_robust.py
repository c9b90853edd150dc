"""Huber and quantile regression, against R's rlm and rq and against what they promise."""

import numpy as np
import pandas as pd
import pytest
from family_cases import from_r
from numpy.testing import assert_allclose
from statsmodels.regression.quantile_regression import QuantReg

import grpgmc
from grpgmc import GroupGMC
from grpgmc.families import Huber, Quantile
from grpgmc.families.robust import quantiles

DATA, R = from_r()
each_family = pytest.mark.parametrize("family", [Huber(), Quantile(0.8)], ids=str)


def pinball(residuals, q):
    return np.mean(np.maximum(q * residuals, (q - 1) * residuals))


def test_the_unpenalised_huber_fit_is_rlms():
    fit = grpgmc.fit("amount ~ a + b + c", DATA, family="huber", lam=0)
    assert_allclose([*fit.params, fit.family.scale], R["rlm"], rtol=3e-5)  # R has 0.6745.
    assert_allclose(fit.refit().params, fit.params, rtol=1e-7)
    fit = grpgmc.fit("amount ~ a + b + c", DATA, family=Huber(2), weights="trials", lam=0)
    assert_allclose([*fit.params, fit.family.scale], R["rlm repeated"], rtol=3e-5)


@pytest.mark.parametrize("q", [0.1, 0.5, 0.9])
def test_a_narrow_kernel_gives_rqs_fit(q):
    fit = grpgmc.fit("y1 ~ a + b + c", DATA, family=Quantile(q, bandwidth=0.003), lam=0)
    assert_allclose(fit.params, R[f"rq {q}"], atol=0.02)


@pytest.mark.parametrize("q", [0.1, 0.5, 0.9])
def test_the_default_predicts_as_well_as_the_exact_fit(q):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(20_500, 3))
    y = X @ [2, -1, 0] + (0.2 + 2 * X[:, 0]) * rng.standard_t(4, len(X))
    fit = GroupGMC(y[:500], X[:500], family=Quantile(q)).fit(0)
    ones = np.c_[np.ones(len(X)), X]
    exact = y[500:] - ones[500:] @ QuantReg(y[:500], ones[:500]).fit(q).params
    scores = fit.score(X[500:], y[500:])
    assert scores["pinball"] == pytest.approx(pinball(y[500:] - fit.predict(X[500:]), q))
    assert scores["pinball"] == pytest.approx(pinball(exact, q), rel=0.02)
    assert scores["coverage"] == pytest.approx(np.mean(exact <= 0), abs=0.02)


def test_the_intercept_is_the_exact_quantile_at_every_lambda():
    options = {"family": Quantile(0.9), "n_lambdas": 6, "folds": np.arange(120) % 3}
    fit = grpgmc.fit("amount ~ a + b + offset(o)", DATA, **options)
    for lam in *fit.lambdas, 0.3 * fit.lambda_max:
        assert np.sum(DATA.amount < fit.at(lam).predict(DATA)) == 108
    errors = []
    for k in range(3):  # At λ = 0 the folds' fits do not depend on the unit of λ.
        is_held = options["folds"] == k
        fold = grpgmc.fit("amount ~ a + b + offset(o)", DATA[~is_held], family=fit.family, lam=0)
        errors.append(fold.score(DATA[is_held])["pinball"])
    assert fit.at(0).cv["error"].iloc[-1] == pytest.approx(np.mean(errors))


@pytest.mark.parametrize("q", [0.01, 0.25, 0.5, 0.9])
def test_weighted_quantiles_are_those_of_repeated_values(q):
    values, counts = DATA[["a", "b"]].to_numpy().T, DATA.trials.to_numpy()
    repeated = values.repeat(counts, axis=1)
    expected = np.quantile(repeated, q, axis=1, method="averaged_inverted_cdf")
    assert_allclose(quantiles(values, counts / 7, q), expected)
    assert_allclose(quantiles(repeated, None, q), expected)


@each_family
@pytest.mark.parametrize(("unit", "origin"), [(1e-9, 0), (1e9, 0), (1, 1e6)])
def test_nothing_depends_on_the_responses_unit(family, unit, origin):
    plain, moved = (
        grpgmc.fit("y ~ a + b + c + d", DATA.assign(y=y), family=family, folds=4)
        for y in (DATA.amount, origin + unit * DATA.amount)
    )
    assert moved.lam == pytest.approx(plain.lam, rel=1e-6)
    assert_allclose((moved.predict() - origin) / unit, plain.predict(), atol=1e-4)
    assert_allclose(moved.test()["p"], plain.test()["p"], atol=1e-6)
    assert moved.at("bic").lam == pytest.approx(plain.at("bic").lam, rel=1e-6)
    assert_allclose(moved.refit().bse / unit, plain.refit().bse, rtol=1e-4)


@pytest.mark.parametrize("family", ["huber", "quantile"])
@pytest.mark.parametrize("p", [10, 200])
def test_gross_outliers_move_neither_the_pilot_nor_the_fit(family, p):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, p))
    y = X[:, :2] @ [2, -2] + rng.normal(size=150)
    y[:15] = 1e8
    fit = GroupGMC(y, X, family=family).fit(folds=5)
    assert_allclose(fit.params.iloc[1:], np.r_[2, -2, np.zeros(p - 2)], atol=0.5)
    assert {"x0", "x1"} <= {*fit.at("bic").params.loc[lambda it: it != 0].index}
    assert [*fit.family.options.values()][1] < 2


@each_family
def test_a_response_with_almost_no_noise_converges(family):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 6))
    fit = GroupGMC(X[:, :3].sum(axis=1) + 1e-4 * rng.normal(size=200), X, family=family).fit(
        folds=3
    )
    assert fit.diagnostics["converged"].all()
    assert_allclose(fit.params.iloc[1:], [1, 1, 1, 0, 0, 0], atol=1e-3)


@each_family
def test_a_level_whose_rows_are_all_far_out(family):
    data = DATA.assign(f=np.r_[["rare"] * 2, ["usual"] * 118], y=np.r_[-500, 500, DATA.y1[2:]])
    fit = grpgmc.fit("y ~ a + b + f", data, family=family, folds=4)
    assert fit.at(0).params["a"] == pytest.approx(2.5, abs=0.6)
    assert fit.test().loc["a", "p"] < 0.01


@each_family
@pytest.mark.parametrize(
    "y",
    [np.maximum(DATA.y1 - 3, 0), 2 * DATA.a + 1, 2 * DATA.a + 9 * (DATA.index < 10), 0 * DATA.a],
    ids=["mostly zero", "exact", "exact but for outliers", "constant"],
)
def test_residuals_that_are_mostly_zero_are_refused(family, y):
    with pytest.raises(ValueError, match=r"half of the residuals are zero|is constant"):
        grpgmc.fit("y ~ a + b", DATA.assign(y=y), family=family)


def test_a_given_bandwidth_serves_a_response_that_is_mostly_zero():
    data = DATA.assign(y=np.maximum(DATA.y1 - 1, 0))
    assert "a" in grpgmc.fit("y ~ a + b", data, family=Quantile(0.9, 0.3), folds=4).selected


@pytest.mark.parametrize("q", [0, 1, 90, -0.1, np.nan])
def test_a_quantile_lies_between_zero_and_one(q):
    with pytest.raises(ValueError, match=r"quantile q must lie in \(0, 1\)"):
        Quantile(q)


def test_other_bad_input():
    with pytest.raises(ValueError, match="k must lie in"):
        Huber(0)
    with pytest.raises(ValueError, match="takes one"):
        GroupGMC(pd.DataFrame({"u": DATA.y1, "v": DATA.y2}), DATA[["a"]], family="huber")
    with pytest.raises(ValueError, match=r"random effects.*row_groups.*add the term"):
        grpgmc.fit("y1 ~ a + (1 | site)", DATA, family="huber")
