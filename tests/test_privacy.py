"""What is saved, pickled or kept holds no more of the user's than it must."""

import copy
import gc
import math
import pickle
import weakref
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import grpgmc
from grpgmc.sklearn import GroupGMCClassifier, GroupGMCRegressor, LMEOSCARRegressor

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(RNG.normal(size=(60, 4)), columns=["a", "b", "c", "y"])
DATA["y"] += DATA["a"]


def with_a_far_row():
    rng = np.random.default_rng(5)
    data = pd.DataFrame(rng.standard_normal((250, 4)), columns=list("uabe"))
    data["x"] = np.exp(1.2 * data.u)
    data.loc[17, "x"] = 4 * data.x.max()
    data["y"] = 0.7 * np.log(data.x) + 0.4 * data.a + 0.3 * data.b + 0.5 * data.e
    return data.rename(index="Ms Smith {}".format)


def test_the_worst_row_is_named_in_the_summary_and_not_in_the_file(tmp_path):
    fit = grpgmc.fit("y ~ poly(x, 3) + a + b", with_a_far_row())
    fit.save(tmp_path / "fit")
    assert "Ms Smith 17" in " ".join(str(fit.summary()).split())
    with zipfile.ZipFile(tmp_path / "fit") as file:
        assert not any(b"Smith" in file.read(name) for name in file.namelist())
    assert "was capped" in " ".join(str(grpgmc.load(tmp_path / "fit").summary()).split())


def test_a_pickled_estimator_names_no_row():
    data = with_a_far_row()
    X = pd.DataFrame({f"x{k}": data.x**k for k in (1, 2, 3)}).join(data[["a", "b"]])
    assert b"Smith" not in pickle.dumps(GroupGMCRegressor([0, 0, 0, 1, 2]).fit(X, data.y))


@pytest.mark.parametrize("has_factor", [False, True])
@pytest.mark.parametrize("kind", [GroupGMCRegressor, GroupGMCClassifier, LMEOSCARRegressor])
def test_a_pickled_estimator_is_like_a_loaded_fit(kind, has_factor):
    X = DATA[["a", "b", "c"]].assign(**{"f": ["u", "v"] * 30} if has_factor else {})
    y = DATA.y > 0 if kind is GroupGMCClassifier else DATA.y
    model = kind(folds=3).fit(X, y)
    kept = pickle.dumps(model)
    assert not any(value.tobytes() in kept for value in DATA.to_numpy().ravel())
    for other in pickle.loads(kept), copy.deepcopy(model):
        assert_array_equal(other.predict(X), model.predict(X))
        assert str(other.results_.at("bic").summary()) == str(model.results_.at("bic").summary())
        with pytest.raises(ValueError, match="needs the training rows"):
            other.results_.refit()
    assert len(model.results_.resid) == len(X)


def test_a_pickled_fit_holds_no_unused_column():
    fit = grpgmc.fit("y ~ a", DATA.assign(note="a diagnosis"))
    kept = pickle.dumps(fit)
    assert b"a diagnosis" not in kept and pickle.loads(kept).resid.equals(fit.resid)


def model_beside(secret):
    power = 2
    return grpgmc.GroupGMC.from_formula("y ~ I(a**power) + I(b * math.pi)", DATA), power, math


def test_a_model_keeps_only_the_variables_of_its_formula():
    secret = np.frombuffer(b"a secret", np.uint8).copy()
    watched = weakref.ref(secret)
    model = model_beside(secret)[0]
    del secret
    gc.collect()
    kept = pickle.dumps(model)
    assert watched() is None and b"a secret" not in kept
    assert pickle.loads(kept).fit(0.1).params.equals(model.fit(0.1).params)
