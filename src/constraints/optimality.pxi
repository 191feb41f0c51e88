# The working rows of a constrained problem, and the test of optimality for the whole of it.
#
# With more inequalities than variables, the tableau holds only the equalities and the rows that are
# thought to be tight. Whichever method has found a point and its multipliers, the conditions of
# Karush, Kuhn and Tucker are then checked on the rows themselves, without the tableau.

cdef class WorkingRows(ActiveSet):
    cdef Py_ssize_t row_count, equalities  # in all; p of the rows are working
    cdef Py_ssize_t permanent  # This many leading rows are always working.
    cdef const double* given_N
    cdef const double* given_lower
    cdef const double* given_upper
    cdef int* powers  # x[j] is held times 2**(powers[j] − exponent)
    cdef int* row_powers  # and likewise each working row
    cdef int exponent  # of the response
    cdef Py_ssize_t* origin  # for each working row, its index among all
    cdef dd* anchor  # the x at which the gradient is known
    cdef double* slopes  # minus that gradient, in three words
    cdef dd anchor_rss
    cdef dd* multipliers  # by variable: positive at an upper bound, and negative at a lower one

    # All the rows, for the dual method and the test. These hold x[j] times a further 2**shifts[j].
    cdef ConstraintRows rows
    cdef int* shifts
    cdef dd* balanced  # x in those terms

    cdef inline bint has_few_rows(self) noexcept nogil:
        return self.permanent == self.row_count

    cdef void balance_columns(self) noexcept nogil:
        """Find the shifts, which are zero but for columns that are negligible in A and not in N.

        Such is a bump that lies outside the data. With unit columns its coefficient would be lost
        in the rounding of the others, although it decides whether the constraints hold.
        """
        cdef Py_ssize_t i, j, n = self.n, longest = -1
        cdef double* largest = self.lengths
        cdef int shift
        memset(largest, 0, n * sizeof(double))
        for i in range(self.row_count):
            for j in range(n):
                largest[j] = greater(largest[j], fabs(self.given_N[i * n + j]))
        for j in range(n):
            if largest[j] and (
                longest < 0 or not self.norms[longest]
                or self.norms[j] and self.powers[j] > self.powers[longest]
            ):
                longest = j
        for j in range(n):
            self.shifts[j] = 0
            if largest[j]:
                shift = binade(largest[j]) - binade(largest[longest])
                if self.norms[j]:
                    shift = min(shift, 0) - IMBALANCE_BITS
                shift += self.powers[longest] - self.powers[j]
                self.shifts[j] = max(shift, 0) if self.norms[j] else shift

    cdef void place_row(self, Py_ssize_t i, Py_ssize_t place) noexcept nogil:
        """Copy row i to a place among the working ones, with its largest entry near 1."""
        cdef Py_ssize_t j, n = self.n
        cdef const double* row = self.given_N + i * n
        cdef int power = row_power(row, self.powers, 0, n)
        for j in range(n):
            self.N[place * n + j] = dd(times_power(row[j], power - self.powers[j]), 0)
        self.origin[place], self.row_powers[place] = i, power

    cdef void append_row(self, Py_ssize_t i, signed char role) noexcept nogil:
        """Make row i a working one. The permanent rows stay in place from one call to the next."""
        cdef Py_ssize_t n = self.n, v = n + self.p
        if i >= self.permanent:
            self.place_row(i, self.p)
        cdef int power = self.row_powers[self.p] - self.exponent
        self.lower[v] = times_power(self.given_lower[n + i], power)
        self.upper[v] = times_power(self.given_upper[n + i], power)
        self.role[v] = role
        self.p += 1

    cdef void select_rows(self, const signed char* roles) noexcept nogil:
        """Work with the permanent rows, and with those that these saved roles call tight."""
        cdef Py_ssize_t i, n = self.n
        memcpy(self.role, roles, n)
        self.p = 0
        for i in range(self.row_count):
            if i < self.permanent or roles[n + i] == TIGHT:
                self.append_row(i, roles[n + i])

    cdef void save_roles(self, signed char* roles) noexcept nogil:
        cdef Py_ssize_t i, n = self.n
        self.remember()
        memcpy(roles, self.role, n)
        for i in range(self.p):
            roles[n + self.origin[i]] = self.role[n + i]

    cdef void set_ceilings(self) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.row_count):
            self.rows.ceilings[i] = times_power(
                self.given_upper[self.n + i], self.rows.powers[i] - self.exponent
            )

    cdef double balance(self) noexcept nogil:
        """Set `balanced` from x, and return its largest entry."""
        cdef Py_ssize_t j
        for j in range(self.n):
            self.balanced[j] = shifted(self.value[j], self.shifts[j])
        return largest_entry(self.balanced, self.n)

    cdef Py_ssize_t most_violated(self, double* distance) noexcept nogil:
        """The row outside the working ones that x violates most, and by how much; or −1 and 0."""
        cdef Py_ssize_t i = -1
        if not self.has_few_rows():
            self.set_ceilings()
            for i in range(self.p):
                self.rows.ceilings[self.origin[i]] = INFINITY
            distance[0] = NEGLIGIBLE_VIOLATION * self.balance()
            i = self.rows.most_violated(self.balanced, distance)
        if i < 0:
            distance[0] = 0
        return i

    cdef void take_multipliers(self) noexcept nogil:
        """Read the multipliers off the primal minimum. Those of the wrong sign are not any."""
        cdef Py_ssize_t j, v
        memset(self.multipliers, 0, (self.n + self.p) * sizeof(dd))
        for j in range(self.n):
            v = self.variable[j]
            if self.state[j] != FREE and not self.can_move(v, self.reduced[j].hi):
                self.multipliers[v] = self.reduced[j]

    cdef void find_descent(self) noexcept nogil:
        """Set `descent` without the constraints' share, and `direction` from the anchor to x."""
        cdef Py_ssize_t j
        for j in range(self.n):
            self.direction[j] = add(self.value[j], negate(self.anchor[j]))
            self.descent[j] = round_words(self.slopes + 3 * j)
        self.subtract_curvature(self.direction, self.descent)

    cdef dd objective(self) noexcept nogil:
        """From the anchor's rss, it falls by `direction` times the descents at its two ends."""
        cdef Py_ssize_t j
        for j in range(self.n):
            self.by_slot[j] = add(round_words(self.slopes + 3 * j), self.descent[j])
        return add(self.anchor_rss, negate(dot_pairs(self.direction, self.by_slot, self.n)))

    cdef void find_imbalance(self) noexcept nogil:
        """Set `descent` for the objective, and `product` to that of the Lagrangian."""
        cdef Py_ssize_t j
        self.find_descent()
        for j in range(self.n):
            self.product[j] = add(self.descent[j], negate(self.multipliers[j]))
        subtract_rows(self.product, self.n, self.multipliers + self.n, 1, self.N, self.n, self.p)

    cdef bint is_feasible(self, double violation) noexcept nogil:
        """Whether the rows hold to the rounding of their data, given the worst of the others."""
        cdef Py_ssize_t i, j, v, n = self.n
        cdef double excess, largest
        for i in range(self.p):
            v, excess = n + i, dot_pairs(self.N + i * n, self.value, n).hi
            if self.multipliers[v].hi != 0:
                excess = fabs(excess - self.upper[v])
            else:
                excess = max(excess - self.upper[v], self.lower[v] - excess)
            excess -= 2 * DATA_ROUNDING * self.sum_terms(v)
            if excess > 0:
                largest = 0
                for j in range(n):
                    largest = max(largest, times_power(fabs(self.N[i * n + j].hi), -self.shifts[j]))
                if excess > SNAP * largest * self.balance():
                    return False
        return not violation or self.rows.hold_to_rounding(self.balanced, SNAP * self.balance())

    cdef bint is_stationary(self) noexcept nogil:
        """Whether the multipliers balance the gradient, to its rounding and the rank tolerance."""
        cdef Py_ssize_t i, j, n = self.n
        cdef double terms, ignored = 0, size = self.length(self.value) + sqrt(self.anchor_rss.hi)
        self.find_imbalance()
        if not self.smallest:
            ignored = self.tolerance * sqrt(fabs(self.objective().hi))
        for j in range(n):
            terms = fabs(self.multipliers[j].hi) + self.norms[j] * size
            for i in range(self.p):
                terms += fabs(self.multipliers[n + i].hi * self.N[i * n + j].hi)
            if not fabs(self.product[j].hi) <= (
                4 * U * terms + ignored * self.norms[j] + times_power(SNAP * size, self.shifts[j])
            ) < INFINITY:
                return False
        return True
