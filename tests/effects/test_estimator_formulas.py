"""``formula=`` in the scikit-learn estimators."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import grpgmc
from grpgmc.sklearn import GroupGMCClassifier, GroupGMCRegressor, LMEOSCARRegressor

pytestmark = pytest.mark.filterwarnings("ignore:some new rows lie far")
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.uniform(-2, 2, (240, 2)), columns=["a", "y"])
X["text"] = RNG.choice(["u", "v"], len(X))
X["grade"] = pd.Categorical(RNG.integers(3, size=len(X)))
Y = X.a**2 + X.a * X.y + (X.text == "u") + 0.3 * RNG.normal(size=len(X))


def test_it_is_the_fit_of_the_whole_formula_also_with_gaps_and_after_pickling():
    gappy = X.mask(RNG.random(X.shape) < 0.05)
    options = {"lam": 0.02, "theta": 0, "missing": "fill"}
    model = clone(GroupGMCRegressor(formula="s(.)^2", **options)).fit(gappy, Y)
    fit = grpgmc.fit("out ~ s(.)^2", gappy.assign(out=Y), **options)
    assert_allclose(model.predict(gappy), fit.predict(gappy))
    kept = pickle.dumps(model)
    assert not any(value.tobytes() in kept for value in Y.to_numpy())
    assert_allclose(pickle.loads(kept).results_.explain(gappy), fit.explain(gappy))


def test_arrays_in_a_pipeline_are_cross_validated():
    def score(formula):
        model = make_pipeline(StandardScaler(), GroupGMCRegressor(formula=formula, lam=0.02))
        return cross_val_score(model, X[["a", "y"]].to_numpy(), Y, cv=3).mean()

    assert score("x0 + x1") < 0.1 < 0.8 < score("~ s(x0) * s(x1)")


def test_an_array_of_objects_is_read_as_its_frame():
    model = GroupGMCRegressor(formula="s(x0) + x2", lam=0.02).fit(X.to_numpy(), Y)
    named = GroupGMCRegressor(formula="s(a) + text", lam=0.02).fit(X, Y)
    assert_allclose(model.predict(X.to_numpy()), named.predict(X))


def test_coef_says_which_columns_are_used():
    model = GroupGMCRegressor(formula="s(a) + y", lam=0.01)
    assert SelectFromModel(model).fit(X, Y).get_feature_names_out().tolist() == ["a", "y"]
    assert model.fit(X, Y).coef_[1] == model.results_.params["y"]
    oscar = LMEOSCARRegressor(formula="a:y", lam=0.01, rho=0.5, tie=1).fit(X, Y)
    assert_array_equal(oscar.coef_ != 0, [True, True, False, False])


@pytest.mark.parametrize("classes", [2, 3])
def test_a_classifier_takes_a_formula(classes):
    labels = pd.qcut(X.a.abs(), classes, labels=list("xyz")[:classes])
    model = GroupGMCClassifier(formula="s(a) + text", lam=0.01).fit(X, labels)
    assert model.score(X, labels) > 0.9
    assert model.coef_.shape == (1 if classes == 2 else 3, 4)


@pytest.mark.parametrize(
    ("options", "data", "message"),
    [
        ({"formula": "np.log(price) ~ a"}, X, "only the right side"),
        ({"formula": 2}, X, "must be text"),
        ({"formula": "a", "groups": [0, 0, 1, 1]}, X, "dict of its terms"),
        ({"formula": "x0"}, sparse.csc_array(X[["a"]]), "dense data is required"),
        ({"formula": "s(a) + wealth"}, X, "wealth"),
    ],
)
def test_mistakes_are_named(options, data, message):
    with pytest.raises((TypeError, ValueError), match=message):
        GroupGMCRegressor(lam=0.1, **options).fit(data, Y)
