# The way into the solver from Python. Both calls return the name of a status and some fields.

def solve(
    data, options, constraints, start, known, str wanted, tuple threading, Py_ssize_t data_rows=0,
):
    """Return the fields of a `Solution`, whose arrays other than x are read-only.

    `data` is `Rows`, a `Summary`, a `Stream` (without its constant), or a tuple of A, b, the
    weights and perhaps a weight matrix. A tuple need not have been checked, and is declined unless
    it can be read in place. `known` is the `Solved` of an earlier call with the same matrix.
    Besides the solution, `wanted` may ask for:

    - "triangle": a small matrix with the singular values of A;
    - "factor": the fields of a `Solved`, to be `known` later;
    - "pairs": under constraints, x in double-double;
    - "constants": a free intercept, which only the m × m system of a wide problem can give.

    If a penalty follows so many `data_rows` of a tuple, their own rss is added as "data_rss",
    unless the route has left no scaled solutions.
    """
    cdef char block[STACK_BYTES]
    cdef Workspace memory = workspace_in(block, STACK_BYTES)
    cdef Problem problem
    cdef Source source
    cdef Result result
    cdef bint is_vector = False
    cdef double rss, rel_error
    cdef int status
    try:
        if not read_problem(
            &memory, data, options, constraints, known, False, threading, &problem, &source
        ):
            return STATUS_NAMES[DECLINED], None
        if type(data) is tuple:
            is_vector = (<cnp.ndarray>(<tuple>data)[1]).ndim == 1
        elif type(data) is Stream:
            is_vector = (<Stream>data).is_vector
        if start is not None and not read_start(start, &source, is_vector, &problem):
            return STATUS_NAMES[DECLINED], None
        clear_result(&result)
        result.rss, result.rel_error = &rss, &rel_error
        fields = new_solution(&problem, &source, is_vector, &result)
        if wanted is not None:
            prepare_extra(wanted, &source, &problem, &result, fields)
        if problem.ridge and not problem.fits_constant:  # The solution's edf comes from the factor.
            problem.slowest = min(problem.slowest, SINGULAR_VALUE_CONTRACTION)
        with nogil:
            status = solve_problem(&memory, &problem, &source, &result)
        if status != SOLVED:
            return STATUS_NAMES[status], describe_failure(&result)
        if is_vector:
            fields["rss"], fields["rel_error"] = rss, rel_error
        describe_solution(&problem, &source, &result, fields)
        if problem.ridge:
            fields["ridge"], fields["_freedom"] = options[1], export_ridge(&result)
        if data_rows and factors_columns(result.route):
            fields["data_rss"] = upper_rss(&memory, source, data_rows, &result, is_vector)
        if wanted is not None:
            export_extra(wanted, &source, &result, fields)
        return STATUS_NAMES[SOLVED], fields
    finally:
        close_workspace(&memory)


def solve_scaled(data, options, known, tuple threading):
    """Return the fields of a `Solved`: the factor of A itself, and the scaled solutions."""
    cdef char block[STACK_BYTES]
    cdef Workspace memory = workspace_in(block, STACK_BYTES)
    cdef Problem problem
    cdef Source source
    cdef Result result
    cdef const Solved* solved = &result.solved
    cdef int status
    try:
        read_problem(&memory, data, options, None, known, True, threading, &problem, &source)
        clear_result(&result)
        with nogil:
            status = solve_problem(&memory, &problem, &source, &result)
        if status != SOLVED:
            return STATUS_NAMES[status], describe_failure(&result)
        fields = export_solved(solved, source.k)
        fields["X"] = fields["basic"] = array_of(result.X, (source.n, source.k, 2))
        fields["rss"], fields["route"] = array_of(result.scaled_rss, (source.k,)), route_of(&result)
        if solved.dependence != FULL_RANK:
            fields["basic"] = array_of(solved.basic.X, (solved.rank, source.k, 2))
        if source.in_place and solved.summary and (problem.ridge or source.m > LONE_ENTRIES):
            fields["summary"] = export_summary(solved.summary)
        return STATUS_NAMES[SOLVED], fields
    finally:
        close_workspace(&memory)


cdef inline str route_of(const Result* result):
    return ROUTE_NAMES[result.route]


