"""A formula's code gives what R gives, or what the same code gives on the user's own frame."""

from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import rankdata

from grpgmc import DataWarning
from grpgmc.formula import encoder_from_dict, encoder_to_dict, formula_design
from grpgmc.matrix_design import matrix_design

FROM_R = pd.read_csv(Path(__file__).with_name("r_functions.csv"), index_col="term")["values"]
ROWS = np.arange(24)
OWN = pd.DataFrame(
    {
        "y": np.sin(ROWS),
        "x": np.cos(ROWS),
        "dose": np.tile([0.1, 0.2, 0.3, 0.4], 6).astype("float32"),
        "k": ROWS % 3 + 1,
        "long": 2**60 + ROWS,
        "n": pd.array([None if i == 5 else i % 3 for i in ROWS], dtype="Int64"),
        "f": [" a", " b", "cc "] * 8,
        "g": pd.Categorical([" lo", " hi"] * 12, [" lo", " hi"]),
        "m": np.where(ROWS % 4 == 1, np.nan, ROWS - 9.0),
        "t": ["u", None, "v"] * 8,
        "b": ROWS % 4 != 1,
    }
)


def impute(v):
    return v.fillna(0)


def is_high(v):
    return v > 3


def is_b(v):
    return v == " b"


ENV = {"impute": impute, "is_high": is_high, "is_b": is_b, "pd": pd, "np": np, "ends": ("a", "b")}
ENV |= {"scores": {" a": 1, " b": 5, "cc ": 2}, "table": np.arange(10.0) ** 2}


@pytest.mark.parametrize("term", FROM_R.index[6:])
def test_functions_equal_rs(term):
    data = {name: FROM_R[name].replace("NA", "nan").split() for name in "xzmkfb"}
    data = pd.DataFrame(data).astype(dict.fromkeys("xzm", float) | {"k": int})
    design = formula_design(f"y ~ {term}", data.assign(y=0.0, b=data.b == "TRUE"), env={})
    expected = np.array(FROM_R[term].split(), dtype=float)
    assert_allclose(design.X.ravel("F"), expected, rtol=1e-10, atol=1e-11)


@pytest.mark.filterwarnings("ignore::grpgmc.DataWarning")
@pytest.mark.parametrize(
    ("code", "needs"),
    [
        ("dose > 0.3", ""),
        ("dose == 0.2", ""),
        ("k.astype(str) == '2'", ""),
        ("(k // 2 * 3).astype(str).str.len() + (k + 1).astype(str).isin(['3']) * 2", ""),
        ("n.astype(str) == '2'", "n"),
        ("long % 7", ""),
        ("f == ' b'", ""),
        ("f.isin([' a', 'cc '])", ""),
        ("f.str.len() + f.str.startswith(' ') * 2", ""),
        ("f.str.endswith(ends)", ""),
        ("f.map(scores)", ""),
        ("is_b(f)", ""),
        ("g == ' hi'", ""),
        ("x.shift(1)", ""),
        ("m.shift(2)", ""),
        ("m.diff()", ""),
        ("y.shift(1)", ""),
        ("x.rolling(3).mean()", ""),
        ("x.groupby(k).shift(1)", ""),
        ("x.groupby(k).rolling(2).sum().droplevel(0)", ""),
        ("x - x.mean()", ""),
        ("x.cumsum()", ""),
        ("x.shift(1) > 0", "x.shift(1)"),
        ("m.fillna(0)", ""),
        ("m.fillna(m.median())", ""),
        ("m.ffill()", ""),
        ("m.isna()", ""),
        ("np.nan_to_num(m)", ""),
        ("np.where(m.isna(), 0, m)", ""),
        ("np.where(b, m, -1)", ""),
        ("np.where(x > 0, m, -1)", ""),
        ("np.where(m > 0, 1, 2)", "m"),
        ("np.where(k > 0, m > 0, 2)", "m"),
        ("m.apply(lambda v: 0 if pd.isna(v) else v)", ""),
        ("k.replace(2, np.nan)", ""),
        ("impute(m)", ""),
        ("x.add(m, fill_value=0)", ""),
        ("t.str.contains('u', na=False)", ""),
        ("m - np.nanmean(m)", ""),
        ("t.fillna('u') == 'u'", ""),
        ("m > 0", "m"),
        ("is_high(m)", "m"),
        ("t == 'u'", "t"),
        ("t.isin(['u'])", "t"),
        ("m.fillna(0) > n", "n"),
    ],
)
def test_code_sees_the_users_own_frame(code, needs):
    data = OWN.assign(y=OWN.y.mask(ROWS % 7 == 3))
    scope = ENV | dict(data.items())
    expected = pd.Series(eval(code, scope), index=data.index).astype(float)
    kept = expected.notna() & data.y.notna() & eval(needs or "x", scope).notna()
    design = formula_design(f"y ~ I({code})", data, env=ENV, missing="drop")
    assert_array_equal(design.kept, kept)
    assert_allclose(design.X[:, 0], expected[kept])


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("f == 'b'", OWN.f == " b"),
        ("g == 'hi'", OWN.g == " hi"),
        ("f.str.upper() == 'CC'", OWN.f == "cc "),
        ("np.power(k, 50)", OWN.k**50.0),
        ("table.take(k)", OWN.k**2),
    ],
)
def test_clean_up_still_holds(code, expected):
    env = {"table": type("Table", (), {"take": staticmethod(ENV["table"].take)})}
    assert_allclose(formula_design(f"y ~ I({code})", OWN, env=env).X[:, 0], expected)


