"""`lstsq` and `nnls` for code that numba compiles, with the digits that they give from Python."""

from __future__ import annotations

from typing import Any

import numpy as np

from ._core.extras import require

require("numba", "numba")

import llvmlite.binding
import numba
from numba import types
from numba.extending import get_cython_function_address, overload

from ._core.native import kernels
from ._core.types import Array, Floats

__all__ = ["lstsq", "nnls", "try_lstsq", "try_nnls"]


def _external(name: str, signature: Any) -> Any:
    """A compiled function by name, not by address, so that numba can cache its callers."""
    address = get_cython_function_address("lsqcore.cython_api", name)
    llvmlite.binding.add_symbol(f"lsqcore_{name}", address)
    return types.ExternalFunction(f"lsqcore_{name}", signature)


_size, _address = types.intp, types.uintp
_matrix = _address, types.intc, _size, _size
_options = _address, types.double, _address, _address, types.intc
_solve_strided = _external(
    "solve_strided", types.intc(*[_size] * 3, *_matrix * 2, *_options, *[_address] * 5)
)
_warn_if_unattended = _external("warn_if_unattended", types.intc(types.intc))
_MESSAGES = tuple(kernels.STATUS_MESSAGES.items())


def _solve(A: Array, b: Array, nonnegative: bool) -> tuple[Floats, int]:
    raise NotImplementedError("This is only compiled by numba.")


@overload(_solve, inline="always")
def _compile_solve(A: Any, b: Any, nonnegative: Any) -> Any:
    A_type, b_type = _type_number("A", A, (2,)), _type_number("b", b, (1, 2))
    is_matrix = b.ndim == 2

    def solve(A: Any, b: Any, nonnegative: Any) -> Any:
        m, n = A.shape
        shape, k = (n, *b.shape[1:]), b.shape[-1] if is_matrix else 1
        sizes = m if len(b) == m else -1, n, k  # A negative count is refused.
        matrix = A.ctypes.data, A_type, A.strides[0], A.strides[1]
        responses = b.ctypes.data, b_type, b.strides[0], b.strides[-1]
        x = np.empty(shape)
        options, results = (0, 0.0, 0, 0, nonnegative), (x.ctypes.data, 0, 0, 0, 0)
        return x, _solve_strided(*(sizes + matrix + responses + options + results))

    return solve


def _type_number(name: str, array: Any, axes: tuple[int, ...]) -> int:
    is_array = isinstance(array, types.Array) and array.ndim in axes and array.aligned
    if not (is_array and isinstance(array.dtype, types.Float | types.Integer | types.Boolean)):
        wanted = " or ".join(map(str, axes))
        raise numba.TypingError(f"{name} must be a real array of {wanted} dimensions, not {array}")
    return np.dtype(array.dtype.name).num


@numba.njit(nogil=True)
def _require_solved(status: int) -> None:
    """This takes no array, as numba would count references to it with slow atomic operations."""
    if status and not _warn_if_unattended(status):
        for known, message in _MESSAGES:
            if status == known:
                raise ValueError(message)
        raise ValueError("A and b must have the same number of rows")


@numba.njit(nogil=True)
def lstsq(A: Array, b: Array) -> Floats:
    """Return the x that minimizes ‖Ax − b‖; below full rank, the one of least norm.

    A is a matrix and b a vector or a matrix, of any real type and layout. x is float64.

    Raises
    ------
    ValueError
        If the shapes disagree, an entry is NaN or infinite, or x overflows. numba would lose
        that on the worker threads of a `prange` loop, so there x is NaN, with a RuntimeWarning.
    """
    x, status = _solve(A, b, False)
    _require_solved(status)
    return x


@numba.njit(nogil=True)
def nnls(A: Array, b: Array) -> Floats:
    """`lstsq` with x ≥ 0."""
    x, status = _solve(A, b, True)
    _require_solved(status)
    return x


@numba.njit(nogil=True)
def try_lstsq(A: Array, b: Array) -> tuple[Floats, int]:
    """Return x and a status, which is 0 if `lstsq` would not raise. Otherwise x is NaN."""
    return _solve(A, b, False)


@numba.njit(nogil=True)
def try_nnls(A: Array, b: Array) -> tuple[Floats, int]:
    """`try_lstsq` with x ≥ 0."""
    return _solve(A, b, True)
