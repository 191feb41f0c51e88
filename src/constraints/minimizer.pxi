# The order in which the two active-set methods are tried, for one scaled problem.
#
# With many inequalities the dual method proposes the tight ones. The primal method then gives the
# last digits, and the optimality conditions decide whether its result stands.

ctypedef struct Minimizer:
    ScaledProblem problem
    Workspace* memory
    DualActiveSet* dual
    bint rows_loaded  # The rows and the dual method are prepared when they are first needed.
    bint factored  # whether the dual method holds the factor for these shifts
    int* trial_shifts
    int* best_shifts
    bint polished  # whether x comes from the primal method, or else from the dual one alone
    double moved  # how far the last round took x
    double violation  # the greatest that is left in a row outside the working ones
    bint rough_pass  # whether the sums of the pass have two words, so that another can gain
    dd* start


cdef int find_minimum(
    Minimizer* minimizer, signed char* roles, bint first, double noise,
) except -1 nogil:
    """Find x and its multipliers, by the first of these that is optimal; return a status.

    1. The primal method, if there are few rows, or `roles` from a solve before this one.
    2. The primal method under the rows that the dual method finds tight.
    3. The dual method's own point. A tableau fails where those rows are nearly dependent.

    If none is, the status is UNFINISHED. Otherwise `descent` is left as that of the objective.
    """
    cdef ScaledProblem* problem = &minimizer.problem
    cdef ActiveSet* primal = &problem.primal
    cdef Tableau* tableau = &primal.tableau
    cdef bint few = has_few_rows(problem)
    cdef int status
    minimizer.polished = True
    if first and problem.given.count:
        memset(roles, INDEPENDENT, tableau.n + problem.given.count)
    if problem.shifts != problem.natural_shifts:
        use_shifts(minimizer, problem.natural_shifts)
    if not few or problem.has_faint_columns:
        prepare_all_rows(minimizer)
    if few or not first:
        status = run_primal_method(minimizer, roles, first, first, noise)
        if not problem.given.count:
            return status
        if status == SOLVED and is_optimal(problem) and needs_no_comparison(problem, first):
            return SOLVED
        if first and not problem.has_faint_columns:
            # If x has overflowed, the caller will try another scale.
            if status == INFEASIBLE or status == SOLVED and not isfinite(length_of_x(primal)):
                return status
    return search_from_dual(minimizer, roles, first, noise)


cdef int run_primal_method(
    Minimizer* minimizer, signed char* roles, bint guessing, bint first, double noise,
) except -1 nogil:
    """Minimize on fresh tableaus, until one moves x little and leaves no row violated.

    Each round starts from the saved `roles`, unless `guessing`, and brings in the row that the
    last one violated most. `noise` is that of the slopes.
    """
    cdef ScaledProblem* problem = &minimizer.problem
    cdef ActiveSet* primal = &problem.primal
    cdef Tableau* tableau = &primal.tableau
    cdef Py_ssize_t i, j, added = 0, n = tableau.n
    cdef Py_ssize_t violated[MAX_ROUNDS]
    cdef int status = SOLVED
    cdef double before = INFINITY
    cdef bint settled, is_same
    for attempt in range(MAX_ROUNDS):
        memcpy(minimizer.start, tableau.value, n * sizeof(dd))
        select_working_rows(problem, roles)
        for i in range(added):
            if roles[n + violated[i]] != TIGHT:
                append_working_row(problem, violated[i], BASIC)
        is_same = primal.resuming and has_few_rows(problem) and is_as_rebuilt(tableau)
        primal.resuming = is_same
        if is_same:
            tighten_rows(tableau)
        else:
            rebuild_tableau(tableau, guessing and attempt == 0)
        tableau.deferrals, tableau.deferred = tableau.p if first and attempt == 0 else 0, False
        status = find_feasible(tableau)
        if status == SOLVED:
            refresh_descent(minimizer, noise)
            status = minimize_primal(primal)
        primal.resuming = status == SOLVED
        save_roles(problem, roles)
        if status == UNFINISHED or status == INFEASIBLE and not (
            tableau.exchanges or tableau.deferred
        ):
            return status
        if status != SOLVED:
            continue
        for j in range(n):
            clip_to_bounds(tableau, j)
        minimizer.moved = distance_from(primal, minimizer.start) if tableau.p else 0
        violated[added] = most_violated_outside(problem, &minimizer.violation)
        added += minimizer.violation > 0
        # A float64 summary is refined in any case, which starts with a fresh tableau.
        settled = not tableau.p or primal.epsilon > U or (
            ROUND_CONTRACTION * minimizer.moved
            <= LAST_DIGIT * length_of_x(primal) + primal.least_gain
        )
        # On the same tableau, a move that fails to halve is noise, which would only be repeated.
        settled |= is_same and not tableau.exchanges and minimizer.moved > before / 2
        before = minimizer.moved
        if settled and not (minimizer.violation or tableau.deferred):
            break
    if status != SOLVED:
        return status
    read_multipliers(problem)
    cdef double most = HUGE_MULTIPLIER * (length_of_x(primal) + sqrt(problem.anchor_rss.hi))
    if added and largest_entry(problem.multipliers, n + tableau.p) > most:
        return ILL_POSED
    return SOLVED


