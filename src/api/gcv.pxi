# The score rss/(m − edf)² of generalized cross-validation, as a function of one ridge.
#
# The generalized SVD makes the data and the penalty diagonal together, with entries c² and s². The
# multiple t of the ridge then keeps the share c²/(c² + t·s²) of each direction, so that a candidate
# costs no further factorization (Golub, Heath and Wahba 1979).

def balanced_ridge_bits(data, penalty):
    """The base-2 logarithm of the ridge that gives a typical column equal lengths in both."""
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Summary upper, lower
    cdef Py_ssize_t j, count = 0
    cdef double total = 0
    view_python_summary(&scratch.memory, data, &upper)
    view_python_summary(&scratch.memory, penalty, &lower)
    for j in range(upper.G.n):
        if upper.squares[j].hi and lower.squares[j].hi:
            total += 2 * (log_length(&upper, j) - log_length(&lower, j))
            count += 1
    return total / max(count, 1)


@cython.final
cdef class Spectrum(Scratch):
    """The directions that the data determines, and the responses in terms of them."""

    cdef Matrix U  # a row for each direction: its part in the data's triangle
    cdef double* c2
    cdef double* s2  # 0 where the penalty says nothing
    cdef double* leverages
    cdef Matrix along, across  # for each response, Uᵀz and z − UUᵀz
    cdef double* rest  # the squares of b that no x can fit
    cdef double m, least_freedom, lowest, highest
    cdef bint is_rotated  # whether U has the first rows of the identity
    # At the last t: the share removed from each direction, and the residuals.
    cdef double* removed
    cdef double* residuals

    def __init__(
        self, list summaries, list weights, Py_ssize_t varied, double m, most_spread,
        tuple threading,
    ):
        """The first weighted summary is that of m rows of data, and one of the others is varied.

        If the only other is the identity, a `most_spread` lets `find_ridge_directions` be tried.
        """
        cdef Workspace* memory = &self.memory
        cdef Py_ssize_t t, count = len(summaries)
        cdef Term* terms = <Term*>take(memory, count * sizeof(Term))
        cdef Directions directions
        for t in range(count):
            view_python_summary(memory, summaries[t], &terms[t].summary)
            terms[t].weight = weights[t]
        cdef Threads threads = find_threads(threading, terms.summary.G.n ** 2)
        cdef double spread = most_spread or 0
        with nogil:
            factor_term(memory, terms)
            self.read_responses(terms)
            self.is_rotated = spread > 0 and find_ridge_directions(
                memory, terms, terms[1].weight, spread, &self.across, &directions
            )
            if not self.is_rotated:
                for t in range(1, count):
                    factor_term(memory, terms + t)
                find_directions(memory, threads, terms, count, varied, &directions)
        self.m = m
        self.keep_fitted(&directions, &terms.summary)
        self.project_responses()

    cdef int keep_fitted(self, const Directions* found, const Summary* data) except -1:
        """A term says nothing about a direction in which its columns cancel down to their noise."""
        cdef Py_ssize_t i, kept, r = found.U.rows, n = data.G.n
        cdef double floor = noise_floor(data)
        cdef double c2, s2, lowest = 0, steepest = 0, edf = 0
        cdef bint is_fitted, is_penalized
        self.U = Matrix(take_doubles(&self.memory, r * n), 0, n, n)
        self.c2, self.s2 = take_doubles(&self.memory, r), take_doubles(&self.memory, r)
        self.leverages, self.removed = take_doubles(&self.memory, r), take_doubles(&self.memory, r)
        for i in range(r):
            c2, s2, kept = found.c[i] ** 2, found.s[i] ** 2, self.U.rows
            is_fitted = c2 > floor * found.c_uncancelled[i]
            is_penalized = s2 > floor * found.s_uncancelled[i]
            # A direction that only one term determines must not drown in the noise of the other.
            if is_penalized and not is_fitted:
                lowest = max(lowest, floor * found.c_uncancelled[i] / s2)
            if is_fitted and not is_penalized:
                steepest = max(steepest, floor * found.s_uncancelled[i] / c2)
            if is_fitted:
                memcpy(row_of(self.U, kept), row_of(found.U, i), n * sizeof(double))
                self.c2[kept], self.s2[kept] = c2, s2 if is_penalized else 0
                self.leverages[kept] = dot(row_of(self.U, kept), row_of(self.U, kept), n)
                edf += self.leverages[kept]
                self.U.rows += 1
        self.least_freedom, self.lowest = max(self.m - edf, 0), GCV_NOISE_MARGIN * lowest
        self.highest = 1 / (GCV_NOISE_MARGIN * steepest) if steepest else INFINITY
        return 0

    cdef int read_responses(self, const Term* data) except -1 nogil:
        """Set `rest`, and put each response's z into `across`."""
        cdef Py_ssize_t i, c, n = data.summary.G.n, ld = data.summary.G.columns, k = ld - n
        cdef dd explained
        new_matrix(&self.memory, k, n, &self.across)
        self.rest, self.residuals = take_doubles(&self.memory, k), take_doubles(&self.memory, n)
        for c in range(k):
            explained = column_dot(data.R + n + c, data.R + n + c, n, ld)
            self.rest[c] = max(add(data.summary.squares[n + c], negate(explained)).hi, 0)
            for i in range(n):
                row_of(self.across, c)[i] = data.R[i * ld + n + c].hi
        return 0

    cdef int project_responses(self) except -1:
        cdef Py_ssize_t i, c, n = self.across.columns
        cdef double* z
        new_matrix(&self.memory, self.across.rows, self.U.rows, &self.along)
        for c in range(self.across.rows):
            z = row_of(self.across, c)
            for i in range(self.U.rows):
                row_of(self.along, c)[i] = dot(row_of(self.U, i), z, n)
            for i in range(self.U.rows):
                add_scaled(z, -row_of(self.along, c)[i], row_of(self.U, i), n)
        return 0

    def span(self, Py_ssize_t c):
        """The range of t: around every c²/s², and further down the less noise response c has."""
        cdef Py_ssize_t i, r = self.U.rows
        cdef double low = INFINITY, high = 0
        cdef const double* across = row_of(self.across, c)
        for i in range(r):
            if self.s2[i]:
                low = min(low, self.c2[i] / self.s2[i] / GCV_REACH)
                high = max(high, self.c2[i] / self.s2[i] * GCV_REACH)
        if not high:
            return 1.0, 1.0
        cdef double noise, signal = dot(row_of(self.along, c), row_of(self.along, c), r)
        if self.m > r and signal > 0:
            noise = (self.rest[c] + dot(across, across, self.U.columns)) / (self.m - r)
            low *= min(max(noise / signal, U), 1)
        high = min(high, self.highest)
        return min(max(low, self.lowest), high), high

    cdef double find_misfit(self, double t, Py_ssize_t c, double* freedom) noexcept:
        """Return rss, and set m − edf."""
        cdef Py_ssize_t i, n = self.U.columns
        cdef const double* along = row_of(self.along, c)
        memcpy(self.residuals, row_of(self.across, c), n * sizeof(double))
        for i in range(self.U.rows):
            self.removed[i] = t * self.s2[i] / (self.c2[i] + t * self.s2[i])
            if self.is_rotated:
                self.residuals[i] = self.removed[i] * along[i]
            else:
                add_scaled(self.residuals, self.removed[i] * along[i], row_of(self.U, i), n)
        freedom[0] = self.least_freedom + dot(self.removed, self.leverages, self.U.rows)
        return self.rest[c] + dot(self.residuals, self.residuals, n)

    def score(self, Py_ssize_t c, double t):
        cdef double freedom, rss = self.find_misfit(t, c, &freedom)
        return rss / freedom ** 2 if freedom else INFINITY

    def slope(self, Py_ssize_t c, double t):
        """A positive multiple of the derivative of the score."""
        cdef double freedom, rss = self.find_misfit(t, c, &freedom)
        cdef double rate, move, total = 0
        cdef Py_ssize_t i
        for i in range(self.U.rows):
            rate = self.removed[i] * self.c2[i] / (self.c2[i] + t * self.s2[i])
            move = dot(self.residuals, row_of(self.U, i), self.U.columns) * row_of(self.along, c)[i]
            total += rate * (freedom * move - rss * self.leverages[i])
        return total
