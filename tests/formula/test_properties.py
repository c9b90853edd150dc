"""Generated frames, formulas and files give right designs or the package's own errors."""

import copy
import traceback
import warnings

import numpy as np
import pandas as pd
import patsy
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from grpgmc import DataWarning
from grpgmc.formula import encoder_from_dict, encoder_to_dict, formula_design

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {"y": RNG.normal(size=240), "x": RNG.normal(size=240), "z": RNG.uniform(1, 2, 240)}
    | {"f": list("abc") * 80, "g": pd.Categorical(list("uv") * 120), "b": RNG.random(240) < 0.5}
)


def quick(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None)


def or_own_error(function, *arguments, **options):
    """Return the result, or None after an error that one of the package's `raise` lines made."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DataWarning)
            warnings.simplefilter("ignore", SyntaxWarning)
            return function(*arguments, **options)
    except (ValueError, TypeError) as error:
        last = traceback.extract_tb(error.__traceback__)[-1]
        assert "grpgmc" in last.filename and last.line.startswith("raise"), error
        return None


def rank(*blocks):
    return np.linalg.matrix_rank(np.column_stack(blocks), tol=1e-8)


def formulas(operands):
    joined = st.recursive(
        st.sampled_from(operands),
        lambda part: st.builds("({} {} {})".format, part, st.sampled_from("++:*/"), part),
        max_leaves=4,
    )
    return st.builds("{}{}".format, joined, st.sampled_from(["", " - 1"]))


@quick(80)
@given(
    formulas(["x", "z", "f", "g", "b", "center(x)", "C(f, Sum)", "bs(z, df=4)"]),
    st.sampled_from([6, 12, 240]),
)
def test_spans_equal_patsys(right, rows):
    design = formula_design(f"y ~ {right}", FRAME[:rows])
    ours = np.column_stack([design.X, np.full(rows, design.layout.intercept)])
    theirs = patsy.dmatrix(right, FRAME[:rows])
    assert rank(ours) == rank(theirs) == rank(ours, theirs)
    named = dict(zip(theirs.design_info.column_names, theirs.T, strict=True))
    for name, column in zip(design.layout.columns, design.X.T, strict=True):
        assert name not in named or np.allclose(column, named[name])


CELLS = [
    st.floats(-5, 5) | st.sampled_from([np.nan, 0.0, 1.0]),
    st.integers(0, 3),
    st.floats(),
    st.sampled_from(["a", "b", " a", "A", "", None]),
    st.sampled_from([True, False, None]),
    st.sampled_from([1, 2.5, "1,5", pd.NA, True, pd.Timestamp("2020"), b"x", (1, 2), 10**30, [1]]),
    st.sampled_from([pd.Timestamp("2020"), pd.Timestamp("2021"), pd.NaT]),
]
CALLS = ["{}", "{}", "C({})", "poly({}, 2)", "ns({}, 2)", "bs({}, 4)", "scale({})", "log({})"]
CALLS += ["I({}^2)", "I({} > 1)", "C({}, Sum)", "cr({}, 3)", "offset({})"]


@st.composite
def frames(draw):
    rows = draw(st.integers(0, 8))
    columns = {"y": np.arange(rows, dtype=float)}
    for name in "uv":
        cells = draw(st.lists(draw(st.sampled_from(CELLS)), min_size=rows, max_size=rows))
        columns[name] = pd.Series(cells, dtype=object).infer_objects()
    frame = pd.DataFrame(columns)
    return frame.convert_dtypes() if draw(st.booleans()) and frame.u.dtype == "int64" else frame


@quick(200)
@given(frames(), formulas([call.format(name) for call in CALLS for name in "uv"]), frames())
def test_any_frame_and_formula(reload, encode, frame, right, other):
    design = or_own_error(formula_design, f"y ~ {right}", frame, env={})
    if design is not None:
        assert np.isfinite(design.X).all()
        assert design.X.shape == (design.kept.sum(), len(design.layout.columns))
        assert_allclose(design.y, frame.y[design.kept])
        again = encode(design, frame[design.kept][::-1], encoder=reload(design))
        assert_allclose(again.X[::-1], design.X, atol=1e-9)
        new = or_own_error(encode, design, other)
        assert new is None or new.X.shape == (len(other), design.X.shape[1])


PIECES = [
    *"xzfgby+++-*/:^()()[].,~|`'\"=<&!#\\ 012é\n\0",
    "poly(",
    "C(",
    "I(",
    "Q(",
    "offset(",
    "bs(",
]
PIECES += ["%in%", "np.", "lambda ", "TRUE", "df=", "Sum", "x)", "te(", "*x"]


@quick(500)
@given(
    st.sampled_from(["y ~ ", "y ~ x + ", "y ~ I(x", ""]),
    st.lists(st.sampled_from(PIECES), max_size=7),
)
def test_any_text(start, pieces):
    design = or_own_error(formula_design, start + "".join(pieces), FRAME, env={})
    assert design is None or np.isfinite(design.X).all()


DESIGN = formula_design(
    "y ~ poly(x, 2)*f + C(g, Sum) + ns(z, 2) + bs(x) + b + offset(log(z))", FRAME
)
JUNK = [
    None,
    True,
    -1,
    0,
    7,
    10**30,
    0.5,
    float("nan"),
    "",
    "x",
    "Q(",
    "Q('z')",
    "full",
    [],
    [[]],
    [0],
    {},
]
JUNK += [{"timestamp": "?"}, {"interval": [2, 1]}, {"a": 1}]


@quick(400)
@given(st.data())
def test_any_damage(data):
    holder = top = {"state": copy.deepcopy(encoder_to_dict(DESIGN.layout.encoder))}
    key = "state"
    for _ in range(data.draw(st.integers(0, 7))):
        if isinstance(holder[key], dict | list) and holder[key]:
            holder = holder[key]
            key = data.draw(
                st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder)))
            )
    if data.draw(st.booleans()):
        holder[key] = data.draw(st.sampled_from(JUNK))
    else:
        del holder[key]
    encoder = or_own_error(encoder_from_dict, top.get("state"))
    if encoder is not None:
        new = or_own_error(encoder.encode, FRAME, np.ones(DESIGN.X.shape[1], dtype=bool))
        assert new is None or (new.X.shape == DESIGN.X.shape and np.isfinite(new.X).all())
