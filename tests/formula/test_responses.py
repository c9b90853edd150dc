"""Surv, cbind, strata and groups of rows."""

import operator

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import grpgmc
from grpgmc.formula import formula_design
from grpgmc.matrix_design import matrix_design


@pytest.mark.parametrize(
    "left", ["Surv(z, b)", "survival::Surv(event=b, time=z)", "Surv(z, b == 1, type='right')"]
)
def test_surv_and_strata(frame, encode, reload, left):
    design = formula_design(f"{left} ~ 0 + . + strata(f) + strata(g, f)", frame)
    layout = design.layout
    assert (layout.family.name, layout.intercept, layout.columns) == ("cox", False, ("y", "x", "k"))
    assert [layout.strata[code] for code in design.strata] == list(
        zip(frame.f, frame.g, strict=True)
    )
    assert_array_equal(design.y, matrix_design(frame[["z", "b"]], frame.x, family="cox").y)
    new = frame.head(3).assign(g=[frame.g[0], None, frame.g[2]])
    rows = encode(design, new, encoder=reload(design), strata=True)
    assert_array_equal(rows.strata, [design.strata[0], -1, design.strata[2]])
    assert_array_equal(encode(design, frame[["y", "x", "k"]]).X, design.X)
    with pytest.raises(ValueError, match="no baseline hazard"):
        encode(design, new.assign(f="new"), strata=True)


def test_cox_codes_factors_against_a_reference(frame):
    assert formula_design("Surv(z, b) ~ f", frame).layout.columns == ("f[T.b]", "f[T.c]")


def test_several_responses(frame):
    design = formula_design("cbind(y, size = log(z)) ~ . - f - g - b", frame)
    assert (design.layout.outputs, design.layout.columns) == (("y", "size"), ("x", "k"))
    assert_array_equal(design.y, np.c_[frame.y, np.log(frame.z)])
    assert matrix_design(design.y, design.X).layout.outputs == ("y0", "y1")
    named = matrix_design(["y", "z"], frame[["y", "x", "z"]]).layout
    assert (named.outputs, named.columns) == (("y", "z"), ("x",))


def test_trials_are_weights_and_rows_without_any_go(frame):
    data = frame.assign(wins=frame.k // 2)
    counted = formula_design("cbind(wins, k - wins) ~ s(x)", data, family="binomial")
    shares = data.assign(share=data.wins / data.k)
    weighed = formula_design("share ~ s(x)", shares, family="binomial", weights="k")
    for name in ("X", "y", "weights", "kept", "index"):
        assert_array_equal(getattr(counted, name), getattr(weighed, name))


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("y ~ x + strata(f)", None, "needs a Cox model"),
        ("Surv(z, b) ~ x", "poisson", "needs family='cox'"),
        ("Surv(z) ~ x", None, r"Write Surv\(time, event\)"),
        ("Surv(z, b, type='left') ~ x", None, r"Write Surv\(time, event\)"),
        ("Surv(z, b) ~ x*strata(f)", None, "part of an interaction"),
        ("Surv(z, b) ~ log(z)", None, "among the predictors"),
        ("cbind(y, y) ~ x", None, "different columns"),
    ],
)
def test_errors(frame, formula, family, message):
    with pytest.raises(ValueError, match=message):
        formula_design(formula, frame, family=family)


def test_row_groups(frame):
    data, expected = frame[["y", "x", "f"]], pd.factorize(frame.f)[0]
    for design in (
        formula_design("y ~ .", data, row_groups="f"),
        matrix_design("y", data, row_groups="f"),
    ):
        assert design.layout.columns == ("x",)
        assert_array_equal(design.row_groups, expected)
    parts = formula_design("y ~ .", dd.from_pandas(data, npartitions=7), row_groups="f")
    hashes = parts.reduce(lambda design, _: design.row_groups.tolist(), operator.add)
    assert_array_equal(pd.factorize(np.array(hashes))[0], expected)
    with pytest.raises(ValueError, match="row_groups is missing in 1 rows"):
        formula_design("y ~ x", data, row_groups=data.f.mask(data.index == 3))


@pytest.mark.parametrize(
    ("right", "columns"),
    [
        ("x * g + strata(g)", ("x", "x:g[T.hi]")),
        ("x * k + strata(k)", ("x", "x:k")),
        ("f + f:g + strata(g)", ("f[T.b]", "f[T.c]", "f[T.b]:g[T.hi]", "f[T.c]:g[T.hi]")),
        ("x + s(size) + poly(size, 2) + b2 + strata(k)", ("x",)),
        ("x + f * g + strata(f, g)", ("x",)),
    ],
)
def test_what_is_constant_within_strata_has_no_column(frame, encode, reload, right, columns):
    data = frame.assign(size=np.sqrt(frame.k), b2=frame.k > 1)
    design = formula_design(f"Surv(z, b) ~ {right}", data)
    assert design.layout.columns == columns
    assert not design.layout.curves
    assert_array_equal(encode(design, data, encoder=reload(design)).X, design.X)


def test_a_term_that_the_strata_absorb_is_named(frame):
    notes = formula_design("Surv(z, b) ~ x + g + strata(g)", frame).layout.notes
    assert notes == ("Constant within strata, so without a coefficient: g.",)
    with pytest.raises(ValueError, match="every term is constant within the strata"):
        formula_design("Surv(z, b) ~ g + strata(g)", frame)


@pytest.mark.parametrize("right", ["x * g + strata(g)", "x:g + strata(g)", "x * k + strata(k)"])
@pytest.mark.parametrize("missing", [None, "fill"])
def test_a_slope_for_each_stratum_does_not_depend_on_its_origin(frame, right, missing):
    data = frame.assign(time=np.exp(frame.y - frame.x * (frame.g == "hi") - frame.x * frame.k))
    if missing:
        data["x"] = data.x.mask(data.index % 9 == 0)
    found = []
    for origin in (0, 2010):
        moved = data.assign(x=data.x + origin)
        fit = grpgmc.fit(f"Surv(time, b) ~ {right}", moved, missing=missing, lam=0.01, tol=1e-9)
        assert any(":" in term for term in fit.selected)
        found.append(np.r_[fit.params, fit.predict(moved)])
    assert_allclose(*found, rtol=1e-5)
