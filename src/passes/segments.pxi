# Summaries of runs of adjacent rows. An *item* is one unscaled summary: (n + 1) × (n + k) pairs,
# whose last row holds the squares. It starts with NaN if its rows need scaling or are not finite.

def counting_sort(const Py_ssize_t[:] keys, Py_ssize_t stop, Py_ssize_t first):
    """Return the stable order of keys in range(first, stop), and where each starts in it."""
    cdef Py_ssize_t[::1] order = np.empty(keys.shape[0], np.intp)
    cdef Py_ssize_t[::1] starts = np.zeros(stop - first + 2, np.intp)
    cdef Py_ssize_t i, at, count = stop - first
    with nogil:
        for i in range(keys.shape[0]):
            starts[keys[i] - first + 2] += 1
        for i in range(count):
            starts[i + 2] += starts[i + 1]
        for i in range(keys.shape[0]):
            at = starts[keys[i] - first + 1]
            prefetch(&order[at] + 8)
            order[at], starts[keys[i] - first + 1] = i, at + 1
    return order.base, starts.base[:count + 1]


def gather_rows(cnp.ndarray source, const Py_ssize_t[::1] order):
    """Return source[order] for rows of contiguous numbers. Prefetching triples NumPy's speed."""
    cdef cnp.ndarray out = np.empty((order.shape[0], *np.shape(source)[1:]), source.dtype)
    cdef Py_ssize_t i, j, count = order.shape[0], size = out.strides[0], step = source.strides[0]
    cdef const char* row
    cdef Py_ssize_t span = source.shape[0] * step
    cdef bint near = size == sizeof(double) and 0 < span < min(<Py_ssize_t>CACHE, 64 * count)
    with nogil:
        for i from 0 <= i < (span if near else 0) by 64:
            prefetch(source.data + i)
        for i in range(count if near else 0):
            memcpy(out.data + i * sizeof(double), source.data + order[i] * step, sizeof(double))
        for i in range(0 if near else count):
            row = source.data + order[min(i + 24, count - 1)] * step
            for j from 0 <= j < min(size, 256) by 64:
                prefetch(row + j)
            prefetch(row + size - 1)
            row = source.data + order[i] * step
            if size == sizeof(double):
                memcpy(out.data + i * size, row, sizeof(double))
            else:
                memcpy(out.data + i * size, row, size)
    return out


cdef void read_pairs(
    Reader* reader, Py_ssize_t start, Py_ssize_t stop, dd* out, Py_ssize_t row_step,
    Py_ssize_t column_step,
) noexcept nogil:
    """Copy some rows, times √w, to pairs that lie so far apart."""
    cdef Py_ssize_t i, j, count
    cdef Block block
    reader.rows = stop
    while start < stop:
        count = load_weighted(reader, start)
        block = reader.block
        for j in range(reader.columns):
            for i in range(count):
                out[i * row_step + j * column_step] = entry_of(block, j, i, block.low)
        start += count
        out += count * row_step


cdef void summarize_item(
    Reader* reader, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t n, dd* item,
) noexcept nogil:
    cdef Py_ssize_t ld = reader.columns
    reader.rows = stop
    if not sum_unscaled(reader, start, Gram(&item.hi, n, ld, 2, 0, 1), item + n * ld):
        item.hi = NAN


def summarize_segments(chunk, Py_ssize_t n, const Py_ssize_t[::1] starts, double[:, :, :, ::1] out):
    """Set out[s] to the item for rows starts[s] to starts[s + 1]."""
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Reader* reader = read(&scratch.memory, chunk, np.zeros(out.shape[2], np.intc))
    cdef Py_ssize_t s
    with nogil:
        for s in range(out.shape[0]):
            summarize_item(reader, starts[s], starts[s + 1], n, <dd*>&out[s, 0, 0, 0])


def scatter(
    const double[:, :, :, ::1] items, const Py_ssize_t[:, ::1] places, double[:, :, ::1] G,
    double[:, ::1] squares,
):
    """Add items to a summary of three words. Column j of item s is its column places[s, j]."""
    cdef Py_ssize_t s, i, j, p, q, n = items.shape[1] - 1
    with nogil:
        for s in range(items.shape[0]):
            for j in range(items.shape[2]):
                q = places[s, j]
                if q < 0:
                    continue
                add_words(&squares[q, 0], items[s, n, j, 0], items[s, n, j, 1], 0.0)
                for i in range(min(j + 1, n)):
                    p = places[s, i]
                    if p >= 0:
                        add_words(
                            &G[min(p, q), max(p, q), 0], items[s, i, j, 0], items[s, i, j, 1], 0.0
                        )
