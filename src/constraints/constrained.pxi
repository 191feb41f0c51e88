# Constrained least squares from a summary: scaling, the start, error bounds and the results.

ctypedef struct ResponseState:
    # Where the solution for one response stands. The numbers are scaled as the summary is.
    double rss
    double size  # ‖x‖ with unit columns
    double error  # a bound on ‖x − x*‖ in the same norm
    double last_step  # how far a pass in three words last moved x, or ∞ before there is one
    bint wants_pass  # whether another pass over the rows would gain

ctypedef struct Outcome:
    # The state of k solutions between passes over the rows, and their results.
    Py_ssize_t k
    dd* X  # n × k, scaled as the summary is
    signed char* roles  # k × (n + p)
    ResponseState* states  # k
    double* x  # n × k, in the user's units
    double* multipliers  # (n + p) × k
    signed char* active  # (n + p) × k


cdef inline word error_of_noise(
    word noise, word rounding, double smallest, double largest,
) noexcept nogil:
    """Bound ‖x − x*‖, given the noise in the gradient and the rounding of Ax."""
    return (constant(noise, 2 * largest / smallest) * noise + rounding) / constant(noise, smallest)


ctypedef struct Constrained:
    # Minimizes ‖Ax − b‖² + ridge, with lower ≤ (x, Nx) ≤ upper, for the responses of a summary.
    Minimizer minimizer
    Gram gram
    const dd* squares
    const dd* ridge
    const int* exponents
    double* units  # 2**(exponents − powers), from the summary's columns to these
    vec* rough  # G in float64, column j divided by G[j, j], and a spare row
    double* reciprocals  # of that diagonal


cdef Constrained* open_constrained(
    Workspace* memory, Py_ssize_t n, const Constraints* constraints,
) except NULL nogil:
    """A solver for n variables. The arrays of the constraints have to outlive it.

    It keeps `memory`, and takes more while it solves. So the workspace must not be rewound to a
    mark from before a call of `solve_responses` while the solver is still in use.
    """
    cdef Constrained* solver = <Constrained*>take_zeros(memory, sizeof(Constrained))
    open_scaled_problem(&solver.minimizer.problem, memory, n, constraints)
    solver.minimizer.memory = memory
    solver.minimizer.start = take_pairs(memory, n)
    solver.units = take_doubles(memory, n)
    solver.rough = <vec*>take_zeros(memory, (n + 1) * round_up(n, LANES) * sizeof(double))
    solver.reciprocals = take_doubles(memory, n)
    return solver


cdef void load_constrained(
    Constrained* solver, Gram gram, const dd* squares, const int* exponents, const dd* ridge,
    double epsilon, double smallest, double largest, double tolerance,
) noexcept nogil:
    """Scale the summary's columns to lengths near 1. Its arrays have to outlive the solving.

    `epsilon` is the summary's relative error. With unit columns, `smallest` and `largest` are the
    extreme singular values, the former 0 below full rank, and those below `tolerance` count as 0.
    """
    cdef Minimizer* minimizer = &solver.minimizer
    cdef ScaledProblem* problem = &minimizer.problem
    cdef ActiveSet* primal = &problem.primal
    cdef Tableau* tableau = &primal.tableau
    cdef Py_ssize_t first, i, j, n = tableau.n
    cdef int shift
    cdef double* rough
    cdef dd entry
    solver.gram, solver.squares, solver.exponents = gram, squares, exponents
    solver.ridge, primal.epsilon = ridge, epsilon
    primal.smallest, primal.largest, primal.tolerance = smallest, largest, tolerance
    for j in range(n):
        entry = add(gram_entry(gram, j, j), ridge[j] if ridge else dd(0, 0))
        shift = ilogb(entry.hi) >> 1 if entry.hi > 0 else 0
        problem.powers[j], solver.units[j] = exponents[j] + shift, times_power(1, -shift)
        primal.G[j * n + j] = times(entry, solver.units[j] * solver.units[j])
        primal.norms[j] = sqrt(primal.G[j * n + j].hi)
        solver.reciprocals[j] = 1 / primal.G[j * n + j].hi
        if primal.priorities:
            primal.priorities[j] = times_power(1, problem.powers[j] - problem.powers[0])
    for first from 0 <= first < n by LANES:  # Rows in groups write whole lines of the columns.
        for j in range(first + 1, n):
            for i in range(first, min(j, first + LANES)):
                entry = times(gram_entry(gram, i, j), solver.units[i] * solver.units[j])
                primal.G[i * n + j] = primal.G[j * n + i] = entry
    for i in range(n):
        rough = <double*>solver.rough + i * round_up(n, LANES)
        for j in range(n):
            rough[j] = primal.G[i * n + j].hi * solver.reciprocals[j]
    if problem.given.count:
        balance_columns(problem)
    for i in range(problem.permanent):
        place_working_row(problem, i, i)
    minimizer.rows_loaded = minimizer.dual_loaded = False