cdef int read_problem(
    Workspace* memory, data, options, constraints, known, bint needs_factor, tuple threading,
    Problem* problem, Source* source,
) except -1:
    """Set a problem and its source; return False for a tuple that cannot be read in place."""
    cdef bint is_tuple = type(data) is tuple
    if is_tuple and not view_unchecked(data, source):
        return False
    cdef Summary* summary = NULL if is_tuple else summary_of(memory, data)
    cdef Py_ssize_t n = source.n if is_tuple else summary.G.n if summary else data.n
    cdef Constraints* given
    read_options(memory, options, n, problem)
    problem.needs_factor = needs_factor
    if constraints is not None:
        problem.constraints = given = <Constraints*>take(memory, sizeof(Constraints))
        given[0] = view_constraints(constraints, n)
    if known is not None:
        read_known(memory, known, problem)

    if is_tuple and len(<tuple>data) == 4:
        return read_weight_matrix(memory, (<tuple>data)[3], threading, source)
    if is_tuple:
        source.threads = find_threads(threading, thread_worth(problem, source.m, n, source.k))
        return reads_in_place(problem, source)
    if summary:
        view_summary(source, summary, one_thread())
        source.threads = find_threads(threading, thread_worth(problem, n, n, source.k))
    else:
        view_rows(
            data, problem, find_threads(threading, thread_worth(problem, data.m, n, data.k)), source
        )
    return True


cdef Summary* summary_of(Workspace* memory, data) except? NULL:
    """That of a `Stream` or a `Summary` object, or null for `Rows`."""
    cdef Summary* summary = <Summary*>take(memory, sizeof(Summary))
    if type(data) is Stream:
        read_running(memory, &(<Stream>data).total, 1, 2, summary)
    elif hasattr(data, "panels"):
        return NULL
    else:
        view_python_summary(memory, data, summary)
    return summary


cdef int read_weight_matrix(Workspace* memory, W, tuple threading, Source* source) except -1:
    cdef Py_ssize_t m = source.m
    if source.weighted or not is_readable(W, 2, 2, m) or (<cnp.ndarray>W).shape[1] != m:
        return False
    if forced_chunks or cholesky_work(m, min(m, source.n), source.k) > SHORT_PASS_WORK:
        return False
    if source.n > WIDE_RIDGE_RATIO * m + NARROW_QR_COLUMNS:  # The n × n summary might not fit.
        return False
    cdef Panel given = describe(W)
    source.threads = find_threads(threading, m * m)
    with nogil:
        is_done = correlate(memory, source, given)
    return is_done


cdef inline Py_ssize_t thread_worth(
    const Problem* problem, Py_ssize_t m, Py_ssize_t n, Py_ssize_t k,
) noexcept:
    """The entries that a problem works on. Under constraints each response has a tableau.

    It is zero for a lone problem whose passes are too short to be cut in two, as counting the
    threads takes 2 µs.
    """
    if problem.constraints and k > 1:
        return m * max(n, k) + k * n * (n + problem.constraints.count)
    if not (problem.members or problem.constraints):
        if cholesky_work(max(m, n), min(m, n), GRADIENT_COST * k) < 2 * PIECE_WORK:
            return 0
    return m * max(n, k)


cdef int read_known(Workspace* memory, known, Problem* problem) except -1:
    cdef Solved* solved = <Solved*>take(memory, sizeof(Solved))
    cdef ColumnLengths* lengths
    view_solved(known, solved)
    problem.known = solved
    if known.lengths is not None:
        relative, log_longest, log_shortest, least_ridge_share = known.lengths
        problem.known_lengths = lengths = <ColumnLengths*>take(memory, sizeof(ColumnLengths))
        lengths[0] = ColumnLengths(doubles(relative), log_longest, log_shortest, least_ridge_share)
    return 0


cdef bint read_start(start, const Source* source, bint is_vector, Problem* problem):
    """Point a problem at a guess, if that is finite, contiguous float64 with the shape of x."""
    cdef Py_ssize_t i, size = source.n * source.k
    if not cnp.PyArray_CheckExact(start):
        return False
    cdef cnp.ndarray array = start
    if not (cnp.PyArray_TYPE(array) == cnp.NPY_DOUBLE and cnp.PyArray_ISCARRAY_RO(array)):
        return False
    if array.ndim != 2 - is_vector or array.shape[0] != source.n or cnp.PyArray_SIZE(array) != size:
        return False
    problem.start = <double*>array.data
    for i in range(size):
        if not isfinite(problem.start[i]):
            return False
    return True


