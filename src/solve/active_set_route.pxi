# Constrained problems: the active-set methods on a summary, refined against the rows.

ctypedef struct Slot:
    # A loaded solver, which one task at a time may use.
    long busy
    Workspace memory
    Constrained* solver

ctypedef struct ConstrainedJob:
    const Constraints* constraints
    const Summary* summary
    const dd* penalty
    double smallest, largest, tolerance  # σ_min, or 0 below full rank; σ_max; the rank tolerance
    Outcome out
    Slot slots[MOST_PIECES]

    # The round in hand. Each task takes some of its responses.
    const Py_ssize_t* responses
    Py_ssize_t count, task_responses
    const double* sums
    int words
    bint warm
    long failures[2]  # of INFEASIBLE, and of any other kind


cdef int by_active_set(
    Workspace* memory, const Problem* problem, const Source* source, bint in_floats, Result* result,
) except -1 nogil:
    """Solve for every response from one summary, in float64 if refinement can make up for that."""
    cdef Py_ssize_t n = source.n
    cdef ConstrainedJob job
    require_room(source, n, n + problem.constraints.count)
    cdef int words = 1 if in_floats else 2
    cdef int status = source.passes.summarize(memory, source, words, &result.summary)
    if status != SOLVED:
        return status
    job.constraints, job.summary = problem.constraints, &result.summary
    scale_penalty(memory, &result.summary, problem.ridge, n, &job.penalty)
    status = measure_spectrum(memory, problem, source, in_floats, &job, result)
    if status != SOLVED:
        return status
    cover_constraints(memory, problem.constraints, &result.summary)

    for _ in range(MOST_LIFTS):
        status = solve_under_constraints(memory, problem, source, &job, result)
        if status != OVERFLOWED:
            break
        lift_overflowed(memory, &job, &result.summary)
    return report_constrained(&job, result) if status == SOLVED else status


cdef int measure_spectrum(
    Workspace* memory, const Problem* problem, const Source* source, bint in_floats,
    ConstrainedJob* job, Result* result,
) except -1 nogil:
    """Find the rank and the extreme singular values, or decline a float64 summary."""
    cdef Workspace mark = memory[0]
    cdef const Summary* summary = job.summary
    cdef Py_ssize_t n = source.n
    cdef Tolerance tolerance = problem.tolerance
    cdef Factor factor
    cdef Pivoted pivoted
    cdef Choice choice
    cdef double allowance = 0
    cdef int status = SOLVED
    result.rank, factor.smallest, factor.largest = n, 1, 1
    if in_floats:
        factor_in_floats(
            memory, source.threads, summary, job.penalty, False, take_indices(memory, n), &factor
        )
        if factor.n < n or not factor.contraction < ACTIVE_SET_CONTRACTION:
            return DECLINED
    elif has_rows(source) and source.m < n and not job.penalty:
        factor.smallest = 0
    elif n:
        factor_precisely(memory, summary.G, n, job.penalty, summary.error, &factor)
    rewind(memory, mark)

    cdef bint is_singular = not factor.smallest > tolerance.relative * factor.largest
    if is_singular and not (source.weighted or tolerance.most):
        result.rank = -1  # The solution does not depend on it, and it is found on request.
    elif not is_clear(&factor, tolerance):
        if in_floats:
            return DECLINED
        pivot_summary(memory, summary, job.penalty, &pivoted)
        choose_columns(memory, &pivoted, tolerance, 0, &choice)
        result.rank = choice.rank
        # Short floats are solved as stored, unless a gap shows that only their rounding keeps some
        # columns apart.
        allowance = tolerance.most if choice.has_gap and choice.rank < n else 0
        rewind(memory, mark)
        status = check_weights(memory, problem, source, result.rank, 1, result)
    if status == SOLVED and result.rank < n and problem.method == BY_CHOLESKY:
        return RANK_DEFICIENT
    if result.rank == n:
        job.smallest, job.largest = factor.smallest, factor.largest
        result.cond = condition_of(&factor)
    else:
        job.smallest, job.largest, result.cond = 0, sqrt(n), NAN
    job.tolerance = max(tolerance.relative * job.largest, allowance)
    job.tolerance = min(job.tolerance, job.smallest / 4 or INFINITY)
    return status


