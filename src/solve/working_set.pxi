# Bounded problems with many more columns than rows, without their n × n summary.
#
# At a minimum, at most m variables need lie inside their bounds. Each round solves for a working
# set of columns with the others held, and then brings in those whose slopes are steepest.

ctypedef struct Candidate:
    double slope
    Py_ssize_t column

ctypedef struct WorkingSet:
    # The solution for one response, as it is being found.
    const Problem* problem
    Source source  # with that response alone
    const double* norms  # of the scaled columns
    int* exponents
    int least_exponent  # of the response
    dd* X  # in the user's units
    dd* scaled
    double* descent  # AᵀWr for the scaled columns
    char* is_working
    double rss, rel_error  # of the last round


cdef int by_working_set(
    Workspace* memory, const Problem* problem, const Source* source, Result* result,
) except -1 nogil:
    cdef Py_ssize_t j, c, column, n = source.n, k = source.k
    cdef const Constraints* bounds = problem.constraints
    cdef const double* start = result.x if result.has_guess else problem.start
    cdef Summary scales
    cdef int status = measure(memory, source, 0, &scales)
    if status != SOLVED:
        return status
    cdef WorkingSet work
    work.problem, work.norms = problem, column_lengths(memory, scales.squares, NULL, n)
    work.exponents = <int*>take_copy(memory, scales.exponents, (n + 1) * sizeof(int))
    work.X, work.scaled = take_pairs(memory, n), take_pairs(memory, n)
    work.descent, work.is_working = take_doubles(memory, n), <char*>take(memory, n)
    cdef Workspace mark = memory[0]
    for c in range(k):
        if result.has_guess and not isnan(result.rel_error[c]):
            continue
        column = n + c
        select_columns(memory, source, NULL, n, &column, 1, &work.source)
        work.least_exponent = <int>max(log_length(&scales, column), -1000)
        if start and not result.has_guess and dwarfs_responses(start, &scales, n):
            start = NULL
        for j in range(n):
            work.X[j] = dd(start[j * k + c] if start else 0, 0)
            work.X[j].hi = min(max(work.X[j].hi, bounds.lower[j]), bounds.upper[j])
        status = minimize_by_rounds(memory, &work, result.has_guess)
        if status != SOLVED:
            return status
        report_working_set(&work, c, k, result)
        rewind(memory, mark)
    result.rank, result.cond = -1, NAN
    return SOLVED


cdef int minimize_by_rounds(Workspace* memory, WorkingSet* work, bint has_guess) except -1 nogil:
    """A guess in float64 has usually found the right columns, so its first round adds none."""
    cdef const Constraints* bounds = work.problem.constraints
    cdef Py_ssize_t j, count, n = work.source.n
    cdef Candidate* candidates = <Candidate*>take(memory, n * sizeof(Candidate))
    cdef Workspace mark = memory[0]
    cdef double x, before = INFINITY
    cdef bint is_first = True
    cdef int status
    memset(work.is_working, False, n)
    while True:
        count = 0
        if not (is_first and has_guess):
            find_descent_of_columns(memory, work)
            count = list_candidates(work, candidates)
        if not (count or is_first):
            return SOLVED
        # Without progress no column is dropped, so that the rounds end.
        if is_first or work.rss < 0.999 * before:
            for j in range(n):
                x = work.X[j].hi
                work.is_working[j] = bounds.lower[j] < x < bounds.upper[j] and x != 0
        before, is_first = INFINITY if is_first else work.rss, False
        qsort(candidates, count, sizeof(Candidate), steeper_first)
        for j in range(min(count, 2 * work.source.m + 8)):
            work.is_working[candidates[j].column] = True
        status = solve_working_columns(memory, work)
        if status != SOLVED:
            return status
        rewind(memory, mark)


cdef int find_descent_of_columns(Workspace* memory, WorkingSet* work) except -1 nogil:
    """The gradient is taken with columns of unit length, and x of a length near 1."""
    cdef Py_ssize_t j, n = work.source.n
    cdef double* sums = take_doubles(memory, (n + 1) * 3)
    cdef int bits, exponent = work.least_exponent
    for j in range(n):
        if work.X[j].hi != 0:
            bits = ilogb(work.X[j].hi) + binade(work.norms[j]) + work.exponents[j]
            exponent = max(exponent, bits)
    work.exponents[n] = exponent
    for j in range(n):
        work.scaled[j] = shifted(work.X[j], work.exponents[j] - exponent)
    work.source.passes.gradient(memory, &work.source, work.exponents, work.scaled, 1, 3, sums)
    for j in range(n):
        work.descent[j] = round_words(sums + 3 * j).hi
    return 0


