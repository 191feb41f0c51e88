# A constrained problem in the solver's scaling, with its working rows.
#
# With more inequalities than variables, the tableau holds only the equalities and the rows that are
# thought to be tight. The primal method works with unit columns. The dual method and the tests of
# the rows work with the *balanced* x, in which a column that is *faint*, or far shorter in A than
# in the constraints, is scaled by the constraints.

ctypedef struct ScaledProblem:
    ActiveSet primal
    Constraints given  # The tableau's p rows are the working ones among these.
    Py_ssize_t permanent  # This many leading rows are always working.
    int* powers  # x[j] is held times 2**(powers[j] − exponent)
    int* row_powers  # and likewise each working row
    int exponent  # of the response
    Py_ssize_t* origin  # for each working row, its index among all
    dd* anchor  # the x at which the gradient is known
    double* slopes  # minus that gradient, in three words
    dd anchor_rss
    double response_norm  # ‖b‖
    dd* multipliers  # by variable: positive at an upper bound, and negative at a lower one

    # All the rows, for the dual method and the test. These hold x[j] times a further 2**shifts[j].
    ConstraintRows* rows
    const int* shifts  # the natural ones, unless the dual method is trying others
    int* natural_shifts
    bint has_faint_columns  # whether any natural shift is not zero
    dd* balanced  # x in those terms


cdef int open_scaled_problem(
    ScaledProblem* problem, Workspace* memory, Py_ssize_t n, const Constraints* given,
) except -1 nogil:
    cdef Py_ssize_t most_rows = given.count
    problem.given, problem.permanent = given[0], given.count
    if given.count - given.equalities > n:  # At most n are tight, and each round may add one.
        problem.permanent, most_rows = given.equalities, given.equalities + n + MAX_ROUNDS
    open_active_set(&problem.primal, memory, n, most_rows)
    problem.powers = take_ints(memory, n)
    problem.anchor = take_pairs(memory, n)
    problem.slopes = take_doubles(memory, 3 * n)
    problem.multipliers = take_pairs(memory, n + most_rows)
    if given.count:
        problem.row_powers = take_ints(memory, most_rows)
        problem.origin = take_indices(memory, most_rows)
        problem.shifts = problem.natural_shifts = take_ints(memory, n)
        problem.balanced = take_pairs(memory, n)
    if given.like_lawson_hanson:
        problem.primal.priorities = take_doubles(memory, n)
    return 0


cdef inline bint has_few_rows(ScaledProblem* problem) noexcept nogil:
    return problem.permanent == problem.given.count


cdef inline bint may_be_singular(ScaledProblem* problem) noexcept nogil:
    """Whether the Hessian of the balanced x may be singular to working precision."""
    return problem.has_faint_columns or not problem.primal.smallest


cdef void balance_columns(ScaledProblem* problem) noexcept nogil:
    """Find the shifts, which are zero but for columns that are negligible in A and not in N.

    Such is a bump that lies outside the data. With unit columns its coefficient would be lost
    in the rounding of the others, although it decides whether the constraints hold.
    """
    cdef ActiveSet* primal = &problem.primal
    cdef Tableau* tableau = &primal.tableau
    cdef Py_ssize_t j, n = tableau.n, longest = -1
    cdef double* largest = primal.lengths
    cdef int* shifts = problem.natural_shifts
    cdef int shift
    find_column_maxima(problem.given.N, problem.given.count, n, largest)
    for j in range(n):
        if largest[j] and (
            longest < 0 or not primal.norms[longest]
            or primal.norms[j] and problem.powers[j] > problem.powers[longest]
        ):
            longest = j
    problem.shifts, problem.has_faint_columns = shifts, False
    for j in range(n):
        shifts[j] = 0
        if largest[j]:
            shift = binade(largest[j]) - binade(largest[longest])
            if primal.norms[j]:
                shift = min(shift, 0) - IMBALANCE_BITS
            shift += problem.powers[longest] - problem.powers[j]
            shifts[j] = max(shift, 0) if primal.norms[j] else shift
            problem.has_faint_columns |= shifts[j] != 0


cdef void place_working_row(ScaledProblem* problem, Py_ssize_t i, Py_ssize_t place) noexcept nogil:
    """Copy row i to a place among the working ones, with its largest entry near 1."""
    cdef Tableau* tableau = &problem.primal.tableau
    cdef Py_ssize_t j, n = tableau.n
    cdef const double* row = problem.given.N + i * n
    cdef int power = row_power(row, problem.powers, 0, n)
    for j in range(n):
        tableau.N[place * n + j] = dd(times_power(row[j], power - problem.powers[j]), 0)
    problem.origin[place], problem.row_powers[place] = i, power


cdef void append_working_row(ScaledProblem* problem, Py_ssize_t i, signed char role) noexcept nogil:
    """Make row i a working one. The permanent rows stay in place from one call to the next."""
    cdef Tableau* tableau = &problem.primal.tableau
    cdef Py_ssize_t n = tableau.n, v = n + tableau.p
    if i >= problem.permanent:
        place_working_row(problem, i, tableau.p)
    cdef int power = problem.row_powers[tableau.p] - problem.exponent
    tableau.lower[v] = times_power(problem.given.lower[n + i], power)
    tableau.upper[v] = times_power(problem.given.upper[n + i], power)
    tableau.role[v] = role
    tableau.p += 1


