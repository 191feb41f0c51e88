# Windows of any lengths, whose ends never move back, with or without exponential weights.
#
# As in row_windows.pxi nothing is subtracted. Windows that have a row in common are one run.
# Each is a suffix of the rows at the far end, plus whole blocks, plus a prefix of the rows at the
# near end. The blocks come from a binary tree of sums, so no cost grows with a window's length but
# its logarithm. Under decay each sum has a power, which is that of its newest row (decay.pxi).

ctypedef fused instant:
    uint64_t
    double


cdef void scan_spans(
    const instant* times, Py_ssize_t first, Py_ssize_t last, instant span, Py_ssize_t* begins,
    Py_ssize_t* ends,
) noexcept nogil:
    cdef Py_ssize_t t, begin = first, end = first
    for t in range(first, last):
        while times[t] - times[begin] >= span:
            begin += 1
        while end <= t or (end < last and times[end] == times[t]):
            end += 1
        begins[t], ends[t] = begin, end


def find_spans(
    cnp.ndarray times, const Py_ssize_t[::1] starts, span, Py_ssize_t[::1] begins,
    Py_ssize_t[::1] ends,
):
    """Find the rows of each row's group that lie in (t − span, t], for a positive span.

    The times are contiguous int64 or float64, and rise from starts[g] to starts[g + 1]. Integers
    are subtracted without a sign, which cannot overflow.
    """
    cdef bint is_whole = times.dtype.kind == "i"
    cdef uint64_t ticks = span if is_whole else 0
    cdef double length = span
    cdef Py_ssize_t g
    with nogil:
        for g in range(starts.shape[0] - 1):
            if is_whole:
                scan_spans[uint64_t](
                    <uint64_t*>times.data, starts[g], starts[g + 1], ticks, &begins[0], &ends[0]
                )
            else:
                scan_spans[double](
                    <double*>times.data, starts[g], starts[g + 1], length, &begins[0], &ends[0]
                )


