# Bounds alone, without the n × n summary. Float64 proposes the free variables, the unconstrained
# solver gives them their last digits, and the optimality conditions decide whether that stands.
#
# The data must need no scaling. A response that does not stand keeps its guess for the next route.

ctypedef struct BoundedJob:
    const Problem* problem
    const Source* source
    Matrix columns  # of √W·[A b], padded to whole vectors; those of A have unit length
    double* norms
    double* roots  # of the weights, or null
    int* exponents  # all zero
    Result* result
    Py_ssize_t task_responses, most_steps

ctypedef struct BoundedResponse:
    # The solution for one response, as it is being found.
    const BoundedJob* job
    Py_ssize_t c
    FloatBounds* floats
    dd* X  # in the user's units
    dd* r  # b − AX, without the weights


cdef int by_column_bounds(
    Workspace* memory, const Problem* problem, const Source* source, Result* result,
) except -1 nogil:
    cdef Py_ssize_t c, k = source.k
    cdef BoundedJob job
    job.problem, job.source, job.result = problem, source, result
    job.most_steps = FLOAT_STEPS * source.n
    cdef double cond = 1
    if not takes(COLUMN_BOUNDS, columns_pay(problem, source)):
        job.most_steps = source.n // COLUMNS_PER_STEP
        if not few_columns_may_move(memory, problem, source, &cond):
            return DECLINED
    if not load_unit_columns(memory, source, &job):
        return DECLINED
    job.task_responses = task_size(k, column_work(source) / k, 1)
    if job.task_responses >= k:
        solve_bounded_responses(memory, &job, 0, k)
    else:
        run_tasks(source.threads, bounded_task, &job, count_tasks(k, job.task_responses))
    result.rank, result.cond = -1, NAN
    for c in range(k):
        result.has_guess |= isnan(result.rel_error[c])
    if not result.has_guess:
        return SOLVED
    return LOOKS_ILL if FLOAT_SUMMARY_ERROR * cond ** 2 > ACTIVE_SET_CONTRACTION else DECLINED


cdef int load_unit_columns(
    Workspace* memory, const Source* source, BoundedJob* job,
) except -1 nogil:
    """Return False if the data needs scaling or is not finite."""
    cdef Py_ssize_t i, j, m = source.m, n = source.n, height = round_up(m, LANES) // LANES
    cdef vec* a
    cdef double square
    cdef dd* weights
    a = take_vectors(memory, (n + source.k) * height)
    for j in range(n + source.k):
        a[(j + 1) * height - 1] = splat(0)
    job.columns = Matrix(<double*>a, n + source.k, m, height * LANES)
    job.norms, job.roots = take_doubles(memory, n), NULL
    job.exponents = <int*>take_zeros(memory, (n + source.k) * sizeof(int))
    source.passes.copy(memory, source, job.exponents, 0, job.columns)
    for j in range(n + source.k):
        a = <vec*>row_of(job.columns, j)
        square = dot_vectors(a, a, height)
        if not (SMALLEST_SQUARE < square < LARGEST_SQUARE or vsum(lane_magnitudes(a, height)) == 0):
            return False
        if j < n:
            job.norms[j] = sqrt(square)
            scale_doubles(<double*>a, 1 / (job.norms[j] or 1), height * LANES)
    if source.weighted:
        job.roots, weights = take_doubles(memory, m), take_pairs(memory, m)
        source.passes.copy_responses(memory, source, NULL, weights)
        for i in range(m):
            job.roots[i] = sqrt(weights[i].hi)
    return True


cdef int bounded_task(void* context, Py_ssize_t piece) except -1 nogil:
    cdef BoundedJob* job = <BoundedJob*>context
    cdef Py_ssize_t first = piece * job.task_responses
    cdef Workspace memory = workspace_in(NULL, 0)
    try:
        solve_bounded_responses(&memory, job, first, min(job.source.k, first + job.task_responses))
    finally:
        close_workspace(&memory)
    return 0


cdef int solve_bounded_responses(
    Workspace* memory, const BoundedJob* job, Py_ssize_t first, Py_ssize_t last,
) except -1 nogil:
    cdef const Constraints* bounds = job.problem.constraints
    cdef Py_ssize_t j, m = job.source.m, n = job.source.n, k = job.source.k
    cdef FloatBounds* floats = open_float_bounds(memory, m, n, <vec*>job.columns.data)
    cdef BoundedResponse response = BoundedResponse(
        job, first, floats, take_pairs(memory, n), take_pairs(memory, m)
    )
    floats.priorities = job.norms if bounds.like_lawson_hanson else NULL
    for j in range(n):
        floats.lower[j] = bounds.lower[j] * (job.norms[j] or 1)
        floats.upper[j] = bounds.upper[j] * (job.norms[j] or 1)
    cdef Workspace mark = memory[0]
    while response.c < last:
        guess_bounded(memory, &response)
        for j in range(n):
            job.result.x[j * k + response.c] = response.X[j].hi
        if not settle_bounded(memory, &response):
            job.result.rel_error[response.c] = NAN
            if job.problem.tolerance.most:  # The guess may have exploited the rounding of the data.
                for j in range(n):
                    job.result.x[j * k + response.c] = 0
        rewind(memory, mark)
        response.c += 1
    return 0


cdef double subtract_held(Workspace* memory, BoundedResponse* response) except -1 nogil:
    """Set r to b − AX unless X is zero, and return Σ|x| with unit columns."""
    cdef const BoundedJob* job = response.job
    cdef Py_ssize_t j, column = job.source.n + response.c
    cdef double total = 0
    cdef Source single
    for j in range(job.source.n):
        total += fabs(response.X[j].hi) * job.norms[j]
    if total:
        select_columns(memory, job.source, NULL, job.source.n, &column, 1, &single)
        single.passes.residuals(memory, &single, job.exponents, response.X, 1, response.r)
    return total


