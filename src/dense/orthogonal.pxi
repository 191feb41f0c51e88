# Float64 matrices, and LAPACK's orthogonal factorizations of them. All need finite entries.

ctypedef struct Matrix:
    # Stored by rows, which LAPACK sees as the transpose.
    double* data
    Py_ssize_t rows, columns, ld

ctypedef struct Reflections:
    # An orthogonal matrix, as `dgeqrt` leaves it.
    double* vectors
    double* t

ctypedef struct SVD:
    # The thin decomposition M = left·diag(values)·right, with `count` terms.
    Py_ssize_t count
    double* values
    Matrix left, right


cdef inline int new_matrix(
    Workspace* memory, Py_ssize_t rows, Py_ssize_t columns, Matrix* out,
) except -1 nogil:
    """A matrix of zeros."""
    cdef double* data = <double*>take_zeros(memory, rows * columns * sizeof(double))
    out[0] = Matrix(data, rows, columns, columns)
    return 0


cdef inline double* row_of(Matrix M, Py_ssize_t i) noexcept nogil:
    return M.data + i * M.ld


cdef inline Matrix first_rows(Matrix M, Py_ssize_t rows) noexcept nogil:
    return Matrix(M.data, rows, M.columns, M.ld)


cdef inline Matrix from_entry(Matrix M, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    """What lies below and to the right of an entry, itself included."""
    return Matrix(M.data + i * M.ld + j, M.rows - i, M.columns - j, M.ld)


cdef int scaled_copy(
    Workspace* memory, Matrix M, const double* scales, Matrix* out,
) except -1 nogil:
    """M with each column multiplied by its scale, or by 1 if `scales` is null."""
    cdef Py_ssize_t i, j
    out[0] = Matrix(take_doubles(memory, M.rows * M.columns), M.rows, M.columns, M.columns)
    for i in range(M.rows):
        memcpy(row_of(out[0], i), row_of(M, i), M.columns * sizeof(double))
        if scales:
            for j in range(M.columns):
                row_of(out[0], i)[j] *= scales[j]
    return 0


cdef int transposed_copy(Workspace* memory, Matrix M, Matrix* out) except -1 nogil:
    cdef Py_ssize_t first, i, j
    out[0] = Matrix(take_doubles(memory, M.rows * M.columns), M.columns, M.rows, M.rows)
    for first from 0 <= first < M.rows by LANES:  # Rows in groups write whole cache lines.
        for j in range(M.columns):
            for i in range(first, min(M.rows, first + LANES)):
                row_of(out[0], j)[i] = row_of(M, i)[j]
    return 0


cdef inline void add_scaled(double* y, double alpha, const double* x, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n):
        y[j] = fma(alpha, x[j], y[j])


cdef inline void scale_doubles(double* x, double alpha, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n):
        x[j] *= alpha


cdef inline double length_of(const double* x, Py_ssize_t n) noexcept nogil:
    return lapack.nrm2(n, <double*>x)


cdef inline void solve_triangle(
    Matrix R, double* columns, Py_ssize_t k, bint transpose,
) noexcept nogil:
    """Overwrite k contiguous columns with R⁻¹, or R⁻ᵀ, times them. R is upper triangular."""
    if R.rows:
        lapack.trsm_lower(b"N" if transpose else b"T", R.rows, k, R.data, R.ld, columns)


cdef int decompose(Workspace* memory, Matrix M, bint vectors, SVD* out) except -1 nogil:
    """The SVD of M, or only its values. LAPACK is quickest if M has no more rows than columns."""
    cdef Py_ssize_t p = min(M.rows, M.columns), q = p if vectors else 0
    out.count, out.values = p, take_doubles(memory, p)
    new_matrix(memory, M.rows, q, &out.left)
    new_matrix(memory, q, M.columns, &out.right)
    cdef Workspace mark = memory[0]
    if p and 2 * M.columns > 3 * M.rows and (p > LAPACK_PANEL or M.columns > LONG_SVD_COLUMNS):
        decompose_wide(memory, M, vectors, out)
    elif p:
        call_svd(memory, M, vectors, out)
    rewind(memory, mark)
    return 0


cdef int decompose_wide(Workspace* memory, Matrix M, bint vectors, SVD* out) except -1 nogil:
    """The SVD by way of M = LQ (Chan 1982).

    `dgesdd` does that only for wider matrices, and with a QR whose panels are not recursive.
    """
    cdef Py_ssize_t p = M.rows, panel = min(p, <Py_ssize_t>LAPACK_PANEL)
    cdef Matrix L
    cdef Reflections Q
    lower_triangle(memory, M, &L, &Q)
    cdef double* work = take_doubles(memory, LAPACK_PANEL * p)
    call_svd(memory, L, vectors, out)
    if vectors:
        lapack.gemqrt(M.columns, p, p, panel, Q.vectors, Q.t, out.right.data, work)
    return 0


cdef int lower_triangle(Workspace* memory, Matrix M, Matrix* L, Reflections* Q) except -1 nogil:
    """M = LQ, for no more rows than columns."""
    cdef Py_ssize_t i, p = M.rows
    cdef Matrix reflected
    cdef double* t = take_doubles(memory, LAPACK_PANEL * p)
    scaled_copy(memory, M, NULL, &reflected)
    cdef double* work = take_doubles(memory, LAPACK_PANEL * p)
    lapack.geqrt(M.columns, p, min(p, <Py_ssize_t>LAPACK_PANEL), reflected.data, t, work)
    new_matrix(memory, p, p, L)
    for i in range(p):
        memcpy(row_of(L[0], i), row_of(reflected, i), (i + 1) * sizeof(double))
    Q[0] = Reflections(reflected.data, t)
    return 0


cdef int call_svd(Workspace* memory, Matrix M, bint vectors, SVD* out) except -1 nogil:
    cdef blas_int m = M.columns, n = M.rows, p = min(m, n), ld = out.right.ld, unused
    cdef char* job = b"S" if vectors else b"N"
    cdef double* U = out.right.data
    cdef double* Vt = out.left.data
    cdef double query = 0
    cdef Matrix a
    scaled_copy(memory, M, NULL, &a)
    if vectors or p > LAPACK_PANEL:
        lapack.gesdd(job, m, n, a.data, out.values, U, ld, Vt, &query, -1, &unused)
    cdef blas_int size = <blas_int>query + 10 * p + max(m, n)
    cdef double* work = take_doubles(memory, size)
    cdef blas_int* integers = <blas_int*>take(memory, 8 * p * sizeof(blas_int))
    if lapack.gesdd(job, m, n, a.data, out.values, U, ld, Vt, work, size, integers):
        # Divide and conquer sometimes fails where QR iteration converges.
        scaled_copy(memory, M, NULL, &a)
        if lapack.gesvd(job, m, n, a.data, out.values, U, ld, Vt, work, size):
            with gil:
                raise np.linalg.LinAlgError("the SVD did not converge")
    return 0


cdef int append_rows(Workspace* memory, Matrix R, Matrix block, double* rss) except -1 nogil:
    """Update the Householder factor [R Qᵀb] with more rows [A b]. Both are given by their columns.

    Overwrites the block, and adds to `rss` the squares of what is left of b.
    """
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t c, n = R.columns, k = R.rows - n, m = block.columns
    cdef Py_ssize_t panel = min(n, NARROW_QR_PANEL if n <= NARROW_QR_COLUMNS else LAPACK_PANEL)
    cdef double* t = take_doubles(memory, panel * n)
    cdef double* work = take_doubles(memory, panel * (n + k))
    lapack.tpqrt(m, n, panel, R.data, n, block.data, m, t, work)
    if k:
        lapack.tpmqrt(m, n, k, panel, block.data, t, row_of(R, n), n, row_of(block, n), m, work)
    for c in range(k):
        rss[c] += dot(row_of(block, n + c), row_of(block, n + c), m)
    rewind(memory, mark)
    return 0


def append_triangle(double[:, ::1] R, double[:, ::1] block, double[::1] rss):
    """`append_rows`, for the triangles that threads have made of their chunks."""
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Matrix factor = Matrix(&R[0, 0], R.shape[0], R.shape[1], R.shape[1])
    cdef Matrix rows = Matrix(&block[0, 0], block.shape[0], block.shape[1], block.shape[1])
    append_rows(&scratch.memory, factor, rows, &rss[0] if rss.shape[0] else NULL)


def singular_values(A):
    """Those of a real matrix, in float64."""
    if A.shape[0] > A.shape[1]:
        A = A.T
    cdef int plain = cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST
    cdef cnp.ndarray a = cnp.PyArray_FROM_OTF(A, cnp.NPY_DOUBLE, plain)
    cdef char block[STACK_BYTES]
    cdef Workspace memory = workspace_in(block, STACK_BYTES)
    cdef SVD svd
    try:
        with nogil:
            decompose(
                &memory, Matrix(<double*>a.data, a.shape[0], a.shape[1], a.shape[1]), False, &svd
            )
        return array_of(svd.values, (svd.count,))
    finally:
        close_workspace(&memory)
