"""Well-conditioned square systems and inverses, to the last digit at the speed of the BLAS.

One Newton step squares the error of an LU solution, provided that the residual B − AX is known
beyond float64. So A and X are split into leading bits, whose product is exact, and a small rest.
The solver would take a pass in double-double for each column, and embed a complex matrix.
"""

from typing import Any

import numpy as np
from scipy.linalg import get_blas_funcs, get_lapack_funcs

from .._core import limits
from .._core.types import Array
from .options import Tolerance


def solve_square(A: Array, B: Array | None, tolerance: Tolerance) -> Array | None:
    """A⁻¹B, or A⁻¹ without B; None unless the rank is clearly full and one step is enough."""
    n = len(A)
    routines: Any = get_lapack_funcs(("getrf", "getri", "getrs", "gecon"), (A,))
    getrf, getri, getrs, gecon = routines
    gemm = get_blas_funcs("gemm", (A,))
    sizes = abs(A)
    largest = sizes.max(axis=0)
    if not _in_range(largest) or not (B is None or _in_range(abs(B).max(axis=0))):
        return None
    units = np.ldexp(1.0, -np.frexp(largest)[1])
    A = np.multiply(A, units, order="F")
    LU, pivots, _ = getrf(A)
    least = max(1 / limits.NEWTON_COND, n * tolerance.most, n * tolerance.relative)
    if not gecon(LU, (sizes.sum(axis=0) * units).max())[0] > least:
        return None

    if B is None:
        X = getri(LU, pivots, lwork=64 * n, overwrite_lu=True)[0]
        step = gemm(1, X, _residuals(A, X, np.eye(n, dtype=A.dtype, order="F")))
    else:
        X = getrs(LU, pivots, B)[0]
        step = getrs(LU, pivots, _residuals(A, X, B))[0]
    if not (abs(step).max(axis=0) < limits.NEWTON_STEP * abs(X).max(axis=0)).all():
        return None
    X += step
    return np.multiply(X, units[:, None], order="C")


def _in_range(sizes: Array) -> bool:
    return bool(2.0**-limits.RESCALE_BITS < sizes.min() <= sizes.max() < 2.0**limits.RESCALE_BITS)


def _residuals(A: Array, X: Array, B: Array) -> Array:
    """B − AX with about 20 more bits than float64 gives, for entries of A below 1."""
    gemm = get_blas_funcs("gemm", (A,))
    bits = (52 - len(A).bit_length()) // 2  # A sum of 2n products of two such numbers is exact.
    high_A = _leading_bits(A, 1.0, bits)
    high_X = _leading_bits(X, np.ldexp(1.0, np.frexp(abs(X).max(axis=0))[1]), bits)
    R = gemm(-1, high_A, high_X)
    R += B
    R = gemm(-1, high_A, np.subtract(X, high_X, out=high_X), 1, R, overwrite_c=True)
    return gemm(-1, np.subtract(A, high_A, out=high_A), X, 1, R, overwrite_c=True)


def _leading_bits(M: Array, bound: Array | float, bits: int) -> Array:
    """M, whose entries are below a power of two, rounded to multiples of 2^−bits of that."""
    offset = bound * 1.5 * 2.0 ** (52 - bits) * (1 + 1j if M.dtype.kind == "c" else 1)
    high = M + offset
    high -= offset
    return high
