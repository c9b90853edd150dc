"""Columns give the same design in whichever library or dtype they come."""

import io
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest
from numpy.testing import assert_array_equal

from grpgmc import DataWarning
from grpgmc.design import row_values
from grpgmc.formula import formula_design
from grpgmc.inputs.columns import clean
from grpgmc.matrix_design import matrix_design

ROWS = np.arange(12)
CLEAN = pd.DataFrame({"y": np.sin(ROWS), "x": np.cos(ROWS)})
SHUFFLED = CLEAN.set_axis(ROWS * 5 % 12)


def csv(frame):
    return io.BytesIO(frame.to_csv().encode())


@pytest.mark.parametrize(
    "saved",
    [
        lambda: pd.read_csv(csv(CLEAN)),
        lambda: pd.read_csv(csv(pd.read_csv(csv(CLEAN)))),
        lambda: pd.read_csv(csv(CLEAN.set_index([ROWS // 2, ROWS % 2]))),
        lambda: pd.read_csv(csv(CLEAN.rename(index="car {}".format))),
        lambda: pl.read_csv(csv(CLEAN)),
        lambda: pl.read_csv(csv(CLEAN.set_index([ROWS // 2, ROWS % 2]))),
        lambda: pyarrow.csv.read_csv(csv(CLEAN)),
        lambda: pa.table(SHUFFLED),
        lambda: pa.table(SHUFFLED.rename_axis("id")),
        lambda: pa.table(SHUFFLED.rename_axis("id")).to_batches()[0],
        lambda: pl.from_arrow(pa.table(SHUFFLED)),
    ],
)
def test_a_saved_index_is_no_predictor(saved):
    layout = formula_design("y ~ .", saved()).layout
    assert layout.columns == ("x",)
    assert "saved index" in layout.notes[0]
    with pytest.raises(ValueError, match="saved index"):
        matrix_design("y", saved())


def test_nameless_columns_in_dask_by_name_and_elsewhere():
    data = pd.read_csv(csv(CLEAN))
    assert formula_design("y ~ .", dd.from_pandas(data, npartitions=2)).layout.columns == ("x",)
    with pytest.warns(DataWarning, match="had no name"):
        assert_array_equal(formula_design("y ~ `Unnamed: 0`", data).X[:, 0], ROWS)
    with pytest.warns(DataWarning, match="had no name"):
        assert formula_design("y ~ .", CLEAN.assign(**{"Unnamed: 2": ROWS})).X.shape == (12, 2)


@pytest.mark.parametrize(
    "convert",
    [
        lambda table: table,
        lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
        lambda table: {name: table[name] for name in table.column_names},
        pl.from_arrow,
    ],
)
def test_an_unordered_dictionary_is_sorted(convert):
    labels = pa.array(["yes", "no", "no"] * 4).dictionary_encode()
    data = convert(pa.table({"y": labels, "f": labels, "x": ROWS}))
    assert formula_design("y ~ x", data, family="binomial").layout.classes == ("no", "yes")
    assert formula_design("x ~ f", data).layout.references == {"f": "no"}
    assert matrix_design(labels, ROWS, family="binomial").layout.classes == ("no", "yes")


@pytest.mark.parametrize(
    ("first", "convert"),
    [
        (2**60, list),
        (2**60, lambda ids: pd.array(ids, "Int64")),
        (2**63, lambda ids: pd.array(ids, "UInt64")),
        (2**60, lambda ids: pd.array(ids, "int64[pyarrow]")),
        (2**60, pl.Series),
        (2**60, pa.array),
        (2**100, lambda ids: pl.Series(ids, dtype=pl.Int128)),
        (2**70, lambda ids: [key and Decimal(key) for key in ids]),
        (2**70, lambda ids: pl.Series([key and Decimal(key) for key in ids])),
        (2**70, lambda ids: pa.array([key and Decimal(key) for key in ids])),
    ],
)
def test_long_identifiers_stay_apart(first, convert):
    codes = ROWS[1:] % 3
    ids = convert([None, *(first + int(code) for code in codes)])
    data = {"y": CLEAN.y, "x": CLEAN.x, "id": ids}
    options = {"weights": ROWS > 0, "row_groups": "id"}
    design = formula_design("y ~ 0 + C(id)", data, **options)
    assert design.layout.columns[1] == f"C(id)[{first + 1}]"
    assert_array_equal(design.X, np.eye(3)[codes])
    assert_array_equal(design.layout.encoder.encode(data, [True] * 3).X[1:], design.X)
    assert_array_equal(design.take(np.arange(4)).X, design.X[:4])
    assert_array_equal(formula_design("y ~ I(id % 4)", data, **options).X[:, 0], codes)
    expected = pd.factorize(codes)[0]
    assert_array_equal(design.row_groups, expected)
    assert_array_equal(matrix_design("y", data, **options).row_groups, expected)
    assert_array_equal(pd.factorize(row_values(design, "id", "folds"))[0], expected)


def test_identifiers_that_were_read_as_floats_are_refused():
    data = CLEAN.assign(id=(2**60 + ROWS) * 1.0, cells=10.0 ** (ROWS % 3 + 16))
    assert formula_design("y ~ C(cells)", data).X.shape == (12, 2)
    for read in (
        lambda: formula_design("y ~ C(id)", data),
        lambda: formula_design("y ~ x", data, row_groups="id"),
        lambda: row_values(formula_design("y ~ x", data), "id", "folds"),
    ):
        with pytest.raises(ValueError, match="too long for float64"):
            read()


@pytest.mark.parametrize(
    "convert",
    [
        lambda d: d.astype(pd.SparseDtype(float, 0.0)),
        lambda d: d.astype(pd.SparseDtype(int, 1)),
        lambda d: d.astype(np.float16),
        lambda d: d.astype("uint8[pyarrow]"),
        lambda d: d.astype(pd.ArrowDtype(pa.decimal128(30, 2))),
        lambda d: pl.from_pandas(d).cast(pl.Int128),
        lambda d: pl.from_pandas(d).cast(pl.UInt128),
        lambda d: pl.from_pandas(d).cast(pl.Decimal(20, 2)),
        lambda d: pa.table(d.astype(np.float16)),
    ],
)
def test_numbers_of_rare_dtypes(convert):
    clean = pd.DataFrame({"y": ROWS, "x": ROWS % 3, "w": ROWS % 2 + 1, "g": ROWS // 4})
    data = convert(clean)
    options = {"weights": "w", "row_groups": "g"}
    for design in (formula_design("y ~ .", data, **options), matrix_design("y", data, **options)):
        assert_array_equal(np.c_[design.y, design.X, design.weights, design.row_groups], clean)
        assert_array_equal(design.layout.encoder.encode(data, [True]).X, design.X)
        assert_array_equal(row_values(design, data["g"], "folds"), clean.g)


@pytest.mark.parametrize("values", [[True, False, False], ["b", None, "a"]])
def test_sparse_labels(values):
    dense = CLEAN.assign(v=values * 4)
    thin = CLEAN.assign(v=pd.arrays.SparseArray(dense.v.to_numpy()))
    assert_array_equal(*(formula_design("y ~ v", d, missing="fill").X for d in (dense, thin)))


def test_the_nuls_that_pad_a_field_are_no_part_of_its_level():
    column = clean(["a", "a\0\0", "a \0 ", "\0", "a\0b"], "f")
    assert column.levels == ("a", "a\0b")
    assert column.values.tolist() == [0, 0, 0, -1, 1]
