# Regressions from a stream of items, one in each vector lane.

cdef enum:
    # The rows of a table of statistics for k responses.
    SIGMA, R_SQUARED, STATISTICS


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
    and σ_max are replaced by bounds.
    """
    cdef word* norms = work + 2
    cdef word* T = norms + step
    cdef word* variances = T + n * n
    cdef word entry, freedom = constant(T[0], n)
    cdef Py_ssize_t i, j, last
    invert_triangle(T, n)
    work[0] = constant(T[0], 0)
    for i in range(n):
        variances[i] = dot(T + i * n + i, T + i * n + i, n - i)
        work[0] = work[0] + variances[i]
        for j in range(n if ridge else 0):  # H − H·ridge·H, for H = (G + ridge)⁻¹
            last = max(i, j)
            entry = dot(T + i * n + last, T + j * n + last, n - last) / norms[j]
            variances[i] = variances[i] - constant(entry, ridge[j].hi) * entry * entry
            if i == j:
                freedom = freedom - constant(entry, ridge[j].hi) * entry / norms[j]
    for i in range(n):
        norms[i] = root(greater(variances[i], constant(T[0], 0))) / norms[i]
    work[0], work[1] = constant(T[0], 1) / root(work[0]), constant(T[0], sqrt(n))
    return freedom


@cython.final
cdef class Batch(Scratch):
    """Fits items as they are pushed, LANES at a time. A rank of −1 leaves one to the ladder."""

    cdef Py_ssize_t n, k, free, size, least, waiting
    cdef Py_ssize_t targets[LANES]
    cdef double relative, absolute
    cdef const dd* ridge
    cdef const Py_ssize_t[::1] counts
    cdef double[:, :, ::1] params, stderr, statistics
    cdef Py_ssize_t[::1] ranks
    cdef object penalty
    cdef dd* items
    cdef ddv* G
    cdef ddv* X
    cdef vec* work
    cdef vec* table
    cdef Deficient deficient

    def __init__(self, options, Py_ssize_t least, counts, params, stderr, statistics, ranks):
        """Items with fewer than `least` rows, by `counts`, get NaN and rank 0."""
        cdef const double[:, ::1] ridge = options.ridge
        self.counts, self.ranks, self.least = counts, ranks, least
        self.params, self.stderr, self.statistics = params, stderr, statistics
        cdef Py_ssize_t n = self.params.shape[1], k = self.params.shape[2]
        self.n, self.k, self.free, self.size = n, k, options.free, (n + 1) * (n + k)
        self.relative, self.absolute = options.tolerance.relative, options.tolerance.most
        if ridge is not None:
            self.penalty, self.ridge = ridge, <dd*>&ridge[0, 0]
        self.items = <dd*>self.zeros((LANES * self.size + LANES) * sizeof(dd))
        self.G = <ddv*>self.take((self.size + n * k) * sizeof(ddv))
        self.X = self.G + self.size
        self.work = <vec*>self.zeros((n * n + 4 * n + 2 + TABLE_ROWS * k) * sizeof(vec))
        self.table = self.work + n * n + 4 * n + 2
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
                self.statistics[SIGMA, target, c] = self.statistics[R_SQUARED, target, c] = NAN
                for j in range(self.n):
                    self.params[target, j, c] = self.stderr[target, j, c] = NAN
            return 0
        self.targets[self.waiting] = target
        self.waiting += 1
        return self.flush() if self.waiting == LANES else 0

    cdef int flush(self) except -1 nogil:
        cdef Py_ssize_t i, j, c, n = self.n, k = self.k, ld = n + k
        cdef Panel panel = Panel(
            <char*>self.items, <char*>(self.items + LANES * self.size + LANES), cnp.NPY_DOUBLE,
            2 * self.size, self.size * sizeof(dd), sizeof(double), 0,
        )
        pack(&panel, panel.data, LANES, Block(<vec*>self.G, NULL, 1, 1, False), NULL)
        solve_gram(
            self.G, n, k, self.G + n * ld + n, self.ridge, self.X, self.work, self.table, False
        )
        cdef vec freedom = unit_errors(self.work, n, n, self.ridge)
        cdef double* work = <double*>self.work
        cdef dd* item
        for i in range(self.waiting):
            item = self.items + i * self.size
            self.ranks[self.targets[i]] = -1
            if not self.is_in_range(item):
                continue
            if not work[i] > max(self.relative * work[LANES + i], self.absolute):
                if not self.ridge:
                    self.fit_deficient(item, self.targets[i])
                continue
            self.ranks[self.targets[i]] = n
            for c in range(k):
                self.report(
                    self.targets[i], c, item, (<double*>self.table)[(RSS * k + c) * LANES + i],
                    lane(freedom, i), <double*>(self.X + c) + i, 2 * k * LANES,
                    work + 2 * LANES + i, LANES,
                )
        self.waiting = 0
        return 0

    cdef inline bint is_in_range(self, const dd* item) noexcept nogil:
        cdef const dd* squares = item + self.n * (self.n + self.k)
        cdef bint good = isfinite(item.hi)
        cdef Py_ssize_t j
        for j in range(self.n + self.k):
            good &= squares[j].hi == 0 or SMALLEST_SQUARE < squares[j].hi < LARGEST_SQUARE
        return good

    cdef inline void report(
        self, Py_ssize_t target, Py_ssize_t c, const dd* item, double rss, double freedom,
        const double* x, Py_ssize_t x_step, const double* errors, Py_ssize_t step,
    ) noexcept nogil:
        cdef Py_ssize_t j, n = self.n
        cdef double left = self.counts[target] - freedom
        cdef double sigma = sqrt(rss / left) if left > 0 else NAN
        cdef dd mean, total = item[n * (n + self.k) + n + c]
        cdef double noise = TWO_WORD_ERROR * total.hi
        if self.free:
            mean = multiply(item[n + c], reciprocal(item[0]))
            total = multiply_add(negate(item[n + c]), mean, total)
        self.statistics[SIGMA, target, c] = sigma
        self.statistics[R_SQUARED, target, c] = 1 - rss / total.hi if total.hi > noise else NAN
        for j in range(n):
            self.params[target, j, c] = x[j * x_step]
            self.stderr[target, j, c] = sigma * errors[j * step]

    cdef int fit_deficient(self, const dd* item, Py_ssize_t target) except -1 nogil:
        """Coefficients that take part in a relation cannot be estimated, and get no error."""
        cdef Py_ssize_t i, j, c, n = self.n, k = self.k, ld = n + k
        cdef dd* X = <dd*>self.G  # The lanes are done with it.
        if not self.deficient.solve(item, self.relative, self.absolute, X):
            return 0
        cdef Relations* s = &self.deficient.s
        cdef double* errors = self.deficient.lengths
        cdef double rss
        unit_errors(self.deficient.work, s.r, n, NULL)
        for i in range(n):
            errors[s.order[i]] = self.deficient.work[2 + i] if i < s.r else NAN
            for j in range(s.d if i < s.r else 0):
                if s.W[i * (s.d + k) + j].hi != 0:
                    errors[s.order[i]] = NAN
        self.ranks[target] = s.r
        for c in range(k):
            rss = self.deficient.rss(item[n * ld + n + c], c)
            self.report(target, c, item, rss, s.r, &X[c].hi, 2 * k, errors, 1)
        return 0

    def fit_segments(self, chunk, const Py_ssize_t[::1] starts, Py_ssize_t first):
        """Fit rows starts[s] to starts[s + 1] of a chunk as result first + s."""
        cdef Reader reader = read(chunk, np.zeros(self.n + self.k, np.intc))
        cdef Py_ssize_t s
        with nogil:
            for s in range(starts.shape[0] - 1):
                summarize_item(reader, starts[s], starts[s + 1], self.n, self.next_item())
                self.push(first + s)
            self.flush()
