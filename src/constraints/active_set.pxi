# The primal active-set method on a tableau, in double-double (Lawson and Hanson 1974, with the
# reduced gradients of Murtagh and Saunders 1978).
#
# Slots are free or fixed. Each step minimizes over the free ones until a variable meets a bound;
# at a minimum, a fixed slot whose gradient leads inward is freed. The Cholesky factor R of the free
# slots' Hessian is updated, not recomputed. A slot that would make R singular stays fixed, which is
# safe in least squares: where there is no curvature there is no slope.

cdef enum:
    FIXED, FREE, REFUSED


cdef class ActiveSet(Tableau):
    cdef dd* G  # symmetric, with its diagonal between 1 and 4, or zero
    cdef double* norms
    cdef dd* descent  # minus the objective's gradient, shared out among all n + p variables
    cdef dd* reduced  # the same by slot, with the basic variables following
    cdef double* lengths  # by slot: how far a unit step takes x
    cdef double* priorities  # If not null, they replace 1/lengths in the choice of a slot.
    cdef signed char* state
    cdef Py_ssize_t* free
    cdef Py_ssize_t f
    cdef dd* R
    cdef dd* u  # by position in `free`
    cdef dd* by_slot
    cdef dd* direction  # by variable
    cdef dd* product  # by variable
    cdef double smallest, largest  # singular values; the former is 0 below full rank
    cdef double tolerance  # Singular values below it count as zero.
    cdef double epsilon  # the relative error of G
    cdef double noise  # in `descent`
    cdef bint resuming  # whether R is left from this very problem, which has only bounds
    cdef double floor  # A gain in the energy norm below it is rounding.

    cdef void reduce(self, const dd* by_variable, dd* out) noexcept nogil:
        """Carry a gradient from the variables to the slots."""
        cdef Py_ssize_t i, j
        cdef dd share
        for j in range(self.n):
            out[j] = by_variable[self.variable[j]]
        for i in range(self.p):
            share = negate(by_variable[self.basic[i]])
            if share.hi != 0:
                subtract_rows(out, self.n, &share, 0, self.T + i * self.n, 0, 1)

    cdef double expand(self, Py_ssize_t count) noexcept nogil:
        """Set `direction` to the step u of the first free slots; return its length in x."""
        cdef Py_ssize_t i, j, n = self.n
        memset(self.by_slot, 0, n * sizeof(dd))
        for i in range(count):
            self.by_slot[self.free[i]] = self.u[i]
        for j in range(n):
            self.direction[self.variable[j]] = self.by_slot[j]
        for i in range(self.p):
            self.direction[self.basic[i]] = dot_pairs(self.T + i * n, self.by_slot, n)
        return self.length(self.direction)

    cdef double length(self, const dd* x) noexcept nogil:
        cdef double total = 0
        cdef Py_ssize_t j
        for j in range(self.n):
            total += (x[j].hi * self.norms[j]) ** 2
        return sqrt(total)

    cdef void subtract_curvature(self, const dd* x, dd* out) noexcept nogil:
        """out −= Gx."""
        cdef Py_ssize_t j, first = 0, n = self.n
        for j in range(0 if n > PANEL else n, n + 1):  # Skipping zeros pays only in long rows.
            if j == n or x[j].hi == 0:
                subtract_rows(out, n, x + first, 1, self.G + first * n, n, j - first)
                first = j + 1

    cdef void hessian_row(self, Py_ssize_t slot, dd* out, Py_ssize_t count) noexcept nogil:
        """The Hessian's entries between a slot and the first free slots."""
        cdef Py_ssize_t i, n = self.n
        cdef const dd* row = self.G + slot * n
        if self.p:
            memset(self.direction, 0, (n + self.p) * sizeof(dd))
            memset(self.product, 0, (n + self.p) * sizeof(dd))
            self.direction[self.variable[slot]] = dd(-1, 0)
            for i in range(self.p):
                self.direction[self.basic[i]] = negate(self.T[i * n + slot])
            self.subtract_curvature(self.direction, self.product)
            self.reduce(self.product, self.by_slot)
            row = self.by_slot
        for i in range(count):
            out[i] = row[self.free[i]]

    cdef void measure_slots(self) noexcept nogil:
        cdef Py_ssize_t i, j, n = self.n
        for j in range(n):
            self.lengths[j] = self.norms[self.variable[j]] if self.variable[j] < n else 0
        for i in range(self.p):
            for j in range(n if self.basic[i] < n else 0):
                self.lengths[j] += fabs(self.T[i * n + j].hi) * self.norms[self.basic[i]]

    cdef int free_interior(self) except -1 nogil:
        """Factor for all the slots inside their bounds at once, but for doubtful pivots."""
        cdef Py_ssize_t i, j, count = 0
        cdef double* squares = <double*>self.u
        cdef Pivoting pivoting = Pivoting(
            self.free, squares, max(DOUBTFUL_PIVOT, RANK_MARGIN * self.tolerance) ** 2
        )
        self.measure_slots()
        for j in range(self.n if self.resuming else 0):
            self.resuming &= (self.state[j] == FREE) == self.is_interior(j)
            self.state[j] = FREE if self.state[j] == FREE else FIXED
        if self.resuming:
            return 0
        for j in range(self.n):
            self.state[j] = FIXED
            if self.lengths[j] and self.is_interior(self.variable[j]):
                self.free[count], squares[count] = j, self.lengths[j] ** 2
                count += 1
        for i in range(count):
            self.hessian_row(self.free[i], self.R + i * self.n, count)
            poll(&self.work, self.n * (self.n + self.p) if self.p else count)
        self.f = factorize(
            self.R, count, count, self.n, &pivoting if self.p or not self.smallest else NULL
        )
        for i in range(self.f):
            self.state[self.free[i]] = FREE
        return 0

    cdef int solve_free(self, bint transpose) except -1 nogil:
        return substitute(self.R, self.f, self.n, self.u, 1, 1, transpose)

    cdef int release(self, Py_ssize_t slot) except -1 nogil:
        """Free a slot, unless it depends on the free ones or gains only noise; say which."""
        cdef Py_ssize_t i, f = self.f, n = self.n
        cdef dd* u = self.u
        cdef dd square, slope = self.reduced[slot]
        self.free[f] = slot
        self.hessian_row(slot, u, f + 1)
        self.solve_free(True)
        square = add(u[f], negate(dot_pairs(u, u, f)))
        for i in range(f):
            self.R[i * n + f], u[i] = u[i], negate(u[i])
        self.solve_free(False)
        u[f] = dd(1, 0)
        for i in range(f):
            slope = multiply_add(u[i], self.reduced[self.free[i]], slope)
        cdef double length = self.expand(f + 1)
        if not (
            square.hi > (self.tolerance * length) ** 2
            and fabs(slope.hi) > self.noise * length + self.floor * sqrt(square.hi)
            and self.can_move(self.variable[slot], slope.hi)
        ):
            self.state[slot] = REFUSED
            return False
        self.R[f * n + f] = inverse_root(square)
        self.state[slot] = FREE
        self.f += 1
        return True

    cdef void fix(self, Py_ssize_t q, const dd* coupling) noexcept nogil:
        """Remove position q from R. After an exchange, `coupling` is the row that took its slot."""
        cdef Py_ssize_t i, f = self.f, n = self.n, first = 0 if coupling else q
        cdef dd* R = self.R
        cdef dd* u = self.u
        self.state[self.free[q]] = FIXED
        memmove(self.free + q, self.free + q + 1, (f - q - 1) * sizeof(Py_ssize_t))
        for i in range(f):
            if i >= first:
                R[i * n + i] = reciprocal(R[i * n + i])
            if i <= q:
                u[i] = R[i * n + q]
            if 0 < i <= q:
                R[i * n + i - 1] = dd(0, 0)
            memmove(R + i * n + q, R + i * n + q + 1, (f - q - 1) * sizeof(dd))
        if coupling:  # Add u times that row: rotate u into the first row, and add it there.
            for i in range(q, 0, -1):
                rotate(u + i - 1, u[i], R + (i - 1) * (n + 1), R + i * n + i - 1, f - i)
            for i in range(f - 1):
                R[i] = multiply_add(u[0], coupling[self.free[i]], R[i])
        for i in range(first, f - 1):
            rotate(
                R + i * (n + 1), R[(i + 1) * n + i], R + i * (n + 1) + 1, R + (i + 1) * (n + 1),
                f - i - 2,
            )
            R[i * (n + 1)] = reciprocal(R[i * (n + 1)])
        self.f -= 1

    cdef Py_ssize_t first_obstacle(self, dd* step, double slack) noexcept nogil:
        """The least variable that `direction` first takes to a bound, or −1; and the step."""
        cdef Py_ssize_t v, obstacle = -1
        cdef dd rate, gap
        step[0] = dd(1, 0)
        for v in range(self.n + self.p):
            rate = self.direction[v]
            if rate.hi == 0:
                continue
            gap = self.room(v, rate.hi)
            if gap.hi <= slack:
                gap = dd(0, 0)
            if gap.hi <= fabs(rate.hi) * step.hi * (1 + 8 * U):
                gap = multiply(gap, reciprocal(rate if rate.hi > 0 else negate(rate)))
                if add(gap, negate(step[0])).hi < 0:
                    obstacle, step[0] = v, gap
        return obstacle

    cdef void block(self, Py_ssize_t v) noexcept nogil:
        """Fix a variable that has met its bound."""
        cdef Py_ssize_t i = 0, q, best = 0
        self.value[v] = dd(self.upper[v] if self.direction[v].hi > 0 else self.lower[v], 0)
        for q in range(self.f):
            if self.variable[self.free[q]] == v:
                self.fix(q, NULL)
                return
        while self.basic[i] != v:
            i += 1
        cdef dd* row = self.T + i * self.n
        for q in range(self.f):
            if fabs(row[self.free[q]].hi) > fabs(row[self.free[best]].hi):
                best = q
        self.exchange(i, self.free[best])
        self.fix(best, row)

    cdef Py_ssize_t candidate(self, bint bland) noexcept nogil:
        """The fixed slot with the steepest way inward, or under Bland's rule the least variable."""
        cdef Py_ssize_t j, best = -1
        cdef double slope, score, steepest = 0
        cdef bint better
        self.measure_slots()
        for j in range(self.n):
            slope = fabs(self.reduced[j].hi) / self.lengths[j]
            score = fabs(self.reduced[j].hi) * self.priorities[j] if self.priorities else slope
            better = best < 0 or (
                self.variable[j] < self.variable[best] if bland else score > steepest
            )
            if (
                better and self.state[j] == FIXED and self.noise < slope < INFINITY
                and self.can_move(self.variable[j], self.reduced[j].hi)
            ):
                best, steepest = j, score
        return best

    cdef int minimize(self) except -1 nogil:
        """Descend from a feasible point until no slot can be freed.

        Between releases the objective falls, so no set of free slots returns, except at a
        degenerate point. After many steps there that go nowhere, one slot moves at a time under
        Bland's rule: that is the simplex method on the gradient, which leaves the point or ends.
        """
        cdef Py_ssize_t i, j, v, stalls = 0, n = self.n, variables = n + self.p
        cdef bint at_minimum = False
        cdef double length
        cdef dd step
        self.free_interior()
        for _ in range(STEPS_PER_VARIABLE * (variables + 1)):
            self.reduce(self.descent, self.reduced)
            if at_minimum or self.f == 0:
                while True:
                    j = self.candidate(stalls > variables)
                    if j < 0:
                        return SOLVED
                    if self.release(j):
                        break
                    poll(&self.work, STEP_COST * n * (self.f + self.p))
            for i in range(self.f):
                self.u[i] = self.reduced[self.free[i]]
            self.solve_free(True)
            self.solve_free(False)
            length = self.expand(self.f)
            v = self.first_obstacle(
                &step, TWO_WORD_ERROR * self.length(self.value) if stalls > variables else 0
            )
            if step.hi:
                scale_row(self.direction, variables, step)
                for i in range(variables):
                    self.value[i] = add(self.value[i], self.direction[i])
                self.subtract_curvature(self.direction, self.descent)
                self.noise += self.epsilon * length * step.hi
            at_minimum = v < 0
            if not at_minimum:
                self.block(v)
            stalls = 0 if at_minimum or length * step.hi > self.noise else stalls + 1
            for j in range(n):
                if self.state[j] == REFUSED or stalls > variables:
                    self.state[j] = FIXED
            if stalls > variables:
                self.f = 0
            poll(&self.work, STEP_COST * n * (self.f + self.p))
        return UNFINISHED

    cdef double smallest_free(self) except? -1 nogil:
        """Estimate σ_min over the directions in which x is free, by inverse iteration."""
        cdef Py_ssize_t i, j
        cdef double length = 1
        if self.f == 0:
            return 1
        for i in range(self.f):
            self.u[i] = dd(1 / (1.5 + i % 7) - 0.3, 0)
        for _ in range(POWER_STEPS):
            length = self.expand(self.f)
            memset(self.product, 0, (self.n + self.p) * sizeof(dd))
            for j in range(self.n):
                self.product[j].hi = self.direction[j].hi * self.norms[j] ** 2 / length
            self.reduce(self.product, self.by_slot)
            for i in range(self.f):
                self.u[i] = self.by_slot[self.free[i]]
            self.solve_free(True)
            self.solve_free(False)
        return min(1, 1 / sqrt(self.expand(self.f)))


