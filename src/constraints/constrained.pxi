# Constrained least squares from a summary: scaling, the start, error bounds and the results.

ctypedef struct Outcome:
    # The state of k solutions between passes over the rows, and their results.
    Py_ssize_t k
    dd* X  # n × k, scaled as the summary is
    signed char* roles  # k × (n + p)
    # EXCESS holds how far the last pass moved x, or 0 where a lane has left x unsolved. RSS_EXCESS
    # holds whether to go on.
    double* table
    double* x  # n × k, in the user's units
    double* multipliers  # (n + p) × k
    signed char* active  # (n + p) × k


cdef inline word error_of_noise(
    word noise, word rounding, double smallest, double largest,
) noexcept nogil:
    """Bound ‖x − x*‖, given the noise in the gradient and the rounding of Ax."""
    return (constant(noise, 2 * largest / smallest) * noise + rounding) / constant(noise, smallest)


@cython.final
@cython.no_gc
cdef class Constrained(Minimizer):
    """Minimizes ‖Ax − b‖² + ridge, with lower ≤ (x, Nx) ≤ upper, for the responses of a summary."""

    cdef Gram gram
    cdef const dd* squares
    cdef const dd* ridge
    cdef const int* exponents
    cdef double* units  # 2**(exponents − powers), from the summary's columns to these
    cdef vec* rough  # G in float64, column j divided by G[j, j], and a spare row
    cdef double* reciprocals  # of that diagonal

    cdef int open(self, Py_ssize_t n, constraints) except -1:
        """The `constraints` have to outlive the solver."""
        cdef Py_ssize_t count = len(constraints[0]), p = count
        self.given_N = doubles(constraints[0], count * n)
        self.given_lower = doubles(constraints[1], n + count)
        self.given_upper = doubles(constraints[2], n + count)
        self.n, self.row_count, self.permanent, self.equalities = n, count, count, constraints[3]
        if count - self.equalities > n:  # At most n are tight, and each round may add one.
            self.permanent, p = self.equalities, self.equalities + n + MAX_ROUNDS
        cdef Py_ssize_t all = n + p
        self.rough = <vec*>self.zeros((n + 1) * round_up(n, LANES) * sizeof(double))
        self.G = <dd*>self.take(
            (2 * n * all + 5 * n + 5 * all + 1) * sizeof(dd)
            + (9 * n + 3 * all) * sizeof(double) + n * (sizeof(int) + 1) + all
        )
        self.R = self.G + n * n
        self.N = self.R + n * n
        self.T = self.N + p * n
        self.value = self.T + p * n
        self.descent = self.value + all
        self.direction = self.descent + all
        self.product = self.direction + all
        self.multipliers = self.product + all
        self.reduced = self.multipliers + all
        self.by_slot = self.reduced + n
        self.anchor = self.by_slot + n
        self.start = self.anchor + n
        self.u = self.start + n
        self.norms = <double*>(self.u + n + 1)
        self.units = self.norms + n
        self.reciprocals = self.units + n
        self.lengths = self.reciprocals + n
        self.slopes = self.lengths + n
        self.lower = self.slopes + 3 * n
        self.upper = self.lower + all
        self.free = <Py_ssize_t*>(self.upper + all)
        self.variable = self.free + n
        self.basic = self.variable + n
        self.powers = <int*>(self.basic + p)
        self.state = <signed char*>(self.powers + n)
        self.role = self.state + n
        if count:
            self.origin = <Py_ssize_t*>self.take(p * sizeof(Py_ssize_t))
            self.row_powers = <int*>self.take(p * sizeof(int))
            self.shifts = <int*>self.take(n * sizeof(int))
            self.balanced = <dd*>self.take(n * sizeof(dd))
        if constraints.like_lawson_hanson:
            self.priorities = <double*>self.take(n * sizeof(double))
        return 0

    cdef void load(
        self, Gram gram, const dd* squares, const int* exponents, const dd* ridge, double epsilon,
    ) noexcept nogil:
        """Scale the summary's columns to lengths near 1."""
        cdef Py_ssize_t first, i, j, n = self.n
        cdef int shift
        cdef double* rough
        cdef dd entry
        self.gram, self.squares, self.exponents = gram, squares, exponents
        self.ridge, self.epsilon = ridge, epsilon
        for j in range(n):
            entry = add(gram_entry(gram, j, j), ridge[j] if ridge else dd(0, 0))
            shift = ilogb(entry.hi) >> 1 if entry.hi > 0 else 0
            self.powers[j], self.units[j] = exponents[j] + shift, times_power(1, -shift)
            self.G[j * n + j] = times(entry, self.units[j] * self.units[j])
            self.norms[j] = sqrt(self.G[j * n + j].hi)
            self.reciprocals[j] = 1 / self.G[j * n + j].hi
            if self.priorities:
                self.priorities[j] = times_power(1, self.powers[j] - self.powers[0])
        for first from 0 <= first < n by LANES:  # Rows in groups write whole lines of the columns.
            for j in range(first + 1, n):
                for i in range(first, min(j, first + LANES)):
                    entry = times(gram_entry(gram, i, j), self.units[i] * self.units[j])
                    self.G[i * n + j] = self.G[j * n + i] = entry
        for i in range(n):
            rough = <double*>self.rough + i * round_up(n, LANES)
            for j in range(n):
                rough[j] = self.G[i * n + j].hi * self.reciprocals[j]
        if self.row_count:
            self.balance_columns()
        for i in range(self.permanent):
            self.place_row(i, i)
        self.rows_loaded = self.dual_loaded = False

    cdef int solve(self, Outcome out, Py_ssize_t c, const double* sums, bint warm) except -1 nogil:
        """Solve for response c: from the summary, or for a correction from the `sums` of a pass."""
        cdef Py_ssize_t j, n = self.n, k = out.k
        cdef int status, exponent = self.exponents[n + c]
        cdef dd rss = round_words(sums + 3 * (n * k + c)) if sums else self.squares[n + c], term
        cdef double base = self.epsilon, wanted, size
        if sums:
            base = TWO_WORD_ERROR if self.rough_pass else THREE_WORD_ERROR
        self.anchor_rss = rss
        base *= sqrt(rss.hi)
        warm &= sums != NULL or rss.hi != 0  # From elsewhere, x would only tend to zero.
        self.resuming = sums != NULL and k == 1 and not self.row_count
        self.exponent = exponent
        for j in range(n):
            self.lower[j] = times_power(self.given_lower[j], self.powers[j] - exponent)
            self.upper[j] = times_power(self.given_upper[j], self.powers[j] - exponent)
            self.value[j] = times(out.X[j * k + c], 1 / self.units[j]) if warm else dd(0, 0)
            self.anchor[j] = self.value[j] if sums else dd(0, 0)
            self.take_slope(j, c, sums + 3 * (j * k + c) if sums else NULL, out.X[j * k + c])
            self.clip(j)
        if self.smallest * SWEEP_COND > self.largest and self.has_few_rows() and not warm:
            self.sweep()

        cdef signed char* roles = out.roles + c * (n + self.row_count)
        status = self.find_solution(roles, not sums, base)
        if status != SOLVED:
            return status
        wanted = goal(&self.value.hi, n, 2, self.norms, &size)

        cdef double distance = self.distance(self.anchor)
        rss = self.objective()
        for j in range(n if self.ridge else 0):
            term = multiply(self.direction[j], add(self.value[j], self.anchor[j]))
            rss = multiply_add(times(self.ridge[j], -self.units[j] ** 2), term, rss)

        cdef double error = (
            self.error_bound(wanted) if self.polished else self.dual_error_bound(base)
        )
        cdef double drift = ROUND_CONTRACTION * self.moved, reach = distance * self.largest
        if not sums:
            reach += sqrt(self.squares[n + c].hi)
        cdef bint over = error <= wanted and drift <= LAST_DIGIT * size + self.floor and (
            self.epsilon * reach * reach <= RSS_ERROR * rss.hi + self.floor ** 2
        )
        if sums and not self.rough_pass:
            over |= not distance < out.table[EXCESS * k + c] / 2 or distance <= self.floor
            over |= not self.polished  # Another pass would only repeat the dual method.
        out.table[RSS * k + c] = 0 if rss.hi <= self.floor ** 2 else rss.hi
        out.table[SIZE * k + c] = size
        out.table[ERROR * k + c] = error + drift
        out.table[EXCESS * k + c] = distance if sums and not self.rough_pass else INFINITY
        out.table[RSS_EXCESS * k + c] = not over
        self.report(out, c, min(error, SNAP * (size + sqrt(self.squares[n + c].hi))))
        return SOLVED

    cdef double dual_error_bound(self, double base) noexcept nogil:
        """Estimate ‖x − x*‖ without the tableau, and so whatever the condition of the tight rows.

        The Lagrangian is strongly convex, so σ_min²‖x − x*‖² is at most its gradient times
        ‖x − x*‖, plus twice the multipliers times the errors in their constraints.
        """
        cdef Py_ssize_t i, j
        cdef double gap = 0, square = 0, smallest = self.smallest or self.tolerance
        cdef double margin = self.dual.noise + self.dual.relaxed * DATA_ROUNDING * self.balance()
        self.measure_noise(base)
        for j in range(self.n):
            square += self.product[j].hi ** 2 if self.norms[j] else 0
        for i in range(self.dual.q):
            gap += fabs(self.dual.multipliers[i].hi) * margin
        return self.noise_error(smallest) + (sqrt(square) / smallest + sqrt(2 * gap)) / smallest

    cdef void take_slope(self, Py_ssize_t j, Py_ssize_t c, const double* sums, dd x) noexcept nogil:
        cdef double* slope = self.slopes + 3 * j
        cdef dd term
        if sums:
            memcpy(slope, sums, 3 * sizeof(double))
            if self.ridge:
                term = loose_multiply(self.ridge[j], x)
                add_words(slope, -term.hi, -term.lo, 0.0)
        else:
            (<dd*>slope)[0], slope[2] = gram_entry(self.gram, j, self.n + c), 0
        for i in range(3):
            slope[i] *= self.units[j]

    cdef void sweep(self) noexcept nogil:
        """Guess the active bounds, by coordinate descent in float64 until they stop changing.

        The order is shuffled, since a fixed one is very slow when all the columns are correlated.
        """
        cdef Py_ssize_t i, j, v, n = self.n, width = round_up(n, LANES) // LANES
        cdef Py_ssize_t* order = self.free
        cdef double* x = self.lengths
        cdef vec* slope = self.rough + n * width
        cdef double new, step
        cdef bint changed
        cdef uint32_t state = 1
        for j in range(n):
            x[j], order[j], (<double*>slope)[j] = 0, j, self.slopes[3 * j] * self.reciprocals[j]
        for sweep in range(MAX_SWEEPS):
            changed = sweep < LEAST_SWEEPS
            for i in range(n):
                v = i + (<uint64_t>next_random(&state) * (n - i) >> 32)
                j, order[v] = order[v], order[i]
                order[i] = j
                new = lesser(greater(x[j] + (<double*>slope)[j], self.lower[j]), self.upper[j])
                changed |= ((self.lower[j] < new) & (new < self.upper[j])) != (
                    (self.lower[j] < x[j]) & (x[j] < self.upper[j])
                )
                step, x[j] = x[j] - new, new
                for v in range(width if width < 4 or step else 0):
                    slope[v] = vfma(splat(step), self.rough[j * width + v], slope[v])
            if not changed:
                break
        for j in range(n):
            self.value[j] = dd(x[j], 0)

    cdef double error_bound(self, double wanted) except? -1 nogil:
        """Bound ‖x − x*‖, from the noise in the gradient and in the tight constraints."""
        cdef Py_ssize_t j
        cdef double offset = 0, smallest = self.smallest, free = smallest
        for j in range(self.n):
            if self.variable[j] >= self.n:
                offset = max(offset, self.lengths[j] * self.sum_terms(self.variable[j]))
        offset = 8 * U * U * offset + self.violation
        if self.f == 0 and self.is_held(self.noise):
            return offset
        cdef bint loose = self.epsilon < U and not (self.p or self.noise_error(smallest) <= wanted)
        if loose or not (smallest and offset * self.largest <= wanted * smallest / 2):
            free = self.smallest_free()
            smallest = smallest or free
        # Columns that are certain to stay on their bounds play no part in the error.
        if loose and self.is_held(self.noise + self.largest ** 2 * self.noise_error(free)):
            smallest = max(smallest, free / 2)
        return self.noise_error(smallest) + offset * self.largest / free

    cdef inline double noise_error(self, double smallest) noexcept nogil:
        return error_of_noise(self.noise, self.n * self.floor, smallest, self.largest)

    cdef bint is_held(self, double noise) noexcept nogil:
        """Whether every fixed slot is pressed against its bound by more than `noise`."""
        cdef Py_ssize_t j
        cdef bint held = True
        for j in range(self.n):
            if self.state[j] != FREE:
                held &= fabs(self.reduced[j].hi) > noise * self.lengths[j]
                held &= not self.can_move(self.variable[j], self.reduced[j].hi)
        return held

    cdef void report(self, Outcome out, Py_ssize_t c, double snap) noexcept nogil:
        """Write the results. A variable within `snap` of a bound, or of zero, is put there."""
        cdef Py_ssize_t i, v, at, n = self.n, k = out.k
        cdef int side, power, exponent = self.exponents[n + c]
        cdef double slope, near
        if not self.has_few_rows():
            self.set_ceilings()
            self.balance()
            self.rows.mark_active(self.balanced, out.active + n * k + c, k)
            for i in range(self.row_count):
                out.multipliers[(n + i) * k + c] = 0
        for v in range(n + self.p):
            at = v if v < n else n + self.origin[v - n]
            power = self.powers[v] if v < n else self.row_powers[v - n]
            slope, near = self.multipliers[v].hi, 0
            if v < n and self.norms[v]:
                near = times_power(snap, -self.shifts[v]) if self.row_count else snap
            if v >= n and self.role[v] != TIGHT:
                near = TWO_WORD_ERROR * self.sum_terms(v)
            side = -1 if self.room(v, -1).hi <= near else self.room(v, 1).hi <= near
            if self.lower[v] == self.upper[v] or (side < 0 and self.room(v, 1).hi <= near):
                side = 1 if slope > 0 else -1
            out.active[at * k + c] = side
            out.multipliers[at * k + c] = (
                times_power(slope, power + exponent) if slope * side > 0 else 0
            )
            if v < n:
                out.X[v * k + c] = times(self.value[v], self.units[v])
                out.x[v * k + c] = (
                    self.given_lower[v] if side < 0 else self.given_upper[v] if side > 0
                    else 0 if fabs(self.value[v].hi) <= near
                    else times_power(self.value[v].hi, exponent - self.powers[v])
                )
