"""Dense algebra beside the solver, which uses SciPy's BLAS.

NumPy has its own. Once both have woken their threads, each spins at the other's expense, so
NumPy's serves only what is too small for threads.
"""

from typing import Any

import numpy as np
import scipy.linalg

from .._core import limits
from .._core.types import Array


def svd(A: Array) -> Any:
    """The thin SVD of a finite matrix, or of a stack."""
    if A.shape[-2] * A.shape[-1] <= limits.UNTHREADED_ENTRIES:
        return np.linalg.svd(A, full_matrices=False)
    if A.ndim > 2:
        return tuple(map(np.array, zip(*map(svd, A), strict=True)))
    return scipy.linalg.svd(A, full_matrices=False, check_finite=False)


def product(A: Array, B: Array) -> Array:
    """A @ B, for a matrix and a vector or a matrix, or for two stacks of one length."""
    if A.shape[-2] * A.shape[-1] <= limits.UNTHREADED_ENTRIES or not B.size:
        return A @ B
    if A.ndim > 2:
        return np.array(list(map(product, A, B)))
    gemm = scipy.linalg.get_blas_funcs("gemm", (A, B))
    return gemm(1, B.reshape(len(B), -1).T, A.T).T.reshape(len(A), *B.shape[1:])


def squared_norm(M: Array) -> float:
    entries = M.ravel("K").view(float)
    if len(entries) <= limits.UNTHREADED_ENTRIES:
        return float(np.vdot(entries, entries))
    return float(np.einsum("i,i", entries, entries))
