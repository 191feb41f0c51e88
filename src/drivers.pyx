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


def triangularize(double[::1, :] A, blas_int nb):
    """Overwrite the upper triangle of A with R of its Householder QR, `nb` reflections at once.

    The panels are recursive (Elmroth and Gustavson 2000), unlike those of `append_rows`.
    """
    nb = min(nb, A.shape[0], A.shape[1])
    cdef double[::1] t = np.empty(nb * A.shape[1]), work = np.empty(nb * A.shape[1])
    with nogil:
        lapack.geqrt(A.shape[0], A.shape[1], nb, &A[0, 0], &t[0], &work[0])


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


def pivoted_qr(A, double floor=-1):
    """Return R and the column order of Householder QR with column pivoting.

    It stops once every column has a length of at most `floor` left, and so takes O(mnp)
    operations for an R of p rows (Quintana-Ortí, Sun and Bischof 1998).
    """
    cdef cnp.ndarray copy = np.array(A, order="F")
    cdef double[::1, :] a = copy
    cdef blas_int j, done = 0, m = a.shape[0], n = a.shape[1]
    cdef blas_int[::1] order = np.arange(n, dtype=INTEGER)
    cdef double[::1] left = np.sqrt(np.einsum("ij,ij->j", copy, copy)), exact = left.copy()
    cdef double[::1] tau = np.empty(min(m, n)), work = np.empty((n + 1) * PANEL)
    cdef double longest = np.inf
    while done < min(m, n) and longest > floor:
        with nogil:
            done += lapack.laqps(
                m, n - done, done, min(<blas_int>PANEL, min(m, n) - done), &a[0, done],
                &order[done], &tau[done], &left[done], &exact[done], &work[0],
            )
            longest = 0
            for j in range(done, n):
                longest = max(longest, left[j])
    while done and abs(a[done - 1, done - 1]) <= floor:  # The last panel may have gone too far.
        done -= 1
    return np.triu(copy[:done]), np.asarray(order, np.intp)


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


cdef tuple tall_svd(double[::1, :] a, bint vectors):
    """`svd` by way of A = QR (Chan 1982), overwriting A.

    `dgesdd` does that only for taller matrices, and with a QR whose panels are not recursive.
    """
    cdef blas_int m = a.shape[0], n = a.shape[1]
    cdef double[::1] t = np.empty(PANEL * n), work = np.empty(PANEL * n)
    cdef double[::1, :] u
    with nogil:
        lapack.geqrt(m, n, PANEL, &a[0, 0], &t[0], &work[0])
    top, s, Vt = svd(np.triu(a[:n]), vectors)
    if not vectors:
        return top, s, Vt
    u = U = np.zeros((m, n), order="F")
    U[:n] = top
    with nogil:
        lapack.gemqrt(m, n, n, PANEL, &a[0, 0], &t[0], &u[0, 0], &work[0])
    return U, s, Vt


def svd(A, bint vectors=True):
    """Return U, s and Vᵀ of the thin SVD; without `vectors`, U and Vᵀ are placeholders.

    It is written for NumPy's C interface, since memoryviews would cost more than a tiny SVD.
    """
    cdef int copy = cnp.NPY_ARRAY_FARRAY | cnp.NPY_ARRAY_ENSURECOPY | cnp.NPY_ARRAY_FORCECAST
    cdef cnp.ndarray a = cnp.PyArray_FROM_OTF(A, cnp.NPY_DOUBLE, copy)
    cdef blas_int info, m = a.shape[0], n = a.shape[1], p = min(m, n), unused
    if n > PANEL and 2 * m > 3 * n:
        return tall_svd(a, vectors)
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
