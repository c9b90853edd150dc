import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from grpgmc.formula import formula_design
from grpgmc.formula.parse.scope import caller_variables


def terms(formula, data, **options):
    return list(dict.fromkeys(formula_design(formula, data, **options).layout.terms))


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        (".", "x z k f g b"),
        (". - k - b", "x z f g"),
        ("(x + z + f)^2", "x z f x:z x:f z:f"),
        ("(x + z)**5", "x z x:z"),
        ("(. - k - g - b)^2 - z:x", "x z f x:f z:f"),
        (".^2 - .:b - .:g - .:k", "x z f x:z x:f z:f"),
        ("x*z*f", "x z f x:z x:f z:f x:z:f"),
        ("f/x", "f f:x"),
        ("(f + g)/x", "f g f:g:x"),
        ("f + x %in% f", "f x:f"),
        ("z:f + log(z) + f +\n x + f:z + x", "z:f log(z) f x"),
        ("x + y - y", "x"),
    ],
)
def test_operators_have_r_meaning_and_written_order(frame, right, expected):
    assert terms(f"y ~ {right}", frame) == expected.split()


@pytest.mark.parametrize(
    ("right", "intercept"),
    [("f", True), ("f - 1", False), ("0 + f", False), ("-1 + f", False), ("f + -1", False)],
)
def test_intercept(frame, right, intercept):
    layout = formula_design(f"y ~ {right}", frame).layout
    assert (layout.intercept, len(layout.columns)) == (intercept, 3 - intercept)


def test_intercept_option_codes_every_level(frame):
    assert formula_design("y ~ f", frame, intercept=False).layout.columns == (
        "f[a]",
        "f[b]",
        "f[c]",
    )


def test_dot_leaves_out_response_weights_offset_and_reserved(frame):
    assert terms("log(z) ~ .", frame, weights="k", offset="x", reserved=["g"]) == ["y", "f", "b"]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("I(x^2 + 1)", lambda d: d.x * d.x + 1),
        ("I(-x^2)", lambda d: -d.x * d.x),
        ("I(b + (x > 0))", lambda d: 1.0 * d.b + 1.0 * (d.x > 0)),
        ("I(x > 0.5 & b)", lambda d: (d.x > 0.5) & d.b),
        ("I(!x > 0 | z < 2)", lambda d: (d.x <= 0) | (d.z < 2)),
        ("I((f == 'a') | ~b)", lambda d: (d.f == "a") | ~d.b),
        ("I(f + '^2' != 'a^2')", lambda d: d.f != "a"),
        ("log(z, 2)", lambda d: np.log2(d.z)),
        ("sqrt(exp(x))", lambda d: np.exp(d.x / 2)),
        ("np.sin(pi * x)", lambda d: np.sin(np.pi * d.x)),
        ("ifelse(b, x, 1e-3)", lambda d: d.x.where(d.b, 0.001)),
        ("x.clip(lower=0)", lambda d: np.maximum(d.x, 0)),
        ("z.map(lambda x: x - 1)", lambda d: d.z - 1),
    ],
)
def test_expressions(frame, code, expected):
    assert_allclose(formula_design(f"y ~ {code}", frame).X[:, 0], expected(frame).astype(float))


@pytest.mark.parametrize(
    "name",
    ["birth weight", "Sepal.Length", "âge", "µg", "C", "I", "np", "class", "a~b", "it's", "2nd"],
)
def test_awkward_names(frame, name):
    data = frame.rename(columns={"z": name})
    typed = name if name.replace(".", "").isalnum() else f"`{name}`"
    formula = f"y ~ {typed} + I({typed}^2) + np.log(Q({name!r})) + C(k)"
    expected = formula_design("y ~ z + I(z^2) + log(z) + C(k)", frame).X
    assert_array_equal(formula_design(formula, data).X, expected)
    assert_array_equal(formula_design(f"{typed} ~ .", data).y, frame.z)


