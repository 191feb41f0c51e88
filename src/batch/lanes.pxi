# Small problems of one shape, one in each vector lane.

@cython.final
cdef class Lanes(Scratch):
    """The first rung for LANES members at once. Vector v of a packed column is row v of each."""

    cdef Direct single  # the shape and the options, and the solver for members that are left
    cdef Reader* reader
    cdef Py_ssize_t steps[3]  # bytes between members of A, b and the weights
    cdef Block block, weights
    cdef Py_ssize_t* place  # for A, then for b
    cdef vec* norms
    cdef ddv* G
    cdef ddv* squares
    cdef ddv* X
    cdef vec* table
    cdef vec* work

    cdef int open(self) except -1:
        cdef Reader* reader = self.reader
        cdef Py_ssize_t j, v, n = self.single.n, k = self.single.k, depth = min(reader.rows, DEPTH)
        allocate(&self.block, &self.memory, n + k, depth, reader.long_entries or reader.weighted)
        allocate(&self.weights, &self.memory, 2, depth, True)
        self.place = <Py_ssize_t*>self.take(DEPTH * (n + k) * sizeof(Py_ssize_t))
        for v in range(depth):
            for j in range(n + k):
                self.place[v * n + j if j < n else DEPTH * n + v * k + j - n] = (
                    (j if j < n else j - n) * self.block.stride + v
                )
        self.norms = <vec*>self.take((n + k) * sizeof(vec))
        self.G = <ddv*>self.take((n + 1) * (n + k) * sizeof(ddv))
        self.squares = self.G + n * (n + k)
        self.X = <ddv*>self.take(n * k * sizeof(ddv))
        self.table = <vec*>self.take(TABLE_ROWS * k * sizeof(vec))
        self.work = <vec*>self.take((n * n + 4 * n + 2) * sizeof(vec))
        return 0

    cdef void load(self, Py_ssize_t start) noexcept nogil:
        """Load up to DEPTH rows, times √w, of the members that start at the reader's."""
        cdef Py_ssize_t j, n = self.single.n, columns = self.reader.columns
        cdef Panel* panels = self.reader.panels
        self.block.count = self.weights.count = min(<Py_ssize_t>DEPTH, self.reader.rows - start)
        clear(self.block, columns, self.block.count)
        if self.reader.long_entries and self.reader.weighted:
            memset(self.block.lo, 0, columns * self.block.stride * sizeof(vec))
        cdef Block responses = from_column(self.block, n)
        self.block.low = (
            pack_members(panels[0], self.steps[0], start, self.block, self.place)
            | pack_members(panels[1], self.steps[1], start, responses, self.place + DEPTH * n)
        )
        if self.reader.weighted:
            pack_members(self.reader.weight_panel, self.steps[2], start, self.weights, NULL)
            take_roots(self.weights)
            for j in range(columns):
                weigh(from_column(self.block, j), from_column(self.weights, 1))
            self.block.low = True

    cdef int solve(self, bint square) except -1 nogil:
        cdef Py_ssize_t n = self.single.n, k = self.single.k, ld = n + k, start, i, j
        cdef Ahead ahead = Ahead(self.reader.panels.data + LANES * self.steps[0], sizeof(vec) // 2)
        cdef HalfTile part
        cdef Single one
        memset(self.G, 0, (n + 1) * ld * sizeof(ddv))
        for start from 0 <= start < self.reader.rows by DEPTH:
            self.load(start)
            for j in range(ld):
                self.norms[j] = vsqrt(
                    lane_squares(from_column(self.block, j).hi, self.block.count)
                )
            for i in range(n):
                j = i
                while j + HALF <= ld:
                    dot_tile(&part, self.block, self.norms, i, j, ahead)
                    add_each(self.G + i * ld + j, part.sums, HALF)
                    j += HALF
                    ahead.start += self.block.count * ahead.pace
                for j in range(j, ld):
                    dot_tile(&one, self.block, self.norms, i, j, ahead)
                    add_each(self.G + i * ld + j, one.sums, 1)
                    ahead.start += self.block.count * ahead.pace
            for j in range(n, ld):
                dot_tile(&one, self.block, self.norms, j, j, ahead)
                add_each(self.squares + j, one.sums, 1)
        for j in range(n):
            self.squares[j] = self.G[j * ld + j]
        solve_gram(
            self.G, n, k, self.squares + n, self.single.ridge, self.X, self.work, self.table, True
        )
        if square or not within(<double*>(self.table + RSS_EXCESS * k), k * LANES, 1):
            self.sum_residuals(square)
        return 0

    cdef void sum_residuals(self, bint square) noexcept nogil:
        """Take rss from the rows, since that of the summary cancels near an exact fit."""
        cdef Py_ssize_t n = self.single.n, k = self.single.k, start, c
        cdef vec* rss = self.table + RSS * k
        cdef vec error
        cdef Residual r
        cdef Block b
        memset(rss, 0, k * sizeof(vec))
        for start from 0 <= start < (0 if square else self.reader.rows) by DEPTH:
            if self.reader.rows > DEPTH:
                self.load(start)
            for c in range(k):
                b = from_column(self.block, n + c)
                form_residual(self.block, n, &b, self.X + c, k, &r, NULL)
                rss[c] = rss[c] + lane_squares(r.hi, self.block.count)
        for c in range(k):
            error = splat(0) if square else self.table[ERROR * k + c]
            self.table[RSS_EXCESS * k + c] = error * error - splat(RSS_ERROR) * rss[c]

    cdef bint report(self, int i, Answer answer) noexcept nogil:
        """Copy out the answer in lane i, unless it has to be solved again by itself."""
        cdef Py_ssize_t j, c, n = self.single.n, k = self.single.k
        cdef double* table = <double*>self.table + i
        cdef double smallest = (<double*>self.work)[i], largest = (<double*>self.work)[LANES + i]
        for j in range(n + k):
            if not SMALLEST_SQUARE < (<double*>&self.squares[j].hi)[i] < LARGEST_SQUARE:
                return False
        if not (
            has_full_rank(smallest, largest, self.single.relative, self.single.absolute)
            and within(table + EXCESS * k * LANES, 2 * k, LANES)
        ):
            return False
        for c in range(k):
            for j in range(n):
                answer.x[j * k + c] = (<double*>&self.X[j * k + c].hi)[i]
            answer.rss[c] = table[(RSS * k + c) * LANES]
            answer.rel_error[c] = relative_error(
                table[(ERROR * k + c) * LANES] / smallest, table[(SIZE * k + c) * LANES]
            )
        answer.cond[0], answer.rank[0] = largest / smallest, n
        return True


cdef inline void add_each(ddv* total, const ddv* terms, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t c
    for c in range(count):
        total[c] = add(total[c], terms[c])


cdef bint pack_members(
    Panel panel, Py_ssize_t step, Py_ssize_t start, Block to, const Py_ssize_t* place,
) noexcept nogil:
    """Pack LANES members, `step` bytes apart, as rows whose columns are a member's entries.

    `place` has the positions in `to` of the entries of DEPTH rows, one row after another.
    """
    cdef Panel across = panel
    cdef Py_ssize_t i
    cdef bint low = False
    cdef char* p = panel.data + start * panel.row_step
    cdef Block flat = to
    across.row_step, flat.stride = step, 1
    if panel.columns > 1 and panel.row_step == panel.columns * panel.column_step:
        across.columns = to.count * panel.columns
        return pack(&across, p, LANES, flat, place)
    if panel.columns > 1 and fabs(panel.column_step) < fabs(panel.row_step):
        for i in range(to.count):
            low |= pack(&across, p + i * panel.row_step, LANES, from_column(to, 0, i), NULL)
        return low
    across.columns, across.column_step = to.count, panel.row_step
    for i in range(panel.columns):
        flat.hi, flat.lo = from_column(to, i).hi, from_column(to, i).lo
        low |= pack(&across, p + i * panel.column_step, LANES, flat, NULL)
    return low
