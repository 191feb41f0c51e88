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
cdef class Constrained(ActiveSet):
    """Minimizes ‖Ax − b‖² + ridge, with lower ≤ (x, Nx) ≤ upper, for the responses of a summary.

    Variable v is held multiplied by 2**(powers[v] − the exponent of b).
    """

    cdef const double* given_N
    cdef const double* given_lower
    cdef const double* given_upper
    cdef Gram gram
    cdef const dd* squares
    cdef const dd* ridge
    cdef const int* exponents
    cdef int* powers
    cdef double* units  # 2**(exponents − powers), from the summary's columns to these
    cdef dd* anchor  # the x at which the gradient is known
    cdef double* slopes  # minus that gradient, in three words
    cdef bint rough_pass  # whether the sums of the pass have two words, so that another can gain
    cdef dd* start
    cdef vec* rough  # G in float64, column j divided by G[j, j], and a spare row
    cdef double* reciprocals  # of that diagonal

    cdef int open(self, Py_ssize_t n, constraints) except -1:
        """The `constraints` have to outlive the solver."""
        cdef Py_ssize_t p = len(constraints[0]), all = n + p
        self.given_N = doubles(constraints[0], p * n)
        self.given_lower = doubles(constraints[1], all)
        self.given_upper = doubles(constraints[2], all)
        self.n, self.p = n, p
        self.rough = <vec*>self.zeros((n + 1) * round_up(n, LANES) * sizeof(double))
        self.G = <dd*>self.take(
            (2 * n * all + 5 * n + 4 * all + 1) * sizeof(dd)
            + (9 * n + 3 * all) * sizeof(double) + all * (sizeof(int) + 1)
        )
        self.R = self.G + n * n
        self.N = self.R + n * n
        self.T = self.N + p * n
        self.value = self.T + p * n
        self.descent = self.value + all
        self.direction = self.descent + all
        self.product = self.direction + all
        self.reduced = self.product + all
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
        self.state = <signed char*>(self.powers + all)
        if constraints.like_lawson_hanson:
            self.priorities = <double*>self.take(n * sizeof(double))
        return 0

    cdef void load(
        self, Gram gram, const dd* squares, const int* exponents, const dd* ridge, double epsilon,
    ) noexcept nogil:
        """Scale the summary's columns to lengths near 1, and the rows of N likewise."""
        cdef Py_ssize_t first, i, j, n = self.n
        cdef int top, shift
        cdef bint found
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
        for i in range(self.p):
            top, found = 0, False
            for j in range(n):
                if self.given_N[i * n + j] != 0:
                    shift = ilogb(self.given_N[i * n + j]) - self.powers[j]
                    top, found = max(top, shift) if found else shift, True
            self.powers[n + i] = -top
            for j in range(n):
                shift = -top - self.powers[j]
                self.N[i * n + j] = dd(times_power(self.given_N[i * n + j], shift), 0)

    cdef int solve(self, Outcome out, Py_ssize_t c, const double* sums, bint warm) except -1 nogil:
        """Solve for response c: from the summary, or for a correction from the `sums` of a pass."""
        cdef Py_ssize_t j, v, n = self.n, k = out.k
        cdef int status = SOLVED, exponent = self.exponents[n + c]
        cdef dd rss = round_words(sums + 3 * (n * k + c)) if sums else self.squares[n + c], term
        cdef double base = self.epsilon, moved = 0, wanted, size
        if sums:
            base = TWO_WORD_ERROR if self.rough_pass else THREE_WORD_ERROR
        base *= sqrt(rss.hi)
        warm &= sums != NULL or rss.hi != 0  # From elsewhere, x would only tend to zero.
        self.resuming = sums != NULL and k == 1 and not self.p
        self.role = out.roles + c * (n + self.p)
        for v in range(n + self.p):
            self.lower[v] = times_power(self.given_lower[v], self.powers[v] - exponent)
            self.upper[v] = times_power(self.given_upper[v], self.powers[v] - exponent)
        for j in range(n):
            self.value[j] = times(out.X[j * k + c], 1 / self.units[j]) if warm else dd(0, 0)
            self.anchor[j] = self.value[j] if sums else dd(0, 0)
            self.take_slope(j, c, sums + 3 * (j * k + c) if sums else NULL, out.X[j * k + c])
            self.clip(j)
        if self.smallest * SWEEP_COND > self.largest and not warm:
            self.sweep()

        for attempt in range(MAX_ROUNDS):
            memcpy(self.start, self.value, n * sizeof(dd))
            self.rebuild(attempt == 0 and not sums)
            status = self.find_feasible()
            if status == SOLVED:
                self.synchronize(base)
                status = self.minimize()
            self.remember()
            if status == UNFINISHED or status == INFEASIBLE and not self.exchanges:
                return status
            for j in range(n):
                self.clip(j)
            moved = self.distance(self.start) if self.p else 0
            wanted = goal(&self.value.hi, n, 2, self.norms, &size)
            # A float64 summary is refined in any case, which starts with a fresh tableau.
            if status == SOLVED and (
                ROUND_CONTRACTION * moved <= LAST_DIGIT * size + self.floor or self.epsilon > U
            ):
                break
        if status != SOLVED:
            return status

        # The objective falls by the step times the sum of the descents at its two ends.
        cdef double distance = self.distance(self.anchor)
        for j in range(n):
            term = round_words(self.slopes + 3 * j)
            self.product[j] = add(term, term if self.p else self.descent[j])
        if self.p:  # `descent` lacks the constraints' share.
            self.subtract_curvature(self.direction, self.product)
        rss = add(rss, negate(dot_pairs(self.direction, self.product, n)))
        for j in range(n if self.ridge else 0):
            term = multiply(self.direction[j], add(self.value[j], self.anchor[j]))
            rss = multiply_add(times(self.ridge[j], -self.units[j] ** 2), term, rss)

        cdef double error = self.error_bound(wanted), reach = distance * self.largest
        cdef double drift = ROUND_CONTRACTION * moved
        if not sums:
            reach += sqrt(self.squares[n + c].hi)
        cdef bint over = error <= wanted and drift <= LAST_DIGIT * size + self.floor and (
            self.epsilon * reach * reach <= RSS_ERROR * rss.hi + self.floor ** 2
        )
        if sums and not self.rough_pass:
            over |= not distance < out.table[EXCESS * k + c] / 2 or distance <= self.floor
        out.table[RSS * k + c] = 0 if rss.hi <= self.floor ** 2 else rss.hi
        out.table[SIZE * k + c] = size
        out.table[ERROR * k + c] = error + drift
        out.table[EXCESS * k + c] = distance if sums and not self.rough_pass else INFINITY
        out.table[RSS_EXCESS * k + c] = not over
        self.report(out, c, min(error, SNAP * (size + sqrt(self.squares[n + c].hi))))
        return SOLVED

    cdef inline void clip(self, Py_ssize_t j) noexcept nogil:
        if self.value[j].hi <= self.lower[j] and not self.can_move(j, -1):
            self.value[j] = dd(self.lower[j], 0)
        if self.value[j].hi >= self.upper[j] and not self.can_move(j, 1):
            self.value[j] = dd(self.upper[j], 0)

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

    cdef double distance(self, const dd* origin) noexcept nogil:
        """‖x − origin‖, with the difference left in `direction`."""
        cdef Py_ssize_t j
        for j in range(self.n):
            self.direction[j] = add(self.value[j], negate(origin[j]))
        return self.length(self.direction)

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

    cdef void synchronize(self, double base) noexcept nogil:
        """Compute `descent` afresh at x.

        What the tight constraints hold back can dwarf the rest, so it is moved to their variables
        before the remainder is rounded to two words.
        """
        cdef Py_ssize_t i, j, v, n = self.n
        cdef double total[3]
        cdef double share[3]
        self.noise = base + self.epsilon * self.largest * self.distance(self.anchor)
        self.floor = (16 if self.rough_pass else 4) * U * U * self.largest * self.length(self.value)
        memset(self.descent + n, 0, self.p * sizeof(dd))
        for j in range(n):
            self.descent[j] = round_words(self.slopes + 3 * j)
        for _ in range(2 if self.p else 0):
            self.reduce(self.descent, self.reduced)
            for j in range(n):
                if self.variable[j] >= n:
                    self.descent[self.variable[j]] = self.reduced[j]
            for j in range(n):
                memcpy(total, self.slopes + 3 * j, sizeof(total))
                for i in range(n):
                    v = self.variable[i]
                    if v >= n and self.N[(v - n) * n + j].hi != 0:
                        share[0], share[1], share[2] = -self.descent[v].hi, -self.descent[v].lo, 0
                        add_multiple(total, self.N[(v - n) * n + j], share)
                self.descent[j] = round_words(total)
        self.subtract_curvature(self.direction, self.descent)

    cdef double error_bound(self, double wanted) except? -1 nogil:
        """Bound ‖x − x*‖, from the noise in the gradient and in the tight constraints."""
        cdef Py_ssize_t j
        cdef double offset = 0, smallest = self.smallest, free = smallest
        for j in range(self.n):
            if self.variable[j] >= self.n:
                offset = max(offset, self.lengths[j] * self.weigh_row(self.variable[j] - self.n))
        offset *= 8 * U * U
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

    cdef double weigh_row(self, Py_ssize_t i) noexcept nogil:
        """|N||x| for one constraint."""
        cdef Py_ssize_t j
        cdef double total = 0
        for j in range(self.n):
            total += fabs(self.N[i * self.n + j].hi * self.value[j].hi)
        return total

    cdef void report(self, Outcome out, Py_ssize_t c, double snap) noexcept nogil:
        """Write the results. A variable within `snap` of a bound, or of zero, is put there."""
        cdef Py_ssize_t j, v, n = self.n, k = out.k
        cdef int side, exponent = self.exponents[n + c]
        cdef double slope, near
        cdef double* multipliers = <double*>self.product
        memset(multipliers, 0, (n + self.p) * sizeof(double))
        for j in range(n):
            multipliers[self.variable[j]] = 0 if self.state[j] == FREE else self.reduced[j].hi
        for v in range(n + self.p):
            slope = multipliers[v]
            near = snap if v < n and self.norms[v] else 0
            if v >= n and self.role[v] != TIGHT:
                near = TWO_WORD_ERROR * self.weigh_row(v - n)
            side = -1 if self.room(v, -1).hi <= near else self.room(v, 1).hi <= near
            if self.lower[v] == self.upper[v] or (side < 0 and self.room(v, 1).hi <= near):
                side = 1 if slope > 0 else -1
            out.active[v * k + c] = side
            out.multipliers[v * k + c] = (
                times_power(slope, self.powers[v] + exponent) if slope * side > 0 else 0
            )
            if v < n:
                out.X[v * k + c] = times(self.value[v], self.units[v])
                out.x[v * k + c] = (
                    self.given_lower[v] if side < 0 else self.given_upper[v] if side > 0
                    else 0 if fabs(self.value[v].hi) <= near
                    else times_power(self.value[v].hi, exponent - self.powers[v])
                )