def test_code_that_cannot_take_gaps_gets_the_complete_rows():
    with pytest.warns(DataWarning, match="m: 6"):
        design = formula_design("y ~ m.astype(int) + rankdata(m)", OWN, env={"rankdata": rankdata})
    assert_array_equal(design.X, np.c_[OWN.m.dropna(), np.arange(18) + 1])


def test_new_data_means_the_same(encode, reload):
    formula = "y ~ I(k.astype(str) == '2') + C(dose) + I(f == ' b') + m.fillna(0) + is.na(m)"
    design = formula_design(formula, OWN)
    assert design.layout.columns[1] == "C(dose)[T.0.2]"
    new = OWN.assign(k=OWN.k * 1.0, dose=OWN.dose.astype(float).round(1), f=OWN.f.str.strip())
    assert_array_equal(encode(design, new, encoder=reload(design)).X, design.X)


@pytest.mark.parametrize("term", ["x.shift(1)", "m.ffill()", "m.fillna(m.mean())"])
@pytest.mark.filterwarnings("ignore::grpgmc.DataWarning")
def test_lags_and_learnt_fills_are_not_predicted(encode, term):
    with pytest.raises(ValueError, match="depends on other rows"):
        encode(formula_design(f"y ~ {term}", OWN), OWN)
    with pytest.raises(ValueError, match="depends on other rows"):
        formula_design(f"y ~ {term}", dd.from_pandas(OWN[["y", "x", "m"]], npartitions=2))


@pytest.mark.filterwarnings("ignore:Passing more than 2 positional")
def test_a_file_of_format_one_keeps_its_meanings():
    hours = pd.date_range("2021-01-04", periods=2, freq="h", tz="America/New_York")
    new = {"dose": np.float32([0.3, 0.1]), "f": ["cafe\u0301", " b"], "a": [1, 5], "t": hours}
    new = pl.from_pandas(pd.DataFrame(new | {"m": [np.nan, 1]}))
    numeric = ["(Q('dose') > 0.3) * 1", "pmin(Q('a'), 3, Q('dose'))", "Q('t').dt.hour"]
    numeric += ["(Q('f') == ' b') * 1", "Q('m').clip(0).isin([1]) * 1"]
    factors = [{"code": code, "width": 1} for code in numeric]
    factors.append({"code": "Q('f')", "levels": ["b", "cafe\u0301", "caf\u00e9"], "reference": 0})
    kinds = {"dose": "number", "a": "number", "m": "number", "f": "text", "t": "time"}
    blocks = [[["numeric"]]] * 5 + [[["reduced"]]]
    encoder = encoder_from_dict(
        {
            "kind": "formula",
            "variables": [{"name": name, "kind": kind} for name, kind in kinds.items()],
            "constants": {},
            "factors": [f | {"label": f["code"], "depends_on_rows": False} for f in factors],
            "terms": [{"label": str(k), "factors": [k], "blocks": blocks[k]} for k in range(6)],
            "offsets": [],
            "offset": False,
        }
    )
    needed = np.ones(7, dtype=bool)
    expected = [[1, 1, 5, 0, np.nan, 1, 0], [0, 3, 6, 0, 1, 0, 0]]
    assert_array_equal(encoder_from_dict(encoder_to_dict(encoder)).encode(new, needed).X, expected)
    with pytest.raises(ValueError, match="format 1, without the means"):
        encoder.encode(new.with_columns(f=pl.lit("new")), needed, unseen="mean")


