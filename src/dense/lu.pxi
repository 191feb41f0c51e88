# LU factorization with partial pivoting in float64, on the tiles and threads of float_cholesky.pxi.
# LAPACK's is not used: in OpenBLAS 0.3.30 a threaded `dgetrf` hangs after `fork`.
#
# The rows of T are the columns of A, and the result is LAPACK's: PA = LU by columns, where step j
# has exchanged rows j and pivots[j]. The order of T is padded to a multiple of STRIP.

ctypedef struct EliminationStep:
    # The columns from `first` on are updated by the panel before them.
    Matrix T
    Py_ssize_t first
    Py_ssize_t* pivots
    const double* finished  # the part of L in that panel, packed strip by strip
    double* next  # room for the panel at `first`
    double* scratch  # for each worker, the part of U between two panels


cdef inline void exchange_entries(
    double* column, const Py_ssize_t* pivots, Py_ssize_t first, Py_ssize_t last,
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(first, last):
        column[i], column[pivots[i]] = column[pivots[i]], column[i]


cdef void solve_strip(
    Matrix T, Py_ssize_t left, const Py_ssize_t* pivots, const double* packed, Py_ssize_t first,
    Py_ssize_t count, double* upper,
) noexcept nogil:
    """Find the `count` rows of U from `first` on in a strip of columns, and leave them packed."""
    cdef Py_ssize_t top, i, p, c
    cdef const double* multipliers
    for c in range(STRIP):
        exchange_entries(row_of(T, left + c), pivots, first, first + count)
        for i in range(count):
            upper[i * STRIP + c] = row_of(T, left + c)[first + i]
    for top from 0 <= top < count by LANES:
        multipliers = packed + (first + top - top % STRIP) * FLOAT_PANEL_ROWS + top % STRIP
        subtract_float_tile(
            upper + top * STRIP, STRIP, LANES, STRIP, multipliers, upper, STRIP, top
        )
        for i in range(top + 1, top + LANES):
            for p in range(top, i):
                add_scaled(
                    upper + i * STRIP, -multipliers[p * STRIP + i - top], upper + p * STRIP, STRIP
                )
    for c in range(STRIP):
        for i in range(count):
            row_of(T, left + c)[first + i] = upper[i * STRIP + c]


cdef void eliminate_columns(
    Matrix T, Py_ssize_t left, Py_ssize_t right, const Py_ssize_t* pivots, const double* packed,
    Py_ssize_t first, Py_ssize_t count, double* upper,
) noexcept nogil:
    """Apply `count` steps from `first` on, whose multipliers are `packed`, to some columns."""
    cdef Py_ssize_t i, j
    cdef const double* factors
    for j from left <= j < right by STRIP:
        solve_strip(T, j, pivots, packed, first, count, upper + (j - left) * count)
    for i from first + count <= i < T.rows by STRIP:
        for j from left <= j < right by LANES:
            factors = upper + (j - j % STRIP - left) * count + j % STRIP
            subtract_float_tile(
                row_of(T, j) + i, T.ld, LANES, STRIP, factors, packed + i * FLOAT_PANEL_ROWS, STRIP,
                count,
            )


cdef Py_ssize_t find_largest(const double* x, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    """The first index of an entry of greatest magnitude. `last` is a multiple of LANES."""
    cdef Py_ssize_t i, aligned = round_up(first, LANES)
    cdef vec sizes = splat(0)
    cdef double largest = 0
    for i from aligned <= i < last by LANES:
        sizes = greater(sizes, vabs(vload(x + i)))
    for i in range(LANES):
        largest = max(largest, lane(sizes, i))
    for i in range(first, aligned):
        largest = max(largest, fabs(x[i]))
    for i in range(first, last):
        if fabs(x[i]) == largest:
            return i
    return first


cdef void factor_strip(Matrix T, Py_ssize_t left, Py_ssize_t* pivots) noexcept nogil:
    """Eliminate within a strip of columns. A pivot of zero eliminates nothing."""
    cdef Py_ssize_t j, c, n = T.rows
    cdef double* column
    cdef double inverse
    for j in range(left, left + STRIP):
        column = row_of(T, j)
        pivots[j] = find_largest(column, j, n)
        for c in range(left, left + STRIP):
            exchange_entries(row_of(T, c), pivots, j, j + 1)
        inverse = 1 / column[j] if fabs(column[j]) > DBL_MIN else 0
        scale_doubles(column + j + 1, inverse, n - j - 1)
        for c in range(j + 1, left + STRIP):
            add_scaled(row_of(T, c) + j + 1, -row_of(T, c)[j], column + j + 1, n - j - 1)


cdef inline double* packed_entry(double* packed, Py_ssize_t i, Py_ssize_t c) noexcept nogil:
    return packed + (i - i % STRIP) * FLOAT_PANEL_ROWS + c * STRIP + i % STRIP


cdef void factor_columns(
    Matrix T, Py_ssize_t first, Py_ssize_t* pivots, double* packed, double* upper,
) noexcept nogil:
    """Finish the panel at column `first`, and pack its multipliers."""
    cdef Py_ssize_t left, i, j, c, last = min(T.rows, first + FLOAT_PANEL_ROWS)
    cdef double* a
    cdef double* b
    for left from first <= left < last by STRIP:
        if left > first:
            eliminate_columns(T, left, left + STRIP, pivots, packed, first, left - first, upper)
        factor_strip(T, left, pivots)
        for j in range(left, left + STRIP):
            for c in range(left - first):
                a, b = packed_entry(packed, j, c), packed_entry(packed, pivots[j], c)
                a[0], b[0] = b[0], a[0]
        for i from left <= i < T.rows by STRIP:
            for j in range(left, left + STRIP):
                memcpy(packed_entry(packed, i, j - first), row_of(T, j) + i, STRIP * sizeof(double))


cdef void update_columns(void* context, Py_ssize_t piece, Py_ssize_t worker) noexcept nogil:
    """Update one panel. Whoever takes the first goes on to factor it, while the others work."""
    cdef EliminationStep* step = <EliminationStep*>context
    cdef Py_ssize_t left = step.first + piece * FLOAT_PANEL_ROWS
    cdef double* upper = step.scratch + worker * FLOAT_PANEL_ROWS * FLOAT_PANEL_ROWS
    eliminate_columns(
        step.T, left, min(step.T.rows, left + FLOAT_PANEL_ROWS), step.pivots, step.finished,
        step.first - FLOAT_PANEL_ROWS, FLOAT_PANEL_ROWS, upper,
    )
    if piece == 0:
        factor_columns(step.T, left, step.pivots, step.next, upper)


cdef int factorize_lu(
    Workspace* memory, Py_ssize_t threads, Matrix T, Py_ssize_t* pivots,
) except -1 nogil:
    """Overwrite T with its factors. The method is right-looking, and takes n³/3 multiply-adds."""
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t first, pieces, j, n = T.rows, workers = panel_workers(threads, n)
    cdef double* finished = take_doubles(memory, n * FLOAT_PANEL_ROWS)
    cdef double* spare = take_doubles(memory, n * FLOAT_PANEL_ROWS)
    cdef double* scratch = take_doubles(memory, workers * FLOAT_PANEL_ROWS * FLOAT_PANEL_ROWS)
    cdef double work = 0
    cdef EliminationStep step
    factor_columns(T, 0, pivots, finished, scratch)
    for first from FLOAT_PANEL_ROWS <= first < n by FLOAT_PANEL_ROWS:
        step = EliminationStep(T, first, pivots, finished, spare, scratch)
        pieces = count_tasks(n - first, FLOAT_PANEL_ROWS)
        run_pieces(update_columns, &step, pieces, min(workers, pieces))
        finished, spare = spare, finished
        poll(&work, FLOAT_PANEL_ROWS * (n - first) * (n - first) / 8.0)
    for j in range(n):
        exchange_entries(row_of(T, j), pivots, j - j % STRIP + STRIP, n)
    rewind(memory, mark)
    return 0


cdef void solve_lu(Matrix T, const Py_ssize_t* pivots, double* x) noexcept nogil:
    """Overwrite x with A⁻¹x."""
    cdef Py_ssize_t j, n = T.rows
    exchange_entries(x, pivots, 0, n)
    for j in range(n):
        add_scaled(x + j + 1, -x[j], row_of(T, j) + j + 1, n - j - 1)
    for j in range(n - 1, -1, -1):
        x[j] /= row_of(T, j)[j]
        add_scaled(x, -x[j], row_of(T, j), j)


cdef void solve_transposed_lu(Matrix T, const Py_ssize_t* pivots, double* x) noexcept nogil:
    """Overwrite x with A⁻ᵀx."""
    cdef Py_ssize_t j, n = T.rows
    for j in range(n):
        x[j] = (x[j] - dot(row_of(T, j), x, j)) / row_of(T, j)[j]
    for j in range(n - 1, -1, -1):
        x[j] -= dot(row_of(T, j) + j + 1, x + j + 1, n - j - 1)
    for j in range(n - 1, -1, -1):
        exchange_entries(x, pivots, j, j + 1)
