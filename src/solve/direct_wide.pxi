# The first rung for a small wide matrix: x = Aᵀy, where (AAᵀ + ridge·W⁻¹)y = b.

@cython.final
@cython.no_gc
cdef class Dual(Scratch):
    """The normal equations of Aᵀ, whose rows the reader holds."""

    cdef Reader* reader
    cdef Team team
    cdef Py_ssize_t m, n, k
    cdef double penalty, longest
    cdef dd* G
    cdef dd* weights
    cdef dd* slack  # ridge·W⁻¹
    cdef dd* linear  # b
    cdef dd* Y
    cdef double* work  # as `factor_gram` leaves it
    cdef double* table
    cdef double* sums
    cdef double* squares  # of the columns of A, with weights and ridge

    cdef int open(self, A, b, weights, Py_ssize_t k, Py_ssize_t threads) except -1:
        cdef Panel* panel = <Panel*>self.take(sizeof(Panel))
        cdef Py_ssize_t i, m = (<cnp.ndarray>A).shape[0], n = (<cnp.ndarray>A).shape[1]
        panel[0] = describe(A.T)
        cdef Reader* reader = open_reader(&self.memory, panel, 1, NULL, NULL, n, m, DEPTH)
        self.reader, self.m, self.n, self.k = reader, m, n, k
        self.team = form_team(reader, m, k, m * m / 2.0, threads, 2 * m)
        self.squares = <double*>self.take(
            round_up(n, LANES) * sizeof(double) + m * (m + 3 + 4 * k) * sizeof(dd)
            + ((3 * m + 3 + TABLE_ROWS) * k + m * m + 4 * m + 2) * sizeof(double)
        )
        self.G = <dd*>(self.squares + round_up(n, LANES))
        self.weights = self.G + m * (m + 1)
        self.slack = self.weights + m
        self.linear = self.slack + m
        self.Y = self.linear + m * k
        self.sums = <double*>(self.Y + 3 * m * k)
        self.table = self.sums + (m + 1) * k * 3
        self.work = self.table + TABLE_ROWS * k
        copy_pairs(b, self.linear)
        for i in range(m):
            self.weights[i] = dd(1, 0)
        if weights is not None:
            copy_pairs(weights, self.weights)
        return 0

    cdef int factor(self, double relative, double absolute) except -1 nogil:
        """Return whether bounds show the rank, which is that of scaled columns, to be full."""
        cdef Py_ssize_t i, j, m = self.m
        cdef double* T = self.work + 2 + m
        cdef double least = INFINITY, unused, length
        for i in range(m):
            if not SMALLEST_SQUARE < self.weights[i].hi < LARGEST_SQUARE:
                return False
            self.slack[i] = multiply(dd(self.penalty, 0), reciprocal(self.weights[i]))
        if not self.team.summarize(Gram(&self.G.hi, m, m, 2, 0, 1), self.G + m * m):
            return False
        factor_gram(self.G, m, m, m, self.slack, self.work, True)
        self.measure_columns()
        for i in range(m):
            least = min(least, self.work[0] * self.work[2 + i] * sqrt(self.weights[i].hi))
        least = (sqrt(self.penalty) or least) / self.longest
        if not (self.penalty or has_full_rank(least, sqrt(self.n), relative, absolute)):
            for j in range(m):  # That bound is loose if the rows differ in length.
                length = self.work[2 + j] * sqrt(self.weights[j].hi) / self.longest
                for i in range(j + 1):
                    T[i * m + j] *= length
            estimate_extremes(T, m, m, T + m * m, &least, &unused)
        return (
            has_full_rank(least, sqrt(self.n), relative, absolute)
            and has_full_rank(self.work[0], self.work[1], NEGLIGIBLE_TERM, 0)
        )

    cdef Py_ssize_t fetch(self, Py_ssize_t start) noexcept nogil:
        """Have the columns of A from `start` packed; return their count."""
        return self.n if self.n <= self.reader.depth * LANES else fetch_block(self.reader, start)

    cdef void measure_columns(self) noexcept nogil:
        cdef Py_ssize_t start = 0, rows, i, v
        cdef vec a, total, most = splat(0)
        while start < self.n:
            rows = self.fetch(start)
            for v in range(self.reader.block.count):
                total = splat(self.penalty)
                for i in range(self.m):
                    a = from_column(self.reader.block, i).hi[v]
                    total = vfma(splat(self.weights[i].hi) * a, a, total)
                vstore(self.squares + start + v * LANES, total)
                most = greater(most, total)
            start += rows
        for i in range(LANES):
            self.longest = max(self.longest, sqrt(lane(most, i)))

    cdef int remove_constants(self, double* constants) except -1 nogil:
        """Take from each b the constant that makes y sum to zero; return whether that is exact."""
        cdef Py_ssize_t i, c, m = self.m
        cdef dd* ones = self.Y
        cdef dd* z = ones + m
        cdef dd constant, square
        cdef double whole, cond = self.work[1] / self.work[0]
        cdef double least = (summary_error(m) * cond * cond / DUAL_ACCURACY) ** 2
        for i in range(m):
            ones[i] = dd(1, 0)
        substitute(self.G, m, m, ones, 1, 1, True)
        square = dot_pairs(ones, ones, m)
        for c in range(self.k):
            for i in range(m):
                z[i] = self.linear[i * self.k + c]
            substitute(self.G, m, m, z, 1, 1, True)
            whole = dot_pairs(z, z, m).hi
            constant = multiply(dot_pairs(ones, z, m), reciprocal(square))
            subtract_rows(z, m, &constant, 0, ones, 0, 1)
            if not least * whole < dot_pairs(z, z, m).hi:
                return False
            for i in range(m):
                self.linear[i * self.k + c] = add(self.linear[i * self.k + c], negate(constant))
            constants[c] = constant.hi
        return True

    cdef int solve(self, Answer answer) except -1 nogil:
        """Return whether x, with its columns scaled, is right to the last digit."""
        cdef Py_ssize_t i, c, m = self.m, k = self.k
        cdef double* table = self.table
        cdef double cond = self.work[1] / self.work[0], energy
        cdef const dd* ridge = self.slack if self.penalty else NULL
        cdef Iterate s = Iterate(
            m, k, self.Y, ridge, self.linear, self.work + 2, self.work[0], self.work[1],
            summary_error(m) * cond * cond, 0, DUAL_ACCURACY, table, 0, 2,
        )
        memset(table, 0, TABLE_ROWS * k * sizeof(double))
        memcpy(self.Y, self.linear, m * k * sizeof(dd))
        substitute(self.G, m, m, self.Y, k, k, True)
        for i in range(m):
            for c in range(k):
                table[RSS * k + c] += self.Y[i * k + c].hi ** 2
        substitute(self.G, m, m, self.Y, k, k, False)
        for c in range(k):
            energy = answer.rss[c] = table[RSS * k + c]
            if not SMALLEST_SQUARE < energy < LARGEST_SQUARE:
                return False
            table[ERROR * k + c] = s.contraction * sqrt(energy)
        if s.contraction > s.accuracy:
            refine_rows(self.team, &s, self.G, m, self.sums)
        self.multiply_out(answer.x, table + SIZE * k)
        for c in range(k):
            energy = table[ERROR * k + c] + m * U * U * cond * sqrt(answer.rss[c])
            answer.rel_error[c] = relative_error(energy * self.longest, sqrt(table[SIZE * k + c]))
            if not answer.rel_error[c] < U + LAST_DIGIT:
                return False
            answer.rss[c] = 0
            for i in range(m if self.penalty else 0):
                answer.rss[c] += self.weights[i].hi * (self.slack[i].hi * self.Y[i * k + c].hi) ** 2
        return True

    cdef void multiply_out(self, double* x, double* sizes) noexcept nogil:
        """Set x to AᵀY, and `sizes` to its squared lengths with scaled columns."""
        cdef Py_ssize_t start = 0, rows, c, j, v, k = self.k
        cdef Residual r
        cdef vec total
        memset(sizes, 0, k * sizeof(double))
        while start < self.n:
            rows = self.fetch(start)
            for c in range(k):
                form_residual(self.reader.block, self.m, NULL, self.Y + c, k, &r, NULL)
                total = splat(0)
                for v in range(self.reader.block.count):
                    total = vfma(r.hi[v] * r.hi[v], vload(self.squares + start + v * LANES), total)
                sizes[c] += vsum(total)
                for j in range(rows):
                    x[(start + j) * k + c] = 0 - (<double*>r.hi)[j]
            start += rows


