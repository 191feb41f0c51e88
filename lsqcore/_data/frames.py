"""Data frames and series, which narwhals reads whatever their library."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._core import limits
from .._core.types import Data
from .dates import Dates
from .labels import Text

# What is certain to be no data frame, so that narwhals need not be imported to ask.
PLAIN = (np.ndarray, np.generic, list, tuple, range, Mapping, float, int, complex)


def is_instance(value: object, library: str, *classes: str) -> bool:
    """`isinstance` for the classes of a library, which is not imported just to ask."""
    module = sys.modules.get(library)
    return module is not None and isinstance(value, tuple(getattr(module, c, ()) for c in classes))


def as_frame(name: str, value: Data) -> Any:
    """A narwhals data frame or series, or None if the value is neither."""
    if value is None or isinstance(value, PLAIN):
        return None
    import narwhals as nw

    if is_instance(value, "dask.dataframe", "DataFrame", "Series"):
        value = value.compute()
    frame = nw.from_native(_wrappable(value), allow_series=True, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(f"{name} is a lazy frame; collect it first")
    return frame if isinstance(frame, nw.DataFrame | nw.Series) else None


def _wrappable(value: Data) -> Data:
    """Containers that narwhals does not know, as relatives that it does."""
    if is_instance(value, "pyarrow", "RecordBatch"):
        return sys.modules["pyarrow"].Table.from_batches([value])
    if is_instance(value, "pyarrow", "Array"):
        return sys.modules["pyarrow"].chunked_array([value])
    if is_instance(value, "pandas", "Index") or is_instance(
        value, "pandas.api.extensions", "ExtensionArray"
    ):
        return sys.modules["pandas"].Series(value)
    if is_instance(value, "xarray", "DataArray") and value.ndim == 2:
        return value.to_pandas() if value.dims[1] in value.indexes else value
    return value


def is_pandas_matrix(value: Data) -> bool:
    """Whether a value is from pandas, of one numeric type, and quickest taken whole."""
    if not is_instance(value, "pandas", "DataFrame", "Series"):
        return False
    kinds = set(value.dtypes.tolist()) if value.ndim == 2 else {value.dtype}
    kind = kinds.pop() if len(kinds) == 1 else None
    if not isinstance(kind, np.dtype) or kind.kind not in "biuf":
        return False
    if 8 * value.size <= limits.SMALL_FRAME_BYTES:
        return True
    head = value.iloc[:1]  # A large one must be a single block, which is viewed and not copied.
    return np.may_share_memory(head.to_numpy(), head.to_numpy())


def from_series(series: Any) -> Any:
    """A narwhals series as an array, as `Text`, or as `Dates` if it has a time zone."""
    import narwhals as nw

    dtype = series.dtype
    if dtype == nw.Decimal:  # Floats would merge labels.
        return np.array(series.to_list(), object)
    if dtype.is_numeric() or dtype == nw.Boolean:
        array = series.to_numpy()
        if dtype.is_integer() and array.dtype.kind == "f":  # It has nulls.
            if not (abs(array) >= np.float64(2**53)).any():
                return series.cast(nw.Float64).to_numpy()
            whole = series.fill_null(0).to_numpy().astype(object)
            return np.where(np.isnan(array), np.array(None), whole)
        return series.cast(nw.Float64).to_numpy() if array.dtype.kind == "O" else array
    if dtype == nw.Datetime and dtype.time_zone is not None:
        instants = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        zone = getattr(getattr(series.to_native(), "dtype", None), "tz", dtype.time_zone)
        return Dates(instants.to_numpy(), zone)
    if dtype == nw.Object or dtype.is_temporal() or dtype == nw.Unknown:
        return series.to_numpy()
    return Text(series)
