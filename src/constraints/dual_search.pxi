# Runs of the dual method on the whole problem, until a point passes the test of optimality.
#
# Where the Hessian may be singular, the method needs a proximal term, and no one weight suits all
# problems: a firm term keeps x from a minimum that lies far out, and a light one leaves noise.
# Usually that is of no account, since the primal method finishes from the first run's tight rows.

ctypedef struct DualRun:
    # A point of the dual method that has passed the test, and what it takes to find it again.
    double objective  # the most that it can be, so that no point wins by exploiting rounding
    double size  # ‖x‖ with unit columns
    Proximal proximal
    const int* shifts  # null if there is no such point


cdef int search_from_dual(
    Minimizer* minimizer, signed char* roles, bint first, double noise,
) except -1 nogil:
    """Run the dual method under one proximal term after another, until the primal one can finish.

    If it never can, the best of the dual method's own points stands. Returns a status.
    """
    cdef ScaledProblem* problem = &minimizer.problem
    cdef bint singular = may_be_singular(problem), contradicted = False
    cdef DualRun run, best = DualRun(INFINITY, INFINITY, Proximal(0, 0), NULL)
    cdef int attempt, status
    cdef Proximal terms[3]
    terms[0] = Proximal(PROXIMAL_WEIGHT, U) if singular else Proximal(0, 0)
    terms[1] = Proximal(LIGHT_PROXIMAL_WEIGHT, 0)
    terms[2] = Proximal(FIRM_PROXIMAL_WEIGHT, U)
    for attempt in range(3):
        status = run_dual_method(minimizer, terms[attempt])
        if status == INFEASIBLE and attempt == 0:
            return INFEASIBLE
        if status != SOLVED:
            continue
        if adopt_dual_point(minimizer, roles):
            run = describe_run(minimizer)
            if run.objective < best.objective:
                best = run
        status = run_primal_method(minimizer, roles, False, first, noise)
        if status == SOLVED and is_optimal(problem):
            if not best.shifts:
                if needs_no_comparison(problem, first):
                    return SOLVED
            elif not singular or is_no_worse(problem, best.objective, best.size):
                return SOLVED
        if best.shifts and not singular:
            break
        # The dual method leaves the verdict on equalities that contradict each other to the primal.
        if status == INFEASIBLE and attempt == 0:
            contradicted = problem.given.equalities > 0
    if not best.shifts:
        return INFEASIBLE if contradicted else UNFINISHED
    if problem.has_faint_columns:
        follow_growth(minimizer, roles, &best)
    if singular:  # Otherwise the best run is the last.
        use_shifts(minimizer, best.shifts)
        run_dual_method(minimizer, best.proximal)
    adopt_dual_point(minimizer, roles)
    minimizer.polished, minimizer.moved, minimizer.violation = False, 0, 0
    return SOLVED


cdef DualRun describe_run(Minimizer* minimizer) noexcept nogil:
    cdef ScaledProblem* problem = &minimizer.problem
    cdef double objective = objective_value(problem).hi
    objective += objective_rounding(problem, objective) + gain_from_margins(minimizer.dual)
    return DualRun(objective, length_of_x(&problem.primal), minimizer.dual.proximal, problem.shifts)


cdef int follow_growth(Minimizer* minimizer, signed char* roles, DualRun* best) except -1 nogil:
    """Look for a minimum at which the coefficients of faint columns are huge.

    The fit may gain from coefficients of 1e50 on bumps far from the data, and no proximal term
    allows that. So each coefficient that has outgrown the fit is scaled by its own size, and the
    method runs again. A point counts only if it also holds the rows in their natural scaling.
    """
    cdef ScaledProblem* problem = &minimizer.problem
    cdef DualActiveSet* dual = minimizer.dual
    cdef int* shifts = minimizer.trial_shifts
    cdef Proximal light = Proximal(LIGHT_PROXIMAL_WEIGHT, 0)
    cdef DualRun run
    cdef int idle = 0
    memcpy(shifts, problem.natural_shifts, dual.n * sizeof(int))
    if run_dual_method(minimizer, light) != SOLVED:
        return 0
    for _ in range(MAX_RESCALINGS):
        if idle == IDLE_RESCALINGS or not lower_shifts(problem, dual, shifts):
            break
        use_shifts(minimizer, shifts)
        if run_dual_method(minimizer, light) != SOLVED:
            break
        idle += 1
        if adopt_dual_point(minimizer, roles):
            run = describe_run(minimizer)
            if run.objective < best.objective and holds_natural_rows(minimizer):
                run.shifts = <int*>memcpy(minimizer.best_shifts, shifts, dual.n * sizeof(int))
                best[0], idle = run, 0
    return 0


