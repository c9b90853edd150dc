"""Every option with every family and kind of input gives a certified fit, or a clear error."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import grpgmc

RESPONSES = {
    "y": "gaussian",
    "cbind(y, amount)": "gaussian",
    "yes": "binomial",
    "cbind(count, 9 - count)": "binomial",
    "count": "poisson",
    "I(count^2)": "negative_binomial",
    "amount": "gamma",
    "I(amount * yes)": "tweedie",
    "kind": "multinomial",
    "Surv(1 / amount, yes)": "cox",
}
OPTIONS = [
    {"within": 0.5, "weights": "w"},
    {"signs": {"a": 1, "f": -1}, "unpenalized": ["f"], "penalty": "mcp"},
    {"groups": {"one": ["a", "b"], "two": ["b", "f"]}, "penalty": "lasso", "ridge": [0, 1]},
    {"row_groups": "person", "penalty": "scad", "offset": "small"},
    {"select": "bic", "standardize": False, "intercept": False},
]
FRAMES = [lambda d: d, pl.from_pandas, pa.table]


def frame():
    rng, n = np.random.default_rng(0), 150
    d = pd.DataFrame(rng.standard_normal((n, 3)), columns=["a", "b", "gappy"])
    d = d.assign(f=rng.choice(["p", "q", "r"], n), w=rng.uniform(1, 2, n), person=np.arange(n) // 5)
    d = d.assign(y=d.a + rng.standard_normal(n), yes=d.a > rng.logistic(size=n), small=d.b / 10)
    d = d.assign(
        amount=rng.gamma(2, np.exp(d.a / 2)), count=rng.binomial(9, 1 / (1 + np.exp(-d.a)))
    )
    return d.assign(kind=pd.qcut(d.y, 3, ["u", "v", "w"]), gappy=d.gappy.mask(d.index % 7 == 0))


@pytest.mark.parametrize("response", RESPONSES)
@pytest.mark.parametrize("k", range(len(OPTIONS)))
def test_options(response, k, tmp_path):
    data, family, options = FRAMES[k % 3](frame()), RESPONSES[response], OPTIONS[k]

    def fitted():
        common = {"family": family, "missing": "fill", "n_lambdas": 12, "folds": 3}
        return grpgmc.fit(f"{response} ~ a + s(b) + f + gappy", data, **common, **options)

    if family == "multinomial" and options.keys() & {"signs", "offset"}:
        with pytest.raises(ValueError, match=r"signs does not apply|takes no offset"):
            fitted()
        return
    fit = fitted()
    assert fit.diagnostics["converged"].all() and np.isfinite(fit.criteria["df"]).all()
    assert np.abs(np.asarray(fit.at(fit.lambdas[6]).params.loc["a"])).max() > 0
    fit.save(tmp_path / "fit")
    loaded = grpgmc.load(tmp_path / "fit")
    assert str(loaded.summary()) == str(fit.summary())
    np.testing.assert_allclose(loaded.predict(data), fit.fittedvalues, rtol=1e-8, atol=1e-10)
    assert fit.resid.notna().all(axis=None)
    tests = fit.test()
    effective = "one" if "groups" in options else "a"  # No other term has an effect.
    assert tests["p"].between(0, 1).all() and tests["p"][effective] < 0.01
    assert tests["p"].drop(effective).max() > 0.05
    intervals = fit.at(fit.lambdas[6]).conf_int()
    assert (intervals["lower"] < intervals["upper"]).all() and intervals.loc[
        ["a"], "p"
    ].min() < 0.05
    assert len(grpgmc.stability(fit, 2).frequency) == len(fit._record.grouping.labels)
