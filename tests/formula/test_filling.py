"""missing="fill", and the means that stand in for unseen levels."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import grpgmc
from grpgmc import DataWarning
from grpgmc.formula import formula_design
from grpgmc.matrix_design import matrix_design


@pytest.fixture
def gappy(frame):
    rows = frame.index
    return frame.assign(x=frame.x.mask(rows % 3 == 0), f=frame.f.mask(rows % 5 == 0))


@pytest.mark.parametrize("term", ["x", "ns(x, 3)", "C(f, Sum)", "exp(x)"])
def test_a_term_is_built_where_observed_and_filled_with_its_means(gappy, encode, reload, term):
    design = formula_design(f"y ~ {term}", gappy, missing="fill", weights=gappy.k + 1)
    with pytest.warns(DataWarning):
        observed = formula_design(f"y ~ {term}", gappy, weights=gappy.k + 1)
    expected = np.tile(np.average(observed.X, 0, observed.weights), (120, 1))
    expected[observed.kept] = observed.X
    assert_allclose(design.X, np.c_[expected, ~observed.kept], atol=1e-12)
    layout = design.layout
    assert (layout.columns[-1], set(layout.terms)) == (f"{term}[missing]", {term})
    assert layout.indicators == (expected.shape[1],)
    assert_allclose(encode(design, gappy[:4], encoder=reload(design)).X, design.X[:4], atol=1e-12)
    assert_allclose(layout.encoder.encode_term(term, design.variables), design.X, atol=1e-12)


@pytest.mark.parametrize("term", ["x:z", "x:g", "x:z:g"])
def test_in_an_interaction_a_missing_factor_takes_its_mean(gappy, encode, reload, term):
    design = formula_design(f"y ~ {term}", gappy, missing="fill", weights=gappy.k + 1)
    mean = np.average(gappy.x.dropna(), weights=gappy.k[gappy.x.notna()] + 1)
    whole = formula_design(f"y ~ {term}", gappy.fillna({"x": mean}))
    assert_allclose(design.X, np.c_[whole.X, gappy.x.isna()], atol=1e-12)
    assert design.layout.columns[-1] == f"{term}[missing]"
    assert_allclose(encode(design, gappy[:4], encoder=reload(design)).X, design.X[:4], atol=1e-12)


@pytest.mark.parametrize("formula", ["y ~ x*z", "y ~ x*g*z", "y ~ x*C(f, Sum)", "y ~ poly(x, 2)*z"])
@pytest.mark.parametrize("partitions", [0, 2])
def test_shifting_an_incomplete_variable_changes_no_interaction(gappy, formula, partitions):
    data = gappy.assign(y=gappy.y + 3 * gappy.x.fillna(0) * (gappy.z + (gappy.f == gappy.f[1])))
    predictions = []
    for shift in (0, 2000):
        moved = data.assign(x=data.x + shift)
        rows = dd.from_pandas(moved, npartitions=partitions) if partitions else moved
        fit = grpgmc.fit(formula, rows, missing="fill", lam=0.02, tol=1e-10)
        assert any(":" in term for term in fit.selected)
        predictions.append(fit.predict(moved.assign(z=moved.z.mask(moved.index % 7 == 0))))
    assert_allclose(*predictions, atol=1e-6)


def test_an_indicator_that_repeats_a_parents_is_not_called_collinear(gappy):
    assert "Collinear" not in str(grpgmc.fit("y ~ x*z", gappy, missing="fill", lam=0.01).summary())


def test_a_missing_level_is_a_level(gappy, encode, reload):
    design = formula_design("y ~ f*g + I(x > 0)", gappy, missing="fill")
    named = gappy.assign(f=gappy.f.fillna("z"), v=np.select([gappy.x > 0, gappy.x <= 0], [1, 0], 2))
    assert_array_equal(design.X, formula_design("y ~ f*g + C(v)", named).X)
    assert (design.layout.columns[2], design.layout.indicators) == ("f[T.(missing)]", ())
    assert_array_equal(encode(design, gappy[:1], encoder=reload(design)).X, design.X[:1])


def test_the_line_has_the_indicator_and_the_curve_is_zero(gappy):
    design = formula_design("y ~ s(x)", gappy, missing="fill")
    assert (design.layout.terms[:3], design.layout.indicators) == (("x", "x", "s(x)"), (1,))
    assert not design.X[gappy.x.isna(), 2:].any()
    assert_allclose(
        design.X[gappy.x.notna(), 2:], formula_design("y ~ s(x)", gappy.dropna(subset="x")).X[:, 1:]
    )


def test_what_was_complete_gets_its_means(frame, encode):
    design = formula_design("y ~ log(z) + f*x", frame, missing="fill")
    new = {"z": None, "f": None, "x": np.nan}
    assert_allclose(encode(design, new).X[0], design.X.mean(axis=0))


def test_an_empty_column_and_a_missing_response(gappy):
    data = gappy.assign(v=np.nan, y=gappy.y.mask(gappy.index == 1))
    with pytest.warns(DataWarning, match=r"1 of 120 rows have missing values \(y: 1\)"):
        design = formula_design("y ~ s(.)", data, missing="fill")
    assert_array_equal(design.X[:, -2:], np.tile([0, 1], (119, 1)))


def test_the_default_refuses_to_drop_most_rows(frame):
    data = frame.assign(x=frame.x.mask(frame.index > 58))
    for build in (
        lambda **o: formula_design("y ~ x", data, **o),
        lambda **o: matrix_design(data.y, data.x, **o),
    ):
        with pytest.raises(ValueError, match=r"x: 61.*missing='fill'.*missing='drop'"):
            build()
        with pytest.warns(DataWarning):
            assert len(build(missing="drop").y) == 59
    with pytest.warns(DataWarning):
        assert len(formula_design("x ~ y", data).y) == 59


@pytest.mark.parametrize("container", [np.array, sparse.csr_array, sparse.dok_array, pd.DataFrame])
def test_matrices(reload, container):
    X = np.array([[1, 0, np.nan], [np.nan, 2, 4], [4, 0, 0], [0, 6, np.nan]])
    rows = container(np.tile(X, (10, 1)))
    design = matrix_design(np.arange(40), rows, missing="fill", weights=[1, 1, 2, 1] * 10)
    expected = np.array(
        [[1, 0, 4 / 3, 0, 1], [9 / 4, 2, 4, 1, 0], [4, 0, 0, 0, 0], [0, 6, 4 / 3, 0, 1]]
    )
    layout, dense = design.layout, lambda X: sparse.csr_array(X).toarray()
    assert_allclose(dense(design.X)[:4], expected)
    assert (layout.indicators, layout.terms[3:]) == ((3, 4), layout.columns[0:3:2])
    X[0, 1], expected[0, 1] = np.nan, 8 / 5
    for needed in ([1, 1, 1, 1, 1], [0, 1, 0, 0, 1], [0, 0, 0, 0, 0]):
        needed = np.array(needed, dtype=bool)
        assert_allclose(dense(reload(design).encode(container(X), needed).X), expected[:, needed])


def test_an_unseen_level_gets_its_terms_means(frame, encode, reload):
    design = formula_design("y ~ f*x + C(k, Helmert)", frame, weights="z")
    means, new = np.average(design.X, 0, frame.z), frame[:2].assign(f=["new", frame.f[1]], k=9)
    expected = np.where([[1, 1, 0, 1, 1, 1, 1, 1], [0, 0, 0, 0, 0, 1, 1, 1]], means, design.X[:2])
    assert_allclose(encode(design, new, encoder=reload(design), unseen="mean").X, expected)
    with pytest.raises(ValueError, match="unseen='mean'"):
        encode(design, new)
    with pytest.raises(ValueError, match="unseen must be"):
        encode(design, new, unseen="zero")


def test_notes_on_a_rare_reference_and_on_what_dropping_made_constant(frame):
    data = frame.assign(
        f=frame.f.mask(frame.index == 0, "_"), x=frame.x.where(frame.b | (frame.k > 0))
    )
    with pytest.warns(DataWarning):
        notes = formula_design(
            "y ~ f + x + v",
            data.assign(x=data.x.mask(data.index == 0, 1), v=lambda d: d.x.isna() * 1),
        ).layout.notes
    assert "f = _ (1 row)" in notes[0]
    assert notes[1].endswith("dropped for missing values: v.")


@pytest.mark.parametrize("gaps", [1, 9, 10])
@pytest.mark.parametrize("term", ["x", "f", "C(f, Sum)", "x:z", "f:g", "s(x)", "I(x > 0)"])
def test_gaps_get_a_column_only_from_ten_rows(frame, encode, term, gaps):
    lacking = np.isin(frame.index, np.arange(gaps) * 12)
    data = frame.assign(x=frame.x.mask(lacking), f=frame.f.mask(lacking))
    design = formula_design(f"y ~ {term}", data, missing="fill")
    streamed = formula_design(f"y ~ {term}", dd.from_pandas(data, npartitions=3), missing="fill")
    assert streamed.layout.columns == design.layout.columns
    assert any("missing" in name for name in design.layout.columns) == (gaps == 10)
    assert_allclose(encode(streamed, data).X, design.X, atol=1e-9)
    if gaps < 10 and term != "x:z":
        assert_allclose(design.X[0], design.X[~lacking].mean(axis=0), atol=1e-12)


def test_gaps_in_a_matrix_get_a_column_only_from_ten_rows(frame):
    X = frame[["x", "z"]].mask(np.c_[frame.index < 9, frame.index < 10])
    design = matrix_design(frame.y, X, missing="fill", weights=np.full(120, 3))
    assert design.layout.columns == ("x", "z", "z[missing]")
    assert_allclose(design.X[:, :2], X.fillna(X.mean()))
