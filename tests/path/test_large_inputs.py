"""Sparse and partitioned data give the dense answer, and working sets miss nothing."""

import os
import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from cases import working
from scipy import sparse

import grpgmc
from grpgmc import GroupGMC, GroupLasso, GroupMCP, GroupSCAD, datasets
from grpgmc.matrix import dense_rows
from grpgmc.path import methods
from grpgmc.problem import likelihood, sources


def assert_same_fit(a, b):
    np.testing.assert_allclose(a.lambdas, b.lambdas, rtol=1e-6)
    np.testing.assert_allclose(a.path.iloc[:, 1:], b.path.iloc[:, 1:], rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(a.cv, b.cv, rtol=1e-6)


def respond(eta, family, rng):
    if family == "gaussian":
        return eta + rng.standard_normal(len(eta))
    return (
        rng.poisson(np.exp(eta / 2)) if family == "poisson" else rng.logistic(size=len(eta)) < eta
    )


def test_every_group_meets_its_condition_on_wide_equicorrelated_data():
    data = datasets.correlated(80, 1500, 3, 0.6, "equal")
    fit, w = (
        GroupLasso(data.y, data.X, data.groups).fit(select=None),
        working(data.y, data.X, data.groups),
    )
    for lam, row in fit.path.iloc[::9].iterrows():
        beta = w.beta(row.to_numpy()[1:])
        pull = np.linalg.norm((w.c - w.G @ beta).reshape(-1, 3), axis=1) / (lam * np.sqrt(3))
        assert pull.max() <= 1 + 1e-6
        np.testing.assert_allclose(pull[beta.reshape(-1, 3).any(axis=1)], 1, atol=1e-6)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_groups_left_out_of_the_factor_still_converge(family, monkeypatch):
    data = datasets.correlated(1000, 90, 3, 0.5, family=family)
    model = GroupGMC(data.y, data.X, data.groups, family=family)
    expected = model.fit(n_lambdas=20, select=None, tol=1e-8).path
    for limit in (0, 30):
        monkeypatch.setattr(methods, "FACTOR_LIMIT", limit)
        np.testing.assert_allclose(
            model.fit(n_lambdas=20, select=None, tol=1e-8).path, expected, atol=1e-6
        )


def test_pdhg_takes_over_where_newton_gives_up(monkeypatch):
    data = datasets.anova(6)
    model = GroupGMC(data.y, data.X, data.groups)
    expected = model.fit([0.5, 0.3], select=None)
    monkeypatch.setattr(methods, "NEWTON_STEPS", 1)
    fit = model.fit([0.5, 0.3], select=None)
    assert fit.diagnostics["iterations"].min() > expected.diagnostics["iterations"].max()
    np.testing.assert_allclose(fit.path, expected.path, atol=1e-4)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.parametrize(
    ("model", "n", "p"),
    [(GroupGMC, 300, 30), (GroupLasso, 100, 300), (GroupMCP, 400, 12), (GroupSCAD, 400, 12)],
)
def test_sparse_equals_dense(model, n, p, family, monkeypatch):
    monkeypatch.setattr(likelihood, "DENSE_ENTRIES", 0)  # So that no working set is made dense.
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p)) * (rng.random((n, p)) < 0.25)
    X[:, 4] = rng.standard_normal(n)
    y = respond(X[:, :6].sum(axis=1) / 2, family, rng)
    X[:, 4] += 1e9
    options = {"family": family, "weights": rng.uniform(1, 2, n), "unpenalized": [3]}
    fits = [
        model(y, data, np.arange(p) // 3, **options).fit(n_lambdas=8, folds=3, tol=1e-9)
        for data in (X, sparse.csr_matrix(X))
    ]
    assert_same_fit(*fits)
    np.testing.assert_allclose(
        fits[1].predict(sparse.csr_array(X)), fits[0].fittedvalues, rtol=1e-5, atol=1e-5
    )


@pytest.mark.parametrize("family", ["binomial", "poisson", "cox", "multinomial"])
@pytest.mark.parametrize("factor_limit", [methods.FACTOR_LIMIT, 6])
def test_folds_that_share_x_equal_folds_that_copy_it(family, factor_limit, monkeypatch):
    rng, data = np.random.default_rng(0), datasets.correlated(1500, 24, 3, 0.5, family=family)
    X = data.X + 1e6 * (np.arange(24) == 4)
    model = GroupGMC(
        data.y, X, data.groups, family=family, weights=rng.uniform(1, 2, 1500), unpenalized=[2]
    )
    folds = [(rng.choice(1000, 1200), np.arange(1000, 1500)), (np.arange(200, 1500), range(200))]
    options = {"n_lambdas": 8, "lambda_min_ratio": 0.05, "folds": folds, "tol": 1e-9}
    expected = model.fit(**options)
    expected.cv  # noqa: B018
    monkeypatch.setattr(methods, "FACTOR_LIMIT", factor_limit)
    for module, name in (
        (likelihood, "DENSE_ENTRIES"),
        (likelihood, "COPIED"),
        (dense_rows, "CHUNK"),
    ):
        monkeypatch.setattr(module, name, 0)
    assert_same_fit(model.fit(**options), expected)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("reference", [0, 1])
def test_a_factor_of_many_levels_in_closed_form(family, reference, monkeypatch):
    monkeypatch.setattr(sources, "FEW_COLUMNS", 0)
    rng = np.random.default_rng(1)
    n, levels = 700, 320
    codes = np.append(np.arange(levels), rng.integers(1, 40, n - levels))
    X = np.c_[np.eye(levels)[codes, reference:], rng.standard_normal((n, 2))]
    y = respond(2 * rng.standard_normal(levels)[codes] + X[:, -1], family, rng)
    groups = [0] * (levels - reference) + [1, 2]
    models = (GroupGMC(y, data, groups, family=family) for data in (X, sparse.csc_array(X)))
    a, b = (model.fit([0.2, 0.05, 0.03], folds=2, tol=1e-9) for model in models)
    assert 0 in a.at(0.03).selected
    np.testing.assert_allclose(
        a.at(0.03).fittedvalues, b.at(0.03).fittedvalues, rtol=1e-6, atol=1e-6
    )
    np.testing.assert_allclose(a.cv, b.cv, rtol=1e-6)
    y, forms = y + (family == "poisson"), (X, sparse.csc_array(X))
    models = (GroupGMC(y, data, groups, family=family, unpenalized=[0]) for data in forms)
    a, b = (model.fit([0.2, 0.05], folds=2, tol=1e-9) for model in models)
    np.testing.assert_allclose(a.cv, b.cv, rtol=1e-6)
    np.testing.assert_allclose(a.criteria, b.criteria, rtol=1e-6)


def test_a_formula_with_thousands_of_levels_stays_sparse():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 6000, 40_000)
    data = pd.DataFrame({"f": pd.Categorical(codes), "x": rng.standard_normal(len(codes))})
    data["y"] = rng.standard_normal(6000)[codes] + data["x"] + rng.standard_normal(len(codes))
    grpgmc.fit("y ~ x", data, lam=0.1)
    tracemalloc.start()
    fit = grpgmc.fit("y ~ f + x", data, n_lambdas=10, folds=3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.selected == ["f", "x"] and peak < 100e6


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.standard_normal((900, 3)), columns=["x", "z", "big"])
    data = data.assign(
        f=rng.choice(list("abc"), 900), w=rng.uniform(1, 2, 900), part=np.arange(900) % 4
    )
    data["y"] = np.sin(data["x"]) + data["big"] * (data["f"] == "a") + rng.standard_normal(900)
    data.loc[890:, "f"], data["big"] = "last", data["big"] + 1e9
    data.loc[[5, 400], "x"] = np.nan
    return data


