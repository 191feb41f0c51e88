# The order in which the two active-set methods are tried, for one scaled problem.
#
# With many inequalities the dual method proposes the tight ones. The primal method then gives the
# last digits, and the optimality conditions decide whether its result stands.

ctypedef struct Minimizer:
    ScaledProblem problem
    Workspace* memory
    DualActiveSet* dual
    bint rows_loaded, dual_loaded  # Both are made when they are first needed.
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

    In each case `descent` is left as that of the objective alone.
    """
    cdef ScaledProblem* problem = &minimizer.problem
    cdef ActiveSet* primal = &problem.primal
    cdef Tableau* tableau = &primal.tableau
    cdef bint few = has_few_rows(problem)
    cdef int status
    minimizer.polished = True
    if first and problem.given.count:
        memset(roles, INDEPENDENT, tableau.n + problem.given.count)
    if not few:
        prepare_all_rows(minimizer)
    if few or not first:
        status = run_primal_method(minimizer, roles, first, first, noise)
        if not problem.given.count or few and first and status == INFEASIBLE:
            return status
        if status == SOLVED and is_optimal(minimizer):
            return SOLVED
        if few and first and status == SOLVED and not isfinite(length_of_x(primal)):
            return SOLVED  # x has overflowed, and the caller will try another scale.
    status = run_dual_method(minimizer)
    if status != SOLVED:
        return status
    adopt_dual_point(minimizer, roles)
    status = run_primal_method(minimizer, roles, False, first, noise)
    if status == SOLVED and is_optimal(minimizer):
        return SOLVED
    adopt_dual_point(minimizer, roles)
    minimizer.polished, minimizer.moved, minimizer.violation = False, 0, 0
    find_imbalance(problem)
    return INFEASIBLE if status == INFEASIBLE and not is_feasible(problem, 0) else SOLVED


cdef bint is_optimal(Minimizer* minimizer) noexcept nogil:
    cdef ScaledProblem* problem = &minimizer.problem
    return is_feasible(problem, minimizer.violation) and is_stationary(problem)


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
    cdef bint settled
    for attempt in range(MAX_ROUNDS):
        memcpy(minimizer.start, tableau.value, n * sizeof(dd))
        select_working_rows(problem, roles)
        for i in range(added):
            if roles[n + violated[i]] != TIGHT:
                append_working_row(problem, violated[i], BASIC)
        rebuild_tableau(tableau, guessing and attempt == 0)
        tableau.deferrals, tableau.deferred = tableau.p if first and attempt == 0 else 0, False
        status = find_feasible(tableau)
        if status == SOLVED:
            refresh_descent(minimizer, noise)
            status = minimize_primal(primal)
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
        if settled and not (minimizer.violation or tableau.deferred):
            break
    if status != SOLVED:
        return status
    read_multipliers(problem)
    cdef double most = (
        HUGE_MULTIPLIER * (length_of_x(primal) + sqrt(problem.anchor_rss.hi))
    )
    return (
        ILL_POSED if added and largest_entry(problem.multipliers, n + tableau.p) > most else SOLVED
    )


cdef int prepare_all_rows(Minimizer* minimizer) except -1 nogil:
    cdef ScaledProblem* problem = &minimizer.problem
    cdef Tableau* tableau = &problem.primal.tableau
    cdef Py_ssize_t j
    cdef int* powers = <int*>problem.balanced
    if not minimizer.dual:
        problem.rows = open_constraint_rows(
            minimizer.memory, problem.given.N, problem.given.count, tableau.n
        )
        minimizer.dual = open_dual_active_set(
            minimizer.memory, problem.rows, problem.given.equalities
        )
    if not minimizer.rows_loaded:
        for j in range(tableau.n):
            powers[j] = problem.powers[j] + problem.shifts[j]
        load_constraint_rows(problem.rows, powers)
    minimizer.rows_loaded = True
    return 0


cdef int run_dual_method(Minimizer* minimizer) except -1 nogil:
    """Run the dual method on the whole problem, in its own scaling; return a status.

    Rows that together imply an equality, as f′ ≥ 0 and f(0) = f(1) do, may leave only x = 0
    once they are rounded. On meeting such rows the method starts again, with room for that.
    """
    cdef ScaledProblem* problem = &minimizer.problem
    cdef ActiveSet* primal = &problem.primal
    cdef Tableau* tableau = &primal.tableau
    cdef Py_ssize_t j
    cdef bint singular = not primal.smallest
    prepare_all_rows(minimizer)
    cdef DualActiveSet* dual = minimizer.dual
    if not minimizer.dual_loaded:
        for j in range(tableau.n):
            singular |= problem.shifts[j] != 0
        factor_hessian(dual, primal.G, problem.shifts, singular, primal.tolerance)
    minimizer.dual_loaded, dual.relaxed = True, False
    set_ceilings(problem)
    cdef int status = start_dual_method(minimizer)
    if status != ILL_POSED:
        return status
    dual.relaxed = True
    set_ceilings(problem)
    for _ in range(MAX_ROUNDS):  # The room depends on x, which may turn out to be smaller.
        relax_ceilings(problem.rows, dual.x, problem.given.equalities)
        status = start_dual_method(minimizer)
        set_ceilings(problem)
        if status != SOLVED or rows_hold_to_rounding(problem.rows, dual.x, dual.noise):
            break
    return status


cdef int start_dual_method(Minimizer* minimizer) except -1 nogil:
    cdef DualActiveSet* dual = minimizer.dual
    cdef ScaledProblem* problem = &minimizer.problem
    cdef ActiveSet* primal = &problem.primal
    cdef Tableau* tableau = &primal.tableau
    cdef Py_ssize_t j
    for j in range(tableau.n):
        dual.x[j] = shifted(problem.anchor[j], problem.shifts[j])
        dual.lower[j] = times_power(tableau.lower[j], problem.shifts[j])
        dual.upper[j] = times_power(tableau.upper[j], problem.shifts[j])
        primal.product[j] = shifted(round_words(problem.slopes + 3 * j), -problem.shifts[j])
    return minimize_dual(dual, primal.product)


cdef void adopt_dual_point(Minimizer* minimizer, signed char* roles) noexcept nogil:
    """Take x, the tight constraints and their multipliers from the dual method."""
    cdef DualActiveSet* dual = minimizer.dual
    cdef ScaledProblem* problem = &minimizer.problem
    cdef Tableau* tableau = &problem.primal.tableau
    cdef Py_ssize_t i, j, v, n = tableau.n
    cdef Halfspace tight
    cdef dd multiplier
    memset(roles, BASIC, n + problem.given.count)
    for j in range(n):
        tableau.value[j] = shifted(dual.x[j], -problem.shifts[j])
        if fabs(dual.x[j].hi) <= dual.noise:
            tableau.value[j] = dd(0, 0)
        clip_to_bounds(tableau, j)
    for i in range(dual.q):
        v = dual.active[i].variable
        roles[v] = INDEPENDENT if v < n else TIGHT
    select_working_rows(problem, roles)
    memset(problem.multipliers, 0, (n + tableau.p) * sizeof(dd))
    for i in range(tableau.p):
        tableau.value[n + i] = dot_pairs(tableau.N + i * n, tableau.value, n)
    for i in range(dual.q):
        tight, v = dual.active[i], dual.active[i].variable
        multiplier = times(dual.multipliers[i], tight.sign)
        if v < n:
            problem.multipliers[v] = shifted(multiplier, problem.shifts[v])
        else:
            j = 0
            while problem.origin[j] != v - n:
                j += 1
            problem.multipliers[n + j] = shifted(
                multiplier, problem.rows.powers[v - n] - problem.row_powers[j]
            )
            v = n + j
        tableau.value[v] = dd(tableau.upper[v] if v >= n or tight.sign > 0 else tableau.lower[v], 0)


cdef void measure_noise(Minimizer* minimizer, double base) noexcept nogil:
    """Set `noise` and `least_gain` at x, and leave the way there from the anchor in `direction`."""
    cdef ScaledProblem* problem = &minimizer.problem
    cdef ActiveSet* primal = &problem.primal
    cdef Tableau* tableau = &primal.tableau
    primal.noise = base + primal.epsilon * primal.largest * distance_from(primal, problem.anchor)
    cdef double rounding = (16 if minimizer.rough_pass else 4) * U * U
    primal.least_gain = rounding * primal.largest * length_of_x(primal)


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
    subtract_curvature(primal, primal.direction, primal.descent)


cdef void move_descent_to_rows(ScaledProblem* problem) noexcept nogil:
    """Give the rows in slots their share of `descent`, and leave x the remainder.

    What the tight constraints hold back can dwarf the rest, so it is subtracted in three words
    before the remainder is rounded to two.
    """
    cdef ActiveSet* primal = &problem.primal
    cdef Tableau* tableau = &primal.tableau
    cdef Py_ssize_t i, j, v, n = tableau.n
    cdef double total[3]
    cdef double share[3]
    for _ in range(2):
        reduce_to_slots(primal, primal.descent, primal.reduced)
        for j in range(n):
            if tableau.variable[j] >= n:
                primal.descent[tableau.variable[j]] = primal.reduced[j]
        for j in range(n):
            memcpy(total, problem.slopes + 3 * j, sizeof(total))
            for i in range(n):
                v = tableau.variable[i]
                if v >= n and tableau.N[(v - n) * n + j].hi != 0:
                    share[0], share[1], share[2] = -primal.descent[v].hi, -primal.descent[v].lo, 0
                    add_multiple(total, tableau.N[(v - n) * n + j], share)
            primal.descent[j] = round_words(total)
