# The pseudoinverse solution in plain float64, for comparisons with other solvers.

cdef int apply_pseudoinverse(
    Workspace* memory, const SVD* svd, Py_ssize_t rank, Matrix b, Matrix* x,
) except -1 nogil:
    """x = VΣ⁻¹Uᵀb over the first terms (Hansen 1987). Each row of b and of x is one response."""
    cdef Py_ssize_t i, c
    cdef Matrix left
    cdef double coefficient
    transposed_copy(memory, svd.left, &left)
    new_matrix(memory, b.rows, svd.right.columns, x)
    for c in range(b.rows):
        for i in range(rank):
            coefficient = dot(row_of(left, i), row_of(b, c), b.columns) / svd.values[i]
            add_scaled(row_of(x[0], c), coefficient, row_of(svd.right, i), x.columns)
    return 0


cdef int reduce_rows(
    Workspace* memory, const Problem* problem, const Source* source, Reflected* out,
) except -1 nogil:
    """Set a `triangle` of unit columns and its responses. For a wide matrix they are the rows."""
    cdef Py_ssize_t n = source.n
    cdef Matrix columns
    if source.m >= n or problem.ridge:
        return factor_by_reflections(memory, source, problem.ridge, out)
    require_room(source, source.m, n)
    cdef int status = measure(memory, source, 0, &out.scales)
    if status == SOLVED:
        out.factor.norms = column_lengths(memory, out.scales.squares, NULL, n)
        copy_unit_columns(memory, source, &out.scales, out.factor.norms, &columns)
        transposed_copy(memory, first_rows(columns, n), &out.factor.triangle)
        out.rotated = from_entry(columns, n, 0)
    return status


cdef int by_plain_svd(
    Workspace* memory, const Problem* problem, const Source* source, Result* result,
) except -1 nogil:
    """Below full rank, by the SVD of the unscaled matrix, as minimum norm requires."""
    cdef Py_ssize_t j, c, n = source.n, k = source.k
    cdef Reflected reduced
    cdef int status = reduce_rows(memory, problem, source, &reduced)
    if status != SOLVED:
        return status
    cdef const int* exponents = reduced.scales.exponents
    cdef const double* norms = reduced.factor.norms
    cdef double largest, log_longest
    cdef double* lengths = relative_lengths(memory, norms, exponents, n, &log_longest)
    cdef Matrix scaled, plain
    cdef SVD svd
    cdef Py_ssize_t rank = count_rank(
        memory, reduced.factor.triangle, NULL, problem.tolerance, &svd, &largest
    )
    scaled_copy(memory, reduced.factor.triangle, lengths, &scaled)
    decompose(memory, scaled, True, &svd)
    rank = significant_terms(&svd, rank)
    if check_weights(memory, problem, source, rank, 1, result) != SOLVED:
        return STIFF_WEIGHTS
    apply_pseudoinverse(memory, &svd, rank, reduced.rotated, &plain)
    result.rank, result.row_space = rank, first_rows(svd.right, rank)
    result.cond = svd.values[0] / svd.values[rank - 1] if rank else 1

    cdef dd* X = take_pairs(memory, n * k)
    cdef double discarded = svd.values[rank] / svd.values[0] if 0 < rank < svd.count else 0
    cdef double scale, error, lost
    for j in range(n):
        for c in range(k):
            X[j * k + c] = dd(row_of(plain, c)[j] * lengths[j] / norms[j], 0)
    if k:
        source.passes.rss(memory, source, exponents, X, result.rss)
    for c in range(k):
        lost = unscale(X + c, n, k, exponents[n + c], exponents, norms, result.x + c, k)
        if lost < 0:
            return OVERFLOWED
        scale = svd.values[0] * length_of(row_of(plain, c), n)
        scale += sqrt(reduced.scales.squares[n + c].hi)
        error = plain_svd_error(scale, result.rss[c], result.cond, discarded) + lost if rank else 0
        result.rel_error[c] = relative_error(error, unit_length(X + c, n, k, norms))
        result.rss[c] = times_power(result.rss[c], 2 * exponents[n + c])
    return SOLVED
