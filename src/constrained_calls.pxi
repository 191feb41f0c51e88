# The two ways into the constrained solver: from a summary, and from small arrays in one call.

@cython.boundscheck(False)  # There may be no variables.
def solve_constrained(
    summary, const double[:, ::1] squares, const double[:, ::1] ridge, spectrum, constraints,
    outcome, const Py_ssize_t[::1] responses, const double[:, :, ::1] sums, bint warm,
):
    """Solve for some responses of a summary; return the first status that is not SOLVED, or that.

    `spectrum` is σ_min (0 below full rank), σ_max and the rank tolerance, and `outcome` holds the
    arrays of an `Outcome`. With `sums` from a pass over the rows at X, X is corrected.
    """
    cdef const double[:, :, ::1] G = summary.G
    cdef const int[::1] exponents = summary.exponents
    cdef double[:, :, ::1] X
    cdef double[:, ::1] table, x, multipliers
    cdef signed char[:, ::1] roles, active
    X, roles, table, x, multipliers, active = outcome
    cdef Outcome out = Outcome(
        X.shape[1], <dd*>&X[0, 0, 0], &roles[0, 0], &table[0, 0], &x[0, 0], &multipliers[0, 0],
        &active[0, 0],
    )
    cdef Constrained solver = Constrained.__new__(Constrained)
    solver.open(G.shape[0], constraints)
    solver.smallest, solver.largest, solver.tolerance = spectrum
    cdef const dd* penalty = NULL if ridge is None else <dd*>&ridge[0, 0]
    cdef const double* gradient = NULL if sums is None else &sums[0, 0, 0]
    cdef double epsilon = summary.error
    cdef int status = SOLVED
    cdef Py_ssize_t i
    with nogil:
        solver.load(as_gram(G), <dd*>&squares[0, 0], &exponents[0], penalty, epsilon)
        for i in range(responses.shape[0]):
            status = solver.solve(out, responses[i], gradient, warm)
            if status != SOLVED:
                break
    return status


def solve_direct_constrained(A, b, weights, ridge, tolerance, double most_work, constraints):
    """As `solve_direct`, for a vector b under constraints."""
    cdef Direct direct = open_direct(A, b, weights, ridge, tolerance, most_work, False)
    if direct is None or (<cnp.ndarray>b).ndim != 1:
        return None
    cdef Constrained solver = Constrained.__new__(Constrained)
    cdef Py_ssize_t n = direct.n
    solver.open(n, constraints)
    cdef int status = UNFINISHED
    cdef cnp.ndarray x = frozen_array(1, n, 1), multipliers = frozen_array(1, n + solver.p, 1)
    cdef cnp.ndarray active = frozen_array(1, n + solver.p, 1, cnp.NPY_BYTE)
    cdef double* table = direct.table
    cdef Outcome out = Outcome(
        1, direct.X, <signed char*>solver.take(n + solver.p), table, <double*>x.data,
        <double*>multipliers.data, <signed char*>active.data,
    )
    cdef double cond, unused
    cdef Py_ssize_t rank = n
    with nogil:
        if direct.summarize():
            solver.load(
                Gram(&direct.G.hi, n, n + 1, 2, 0, 1), direct.squares, direct.exponents,
                direct.ridge, summary_error(n),
            )
            direct.save()
            factor_gram(direct.G, n, n, n + 1, direct.ridge, direct.work, True)
            solver.smallest, solver.largest = direct.work[0], direct.work[1]
            cond = solver.largest / solver.smallest
            if not has_full_rank(direct.work[0], direct.work[1], direct.relative, direct.absolute):
                solver.smallest, solver.largest = 0, sqrt(n)
                if not direct.solve_deficient(
                    Answer(out.x, &unused, &unused, &cond, &rank, direct.work + n)
                ):
                    rank = 0
            solver.tolerance = max(direct.relative * solver.largest, direct.absolute)
            if rank:
                status = solver.solve(out, 0, NULL, False)
        while status == SOLVED and table[RSS_EXCESS] and isfinite(table[RSS]):
            add_gradient(direct.reader, n, direct.X, 1, 3, direct.lanes, direct.sums)
            status = solver.solve(out, 0, direct.sums, True)
    if status != SOLVED or not table[ERROR] <= U * table[SIZE] < LARGEST_SQUARE:
        return None
    return {
        "x": x, "rss": table[RSS], "rel_error": relative_error(table[ERROR], table[SIZE]),
        "rank": rank, "_cond": cond, "_null_space": direct.null_vectors(rank),
        "method": "active-set",
        "_multipliers": multipliers, "_active": active, "_equalities": constraints.equalities,
    }