cdef int copy_pairs(array, dd* out) except -1:
    """Copy the entries of a small real array, in C order."""
    cdef bint short = cnp.PyArray_TYPE(array) == cnp.NPY_DOUBLE
    cdef cnp.ndarray a = cnp.PyArray_FROM_OTF(
        array, cnp.NPY_DOUBLE if short else cnp.NPY_LONGDOUBLE, cnp.NPY_ARRAY_IN_ARRAY
    )
    cdef Py_ssize_t i
    for i in range(cnp.PyArray_SIZE(a)):
        out[i] = convert(<double*>a.data + i) if short else convert(<cnp.npy_longdouble*>a.data + i)
    return 0


def solve_direct_wide(
    A, b, weights, ridge, tolerance, double most_work, Py_ssize_t threads, bint inside=False,
    constants=None,
):
    """As `solve_direct`, less cond and the null space, for m < n and a scalar ridge.

    "triangle" is R such that RᵀR is the matrix of the equations for y. An array of `constants`
    gets an intercept for each response, which is left out of the norm.
    """
    cdef Py_ssize_t k = count_responses(A, b, weights)
    if not k:
        return None
    cdef Py_ssize_t m = (<cnp.ndarray>A).shape[0], n = (<cnp.ndarray>A).shape[1]
    if m >= n or direct_work(n, m, 2 * k) > most_work or not 0 <= (ridge or 0) < LARGEST_SQUARE:
        return None
    cdef Dual solver = Dual.__new__(Dual)
    solver.open(A, b, weights, k, threads)
    solver.penalty = ridge or 0
    cdef Results out = new_results(b, n, k)
    cdef double relative, absolute
    cdef bint solved
    relative, absolute = tolerance_of(A, tolerance)
    cdef double* intercepts = NULL if constants is None else <double*>doubles(constants, k)
    with nogil:
        solved = (
            solver.factor(relative, absolute)
            and (not intercepts or solver.remove_constants(intercepts)) and solver.solve(out.answer)
        )
    if not solved:
        return False
    out.rank = n if solver.penalty else m
    cdef dict fields = out.fields("dual-cholesky")
    if inside:
        fields["triangle"] = float_triangle(solver.G, m, m, m)
    return fields
