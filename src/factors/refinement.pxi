# First solutions from a factor, and the loop that refines them against the rows (Björck 1967;
# Demmel et al. 2009). Each pass forms the gradient AᵀWr, and the factor turns it into a correction.

ctypedef struct Estimate:
    # Scaled solutions, n × k, and what is known about each.
    Py_ssize_t n, k
    dd* X
    Quality* quality
    bint final  # whether they have all met their goals, or are as good as they can be

ctypedef struct Equations:
    # (AᵀWA + penalty)X = AᵀWb + linear, for the scaled columns of a source.
    const Source* source
    const int* exponents
    const Factor* factor
    const dd* penalty
    const dd* linear
    double accuracy  # With `linear`, the goal is this relative error in the energy norm.

ctypedef struct FirstSolutions:
    # X = R⁻¹Z and its quality. Each task takes some responses.
    const Equations* equations
    const dd* Z
    Py_ssize_t ldz, task_columns
    const dd* squares
    double epsilon
    Estimate* estimate

ctypedef struct Moved:
    # What a correction δ does, in one range of unknowns or in all.
    dd gain  # gᵀδ
    dd penalty  # the growth of the penalty
    double size  # the new ‖x‖, for a sparse source

ctypedef struct Correction:
    # One pass of refinement. Threads share long vectors in ranges.
    const Equations* equations
    Estimate* estimate
    double* sums
    dd* g
    dd* delta
    Moved* moved  # one for each range
    Py_ssize_t response


cdef int new_estimate(
    Workspace* memory, Py_ssize_t n, Py_ssize_t k, const dd* squares, Estimate* out,
) except -1 nogil:
    """Solutions of zero, about which nothing is known but their rss, if `squares` are given."""
    cdef Py_ssize_t c
    out.n, out.k, out.final = n, k, n * k == 0
    out.X = <dd*>take_zeros(memory, n * k * sizeof(dd))
    out.quality = <Quality*>take(memory, k * sizeof(Quality))
    for c in range(k):
        out.quality[c] = Quality(squares[c].hi if squares else 0, 0, 0, INFINITY, INFINITY, 0)
    return 0


cdef inline bint is_final(const Quality* quality) noexcept nogil:
    return quality.error_excess <= 0 and quality.rss_excess <= 0


cdef bint has_last_digits(const Estimate* estimate, const Factor* factor) noexcept nogil:
    cdef Py_ssize_t c
    for c in range(estimate.k):
        if not estimate.quality[c].error <= U * factor.smallest * estimate.quality[c].size:
            return False
    return True


cdef int estimate_from_summary(
    Workspace* memory, const Equations* equations, const Summary* summary, Estimate* out,
) except -1 nogil:
    """The solutions that a factor gives for its own summary, with their a priori error bounds."""
    cdef const Factor* factor = equations.factor
    cdef Py_ssize_t j, c, n = factor.n, k = summary.G.columns - n
    cdef const dd* squares = summary.squares + n
    if factor.R:
        return estimate_from_rotated(
            memory, equations, factor.R + n, factor.ld, k, squares, summary.error, out
        )
    new_estimate(memory, n, k, squares, out)
    for j in range(n):
        for c in range(k):
            out.X[j * k + c] = gram_entry(summary.G, j, n + c)
    apply_factor(memory, equations.source.threads, factor, out.X, k)
    for c in range(k):
        out.quality[c].size = unit_length(out.X + c, n, k, factor.norms)
        out.quality[c].error = normal_equations_error(
            max(summary.error, FLOAT_SUMMARY_ERROR),
            factor.largest * out.quality[c].size + sqrt(squares[c].hi), condition_of(factor),
        )
    return 0


