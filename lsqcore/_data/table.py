"""Columns with names: one view of arrays, sparse matrices, series, mappings and data frames."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from .._core import limits
from .._core.threads import run, slices
from .._core.types import Array, Data, Floats, Indices
from .arrays import REAL, as_matrix, as_numbers, as_real, as_values, is_sparse, pick, side_by_side
from .checks import describe, find_fault, require_finite
from .dates import Clock, Dates, Days, as_dates
from .frames import (
    as_frame,
    column_labels,
    from_series,
    is_instance,
    loaded,
    split_frame,
    whole_matrix,
)
from .labels import Text, is_missing
from .matching import is_default_index, row_index


def as_table(name: str, value: Data) -> Table:
    return value if isinstance(value, Table) else Table(name, value)


def as_column(name: str, value: Data) -> Any:
    """One column of any kind: an array, `Text` or `Dates`."""
    if isinstance(value, Text | Dates) or (is_plain(value) and value.ndim == 1):
        return value
    table = Table(name, value)
    if len(table.names) != 1:
        raise ValueError(f"{name} must be one column, not {len(table.names)}")
    return table.column(0)


def is_plain(value: Data) -> bool:
    """Whether a value is an array of real numbers that needs no conversion."""
    return type(value) is np.ndarray and value.dtype in REAL and value.flags.aligned


def is_vector(value: Data) -> bool:
    """Whether a value is an array, a series or a flat list in memory, with at least two entries."""
    if isinstance(value, list | tuple):
        return len(value) > 1 and not np.ndim(value[0])
    shape: Any = () if hasattr(type(value), "__dask_graph__") else getattr(value, "shape", ())
    return len(shape) == 1 and shape[0] > 1


def is_frame_row(value: Data) -> bool:
    """Whether a value could be a row of a pandas frame: a series that is labelled with text."""
    return is_instance(value, "pandas", "Series") and value.index.inferred_type == "string"


def as_row(value: Data) -> Data:
    """A vector or a number as the one row of a table. The index of a series names its columns."""
    if isinstance(value, np.ndarray | np.generic):
        return np.asanyarray(value)[None]
    if is_instance(value, "pandas", "Series") and not is_default_index(value.index):
        return {name: [entry] for name, entry in value.items()}
    if isinstance(value, list | tuple):
        return [value]
    return np.asarray(value.toarray() if is_sparse(value) else value)[None]


def as_labels(name: str, value: Data, m: int) -> Any:
    """A column with a label for each of m rows."""
    column = as_column(name, value)
    if len(column) != m:
        raise ValueError(f"{name} must have {m} labels, one a row, not {len(column)}")
    return column


def as_real_column(name: str, value: Data) -> Array:
    return as_real(name, as_numbers(name, as_column(name, value)))


def table_if_named(name: str, value: Data) -> Table | None:
    """A data frame or a mapping of columns as a table, to be made one matrix; otherwise None."""
    return Table(name, value, copy=True) if _has_columns(name, value) else None


def _has_columns(name: str, value: Data) -> bool:
    """Whether a value is a data frame or a mapping of columns."""
    if type(value) in (np.ndarray, list) or is_sparse(value):
        return False
    if is_instance(value, "xarray", "DataArray"):
        return as_frame(name, value) is not None
    return hasattr(type(value), "columns") or isinstance(value, Mapping)


class Table:
    """The columns of an argument, read without a copy and converted only when they are used.

    Attributes
    ----------
    names : the columns' names, or made-up ones
    named : whether they are real, so that other tables are matched to this one by name
    vector : whether the argument had one axis
    matrix : all the columns as one native array or CSR array, if that is how they came
    row_index : the pandas index of the rows, if they have one
    """

    def __init__(self, name: str, value: Data, copy: bool = False) -> None:
        """With `copy`, a frame becomes one matrix whatever its size, if that loses nothing."""
        self.name, self.named, self.vector = name, False, False
        self.matrix: Any = None
        self.row_index: Any = None
        self._columns: list[Any] = []
        labels: list[Any] = []
        if type(value) is np.ndarray:
            self._read_array(value)
        else:
            labels = self._read_container(loaded(value), copy)
        count = len(self._columns) if self.matrix is None else self.matrix.shape[1]
        stem = "y" if name in ("y", "b") else "x"
        if not labels:
            self.names = [stem] if self.vector else numbered(stem, count)
            return
        self.names = list(map(str, labels))
        if len(set(self.names)) < len(labels):
            raise ValueError(f"{name} has two columns of the same name: {self.names}")

    @staticmethod
    def empty(names: list[str], named: bool) -> Table:
        """A table of no rows, to which a design can be bound."""
        table = Table("X", np.empty((0, len(names))))
        table.names, table.named = names, named
        return table

    def _read_container(self, value: Data, copy: bool) -> list[Any]:
        """Take the columns of anything but a plain array, and return their labels if it has any."""
        name, self.row_index = self.name, row_index(value)
        if is_instance(value, "pandas", "MultiIndex"):
            value = value.to_frame(index=False, allow_duplicates=True)
        if is_sparse(value):
            self._read_array(value)
            return []
        if isinstance(value, Mapping):
            self.named = True
            self._columns = [as_column(f"{name}[{key!r}]", value[key]) for key in value]
            if len({len(column) for column in self._columns}) > 1:
                raise ValueError(f"the columns of {name} differ in length")
            self.m = len(self._columns[0]) if self._columns else 0
            return list(value)
        if (whole := whole_matrix(value, copy)) is not None:
            self._read_array(whole)
            self.named = not self.vector
            return column_labels(value) if self.named else [value.name] * bool(value.name)
        if (found := split_frame(name, value)) is not None:
            self.named, (self.m, labels, self._columns) = True, found
            return labels
        if (series := as_frame(name, value)) is not None:
            self.m, self.vector, self._columns = len(series), True, [series]
            return [series.name] * bool(series.name)
        self._read_array(value)
        return []

    def _read_array(self, value: Data) -> None:
        if is_plain(value):
            array = value
        elif is_sparse(value):
            array = as_matrix(self.name, value)
        else:
            array = as_values(self.name, value)
            if array.dtype.kind in "US" and isinstance(value, list | tuple):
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
        """Column j: an array, `Text` or `Dates`."""
        if self.matrix is not None:
            return (
                self.matrix[:, [j]].toarray()[:, 0] if is_sparse(self.matrix) else self.matrix[:, j]
            )
        series = self._columns[j]
        if not isinstance(series, np.ndarray | Text | Dates):
            self._columns[j] = from_series(series)
        return self._columns[j]

    def is_text(self, j: int) -> bool:
        column = self.column(j)
        if not isinstance(column, np.ndarray):
            return isinstance(column, Text)
        if column.dtype.kind == "O":
            return any(isinstance(value, str) for value in column)
        return column.dtype.kind in "UST"

    def dates(self, j: int) -> Dates | None:
        """Column j, if it holds dates or durations."""
        if self._is_real() or is_plain(column := self.column(j)):
            return None
        return as_dates(self.label(j), column)

    def clocks(self, columns: Sequence[int]) -> dict[int, Clock]:
        """Those of some columns that hold dates or durations, and how each counts time."""
        if self._is_real():
            return {}
        found = {j: self.dates(j) for j in columns}
        return {j: dates.clock for j, dates in found.items() if dates is not None}

    @property
    def has_only_numbers(self) -> bool:
        """Whether every column is known to hold real numbers, without converting any."""
        return self._is_real() or self.arrays() is not None

    def arrays(self) -> list[Array] | None:
        """The matrix or else each column, if they are stored as arrays of real numbers."""
        arrays = self._columns if self.matrix is None else [self.matrix]
        return arrays if all(map(is_plain, arrays)) else None

    def _is_real(self) -> bool:
        return self.matrix is not None and self.matrix.dtype in REAL

    def numbers(self, j: int) -> Array:
        """Column j as real numbers. Times are days, rounded to float64."""
        if is_plain(column := self.column(j)):
            return column
        if (dates := self.dates(j)) is not None:
            return Days(dates.values)[:][:, 0, 0]
        if self.is_text(j):
            raise TypeError(
                f"{self.label(j)} holds text or categories, not numbers; "
                "leave it out, or give it a basis such as lsq.OneHot().on(...)"
            )
        return as_real(self.label(j), as_numbers(self.label(j), column))

    def panel(self, j: int) -> Array | Days:
        """Column j without any rounding, for the kernels."""
        if is_plain(column := self.column(j)):
            return column
        dates = self.dates(j)
        return self.numbers(j) if dates is None else Days(dates.values)

    def panels(self, columns: list[int] | None = None) -> list[Any]:
        """The same for several columns, in as few pieces as their memory allows."""
        whole = columns is None or columns == list(range(len(self.names)))
        if whole and is_plain(self.matrix):
            return [self.matrix]
        if is_sparse(self.matrix):
            if self.matrix.dtype.kind == "c":
                raise TypeError(f"{self.name} must be real, not complex")
            return [self.matrix if whole else self.matrix[:, list(columns or ())]]
        if whole and self._is_real():
            return [self.matrix]
        own = [self.panel(j) for j in (range(len(self.names)) if columns is None else columns)]
        if len(own) > 1 and self.m <= limits.COPIED_ROWS and all(map(_fits_float64, own)):
            return [np.array(own, np.float64).T]
        return _join(own)

    def as_matrix(self) -> Any:
        """All the columns as one matrix of real or complex numbers."""
        if self.matrix is not None:
            return as_matrix(self.name, self.matrix)
        columns = range(len(self.names))
        return side_by_side(self.m, [as_numbers(self.label(j), self.column(j)) for j in columns])

    def require_no_times(self) -> None:
        """Refuse dates and durations, where there would be no way to give them back."""
        for j in self.clocks(range(len(self.names))):
            as_numbers(self.label(j), self.dates(j))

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
        other = self._copy()
        other.names, other.matrix = list(names), None
        other._columns = [found.get(name) for name in names]
        return other

    def matched(self, names: Sequence[str]) -> Table:
        """Responses in the order of earlier ones: by name, unless none of the names is here."""
        return self.aligned(names, not set(names).isdisjoint(self.names), range(len(names)))

    def _copy(self) -> Table:
        other = object.__new__(type(self))
        other.__dict__ = self.__dict__.copy()
        return other

    def _split(self) -> list[Any]:
        return self._columns if self.matrix is None else list(self.matrix.T)

    def select(self, columns: Sequence[int]) -> Table:
        other = self._copy()
        other.names = [self.names[j] for j in columns]
        if self.matrix is None:
            other._columns = [self._columns[j] for j in columns]
        elif len(columns) != len(self.names) or list(columns) != list(range(len(columns))):
            other.matrix, other._columns = None, [self.column(j) for j in columns]
        return other

    def __getitem__(self, rows: slice | Indices) -> Table:
        rows = slice(*rows.indices(self.m)) if isinstance(rows, slice) else rows
        other = self._copy()
        other.m = len(range(self.m)[rows] if isinstance(rows, slice) else rows)
        other.row_index = None
        if self.matrix is None:
            other._columns = [None if c is None else take_rows(c, rows) for c in self._columns]
        else:
            other.matrix = take_rows(self.matrix, rows)
        return other

    def missing(self, columns: Sequence[int]) -> Array:
        """Which rows lack a value in any of the columns."""
        if len(columns) == 1 and is_plain(column := self.column(columns[0])):
            return is_missing(column)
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

    def known_entries(self, columns: slice) -> Array:
        """Which entries of some columns are not missing, with a row for each column."""
        if self._is_real() and not is_sparse(self.matrix):
            entries = self.matrix[:, columns].T
            return np.equal(entries, entries, order="C")
        return ~np.array([self.missing([j]) for j in range(columns.start, columns.stop)])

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


def take_rows(column: Any, rows: slice | Indices) -> Any:
    """Some rows of a column or a matrix, in the same kind of container."""
    if isinstance(column, Text):
        return Text(column.series[rows])
    if isinstance(column, Dates):
        return Dates(column[rows], column.zone)
    if isinstance(column, np.ndarray) and not isinstance(rows, slice):
        return pick(column, rows)
    return column[rows]


@lru_cache(maxsize=8)
def numbered(stem: str, count: int) -> list[str]:
    return [f"{stem}{j}" for j in range(count)]


def _precision(dtype: Any) -> float:
    name = dtype.char if isinstance(dtype, np.dtype) else str(dtype)
    if name in ("e", "Float16"):
        return limits.SHORT_FLOAT_ULPS * 2.0**-10
    return limits.SHORT_FLOAT_ULPS * 2.0**-23 if name in ("f", "F", "Float32") else 0.0


def _fits_float64(column: Array | Days) -> bool:
    """Whether a copy in float64 keeps both the values and the rank tolerance of a column."""
    return isinstance(column, np.ndarray) and column.dtype.char in "d?"


def _join(columns: list[Array | Days]) -> list[Array | Days]:
    """Turn runs of evenly spaced columns of one buffer back into matrices."""
    if len(columns) == 1 and isinstance(columns[0], np.ndarray):
        return [columns[0][:, None]]
    runs: list[tuple[Any, int, int]] = []  # the first column, the count and the spacing
    address = 0
    for column in columns:
        previous, address = address, column.ctypes.data if isinstance(column, np.ndarray) else 0
        if previous and isinstance(column, np.ndarray):
            first, count, spacing = runs[-1]
            same = first.base is not None and first.base is column.base
            alike = same and (first.dtype, first.strides) == (column.dtype, column.strides)
            if alike and (count == 1 or address - previous == spacing):
                runs[-1] = first, count + 1, address - previous
                continue
        runs.append((column, 1, 0))
    return [first if isinstance(first, Days) else _view(first, *rest) for first, *rest in runs]


def _view(first: Array, count: int, spacing: int) -> Array:
    if count == 1:
        return first[:, None]
    shape, strides = (len(first), count), (first.strides[0], spacing)
    return np.lib.stride_tricks.as_strided(first, shape, strides, writeable=False)
