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
    step = get_blas_funcs("gemm", (A,))(1, X, _residuals(A, X))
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


def _residuals(A: Array, X: Array) -> Array:
    """I − AX with about 20 more bits than float64 gives, for entries of A below 1."""
    gemm = get_blas_funcs("gemm", (A,))
    bits = (52 - len(A).bit_length()) // 2  # A sum of 2n products of two such numbers is exact.
    high_A = _leading_bits(A, 1.0, bits)
    high_X = _leading_bits(X, np.ldexp(1.0, np.frexp(abs(X).max(axis=0))[1]), bits)
    R = gemm(-1, high_A, high_X)
    R[np.diag_indices(len(A))] += 1
    R = gemm(-1, high_A, np.subtract(X, high_X, out=high_X), 1, R, overwrite_c=True)
    return gemm(-1, np.subtract(A, high_A, out=high_A), X, 1, R, overwrite_c=True)


def _leading_bits(M: Array, bound: Array | float, bits: int) -> Array:
    """M, whose entries are below a power of two, rounded to multiples of 2^−bits of that."""
    offset = bound * 1.5 * 2.0 ** (52 - bits) * (1 + 1j if M.dtype.kind == "c" else 1)
    high = M + offset
    high -= offset
    return high