cdef Py_ssize_t list_candidates(const WorkingSet* work, Candidate* out) noexcept nogil:
    """List the columns outside the working set that would gain from moving; return their count."""
    cdef const Constraints* bounds = work.problem.constraints
    cdef Py_ssize_t j, count = 0
    cdef double x, noise = WORKING_SET_NOISE * sqrt(work.source.n)
    cdef bint has_room
    for j in range(work.source.n):
        x = work.X[j].hi
        has_room = x < bounds.upper[j] if work.descent[j] > 0 else x > bounds.lower[j]
        out[count] = Candidate(fabs(work.descent[j]) / work.norms[j], j)
        count += has_room and out[count].slope > noise and not work.is_working[j]
    return count


cdef int steeper_first(const void* first, const void* second) noexcept nogil:
    cdef const Candidate* a = <Candidate*>first
    cdef const Candidate* b = <Candidate*>second
    if a.slope != b.slope:
        return -1 if a.slope > b.slope else 1
    return -1 if a.column < b.column else 1


cdef int solve_working_columns(Workspace* memory, WorkingSet* work) except -1 nogil:
    """Minimize over the working columns, with the others held; return a status."""
    cdef const Constraints* bounds = work.problem.constraints
    cdef const Source* source = &work.source
    cdef Py_ssize_t i, j, count = 0, n = source.n
    cdef Py_ssize_t* columns = take_indices(memory, n)
    cdef double* lower = take_doubles(memory, n)
    cdef double* upper = take_doubles(memory, n)
    cdef double* start = take_doubles(memory, n)
    for j in range(n):
        work.X[j].lo = 0
        if work.is_working[j]:
            columns[count], start[count], work.X[j].hi = j, work.X[j].hi, 0
            lower[count], upper[count] = bounds.lower[j], bounds.upper[j]
            count += 1
    cdef dd* target = take_pairs(memory, source.m)
    cdef int* unscaled = <int*>take_zeros(memory, (n + 1) * sizeof(int))
    cdef Source part
    source.passes.residuals(memory, source, unscaled, work.X, 1, target)
    source.passes.select(memory, source, columns, count, 1, target, &part)

    cdef Constraints own = Constraints(NULL, lower, upper, 0, 0, bounds.like_lawson_hanson)
    cdef Tolerance tolerance = work.problem.tolerance
    cdef Problem problem = plain_problem(uniform_tolerance(tolerance.relative, tolerance.least))
    cdef Result fit
    problem.constraints, problem.start, problem.needs_factor = &own, start, True
    clear_result(&fit)
    fit.x, fit.precise_x = take_doubles(memory, count), take_pairs(memory, count)
    fit.multipliers, fit.active = take_doubles(memory, count), <signed char*>take(memory, count)
    fit.rss, fit.rel_error = &work.rss, &work.rel_error
    problem.trusts_weights = True
    cdef int status = solve_problem(memory, &problem, &part, &fit)
    for i in range(count):
        work.X[columns[i]] = fit.precise_x[i]
    return status


cdef void report_working_set(
    const WorkingSet* work, Py_ssize_t c, Py_ssize_t k, Result* result,
) noexcept nogil:
    cdef const Constraints* bounds = work.problem.constraints
    cdef Py_ssize_t j, n = work.source.n
    cdef double x, slope
    cdef bint is_nonzero = False
    cdef int side
    for j in range(n):
        x, slope = work.X[j].hi, work.descent[j]
        side = -1 if x == bounds.lower[j] else 0
        if x == bounds.upper[j] and (slope > 0 or x > bounds.lower[j]):
            side = 1
        slope = times_power(slope, work.exponents[j] + work.exponents[n]) if slope * side > 0 else 0
        result.x[j * k + c], result.active[j * k + c] = x, side
        result.multipliers[j * k + c] = slope
        is_nonzero |= x != 0
    # The last round's error is relative to its own part of x, which may be zero.
    result.rss[c], result.rel_error[c] = work.rss, work.rel_error
    if is_nonzero and not has_working_entries(work):
        result.rel_error[c] = U


cdef bint has_working_entries(const WorkingSet* work) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(work.source.n):
        if work.is_working[j] and work.X[j].hi != 0:
            return True
    return False
