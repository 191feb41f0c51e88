# The rows of the constraint matrix N: scaled, packed, and searched for the most violated one.
#
# Rows are stored LANES at a time, one to a lane, and only between the first and the last column in
# which one of them has an entry. The rows of a spline or of differences then cost a few terms each.

ctypedef struct RowGroup:
    vec* columns  # from `first` up to `last`
    Py_ssize_t first, last


@cython.final
@cython.no_gc
cdef class ConstraintRows(Scratch):
    cdef Py_ssize_t n, count, group_count
    cdef const double* given
    cdef RowGroup* groups
    cdef vec* entries
    cdef int* powers  # Row i is held times 2**powers[i], which puts its largest entry near 1.
    cdef double* inverse_norms
    cdef double* ceilings  # the upper bounds, or ∞ for rows that a search is to pass over
    cdef double* excess

    cdef int open(self, const double* N, Py_ssize_t count, Py_ssize_t n) except -1:
        cdef Py_ssize_t padded = round_up(count, LANES)
        self.given, self.n, self.count, self.group_count = N, n, count, padded // LANES
        self.entries = <vec*>self.take(padded * n * sizeof(double))
        self.groups = <RowGroup*>self.take(self.group_count * sizeof(RowGroup))
        self.powers = <int*>self.take(count * sizeof(int))
        self.inverse_norms = <double*>self.take(padded * sizeof(double))
        self.ceilings = <double*>self.take(padded * sizeof(double))
        self.excess = <double*>self.take(padded * sizeof(double))
        cdef Py_ssize_t g, i
        cdef RowGroup group = RowGroup(self.entries, 0, 0)
        for g in range(self.group_count):
            group = RowGroup(group.columns + group.last - group.first, n, 0)
            for i in range(g * LANES, min(count, (g + 1) * LANES)):
                widen_group(&group, N + i * n, n)
            group.first = min(group.first, group.last)
            self.groups[g] = group
        for i in range(count, padded):
            self.ceilings[i] = INFINITY
        return 0

    cdef void load(self, const int* column_powers) noexcept nogil:
        """Scale and pack the rows, for variables that are held times 2**column_powers."""
        cdef Py_ssize_t g, i, j
        cdef RowGroup group
        cdef const double* row
        cdef int top
        cdef vec squares
        for g in range(self.group_count):
            group = self.groups[g]
            memset(group.columns, 0, (group.last - group.first) * sizeof(vec))
            for i in range(g * LANES, min(self.count, (g + 1) * LANES)):
                row = self.given + i * self.n
                self.powers[i] = top = row_power(row, column_powers, group.first, group.last)
                for j in range(group.first, group.last):
                    (<double*>(group.columns + j - group.first))[i - g * LANES] = times_power(
                        row[j], top - column_powers[j]
                    )
            squares = splat(0)
            for j in range(group.last - group.first):
                squares = vfma(group.columns[j], group.columns[j], squares)
            squares = squares + is_zero_lane(squares)
            vstore(self.inverse_norms + g * LANES, splat(1) / vsqrt(squares))

    cdef void copy_row(self, Py_ssize_t i, double sign, dd* out) noexcept nogil:
        cdef RowGroup group = self.groups[i // LANES]
        cdef Py_ssize_t j
        memset(out, 0, self.n * sizeof(dd))
        for j in range(group.first, group.last):
            out[j].hi = sign * lane(group.columns[j - group.first], i % LANES)

    cdef inline vec rough_excess(self, Py_ssize_t g, const dd* x) noexcept nogil:
        """Nx − ceilings for one group, in float64."""
        cdef RowGroup group = self.groups[g]
        cdef Py_ssize_t j
        cdef vec total = splat(0)
        for j in range(group.first, group.last):
            total = vfma(group.columns[j - group.first], splat(x[j].hi), total)
        return total - vload(self.ceilings + g * LANES)

    cdef inline vec precise_excess(self, Py_ssize_t g, const dd* x) noexcept nogil:
        """The same in double-double, rounded at the end."""
        cdef RowGroup group = self.groups[g]
        cdef Py_ssize_t j
        cdef ddv total = spread(dd(0, 0))
        for j in range(group.first, group.last):
            total = loose_add(
                total, loose_multiply(ddv(group.columns[j - group.first], splat(0)), spread(x[j]))
            )
        return (total.hi - vload(self.ceilings + g * LANES)) + total.lo

    cdef Py_ssize_t most_violated(self, const dd* x, double* distance) noexcept nogil:
        """The row whose half-space is farthest from x, if beyond `distance`, which is updated.

        Returns −1 if there is none. Float64 gives each distance to (n + 2)·u·‖x‖ where it matters,
        so double-double is needed only when no row is violated by more, and only for those as near.
        """
        cdef Py_ssize_t g, i, j
        cdef double margin = 0, farthest = -INFINITY
        cdef vec excess, most = splat(-INFINITY)
        for j in range(self.n):
            margin += x[j].hi * x[j].hi
        margin = (self.n + 2) * U * sqrt(margin)
        for g in range(self.group_count):
            excess = self.rough_excess(g, x) * vload(self.inverse_norms + g * LANES)
            vstore(self.excess + g * LANES, excess)
            most = greater(most, excess)
        if -margin <= largest_lane(most) <= 2 * margin:
            most = splat(-INFINITY)
            for g in range(self.group_count):
                excess = vload(self.excess + g * LANES)
                if largest_lane(excess) >= -margin:
                    excess = self.precise_excess(g, x) * vload(self.inverse_norms + g * LANES)
                    vstore(self.excess + g * LANES, excess)
                most = greater(most, excess)
        farthest = largest_lane(most)
        if farthest > distance[0]:
            for i in range(self.count):
                if self.excess[i] == farthest:
                    distance[0] = farthest
                    return i
        return -1

    cdef inline vec rounding(self, Py_ssize_t g, const dd* x) noexcept nogil:
        """How far the rounding of the data can move Nx, for one group."""
        cdef RowGroup group = self.groups[g]
        cdef Py_ssize_t j
        cdef vec terms = splat(0)
        for j in range(group.first, group.last):
            terms = terms + vabs(group.columns[j - group.first] * splat(x[j].hi))
        return splat(2 * DATA_ROUNDING) * terms

    cdef void relax(self, const dd* x, Py_ssize_t first) noexcept nogil:
        """Raise the ceilings from row `first` on, by half of their rounding at x."""
        cdef Py_ssize_t g, i
        for g in range(self.group_count):
            vstore(self.excess + g * LANES, self.rounding(g, x))
        for i in range(first, self.count):
            self.ceilings[i] += self.excess[i] / 2

    cdef bint hold_to_rounding(self, const dd* x, double noise) noexcept nogil:
        """Whether no row exceeds its ceiling by more than its rounding and the noise in x."""
        cdef Py_ssize_t g
        for g in range(self.group_count):
            if largest_lane(self.rough_excess(g, x) - self.rounding(g, x)) > noise:
                return False
        return True

    cdef void mark_active(self, const dd* x, signed char* active, Py_ssize_t step) noexcept nogil:
        """Flag the rows that meet their ceilings to rounding."""
        cdef Py_ssize_t g, i
        cdef vec excess
        for g in range(self.group_count):
            excess = self.rough_excess(g, x) + self.rounding(g, x)
            for i in range(min(<Py_ssize_t>LANES, self.count - g * LANES)):
                active[(g * LANES + i) * step] = lane(excess, i) >= 0


cdef inline int row_power(
    const double* row, const int* column_powers, Py_ssize_t first, Py_ssize_t last,
) noexcept nogil:
    """The power of two that brings a row's largest entry near 1, once the columns are scaled."""
    cdef Py_ssize_t j
    cdef int top = binade(0)
    for j in range(first, last):
        top = max(top, binade(row[j]) - column_powers[j])
    return -top if top > binade(0) // 2 else 0


cdef inline void widen_group(RowGroup* group, const double* row, Py_ssize_t n) noexcept nogil:
    """Extend the columns of a group to the nonzero entries of a row."""
    cdef Py_ssize_t first = 0, last = n
    while first < group.first and row[first] == 0:
        first += 1
    while last > group.last and row[last - 1] == 0:
        last -= 1
    group.first, group.last = first, last


cdef inline double largest_lane(vec a) noexcept nogil:
    cdef double most = lane(a, 0)
    cdef int i
    for i in range(1, LANES):
        most = max(most, lane(a, i))
    return most
