# A stack of problems of one shape: one plan, and a compiled loop over the members.

ctypedef struct Stack:
    Py_ssize_t count, task_members
    const Problem* problem
    Plan plan
    Source first
    Py_ssize_t steps[3]  # bytes between the members of A, b and the weights
    const Panel* weight_matrix  # of the first member, or null
    Py_ssize_t matrix_step

    # The results, by member. `results` points to those of the first.
    Result results
    Py_ssize_t* ranks
    double* conds
    signed char* routes  # NO_ROUTE for a member that has been refused
    double* null_rows  # n × n, or null
    char* has_null_rows


cdef double member_work(const Stack* stack) noexcept nogil:
    cdef double m = stack.first.m, work = solver_work(stack.problem, &stack.first)
    if stack.weight_matrix:
        work += m * m * (m / 24 + 4 * PACK_COST + stack.first.n + stack.first.k)
    return work + MEMBER_COST


cdef bint has_small_members(const Stack* stack) noexcept nogil:
    """Whether a thread should take whole members. Larger ones are better given all the threads."""
    if forced_chunks:
        return False
    return member_work(stack) < TASKS * SMALL_WORK and stack.first.m <= TWO_WORD_ROWS


cdef int solve_members(Workspace* memory, Stack* stack, Threads threads) except -1 nogil:
    make_plan(stack.problem, &stack.first, &stack.plan)
    cdef Py_ssize_t unit = MOST_LANES if uses_lanes(stack) else 1
    stack.task_members = task_size(stack.count, member_work(stack), unit)
    if stack.task_members >= stack.count:
        stack.first.threads = threads
        return solve_some_members(memory, stack, 0, stack.count)
    return run_tasks(threads, stack_task, stack, count_tasks(stack.count, stack.task_members))


cdef inline bint uses_lanes(const Stack* stack) noexcept nogil:
    return stack.plan.routes[0] == LANE_CHOLESKY and not stack.weight_matrix


cdef int stack_task(void* context, Py_ssize_t piece) except -1 nogil:
    cdef Stack* stack = <Stack*>context
    cdef Py_ssize_t first = piece * stack.task_members
    cdef Workspace memory = workspace_in(NULL, 0)
    try:
        solve_some_members(&memory, stack, first, min(stack.count, first + stack.task_members))
    finally:
        close_workspace(&memory)
    return 0


cdef int solve_some_members(
    Workspace* memory, const Stack* stack, Py_ssize_t first, Py_ssize_t last,
) except -1 nogil:
    cdef Py_ssize_t s, in_lanes = last - (last - first) % LANES if uses_lanes(stack) else first
    cdef Problem problem = stack.problem[0]
    cdef Source source = stack.first
    cdef Result result
    cdef Lanes* lanes = NULL
    cdef double work = 0, each = member_work(stack) / 8
    if in_lanes > first:
        lanes = open_lanes(memory, &problem, &source, stack.steps)
    # Members share one block, so that a typical one borrows nothing from the heap.
    cdef size_t size = typical_workspace(source.m, source.n, source.k)
    cdef Workspace own = workspace_in(take(memory, size), size), mark = own
    clear_result(&result)
    try:
        for s in range(first, last):
            seek_member(stack, s, &problem, &source, &result)
            if s < in_lanes and (s - first) % LANES == 0:
                solve_members_in_lanes(lanes, &source)
            if not (s < in_lanes and report_lane(lanes, (s - first) % LANES, &result)):
                solve_member(&own, stack, s, &problem, &source, &result)
                rewind(&own, mark)
            stack.ranks[s], stack.conds[s], stack.routes[s] = result.rank, result.cond, result.route
            poll(&work, each)
    finally:
        close_workspace(&own)
    return 0


cdef inline void seek_member(
    const Stack* stack, Py_ssize_t s, Problem* problem, Source* source, Result* result,
) noexcept nogil:
    cdef Py_ssize_t variables, n = source.n, k = source.k
    source.panels[0].data = stack.first.panels[0].data + s * stack.steps[0]
    source.panels[1].data = stack.first.panels[1].data + s * stack.steps[1]
    if source.weighted:
        source.weights.data = stack.first.weights.data + s * stack.steps[2]
    result.x, result.has_guess = stack.results.x + s * n * k, False
    result.rss, result.rel_error = stack.results.rss + s * k, stack.results.rel_error + s * k
    if problem.constraints:
        variables = n + problem.constraints.count
        result.multipliers = stack.results.multipliers + s * variables * k
        result.active = stack.results.active + s * variables * k
    if problem.start:
        problem.start = stack.problem.start + s * n * k


cdef int solve_member(
    Workspace* memory, const Stack* stack, Py_ssize_t s, const Problem* problem,
    const Source* source, Result* result,
) except -1 nogil:
    cdef Py_ssize_t n = source.n
    cdef Source correlated
    cdef Panel W
    cdef int status = DECLINED
    if stack.weight_matrix:
        W, correlated = stack.weight_matrix[0], source[0]
        W.data += s * stack.matrix_step
        if correlate(memory, &correlated, W):
            status = solve_problem(memory, problem, &correlated, result)
    else:
        status = follow_plan(memory, &stack.plan, problem, source, result)
    if status != SOLVED:
        result.route = NO_ROUTE
    elif stack.null_rows and factors_columns(result.route) and result.solved.dependence == RELATED:
        stack.has_null_rows[s] = True
        span_null_space(
            memory, &result.solved.relations,
            Matrix(stack.null_rows + s * n * n, n - result.rank, n, n),
        )
    return 0