cdef void weigh_residual(BoundedResponse* response) noexcept nogil:
    """Set the residual of the float64 method to √W·r."""
    cdef double* rest = <double*>response.floats.rest
    cdef const double* roots = response.job.roots
    cdef Py_ssize_t i
    for i in range(response.floats.m):
        rest[i] = response.r[i].hi
        if roots:  # An absent row may hold NaN.
            rest[i] = rest[i] * roots[i] if roots[i] else 0


cdef int guess_bounded(Workspace* memory, BoundedResponse* response) except -1 nogil:
    """Set X to the float64 solution."""
    cdef const BoundedJob* job = response.job
    cdef const Constraints* bounds = job.problem.constraints
    cdef FloatBounds* floats = response.floats
    cdef Py_ssize_t j
    for j in range(floats.n):
        response.X[j] = dd(min(max(0, bounds.lower[j]), bounds.upper[j]), 0)
        floats.x[j] = min(max(0, floats.lower[j]), floats.upper[j])
    memcpy(floats.rest, row_of(job.columns, floats.n + response.c), floats.height * sizeof(vec))
    if subtract_held(memory, response):
        weigh_residual(response)
    minimize_float_bounds(floats, job.most_steps)
    for j in range(floats.n):
        if floats.x[j] == floats.lower[j]:
            response.X[j].hi = bounds.lower[j]
        elif floats.x[j] == floats.upper[j]:
            response.X[j].hi = bounds.upper[j]
        else:
            response.X[j].hi = floats.x[j] / job.norms[j] if floats.x[j] else 0
    return 0


cdef double solve_free_columns(
    Workspace* memory, BoundedResponse* response, double* error,
) except -1 nogil:
    """Solve for the free entries of X; return σ_min of their columns, or 0 if in doubt.

    Unless they fit exactly, the new residual is weighed. `error` gets a bound on the error in AX.
    """
    cdef const BoundedJob* job = response.job
    cdef const Constraints* bounds = job.problem.constraints
    cdef Py_ssize_t i, f = response.floats.f, n = job.source.n
    cdef Py_ssize_t* chosen = take_indices(memory, f + 1)
    for i in range(f):
        chosen[i] = response.floats.free[i]
        response.X[chosen[i]] = dd(0, 0)
    chosen[f] = n + response.c
    cdef double total = subtract_held(memory, response)
    cdef Tolerance tolerance = job.problem.tolerance
    cdef Problem problem = plain_problem(uniform_tolerance(tolerance.relative, tolerance.most))
    cdef Source part
    cdef Result fit
    problem.needs_factor = problem.trusts_weights = problem.ignores_cond = True
    job.source.passes.select(memory, job.source, chosen, f, 1, response.r if total else NULL, &part)
    clear_result(&fit)
    if solve_problem(memory, &problem, &part, &fit) != SOLVED or fit.rank < f:
        return 0
    if memcmp(fit.solved.exponents, job.exponents, (f + 1) * sizeof(int)):
        return 0
    for i in range(f):
        response.X[chosen[i]] = fit.X[i]
        total += fabs(fit.X[i].hi) * job.norms[chosen[i]]
        if not bounds.lower[chosen[i]] < fit.X[i].hi < bounds.upper[chosen[i]]:
            return 0
    error[0] = fit.solved.basic.quality.error + 2 * residual_error(n, 2, 0, total, 0)
    cdef dd* r = take_pairs(memory, job.source.m)
    if f < job.source.m:
        part.passes.residuals(memory, &part, job.exponents, fit.X, 1, r)
        memcpy(response.r, r, job.source.m * sizeof(dd))
        weigh_residual(response)
    return fit.solved.factor.smallest if f else 1


cdef int settle_bounded(Workspace* memory, BoundedResponse* response) except -1 nogil:
    """Write the solution and return True, if every fixed variable is clearly held by a bound."""
    cdef const BoundedJob* job = response.job
    cdef const Constraints* bounds = job.problem.constraints
    cdef FloatBounds* floats = response.floats
    cdef Result* result = job.result
    cdef double error, smallest = solve_free_columns(memory, response, &error)
    if not smallest:
        return False
    cdef bint is_exact = floats.f == floats.m
    cdef double rss = 0 if is_exact else dot_vectors(floats.rest, floats.rest, floats.height)
    cdef double x, slope, noise = (8 + floats.height) * U * sqrt(rss) + error
    cdef double size = unit_length(response.X, floats.n, 1, job.norms)
    cdef const double* slopes = NULL if is_exact else price_all_columns(floats)
    cdef Py_ssize_t j, at
    cdef int side
    cdef bint is_fixed
    for j in range(floats.n):
        x, at = response.X[j].hi, j * job.source.k + response.c
        is_fixed = floats.state[j] != FREE and not is_exact
        slope = slopes[j] if is_fixed else 0
        side = (x == bounds.upper[j]) - (x == bounds.lower[j])
        if bounds.lower[j] == bounds.upper[j]:
            side = 1 if slope > 0 else -1
        elif is_fixed and job.norms[j] and not slope * side > noise:
            return False
        result.x[at], result.active[at], result.multipliers[at] = x, side, slope * job.norms[j]
    result.rss[response.c] = rss
    result.rel_error[response.c] = relative_error(error / smallest, size)
    return (
        error <= LAST_DIGIT * smallest * size and size * size < LARGEST_SQUARE
        and (is_exact or error <= RSS_ERROR * sqrt(rss))
    )
