"""What results hold, and how a fit behaves as a piece of work."""

import inspect
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from cases import FORMULA
from threadpoolctl import threadpool_info

import grpgmc

BIRTHS = grpgmc.datasets.birthwt().set_axis([f"r{i % 100}" for i in range(189)])


@pytest.fixture(scope="module")
def fit():
    return grpgmc.fit(FORMULA, BIRTHS).at("cv_1se")


def test_tables_agree(fit):
    assert fit.params.index[0] == "Intercept" and fit.params.index[1:].equals(fit.groups.index)
    assert fit.path.loc[fit.lam].tolist() == fit.params.tolist() == fit.tidy()["estimate"].tolist()
    assert fit.selected == fit.groups[fit.params.iloc[1:] != 0].unique().tolist()
    assert fit.diagnostics.loc[fit.lam, "n_groups"] == len(fit.selected)
    assert fit.diagnostics.loc[fit.lam, "deviance"] == pytest.approx((fit.resid**2).sum())
    assert fit.glance()["cv_error"].item() == fit.cv.set_index("lam").loc[fit.lam, "error"]
    assert fit.fittedvalues.index.equals(BIRTHS.index) and fit.nobs == 189


def test_terms_add_up(fit):
    terms = fit.predict(BIRTHS, kind="terms")
    assert list(terms) == fit.selected
    pd.testing.assert_frame_equal(terms, fit.predict(kind="terms"))
    np.testing.assert_allclose(terms.sum(axis=1) + fit.params["Intercept"], fit.fittedvalues)


def test_only_selected_terms_are_needed(fit):
    new = BIRTHS.head(3).assign(ftv="unseen", ui=[1, np.nan, 0])
    assert fit.predict(new).isna().tolist() == [False, True, False]
    assert fit.predict(BIRTHS.head(0)).empty
    with pytest.raises(ValueError, match="binomial"):
        fit.predict(new, kind="class")


def test_refit(fit):
    expected = smf.ols("bwt ~ ui + smoke", BIRTHS).fit()
    refit = grpgmc.fit("bwt ~ ui + smoke + ftv", BIRTHS, lam=0.08).refit()
    pd.testing.assert_series_equal(refit.pvalues, expected.pvalues)


def test_fits_in_threads_agree_and_restore_blas():
    before = [pool["num_threads"] for pool in threadpool_info()]
    with ThreadPoolExecutor(4) as pool:
        fits = list(pool.map(lambda _: grpgmc.fit(FORMULA, BIRTHS), range(8)))
    assert all(each.cv.equals(fits[0].cv) for each in fits)
    assert [pool["num_threads"] for pool in threadpool_info()] == before


def test_progress(capsys):
    grpgmc.fit(FORMULA, BIRTHS)
    assert "fits" not in capsys.readouterr().err
    grpgmc.fit(FORMULA, BIRTHS, progress=True)
    assert "fits" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_stops_the_folds(monkeypatch):
    from grpgmc.problem.setup import Setup

    training, started = Setup.training, []

    def interrupt(self, sample):
        started.append(threading.current_thread())
        if len(started) == 1:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return training(self, sample)

    monkeypatch.setattr(Setup, "training", interrupt)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    data = grpgmc.datasets.correlated(200, 1000)
    with pytest.raises(KeyboardInterrupt):
        grpgmc.GroupGMC(data.y, data.X, data.groups).fit(folds=100, n_jobs=2)
    for thread in started:
        thread.join(20)
    assert len(started) < 20 and not any(thread.is_alive() for thread in started)


def test_slow_libraries_wait_until_they_are_needed():
    script = (
        "import sys, grpgmc; grpgmc.fit('bwt ~ .', grpgmc.datasets.birthwt()).summary();"
        "print({'matplotlib', 'statsmodels', 'sklearn', 'dask'} & set(sys.modules))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert done.stdout.strip() == "set()"


def lifetimes():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"year": 2010 + rng.normal(size=90), "w": rng.uniform(1, 3, 90)})
    return data.assign(t=rng.exponential(np.exp(2010 - data.year)), e=rng.random(90) < 0.8)


def test_a_relative_risk_is_against_the_training_means(tmp_path):
    data = lifetimes()
    fit = grpgmc.fit("Surv(t, e) ~ year", data, weights="w")
    fit.save(tmp_path / "fit")
    centred = data.year - np.average(data.year, weights=data.w)
    for each in fit, grpgmc.load(tmp_path / "fit").at(fit.lambdas[30]):
        slope = each.params["year"]
        np.testing.assert_allclose(each.predict(data), np.exp(slope * centred))
        np.testing.assert_allclose(each.predict(data, kind="link"), slope * data.year)
    np.testing.assert_allclose(fit.fittedvalues, fit.predict(data))


def test_durations_are_asked_for_as_they_were_given():
    data = lifetimes()
    fit = grpgmc.fit("Surv(t, e) ~ year", data.assign(t=pd.to_timedelta(data.t, "D")), lam=0)
    wanted = fit.survival(data, [0.5, 1])
    for times in pd.to_timedelta([12, 24], "h"), [pd.Timedelta(hours=12), pd.Timedelta(days=1)]:
        assert fit.survival(data, times).equals(wanted)


def test_tables_beyond_the_limit_are_refused(monkeypatch):
    data = lifetimes()
    fit = grpgmc.fit("Surv(t, e) ~ year + w", data, lam=np.geomspace(0.1, 0.001, 50), select="aic")
    monkeypatch.setattr(grpgmc.checks, "MOST_ENTRIES", 89)
    calls = lambda: fit.survival(data), lambda: fit.path, lambda: fit.predict(data, kind="terms")
    for call in calls:
        with pytest.raises(ValueError, match="the limit is"):
            call()
    assert fit.survival(data.head(), [1, 2]).shape == (5, 2)
    with pytest.raises(ValueError, match="at most 10,000"):
        grpgmc.fit(FORMULA, BIRTHS, n_lambdas=10**9)


def test_every_public_signature_can_be_read():
    methods = [getattr(grpgmc.Results, name) for name in dir(grpgmc.Results) if name[0] != "_"]
    functions = filter(inspect.isfunction, methods + [getattr(grpgmc, n) for n in grpgmc.__all__])
    assert all(inspect.signature(function).parameters for function in functions)
