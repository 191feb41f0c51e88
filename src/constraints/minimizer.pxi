# The order in which the two active-set methods are tried, for one scaled problem.
#
# With many inequalities the dual method proposes the tight ones. The primal method then gives the
# last digits, and the optimality conditions decide whether its result stands.

cdef class Minimizer(WorkingRows):
    cdef DualActiveSet dual
    cdef bint rows_loaded, dual_loaded  # Both are made when they are first needed.
    cdef bint polished  # whether x comes from the primal method, or else from the dual one alone
    cdef double moved  # how far the last round took x
    cdef double violation  # the greatest that is left in a row outside the working ones
    cdef bint rough_pass  # whether the sums of the pass have two words, so that another can gain
    cdef dd* start

    cdef int find_solution(self, signed char* roles, bint first, double noise) except -1 nogil:
        """Find x and its multipliers, by the first of these that is optimal; return a status.

        1. The primal method, if there are few rows, or `roles` from a solve before this one.
        2. The primal method under the rows that the dual method finds tight.
        3. The dual method's own point. A tableau fails where those rows are nearly dependent.

        In each case `descent` is left as that of the objective alone.
        """
        cdef bint few = self.has_few_rows()
        cdef int status
        self.polished = True
        if first and self.row_count:
            memset(roles, INDEPENDENT, self.n + self.row_count)
        if not few:
            self.load_rows()
        if few or not first:
            status = self.solve_primal(roles, first, first, noise)
            if not self.row_count or few and first and status == INFEASIBLE:
                return status
            if status == SOLVED and self.is_optimal():
                return SOLVED
            if few and first and status == SOLVED and not isfinite(self.length(self.value)):
                return SOLVED  # x has overflowed, and the caller will try another scale.
        status = self.solve_dual()
        if status != SOLVED:
            return status
        self.adopt_dual(roles)
        status = self.solve_primal(roles, False, first, noise)
        if status == SOLVED and self.is_optimal():
            return SOLVED
        self.adopt_dual(roles)
        self.polished, self.moved, self.violation = False, 0, 0
        self.find_imbalance()
        return INFEASIBLE if status == INFEASIBLE and not self.is_feasible(0) else SOLVED

    cdef bint is_optimal(self) noexcept nogil:
        return self.is_feasible(self.violation) and self.is_stationary()

    cdef int solve_primal(
        self, signed char* roles, bint guessing, bint first, double noise,
    ) except -1 nogil:
        """Minimize on fresh tableaus, until one moves x little and leaves no row violated.

        Each round starts from the saved `roles`, unless `guessing`, and brings in the row that the
        last one violated most. `noise` is that of the slopes.
        """
        cdef Py_ssize_t i, j, added = 0, n = self.n
        cdef Py_ssize_t violated[MAX_ROUNDS]
        cdef int status = SOLVED
        cdef bint settled
        for attempt in range(MAX_ROUNDS):
            memcpy(self.start, self.value, n * sizeof(dd))
            self.select_rows(roles)
            for i in range(added):
                if roles[n + violated[i]] != TIGHT:
                    self.append_row(violated[i], BASIC)
            self.rebuild(guessing and attempt == 0)
            self.deferrals, self.deferred = self.p if first and attempt == 0 else 0, False
            status = self.find_feasible()
            if status == SOLVED:
                self.synchronize(noise)
                status = self.minimize()
            self.save_roles(roles)
            if status == UNFINISHED or status == INFEASIBLE and not (
                self.exchanges or self.deferred
            ):
                return status
            if status != SOLVED:
                continue
            for j in range(n):
                self.clip(j)
            self.moved = self.distance(self.start) if self.p else 0
            violated[added] = self.most_violated(&self.violation)
            added += self.violation > 0
            # A float64 summary is refined in any case, which starts with a fresh tableau.
            settled = not self.p or self.epsilon > U or (
                ROUND_CONTRACTION * self.moved <= LAST_DIGIT * self.length(self.value) + self.floor
            )
            if settled and not (self.violation or self.deferred):
                break
        if status != SOLVED:
            return status
        self.take_multipliers()
        cdef double most = HUGE_MULTIPLIER * (self.length(self.value) + sqrt(self.anchor_rss.hi))
        return ILL_POSED if added and largest_entry(self.multipliers, n + self.p) > most else SOLVED

    cdef int load_rows(self) except -1 nogil:
        cdef Py_ssize_t j
        cdef int* powers = <int*>self.balanced
        if self.rows is None:
            with gil:
                self.rows = ConstraintRows.__new__(ConstraintRows)
                self.rows.open(self.given_N, self.row_count, self.n)
                self.dual = DualActiveSet.__new__(DualActiveSet)
                self.dual.open(self.rows, self.equalities)
        if not self.rows_loaded:
            for j in range(self.n):
                powers[j] = self.powers[j] + self.shifts[j]
            self.rows.load(powers)
        self.rows_loaded = True
        return 0

    cdef int solve_dual(self) except -1 nogil:
        """Run the dual method on the whole problem, in its own scaling; return a status.

        Rows that together imply an equality, as f′ ≥ 0 and f(0) = f(1) do, may leave only x = 0
        once they are rounded. On meeting such rows the method starts again, with room for that.
        """
        cdef Py_ssize_t j
        cdef bint singular = not self.smallest
        self.load_rows()
        if not self.dual_loaded:
            for j in range(self.n):
                singular |= self.shifts[j] != 0
            self.dual.factor(self.G, self.shifts, singular, self.tolerance)
        self.dual_loaded, self.dual.relaxed = True, False
        self.set_ceilings()
        cdef int status = self.start_dual()
        if status != ILL_POSED:
            return status
        self.dual.relaxed = True
        self.set_ceilings()
        for _ in range(MAX_ROUNDS):  # The room depends on x, which may turn out to be smaller.
            self.rows.relax(self.dual.x, self.equalities)
            status = self.start_dual()
            self.set_ceilings()
            if status != SOLVED or self.rows.hold_to_rounding(self.dual.x, self.dual.noise):
                break
        return status

    cdef int start_dual(self) except -1 nogil:
        cdef Py_ssize_t j
        for j in range(self.n):
            self.dual.x[j] = shifted(self.anchor[j], self.shifts[j])
            self.dual.lower[j] = times_power(self.lower[j], self.shifts[j])
            self.dual.upper[j] = times_power(self.upper[j], self.shifts[j])
            self.product[j] = shifted(round_words(self.slopes + 3 * j), -self.shifts[j])
        return self.dual.solve(self.product)

    cdef void adopt_dual(self, signed char* roles) noexcept nogil:
        """Take x, the tight constraints and their multipliers from the dual method."""
        cdef Py_ssize_t i, j, v, n = self.n
        cdef Halfspace tight
        cdef dd multiplier
        memset(roles, BASIC, n + self.row_count)
        for j in range(n):
            self.value[j] = shifted(self.dual.x[j], -self.shifts[j])
            if fabs(self.dual.x[j].hi) <= self.dual.noise:
                self.value[j] = dd(0, 0)
            self.clip(j)
        for i in range(self.dual.q):
            v = self.dual.active[i].variable
            roles[v] = INDEPENDENT if v < n else TIGHT
        self.select_rows(roles)
        memset(self.multipliers, 0, (n + self.p) * sizeof(dd))
        for i in range(self.p):
            self.value[n + i] = dot_pairs(self.N + i * n, self.value, n)
        for i in range(self.dual.q):
            tight, v = self.dual.active[i], self.dual.active[i].variable
            multiplier = times(self.dual.multipliers[i], tight.sign)
            if v < n:
                self.multipliers[v] = shifted(multiplier, self.shifts[v])
            else:
                j = 0
                while self.origin[j] != v - n:
                    j += 1
                self.multipliers[n + j] = shifted(
                    multiplier, self.rows.powers[v - n] - self.row_powers[j]
                )
                v = n + j
            self.value[v] = dd(self.upper[v] if v >= n or tight.sign > 0 else self.lower[v], 0)

    cdef void measure_noise(self, double base) noexcept nogil:
        """Set `noise` and `floor` at x, and leave the way there from the anchor in `direction`."""
        self.noise = base + self.epsilon * self.largest * self.distance(self.anchor)
        self.floor = (16 if self.rough_pass else 4) * U * U * self.largest * self.length(self.value)

    cdef inline void clip(self, Py_ssize_t j) noexcept nogil:
        if self.value[j].hi <= self.lower[j] and not self.can_move(j, -1):
            self.value[j] = dd(self.lower[j], 0)
        if self.value[j].hi >= self.upper[j] and not self.can_move(j, 1):
            self.value[j] = dd(self.upper[j], 0)

    cdef double distance(self, const dd* origin) noexcept nogil:
        """‖x − origin‖, with the difference left in `direction`."""
        cdef Py_ssize_t j
        for j in range(self.n):
            self.direction[j] = add(self.value[j], negate(origin[j]))
        return self.length(self.direction)

    cdef void synchronize(self, double base) noexcept nogil:
        """Compute `descent` afresh at x.

        What the tight constraints hold back can dwarf the rest, so it is moved to their variables
        before the remainder is rounded to two words.
        """
        cdef Py_ssize_t i, j, v, n = self.n
        cdef double total[3]
        cdef double share[3]
        self.measure_noise(base)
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
