"""The inverse of a well-conditioned matrix, to the last digits at the speed of the BLAS.

One Newton step squares the error of a float64 inverse, provided that the residual I − AX is known
beyond float64. So A and X are split into leading bits, whose product is exact, and a small rest.
The solver would take a pass in double-double for each column, and embed a complex matrix.
"""

from typing import Any

import numpy as np
from scipy.linalg import get_blas_funcs, get_lapack_funcs

from .._core import limits
from .._core.types import Array
from .options import Tolerance


def refined_inverse(A: Array, tolerance: Tolerance) -> Array | None:
    """A⁻¹, or None unless the rank is clearly full and one step is enough."""
    n, largest = len(A), abs(A).max(axis=0)
    if not _in_range(largest):
        return None
    units = np.ldexp(1.0, -np.frexp(largest)[1])
    A = np.multiply(A, units, order="F")
    least = max(1 / limits.NEWTON_COND, n * tolerance.most, n * tolerance.relative)
    X = _inverse_by_qr(A, least)
    if X is None or not least * abs(A).sum(axis=0).max() * abs(X).sum(axis=0).max() < 1:
        return None
    residuals = subtract_split_product(np.eye(n, dtype=A.dtype, order="F"), A, X)
    step = get_blas_funcs("gemm", (A,))(1, X, residuals)
    if not (abs(step).max(axis=0) < limits.NEWTON_STEP * abs(X).max(axis=0)).all():
        return None
    X += step
    return np.multiply(X, units[:, None], order="C")


def _inverse_by_qr(A: Array, least_pivot: float) -> Array | None:
    """R⁻¹Qᴴ. LU would be quicker, but OpenBLAS 0.3.30 hangs in it after `fork`."""
    routines: Any = get_lapack_funcs(("geqrt", "trtri", "gemqrt"), (A,))
    geqrt, trtri, gemqrt = routines
    factors, T, _ = geqrt(min(len(A), limits.NEWTON_PANEL), A)
    if not abs(factors.diagonal()).min() > least_pivot:
        return None
    inverse = np.tril(trtri(factors)[0].T).T
    transpose = "C" if A.dtype.kind == "c" else "T"
    return gemqrt(factors, T, inverse, side="R", trans=transpose, overwrite_c=True)[0]


def _in_range(sizes: Array) -> bool:
    return bool(2.0**-limits.RESCALE_BITS < sizes.min() <= sizes.max() < 2.0**limits.RESCALE_BITS)


def subtract_split_product(C: Array | None, A: Array, X: Array, low: Array | None = None) -> Array:
    """C − A(X + low), with about 20 more bits than float64 gives. C is overwritten, or is zero.

    The error is relative to the largest entries in each row of A and each column of X.
    """
    bits = (52 - len(X).bit_length()) // 2  # A sum of 2n products of two such numbers is exact.
    high_A, high_X = _leading_bits(A, 1, bits), _leading_bits(X, 0, bits)
    exact = _subtract_product(C, high_A, high_X)
    rest_X = np.subtract(X, high_X, out=high_X)
    if low is not None:
        rest_X += low
    rest = _subtract_product(None, high_A, rest_X)
    exact += _subtract_product(rest, np.subtract(A, high_A, out=high_A), X)
    return exact


def _subtract_product(C: Array | None, A: Array, X: Array) -> Array:
    """C − AX by SciPy's BLAS, which would copy a matrix that is stored by rows."""
    flip_A, flip_X = not A.flags.f_contiguous, not X.flags.f_contiguous
    A, X = A.T if flip_A else A, X.T if flip_X else X
    gemm = get_blas_funcs("gemm", (A,))
    return gemm(-1, A, X, C is not None, C, flip_A, flip_X, overwrite_c=True)


def _leading_bits(M: Array, axis: int, bits: int) -> Array:
    """M rounded to so many bits of its largest entries along an axis."""
    bound = np.ldexp(1.0, np.frexp(abs(M).max(axis, keepdims=True))[1])
    offset = bound * 1.5 * 2.0 ** (52 - bits) * (1 + 1j if M.dtype.kind == "c" else 1)
    high = M + offset
    high -= offset
    return high
