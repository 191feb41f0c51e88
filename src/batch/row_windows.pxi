# Windows of a fixed number of rows, without subtraction, so that a row leaves no trace (after van
# Herk 1992).
#
# A run is some successive windows that have a row in common, the pivot. Each is a suffix of the
# rows before the pivot plus a prefix of the others. Every lane takes a run of its own, so the sums
# come out as the lane solver wants them.

ctypedef struct Run:
    # The first window has rows `oldest` to `pivot`, inclusive.
    Py_ssize_t oldest, pivot, windows

ctypedef struct WindowSum:
    # An entry of an item: the columns whose products it sums, and its place in the first window.
    const ddv* a
    const ddv* b
    ddv* out

ctypedef struct Slide:
    # Window t has rows max(oldest + t, 0) to pivot + t, inclusive. Its sums are at t·stride.
    Py_ssize_t oldest, pivot, windows, stride


cdef int compare_runs(const void* a, const void* b) noexcept nogil:
    """Order runs by their rough lengths, and then as their rows lie in memory."""
    cdef Run one = (<Run*>a)[0], other = (<Run*>b)[0]
    cdef Py_ssize_t lead = (one.windows - 1) // LIKE_RUNS - (other.windows - 1) // LIKE_RUNS
    return 1 if (lead or one.pivot - other.pivot) > 0 else -1


