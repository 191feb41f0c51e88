# The running total of the products of rows, with adjacent columns in the lanes.

cdef inline ddv add_visible_square(ddv total, ddv a) noexcept nogil:
    """total + a², not normalized. A square that underflows must not pass for a zero."""
    total = loose_multiply_add(a, a, total)
    total.hi = total.hi + vkeep(splat(SMALLEST_SQUARE ** 3), a.hi)
    return total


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

    cdef void restart(self) noexcept nogil:
        self.added = 0
        memset(self.total, 0, (self.n + 1) * self.width * sizeof(ddv))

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
                else:
                    sum = add_visible_square(total[at], a)
                total[at] = sum
                if item:
                    store_pairs(item + i * columns + v * LANES, loose_add(sum, suffix[at]), LANES)
                else:
                    suffix[at] = sum