cdef bint lower_shifts(ScaledProblem* problem, DualActiveSet* dual, int* shifts) noexcept nogil:
    """Scale the faint columns for the dual method's x; return whether any has outgrown the fit."""
    cdef Py_ssize_t j
    cdef int growth
    cdef bint outgrown = False
    for j in range(dual.n):
        growth = binade(dual.x[j].hi) - binade(problem.response_norm)
        if shifts[j] > 0:
            outgrown |= growth > 0
            shifts[j] -= min(max(growth + RESCALING_LEAD_BITS, 0), shifts[j])
    return outgrown


cdef int holds_natural_rows(Minimizer* minimizer) except -1 nogil:
    """Whether the dual method's point, found under other shifts, holds under the natural ones.

    It does not if it overflows there. The rows are left in the natural scaling.
    """
    cdef ScaledProblem* problem = &minimizer.problem
    cdef DualActiveSet* dual = minimizer.dual
    cdef const int* shifts = problem.shifts
    cdef Py_ssize_t j
    use_shifts(minimizer, problem.natural_shifts)
    prepare_all_rows(minimizer)
    set_ceilings(problem)
    for j in range(dual.n):
        problem.balanced[j] = shifted(dual.x[j], problem.shifts[j] - shifts[j])
        if not isfinite(times_power(problem.balanced[j].hi, -balanced_power(problem, j))):
            return False
    return rows_hold_to_rounding(
        problem.rows, problem.balanced, dual.equalities, DUAL_ROW_ERROR * size_of_fit(problem)
    )


cdef inline void use_shifts(Minimizer* minimizer, const int* shifts) noexcept nogil:
    minimizer.problem.shifts = shifts
    minimizer.rows_loaded = minimizer.factored = False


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
        minimizer.trial_shifts = take_ints(minimizer.memory, tableau.n)
        minimizer.best_shifts = take_ints(minimizer.memory, tableau.n)
    if not minimizer.rows_loaded:
        for j in range(tableau.n):
            powers[j] = problem.powers[j] + problem.shifts[j]
        load_constraint_rows(problem.rows, powers)
    minimizer.rows_loaded = True
    return 0


cdef int run_dual_method(Minimizer* minimizer, Proximal proximal) except -1 nogil:
    """Run the dual method on the whole problem, in its own scaling; return a status.

    Rows that together imply an equality, as f′ ≥ 0 and f(0) = f(1) do, may leave only x = 0
    once they are rounded. On meeting such rows the method starts again, with room for that.
    """
    cdef ScaledProblem* problem = &minimizer.problem
    cdef ActiveSet* primal = &problem.primal
    prepare_all_rows(minimizer)
    cdef DualActiveSet* dual = minimizer.dual
    if not (minimizer.factored and proximal.weight == dual.proximal.weight):
        factor_hessian(dual, primal.G, problem.shifts, primal.tolerance, proximal)
    minimizer.factored, dual.relaxed = True, False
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
        if status != SOLVED or rows_hold_to_rounding(problem.rows, dual.x, 0, dual.noise):
            break
    return status


cdef int start_dual_method(Minimizer* minimizer) except -1 nogil:
    """Start at the anchor, or at zero if there is a proximal term, which pulls x to the start."""
    cdef DualActiveSet* dual = minimizer.dual
    cdef ScaledProblem* problem = &minimizer.problem
    cdef ActiveSet* primal = &problem.primal
    cdef Py_ssize_t j
    for j in range(dual.n):
        dual.x[j] = primal.tableau.value[j] = (
            dd(0, 0) if dual.proximal.weight else problem.anchor[j]
        )
    find_descent(problem)
    for j in range(dual.n):
        primal.product[j] = shifted(primal.descent[j], -problem.shifts[j])
    set_dual_bounds(problem, dual)
    return minimize_dual(dual, primal.product)


cdef void set_dual_bounds(ScaledProblem* problem, DualActiveSet* dual) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(dual.n):
        dual.lower[j] = times_power(problem.given.lower[j], balanced_power(problem, j))
        dual.upper[j] = times_power(problem.given.upper[j], balanced_power(problem, j))


cdef bint adopt_dual_point(Minimizer* minimizer, signed char* roles) noexcept nogil:
    """Take x and the tight constraints from the dual method; return whether they are optimal."""
    cdef DualActiveSet* dual = minimizer.dual
    cdef ScaledProblem* problem = &minimizer.problem
    cdef Py_ssize_t i, j, v, n = dual.n
    set_dual_bounds(problem, dual)
    settle_dual_point(dual)
    for j in range(n):
        problem.primal.tableau.value[j] = shifted(dual.x[j], -problem.shifts[j])
    memset(roles, BASIC, n + problem.given.count)
    for i in range(dual.q):
        v = dual.active[i].variable
        roles[v] = INDEPENDENT if v < n else TIGHT
    find_descent(problem)
    return dual_point_is_optimal(problem, dual)