cdef int solve_response(
    Constrained* solver, Outcome out, Py_ssize_t c, const double* sums, bint warm,
) except -1 nogil:
    """Solve for response c: from the summary, or for a correction from the `sums` of a pass."""
    cdef Minimizer* minimizer = &solver.minimizer
    cdef ScaledProblem* problem = &minimizer.problem
    cdef ActiveSet* primal = &problem.primal
    cdef Tableau* tableau = &primal.tableau
    cdef Py_ssize_t j, n = tableau.n, k = out.k
    cdef int status, exponent = solver.exponents[n + c]
    cdef dd rss = round_words(sums + 3 * (n * k + c)) if sums else solver.squares[n + c], term
    cdef double base = primal.epsilon, wanted, size
    if sums:
        base = TWO_WORD_ERROR if minimizer.rough_pass else THREE_WORD_ERROR
    problem.anchor_rss = rss
    base *= sqrt(rss.hi)
    warm &= sums != NULL or rss.hi != 0  # From elsewhere, x would only tend to zero.
    primal.resuming = sums != NULL and k == 1 and not problem.given.count
    problem.exponent = exponent
    for j in range(n):
        tableau.lower[j] = times_power(problem.given.lower[j], problem.powers[j] - exponent)
        tableau.upper[j] = times_power(problem.given.upper[j], problem.powers[j] - exponent)
        tableau.value[j] = times(out.X[j * k + c], 1 / solver.units[j]) if warm else dd(0, 0)
        problem.anchor[j] = tableau.value[j] if sums else dd(0, 0)
        load_slope(solver, j, c, sums + 3 * (j * k + c) if sums else NULL, out.X[j * k + c])
        clip_to_bounds(tableau, j)
    if primal.smallest * SWEEP_COND > primal.largest and has_few_rows(problem) and not warm:
        guess_by_sweeps(solver)

    cdef signed char* roles = out.roles + c * (n + problem.given.count)
    status = find_minimum(minimizer, roles, not sums, base)
    if status != SOLVED:
        return status
    wanted = goal(&tableau.value.hi, n, 2, primal.norms, &size)

    cdef double distance = distance_from(primal, problem.anchor)
    rss = objective_value(problem)
    if solver.ridge:
        for j in range(n):
            term = multiply(primal.direction[j], add(tableau.value[j], problem.anchor[j]))
            rss = multiply_add(times(solver.ridge[j], -solver.units[j] ** 2), term, rss)

    cdef double error = (
        primal_error_bound(minimizer, wanted) if minimizer.polished
        else dual_error_bound(minimizer, base)
    )
    cdef double drift = ROUND_CONTRACTION * minimizer.moved, scale = distance * primal.largest
    if not sums:
        scale += sqrt(solver.squares[n + c].hi)
    cdef bint over = error <= wanted and drift <= LAST_DIGIT * size + primal.least_gain and (
        primal.epsilon * scale * scale <= RSS_ERROR * rss.hi + primal.least_gain ** 2
    )
    if sums and not minimizer.rough_pass:
        over |= not distance < out.states[c].last_step / 2 or distance <= primal.least_gain
        over |= not minimizer.polished  # Another pass would only repeat the dual method.
    out.states[c].rss = 0 if rss.hi <= primal.least_gain ** 2 else rss.hi
    out.states[c].size = size
    out.states[c].error = error + drift
    out.states[c].last_step = distance if sums and not minimizer.rough_pass else INFINITY
    out.states[c].wants_pass = not over
    write_response(solver, out, c, min(error, SNAP * (size + sqrt(solver.squares[n + c].hi))))
    return SOLVED


