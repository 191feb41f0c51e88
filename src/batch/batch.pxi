# Regressions from a stream of items, one in each vector lane.

cdef enum:
    # The rows of a table of statistics for k responses. NOISE is the σ that rounding could mimic,
    # and ERROR estimates the relative error of the scaled coefficients.
    SIGMA, R_SQUARED, NOISE, ERROR, STATISTICS

# A variance under ridge keeps eleven digits in float64 while it is this share of its terms.
cdef const double RIDGE_VARIANCE_SHARE = 1e-4
# Coefficients from a summary are off by about 3e-32·(‖b‖ + ‖x‖)/σ_min². This leaves a margin, but
# less than the worst-case bound, which would send many good fits back to their rows.
cdef const double LIKELY_SUMMARY_ERROR = 5e-31
# Beyond this κρ the coefficients are rounding noise beside the residual, and no digit is promised.
cdef const double GREATEST_SENSITIVITY = 1e19


cdef void invert_triangle(vec* T, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i, j, p
    cdef vec total
    for j in range(n):
        T[j * n + j] = splat(1) / T[j * n + j]
        for i in range(j):
            total = splat(0)
            for p in range(i, j):
                total = total - T[i * n + p] * T[p * n + j]
            T[i * n + j] = total * T[j * n + j]


cdef vec unit_errors(LaneSolver* solver, vec* errors) noexcept nogil:
    """Set the standard errors for σ = 1, and return the trace of the hat matrix.

    This inverts the solver's triangle, and sets bounds on σ_min and σ_max. Under ridge, an error
    whose square has cancelled to less than RIDGE_VARIANCE_SHARE of its terms is left as zero.
    """
    cdef Py_ssize_t i, j, last, n = solver.n
    cdef const vec* norms = solver.norms
    cdef vec* T = solver.triangle
    cdef vec entry, variance, least, total = splat(0), freedom = splat(n)
    invert_triangle(T, n)
    for i in range(n):
        variance = dot(T + i * n + i, T + i * n + i, n - i)
        total, least = total + variance, splat(RIDGE_VARIANCE_SHARE) * variance
        if solver.ridge:
            for j in range(n):  # H − H·ridge·H, for H = (G + ridge)⁻¹
                last = max(i, j)
                entry = dot(T + i * n + last, T + j * n + last, n - last) / norms[j]
                variance = variance - splat(solver.ridge[j].hi) * entry * entry
                if i == j:
                    freedom = freedom - splat(solver.ridge[j].hi) * entry / norms[j]
        errors[i] = vsqrt(vkeep(variance, is_positive(variance - least))) / norms[i]
    solver.smallest, solver.largest = splat(1) / vsqrt(total), splat(sqrt(n))
    return freedom


cdef inline vec nan_unless(vec positive) noexcept nogil:
    return vkeep(splat(NAN), splat(1) - is_positive(positive))


cdef bint has_faint_terms(const Solved* solved) noexcept nogil:
    """Whether a relation has a term so near the noise of a summary that the rows should decide."""
    cdef const Relations* relations = &solved.relations
    cdef Py_ssize_t i, j, r = relations.r, d = relations.d
    cdef double term, least = RANK_MARGIN * RANK_TOL / solved.factor.smallest
    for i in range(r):
        for j in range(d):
            term = fabs(relations.W[i * d + j].hi) * solved.factor.norms[i]
            if 0 < term < least * solved.norms[relations.order[r + j]]:
                return True
    return False


@cython.final
cdef class Batch(Scratch):
    """Fits items as they are pushed, LANES at a time. A rank of −1 leaves one to its rows."""

    cdef Py_ssize_t n, k, free, size, least, waiting
    cdef Py_ssize_t targets[LANES]
    cdef double rows[LANES]
    cdef Problem problem
    cdef const Py_ssize_t[::1] counts
    cdef double[:, :, ::1] params, stderr, statistics
    cdef Py_ssize_t[::1] ranks
    cdef dd* items
    cdef LaneSolver* solver
    cdef dd* penalty  # ridge·LᵀL as an n × n matrix, or null
    cdef bint is_penalized  # by that or by a ridge
    cdef ddv* sandwich  # if so, room for two n × n matrices
    cdef vec* errors  # for σ = 1
    cdef vec* freedom  # the trace of the hat matrix
    cdef Workspace spare  # for an item that is solved by itself

    def __init__(
        self, options, penalty, Py_ssize_t least, counts, params, stderr, statistics, ranks,
    ):
        """Items with fewer than `least` rows, by `counts`, get NaN and rank 0.

        `penalty` is None, or a matrix of pairs to add to each normal matrix in place of a ridge.
        """
        self.counts, self.ranks, self.least = counts, ranks, least
        self.params, self.stderr, self.statistics = params, stderr, statistics
        cdef Py_ssize_t n = self.params.shape[1], k = self.params.shape[2]
        read_options(&self.memory, options, n, &self.problem)
        self.problem.needs_factor, self.problem.slowest = True, 0
        self.n, self.k, self.free, self.size = n, k, self.problem.free, (n + 1) * (n + k)
        if penalty is not None:
            self.penalty = <dd*>self.take(n * n * sizeof(dd))
            memcpy(self.penalty, doubles(penalty, 2 * n * n), n * n * sizeof(dd))
        self.is_penalized = self.problem.ridge != NULL or self.penalty != NULL
        if self.is_penalized:
            self.sandwich = <ddv*>self.take(2 * n * n * sizeof(ddv))
        self.items = <dd*>self.zeros((LANES * self.size + LANES) * sizeof(dd))
        self.solver = <LaneSolver*>self.take(sizeof(LaneSolver))
        open_lane_solver(&self.memory, n, k, self.problem.ridge, self.solver)
        self.errors, self.freedom = take_vectors(&self.memory, n), take_vectors(&self.memory, 1)
        self.spare = workspace_in(self.take(STACK_BYTES), STACK_BYTES)

    cdef inline dd* next_item(self) noexcept nogil:
        return self.items + self.waiting * self.size

    cdef int push(self, Py_ssize_t target) except -1 nogil:
        """Take the item at `next_item`, whose results go to row `target`."""
        cdef Py_ssize_t j, c
        if self.counts[target] < self.least:
            self.ranks[target] = 0
            for c in range(self.k):
                for j in range(STATISTICS):
                    self.statistics[j, target, c] = NAN
                for j in range(self.n):
                    self.params[target, j, c] = self.stderr[target, j, c] = NAN
            return 0
        self.targets[self.waiting], self.rows[self.waiting] = target, self.counts[target]
        self.waiting += 1
        return self.flush() if self.waiting == LANES else 0

    cdef int flush(self) except -1 nogil:
        cdef Py_ssize_t i, j, rank, n = self.n, k = self.k
        cdef const ddv* squares = self.solver.squares
        cdef Tolerance tolerance = self.problem.tolerance
        self.gather()
        cdef vec absent = self.fill_absent_columns()
        if self.penalty:
            self.add_penalty()
        solve_lanes(self.solver)
        self.freedom[0] = unit_errors(self.solver, self.errors) - absent
        if vsum(absent):
            for j in range(n):
                self.errors[j] = self.errors[j] + nan_unless(squares[j].hi)
        assess_lanes(self.solver)
        if self.penalty:
            self.remove_penalty()
            self.sandwich_errors()
        elif self.problem.ridge and self.has_cancelled():
            self.sandwich_errors()
        cdef vec square, in_range = splat(1)
        cdef vec clear = self.solver.smallest - splat(greatest_tolerance(tolerance, sqrt(n)))
        for j in range(n + k):
            square = squares[j].hi + is_zero_lane(squares[j].hi)
            square = lesser(square - splat(SMALLEST_SQUARE), splat(LARGEST_SQUARE) - square)
            in_range = vkeep(in_range, is_positive(square))
        for i in range(self.waiting):
            if not (lane(in_range, i) and isfinite(self.items[i * self.size].hi)):
                rank = -1
            elif lane(clear, i) > 0:
                rank = n - <Py_ssize_t>lane(absent, i)
            else:
                rank = -1 if self.is_penalized else self.fit_deficient(i)
            self.ranks[self.targets[i]] = rank
        for j in range(k):
            self.report(j, is_positive(clear))
        self.waiting = 0
        return 0

    cdef inline vec fill_absent_columns(self) noexcept nogil:
        """Give a column of zeros a pivot of 1, so that its coefficient is zero; count them.

        A rare dummy is absent from most windows, which can then stay in their lanes.
        """
        cdef Py_ssize_t j
        cdef vec is_absent, count = splat(0)
        cdef ddv* diagonal
        if not self.is_penalized:
            for j in range(self.free, self.n):
                is_absent = is_zero_lane(self.solver.squares[j].hi)
                diagonal = self.solver.G + j * (self.n + self.k + 1)
                diagonal.hi, count = diagonal.hi + is_absent, count + is_absent
        return count

    cdef void add_penalty(self) noexcept nogil:
        cdef Py_ssize_t i, j, n = self.n, ld = self.n + self.k
        cdef ddv* G = self.solver.G
        for i in range(n):
            for j in range(i, n):
                G[i * ld + j] = add(G[i * ld + j], spread(self.penalty[i * n + j]))

    cdef void remove_penalty(self) noexcept nogil:
        """Set each rss to bᵀWb − ‖Z‖² − xᵀ·penalty·x, whose terms may cancel."""
        cdef Py_ssize_t i, j, c, n = self.n, k = self.k
        cdef const ddv* X = self.solver.X
        cdef ddv rss, z, pull
        for c in range(k):
            rss = self.solver.squares[n + c]
            for i in range(n):
                z, pull = self.solver.G[i * (n + k) + n + c], spread(dd(0, 0))
                for j in range(n):
                    pull = multiply_add(spread(self.penalty[i * n + j]), X[j * k + c], pull)
                rss = multiply_add(negate(pull), X[i * k + c], multiply_add(negate(z), z, rss))
            self.solver.quality[c].rss = greater(rss.hi, splat(0))

    cdef bint has_cancelled(self) noexcept nogil:
        cdef Py_ssize_t i, j
        for j in range(self.n):
            for i in range(self.waiting):
                if lane(self.errors[j], i) == 0:
                    return True
        return False

    cdef int sandwich_errors(self) except -1 nogil:
        """Set the errors for σ = 1 from HGH, and the freedom from HG, for H = (G + penalty)⁻¹.

        This takes 2n³ operations in double-double, but loses nothing when the ridge dwarfs G.
        """
        cdef Py_ssize_t i, j, at, n = self.n, ld = self.n + self.k
        cdef dd entry
        cdef ddv* left = self.sandwich
        cdef ddv* right = self.sandwich + n * n
        for i in range(n):
            for j in range(n):
                for at in range(LANES):
                    entry = self.items[at * self.size + min(i, j) * ld + max(i, j)]
                    set_lane(left + i * n + j, at, entry)
        substitute(self.solver.G, n, ld, left, n, n, True)
        substitute(self.solver.G, n, ld, left, n, n, False)
        self.freedom[0] = splat(0)
        for i in range(n):
            self.freedom[0] = self.freedom[0] + left[i * n + i].hi
            for j in range(n):
                right[i * n + j] = left[j * n + i]
        substitute(self.solver.G, n, ld, right, n, n, True)
        substitute(self.solver.G, n, ld, right, n, n, False)
        for j in range(n):
            self.errors[j] = vsqrt(greater(right[j * n + j].hi, splat(0)))
        return 0

    cdef inline void gather(self) noexcept nogil:
        """Put the items in the lanes of G, leaving out most of what is below the diagonal."""
        cdef Py_ssize_t i, j, c, ld = self.n + self.k
        cdef vec square[LANES]
        for i in range(self.n + 1):
            for j from 2 * i * (ld + (i < self.n)) <= j < 2 * (i + 1) * ld by LANES:
                for c in range(LANES):
                    square[c] = vload(&self.items[c * self.size].hi + j)
                vtranspose(square)
                for c in range(LANES):
                    (<vec*>self.solver.G)[j + c] = square[c]

    cdef inline vec likely_error(self, Py_ssize_t c) noexcept nogil:
        cdef vec size = self.solver.quality[c].size, smallest = self.solver.smallest
        cdef vec growth = (vsqrt(self.solver.squares[self.n + c].hi) + size) / (size * smallest)
        cdef vec is_promised = is_positive(splat(GREATEST_SENSITIVITY) - growth)
        return vkeep(splat(LIKELY_SUMMARY_ERROR) * growth / smallest, is_promised)

    cdef inline void report(self, Py_ssize_t c, vec is_regular) noexcept nogil:
        cdef Py_ssize_t i, j, n = self.n, k = self.k
        cdef ddv total = self.solver.G[n * (n + k) + n + c], mean = self.solver.G[n + c]
        cdef vec noise = splat(TWO_WORD_ERROR) * total.hi, rss = self.solver.quality[c].rss
        cdef vec left = vload(self.rows) - self.freedom[0]
        if self.free:
            total = multiply_add(negate(mean), mean, total)
        cdef vec sigma = vsqrt(rss / left) + nan_unless(left)
        cdef vec r_squared = splat(1) - rss / total.hi + nan_unless(total.hi - noise)
        # The summary's rss is off by its error times (‖b‖ + Σ|xⱼ|·‖aⱼ‖)², which is at most this.
        cdef vec terms = self.solver.G[n * (n + k) + n + c].hi
        cdef vec entry
        for j in range(n):
            entry = self.solver.X[j * k + c].hi
            terms = vfma(entry * self.solver.G[n * (n + k) + j].hi, entry, terms)
            if self.penalty:
                terms = vfma(entry * splat(self.penalty[j * n + j].hi), entry, terms)
        noise = vsqrt(splat(TWO_WORD_ERROR * (n + 1)) * terms / left)
        cdef vec scale = greater(sigma, noise) + nan_unless(left)
        cdef vec error = vkeep(self.likely_error(c), is_regular)
        cdef const double* x = <double*>(self.solver.X + c)
        cdef const double* errors = <double*>self.errors
        cdef double* params
        cdef double* stderr
        for i in range(self.waiting):
            self.statistics[SIGMA, self.targets[i], c] = lane(sigma, i)
            self.statistics[R_SQUARED, self.targets[i], c] = lane(r_squared, i)
            self.statistics[NOISE, self.targets[i], c] = lane(noise, i)
            self.statistics[ERROR, self.targets[i], c] = lane(error, i)
            params = &self.params[self.targets[i], 0, c]
            stderr = &self.stderr[self.targets[i], 0, c]
            for j in range(n):
                params[j * k] = x[2 * j * k * LANES + i]
                stderr[j * k] = lane(scale, i) * errors[j * LANES + i]

    cdef Py_ssize_t fit_deficient(self, Py_ssize_t at) except -2 nogil:
        """Replace the results in a lane, and return the rank or −1."""
        cdef Workspace memory = self.spare
        cdef Py_ssize_t n = self.n, ld = n + self.k
        cdef dd* item = self.items + at * self.size
        cdef Summary summary = Summary(
            Gram(&item.hi, n, ld, 2, 0, 1), item + n * ld,
            <int*>take_zeros(&memory, ld * sizeof(int)), summary_error(n),
        )
        cdef Source source
        cdef Result fit
        view_summary(&source, &summary, one_thread())
        clear_result(&fit)
        try:
            if solve_problem(&memory, &self.problem, &source, &fit) != SOLVED:
                return -1
            if fit.solved.dependence != RELATED or has_faint_terms(&fit.solved):
                return -1
            self.replace_lane(at, &fit, inverse_row_norms(&memory, &fit.solved.factor))
            return fit.rank
        finally:
            close_workspace(&memory)

    cdef void replace_lane(self, Py_ssize_t at, Result* fit, const double* errors) noexcept nogil:
        """Coefficients that take part in a relation cannot be estimated, and get no error."""
        cdef const Relations* relations = &fit.solved.relations
        cdef Py_ssize_t i, c, d = relations.d
        cdef bint is_estimable
        for i in range(self.n):
            is_estimable = i < fit.rank and is_zero(relations.W + i * d, d)
            (<double*>(self.errors + relations.order[i]))[at] = errors[i] if is_estimable else NAN
        for i in range(self.n * self.k):
            set_lane(self.solver.X + i, at, fit.X[i])
        for c in range(self.k):
            (<double*>&self.solver.quality[c].rss)[at] = fit.scaled_rss[c]
        (<double*>self.freedom)[at] = fit.rank

    def fit_segments(self, chunk, const Py_ssize_t[::1] starts, Py_ssize_t first):
        """Fit rows starts[s] to starts[s + 1] of a chunk as result first + s."""
        cdef Scratch scratch = Scratch.__new__(Scratch)
        cdef Reader* reader = read(&scratch.memory, chunk, np.zeros(self.n + self.k, np.intc))
        cdef Py_ssize_t s
        with nogil:
            for s in range(starts.shape[0] - 1):
                summarize_item(reader, starts[s], starts[s + 1], self.n, self.next_item())
                self.push(first + s)
            self.flush()

    def fit_item(self, item, Py_ssize_t target):
        memcpy(self.next_item(), doubles(item, 2 * self.size), self.size * sizeof(dd))
        with nogil:
            self.push(target)
            self.flush()
