import inspect
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import Lasso, LogisticRegression, MultiTaskLasso
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import grpgmc
from grpgmc.sklearn import GroupGMCClassifier, GroupGMCRegressor, LMEOSCARRegressor

DATA = grpgmc.datasets.birthwt()
Y, LOW = DATA["bwt"], np.where(DATA["bwt"] < 2.5, "small", "normal")
NUMBERS = DATA[["age", "lwt", "smoke", "ht", "ui"]]
MIXED = DATA[["age", "race", "smoke", "ftv", "ui"]].astype({"race": str})
POLARS = pl.DataFrame(MIXED.to_dict("list")).cast({"ftv": pl.Categorical})
SMALL = [
    GroupGMCRegressor(n_lambdas=8, folds=3),
    GroupGMCClassifier(n_lambdas=8, folds=3),
    GroupGMCRegressor(lam=0.01, missing="fill"),
    LMEOSCARRegressor(n_lambdas=5, folds=3, rho=(0, 0.5), tie=1),
]


@pytest.mark.filterwarnings("ignore::grpgmc.DataWarning")
@estimator_checks.parametrize_with_checks(SMALL)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", SMALL)
def test_feature_names_and_option_names(estimator):
    own = {"cv", "unseen"}
    estimator_checks.check_dataframe_column_names_consistency("estimator", estimator)
    assert estimator.get_params().keys() - inspect.signature(grpgmc.fit).parameters.keys() == own


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_theta_zero_is_scikit_learns_lasso(container):
    X, weights = NUMBERS.to_numpy(float), DATA["age"].to_numpy()
    ours = GroupGMCRegressor(lam=0.02, theta=0, standardize=False, tol=1e-9)
    ours.fit(container(X), Y, weights)
    theirs = Lasso(0.02, tol=1e-12).fit(X, Y, weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-7)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-6)
    assert_allclose(ours.predict(container(X)), theirs.predict(X), atol=1e-6)


def test_no_penalty_is_scikit_learns_logistic_regression():
    ours = GroupGMCClassifier(lam=0).fit(NUMBERS, LOW)
    theirs = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-12).fit(NUMBERS, LOW)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)
    assert_allclose(ours.predict_proba(NUMBERS), theirs.predict_proba(NUMBERS), atol=1e-6)
    assert_array_equal(ours.predict(NUMBERS), theirs.predict(NUMBERS))


@pytest.mark.parametrize("frame", [MIXED, POLARS, pa.Table.from_pandas(MIXED)])
def test_each_factor_is_one_group(frame):
    model = GroupGMCRegressor(lam=0.06).fit(frame, Y)
    dummies = pd.get_dummies(MIXED, drop_first=True, dtype=float)
    by_hand = GroupGMCRegressor([name.split("_")[0] for name in dummies], lam=0.06).fit(dummies, Y)
    assert_allclose(model.predict(frame), by_hand.predict(dummies), atol=1e-6)
    assert model.results_.selected == ["race", "smoke", "ui"]
    assert list(model.feature_names_in_) == list(MIXED)
    race = by_hand.results_.params.filter(like="race")
    assert_allclose(model.coef_[:2], [0, max(race, key=abs)], atol=1e-6)


@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (GroupGMCRegressor(lam=0.06), Y),
        (GroupGMCClassifier(lam=0.04), LOW),
        (LMEOSCARRegressor(lam=0.06, rho=0), Y),
    ],
)
def test_select_from_model_keeps_the_selected_input_columns(estimator, y):
    selector = SelectFromModel(estimator).set_output(transform="pandas").fit(MIXED, y)
    selected = selector.estimator_.results_.selected
    assert 0 < len(selected) < MIXED.shape[1]
    assert list(selector.get_feature_names_out()) == selected
    pd.testing.assert_frame_equal(selector.transform(MIXED), MIXED[selected])


def test_groups_are_per_input_column_whatever_the_names():
    groups = [0, "a", "a", 1, 1]
    plain = GroupGMCRegressor(groups, lam=0.05, unpenalized=[0]).fit(MIXED, Y)
    assert plain.results_.groups.tolist() == [0, *"aaa", 1, 1, 1, 1]
    for names in ["y", "a b", "C", "x:z", "`"], range(5):
        X = MIXED.set_axis(names, axis=1)
        model = GroupGMCRegressor(groups, lam=0.05, unpenalized=[0]).fit(X, Y)
        assert_allclose(model.predict(X), plain.predict(MIXED))
    with pytest.raises(ValueError, match="each of 5 columns"):
        GroupGMCRegressor([0, 1]).fit(MIXED, Y)


