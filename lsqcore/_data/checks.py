"""Turning what users pass into arrays, and saying what is wrong with it.

Large arrays are not scanned for NaN in advance. The kernels notice one as they read, and only then
does `require_finite` look for it.
"""

import math
import numbers
import os
import sys
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import numpy as np

from .._core import limits
from .._core.threads import slices
from .._core.types import Array, Data, Floats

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
    mask = _mask(value)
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


def _mask(value: Data) -> Array | None:
    mask = value.mask if type(value).__module__.startswith("numpy.ma") else None
    return np.asarray(mask) if mask is not None and mask.any() else None


def _from_objects(name: str, array: Array) -> Array:
    kinds = set(map(type, array.flat))
    if not all(issubclass(kind, numbers.Complex | Decimal | np.bool_) for kind in kinds):
        for index, entry in np.ndenumerate(array):
            if not isinstance(entry, numbers.Complex | Decimal | np.bool_):
                raise TypeError(
                    f"{_entry(name, index)} is {entry!r}, an object of type "
                    f"{type(entry).__name__}; {name} must hold numbers"
                )
    imaginary = any(issubclass(kind, complex | np.complexfloating) for kind in kinds)
    return array.astype(np.complex128 if imaginary else np.float64)


def _entry(name: str, index: tuple[object, ...]) -> str:
    return f"{name}[{', '.join(map(str, index))}]" if index else name


def require_finite(named: Mapping[str, Data], weights: Data = None) -> None:
    """Name the first bad weight, or else the first bad entry in a row of nonzero weight."""
    if weights is not None:
        _scan("weights", weights, None, signed=False)
        weights = as_array("weights", weights)
    for name, value in named.items():
        _scan(name, value, weights)


def _scan(name: str, value: Data, weights: Array | None, signed: bool = True) -> None:
    array = as_matrix(name, value)
    index = find_fault(array, weights, signed)
    if index is None:
        return
    entry, mask = array[index], _mask(value)
    if not signed and -math.inf < entry < 0:
        raise ValueError(f"{_entry(name, index)} is {entry}; {name} must not be negative")
    fault = "masked" if mask is not None and mask[index] else describe(entry)
    where = f" (row {index[0]}, column {index[1]})" if len(index) == 2 else ""
    raise ValueError(f"{_entry(name, index)}{where} is {fault}; {name} must be finite")


def describe(entry: Any) -> str:
    return "NaN" if np.isnan(entry) else str(entry) if np.isinf(entry) else "too large for float64"


def find_fault(array: Any, weights: Array | None, signed: bool = True) -> tuple[Any, ...] | None:
    """The index of the first entry that is not finite, or negative, in a row of nonzero weight."""
    if is_sparse(array):
        entries = array.tocoo()
        bad = ~np.isfinite(entries.data) & (weights is None or weights.ravel()[entries.row] != 0)
        return next(zip(entries.row[bad], entries.col[bad], strict=True), None)
    if array.dtype.char == "d" and array.size < limits.LONE_ENTRIES:
        good = np.isfinite(array) if signed else (array >= 0) & (array < np.inf)
        if np.count_nonzero(good) == array.size:
            return None
    scalar, array = array.ndim == 0, np.atleast_1d(array)
    row_bytes = 8 * max(1, math.prod(array.shape[1:]))
    for part in slices(len(array), 1 + limits.BUILT_CHUNK_BYTES // row_bytes):
        with np.errstate(over="ignore"):
            block = array[part].astype(complex if array.dtype.kind == "c" else float, copy=False)
        bad = ~np.isfinite(block) if signed else ~np.isfinite(block) | (block < 0)
        if weights is not None:
            present = weights[part].reshape(-1) if array.ndim == 1 else weights[part]
            bad &= np.expand_dims(present != 0, tuple(range(present.ndim, bad.ndim)))
        if bad.any():
            first, *rest = np.unravel_index(np.argmax(bad), bad.shape)
            return () if scalar else (part.start + first, *rest)
    return None


def as_weights(weights: Data, shape: tuple[int, ...]) -> Array | None:
    if weights is None:
        return None
    array = as_real("weights", weights)
    if array.shape == (*shape, 1):
        array = array[..., 0]
    if array.shape != shape:
        raise ValueError(f"weights must have one entry a row, shape {shape}, not {array.shape}")
    return array


def as_weight_matrix(W: Data, weights: Data, shape: tuple[int, ...]) -> Array | None:
    if W is None:
        return None
    if weights is not None:
        raise ValueError("give weights or weight_matrix, not both")
    array = as_array("weight_matrix", W)
    if array.shape != (*shape, shape[-1]):
        raise ValueError(f"weight_matrix must have shape {(*shape, shape[-1])}, not {array.shape}")
    require_finite({"weight_matrix": W})
    return array


def as_ridge(ridge: Data, n: int) -> float | Floats | None:
    """A positive number, one number a column, or None if there is no penalty."""
    if type(ridge) is float and 0 <= ridge < math.inf:
        return ridge or None
    array = as_real("ridge", ridge).astype(np.float64)
    if array.shape not in ((), (n,), (n, 1)):
        raise ValueError(f"ridge must be a number or have shape ({n},), not {array.shape}")
    _scan("ridge", ridge, None, signed=False)
    return None if not np.count_nonzero(array) else array.reshape(n) if array.ndim else float(array)


def require_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    if not isinstance(value, str | None) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def require_room(rows: int, columns: int) -> None:
    """Refuse a problem that needs rows × columns working matrices too large for this machine."""
    if rows * columns * limits.BYTES_PER_ENTRY <= limits.BUILT_CHUNK_BYTES:
        return
    if min(rows, columns) > limits.MOST_COLUMNS or rows * columns > limits.MOST_ENTRIES:
        raise ValueError(
            f"the problem is too large: it needs a dense {rows} × {columns} matrix, which "
            f"overflows LAPACK's integers (the limit is {limits.MOST_COLUMNS} columns); "
            "an iterative solver such as scipy.sparse.linalg.lsmr may serve"
        )
    _require_memory(f"{rows} × {columns} summary", rows * columns * limits.BYTES_PER_ENTRY)


def require_output(*shape: int) -> None:
    _require_memory(f"result of shape {shape}", 8 * math.prod(shape))


def _require_memory(what: str, needed: int) -> None:
    if needed > limits.BUILT_CHUNK_BYTES and needed > (present := physical_memory()):
        raise MemoryError(
            f"the problem is too large: its {what} needs about {needed / 1e9:.1f} GB of memory, "
            f"and this machine has {present / 1e9:.1f} GB"
        )


def physical_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
