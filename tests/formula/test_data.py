import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from grpgmc import DataWarning
from grpgmc.formula import formula_design

FORMULA = "y ~ poly(x, 2) + ns(z, 3) + C(k) + I(k^9) + f*b + g"


@pytest.mark.parametrize(
    "convert",
    [
        lambda d: d.convert_dtypes(),
        lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
        lambda d: d.astype(dict.fromkeys("yxzkfb", object)),
        lambda d: d.astype({"k": "int8", "f": "category"}),
        lambda d: d.astype({"k": float}),
        lambda d: d.assign(x=[Decimal(x) for x in d.x]),
        lambda d: pl.from_pandas(d).cast({"g": pl.String}).cast({"g": pl.Enum(["lo", "hi"])}),
        lambda d: {name: d[name].tolist() for name in "yxzkfb"} | {"g": d.g},
        lambda d: d.set_axis([3, 1] * 60),
        lambda d: d.assign(f=[" " * (i % 2) + f + " " * (i % 3) for i, f in enumerate(d.f)]),
    ],
)
def test_every_container_gives_the_same_design(frame, encode, convert):
    plain, design = formula_design(FORMULA, frame), formula_design(FORMULA, convert(frame))
    assert design.layout.columns == plain.layout.columns
    assert_array_equal(design.X, plain.X)
    assert_array_equal(design.y, frame.y)
    assert_array_equal(encode(plain, convert(frame)).X, plain.X)


@pytest.mark.parametrize(
    "convert", [pd.DataFrame.copy, pd.DataFrame.convert_dtypes, pl.from_pandas]
)
def test_incomplete_rows_go_before_any_transform(frame, convert):
    data = frame.astype({"b": object, "g": str}).assign(unused=np.nan, w=1.0, o=0.5)
    for row, (name, gap) in enumerate(
        [("x", np.nan), ("x", np.nan), ("f", " "), ("b", None), ("w", np.nan), ("o", np.nan)]
    ):
        data.loc[row, name] = gap
    with pytest.warns(DataWarning, match=r"6 of 120 rows.*x: 2") as caught:
        design = formula_design(FORMULA, convert(data), weights="w", offset="o")
    assert len(caught) == 1
    assert_array_equal(design.X, formula_design(FORMULA, data[6:]).X)
    assert (design.layout.n_dropped, list(design.index)) == (6, list(range(6, 120)))
    assert_array_equal(design.variables["x"], frame.x[6:])
    with pytest.raises(ValueError, match="x: 2"):
        formula_design(FORMULA, convert(data), missing="raise")


def test_zero_weight_equals_a_dropped_row(frame):
    weights = (frame.k != 3) * 2.0
    design = formula_design(FORMULA, frame.assign(x=frame.x.where(weights > 0)), weights=weights)
    assert_array_equal(design.X, formula_design(FORMULA, frame[weights > 0]).X)
    assert design.layout.n_dropped == 0
    assert_array_equal(design.kept, weights > 0)