cdef int cover_constraints(
    Workspace* memory, const Constraints* constraints, Summary* summary,
) except -1 nogil:
    """Scale each b by the size that the constraints force on Ax, if that is far from its own."""
    cdef Py_ssize_t v, j, n = summary.G.n
    cdef const double* row
    cdef double forced
    cdef int bits, most = binade(0)
    for v in range(n + constraints.count):
        forced = min(max(0, constraints.lower[v]), constraints.upper[v])
        if forced and v < n:
            most = max(most, binade(forced) + length_bits(summary, v))
        elif forced:
            bits, row = binade(0), constraints.N + (v - n) * n
            for j in range(n):
                if row[j]:
                    bits = max(bits, binade(row[j]) - length_bits(summary, j))
            most = max(most, binade(forced) - bits) if bits > binade(0) else most
    if most == binade(0):
        return 0
    cdef int* wanted = <int*>take_copy(memory, summary.exponents, summary.G.columns * sizeof(int))
    for j in range(n, summary.G.columns):
        if abs(most - wanted[j]) > RESCALE_BITS and most > log_length(summary, j):
            wanted[j] = most
    return set_exponents(memory, summary, wanted)


cdef inline int length_bits(const Summary* summary, Py_ssize_t j) noexcept nogil:
    """About the base-2 logarithm of a column's length in the user's units, or 0 for zeros."""
    cdef double square = summary.squares[j].hi
    return summary.exponents[j] + binade(square) // 2 if square else 0


cdef int lift_overflowed(Workspace* memory, ConstrainedJob* job, Summary* summary) except -1 nogil:
    """Raise the exponents of the responses that overflowed.

    Constraints can force more together than any one of them does.
    """
    cdef int* wanted = <int*>take_copy(memory, summary.exponents, summary.G.columns * sizeof(int))
    cdef Py_ssize_t c
    for c in range(job.out.k):
        if not is_finite_state(job.out.states + c):
            wanted[summary.G.n + c] += LIFT_BITS
    return set_exponents(memory, summary, wanted)


cdef inline bint is_finite_state(const ResponseState* state) noexcept nogil:
    return isfinite(state.rss + state.size + state.error)


cdef int solve_under_constraints(
    Workspace* memory, const Problem* problem, const Source* source, ConstrainedJob* job,
    Result* result,
) except -1 nogil:
    """Solve from the summary, and then for corrections until no response wants another pass."""
    cdef Py_ssize_t i, n = source.n, k = source.k, variables = n + problem.constraints.count
    cdef const double* start = result.x if result.has_guess else NULL
    if not start and gains_from_start(problem, source):
        # Below full rank nothing would bring x back from a guess whose terms cancel in Ax.
        start = problem.start
        if not (job.smallest or problem.needs_factor) and dwarfs_responses(start, job.summary, n):
            start = NULL
    job.out = Outcome(
        k, scale_start(memory, start, job.summary), <signed char*>take_zeros(memory, k * variables),
        <ResponseState*>take_zeros(memory, k * sizeof(ResponseState)), result.x, result.multipliers,
        result.active,
    )
    job.responses, job.count = index_range(memory, 0, k), k
    job.sums, job.words, job.warm = NULL, 0, start != NULL
    cdef double* sums = take_doubles(memory, (n + 1) * k * 3)
    cdef int status
    cdef char block[STACK_BYTES]
    cdef Py_ssize_t slots = max(1, min(k, <Py_ssize_t>MOST_PIECES))
    memset(job.slots, 0, slots * sizeof(Slot))
    job.slots[0].memory = workspace_in(block, sizeof(block))
    try:
        while True:
            status = solve_round(job, source.threads)
            if status != SOLVED or not (has_rows(source) and problem.refine and n):
                return status
            if not prepare_pass(memory, source, job, sums):
                return SOLVED
    finally:
        for i in range(slots):
            close_workspace(&job.slots[i].memory)


cdef bint dwarfs_responses(
    const double* start, const Summary* summary, Py_ssize_t n,
) noexcept nogil:
    cdef Py_ssize_t j, c, k = summary.G.columns - n
    cdef int bits
    for j in range(n):
        for c in range(k):
            bits = binade(start[j * k + c]) + length_bits(summary, j)
            if bits > length_bits(summary, n + c) + START_BITS:
                return True
    return False


cdef dd* scale_start(
    Workspace* memory, const double* start, const Summary* summary,
) except NULL nogil:
    """The scaled guess, or zeros. An entry far out of range is of no help, and is left out."""
    cdef Py_ssize_t j, c, n = summary.G.n, k = summary.G.columns - n
    cdef dd* X = <dd*>take_zeros(memory, n * k * sizeof(dd))
    cdef double entry
    for j in range(n if start else 0):
        for c in range(k):
            entry = times_power(start[j * k + c], summary.exponents[j] - summary.exponents[n + c])
            X[j * k + c].hi = entry if fabs(entry) < 2.0 ** RESCALE_BITS else 0
    return X


