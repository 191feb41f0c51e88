"""Columns with names: one view of arrays, sparse matrices, series, mappings and data frames."""

from __future__ import annotations

import copy
import sys
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from .._core import limits
from .._core.threads import run, slices
from .._core.types import Array, Data, Floats, Indices
from .arrays import REAL, as_matrix, as_real, is_sparse, pick
from .checks import describe, find_fault, require_finite
from .labels import Text, is_missing


def is_frame(value: Data) -> bool:
    """Whether a value is for narwhals, which is imported only then."""
    if value is None or isinstance(value, (np.ndarray, list, tuple, Mapping, float, int)):
        return False
    import narwhals as nw

    return isinstance(
        nw.from_native(value, allow_series=True, pass_through=True),
        nw.DataFrame | nw.LazyFrame | nw.Series,
    )


def is_pandas_matrix(value: Data) -> bool:
    """Whether a value is from pandas, of one numeric type, and quickest taken whole."""
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(value, (pandas.DataFrame, pandas.Series)):
        return False
    kinds = set(value.dtypes.tolist()) if value.ndim == 2 else {value.dtype}
    if len(kinds) != 1 or not kinds <= REAL:
        return False
    if 8 * value.size <= limits.SMALL_FRAME_BYTES:
        return True
    head = value.iloc[:1]  # A large one must be a single block, which is viewed and not copied.
    return np.may_share_memory(head.to_numpy(), head.to_numpy())


def as_column(name: str, value: Data) -> Any:
    """One column of any kind, as an array or as `Text`."""
    table = Table(name, value)
    if len(table.names) != 1:
        raise ValueError(f"{name} must be one column, not {len(table.names)}")
    return table.column(0)


def by_name(name: str, value: Data, names: Sequence[str], complete: bool = True) -> Data:
    """A mapping, or a pandas series labelled with text, as a list in the order of `names`."""
    labelled = isinstance(value, Mapping) or (hasattr(value, "iloc") and value.ndim == 1)
    if not (labelled and any(isinstance(key, str) for key in value.keys())):  # noqa: SIM118
        return value
    for key in value.keys():  # noqa: SIM118
        if names.count(key) != 1:
            raise ValueError(f"{name} names {key!r}, which is not exactly one of {list(names)}")
    if complete and len(value) < len(names):
        raise ValueError(f"{name} must name every one of {list(names)}")
    return [value.get(key, 0) for key in names]


def require_same_index(**named: Data) -> None:
    """Rows are matched by position, which is a trap if pandas indexes say otherwise."""
    indexed = [(name, v.index) for name, v in named.items() if hasattr(v, "iloc")]
    for name, index in indexed[1:]:
        if len(index) == len(indexed[0][1]) and not index.equals(indexed[0][1]):
            raise ValueError(
                f"the indexes of {indexed[0][0]} and {name} disagree; align them, "
                "or pass arrays to match rows by position"
            )


