"""Every family through every feature, and the refusals that the manual lists."""

import pickle
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import grpgmc
from grpgmc import GroupGMC
from grpgmc.families import FAMILIES, CompetingRisks, Quantile
from grpgmc.sklearn import GroupGMCClassifier, GroupGMCRegressor

N = 300
QUICK = {"folds": 3, "n_lambdas": 15}
OBJECTS = FAMILIES | {"quantile": Quantile(0.8), "competing_risks": CompetingRisks("none")}
each_family = pytest.mark.parametrize("name", FAMILIES)


@cache
def table(name):
    """Only ``a`` has an effect."""
    rng = np.random.default_rng(3)
    data = pd.DataFrame(rng.uniform(-2, 2, size=(N, 3)), columns=list("abc"))
    data = data.assign(f=rng.choice(list("uvw"), N), w=rng.integers(1, 4, N), id=np.arange(N) // 5)
    eta = data.a.to_numpy()
    mean = np.exp(0.6 * eta)
    latent = 1.5 * eta + rng.logistic(size=N)
    heavy = 10 + 2 * eta + rng.standard_t(2, N)
    times = rng.exponential(np.exp(-np.outer(eta, [0, 1, -0.5])))
    responses = {
        "gaussian": eta + rng.normal(size=N),
        "binomial": latent > 0,
        "poisson": rng.poisson(mean),
        "negative_binomial": rng.poisson(mean * rng.gamma(4, 1 / 4, N)),
        "gamma": rng.gamma(3, mean),
        "tweedie": rng.gamma(2 * rng.poisson(mean), 1),
        "multinomial": np.digitize(latent, [-1, 1]),
        "ordinal": pd.cut(latent, [-np.inf, -1, 1, np.inf], labels=["low", "mid", "high"]),
        "huber": heavy,
        "quantile": heavy,
        "cox": times.argmin(axis=1) == 1,
        "competing_risks": np.array(["none", "relapse", "death"])[times.argmin(axis=1)],
    }
    return data.assign(y=responses[name], time=times.min(axis=1))


def fitted(name, right="a + b + c + f", data=None, **options):
    left = "Surv(time, y)" if OBJECTS[name].has_hazards else "y"
    data = table(name) if data is None else data
    options = options if "lam" in options else QUICK | options
    return grpgmc.fit(f"{left} ~ {right}", data, family=OBJECTS[name], **options)


def arrays(name):
    data = table(name)
    return data[["time", "y"]] if OBJECTS[name].has_hazards else data.y, data[list("abc")].values


@cache
def usual(name):
    return fitted(name)


@pytest.fixture(autouse=True)
def closes_figures():
    yield
    plt.close("all")


@each_family
@pytest.mark.parametrize("penalty", ["gmc", "lasso", "mcp", "scad"])
def test_each_penalty_finds_the_effect(name, penalty):
    fit = fitted(name, penalty=penalty)
    assert fit.diagnostics["converged"].all()
    assert fit.importance().index[0] == "a"
    assert "a" in fit.at("bic").selected


@each_family
def test_formulas_arrays_and_sparse_matrices_agree(name):
    y, X = arrays(name)
    expected = fitted(name, "a + b + c")
    for held in X, sparse.csr_array(X):
        fit = GroupGMC(y, held, family=OBJECTS[name]).fit(**QUICK)
        assert_allclose(fit.predict(held), expected.predict(), rtol=1e-4, atol=1e-5)
        assert_allclose(fit.score(held, y), expected.score(table(name)), rtol=1e-3, atol=1e-5)
        assert_allclose(fit.test()["p"], expected.test()["p"], atol=1e-5)


@each_family
def test_whole_weights_are_repeated_rows(name):
    data = table(name)
    family = usual(name).family
    left = "Surv(time, y)" if family.has_hazards else "y"
    family = type(family)(**family.options | {"ties": "breslow"}) if family.has_hazards else family
    options = {"family": family, "lam": 0.1 * usual(name).lambda_max}
    weighted = grpgmc.fit(f"{left} ~ a + b + f", data, weights="w", **options)
    repeated = grpgmc.fit(f"{left} ~ a + b + f", data.loc[data.index.repeat(data.w)], **options)
    assert_allclose(weighted.predict(data), repeated.predict(data), rtol=1e-4, atol=1e-5)
    assert weighted.test().loc["a", "p"] < 1e-3


@each_family
@pytest.mark.parametrize("options", [{}, {"row_groups": "id"}], ids=str)
def test_tests_and_intervals(name, options):
    fit = fitted(name, **options)
    p = fit.test()["p"]
    assert p["a"] < 1e-3 < p.drop("a").min()
    intervals = fit.conf_int().loc[["a"]]
    assert (intervals["lower"] < intervals["estimate"]).all()
    assert (intervals["p"] < 0.01).any()
    row = table(name)[:1]
    contrast = fit.contrast(row.assign(a=1.0), row.assign(a=0.0))
    assert_allclose(contrast[["estimate", "se"]], intervals[["estimate", "se"]])
    refits = fit.refit()
    for refit in refits.values() if isinstance(refits, dict) else [refits]:
        assert np.all(np.asarray(refit.bse) > 0)


@each_family
def test_curves_and_surfaces(name, tmp_path):
    data = table(name)
    fit = fitted(name, "(s(a) + s(b))^2 + f", lam=usual(name).lambda_max / 80)
    assert "s(a):s(b)" in fit.selected
    assert_allclose(fit.predict(data), fit.fittedvalues, rtol=1e-7, atol=1e-9)
    assert fit.test()["p"].idxmin() == "a"
    assert fit.score(data)["explained"] > 0
    assert "s(a):s(b)" in str(fit.summary())
    fit.plot_terms()
    fit.save(tmp_path / "fit")
    assert_allclose(grpgmc.load(tmp_path / "fit").predict(data), fit.predict(data))


@each_family
def test_scores_validation_and_reports(name):
    fit = usual(name)
    data = table(name)
    times = [0.2] if fit.family.has_hazards else None
    own = fit.score(data, times=times)
    nested = grpgmc.validate(fit, 3, times=times)
    assert nested.scores.index.equals(own.index)
    assert np.isfinite(nested.scores.to_numpy()).all()
    assert 0 < nested.scores.loc["explained", "estimate"] < own["explained"] + 0.03
    assert nested.predictions.shape == fit.predict().shape
    assert_allclose(fit.predict(data), fit.fittedvalues)
    assert np.isfinite(fit.resid.to_numpy()).all() and np.isfinite(fit.criteria["aic"]).all()
    assert fit.family.title in str(fit.summary())
    assert len(fit.tidy()) == fit.params.size and len(fit.glance()) == 1
    plots = [fit.plot_path(), fit.plot_cv(), fit.plot_intervals(), fit.plot_importance()]
    plots += [*np.ravel(fit.plot_terms()), fit.plot_calibration(data), nested.plot_calibration()]
    if fit.family.has_hazards:
        plots.append(fit.plot_survival(data[:2]))
    assert all(ax.has_data() for ax in plots)


@each_family
def test_a_saved_fit_predicts_at_every_lambda(name, tmp_path):
    fit = usual(name)
    data = table(name)
    fit.save(tmp_path / "fit")
    for copy in grpgmc.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit)):
        assert copy.family == fit.family
        assert str(copy.summary()) == str(fit.summary())
        assert_allclose(copy.score(data), fit.score(data))
        for lam in fit.lambdas[::7]:
            assert_allclose(copy.at(lam).predict(data), fit.at(lam).fittedvalues, rtol=1e-7)
        if fit.family.has_hazards:
            assert_allclose(copy.survival(data, [0.2]), fit.survival(data, [0.2]))


