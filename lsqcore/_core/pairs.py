"""Arrays of double-double numbers. Operations on entries broadcast as NumPy's do."""

import numpy as np

from . import limits, native
from .threads import run, slices
from .types import Array, Floats, Indices, Pairs

ZERO, ONE = np.array([0.0, 0.0]), np.array([1.0, 0.0])

_quiet_ldexp = np.errstate(over="ignore", under="ignore")(np.ldexp)


def zeros(*shape: int) -> Pairs:
    return np.zeros((*shape, 2))


def of(values: Array | float) -> Pairs:
    """Pairs equal to `values`, 64-bit integers included."""
    if type(values) is float:
        return np.array([values, 0.0])
    values = np.asarray(values)
    result, kind = np.zeros((*values.shape, 2)), values.dtype.char
    result[..., 0] = values
    if kind in "lLqQ" and values.itemsize == 8:
        low = values & 0x7FF
        result[..., 1] = ((values - low).astype(float) - result[..., 0]) + low
    elif kind == "g":
        result[..., 1] = values - result[..., 0]
    return result


def of_words(words: Floats) -> Pairs:
    """A copy, in pairs, of numbers that have one to three words on the last axis."""
    if words.shape[-1] == 1:
        return of(words[..., 0])
    result = words[..., :2].copy()
    if words.shape[-1] == 3:
        result[..., 1] += words[..., 2]
    return result


def identity(n: int) -> Pairs:
    result = zeros(n, n)
    result.reshape(-1)[:: 2 * n + 2] = 1
    return result


def transpose(a: Pairs) -> Pairs:
    return np.ascontiguousarray(a.swapaxes(0, 1))


def ldexp(a: Pairs, exponents: Indices) -> Pairs:
    scaled = scale(a, np.asarray(exponents)[..., None])
    return scaled.copy() if scaled is a else np.ascontiguousarray(scaled)


def scale(values: Floats, exponents: Indices) -> Floats:
    """`ldexp` for float64 values, free when there is nothing to do."""
    if not np.count_nonzero(exponents) and np.broadcast(values, exponents).shape == values.shape:
        return values
    return _quiet_ldexp(values, exponents.astype(np.intc, copy=False))


def multiply_add(a: Pairs, b: Pairs, c: Pairs) -> Pairs:
    return native.kernels.multiply_add_pairs(a, b, c)


def add(a: Pairs, b: Pairs) -> Pairs:
    return native.kernels.multiply_add_pairs(a, ONE, b)


def multiply(a: Pairs, b: Pairs) -> Pairs:
    return native.kernels.multiply_add_pairs(a, b, ZERO)


def divide(a: Pairs, b: Pairs) -> Pairs:
    return native.kernels.divide_pairs(a, b)


def subtract_product(C: Pairs, A: Pairs, B: Pairs) -> Pairs:
    """C − AB."""
    result, A, B = np.array(C, order="C"), np.ascontiguousarray(A), np.ascontiguousarray(B)
    if not (result.size and B.size):
        return result
    if (rows := 1 + int(limits.SMALL_WORK // B.size)) >= len(A):
        native.kernels.subtract_product(result, A, B)
    else:
        run(
            lambda part: native.kernels.subtract_product(result[part], A[part], B),
            slices(len(A), max(rows, len(A) // limits.CHUNKS**2)),
        )
    return result


def matmul(A: Pairs, B: Pairs) -> Pairs:
    if len(A) * B.size < limits.LONE_ENTRIES:
        return native.kernels.multiply_small(A, B)
    return -subtract_product(zeros(len(A), B.shape[1]), A, B)


def column_dots(A: Pairs, B: Pairs) -> Pairs:
    """The diagonal of AᵀB."""
    return native.kernels.column_dots(np.ascontiguousarray(A), np.ascontiguousarray(B))


def row_lengths(A: Pairs) -> Floats:
    """In float64, free of underflow and overflow."""
    return native.kernels.row_lengths(A[..., 0])


def window_sums(a: Pairs, length: int) -> Pairs:
    """The sums of the `length` entries that end at each one, or of all so far, by doubling."""
    total, covered, span = np.zeros_like(a), 0, 1
    length = min(length, len(a))
    while covered < length:
        if length & span:
            total[covered:] = add(total[covered:], a[: len(a) - covered])
            covered += span
        a = np.concatenate([a[:span], add(a[span:], a[: max(len(a) - span, 0)])])
        span *= 2
    return total


def normalized(X: Pairs, exponents: Indices) -> tuple[Pairs, Indices]:
    """Y, of size near 1, and a shift by column, with Y·2**shift = X·2**exponents[:, None]."""
    powers = np.frexp(X[..., 0])[1] + exponents[:, None]
    shift = np.maximum.reduce(powers, axis=0, where=X[..., 0] != 0, initial=-(2**20))
    return ldexp(X, exponents[:, None] - shift), shift


def times(X: Floats, W: Floats) -> Floats:
    """XWᵀ in plain float64, without waking the threads of the BLAS."""
    out = (np.empty if X.size else np.zeros)((len(X), len(W)), order="F")
    if X.size and W.size:
        native.kernels.project(np.asfortranarray(X), np.ascontiguousarray(W), out, -np.inf)
    return out
