# The working rows of a constrained problem, and the test of optimality for the whole of it.
#
# With more inequalities than variables, the tableau holds only the equalities and the rows that are
# thought to be tight. Whichever method has found a point and its multipliers, the conditions of
# Karush, Kuhn and Tucker are then checked on the rows themselves, without the tableau.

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
    dd* multipliers  # by variable: positive at an upper bound, and negative at a lower one

    # All the rows, for the dual method and the test. These hold x[j] times a further 2**shifts[j].
    ConstraintRows* rows
    int* shifts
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
        problem.shifts = take_ints(memory, n)
        problem.balanced = take_pairs(memory, n)
    if given.like_lawson_hanson:
        problem.primal.priorities = take_doubles(memory, n)
    return 0


cdef inline bint has_few_rows(ScaledProblem* problem) noexcept nogil:
    return problem.permanent == problem.given.count


cdef void balance_columns(ScaledProblem* problem) noexcept nogil:
    """Find the shifts, which are zero but for columns that are negligible in A and not in N.

    Such is a bump that lies outside the data. With unit columns its coefficient would be lost
    in the rounding of the others, although it decides whether the constraints hold.
    """
    cdef ActiveSet* primal = &problem.primal
    cdef Tableau* tableau = &primal.tableau
    cdef Py_ssize_t i, j, n = tableau.n, longest = -1
    cdef double* largest = primal.lengths
    cdef int shift
    memset(largest, 0, n * sizeof(double))
    for i in range(problem.given.count):
        for j in range(n):
            largest[j] = greater(largest[j], fabs(problem.given.N[i * n + j]))
    for j in range(n):
        if largest[j] and (
            longest < 0 or not primal.norms[longest]
            or primal.norms[j] and problem.powers[j] > problem.powers[longest]
        ):
            longest = j
    for j in range(n):
        problem.shifts[j] = 0
        if largest[j]:
            shift = binade(largest[j]) - binade(largest[longest])
            if primal.norms[j]:
                shift = min(shift, 0) - IMBALANCE_BITS
            shift += problem.powers[longest] - problem.powers[j]
            problem.shifts[j] = max(shift, 0) if primal.norms[j] else shift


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


cdef double balance_point(ScaledProblem* problem) noexcept nogil:
    """Set `balanced` from x, and return its largest entry."""
    cdef Tableau* tableau = &problem.primal.tableau
    cdef Py_ssize_t j
    for j in range(tableau.n):
        problem.balanced[j] = shifted(tableau.value[j], problem.shifts[j])
    return largest_entry(problem.balanced, tableau.n)


cdef Py_ssize_t most_violated_outside(ScaledProblem* problem, double* distance) noexcept nogil:
    """The row outside the working ones that x violates most, and by how much; or −1 and 0."""
    cdef Tableau* tableau = &problem.primal.tableau
    cdef Py_ssize_t i = -1
    if not has_few_rows(problem):
        set_ceilings(problem)
        for i in range(tableau.p):
            problem.rows.ceilings[problem.origin[i]] = INFINITY
        distance[0] = NEGLIGIBLE_VIOLATION * balance_point(problem)
        i = most_violated_row(problem.rows, problem.balanced, distance)
    if i < 0:
        distance[0] = 0
    return i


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


cdef bint is_feasible(ScaledProblem* problem, double violation) noexcept nogil:
    """Whether the rows hold to the rounding of their data, given the worst of the others."""
    cdef Tableau* tableau = &problem.primal.tableau
    cdef Py_ssize_t i, j, v, n = tableau.n
    cdef double excess, largest
    for i in range(tableau.p):
        v, excess = n + i, dot_pairs(tableau.N + i * n, tableau.value, n).hi
        if problem.multipliers[v].hi != 0:
            excess = fabs(excess - tableau.upper[v])
        else:
            excess = max(excess - tableau.upper[v], tableau.lower[v] - excess)
        excess -= 2 * DATA_ROUNDING * sum_terms(tableau, v)
        if excess > 0:
            largest = 0
            for j in range(n):
                largest = max(
                    largest, times_power(fabs(tableau.N[i * n + j].hi), -problem.shifts[j])
                )
            if excess > SNAP * largest * balance_point(problem):
                return False
    return not violation or rows_hold_to_rounding(
        problem.rows, problem.balanced, SNAP * balance_point(problem)
    )


cdef bint is_stationary(ScaledProblem* problem) noexcept nogil:
    """Whether the multipliers balance the gradient, to its rounding and the rank tolerance."""
    cdef ActiveSet* primal = &problem.primal
    cdef Tableau* tableau = &primal.tableau
    cdef Py_ssize_t i, j, n = tableau.n
    cdef double terms, ignored = 0, size = length_of_x(primal) + sqrt(problem.anchor_rss.hi)
    find_imbalance(problem)
    if not primal.smallest:
        ignored = primal.tolerance * sqrt(fabs(objective_value(problem).hi))
    for j in range(n):
        terms = fabs(problem.multipliers[j].hi) + primal.norms[j] * size
        for i in range(tableau.p):
            terms += fabs(problem.multipliers[n + i].hi * tableau.N[i * n + j].hi)
        if not fabs(primal.product[j].hi) <= (
            4 * U * terms + ignored * primal.norms[j] + times_power(SNAP * size, problem.shifts[j])
        ) < INFINITY:
            return False
    return True
