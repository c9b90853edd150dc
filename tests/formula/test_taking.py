"""A design on some of its rows, and the response of new data."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from grpgmc import DataWarning
from grpgmc.design import row_values
from grpgmc.formula import encoder_from_dict, encoder_to_dict, formula_design, used_variables
from grpgmc.matrix_design import matrix_design

DRAWN = np.random.default_rng(1).integers(0, 110, size=120)
OTHERS = np.setdiff1d(np.arange(120), DRAWN)


@pytest.mark.filterwarnings("ignore:some new rows lie far outside")
@pytest.mark.parametrize("rows", [DRAWN, np.arange(20, 50)])
def test_a_formula_is_learnt_from_those_rows_alone(frame, encode, rows):
    data = frame.assign(
        x=frame.x.mask(frame.index % 5 == 0), f=frame.f.mask(frame.index > 109, "d")
    )
    formula = "y ~ s(x) + poly(z, 2):g + f + ns(z, knots=[z.median()]) + offset(log(z))"
    options = {"missing": "fill", "weights": "z", "offset": "k", "row_groups": "f"}
    design = formula_design(formula, data, **options)
    taken = design.take(rows)
    direct = formula_design(formula, data.iloc[rows], **options)
    assert taken.layout.columns == direct.layout.columns != design.layout.columns
    for name in ("X", "y", "weights", "offset", "row_groups", "index"):
        assert_allclose(getattr(taken, name), getattr(direct, name), atol=1e-10)
    found = encode(taken, design.as_new(OTHERS), unseen="mean")
    expected = encode(direct, data.iloc[OTHERS], unseen="mean")
    assert_allclose(np.c_[found.X, found.offset], np.c_[expected.X, expected.offset], atol=1e-10)
    assert_array_equal(found.index, OTHERS)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_a_matrix_is_filled_from_those_rows_alone(frame, encode, container):
    X = frame[["x", "z"]].mask(np.arange(240).reshape(120, 2) % 8 == 0).to_numpy()
    design = matrix_design(frame.y, container(X), missing="fill", offset=frame.k)
    taken = design.take(np.arange(20))
    filled = np.where(np.isnan(X), np.nanmean(X[:20], axis=0), X)
    new = encode(taken, design.as_new(OTHERS))
    assert (design.layout.indicators, taken.layout.indicators) == ((2,), ())
    assert_allclose(sparse.csr_array(taken.X).toarray(), filled[:20])
    assert_allclose(sparse.csr_array(new.X).toarray(), filled[OTHERS])
    assert_array_equal(new.offset, frame.k[OTHERS])


def test_lags_and_the_callers_vectors_come_from_all_rows(frame, encode):
    with pytest.warns(DataWarning):
        design = formula_design(
            "y ~ center(x.shift(1)) + v", frame, env={"v": np.arange(120)}, offset=frame.z
        )
    rows = DRAWN[:119]
    lagged = frame.x.to_numpy()[:-1]
    expected = np.c_[lagged - lagged[rows].mean(), np.arange(1, 120)]
    taken = design.take(rows)
    assert_allclose(taken.X, expected[rows])
    new = encode(taken, design.as_new(np.array([7, 3])))
    assert_allclose(np.c_[new.X, new.offset], np.c_[expected, frame.z[1:]][[7, 3]])
    assert_allclose(taken.take(np.arange(9)).X[:, 0], lagged[rows[:9]] - lagged[rows[:9]].mean())
    with pytest.raises(ValueError, match="depends on other rows"):
        encode(taken, frame.assign(v=0), offset=0)


def test_the_response_keeps_its_meaning_and_nothing_warns_again(frame):
    with pytest.warns(DataWarning, match="letter case"):
        design = formula_design("f ~ v", frame.assign(v=["A", "a"] * 60), family="multinomial")
    rows = np.flatnonzero(frame.f != "a")
    taken = design.take(rows)
    assert taken.layout.classes == ("a", "b", "c")
    assert_array_equal(taken.y, design.y[rows])


def test_strata_follow(frame):
    rows = np.flatnonzero(frame.f != "a")
    taken = formula_design("Surv(z, b) ~ x + strata(f)", frame).take(rows)
    assert [taken.layout.strata[code] for code in taken.strata] == list(frame.f[rows])


def test_later_edits_change_nothing():
    data = {name: np.arange(20.0) ** power for power, name in enumerate("yxu", 1)}
    design = formula_design("y ~ x", data)
    for values in data.values():
        values[:] = -1
    assert_array_equal(design.take(np.arange(5)).X[:, 0], np.arange(5) ** 2)
    assert_array_equal(row_values(design, "u", "folds"), np.arange(20) ** 3)
    assert np.float64(19**3).tobytes() not in pickle.dumps(design.take(np.arange(20)))


def test_the_response_of_new_data(frame, reload):
    design = formula_design("cbind(u=center(y), k > cut) ~ x", frame, env={"cut": 1}, weights="z")
    for encoder in (design.layout.encoder, reload(design)):
        found = encoder.response([{"y": 5, "k": 2}, {"k": 0}])
        assert_allclose(found["u"].floats(), [5 - frame.y.mean(), np.nan])
        assert_array_equal(found["k > cut"].floats(), [1, 0])
        assert encoder.weights == "z"
        with pytest.raises(ValueError, match="hold the response too, but has no column 'k'"):
            encoder.response(frame[["y", "x"]])


def test_the_response_from_a_file_that_has_only_its_text(frame):
    state = encoder_to_dict(formula_design("center(log(z)) ~ x", frame).layout.encoder)
    del state["responses"]
    encoder = encoder_from_dict(state, response="center(log(z))")
    (column,) = encoder.response({"z": 1}).values()
    assert_allclose(column.values, -np.log(frame.z).mean())
    for text, cause in [("y > cut", "no column 'cut'"), ("scale(y)", "needs constants")]:
        with pytest.raises(ValueError, match=f"only the text.*{cause}"):
            encoder_from_dict(state, response=text).response(frame)


def test_only_the_needed_columns_are_asked_for(frame, encode, reload):
    rows = frame[["x", "y"]].head(3).to_dict("records")
    for design in (formula_design("y ~ x + z", frame), matrix_design(frame.y, frame[["x", "z"]])):
        assert_array_equal(encode(design, rows, ["x"]).X[:, 0], frame.x[:3])
        assert_array_equal(reload(design).response(rows)["y"].values, frame.y[:3])
        with pytest.raises(ValueError, match="no column 'z'"):
            encode(design, rows)


def test_event_and_time_as_scikit_survival_has_them(frame):
    y = np.rec.fromarrays([frame.b, frame.z], names=["event", "time"])
    expected = formula_design("Surv(z, b) ~ x", frame).y
    assert_array_equal(matrix_design(y, frame[["x"]], family="cox").y, expected)


def test_only_the_variables_that_a_formula_uses_are_returned(frame):
    env = {"degree": 2, "pd": pd, "x": "hidden by the column", "other": 1, "s": "no function"}
    used = used_variables("y ~ poly(x, degree) + pd.cut(z, 3) + s(k)", frame, env)
    assert used == {"degree": 2, "pd": pd}


@pytest.mark.parametrize(
    "term", ["poly(k, 3)", "ns(k, knots=[2.5])", "relevel(C(k), '3')", "ns(v, 2)", "C(v > 3)"]
)
def test_a_term_that_the_rows_cannot_settle_keeps_its_columns(frame, encode, term):
    rows = np.flatnonzero(frame.k < 3)
    design = formula_design(
        f"y ~ {term}", frame.assign(v=frame.z.where(frame.k == 3)), missing="fill"
    )
    taken = design.take(rows)
    assert taken.layout.columns == design.layout.columns
    others = np.flatnonzero(frame.k == 3)
    assert_allclose(encode(taken, design.as_new(others)).X, design.X[others])
    assert np.isfinite(taken.X).all()