cdef double dual_error_bound(Minimizer* minimizer, double base) noexcept nogil:
    """Estimate ‖x − x*‖ without the tableau, and so whatever the condition of the tight rows.

    The Lagrangian is strongly convex, so σ_min²‖x − x*‖² is at most its gradient times
    ‖x − x*‖, plus twice the multipliers times the errors in their constraints.
    """
    cdef ScaledProblem* problem = &minimizer.problem
    cdef ActiveSet* primal = &problem.primal
    cdef Tableau* tableau = &primal.tableau
    cdef Py_ssize_t i, j
    cdef double gap = 0, square = 0, smallest = primal.smallest or primal.tolerance
    cdef double margin = (
        minimizer.dual.noise + minimizer.dual.relaxed * DATA_ROUNDING * balance_point(problem)
    )
    measure_noise(minimizer, base)
    for j in range(tableau.n):
        square += primal.product[j].hi ** 2 if primal.norms[j] else 0
    for i in range(minimizer.dual.q):
        gap += fabs(minimizer.dual.multipliers[i].hi) * margin
    return noise_error(primal, smallest) + (sqrt(square) / smallest + sqrt(2 * gap)) / smallest


cdef void load_slope(
    Constrained* solver, Py_ssize_t j, Py_ssize_t c, const double* sums, dd x,
) noexcept nogil:
    cdef ScaledProblem* problem = &solver.minimizer.problem
    cdef Tableau* tableau = &problem.primal.tableau
    cdef double* slope = problem.slopes + 3 * j
    cdef dd term
    if sums:
        memcpy(slope, sums, 3 * sizeof(double))
        if solver.ridge:
            term = loose_multiply(solver.ridge[j], x)
            add_words(slope, -term.hi, -term.lo, 0.0)
    else:
        (<dd*>slope)[0], slope[2] = gram_entry(solver.gram, j, tableau.n + c), 0
    for i in range(3):
        slope[i] *= solver.units[j]


cdef void guess_by_sweeps(Constrained* solver) noexcept nogil:
    """Guess the active bounds, by coordinate descent in float64 until they stop changing.

    The order is shuffled, since a fixed one is very slow when all the columns are correlated.
    """
    cdef ScaledProblem* problem = &solver.minimizer.problem
    cdef ActiveSet* primal = &problem.primal
    cdef Tableau* tableau = &primal.tableau
    cdef Py_ssize_t i, j, v, n = tableau.n, width = round_up(n, LANES) // LANES
    cdef Py_ssize_t* order = primal.free
    cdef double* x = primal.lengths
    cdef vec* slope = solver.rough + n * width
    cdef double new, step
    cdef bint changed
    cdef uint32_t state = 1
    for j in range(n):
        x[j], order[j], (<double*>slope)[j] = 0, j, problem.slopes[3 * j] * solver.reciprocals[j]
    for sweep in range(MAX_SWEEPS):
        changed = sweep < LEAST_SWEEPS
        for i in range(n):
            v = i + (<uint64_t>next_random(&state) * (n - i) >> 32)
            j, order[v] = order[v], order[i]
            order[i] = j
            new = lesser(greater(x[j] + (<double*>slope)[j], tableau.lower[j]), tableau.upper[j])
            changed |= ((tableau.lower[j] < new) & (new < tableau.upper[j])) != (
                (tableau.lower[j] < x[j]) & (x[j] < tableau.upper[j])
            )
            step, x[j] = x[j] - new, new
            if width < 4 or step:  # For short rows a branch costs more than it saves.
                for v in range(width):
                    slope[v] = vfma(splat(step), solver.rough[j * width + v], slope[v])
        if not changed:
            break
    for j in range(n):
        tableau.value[j] = dd(x[j], 0)