def test_dot_takes_columns_named_by_numbers(frame, encode, reload):
    data = pd.DataFrame(np.eye(4)[:, :2]).assign(y=[1, 2, 4, 3])
    design = formula_design("y ~ .", data)
    assert design.layout.columns == ("0", "1")
    assert_array_equal(encode(design, data, encoder=reload(design)).X, np.eye(4)[:, :2])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ wieght", "no column 'wieght'.*nearest names are 'weight'"),
        ("y ~ log(Weight)", "nearest names are 'weight'"),
        ("y ~ . - wieght", "nearest names"),
        ("y ~ x + ...", r"Write '\.'"),
        ("y ~ x + (1 | f)", r"random effects.*row_groups.*C\(group\)"),
        ("y ~ x + cluster(f)", "row_groups"),
        ("y ~ x + survival::frailty(f)", "row_groups"),
        ("y ~ x + (x || f)", "random effects"),
        ("y ~ x + y", "response 'y' is among the predictors"),
        ("log(z) ~ x:z", "among the predictors"),
        ("y ~ 1", "no predictors"),
        ("y ~", "no predictors"),
        ("y ~ offset(x)", "no predictors"),
        ("x + z", "no response"),
        ("y ~ x +", "ends too early"),
        ("y ~ log(x", "never closed"),
        ("y ~ x z", "unexpected 'z'"),
        ("y ~ x > 0", r"inside I\(\)"),
        ("y ~ x^0.5", r"I\(x\^0.5\)"),
        ("y ~ 1:x", "a variable on each side"),
        ("y ~ lgo(z)", r"lgo\(\), which is not defined"),
        ("y ~ f:offset(x)", "interaction"),
        ("y ~ x + offset(f)", "one number per row"),
        ("y ~ cbind(k, z)", "whole left side"),
        ("y ~ poly(k, 4)", "only 4"),
        ("y ~ poly(x, z)", "degree must be a whole number"),
        ("y ~ ns(x, degree=2)", r": ns\(\) got an unexpected keyword argument 'degree'"),
        ("y ~ poly(f, 2)", "must be numeric"),
        ("y ~ bs(x, knots=[99])", "strictly between"),
        ("y ~ C(f, Treatment('d'))", "reference 'd'"),
        ("y ~ C(f, levels=['a', 'b'])", "not among its levels: 'c'"),
        ("y ~ I(f * 2)", "must be numeric"),
        ("y ~ " + "(" * 999 + "x" + ")" * 999, "nests"),
    ],
)
def test_errors_name_the_cause(frame, formula, message):
    with pytest.raises(ValueError, match=message):
        formula_design(formula, frame.assign(weight=1.0))


def test_change_score_may_use_its_baseline(frame):
    assert_allclose(formula_design("I(y - x) ~ x", frame).y, frame.y - frame.x)


def test_five_thousand_terms():
    values = np.random.default_rng(0).normal(size=(4, 5000))
    data = pd.DataFrame(values).add_prefix("v")
    written = "y ~ " + " + ".join(data.columns)
    data = pd.concat([data, pd.Series([1.0, 2, 3, 4], name="y")], axis=1)
    assert_array_equal(formula_design(written, data).X, values)
    assert_array_equal(formula_design("y ~ .", data).X, values)
    with pytest.raises(ValueError, match="too large"):
        formula_design("y ~ .^2", data)


def test_callers_names(frame):
    def halve(values):
        return values / 2

    degree, log, c, outside = 2, math.log, -3.0, np.arange(len(frame))
    assert caller_variables()["halve"] is halve
    design = formula_design("y ~ halve(x) + poly(z, degree) + log(z) + I(c^2 * x) + outside", frame)
    assert design.X.shape[1] == 4 + degree
    expected = np.column_stack([frame.x / 2, frame.z.map(log), c**2 * frame.x, outside])
    assert_allclose(design.X[:, [0, 3, 4, 5]], expected)
    with pytest.raises(ValueError, match="not defined"):
        formula_design("y ~ halve(x)", frame, env={})
    with pytest.raises(ValueError, match="whole table"):
        formula_design("y ~ frame.x", frame)


def test_parents(frame):
    layout = formula_design("y ~ x:f:g + g:x + C(f) + x + z:k", frame).layout
    assert layout.parents == {"x:f:g": ("g:x", "C(f)", "x"), "g:x": ("x",), "z:k": ()}


@pytest.mark.parametrize(
    ("term", "advice"),
    [
        ("s(x, k=4)", r"write ns\(x, 4\)"),
        ("addNA(f)", "missing='fill'"),
        ("as.numeric(f)", "to_numeric"),
        ("I(f %in% c('a'))", "isin"),
        ("cr(x)", "needs df="),
        ("cr(x, 2)", "from 3 to"),
        ("cr(x, df=8, knots=[0])", "needs 6 inner knots"),
    ],
)
def test_what_cannot_be_written_says_what_to_write(frame, term, advice):
    with pytest.raises(ValueError, match=advice):
        formula_design(f"y ~ {term}", frame, env={"s": 3})


def test_the_callers_function_may_have_an_r_name(frame):
    design = formula_design("y ~ s(x)", frame, env={"s": lambda x: 2 * x})
    assert design.X[:, 0].tolist() == (2 * frame.x).tolist()
