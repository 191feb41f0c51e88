"""Turning what users pass into arrays that the kernels can read: native, aligned and numeric."""

import numbers
import sys
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from .._core import native
from .._core.types import Array, Data, Indices
from .dates import Dates
from .frames import LONG_INTEGER, as_frame, from_series, loaded, whole_matrix
from .labels import is_missing

REAL = frozenset(np.dtype(code) for code in "?bBhHiIlLqQefdg")
NUMERIC = REAL | set(map(np.dtype, "FDG"))


def is_sparse(value: object) -> bool:
    if value is None or type(value) is np.ndarray:
        return False
    module = sys.modules.get("scipy.sparse")
    return module is not None and bool(module.issparse(value))


def is_operator(value: object) -> bool:
    """Whether a value is a SciPy `LinearOperator`, or has its products, as those of PyLops do."""
    return hasattr(type(value), "matvec") and hasattr(value, "shape")


def as_operator(value: Any) -> Any:
    from scipy.sparse.linalg import aslinearoperator

    return aslinearoperator(value)


def is_mapping(value: object) -> bool:
    """Whether a value is a mapping of columns. SciPy's DOK matrices are mappings of entries."""
    return isinstance(value, Mapping) and not is_sparse(value)


def as_array(name: str, value: Data) -> Array:
    """An array of numbers that the kernels can read, without a copy if `value` is one.

    Masked entries and nulls become NaN.
    """
    if type(value) is np.ndarray and value.dtype in NUMERIC and value.flags.aligned:
        return value
    if type(value) in (int, float) and abs(value) < LONG_INTEGER:
        return np.asarray(value)
    value = loaded(value)
    if (whole := whole_matrix(value, copy=True)) is not None:
        value = whole
    elif (frame := as_frame(name, value)) is not None:
        if len(frame.shape) == 1:
            return as_numbers(name, from_series(frame))
        columns = [as_numbers(f"{name}[{s.name!r}]", from_series(s)) for s in frame.iter_columns()]
        return side_by_side(len(frame), columns)
    array = as_values(name, value)
    if array.dtype.kind == "O":
        mask = mask_of(value)
        return _from_objects(name, array if mask is None else np.where(mask, np.nan, array))
    if array.dtype.kind in "mM":
        raise _times_refused(name)
    if array.dtype.kind not in "biufc":
        held = "strings" if array.dtype.kind in "SUT" else f"values of type {array.dtype}"
        raise TypeError(f"{name} must hold numbers, not {held}")
    return array


def as_real(name: str, value: Data) -> Array:
    array = as_array(name, value)
    if array.dtype.kind == "c":
        raise TypeError(f"{name} must be real, not complex")
    return array


def as_values(name: str, value: Data) -> Array:
    """A native, aligned array of any type. What a mask hid is NaN, NaT or None."""
    if type(value) is np.ndarray and value.dtype in NUMERIC and value.flags.aligned:
        return value
    try:
        array = np.asarray(value.toarray() if is_sparse(value) else value)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None
    if hasattr(array.dtype, "na_object"):  # NumPy's strings, of which some may be missing
        array = array.astype(object)
    if not (array.dtype.isnative and array.flags.aligned):
        array = np.require(array, array.dtype.newbyteorder("="), "A")
    mask = mask_of(value)
    if mask is None:
        return array
    if array.dtype.kind in "mM":
        return np.where(mask, np.array("NaT", array.dtype), array)
    if array.dtype.kind in "biufc" and not has_long_integers(array):
        return np.where(mask, np.nan, array)
    return np.where(mask, np.array(None), array.astype(object))


def mask_of(value: Data) -> Array | None:
    """The mask of a masked array of any class, or of a list of them, if it hides anything."""
    if type(value) is np.ndarray:
        return None
    if isinstance(value, list | tuple):
        kinds = set(map(type, value)) - {list, tuple, float, int}
        if not (kinds and any(issubclass(kind, np.ma.MaskedArray) for kind in kinds)):
            return None
        value = np.ma.array(value)
    mask = np.ma.getmask(value) if isinstance(value, np.ndarray) else np.ma.nomask
    return np.asarray(mask) if mask.dtype == bool and mask.any() else None


