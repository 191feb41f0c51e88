# Linear constraints as a simplex tableau.
#
# There are n + p variables, each between two bounds: x, then the p values Nx. At any time n of them
# sit in *slots* and are independent; the other p are *basic*, and follow as T times the slots.

cdef enum:
    # What a variable was when the last tableau was left.
    INDEPENDENT, BASIC, TIGHT

cdef enum:
    # The last says that the solution would be decided by the rounding of the constraints.
    SOLVED, INFEASIBLE, UNFINISHED, ILL_POSED


cdef class Tableau(Scratch):
    cdef Py_ssize_t n, p
    cdef dd* N
    cdef dd* T
    cdef Py_ssize_t* variable  # in each slot
    cdef Py_ssize_t* basic  # in each row
    cdef dd* value
    cdef double* lower
    cdef double* upper
    cdef signed char* role
    cdef Py_ssize_t exchanges  # since the tableau was last built from N
    cdef Py_ssize_t deferrals  # how many more contradictions may be left for a later verdict
    cdef bint deferred  # whether any has been
    cdef double work

    cdef inline bint can_move(self, Py_ssize_t v, double sign) noexcept nogil:
        return self.room(v, sign).hi > 0

    cdef inline dd room(self, Py_ssize_t v, double sign) noexcept nogil:
        """How far variable v may go up, or down if `sign` is negative."""
        cdef double bound = self.upper[v] if sign > 0 else self.lower[v]
        if not isfinite(bound):
            return dd(INFINITY, 0)
        cdef dd gap = add(dd(bound, 0), negate(self.value[v]))
        return gap if sign > 0 else negate(gap)

    cdef inline bint is_interior(self, Py_ssize_t v) noexcept nogil:
        return self.can_move(v, 1) and self.can_move(v, -1)

    cdef double sum_terms(self, Py_ssize_t v) noexcept nogil:
        """The size to which the rounding of a variable is relative: |x|, or |N||x| for a row."""
        cdef Py_ssize_t j, n = self.n
        cdef double total = 0
        if v < n:
            return fabs(self.value[v].hi)
        for j in range(n):
            total += fabs(self.N[(v - n) * n + j].hi * self.value[j].hi)
        return total

    cdef double evaluate(self, Py_ssize_t i, dd* value) noexcept nogil:
        """Compute the basic variable of row i from the slots; return the sum of |terms|."""
        cdef Py_ssize_t j
        cdef const dd* T = self.T + i * self.n
        cdef double terms = 0
        value[0] = dd(0, 0)
        for j in range(self.n):
            value[0] = multiply_add(T[j], self.value[self.variable[j]], value[0])
            terms += fabs(T[j].hi * self.value[self.variable[j]].hi)
        return terms

    cdef void exchange(self, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        """Put the basic variable of row i in slot j."""
        pivot_matrix(self.T, self.p, self.n, i, j, CANCELLATION, -1)
        self.basic[i], self.variable[j] = self.variable[j], self.basic[i]
        self.exchanges += 1

    cdef void pin(self, Py_ssize_t i, Py_ssize_t j, double bound) noexcept nogil:
        """Exchange, and move the variable that is now in slot j to a bound."""
        self.exchange(i, j)
        cdef dd step = add(dd(bound, 0), negate(self.value[self.variable[j]]))
        cdef dd* value = self.value
        value[self.variable[j]] = dd(bound, 0)
        for i in range(self.p):
            value[self.basic[i]] = multiply_add(self.T[i * self.n + j], step, value[self.basic[i]])

    cdef int rebuild(self, bint guessing) except -1 nogil:
        """Start again from N and x, which sheds the rounding errors of past exchanges.

        Constraints that were tight go back into the slots of variables that were basic. When
        `guessing`, those are the violated constraints and the variables inside their bounds.
        """
        cdef Py_ssize_t i, j, best, v, n = self.n
        cdef double size, most, widest, reach
        memcpy(self.T, self.N, self.p * n * sizeof(dd))
        for j in range(n):
            self.variable[j] = j
            if guessing:
                self.role[j] = BASIC if self.is_interior(j) else INDEPENDENT
        for i in range(self.p):
            self.basic[i] = n + i
            self.value[n + i] = dot_pairs(self.N + i * n, self.value, n)
        for i in range(self.p):
            v, best, most, widest, reach = n + i, -1, 0, 0, 0
            if not (guessing or self.role[v] == TIGHT):
                continue
            for j in range(n):
                size = fabs(self.T[i * n + j].hi)
                widest = max(widest, size)
                reach += size * fabs(self.value[self.variable[j]].hi)
                if size > most and self.variable[j] == j and self.role[j] == BASIC:
                    best, most = j, size
            if guessing and (
                most < GUESSED_PIVOT * widest
                or self.lower[v] < self.upper[v] and self.room(v, 1).hi > CANCELLATION * reach
            ):
                continue
            if best >= 0:
                self.pin(i, best, self.upper[v])
                poll(&self.work, self.p * n)
        self.exchanges = 0
        self.clear_origin()
        return 0

    cdef void clear_origin(self) noexcept nogil:
        """Where every slot is zero, remove the rounding that the pivots have left in the rest."""
        cdef Py_ssize_t j
        for j in range(self.n):
            if self.value[self.variable[j]].hi != 0:
                return
        memset(self.value, 0, (self.n + self.p) * sizeof(dd))

    cdef void remember(self) noexcept nogil:
        cdef Py_ssize_t i, j, v
        for j in range(self.n):
            v = self.variable[j]
            self.role[v] = TIGHT if v >= self.n and not self.is_interior(v) else INDEPENDENT
        for i in range(self.p):
            self.role[self.basic[i]] = BASIC

    cdef bint give_way(self, Py_ssize_t i, double sign) noexcept nogil:
        """Accept the basic variable of row i, which no slot can move to its bound, or refuse it.

        The row combines constraints that contradict each other. Rounding their data changes that
        combination by u times the same combination of |N||x|, and a contradiction of that size is
        none. The x that counts is the solution, so before there is one the verdict is deferred.
        """
        cdef Py_ssize_t j, v = self.basic[i]
        cdef const dd* T = self.T + i * self.n
        cdef double terms = self.sum_terms(v)
        for j in range(self.n):
            if T[j].hi != 0:
                terms += fabs(T[j].hi) * self.sum_terms(self.variable[j])
        self.evaluate(i, self.value + v)
        if -self.room(v, -sign).hi > DATA_ROUNDING * terms:
            if not self.deferrals:
                return False
            self.deferrals, self.deferred = self.deferrals - 1, True
        self.value[v] = dd(self.lower[v] if sign > 0 else self.upper[v], 0)
        return True

    cdef int find_feasible(self) except -1 nogil:
        """Bring the basic variables within their bounds (Dutertre and de Moura 2006).

        The worst violation and the largest pivot are chosen at first, and later the least indices,
        which cannot cycle (Bland 1977). A row with no way to move proves infeasibility, unless its
        violation is only the rounding of the data: then that bound gives way.
        """
        cdef Py_ssize_t i, j, v, row, slot, step, n = self.n
        cdef double worst, excess, sign = 0, reach, size, most
        cdef bint bland
        cdef dd* T
        for step in range(STEPS_PER_VARIABLE * (n + self.p + 1)):
            bland, row, worst = step > 2 * (n + self.p), -1, 0
            for i in range(self.p):
                v = self.basic[i]
                excess = -min(self.room(v, 1).hi, self.room(v, -1).hi)
                if excess > 0 and (row < 0 or (v < self.basic[row] if bland else excess > worst)):
                    row, worst = i, excess
            if row < 0:
                return SOLVED
            v, T, slot, most = self.basic[row], self.T + row * n, -1, 0
            sign = 1 if self.room(v, -1).hi < 0 else -1
            reach = self.evaluate(row, self.value + v)
            for j in range(n):
                size = fabs(T[j].hi)
                if size and self.can_move(self.variable[j], sign * T[j].hi) and (
                    slot < 0 or (self.variable[j] < self.variable[slot] if bland else size > most)
                ):
                    slot, most = j, size
            excess = -self.room(v, -sign).hi
            if slot >= 0 and excess > TWO_WORD_ERROR * reach:
                self.pin(row, slot, self.lower[v] if sign > 0 else self.upper[v])
            elif excess > 0 and not self.give_way(row, sign):
                return INFEASIBLE
            poll(&self.work, self.p * n)
        return UNFINISHED
