import copy
import datetime
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from grpgmc.formula import encoder_from_dict, encoder_to_dict, formula_design

FORMULA = "y ~ poly(x, 2) + bs(z, 4) + scale(z):f + g + center(k) + C(k) + b"


@pytest.mark.parametrize("rows", [[], [5], [9, 2, 2]])
def test_any_rows_in_any_layout(frame, encode, rows):
    design = formula_design(FORMULA, frame)
    new = frame.iloc[rows, :0:-1].assign(extra="?")
    new["g"] = new.g.cat.reorder_categories(["hi", "lo"]).cat.remove_unused_categories()
    encoded = encode(design, new.astype({"b": int, "k": "category"}))
    assert_allclose(encoded.X, design.X[rows], atol=1e-12)
    assert list(encoded.index) == rows


def test_one_row_as_a_dict_or_series(frame, encode):
    design = formula_design(FORMULA, frame)
    for new in (frame.iloc[4], frame.iloc[4].to_dict()):
        assert_allclose(encode(design, new).X, design.X[[4]], atol=1e-12)


def test_any_subset_of_columns(frame):
    design = formula_design(FORMULA, frame)
    for share in (0, 0.2, 0.5):
        needed = np.random.default_rng(0).random(design.X.shape[1]) < share
        assert_array_equal(design.layout.encoder.encode(frame, needed).X, design.X[:, needed])


def test_missing_values_and_unseen_levels_matter_only_where_needed(frame, encode):
    design = formula_design("y ~ poly(x, 2) + f + z", frame)
    new = frame.head(3).assign(x=[frame.x[0], None, frame.x[2]], f=[None, frame.f[1], frame.f[2]])
    expected = design.X[:3].copy()
    expected[1, :2] = expected[0, 2:4] = np.nan
    assert_allclose(encode(design, new).X, expected)
    assert np.isnan(encode(design, new.assign(x=None)).X[:, :2]).all()
    assert_array_equal(encode(design, new.assign(f="new"), ["z"]).X[:, 0], frame.z[:3])
    with pytest.raises(ValueError, match="f has levels that the fit has not seen: 'new'"):
        encode(design, new.assign(f="new"))


def test_bad_new_data(frame, encode):
    design = formula_design("y ~ log(z) + b", frame, env={"z": frame.z})
    for new, message in [
        (frame.drop(columns="z"), "new data has no column 'z'"),
        (frame.assign(z="1,5"), "look like numbers"),
        (frame.assign(z=0), "-inf"),
        (frame.assign(b=2), "True or False"),
    ]:
        with pytest.raises(ValueError, match=message):
            encode(design, new)
    with pytest.raises(TypeError, match="DataFrame"):
        encode(design, np.ones((2, 2)))


def test_categoricals_keep_their_order_inside_expressions(frame, encode):
    data = frame.assign(v=pd.Categorical(["0", "1", "2+"] * 40, ["2+", "1", "0"], ordered=True))
    design = formula_design("y ~ v.cat.codes + I(v > '1') + v", data)
    assert_array_equal(encode(design, {"v": [0, 1]}).X, design.X[:2])


@pytest.mark.parametrize(
    "term",
    [
        "I(x - x.mean())",
        "rank(x)",
        "I(x > x.median())",
        "np.cumsum(x)",
        "x.clip(upper=x.quantile(0.99))",
        "pd.qcut(x, 3)",
        "poly(x / x.std(), 2)",
    ],
)
def test_terms_that_depend_on_other_rows(frame, encode, reload, term):
    design = formula_design(f"y ~ z + {term}", frame, env={"rank": pd.Series.rank, "pd": pd})
    assert design.layout.encoder.depends_on_rows(term)
    assert_array_equal(encode(design, frame, ["z"]).X[:, 0], frame.z)
    for encoder in (design.layout.encoder, reload(design)):
        with pytest.raises(ValueError, match=r"depends on other rows.*center\(\) or scale\(\)"):
            encode(design, frame, encoder=encoder)