cdef int estimate_from_reflections(
    Workspace* memory, const Reflected* qr, const double* solutions, Estimate* out,
) except -1 nogil:
    """The same by QR, given the contiguous solutions for its unit columns."""
    cdef Py_ssize_t c, n = qr.factor.n, k = qr.rotated.rows
    cdef double scale
    new_estimate(memory, n, k, NULL, out)
    from_unit_columns(&qr.factor, solutions, k, out.X)
    for c in range(k):
        out.quality[c].rss = qr.rss[c]
        out.quality[c].size = unit_length(out.X + c, n, k, qr.factor.norms)
        scale = qr.factor.largest * out.quality[c].size + sqrt(qr.scales.squares[n + c].hi)
        out.quality[c].error = householder_error(scale, condition_of(&qr.factor), qr.rss[c])
    return 0


cdef int estimate_from_rotated(
    Workspace* memory, const Equations* equations, const dd* Z, Py_ssize_t ldz, Py_ssize_t k,
    const dd* squares, double epsilon, Estimate* out,
) except -1 nogil:
    """The same from Z = R⁻ᵀAᵀWb and bᵀWb, which have the relative error `epsilon`."""
    cdef Py_ssize_t c, n = equations.factor.n, size = substitution_task_size(n, k)
    cdef FirstSolutions job = FirstSolutions(equations, Z, ldz, size, squares, epsilon, out)
    out.n, out.k, out.X = n, k, take_pairs(memory, n * k)
    out.quality = <Quality*>take(memory, k * sizeof(Quality))
    if size >= k:
        solve_rotated(&job, 0, k, out.X)
    else:
        run_tasks(equations.source.threads, first_solutions_task, &job, count_tasks(k, size))
    out.final = True
    for c in range(k):
        out.final &= is_final(out.quality + c)
    return 0


cdef inline int solve_rotated(
    const FirstSolutions* job, Py_ssize_t first, Py_ssize_t count, dd* X,
) except -1 nogil:
    cdef const Factor* factor = job.equations.factor
    copy_pairs(X, count, job.Z + first, job.ldz, factor.n, count)
    substitute(factor.R, factor.n, factor.ld, X, count, count, False)
    assess(
        job.Z + first, job.ldz, X, factor.n, count, job.squares + first, job.equations.penalty,
        factor.norms, factor.smallest, factor.largest, job.epsilon, job.estimate.quality + first,
    )
    return 0


cdef int first_solutions_task(void* context, Py_ssize_t piece) except -1 nogil:
    cdef FirstSolutions* job = <FirstSolutions*>context
    cdef Py_ssize_t n = job.estimate.n, k = job.estimate.k, first = piece * job.task_columns
    cdef Py_ssize_t count = min(job.task_columns, k - first)
    cdef Workspace memory = workspace_in(NULL, 0)
    cdef dd* X = take_pairs(&memory, n * count)
    try:
        solve_rotated(job, first, count, X)
        copy_pairs(job.estimate.X + first, k, X, count, n, count)
    finally:
        close_workspace(&memory)
    return 0


cdef inline int refine(
    Workspace* memory, const Equations* equations, Estimate* estimate,
) except -1 nogil:
    """Bring the solutions that are not final to their last digits, if the rows are at hand."""
    cdef Workspace mark = memory[0]
    if not estimate.final and has_rows(equations.source):
        refine_unfinished(memory, equations, estimate)
        rewind(memory, mark)
        estimate.final = True
    return 0


