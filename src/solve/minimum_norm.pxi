# The solution of least norm, given the relations A[:, dropped] = A[:, kept]·W of scaled columns.
#
# With x split into independent entries y and dependent ones z, the fit fixes y + Tz = c, and the
# least norm has (I + TTᵀ)y = c and z = Tᵀy. That is accurate in any units once entries have been
# exchanged between y and z until none of T exceeds 2 in the user's units.
#
# In those units the entries of c may span more than the range of float64. They are solved for in
# bands of magnitude, from the greatest down, and what each band leaves is formed in scaled terms.

ctypedef struct Relations:
    # W is r × (d + k): the relations, then the solutions that use the kept columns alone.
    Py_ssize_t r, d, k
    const dd* W
    const Py_ssize_t* order  # the kept columns, then the dropped ones
    const int* exponents
    Py_ssize_t free  # This many leading columns of A are left out of the norm.
    double noise  # A tableau entry that cancels to this share is zero.
    # Scratch, left holding the tableau.
    Py_ssize_t count  # of kept columns that take part
    dd* scaled  # [T c] for the scaled columns, count × (d + k)
    dd* T  # the same with T in the user's units; one array may serve if the exponents are equal
    dd* S  # count² + count + d
    Py_ssize_t* rows
    Py_ssize_t* columns


cdef int exchange_relations(Relations* s) except -1 nogil:
    """Set up the scaled tableau [T c], and pivot on its largest entry until none reaches 2."""
    cdef Py_ssize_t i, j, p = 0, q = 0, ld = s.d + s.k
    cdef int size, most = 1
    cdef double work = 0
    s.count = 0
    memcpy(s.columns, s.order + s.r, s.d * sizeof(Py_ssize_t))
    for i in range(s.r):
        for j in range(s.d if s.order[i] >= s.free else 0):
            if s.W[i * ld + j].hi != 0:
                memcpy(s.scaled + s.count * ld, s.W + i * ld, ld * sizeof(dd))
                s.rows[s.count] = s.order[i]
                s.count += 1
                break
    while most > 0:
        most = 0
        for i in range(s.count):
            for j in range(s.d):
                size = binade(s.scaled[i * ld + j].hi) + s.exponents[s.columns[j]]
                if size - s.exponents[s.rows[i]] > most:
                    p, q, most = i, j, size - s.exponents[s.rows[i]]
        if most > 0:
            pivot_matrix(s.scaled, s.count, ld, p, q, s.noise, 1)
            s.rows[p], s.columns[q] = s.columns[q], s.rows[p]
            poll(&work, s.count * ld)
    for i in range(s.count):
        for j in range(s.d):
            size = s.exponents[s.columns[j]] - s.exponents[s.rows[i]]
            s.T[i * ld + j] = shifted(s.scaled[i * ld + j], size)
    return 0


cdef int solve_band(Relations* s, Py_ssize_t c, dd* X) except -1 nogil:
    """Add to column c of X the solution for the greatest entries of c; return whether any are left.

    S holds the factor of I + TTᵀ. Rows within NORM_BAND_BITS of the greatest are finished. The
    others may have lost terms to underflow, and keep their residual c − y − Tz for the next band.
    """
    cdef Py_ssize_t i, j, count = s.count, d = s.d, ld = d + s.k
    cdef dd* target = s.scaled + d + c
    cdef dd* y = s.S + count * count
    cdef dd* z = y + count
    cdef int size, shift = binade(0)
    cdef bint left = False
    for i in range(count):
        shift = max(shift, binade(target[i * ld].hi) - s.exponents[s.rows[i]])
    for i in range(count):
        y[i] = shifted(target[i * ld], -s.exponents[s.rows[i]] - shift)
    substitute(s.S, count, count, y, 1, 1, True)
    substitute(s.S, count, count, y, 1, 1, False)
    memset(z, 0, d * sizeof(dd))
    subtract_rows(z, d, y, 1, s.T, ld, count)
    for j in range(d):
        z[j] = shifted(negate(z[j]), s.exponents[s.columns[j]] + shift)
        X[s.columns[j] * s.k + c] = add(X[s.columns[j] * s.k + c], z[j])
    for i in range(count):
        size = max(binade(y[i].hi), binade(target[i * ld].hi) - s.exponents[s.rows[i]] - shift)
        y[i] = shifted(y[i], s.exponents[s.rows[i]] + shift)
        X[s.rows[i] * s.k + c] = add(X[s.rows[i] * s.k + c], y[i])
        if size > -NORM_BAND_BITS:
            target[i * ld] = dd(0, 0)
        else:
            y[i] = add(y[i], dot_pairs(s.scaled + i * ld, z, d))
            target[i * ld] = add(target[i * ld], negate(y[i]))
            left |= target[i * ld].hi != 0
    return left


