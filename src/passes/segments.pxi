# Summaries of runs of adjacent rows. An *item* is one unscaled summary: (n + 1) × (n + k) pairs,
# whose last row holds the squares. It starts with NaN if its rows need scaling or are not finite.

def counting_sort(const Py_ssize_t[:] keys, size_t widest):
    """Return the distinct keys, the stable order of all, and where each starts in it, then its end.

    The result is None if the least and the greatest are more than `widest` apart.
    """
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Py_ssize_t i, at, m = keys.shape[0], least = keys[0] if m else 0, most = least, used = 0
    with nogil:
        for i in range(m):
            least, most = min(least, keys[i]), max(most, keys[i])
    if <size_t>most - <size_t>least > widest:
        return None
    cdef Py_ssize_t count = most - least + 1
    cdef cnp.ndarray result = cnp.PyArray_EMPTY(1, [m], cnp.NPY_INTP, False)
    cdef Py_ssize_t* order = <Py_ssize_t*>result.data
    cdef Py_ssize_t* distinct = take_indices(&scratch.memory, count)
    cdef Py_ssize_t* starts = take_indices(&scratch.memory, count + 1)
    cdef Py_ssize_t* places = <Py_ssize_t*>scratch.zeros(count * sizeof(Py_ssize_t))
    with nogil:
        for i in range(m):
            places[keys[i] - least] += 1
        starts[0] = 0
        for i in range(count):
            if places[i]:
                distinct[used], starts[used + 1] = least + i, starts[used] + places[i]
                places[i], used = starts[used], used + 1
        for i in range(m):
            at = places[keys[i] - least]
            prefetch(order + at + 8)
            order[at], places[keys[i] - least] = i, at + 1
    return (
        array_of(distinct, (used,), cnp.NPY_INTP), result,
        array_of(starts, (used + 1,), cnp.NPY_INTP),
    )


def gather_rows(cnp.ndarray source, const Py_ssize_t[::1] order):
    """Return source[order] for rows of contiguous native numbers, with at most two more axes.

    Prefetching triples NumPy's speed.
    """
    cdef cnp.npy_intp shape[3]
    memcpy(shape, source.shape, source.ndim * sizeof(cnp.npy_intp))
    shape[0] = order.shape[0]
    cdef cnp.ndarray out = cnp.PyArray_EMPTY(source.ndim, shape, cnp.PyArray_TYPE(source), False)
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


cdef inline void read_pairs(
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