@cython.final
cdef class SpanSums(Scratch):
    """Sums over ranges of the rows of a chunk, for one thread."""

    cdef Windows sums
    cdef Py_ssize_t block, size, blocks  # `size` counts the vectors of a total.
    cdef Py_ssize_t loaded, loaded_end  # the range of rows that `sums` holds
    cdef bint decays
    cdef const double[:, ::1] factors
    cdef const int64_t[::1] powers
    cdef int64_t power  # of the total
    cdef double[:, :, :, ::1] nodes  # Node i sums nodes 2i and 2i + 1; block j is node blocks + j.
    cdef int64_t[::1] node_powers
    cdef ddv* suffixes  # room for one for each window of a run
    cdef ddv** suffix_of  # Without decay, windows that begin together share one.
    cdef ddv* spare  # a total for passing use
    cdef dd* row  # one row times its weight

    def __init__(self, chunk, Py_ssize_t n, Py_ssize_t k, Py_ssize_t block, growth, tree):
        """`growth` holds the rows' factors and powers, and `tree` the nodes and their powers.

        Either may be None. Without a tree, a run costs as much as its longest window.
        """
        self.sums = Windows.__new__(Windows)
        self.sums.open(chunk, n, n + k, block)
        self.block, self.size = block, (n + 1) * self.sums.width
        self.suffixes = <ddv*>self.zeros((block + 1) * self.size * sizeof(ddv))
        self.suffix_of = <ddv**>self.take(block * sizeof(ddv*))
        self.spare = self.suffixes + block * self.size
        self.row = <dd*>self.zeros((n + k + LANES) * sizeof(dd))
        self.decays = growth is not None
        if self.decays:
            self.factors, self.powers = growth
        if tree is not None:
            self.nodes, self.node_powers = tree
            self.blocks = self.nodes.shape[0] // 2

    cdef inline int64_t power_at(self, Py_ssize_t i) noexcept nogil:
        return self.powers[i] if self.decays else 0

    cdef inline void restart(self, int64_t power) noexcept nogil:
        self.sums.restart()
        self.power = power

    cdef inline void load(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        read_pairs(self.sums.reader, start, stop, self.sums.rows, self.sums.columns, 1)
        self.loaded, self.loaded_end = start, stop

    cdef inline void add_row(self, Py_ssize_t i, ddv* suffix, dd* item) noexcept nogil:
        """`Windows.add_row` for a row that is loaded, under its weight."""
        cdef Py_ssize_t j, columns = self.sums.columns
        cdef dd* row = self.sums.rows + (i - self.loaded) * columns
        cdef ddv root
        if self.decays:
            if self.powers[i] > self.power:
                self.age(self.sums.total, self.power, self.powers[i])
                self.power = self.powers[i]
            root = spread(times((<dd*>&self.factors[i, 0])[0], ageing(self.powers[i], self.power)))
            for j from 0 <= j < columns by LANES:
                store_pairs(self.row + j, multiply(load_pairs(row + j, columns - j), root), LANES)
            row = self.row
        self.sums.add_row(row, suffix, item)

    cdef inline void age(self, ddv* total, int64_t older, int64_t newer) noexcept nogil:
        """Express a total in a newer power. A square that underflows must not pass for a zero."""
        cdef vec root = splat(ageing(older, newer)), factor = root * root, least
        cdef Py_ssize_t at, squares = self.size - self.sums.width
        for at in range(self.size):
            least = vkeep(splat(SMALLEST_SQUARE ** 3 if at >= squares else 0), total[at].hi)
            total[at] = ddv(total[at].hi * factor + least, total[at].lo * factor)

    cdef inline void add_total(self, const ddv* other) noexcept nogil:
        cdef Py_ssize_t at
        for at in range(self.size):
            self.sums.total[at] = add(self.sums.total[at], other[at])

    cdef void add_node(self, Py_ssize_t node) noexcept nogil:
        cdef Py_ssize_t i, v, width = self.sums.width, columns = self.sums.columns
        for i in range(self.sums.n + 1):
            for v in range(width):
                self.spare[i * width + v] = load_pairs(
                    <dd*>&self.nodes[node, i, v * LANES, 0], columns - v * LANES
                )
        if self.decays:
            self.age(self.spare, self.node_powers[node], self.power)
        self.add_total(self.spare)

    cdef void add_blocks(self, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        first, last = first + self.blocks, last + self.blocks
        while first < last:
            if first & 1:
                self.add_node(first)
            if last & 1:
                self.add_node(last - 1)
            first, last = (first + 1) >> 1, last >> 1

    cdef inline void write(self, const ddv* suffix, dd factor, dd* item) noexcept nogil:
        """Set an item to `factor` times the total plus a suffix."""
        cdef Py_ssize_t i, v, width = self.sums.width, columns = self.sums.columns
        cdef ddv entry
        for v in range(width - 1, -1, -1):
            for i in range(self.sums.n + 1):
                entry = add(self.sums.total[i * width + v], suffix[i * width + v])
                store_pairs(
                    item + i * columns + v * LANES, multiply(entry, spread(factor)),
                    min(LANES, columns - v * LANES),
                )

    cdef void store_node(self, Py_ssize_t node) noexcept nogil:
        memset(self.spare, 0, self.size * sizeof(ddv))
        self.write(self.spare, dd(1, 0), <dd*>&self.nodes[node, 0, 0, 0])
        self.node_powers[node] = self.power

    def sum_blocks(self, Py_ssize_t first, Py_ssize_t last):
        """Fill some leaves of the tree. A node that straddles two groups is never read."""
        cdef Py_ssize_t j, i
        with nogil:
            for j in range(first, last):
                if not self.decays:
                    summarize_item(
                        self.sums.reader, j * self.block, (j + 1) * self.block, self.sums.n,
                        <dd*>&self.nodes[self.blocks + j, 0, 0, 0],
                    )
                    continue
                self.load(j * self.block, (j + 1) * self.block)
                self.restart(self.power_at(self.loaded_end - 1))
                for i in range(self.loaded, self.loaded_end):
                    self.add_row(i, self.spare, NULL)
                self.store_node(self.blocks + j)

    def join_blocks(self):
        """Fill the rest of the tree from its leaves."""
        cdef Py_ssize_t node
        with nogil:
            for node in range(self.blocks - 1, 0, -1):
                self.restart(self.node_powers[2 * node + 1])
                self.add_node(2 * node)
                self.add_node(2 * node + 1)
                self.store_node(node)

    def fit(
        self, Batch batch, const Py_ssize_t[::1] begins, const Py_ssize_t[::1] ends,
        const Py_ssize_t[::1] targets,
    ):
        """Fit rows begins[w] to ends[w], of which there is at least one, as result targets[w]."""
        cdef Py_ssize_t first = 0, last, limit, far, near
        with nogil:
            while first < begins.shape[0]:
                last, limit = first + 1, min(round_up(first + 1, self.block), begins.shape[0])
                while last < limit and begins[last] < ends[first]:
                    last += 1
                far = round_up(begins[last - 1], self.block)
                near = (ends[first] - 1) // self.block * self.block
                if not self.blocks or far > near:
                    far = near = ends[first] - 1
                self.sum_suffixes(&begins[first], last - first, far)
                self.fit_run(batch, &ends[first], &targets[first], last - first, far, near)
                first = last
            batch.flush()

    cdef void sum_suffixes(
        self, const Py_ssize_t* begins, Py_ssize_t count, Py_ssize_t far,
    ) noexcept nogil:
        """Set suffix w to the sum of rows begins[w] to `far`, in the power of row `far`."""
        cdef Py_ssize_t w, i = far
        cdef ddv* suffix
        self.restart(self.power_at(far))
        self.loaded = far
        for w in range(count - 1, -1, -1):
            if w + 1 < count and i == begins[w] and not self.decays:
                self.suffix_of[w] = self.suffix_of[w + 1]
                continue
            suffix = self.suffix_of[w] = self.suffixes + w * self.size
            if i == begins[w]:
                memcpy(suffix, self.sums.total, self.size * sizeof(ddv))
            while i > begins[w]:
                if i == self.loaded:
                    self.load(max(i - self.block, begins[0]), i)
                i -= 1
                self.add_row(i, suffix, NULL)

    cdef int fit_run(
        self, Batch batch, const Py_ssize_t* ends, const Py_ssize_t* targets, Py_ssize_t count,
        Py_ssize_t far, Py_ssize_t near,
    ) except -1 nogil:
        """Add the blocks from `far` to `near`, and the rows from there to ends[w], to suffix w."""
        cdef Py_ssize_t w, i = near
        cdef ddv* suffix
        cdef dd factor = dd(1, 0)
        cdef bint is_written
        self.restart(self.power_at(near))
        if far < near:
            self.add_blocks(far // self.block, near // self.block)
        self.loaded_end = near
        for w in range(count):
            suffix, is_written = self.suffix_of[w], False
            while i < ends[w]:
                if i == self.loaded_end:
                    self.load(i, min(i + self.block, ends[count - 1]))
                is_written = i + 1 == ends[w] and not self.decays
                if is_written:
                    self.add_row(i, suffix, batch.next_item())
                else:
                    self.add_row(i, self.spare, NULL)
                i += 1
            if self.decays:  # The newest row gets a weight of 1.
                self.age(suffix, self.powers[far], self.power)
                factor = (<dd*>&self.factors[i - 1, 0])[0]
                factor = divide(dd(1, 0), multiply(factor, factor))
            if not is_written:
                self.write(suffix, factor, batch.next_item())
            batch.push(targets[w])
        return 0
