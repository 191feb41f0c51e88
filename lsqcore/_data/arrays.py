"""Turning what users pass into arrays that the kernels can read."""

import numbers
import sys
from decimal import Decimal
from typing import Any

import numpy as np

from .._core import limits, native
from .._core.types import Array, Data, Indices

REAL = frozenset(np.dtype(code) for code in "?bBhHiIlLqQefdg")
NUMERIC = REAL | set(map(np.dtype, "FDG"))


def is_sparse(value: object) -> bool:
    module = None if type(value) is np.ndarray else sys.modules.get("scipy.sparse")
    return module is not None and bool(module.issparse(value))


def as_array(name: str, value: Data) -> Array:
    """An array of numbers that the kernels can read, without a copy if `value` is one.

    Masked entries become NaN.
    """
    if type(value) is np.ndarray and value.dtype in NUMERIC and value.flags.aligned:
        return value
    try:
        if type(value).__module__.startswith("pandas") and hasattr(type(value), "iloc"):
            array = _from_pandas(value)
        else:
            array = np.asarray(value.toarray() if is_sparse(value) else value)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None
    mask = mask_of(value)
    if array.dtype.kind == "O":
        array = _from_objects(name, array if mask is None else np.where(mask, 0, array))
    if array.dtype.kind in "mM":
        raise TypeError(
            f"{name} holds {array.dtype} values; convert them to numbers in a unit of your choice, "
            "such as (t - t[0]) / np.timedelta64(1, 's')"
        )
    if array.dtype.kind not in "biufc":
        held = "strings" if array.dtype.kind in "SUT" else f"values of type {array.dtype}"
        raise TypeError(f"{name} must hold numbers, not {held}")
    if mask is not None:
        array = np.where(mask, np.nan, array)
    if array.dtype.isnative and array.flags.aligned:
        return array
    return np.require(array, array.dtype.newbyteorder("="), "A")


def as_real(name: str, value: Data) -> Array:
    array = as_array(name, value)
    if array.dtype.kind == "c":
        raise TypeError(f"{name} must be real, not complex")
    return array


def as_matrix(name: str, value: Data) -> Any:
    """As `as_array`, but a sparse matrix becomes a CSR array without duplicate entries."""
    if type(value) is np.ndarray or not is_sparse(value) or value.ndim != 2:
        return as_array(name, value)
    csr_array = sys.modules["scipy.sparse"].csr_array
    matrix = value if type(value) is csr_array and value.has_canonical_format else csr_array(value)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _from_pandas(value: Data) -> Array:
    """NumPy probes pandas slowly, and nullable or Boolean columns would turn all into objects."""
    if value.ndim == 2 and value.size > limits.FEW_OBJECTS:
        kinds = set(value.dtypes.tolist())
        boxed = not kinds <= REAL or (np.dtype(bool) in kinds and len(kinds) > 1)
        if boxed and all(kind.kind in "biuf" for kind in kinds):
            return np.asarray(value.to_numpy(np.float64, na_value=np.nan))
    return np.asarray(value.to_numpy())


def mask_of(value: Data) -> Array | None:
    mask = value.mask if type(value).__module__.startswith("numpy.ma") else None
    return np.asarray(mask) if mask is not None and mask.any() else None


def _from_objects(name: str, array: Array) -> Array:
    kinds = set(map(type, array.flat))
    if not all(issubclass(kind, numbers.Complex | Decimal | np.bool_) for kind in kinds):
        for index, entry in np.ndenumerate(array):
            if not isinstance(entry, numbers.Complex | Decimal | np.bool_):
                raise TypeError(
                    f"{entry_name(name, index)} is {entry!r}, an object of type "
                    f"{type(entry).__name__}; {name} must hold numbers"
                )
    imaginary = any(issubclass(kind, complex | np.complexfloating) for kind in kinds)
    return array.astype(np.complex128 if imaginary else np.float64)


def entry_name(name: str, index: tuple[object, ...]) -> str:
    return f"{name}[{', '.join(map(str, index))}]" if index else name


def pick(array: Array, order: Indices) -> Array:
    """Rows of an array, by positions that are known to be in range."""
    if array.dtype.kind not in "biuf" or not (array.size and array[:1].flags.c_contiguous):
        return array[order]
    return native.kernels.gather_rows(array, np.ascontiguousarray(order, np.intp))
