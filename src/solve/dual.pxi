# Problems with more columns than rows, by their m × m equations.
#
# The solution of least norm is x = Aᵀy with AAᵀy = b. With a ridge Λ and weights W it is x = Λ⁻¹Aᵀy
# with (AΛ⁻¹Aᵀ + W⁻¹)y = b. Either is the normal equations of the tall matrix Aᵀ, which the other
# routes factor and refine. That scales the rows, while rank is a matter of scaled columns, so this
# route stands only where the two agree.

ctypedef struct DualSystem:
    # The rows of weight zero are left out, so m may be less than the source's.
    Py_ssize_t m, n, k
    dd* b
    dd* weights  # of the rows; all 1 if there are none
    dd* slack  # λ·W⁻¹, where λ is the least ridge; or null
    dd* column_weights  # λ·Λ⁻¹, or null if that is the identity
    Source transposed
    const Solved* solved
    double accuracy  # the goal for ‖x‖


cdef int by_dual(
    Workspace* memory, const Problem* problem, const Source* source, Result* result,
) except -1 nogil:
    cdef DualSystem system
    cdef int status = set_up_dual(memory, problem, source, &system)
    if status != SOLVED:
        return status
    if problem.known_lengths:
        result.solved, result.lengths = problem.known[0], problem.known_lengths[0]
    else:
        status = factor_dual(memory, problem, source, &system, result)
        if status != SOLVED:
            return status
    system.solved = &result.solved
    system.accuracy = dual_accuracy(&system, &result.lengths) if problem.refine else INFINITY
    result.rank, result.cond = system.n if problem.ridge else result.solved.rank, NAN
    if problem.fits_constant and not remove_constants(memory, &system, result.constants):
        return DECLINED
    status = solve_dual_system(memory, &system, result)
    if status != SOLVED or not problem.refine or total_misfit(&result.solved):
        return status
    cdef Py_ssize_t c
    for c in range(system.k):
        if result.rel_error[c] > SETTLED_ERROR:
            return DECLINED
    return SOLVED


cdef int set_up_dual(
    Workspace* memory, const Problem* problem, const Source* source, DualSystem* out,
) except -1 nogil:
    """Read b and the weights, and make the source of Aᵀ; return a status."""
    cdef Py_ssize_t i, c, m = 0, k = source.k
    cdef Py_ssize_t* present = take_indices(memory, source.m)
    cdef dd* b = take_pairs(memory, source.m * k)
    cdef dd* weights = take_pairs(memory, source.m)
    source.passes.copy_responses(memory, source, b, weights if source.weighted else NULL)
    for i in range(source.m):
        if not source.weighted:
            weights[i] = dd(1, 0)
        if not 0 <= weights[i].hi < INFINITY:
            return NOT_FINITE
        if weights[i].hi > 0:
            for c in range(k):
                if not isfinite(b[i * k + c].hi):
                    return NOT_FINITE
                b[m * k + c] = b[i * k + c]
            present[m], weights[m] = i, weights[i]
            m += 1
    out.m, out.n, out.k, out.b, out.weights = m, source.n, k, b, weights
    out.slack = out.column_weights = NULL
    if m == 0 or (problem.ridge and not invert_ridge(memory, problem.ridge, out)):
        return DECLINED
    cdef Source whole
    source.passes.transpose(memory, source, out.column_weights, &out.transposed)
    if m < source.m:
        whole = out.transposed
        select_columns(memory, &whole, present, m, NULL, 0, &out.transposed)
    return SOLVED


cdef int invert_ridge(Workspace* memory, const dd* ridge, DualSystem* system) except -1 nogil:
    """Set the slack and the column weights; return whether they are all well within range."""
    cdef Py_ssize_t i, j
    cdef dd least = ridge[0]
    cdef double most = 0
    for j in range(system.n):
        least = ridge[j] if ridge[j].hi < least.hi else least
        most = greater(most, ridge[j].hi)
    if not (least.hi > 0 and most / least.hi < 2.0 ** RESCALE_BITS):
        return False
    system.slack = take_pairs(memory, system.m)
    for i in range(system.m):
        if not abs(binade(least.hi) - binade(system.weights[i].hi)) < SLACK_BITS:
            return False
        system.slack[i] = divide(least, system.weights[i])
    if most > least.hi:
        system.column_weights = take_pairs(memory, system.n)
        for j in range(system.n):
            system.column_weights[j] = divide(least, ridge[j])
    return True