cdef int refine_unfinished(
    Workspace* memory, const Equations* equations, Estimate* estimate,
) except -1 nogil:
    cdef Py_ssize_t i, c, count = 0, n = estimate.n, k = estimate.k
    cdef Py_ssize_t* unfinished = take_indices(memory, k)
    # As many independent columns as rows fit any response exactly.
    cdef bint exact_fit = equations.source.m == n and not (equations.penalty or equations.linear)
    if exact_fit:
        for c in range(k):
            estimate.quality[c].rss = estimate.quality[c].rss_excess = 0
    elif equations.source.in_place:
        measure_rss_alone(memory, equations, estimate)
    for c in range(k):
        if not is_final(estimate.quality + c):
            unfinished[count] = c
            count += 1

    cdef Equations fewer = equations[0]
    cdef Estimate some
    cdef Source source
    if count == k:
        iterate(memory, equations, estimate)
    elif count:
        fewer.source = &source
        fewer.exponents = select_responses(
            memory, equations.source, equations.exponents, unfinished, count, &source
        )
        new_estimate(memory, n, count, NULL, &some)
        for i in range(count):
            copy_pairs(some.X + i, count, estimate.X + unfinished[i], k, n, 1)
            some.quality[i] = estimate.quality[unfinished[i]]
        iterate(memory, &fewer, &some)
        for i in range(count):
            copy_pairs(estimate.X + unfinished[i], k, some.X + i, count, n, 1)
            estimate.quality[unfinished[i]] = some.quality[i]
    if exact_fit:
        for c in range(k):
            estimate.quality[c].rss = 0
    return 0


cdef int* select_responses(
    Workspace* memory, const Source* source, const int* exponents, const Py_ssize_t* responses,
    Py_ssize_t count, Source* out,
) except NULL nogil:
    """Make a source with only some of the responses, and return its exponents."""
    cdef Py_ssize_t i, n = source.n
    cdef Py_ssize_t* columns = take_indices(memory, count)
    cdef int* selected = take_ints(memory, n + count)
    memcpy(selected, exponents, n * sizeof(int))
    for i in range(count):
        columns[i] = n + responses[i]
        selected[n + i] = exponents[columns[i]]
    select_columns(memory, source, NULL, n, columns, count, out)
    return selected


cdef int measure_rss_alone(
    Workspace* memory, const Equations* equations, Estimate* estimate,
) except -1 nogil:
    """If every x is final, and rss has only cancelled near an exact fit, sum it from the residuals.

    That takes a third of the time of a gradient.
    """
    cdef const Source* source = equations.source
    cdef Py_ssize_t c
    cdef Quality* quality
    cdef double rounding
    for c in range(estimate.k):
        if not estimate.quality[c].error_excess <= 0:
            return 0
    cdef double* rss = take_doubles(memory, estimate.k)
    source.passes.rss(memory, source, equations.exponents, estimate.X, rss)
    for c in range(estimate.k):
        quality = estimate.quality + c
        rounding = residual_error(estimate.n, 2, 0, equations.factor.largest * quality.size, 0)
        if rss[c] <= rounding * rounding:
            quality.rss = quality.rss_excess = 0
        elif quality.rss_excess > 0:
            quality.rss = rss[c]
            quality.rss_excess = measured_rss_excess(
                quality.error, rss[c], equations.penalty != NULL
            )
    return 0


cdef int iterate(Workspace* memory, const Equations* equations, Estimate* estimate) except -1 nogil:
    """Correct all the solutions, pass after pass, until none can gain."""
    cdef const Source* source = equations.source
    cdef Py_ssize_t c, n = estimate.n, k = estimate.k
    cdef double* sums = take_doubles(memory, (n + 1) * k * 3)
    cdef Correction job = Correction(
        equations, estimate, sums, take_pairs(memory, n * k), take_pairs(memory, n * k),
        <Moved*>take(memory, count_tasks(n, SUMMED_COLUMNS) * sizeof(Moved)), 0,
    )
    cdef int words
    cdef bint over
    for c in range(k):
        estimate.quality[c].last_step = INFINITY
    for passes in range(MAX_PASSES):
        words = gradient_words(equations, estimate, passes == 0)
        source.passes.gradient(memory, source, equations.exponents, estimate.X, k, words, sums)
        run_on_columns(form_gradient_range, &job, n, source.threads.count)
        apply_factor(memory, source.threads, equations.factor, job.delta, k)
        over = True
        for c in range(k):
            over &= correct(&job, c, words)
        if over:
            break
    return 0


