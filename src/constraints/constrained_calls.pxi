# The constrained solver for the responses of a summary.

cpdef inline double active_set_work(double n, double variables) noexcept nogil:
    return ACTIVE_SET_COST * (n + 8) * variables


cdef int solve_responses(
    Constrained solver, Outcome out, const Py_ssize_t* responses, Py_ssize_t count,
    const double* sums, bint warm,
) except -1 nogil:
    """Solve for responses in rising order, in lanes where they can be; stop at a failure."""
    cdef Py_ssize_t i, c, tried = 0
    cdef int status = SOLVED
    if count >= LANES and responses[count - 1] - responses[0] < count and not warm:
        tried = solve_in_lanes(solver, out, responses[0], count)
    for i in range(count):
        c = responses[i]
        if i >= tried or not out.table[EXCESS * out.k + c] or solver.exponents[solver.n + c]:
            status = solver.solve(out, c, sums, warm)
        if status != SOLVED:
            break
    return status


@cython.boundscheck(False)  # There may be no variables.
def solve_constrained(
    summary, const double[:, ::1] squares, const double[:, ::1] ridge, spectrum, constraints,
    outcome, list idle, const Py_ssize_t[::1] responses, const double[:, :, ::1] sums, int words,
    bint warm,
):
    """Solve for some responses of a summary; return the first status that is not SOLVED, or that.

    `spectrum` is σ_min (0 below full rank), σ_max and the rank tolerance, and `outcome` holds the
    arrays of an `Outcome`. With `sums` from a pass at X in so many `words`, X is corrected. `idle`
    keeps the solvers that calls with the same problem have loaded.
    """
    cdef Gram G = as_gram(summary.G)
    cdef const int[::1] exponents = summary.exponents
    cdef double[:, :, ::1] X
    cdef double[:, ::1] table, x, multipliers
    cdef signed char[:, ::1] roles, active
    X, roles, table, x, multipliers, active = outcome
    cdef Outcome out = Outcome(
        X.shape[1], <dd*>&X[0, 0, 0], &roles[0, 0], &table[0, 0], &x[0, 0], &multipliers[0, 0],
        &active[0, 0],
    )
    cdef bint loaded = len(idle) > 0
    cdef Constrained solver = idle.pop() if loaded else Constrained.__new__(Constrained)
    if not loaded:
        solver.open(G.n, constraints)
    solver.smallest, solver.largest, solver.tolerance = spectrum
    solver.rough_pass = words == 2
    cdef const dd* penalty = NULL if ridge is None else <dd*>&ridge[0, 0]
    cdef const double* gradient = NULL if sums is None else &sums[0, 0, 0]
    cdef double epsilon = summary.error
    cdef int status
    with nogil:
        if not loaded:
            solver.load(G, <dd*>&squares[0, 0], &exponents[0], penalty, epsilon)
        status = solve_responses(solver, out, &responses[0], responses.shape[0], gradient, warm)
    idle.append(solver)
    return status
