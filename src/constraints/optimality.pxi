# The tests that a point has to pass, whichever method has found it.
#
# The conditions of Karush, Kuhn and Tucker are checked on the rows themselves, without the tableau.
# Each row is judged by its own terms: a test in norm would let the huge coefficient of a faint
# column excuse a violation anywhere. Where the conditions are too weak to tell two points apart,
# their objectives do.

cdef bint working_row_holds(
    ScaledProblem* problem, Py_ssize_t i, bint tightly, double noise,
) noexcept nogil:
    """Whether row i holds to the rounding of its own terms, and the `noise` in the balanced x."""
    cdef Tableau* tableau = &problem.primal.tableau
    cdef Py_ssize_t j, n = tableau.n, v = n + i
    cdef double largest = 0, excess = dot_pairs(tableau.N + i * n, tableau.value, n).hi
    if tightly:
        excess = fabs(excess - tableau.upper[v])
    else:
        excess = max(excess - tableau.upper[v], tableau.lower[v] - excess)
    excess -= 2 * DATA_ROUNDING * sum_terms(tableau, v)
    if not excess > 0:
        return True
    for j in range(n):
        largest = max(largest, times_power(fabs(tableau.N[i * n + j].hi), -problem.shifts[j]))
    return excess <= noise * largest


cdef bint is_feasible(ScaledProblem* problem) noexcept nogil:
    """Whether every row holds, and those with a multiplier as equalities."""
    cdef Tableau* tableau = &problem.primal.tableau
    cdef Py_ssize_t i
    cdef double noise = SNAP * size_for_rows(problem)
    for i in range(tableau.p):
        if not working_row_holds(problem, i, problem.multipliers[tableau.n + i].hi != 0, noise):
            return False
    # Beside a faint column, the other entries of a working row may have underflowed.
    if has_few_rows(problem) and not problem.has_faint_columns:
        return True
    set_ceilings(problem)
    return rows_hold_to_rounding(problem.rows, problem.balanced, problem.given.equalities, noise)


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
            4 * U * terms + ignored * primal.norms[j]
            + times_power(SNAP * size, problem.shifts[j])
        ) < INFINITY:
            return False
    return True


cdef bint is_optimal(ScaledProblem* problem) noexcept nogil:
    """Test the primal method's point. If it passes, `descent` is that of the objective."""
    return is_feasible(problem) and is_stationary(problem)


cdef bint dual_point_is_optimal(ScaledProblem* problem, DualActiveSet* dual) noexcept nogil:
    """The same conditions for the dual method's own point, which x has to be set to.

    They are taken in the balanced scaling, in which alone that point is accurate. There the rows
    may be off by DUAL_ROW_ERROR, and the gradient by the rank tolerance and the pull of the
    proximal term. `descent` has to be current. `product` gets the balanced Lagrangian's descent.
    """
    cdef ActiveSet* primal = &problem.primal
    cdef Py_ssize_t i, j, n = dual.n
    cdef double* terms = primal.lengths
    cdef double size = size_of_fit(problem), noise = DUAL_ROW_ERROR * size, excess, own
    cdef double slack = 4 * U * size + DUAL_ROW_ERROR * largest_entry(dual.multipliers, dual.q)
    if dual.proximal.weight:
        slack += 2 * dual.proximal.weight * largest_entry(dual.x, n)
        slack += primal.tolerance * problem.response_norm
    for j in range(n):
        primal.product[j], terms[j] = shifted(primal.descent[j], -problem.shifts[j]), 0
    cdef bint holds = True
    for i in range(dual.q):
        copy_normal(dual, dual.active[i], dual.normal)
        subtract_rows(primal.product, n, dual.multipliers + i, 0, dual.normal, 0, 1)
        own = 0
        for j in range(n):
            terms[j] += fabs(dual.multipliers[i].hi * dual.normal[j].hi)
            own += fabs(dual.normal[j].hi * dual.x[j].hi)
        excess = dot_pairs(dual.normal, dual.x, n).hi - dual.active[i].limit
        holds &= fabs(excess) <= 2 * DATA_ROUNDING * own + noise
    for j in range(n):
        holds &= fabs(primal.product[j].hi) <= 4 * U * terms[j] + slack < INFINITY
    set_ceilings(problem)
    return holds and rows_hold_to_rounding(problem.rows, dual.x, dual.equalities, noise)


cdef bint fit_cancels(ScaledProblem* problem) noexcept nogil:
    """Whether Ax is far smaller than its terms. `descent` has to be current.

    The conditions of optimality are relative to those terms. Below full rank, such an x can meet
    them far from the minimum.
    """
    cdef double fit = problem.response_norm + sqrt(fabs(objective_value(problem).hi))
    return length_of_x(&problem.primal) > DOUBTFUL_CANCELLATION * fit


cdef double objective_rounding(ScaledProblem* problem, double objective) noexcept nogil:
    """How far the objective at x can be off, by the errors of the summary and the rounding of x."""
    cdef double size = size_of_fit(problem) * problem.primal.largest
    return size * (2 * U * sqrt(fabs(objective)) + problem.primal.epsilon * size)


cdef bint needs_no_comparison(ScaledProblem* problem, bint first) noexcept nogil:
    """Whether a point that has passed the test can stand without the dual method's beside it."""
    if not may_be_singular(problem):
        return True
    if first:
        return problem.primal.smallest > 0 or not fit_cancels(problem)
    cdef ActiveSet* primal = &problem.primal  # The anchor has been accepted before.
    return is_no_worse(problem, problem.anchor_rss.hi, scaled_length(primal, problem.anchor))


cdef bint is_no_worse(ScaledProblem* problem, double objective, double size) noexcept nogil:
    """Whether x is as good as a point with this objective and length. `descent` has to be current.

    The rounding of the objective counts in favour of x, unless x has inflated it.
    """
    cdef double own = objective_value(problem).hi, rounding = objective_rounding(problem, own)
    if length_of_x(&problem.primal) > 2 * size and fit_cancels(problem):
        return own + rounding <= objective
    return own - rounding <= objective
