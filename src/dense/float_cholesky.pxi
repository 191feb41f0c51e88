# Cholesky factorization in float64, for lsqcore's own threads. LAPACK's would wake those of the
# BLAS, which then spin for a tenth of a second and halve the speed of the passes around it.
#
# The matrix is padded to whole strips of columns. Finished rows are also kept in `packed`, strip by
# strip, so that the update reads contiguous memory.

cdef enum:
    STRIP = 2 * LANES


cdef inline void subtract_float_tile(
    double* out, Py_ssize_t ld, Py_ssize_t rows, Py_ssize_t columns, const double* a,
    const double* b, Py_ssize_t step, Py_ssize_t count,
) noexcept nogil:
    """Subtract Σ abᵀ, over `count` rows that are `step` apart, from a tile of up to LANES × STRIP.

    It reads whole rows of a and b, even where the tile has fewer rows or columns.
    """
    cdef vec s[LANES][2]
    cdef vec left, right, factor
    cdef Py_ssize_t p, r
    cdef double* row
    for r in range(LANES):
        s[r][0] = s[r][1] = splat(0)
        prefetch(out + r * ld)
        prefetch(out + r * ld + STRIP - 1)
    for p in range(count):
        left, right = vhold(vload(b + p * step)), vhold(vload(b + p * step + LANES))
        for r in range(LANES):
            factor = splat(a[p * step + r])
            s[r][0] = vfma(factor, left, s[r][0])
            s[r][1] = vfma(factor, right, s[r][1])
    for r in range(LANES):
        row = out + r * ld
        if r < rows and columns >= STRIP:
            vstore(row, vload(row) - s[r][0])
            vstore(row + LANES, vload(row + LANES) - s[r][1])
        elif r < rows:
            vstore_first(row, vload_first(row, columns) - s[r][0], columns)
            row += LANES
            vstore_first(row, vload_first(row, columns - LANES) - s[r][1], columns - LANES)


cdef inline void subtract_outer(
    double* T, Py_ssize_t ld, const double* packed, Py_ssize_t height, Py_ssize_t count,
    Py_ssize_t i, Py_ssize_t j,
) noexcept nogil:
    """Update LANES rows from i in the strip that starts at column j, by `count` packed rows."""
    cdef const double* a = packed + (i - i % STRIP) * height + i % STRIP
    subtract_float_tile(T + i * ld + j, ld, LANES, STRIP, a, packed + j * height, STRIP, count)


ctypedef struct PanelStep:
    # One step of the factorization: the rows from `first` on are updated by the panel above them.
    Matrix T
    Py_ssize_t first
    const double* finished  # that panel, packed
    double* next  # room for the one at `first`
    double least_pivot


cdef void factor_panel(
    Matrix T, Py_ssize_t first, double* packed, double least_pivot,
) noexcept nogil:
    """Finish the panel at row `first`, and pack it. A pivot below the least gives a zero row."""
    cdef Py_ssize_t top, i, j, p, n = T.rows, height = min(<Py_ssize_t>FLOAT_PANEL_ROWS, n - first)
    cdef double factor
    cdef double* row
    cdef double* above
    for top from first <= top < first + height by LANES:
        for j from top - top % STRIP <= j < n by STRIP:
            subtract_outer(T.data, n, packed, height, top - first, top, j)
        for i in range(top, top + LANES):
            row = row_of(T, i)
            for p in range(top, i):
                above, factor = row_of(T, p), row_of(T, p)[i]
                for j in range(i, n):
                    row[j] = row[j] - factor * above[j]
            factor = 1 / sqrt(row[i]) if row[i] > least_pivot else 0
            scale_doubles(row + i, factor, n - i)
            for j from top - top % STRIP <= j < n by STRIP:
                memcpy(packed + j * height + (i - first) * STRIP, row + j, STRIP * sizeof(double))


cdef void update_panel(void* context, Py_ssize_t piece, Py_ssize_t worker) noexcept nogil:
    """Update one panel. Whoever takes the first goes on to factor it, while the others work."""
    cdef PanelStep* step = <PanelStep*>context
    cdef Py_ssize_t i, j, n = step.T.rows, first = step.first + piece * FLOAT_PANEL_ROWS
    cdef Py_ssize_t last = min(n, first + FLOAT_PANEL_ROWS)
    for j from first <= j < n by STRIP:
        for i from first <= i < min(last, j + STRIP) by LANES:
            subtract_outer(step.T.data, n, step.finished, FLOAT_PANEL_ROWS, FLOAT_PANEL_ROWS, i, j)
    if piece == 0:
        factor_panel(step.T, first, step.next, step.least_pivot)


cdef inline Py_ssize_t panel_workers(Py_ssize_t threads, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t workers = min(threads, n // FLOAT_PANEL_ROWS - 1)
    return start_workers(workers) if workers > 1 else 1


cdef int factorize_floats(
    Workspace* memory, Py_ssize_t threads, Matrix T, double least_pivot,
) except -1 nogil:
    """Overwrite the upper triangle of T, whose order is a multiple of STRIP, with its factor.

    The method is right-looking with look-ahead, and takes n³/6 multiply-adds.
    """
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t first, pieces, n = T.rows, size = n * min(n, <Py_ssize_t>FLOAT_PANEL_ROWS)
    cdef Py_ssize_t workers = panel_workers(threads, n)
    cdef double* finished = take_doubles(memory, size)
    cdef double* spare = take_doubles(memory, size)
    cdef double work = 0
    cdef PanelStep step
    factor_panel(T, 0, finished, least_pivot)
    for first from FLOAT_PANEL_ROWS <= first < n by FLOAT_PANEL_ROWS:
        step = PanelStep(T, first, finished, spare, least_pivot)
        pieces = count_tasks(n - first, FLOAT_PANEL_ROWS)
        run_pieces(update_panel, &step, pieces, min(workers, pieces))
        finished, spare = spare, finished
        poll(&work, FLOAT_PANEL_ROWS * (n - first) * (n - first) / 16.0)
    rewind(memory, mark)
    return 0