def test_offsets(frame, encode):
    new = frame.head(2).assign(z=[2.0, np.nan])
    design = formula_design("k ~ f + offset(log(z))", frame, offset="x")
    assert_allclose(encode(design, new).offset, [np.log(2) + frame.x[0], np.nan])
    assert_allclose(encode(design, new, offset=[1, 1]).offset, [np.log(2) + 1, np.nan])
    with pytest.raises(ValueError, match="Pass offset="):
        encode(formula_design("k ~ f", frame, offset=frame.x), new)
    with pytest.raises(ValueError, match="would be added"):
        encode(formula_design("k ~ f + offset(x)", frame), new, offset=[1, 1])


def test_single_terms(frame):
    design = formula_design("y ~ f + poly(x, 2):C(k) + I(z > 2)", frame)
    encoder, term = design.layout.encoder, "poly(x, 2):C(k)"
    assert encoder.term_variables(term) == ("x", "k")
    pairs = [(term, "x"), (term, "k"), ("f", "f"), ("I(z > 2)", "z")]
    assert [encoder.is_factor(*pair) for pair in pairs] == [False, True, True, False]
    assert_array_equal(encoder.encode_term(term, design.variables[["x", "k"]]), design.X[:, 2:-1])


def test_pickle_keeps_only_the_names_used(frame, encode):
    env = {"twice": lambda v: 2 * v, "pd": pd, "unused": (i for i in "a generator never pickles")}
    design = formula_design("y ~ twice(x) + pd.cut(z, [0, 2, 9]) + poly(z, 2)", frame, env=env)
    for encoder in (
        pickle.loads(pickle.dumps(design.layout.encoder)),
        copy.deepcopy(design.layout.encoder),
    ):
        assert_array_equal(encode(design, frame, encoder=encoder).X, design.X)


def test_plain_values_are_saved_and_rows_are_not(frame, encode, reload):
    outside = np.arange(120) + 0.123456
    env = {"degree": 2, "knots": np.array([2.0, 3.0]), "outside": outside, "numpy": np}
    design = formula_design(
        "y ~ poly(x, degree) + ns(z, knots=knots) + numpy.log(outside)", frame, env=env
    )
    assert "123456" not in json.dumps(encoder_to_dict(design.layout.encoder))
    assert_array_equal(
        encode(design, frame.assign(outside=outside), encoder=reload(design)).X, design.X
    )
    with pytest.raises(ValueError, match="no column 'outside'"):
        encode(design, frame)


@pytest.mark.parametrize(
    "levels",
    [
        [1, 2],
        [0.5, 2.0],
        [False, True],
        ["<a&", "$\\_"],
        pd.date_range("2020-01-01", periods=2, tz="Europe/Paris"),
        [datetime.date(2020, 1, 1), datetime.date(2020, 1, 2)],
        [datetime.time(1), datetime.time(2)],
        pd.to_timedelta([1, 2], "D"),
        pd.period_range("2020-01", periods=2, freq="M"),
        pd.cut([1, 5], [-np.inf, 2, np.inf]),
    ],
)
def test_levels_of_every_type_are_saved(encode, reload, levels):
    data = pd.DataFrame({"y": [1, 2], "v": levels})
    design = formula_design("y ~ C(v)", data)
    assert sorted(design.X[:, 0]) == [0, 1]
    assert_array_equal(encode(design, data[::-1], encoder=reload(design)).X, design.X[::-1])


def test_a_loaded_encoder_asks_for_the_users_functions(frame, encode, reload):
    formula, twice = "y ~ z + twice(x) + pd.cut(z, [0, 2, 9])", lambda v: 2 * v
    design = formula_design(formula, frame, env={"twice": twice, "pd": pd})
    assert_array_equal(encode(design, frame, ["z"], reload(design)).X[:, 0], frame.z)
    with pytest.raises(ValueError, match=r"env=\{'twice'"):
        encode(design, frame, encoder=reload(design, {"pd.cut": pd.cut}))
    with pytest.raises(ValueError, match=r"env=\{'pd.cut'"):
        encode(design, frame, encoder=reload(design, {"twice": twice, "pd": pd}))
    loaded = reload(design, {"twice": twice, "pd.cut": pd.cut})
    assert_array_equal(encode(design, frame, encoder=loaded).X, design.X)


