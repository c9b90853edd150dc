import json
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from grpgmc import DataWarning
from grpgmc.design import row_values
from grpgmc.formula import encoder_from_dict, encoder_to_dict
from grpgmc.matrix_design import matrix_design

X = np.arange(18.0).reshape(6, 3) % 5
Y = np.arange(6.0)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"], index=list("uvwxyz"))
NEEDED = np.array([True, False, True])


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def test_a_clean_array_is_neither_copied_nor_mirrored():
    wide = np.ones((2000, 500))
    tracemalloc.start()
    design = matrix_design(wide[:, 0], wide)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert design.X is wide
    assert peak < wide.size / 4
    assert design.layout.columns[:2] == design.layout.terms[:2] == ("x0", "x1")


CONTAINERS = [
    np.array,
    np.ndarray.tolist,
    np.ma.masked_invalid,
    lambda x: np.ma.array(np.nan_to_num(x).astype("int8"), mask=np.isnan(x)),
    lambda x: np.where(np.isnan(x), None, x),
    pd.DataFrame,
    lambda x: pd.DataFrame(x).convert_dtypes(),
    lambda x: pl.DataFrame(x, orient="row").fill_nan(None),
    sparse.csr_matrix,
    sparse.coo_array,
]


@pytest.mark.parametrize("convert", CONTAINERS)
def test_containers_and_missing_entries(convert):
    assert_array_equal(dense(matrix_design(Y, convert(X)).X), X)
    holed = X.copy()
    holed[1, 2] = np.nan
    with pytest.warns(DataWarning, match="2 of 6 rows"):
        design = matrix_design([None, *Y[1:]], convert(holed), weights=[1, 1, 0, 1, 2, 3])
    assert_array_equal(dense(design.X), X[3:])
    assert_array_equal(np.c_[design.y, design.weights], [[3, 1], [4, 2], [5, 3]])
    assert (design.layout.n_dropped, list(design.index)) == (2, [3, 4, 5])
    assert not sparse.issparse(design.X) or isinstance(design.X, sparse.csc_array)
    assert_array_equal(
        dense(design.layout.encoder.encode(convert(holed), NEEDED).X), holed[:, NEEDED]
    )


def test_huge_finite_entries_and_one_predictor():
    assert matrix_design(Y, np.full(6, 1e308)).X.shape == (6, 1)


def test_named_weights_and_offset_are_not_predictors():
    design = matrix_design(Y, FRAME.assign(w=2, o=Y), weights="w", offset="o")
    assert design.layout.columns == ("a", "b", "c")
    assert_array_equal(design.layout.encoder.encode(FRAME.assign(o=-Y), NEEDED).offset, -Y)
    with pytest.raises(ValueError, match="Pass offset="):
        design.layout.encoder.encode(X, NEEDED)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": FRAME.assign(b="text")}, "column 'b' must be numeric.*use a formula"),
        ({"X": FRAME.astype({"b": "category"})}, "use a formula"),
        ({"X": FRAME.assign(b=np.inf)}, "column 'b' is infinite"),
        ({"X": sparse.csc_array(np.where(X == 4, np.inf, X))}, "'x0' is infinite"),
        ({"X": FRAME.set_axis(["a", "a", "c"], axis=1)}, "2 columns named 'a'"),
        ({"X": FRAME.assign(Intercept=1)}, "intercept of its own"),
        ({"X": X[:, :0]}, "no columns"),
        ({"X": X[:0], "y": []}, "no rows"),
        ({"X": X[None]}, "shape"),
        ({"X": X * 1j}, "complex"),
        ({"X": [[1, 2], [3]] * 3}, "one number or label in each row"),
        ({"X": None}, "must be an array"),
        ({"y": Y[:5]}, "5 values, but the data has 6 rows"),
        ({"y": pd.Series(Y)}, "index of y"),
        ({"y": Y + np.inf}, "infinite"),
        ({"y": list("ababab")}, "family='binomial'"),
        ({"y": list("abcabc"), "family": "binomial"}, "3 classes"),
        ({"y": np.ones(6), "family": "binomial"}, "only one class"),
        ({"y": Y / 5, "family": "binomial"}, "proportions.*weights"),
        ({"y": Y - 1, "family": "poisson"}, "includes -1"),
        ({"weights": Y - 1}, "not negative"),
        ({"weights": Y + np.inf}, "finite"),
        ({"weights": 0 * Y}, "all weights are zero"),
        ({"X": X, "weights": "w"}, "no column names"),
        ({"offset": Y - np.inf}, "offset is infinite"),
        ({"missing": "skip"}, "'raise' or 'fill'"),
        ({"y": [np.nan, *Y[1:]], "missing": "raise"}, "y: 1"),
    ],
)
def test_errors(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        matrix_design(**{"y": Y, "X": FRAME} | change)


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        ([0, 1], (0, 1)),
        (np.array([-1.0, 1.0]), (-1.0, 1.0)),
        (np.array([False, True]), (False, True)),
        (["no", "yes "], ("no", "yes ")),
        (pd.Categorical(["well", "ill"], ["unused", "well", "ill"]), ("well", "ill")),
    ],
)
def test_two_classes(y, classes):
    design = matrix_design(y, X[:2], family="binomial")
    assert_array_equal(design.y, [0, 1])
    assert repr(design.layout.classes) == repr(classes)


def test_other_responses():
    assert_array_equal(matrix_design(Y / 5, X, family="binomial", weights=Y + 5).y, Y / 5)
    assert_array_equal(matrix_design(Y / 2, X, family="poisson").y, Y / 2)
    assert_array_equal(matrix_design(Y > 2, X).y, [0, 0, 0, 1, 1, 1])


def test_new_rows_by_name_or_position():
    state = json.dumps(encoder_to_dict(matrix_design(Y, FRAME).layout.encoder))
    encoder = encoder_from_dict(json.loads(state))
    new = encoder.encode(FRAME[["c", "b", "a"]].assign(extra="?"), NEEDED)
    assert_array_equal(new.X, X[:, NEEDED])
    assert new.index.equals(FRAME.index)
    for row in (X[2], FRAME.iloc[2, ::-1]):
        assert_array_equal(encoder.encode(row, NEEDED).X, X[2:3, NEEDED])
    assert encoder.encode(X[:0], NEEDED).X.shape == (0, 2)
    with pytest.raises(ValueError, match="no column 'c'"):
        encoder.encode(FRAME[["a", "b"]], NEEDED)
    with pytest.raises(ValueError, match="2 columns, but the model was fitted on 3"):
        encoder.encode(X[:, :2], NEEDED)


def test_row_values():
    design = matrix_design(Y, FRAME, weights=Y)
    assert_array_equal(row_values(design, "a", "folds"), X[1:, 0])
    assert list(row_values(design, [None, *"pqpqp"], "folds")) == list("pqpqp")
    assert_array_equal(row_values(matrix_design(Y, X), FRAME.a, "folds"), X[:, 0])
    for values, message in [
        (FRAME.a[::-1], "index of folds"),
        ([1, 2, None, 1, 2, 1], "folds is missing in 1 rows.*'w'"),
        ([1, 2], "folds has 2 values"),
        ("fold", "no column 'fold'"),
    ]:
        with pytest.raises(ValueError, match=message):
            row_values(design, values, "folds")