cdef void select_working_rows(ScaledProblem* problem, const signed char* roles) noexcept nogil:
    """Work with the permanent rows, and with those that these saved roles call tight."""
    cdef Tableau* tableau = &problem.primal.tableau
    cdef Py_ssize_t i, n = tableau.n
    memcpy(tableau.role, roles, n)
    tableau.p = 0
    for i in range(problem.given.count):
        if i < problem.permanent or roles[n + i] == TIGHT:
            append_working_row(problem, i, roles[n + i])


cdef void save_roles(ScaledProblem* problem, signed char* roles) noexcept nogil:
    cdef Tableau* tableau = &problem.primal.tableau
    cdef Py_ssize_t i, n = tableau.n
    record_roles(tableau)
    memcpy(roles, tableau.role, n)
    for i in range(tableau.p):
        roles[n + problem.origin[i]] = tableau.role[n + i]


cdef void set_ceilings(ScaledProblem* problem) noexcept nogil:
    cdef Tableau* tableau = &problem.primal.tableau
    cdef Py_ssize_t i
    for i in range(problem.given.count):
        problem.rows.ceilings[i] = times_power(
            problem.given.upper[tableau.n + i], problem.rows.powers[i] - problem.exponent
        )


cdef inline int balanced_power(ScaledProblem* problem, Py_ssize_t j) noexcept nogil:
    """The balanced x[j] is the user's times 2 to this power."""
    return problem.powers[j] + problem.shifts[j] - problem.exponent


cdef double balance_point(ScaledProblem* problem) noexcept nogil:
    """Set `balanced` from x, and return its largest entry."""
    cdef Tableau* tableau = &problem.primal.tableau
    cdef Py_ssize_t j
    for j in range(tableau.n):
        problem.balanced[j] = shifted(tableau.value[j], problem.shifts[j])
    return largest_entry(problem.balanced, tableau.n)


cdef inline double size_of_fit(ScaledProblem* problem) noexcept nogil:
    """‖x‖ + ‖b‖ with unit columns. Unlike the balanced x, it is not inflated by faint columns."""
    return length_of_x(&problem.primal) + problem.response_norm


cdef double size_for_rows(ScaledProblem* problem) noexcept nogil:
    """Set `balanced`, and return the size to which noise in any of its entries is relative."""
    return min(balance_point(problem), size_of_fit(problem))


cdef Py_ssize_t most_violated_outside(ScaledProblem* problem, double* distance) noexcept nogil:
    """The row outside the working ones that x violates most, and by how much; or −1 and 0."""
    cdef Py_ssize_t i
    if has_few_rows(problem):
        distance[0] = 0
        return -1
    set_ceilings(problem)
    for i in range(problem.primal.tableau.p):
        problem.rows.ceilings[problem.origin[i]] = INFINITY
    return most_violated_for_its_terms(
        problem.rows, problem.balanced, size_for_rows(problem), distance
    )


cdef void read_multipliers(ScaledProblem* problem) noexcept nogil:
    """Read the multipliers off the primal minimum. Those of the wrong sign are not any."""
    cdef ActiveSet* primal = &problem.primal
    cdef Tableau* tableau = &primal.tableau
    cdef Py_ssize_t j, v
    memset(problem.multipliers, 0, (tableau.n + tableau.p) * sizeof(dd))
    for j in range(tableau.n):
        v = tableau.variable[j]
        if primal.state[j] != FREE and not can_move(tableau, v, primal.reduced[j].hi):
            problem.multipliers[v] = primal.reduced[j]


cdef void find_descent(ScaledProblem* problem) noexcept nogil:
    """Set `descent` without the constraints' share, and `direction` from the anchor to x."""
    cdef ActiveSet* primal = &problem.primal
    cdef Tableau* tableau = &primal.tableau
    cdef Py_ssize_t j
    for j in range(tableau.n):
        primal.direction[j] = add(tableau.value[j], negate(problem.anchor[j]))
        primal.descent[j] = round_words(problem.slopes + 3 * j)
    subtract_curvature(primal, primal.direction, primal.descent)


cdef dd objective_value(ScaledProblem* problem) noexcept nogil:
    """From the anchor's rss, it falls by `direction` times the descents at its two ends."""
    cdef ActiveSet* primal = &problem.primal
    cdef Tableau* tableau = &primal.tableau
    cdef Py_ssize_t j
    for j in range(tableau.n):
        primal.by_slot[j] = add(round_words(problem.slopes + 3 * j), primal.descent[j])
    return add(problem.anchor_rss, negate(dot_pairs(primal.direction, primal.by_slot, tableau.n)))


cdef void find_imbalance(ScaledProblem* problem) noexcept nogil:
    """Set `descent` for the objective, and `product` to that of the Lagrangian."""
    cdef ActiveSet* primal = &problem.primal
    cdef Tableau* tableau = &primal.tableau
    cdef Py_ssize_t j, n = tableau.n
    find_descent(problem)
    for j in range(n):
        primal.product[j] = add(primal.descent[j], negate(problem.multipliers[j]))
    subtract_rows(primal.product, n, problem.multipliers + n, 1, tableau.N, n, tableau.p)
