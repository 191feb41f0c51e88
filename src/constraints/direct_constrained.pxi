# The first rung under constraints: small arrays in one call.

@cython.final
@cython.no_gc
cdef class DirectConstrained(Scratch):
    """A solver for problems of one shape and layout that need no scaling."""

    cdef Direct direct
    cdef Constrained* method
    cdef Constraints given
    cdef ResponseState* states
    cdef bint needs_rank  # Otherwise only a rank that is clearly full is found.
    cdef Py_ssize_t* todo  # the responses that need another pass; behind them, the roles

    cdef int load(self, Answer answer) except -1 nogil:
        """Sum the rows and find the rank; return False if what is needed is in doubt."""
        cdef Py_ssize_t n = self.direct.n, ld = n + self.direct.k
        cdef double* work = self.direct.work
        cdef double relative = self.direct.relative, absolute = self.direct.absolute
        if not self.direct.summarize():
            return False
        self.direct.save()
        factor_gram(self.direct.G, n, n, ld, self.direct.ridge, work, True)
        cdef bint full = has_full_rank(work[0], work[1], relative, absolute)
        cdef double largest = work[1] if full else sqrt(n)
        load_constrained(
            self.method, Gram(&self.direct.unfactored.hi, n, ld, 2, 0, 1), self.direct.squares,
            self.direct.reader.exponents, self.direct.ridge, summary_error(n),
            work[0] if full else 0, largest, max(relative * largest, absolute),
        )
        answer.rank[0], answer.cond[0] = n, work[1] / work[0]
        if full:
            return True
        if self.needs_rank:
            return self.direct.solve_deficient(answer)
        answer.rank[0], answer.cond[0] = -1, NAN
        return True

    cdef int solve(self, Answer answer, double* multipliers, char* active) except -1 nogil:
        """As `Direct.solve`."""
        cdef Py_ssize_t c, k = self.direct.k, count = k
        cdef ResponseState* states = self.states
        cdef const double* sums = NULL
        cdef Outcome out = Outcome(
            k, self.direct.X, <signed char*>(self.todo + k), states, answer.x, multipliers,
            <signed char*>active,
        )
        if not self.load(answer):
            return False
        # Where a column is negligible in A and not in the rows, the caller has to check the result.
        for c in range(self.direct.n if self.given.count > self.given.equalities else 0):
            if self.method.minimizer.problem.shifts[c] > UNCHECKED_SHIFT:
                return False
        for c in range(k):
            self.todo[c] = c
        while count:
            if solve_responses(self.method, out, self.todo, count, sums, 3, sums != NULL) != SOLVED:
                return False
            count, sums = 0, self.direct.sums
            for c in range(k):
                if not isfinite(states[c].rss):
                    return False
                self.todo[count] = c
                count += states[c].wants_pass
            if count:
                self.direct.team.gradient(self.direct.n, out.X, k, 3, self.direct.sums)
        for c in range(self.direct.n * k):
            if answer.x[c] and states[c % k].size < SMALLEST_SQUARE:
                return False
        for c in range(k):
            if not states[c].error <= U * states[c].size < LARGEST_SQUARE:
                return False
            answer.rss[c] = states[c].rss
            answer.rel_error[c] = relative_error(states[c].error, states[c].size)
        return True


cdef DirectConstrained constrain(Direct direct, constraints, bint needs_rank):
    cdef DirectConstrained solver = DirectConstrained.__new__(DirectConstrained)
    solver.given = view_constraints(constraints, direct.n)
    solver.method = open_constrained(&solver.memory, direct.n, &solver.given)
    solver.direct, solver.needs_rank = direct, needs_rank
    solver.states = <ResponseState*>solver.take(direct.k * sizeof(ResponseState))
    solver.todo = <Py_ssize_t*>solver.take(
        direct.k * (sizeof(Py_ssize_t) + direct.n + solver.given.count)
    )
    return solver


def solve_direct_constrained(
    A, b, weights, ridge, tolerance, double most_work, Py_ssize_t threads, constraints,
):
    """As `solve_direct`, under constraints."""
    cdef Py_ssize_t k = count_responses(A, b, weights)
    if not k:
        return None
    cdef Py_ssize_t m = (<cnp.ndarray>A).shape[0], n = (<cnp.ndarray>A).shape[1]
    if direct_work(m, n, k) + (k - 1) * active_set_work(n, n) > most_work:
        return None
    cdef Direct direct = open_direct(A, b, weights, ridge, tolerance, False, threads)
    if direct is None:
        return None
    cdef DirectConstrained solver = constrain(direct, constraints, True)
    cdef Results out = new_results(b, n, k, n + solver.given.count)
    cdef bint solved
    out.answer.null_vectors = direct.work + n
    with nogil:
        solved = solver.solve(out.answer, <double*>out.multipliers.data, out.active.data)
    if not solved:
        return False
    cdef dict fields = out.fields("active-set")
    if solver.given.count:
        fields["_equalities"] = constraints.equalities
    if out.rank < n:
        fields["_null_space"] = direct.null_vectors(out.rank)
    return fields