cdef int least_norm(Relations* s, dd* X) except -1 nogil:
    """Set X, (r + d) × k, to the scaled solutions of least norm."""
    exchange_relations(s)
    cdef Py_ssize_t i, j, c, count = s.count, d = s.d, k = s.k, ld = d + k
    cdef dd* z = s.S + count * count + count
    cdef double work = 0
    for i in range(count):
        for j in range(i, count):
            s.S[i * count + j] = add(dot_pairs(s.T + i * ld, s.T + j * ld, d), dd(i == j, 0))
        poll(&work, count * d)
    factorize(s.S, count, count, count, NULL)
    memset(X, 0, (s.r + d) * k * sizeof(dd))
    for c in range(k):
        for _ in range(NORM_BANDS):
            if not solve_band(s, c, X):
                break
        # The kept entries follow from the dropped ones, so the fit is right whatever underflowed.
        for j in range(d):
            z[j] = X[s.order[s.r + j] * k + c]
        for i in range(s.r):
            X[s.order[i] * k + c] = add(s.W[i * ld + d + c], negate(dot_pairs(s.W + i * ld, z, d)))
        poll(&work, s.r * (s.r + 2 * d))
    return 0


def minimum_norm(
    const double[:, :, ::1] W, const Py_ssize_t[::1] order, const int[::1] exponents,
    Py_ssize_t free, double noise,
):
    """Return the solutions of least norm, and the tableau T with its rows and columns."""
    cdef Py_ssize_t r = W.shape[0], d = order.shape[0] - r, k = W.shape[1] - d
    cdef double[:, :, ::1] X = np.empty((r + d, max(k, 1), 2)), T = np.empty_like(W)
    cdef double[:, :, ::1] scaled = np.empty_like(W)
    cdef double[::1] S = np.empty(2 * (r * r + r + d))
    cdef Py_ssize_t[::1] rows = np.empty(r, np.intp), columns = np.empty(d, np.intp)
    cdef Relations s = Relations(
        r, d, k, <dd*>&W[0, 0, 0], &order[0], &exponents[0], free, noise, 0,
        <dd*>&scaled[0, 0, 0], <dd*>&T[0, 0, 0], <dd*>&S[0], &rows[0], &columns[0],
    )
    with nogil:
        least_norm(&s, <dd*>&X[0, 0, 0])
    return X.base[:, :k], T.base[:s.count, :d, 0], rows.base[:s.count], columns.base


