# Wide problems under equalities and inequalities, without their n × n summary.
#
# Without bounds, x matters only through Ax and Nx. So any columns that span the range of A above N
# hold a minimizer, and there are no more of them than the two have rows.

cdef int by_column_basis(
    Workspace* memory, const Problem* problem, const Source* source, Result* result,
) except -1 nogil:
    """Solve on such columns. Units that need scaling are left to the next route."""
    cdef Py_ssize_t j, count, n = source.n
    cdef Py_ssize_t* columns = take_indices(memory, n)
    cdef dd* X = <dd*>take_zeros(memory, n * source.k * sizeof(dd))
    cdef Summary scales
    cdef int status = measure(memory, source, 0, &scales)
    if status != SOLVED:
        return status
    for j in range(n + source.k):
        if scales.exponents[j]:
            return DECLINED
    cdef const double* norms = column_lengths(memory, scales.squares, NULL, n)
    count = choose_basis(memory, problem.constraints, source, &scales, norms, columns)
    if not 0 < count < n or solve_on_basis(memory, problem, source, columns, count, X, result):
        return DECLINED
    result.rank, result.cond = -1, NAN
    if holds_for_all_columns(memory, problem, source, &scales, norms, X, result):
        return SOLVED
    return DECLINED


cdef Py_ssize_t choose_basis(
    Workspace* memory, const Constraints* constraints, const Source* source, const Summary* scales,
    const double* norms, Py_ssize_t* columns,
) except -1 nogil:
    """List them first, by pivoted QR with rows and columns of like size; return their count."""
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t i, j, m = source.m, n = source.n, rows = m + constraints.count
    cdef Matrix M = Matrix(take_doubles(memory, n * rows), n, rows, rows)
    cdef double* sizes = <double*>take_zeros(memory, rows * sizeof(double))
    cdef Py_ssize_t* order = take_indices(memory, n)
    cdef double* column
    cdef Source alone
    select_columns(memory, source, NULL, n, NULL, 0, &alone)
    alone.passes.copy(memory, &alone, scales.exponents, 0, Matrix(M.data, n, m, rows))
    for j in range(n):
        column = row_of(M, j)
        for i in range(constraints.count):
            column[m + i] = constraints.N[i * n + j]
        scale_scalars(column, rows, 1 / norms[j])
        for i in range(rows):
            sizes[i] = greater(sizes[i], fabs(column[i]))
    for i in range(rows):
        if not (sizes[i] == 0 or SMALLEST_SQUARE < sizes[i] < LARGEST_SQUARE):
            return 0
        sizes[i] = 1 / (sizes[i] or 1)
    for j in range(n):
        column = row_of(M, j)
        for i in range(rows):
            column[i] *= sizes[i]
        scale_scalars(column, rows, 1 / (sqrt(dot(column, column, rows)) or 1))
    cdef Py_ssize_t count = pivot_columns(memory, M, QR_ERROR, order)
    list_kept_first(memory, order, count, n, columns)
    rewind(memory, mark)
    return count


cdef int solve_on_basis(
    Workspace* memory, const Problem* problem, const Source* source, const Py_ssize_t* columns,
    Py_ssize_t count, dd* X, Result* result,
) except -1 nogil:
    """Fill the result, and X with its x in pairs, with zeros elsewhere; return a status."""
    cdef const Constraints* given = problem.constraints
    cdef Py_ssize_t i, j, n = source.n, k = source.k, p = given.count
    cdef double* N = take_doubles(memory, p * count)
    for i in range(p):
        for j in range(count):
            N[i * count + j] = given.N[i * n + columns[j]]
    cdef Constraints own = Constraints(
        N, given.lower + n - count, given.upper + n - count, p, given.equalities, False
    )
    cdef Problem narrow = problem[0]
    cdef Source part
    cdef Result fit
    narrow.constraints, narrow.start, narrow.needs_factor = &own, NULL, True
    narrow.tolerance.absolute = NULL
    select_columns(memory, source, columns, count, NULL, k, &part)
    clear_result(&fit)
    fit.x, fit.precise_x = take_doubles(memory, count * k), take_pairs(memory, count * k)
    fit.multipliers = result.multipliers + (n - count) * k
    fit.active = result.active + (n - count) * k
    fit.rss, fit.rel_error = result.rss, result.rel_error
    cdef int status = solve_problem(memory, &narrow, &part, &fit)
    if status != SOLVED:
        return status
    memset(result.x, 0, n * k * sizeof(double))
    memset(result.multipliers, 0, n * k * sizeof(double))
    memset(result.active, 0, n * k)
    for j in range(count):
        memcpy(result.x + columns[j] * k, fit.x + j * k, k * sizeof(double))
        memcpy(X + columns[j] * k, fit.precise_x + j * k, k * sizeof(dd))
    return SOLVED


cdef int holds_for_all_columns(
    Workspace* memory, const Problem* problem, const Source* source, const Summary* scales,
    const double* norms, const dd* X, const Result* result,
) except -1 nogil:
    """Whether the multipliers balance the gradient in every column, to the rank tolerance.

    They would not if the basis had missed what only tiny entries of the constraints tell apart.
    """
    cdef const Constraints* constraints = problem.constraints
    cdef Py_ssize_t i, j, c, n = source.n, k = source.k
    cdef double* sums = take_doubles(memory, (n + 1) * k * 3)
    cdef double left, size, term, noise
    cdef double tolerance = greatest_tolerance(problem.tolerance, sqrt(n))
    source.passes.gradient(memory, source, scales.exponents, X, k, 2, sums)
    for c in range(k):
        noise = WORKING_SET_NOISE * n * unit_length(X + c, n, k, norms)
        for j in range(n if result.rss[c] else 0):
            left, size = sums[3 * (j * k + c)], norms[j] * sqrt(result.rss[c])
            for i in range(constraints.count):
                term = result.multipliers[(n + i) * k + c] * constraints.N[i * n + j]
                left, size = left - term, size + fabs(term)
            if not fabs(left) <= tolerance * size + noise * norms[j]:
                return False
    return True