cdef int prepare_pass(
    Workspace* memory, const Source* source, ConstrainedJob* job, double* sums,
) except -1 nogil:
    """Sum the gradients of the responses that want another pass; return whether there are any."""
    cdef Py_ssize_t i, j, c, n = source.n, k = source.k, count = 0
    cdef Py_ssize_t* responses = <Py_ssize_t*>job.responses
    for c in range(k):
        if job.out.states[c].wants_pass:
            responses[count] = c
            count += 1
    job.words = 2 if job.summary.error > U and not job.sums else 3
    job.count, job.sums, job.warm = count, sums, True
    if count == k:
        if k:
            source.passes.gradient(
                memory, source, job.summary.exponents, job.out.X, k, job.words, sums
            )
        return k > 0
    if count == 0:
        return False

    cdef Workspace mark = memory[0]
    cdef Source fewer
    cdef int* exponents = select_responses(
        memory, source, job.summary.exponents, responses, count, &fewer
    )
    cdef dd* X = take_pairs(memory, n * count)
    cdef double* some = take_doubles(memory, (n + 1) * count * 3)
    for i in range(count):
        copy_pairs(X + i, count, job.out.X + responses[i], k, n, 1)
    fewer.passes.gradient(memory, &fewer, exponents, X, count, job.words, some)
    for j in range(n + 1):
        for i in range(count):
            c = responses[i]
            memcpy(sums + 3 * (j * k + c), some + 3 * (j * count + i), 3 * sizeof(double))
    rewind(memory, mark)
    return True


cdef int solve_round(ConstrainedJob* job, Threads threads) except -1 nogil:
    """Solve for the responses of the round in hand; return a status."""
    cdef Py_ssize_t i, n = job.summary.G.n
    cdef double work
    job.failures[0] = job.failures[1] = 0
    if job.count == 1:
        solve_in_slot(job, job.slots, 0, 1)
    else:
        work = active_set_work(n, n + job.constraints.count)
        job.task_responses = task_size(job.count, work, MOST_LANES if job.count > 8 * TASKS else 1)
        run_tasks(threads, constrained_task, job, count_tasks(job.count, job.task_responses))
    if job.failures[0] or job.failures[1]:
        return INFEASIBLE if job.failures[0] else UNFINISHED
    for i in range(job.count):
        if not is_finite_state(job.out.states + job.responses[i]):
            return UNFINISHED if job.sums else OVERFLOWED
    return SOLVED


cdef int constrained_task(void* context, Py_ssize_t piece) except -1 nogil:
    """There are no more tasks than slots, so one is always free."""
    cdef ConstrainedJob* job = <ConstrainedJob*>context
    cdef Py_ssize_t first = piece * job.task_responses
    cdef Slot* slot = job.slots
    while not compare_and_swap(&slot.busy, False, True):
        slot += 1
    solve_in_slot(job, slot, first, min(job.task_responses, job.count - first))
    compare_and_swap(&slot.busy, True, False)
    return 0


cdef int solve_in_slot(
    ConstrainedJob* job, Slot* slot, Py_ssize_t first, Py_ssize_t count,
) except -1 nogil:
    cdef const Summary* summary = job.summary
    if not slot.solver:
        slot.solver = open_constrained(&slot.memory, summary.G.n, job.constraints)
        load_constrained(
            slot.solver, summary.G, summary.squares, summary.exponents, job.penalty, summary.error,
            job.smallest, job.largest, job.tolerance,
        )
    cdef int status = solve_responses(
        slot.solver, job.out, job.responses + first, count, job.sums, job.words, job.warm
    )
    if status != SOLVED:
        fetch_and_add(&job.failures[status != INFEASIBLE], 1)
    return 0


cdef int report_constrained(const ConstrainedJob* job, Result* result) noexcept nogil:
    cdef Py_ssize_t j, c, n = job.summary.G.n, k = job.out.k
    cdef const int* exponents = job.summary.exponents
    cdef const ResponseState* state
    cdef dd precise
    for c in range(k):
        state = job.out.states + c
        result.rss[c] = times_power(state.rss, 2 * exponents[n + c])
        result.rel_error[c] = relative_error(state.error, state.size)
    for j in range(n):
        for c in range(k):
            if not isfinite(result.x[j * k + c]):
                return OVERFLOWED
            if result.precise_x:  # A variable that was put on a bound has no low word.
                precise = shifted(job.out.X[j * k + c], exponents[n + c] - exponents[j])
                result.precise_x[j * k + c] = (
                    precise if precise.hi == result.x[j * k + c] else dd(result.x[j * k + c], 0)
                )
    return SOLVED
