# Householder QR of a source, block by block, as a factor.

ctypedef struct Reflected:
    Factor factor
    Summary scales  # the squares and exponents of the columns
    const dd* penalty
    Matrix rotated  # the top of Qᵀb, a row for each response
    double* rss  # the rest of Qᵀb, squared


cdef inline bint is_narrow(const Source* source) noexcept nogil:
    """Whether our own kernel reflects it. LAPACK is quicker on more columns."""
    return source.n <= NARROW_QR_COLUMNS and not source.noise


cdef int factor_by_reflections(
    Workspace* memory, const Source* source, const dd* ridge, Reflected* out,
) except -1 nogil:
    """Factor √W·A above the roots of the ridge, which is in the user's units; return a status."""
    cdef Py_ssize_t i, j, n = source.n, k = source.k
    cdef int status = DECLINED
    cdef Matrix columns
    new_matrix(memory, n + k, n, &columns)
    out.rss, out.penalty = <double*>take_zeros(memory, k * sizeof(double)), NULL
    if is_narrow(source) and not ridge:  # Most data needs no scaling, and so no pass to measure it.
        status = source.passes.reflect(memory, source, NULL, columns, out.rss)
    if status == SOLVED:
        new_summary(memory, 0, n + k, 2, &out.scales)
        for j in range(n + k):
            out.scales.squares[j] = dd(dot(row_of(columns, j), row_of(columns, j), n), 0)
            out.scales.squares[j].hi += out.rss[j - n] if j >= n else 0
    else:
        status = measure(memory, source, 0, &out.scales)
        if status != SOLVED:
            return status
        scale_penalty(memory, &out.scales, ridge, n, &out.penalty)
        reflect_scaled(memory, source, out.scales.exponents, out.penalty, columns, out.rss)

    cdef Factor* factor = &out.factor
    factor.n, factor.R, factor.apply = n, NULL, NULL
    factor.norms = column_lengths(memory, out.scales.squares, out.penalty, n)
    transposed_copy(memory, first_rows(columns, n), &factor.triangle)
    for i in range(n):
        for j in range(n):
            row_of(factor.triangle, i)[j] /= factor.norms[j]
    out.rotated = from_entry(columns, n, 0)
    estimate_triangle(memory, factor.triangle, &factor.smallest, &factor.largest)
    factor.contraction = QR_ERROR * condition_of(factor)
    return SOLVED


cdef int reflect_scaled(
    Workspace* memory, const Source* source, const int* exponents, const dd* penalty,
    Matrix columns, double* rss,
) except -1 nogil:
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t j
    cdef Matrix block
    if is_narrow(source):
        source.passes.reflect(memory, source, exponents, columns, rss)
    else:
        reflect_broad(memory, source, exponents, columns, rss)
    if penalty:
        new_matrix(memory, columns.rows, source.n, &block)
        for j in range(source.n):
            row_of(block, j)[j] = sqrt(penalty[j].hi)
        append_rows(memory, columns, block, rss)
    rewind(memory, mark)
    return 0


cdef int reflect_broad(
    Workspace* memory, const Source* source, const int* exponents, Matrix columns, double* rss,
) except -1 nogil:
    """LAPACK's QR of dense blocks. With no triangle to update yet, it has a quicker routine."""
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t j, rows, start = 0, m = source.m, n = source.n, width = columns.rows
    cdef Py_ssize_t panel = min(<Py_ssize_t>FIRST_QR_PANEL, n)
    cdef double work = 0
    cdef Matrix block
    if source.k < n <= m:
        start = min(m, FIRST_QR_RATIO * n)
        block = Matrix(take_doubles(memory, width * start), width, start, start)
        source.passes.copy(memory, source, exponents, 0, block)
        lapack.geqrt(
            start, width, panel, block.data, take_doubles(memory, panel * width),
            take_doubles(memory, panel * width),
        )
        for j in range(width):
            memcpy(row_of(columns, j), row_of(block, j), min(j + 1, n) * sizeof(double))
            if j >= n:
                rss[j - n] = length_of(row_of(block, j) + n, min(j + 1, start) - n) ** 2
        rewind(memory, mark)
    while start < m:
        rows = min(<Py_ssize_t>BROAD_QR_ROWS, m - start)
        block = Matrix(take_doubles(memory, width * rows), width, rows, rows)
        source.passes.copy(memory, source, exponents, start, block)
        append_rows(memory, columns, block, rss)
        rewind(memory, mark)
        poll(&work, <double>rows * n * width)
        start += rows
    return 0