cdef inline void* add_array(
    dict fields, str name, int axes, Py_ssize_t rows, Py_ssize_t columns, int kind=cnp.NPY_DOUBLE,
) except NULL:
    cdef cnp.ndarray array = frozen_array(axes, rows, columns, kind)
    fields[name] = array
    return array.data


cdef dict new_solution(
    const Problem* problem, const Source* source, bint is_vector, Result* result,
):
    """Make the arrays of a solution, and point the result at them."""
    cdef Py_ssize_t variables, n = source.n, k = source.k
    cdef int axes = 2 - is_vector
    cdef dict fields = {}
    result.x = <double*>add_array(fields, "x", axes, n, k)
    cnp.PyArray_ENABLEFLAGS(fields["x"], cnp.NPY_ARRAY_WRITEABLE)
    if not is_vector:
        result.rss = <double*>add_array(fields, "rss", 1, k, 0)
        result.rel_error = <double*>add_array(fields, "rel_error", 1, k, 0)
    if problem.constraints:
        variables = n + problem.constraints.count
        result.multipliers = <double*>add_array(fields, "_multipliers", axes, variables, k)
        result.active = <signed char*>add_array(fields, "_active", axes, variables, k, cnp.NPY_BYTE)
        fields["_equalities"] = problem.constraints.equalities
    return fields


cdef int describe_solution(
    const Problem* problem, const Source* source, const Result* result, dict fields,
) except -1:
    """Add what the route has found out about the matrix. What it has not is None.

    Below full rank, or if anything is unknown, "_matrix" says what is left to go by.
    """
    cdef Route route = result.route
    fields["method"], fields["_route"] = method_name(problem, result), route_of(result)
    fields["_rank"] = None if result.rank < 0 else result.rank
    fields["_cond"] = None if isnan(result.cond) else result.cond
    if result.rank == source.n and not isnan(result.cond):
        return 0
    if factors_columns(route):
        fields["_matrix"] = "dependence", export_dependence(&result.solved, 0)
    elif route == PLAIN_SVD:
        fields["_matrix"] = "row space", array_of_matrix(result.row_space)
    elif route == ACTIVE_SET:
        fields["_matrix"] = "summary", export_summary(&result.summary)
    else:
        fields["_matrix"] = "rows", None
    return 0


cdef object export_ridge(const Result* result):
    """What the trace of the hat matrix needs, or None if the route has no factor.

    That is the triangle of unit columns above a row of their ridges, or a truncated SVD whole.
    """
    cdef const Solved* solved = &result.solved
    cdef Py_ssize_t j, r = solved.rank
    if not (result.route == DUAL or factors_columns(result.route)) or r == 0:
        return None
    if solved.dependence == TRUNCATED:
        return export_solved(solved, 0)
    cdef cnp.ndarray array = cnp.PyArray_ZEROS(2, [r + 1, r], cnp.NPY_DOUBLE, False)
    cdef double* rows = <double*>array.data
    for j in range(r):
        memcpy(rows + j * r + j, row_of(solved.factor.triangle, j) + j, (r - j) * sizeof(double))
        if solved.penalty:
            rows[r * r + j] = solved.penalty[j].hi / solved.factor.norms[j] ** 2
    return array


cdef dict describe_failure(const Result* result):
    return {
        "rank": result.rank, "unweighted_rank": result.unweighted_rank,
        "lightest": result.lightest, "heaviest": result.heaviest,
    }


cdef int prepare_extra(
    str wanted, const Source* source, Problem* problem, Result* result, dict fields,
) except -1:
    cdef cnp.ndarray array
    if wanted == "constants":
        problem.fits_constant = True
        fields["constants"] = array = np.empty(source.k)
        result.constants = <double*>array.data
    elif wanted == "pairs":
        problem.needs_factor = True
        fields["pairs"] = array = np.empty((source.n, source.k, 2))
        result.precise_x = <dd*>array.data
    else:
        problem.exports_factor = True
    return 0


cdef int export_extra(
    str wanted, const Source* source, const Result* result, dict fields,
) except -1:
    cdef const ColumnLengths* lengths = &result.lengths
    if wanted == "triangle":
        fields["triangle"] = triangle_array(&result.solved)
    elif wanted == "factor" and (result.route == DUAL or factors_columns(result.route)):
        fields["factor"] = factored = export_solved(&result.solved, 0)
        if result.route == DUAL:
            factored["lengths"] = (
                array_of(lengths.relative, (source.n,)), lengths.log_longest, lengths.log_shortest,
                lengths.least_ridge_share,
            )
    return 0