def test_bad_input_is_refused():
    model, gappy = GroupGMCRegressor(lam=0.05), MIXED.assign(race=[None, *MIXED["race"][1:]])
    with pytest.raises(ValueError, match="missing"):
        model.fit(gappy, Y)
    with pytest.raises(ValueError, match="missing"):
        model.fit(MIXED, Y).predict(gappy)
    with pytest.raises(ValueError, match="'new'"):
        model.predict(MIXED.assign(race="new"))
    with pytest.raises(ValueError, match="astype"):
        model.fit(MIXED.astype({"age": str}), Y)
    with pytest.raises(ValueError, match="GroupGMCClassifier"):
        GroupGMCRegressor(family="binomial").fit(MIXED, LOW)


def test_the_default_cross_validates_as_the_package_does():
    model = GroupGMCRegressor(family="poisson", n_lambdas=10).fit(MIXED, round(Y * 9))
    fit = grpgmc.fit("y ~ .", MIXED.assign(y=round(Y * 9)), family="poisson", n_lambdas=10)
    assert_allclose(model.results_.cv, fit.cv)
    assert_allclose(model.predict(MIXED), fit.predict())


def test_a_grid_search_agrees_with_the_built_in_cross_validation():
    lambdas, folds = [0.1, 0.05, 0.01], KFold(3, shuffle=True, random_state=0)
    pipeline = make_pipeline(StandardScaler(), GroupGMCRegressor())
    grid, scoring = {"groupgmcregressor__lam": lambdas}, "neg_mean_squared_error"
    search = GridSearchCV(pipeline, grid, cv=folds, scoring=scoring).fit(NUMBERS, Y)
    own = GroupGMCRegressor(lam=lambdas, cv=list(folds.split(Y))).fit(NUMBERS, Y).results_
    assert_allclose(-search.cv_results_["mean_test_score"], own.cv["error"], rtol=1e-5)
    scores = cross_val_score(GroupGMCClassifier(lam=0.02), MIXED, LOW, cv=folds, scoring="roc_auc")
    assert scores.mean() > 0.55


@pytest.mark.parametrize("X", [NUMBERS, MIXED])
def test_several_classes_are_logistic_regression_without_a_penalty(X):
    y, dummies = pd.qcut(Y, 3, ["c", "a", "b"]).astype(str), pd.get_dummies(X, drop_first=True)
    ours = GroupGMCClassifier(lam=0).fit(X, y)
    theirs = LogisticRegression(alpha=1e-9, solver="newton-cholesky", tol=1e-12).fit(dummies, y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(dummies), atol=1e-5)
    assert_array_equal(ours.predict(X), theirs.predict(dummies))
    assert_allclose(ours.coef_[:, 0], theirs.coef_[:, 0] - theirs.coef_[:, 0].mean(), atol=1e-5)
    assert ours.coef_.shape == (3, 5) and ours.intercept_.shape == (3,)


def test_several_responses_are_scikit_learns_multi_task_lasso():
    y = np.column_stack([Y, DATA["age"] / 10 + DATA["ui"]])
    ours = GroupGMCRegressor(lam=0.05, theta=0, standardize=False, tol=1e-9).fit(NUMBERS, y)
    theirs = MultiTaskLasso(0.05, tol=1e-12).fit(NUMBERS, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)
    assert_allclose(ours.predict(NUMBERS), theirs.predict(NUMBERS), atol=1e-6)
    assert GroupGMCRegressor(lam=0.05).fit(MIXED, y).predict(MIXED).shape == y.shape


@pytest.mark.parametrize("X", [NUMBERS, MIXED])
@pytest.mark.parametrize(
    "options",
    [
        {"ridge": 2},
        {"within": 0.5, "groups": {"a": ["age", "ui"]}},
        {"signs": {"smoke": 1}},
        {"groups": {"a": ["age", "ui"], "b": ["ui", "smoke"]}},
        {"family": "gamma"},
        {"family": grpgmc.families.Tweedie(1.5)},
        {"missing": "fill"},
    ],
)
def test_options_mean_what_they_do_in_the_package(X, options):
    X = X.assign(smoke=X["smoke"].where(Y[0] != Y)) if "missing" in options else X
    model = GroupGMCRegressor(lam=0.01, **options).fit(X, Y)
    fit = grpgmc.fit("y ~ .", X.assign(y=Y), lam=0.01, **options)
    assert_allclose(model.predict(X), fit.predict(), atol=1e-6)
    assert_allclose(model.coef_[[0, 2, 4]], fit.params[["age", "smoke", "ui"]], atol=1e-6)