@pytest.mark.parametrize(
    ("values", "term", "message"),
    [
        ([np.inf, 1.0], "v", "column 'v' is infinite"),
        ([0.0, 1.0], "log(v)", r"log\(v\): it gives -inf in 60 rows, as where v is 0"),
        ([-1.0, 1.0], "poly(sqrt(v), 1)", "gives nan"),
        ([1e200, 1.0], "v:I(2*v)", "overflows"),
        (["1,5", "2,5"], "v", r"'v' is text, but 120 of.*'1,5'.*C\(v\)"),
        (["1.5", "2", "."], "v", r"80 of its 120.*'\.'"),
        (["12%", "7%"], "log(v)", "look like numbers"),
        ([1.5, 2, "n/a"], "bs(v)", "'n/a'"),
        ([f"id{i}" for i in range(120)], "v", "identifier"),
        (pd.to_datetime(["2020-01-01", "2021-01-01"]), "v", "Convert it to a number"),
        (pd.to_datetime(["2020-01-01", "2021-01-01"]).date, "v", "dates or times"),
        (pd.to_timedelta([1, 2], "D"), "poly(v, 1)", "dates or times"),
        ([np.nan], "v", "none is left"),
    ],
)
def test_bad_columns(frame, values, term, message):
    data = frame.assign(v=list(values) * (120 // len(values)))
    with pytest.raises(ValueError, match=message):
        formula_design(f"y ~ {term}", data)


@pytest.mark.parametrize(
    "values",
    [["1,5", "2,5"], pd.date_range("2020", periods=3), [2**60, 2**60 + 1], list("abcdefghijkl")],
)
def test_c_makes_anything_a_factor(values):
    data = pd.DataFrame({"y": 1.0, "v": values})
    assert_array_equal(formula_design("y ~ 0 + C(v)", data).X, np.eye(len(values)))


def test_levels_that_differ_by_case(frame):
    with pytest.warns(DataWarning, match="'AA', 'Aa'"):
        design = formula_design("y ~ v", frame.assign(v=["AA", "Aa", "b"] * 40))
    assert design.layout.columns == ("v[T.Aa]", "v[T.b]")


@pytest.mark.parametrize("other", ["ab.", "ａｂ"])
def test_levels_that_look_alike(frame, other):
    with pytest.warns(DataWarning, match=f"'ab', '{other}'"):
        formula_design("y ~ v", frame.assign(v=["ab", other, "c"] * 40))


def test_unused_and_lone_levels(frame):
    data = frame.assign(f=pd.Categorical(frame.f, ["none", "a", "b", "c"]), one="only", same=0.1)
    design = formula_design("y ~ f + one + scale(same)", data)
    assert_array_equal(design.X[:, :2], formula_design("y ~ f", frame).X)
    assert_array_equal(design.X[:, 2:], np.zeros((120, 2)))
    assert design.layout.notes == (
        "f has unused levels: 'none'.",
        "one has only one level, 'only'.",
    )
    assert list(design.variables["f"].cat.categories) == ["a", "b", "c"]


def test_three_rows_and_levels_seen_once():
    design = formula_design("y ~ f", {"y": [1, 2, 4], "f": ["c", "a", "b"]})
    assert_array_equal(design.X, [[0, 1], [0, 0], [1, 0]])


def test_duplicate_names_matter_only_when_used(frame):
    data = pd.concat([frame, frame.z], axis=1)
    assert formula_design("y ~ x", data).layout.columns == ("x",)
    with pytest.raises(ValueError, match="2 columns named 'z'"):
        formula_design("y ~ .", data)
    with pytest.raises(ValueError, match="share the name 'x:z'"):
        formula_design("y ~ . + x:z", frame.assign(**{"x:z": 1.0}))


def test_series_must_share_the_index(frame):
    shuffled = frame.sample(frac=1, random_state=0)
    assert_array_equal(formula_design("y ~ x", shuffled, weights=shuffled.z).weights, shuffled.z)
    for option in ("weights", "offset"):
        with pytest.raises(ValueError, match=f"index of {option}"):
            formula_design("y ~ x", shuffled, **{option: frame.z})


def test_offsets_add_up(frame):
    design = formula_design(
        "k ~ f + offset(log(z)) + offset(x)", frame, family="poisson", offset="y"
    )
    assert_allclose(design.offset, np.log(frame.z) + frame.x + frame.y)


def test_binary_responses(frame):
    for response, classes, y in [
        ("g", ("lo", "hi"), frame.g == "hi"),
        ("y > 0", (False, True), frame.y > 0),
    ]:
        design = formula_design(f"{response} ~ x", frame, family="binomial")
        assert design.layout.classes == classes
        assert_array_equal(design.y, y)


def test_users_code_cannot_change_the_data(frame):
    def spoil(values):
        values[:] = 0.0
        return values

    before = frame.copy()
    formula_design("y ~ spoil(x) + z", frame)
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y;x\n1;2\n", "sep=';'"),
        ("y , x\n1,2\n", "spaces around it"),
        ("Birth study,\ny,x\n1,2\n", "skiprows"),
    ],
)
def test_misread_files_name_the_cause(text, message):
    with pytest.raises(ValueError, match=message):
        formula_design("y ~ .", pd.read_csv(io.StringIO(text)))


def test_dot_skips_the_column_that_a_trailing_separator_makes():
    data = pd.read_csv(io.StringIO("y,x,\n1,2,\n3,5,\n"))
    assert_array_equal(formula_design("y ~ .", data).X, [[2], [5]])


def test_bands_are_a_factor_but_detection_limits_are_not(frame):
    bands = np.resize(["<25", "25-29", ">35"], len(frame))
    assert formula_design("y ~ f", frame.assign(f=bands)).X.shape[1] == 2
    with pytest.raises(ValueError, match="look like numbers"):
        formula_design("y ~ f", frame.assign(f=np.resize(["<0.1", "<0.1", "0.4"], len(frame))))


def test_losing_many_rows_comes_with_advice(frame):
    with pytest.warns(UserWarning, match="60 of 120 rows.*missing='fill'"):
        formula_design("y ~ f", frame.assign(f=frame.f.mask(frame.index < 60)))
