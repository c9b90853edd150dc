"""What the user's code does decides how it is run. What its parts are called does not."""

import statistics
import subprocess
import sys
from functools import partial
from types import SimpleNamespace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy import isnan as is_gap
from numpy.testing import assert_array_equal

from grpgmc.formula import formula_design

pytestmark = pytest.mark.filterwarnings("ignore::grpgmc.DataWarning")

shift = rolling = fillna = 0.5
SETTINGS = SimpleNamespace(diff=0.5)


def reads_globals(v):
    return v > shift + rolling - fillna


def reads_attribute(v, settings=SETTINGS):
    return v > settings.diff


def interpolate(v, na=0.5):
    return v > na


def calls_own_function(v):
    return interpolate(v)


def closing_over(isna):
    return lambda v: v > isna


def fills_under_another_name(v):
    return np.where(is_gap(v), 1, v) > 0.5


def uses_the_standard_library(v):
    return v > statistics.mean([0, 1])


@np.vectorize
def diff(v):
    return v > 0.5


HELPERS = SimpleNamespace(diff=interpolate, impute=lambda v: v.fillna(1) > 0.5)
ENV = globals() | {"closed": closing_over(0.5), "bound": partial(HELPERS.impute)}


@pytest.mark.parametrize(
    ("term", "fills"),
    [
        ("reads_globals(x)", False),
        ("reads_attribute(x)", False),
        ("interpolate(x, na=0.5)", False),
        ("calls_own_function(x)", False),
        ("closed(x)", False),
        ("HELPERS.diff(x)", False),
        ("I(x > SETTINGS.diff)", False),
        ("x.map(lambda diff: diff > 0.5)", False),
        ("fills_under_another_name(x)", True),
        ("HELPERS.impute(x)", True),
        ("bound(x)", True),
        ("diff(x)", False),
        ("uses_the_standard_library(x)", False),
    ],
)
def test_which_rows_are_kept(frame, term, fills):
    data = frame.assign(x=frame.x.mask(frame.index < 30))
    design = formula_design(f"y ~ {term}", data, env=ENV)
    expected = (data.x.fillna(1) if fills else data.x.dropna()) > 0.5
    assert_array_equal(design.index, expected.index)
    assert_array_equal(design.X[:, 0], expected)


def test_code_runs_once_on_all_rows(frame):
    sizes = []

    def impute(v):
        sizes.append(len(v))
        return v.fillna(0)

    data = frame.assign(x=frame.x.mask(frame.index < 9), y=frame.y.mask(frame.index > 110))
    design = formula_design("y ~ impute(x) + poly(impute(x), 2):f", data, env={"impute": impute})
    assert [size for size in sizes if size > 100] == [120]
    sizes.clear()
    design.take(np.arange(50))
    assert sizes == [120]


@pytest.mark.parametrize(
    "formula",
    [
        "Surv(z, f != 'A') ~ x",
        "y ~ I('A' == f)",
        "y ~ I(g == 'A')",
        "y ~ f.isin(['a', 'A'])",
        "y ~ f.isin(c('a', 'A'))",
        "y ~ f.isin(wanted)",
        "y ~ f.ne(label)",
        "y ~ np.isin(f, ['A'])",
        "y ~ I(f.str.lower() == 'A')",
        "y ~ ifelse(k == 'A', x, 0)",
        "y ~ x + offset(1 * (b == 'A'))",
    ],
)
def test_a_label_that_never_occurs(frame, formula):
    env = {"wanted": {"a", "A"}, "label": "A"}
    for data in [frame] + [dd.from_pandas(frame, npartitions=3)] * formula.startswith("y"):
        with pytest.raises(ValueError, match=r"looks for 'A' in .* never occurs"):
            formula_design(formula, data, env=env)


def test_a_number_is_not_a_label_of_text(frame):
    with pytest.raises(ValueError, match=r"looks for 1 .* include 'a', 'b', 'c'"):
        formula_design("Surv(z, f == 1) ~ x", frame)


def test_labels_that_are_rare_dropped_or_declared(frame, encode):
    data = frame.assign(
        f=frame.f.mask(frame.index == 119, "late").mask(frame.index == 0, "dropped"),
        g=frame.g.cat.add_categories("none"),
        y=frame.y.mask(frame.index == 0),
        day=pd.date_range("2020", periods=120),
    )
    formula = (
        "y ~ f.isin(['late', 'dropped']) + I(g == 'none') + I(k == 9) + I(day == '2020-02-01')"
    )
    for rows in (data, dd.from_pandas(data, npartitions=3)):
        design = formula_design(formula, rows)
        assert_array_equal(encode(design, data[1:119]).X.sum(axis=0), [0, 0, 0, 1])


@pytest.mark.skipif(sys.version_info < (3, 15), reason="lazy import is new in Python 3.15")
def test_modules_that_are_imported_lazily():
    code = """
lazy import numpy
lazy from scipy.special import expit
lazy from scipy import special
from grpgmc.formula import formula_design
data = {"y": [1, 2], "x": [0.0, 0.0]}
design = formula_design("y ~ numpy.cos(x) + expit(x) + special.erf(x)", data)
assert design.X[0].tolist() == [1, 0.5, 0]
"""
    subprocess.run([sys.executable, "-c", code], check=True)
