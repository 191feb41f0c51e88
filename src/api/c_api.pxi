# The way into the solver from compiled code. lsqcore/cython_api.pxd declares and documents it.
#
# Only plain C types appear, as Cython compares the signatures by their spelling.

cdef enum:
    # The statuses that only a compiled caller can meet. They follow those that the solver returns.
    BAD_ARGUMENT = 16
    TOO_LARGE
    NO_MEMORY

ctypedef struct Call:
    # The arguments of `solve_strided`.
    const Source* source
    double ridge
    const double* lower
    const double* upper
    bint nonnegative
    double* x
    double* rss
    Py_ssize_t* rank

ctypedef int (*GuardedCall)(Workspace*, const Call*) noexcept nogil


cdef api size_t workspace_size(Py_ssize_t m, Py_ssize_t n, Py_ssize_t k) noexcept nogil:
    return typical_workspace(max(m, 0), max(n, 0), max(k, 0))


cdef api int solve_strided(
    Py_ssize_t m, Py_ssize_t n, Py_ssize_t k,
    const void* A, int A_type, Py_ssize_t A_row_step, Py_ssize_t A_column_step,
    const void* b, int b_type, Py_ssize_t b_row_step, Py_ssize_t b_column_step,
    const double* weights, double ridge, const double* lower, const double* upper, int nonnegative,
    double* x, double* rss, Py_ssize_t* rank, void* workspace, size_t size,
) noexcept nogil:
    cdef int status = BAD_ARGUMENT
    cdef char block[STACK_BYTES]
    cdef Workspace memory = workspace_in(block, STACK_BYTES)
    cdef Panel given = strided_panel(weights, cnp.NPY_DOUBLE, m, 1, sizeof(double), 0)
    cdef Source source
    cdef Call call = Call(&source, ridge, lower, upper, nonnegative, x, rss, rank)
    cdef Py_ssize_t i
    if workspace and size > STACK_BYTES:
        memory = workspace_in(workspace, size)
    if min(m, n, k) >= 0 and 0 <= ridge < INFINITY and item_size(A_type) and item_size(b_type):
        view_arrays(
            &source, m, strided_panel(A, A_type, m, n, A_row_step, A_column_step),
            strided_panel(b, b_type, m, k, b_row_step, b_column_step), &given if weights else NULL,
            one_thread(),
        )
        # The cast keeps Cython from passing on an exception, which can only be a want of memory.
        PyThread_tss_set(uninterruptible, &call)
        status = (<GuardedCall>make_call)(&memory, &call)
        PyThread_tss_set(uninterruptible, NULL)
        close_workspace(&memory)
    if status < 0:
        discard_exception()
    if status != SOLVED and min(n, k) > 0:  # A caller that ignores the status must not be misled.
        for i in range(n * k):
            x[i] = NAN
    return NO_MEMORY if status < 0 else status


cdef void discard_exception() noexcept with gil:
    PyErr_Clear()


cdef inline Py_ssize_t item_size(int kind) noexcept nogil:
    """The bytes of a real NumPy type, or 0 for any other."""
    if kind == cnp.NPY_DOUBLE or kind == cnp.NPY_LONGLONG or kind == cnp.NPY_ULONGLONG:
        return 8
    if kind == cnp.NPY_FLOAT or kind == cnp.NPY_INT or kind == cnp.NPY_UINT:
        return 4
    if kind == cnp.NPY_LONG or kind == cnp.NPY_ULONG:
        return sizeof(long)
    if kind == cnp.NPY_SHORT or kind == cnp.NPY_USHORT:
        return 2
    return kind == cnp.NPY_BOOL or kind == cnp.NPY_BYTE or kind == cnp.NPY_UBYTE


cdef inline Panel strided_panel(
    const void* data, int kind, Py_ssize_t m, Py_ssize_t n, Py_ssize_t row_step,
    Py_ssize_t column_step,
) noexcept nogil:
    cdef Py_ssize_t span = max(0, (m - 1) * row_step) + max(0, (n - 1) * column_step)
    cdef char* start = <char*>data
    return Panel(start, start + span + item_size(kind), kind, n, row_step, column_step, 0)


