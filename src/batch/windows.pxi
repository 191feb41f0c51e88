# Moving windows without subtraction, so that a row leaves no trace (after van Herk 1992).
#
# The windows that end in one block of rows are each a suffix of the rows at their far end, plus the
# whole blocks in the middle, plus a prefix of that block.

@cython.final
cdef class Windows(Scratch):
    """A running total of row products, laid out as the rows of an item."""

    cdef Reader* reader
    cdef Py_ssize_t n, columns, width  # The last is the number of vectors in a row.
    cdef size_t added
    cdef dd* rows
    cdef ddv* total

    cdef int open(self, chunk, Py_ssize_t n, Py_ssize_t columns, Py_ssize_t height) except -1:
        """Make room to load `height` rows of a chunk at a time."""
        self.reader = read(
            &self.memory, chunk, np.zeros(columns, np.intc), min(DEPTH, height // LANES + 1)
        )
        self.n, self.columns, self.width = n, columns, round_up(columns, LANES) // LANES
        self.rows = <dd*>self.take(height * columns * sizeof(dd))
        self.total = <ddv*>self.take((n + 1) * self.width * sizeof(ddv))
        return 0

    cdef void load(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Copy rows, times √w, to `rows`."""
        cdef Py_ssize_t i, j, count
        cdef dd* out = self.rows
        cdef Block block
        self.reader.rows = stop
        while start < stop:
            count = load_weighted(self.reader, start)
            block = self.reader.block
            for j in range(self.columns):
                for i in range(count):
                    out[i * self.columns + j] = entry_of(block, j, i, block.low)
            start += count
            out += count * self.columns

    cdef void restart(self, const dd* item) noexcept nogil:
        cdef Py_ssize_t i, v
        self.added = 0
        memset(self.total, 0, (self.n + 1) * self.width * sizeof(ddv))
        for i in range(self.n + 1 if item else 0):
            for v in range(self.width):
                self.total[i * self.width + v] = load_pairs(
                    item + i * self.columns + v * LANES, self.columns - v * LANES
                )

    cdef inline void add_row(self, const dd* row, ddv* suffix, dd* item) noexcept nogil:
        """Add a row's products. Set `item` to the total plus `suffix`, or else that to the total.

        Whole vectors are stored, last column first, so what spills over a row is overwritten.
        """
        cdef Py_ssize_t i, v, at, n = self.n, width = self.width, columns = self.columns
        cdef ddv a, sum
        cdef ddv* total = self.total
        self.added += 1
        for at in range(0 if self.added % UNROLL else (n + 1) * width):
            total[at] = normalize(total[at])
        for v in range(width - 1, -1, -1):
            a = load_pairs(row + v * LANES, columns - v * LANES)
            for i in range(n + 1):
                at = i * width + v
                if i < n:
                    if i >= (v + 1) * LANES:
                        continue
                    sum = loose_multiply_add(spread(row[i]), a, total[at])
                else:  # A square that underflows must not pass for a zero.
                    sum = loose_multiply_add(a, a, total[at])
                    sum.hi = sum.hi + vkeep(splat(SMALLEST_SQUARE ** 3), a.hi)
                total[at] = sum
                if item:
                    store_pairs(item + i * columns + v * LANES, loose_add(sum, suffix[at]), LANES)
                else:
                    suffix[at] = sum


def fit_windows(
    Batch batch, chunk, Py_ssize_t first, Py_ssize_t last, Py_ssize_t window, Py_ssize_t block,
    const double[:, :, :, ::1] middles,
):
    """Fit the windows that end at rows first to last, where `first` is a multiple of `block`.

    middles[i] is the item for the window // block − 1 blocks before block i, if there are any.
    """
    cdef Windows sums = Windows.__new__(Windows)
    cdef Py_ssize_t columns = batch.n + batch.k
    sums.open(chunk, batch.n, columns, 2 * block)
    cdef Py_ssize_t size = (batch.n + 1) * sums.width, start = first, far, near, t
    cdef ddv* suffixes = <ddv*>sums.zeros(block * size * sizeof(ddv))
    with nogil:
        while start < last:
            # Suffix i runs from row far + i to row `near`; those before row 0 equal the first.
            far, near = start - window + 1, start - (window // block - 1) * block
            sums.load(max(far, 0), max(near, 0))
            sums.restart(NULL)
            memset(suffixes + (block - 1) * size, 0, size * sizeof(ddv))
            for t in range(near - 1, max(far, 0) - 1, -1):
                sums.add_row(
                    sums.rows + (t - max(far, 0)) * columns,
                    suffixes + min(t - far, block - 1) * size, NULL,
                )
            sums.load(start, min(start + block, last))
            sums.restart(NULL if middles is None else <dd*>&middles[start // block, 0, 0, 0])
            for t in range(min(block, last - start)):
                sums.add_row(
                    sums.rows + t * columns, suffixes + min(max(t, -far), block - 1) * size,
                    batch.next_item(),
                )
                batch.push(start + t)
            start += block
        batch.flush()
