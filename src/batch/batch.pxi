# Regressions from a stream of items, one in each vector lane.

cdef enum:
    # The rows of a table of statistics. Those from NOISE on serve a second pass, and are set only
    # for a suspect fit. NOISE is the σ that rounding could mimic. With unit columns, SIZE is ‖x‖,
    # SCALE is ‖b‖ + ‖x‖, and SMALLEST is a lower bound on σ_min.
    SIGMA, R_SQUARED, NOISE, SIZE, SCALE, SMALLEST, STATISTICS

cdef enum:
    # The bits that say why a fit is suspect: for its rss, or for its coefficients.
    DOUBTFUL = 1
    INEXACT = 2

# The rss of a window or a group is taken from its rows again if its error bound is above the first
# of these. So are its coefficients, if their relative error is likely to be above the second.
cdef const double LOCAL_RSS_ERROR = 1e-10
cdef const double LOCAL_PARAMS_ERROR = 1e-14
# Subtracting a fit in float64 lowers the noise of an exact fit to about u times what it was.
cdef const double EXACT_FIT_NOISE = 1e-13
# A variance under ridge keeps eleven digits in float64 while it is this share of its terms.
cdef const double RIDGE_VARIANCE_SHARE = 1e-4
# Coefficients from a summary are off by about 3e-32·(‖b‖ + ‖x‖)/σ_min². This leaves a margin, but
# less than the worst-case bound, which would send many good fits back to their rows.
cdef const double LIKELY_SUMMARY_ERROR = 5e-31
# Beyond this κρ the coefficients are rounding noise beside the residual, and no digit is promised.
cdef const double GREATEST_SENSITIVITY = 1e19


cdef inline void invert_triangle(const ddv* R, Py_ssize_t n, Py_ssize_t ld, vec* T) noexcept nogil:
    """Set T to R⁻¹ in float64, for a factor that holds the reciprocals of its diagonal."""
    cdef Py_ssize_t i, j, p
    cdef vec total
    for j in range(n):
        T[j * n + j] = R[j * ld + j].hi
        for i in range(j):
            total = splat(0)
            for p in range(i, j):
                total = vfma(T[i * n + p], R[p * ld + j].hi, total)
            T[i * n + j] = -total * R[j * ld + j].hi


cdef vec unit_errors(LaneSolver* solver, vec* T, vec* errors) noexcept nogil:
    """Set the standard errors for σ = 1, and return the trace of the hat matrix.

    This puts R⁻¹ in T, and sets bounds on σ_min and σ_max. Under ridge, an error whose square has
    cancelled to less than RIDGE_VARIANCE_SHARE of its terms is left as zero.
    """
    cdef Py_ssize_t i, j, last, n = solver.n
    cdef vec entry, pulled, variance, least, total = splat(0), freedom = splat(n)
    invert_triangle(solver.G, n, n + solver.k, T)
    for i in range(n):
        variance = dot(T + i * n + i, T + i * n + i, n - i)
        total = vfma(variance * solver.norms[i], solver.norms[i], total)
        if solver.ridge:
            least = splat(RIDGE_VARIANCE_SHARE) * variance
            for j in range(n):  # H − H·ridge·H, for H = (G + ridge)⁻¹
                last = max(i, j)
                entry = dot(T + i * n + last, T + j * n + last, n - last)
                pulled = splat(solver.ridge[j].hi) * entry
                variance = variance - pulled * entry
                if i == j:
                    freedom = freedom - pulled
            variance = vkeep(variance, is_positive(variance - least))
        errors[i] = vsqrt(variance)
    solver.smallest, solver.largest = splat(1) / vsqrt(total), splat(sqrt(n))
    return freedom


cdef inline vec nan_unless(vec positive) noexcept nogil:
    return vkeep(splat(NAN), splat(1) - is_positive(positive))


cdef inline vec lacks_digits(const vec* statistics) noexcept nogil:
    """1 where the coefficients are likely to miss digits that are promised, and otherwise 0."""
    cdef vec growth = statistics[SCALE] / (statistics[SIZE] * statistics[SMALLEST])
    cdef vec allowed = splat(LOCAL_PARAMS_ERROR / LIKELY_SUMMARY_ERROR) * statistics[SMALLEST]
    return is_positive(growth - allowed) * is_positive(splat(GREATEST_SENSITIVITY) - growth)