def partitioned(frame):
    edges = [(0, 300), (300, 300), (300, 700), (700, 900)]
    return dd.from_map(lambda edge: frame.iloc[slice(*edge)], edges, meta=frame.iloc[:0])


STREAMED = {
    "formula": "y ~ bs(x, df=5) + poly(z, 2) + f * big",
    "weights": "w",
    "folds": "part",
    "tol": 1e-9,
}


@pytest.mark.filterwarnings("ignore::grpgmc.DataWarning")
@pytest.mark.parametrize(
    "options", [{}, {"interactions": "as_coded", "formula": "y ~ 0 + f + x", "offset": "z"}]
)
def test_dask_equals_pandas(frame, options):
    fits = [grpgmc.fit(data=data, **STREAMED | options) for data in (frame, partitioned(frame))]
    np.testing.assert_allclose(fits[0].cv, fits[1].cv, rtol=1e-6)
    np.testing.assert_allclose(*(fit.predict(frame) for fit in fits), atol=1e-6)
    np.testing.assert_allclose(fits[0].path, fits[1].path, rtol=1e-5, atol=1e-6)
    assert fits[1].nobs == 898 and fits[1].at("bic").lam == pytest.approx(fits[0].at("bic").lam)
    with pytest.raises(ValueError, match="Dask"):
        fits[1].refit()


