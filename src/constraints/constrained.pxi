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
    The problem is solved for the stored numbers, so `tolerance` should not include the allowance
    for float32 or float16. Where it keeps x from the minimum, the relative error is infinite.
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
    minimizer.rows_loaded = minimizer.factored = False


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
    problem.anchor_rss, problem.response_norm = rss, sqrt(solver.squares[n + c].hi)
    base *= sqrt(rss.hi)
    warm &= sums != NULL or rss.hi != 0  # From elsewhere, x would only tend to zero.
    primal.resuming &= sums != NULL and k == 1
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
        scale += problem.response_norm
    cdef bint over = (
        miss_of_goals(primal, error, wanted, rss.hi, scale, primal.least_gain) <= 0
        and drift <= LAST_DIGIT * size + primal.least_gain
    )
    if sums and not minimizer.rough_pass:
        over |= not distance < out.states[c].last_step / 2 or distance <= primal.least_gain
        over |= not minimizer.polished  # Another pass would only repeat the dual method.
    out.states[c].rss = 0 if rss.hi <= primal.least_gain ** 2 else rss.hi
    out.states[c].size = size
    out.states[c].error = error + drift
    if minimizer.polished and primal.truncated:  # The minimizer may lie at any distance.
        out.states[c].error = max(error + drift, error_beyond_estimate(problem))
    out.states[c].last_step = distance if sums and not minimizer.rough_pass else INFINITY
    out.states[c].wants_pass = not over
    for j in range(n):
        out.X[j * k + c] = times(tableau.value[j], solver.units[j])
    if minimizer.polished:
        write_primal_point(problem, out, c, min(error, SNAP * (size + problem.response_norm)))
    else:
        write_dual_point(problem, minimizer.dual, out, c)
    return SOLVED


cdef double dual_error_bound(Minimizer* minimizer, double base) noexcept nogil:
    """Estimate ‖x − x*‖ without the tableau, and so whatever the condition of the tight rows.

    The Lagrangian is strongly convex, so σ_min²‖x − x*‖² is at most its gradient times
    ‖x − x*‖, plus twice the multipliers times the errors in their constraints.
    """
    cdef ScaledProblem* problem = &minimizer.problem
    cdef ActiveSet* primal = &problem.primal
    cdef DualActiveSet* dual = minimizer.dual
    cdef Py_ssize_t i, j
    cdef double gap = 0, square = 0, smallest = primal.smallest or primal.tolerance
    cdef double margin = dual.noise + dual.relaxed * DATA_ROUNDING * largest_entry(dual.x, dual.n)
    measure_noise(minimizer, base)
    for j in range(dual.n):
        if primal.norms[j]:
            square += times_power(primal.product[j].hi, problem.shifts[j]) ** 2
    for i in range(dual.q):
        gap += fabs(dual.multipliers[i].hi) * margin
    cdef double error = (sqrt(square) / smallest + sqrt(2 * gap)) / smallest
    return min(noise_error(primal, smallest) + error, error_beyond_estimate(problem))


cdef inline double error_beyond_estimate(ScaledProblem* problem) noexcept nogil:
    """An error that makes the relative one infinite. Infinity itself would pass for overflow."""
    return 2 * size_of_fit(problem)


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
    if loose and slots_are_held(primal, least_holding_slope(primal, noise_error(primal, free))):
        smallest = max(smallest, free / 2)
    return noise_error(primal, smallest) + offset * primal.largest / free


cdef inline double noise_error(ActiveSet* primal, double smallest) noexcept nogil:
    return error_of_noise(primal, primal.noise, primal.least_gain, smallest)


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


cdef void write_primal_point(
    ScaledProblem* problem, Outcome out, Py_ssize_t c, double snap,
) noexcept nogil:
    """Write the results. A variable within `snap` of a bound, or of zero, is put there."""
    cdef ActiveSet* primal = &problem.primal
    cdef Tableau* tableau = &primal.tableau
    cdef Py_ssize_t i, v, at, n = tableau.n, k = out.k
    cdef int side, power, exponent = problem.exponent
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
            out.x[v * k + c] = (
                problem.given.lower[v] if side < 0 else problem.given.upper[v] if side > 0
                else 0 if fabs(tableau.value[v].hi) <= near
                else times_power(tableau.value[v].hi, exponent - problem.powers[v])
            )
    if problem.has_faint_columns:
        unmark_slack_rows(problem, out.active + n * k + c, k)


cdef void unmark_slack_rows(
    ScaledProblem* problem, signed char* active, Py_ssize_t step,
) noexcept nogil:
    """Clear the flags of the inequalities that only the tableau takes to be tight.

    Beside faint columns its values can be far off. For a row without a multiplier, the test of
    optimality shows only that it holds.
    """
    cdef Tableau* tableau = &problem.primal.tableau
    cdef Py_ssize_t i
    cdef double noise = SNAP * size_for_rows(problem)
    for i in range(problem.given.equalities, tableau.p):
        if not working_row_holds(problem, i, True, noise):
            active[problem.origin[i] * step] = 0


cdef void write_dual_point(
    ScaledProblem* problem, DualActiveSet* dual, Outcome out, Py_ssize_t c,
) noexcept nogil:
    """Write the results from the balanced x. With unit columns, a faint one's might underflow."""
    cdef Py_ssize_t i, j, v, n = dual.n, k = out.k
    cdef Halfspace tight
    cdef int side, power
    for j in range(n):
        side = -1 if dual.x[j].hi == dual.lower[j] else dual.x[j].hi == dual.upper[j]
        out.active[j * k + c] = side
        out.x[j * k + c] = (
            problem.given.lower[j] if side < 0 else problem.given.upper[j] if side > 0
            else times_power(dual.x[j].hi, -balanced_power(problem, j))
        )
    mark_active_rows(problem.rows, dual.x, out.active + n * k + c, k)
    for v in range(n + problem.given.count):
        out.multipliers[v * k + c] = 0
    for i in range(dual.equalities):
        out.active[(n + i) * k + c] = -1
    for i in range(dual.q):
        tight, v = dual.active[i], dual.active[i].variable
        power = problem.powers[v] + problem.shifts[v] if v < n else problem.rows.powers[v - n]
        out.active[v * k + c] = <signed char>tight.sign
        if dual.multipliers[i].hi > 0 or is_equality(dual, tight):
            out.multipliers[v * k + c] = times_power(
                tight.sign * dual.multipliers[i].hi, power + problem.exponent
            )