@pytest.mark.parametrize(
    "code",
    [
        "open(PATH, 'w')",
        "__import__('pathlib').Path(PATH).touch()",
        "Q('x').to_csv(PATH)",
        "np.savetxt(PATH, Q('x'))",
        "np.log(Q('x'), where=np.savetxt(PATH, Q('x')))",
        "(lambda: Q('x').to_csv(PATH))()",
        "[Q('x').to_csv(PATH) for _ in [1]]",
        "I.__globals__['np'].savetxt(PATH, Q('x'))",
    ],
)
def test_a_loaded_encoder_runs_no_other_code(frame, tmp_path, code):
    state = encoder_to_dict(formula_design("y ~ x", frame).layout.encoder)
    state["factors"][0]["code"] = code.replace("PATH", repr(str(tmp_path / "written")))
    with pytest.raises(ValueError, match="only built-in formula functions"):
        encoder_from_dict(state).encode(frame, np.array([True]))
    assert not list(tmp_path.iterdir())


def test_the_saved_format_is_still_read():
    plain = {"depends_on_rows": False}
    state = {
        "kind": "formula",
        "variables": [{"name": "x", "kind": "number"}, {"name": "f", "kind": "text"}],
        "constants": {"scale(Q('x'))": {"centre": 1.0, "spread": 2.0}},
        "factors": [
            {"label": "scale(x)", "code": "scale(Q('x'))", "width": 1, **plain},
            {"label": "f", "code": "Q('f')", "levels": ["a", "b"], "reference": 1, **plain},
        ],
        "terms": [{"label": "scale(x):f", "factors": [0, 1], "blocks": [["numeric", "reduced"]]}],
        "offsets": [],
        "offset": False,
    }
    encoder = encoder_from_dict(state)
    assert_array_equal(encoder.encode({"x": [7, 7], "f": ["a", "b"]}, [True]).X, [[3], [0]])
    again = encoder_from_dict(encoder_to_dict(encoder))
    assert_array_equal(again.encode({"x": [7, 7], "f": ["a", "b"]}, [True]).X, [[3], [0]])


def test_a_loaded_encoder_runs_row_wise_built_in_code(frame, encode, reload):
    data = frame.assign(day=pd.date_range("2020-01-01", periods=120))
    formula = "y ~ b.astype(int) + f.isin(['a']) + day.dt.month + I(x > 0 & !b) + np.log1p(z^2)"
    design = formula_design(formula, data)
    assert_array_equal(encode(design, data, encoder=reload(design)).X, design.X)


def test_one_error_names_every_unseen_level(frame, encode):
    design = formula_design("y ~ f*g + C(k)", frame)
    new = frame.head(3).assign(f=["p", "q", "a"], k=[0, 9, None])
    with pytest.raises(
        ValueError, match=r"f has .*'p', 'q', in 2 of .*\nC\(k\) has .*: 9, in 1 of"
    ):
        encode(design, new)


@pytest.mark.parametrize("dtype", ["str", "category"])
def test_a_saved_level_that_ends_in_a_nul_stays_apart(dtype):
    data = pd.DataFrame({"y": 0.0, "f": pd.Series(["a", "a#", "b"] * 4, dtype=dtype)})
    text = json.dumps(encoder_to_dict(formula_design("y ~ f", data).layout.encoder))
    encoder = encoder_from_dict(json.loads(text.replace("#", "\\u0000")))
    for own in (encoder, encoder_from_dict(encoder_to_dict(encoder))):
        X = own.encode({"f": ["a", "a\0", " b", None]}, np.ones(2, dtype=bool)).X
        assert_array_equal(X, [[0, 0], [1, 0], [0, 1], [np.nan, np.nan]])
