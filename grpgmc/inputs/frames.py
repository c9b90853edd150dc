"""Frames and columns of polars, Arrow and other libraries, taken through narwhals."""

from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

type Native = Any  # A frame or a column of whichever library.


def foreign_frame(data: Native) -> nw.DataFrame[Native] | None:
    """Return the data as a narwhals frame, if it is a frame in memory."""
    if nw.dependencies.is_into_dataframe(data):
        return nw.from_native(data, eager_only=True)
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "column_names"):  # A record batch.
        return nw.from_arrow(data, backend="pyarrow")
    return None


def arrow_index(data: Native) -> list[str]:
    """Return the columns of an Arrow table in which pandas has stored its index."""
    columns = _notes_of_pandas(data).get("index_columns", ())
    return [name for name in columns if isinstance(name, str)]


def foreign_column(frame: nw.DataFrame[Native], name: str) -> Native:
    """Return a column. A categorical of pandas, or a factor of R, keeps its order in Arrow."""
    column = frame[name].to_native()
    if frame.implementation.is_pyarrow() and frame[name].dtype == nw.Categorical:
        notes = _notes_of_pandas(frame).get("columns", ())
        is_declared = any((c["name"], c["pandas_type"]) == (name, "categorical") for c in notes)
        if is_declared or b"r" in (frame.to_native().schema.metadata or ()):
            return column.to_pandas().array
    return column


def _notes_of_pandas(data: Native) -> dict[str, Native]:
    is_arrow = isinstance(data, nw.DataFrame) and data.implementation.is_pyarrow()
    return (data.to_native().schema.pandas_metadata or {}) if is_arrow else {}


def as_pandas(values: Native) -> Native:
    """Convert a column with its time zone and its categories' order. Anything else passes."""
    if isinstance(values, nw.Series):
        values = values.to_native()
    dtype = getattr(values, "dtype", None)
    if isinstance(dtype, pd.ArrowDtype) and dtype.type is pd.CategoricalDtype.type:
        values = pd.Series(values).array.__arrow_array__()
    if isinstance(dtype, pd.SparseDtype):
        return np.asarray(values)
    if isinstance(values, pd.Series | np.ndarray):
        return values
    if hasattr(values, "null_count") and hasattr(values, "type"):  # An Arrow array.
        series = values.to_pandas(integer_object_nulls=True)
        if isinstance(series.dtype, pd.CategoricalDtype) and not series.cat.ordered:
            # A dictionary lists its values as they first came, which depends on the rows' order.
            return series.cat.reorder_categories(series.cat.categories.sort_values())
        return series
    if not nw.dependencies.is_into_series(values):
        return values
    series = nw.from_native(values, series_only=True)
    dtype = series.dtype
    if isinstance(dtype, nw.Enum):
        return pd.Categorical(series.to_numpy(), list(dtype.categories), ordered=True)
    if isinstance(dtype, nw.Categorical):
        return pd.Categorical(series.to_numpy())
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        return pd.to_datetime(series.to_numpy(), utc=True).tz_convert(dtype.time_zone)
    if isinstance(dtype, nw.Int128 | nw.UInt128):  # numpy has no such type.
        return np.array(series.to_list(), dtype=object)
    if dtype.is_integer() and series.null_count():
        return pd.arrays.IntegerArray(series.fill_null(0).to_numpy(), series.is_null().to_numpy())
    return series.to_numpy()