@pytest.mark.parametrize("X", [NUMBERS, MIXED])
def test_a_cox_model_is_scored_by_concordance(X):
    y = np.column_stack([Y, DATA["lwt"] % 3 > 0])
    model = GroupGMCRegressor(family="cox", lam=0.02).fit(X, y)
    risk, (time, event) = model.predict(X), y.T[:, :, None]
    pairs = (event == 1) & ((time < time.T) | (time == time.T) & (event.T == 0))
    expected = (1 + np.sign(risk[:, None] - risk))[pairs].mean() / 2
    assert model.score(X, y) == pytest.approx(expected) and expected > 0.55


@pytest.mark.parametrize("cv", [3, GroupKFold(3)])
def test_row_groups_stay_in_one_fold(cv):
    clinic, grid = np.arange(len(Y)) // 9, {"lam": [0.1, 0.05, 0.01]}
    splits = list(GroupKFold(3).split(Y, groups=clinic))
    expected = GroupGMCRegressor(cv=splits, **grid).fit(NUMBERS, Y)
    given = GroupGMCRegressor(cv=cv, **grid).fit(NUMBERS, Y, groups=clinic)
    X = pd.concat([pd.Series(clinic, name="clinic"), NUMBERS], axis=1)
    named = GroupGMCRegressor(range(6), cv=cv, row_groups="clinic", **grid).fit(X, Y)
    for model in given, named:
        assert_allclose(model.results_.cv["error"], expected.results_.cv["error"])
    assert_allclose(named.coef_, [0, *expected.coef_], atol=1e-6)
    assert_allclose(named.predict(X), expected.predict(NUMBERS), atol=1e-6)


def test_an_unseen_level_can_take_the_mean():
    model = GroupGMCRegressor(lam=0.01, unseen="mean").fit(MIXED, Y)
    assert model.predict(MIXED.assign(race="new")).mean() == pytest.approx(Y.mean())


def test_n_jobs_follows_joblibs_setting(monkeypatch):
    asked, fit = [], grpgmc.GroupGMC.fit
    monkeypatch.setattr(
        grpgmc.GroupGMC, "fit", lambda model, **own: asked.append(own["n_jobs"]) or fit(model, 0.1)
    )
    GroupGMCRegressor().fit(NUMBERS, Y)
    with joblib.parallel_config(n_jobs=3):
        GroupGMCRegressor().fit(NUMBERS, Y)
        GroupGMCRegressor(n_jobs=2).fit(NUMBERS, Y)
    assert asked == [1, 3, 2]


def test_the_package_imports_without_scikit_learn():
    code = "import sys; sys.modules['sklearn'] = None; import grpgmc; print('ok'); grpgmc.sklearn"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.stdout.strip() == "ok"
    assert "pip install scikit-learn" in run.stderr.splitlines()[-1]


def test_survival_responses_of_each_kind_and_their_codes():
    data = grpgmc.datasets.correlated(80, 4, n_active=2, family="cox")
    time, event = np.asarray(data.y, float).T
    structured = np.rec.fromarrays([event > 0, time], names="event,time")
    coded = pd.DataFrame({"time": pd.to_timedelta(time, "D"), "status": event + 1})
    usual = GroupGMCRegressor(family="cox", lam=0).fit(data.X, data.y)
    for y in np.asarray(structured), coded:
        model = GroupGMCRegressor(family="cox", lam=0).fit(data.X, y)
        assert model.coef_ == pytest.approx(usual.coef_)
        assert model.score(data.X, y) == pytest.approx(usual.score(data.X, data.y))
    assert np.isnan(model.score(np.asarray(data.X)[event == 0], coded[event == 0]))


def test_messages_name_the_users_classes():
    X = np.random.default_rng(0).normal(size=(21, 2))
    for y, name in (["oak", "ash"] * 10 + ["yew"], "'yew'"), (["elm"] * 21, "'elm'"):
        with pytest.raises(ValueError, match=name):
            GroupGMCClassifier().fit(X, y)
