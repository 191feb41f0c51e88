# The one solver. Every interface builds a `Problem` and a `Source`, and comes here.
#
# It needs no GIL. All its memory comes from the caller's workspace, and what the result points to
# stays there until the caller rewinds it.

cdef int solve_problem(
    Workspace* memory, const Problem* problem, const Source* source, Result* result,
) except -1 nogil:
    """Plan and solve; return a status. The result must be clear but for the caller's arrays."""
    cdef Plan plan
    make_plan(problem, source, &plan)
    return follow_plan(memory, &plan, problem, source, result)


cdef int follow_plan(
    Workspace* memory, const Plan* plan, const Problem* problem, const Source* source,
    Result* result,
) except -1 nogil:
    """Try each route in turn, until one does not decline."""
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t i
    cdef int status
    cdef int outlook = DECLINED
    for i in range(plan.count):
        if not is_open(plan.conditions[i], outlook):
            continue
        result.route, result.rank, result.solved.summary = plan.routes[i], -1, NULL
        status = take_route(memory, problem, source, result)
        if status not in (DECLINED, LOOKS_EASY, LOOKS_ILL, LOOKS_SINGULAR):
            return status
        outlook = max(outlook, status)
        rewind(memory, mark)
    return DECLINED


cdef inline int take_route(
    Workspace* memory, const Problem* problem, const Source* source, Result* result,
) except -1 nogil:
    cdef Route route = result.route
    cdef int status
    if route in (PRECISE_CHOLESKY, FLOAT_CHOLESKY, SINGLE_CHOLESKY, SQUARE_LU, HOUSEHOLDER):
        require_room(source, source.n, source.n + source.k)
    if route == PRECISE_CHOLESKY:
        status = by_precise_cholesky(memory, problem, source, &result.solved)
    elif route == FLOAT_CHOLESKY:
        status = by_float_cholesky(memory, problem, source, 1, &result.solved)
    elif route == SINGLE_CHOLESKY:
        status = by_float_cholesky(memory, problem, source, HALF_WORD, &result.solved)
    elif route == SQUARE_LU:
        status = by_lu(memory, problem, source, &result.solved)
    elif route == HOUSEHOLDER:
        status = by_householder(memory, problem, source, &result.solved)
    elif route == PIVOTED_QR:
        status = by_pivoted_qr(memory, problem, source, &result.solved)
    elif route == KNOWN_FACTOR:
        status = by_known_factor(memory, problem, source, &result.solved)
    elif route == SAMPLE:
        return forecast_condition(memory, problem, source)
    elif route == PLAIN_SVD:
        return by_plain_svd(memory, problem, source, result)
    elif route == DUAL:
        return by_dual(memory, problem, source, result)
    elif route == UNCONSTRAINED:
        return by_leaving_out_bounds(memory, problem, source, result)
    elif route == COLUMN_BOUNDS:
        return by_column_bounds(memory, problem, source, result)
    elif route == WORKING_SET:
        return by_working_set(memory, problem, source, result)
    elif route == COLUMN_BASIS:
        return by_column_basis(memory, problem, source, result)
    elif route == FLOAT_ACTIVE_SET or route == ACTIVE_SET:
        return by_active_set(memory, problem, source, route == FLOAT_ACTIVE_SET, result)
    elif route == QUICK_ITERATION or route == ITERATION:
        return by_iteration(memory, problem, source, route == ITERATION, &result.solved)
    elif route in (FLOAT_BAND, PRECISE_BAND, FLOAT_FRONTS, PRECISE_FRONTS):
        return by_sparse_cholesky(
            memory, problem, source, route in (FLOAT_BAND, PRECISE_BAND),
            route in (PRECISE_BAND, PRECISE_FRONTS), &result.solved,
        )
    else:  # A stack has run its lanes before it gives a member to the solver.
        return DECLINED
    return finish_primal(memory, problem, source, result) if status == SOLVED else status


cdef int by_leaving_out_bounds(
    Workspace* memory, const Problem* problem, const Source* source, Result* result,
) except -1 nogil:
    """The solution of least norm, if it lies inside the bounds."""
    cdef const Constraints* bounds = problem.constraints
    cdef Py_ssize_t i, k = source.k
    cdef Problem free = problem[0]
    free.constraints = NULL
    cdef int status = solve_problem(memory, &free, source, result)
    if status != SOLVED:
        return DECLINED if status == OVERFLOWED else status
    for i in range(source.n * k):
        if not bounds.lower[i // k] < result.x[i] < bounds.upper[i // k]:
            return DECLINED
        result.multipliers[i], result.active[i] = 0, 0
    result.route, result.cond = UNCONSTRAINED, NAN
    return SOLVED
