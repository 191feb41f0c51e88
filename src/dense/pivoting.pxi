# Householder QR with column pivoting, which stops at the numerical rank.

cdef Py_ssize_t pivot_columns(
    Workspace* memory, Matrix columns, double floor, Py_ssize_t* order,
) except -1 nogil:
    """Factor the matrix whose columns are these rows, and return the number of rows of R.

    Overwrites them with R and the reflections. It stops once every column has a length of at most
    `floor` left, and so takes O(mnp) operations for p rows.
    """
    if min(columns.rows, columns.columns) <= NARROW_QR_COLUMNS:
        return pivot_greedily(memory, columns, floor, columns.rows, order)
    return pivot_in_panels(memory, columns, floor, order)


cdef Py_ssize_t pivot_greedily(
    Workspace* memory, Matrix columns, double floor, Py_ssize_t steps, Py_ssize_t* order,
) except -1 nogil:
    """Take the longest column each time, for at most so many steps (Quintana-Ortí et al. 1998)."""
    cdef Workspace mark = memory[0]
    cdef blas_int j, done = 0, m = columns.columns, n = columns.rows, most = min(m, n, steps)
    cdef blas_int* pivots = <blas_int*>take(memory, n * sizeof(blas_int))
    cdef double* left = take_doubles(memory, n)
    cdef double* exact = take_doubles(memory, n)
    cdef double* tau = take_doubles(memory, most)
    cdef double* work = take_doubles(memory, (n + 1) * LAPACK_PANEL)
    cdef double longest = INFINITY, done_work = 0
    for j in range(n):
        pivots[j] = j
        left[j] = exact[j] = sqrt(dot(row_of(columns, j), row_of(columns, j), m))
    while done < most and longest > floor:
        done += lapack.laqps(
            m, n - done, done, min(<blas_int>LAPACK_PANEL, most - done), row_of(columns, done),
            pivots + done, tau + done, left + done, exact + done, work,
        )
        longest = 0
        for j in range(done, n):
            longest = max(longest, left[j])
        poll(&done_work, <double>m * n * LAPACK_PANEL)
    # The last panel may have gone too far.
    while done and fabs(row_of(columns, done - 1)[done - 1]) <= floor:
        done -= 1
    for j in range(n):
        order[j] = pivots[j]
    rewind(memory, mark)
    return done


cdef Py_ssize_t pivot_in_panels(
    Workspace* memory, Matrix columns, double floor, Py_ssize_t* order,
) except -1 nogil:
    """Choose each panel of pivots from a small sketch of what is left (Duersch and Gu 2017).

    Greedy pivoting reads the whole matrix for every column, and this only for every panel. The
    sketch decides the order alone: the test for stopping uses the true lengths.
    """
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t j, count, done = 0, m = columns.columns, n = columns.rows
    cdef double* signs = take_doubles(memory, m)
    cdef double* t = take_doubles(memory, SKETCH_PANEL * SKETCH_PANEL)
    cdef double* work = take_doubles(memory, SKETCH_PANEL * n)
    cdef Py_ssize_t* picks = take_indices(memory, n)
    cdef Matrix sketch = Matrix(take_doubles(memory, n * SKETCH_ROWS), n, SKETCH_ROWS, SKETCH_ROWS)
    cdef Matrix left
    cdef uint32_t state = 1
    cdef double done_work = 0
    for j in range(m):
        signs[j] = 1 if next_random(&state) >> 31 else -1
    for j in range(n):
        order[j] = j
    while done < min(m, n):
        left, sketch.rows = from_entry(columns, done, done), n - done
        if sketch_columns(left, signs, sketch) <= floor:
            break
        count = min(<Py_ssize_t>SKETCH_PANEL, min(m, n) - done)
        count = min(count, max(pivot_greedily(memory, sketch, floor / 2, count, picks), LANES))
        bring_forward(from_entry(columns, done, 0), picks, count, order + done)
        lapack.reflect_panel(m - done, n - done, count, left.data, m, t, work)
        done += count
        poll(&done_work, <double>m * n * count)
    rewind(memory, mark)
    return done


cdef double sketch_columns(Matrix columns, const double* signs, Matrix sketch) noexcept nogil:
    """Fold each column into a few sums with random signs; return the greatest true length."""
    cdef Py_ssize_t i, j, first, m = columns.columns
    cdef double longest = 0
    cdef const double* column
    cdef double* sums
    for j in range(columns.rows):
        column, sums = row_of(columns, j), row_of(sketch, j)
        memset(sums, 0, SKETCH_ROWS * sizeof(double))
        for first from 0 <= first < m by SKETCH_ROWS:
            for i in range(min(<Py_ssize_t>SKETCH_ROWS, m - first)):
                sums[i] = fma(signs[first + i], column[first + i], sums[i])
        longest = max(longest, dot(column, column, m))
    return sqrt(longest)


cdef void bring_forward(
    Matrix columns, Py_ssize_t* picks, Py_ssize_t count, Py_ssize_t* order,
) noexcept nogil:
    """Swap the first picks into the first places, in the columns and in their `order`."""
    cdef Py_ssize_t i, j, p
    cdef double* a
    cdef double* b
    for j in range(count):
        p = picks[j]
        while p < j:  # An earlier swap has moved this column to where that pick stood.
            p = picks[p]
        picks[j], a, b = p, row_of(columns, j), row_of(columns, p)
        order[j], order[p] = order[p], order[j]
        for i in range(columns.columns):
            a[i], b[i] = b[i], a[i]