cdef int factor_dual(
    Workspace* memory, const Problem* problem, const Source* source, const DualSystem* system,
    Result* result,
) except -1 nogil:
    """Factor Aᵀ, and decline unless its rank is that of the scaled columns of A."""
    cdef double absolute = 0 if problem.ridge else problem.tolerance.least
    cdef Problem tall = plain_problem(
        uniform_tolerance(RANK_TOL if absolute else LEAST_RANK_TOL, absolute / 4)
    )
    cdef Result factored
    tall.ridge, tall.method, tall.refine = system.slack, problem.method, problem.refine
    tall.later_responses = 2 * system.k + 1 if problem.fits_constant else system.k
    tall.later_responses += problem.later_responses
    tall.needs_factor = tall.trusts_weights = True
    tall.needs_gap = problem.refine
    clear_result(&factored)
    cdef int status = solve_problem(memory, &tall, &system.transposed, &factored)
    if problem.refine and (status == RANK_DEFICIENT or status == ILL_CONDITIONED):
        return DECLINED
    if status == SOLVED:
        status = measure_columns(memory, problem, source, system, &result.lengths)
    if status != SOLVED:
        return status
    result.solved = factored.solved
    return SOLVED if has_rank_of_columns(memory, problem, source, system, result) else DECLINED


cdef int measure_columns(
    Workspace* memory, const Problem* problem, const Source* source, const DualSystem* system,
    ColumnLengths* out,
) except -1 nogil:
    cdef Py_ssize_t j, n = system.n
    cdef double* squares = take_doubles(memory, round_up(n, LANES))
    cdef Summary scales
    cdef const dd* penalty = problem.ridge
    cdef int status, shortest = -binade(0)
    # Short columns are packed badly one by one, so ordinary arrays are read along their rows.
    if source.in_place and sum_row_squares(memory, &system.transposed, system.weights, squares):
        out.least_ridge_share = add_ridge(squares, penalty, n)
        if out.least_ridge_share > 0:
            compare_plain_lengths(squares, n, out)
            return SOLVED
    status = measure(memory, source, 0, &scales)
    if status != SOLVED:
        return status
    scale_penalty(memory, &scales, problem.ridge, n, &penalty)
    for j in range(n):
        squares[j] = scales.squares[j].hi
    out.least_ridge_share = add_ridge(squares, penalty, n)
    cdef double* norms = squares
    for j in range(n):
        norms[j] = sqrt(squares[j])
        if norms[j]:
            shortest = min(shortest, binade(norms[j]) + scales.exponents[j])
    out.relative = relative_lengths(memory, norms, scales.exponents, n, &out.log_longest)
    out.log_shortest = shortest
    return SOLVED


cdef double add_ridge(double* squares, const dd* penalty, Py_ssize_t n) noexcept nogil:
    """Return the least ratio of the root of a penalty to its column's length, or 1 without any."""
    cdef Py_ssize_t j
    cdef double least = 1
    if penalty:
        for j in range(n):
            squares[j] += penalty[j].hi
            if penalty[j].hi < least * squares[j]:
                least = penalty[j].hi / squares[j]
    return sqrt(least)


cdef void compare_plain_lengths(double* squares, Py_ssize_t n, ColumnLengths* out) noexcept nogil:
    """Describe columns that need no scaling. Their squares are padded, and become the lengths."""
    cdef Py_ssize_t j, padded = round_up(n, LANES)
    cdef vec least = splat(INFINITY), most = splat(0)
    cdef double shortest = INFINITY, longest = 0
    for j in range(n, padded):
        squares[j] = squares[0]
    for j from 0 <= j < padded by LANES:
        least, most = vmin(least, vload(squares + j)), greater(most, vload(squares + j))
    for j in range(LANES):
        shortest, longest = min(shortest, lane(least, j)), max(longest, lane(most, j))
    for j from 0 <= j < padded by LANES:
        vstore(squares + j, vsqrt(vload(squares + j) * splat(1 / longest)))
    out.relative, out.log_shortest, out.log_longest = squares, log2(shortest) / 2, log2(longest) / 2