def test_names():
    data = pd.DataFrame({"y": [1, 2, 3], 2020: [4, 5, 7], "T": [1, 0, 2]})
    assert_array_equal(formula_design("y ~ `2020` + I(T + F)", data).X, data[[2020, "T"]])
    assert formula_design("`2020` ~ .", data).layout.columns == ("y", "T")


@pytest.mark.parametrize(
    "convert",
    [
        pa.table,
        lambda d: pa.table(d).to_batches()[0],
        lambda d: pa.concat_tables([pa.table(d[:5]), pa.table(d[5:])]),
        lambda d: pa.table(d.assign(g=d.g.cat.as_ordered())).to_pandas(types_mapper=pd.ArrowDtype),
        lambda d: pl.from_pandas(d).cast({"g": pl.String}).cast({"g": pl.Enum([" lo", " hi"])}),
    ],
)
def test_containers_keep_what_they_know(encode, convert):
    data = OWN.assign(when=pd.date_range("2021-03-13 20:00", periods=24, freq="h", tz="US/Eastern"))
    formula = "y ~ when.dt.hour + g + I(dose > 0.3) + I(n.fillna(9).astype(str) == '2') + f"
    plain, design = formula_design(formula, data), formula_design(formula, convert(data))
    assert_array_equal(plain.X[:, 0], data.when.dt.hour)
    assert design.layout.columns == plain.layout.columns
    assert_array_equal(design.X, plain.X)
    by_name = matrix_design(OWN.y, OWN[["x", "k"]])
    assert_array_equal(encode(by_name, convert(data)).X, by_name.X)


@pytest.mark.parametrize("count", [1, 3])
def test_dask_levels_do_not_depend_on_partitions(count):
    data = dd.from_pandas(pd.DataFrame({"y": ROWS, "k": np.repeat([3, 1, 2], 8)}), count)
    assert formula_design("y ~ k", data.astype({"k": "category"})).layout.references == {"k": "1"}


@pytest.mark.parametrize("top", ["2+", ">1", "2 or more", "2-4", "≥2"])
def test_counts_with_a_band(top):
    assert formula_design("y ~ v", OWN.assign(v=["0", "0", "1", top] * 6)).X.shape[1] == 2


def test_a_ceiling_on_many_numbers_is_no_band():
    with pytest.raises(ValueError, match="look like numbers"):
        formula_design("y ~ v", OWN.assign(v=["30", "41", "67", "90+"] * 6))


def test_unicode_forms_are_one_level(encode):
    data = OWN.assign(v=["caf\u00e9", "cafe\u0301", "tea"] * 8)
    design = formula_design("y ~ v + I(v == 'cafe\u0301')", data)
    assert_array_equal(design.X, np.c_[data.v == "tea", data.v != "tea"])
    assert_array_equal(encode(design, {"v": "cafe\u0301"}).X, [[0, 1]])


def test_a_design_is_its_own_copy():
    data = OWN[["y", "x", "g"]].assign(w=1.0, o=2.0)
    X = np.c_[ROWS, ROWS**2.0]
    designs = [
        formula_design("y ~ x + g + offset(o)", data, weights="w"),
        matrix_design("y", data.drop(columns="g"), weights="w", offset="o"),
        matrix_design(X[:, 0], X, weights=X[:, 1] + 1, offset=X[:, 1]),
    ]
    arrays = [a for d in designs for a in (d.X, d.y, d.weights, d.offset)]
    theirs = [X, *(data[name].to_numpy() for name in "yxwo")]
    assert not any(np.shares_memory(a, b) for a in arrays for b in theirs)


def test_a_module_that_is_not_imported_is_named():
    with pytest.raises(ValueError, match=r"calls stats\.zscore\(\), but 'stats' is not imported"):
        formula_design("y ~ stats.zscore(x)", OWN, env={})
