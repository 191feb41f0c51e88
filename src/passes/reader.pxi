# Reading a chunk of rows block by block: packed, weighted, scaled and checked.

cdef enum:
    # The most bytes that one tile of a kernel prefetches: a vector for each step of its loop.
    SEGMENT = DEPTH * LANES * 8

ctypedef struct Ahead:
    # Step v of a tile's loop prefetches the address start + v·pace.
    char* start
    Py_ssize_t pace


@cython.final
@cython.no_gc
cdef class Reader(Scratch):
    """A cursor over dense panels that stand side by side."""

    cdef Panel* panels
    cdef Panel own_panels[2]
    cdef Panel weight_panel
    cdef Py_ssize_t panel_count, rows, columns, depth
    cdef const Py_ssize_t* place
    cdef bint weighted, long_entries

    cdef Block block
    cdef Block inputs  # the same, or after `load_exactly` perhaps the first panel where it lies
    cdef Block weights  # Column 0 has the weights, column 1 the factors applied to the rows.
    cdef bint rounds  # whether those factors give the block a low word
    cdef vec* norms  # of the block's columns, lane by lane
    cdef int* exponents
    cdef double* seen  # each column's sum of squares so far
    cdef bint rescaled  # whether the last block changed an exponent

    cdef char** ahead  # segments of the next block that are still to be prefetched
    cdef Py_ssize_t ahead_count, ahead_done, pace

    cdef int open(self, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t depth) except -1:
        """Allocate for the panels described so far."""
        cdef Py_ssize_t p
        for p in range(self.panel_count):
            self.long_entries |= is_long(&self.panels[p])
        self.rows = rows
        self.columns = columns
        self.depth = max(1, min(depth, round_up(rows, LANES) // LANES))
        # The last tile of a kernel may read up to two columns past the end.
        allocate(&self.block, self, columns + 2, self.depth, self.long_entries or self.weighted)
        memset(from_column(self.block, columns).hi, 0, 2 * self.block.stride * sizeof(vec))
        if self.weighted:
            allocate(&self.weights, self, 2, self.depth, True)
        self.norms = <vec*>self.zeros(
            columns * (sizeof(vec) + sizeof(double) + sizeof(char*) + sizeof(int))
        )
        self.seen = <double*>(self.norms + columns)
        self.ahead = <char**>(self.seen + columns)
        self.exponents = <int*>(self.ahead + columns)
        return 0

    cdef Reader copy(self):
        """Another cursor over the same panels, which this one has to outlive."""
        cdef Reader other = Reader.__new__(Reader)
        other.panels, other.panel_count, other.place = self.panels, self.panel_count, self.place
        other.weighted, other.weight_panel = self.weighted, self.weight_panel
        other.open(self.rows, self.columns, self.depth)
        memcpy(other.exponents, self.exponents, self.columns * sizeof(int))
        return other

    cdef Py_ssize_t fetch(self, Py_ssize_t start, Py_ssize_t j=0) noexcept nogil:
        """Pack the block of raw entries and weights at row `start`; return its row count.

        The first panel is left out if `j` is its width.
        """
        cdef Py_ssize_t p, rows = min(self.depth * LANES, self.rows - start)
        cdef Panel* panel
        self.block.count = self.weights.count = round_up(rows, LANES) // LANES
        self.block.low = False
        clear(self.block, self.columns, rows // LANES)
        if self.long_entries and self.weighted:
            memset(self.block.lo, 0, self.columns * self.block.stride * sizeof(vec))
        for p in range(j > 0, self.panel_count):
            panel = &self.panels[p]
            self.block.low |= pack(
                panel, panel.data + start * panel.row_step, rows,
                self.block if self.place else from_column(self.block, j),
                self.place + j if self.place else NULL,
            )
            j += panel.columns
        if self.weighted:
            panel = &self.weight_panel
            clear(self.weights, 2, rows // LANES)
            pack(panel, panel.data + start * panel.row_step, rows, self.weights, NULL)
            self.rounds = take_roots(self.weights)
        self.plan_prefetch(start + rows)
        return rows

    cdef bint load(self, Py_ssize_t start) noexcept nogil:
        """Load rows times √w, moving exponents as needed; return False on a bad entry."""
        self.fetch(start)
        return self.prepare()

    cdef bint prepare(self) noexcept nogil:
        """The part of `load` that follows `fetch`."""
        cdef Py_ssize_t j
        cdef vec squares
        cdef Block column
        self.rescaled = False
        for j in range(self.columns):
            column = from_column(self.block, j)
            squares = self.scaled_squares(column, self.exponents[j])
            if not SMALLEST_SQUARE < self.seen[j] + vsum(squares) < LARGEST_SQUARE:
                if not self.choose_exponent(j):
                    return False
                squares = self.scaled_squares(column, self.exponents[j])
            scale(column, self.exponents[j])
            if self.weighted:
                weigh(column, from_column(self.weights, 1))
            self.seen[j] += vsum(squares)
            self.norms[j] = vsqrt(squares)
        self.block.low |= self.rounds
        return True

    cdef inline bint is_packed(self, Py_ssize_t start, Py_ssize_t n) noexcept nogil:
        """Whether the first panel has n columns, which from `start` lie as a block does."""
        cdef Panel* A = self.panels
        cdef bint plain = A.kind == cnp.NPY_DOUBLE and A.row_step == sizeof(double)
        cdef Py_ssize_t j, rows = min(self.depth * LANES, self.rows - start)
        for j in range(n if plain else 0):
            plain &= not self.exponents[j]
        return (
            plain and A.columns == n and not (self.weighted or self.place or A.low_step)
            and not (<uintptr_t>A.data + start * sizeof(double) | A.column_step) % sizeof(vec)
            and not rows % (UNROLL * LANES)
        )

    cdef Py_ssize_t load_exactly(self, Py_ssize_t start, Py_ssize_t n) noexcept nogil:
        """Load rows, which have been checked before, without rounding; return their count.

        A row is multiplied only by the power of two in √w. The rest of its weight, between 1 and
        4, is left in `weights`.
        """
        cdef Py_ssize_t j, v, viewed = n if self.is_packed(start, n) else 0
        cdef Py_ssize_t rows = self.fetch(start, viewed)
        cdef vec* factors = self.weights.hi + self.weights.stride
        cdef vec inverse
        cdef Block column
        self.inputs = self.block
        if viewed:
            self.inputs.hi = self.inputs.lo = <vec*>(self.panels.data + start * sizeof(double))
            self.inputs.stride = self.panels.column_step // <Py_ssize_t>sizeof(vec)
            self.inputs.low = False
        if self.weighted:
            for v in range(self.block.count):
                factors[v] = vbinade(factors[v])
                inverse = vkeep(splat(1) / factors[v], factors[v])
                self.weights.hi[v] = self.weights.hi[v] * inverse * inverse
                self.weights.lo[v] = self.weights.lo[v] * inverse * inverse
        for j in range(self.columns):
            column = from_column(self.inputs if j < viewed else self.block, j)
            scale(column, self.exponents[j])
            if self.weighted:
                for v in range(column.count):
                    column.hi[v] = vkeep(column.hi[v] * factors[v], factors[v])
                    if column.low:
                        column.lo[v] = vkeep(column.lo[v] * factors[v], factors[v])
            self.norms[j] = vsqrt(lane_squares(column.hi, column.count))
        return rows

    cdef Py_ssize_t load_weighted(self, Py_ssize_t start) noexcept nogil:
        """Load rows, which have been checked before, times √w; return their count."""
        cdef Py_ssize_t j, rows = self.fetch(start)
        for j in range(self.columns):
            scale(from_column(self.block, j), self.exponents[j])
            if self.weighted:
                weigh(from_column(self.block, j), from_column(self.weights, 1))
        self.block.low |= self.rounds
        return rows

    cdef inline vec scaled_squares(self, Block column, int exponent) noexcept nogil:
        if exponent == 0 and not self.weighted:
            return lane_squares(column.hi, column.count)
        cdef vec first = power(-(exponent // 2)), second = power(exponent // 2 - exponent)
        cdef vec a, factor, s = splat(0)
        cdef Py_ssize_t v
        for v in range(column.count):
            factor = self.weights.hi[self.weights.stride + v] if self.weighted else splat(1)
            a = vkeep(column.hi[v] * first * second * factor, factor)
            s = vfma(a, a, s)
        return s

    cdef bint choose_exponent(self, Py_ssize_t j) noexcept nogil:
        """Scale column j by its largest weighted entry. A column of zeros keeps its exponent."""
        cdef double* a = <double*>from_column(self.block, j).hi
        cdef double* factors = <double*>from_column(self.weights, 1).hi
        cdef double factor
        cdef int top = 0, exponent
        cdef bint found = False
        cdef Py_ssize_t i
        if not self.weighted and vsum(lane_magnitudes(<vec*>a, self.block.count)) == 0:
            return True
        for i in range(self.block.count * LANES):
            factor = factors[i] if self.weighted else 1
            if factor != 0 and not (isfinite(a[i]) and isfinite(factor)):
                return False
            if factor != 0 and a[i] != 0:
                exponent = ilogb(a[i]) + ilogb(factor)
                top = max(top, exponent) if found else exponent
                found = True
        if found:
            if self.seen[j] != 0:
                top = max(top, self.exponents[j] + ilogb(self.seen[j]) // 2)
            self.seen[j] = ldexp(self.seen[j], 2 * (self.exponents[j] - top))
            self.exponents[j] = top
            self.rescaled = True
        return True

    cdef void plan_prefetch(self, Py_ssize_t start) noexcept nogil:
        """List the memory of the block at `start`, for the kernel to ask for as it computes."""
        cdef Py_ssize_t p, j, step, count, rows = min(self.depth * LANES, self.rows - start)
        cdef Panel* panel
        self.ahead_count = self.ahead_done = 0
        for p in range(self.panel_count if rows else 0):
            panel = &self.panels[p]
            step, count = panel.column_step, panel.columns
            if 0 <= step < panel.row_step <= 2 * count * <Py_ssize_t>sizeof(double):
                step, count = SEGMENT, round_up(rows * panel.row_step, SEGMENT) // SEGMENT
            for j in range(min(count, self.columns - self.ahead_count)):
                self.ahead[self.ahead_count] = panel.data + start * panel.row_step + j * step
                self.ahead_count += 1

    cdef inline void spread_prefetch(self, Py_ssize_t tiles) noexcept nogil:
        """Prefetch evenly over this many tiles. The processor drops requests that come too fast."""
        self.pace = sizeof(vec)
        while self.pace > 1 and tiles * self.pace >= 2 * self.ahead_count * <Py_ssize_t>sizeof(vec):
            self.pace //= 2

    cdef inline Ahead next_ahead(self) noexcept nogil:
        cdef size_t done = self.ahead_done
        if done >= <size_t>self.ahead_count * SEGMENT:
            return Ahead(<char*>self.block.hi, 0)
        self.ahead_done += DEPTH * self.pace
        return Ahead(self.ahead[done // SEGMENT] + done % SEGMENT, self.pace)


cdef inline vec power(int exponent) noexcept nogil:
    return splat(times_power(1, exponent))


cdef inline void scale(Block column, int exponent) noexcept nogil:
    """Divide by 2**exponent, in two steps because that number may not be representable."""
    if exponent == 0:
        return
    cdef vec first = power(-(exponent // 2)), second = power(exponent // 2 - exponent)
    cdef Py_ssize_t v
    for v in range(column.count):
        column.hi[v] = column.hi[v] * first * second
        if column.low:
            column.lo[v] = column.lo[v] * first * second


@cython.boundscheck(False)  # There may be no dense columns.
cdef Reader read(chunk, const int[::1] exponents, Py_ssize_t depth=DEPTH, bint low=False):
    """Open the dense panels of a `Chunk`, with a copy of `exponents`; with low words if asked."""
    cdef Reader reader = Reader.__new__(Reader)
    cdef const Py_ssize_t[::1] place = chunk.place
    cdef cnp.ndarray array
    reader.panels = <Panel*>reader.take(len(chunk.panels) * sizeof(Panel))
    for array in chunk.panels:
        reader.panels[reader.panel_count] = describe(array, 0, array.ndim == 3)
        reader.panel_count += 1
    if place is not None:
        reader.place = &place[0]
    if chunk.weights is not None:
        array = chunk.weights
        reader.weighted = True
        reader.weight_panel = describe(array, 0, array.ndim == 2)
    reader.long_entries = low
    reader.open(chunk.rows, exponents.shape[0], depth)
    memcpy(reader.exponents, &exponents[0], exponents.shape[0] * sizeof(int))
    return reader


cdef Reader open_reader(
    cnp.ndarray A, cnp.ndarray b, cnp.ndarray weights, bint pairs, Py_ssize_t depth,
):
    """Open [A b], or the first member of a stack of them. A may be in `pairs`, and b too."""
    cdef int axis = A.ndim - 2 - pairs
    cdef Reader reader = Reader.__new__(Reader)
    reader.panels, reader.panel_count = reader.own_panels, 2
    reader.panels[0] = describe(A, axis, pairs)
    reader.panels[1] = describe(b, axis, b.ndim == axis + 3)
    if weights is not None:
        reader.weighted = True
        reader.weight_panel = describe(weights, axis)
    reader.open(A.shape[axis], reader.panels[0].columns + reader.panels[1].columns, depth)
    return reader


def copy_rows(chunk, const int[::1] exponents, double[::1, :] out):
    """Write the scaled rows of a chunk, times √w, to `out` in float64."""
    cdef Reader reader = read(chunk, exponents)
    cdef Py_ssize_t start = 0, rows, j
    with nogil:
        while start < reader.rows:
            rows = reader.load_weighted(start)
            for j in range(reader.columns):
                memcpy(&out[start, j], from_column(reader.block, j).hi, rows * sizeof(double))
            start += rows
