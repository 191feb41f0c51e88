# Cholesky factorization and triangular solves in double-double, for one problem or one a lane.
# A factor holds the reciprocals of its diagonal entries in their place.

ctypedef struct Pivoting:
    Py_ssize_t* order
    double* squares  # the original diagonal, in the same order
    double floor  # Stop when no diagonal entry has kept more than this share.


cdef Py_ssize_t factorize(
    pair* G, Py_ssize_t n, Py_ssize_t columns, Py_ssize_t ld, Pivoting* pivoting,
) except -1 nogil:
    """Overwrite the n-row matrix [G C] with [R R⁻ᵀC], where RᵀR = G; return the rows finished.

    Takes n³/6 multiply-adds. Without pivoting, a matrix that is not positive definite leaves NaN.
    """
    cdef Py_ssize_t first, last, i, j
    cdef double work = 0
    cdef pair* row
    for first from 0 <= first < n by PANEL:
        last = min(n, first + PANEL)
        for j in range(first, n):
            row = G + j * ld
            if pair is dd:
                if j < last and pivoting and not choose_pivot(G, n, columns, ld, j, pivoting):
                    return j
            subtract_rows(
                row + j + 1, columns - j - 1, G + first * ld + j, ld, G + first * ld + j + 1, ld,
                min(j, last) - first,
            )
            if j < last:
                row[j] = inverse_root(row[j])
                if pair is dd:
                    if not isfinite(row[j].hi):
                        row[j].hi = NAN
                        return n
                scale_row(row + j + 1, columns - j - 1, row[j])
                for i in range(j + 1, n):  # The diagonal is kept current, for pivoting.
                    G[i * ld + i] = multiply_add(negate(row[i]), row[i], G[i * ld + i])
        poll(&work, PANEL * (n - first) * (columns - first))
    return n


cdef bint choose_pivot(
    dd* G, Py_ssize_t n, Py_ssize_t columns, Py_ssize_t ld, Py_ssize_t j, Pivoting* pivoting,
) noexcept nogil:
    """Bring to position j the column that has kept the greatest share of its length."""
    cdef Py_ssize_t i, p = -1
    cdef double share = pivoting.floor
    cdef double* squares = pivoting.squares
    for i in range(j, n):
        if G[i * ld + i].hi > share * squares[i] * 1.001:  # Near ties go to the earlier column.
            p, share = i, G[i * ld + i].hi / squares[i]
    if p <= j:
        return p == j
    pivoting.order[j], pivoting.order[p] = pivoting.order[p], pivoting.order[j]
    squares[j], squares[p] = squares[p], squares[j]
    swap(G + j * ld + j, G + p * ld + p)
    for i in range(j):
        swap(G + i * ld + j, G + i * ld + p)
    for i in range(j + 1, p):
        swap(G + j * ld + i, G + i * ld + p)
    for i in range(p + 1, columns):
        swap(G + j * ld + i, G + p * ld + i)
    return True


cdef inline void swap(dd* a, dd* b) noexcept nogil:
    cdef dd t = a[0]
    a[0] = b[0]
    b[0] = t


cdef int substitute(
    const pair* R, Py_ssize_t n, Py_ssize_t ld, pair* X, Py_ssize_t k, Py_ssize_t ldx,
    bint transpose,
) except -1 nogil:
    """Overwrite the n × k matrix X with R⁻¹X, or R⁻ᵀX."""
    cdef Py_ssize_t step, j
    cdef double work = 0
    if pair is dd:
        if ldx == 1:  # For one column, vectors run along the rows of R.
            for j in range(n if transpose else 0):
                X[j] = multiply(X[j], R[j * ld + j])
                subtract_rows(X + j + 1, n - j - 1, X + j, 0, R + j * ld + j + 1, 0, 1)
            for j in range(-1 if transpose else n - 1, -1, -1):
                X[j] = add(X[j], negate(dot_pairs(R + j * ld + j + 1, X + j + 1, n - j - 1)))
                X[j] = multiply(X[j], R[j * ld + j])
            return 0
    for step in range(n):
        j = step if transpose else n - 1 - step
        if transpose:
            subtract_rows(X + j * ldx, k, R + j, ld, X, ldx, step)
        else:
            subtract_rows(X + j * ldx, k, R + j * ld + j + 1, 1, X + (j + 1) * ldx, ldx, step)
        scale_row(X + j * ldx, k, R[j * ld + j])
        poll(&work, step * k)
    return 0


cdef void unit_triangle(
    const word* R, Py_ssize_t rows, Py_ssize_t n, Py_ssize_t ld, const word* norms, word* T,
) noexcept nogil:
    """Set T, rows × n, to a factor of pairs in float64, with its columns divided by `norms`."""
    cdef Py_ssize_t i, j
    for i in range(rows):
        T[i * n + i] = constant(R[0], 1) / (R[2 * (i * ld + i)] * norms[i])
        for j in range(i + 1, n):
            T[i * n + j] = R[2 * (i * ld + j)] / norms[j]


@cython.boundscheck(False)  # T may be empty.
def cholesky(double[:, :, ::1] G, const double[::1] norms, double floor=-1):
    """Factor [G C] in place; return the float64 triangle with unit columns, and their order.

    With a `floor`, pivot, and stop when every column left has at most that share of its square.
    """
    cdef Py_ssize_t n = G.shape[0], rows, j
    cdef Py_ssize_t[::1] order = np.zeros(n, np.intp)
    cdef double[::1] lengths = np.zeros(n)
    cdef Pivoting pivoting = Pivoting(&order[0], &lengths[0], floor)
    with nogil:
        for j in range(n):
            order[j], lengths[j] = j, norms[j] * norms[j]
        rows = factorize(
            <dd*>&G[0, 0, 0], n, G.shape[1], G.shape[1], &pivoting if floor >= 0 else NULL
        )
    cdef double[:, ::1] T = np.zeros((rows, n))
    with nogil:
        for j in range(n):
            lengths[j] = norms[order[j]]
        unit_triangle(&G[0, 0, 0], rows, n, G.shape[1], &lengths[0], &T[0, 0])
    return T.base, order.base


def solve_triangular(const double[:, :, ::1] R, double[:, :, ::1] X, bint transpose=False):
    """Overwrite X with R⁻¹X, or R⁻ᵀX, for a factor made by `cholesky`."""
    cdef Py_ssize_t k = X.shape[1]
    with nogil:
        substitute(<dd*>&R[0, 0, 0], X.shape[0], R.shape[1], <dd*>&X[0, 0, 0], k, k, transpose)