cdef double primal_error_bound(Minimizer* minimizer, double wanted) except? -1 nogil:
    """Bound ‖x − x*‖, from the noise in the gradient and in the tight constraints."""
    cdef ActiveSet* primal = &minimizer.problem.primal
    cdef Tableau* tableau = &primal.tableau
    cdef Py_ssize_t j
    cdef double offset = 0, smallest = primal.smallest, free = smallest
    for j in range(tableau.n):
        if tableau.variable[j] >= tableau.n:
            offset = max(offset, primal.lengths[j] * sum_terms(tableau, tableau.variable[j]))
    offset = 8 * U * U * offset + minimizer.violation
    if primal.f == 0 and slots_are_held(primal, primal.noise):
        return offset
    cdef bint loose = (
        primal.epsilon < U and not (tableau.p or noise_error(primal, smallest) <= wanted)
    )
    if loose or not (smallest and offset * primal.largest <= wanted * smallest / 2):
        free = smallest_free_singular_value(primal)
        smallest = smallest or free
    # Columns that are certain to stay on their bounds play no part in the error.
    if loose and slots_are_held(
        primal, primal.noise + primal.largest ** 2 * noise_error(primal, free)
    ):
        smallest = max(smallest, free / 2)
    return noise_error(primal, smallest) + offset * primal.largest / free


cdef inline double noise_error(ActiveSet* primal, double smallest) noexcept nogil:
    cdef Tableau* tableau = &primal.tableau
    return error_of_noise(primal.noise, tableau.n * primal.least_gain, smallest, primal.largest)


cdef bint slots_are_held(ActiveSet* primal, double noise) noexcept nogil:
    """Whether every fixed slot is pressed against its bound by more than `noise`."""
    cdef Tableau* tableau = &primal.tableau
    cdef Py_ssize_t j
    cdef bint held = True
    for j in range(tableau.n):
        if primal.state[j] != FREE:
            held &= fabs(primal.reduced[j].hi) > noise * primal.lengths[j]
            held &= not can_move(tableau, tableau.variable[j], primal.reduced[j].hi)
    return held


cdef void write_response(
    Constrained* solver, Outcome out, Py_ssize_t c, double snap,
) noexcept nogil:
    """Write the results. A variable within `snap` of a bound, or of zero, is put there."""
    cdef ScaledProblem* problem = &solver.minimizer.problem
    cdef ActiveSet* primal = &problem.primal
    cdef Tableau* tableau = &primal.tableau
    cdef Py_ssize_t i, v, at, n = tableau.n, k = out.k
    cdef int side, power, exponent = solver.exponents[n + c]
    cdef double slope, near
    if not has_few_rows(problem):
        set_ceilings(problem)
        balance_point(problem)
        mark_active_rows(problem.rows, problem.balanced, out.active + n * k + c, k)
        for i in range(problem.given.count):
            out.multipliers[(n + i) * k + c] = 0
    for v in range(n + tableau.p):
        at = v if v < n else n + problem.origin[v - n]
        power = problem.powers[v] if v < n else problem.row_powers[v - n]
        slope, near = problem.multipliers[v].hi, 0
        if v < n and primal.norms[v]:
            near = times_power(snap, -problem.shifts[v]) if problem.given.count else snap
        if v >= n and tableau.role[v] != TIGHT:
            near = TWO_WORD_ERROR * sum_terms(tableau, v)
        side = -1 if slack_of(tableau, v, -1).hi <= near else slack_of(tableau, v, 1).hi <= near
        if tableau.lower[v] == tableau.upper[v] or side < 0 and slack_of(tableau, v, 1).hi <= near:
            side = 1 if slope > 0 else -1
        out.active[at * k + c] = side
        out.multipliers[at * k + c] = (
            times_power(slope, power + exponent) if slope * side > 0 else 0
        )
        if v < n:
            out.X[v * k + c] = times(tableau.value[v], solver.units[v])
            out.x[v * k + c] = (
                problem.given.lower[v] if side < 0 else problem.given.upper[v] if side > 0
                else 0 if fabs(tableau.value[v].hi) <= near
                else times_power(tableau.value[v].hi, exponent - problem.powers[v])
            )