class Table:
    """The columns of an argument, read without a copy and converted only when they are used.

    Attributes
    ----------
    names : the columns' names, or made-up ones
    named : whether they are real, so that other tables are matched to this one by name
    vector : whether the argument had one axis
    """

    def __init__(self, name: str, value: Data) -> None:
        self.name, self.named, self.vector = name, False, False
        self.matrix: Any = None
        self._columns: list[Any] = []
        labels: list[Any] = []
        if hasattr(type(value), "from_codes"):  # a bare pandas Categorical
            value = sys.modules["pandas"].Series(value)
        if type(value) is np.ndarray:
            self._read_array(value)
        elif isinstance(value, Mapping):
            self.named, labels = True, list(value)
            self._columns = [as_column(f"{name}[{key!r}]", value[key]) for key in value]
            if len({len(column) for column in self._columns}) > 1:
                raise ValueError(f"the columns of {name} differ in length")
            self.m = len(self._columns[0]) if labels else 0
        elif is_pandas_matrix(value):
            self._read_array(value.to_numpy())
            self.named = not self.vector
            labels = value.columns.tolist() if self.named else [value.name] * bool(value.name)
        elif is_frame(value):
            labels = self._read_frame(value)
        else:
            self._read_array(value)
        count = len(self._columns) if self.matrix is None else self.matrix.shape[1]
        stem = "y" if name in ("y", "b") else "x"
        self.names = [str(label) for label in labels] or (
            [stem] if self.vector else _numbered(stem, count)
        )

        if labels and len(set(self.names)) < len(labels):
            raise ValueError(f"{name} has two columns of the same name: {self.names}")

    def _read_frame(self, value: Data) -> list[Any]:
        import narwhals as nw

        frame = nw.from_native(value, allow_series=True)
        if isinstance(frame, nw.LazyFrame):
            raise TypeError(f"{self.name} is a lazy frame; collect it first")
        self.m, self.vector = len(frame), isinstance(frame, nw.Series)
        self.named = not self.vector
        self._columns = [frame] if self.vector else list(frame.iter_columns())
        return [series.name for series in self._columns if self.named or series.name]

    def _read_array(self, value: Data) -> None:
        if is_sparse(value) or type(value).__module__.startswith("numpy.ma"):
            array = as_matrix(self.name, value)
        else:
            try:
                array = np.asarray(value)
            except ValueError as error:
                raise ValueError(f"{self.name} is not a rectangular array: {error}") from None
            if array.dtype.kind in "US" and not isinstance(value, np.ndarray):
                array = np.array(value, object)  # NumPy would turn the numbers into text too.
        if array.ndim > 2:
            raise ValueError(f"{self.name} must have 1 or 2 dimensions, not shape {array.shape}")
        self.vector = array.ndim < 2
        self.matrix = array.reshape(-1, 1) if self.vector else array
        self.m = self.matrix.shape[0]

    def label(self, j: int) -> str:
        if self.vector:
            return self.name
        return f"{self.name}[{self.names[j]!r}]" if self.named else f"{self.name}[:, {j}]"

    def column(self, j: int) -> Any:
        """Column j, as an array or as `Text`."""
        if self.matrix is not None:
            return (
                self.matrix[:, [j]].toarray()[:, 0] if is_sparse(self.matrix) else self.matrix[:, j]
            )
        series = self._columns[j]
        if not isinstance(series, np.ndarray | Text):
            self._columns[j] = _from_series(series)
        return self._columns[j]

    def is_text(self, j: int) -> bool:
        column = self.column(j)
        if isinstance(column, Text) or column.dtype.kind in "UST":
            return True
        return column.dtype.kind == "O" and any(isinstance(value, str) for value in column)

    def numbers(self, j: int) -> Array:
        column = self.column(j)
        if isinstance(column, np.ndarray) and column.dtype.kind == "O":
            column = np.where(is_missing(column), np.nan, column)
        if self.is_text(j):
            raise TypeError(
                f"{self.label(j)} holds text or categories, not numbers; "
                "leave it out, or give it a basis such as lsq.OneHot().on(...)"
            )
        return as_real(self.label(j), column)

    def panels(self, columns: list[int] | None = None) -> list[Any]:
        """Numeric columns, in as few pieces as their memory allows."""
        everything = list(range(len(self.names)))
        whole = columns is None or columns == everything
        if is_sparse(self.matrix):
            if self.matrix.dtype.kind == "c":
                raise TypeError(f"{self.name} must be real, not complex")
            return [self.matrix if whole else self.matrix[:, list(columns or ())]]
        if whole and self.matrix is not None and self.matrix.dtype in REAL:
            return [as_real(self.name, self.matrix)]
        return _join([self.numbers(j) for j in (everything if columns is None else columns)])

    def precision(self) -> Floats:
        """The rank tolerance that each column's type calls for."""
        if self.matrix is not None:
            precision, own = np.zeros(len(self.names)), _precision(self.matrix.dtype)
            return precision + own if own else precision
        return np.array([_precision(getattr(c, "dtype", None)) for c in self._columns])

    def aligned(self, names: Sequence[str], named: bool, needed: Sequence[int]) -> Table:
        """This table with its columns where another had them. Those not `needed` may be absent."""
        if not (named and self.named):
            if len(self.names) != len(names):
                raise ValueError(
                    f"{self.name} must have {len(names)} columns, as before, not {len(self.names)}"
                    + ("; for one row, pass a 2-D array" if self.vector else "")
                )
            return self
        if self.names == names:
            return self
        found = dict(zip(self.names, self._split(), strict=True))
        if missing := [names[j] for j in needed if names[j] not in found]:
            raise ValueError(f"{self.name} has no column {missing[0]!r}; it has {self.names}")
        other = copy.copy(self)
        other.names, other.matrix = list(names), None
        other._columns = [found.get(name) for name in names]
        return other

    def matched(self, names: Sequence[str]) -> Table:
        """Responses in the order of earlier ones: by name if all the names are here."""
        return self.aligned(names, set(names) <= set(self.names), range(len(names)))

    def _split(self) -> list[Any]:
        return self._columns if self.matrix is None else list(self.matrix.T)

    def select(self, columns: Sequence[int]) -> Table:
        other = copy.copy(self)
        other.names = [self.names[j] for j in columns]
        if self.matrix is None:
            other._columns = [self._columns[j] for j in columns]
        elif list(columns) != list(range(len(self.names))):
            other.matrix, other._columns = None, [self.column(j) for j in columns]
        return other

    def __getitem__(self, rows: slice | Indices) -> Table:
        rows = slice(*rows.indices(self.m)) if isinstance(rows, slice) else rows
        other = copy.copy(self)
        other.m = len(range(self.m)[rows] if isinstance(rows, slice) else rows)
        if self.matrix is None:
            other._columns = [None if c is None else _rows(c, rows) for c in self._columns]
        else:
            other.matrix = _rows(self.matrix, rows)
        return other

    def missing(self, columns: Sequence[int]) -> Array:
        """Which rows lack a value in any of the columns."""
        result = np.zeros(self.m, bool)
        if is_sparse(self.matrix):
            entries = self.matrix[:, list(columns)].tocoo()
            result[entries.row[np.isnan(entries.data)]] = True
            return result
        whole = self.matrix is not None and list(columns) == list(range(len(self.names)))
        by_rows = whole and self.matrix.dtype.kind == "f" and self.matrix.flags.c_contiguous
        arrays = [] if by_rows else [self.column(j) for j in columns]

        def mark(part: slice) -> None:
            if by_rows:
                result[part][np.flatnonzero(np.isnan(self.matrix[part])) // len(columns)] = True
            for array in arrays:
                result[part] |= is_missing(array[part])

        height = limits.BUILT_CHUNK_BYTES // 8 // (len(columns) + 1 if by_rows else 8)
        run(mark, slices(self.m, height + 1), parallel=by_rows)
        return result

    def require_finite(self, columns: Sequence[int], weights: Array | None) -> None:
        if is_sparse(self.matrix):
            require_finite({self.name: self.matrix}, weights)
            return
        for j in columns:
            values = self.numbers(j)
            if index := find_fault(values, weights):
                row, fault = index[0], describe(values[index])
                column = f", column {self.names[j] if self.named else j!r}"
                where = f"[{row}]" if self.vector else f"[{row}, {j}] (row {row}{column})"
                remedy = " or missing" if fault == "NaN" else ""
                raise ValueError(f"{self.name}{where} is {fault}{remedy}; it must be finite")


@lru_cache(maxsize=8)
def _numbered(stem: str, count: int) -> list[str]:
    return [f"{stem}{j}" for j in range(count)]


def _rows(array: Any, rows: slice | Indices) -> Any:
    if isinstance(array, Text):
        return Text(array.series[rows])
    if isinstance(array, np.ndarray) and not isinstance(rows, slice):
        return pick(array, rows)
    return array[rows]


def _precision(dtype: Any) -> float:
    name = dtype.char if isinstance(dtype, np.dtype) else str(dtype)
    size = {"e": 2.0**-10, "Float16": 2.0**-10, "f": 2.0**-23, "Float32": 2.0**-23}.get(name, 0.0)
    return limits.SHORT_FLOAT_ULPS * size


def _from_series(series: Any) -> Any:
    import narwhals as nw

    if series.dtype.is_numeric() or series.dtype == nw.Boolean:
        array = series.to_numpy()
        if series.dtype.is_integer() and array.dtype.kind == "f" and (abs(array) >= 2**53).any():
            whole = series.fill_null(0).to_numpy().astype(object)  # Floats would merge labels.
            return np.where(np.isnan(array), np.array(None), whole)
        return series.cast(nw.Float64).to_numpy() if array.dtype.kind == "O" else array
    if series.dtype == nw.Object or series.dtype.is_temporal() or series.dtype == nw.Unknown:
        return series.to_numpy()
    return Text(series)


def _join(columns: list[Array]) -> list[Array]:
    """Turn runs of evenly spaced columns of one buffer back into matrices."""
    runs: list[tuple[Array, int, int]] = []  # the first column, the count and the spacing
    for column in columns:
        if runs:
            first, count, spacing = runs[-1]
            offset = column.ctypes.data - first.ctypes.data
            same = first.base is not None and first.base is column.base
            alike = (first.dtype, first.strides) == (column.dtype, column.strides)
            if same and alike and (count == 1 or offset == count * spacing):
                runs[-1] = first, count + 1, offset // count
                continue
        runs.append((column, 1, 0))
    view = np.lib.stride_tricks.as_strided
    return [view(c, (len(c), n), (c.strides[0], step), writeable=False) for c, n, step in runs]
