# The two ways into the constrained solver: from a summary, and from small arrays in one call.

cpdef inline double active_set_work(double n, double variables) noexcept nogil:
    return ACTIVE_SET_COST * (n + 8) * variables


cdef int solve_responses(
    Constrained solver, Outcome out, const Py_ssize_t* responses, Py_ssize_t count,
    const double* sums, bint warm,
) except -1:
    """Solve for responses in rising order, in lanes where they can be; stop at a failure."""
    cdef Py_ssize_t i, n = solver.n, together = 0
    cdef LaneBounds lanes
    cdef vec done = splat(0)
    cdef int status = SOLVED
    if (
        count >= LANES and responses[count - 1] - responses[0] < count and 0 < n <= LANE_VARIABLES
        and solver.smallest and solver.epsilon < U and not (solver.p or sums)
        and not any([solver.exponents[i] for i in range(n)])
    ):
        lanes, together = LaneBounds.__new__(LaneBounds), count - count % LANES
        lanes.open(solver)
    with nogil:
        for i in range(count):
            if i < together and i % LANES == 0:
                lanes.solve(out, responses[i], &done)
                if 2 * vsum(done) < LANES:  # The others would fare no better.
                    together = i + LANES
            if i >= together or not lane(done, i % LANES) or solver.exponents[n + responses[i]]:
                status = solver.solve(out, responses[i], sums, warm and i >= together)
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
    solver.words = words
    cdef const dd* penalty = NULL if ridge is None else <dd*>&ridge[0, 0]
    cdef const double* gradient = NULL if sums is None else &sums[0, 0, 0]
    cdef double epsilon = summary.error
    if not loaded:
        with nogil:
            solver.load(G, <dd*>&squares[0, 0], &exponents[0], penalty, epsilon)
    status = solve_responses(solver, out, &responses[0], responses.shape[0], gradient, warm)
    idle.append(solver)
    return status


def solve_direct_constrained(
    A, b, weights, ridge, tolerance, double most_work, Py_ssize_t threads, constraints,
):
    """As `solve_direct`, under constraints."""
    cdef Py_ssize_t c, k = count_responses(A, b, weights)
    if not k:
        return None
    cdef Py_ssize_t m = (<cnp.ndarray>A).shape[0], n = (<cnp.ndarray>A).shape[1]
    if direct_work(m, n, k) + (k - 1) * active_set_work(n, n) > most_work:
        return None
    cdef Direct direct = open_direct(A, b, weights, ridge, tolerance, False, threads)
    if direct is None:
        return None
    cdef Constrained solver = Constrained.__new__(Constrained)
    solver.open(n, constraints)
    cdef Results out = new_results(b, n, k, n + solver.p)
    cdef double* table = direct.table
    cdef Outcome outcome = Outcome(
        k, direct.X, <signed char*>solver.take(k * (n + solver.p)), table, out.answer.x,
        <double*>out.multipliers.data, <signed char*>out.active.data,
    )
    cdef const double* sums = NULL
    cdef Py_ssize_t* todo = <Py_ssize_t*>solver.take(k * sizeof(Py_ssize_t))
    cdef Py_ssize_t count = k
    cdef bint good
    out.answer.null_vectors = direct.work + n
    with nogil:
        good = direct.summarize()
        if good:
            solver.load(
                Gram(&direct.G.hi, n, n + k, 2, 0, 1), direct.squares, direct.reader.exponents,
                direct.ridge, summary_error(n),
            )
            direct.save()
            solver.gram.data = &direct.unfactored.hi
            factor_gram(direct.G, n, n, n + k, direct.ridge, direct.work, True)
            solver.smallest, solver.largest = direct.work[0], direct.work[1]
            out.rank, out.cond = n, solver.largest / solver.smallest
            if not has_full_rank(direct.work[0], direct.work[1], direct.relative, direct.absolute):
                solver.smallest, solver.largest = 0, sqrt(n)
                good = direct.solve_deficient(out.answer)
            solver.tolerance = max(direct.relative * solver.largest, direct.absolute)
    for c in range(k):
        todo[c] = c
    while good and count:
        good = solve_responses(solver, outcome, todo, count, sums, sums != NULL) == SOLVED
        count = 0
        for c in range(k if good else 0):
            good &= isfinite(table[RSS * k + c]) != 0
            todo[count] = c
            count += table[RSS_EXCESS * k + c] != 0
        if good and count:
            with nogil:
                direct.team.gradient(n, direct.X, k, 3, direct.sums)
            sums = direct.sums
    for c in range(k):
        if not (good and table[ERROR * k + c] <= U * table[SIZE * k + c] < LARGEST_SQUARE):
            return False
        out.answer.rss[c] = table[RSS * k + c]
        out.answer.rel_error[c] = relative_error(table[ERROR * k + c], table[SIZE * k + c])
    cdef dict fields = out.fields("active-set")
    if solver.p:
        fields["_equalities"] = constraints.equalities
    if out.rank < n:
        fields["_null_space"] = direct.null_vectors(out.rank)
    return fields
