"""Data frames and series, which narwhals reads whatever their library."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from .._core import limits
from .._core.types import Array, Data
from .dates import Dates
from .labels import Text

# Integers from this size on are not all float64 numbers.
LONG_INTEGER = 2**53
# What is certain to be no data frame, so that narwhals need not be imported to ask.
PLAIN = (np.ndarray, list, tuple, float, int, np.generic, range, complex, Mapping)


def is_instance(value: object, library: str, *classes: str) -> bool:
    """`isinstance` for the classes of a library, which is not imported just to ask."""
    kind: type = type(value)
    return library in sys.modules and _is_subclass(kind, library, classes)


@lru_cache(maxsize=256)
def _is_subclass(kind: type, library: str, classes: tuple[str, ...]) -> bool:
    return issubclass(kind, tuple(getattr(sys.modules[library], name, ()) for name in classes))


def loaded(value: Data) -> Data:
    """A Dask collection as what it computes to, which may be masked or sparse; else the value."""
    if isinstance(value, PLAIN):
        return value
    lazy = is_instance(value, "dask.array", "Array")
    lazy = lazy or is_instance(value, "dask.dataframe", "DataFrame", "Series")
    return value.compute() if lazy else value


def as_frame(name: str, value: Data) -> Any:
    """A narwhals data frame or series, or None if the value is neither."""
    if value is None or isinstance(value, PLAIN):
        return None
    import narwhals as nw

    frame = nw.from_native(_wrappable(value), allow_series=True, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(f"{name} is a lazy frame; collect it first")
    return frame if isinstance(frame, nw.DataFrame | nw.Series) else None


def _wrappable(value: Data) -> Data:
    """Containers that narwhals does not know, as relatives that it does."""
    if is_instance(value, "pyarrow", "RecordBatch"):
        value = sys.modules["pyarrow"].Table.from_batches([value])
    if is_instance(value, "pyarrow", "Table"):  # pandas leaves its unnamed index in a column.
        indexes = (value.schema.pandas_metadata or {}).get("index_columns", ())
        hidden = [name for name in value.column_names if name.startswith("__") and name in indexes]
        return value.drop_columns(hidden)
    if is_instance(value, "pyarrow", "Array"):
        return sys.modules["pyarrow"].chunked_array([value])
    if is_instance(value, "pandas", "Index") or is_instance(
        value, "pandas.api.extensions", "ExtensionArray"
    ):
        return sys.modules["pandas"].Series(value)
    if is_instance(value, "xarray", "DataArray") and value.ndim == 2:
        return value.to_pandas() if value.dims[1] in value.indexes else value
    return value


def whole_matrix(value: Data, copy: bool = False) -> Array | None:
    """The values of a pandas or Polars object as one array, if that loses nothing about a column.

    This is much quicker than taking the columns one by one. Without leave to `copy`, the result is
    None for a frame of several types, and for a large one that is not one block of memory.
    """
    if isinstance(value, PLAIN):
        return None
    if is_instance(value, "pandas", "Series"):
        return value.to_numpy() if _is_numeric(value.dtype) else None
    if is_instance(value, "polars", "DataFrame"):
        kinds: set[Any] = set(map(type, value.dtypes))  # Classes are quicker to hash.
        m, n = value.shape
        if not copy and m > max(limits.VIEWED_ROWS, limits.VIEWED_ROWS_PER_COLUMN * n):
            return None
        one_type = len(kinds) == 1 and all(kind.is_float() for kind in kinds)
        doubles = all(kind.is_integer() or str(kind) == "Float64" for kind in kinds)
        doubles = doubles and any(kind.is_float() for kind in kinds)
    elif is_instance(value, "pandas", "DataFrame"):
        m, n = value.shape
        if m * n <= limits.FEW_OBJECTS and _is_one_block(value):
            array = value.to_numpy()
            return array if _is_numeric(array.dtype) else None
        kinds = set(value.dtypes.tolist())
        one_type = len(kinds) == 1 and all(map(_is_numeric, kinds))
        doubles = all(_is_numeric(k) and (k.kind in "iu" or k == np.float64) for k in kinds)
    else:
        return None
    if one_type:
        small = 8 * m * n <= limits.SMALL_FRAME_BYTES
        viewed = not (copy or small) and hasattr(value, "iloc") and _is_one_block(value.iloc[:1])
        return value.to_numpy() if copy or small or viewed else None
    if not (copy and doubles and m * n):
        return None
    array = value.to_numpy()
    return array if max(-array.min(), array.max()) < LONG_INTEGER else None


def without_names(value: Data) -> Data:
    """A frame as one matrix, if that loses only its labels; otherwise the value itself."""
    is_pandas = is_instance(value, "pandas", "DataFrame") and value.columns.is_unique
    if not (is_pandas or is_instance(value, "polars", "DataFrame")):
        return value
    matrix = whole_matrix(value, copy=True)
    return value if matrix is None else matrix


def _is_numeric(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _is_one_block(frame: Any) -> bool:
    return np.may_share_memory(frame.to_numpy(), frame.to_numpy())


def column_labels(frame: Any) -> list[Any]:
    labels = frame.columns
    return labels if type(labels) is list else labels.tolist()


def split_frame(name: str, value: Data) -> tuple[int, list[Any], list[Any]] | None:
    """The height, the labels and the columns of a data frame, or None for anything else.

    A column is an array if that is how it is stored, and otherwise a narwhals series. Wrapping a
    column takes several times as long as viewing it.
    """
    if is_instance(value, "pandas", "DataFrame"):
        labels, views = column_labels(value), [whole_matrix(series) for _, series in value.items()]
    elif is_instance(value, "polars", "DataFrame"):
        labels, views = column_labels(value), list(map(_polars_view, value.get_columns()))
    elif (frame := as_frame(name, value)) is None or len(frame.shape) == 1:
        return None
    else:
        return len(frame), frame.columns, list(frame.iter_columns())
    if all(view is not None for view in views):
        return len(value), labels, views
    frame = as_frame(name, value)
    pairs = zip(labels, views, strict=True)
    return len(value), labels, [frame.get_column(k) if v is None else v for k, v in pairs]


def _polars_view(series: Any) -> Array | None:
    polars = sys.modules["polars"]
    is_number = type(series.dtype) in (polars.Float64, polars.Float32, polars.Int64, polars.Int32)
    is_viewed = is_number and not series.null_count() and series.n_chunks() == 1
    return series.to_numpy() if is_viewed else None


def from_series(series: Any) -> Any:
    """A narwhals series as an array, as `Text`, or as `Dates` if it has a time zone."""
    import narwhals as nw

    if (array := whole_matrix(series.to_native())) is not None:
        return array
    dtype = series.dtype
    if dtype.is_nested():
        raise TypeError(f"the column {series.name!r} holds {dtype}; give each value its own column")
    if dtype in (nw.Decimal, nw.Int128, nw.UInt128):  # Floats would merge labels.
        return np.array(series.to_list(), object)
    if dtype.is_numeric() or dtype == nw.Boolean:
        array = series.to_numpy()
        if dtype.is_integer() and array.dtype.kind == "f":  # It has nulls.
            if not (abs(array) >= np.float64(LONG_INTEGER)).any():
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