cdef double energy_goal(
    const Equations* equations, Estimate* estimate, Py_ssize_t c,
) noexcept nogil:
    """The energy error at which solution c is final. Also brings a dense one's size up to date."""
    cdef const Factor* factor = equations.factor
    cdef Py_ssize_t n = estimate.n, k = estimate.k
    cdef double* size = &estimate.quality[c].size
    cdef double error
    if equations.source.sparse:  # Some of so many coefficients are tiny, so only the norm counts.
        error = SPARSE_ERROR * size[0]
    else:
        error = goal(&estimate.X[c].hi, n, 2 * k, factor.norms, size)
    if equations.linear:
        error = column_dot(estimate.X + c, equations.linear + c, n, k).hi
        return equations.accuracy * sqrt(fabs(error))
    if not factor.R:
        error = min(FLOAT_MARGIN * error, LAST_DIGIT * size[0])
    return factor.smallest * error


cdef int gradient_words(const Equations* equations, Estimate* estimate, bint first) noexcept nogil:
    """The precision that the next pass needs. A first pass from x = 0 has no goal to go by."""
    cdef Py_ssize_t c
    cdef double wanted, error
    for c in range(estimate.k):
        wanted = energy_goal(equations, estimate, c)
        error = gradient_error(2, estimate.quality[c].rss, equations.factor.smallest)
        if error > wanted / 2 and (wanted or not first):
            return 3
    return 2


