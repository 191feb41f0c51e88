# Many responses under bounds alone, one in each vector lane, by block principal pivoting (Júdice
# and Pires 1994). That may cycle, so a lane counts only if it is clearly optimal.

@cython.final
cdef class LaneBounds(Scratch):
    cdef Constrained problem  # loaded, unscaled and of full rank
    cdef Py_ssize_t n
    cdef ddv* H  # n × (n + 1): G with the fixed variables uncoupled, and the descent of the others
    cdef ddv* slopes  # Aᵀb
    cdef ddv* x
    cdef ddv* descent
    cdef vec* free  # 1 or 0
    cdef double* lower
    cdef double* upper

    cdef int open(self, Constrained problem) except -1:
        cdef Py_ssize_t j, n = problem.n
        self.problem, self.n = problem, n
        self.H = <ddv*>self.take(n * ((n + 4) * sizeof(ddv) + sizeof(vec) + 2 * sizeof(double)))
        self.slopes = self.H + n * (n + 1)
        self.x = self.slopes + n
        self.descent = self.x + n
        self.free = <vec*>(self.descent + n)
        self.lower = <double*>(self.free + n)
        self.upper = self.lower + n
        for j in range(n):
            self.lower[j] = problem.given_lower[j] / problem.units[j]
            self.upper[j] = problem.given_upper[j] / problem.units[j]
        return 0

    cdef inline vec clip(self, Py_ssize_t j, vec x) noexcept nogil:
        return lesser(greater(x, splat(self.lower[j])), splat(self.upper[j]))

    cdef inline vec room(self, Py_ssize_t j, vec x) noexcept nogil:
        return lesser(x - splat(self.lower[j]), splat(self.upper[j]) - x)

    cdef inline vec inward(self, Py_ssize_t j) noexcept nogil:
        """The descent that leads a fixed variable off its bound; −∞ if it is pinned."""
        cdef vec slope = self.descent[j].hi
        if self.lower[j] == self.upper[j]:
            return splat(-INFINITY)
        return slope - vkeep(slope + slope, self.x[j].hi - splat(self.lower[j]))

    cdef void start(self, Py_ssize_t first) noexcept nogil:
        """Load the responses from `first` on, and guess as `Constrained.sweep` does."""
        cdef Py_ssize_t i, j, n = self.n
        cdef const double* row
        cdef vec* slope = self.free
        cdef vec new, step
        for j in range(n):
            for i in range(LANES):
                set_lane(self.slopes + j, i, times(
                    gram_entry(self.problem.gram, j, n + first + i), self.problem.units[j]
                ))
            self.x[j] = spread(dd(0, 0))
            slope[j] = self.slopes[j].hi * splat(self.problem.reciprocals[j])
        for _ in range(LANE_SWEEPS):
            for j in range(n):
                new = self.clip(j, self.x[j].hi + slope[j])
                step, self.x[j].hi = self.x[j].hi - new, new
                row = <double*>self.problem.rough + j * round_up(n, LANES)
                for i in range(n):
                    slope[i] = vfma(step, splat(row[i]), slope[i])
        for j in range(n):
            self.free[j] = is_positive(self.room(j, self.x[j].hi))

    cdef void synchronize(self) noexcept nogil:
        cdef Py_ssize_t i, j, n = self.n
        cdef const dd* G = self.problem.G
        cdef ddv* d = self.descent
        cdef ddv x
        memcpy(d, self.slopes, n * sizeof(ddv))
        for j in range(n):
            x = negate(self.x[j])
            for i in range(n):
                d[i] = loose_add(d[i], loose_multiply(spread(G[j * n + i]), x))
        for i in range(n):
            d[i].hi = two_sum(d[i].hi, d[i].lo, &d[i].lo)

    cdef int minimize(self) except -1 nogil:
        """Minimize over the free variables, whatever their bounds."""
        cdef Py_ssize_t i, j, n = self.n, ld = n + 1
        cdef const dd* G = self.problem.G
        cdef ddv* H = self.H
        self.synchronize()
        for i in range(n):
            H[i * ld + i] = spread(G[i * n + i])
            for j in range(i + 1, n):
                H[i * ld + j] = keep(spread(G[i * n + j]), self.free[i] * self.free[j])
            H[i * ld + n] = keep(self.descent[i], self.free[i])
        factorize(H, n, ld, ld, NULL)
        substitute(H, n, ld, H + n, 1, ld, False)
        for j in range(n):
            self.x[j] = add(self.x[j], H[j * ld + n])
        self.synchronize()
        return 0

    cdef bint exchange(self, bint eager) noexcept nogil:
        """Fix the variables beyond their bounds, and free those that would leave theirs.

        Unless `eager`, a lane does the second only without the first. Returns whether any changed.
        """
        cdef Py_ssize_t j
        cdef vec outside = splat(0), changes = splat(0), leaving, freed
        for j in range(self.n):
            outside = outside + is_positive(-self.room(j, self.x[j].hi))
        for j in range(self.n):
            leaving = is_positive(-self.room(j, self.x[j].hi))
            freed = (splat(1) - self.free[j]) * is_positive(self.inward(j))
            freed = freed if eager else freed - vkeep(freed, outside)
            self.x[j] = ddv(self.clip(j, self.x[j].hi), vkeep(self.x[j].lo, splat(1) - leaving))
            self.free[j] = self.free[j] + freed - leaving
            changes = changes + freed + leaving
        return vsum(changes) != 0

    cdef int solve(self, Outcome out, Py_ssize_t first) except -1 nogil:
        """Write the results from response `first` on; return how many of them stand."""
        self.start(first)
        for attempt in range(LANE_ROUNDS):
            self.minimize()
            if attempt == LANE_ROUNDS - 1 or not self.exchange(attempt < EAGER_ROUNDS):
                break
        return <int>vsum(self.report(out, first))

    cdef vec report(self, Outcome out, Py_ssize_t first) noexcept nogil:
        """As the end of `Constrained.solve`, but EXCESS and the result are 0 where in doubt."""
        cdef Py_ssize_t i, j, at, n = self.n, k = out.k
        cdef const dd* ridge = self.problem.ridge
        cdef double epsilon = self.problem.epsilon, largest = self.problem.largest, unit
        cdef vec* norms = <vec*>self.H
        cdef vec size, wanted, reach, error, gap, free, fixed, high
        cdef vec clear = splat(1), count = splat(0)
        cdef ddv rss, x
        for i in range(LANES):
            set_lane(&rss, i, self.problem.squares[n + first + i])
        for j in range(n):
            norms[j] = splat(self.problem.norms[j])
        wanted = goal(&self.x.hi, n, 2, norms, &size)
        reach = vsqrt(rss.hi) + splat(largest) * size
        error = error_of_noise(
            splat(epsilon) * reach, splat(4 * n * U * U * largest) * size, self.problem.smallest,
            largest,
        )
        for j in range(n):
            x, unit, at = self.x[j], self.problem.units[j], j * k + first
            rss = multiply_add(negate(x), add(self.slopes[j], self.descent[j]), rss)
            if ridge:
                rss = multiply_add(multiply(spread(times(ridge[j], -unit * unit)), x), x, rss)
            free, fixed, count = self.free[j], splat(1) - self.free[j], count + self.free[j]
            gap = lesser(self.room(j, x.hi) - splat(4 * U) * vabs(x.hi), vabs(x.hi))
            clear = clear * is_positive(
                vkeep(gap - error, free)
                - vkeep(self.inward(j) + splat(4 * largest * largest) * error, fixed)
            )
            high = fixed * is_positive(self.descent[j].hi)
            vstore(out.x + at, (
                vkeep(x.hi * splat(unit), free) + vkeep(splat(self.problem.given_upper[j]), high)
                + vkeep(splat(self.problem.given_lower[j]), fixed - high)
            ))
            vstore(out.multipliers + at, vkeep(self.descent[j].hi * splat(1 / unit), fixed))
            for i in range(LANES):
                out.X[at + i] = times(dd(lane(x.hi, i), lane(x.lo, i)), unit)
                out.active[at + i] = <signed char>lane(high + high - fixed, i)
        error, clear = vkeep(error, count), clear * is_positive(splat(LARGEST_SQUARE) - size)
        vstore(out.table + RSS * k + first, greater(rss.hi, splat(0)))
        vstore(out.table + SIZE * k + first, size)
        vstore(out.table + ERROR * k + first, error)
        vstore(out.table + EXCESS * k + first, vkeep(splat(INFINITY), clear))
        vstore(out.table + RSS_EXCESS * k + first, is_positive(greater(
            error - wanted, splat(epsilon / RSS_ERROR) * reach * reach - rss.hi
        )))
        return clear


cdef Py_ssize_t solve_in_lanes(
    Constrained problem, Outcome out, Py_ssize_t first, Py_ssize_t count,
) except -1 with gil:
    """Try some leading ones of `count` responses, if the problem suits; return how many."""
    cdef Py_ssize_t tried = 0
    cdef int j
    if not (0 < problem.n <= LANE_VARIABLES and problem.smallest and problem.epsilon < U):
        return 0
    if problem.row_count or any([problem.exponents[j] for j in range(problem.n)]):
        return 0
    cdef LaneBounds lanes = LaneBounds.__new__(LaneBounds)
    lanes.open(problem)
    with nogil:
        while tried + LANES <= count:
            tried += LANES
            if 2 * lanes.solve(out, first + tried - LANES) < LANES:
                break  # The others would fare no better.
    return tried
