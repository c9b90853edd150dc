import dataclasses

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import grpgmc
from grpgmc.api import MODELS
from grpgmc.resampling import half_sample

DATA = grpgmc.datasets.birthwt().assign(
    low=lambda data: (data["bwt"] < 2.5).astype(int), pounds=lambda data: round(data["bwt"] * 2.2)
)
TERMS = "age + lwt + C(race) + smoke + ui + C(ftv)"
MODEL = grpgmc.GroupGMC.from_formula(f"bwt ~ {TERMS}", DATA)
CASES = [(name, "bwt", {}) for name in MODELS] + [
    ("gmc", "low", {"family": "binomial"}),
    ("lasso", "pounds", {"family": "poisson"}),
    ("gmc", "bwt", {"unpenalized": "age", "group_weights": {"lwt": np.inf}, "weights": "lwt"}),
    ("gmc", "Surv(bwt, low)", {}),
    ("mcp", "cbind(bwt, pounds)", {"standardize": False}),
    ("gmc", "ptl", {"family": "multinomial"}),
    ("lasso", "bwt", {"family": "gamma"}),
    ("oscar", "bwt", {"unpenalized": "C(race)"}),
]


@pytest.mark.parametrize(("penalty", "response", "options"), CASES)
def test_frequencies_are_those_of_separate_fits_to_the_halves(penalty, response, options):
    def model(data, **tuning):
        return MODELS[penalty].from_formula(f"{response} ~ {TERMS}", data, **options, **tuning)

    grid = model(DATA).fit(select=None, n_lambdas=2).lambda_max * np.array([0.8, 0.4, 0.2])
    found = grpgmc.stability(model(DATA), 4, seed=3, lam=grid, folds=3)
    whole = model(DATA).fit(grid, folds=3)
    assert (found.lam, found.tuning) == (whole.lam, whole.tuning)
    assert found.selected_by_fit == whole.selected
    counts = pd.DataFrame(0, grid, TERMS.split(" + "))
    for seed in np.random.SeedSequence(3).spawn(4):
        rows = half_sample(whole._search.loss.fold_strata(), seed)
        fit = model(DATA[rows], **whole.tuning).fit(grid, select=None)
        for lam in grid:
            counts.loc[lam, fit.at(lam).selected] += 1
    assert_frame_equal(found.path, counts / 4, check_names=False)
    assert_array_equal(found.frequency, counts.loc[whole.lam] / 4)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.integers(0, 2), min_size=4, max_size=40), st.integers(0, 100))
def test_a_half_sample_halves_every_stratum(strata, seed):
    strata = np.array(strata)
    taken = half_sample(strata, np.random.SeedSequence(seed))
    sizes = np.bincount(strata)
    assert_array_equal(np.bincount(strata[taken]), np.where(sizes == 1, 1, sizes // 2))


def test_the_default_grid_of_a_binary_response_converges():
    model = grpgmc.GroupGMC.from_formula(f"low ~ {TERMS} + C(ptl) + ht", DATA, family="binomial")
    found = grpgmc.stability(model, 20, n_lambdas=15, folds=3)
    assert found.path.iloc[0].mean() < 0.5 < found.path.iloc[-1].min()


def test_the_result_depends_on_the_seed_and_not_on_n_jobs():
    def path(seed, n_jobs):
        return grpgmc.stability(MODEL, 8, seed, n_lambdas=10, n_jobs=n_jobs).path

    assert_frame_equal(path(0, 1), path(0, 2), check_exact=True)
    assert not path(0, 1).equals(path(1, 1))


def test_a_dask_cluster_does_the_work():
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "processes": False}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, protocol="tcp", **options) as cluster,
        Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        spread = grpgmc.stability(MODEL, 8, lam=0.05, n_jobs=-1)
        executed = client.run(lambda dask_worker: dask_worker.state.executed_count).values()
    assert sum(executed) > 0
    assert_frame_equal(spread.path, grpgmc.stability(MODEL, 8, lam=0.05, n_jobs=1).path)


def test_dask_data_is_refused():
    import dask.dataframe as dd

    model = grpgmc.GroupGMC.from_formula("bwt ~ age", dd.from_pandas(DATA, npartitions=2))
    with pytest.raises(ValueError, match="needs the rows"):
        grpgmc.stability(model)


def test_one_warning_covers_everything():
    with pytest.warns(grpgmc.ConvergenceWarning, match="all rows.*3 of 3 half-samples") as caught:
        grpgmc.stability(MODEL, 3, n_lambdas=5, solver="pdhg", max_iter=2)
    assert len(caught) == 1


