"""Checking arguments, and saying what is wrong with them.

Large arrays are not scanned for NaN in advance. The kernels notice one as they read, and only then
does `require_finite` look for it.
"""

import math
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._core import limits, native
from .._core.threads import slices
from .._core.types import Array, Data, Floats
from .arrays import as_array, as_matrix, as_real, entry_name, is_sparse, mask_of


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
    entry, mask = array[index], mask_of(value)
    if not signed and -math.inf < entry < 0:
        raise ValueError(f"{entry_name(name, index)} is {entry}; {name} must not be negative")
    fault = "masked" if mask is not None and mask[index] else describe(entry)
    where = f" (row {index[0]}, column {index[1]})" if len(index) == 2 else ""
    raise ValueError(f"{entry_name(name, index)}{where} is {fault}; {name} must be finite")


def describe(entry: Any) -> str:
    return "NaN" if np.isnan(entry) else str(entry) if np.isinf(entry) else "too large for float64"


def find_fault(array: Any, weights: Array | None, signed: bool = True) -> tuple[Any, ...] | None:
    """The index of the first entry that is not finite, or negative, in a row of nonzero weight."""
    if type(array) is not np.ndarray and is_sparse(array):
        entries = array.tocoo()
        bad = ~np.isfinite(entries.data) & (weights is None or weights.ravel()[entries.row] != 0)
        return next(zip(entries.row[bad], entries.col[bad], strict=True), None)
    is_double = array.dtype == np.float64
    if is_double and array.ndim == 1 and array.flags.c_contiguous and array.flags.aligned:
        if native.kernels.extremes(array)[0] >= (-math.inf if signed else 0):
            return None
    elif is_double and array.size < limits.LONE_ENTRIES:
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
    if isinstance(ridge, float) and 0 <= ridge < math.inf:
        return float(ridge) or None
    array = as_real("ridge", ridge).astype(np.float64)
    if array.shape not in ((), (n,), (n, 1)):
        raise ValueError(f"ridge must be a number or have shape ({n},), not {array.shape}")
    _scan("ridge", ridge, None, signed=False)
    return None if not np.count_nonzero(array) else array.reshape(n) if array.ndim else float(array)


def as_count(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    if int(value) > limits.MOST_COUNT:
        raise ValueError(f"{name} is too large: {value}")
    return int(value)


def require_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    if not isinstance(value, str | None) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