cdef void form_gradient(
    const Equations* equations, const dd* X, Py_ssize_t first, Py_ssize_t last, Py_ssize_t k,
    double* sums, dd* g,
) noexcept nogil:
    """Some rows of g = AᵀWr − penalty·X + linear, from the sums of a pass."""
    cdef Py_ssize_t i
    cdef dd term
    for i in range(first * k, last * k):
        if equations.penalty:
            term = loose_multiply(equations.penalty[i // k], X[i])
            add_words(sums + 3 * i, -term.hi, -term.lo, 0.0)
        if equations.linear:
            add_words(sums + 3 * i, equations.linear[i].hi, equations.linear[i].lo, 0.0)
        g[i] = round_words(sums + 3 * i)


cdef void form_gradient_range(void* context, Py_ssize_t piece, Py_ssize_t worker) noexcept nogil:
    cdef Correction job = (<Correction*>context)[0]
    cdef Py_ssize_t first = piece * SUMMED_COLUMNS, k = job.estimate.k
    cdef Py_ssize_t count = range_length(piece, job.estimate.n)
    form_gradient(job.equations, job.estimate.X, first, first + count, k, job.sums, job.g)
    memcpy(job.delta + first * k, job.g + first * k, count * k * sizeof(dd))


cdef void move_range(void* context, Py_ssize_t piece, Py_ssize_t worker) noexcept nogil:
    cdef Correction job = (<Correction*>context)[0]
    cdef Py_ssize_t j, first = piece * SUMMED_COLUMNS, k = job.estimate.k
    cdef Py_ssize_t start = first * k + job.response, count = range_length(piece, job.estimate.n)
    cdef dd* x = job.estimate.X + start
    cdef const dd* delta = job.delta + start
    cdef Moved moved = Moved(column_dot(job.g + start, delta, count, k), dd(0, 0), 0)
    cdef dd pull
    if job.equations.penalty:
        for j in range(count):
            pull = multiply(job.equations.penalty[first + j], delta[j * k])
            moved.penalty = multiply_add(
                pull, add(add(x[j * k], x[j * k]), delta[j * k]), moved.penalty
            )
    if k == 1:  # Contiguous entries are added in vectors.
        for j in range(count):
            x[j] = add(x[j], delta[j])
    else:
        for j in range(count):
            x[j * k] = add(x[j * k], delta[j * k])
    if job.equations.source.sparse:
        moved.size = unit_length(x, count, k, job.equations.factor.norms + first)
    job.moved[piece] = moved


cdef Moved move_solution(Correction* job, Py_ssize_t c) noexcept nogil:
    cdef Py_ssize_t i, threads = job.equations.source.threads.count
    cdef Moved part, total = Moved(dd(0, 0), dd(0, 0), 0)
    job.response = c
    for i in range(run_on_columns(move_range, job, job.estimate.n, threads)):
        part = job.moved[i]
        total.gain, total.penalty = add(total.gain, part.gain), add(total.penalty, part.penalty)
        total.size = hypot(total.size, part.size) if i else part.size
    return total


cdef bint correct(Correction* job, Py_ssize_t c, int words) noexcept nogil:
    """Add to solution c the correction that the factor gave for g; return whether it is finished.

    It is when x and rss meet their goals, when what is left is rounding, or when corrections no
    longer halve. The error then is not the last correction, which can understate it a hundredfold,
    but follows from the contraction, plus the rounding floor.
    """
    cdef const Equations* equations = job.equations
    cdef const Factor* factor = equations.factor
    cdef Py_ssize_t n = job.estimate.n, k = job.estimate.k
    cdef Quality* quality = job.estimate.quality + c
    cdef Moved moved = move_solution(job, c)
    cdef dd rss = add(round_words(job.sums + 3 * (n * k + c)), negate(moved.penalty))
    quality.rss, quality.size = max(0, add(rss, negate(moved.gain)).hi), moved.size

    cdef double wanted = energy_goal(equations, job.estimate, c), step = sqrt(fabs(moved.gain.hi))
    cdef const Source* source = equations.source
    cdef Py_ssize_t terms = <Py_ssize_t>source.entries if source.sparse else n
    cdef double floor = gradient_error(words, quality.rss, factor.smallest) + residual_error(
        terms, words, source.noise, factor.largest * quality.size, quality.rss
    )
    if source.sparse:  # An operator rounds its product with the residual too.
        floor += source.noise * sqrt(quality.rss) * condition_of(factor)
    cdef bint stalled = not step < quality.last_step / 2
    cdef double left = 2 * step * (1 if stalled else min(factor.contraction, 0.5))
    cdef bint has_enough_words = (
        words == 3 or gradient_error(2, quality.rss, factor.smallest) <= max(wanted, floor) / 2
    )
    cdef bint reached = left + floor <= wanted or (left <= floor and has_enough_words)
    quality.last_step, quality.error = step, left + floor
    if quality.rss <= floor * floor:
        quality.rss = 0
    if not equations.linear:
        reached &= left * step <= RSS_ERROR * quality.rss + floor * floor
    return reached or stalled


cdef int solve_normal_equations(
    Workspace* memory, const Equations* equations, Py_ssize_t k, dd* Y, double* errors,
) except -1 nogil:
    """Solve for a source without responses, and set the relative energy errors.

    An `accuracy` of ∞ leaves the factor's first solutions as they are.
    """
    cdef const Factor* factor = equations.factor
    cdef Py_ssize_t c, n = factor.n
    memcpy(Y, equations.linear, n * k * sizeof(dd))
    apply_factor(memory, equations.source.threads, factor, Y, k)
    if factor.contraction <= equations.accuracy:
        for c in range(k):
            errors[c] = factor.contraction
        return 0
    cdef Workspace mark = memory[0]
    cdef Quality* quality = <Quality*>take_zeros(memory, k * sizeof(Quality))
    cdef Estimate estimate = Estimate(n, k, Y, quality, False)
    for c in range(k):
        quality[c].rss = fabs(column_dot(Y + c, equations.linear + c, n, k).hi)
        errors[c] = sqrt(quality[c].rss) or 1
    iterate(memory, equations, &estimate)
    for c in range(k):
        errors[c] = quality[c].error / errors[c]
    rewind(memory, mark)
    return 0