ctypedef struct Rotation:
    dd cosine, sine


cdef inline Rotation givens(dd* a, dd b) noexcept nogil:
    """The rotation that takes (a, b) to (‖(a, b)‖, 0). That length replaces a."""
    cdef dd square = multiply_add(a[0], a[0], multiply(b, b)), inverse = inverse_root(square)
    cdef Rotation rotation = Rotation(multiply(a[0], inverse), multiply(b, inverse))
    a[0] = multiply(square, inverse)
    return rotation


cdef inline void apply_rotation(Rotation rotation, dd* x, dd* y, Py_ssize_t length) noexcept nogil:
    cdef ddv c = spread(rotation.cosine), s = spread(rotation.sine), top, bottom
    cdef Py_ssize_t j
    for j from 0 <= j < length by LANES:
        top, bottom = load_pairs(x + j, length - j), load_pairs(y + j, length - j)
        store_pairs(x + j, multiply_add(c, top, loose_multiply(s, bottom)), length - j)
        store_pairs(y + j, multiply_add(c, bottom, negate(loose_multiply(s, top))), length - j)


cdef void rotate(dd* a, dd b, dd* x, dd* y, Py_ssize_t length) noexcept nogil:
    """Apply to the rows x and y the Givens rotation that takes (a, b) to (‖(a, b)‖, 0)."""
    if b.hi != 0:
        apply_rotation(givens(a, b), x, y, length)