cdef int make_call(Workspace* memory, const Call* call) except -1 nogil:
    cdef Py_ssize_t j, n = call.source.n, k = call.source.k
    cdef bint is_short = call.source.panels[0].kind == cnp.NPY_FLOAT
    cdef double rounding = SHORT_FLOAT_ULPS * FLT_EPSILON if is_short else 0
    cdef Problem problem = plain_problem(uniform_tolerance(RANK_TOL, rounding))
    cdef Constraints bounds
    cdef Result result
    cdef dd* ridge
    if min(call.source.m, n) > MOST_COLUMNS:
        return TOO_LARGE
    if n + k == 0:
        if call.rank:
            call.rank[0] = 0
        return SOLVED
    problem.ignores_cond = True
    clear_result(&result)
    result.x = call.x if n * k else take_doubles(memory, 1)
    result.rel_error = take_doubles(memory, k)
    result.rss = call.rss if call.rss else take_doubles(memory, k)
    if call.ridge:
        problem.ridge = ridge = take_pairs(memory, n)
        for j in range(n):
            ridge[j] = dd(call.ridge, 0)
    cdef int status = SOLVED
    if call.lower or call.upper or call.nonnegative:
        status = read_bounds(memory, call, &bounds)
        problem.constraints, result.multipliers = &bounds, take_doubles(memory, n * k)
        result.active = <signed char*>take(memory, n * k)
    if status == SOLVED:
        status = solve_problem(memory, &problem, call.source, &result)
    if call.rank:
        call.rank[0] = result.rank
    return status


cdef int read_bounds(Workspace* memory, const Call* call, Constraints* out) except -1 nogil:
    cdef Py_ssize_t j, n = call.source.n
    cdef double* lower = take_doubles(memory, n)
    cdef double* upper = take_doubles(memory, n)
    for j in range(n):
        lower[j] = call.lower[j] if call.lower else -INFINITY
        upper[j] = call.upper[j] if call.upper else INFINITY
        if isnan(lower[j]) or isnan(upper[j]):
            return NOT_FINITE
        if call.nonnegative:
            lower[j] = max(lower[j], 0)
        if lower[j] > upper[j] or lower[j] == INFINITY or upper[j] == -INFINITY:
            return INFEASIBLE
    out[0] = Constraints(NULL, lower, upper, 0, 0, False)
    return SOLVED


cdef api const char* status_message(int status) noexcept nogil:
    if status == SOLVED:
        return "solved"
    if status == INFEASIBLE:
        return "the bounds leave no room for x"
    if status == NOT_FINITE:
        return "an entry is NaN or infinite, or a weight is negative"
    if status == OVERFLOWED:
        return "the solution overflows float64; rescale A or b"
    if status == STIFF_WEIGHTS:
        return "the weights are so unequal that they lower the rank"
    if status == BAD_ARGUMENT:
        return "the shapes disagree, a type is not real, or the ridge is negative or not finite"
    if status == TOO_LARGE:
        return "the problem is too large for LAPACK's integers"
    if status == NO_MEMORY:
        return "there is not enough memory"
    return "the active-set method did not converge"


# For numba's code, which can only raise messages that it knows when it is compiled.
STATUS_MESSAGES = {
    status: status_message(status).decode().removesuffix(", or a weight is negative")
    for status in [UNFINISHED, NOT_FINITE, OVERFLOWED, TOO_LARGE, NO_MEMORY]
}


cdef api int warn_if_unattended(int status) noexcept nogil:
    """Warn of a status on a thread that Python has not started, and return whether this is one.

    An exception that is raised there reaches nobody.
    """
    if PyGILState_GetThisThreadState():
        return False
    with gil:
        message = STATUS_MESSAGES.get(status, "A and b must have the same number of rows")
        warnings.warn(f"lsqcore gives NaN in a parallel loop: {message}", RuntimeWarning)
    return True
