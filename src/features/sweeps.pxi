# Passes over the rows of a panel whose factors are absorbed. The columns of the data lie side by
# side in the lanes of vectors, so one pass serves them all. A *strip* is SWEPT_ROWS rows of
# LANES columns.
#
# `codes` has a row for each factor, with the level of each row of the data. The levels of the first
# factor are numbered from zero, and so are those of all the others together.
# A table has a row for each level, padded to whole vectors; in double-double its shape is
# levels × 2 × width.

cdef enum:
    SWEPT_ROWS = 16 * LANES  # These turn from columns into rows within the first-level cache.
    SWEEP_AHEAD = 16  # So many rows take as long as a load from the last-level cache.


def new_table(*shape, bint is_cleared=True):
    """Return an array whose last axis is padded to whole vectors, each within a cache line."""
    cdef Py_ssize_t length, size = 1, last = len(shape) - 1
    shape = *shape[:last], round_up(shape[last], LANES)
    for length in shape:
        size *= length
    cdef cnp.ndarray memory = np.empty(size + LANES)
    if is_cleared:  # A fresh page that is read before it is written would fault twice.
        with nogil:
            memset(memory.data, 0, (size + LANES) * sizeof(double))
    cdef Py_ssize_t first = (-<uintptr_t>memory.data) // sizeof(double) % LANES
    return memory[first : first + size].reshape(shape)


ctypedef struct SweptColumn:
    char* data
    Py_ssize_t step  # the bytes from one row to the next
    Py_ssize_t low  # the bytes from a high word to its low one, or 0 if there is none
    double scale  # 0 for a column of padding

cdef double NO_ENTRIES[SWEPT_ROWS]


cdef inline ddv load_pair(const double* high, Py_ssize_t width) noexcept nogil:
    return ddv(vload(high), vload(high + width))


cdef inline void store_pair(double* high, Py_ssize_t width, ddv value) noexcept nogil:
    vstore(high, value.hi)
    vstore(high + width, value.lo)


cdef inline const double* word_of_column(
    SweptColumn column, int part, Py_ssize_t first, Py_ssize_t rows, double* spare,
) noexcept nogil:
    """One word of some rows, then zeros up to SWEPT_ROWS: where they lie, or else in `spare`."""
    cdef const char* data = column.data + first * column.step + part * column.low
    cdef Py_ssize_t i
    if not column.scale or (part and not column.low):
        return &NO_ENTRIES[0]
    if column.step == sizeof(double) and rows == SWEPT_ROWS:
        return <double*>data
    for i in range(rows):
        spare[i] = (<double*>(data + i * column.step))[0]
    memset(spare + rows, 0, (SWEPT_ROWS - rows) * sizeof(double))
    return spare


cdef void read_swept_rows(
    const SweptColumn* columns, Py_ssize_t first, Py_ssize_t rows, int part, ddv* strip,
) noexcept nogil:
    """Turn one word of LANES columns into rows. Reading the high words clears the low ones."""
    cdef Py_ssize_t i, c
    cdef const double* sources[LANES]
    cdef double spare[LANES][SWEPT_ROWS]
    cdef vec square[LANES]
    for c in range(LANES):
        sources[c] = word_of_column(columns[c], part, first, rows, spare[c])
    for i from 0 <= i < rows by LANES:
        for c in range(LANES):
            square[c] = splat(columns[c].scale) * vload(sources[c] + i)
        vtranspose(square)
        for c in range(LANES):
            strip[i + c].lo = splat(0)
            (<vec*>(strip + i + c))[part] = square[c]


cdef void write_swept_rows(
    const ddv* strip, Py_ssize_t rows, int part, Py_ssize_t count, double* out, Py_ssize_t ld,
) noexcept nogil:
    """The reverse, for `count` columns that lie `ld` apart."""
    cdef Py_ssize_t i, c
    cdef vec square[LANES]
    for i from 0 <= i < rows by LANES:
        for c in range(LANES):
            square[c] = (<vec*>(strip + i + c))[part]
        vtranspose(square)
        for c in range(LANES):
            if c < count:
                vstore_first(out + c * ld + i, square[c], rows - i)


ctypedef struct Levels:
    # The levels of one factor in the rows of a strip, as rows of a table.
    const int* codes
    Py_ssize_t rows
    Py_ssize_t ahead  # Up to this row, there are codes for the rows that are prefetched.
    Py_ssize_t width
    double* table  # from the first of the strip's columns

