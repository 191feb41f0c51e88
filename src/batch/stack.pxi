# The direct solvers, run over the members of a stack.
#
# Each function takes the members that are not yet marked as solved, and marks those that it solves,
# so that they can be tried one after another. A rank of −1 or a cond of NaN has not been found.

@cython.final
@cython.no_gc
cdef class Members:
    """The arrays of a stack of problems and of their results, by member."""

    cdef cnp.ndarray A, b, weights
    cdef cnp.ndarray x, rss, rel_error, cond, rank, null_vectors, multipliers, active, solved
    cdef Py_ssize_t count
    cdef Py_ssize_t steps[3]  # bytes between members of A, b and the weights

    def __cinit__(self, problem, results):
        self.A, self.b, self.weights = problem.A, problem.b, problem.weights
        (
            self.x, self.rss, self.rel_error, self.cond, self.rank, self.null_vectors,
            self.multipliers, self.active, self.solved,
        ) = results
        self.count = self.A.shape[0]
        self.steps = [
            self.A.strides[0], self.b.strides[0],
            0 if self.weights is None else self.weights.strides[0],
        ]

    cdef inline void seek(self, Reader* reader, Py_ssize_t s) noexcept nogil:
        cdef Panel* panels = reader.panels
        cdef Panel* weights = &reader.weight_panel
        panels[0].data, panels[1].data = member(self.A, s), member(self.b, s)
        if reader.weighted:
            weights.data = member(self.weights, s)

    cdef inline Answer answer(self, Py_ssize_t s, double* spare) noexcept nogil:
        """Where the results go. Null vectors that are not to be kept go to `spare`."""
        if self.null_vectors is not None:
            spare = <double*>member(self.null_vectors, s)
        return Answer(
            <double*>member(self.x, s), <double*>member(self.rss, s),
            <double*>member(self.rel_error, s), <double*>member(self.cond, s),
            <Py_ssize_t*>member(self.rank, s), spare,
        )


cdef inline char* member(cnp.ndarray array, Py_ssize_t s) noexcept nogil:
    return cnp.PyArray_BYTES(array) + s * cnp.PyArray_STRIDE(array, 0)


def solve_stack(problem, results, bint in_lanes, bint needs_rank):
    """Solve members from their summaries. A and b may be in pairs.

    Under constraints, `needs_rank` leaves the members whose rank is in doubt.
    """
    cdef Members stack = Members(problem, results)
    cdef Direct single = Direct.__new__(Direct)
    single.open(
        stack.A, stack.b, stack.weights, problem.ridge, problem.tolerance, stack.A.ndim == 4
    )
    cdef Lanes lanes = Lanes.__new__(Lanes)
    cdef Py_ssize_t s, together = stack.count - stack.count % LANES if in_lanes else 0
    cdef bint square = single.reader.rows == single.n and problem.ridge is None
    cdef DirectConstrained limited = None
    cdef char* solved = stack.solved.data
    cdef Answer answer
    if problem.constraints is not None:
        limited = constrain(single, problem.constraints, needs_rank)
    lanes.single, lanes.reader, lanes.steps = single, single.reader, stack.steps
    if together:
        lanes.open()
    with nogil:
        for s in range(stack.count):
            stack.seek(single.reader, s)
            if s < together and s % LANES == 0:
                lanes.solve(square)
            if solved[s]:
                continue
            answer = stack.answer(s, single.work + single.n)
            if limited is not None:
                solved[s] = limited.solve(
                    answer, <double*>member(stack.multipliers, s), member(stack.active, s)
                )
            else:
                solved[s] = s < together and lanes.report(s % LANES, answer) or single.solve(answer)


def solve_bounded_stack(problem, results):
    """Solve members under bounds alone from their columns, whatever their rank."""
    cdef Members stack = Members(problem, results)
    cdef Bounded solver = Bounded.__new__(Bounded)
    solver.open(stack.A, stack.b, stack.weights, problem.tolerance, problem.constraints, INFINITY)
    cdef char* solved = stack.solved.data
    cdef Py_ssize_t s
    cdef Answer answer
    with nogil:
        for s in range(stack.count):
            if solved[s]:
                continue
            stack.seek(solver.reader, s)
            answer = stack.answer(s, NULL)
            answer.rank[0], answer.cond[0] = -1, NAN
            solved[s] = solver.load() and solver.solve(
                answer, <double*>member(stack.multipliers, s), member(stack.active, s)
            )


def solve_wide_stack(problem, results, cnp.ndarray b, cnp.ndarray weights):
    """Solve wide members by their m × m equations, given b and the weights in contiguous pairs."""
    cdef Members stack = Members(problem, results)
    cdef Dual solver = Dual.__new__(Dual)
    solver.open(stack.A[0], stack.b[0], None, b.shape[2], 1)
    solver.penalty = problem.ridge or 0
    cdef Panel* panel = solver.reader.panels
    panel.end = describe(stack.A, 1).end
    cdef double relative, absolute
    relative, absolute = problem.tolerance
    cdef char* solved = stack.solved.data
    cdef Py_ssize_t s
    cdef Answer answer
    with nogil:
        for s in range(stack.count):
            if solved[s]:
                continue
            panel.data, solver.longest = member(stack.A, s), 0
            memcpy(solver.linear, member(b, s), solver.m * solver.k * sizeof(dd))
            if weights is not None:
                memcpy(solver.weights, member(weights, s), solver.m * sizeof(dd))
            answer = stack.answer(s, NULL)
            answer.rank[0], answer.cond[0] = solver.n if solver.penalty else solver.m, NAN
            solved[s] = solver.factor(relative, absolute) and solver.solve(answer)