ctypedef struct EstimatesView:
    # The arrays of an `Estimates` object, for `size` sets of rows.
    Py_ssize_t size, n, k
    const Py_ssize_t* counts
    double* params
    double* stderr
    double* statistics  # STATISTICS × size × k
    Py_ssize_t* ranks
    uint8_t* doubts
    double* corrections  # to `params`. A batch that is given these treats every fit as suspect.


cdef EstimatesView view_estimates(estimates) except *:
    cdef cnp.ndarray params = estimates.params
    return EstimatesView(
        params.shape[0], params.shape[1], params.shape[2],
        <Py_ssize_t*>entries_of(estimates.counts, cnp.NPY_INTP), <double*>entries_of(params),
        <double*>entries_of(estimates.stderr), <double*>entries_of(estimates.statistics),
        <Py_ssize_t*>entries_of(estimates.rank, cnp.NPY_INTP),
        <uint8_t*>entries_of(estimates.doubts, cnp.NPY_UINT8),
        <double*>entries_of(estimates.corrections),
    )


cdef inline double* statistic(
    const EstimatesView* results, Py_ssize_t name, Py_ssize_t target,
) noexcept nogil:
    """One statistic of a set, for each response."""
    return results.statistics + (name * results.size + target) * results.k


@cython.final
cdef class Batch(Scratch):
    """Fits items as they are pushed, LANES at a time. A rank of −1 leaves one to its rows."""

    cdef Py_ssize_t n, k, free, size, least, waiting
    cdef Py_ssize_t targets[LANES]  # −1 for a lane that is idle
    cdef double rows[LANES]
    cdef Problem problem
    cdef object estimates
    cdef EstimatesView results  # its arrays
    cdef dd* items
    cdef const ddv* sums  # the items in hand, each in its lane, or null until they are gathered
    cdef ddv* gathered  # room for those
    cdef vec* statistics  # k × STATISTICS
    cdef LaneSolver* solver
    cdef dd* penalty  # ridge·LᵀL as an n × n matrix, or null
    cdef bint is_penalized  # by that or by a ridge
    cdef ddv* sandwich  # if so, room for two n × n matrices
    cdef vec* inverse  # R⁻¹
    cdef vec* errors  # for σ = 1
    cdef vec* freedom  # the trace of the hat matrix
    cdef Workspace spare  # for an item that is solved by itself

    def __init__(self, options, penalty, Py_ssize_t least, estimates):
        """Items with fewer than `least` rows, by the counts of the `estimates`, get NaN and rank 0.

        `penalty` is None, or a matrix of pairs to add to each normal matrix in place of a ridge.
        """
        self.estimates, self.results, self.least = estimates, view_estimates(estimates), least
        cdef Py_ssize_t n = self.results.n, k = self.results.k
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
        self.gathered = <ddv*>self.take((self.size + LANES) * sizeof(ddv))
        self.statistics = take_vectors(&self.memory, k * STATISTICS)
        self.solver = <LaneSolver*>self.take(sizeof(LaneSolver))
        open_lane_solver(&self.memory, n, k, self.problem.ridge, self.solver)
        self.inverse, self.solver.triangle = self.solver.triangle, NULL
        self.errors, self.freedom = take_vectors(&self.memory, n), take_vectors(&self.memory, 1)
        self.spare = workspace_in(self.take(STACK_BYTES), STACK_BYTES)

    cdef inline dd* next_item(self) noexcept nogil:
        return self.items + self.waiting * self.size

    cdef inline bint skips(self, Py_ssize_t target) noexcept nogil:
        """Whether a set has too few rows. If so, its results are written here."""
        cdef Py_ssize_t j, entries = self.n * self.k
        cdef EstimatesView* out = &self.results
        if out.counts[target] >= self.least:
            return False
        for j in range(self.k):
            statistic(out, SIGMA, target)[j] = statistic(out, R_SQUARED, target)[j] = NAN
        for j in range(target * entries, (target + 1) * entries):
            out.params[j] = out.stderr[j] = NAN
        return True

    cdef inline void assign(self, Py_ssize_t at, Py_ssize_t target) noexcept nogil:
        """Send the results of a lane to row `target`, or nowhere if that is −1."""
        self.targets[at], self.rows[at] = target, self.results.counts[target] if target >= 0 else 0

    cdef int push(self, Py_ssize_t target) except -1 nogil:
        """Take the item at `next_item`, whose results go to row `target`."""
        if self.skips(target):
            return 0
        self.assign(self.waiting, target)
        self.waiting += 1
        return self.flush() if self.waiting == LANES else 0

    cdef int flush(self) except -1 nogil:
        cdef Py_ssize_t at
        if not self.waiting:
            return 0
        for at in range(self.waiting, LANES):
            self.assign(at, -1)
        self.gather(self.solver.G)
        self.waiting, self.sums = 0, NULL
        return self.solve()

    cdef int fit_lanes(self, ddv* sums) except -1 nogil:
        """Fit the lanes that are assigned, from an item in each. Its squares fill its diagonal."""
        cdef Py_ssize_t i, j, n = self.n, ld = n + self.k
        cdef ddv* G = self.solver.G
        for i in range(n + 1):
            for j in range(i * ld + (i + 1 if i < n else 0), (i + 1) * ld):
                G[j] = sums[j]
        for i in range(n):
            sums[i * ld + i] = G[i * ld + i] = sums[n * ld + i]
        self.sums = sums
        return self.solve()

    cdef const ddv* sums_in_lanes(self) noexcept nogil:
        """The items in hand, for use once the solver has overwritten its own copy."""
        if not self.sums:
            self.gather(self.gathered)
            self.sums = self.gathered
        return self.sums

    cdef int solve(self) except -1 nogil:
        cdef Py_ssize_t i, j, rank, n = self.n, k = self.k
        cdef const ddv* squares = self.solver.squares
        cdef Tolerance tolerance = self.problem.tolerance
        cdef vec square, in_range = is_positive(splat(LARGEST_SQUARE) - self.solver.G.hi)
        cdef vec absent = self.fill_absent_columns()
        if self.penalty:
            self.add_penalty()
        solve_lanes(self.solver)
        self.freedom[0] = unit_errors(self.solver, self.inverse, self.errors) - absent
        if vsum(absent):
            for j in range(n):
                self.errors[j] = self.errors[j] + nan_unless(squares[j].hi)
        assess_lanes(self.solver)
        if self.penalty:
            self.remove_penalty()
            self.sandwich_errors()
        elif self.problem.ridge and self.has_cancelled():
            self.sandwich_errors()
        cdef vec clear = self.solver.smallest - splat(greatest_tolerance(tolerance, sqrt(n)))
        for j in range(n + k):
            square = squares[j].hi + is_zero_lane(squares[j].hi)
            square = lesser(square - splat(SMALLEST_SQUARE), splat(LARGEST_SQUARE) - square)
            in_range = vkeep(in_range, is_positive(square))
        for i in range(LANES):
            if self.targets[i] < 0:
                continue
            if not in_lane(&in_range, i):
                rank = -1
            elif in_lane(&clear, i) > 0:
                rank = n - <Py_ssize_t>in_lane(&absent, i)
            else:
                rank = -1 if self.is_penalized else self.fit_deficient(i)
                (<double*>&clear)[i] = rank == n
            self.results.ranks[self.targets[i]] = rank
        self.report(is_positive(clear))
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
            for i in range(LANES):
                if self.targets[i] >= 0 and lane(self.errors[j], i) == 0:
                    return True
        return False

    cdef int sandwich_errors(self) except -1 nogil:
        """Set the errors for σ = 1 from HGH, and the freedom from HG, for H = (G + penalty)⁻¹.

        This takes 2n³ operations in double-double, but loses nothing when the ridge dwarfs G.
        """
        cdef Py_ssize_t i, j, n = self.n, ld = self.n + self.k
        cdef const ddv* sums = self.sums_in_lanes()
        cdef ddv* left = self.sandwich
        cdef ddv* right = self.sandwich + n * n
        for i in range(n):
            for j in range(n):
                left[i * n + j] = sums[min(i, j) * ld + max(i, j)]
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

    cdef inline void gather(self, ddv* out) noexcept nogil:
        """Put the items in their lanes, leaving out most of what is below the diagonal."""
        cdef Py_ssize_t i, j, c, ld = self.n + self.k
        cdef vec square[LANES]
        for i in range(self.n + 1):
            for j from 2 * i * (ld + (i < self.n)) <= j < 2 * (i + 1) * ld by LANES:
                for c in range(LANES):
                    square[c] = vload(&self.items[c * self.size].hi + j)
                vtranspose(square)
                for c in range(LANES):
                    (<vec*>out)[j + c] = square[c]

    cdef inline void report(self, vec is_regular) noexcept nogil:
        cdef Py_ssize_t i, j, c, name, entries = self.n * self.k
        cdef double low
        cdef vec is_doubtful = splat(0), is_inexact = splat(0)
        cdef vec* own
        for c in range(self.k):
            own = self.statistics + c * STATISTICS
            self.find_statistics(c, own)
            self.write_estimates(c, own)
            is_doubtful = greater(
                is_doubtful, is_positive(own[NOISE] - splat(sqrt(LOCAL_RSS_ERROR)) * own[SIGMA])
            )
            is_inexact = greater(is_inexact, vkeep(lacks_digits(own), is_regular))
        cdef vec doubts = splat(DOUBTFUL) * is_doubtful + splat(INEXACT) * is_inexact
        if not (self.results.corrections or vsum(doubts)):
            return
        for i in range(LANES):
            if self.targets[i] < 0:
                continue
            self.results.doubts[self.targets[i]] = <uint8_t>in_lane(&doubts, i)
            for name in range(NOISE, STATISTICS):
                for c in range(self.k):
                    own = self.statistics + c * STATISTICS + name
                    statistic(&self.results, name, self.targets[i])[c] = in_lane(own, i)
            if self.results.corrections:
                for j in range(entries):
                    low = in_lane(&self.solver.X[j].lo, i)
                    self.results.corrections[self.targets[i] * entries + j] = low

    cdef inline void find_statistics(self, Py_ssize_t c, vec* out) noexcept nogil:
        cdef Py_ssize_t j, n = self.n, k = self.k
        cdef ddv total = self.solver.G[n * (n + k) + n + c], mean = self.solver.G[n + c]
        cdef vec noise = splat(TWO_WORD_ERROR) * total.hi, rss = self.solver.quality[c].rss
        cdef vec left = vload(self.rows) - self.freedom[0]
        if self.free:
            total = multiply_add(negate(mean), mean, total)
        out[SIGMA] = vsqrt(rss / left) + nan_unless(left)
        out[R_SQUARED] = splat(1) - rss / total.hi + nan_unless(total.hi - noise)
        # The summary's rss is off by its error times (‖b‖ + Σ|xⱼ|·‖aⱼ‖)², which is at most this.
        cdef vec terms = self.solver.G[n * (n + k) + n + c].hi
        cdef vec entry
        for j in range(n):
            entry = self.solver.X[j * k + c].hi
            terms = vfma(entry * self.solver.G[n * (n + k) + j].hi, entry, terms)
            if self.penalty:
                terms = vfma(entry * splat(self.penalty[j * n + j].hi), entry, terms)
        out[NOISE] = vsqrt(splat(TWO_WORD_ERROR * (n + 1)) * terms / left) + nan_unless(left)
        out[SIZE], out[SMALLEST] = self.solver.quality[c].size, self.solver.smallest
        out[SCALE] = vsqrt(self.solver.squares[n + c].hi) + out[SIZE]

    cdef inline void write_estimates(self, Py_ssize_t c, const vec* statistics) noexcept nogil:
        """The standard errors are for σ or for the noise, whichever is greater."""
        cdef Py_ssize_t i, j, target, n = self.n, k = self.k
        cdef EstimatesView out = self.results
        cdef vec scale = greater(statistics[SIGMA], statistics[NOISE])
        cdef const ddv* x = self.solver.X + c
        cdef vec* errors = self.solver.work
        cdef double* params
        cdef double* stderr
        for j in range(n):
            errors[j] = scale * self.errors[j]
        for i in range(LANES):
            target = self.targets[i]
            if target < 0:
                continue
            statistic(&out, SIGMA, target)[c] = in_lane(statistics + SIGMA, i)
            statistic(&out, R_SQUARED, target)[c] = in_lane(statistics + R_SQUARED, i)
            params, stderr = out.params + target * n * k + c, out.stderr + target * n * k + c
            for j in range(n):
                params[j * k], stderr[j * k] = in_lane(&x[j * k].hi, i), in_lane(errors + j, i)

    cdef Py_ssize_t fit_deficient(self, Py_ssize_t at) except -2 nogil:
        """Replace the results in a lane, and return the rank or −1."""
        cdef Workspace memory = self.spare
        cdef Py_ssize_t i, j, n = self.n, ld = n + self.k
        cdef const ddv* sums = self.sums_in_lanes()
        cdef dd* item = self.items
        for i in range(n + 1):
            for j in range(i * ld + (i if i < n else 0), (i + 1) * ld):
                item[j] = dd(in_lane(&sums[j].hi, at), in_lane(&sums[j].lo, at))
        cdef Summary summary = Summary(
            Gram(&item.hi, n, ld, 2, 0, 1), item + n * ld,
            <int*>take_zeros(&memory, ld * sizeof(int)), summary_error(n),
        )
        cdef Source source
        cdef Result fit
        cdef double* errors
        view_summary(&source, &summary, one_thread())
        clear_result(&fit)
        try:
            if solve_problem(&memory, &self.problem, &source, &fit) != SOLVED:
                return -1
            if fit.solved.dependence == FULL_RANK:  # The lane's bound on σ_min was too cautious.
                return n if in_lane(&self.solver.smallest, at) * CLEAR_SUMMARY_COND > 1 else -1
            errors = take_doubles(&memory, n)
            if not find_deficient_errors(&memory, &fit.solved, errors):
                return -1
            self.replace_lane(at, &fit, errors)
            return fit.rank
        finally:
            close_workspace(&memory)

    cdef void replace_lane(self, Py_ssize_t at, Result* fit, const double* errors) noexcept nogil:
        cdef Py_ssize_t i, c
        for i in range(self.n):
            (<double*>(self.errors + i))[at] = errors[i]
        for i in range(self.n * self.k):
            set_lane(self.solver.X + i, at, fit.X[i])
        for c in range(self.k):
            (<double*>&self.solver.quality[c].rss)[at] = fit.scaled_rss[c]
        (<double*>self.freedom)[at] = fit.rank

    def fit_segments(self, chunk, const Py_ssize_t[::1] starts, Py_ssize_t first):
        """Fit rows starts[s] to starts[s + 1] of a chunk as result first + s."""
        cdef Scratch scratch = Scratch.__new__(Scratch)
        cdef Reader* reader = read(&scratch.memory, chunk, np.zeros(self.n + self.k, np.intc))
        cdef bint is_source = reader.panel_count <= MOST_PANELS and not reader.place
        cdef Py_ssize_t s
        with nogil:
            for s in range(starts.shape[0] - 1):
                summarize_item(reader, starts[s], starts[s + 1], self.n, self.next_item())
                self.push(first + s)
            self.flush()
        if starts.shape[0] - 1 == self.results.size <= FEW_SETS and not self.is_penalized:
            for s in range(self.results.size if is_source else 0):
                if self.results.doubts[s] == INEXACT and self.results.ranks[s] == self.n:
                    self.refine_from_rows(reader, starts[s], starts[s + 1], s)

    cdef int refine_from_rows(
        self, const Reader* reader, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t target,
    ) except -1:
        """Take a set's coefficients from the general solver, and so remove the doubt about them."""
        cdef Workspace memory = self.spare
        cdef Py_ssize_t j, entries = self.n * self.k
        cdef double* corrections = <double*>entries_of(self.estimates.keep_corrections())
        cdef Source source
        cdef Result fit
        cdef dd x
        cdef int status
        view_panels(
            &source, stop - start, self.n, reader.panels, reader.panel_count,
            &reader.weight_panel if reader.weighted else NULL, one_thread(),
        )
        source.weights.data += start * reader.weight_panel.row_step
        for j in range(reader.panel_count):
            source.panels[j].data += start * source.panels[j].row_step
        clear_result(&fit)
        try:
            with nogil:
                status = solve_problem(&memory, &self.problem, &source, &fit)
            if status != SOLVED or fit.rank < self.n:
                return 0
            for j in range(entries):
                x = shifted(
                    fit.X[j],
                    fit.solved.exponents[self.n + j % self.k] - fit.solved.exponents[j // self.k],
                )
                self.results.params[target * entries + j] = x.hi
                corrections[target * entries + j] = x.lo
            self.results.doubts[target] = 0
            return 0
        finally:
            close_workspace(&memory)

    def fit_item(self, item, Py_ssize_t target):
        memcpy(self.next_item(), doubles(item, 2 * self.size), self.size * sizeof(dd))
        with nogil:
            self.push(target)
            self.flush()