ctypedef struct Upcoming:
    # The rows to prefetch during a loop over a strip: from `row` on, one in 2**slowness steps.
    const SweptColumn* columns
    Py_ssize_t row, slowness


cdef inline double* level_at(Levels levels, Py_ssize_t i) noexcept nogil:
    return levels.table + 2 * levels.width * levels.codes[i]


cdef inline void prefetch_level(Levels levels, Py_ssize_t i, int words) noexcept nogil:
    if i < levels.ahead:
        prefetch(level_at(levels, i + SWEEP_AHEAD))
        if words == 2:
            prefetch(level_at(levels, i + SWEEP_AHEAD) + levels.width)


cdef inline void prefetch_row(Upcoming upcoming, Py_ssize_t i) noexcept nogil:
    """Ask for a line of the next strip. Each column gets one in turn."""
    cdef size_t row = upcoming.row + (i >> upcoming.slowness)
    cdef const SweptColumn* column = upcoming.columns + row % LANES
    prefetch(column.data + row * column.step)


cdef void subtract_levels(Levels levels, ddv* strip, Upcoming upcoming) noexcept nogil:
    """Subtract its level from each row, and leave it not normalized."""
    cdef Py_ssize_t i
    for i in range(levels.rows):
        prefetch_row(upcoming, i)
        prefetch_level(levels, i, 2)
        if levels.codes[i] < 0:
            strip[i] = spread(dd(0, 0))
        else:
            strip[i] = loose_add(strip[i], negate(load_pair(level_at(levels, i), levels.width)))


cdef void add_to_levels(Levels levels, const ddv* strip, Upcoming upcoming) noexcept nogil:
    cdef Py_ssize_t i
    cdef double* total
    for i in range(levels.rows):
        prefetch_row(upcoming, i)
        prefetch_level(levels, i, 2)
        if levels.codes[i] >= 0:
            total = level_at(levels, i)
            store_pair(total, levels.width, loose_add(load_pair(total, levels.width), strip[i]))


cdef void add_high_words(Levels levels, const ddv* strip, Upcoming upcoming) noexcept nogil:
    """`add_to_levels` in float64."""
    cdef Py_ssize_t i
    for i in range(levels.rows):
        prefetch_row(upcoming, i)
        prefetch_level(levels, i, 1)
        if levels.codes[i] >= 0:
            vstore(level_at(levels, i), vload(level_at(levels, i)) + strip[i].hi)