def test_bad_arguments():
    with pytest.raises(TypeError, match="takes a model"):
        grpgmc.stability(DATA)
    with pytest.raises(TypeError, match="'select' only with a model"):
        grpgmc.stability(MODEL.fit(0.1), select="bic")
    with pytest.raises(ValueError, match="no chosen λ"):
        grpgmc.stability(MODEL.fit(select=None, n_lambdas=3))
    with pytest.raises(ValueError, match="n_resamples"):
        grpgmc.stability(MODEL, 0)
    with pytest.raises(ValueError, match="chosen λ"):
        grpgmc.stability(MODEL, select=None)


def test_text_and_plot_show_the_most_frequent_groups_as_typed():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(80, 25))).add_prefix("x").rename(columns={"x9": r"$\b$"})
    model = grpgmc.GroupLasso(3 * X[r"$\b$"] + rng.normal(size=80), X)
    found = grpgmc.stability(model, 10, lam=0.3)
    assert repr(found).splitlines()[1].split() == [r"$\b$", "1.00", "*"]
    assert "and 5 more" in repr(found)
    ax = Figure().subplots()
    assert found.plot(ax) is ax
    ax.figure.draw_without_rendering()  # It would fail if the name were read as mathematics.
    assert sorted(bar.get_width() for bar in ax.patches) == sorted(found.frequency)[5:]
    with pytest.raises(dataclasses.FrozenInstanceError):
        found.lam = 1


def test_a_fit_stands_for_its_model_and_its_chosen_point(tmp_path):
    fit = MODEL.fit([0.2, 0.1, 0.05], folds=3)
    expected = grpgmc.stability(MODEL, 6, lam=fit.lambdas, folds=3)
    assert_frame_equal(grpgmc.stability(fit, 6).path, expected.path)
    between = grpgmc.stability(fit.at(0.12), 6)
    assert_array_equal(between.frequency, grpgmc.stability(MODEL, 6, lam=0.12).frequency)
    fit.save(tmp_path / "fit")
    with pytest.raises(ValueError, match="stability needs the training rows"):
        grpgmc.stability(grpgmc.load(tmp_path / "fit"))


def wide(seed, signal=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(100, 128))
    return signal * X[:, :3].sum(axis=1) + rng.normal(size=100), X


def test_the_stable_set_is_meinshausen_and_buhlmanns():
    y, X = wide(0)
    grid = np.geomspace(1.5, 0.1, 12)
    found = grpgmc.stability(grpgmc.GroupLasso(y, X, range(128)).fit(grid).at(grid[4]), 10)
    halves = [half_sample(np.zeros(100), seed) for seed in np.random.SeedSequence(0).spawn(10)]
    paths = [grpgmc.GroupLasso(y[rows], X[rows]).fit(grid, select=None).path for rows in halves]
    chosen = np.array(paths)[:, :, 1:] != 0
    sizes = np.logical_or.accumulate(chosen, axis=1).sum(axis=2).mean(axis=0)
    stable = (chosen.mean(axis=0)[sizes <= 8] >= 0.75).any(axis=0).nonzero()[0]
    assert found.selected == stable.tolist() == [0, 1, 2]
    assert found.bound == pytest.approx(sizes[sizes <= 8].max() ** 2 / 64)
    assert "at most one false group expected: 0, 1, 2" in repr(found)


def test_a_fit_is_resampled_on_its_whole_grid():
    fit = grpgmc.GroupGMC(*wide(0), range(128)).fit(n_lambdas=30, folds=3)
    found = grpgmc.stability(fit, 10)
    assert found.selected == [0, 1, 2]
    assert_array_equal(found.path.index, fit.lambdas)


def test_no_stable_set_where_the_bound_cannot_hold():
    found = grpgmc.stability(MODEL, 4, lam=0.01)
    with pytest.raises(ValueError, match=r"selects 6 of 6 groups.*test\(\)"):
        _ = found.selected
    assert np.isnan(found.bound) and "Stable" not in repr(found)
    with pytest.raises(ValueError, match="Already at the largest"):
        _ = grpgmc.stability(grpgmc.GroupLasso(*wide(1, 0)), 10, lam=0.21).selected


def test_row_groups_are_halved_whole():
    people = DATA.iloc[:60]
    once = grpgmc.GroupLasso.from_formula(f"bwt ~ {TERMS}", people)
    thrice = grpgmc.GroupLasso.from_formula(
        f"bwt ~ {TERMS}", people.loc[people.index.repeat(3)], row_groups=np.arange(180) // 3
    )
    assert_frame_equal(*(grpgmc.stability(model, 10, lam=0.05).path for model in (once, thrice)))
