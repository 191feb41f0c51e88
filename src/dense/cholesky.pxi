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
    Entries below the diagonal are clobbered.
    """
    cdef Py_ssize_t first, last, top, rows, i, j, skip = pivoting != NULL
    cdef double work = 0
    cdef pair* row
    for first from 0 <= first < n by PANEL:
        last, top = min(n, first + PANEL), first
        for j in range(first, last):
            row = G + j * ld
            if pair is dd:
                if pivoting and not choose_pivot(G, n, columns, ld, j, pivoting):
                    return j
                if not pivoting and j % UNROLL == 0 and j > first and j + UNROLL <= last:
                    subtract_finished(G, columns, ld, first, j, j, UNROLL, False)
                    top = j
                elif j % UNROLL == 0:
                    top = first
            subtract_rows(
                row + j + skip, columns - j - skip, G + top * ld + j, ld, G + top * ld + j + skip,
                ld, j - top,
            )
            row[j] = inverse_root(row[j])
            if pair is dd:
                if not isfinite(row[j].hi):
                    row[j].hi = NAN
                    return n
            scale_row(row + j + 1, columns - j - 1, row[j])
            for i in range(j + 1, n if pivoting else 0):  # Pivoting needs a current diagonal.
                G[i * ld + i] = multiply_add(negate(row[i]), row[i], G[i * ld + i])
        for j from last <= j < n by UNROLL:
            rows = min(<Py_ssize_t>UNROLL, n - j)
            subtract_finished(G, columns, ld, first, last, j, rows, skip)
        poll(&work, PANEL * (n - first) * (columns - first))
    return n


cdef inline void subtract_finished(
    pair* G, Py_ssize_t columns, Py_ssize_t ld, Py_ssize_t first, Py_ssize_t last, Py_ssize_t j,
    Py_ssize_t rows, bint keep_diagonal,
) noexcept nogil:
    """Subtract the products of finished rows first to last from a few rows that start at j."""
    cdef pair diagonal[UNROLL]
    cdef pair* corner = G + j * ld + j
    cdef pair* above = G + first * ld + j
    cdef Py_ssize_t r
    for r in range(rows):
        diagonal[r] = corner[r * ld + r]
    subtract_matrix(corner, ld, rows, columns - j, above, 1, ld, above, ld, last - first)
    for r in range(rows if keep_diagonal else 0):
        corner[r * ld + r] = diagonal[r]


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


cdef void substitute_forward(const dd* R, Py_ssize_t n, Py_ssize_t ld, dd* x) noexcept nogil:
    """x = R⁻ᵀx, a few rows of R at a time."""
    cdef Py_ssize_t top, i, j, last
    cdef dd s
    for top from 0 <= top < n by UNROLL:
        last = min(top + UNROLL, n)
        for j in range(top, last):
            s = negate(x[j])
            for i in range(top, j):
                s = loose_multiply_add(x[i], R[i * ld + j], s)
            s.hi = two_sum(s.hi, s.lo, &s.lo)
            x[j] = multiply(negate(s), R[j * ld + j])
        for j from last <= j < n by LANES:
            subtract_strip(x + j, n - j, x + top, 1, R + top * ld + j, ld, UNROLL)


cdef void substitute_backward(const dd* R, Py_ssize_t n, Py_ssize_t ld, dd* x) noexcept nogil:
    """x = R⁻¹x. The products of LANES rows with the finished entries are formed together."""
    cdef Py_ssize_t top, i, j, last = n
    cdef ddv finished = spread(dd(0, 0))
    cdef dd s
    for top from (n - 1) // LANES * LANES >= top >= 0 by LANES:
        if last < n:
            finished = dot_rows(R + top * ld + last, ld, x + last, n - last)
        for i in range(last - 1, top - 1, -1):
            s = loose_add(negate(x[i]), dd(lane(finished.hi, i - top), lane(finished.lo, i - top)))
            for j in range(last - 1, i, -1):
                s = loose_multiply_add(x[j], R[i * ld + j], s)
            s.hi = two_sum(s.hi, s.lo, &s.lo)
            x[i] = multiply(negate(s), R[i * ld + i])
        last = top


cdef int substitute(
    const pair* R, Py_ssize_t n, Py_ssize_t ld, pair* X, Py_ssize_t k, Py_ssize_t ldx,
    bint transpose,
) except -1 nogil:
    """Overwrite the n × k matrix X with R⁻¹X, or R⁻ᵀX."""
    cdef Py_ssize_t done = 0, rows, top, step, j
    cdef double work = 0
    if pair is dd:
        if ldx == 1:  # For one column, vectors run along the rows of R.
            if transpose:
                substitute_forward(R, n, ld, X)
            else:
                substitute_backward(R, n, ld, X)
            return 0
    while not transpose and n and is_zero(X + (n - 1) * ldx, k):  # as in an identity matrix
        n -= 1
    while transpose and done < n and is_zero(X + done * ldx, k):
        done += 1
    R, X, n = R + done * (ld + 1), X + done * ldx, n - done
    for done from 0 <= done < n by UNROLL:
        rows = min(<Py_ssize_t>UNROLL, n - done)
        top = done if transpose else n - done - rows
        if transpose:
            subtract_matrix(X + top * ldx, ldx, rows, k, R + top, 1, ld, X, ldx, done)
        else:
            subtract_matrix(
                X + top * ldx, ldx, rows, k, R + top * (ld + 1) + rows, ld, 1,
                X + (top + rows) * ldx, ldx, done,
            )
        for step in range(rows):
            j = top + (step if transpose else rows - 1 - step)
            if transpose:
                subtract_rows(X + j * ldx, k, R + top * ld + j, ld, X + top * ldx, ldx, step)
            else:
                subtract_rows(X + j * ldx, k, R + j * ld + j + 1, 1, X + (j + 1) * ldx, ldx, step)
            scale_row(X + j * ldx, k, R[j * ld + j])
        poll(&work, rows * done * k)
    return 0


cdef inline bint is_zero(const pair* row, Py_ssize_t length) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(length * sizeof(pair) // sizeof(double)):
        if (<double*>row)[j] != 0:
            return False
    return True


cdef void unit_triangle(
    const word* R, Py_ssize_t rows, Py_ssize_t n, Py_ssize_t ld, const word* norms, word* T,
) noexcept nogil:
    """Set T, rows × n, to a factor of pairs in float64, with its columns divided by `norms`."""
    cdef Py_ssize_t i, j
    for i in range(rows):
        T[i * n + i] = constant(R[0], 1) / (R[2 * (i * ld + i)] * norms[i])
        for j in range(i + 1, n):
            T[i * n + j] = R[2 * (i * ld + j)] / norms[j]