cdef void measure_noise(Minimizer* minimizer, double base) noexcept nogil:
    """Set `noise` and `least_gain` at x, and leave the way there from the anchor in `direction`."""
    cdef ScaledProblem* problem = &minimizer.problem
    cdef ActiveSet* primal = &problem.primal
    primal.noise = gradient_noise(primal, base, distance_from(primal, problem.anchor))
    primal.least_gain = rounding_of_fit(primal, length_of_x(primal))
    if minimizer.rough_pass:  # Its residuals are rounded to two words as well.
        primal.least_gain *= 4


cdef void refresh_descent(Minimizer* minimizer, double base) noexcept nogil:
    """Compute `descent` afresh at x."""
    cdef ScaledProblem* problem = &minimizer.problem
    cdef ActiveSet* primal = &problem.primal
    cdef Tableau* tableau = &primal.tableau
    cdef Py_ssize_t j, n = tableau.n
    measure_noise(minimizer, base)
    memset(primal.descent + n, 0, tableau.p * sizeof(dd))
    for j in range(n):
        primal.descent[j] = round_words(problem.slopes + 3 * j)
    if tableau.p:
        move_descent_to_rows(problem)
    else:
        subtract_curvature(primal, primal.direction, primal.descent)


cdef void move_descent_to_rows(ScaledProblem* problem) noexcept nogil:
    """Carry `descent` from the anchor to x, and give the rows in slots their share of it.

    What the tight constraints hold back can dwarf the rest, so it is subtracted in three words
    before the remainder is rounded to two. The shares have to be those at x: the tableau has lost
    the entries that nearly cancel, which costs digits unless the remainder is small.
    """
    cdef ActiveSet* primal = &problem.primal
    cdef Tableau* tableau = &primal.tableau
    cdef Py_ssize_t i, j, v, n = tableau.n
    cdef double total[3]
    cdef double share[3]
    cdef dd* change = primal.product
    memset(change, 0, n * sizeof(dd))
    subtract_curvature(primal, primal.direction, change)
    for j in range(n):
        primal.descent[j] = add(primal.descent[j], change[j])
    for _ in range(2):
        reduce_to_slots(primal, primal.descent, primal.reduced)
        for j in range(n):
            if tableau.variable[j] >= n:
                primal.descent[tableau.variable[j]] = primal.reduced[j]
        for j in range(n):
            memcpy(total, problem.slopes + 3 * j, sizeof(total))
            add_words(total, change[j].hi, change[j].lo, 0.0)
            for i in range(n):
                v = tableau.variable[i]
                if v >= n and tableau.N[(v - n) * n + j].hi != 0:
                    share[0], share[1], share[2] = -primal.descent[v].hi, -primal.descent[v].lo, 0
                    add_multiple(total, tableau.N[(v - n) * n + j], share)
            primal.descent[j] = round_words(total)
