# Regressions from a stream of items, one in each vector lane.

cdef enum:
    # The rows of a table of statistics for k responses. NOISE is the σ that rounding could mimic.
    SIGMA, R_SQUARED, NOISE, STATISTICS

# A variance under ridge keeps eleven digits in float64 while it is this share of its terms.
cdef const double RIDGE_VARIANCE_SHARE = 1e-4


cdef void invert_triangle(word* T, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i, j, p
    cdef word total
    for j in range(n):
        T[j * n + j] = constant(T[0], 1) / T[j * n + j]
        for i in range(j):
            total = constant(T[0], 0)
            for p in range(i, j):
                total = total - T[i * n + p] * T[p * n + j]
            T[i * n + j] = total * T[j * n + j]


cdef word unit_errors(word* work, Py_ssize_t n, Py_ssize_t step, const dd* ridge) noexcept nogil:
    """Replace the norms that `factor_gram` left with the standard errors for σ = 1.

    Returns the trace of the hat matrix. The triangle starts `step` words after the norms. σ_min
    and σ_max are replaced by bounds. Under ridge, an error whose square has cancelled to less than
    RIDGE_VARIANCE_SHARE of its terms is left as zero.
    """
    cdef word* norms = work + 2
    cdef word* T = norms + step
    cdef word* variances = T + n * n
    cdef word entry, least, freedom = constant(T[0], n)
    cdef Py_ssize_t i, j, last
    invert_triangle(T, n)
    work[0] = constant(T[0], 0)
    for i in range(n):
        variances[i] = dot(T + i * n + i, T + i * n + i, n - i)
        work[0] = work[0] + variances[i]
        least = constant(T[0], RIDGE_VARIANCE_SHARE) * variances[i]
        for j in range(n if ridge else 0):  # H − H·ridge·H, for H = (G + ridge)⁻¹
            last = max(i, j)
            entry = dot(T + i * n + last, T + j * n + last, n - last) / norms[j]
            variances[i] = variances[i] - constant(entry, ridge[j].hi) * entry * entry
            if i == j:
                freedom = freedom - constant(entry, ridge[j].hi) * entry / norms[j]
        if word is vec:
            variances[i] = vkeep(variances[i], is_positive(variances[i] - least))
    for i in range(n):
        norms[i] = root(greater(variances[i], constant(T[0], 0))) / norms[i]
    work[0], work[1] = constant(T[0], 1) / root(work[0]), constant(T[0], sqrt(n))
    return freedom


cdef inline vec nan_unless(vec positive) noexcept nogil:
    return vkeep(splat(NAN), splat(1) - is_positive(positive))


@cython.final
cdef class Batch(Scratch):
    """Fits items as they are pushed, LANES at a time. A rank of −1 leaves one to the ladder."""

    cdef Py_ssize_t n, k, free, size, least, waiting
    cdef Py_ssize_t targets[LANES]
    cdef double rows[LANES]
    cdef double relative, absolute
    cdef bint mixed  # whether the inputs have types of different precision
    cdef const dd* ridge
    cdef const Py_ssize_t[::1] counts
    cdef double[:, :, ::1] params, stderr, statistics
    cdef Py_ssize_t[::1] ranks
    cdef object penalty
    cdef dd* items
    cdef ddv* G
    cdef ddv* X
    cdef ddv* sandwich  # under ridge, room for two n × n matrices
    cdef vec* work
    cdef vec* table
    cdef vec* freedom  # the trace of the hat matrix
    cdef Deficient deficient
    cdef dd* lone  # its solution

    def __init__(self, options, Py_ssize_t least, counts, params, stderr, statistics, ranks):
        """Items with fewer than `least` rows, by `counts`, get NaN and rank 0."""
        cdef const double[:, ::1] ridge = options.ridge
        self.counts, self.ranks, self.least = counts, ranks, least
        self.params, self.stderr, self.statistics = params, stderr, statistics
        cdef Py_ssize_t n = self.params.shape[1], k = self.params.shape[2]
        self.n, self.k, self.free, self.size = n, k, options.free, (n + 1) * (n + k)
        self.relative, self.absolute = options.tolerance.relative, options.tolerance.most
        tolerances = np.ravel(options.tolerance.absolute)
        self.mixed = (tolerances[self.free:] < self.absolute).any()
        if ridge is not None:
            self.penalty, self.ridge = ridge, <dd*>&ridge[0, 0]
            self.sandwich = <ddv*>self.take(2 * n * n * sizeof(ddv))
        self.items = <dd*>self.zeros((LANES * self.size + LANES + n * k) * sizeof(dd))
        self.lone = self.items + LANES * self.size + LANES
        self.G = <ddv*>self.zeros((self.size + n * k + LANES) * sizeof(ddv))
        self.X = self.G + self.size
        self.work = <vec*>self.zeros((n * n + 4 * n + 3 + TABLE_ROWS * k) * sizeof(vec))
        self.table = self.work + n * n + 4 * n + 2
        self.freedom = self.table + TABLE_ROWS * k
        self.deficient = Deficient.__new__(Deficient)
        self.deficient.open(n, k, self.free)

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
        cdef ddv* squares = self.G + n * (n + k)
        self.gather()
        solve_gram(self.G, n, k, squares + n, self.ridge, self.X, self.work, self.table, False)
        self.freedom[0] = unit_errors(self.work, n, n, self.ridge)
        if self.ridge and self.has_cancelled():
            self.sandwich_errors()
        cdef vec square, in_range = splat(1)
        cdef vec clear = self.work[0] - greater(
            splat(self.relative) * self.work[1], splat(self.absolute)
        )
        for j in range(n + k):
            square = squares[j].hi + is_zero_lane(squares[j].hi)
            square = lesser(square - splat(SMALLEST_SQUARE), splat(LARGEST_SQUARE) - square)
            in_range = vkeep(in_range, is_positive(square))
        for i in range(self.waiting):
            if not (lane(in_range, i) and isfinite(self.items[i * self.size].hi)):
                rank = -1
            elif lane(clear, i) > 0:
                rank = n
            else:
                rank = -1 if self.ridge else self.fit_deficient(i)
            self.ranks[self.targets[i]] = rank
        for j in range(k):
            self.report(j)
        self.waiting = 0
        return 0

    cdef bint has_cancelled(self) noexcept nogil:
        cdef Py_ssize_t i, j
        for j in range(self.n):
            for i in range(self.waiting):
                if lane(self.work[2 + j], i) == 0:
                    return True
        return False

    cdef int sandwich_errors(self) except -1 nogil:
        """Set the errors for σ = 1 from the diagonal of HGH, where H = (G + ridge)⁻¹.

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
        substitute(self.G, n, ld, left, n, n, True)
        substitute(self.G, n, ld, left, n, n, False)
        for i in range(n):
            for j in range(n):
                right[i * n + j] = left[j * n + i]
        substitute(self.G, n, ld, right, n, n, True)
        substitute(self.G, n, ld, right, n, n, False)
        for j in range(n):
            self.work[2 + j] = vsqrt(greater(right[j * n + j].hi, splat(0)))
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
                    (<vec*>self.G)[j + c] = square[c]

    cdef inline void report(self, Py_ssize_t c) noexcept nogil:
        cdef Py_ssize_t i, j, n = self.n, k = self.k
        cdef ddv total = self.G[n * (n + k) + n + c], mean = self.G[n + c]
        cdef vec noise = splat(TWO_WORD_ERROR) * total.hi, rss = self.table[RSS * k + c]
        cdef vec left = vload(self.rows) - self.freedom[0]
        if self.free:
            total = multiply_add(negate(mean), mean, total)
        cdef vec sigma = vsqrt(rss / left) + nan_unless(left)
        cdef vec r_squared = splat(1) - rss / total.hi + nan_unless(total.hi - noise)
        # The summary's rss is off by its error times (‖b‖ + Σ|xⱼ|·‖aⱼ‖)², which is at most this.
        cdef vec terms = self.G[n * (n + k) + n + c].hi
        cdef vec entry
        for j in range(n):
            entry = self.X[j * k + c].hi
            terms = vfma(entry * self.G[n * (n + k) + j].hi, entry, terms)
        noise = vsqrt(splat(TWO_WORD_ERROR * (n + 1)) * terms / left)
        cdef vec scale = greater(sigma, noise) + nan_unless(left)
        cdef const double* x = <double*>(self.X + c)
        cdef const double* errors = <double*>(self.work + 2)
        cdef double* params
        cdef double* stderr
        for i in range(self.waiting):
            self.statistics[SIGMA, self.targets[i], c] = lane(sigma, i)
            self.statistics[R_SQUARED, self.targets[i], c] = lane(r_squared, i)
            self.statistics[NOISE, self.targets[i], c] = lane(noise, i)
            params = &self.params[self.targets[i], 0, c]
            stderr = &self.stderr[self.targets[i], 0, c]
            for j in range(n):
                params[j * k] = x[2 * j * k * LANES + i]
                stderr[j * k] = lane(scale, i) * errors[j * LANES + i]

    cdef Py_ssize_t fit_deficient(self, Py_ssize_t at) except -2 nogil:
        """Replace the results in a lane, and return the rank or −1.

        Coefficients that take part in a relation cannot be estimated, and get no error.
        """
        cdef Py_ssize_t i, j, c, n = self.n, k = self.k, ld = n + k
        cdef const dd* item = self.items + at * self.size
        if not self.deficient.solve(item, self.relative, self.absolute, self.lone):
            return -1
        # A column of a long type must not be dropped under the tolerance of a short one.
        cdef Py_ssize_t rank = self.deficient.s.r
        if self.mixed and not (
            self.deficient.solve(item, self.relative, 0, self.lone) and self.deficient.s.r == rank
        ):
            return -1
        cdef Relations* s = &self.deficient.s
        cdef double* errors = <double*>(self.work + 2) + at
        unit_errors(self.deficient.work, s.r, n, NULL)
        for i in range(n):
            errors[s.order[i] * LANES] = self.deficient.work[2 + i] if i < s.r else NAN
            for j in range(s.d if i < s.r else 0):
                if s.W[i * (s.d + k) + j].hi != 0:
                    errors[s.order[i] * LANES] = NAN
        for i in range(n * k):
            set_lane(self.X + i, at, self.lone[i])
        for c in range(k):
            (<double*>(self.table + RSS * k + c))[at] = self.deficient.rss(item[n * ld + n + c], c)
        (<double*>self.freedom)[at] = s.r
        return s.r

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
