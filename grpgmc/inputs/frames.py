"""Frames and columns of polars, Arrow and other libraries, taken through narwhals."""

from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd


def foreign_frame(data: Any) -> nw.DataFrame[Any] | None:
    """Return the data as a narwhals frame, if it is a frame in memory."""
    if nw.dependencies.is_into_dataframe(data):
        return nw.from_native(data, eager_only=True)
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "column_names"):  # A record batch.
        return nw.from_arrow(data, backend="pyarrow")
    return None


def as_pandas(values: Any) -> Any:
    """Convert a column with its time zone and its categories' order. Anything else passes."""
    if isinstance(values, nw.Series):
        values = values.to_native()
    dtype = getattr(values, "dtype", None)
    if isinstance(dtype, pd.ArrowDtype) and dtype.type is pd.CategoricalDtype.type:
        values = getattr(values, "array", values).__arrow_array__()
    if isinstance(values, pd.Series | np.ndarray):
        return values
    if hasattr(values, "null_count") and hasattr(values, "type"):  # An Arrow array.
        return values.to_pandas(integer_object_nulls=True)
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
    if dtype.is_integer() and series.null_count():
        return pd.arrays.IntegerArray(series.fill_null(0).to_numpy(), series.is_null().to_numpy())
    return series.to_numpy()
