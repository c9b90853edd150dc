import operator
import pickle
import subprocess
import sys

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from grpgmc import DataWarning
from grpgmc.design import row_values
from grpgmc.formula import encoder_to_dict, formula_design

FORMULA = (
    "y ~ poly(far, 3) + bs(x, 6) + ns(scale(z), 3):f + C(k) + g + b + cr(z, 3) + offset(log(z))"
)


def in_parts(*parts):
    return dd.from_map(lambda place: parts[place], range(len(parts)), meta=parts[0].iloc[:0])


def gather(partitions):
    """Return the stacked X, and the positions, y, weights, offset and `k` of all rows."""

    def summarise(design, positions):
        folds = row_values(design, "k", "folds")
        return [(design.X, np.c_[positions, design.y, design.weights, design.offset, folds])]

    return map(np.vstack, zip(*partitions.reduce(summarise, operator.add), strict=True))


def check_against_memory(frame):
    data = frame.assign(far=frame.x + 1e9, w=np.arange(120) % 7)
    data.loc[118, "f"], data.loc[[1, 50], "x"], data.loc[60:69, "y"] = "late", np.nan, np.nan
    with pytest.warns(DataWarning) as in_memory:
        design = formula_design(FORMULA, data, weights="w")
    parts = in_parts(
        data[:0], data[:2], data[2:60], data[60:70], data[:0], data[70:110], data[110:]
    )
    with pytest.warns(DataWarning) as streamed:
        partitions = formula_design(FORMULA, parts, weights="w")
    assert [str(w.message) for w in streamed if w.category is DataWarning] == [
        str(in_memory[0].message)
    ]
    assert partitions.layout.columns == design.layout.columns
    assert partitions.layout.n_dropped == design.layout.n_dropped
    X, rest = gather(partitions)
    assert_allclose(X, design.X, atol=1e-6)
    expected = [np.arange(len(X)), design.y, design.weights, design.offset, data.k[design.kept]]
    assert_array_equal(rest, np.column_stack(expected))


def test_partitions_agree_with_memory(frame):
    check_against_memory(frame)


def test_the_layout_holds_no_rows():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(20_000, 2)), columns=["y", "x"])
    layout = formula_design("y ~ s(x) + I(x > 0)", dd.from_pandas(rows, npartitions=4)).layout
    assert len(pickle.dumps(layout)) < 20_000  # A column of the rows takes 160,000.


def test_on_a_cluster(frame):
    from distributed import Client

    options = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp"}
    with Client(processes=False, n_workers=1, threads_per_worker=1, **options):
        check_against_memory(frame)


def test_unknown_categoricals(frame):
    data = frame.sort_values("f")
    parts = dd.from_pandas(data.reset_index(drop=True), npartitions=4).astype({"f": "category"})
    assert not parts.f.cat.known
    X, _ = gather(
        formula_design("y ~ f + f.cat.codes", parts, weights="z", offset="x", reserved=["k"])
    )
    assert_array_equal(X, formula_design("y ~ f + f.cat.codes", data.astype({"f": "category"})).X)


def test_knots_are_exact_in_a_few_passes_over_slices():
    rng, reads = np.random.default_rng(0), []
    x = np.concatenate(
        [1e9 + rng.normal(size=250_000), rng.standard_cauchy(80_000), np.zeros(9999)]
    )
    data = pd.DataFrame({"x": rng.permutation(x), "y": 1.0})

    def read(place):
        reads.append(place)
        return data[place::2]

    partitions = formula_design("y ~ bs(x, 12)", dd.from_map(read, [0, 1], meta=data[:0]))
    (constants,) = encoder_to_dict(partitions.layout.encoder)["constants"].values()
    assert_allclose(constants["knots"], np.quantile(x, np.arange(11) / 10), rtol=1e-15)
    assert reads.count(0) <= 7
    assert partitions.reduce(lambda design, _: len(design.y), max) == 100_000


def test_only_used_columns_are_read(frame, tmp_path):
    frame.to_parquet(tmp_path / "rows.parquet")
    with dask.config.set(scheduler="synchronous"):
        partitions = formula_design("y ~ f", dd.read_parquet(tmp_path), reserved=["k"])
        assert partitions.reduce(lambda design, _: set(design.data), operator.or_) == {
            "y",
            "f",
            "k",
        }


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("b ~ x", {"family": "binomial"}, "only with family='gaussian'"),
        ("y ~ x", {"weights": np.ones(120)}, "name of one of its columns"),
        ("y ~ I(x - x.mean())", {}, "depends on other rows"),
        ("y ~ I(k - k.mean())", {}, "depends on other rows"),
        ("I(y - y.mean()) ~ x", {}, "depends on other rows"),
        ("y ~ bs(x, knots=[x.median()])", {}, "cannot depend on a column"),
        ("y ~ log(k)", {}, "-inf"),
        ("y ~ x", {"weights": "w"}, "no column 'w'"),
    ],
)
def test_refusals(frame, formula, options, message):
    parts = in_parts(*(part for _, part in frame.groupby("k")))
    with pytest.raises((ValueError, TypeError), match=message):
        formula_design(formula, parts, **options)


def test_slow_imports_wait_until_needed():
    code = (
        "import sys; from grpgmc.formula import formula_design;"
        "formula_design('y ~ poly(x, 2)', {'y': [1, 2, 4], 'x': [1, 2, 3]});"
        "sys.exit(bool({'dask', 'polars', 'scipy.interpolate'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