@each_family
@pytest.mark.parametrize("formula", [None, "a + b + c"])
def test_the_estimators(name, formula):
    family = OBJECTS[name]
    y, X = arrays(name)[0], table(name)[list("abc")]
    options = {"formula": formula, **QUICK}
    expected = fitted(name, "a + b + c").predict()
    if family.has_classes:
        ordinal = name if family.has_cutpoints else None
        model = GroupGMCClassifier(family=ordinal, **options).fit(X, y)
        found = model.predict_proba(X)
        found = found[:, 1] if expected.ndim == 1 else found
        expected = expected if expected.ndim == 1 else expected[model.classes_]
    else:
        model = GroupGMCRegressor(family=family, **options).fit(X, y)
        found = model.predict(X)
    assert_allclose(found, expected, rtol=1e-4, atol=1e-6)
    assert np.isfinite(model.score(X, y))


HAZARDS = {"cox", "competing_risks"}
# What each feature is refused for. The manual has this table.
REFUSED = {
    "offset": ({"multinomial"}, lambda name: fitted(name, "a + offset(b / 10)", lam=0.01)),
    "signs": ({"multinomial"}, lambda name: fitted(name, signs={"b": 1}, lam=0.01)),
    "no intercept": ({"quantile"}, lambda name: fitted(name, "a + f - 1", lam=0.01)),
    "strata": (FAMILIES.keys() - HAZARDS, lambda name: fitted(name, "a + strata(f)", lam=0.01)),
    "OSCAR": (FAMILIES.keys() - {"gaussian"}, lambda n: fitted(n, "a", penalty="oscar", lam=0.01)),
    "interval": (FAMILIES.keys() - {"gaussian"}, lambda name: usual(name).predict(interval=0.9)),
    "class": (
        FAMILIES.keys() - {"binomial", "multinomial", "ordinal"},
        lambda name: usual(name).predict(kind="class"),
    ),
    "cutpoints": (FAMILIES.keys() - {"ordinal"}, lambda name: usual(name).cutpoints),
    "survival": (FAMILIES.keys() - HAZARDS, lambda name: usual(name).survival(table(name), 0.1)),
    "test_hazards": (FAMILIES.keys() - HAZARDS, lambda name: usual(name).test_hazards()),
    "incidence": (
        FAMILIES.keys() - {"competing_risks"},
        lambda name: usual(name).incidence(table(name), 0.1),
    ),
}


@each_family
@pytest.mark.parametrize("feature", REFUSED)
def test_what_is_refused(name, feature):
    refused, attempt = REFUSED[feature]
    if name in refused:
        with pytest.raises(ValueError, match=r"(?i)family|gaussian|cox|competing|classes|causes"):
            attempt(name)
    else:
        assert attempt(name) is not None
