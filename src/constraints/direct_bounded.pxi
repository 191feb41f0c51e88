# Bounds alone, without the n × n summary. Float64 finds the free variables, the direct solver
# gives them their last digits, and the optimality conditions decide whether the result stands.

@cython.final
cdef class Bounded(Scratch):
    cdef FloatBounds* floats
    cdef Py_ssize_t m, n, height
    cdef Reader* reader  # Its one block holds all of [A b], unweighted.
    cdef const double* given_lower
    cdef const double* given_upper
    cdef double* norms
    cdef dd* X  # in the user's units
    cdef dd* r
    cdef object weights, tolerance
    cdef double most_finish  # the work that solving for the free variables may take
    cdef list kept  # solvers for the free columns, each with its arrays
    cdef void* solvers[KEPT_SOLVERS]  # the same, to be reached without the GIL

    cdef int open(self, A, b, weights, tolerance, bounds, double most_finish) except -1:
        """Prepare for the last two axes of A. The `bounds` have to outlive the solver."""
        cdef Py_ssize_t m = A.shape[A.ndim - 2], n = A.shape[A.ndim - 1]
        self.floats = open_float_bounds(&self.memory, m, n)
        self.m, self.n, self.height = m, n, self.floats.height
        self.reader = read_arrays(&self.memory, A, b, weights, False, self.height)
        self.X = <dd*>self.take((n + m) * sizeof(dd) + n * sizeof(double))
        self.r = self.X + n
        self.norms = <double*>(self.r + m)
        self.given_lower, self.given_upper = doubles(bounds.lower, n), doubles(bounds.upper, n)
        self.weights = weights if weights is None or weights.ndim == 1 else weights[0]
        self.tolerance, self.most_finish = tolerance, most_finish
        self.floats.priorities = self.norms if bounds.like_lawson_hanson else NULL
        self.kept = [None] * KEPT_SOLVERS
        return 0

    cdef bint load(self) noexcept nogil:
        """Make the unit columns; return False if the data needs scaling or is not finite."""
        cdef Py_ssize_t j, v, height = self.height
        cdef double square
        cdef vec* a
        cdef vec sizes
        fetch_block(self.reader, 0)
        for j in range(self.reader.columns - 1, -1, -1):
            a, sizes = self.floats.A + j * height if j < self.n else self.floats.rest, splat(0)
            for v in range(height):
                a[v] = self.weighted(from_column(self.reader.block, j).hi[v], v)
                sizes = sizes + vabs(a[v])
            square = dot_vectors(a, a, height)
            if not (SMALLEST_SQUARE < square < LARGEST_SQUARE or vsum(sizes) == 0):
                return False
            if j < self.n:
                self.norms[j] = sqrt(square)
                for v in range(height if square else 0):
                    a[v] = a[v] * splat(1 / self.norms[j])
                self.floats.lower[j] = self.given_lower[j] * (self.norms[j] or 1)
                self.floats.upper[j] = self.given_upper[j] * (self.norms[j] or 1)
        return True

    cdef inline vec weighted(self, vec a, Py_ssize_t v) noexcept nogil:
        if not self.reader.weighted:
            return a
        cdef vec factor = from_column(self.reader.weights, 1).hi[v]
        return vkeep(a * factor, factor)

    cdef double subtract(self, Py_ssize_t c) noexcept nogil:
        """Set r to b − AX, and `rest` to that times √w; return Σ|x| with unit columns."""
        cdef Py_ssize_t first, last, top, i, j, v
        cdef Block A, b
        cdef Residual r
        cdef double reach = 0
        first, last = self.n, 0
        for j in range(self.n):
            if self.X[j].hi:
                first, last = min(first, j), j + 1
                reach += fabs(self.X[j].hi) * self.norms[j]
        for top from 0 <= top < self.height by DEPTH:
            A = from_column(self.reader.block, first, top)
            b = from_column(self.reader.block, self.n + c, top)
            A.count = min(<Py_ssize_t>DEPTH, self.height - top)
            form_residual(A, max(0, last - first), &b, self.X + first, 1, &r, NULL)
            for v in range(A.count):
                self.floats.rest[top + v] = self.weighted(r.hi[v], top + v)
            for i in range(min(A.count * LANES, self.m - top * LANES)):
                self.r[top * LANES + i] = dd((<double*>r.hi)[i], (<double*>r.mid)[i])
        return reach

    cdef int guess(self, Py_ssize_t c) except -1 nogil:
        """Set X to the float64 solution for response c."""
        cdef Py_ssize_t j
        for j in range(self.n):
            self.X[j] = dd(min(max(0, self.given_lower[j]), self.given_upper[j]), 0)
            self.floats.x[j] = min(max(0, self.floats.lower[j]), self.floats.upper[j])
        self.subtract(c)
        minimize_float_bounds(self.floats)
        for j in range(self.n):
            self.X[j].hi = (
                self.given_lower[j] if self.floats.x[j] == self.floats.lower[j]
                else self.given_upper[j] if self.floats.x[j] == self.floats.upper[j]
                else self.floats.x[j] / self.norms[j] if self.floats.x[j] else 0
            )
        return 0

    cdef int open_solver(self, Py_ssize_t f, bint low) except -1 with gil:
        """Keep a solver for f columns, with a `low` word or without, and a response in pairs."""
        cdef cnp.ndarray A = cnp.PyArray_EMPTY(2 + low, [self.m, f, 2], cnp.NPY_DOUBLE, True)
        cdef cnp.ndarray b = cnp.PyArray_EMPTY(3, [self.m, 1, 2], cnp.NPY_DOUBLE, False)
        cdef Direct direct = open_direct(A, b, self.weights, None, self.tolerance, low, 1)
        self.kept[f % KEPT_SOLVERS], self.solvers[f % KEPT_SOLVERS] = (direct, A, b), <void*>direct
        return 0

    cdef double polish(self, Py_ssize_t c, double* error) except? -1 nogil:
        """Solve for the free entries of X; return σ_min of their columns, or 0 if in doubt.

        `error` gets a bound on the error in AX.
        """
        cdef Py_ssize_t i, f = self.floats.f
        cdef void** solver = self.solvers + f % KEPT_SOLVERS
        cdef bint low = self.reader.block.low
        for i in range(f):
            self.X[self.floats.free[i]] = dd(0, 0)
        error[0] = 4 * self.n * U * U * self.subtract(c)
        if not f:
            return 1
        if not (
            solver[0] and (<Direct>solver[0]).n == f
            and ((<Direct>solver[0]).reader.panels.low_step != 0) == low
        ):
            self.open_solver(f, low)
        return self.solve_free(<Direct>solver[0], error)

    cdef double solve_free(self, Direct direct, double* error) except? -1 nogil:
        """The part of `polish` that fits the free columns to r."""
        cdef Py_ssize_t i, j, rank, m = self.m, f = self.floats.f
        cdef double* A = <double*>direct.reader.panels[0].data
        cdef Block column
        cdef double unused
        for i in range(f):
            column = from_column(self.reader.block, self.floats.free[i])
            memcpy(A + i * m, column.hi, m * sizeof(double))
            if self.reader.block.low:
                memcpy(A + (f + i) * m, column.lo, m * sizeof(double))
        memcpy(direct.reader.panels[1].data, self.r, m * sizeof(dd))
        direct.reader.weight_panel = self.reader.weight_panel
        cdef Answer answer = Answer(
            self.floats.z, &unused, &unused, &unused, &rank, direct.work + f
        )
        cdef bint solved = direct.solve(answer) and rank == f
        for i in range(f if solved else 0):
            j = self.floats.free[i]
            self.X[j] = direct.X[i]
            solved &= self.given_lower[j] < self.X[j].hi < self.given_upper[j]
        error[0] += direct.table[ERROR]
        return direct.work[0] if solved else 0

    cdef int settle(
        self, Answer answer, double* multipliers, char* active, Py_ssize_t c, Py_ssize_t k,
    ) except -1 nogil:
        """Write the solution for response c, if every fixed variable is clearly held by a bound."""
        cdef double error, smallest = self.polish(c, &error), size = 0, slope = 0, rss = 0
        cdef Py_ssize_t j
        cdef int side
        if not smallest:
            return False
        if self.floats.f < self.m:
            error += 4 * self.n * U * U * self.subtract(c)
            rss = dot_vectors(self.floats.rest, self.floats.rest, self.height)
        cdef double noise = (8 + self.height) * U * sqrt(rss) + error
        for j in range(self.n):
            size += (self.X[j].hi * self.norms[j]) ** 2
            slope = 0
            if self.floats.f < self.m and self.floats.state[j] != FREE:
                slope = column_slope(self.floats, j)
            side = (self.X[j].hi == self.given_upper[j]) - (self.X[j].hi == self.given_lower[j])
            if self.given_lower[j] == self.given_upper[j]:
                side = 1 if slope > 0 else -1
            elif self.floats.f < self.m and self.floats.state[j] != FREE and self.norms[j]:
                if not slope * side > noise:
                    return False
            answer.x[j * k + c] = self.X[j].hi
            active[j * k + c] = side
            multipliers[j * k + c] = slope * self.norms[j]
        answer.rss[c] = rss
        answer.rel_error[c] = relative_error(error / smallest, sqrt(size))
        return (
            error <= LAST_DIGIT * smallest * sqrt(size) and size < LARGEST_SQUARE
            and (self.floats.f == self.m or error <= RSS_ERROR * sqrt(rss))
        )

    cdef int solve(self, Answer answer, double* multipliers, char* active) except -1 nogil:
        """Solve the loaded problem, and return whether every response is settled.

        For the others `rel_error` is NaN and x is a guess. The rank and cond are not found.
        """
        cdef Py_ssize_t j, c, k = self.reader.columns - self.n
        cdef bint settled = True
        for c in range(k):
            self.guess(c)
            for j in range(self.n):
                answer.x[j * k + c] = self.X[j].hi
            if direct_work(self.m, self.floats.f, 1) > self.most_finish or not self.settle(
                answer, multipliers, active, c, k
            ):
                answer.rel_error[c], settled = NAN, False
        return settled


def solve_direct_bounded(A, b, weights, tolerance, double most_work, double most_finish, bounds):
    """As `solve_direct`, less the rank, cond and the null space, for m < n and bounds alone.

    Where `rel_error` is NaN, x is only a guess, and then so says the method. That includes any
    whose free variables would take more than `most_finish` to solve for.
    """
    cdef Py_ssize_t k = count_responses(A, b, weights)
    if not k:
        return None
    cdef Py_ssize_t m = (<cnp.ndarray>A).shape[0], n = (<cnp.ndarray>A).shape[1]
    if m >= n or 8.0 * m * (m + 8) * n * k > most_work:
        return None
    cdef Bounded solver = Bounded.__new__(Bounded)
    solver.open(A, b, weights, tolerance_of(A, tolerance), bounds, most_finish)
    if not solver.load():
        return None
    cdef Results out = new_results(b, n, k, n)
    cdef bint settled
    with nogil:
        settled = solver.solve(out.answer, <double*>out.multipliers.data, out.active.data)
    return out.fields("wide-bounds" if settled else "guess")
