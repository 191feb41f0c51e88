# The dual active-set method (Goldfarb and Idnani 1983), in double-double.
#
# Shape constraints put thousands of rows through one point, where a primal method stalls. This one
# starts from the free fit, enforces one violated constraint after another, and lets go of those
# whose multipliers fall to zero. The objective rises with each, so no set of constraints returns.
#
# With H the Hessian and B the normals of the q active constraints, it keeps K and a triangle S with
# KHKᵀ = I and KB = [S; 0]. Both change only by orthogonal transformations, so the optimality
# conditions hold to rounding even where B is singular to working precision, as for Gaussian bumps.

ctypedef struct Halfspace:
    # sign·(variable) ≤ limit, where the variables are x and then Nx.
    Py_ssize_t variable
    double sign, limit


@cython.final
@cython.no_gc
cdef class DualActiveSet(Scratch):
    cdef ConstraintRows rows
    cdef Py_ssize_t n, q, rank, equalities
    cdef dd* pivoted  # the pivoted Cholesky factor of a singular H
    cdef Py_ssize_t* order  # of its columns
    cdef dd* inverse_factor  # K for q = 0
    cdef double inverse_norm  # its largest entry
    cdef dd* K  # n × n, above a row of zeros
    cdef dd* S  # (n + 1) × (n + 1). Its first q diagonal entries are held as reciprocals.
    cdef Halfspace* active  # and behind them the one that is entering, whose column S has too
    cdef dd* multipliers
    cdef dd* shares  # of the active normals in the entering one
    cdef dd* x
    cdef dd* normal
    cdef dd* spare
    cdef double* lower  # The bounds of x, like the ceilings of the rows, are infinite while active.
    cdef double* upper
    cdef double noise  # in x
    cdef double gradient_size  # about the largest that the gradient can be
    cdef bint relaxed  # whether the ceilings allow for the rounding of the rows
    cdef double work

    cdef int open(self, ConstraintRows rows, Py_ssize_t equalities) except -1:
        cdef Py_ssize_t n = rows.n
        self.rows, self.n, self.equalities = rows, n, equalities
        self.pivoted = <dd*>self.take(n * n * sizeof(dd))
        self.order = <Py_ssize_t*>self.take(n * sizeof(Py_ssize_t))
        self.inverse_factor = <dd*>self.take(n * n * sizeof(dd))
        self.K = <dd*>self.zeros((n + 1) * n * sizeof(dd))
        self.S = <dd*>self.take((n + 1) * (n + 1) * sizeof(dd))
        self.active = <Halfspace*>self.take((n + 1) * sizeof(Halfspace))
        self.multipliers = <dd*>self.take((n + 1) * sizeof(dd))
        self.shares = <dd*>self.take((n + 1) * sizeof(dd))
        self.x = <dd*>self.take(n * sizeof(dd))
        self.normal = <dd*>self.take(n * sizeof(dd))
        self.spare = <dd*>self.take(n * sizeof(dd))
        self.lower = <double*>self.take(n * sizeof(double))
        self.upper = <double*>self.take(n * sizeof(double))
        return 0

    cdef int factor(
        self, const dd* G, const int* shifts, bint singular, double tolerance,
    ) except -1 nogil:
        """Factor H, which is G with row and column j divided by 2**shifts[j].

        If it may be singular, a proximal term makes the objective strictly convex, and the factor
        of the independent columns is kept for `remove_null_slopes`.
        """
        cdef Py_ssize_t i, j, n = self.n
        cdef dd* R = self.S
        cdef Pivoting pivoting = Pivoting(self.order, self.lower, tolerance ** 2)
        for i in range(n):
            pivoting.order[i], pivoting.squares[i] = i, 1
            for j in range(n):
                R[i * n + j] = shifted(G[i * n + j], -shifts[i] - shifts[j])
        self.rank = n
        if singular:
            memcpy(self.pivoted, R, n * n * sizeof(dd))
            self.rank = factorize(self.pivoted, n, n, n, &pivoting)
            for i in range(n):  # A dependent column is held as firmly as its rounding allows.
                j = self.order[i] * (n + 1)
                R[j] = add(R[j], dd(PROXIMAL_WEIGHT + (i >= self.rank) * U * R[j].hi, 0))
        factorize(R, n, n, n, NULL)
        memset(self.inverse_factor, 0, n * n * sizeof(dd))
        for i in range(n):
            self.inverse_factor[i * n + i] = dd(1, 0)
        substitute(R, n, n, self.inverse_factor, n, n, True)
        self.inverse_norm = largest_entry(self.inverse_factor, n * n)
        return 0

    cdef int remove_null_slopes(self, dd* descent) except -1 nogil:
        """Make the slopes those of columns that lie exactly in the span of the independent ones.

        What they miss is rounding, which the fit must not exploit.
        """
        cdef Py_ssize_t i, n = self.n, rank = self.rank
        cdef dd* c = self.spare
        for i in range(n):
            c[i] = descent[self.order[i]] if i < rank else dd(0, 0)
        substitute(self.pivoted, rank, n, c, 1, 1, True)
        subtract_rows(c + rank, n - rank, c, 1, self.pivoted + rank, n, rank)
        for i in range(rank, n):
            descent[self.order[i]] = negate(c[i])
        return 0

    cdef inline double* limit_of(self, Halfspace constraint) noexcept nogil:
        """Where the search for violations finds sign·limit."""
        if constraint.variable >= self.n:
            return self.rows.ceilings + constraint.variable - self.n
        return (self.upper if constraint.sign > 0 else self.lower) + constraint.variable

    cdef void copy_normal(self, Halfspace constraint, dd* out) noexcept nogil:
        if constraint.variable >= self.n:
            self.rows.copy_row(constraint.variable - self.n, constraint.sign, out)
        else:
            memset(out, 0, self.n * sizeof(dd))
            out[constraint.variable].hi = constraint.sign

    cdef dd excess(self) noexcept nogil:
        """By how much x violates the entering constraint, once an inequality is given a margin.

        Where the feasible set has no interior, or next to none, rounding errors would leave it
        empty. A margin as large as they are keeps it open, and the multipliers bounded.
        """
        cdef Halfspace entering = self.active[self.q]
        cdef double margin = 0 if self.is_equality(entering) else self.noise / 2
        cdef dd value = dot_pairs(self.normal, self.x, self.n)
        return add(add(value, dd(-entering.limit, 0)), dd(-margin, 0))

    cdef bint find_violated(self, Halfspace* worst) noexcept nogil:
        """Find the constraint that is farthest from holding, if that is more than noise."""
        cdef Py_ssize_t i, j
        cdef double above, below, distance = self.noise
        for j in range(self.n):
            above = (self.x[j].hi - self.upper[j]) + self.x[j].lo
            below = (self.lower[j] - self.x[j].hi) - self.x[j].lo
            if above > distance:
                worst[0], distance = Halfspace(j, 1, self.upper[j]), above
            if below > distance:
                worst[0], distance = Halfspace(j, -1, -self.lower[j]), below
        i = self.rows.most_violated(self.x, &distance)
        if i >= 0:
            worst[0] = Halfspace(self.n + i, 1, self.rows.ceilings[i])
        return distance > self.noise

    cdef void append_column(self) noexcept nogil:
        """Give S the column K·normal, with one reflection of the last rows of K to end it at q."""
        cdef Py_ssize_t i, n = self.n, q = self.q, first = 0, last = n
        cdef dd* d = self.shares
        cdef dd* w = self.spare
        cdef dd square, length, factor
        while first < last and self.normal[first].hi == 0:
            first += 1
        while first < last and self.normal[last - 1].hi == 0:
            last -= 1
        for i in range(n):
            d[i] = dot_pairs(self.K + i * n + first, self.normal + first, last - first)
        square, length = dot_pairs(d + q, d + q, n - q), dd(0, 0)
        if square.hi > SMALLEST_SQUARE:
            length = normalize(square_root(square))
            length = length if d[q].hi > 0 else negate(length)
            d[q] = add(d[q], length)
            memset(w, 0, n * sizeof(dd))
            subtract_rows(w, n, d + q, 1, self.K + q * n, n, n - q)
            scale_row(w, n, negate(reciprocal(multiply(length, d[q]))))
            for i in range(q, n):
                subtract_rows(self.K + i * n, n, d + i, 0, w, 0, 1)
        d[q] = negate(length)
        for i in range(q + 1):
            self.S[i * (n + 1) + q] = d[i]

    cdef void drop(self, Py_ssize_t position) noexcept nogil:
        """Let go of an active constraint: remove its column, and rotate S back to a triangle."""
        cdef Py_ssize_t i, n = self.n, ld = n + 1, q = self.q, behind = q - position
        cdef Halfspace leaving = self.active[position]
        cdef dd* S = self.S
        cdef Rotation rotation
        self.limit_of(leaving)[0] = leaving.sign * leaving.limit
        memmove(self.active + position, self.active + position + 1, behind * sizeof(Halfspace))
        memmove(self.multipliers + position, self.multipliers + position + 1, behind * sizeof(dd))
        for i in range(q + 1):
            if position < i < q:
                S[i * ld + i] = reciprocal(S[i * ld + i])
            memmove(S + i * ld + position, S + i * ld + position + 1, behind * sizeof(dd))
        for i in range(position, q):
            if S[(i + 1) * ld + i].hi != 0:
                rotation = givens(S + i * ld + i, S[(i + 1) * ld + i])
                apply_rotation(rotation, S + i * ld + i + 1, S + (i + 1) * (ld + 1), q - i - 1)
                apply_rotation(rotation, self.K + i * n, self.K + (i + 1) * n, n)
            if i < q - 1:
                S[i * ld + i] = reciprocal(S[i * ld + i])
        self.q -= 1

    cdef Py_ssize_t first_to_leave(self, double least_share) noexcept nogil:
        """The inequality whose multiplier the entering one's first takes to zero, or −1."""
        cdef Py_ssize_t i, leaving = -1
        cdef double ratio, least = INFINITY
        for i in range(self.q):
            if self.shares[i].hi > least_share and not self.is_equality(self.active[i]):
                ratio = self.multipliers[i].hi / self.shares[i].hi
                if ratio < least:
                    leaving, least = i, ratio
        return leaving

    cdef inline bint is_equality(self, Halfspace constraint) noexcept nogil:
        return self.n <= constraint.variable < self.n + self.equalities

    cdef int find_shares(self) except -1 nogil:
        cdef Py_ssize_t i
        for i in range(self.q):
            self.shares[i] = self.S[i * (self.n + 1) + self.q]
        return substitute(self.S, self.q, self.n + 1, self.shares, 1, 1, False)

    cdef int check_dependence(self) noexcept nogil:
        """Judge an entering constraint that may be a combination of active ones which oppose it.

        If their limits contradict its own by more than the same combination of u·|N||x|, there is
        no solution (Farkas's lemma). A violation that is only the rounding of the data is no reason
        to move x, since it would have to move far. Returns INFEASIBLE, SOLVED if the constraint
        is to give way, and UNFINISHED if it has to be enforced.
        """
        cdef Py_ssize_t i, j, n = self.n, q = self.q
        cdef double weight = 1, share, own = 0, terms, remainder = 0
        cdef double pivot = fabs(self.S[q * (n + 2)].hi), contradiction = -self.active[q].limit
        cdef dd* row = self.spare
        cdef double* rest = <double*>(self.S + n * (n + 1))  # A row that S needs only the end of.
        for i in range(q):
            weight += fabs(self.shares[i].hi)
        if self.first_to_leave(CANCELLATION * weight) >= 0:
            return UNFINISHED
        if pivot > CANCELLATION * weight * largest_entry(self.K + q * n, n):
            return UNFINISHED
        for j in range(n):
            rest[j] = self.normal[j].hi
            own += fabs(rest[j] * self.x[j].hi)
        terms = own
        for i in range(q):
            self.copy_normal(self.active[i], row)
            share = self.shares[i].hi
            if share < 0 or self.is_equality(self.active[i]):
                contradiction += share * self.active[i].limit
            for j in range(n):
                rest[j] -= share * row[j].hi
                terms += fabs(share * row[j].hi * self.x[j].hi)
        for j in range(n):
            remainder = max(remainder, fabs(rest[j]))
        if self.excess().hi <= DATA_ROUNDING * own + self.noise:
            return SOLVED
        if remainder > CANCELLATION * weight:
            return UNFINISHED
        if self.is_equality(self.active[q]):  # Its verdict waits for the size of the solution.
            return SOLVED
        if contradiction > DATA_ROUNDING * terms + self.noise * weight:
            return INFEASIBLE
        if pivot > DUAL_NOISE * weight * self.inverse_norm:
            return UNFINISHED
        return UNFINISHED if self.first_to_leave(DUAL_NOISE * weight) >= 0 else SOLVED

    cdef int enforce(self, Halfspace entering) except -1 nogil:
        """Move x to the boundary of a violated constraint and make that active; return a status.

        With [s; α] its column of S, a multiplier t for it moves x by −tα times row q of K, lowers
        the violation by tα², and lowers the other multipliers by t·S⁻¹s. It grows until the
        constraint holds, and each one whose multiplier reaches zero on the way is dropped.
        """
        cdef Py_ssize_t q = self.q, leaving, n = self.n
        cdef dd pivot, step, limit, distance
        self.active[q], self.multipliers[q] = entering, dd(0, 0)
        self.copy_normal(entering, self.normal)
        self.append_column()
        self.find_shares()
        cdef int status = self.check_dependence()
        if status == SOLVED and not self.is_equality(entering):
            if not self.relaxed:
                return ILL_POSED
            self.limit_of(entering)[0] += (
                2 * entering.sign * (self.excess().hi + self.noise + U * fabs(entering.limit))
            )
        if status != UNFINISHED:
            return status
        cdef double most = INFINITY
        if not (self.relaxed or self.is_equality(entering)):
            most = HUGE_MULTIPLIER * (self.gradient_size + largest_entry(self.x, n))
        while True:
            q = self.q
            pivot, leaving = self.S[q * (n + 2)], self.first_to_leave(0)
            step = multiply(self.excess(), reciprocal(multiply(pivot, pivot)))
            if leaving >= 0:
                limit = multiply(self.multipliers[leaving], reciprocal(self.shares[leaving]))
                if step.hi <= limit.hi:
                    leaving = -1
                else:
                    step = limit
            if not isfinite(step.hi):
                return UNFINISHED if self.relaxed else ILL_POSED
            if step.hi > 0:
                subtract_rows(self.multipliers, q, &step, 0, self.shares, 0, 1)
                self.multipliers[q] = add(self.multipliers[q], step)
                if largest_entry(self.multipliers, q + 1) > most:
                    return ILL_POSED
                distance = multiply(step, pivot)
                subtract_rows(self.x, n, &distance, 0, self.K + q * n, 0, 1)
            poll(&self.work, STEP_COST * n * n)
            if leaving < 0:
                break
            self.drop(leaving)
            self.find_shares()
        self.S[q * (n + 2)] = reciprocal(pivot)
        if not self.is_equality(entering):
            self.limit_of(entering)[0] = entering.sign * INFINITY
        self.q += 1
        return SOLVED

    cdef int solve(self, dd* descent) except -1 nogil:
        """Minimize from any x, at which minus the gradient is `descent`; return a status.

        The caller sets x, its bounds and the ceilings of the rows. Each step takes O(n²) operations
        and a pass over the rows. Errors in x are u² times the largest that it can be on the way.
        """
        cdef Py_ssize_t i, n = self.n
        cdef int status = SOLVED
        cdef Halfspace entering
        cdef dd* c = self.shares
        memcpy(self.K, self.inverse_factor, n * n * sizeof(dd))
        if self.rank < n:
            self.remove_null_slopes(descent)
        for i in range(n):
            c[i] = negate(dot_pairs(self.K + i * n, descent, n))
        self.q, self.gradient_size = 0, largest_entry(c, n)
        self.noise = DUAL_NOISE * self.inverse_norm * self.gradient_size
        subtract_rows(self.x, n, c, 1, self.K, n, n)
        for i in range(self.equalities):
            entering = Halfspace(n + i, 1, self.rows.ceilings[i])
            self.rows.ceilings[i] = INFINITY
            self.copy_normal(entering, self.normal)
            self.active[self.q] = entering
            if self.excess().hi < 0:
                entering.sign, entering.limit = -1, -entering.limit
            status = self.enforce(entering)
            if status != SOLVED:
                return status
        for _ in range(STEPS_PER_VARIABLE * (n + 1) + self.rows.count):
            self.noise = max(self.noise, DUAL_NOISE * largest_entry(self.x, n))
            if not self.find_violated(&entering):
                return SOLVED
            status = self.enforce(entering)
            if status != SOLVED:
                return status
            poll(&self.work, self.rows.count * n / LANES)
        return UNFINISHED


cdef inline double largest_entry(const dd* a, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j
    cdef double most = 0
    for j in range(count):
        most = max(most, fabs(a[j].hi))
    return most