cdef inline double log_row_length(
    const DualSystem* system, const Solved* solved, Py_ssize_t i,
) noexcept nogil:
    return log2(solved.norms[i] * sqrt(system.weights[i].hi)) + solved.exponents[i]


cdef int has_rank_of_columns(
    Workspace* memory, const Problem* problem, const Source* source, const DualSystem* system,
    const Result* result,
) except -1 nogil:
    """Whether the rank of the scaled rows is also that of the scaled columns."""
    cdef const Solved* solved = &result.solved
    cdef const ColumnLengths* lengths = &result.lengths
    cdef double limit = greatest_tolerance(problem.tolerance, sqrt(system.n))
    if solved.dependence == NO_COLUMNS or solved.dependence == TRUNCATED:
        return False
    if problem.ridge:  # Beside a constant the rank is not reported, and the solution is unique.
        return solved.dependence == FULL_RANK and (
            problem.fits_constant or lengths.least_ridge_share > limit
        )

    # Dividing each column by the longest can only lower the singular values of the unit columns.
    cdef Py_ssize_t i, r = solved.rank
    cdef const Py_ssize_t* kept = kept_columns(solved)
    cdef double* shares = take_doubles(memory, r)
    cdef double least = INFINITY, unused, log_dropped = -INFINITY
    cdef Matrix T
    for i in range(r):
        shares[i] = log_row_length(system, solved, kept[i] if kept else i)
        shares[i] = exp2(shares[i] - lengths.log_longest)
        least = min(least, solved.factor.smallest * shares[i])
    if not has_full_rank(least, 1, limit, 0):  # That bound is loose if the rows differ in length.
        scaled_copy(memory, solved.factor.triangle, shares, &T)
        estimate_triangle(memory, T, &least, &unused)
        if not has_full_rank(least, 1, limit, 0):
            if kept or not problem.refine or lengths.log_longest - lengths.log_shortest > LIKE_BITS:
                return False
            return count_column_rank(memory, source, problem.tolerance) == r
    if not kept:
        return True

    # And what the dropped rows miss must be below the tolerance even in the shortest column. The
    # squares of the singular values add up to the number of columns that are not zero.
    cdef double present = 0
    for i in range(system.n):
        present += lengths.relative[i] > 0
    limit = least_tolerance(problem.tolerance, max(1, sqrt(present / system.m)))
    for i in range(r, system.m):
        log_dropped = max(log_dropped, log_row_length(system, solved, kept[i]))
    log_dropped += log2(max(total_misfit(solved), U * U))
    return log_dropped - lengths.log_shortest < log2(limit)


cdef Py_ssize_t count_column_rank(
    Workspace* memory, const Source* source, Tolerance tolerance,
) except -1 nogil:
    """Apply the rank rule itself, which costs far less than relating the columns would."""
    cdef Workspace mark = memory[0]
    cdef Summary scales
    cdef Pivoted pivoted
    cdef SVD svd
    cdef double largest
    require_room(source, source.m, source.n)
    measure(memory, source, 0, &scales)
    pivot_rows(memory, source, &scales, 0, &pivoted)
    cdef Py_ssize_t rank = count_rank(memory, pivoted.T, pivoted.order, tolerance, &svd, &largest)
    rewind(memory, mark)
    return rank


cdef double dual_accuracy(const DualSystem* system, const ColumnLengths* lengths) noexcept nogil:
    """The goal for ‖x‖, whose error the spread of the columns' lengths will magnify."""
    cdef Py_ssize_t j
    cdef double least = 1
    if system.column_weights:
        for j in range(system.n):
            least = lesser(least, system.column_weights[j].hi)
    return NORMWISE_ERROR * sqrt(least) / exp2(min(lengths.log_longest - lengths.log_shortest, 200))
