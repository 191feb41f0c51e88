# Weight matrices for the members of a stack, applied through their Cholesky factors.

cdef double whiten(
    Workspace* memory, const dd* W, dd* M, Py_ssize_t m, Py_ssize_t columns,
) except? -1 nogil:
    """Overwrite M with RM, where RᵀR = W; return the relative error of RᵀR in the norm of W.

    That is the backward error of the factor times the condition number of W with a unit diagonal
    (Higham 2002, theorem 10.5). It is NaN unless W is symmetric and positive definite, and nothing
    needs scaling. Takes m³/6 + m²·columns/2 multiply-adds.
    """
    cdef Py_ssize_t i, j
    cdef dd skew
    cdef dd* R = <dd*>take_zeros(memory, m * m * sizeof(dd))
    cdef Matrix T = Matrix(take_doubles(memory, m * m), m, m, m)
    cdef double smallest, largest
    for i in range(m):
        if not SMALLEST_SQUARE < W[i * m + i].hi < LARGEST_SQUARE:
            return NAN
        for j in range(i, m):  # A computed inverse is only nearly symmetric.
            skew = add(W[j * m + i], negate(W[i * m + j]))
            if not skew.hi * skew.hi <= U * W[i * m + i].hi * W[j * m + j].hi:
                return NAN
            R[i * m + j] = add(W[i * m + j], times(skew, 0.5))
    for j in range(columns):
        largest = 0
        for i in range(m):
            largest = max(largest, fabs(M[i * columns + j].hi))
        if 0 < largest < SMALLEST_SQUARE:
            return NAN
    factor_gram(R, m, m, m, NULL, take_doubles(memory, m), T.data)
    estimate_triangle(memory, T, &smallest, &largest)
    if not has_full_rank(smallest, largest, sqrt(U), 0):
        return NAN
    for i in range(m):
        scale_row(M + i * columns, columns, negate(reciprocal(R[i * m + i])))
        subtract_rows(
            M + i * columns, columns, R + i * (m + 1) + 1, 1, M + (i + 1) * columns, columns,
            m - i - 1,
        )
        scale_row(M + i * columns, columns, dd(-1, 0))
    return summary_error(m) * (largest / smallest) ** 2


cdef int solve_whitened(
    Workspace* memory, const Problem* problem, const Source* source, Panel weight_matrix,
    Result* result,
) except -1 nogil:
    """Solve under a weight matrix, or decline if the rounding of its factor could matter."""
    cdef Py_ssize_t j, c, m = source.m, n = source.n, k = source.k
    cdef dd* W = take_pairs(memory, m * m)
    cdef dd* M = take_pairs(memory, m * (n + k))
    copy_panel(memory, weight_matrix, m, W, m)
    copy_panel(memory, source.panels[0], m, M, n + k)
    copy_panel(memory, source.panels[1], m, M + n, n + k)
    cdef double moved, size, error = whiten(memory, W, M, m, n + k)
    if isnan(error):
        return DECLINED
    cdef Panel both = panel_of_pairs(M, m, n + k)
    cdef Source whitened
    view_panels(&whitened, m, n, &both, 1, NULL, source.threads)
    if solve_problem(memory, problem, &whitened, result) != SOLVED:
        return DECLINED

    # Weights may have lowered the rank, and constraints may use what `cond` leaves out.
    if result.rank < (n if problem.constraints else min(m, n)):
        return DECLINED
    cdef double* squares = take_doubles(memory, n)
    for j in range(n):
        squares[j] = column_dot(M + j, M + j, m, n + k).hi
    for c in range(k):
        size = 0
        for j in range(n):
            size += squares[j] * result.x[j * k + c] ** 2
        moved = whitening_error(error, result.cond, sqrt(result.rss[c] / size))
        if not moved < NORMWISE_ERROR:
            return DECLINED
        result.rel_error[c] += moved
    return SOLVED