@cython.final
cdef class Sweep(Scratch):
    """Passes over r = v·scale − D·effects, in double-double, for columns v of shape rows × words.

    A row whose first code is negative is absent, and has r = 0.
    """

    cdef Py_ssize_t m, count, width, factors, groups
    cdef int words
    cdef SweptColumn* columns
    cdef const int[:, :] codes
    cdef const double* weights
    cdef double* effects
    cdef double* sums[2]  # of the gradient, or null
    cdef ddv* strips  # those of the rows in hand
    cdef Py_ssize_t first, rows  # the first of those rows, and their number
    cdef Upcoming upcoming

    def __init__(
        self, list columns, const double[::1] scales, const int[:, :] codes, cnp.ndarray weights,
        const double[:, :, ::1] effects, Py_ssize_t groups,
    ):
        """The table of `effects` starts with so many `groups`, the levels of the first factor."""
        cdef Py_ssize_t j
        cdef const double[:, :] column
        hold(&self.memory, (columns, weights, effects))
        self.codes, self.factors, self.m = codes, codes.shape[0], codes.shape[1]
        self.count, self.width, self.groups = len(columns), effects.shape[2], groups
        self.weights, self.effects = <double*>entries_of(weights), <double*>&effects[0, 0, 0]
        self.columns, self.words = <SweptColumn*>self.take(self.width * sizeof(SweptColumn)), 1
        for j in range(self.count):
            column = columns[j]
            self.columns[j] = SweptColumn(
                <char*>&column[0, 0], column.strides[0], column.strides[1] * (column.shape[1] - 1),
                scales[j],
            )
            self.words = max(self.words, column.shape[1])
        for j in range(self.count, self.width):
            self.columns[j] = SweptColumn(<char*>NO_ENTRIES, 0, 0, 0)
        self.strips = <ddv*>self.zeros(SWEPT_ROWS * self.width * sizeof(dd))

    cdef ddv* read_strip(self, Py_ssize_t first, Py_ssize_t j, Py_ssize_t loops) noexcept nogil:
        """Read the strip at a row and a column. So many `loops` over it will prefetch the next."""
        cdef ddv* strip = self.strips + j // LANES * SWEPT_ROWS
        cdef int part
        self.first, self.rows = first, min(<Py_ssize_t>SWEPT_ROWS, self.m - first)
        self.upcoming = Upcoming(self.columns + j, first + SWEPT_ROWS, binade(loops))
        for part in range(self.words):
            read_swept_rows(self.columns + j, first, self.rows, part, strip)
        return strip

    cdef inline Levels levels_in(self, double* table, Py_ssize_t f) noexcept nogil:
        cdef Py_ssize_t ahead = self.m - self.first - SWEEP_AHEAD
        return Levels(&self.codes[f, self.first], self.rows, ahead, self.width, table)

    cdef inline Upcoming next_share(self) noexcept nogil:
        """The rows that the next loop is to prefetch."""
        cdef Upcoming share = self.upcoming
        self.upcoming.row += SWEPT_ROWS >> share.slowness
        return share

    cdef void sweep_rows(
        self, Py_ssize_t first, double* high, double* low, Py_ssize_t ld,
    ) noexcept nogil:
        """Find r for the strips that start at a row.

        It goes to columns that lie `ld` apart, unless they are null, and to the gradient if that
        is wanted.
        """
        cdef Py_ssize_t i, j, f, summed = self.factors if self.sums[0] else 0
        cdef double* table
        cdef ddv* strip
        for j from 0 <= j < self.count by LANES:
            strip = self.read_strip(first, j, self.factors + summed)
            for f in range(self.factors):
                table = self.effects + j + (2 * self.width * self.groups if f else 0)
                subtract_levels(self.levels_in(table, f), strip, self.next_share())
            if high:
                for i in range(self.rows):
                    strip[i] = normalize(strip[i])
                write_swept_rows(strip, self.rows, 0, self.count - j, high + j * ld, ld)
                write_swept_rows(strip, self.rows, 1, self.count - j, low + j * ld, ld)
            for i in range(self.rows if summed and self.weights else 0):
                strip[i] = loose_multiply(strip[i], spread(dd(self.weights[first + i], 0)))
            for f in range(summed):
                add_to_levels(self.levels_in(self.sums[f > 0] + j, f), strip, self.next_share())

    def keep_gradient(self, cnp.ndarray group_sums, cnp.ndarray other_sums):
        """Have the next pass add DᵀWr to tables for the first factor and for the others."""
        hold(&self.memory, (group_sums, other_sums))
        self.sums[0] = <double*>entries_of(group_sums)
        self.sums[1] = <double*>entries_of(other_sums)

    def run(self):
        """Make a pass for the gradient alone."""
        cdef Py_ssize_t first
        with nogil:
            for first from 0 <= first < self.m by SWEPT_ROWS:
                self.sweep_rows(first, NULL, NULL, 0)

    def measure(self, double[::1] squares):
        """The same in float64 and without the effects. Also add up the columns' squares."""
        cdef double** sums = self.sums
        cdef Py_ssize_t first, i, j, f
        cdef ddv* strip
        cdef vec total, weighted
        with nogil:
            for first from 0 <= first < self.m by SWEPT_ROWS:
                for j from 0 <= j < self.count by LANES:
                    strip, total = self.read_strip(first, j, self.factors), splat(0)
                    for i in range(self.rows):
                        if self.codes[0, first + i] >= 0:
                            weighted = strip[i].hi
                            if self.weights:
                                weighted = weighted * splat(self.weights[first + i])
                            total, strip[i].hi = total + weighted * strip[i].hi, weighted
                    vstore(&squares[j], vload(&squares[j]) + total)
                    for f in range(self.factors):
                        add_high_words(self.levels_in(sums[f > 0] + j, f), strip, self.next_share())

    def write(self, double[:, :, ::1] out):
        """Write r to `out`, which is 2 × columns × rows."""
        cdef Py_ssize_t first
        with nogil:
            for first from 0 <= first < self.m by SWEPT_ROWS:
                self.sweep_rows(first, &out[0, 0, first], &out[1, 0, first], self.m)

    def summarize(self, cnp.ndarray weights, G, double[:, ::1] squares, int[::1] exponents):
        """Add r, under some weights or None, to a summary; return False if an entry is bad."""
        cdef Py_ssize_t start, i, height = DEPTH * LANES, size = self.count * height
        cdef double* high = take_doubles(&self.memory, 2 * size)
        cdef Gram gram = as_gram(G)
        cdef Panel weight_panel, panel = Panel(
            <char*>high, <char*>(high + 2 * size), cnp.NPY_DOUBLE, self.count, sizeof(double),
            height * sizeof(double), size * sizeof(double),
        )
        if weights is not None:
            weight_panel = describe(weights)
        cdef Reader* reader = open_reader(
            &self.memory, &panel, 1, NULL if weights is None else &weight_panel, NULL, self.m,
            self.count, DEPTH,
        )
        cdef bint is_good = True
        with nogil:
            for start from 0 <= start < self.m by height:
                reader.rows = min(height, self.m - start)
                for i from 0 <= i < reader.rows by SWEPT_ROWS:
                    self.sweep_rows(start + i, high + i, high + size + i, height)
                is_good &= add_rows(reader, gram, <dd*>&squares[0, 0], &exponents[0], 0)
                reader.weight_panel.data += height * reader.weight_panel.row_step
        return is_good

    def sum_scores(self, const Py_ssize_t[::1] ends, cnp.ndarray x, const double[:, ::1] whitening):
        """Sum the scores wᵢeᵢ·rᵢ over runs of rows, which have these `ends`, for eᵢ = −rᵢᵀx.

        Returns a table of the sums, and the sums of the squares of `whitening`·score over the rows.
        """
        cdef Py_ssize_t first, i, stop, run = 0, width = self.width
        cdef const dd* coefficients = <dd*>doubles(x, 2 * self.count)
        cdef double[:, :, ::1] sums = new_table(ends.shape[0], 2, self.count)
        cdef double[::1] squares = np.zeros(whitening.shape[0])
        cdef Residual e
        cdef Block block
        allocate(&block, &self.memory, self.count, SWEPT_ROWS // LANES, True)
        memset(block.hi, 0, self.count * block.stride * sizeof(vec))
        block.low, block.count = True, SWEPT_ROWS // LANES
        cdef double* factors = <double*>e.hi
        with nogil:
            for first from 0 <= first < self.m by SWEPT_ROWS:
                self.sweep_rows(first, <double*>block.hi, <double*>block.lo, block.stride * LANES)
                form_residual(columns_in(block), self.count, NULL, coefficients, 1, &e, NULL)
                for i in range(self.rows, SWEPT_ROWS):
                    factors[i] = 0
                for i in range(self.rows if self.weights else 0):
                    factors[i] *= self.weights[first + i]
                for i in range(squares.shape[0]):
                    squares[i] += score_squares(block, self.count, &whitening[i, 0], e.hi)
                i = 0
                while i < self.rows:
                    stop = min(ends[run] - first, self.rows)
                    add_multiples(&sums[run, 0, 0], width, self.strips, factors, i, stop)
                    i, run = stop, run + (first + stop == ends[run])
        return sums.base, squares.base


cdef inline double score_squares(
    Block block, Py_ssize_t columns, const double* x, const vec* factors,
) noexcept nogil:
    """The sum of the squares of a block's products with x, each times its factor, in float64."""
    cdef Py_ssize_t j, v, u
    cdef vec products[UNROLL]
    cdef vec total = splat(0)
    for v from 0 <= v < block.count by UNROLL:
        for u in range(UNROLL):
            products[u] = splat(0)
        for j in range(columns):
            for u in range(UNROLL):
                products[u] = vfma(block.hi[j * block.stride + v + u], splat(x[j]), products[u])
        for u in range(UNROLL):
            products[u] = products[u] * factors[v + u]
            total = vfma(products[u], products[u], total)
    return vsum(total)


cdef inline void add_multiples(
    double* sums, Py_ssize_t width, const ddv* strips, const double* factors, Py_ssize_t first,
    Py_ssize_t stop,
) noexcept nogil:
    """Add some rows of adjacent strips, each times its factor, to one row of a table."""
    cdef Py_ssize_t i, j
    cdef ddv total
    for j from 0 <= j < width by LANES:
        total = load_pair(sums + j, width)
        for i in range(first, stop):
            total = loose_multiply_add(strips[i], spread(dd(factors[i], 0)), total)
        total.hi = two_sum(total.hi, total.lo, &total.lo)
        store_pair(sums + j, width, total)
        strips += SWEPT_ROWS