def as_numbers(name: str, column: Any) -> Array:
    """A column of a table as numbers, with NaN where it has none."""
    if not isinstance(column, np.ndarray):
        if isinstance(column, Dates):
            raise _times_refused(name)
        raise TypeError(f"{name} must hold numbers, not text or categories")
    if column.dtype.kind == "O":
        column = np.where(is_missing(column), np.nan, column)
    return as_array(name, column)


def side_by_side(m: int, columns: Sequence[Array]) -> Array:
    """One matrix of some columns, in a type that holds them all."""
    kinds = {column.dtype for column in columns}
    kind = np.result_type(*kinds) if kinds else np.dtype(np.float64)
    if kind == np.float64 and any(map(has_long_integers, columns)):
        kind = np.dtype(np.longdouble)
    matrix = np.empty((m, len(columns)), kind, order="F")
    for j, column in enumerate(columns):
        matrix[:, j] = column
    return matrix


def has_long_integers(array: Array) -> bool:
    if array.dtype.kind not in "iu" or array.itemsize < 8 or not array.size:
        return False
    return max(-int(array.min()), int(array.max())) >= LONG_INTEGER


def as_matrix(name: str, value: Data) -> Any:
    """As `as_array`, but a sparse matrix becomes a CSR array without duplicate entries."""
    if type(value) is np.ndarray or not is_sparse(value := loaded(value)) or value.ndim != 2:
        return as_array(name, value)
    csr_array = sys.modules["scipy.sparse"].csr_array
    matrix = value if type(value) is csr_array else csr_array(value)
    data = matrix.data
    if not (data.flags.c_contiguous and data.flags.aligned and data.dtype.isnative):
        data = np.require(data, data.dtype.newbyteorder("="), ["C", "A"])
        matrix = csr_array((data, matrix.indices, matrix.indptr), shape=matrix.shape)
    # SciPy takes the indices on trust. Read as unsigned, a negative one is too large as well.
    indices = matrix.indices[: matrix.nnz].view(f"u{matrix.indices.itemsize}")
    if len(indices) and indices.max() >= matrix.shape[1]:
        raise ValueError(f"{name} has an entry outside its {matrix.shape[1]} columns")
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _from_objects(name: str, array: Array) -> Array:
    kinds = set(map(type, array.flat))
    if not all(issubclass(kind, numbers.Complex | Decimal | np.bool_) for kind in kinds):
        for index, entry in np.ndenumerate(array):
            if not isinstance(entry, numbers.Complex | Decimal | np.bool_):
                raise TypeError(
                    f"{entry_name(name, index)} is {entry!r}, an object of type "
                    f"{type(entry).__name__}; {name} must hold numbers"
                )
    if any(issubclass(kind, complex | np.complexfloating) for kind in kinds):
        return array.astype(np.complex128)
    floats = array.astype(np.float64)
    integers = any(issubclass(kind, numbers.Integral) for kind in kinds)
    if integers and (abs(floats) >= LONG_INTEGER).any():
        return array.astype(np.longdouble)
    return floats


def _times_refused(name: str) -> TypeError:
    return TypeError(
        f"{name} holds dates or durations, which only the inputs of a model such as regress may; "
        "divide durations by a unit, such as np.timedelta64(1, 's')"
    )


def entry_name(name: str, index: tuple[object, ...]) -> str:
    return f"{name}[{', '.join(map(str, index))}]" if index else name


def pick(array: Array, order: Indices) -> Array:
    """Rows of an array, by positions that are known to be in range."""
    is_native = array.dtype.kind in "biuf" and array.dtype.isnative and array.ndim <= 3
    if not (is_native and array.size and array[:1].flags.c_contiguous):
        return array[order]
    return native.kernels.gather_rows(array, np.ascontiguousarray(order, np.intp))
