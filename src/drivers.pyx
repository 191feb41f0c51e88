"""LAPACK drivers for the models. Each releases the GIL and needs finite input."""

import numpy as np

cimport lapack
cimport numpy as cnp
from lapack_int cimport blas_int

cnp.import_array()

INTEGER = np.dtype(f"i{sizeof(blas_int)}")

cdef enum:
    # Columns of workspace that let LAPACK use its blocked code.
    PANEL = 32


def cholesky(double[:, ::1] G):
    """Overwrite the upper triangle of G with R such that RᵀR = G; return whether it exists."""
    cdef blas_int info, n = G.shape[0]
    with nogil:
        info = lapack.potrf_lower(n, &G[0, 0], G.shape[1])
    return info == 0


def product(A, B):
    """Return AB. NumPy's `@` would wake a second BLAS, whose idle threads then slow this one."""
    result = np.zeros((A.shape[0], B.shape[1]), order="F")
    if not (A.size and B.size):
        return result
    cdef const double[::1, :] a = np.asfortranarray(A), b = np.asfortranarray(B)
    cdef double[::1, :] c = result
    with nogil:
        lapack.gemm(
            a.shape[0], b.shape[1], a.shape[1], <double*>&a[0, 0], <double*>&b[0, 0], &c[0, 0]
        )
    return result


def eigh(S):
    """Return the eigenvalues of a symmetric matrix, and its eigenvectors as rows."""
    cdef double[:, ::1] a = np.array(S, order="C")
    cdef blas_int info, n = a.shape[0]
    cdef double[::1] w = np.empty(n), work = np.empty(2 * n * (n + PANEL) + 1)
    cdef blas_int[::1] iwork = np.empty(3 + 5 * n, INTEGER)
    with nogil:
        info = lapack.syevd(n, &a[0, 0], &w[0], &work[0], work.shape[0], &iwork[0])
    if info:
        raise np.linalg.LinAlgError("the eigenvalues did not converge")
    return w.base, a.base
