"""LAPACK drivers. Each releases the GIL and needs finite input."""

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


def solve_triangular(const double[:, ::1] R, B, bint transpose=False):
    """Return R⁻¹B, or R⁻ᵀB, for the upper triangle of R."""
    result = np.array(B, order="F")
    cdef double[::1, :] X = result
    cdef char* trans = b"N" if transpose else b"T"
    if result.size:
        with nogil:
            lapack.trsm_lower(
                trans, X.shape[0], X.shape[1], <double*>&R[0, 0], R.shape[1], &X[0, 0]
            )
    return result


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


def append_rows(double[::1, :] R, double[::1, :] rows, blas_int nb):
    """Update the Householder QR factor [R Qᵀb] with more rows [A b], by `nb` reflections at once.

    Overwrites `rows`, leaving in the columns of b the part that is orthogonal to A.
    """
    cdef Py_ssize_t n = R.shape[0], k = R.shape[1] - n, m = rows.shape[0]
    cdef double[::1] t = np.empty(nb * n), work = np.empty(nb * (n + k))
    with nogil:
        lapack.tpqrt(m, n, nb, &R[0, 0], n, &rows[0, 0], m, &t[0], &work[0])
        if k:
            lapack.tpmqrt(m, n, k, nb, &rows[0, 0], &t[0], &R[0, n], n, &rows[0, n], m, &work[0])


def pivoted_qr(A):
    """Return R and the column order of Householder QR with column pivoting."""
    cdef double[::1, :] a = np.array(A, order="F")
    cdef blas_int m = a.shape[0], n = a.shape[1]
    cdef blas_int[::1] pivots = np.zeros(n, INTEGER)
    cdef double[::1] tau = np.empty(min(m, n)), work = np.empty((n + 1) * (PANEL + 2))
    with nogil:
        lapack.geqp3(m, n, &a[0, 0], &pivots[0], &tau[0], &work[0], work.shape[0])
    return np.triu(a[:min(m, n)]), np.asarray(pivots, np.intp) - 1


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


cdef inline double* start(cnp.ndarray array) noexcept nogil:
    return <double*>cnp.PyArray_DATA(array)


def svd(A, bint vectors=True):
    """Return U, s and Vᵀ of the thin SVD; without `vectors`, U and Vᵀ are placeholders.

    It is written for NumPy's C interface, since memoryviews would cost more than a tiny SVD.
    """
    cdef int copy = cnp.NPY_ARRAY_FARRAY | cnp.NPY_ARRAY_ENSURECOPY | cnp.NPY_ARRAY_FORCECAST
    cdef cnp.ndarray a = cnp.PyArray_FROM_OTF(A, cnp.NPY_DOUBLE, copy)
    cdef blas_int info, m = a.shape[0], n = a.shape[1], p = min(m, n), unused
    cdef cnp.ndarray s = cnp.PyArray_EMPTY(1, [p], cnp.NPY_DOUBLE, False), u = s, vt = s
    cdef char* job = b"S" if vectors else b"N"
    cdef double query = 0
    if vectors:
        u, vt = np.empty((m, p), order="F"), np.empty((p, n), order="F")
    if vectors or p > PANEL:
        lapack.gesdd(job, m, n, start(a), start(s), start(u), start(vt), &query, -1, &unused)
    cdef blas_int size = <blas_int>query + 10 * p + max(m, n)
    cdef cnp.ndarray scratch = cnp.PyArray_EMPTY(1, [size + 8 * p], cnp.NPY_DOUBLE, False)
    cdef double* work = start(scratch)
    with nogil:
        info = lapack.gesdd(
            job, m, n, start(a), start(s), start(u), start(vt), work, size, <blas_int*>(work + size)
        )
    if info:  # Divide and conquer sometimes fails where QR iteration converges.
        a = cnp.PyArray_FROM_OTF(A, cnp.NPY_DOUBLE, copy)
        with nogil:
            info = lapack.gesvd(job, m, n, start(a), start(s), start(u), start(vt), work, size)
    if info:
        raise np.linalg.LinAlgError("the SVD did not converge")
    return u, s, vt
