from pathlib import Path

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from grpgmc.formula import formula_design

R_BASES = pd.read_csv(Path(__file__).with_name("r_bases.csv"))


@pytest.mark.parametrize(
    "right",
    [
        "x + f + g + b + C(k)",
        "f*g*x",
        "f:g",
        "f:g + f",
        "f:g:b + g",
        "0 + f:g",
        "0 + x + g + f",
        "x:f + z:f + z",
        "f/g + x:z",
        "(f + g + b + x)**3",
        "C(f, Treatment('b')):x + x + C(k, Treatment(reference=2))",
        "C(f, Sum)*C(k, Helmert)",
        "0 + C(k, Poly) + C(f, Diff):x",
        "C(f, [[1, 0], [2, 1], [0, 5]])",
        "C(f, levels=['c', 'a', 'b'])",
        "bs(x, df=5):g + center(z) + standardize(x)",
        "bs(z, knots=[2, 3], degree=2, include_intercept=True, lower_bound=0, upper_bound=6)",
        "cr(x, df=4) + cc(z, df=5) + cr(k, df=3)",
        "cr(x, df=4, constraints='center') + cc(z, knots=[2, 3], constraints='center')",
        "te(cr(x, df=3), cc(z, df=3), constraints='center')",
        "bs(center(np.log(z)), df=4):bs(x, df=3) + Q('k')",
    ],
)
def test_columns_and_names_equal_patsys(frame, encode, reload, right):
    design = formula_design(f"y ~ {right}", frame)
    theirs = patsy.dmatrix(right, frame, return_type="dataframe")
    assert set(theirs) - {"Intercept"} == set(design.layout.columns)
    assert_allclose(design.X, theirs[list(design.layout.columns)], atol=1e-10)
    again = encode(design, frame.iloc[[7, 3]], encoder=reload(design))
    assert_allclose(again.X, design.X[[7, 3]], atol=1e-12)


@pytest.mark.parametrize("call", R_BASES.call.unique())
def test_bases_equal_rs(encode, reload, call):
    rows = R_BASES[R_BASES.call == call]
    expected = np.array([text.split() for text in rows["values"]], dtype=float)
    design = formula_design(f"y ~ {call}", rows[~rows.new].assign(y=0.0))
    assert_allclose(design.X, expected[~rows.new], atol=1e-9)
    new = encode(design, rows[rows.new], encoder=reload(design))
    assert_allclose(new.X, expected[rows.new], atol=1e-9)


@pytest.mark.parametrize("call", ["poly(k, 3)", "bs(k, 4)", "ns(k, 2)", "scale(k)"])
@pytest.mark.parametrize(("times", "plus"), [(1e9, 0), (1e-9, 0), (1, 1e9)])
def test_bases_ignore_units(frame, call, times, plus):
    moved = formula_design(f"y ~ {call}", frame.assign(k=frame.k * times + plus))
    assert_allclose(moved.X, formula_design(f"y ~ {call}", frame).X, atol=1e-6)


def test_r_spellings_of_factors(frame):
    design = formula_design("y ~ as.factor(k) + relevel(factor(f), ref='c')", frame)
    assert design.layout.references == {"as.factor(k)": "0", "relevel(factor(f), ref='c')": "c"}
    expected = [frame.k == 1, frame.k == 2, frame.k == 3, frame.f == "a", frame.f == "b"]
    assert_array_equal(design.X, np.column_stack(expected))


def test_many_levels_are_sparse(encode):
    rng = np.random.default_rng(1)
    codes = np.concatenate([np.arange(3000), rng.integers(0, 3000, 3000)])
    data = pd.DataFrame({"y": rng.normal(size=6000), "x": rng.normal(size=6000), "site": codes})
    design = formula_design("y ~ x*C(site)", data)
    assert isinstance(design.X, sparse.csc_array)
    beta = rng.normal(size=design.X.shape[1])
    expected = data.x * (beta[0] + np.r_[0, beta[3000:]][codes]) + np.r_[0, beta[1:3000]][codes]
    assert_allclose(design.X @ beta, expected)
    new = encode(design, data.assign(site=data.site.mask(data.index == 5)))
    assert sparse.issparse(new.X)
    assert_allclose(new.X @ beta, expected.mask(data.index == 5))
    with pytest.raises(ValueError, match="default contrast"):
        formula_design("y ~ C(site, Helmert)", data)


def test_too_large_a_design_is_refused(monkeypatch):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(5000, 5)), columns=list("yabcd"))
    with pytest.raises(ValueError, match=r"5,000 rows by 390,626 columns, 15.6 GB.*8 GB.*poly\(a"):
        formula_design("y ~ a + " + ":".join(f"poly({v}, 25, raw=TRUE)" for v in "abcd"), data)
    monkeypatch.setenv("GRPGMC_MAX_DESIGN_GB", "0.0001")
    with pytest.raises(ValueError, match="too large"):
        formula_design("y ~ .", data)