@cython.final
cdef class RowWindows(Scratch):
    """Fits windows of up to `length` rows of a chunk, in runs of at most `longest_run`."""

    cdef Batch batch
    cdef Reader* reader
    cdef const Py_ssize_t[::1] targets
    cdef Py_ssize_t first  # the row at which the first window ends
    cdef Py_ssize_t length, longest_run
    cdef Py_ssize_t height  # the rows that a run may reach, in whole vectors
    cdef Py_ssize_t stride  # between the sums of successive windows
    cdef int words  # those of an entry that may be nonzero
    cdef double* staged  # words × columns × LANES × height
    cdef ddv* rows  # columns × height
    cdef ddv* sums
    cdef WindowSum* entries  # the squares, and then the products above the diagonal
    cdef Py_ssize_t entry_count

    def __init__(self, Batch batch, chunk, Py_ssize_t length, Py_ssize_t longest_run):
        cdef Py_ssize_t i, j, columns = batch.n + batch.k
        self.batch, self.length, self.longest_run = batch, length, min(longest_run, length)
        self.reader = read(&self.memory, chunk, np.zeros(columns, np.intc))
        self.words = 2 if self.reader.long_entries or self.reader.weighted else 1
        self.height = round_up(length - 1 + self.longest_run, LANES)
        self.stride = batch.size | 1  # An odd stride spreads the sums over the cache's sets.
        self.staged = <double*>self.zeros(self.words * columns * self.height * sizeof(vec))
        self.rows = <ddv*>self.zeros(columns * self.height * sizeof(ddv))
        self.sums = <ddv*>self.take(self.longest_run * self.stride * sizeof(ddv))
        self.entries = <WindowSum*>self.take(batch.size * sizeof(WindowSum))
        for j in range(columns):
            self.list_entry(j, j, batch.n)
        for j in range(columns):
            for i in range(min(j, batch.n)):
                self.list_entry(i, j, i)

    cdef void list_entry(self, Py_ssize_t i, Py_ssize_t j, Py_ssize_t row) noexcept:
        """Have the products of columns i and j summed in a row of column j."""
        self.entries[self.entry_count] = WindowSum(
            self.rows + i * self.height, self.rows + j * self.height,
            self.sums + row * self.reader.columns + j,
        )
        self.entry_count += 1

    def fit(self, const Py_ssize_t[::1] starts, Py_ssize_t first, targets):
        """Fit the window that ends at row first + w as result targets[w].

        Series g has rows starts[g] to starts[g + 1], which may reach beyond the chunk. Runs of like
        length are taken together, so that few lanes are idle.
        """
        self.first, self.targets = first, targets
        cdef Py_ssize_t g, r, count = 0, last = first + self.targets.shape[0]
        cdef Run* runs = <Run*>self.take(
            ((last - first) // self.longest_run + starts.shape[0]) * sizeof(Run)
        )
        with nogil:
            for g in range(starts.shape[0] - 1):
                count += self.cut_series(starts[g], min(starts[g + 1], last), runs + count)
            qsort(runs, count, sizeof(Run), compare_runs)
            for r from 0 <= r < count by LANES:
                self.fit_runs(runs + r, min(<Py_ssize_t>LANES, count - r))

    cdef Py_ssize_t cut_series(self, Py_ssize_t start, Py_ssize_t stop, Run* runs) noexcept nogil:
        """Cut a series into equal runs, from its first window with enough rows; count them."""
        cdef Py_ssize_t i, pivot = max(start, self.first)
        while pivot < stop and self.batch.skips(self.targets[pivot - self.first]):
            pivot += 1
        cdef Py_ssize_t count = count_tasks(stop - pivot, self.longest_run)
        for i in range(count):
            runs[i] = Run(
                max(start, pivot + 1 - self.length), pivot, count_tasks(stop - pivot, count - i)
            )
            pivot += runs[i].windows
        return count

    cdef int fit_runs(self, const Run* runs, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i, t, target, before = 0, steps = 0
        for i in range(count):
            before = max(before, runs[i].pivot - runs[i].oldest)
            steps = max(steps, runs[i].windows)
        for i in range(count):
            self.stage_run(runs[i], i, before)
        self.transpose_rows(before + steps)
        self.sum_windows(before, steps)
        for t in range(steps):
            for i in range(LANES):
                target = -1
                if i < count and t < runs[i].windows:
                    target = self.targets[runs[i].pivot + t - self.first]
                self.batch.assign(i, -1 if target < 0 or self.batch.skips(target) else target)
            self.batch.fit_lanes(self.sums + t * self.stride)
        return 0

    cdef void stage_run(self, Run run, Py_ssize_t at, Py_ssize_t before) noexcept nogil:
        """Copy a run's rows, times √w, to a lane: its pivot to row `before`, and zeros around."""
        cdef Py_ssize_t j, count, columns = self.reader.columns, step = LANES * self.height
        cdef Py_ssize_t start = run.oldest
        cdef double* out = self.staged + at * self.height
        cdef Block column
        for j in range(self.words * columns):
            memset(out + j * step, 0, self.height * sizeof(double))
        self.reader.rows = run.pivot + run.windows
        out += before - (run.pivot - start)
        while start < self.reader.rows:
            count = load_weighted(self.reader, start)
            for j in range(columns):
                column = from_column(self.reader.block, j)
                memcpy(out + j * step, column.hi, count * sizeof(double))
                if column.low:
                    memcpy(out + (columns + j) * step, column.lo, count * sizeof(double))
            start, out = start + count, out + count

    cdef void transpose_rows(self, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t j, i, c, part, columns = self.reader.columns
        cdef const double* staged
        cdef vec square[LANES]
        for part in range(self.words):
            for j in range(columns):
                staged = self.staged + (part * columns + j) * LANES * self.height
                for i from 0 <= i < count by LANES:
                    for c in range(LANES):
                        square[c] = vload(staged + c * self.height + i)
                    vtranspose(square)
                    for c in range(LANES):
                        (<vec*>(self.rows + j * self.height + i + c))[part] = square[c]

    cdef void sum_windows(self, Py_ssize_t before, Py_ssize_t steps) noexcept nogil:
        """Set the items of so many windows, whose pivots are in row `before`."""
        cdef Py_ssize_t e, ld = self.reader.columns
        cdef Py_ssize_t last = self.entry_count - 1
        cdef Slide slide = Slide(before + 1 - self.length, before, steps, self.stride)
        for e from 0 <= e < ld by 2:
            slide_products(self.entries[e], self.entries[min(e + 1, ld - 1)], True, slide)
        for e from ld <= e <= last by 2:
            slide_products(self.entries[e], self.entries[min(e + 1, last)], False, slide)


cdef inline void slide_products(
    WindowSum one, WindowSum other, bint are_squares, Slide slide,
) noexcept nogil:
    """Sum two entries, which may be the same, over each window. One alone would wait for itself."""
    cdef Py_ssize_t i, t, at, last = slide.windows - 1
    cdef ddv first = spread(dd(0, 0)), second = first, sum
    one.out[last * slide.stride] = other.out[last * slide.stride] = first
    for i in range(slide.pivot - 1, -1, -1):
        first = add_term(first, one.a[i], one.b[i], are_squares, i)
        second = add_term(second, other.a[i], other.b[i], are_squares, i)
        if i - slide.oldest <= last:
            at = (i - slide.oldest) * slide.stride
            one.out[at], other.out[at] = first, second
    for t in range(min(-slide.oldest, slide.windows)):
        one.out[t * slide.stride], other.out[t * slide.stride] = first, second
    first = second = spread(dd(0, 0))
    for t in range(slide.windows):
        i, at = slide.pivot + t, t * slide.stride
        first = add_term(first, one.a[i], one.b[i], are_squares, t)
        second = add_term(second, other.a[i], other.b[i], are_squares, t)
        sum = loose_add(first, one.out[at])
        other.out[at] = loose_add(second, other.out[at])
        one.out[at] = sum


cdef inline ddv add_term(ddv total, ddv a, ddv b, bint is_square, size_t place) noexcept nogil:
    """total + a·b, normalized at every few places."""
    total = add_visible_square(total, a) if is_square else loose_multiply_add(a, b, total)
    return total if place % UNROLL else normalize(total)