@cython.final
@cython.no_gc
cdef class Deficient(Scratch):
    """The rank-deficient rung for small unscaled summaries, when nothing about them is in doubt."""

    cdef Relations s
    cdef Py_ssize_t n
    cdef dd* R  # n × (n + k), the factor with its columns in `order`
    cdef Py_ssize_t* order
    cdef double* work  # as `factor_gram` leaves it, for the kept columns
    cdef double* lengths
    cdef double least  # the least nonzero entry of W, with unit columns
    cdef double* pruned  # for each relation, the square of what terms taken for zeros added to it

    cdef int open(self, Py_ssize_t n, Py_ssize_t k, Py_ssize_t free) except -1:
        self.n = n
        self.R = <dd*>self.take(
            (3 * n * (n + k) + n * n + n) * sizeof(dd) + (n * n + 9 * n + 2) * sizeof(double)
        )
        self.s.W = self.R + n * (n + k)
        self.s.scaled = self.s.T = self.R + 2 * n * (n + k)
        self.s.S = self.s.T + n * (n + k)
        self.work = <double*>(self.s.S + n * n + n)
        self.lengths = self.work + n * n + 4 * n + 2
        self.pruned = self.lengths + n
        self.s.order = self.order = <Py_ssize_t*>(self.pruned + n)
        self.s.rows, self.s.columns = self.order + n, self.order + 2 * n
        self.s.exponents = <int*>self.zeros(n * sizeof(int))
        self.s.k, self.s.free, self.s.noise = k, free, CANCELLATION
        return 0

    cdef int solve(self, const dd* G, double relative, double absolute, dd* X) except -1 nogil:
        """Set X to the solutions of least norm, or return False.

        The pivots must show a clear gap at the tolerance, and so must the terms of the relations at
        NEGLIGIBLE_TERM, below which they are taken for zeros.
        """
        cdef Py_ssize_t i, j, n = self.n, ld = n + self.s.k, r
        cdef double* norms = self.work + 2
        cdef double left = 0, tolerance = max(relative, absolute)
        cdef Pivoting pivoting = Pivoting(self.order, self.lengths, tolerance * tolerance)
        cdef dd* W = <dd*>self.s.W
        memcpy(self.R, G, n * ld * sizeof(dd))
        for j in range(n):
            self.order[j], self.lengths[j] = j, G[j * ld + j].hi
        self.s.r = r = factorize(self.R, n, ld, ld, &pivoting)
        self.s.d = n - r
        for j in range(n):
            norms[j] = sqrt(self.lengths[j])
            if j >= r and norms[j]:
                left += fabs(self.R[j * ld + j].hi) / self.lengths[j]
        if not (0 < r < n and left < tolerance ** 2) or (self.s.free and self.order[0] != 0):
            return False
        unit_triangle(&self.R.hi, r, r, ld, norms, norms + n)
        estimate_extremes(norms + n, r, r, norms + n + r * r, &self.work[0], &self.work[1])
        if not has_full_rank(self.work[0], sqrt(n), relative, absolute):
            return False
        if not has_gap(self.work[0], sqrt(left)):
            return False
        for i in range(r):
            memcpy(W + i * (ld - r), self.R + i * ld + r, (ld - r) * sizeof(dd))
        substitute(self.R, r, ld, W, ld - r, ld - r, False)
        self.least = INFINITY
        for j in range(n - r):
            self.prune(j)
        if not self.least * self.work[0] > RANK_MARGIN * tolerance:
            return False
        least_norm(&self.s, X)
        return True

    cdef void prune(self, Py_ssize_t j) noexcept nogil:
        """Zero the negligible terms of relation j. Those that are zeros anyway do not count."""
        cdef Py_ssize_t i, r = self.s.r, ld = self.s.d + self.s.k
        cdef const double* norms = self.work + 2
        cdef double* T = self.work + 2 + self.n
        cdef double* terms = T + r * r
        cdef dd* W = <dd*>self.s.W + j
        for i in range(r):
            terms[i] = W[i * ld].hi * norms[i] / norms[r + j] if norms[r + j] else 0
            if fabs(terms[i]) > NEGLIGIBLE_TERM:
                self.least, terms[i] = min(self.least, fabs(terms[i])), 0
            else:
                W[i * ld] = dd(0, 0)
        self.pruned[j] = 0
        for i in range(r if dot(terms, terms, r) > EXACT_ZERO ** 2 else 0):
            self.pruned[j] += dot(T + i * r + i, terms + i, r - i) ** 2

    cdef double rss(self, dd square, Py_ssize_t c) noexcept nogil:
        """That of response c on the kept columns, given its sum of squares."""
        cdef Py_ssize_t i
        cdef dd z
        for i in range(self.s.r):
            z = self.R[i * (self.n + self.s.k) + self.n + c]
            square = multiply_add(negate(z), z, square)
        return max(square.hi, 0)

    cdef double row_cond(self) except? -1 nogil:
        """Estimate σ_max/σ_min of a wide matrix with unit columns, from RRᵀ. Spends the scratch."""
        cdef Py_ssize_t i, j, r = self.s.r, n = self.n
        cdef double* T = <double*>self.s.T
        cdef double* norms = self.work + 2
        for j in range(n):
            norms[j] = sqrt(self.lengths[j]) or 1
        memset(T, 0, r * n * sizeof(double))
        unit_triangle(&self.R.hi, r, n, n + self.s.k, norms, T)
        for i in range(r):
            for j in range(i, r):
                self.s.S[i * r + j] = dd(dot(T + i * n + j, T + j * n + j, n - j), 0)
        for j in range(r):
            norms[j] = sqrt(self.s.S[0].hi)
        factorize(self.s.S, r, r, r, NULL)
        unit_triangle(&self.s.S.hi, r, r, r, norms, T)
        estimate_extremes(T, r, r, norms, &self.work[0], &self.work[1])
        return self.work[1] / self.work[0]
