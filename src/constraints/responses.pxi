# The entry to the constrained solver: responses go to the vector lanes, or one by one.
#
#     solver = open_constrained(memory, n, constraints)
#     load_constrained(solver, gram, ...)
#     solve_responses(solver, out, responses, count, NULL, 0, False)
#     while some out.states[c].wants_pass:
#         solve_responses(solver, out, those, count, gradient at out.X, words, True)

cdef int solve_responses(
    Constrained* solver, Outcome out, const Py_ssize_t* responses, Py_ssize_t count,
    const double* sums, int words, bint warm,
) except -1 nogil:
    """Solve for responses in rising order; return the first status that is not SOLVED, or that.

    With `sums` from a pass at out.X in so many `words`, X is corrected. Otherwise the solution
    comes from the summary, starting at out.X if `warm`.
    """
    cdef Py_ssize_t i, done = 0
    cdef int status = SOLVED
    solver.minimizer.rough_pass = words == 2
    if count >= LANES and responses[count - 1] - responses[0] < count and not warm:
        if suits_lanes(solver):
            status = solve_leading_in_lanes(solver, out, responses[0], count, &done)
    for i in range(done, count):
        if status == SOLVED:
            status = solve_response(solver, out, responses[i], sums, warm)
    return status


cdef bint suits_lanes(const Constrained* solver) noexcept nogil:
    """Whether the problem is small, unscaled, of full rank and under bounds alone."""
    cdef const ActiveSet* primal = &solver.minimizer.problem.primal
    cdef Py_ssize_t j, n = primal.tableau.n
    for j in range(n):
        if solver.exponents[j]:
            return False
    return (
        0 < n <= LANE_VARIABLES and primal.smallest > 0 and primal.epsilon < U
        and not solver.minimizer.problem.given.count
    )


cdef int solve_leading_in_lanes(
    Constrained* solver, Outcome out, Py_ssize_t first, Py_ssize_t count, Py_ssize_t* done,
) except -1 nogil:
    """Solve for some of `count` responses from `first` on, say how many, and return a status."""
    cdef Workspace* memory = solver.minimizer.memory
    cdef Workspace mark = memory[0]  # Under bounds alone, `solve_response` takes no memory.
    cdef LaneBounds lanes
    cdef Py_ssize_t i, c
    cdef int status = SOLVED
    cdef vec stands
    open_lane_bounds(&lanes, memory, solver)
    while done[0] + LANES <= count and status == SOLVED:
        solve_lane_bounds(&lanes, first + done[0])
        stands = write_lane_responses(&lanes, out, first + done[0])
        for i in range(LANES):
            c = first + done[0] + i
            if status == SOLVED and (not lane(stands, i) or solver.exponents[lanes.n + c]):
                status = solve_response(solver, out, c, NULL, False)
        done[0] += LANES
        if 2 * vsum(stands) < LANES:
            break  # The others would fare no better.
    rewind(memory, mark)
    return status