@pytest.mark.filterwarnings("ignore::grpgmc.DataWarning")
def test_dask_with_random_folds_and_from_a_model(frame):
    model = GroupGMC.from_formula("y ~ x + f + big", partitioned(frame))
    whole = GroupGMC.from_formula("y ~ x + f + big", frame)
    assert_same_fit(model.fit(folds="part", tol=1e-9), whole.fit(folds="part", tol=1e-9))
    again = GroupGMC.from_formula("y ~ x + f + big", dd.from_pandas(frame, npartitions=7))
    assert_same_fit(model.fit(tol=1e-9), again.fit(tol=1e-9))
    with pytest.raises(ValueError, match="needs the rows"):
        model.fit(metric="mae")


@pytest.mark.filterwarnings("ignore::grpgmc.DataWarning")
def test_a_worker_killed_during_a_fit_changes_nothing(frame, tmp_path):
    from distributed import Client, LocalCluster

    def load(start):
        with open(tmp_path / "reads", "ab") as log:
            log.write(b".")
            count = log.tell()
        if count >= 5 and not (tmp_path / "killed").exists():  # Two reads can get one count.
            (tmp_path / "killed").touch()
            os._exit(1)
        return frame.iloc[start : start + 300]

    data = dd.from_map(load, [0, 300, 600], meta=frame.iloc[:0])
    local = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 60}
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, Client(cluster):
        fit = grpgmc.fit(data=data, **STREAMED)
    assert (tmp_path / "killed").exists()
    np.testing.assert_allclose(fit.cv, grpgmc.fit(data=frame, **STREAMED).cv, rtol=1e-6)


def test_folds_run_on_a_cluster_through_joblib():
    import joblib
    from distributed import Client, LocalCluster

    data = datasets.correlated(60, 400, 4)
    model = GroupGMC(data.y, data.X, data.groups)
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, processes=False, **local) as cluster,
        Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        fit = model.fit(folds=4, n_lambdas=20, n_jobs=-1)
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 0
    assert fit.cv.equals(model.fit(folds=4, n_lambdas=20, n_jobs=1).cv)


@pytest.mark.filterwarnings("ignore::grpgmc.DataWarning")
def test_a_streamed_fit_predicts_by_partition_and_is_saved(frame, tmp_path):
    fit = grpgmc.fit(data=partitioned(frame), **STREAMED)
    predictions = partitioned(frame).map_partitions(fit.predict, meta=("y", float)).compute()
    pd.testing.assert_series_equal(predictions, fit.predict(frame))
    fit.save(tmp_path / "fit")
    assert str(grpgmc.load(tmp_path / "fit").summary()) == str(fit.summary())
