# The constrained solver for the responses of a summary.

cpdef inline double active_set_work(double n, double variables) noexcept nogil:
    return ACTIVE_SET_COST * (n + 8) * variables


cdef Constraints view_constraints(constraints, Py_ssize_t n) except *:
    """The C view of the Python tuple, which has to outlive it."""
    cdef Py_ssize_t count = len(constraints[0])
    return Constraints(
        doubles(constraints[0], count * n), doubles(constraints[1], n + count),
        doubles(constraints[2], n + count), count, constraints[3], constraints[4],
    )


cdef class LoadedConstrained(Scratch):
    cdef Constrained* solver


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
    cdef double[:, ::1] x, multipliers
    cdef ResponseState[::1] states
    cdef signed char[:, ::1] roles, active
    X, roles, states, x, multipliers, active = outcome
    cdef Outcome out = Outcome(
        X.shape[1], <dd*>&X[0, 0, 0], &roles[0, 0], &states[0], &x[0, 0], &multipliers[0, 0],
        &active[0, 0],
    )
    cdef bint loaded = len(idle) > 0
    cdef LoadedConstrained owner = idle.pop() if loaded else LoadedConstrained()
    cdef Constraints given = view_constraints(constraints, G.n)
    if not loaded:
        owner.solver = open_constrained(&owner.memory, G.n, &given)
    cdef double smallest, largest, tolerance
    smallest, largest, tolerance = spectrum
    cdef const dd* penalty = NULL if ridge is None else <dd*>&ridge[0, 0]
    cdef const double* gradient = NULL if sums is None else &sums[0, 0, 0]
    cdef double epsilon = summary.error
    cdef int status
    with nogil:
        if not loaded:
            load_constrained(
                owner.solver, G, <dd*>&squares[0, 0], &exponents[0], penalty, epsilon, smallest,
                largest, tolerance,
            )
        status = solve_responses(
            owner.solver, out, &responses[0], responses.shape[0], gradient, words, warm
        )
    idle.append(owner)
    return status
